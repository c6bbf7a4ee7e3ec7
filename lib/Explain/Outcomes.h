// Outcomes.h: an op that is about to be lowered, in the words of the source.
#ifndef TILEC_EXPLAIN_OUTCOMES_H
#define TILEC_EXPLAIN_OUTCOMES_H

#include "tilec/Explain/Explain.h"

// The kind of source op that it stands for: a copy is a load, an mma a dot.
OpKind sourceKind(OpKind kind);

// Such as "load a".
const char *subjectOf(Arena *arena, MlirOperation op);
// How it runs; null for an op that moves no data and uses no tensor cores.
const char *outcomeOf(Arena *arena, MlirOperation op);
// The layout of the tile that its threads move or make; of rank 0 if none.
Layout layoutShown(MlirOperation op);
// What it keeps in shared memory.
const char *purposeOf(Arena *arena, MlirOperation op);
// The kernel's warps, and how its programs map onto blocks.
const char *launchShapeOf(Arena *arena, MlirOperation kernel);

// The same two for a CPU.
const char *cpuOutcomeOf(Arena *arena, MlirOperation op);
const char *cpuShapeOf(Arena *arena, MlirOperation kernel);

#endif
