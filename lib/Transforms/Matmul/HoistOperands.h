// HoistOperands.h: trading registers for shared memory.
#ifndef TILEC_TRANSFORMS_HOISTOPERANDS_H
#define TILEC_TRANSFORMS_HOISTOPERANDS_H

#include "tilec/Transforms/Passes.h"

// Reads into registers, before a loop, left operands of mma.sync that every
// iteration shares, such as attention's Q. That saves reading them each time,
// and frees their buffers for the loop's own. It does so where there are
// registers to spare, or the loop would not otherwise fit in shared memory.
// In a fallback variant, it also frees registers for the epilogue.
void hoistOperands(Arena *arena, MlirOperation kernel);

#endif
