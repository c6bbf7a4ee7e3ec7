// ScaledSums.h: a scale on a loop's partial sums, at one instruction each.
#ifndef TILEC_TRANSFORMS_SCALEDSUMS_H
#define TILEC_TRANSFORMS_SCALEDSUMS_H

#include "tilec/Transforms/Passes.h"

// For a kernel whose dots have become tile.mma ops.
void foldScales(Arena *arena, MlirOperation kernel);

#endif
