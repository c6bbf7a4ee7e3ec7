#include "Heap.h"

#include <stdlib.h>
#include <string.h>

enum { RangeBits = 38, MaxAllocations = (1 << (63 - RangeBits)) - 1 };

Allocation *heapAllocate(Heap *heap, uint64_t size) {
  uint64_t halfRange = (uint64_t)1 << (RangeBits - 1);
  if (size > halfRange / 2 || heap->allocations.count == MaxAllocations)
    return NULL;
  // An atomic on the last byte may read one more.
  uint8_t *host = malloc(size + 1);
  uint32_t *writers = calloc(size + 1, sizeof *writers);
  if (!host || !writers) {
    free(host);
    free(writers);
    return NULL;
  }
  memset(host, PoisonByte, size + 1);
  // Aligned to the 256 bytes that CUDA promises, and to no more.
  uint64_t range = heap->allocations.count + 1;
  uint64_t address = (range << RangeBits) + halfRange + 256;
  VEC_PUSH(&heap->arena, heap->allocations,
           (Allocation){address, size, host, writers});
  return &heap->allocations.at[range - 1];
}

void heapRelease(Allocation *allocation) {
  free(allocation->host);
  free(allocation->writers);
  allocation->host = NULL;
  allocation->writers = NULL;
}

Allocation *heapNearest(const Heap *heap, uint64_t address) {
  uint64_t range = address >> RangeBits;
  if (!range || range > (uint64_t)heap->allocations.count)
    return NULL;
  return &heap->allocations.at[range - 1];
}

uint8_t *heapBytes(const Heap *heap, uint64_t address, uint64_t size) {
  const Allocation *allocation = heapNearest(heap, address);
  if (!allocation || !allocation->host)
    return NULL;
  uint64_t offset = address - allocation->address;
  if (offset > allocation->size || size > allocation->size - offset)
    return NULL;
  return allocation->host + offset;
}

static uint32_t *writersAt(const Heap *heap, uint64_t address) {
  const Allocation *allocation = heapNearest(heap, address);
  return allocation->writers + (address - allocation->address);
}

void heapNoteWrite(Heap *heap, uint64_t address, uint64_t size) {
  for (uint32_t *writer = writersAt(heap, address); size--; writer++)
    *writer = heap->launch;
}

bool heapIsInFlight(const Heap *heap, uint64_t address, uint64_t size) {
  for (const uint32_t *writer = writersAt(heap, address); size--; writer++)
    if (*writer && *writer >= heap->oldestLaunch && *writer < heap->launch)
      return true;
  return false;
}
