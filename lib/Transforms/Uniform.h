// Uniform.h: tiles whose elements are all the same.
#ifndef TILEC_TRANSFORMS_UNIFORM_H
#define TILEC_TRANSFORMS_UNIFORM_H

#include "tilec/Transforms/Passes.h"

// Both need tiles of fixed sizes.

// Replaces each comparison of tiles that their ranges decide by its answer.
void foldDecidedComparisons(Arena *arena, MlirOperation kernel);
// Computes on scalars, and carries as scalars, what is uniform.
void sinkSplats(Arena *arena, MlirOperation kernel);
// Whether a loop carries a uniform tile.
bool carriesUniformTile(Arena *arena, MlirOperation kernel);

#endif
