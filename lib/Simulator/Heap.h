// Heap.h: device memory. Each allocation sits alone in a wide range of
// addresses that is never reused, so a stray pointer names the one it left.
#ifndef TILEC_SIMULATOR_HEAP_H
#define TILEC_SIMULATOR_HEAP_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>

// Fresh memory holds this byte: a NaN in every float format.
enum { PoisonByte = 0xff };

typedef struct {
  uint64_t address, size;
  uint8_t *host;   // Null once freed.
  bool isVariable; // It belongs to a module, and goes with it.
} Allocation;

typedef struct {
  Arena arena;
  VEC(Allocation) allocations;
} Heap;

// Returns null when there is no memory. Results last until the next allocation.
Allocation *heapAllocate(Heap *heap, uint64_t size);
void heapRelease(Allocation *allocation);

// The allocation, live or freed, that `address` is in or near; else null.
Allocation *heapNearest(const Heap *heap, uint64_t address);

// Null unless all the bytes are in one live allocation.
uint8_t *heapBytes(const Heap *heap, uint64_t address, uint64_t size);

#endif
