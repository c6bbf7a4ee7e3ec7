// Device.h: the simulated device, as the entries of the driver table see it.
#ifndef TILEC_SIMULATOR_DEVICE_H
#define TILEC_SIMULATOR_DEVICE_H

#include "Launch.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/Simulator/Simulator.h"

typedef struct {
  SimulatorOptions options;
  const Target *target;
  Heap heap;
  Text report, profile;
  TilecCuResult lastError;
  bool foundGlobalRace;
  uint64_t instructionCount;
  Arena arena; // Holds the lines.
  VEC(LineProfile) lines;
} Device;

// Makes this the device's report, and returns the error.
TilecCuResult deviceFail(Device *device, TilecCuResult error,
                         const char *format, ...) PRINTF_LIKE(3);

int deviceMaxShared(const Device *device);
TilecCuResult deviceSetAttribute(Device *device, PtxKernel *kernel,
                                 int attribute, int value);
TilecCuResult deviceLaunch(Device *device, const TilecCuLaunchConfig *config,
                           const PtxKernel *kernel, void **params);

// Copies to `to`, or else from `from`, or else fills.
TilecCuResult deviceTransfer(Device *device, TilecCuAddress address,
                             size_t bytes, void *to, const void *from,
                             int fill);

// The arguments of cuTensorMapEncodeTiled.
typedef struct {
  int dataType;
  uint32_t rank;
  uint64_t address;
  const uint64_t *sizes, *strides;
  const uint32_t *box, *elementStrides;
  int interleave, swizzle, l2Promotion, fill;
} TensorMapRequest;

TilecCuResult deviceEncodeTensorMap(Device *device, TilecCuTensorMap *encoded,
                                    const TensorMapRequest *request);

#endif
