// Tiles.h: a kernel's tiles, and the warps that its author gives them.
#ifndef TILEC_TRANSFORMS_TILES_H
#define TILEC_TRANSFORMS_TILES_H

#include "tilec/Transforms/Passes.h"

// Every value that is a tile, whether a result or a block's argument.
Values tilesOf(Arena *arena, MlirOperation kernel);
// The first of those that has such an axis, or null.
MlirValue tileOfRunTimeLength(Arena *arena, MlirOperation kernel);

// Replaces the transpose of a block that nothing else reads by a load.
void foldTransposedLoad(MlirOperation transpose);

// A load of packed integers, and the broadcast that gives each of their fields
// an element, as join() does.
typedef struct {
  MlirOperation load, broadcast;
} Unpacking;

// In a kernel with no dot, one whose result is larger than any tile that moves
// to or from memory. The ops are null if there is none.
Unpacking findUnpacking(Arena *arena, MlirOperation kernel);

// Past this a tile spills anyway, and its code takes long to compile.
enum { MaxElementsPerThread = 512 };

// The warps that the author or a switch asks for, or 0.
static inline int chosenWarps(MlirOperation kernel) {
  return switchValue(kernel, "warps", getIntAttr(kernel, AttrWarps, 0));
}

#endif
