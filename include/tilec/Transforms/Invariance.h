// Invariance.h: batch invariance, which docs/invariance.md promises.
//
// A launch picks among variants by the sizes and the addresses of a call, so a
// row keeps its bits only if all of a kernel's variants add in one order.
#ifndef TILEC_TRANSFORMS_INVARIANCE_H
#define TILEC_TRANSFORMS_INVARIANCE_H

#include "tilec/Transforms/Passes.h"

static inline bool isBatchInvariant(MlirOperation op) {
  return switchValue(op, "invariant", 0);
}

// Whether it is a reduction, a scan or a matmul that rounds, so that its result
// depends on the order of its terms.
bool isOrderedSum(MlirOperation op);
// Whether `root` holds such an op.
bool hasOrderedSum(Arena *arena, MlirOperation root);

// The one that takes any call. Of several launches, it is the first.
MlirOperation lastVariantOf(MlirOperation variant);
// Erases the variants in `module` that may give other bits than `model`, which
// is the last variant of the same kernel. Returns how many are left.
intptr_t keepVariantsLike(Arena *arena, MlirOperation module,
                          MlirOperation model);

#endif
