// Simulation.h: a launch on the simulator, with arguments in host memory.
//
// The library has a private copy of the runtime, so giving that the simulator's
// driver leaves the caller's launches on the GPU.
#ifndef TILEC_LIBRARY_SIMULATION_H
#define TILEC_LIBRARY_SIMULATION_H

#include "Entry.h"
#include "tilec/Simulator/Simulator.h"

// Looks for a race between the programs of the source, in a call whose memory
// it may change.
typedef struct {
  TilecStatus (*run)(void *data, const void *const *args);
  void *data;
} SourceCheck;

// `args` is as for tilecLaunchBounded, and has passed tilecCheckCall. A raw
// pointer reaches `spans[i]` elements.
TilecStatus simulateLaunch(Session *session, const TilecCode *module,
                           SimulatorOptions options, const char *kernel,
                           const void *const *args, const int64_t *spans,
                           SourceCheck check);

#endif
