// Raise.h: the steps of --tile-raise, in the order that they run.
#ifndef TILEC_TRANSFORMS_RAISE_H
#define TILEC_TRANSFORMS_RAISE_H

#include "tilec/Dialect/Access.h"
#include "tilec/Transforms/Passes.h"

// UnitStrides.c. Parameters that are likely to be 1, since they are strides.
typedef struct {
  MlirValue likely;
  MlirValue other;   // Is 1 instead if the operand is transposed; or null.
  MlirValue pointer; // Of the first access that it is a stride of.
} UnitStride;

typedef VEC(UnitStride) UnitStrides;

UnitStrides guessUnitStrides(Arena *arena, MlirOperation kernel);
// Guards that a parameter is 1, and puts the constant in its place.
void requireUnit(MlirOperation kernel, MlirValue parameter);

// Repeats.c. Shrinks loads that repeat their elements. Returns how many.
int readRepeatsOnce(Arena *arena, MlirOperation kernel);

// Blocks.c. Turns affine accesses into blocks of views. Returns how many.
int raiseBlocks(Arena *arena, MlirOperation kernel);

#endif
