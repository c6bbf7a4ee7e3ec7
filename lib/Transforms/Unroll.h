// Unroll.h: copies of a loop's iterations.
#ifndef TILEC_TRANSFORMS_UNROLL_H
#define TILEC_TRANSFORMS_UNROLL_H

#include "tilec/Transforms/Passes.h"

// How often a for loop runs, or -1 unless its bounds are constants.
int64_t constantTrips(MlirOperation loop);

// Clones the body for these values of its arguments, the counter first, and
// replaces the others by what the iteration yields.
void buildUnrolledIteration(Arena *arena, Builder *b, MlirOperation loop,
                            Values arguments);

// Replaces the loops of matmuls that are too short to be worth a software
// pipeline by their iterations. Returns whether there were any.
bool unrollShortLoops(Arena *arena, MlirOperation kernel);

#endif
