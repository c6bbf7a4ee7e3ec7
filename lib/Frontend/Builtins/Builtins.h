// Builtins.h: the built-ins beyond the core, and what other built-ins use of
// them.
#ifndef TILEC_FRONTEND_BUILTINS_H
#define TILEC_FRONTEND_BUILTINS_H

#include "Lowering.h"

// Each table ends with a null name.
extern const Builtin mathBuiltins[], tileBuiltins[], sliceBuiltins[],
    atomicBuiltins[], combiningBuiltins[], sortingBuiltins[],
    libdeviceBuiltins[], randomBuiltins[], matmulBuiltins[], debugBuiltins[],
    assemblyBuiltins[];

//===--- Atomics.c --------------------------------------------------------===//

// The arguments of those names, in Triton's spelling. Each may be None.
typedef struct {
  const Value *cacheModifier, *evictionPolicy, *isVolatile;
} CacheHints;

const Value *loadWithHints(Lowering *l, const Value *place, const Value *mask,
                           const Value *other, CacheHints hints);
void storeWithHints(Lowering *l, const Value *place, const Value *value,
                    const Value *mask, CacheHints hints);

//===--- Slices.c: moving the elements of tiles ---------------------------===//

// Notes in the tile `result` the read that may have padded `source`, if any.
const Value *keepPadding(Lowering *l, const Value *result, const Value *source);
Axes withLength(Lowering *l, Axes axes, int axis, int64_t length);
// Fails on an axis of run-time length, saying that it "cannot VERB" along it.
int64_t fixedLength(Lowering *l, const Value *tile, int axis, const char *verb);
// The positions along one axis, in a tile that broadcasts against `axes`.
const Value *positionsAlong(Lowering *l, Axes axes, int axis);
const Value *pickAt(Lowering *l, const Value *tile, int axis,
                    const Value *position);
const Value *gatherAlong(Lowering *l, const Value *tile, const Value *indices,
                         int axis);
// `slice` is start, stop and step, each a constant or None.
const Value *sliceAlong(Lowering *l, const Value *tile, int axis, Items slice);
// Adds an axis of length 1, which then has the number `axis`.
const Value *insertAxis(Lowering *l, const Value *tile, int axis);
const Value *concatenateTiles(Lowering *l, const Value *a, const Value *b,
                              int axis);
// Takes from two tiles of one shape by turns.
const Value *interleaveTiles(Lowering *l, const Value *a, const Value *b,
                             int axis);
const Value *flattenTile(Lowering *l, const Value *tile);

//===--- TileBuiltins.c, Combining.c and others ---------------------------===//

// An axis of None reduces them all.
const Value *reduceTile(Lowering *l, Operator op, const Value *tile,
                        const Value *axis, const Value *keepDims);
// The type that a sum of such elements has in the tile language.
Element sumElement(Element element);
// The tuple of the maximum or minimum, and the first position that has it.
const Value *extremeWithIndex(Lowering *l, Operator op, const Value *tile,
                              const Value *axis, const Value *keepDims);
// `result`, but NaN where one of the operands is, if that is wanted.
const Value *propagateNan(Lowering *l, const Value *result, Items operands,
                          const Value *isWanted);
// What `libdevice.NAME` means in a .tile file. May fail.
const Builtin *libdeviceNamed(Lowering *l, const char *name);
// The high half of the product, with both read as unsigned.
const Value *unsignedHighProduct(Lowering *l, const Value *x, const Value *y);
const Value *lowerScaledDot(Lowering *l, Arguments a);
// What a `precision=` argument asks for; null for full precision.
const char *precisionName(Lowering *l, const Value *precision);

#endif
