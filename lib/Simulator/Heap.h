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
  uint8_t *host;     // Null once freed.
  uint32_t *writers; // For each byte, the last launch to write it; or 0.
  bool isVariable;   // It belongs to a module, and goes with it.
} Allocation;

typedef struct {
  Arena arena;
  VEC(Allocation) allocations;
  // Launches are numbered from 1. On a GPU, those from `oldestLaunch` on might
  // still be running.
  uint32_t launch, oldestLaunch;
} Heap;

// Returns null when there is no memory. Results last until the next allocation.
Allocation *heapAllocate(Heap *heap, uint64_t size);
void heapRelease(Allocation *allocation);

// The allocation, live or freed, that `address` is in or near; else null.
Allocation *heapNearest(const Heap *heap, uint64_t address);

// Null unless all the bytes are in one live allocation.
uint8_t *heapBytes(const Heap *heap, uint64_t address, uint64_t size);

// These take bytes that are in a live allocation.
void heapNoteWrite(Heap *heap, uint64_t address, uint64_t size);
// Whether an earlier launch that might still be running has written any.
bool heapIsInFlight(const Heap *heap, uint64_t address, uint64_t size);

#endif
