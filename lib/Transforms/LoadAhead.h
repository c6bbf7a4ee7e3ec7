// LoadAhead.h: which loads --tile-load-ahead starts before the wait.
#ifndef TILEC_TRANSFORMS_LOAD_AHEAD_H
#define TILEC_TRANSFORMS_LOAD_AHEAD_H

#include "tilec/IR/Ops.h"

// Whether it would start the op, or the first iteration of one in a loop, if
// its address and the registers allow.
bool suitsEarlyLoad(Arena *arena, MlirOperation op);

#endif
