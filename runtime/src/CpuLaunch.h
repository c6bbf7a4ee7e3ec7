// CpuLaunch.h: a launch, as the CPU's driver gets it.
//
// The rest of the runtime sees a launch of one block whose first arguments are
// these fields. Its arguments' values lie side by side, so the first of the
// driver's `params` points at the whole.
#ifndef TILEC_RUNTIME_CPULAUNCH_H
#define TILEC_RUNTIME_CPULAUNCH_H

#include <stdint.h>

typedef struct {
  int64_t blocks;
  int64_t workspace; // Bytes for each thread.
  int64_t work;      // Roughly how many clocks a block takes.
  int64_t argCount;
  uint64_t args[];
} CpuLaunch;

#endif
