// Host.h: facts about this machine's processor. Define _GNU_SOURCE first.
#ifndef TILEC_RUNTIME_CPU_HOST_H
#define TILEC_RUNTIME_CPU_HOST_H

#include "../Common.h"

#include <sched.h>
#include <time.h>

// Those of the process's first thread.
bool allowedCores(cpu_set_t *cores) PRIVATE(allowedCores);

// The allowed cores, or as many as a container's quota of time keeps busy.
int usableCoreCount(void) PRIVATE(usableCoreCount);

void nameProcessor(char *name, size_t bytes) PRIVATE(nameProcessor);

static inline int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
