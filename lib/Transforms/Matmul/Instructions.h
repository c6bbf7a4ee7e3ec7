// Instructions.h: which of the target's units can take a dot.
#ifndef TILEC_TRANSFORMS_INSTRUCTIONS_H
#define TILEC_TRANSFORMS_INSTRUCTIONS_H

#include "tilec/Dialect/Plan.h"
#include "tilec/Transforms/Passes.h"

// The fastest, were the dot to have these sizes, and the kernel so many warps.
Unit unitForMatmul(const Pass *pass, MlirOperation dot, Matmul matmul,
                   int warps);
static inline Unit chooseUnit(const Pass *pass, MlirOperation dot, int warps) {
  return unitForMatmul(pass, dot, matmulOf(dot), warps);
}

// Whether some dot's result is another's operand, or is reduced. Each row must
// then stay within one warp.
bool hasChainedMatmuls(Arena *arena, MlirOperation kernel);

#endif
