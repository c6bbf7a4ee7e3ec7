// Slice.h: the ops that some values are computed from, when those can run
// early, or elsewhere, with the same results.
#ifndef TILEC_TRANSFORMS_SLICE_H
#define TILEC_TRANSFORMS_SLICE_H

#include "tilec/Transforms/Passes.h"

typedef struct {
  Arena *arena;
  MlirOperation scope; // What is defined outside it is taken as given.
  bool allowsTiles;
  Map ops;
  // A producer's slice also follows loops and branches, and the scalars that
  // they carry. Both are in `followed`, which is unset for any other slice.
  Map followed;
  // The scalars that a producer cannot compute, and is handed by the consumers.
  Map handed;
  MlirOperation start; // If set, all that is defined before it is given too.
} Slice;

static inline Slice producerSlice(Arena *arena, MlirOperation kernel) {
  return (Slice){arena, kernel, true, {arena}, {arena}, {arena}};
}

// Each is false if the slice cannot hold all that is needed.
bool addToSlice(Slice *slice, MlirValue value);
// Adds what a load or a copy needs to know where to read.
bool addAddressToSlice(Slice *slice, MlirOperation access);
// Adds what decides whether, and how often, the op's regions run.
bool addControlToSlice(Slice *slice, MlirOperation op);

// Whether the access may differ from one iteration to the next. What every
// iteration reads again is in a cache already.
bool movesWithLoop(MlirOperation load, MlirOperation loop);

// Whether a producer that needs one of the op's scalars must be handed it.
bool isBeyondProducer(Arena *arena, MlirOperation op);

static inline bool isInSlice(const Slice *slice, MlirOperation op) {
  return mapGet(&slice->ops, op.ptr);
}
// Its ops that are directly in the block, in order.
Ops opsOfSlice(const Slice *slice, MlirBlock block);

// Clones a loop's slice for the iteration at `counter`. Returns the map from
// its values to their clones.
Map buildSliceAt(Builder *b, const Slice *slice, MlirValue counter);

// For an op that now runs where the source would not, and so may divide by 0.
// LLVM would take that division as proof that the divisor is not 0.
void avoidZeroDivisor(MlirOperation op);

#endif
