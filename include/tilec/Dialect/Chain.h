// Chain.h: what tile.chained says of each parameter of a kernel that graphs
// call among others. These are guesses, and the launch checks those that a
// result depends on.
#ifndef TILEC_DIALECT_CHAIN_H
#define TILEC_DIALECT_CHAIN_H

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Launch.h"

enum {
  InputCold = 1 << 0,  // In some call it is probably not in L2.
  InputSteady = 1 << 1 // No call before any of the kernel's writes it.
};
// A launch can tell only of the first so many parameters that they are steady.
enum { MostSteadyParameters = 62 };

// Whether the memory is, or is a part of, a parameter with those properties.
bool isInput(MlirValue memory, unsigned properties);

// Whether a call has as small a result as those of a few tokens do. A larger
// one neither prefetches nor lets the next kernel start early: between large
// matmuls, that cost an H100 up to 7%.
Formula isSmallCall(Arena *arena, MlirOperation kernel);

#endif
