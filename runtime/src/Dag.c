// Dag.c: growing and pruning the order of calls.
#include "Dag.h"

#include <stdlib.h>
#include <string.h>

void append(Numbers *list, const uint32_t *numbers, size_t count) {
  size_t needed = list->count + count;
  if (needed > list->capacity && !list->hasFailed) {
    size_t capacity = 2 * needed + 16;
    uint32_t *grown = capacity <= INT32_MAX
                          ? realloc(list->at, capacity * sizeof *grown)
                          : NULL;
    list->hasFailed = !grown;
    if (grown)
      *list = (Numbers){grown, list->count, (uint32_t)capacity};
  }
  if (list->hasFailed || !count)
    return;
  memcpy(list->at + list->count, numbers, count * sizeof *numbers);
  list->count += count;
}

uint32_t addVertex(Dag *dag, uint32_t call, const uint32_t *waits,
                   size_t count) {
  uint32_t vertex = dag->calls.count;
  append(&dag->edges, waits, count);
  push(&dag->ends, dag->edges.count);
  push(&dag->calls, call);
  return vertex;
}

void freeDag(Dag *dag) {
  free(dag->calls.at);
  free(dag->ends.at);
  free(dag->edges.at);
  *dag = (Dag){0};
}

//===--- Pruning ----------------------------------------------------------===//

// To find every implied edge would take quadratic time. So each vertex knows
// its ancestors only among the last few thousand vertices, as a row of bits.
enum { WINDOW_WORDS = 64, WINDOW = 64 * WINDOW_WORDS };

// A join is a node for the GPU to visit, so it has to save this many edges.
enum { JOIN_WORTH = 16 };

// What became of a vertex of the full graph.
typedef struct {
  uint32_t users;
  uint32_t first,
      count; // The pruned vertices that stand for it, in `standIns`.
} Fate;

typedef struct {
  const Dag *full;
  Dag *pruned;
  Fate *fates;
  uint64_t *rows;
  uint32_t *followers; // For each pruned vertex, the latest known to follow it.
  Numbers standIns, stack, waits;
} Pruning;

// A row's first word holds the vertex itself, and later words older vertices.
static uint64_t *rowOf(const Pruning *p, uint32_t vertex) {
  return p->rows + (size_t)(vertex % WINDOW) * WINDOW_WORDS;
}

static bool isKnownAncestor(const Pruning *p, uint32_t older, uint32_t vertex) {
  uint32_t word = vertex / 64 - older / 64;
  return word < WINDOW_WORDS && rowOf(p, vertex)[word] >> older % 64 & 1;
}

// A join with one user is left for that user to take apart.
static bool isInlined(const Pruning *p, uint32_t vertex) {
  return p->full->calls.at[vertex] == JOIN && p->fates[vertex].users <= 1;
}

static void gatherWaits(Pruning *p, uint32_t vertex) {
  p->waits.count = 0;
  for (push(&p->stack, vertex); p->stack.count;) {
    Waits waits = waitsOf(p->full, p->stack.at[--p->stack.count]);
    for (uint32_t i = 0; i < waits.count; i++) {
      const Fate *fate = &p->fates[waits.at[i]];
      if (isInlined(p, waits.at[i]))
        push(&p->stack, waits.at[i]);
      else if (p->standIns.count)
        append(&p->waits, p->standIns.at + fate->first, fate->count);
    }
  }
}

static int latestFirst(const void *a, const void *b) {
  uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
  return (x < y) - (x > y);
}

// Fills the row of the vertex that comes next, and keeps those of its waits
// that no later one implies. The rest move behind them.
static uint32_t dropImplied(Pruning *p, uint32_t next) {
  uint64_t *row = memset(rowOf(p, next), 0, WINDOW_WORDS * sizeof *row);
  uint32_t *waits = p->waits.at, kept = 0, previous = JOIN;
  if (p->waits.count > 1)
    qsort(waits, p->waits.count, sizeof *waits, latestFirst);
  for (uint32_t i = 0; i < p->waits.count; i++) {
    uint32_t wait = waits[i];
    // Its follower vouches for a vertex that has left the window, such as the
    // one that wrote what a long chain of calls all read.
    if (wait == previous || isKnownAncestor(p, wait, next) ||
        isKnownAncestor(p, p->followers[wait], next))
      continue;
    waits[i] = waits[kept];
    waits[kept++] = previous = wait;
    const uint64_t *older = rowOf(p, wait);
    for (uint32_t word = next / 64 - wait / 64; word < WINDOW_WORDS; word++)
      row[word] |= *older++;
  }
  *row |= (uint64_t)1 << next % 64;
  return kept;
}

static void pruneVertex(Pruning *p, uint32_t vertex) {
  Fate *fate = &p->fates[vertex];
  uint32_t call = p->full->calls.at[vertex], next = p->pruned->calls.count;
  gatherWaits(p, vertex);
  uint32_t kept = dropImplied(p, next);
  fate->first = p->standIns.count;
  if (call == JOIN &&
      (uint64_t)kept * fate->users < JOIN_WORTH + kept + fate->users) {
    append(&p->standIns, p->waits.at, kept);
  } else {
    push(&p->standIns, addVertex(p->pruned, call, p->waits.at, kept));
    p->followers[next] = next;
    for (uint32_t i = 0; i < p->waits.count; i++)
      p->followers[p->waits.at[i]] = next;
  }
  fate->count = p->standIns.count - fate->first;
}

bool pruneDag(const Dag *full, Dag *pruned) {
  size_t count = full->calls.count, rows = count < WINDOW ? count + 1 : WINDOW;
  Pruning p = {full, pruned, calloc(count + 1, sizeof *p.fates),
               calloc(rows * WINDOW_WORDS, sizeof *p.rows),
               calloc(count + 1, sizeof *p.followers)};
  bool ok = p.fates && p.rows && p.followers;
  for (uint32_t vertex = count; ok && vertex--;) {
    Waits waits = waitsOf(full, vertex);
    if (full->calls.at[vertex] != JOIN || p.fates[vertex].users)
      for (uint32_t i = 0; i < waits.count; i++)
        p.fates[waits.at[i]].users++;
  }
  for (uint32_t vertex = 0; ok && vertex < count; vertex++) {
    if (!isInlined(&p, vertex))
      pruneVertex(&p, vertex);
    ok = !(hasFailed(pruned) || p.standIns.hasFailed || p.stack.hasFailed ||
           p.waits.hasFailed);
  }
  free(p.fates);
  free(p.rows);
  free(p.followers);
  free(p.standIns.at);
  free(p.stack.at);
  free(p.waits.at);
  return ok;
}
