// Memory.h: the CPU's "device memory", which is host memory aligned as CUDA's.
#ifndef TILEC_RUNTIME_CPU_MEMORY_H
#define TILEC_RUNTIME_CPU_MEMORY_H

#include "Failure.h"

// The caller passes it to `free`. Null if there is none.
void *allocateAligned(size_t bytes) PRIVATE(allocateAligned);

TilecCuResult cpuAllocate(TilecCuAddress *address, size_t bytes)
    PRIVATE(cpuAllocate);
TilecCuResult cpuFree(TilecCuAddress address) PRIVATE(cpuFree);

// Scratch memory is kept for later launches, which then touch no fresh page.
TilecCuResult cpuLend(TilecCuAddress *address, size_t bytes, TilecCuPool pool,
                      TilecStream stream) PRIVATE(cpuLend);
TilecCuResult cpuFreeIdle(TilecCuPool pool, size_t keptBytes)
    PRIVATE(cpuFreeIdle);
TilecCuResult cpuTakeBack(TilecCuAddress address, TilecStream stream)
    PRIVATE(cpuTakeBack);

#endif
