// Simulation.h: a launch on the simulator, with arguments in host memory.
//
// The library has a private copy of the runtime, so giving that the simulator's
// driver leaves the caller's launches on the GPU.
#ifndef TILEC_LIBRARY_SIMULATION_H
#define TILEC_LIBRARY_SIMULATION_H

#include "Entry.h"
#include "tilec/Simulator/Simulator.h"

// `args` is as for tilecLaunchBounded, and has passed tilecCheckCall. A raw
// pointer reaches `spans[i]` elements.
TilecStatus simulateLaunch(Session *session, const TilecCode *module,
                           SimulatorOptions options, const char *kernel,
                           const void *const *args, const int64_t *spans);

#endif
