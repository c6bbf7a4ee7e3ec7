// Launch.h: what the driver asks of the machine.
#ifndef TILEC_SIMULATOR_LAUNCH_H
#define TILEC_SIMULATOR_LAUNCH_H

#include "Program.h"

enum { MaxClusterSize = 16 };

// A launch whose sizes are within the device's limits.
typedef struct {
  const PtxKernel *kernel;
  Heap *heap;
  uint8_t *params;
  uint32_t grid[3], threads[3], cluster[3], dynamicShared;
  int multiprocessors;
  uint64_t seed, instructionBudget;
  uint64_t *excessWavefronts; // Added to, for each instruction.
  Text *report;
} Launch;

// Returns false after appending a fault to the report.
bool simLaunch(const Launch *launch);

// What the simulator keeps in the 128 bytes of a tensor map.
typedef struct {
  uint64_t magic, checksum, address;
  uint64_t sizes[5], strides[5]; // Strides are in bytes, from axis 0.
  uint16_t box[5];
  uint8_t rank, type, swizzleBytes;
  uint8_t fillsNan;
} TensorMap;

#define TENSOR_MAP_MAGIC 0x70616d726f736e74

// Of the bytes after the checksum, so that a map that passes can be trusted.
static inline uint64_t tensorMapChecksum(const TensorMap *map) {
  uint64_t sum = 0;
  for (size_t i = offsetof(TensorMap, address);
       i <= offsetof(TensorMap, fillsNan); i++)
    sum = (sum + ((const uint8_t *)map)[i] + 1) * 0x100000001b3;
  return sum;
}

#endif
