// Patches.h: TMA for gathered rows that make up a block of their view.
#ifndef TILEC_TRANSFORMS_PATCHES_H
#define TILEC_TRANSFORMS_PATCHES_H

#include "tilec/Transforms/Passes.h"

// Rewrites such copies of the kernel, if its plan gives them to a producer.
void copyPatches(Arena *arena, MlirOperation kernel);

#endif
