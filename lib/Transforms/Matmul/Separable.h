// Separable.h: axes of the grid that could be cut anywhere.
#ifndef TILEC_TRANSFORMS_SEPARABLE_H
#define TILEC_TRANSFORMS_SEPARABLE_H

#include "Axes.h"

#include "tilec/Transforms/Passes.h"

// An access whose block starts where its program does, or a fixed way from it.
typedef struct {
  MlirOperation access;
  int viewAxis, tileAxis;
} Placement;

// How an axis of the grid cuts the work: `start = program_id(axis) * length`.
typedef struct {
  int axis;
  MlirOperation start;
  int64_t length;
  Formula size; // Of the views that the kernel writes, along the cut.
  VEC(Placement) placements;
} Cut;

// Fails unless the program's number does nothing but place blocks.
bool findCut(Arena *arena, MlirOperation kernel, int axis, Cut *cut);

// Finds the cut along the rows (0) or the columns (1) of all the kernel's dots,
// if programs of another length would store the same. Marks the axes of the
// tiles that would change.
bool findSeparableCut(MlirOperation kernel, int dotAxis, Cut *cut,
                      TileAxes *axes);

// Views that are one and the same may be safe only in the author's programs.
// This turns such calls away, and fails where a launch could not tell.
bool guardStores(Arena *arena, MlirOperation kernel);

// Gives programs another length, once guardStores has succeeded.
void recut(MlirOperation kernel, const Cut *cut, const TileAxes *axes,
           int64_t length);

// Whether each access that `mayMeet` a store has the store's own elements, so
// that no cut can part the two.
bool meetsStoresInPlace(Arena *arena, MlirOperation kernel,
                        bool (*mayMeet)(MlirValue a, MlirValue b));

#endif
