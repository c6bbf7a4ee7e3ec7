// Dag.h: the order that recorded calls must keep.
#ifndef TILEC_RUNTIME_DAG_H
#define TILEC_RUNTIME_DAG_H

#include "Footprint.h"

// A list that grows. Once it has run out of memory it takes no more, so that
// one check at the end of the work is enough.
typedef struct {
  uint32_t *at;
  uint32_t count, capacity;
  bool hasFailed;
} Numbers;

void append(Numbers *list, const uint32_t *numbers, size_t count)
    PRIVATE(append);

static inline void push(Numbers *list, uint32_t number) {
  if (list->count < list->capacity)
    list->at[list->count++] = number;
  else
    append(list, &number, 1);
}

// A vertex is a call, or a join: it does nothing, and stands for all that it
// waits for. So N calls that each follow M others take N + M edges.
#define JOIN UINT32_MAX

// Vertices wait only for earlier ones. A zeroed Dag is empty and ready.
typedef struct {
  Numbers calls; // For each vertex, its call's number or JOIN.
  Numbers ends;  // For each vertex, where its part of `edges` ends.
  Numbers edges;
} Dag;

// Returns the new vertex.
uint32_t addVertex(Dag *dag, uint32_t call, const uint32_t *waits, size_t count)
    PRIVATE(addVertex);
void freeDag(Dag *dag) PRIVATE(freeDag);

static inline bool hasFailed(const Dag *dag) {
  return dag->calls.hasFailed || dag->ends.hasFailed || dag->edges.hasFailed;
}

typedef struct {
  const uint32_t *at;
  uint32_t count;
} Waits;

// It lasts until the next vertex is added.
static inline Waits waitsOf(const Dag *dag, uint32_t vertex) {
  uint32_t first = vertex ? dag->ends.at[vertex - 1] : 0;
  uint32_t count = dag->ends.at[vertex] - first;
  return (Waits){count ? dag->edges.at + first : NULL, count};
}

// One call's use of some memory.
typedef struct {
  Footprint footprint;
  uint32_t call;
  bool writes;
} Use;

// Makes each call wait for the earlier ones that use the same bytes, unless
// both only read. `uses` are in the order of their calls. Both functions
// return false when the host has no memory; the caller frees the result anyway.
bool findConflicts(const Use *uses, size_t useCount, size_t callCount, Dag *dag)
    PRIVATE(findConflicts);

// The same order, without the edges that others imply and the joins that save
// too few.
bool pruneDag(const Dag *full, Dag *pruned) PRIVATE(pruneDag);

#endif
