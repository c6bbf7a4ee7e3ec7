// Nests.h: loops that only repeat the loop inside them, as those over a
// convolution's taps do.
#ifndef TILEC_TRANSFORMS_NESTS_H
#define TILEC_TRANSFORMS_NESTS_H

#include "tilec/Transforms/Passes.h"

// The outermost loop that does nothing but compute values and run this one,
// always as many times; or else the loop itself.
MlirOperation nestOf(MlirOperation loop);
// How often the loop's body runs in one pass through its nest, as an i64.
MlirValue buildNestTrips(Builder *b, MlirOperation loop);
// Makes one loop of the nest, if nothing reads its counters. Its MMAs can then
// overlap from the first iteration to the last.
void collapseNest(MlirOperation loop);

#endif
