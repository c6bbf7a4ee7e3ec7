// HoistOperands.h: trading registers for shared memory.
#ifndef TILEC_TRANSFORMS_HOISTOPERANDS_H
#define TILEC_TRANSFORMS_HOISTOPERANDS_H

#include "tilec/Transforms/Passes.h"

// Reads into registers, before a loop, left operands of mma.sync that every
// iteration shares, such as attention's Q. Their buffers are then free for the
// loop's own. It does so only where the loop would not otherwise fit in shared
// memory, or have a second stage.
void hoistOperands(Arena *arena, MlirOperation kernel);

#endif
