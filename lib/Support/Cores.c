#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): sched_getaffinity.
#include "tilec/Support/Cores.h"

#include "tilec/Support/Bits.h"

#include <sched.h>
#include <unistd.h>

int coreCount(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? CPU_COUNT(&allowed)
             : (int)maxInt(sysconf(_SC_NPROCESSORS_ONLN), 1);
}
