// Combiner.h: the operations that tile.reduce can combine elements with.
#ifndef TILEC_DIALECT_COMBINER_H
#define TILEC_DIALECT_COMBINER_H

#include "tilec/IR/Builder.h"

// OpOther if the op names none of them.
OpKind combinerOf(MlirOperation reduce);
bool combinesFloats(OpKind combiner);
// The scalar or splat that leaves any other value as it is.
MlirValue buildIdentity(Builder *b, OpKind combiner, MlirType type);

#endif
