// Sums.h: what the passes of batch invariance share.
#ifndef TILEC_TRANSFORMS_SUMS_H
#define TILEC_TRANSFORMS_SUMS_H

#include "tilec/Transforms/Invariance.h"

// Whether it is an elementwise op whose result is a rounded float.
bool rounds(MlirOperation op);
// Whether an operand is a float or a tile of them, as those that a loop
// carries.
bool takesFloats(MlirOperation op);
// Whether the kernel has an ordered sum along a long axis (Rows/Lengths.h).
bool sumsLongAxis(Pass *pass, MlirOperation kernel);

// Hashes, for comparing the variants of a kernel.
typedef uint64_t Digest;
Digest mix(Digest digest, int64_t number);
Digest mixText(Digest digest, const char *text);
// Of a kind of op at a place in the source.
Digest digestAt(const char *name, MlirOperation op);
// Adds to the kernel's tile.sum_order. The order of such calls does not matter.
void noteOrder(MlirOperation kernel, Digest digest);

// Reports what the source of a kernel or a graph does that no order can mend.
bool checkBatches(Pass *pass, MlirOperation op);

#endif
