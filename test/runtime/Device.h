// Device.h: what the tests that run kernels share.
#ifndef TILEC_TEST_DEVICE_H
#define TILEC_TEST_DEVICE_H

#include "Check.h"

static inline void skipWithoutDevice(void) {
  TilecDeviceInfo device;
  TilecStatus status = tilecDeviceInfo(&device);
  if (status == TILEC_ERROR_NO_DEVICE ||
      (!status && device.kind == TILEC_DEVICE_GPU && device.major < 8)) {
    printf("skipped: %s\n",
           status ? tilecErrorMessage() : "the GPU is too old");
    exit(EXIT_SKIPPED);
  }
  CHECK_OK(status);
  printf("on %s\n", device.name);
}

// Device memory with every byte set. The caller frees it.
static inline void *filled(size_t bytes, uint8_t byte) {
  void *memory;
  CHECK_OK(tilecAlloc(bytes, &memory));
  CHECK_OK(tilecFill(NULL, memory, byte, bytes));
  CHECK_OK(tilecSynchronize(NULL));
  return memory;
}

#endif
