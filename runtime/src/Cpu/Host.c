#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): affinity.
#include "Host.h"
#include "../Backend.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

//===--- Instruction sets -------------------------------------------------===//

// Slowest first. A processor that runs one runs those before it.
#if defined(__x86_64__)
static const char targets[][10] = {"x86-64-v3", "x86-64-v4"};
#define HAS(feature) __builtin_cpu_supports(feature)

static int runnableTargets(void) {
  __builtin_cpu_init();
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2")))
    return 0;
  return 1 + (HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") &&
              HAS("avx512dq") && HAS("avx512vl"));
}
#else
static const char targets[][10] = {"aarch64"};

static int runnableTargets(void) {
#if defined(__aarch64__)
  return 1;
#else
  return 0;
#endif
}
#endif

int cpuRank(const char *target) {
  int rank = runnableTargets();
  while (rank && strcmp(target, targets[rank - 1]) != 0)
    rank--;
  return rank;
}

const char *tilecCpuTarget(void) {
  int count = runnableTargets();
  return count ? targets[count - 1] : NULL;
}

//===--- What Linux tells -------------------------------------------------===//

// Gives the rest of the file's first line that starts so, or else "".
static void readLine(const char *path, const char *start, char *rest,
                     size_t bytes) {
  *rest = 0;
  FILE *file = fopen(path, "re");
  if (!file)
    return;
  char line[PATH_MAX];
  size_t skipped = strlen(start);
  while (!*rest && fgets(line, sizeof line, file))
    if (strncmp(line, start, skipped) == 0)
      snprintf(rest, bytes, "%.*s", (int)strcspn(line + skipped, "\n"),
               line + skipped);
  fclose(file);
}

void nameProcessor(char *name, size_t bytes) {
  readLine("/proc/cpuinfo", "model name\t: ", name, bytes);
  if (!*name)
    snprintf(name, bytes, "CPU");
}

bool allowedCores(cpu_set_t *cores) {
  return !sched_getaffinity(getpid(), sizeof *cores, cores);
}

// Any of the process's control groups may allow so much time in each period.
static long limitByQuota(long cores) {
  char group[PATH_MAX / 2], path[PATH_MAX], limit[64];
  readLine("/proc/self/cgroup", "0::", group, sizeof group);
  for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
    *end = 0;
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
    readLine(path, "", limit, sizeof limit);
    char *rest;
    long quota = strtol(limit, &rest, 10), period = strtol(rest, NULL, 10);
    if (quota > 0 && period > 0 && (quota - 1) / period < cores)
      cores = (quota - 1) / period + 1;
  }
  return cores;
}

int usableCoreCount(void) {
  cpu_set_t cores;
  long count =
      allowedCores(&cores) ? CPU_COUNT(&cores) : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)limitByQuota(count > 1 ? count : 1);
}
