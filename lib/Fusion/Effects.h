// Effects.h: which of a graph's roots its steps read and write, and whether two
// roots could be the same memory.
#ifndef TILEC_FUSION_EFFECTS_H
#define TILEC_FUSION_EFFECTS_H

#include "tilec/Dialect/Graph.h"

// Parameters and temporaries, each once. A list never changes once it is made,
// so that sets can share it.
typedef Values Roots;

bool hasRoot(Roots roots, MlirValue root);
bool shareRoot(Roots a, Roots b);
Roots joinRoots(Arena *arena, Roots a, Roots b);

typedef struct {
  Roots reads, writes;
} Effects;

Effects joinEffects(Arena *arena, Effects a, Effects b);
Effects effectsOfCall(Arena *arena, Formals callee, CallArguments arguments);
// Whether the kernel may touch memory that none of its parameters names, or
// depend on when others touch it.
bool reachesAnything(Arena *arena, MlirOperation kernel);
// What a call of such a kernel does.
Effects everyEffect(const Graph *graph);

// These take for granted that two views which overlap are identical. The launch
// tells by `$overlaps` when they are not.
bool rootsMayMeet(const Graph *graph, MlirValue a, MlirValue b);
bool mayConflict(const Graph *graph, Effects a, Effects b);
// Each gives a condition for the launch to test.
Formula areApart(const Graph *graph, Roots a, Roots b);
Formula areIndependent(const Graph *graph, Effects a, Effects b);
// Whether `$overlaps` could be 1 for the graph.
bool mayOverlapInPart(const Graph *graph);

#endif
