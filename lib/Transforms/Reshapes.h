// Reshapes.h: accesses that move a block in the shape that a dot has it in.
#ifndef TILEC_TRANSFORMS_RESHAPES_H
#define TILEC_TRANSFORMS_RESHAPES_H

#include "tilec/Transforms/Passes.h"

void foldReshapedAccesses(Arena *arena, MlirOperation kernel);

#endif
