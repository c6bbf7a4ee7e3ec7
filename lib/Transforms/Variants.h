// Variants.h: adding a variant of a kernel.
#ifndef TILEC_TRANSFORMS_VARIANTS_H
#define TILEC_TRANSFORMS_VARIANTS_H

#include "tilec/Transforms/Passes.h"

// Returns a copy that the runtime tries before `kernel`, with `suffix` added to
// its symbol and to its variant's name. The caller adds guards.
MlirOperation addVariant(Pass *pass, MlirOperation kernel, const char *suffix);

#endif
