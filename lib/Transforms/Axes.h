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

// The axes of a kernel's tiles that run along one direction of its result.
typedef struct {
  Map marks; // From a tile to its axes, as bits.
  bool hasGrown;
} TileAxes;

void markAxis(TileAxes *axes, MlirValue tile, int axis);
uintptr_t markedAxes(const TileAxes *axes, MlirValue tile);
bool runsAlong(const TileAxes *axes, MlirValue tile, int axis);
// Marks every axis that must be as long as a marked one. Fails if an op mixes
// the places along one.
bool spreadMarks(TileAxes *axes, Ops ops);
void resizeAxes(const TileAxes *axes, MlirOperation kernel, int64_t length);

// The same view, but that it ends at `end` along the axis `cut`.
MlirValue buildCutView(Builder *b, Arena *arena, MlirValue view, int cut,
                       MlirValue end);

#endif
