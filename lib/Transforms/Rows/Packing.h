// Packing.h: give a kernel's values a leading axis of programs.
#ifndef TILEC_TRANSFORMS_PACKING_H
#define TILEC_TRANSFORMS_PACKING_H

#include "tilec/Transforms/Passes.h"

// Whether an axis of a view has a place for each program along the first axis.
bool endsWithGrid(MlirValue memory, int axis);
// Whether the kernel's programs all take one path.
bool canPack(Arena *arena, MlirOperation kernel);
// Packs what follows the builder, for a caller that numbers the programs
// itself. `ids` is a tile of them, and `tiles` maps other scalars to such
// tiles.
void packAlong(Arena *arena, Builder *b, MlirValue ids, const Map *tiles);

#endif
