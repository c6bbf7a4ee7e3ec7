// Tiles.h: a kernel's tiles, and the warps that its author gives them.
#ifndef TILEC_TRANSFORMS_TILES_H
#define TILEC_TRANSFORMS_TILES_H

#include "tilec/Transforms/Passes.h"

// Every value that is a tile, whether a result or a block's argument.
Values tilesOf(Arena *arena, MlirOperation kernel);
// The first of those that has such an axis, or null.
MlirValue tileOfRunTimeLength(Arena *arena, MlirOperation kernel);

// Past this a tile spills anyway, and its code takes long to compile.
enum { MaxElementsPerThread = 512 };

// The warps that the author or a switch asks for, or 0.
static inline int chosenWarps(MlirOperation kernel) {
  return switchValue(kernel, "warps", getIntAttr(kernel, AttrWarps, 0));
}

#endif
