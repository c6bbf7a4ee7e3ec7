// Tiling.h: the steps of --tile-tiling, in the order that they run.
#ifndef TILEC_TRANSFORMS_TILING_H
#define TILEC_TRANSFORMS_TILING_H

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

// Whether some load takes whole rows of a matrix whose width is fixed.
bool movesWholeRows(Arena *arena, MlirOperation kernel);
// Does nothing unless the programs are small, and all take one path.
void packPrograms(Pass *pass, MlirOperation kernel);
bool addPackedVariant(Pass *pass, MlirOperation kernel);
void padTiles(Pass *pass, MlirOperation kernel);
bool planWarps(Pass *pass, MlirOperation kernel);
void makeVariants(Pass *pass, MlirOperation kernel);

#endif
