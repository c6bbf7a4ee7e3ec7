// Axes.h: following an axis of a tile from op to op, in order to resize it.
#ifndef TILEC_TRANSFORMS_AXES_H
#define TILEC_TRANSFORMS_AXES_H

#include "tilec/IR/Builder.h"

// Whether it is a reshape that only adds or drops axes of size 1.
bool keepsAxes(MlirOperation reshape);
// For a broadcast, a transpose or such a reshape: the axis of its result that
// each axis of its operand becomes, or -1 for one of size 1.
void traceAxes(MlirOperation op, int axes[MaxRank]);

intptr_t countUses(MlirValue value);
// A splat or an arange may serve two axes that merely have one length. This
// gives each use its own.
void separateSplats(Arena *arena, MlirOperation kernel);

#endif
