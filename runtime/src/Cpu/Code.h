// Code.h: images of native code, loaded and ready to call.
#ifndef TILEC_RUNTIME_CPU_CODE_H
#define TILEC_RUNTIME_CPU_CODE_H

#include "../CpuImage.h"
#include "Failure.h"

// What a TilecCuFunction points at.
typedef struct {
  const char *name;
  CpuEntry *entry;
  void *const *imports;
} CpuFunction;

// The image must be as long as its header says.
TilecCuResult loadCpuCode(TilecCuLibrary *library, const void *image)
    PRIVATE(loadCpuCode);
TilecCuResult unloadCpuCode(TilecCuLibrary library) PRIVATE(unloadCpuCode);

// A library is its own module.
TilecCuResult findCpuFunction(TilecCuFunction *function, TilecCuModule module,
                              const char *name) PRIVATE(findCpuFunction);

#endif
