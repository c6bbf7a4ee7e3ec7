// Deepen.h: which loops --tile-cpu-deepen changes.
#ifndef TILEC_CPU_DEEPEN_H
#define TILEC_CPU_DEEPEN_H

#include "tilec/IR/Ops.h"

// Whether the op is a loop that only adds products of blocks to accumulators.
bool canDeepen(Arena *arena, MlirOperation op);

#endif
