// Tiling.h: the steps of --tile-tiling, in the order that they run.
#ifndef TILEC_TRANSFORMS_TILING_H
#define TILEC_TRANSFORMS_TILING_H

#include "tilec/Transforms/Passes.h"

// Every value that is a tile, whether a result or a block's argument.
Values tilesOf(Arena *arena, MlirOperation kernel);

bool padTiles(Pass *pass, MlirOperation kernel);
bool planWarps(Pass *pass, MlirOperation kernel);
void makeVariants(Pass *pass, MlirOperation kernel);

#endif
