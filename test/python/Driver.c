// Driver.c: the simulator's driver table, with a record of the launches.
#include "tilec/Simulator/Simulator.h"

TilecStream lastStream;
int launchCount;
// The latest waits: each one's stream, and the launches before it.
intptr_t waits[8][2];
int waitCount;
const TilecDriver *startDriver(size_t *bytes);

static const TilecDriver *simulator;

static TilecCuResult launch(const TilecCuLaunchConfig *config,
                            TilecCuFunction function, void **params,
                            void **extra) {
  lastStream = config->hStream;
  __atomic_add_fetch(&launchCount, 1, __ATOMIC_RELAXED);
  return simulator->launchKernelEx(config, function, params, extra);
}

static TilecCuResult synchronize(TilecStream stream) {
  intptr_t *wait =
      waits[__atomic_fetch_add(&waitCount, 1, __ATOMIC_RELAXED) % 8];
  wait[0] = (intptr_t)stream;
  wait[1] = launchCount;
  return simulator->streamSynchronize(stream);
}

// Skips the fills that empty a GPU's cache, which would only take time here.
static TilecCuResult fill(TilecCuAddress to, unsigned char byte, size_t bytes,
                          TilecStream stream) {
  return bytes >> 24 ? TILEC_CUDA_SUCCESS
                     : simulator->memsetD8Async(to, byte, bytes, stream);
}

const TilecDriver *startDriver(size_t *bytes) {
  static TilecDriver table;
  simulator = simulatorStart(&(SimulatorOptions){0});
  table = *simulator;
  table.launchKernelEx = launch;
  table.streamSynchronize = synchronize;
  table.memsetD8Async = fill;
  *bytes = sizeof(table);
  return &table;
}
