// Instructions.h: which of the target's units can take a dot.
#ifndef TILEC_TRANSFORMS_INSTRUCTIONS_H
#define TILEC_TRANSFORMS_INSTRUCTIONS_H

#include "tilec/Dialect/Plan.h"
#include "tilec/Transforms/Passes.h"

// The fastest, were the kernel to have so many warps.
Unit chooseUnit(const Pass *pass, MlirOperation dot, int warps);

#endif
