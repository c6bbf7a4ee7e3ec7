// Launch.h: what the driver asks of the machine.
#ifndef TILEC_SIMULATOR_LAUNCH_H
#define TILEC_SIMULATOR_LAUNCH_H

#include "Program.h"
#include "tilec/Support/Print.h"
#include "tilec/Support/Stop.h"

enum { MaxClusterSize = 16 };

// A launch whose sizes are within the device's limits.
typedef struct {
  const PtxKernel *kernel;
  Heap *heap;
  uint8_t *params;
  uint32_t grid[3], threads[3], cluster[3], dynamicShared;
  bool isDependent;  // It may start before the previous kernel ends.
  bool *admitsEarly; // Set if it lets the next start before it has waited.
  int multiprocessors;
  uint64_t seed, instructionBudget;
  StopFlag stop;
  uint64_t *runs, *excessWavefronts; // Added to, for each instruction.
  uint64_t *instructionCount;        // Added to.
  Text *report;
  bool *foundGlobalRace; // Set if that is the fault.
  Printer printer;
} Launch;

// Returns false after appending a fault to the report.
bool simLaunch(const Launch *launch);

// A number under `limit`.
static inline uint32_t simRandomFrom(uint64_t *state, uint32_t limit) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return (*state >> 32) * limit >> 32;
}

// What the simulator keeps in the 128 bytes of a tensor map.
typedef struct {
  uint64_t magic, checksum, address;
  uint64_t sizes[5], strides[5]; // Strides are in bytes, from axis 0.
  uint16_t box[5];
  uint8_t rank, type, swizzleBytes;
  uint8_t fillsNan;
} TensorMap;

#define TENSOR_MAP_MAGIC 0x70616d726f736e74

// Lets a map in the kernel's memory be trusted.
static inline uint64_t tensorMapChecksum(const TensorMap *map) {
  const uint64_t prime = 0x100000001b3;
  uint64_t sum = map->address * prime + map->rank;
  sum = (sum * prime + map->type) * prime + map->swizzleBytes;
  for (int axis = 0; axis < 5; axis++) {
    sum = (sum * prime + map->sizes[axis]) * prime + map->strides[axis];
    sum = sum * prime + map->box[axis];
  }
  return sum;
}

#endif
