// Combiner.h: how reductions and scans combine elements: with an op that
// tile.reduce names, or with the region of a tile.fold or a tile.scan.
#ifndef TILEC_DIALECT_COMBINER_H
#define TILEC_DIALECT_COMBINER_H

#include "tilec/IR/Builder.h"

// OpOther if the op names none of them, and its region is not just one of them.
OpKind combinerOf(MlirOperation op);
static inline bool combinesFloats(OpKind combiner) {
  return hasTrait(combiner, TraitOnFloats);
}
// The scalar or splat that leaves any other value as it is.
MlirValue buildIdentity(Builder *b, OpKind combiner, MlirType type);

static inline bool hasCombinerRegion(OpKind kind) {
  return hasTrait(kind, TraitHasCombinerRegion);
}
// Runs such a region, a block that ends in tile.combined, on scalars or on
// tiles of one shape. `arguments` has a value for each of the block's.
Values buildCombination(Builder *b, Arena *arena, MlirBlock region,
                        Values arguments);
// The same fold or scan of other tiles. `inside`, unless null, is true for the
// elements that count, which come first along the axis.
Values buildCombinerLike(Builder *b, Arena *arena, MlirOperation model,
                         Values sources, MlirValue inside);

#endif
