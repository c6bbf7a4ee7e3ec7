// Grid.h: the blocks of one launch, shared out among threads.
#ifndef TILEC_RUNTIME_CPU_GRID_H
#define TILEC_RUNTIME_CPU_GRID_H

#include "../CpuLaunch.h"
#include "Code.h"
#include "Pool.h"

// The first failure among some grids, which stops them all.
typedef struct {
  _Atomic TilecCuResult result;
  const CpuFunction *function;
  const volatile int *stop;
  char text[FAILURE_BYTES];
} Outcome;

// Call it on the thread that launches.
void startOutcome(Outcome *outcome) PRIVATE(startOutcome);

typedef struct {
  const CpuFunction *function;
  const CpuLaunch *launch;
  Outcome *outcome;
  uint64_t serial; // No other run of a grid has the same.
  int threads;     // As many as its work can pay for.
  _Atomic int64_t nextBlock;
} Grid;

// The launch's estimate of its time on one core.
static inline double clocksOf(const CpuLaunch *launch) {
  return (double)launch->blocks * (double)(launch->work > 0 ? launch->work : 1);
}

// How many threads should share so much work: from 1 to `most`.
int threadsFor(double clocks, int64_t most) PRIVATE(threadsFor);

TilecCuResult checkCpuLaunch(const CpuLaunch *launch) PRIVATE(checkCpuLaunch);

// Makes a grid that has its function and launch ready to run.
void startGrid(Grid *grid, Outcome *outcome) PRIVATE(startGrid);

// Runs a Grid's blocks until none is left to start. Any number of threads may
// call it.
void workOnGrid(void *data) PRIVATE(workOnGrid);

// The whole of a launch, which has ended when this returns.
TilecCuResult runGrid(const CpuFunction *function, const CpuLaunch *launch)
    PRIVATE(runGrid);

// A copy or a fill, as a launch of `transferFunction`.
typedef union {
  CpuLaunch launch;
  char room[sizeof(CpuLaunch) + 4 * sizeof(uint64_t)];
} Transfer;
extern const CpuFunction transferFunction PRIVATE(transferFunction);

// With a null `from`, it fills with `byte`.
void describeTransfer(Transfer *transfer, void *to, const void *from,
                      uint8_t byte, size_t bytes) PRIVATE(describeTransfer);

#endif
