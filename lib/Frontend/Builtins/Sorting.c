// Sorting.c: the built-ins that rearrange a tile, or count its values.
#include "Builtins.h"

#include "tilec/Dialect/Sorting.h"

#include <inttypes.h>

static int axisOrLast(Lowering *l, const Value *tile, const Value *axis) {
  int rank = axesOf(expectNumeric(l, tile, "the input")).rank;
  return axisFrom(l, axis == &noneValue ? intLiteral(l, -1) : axis, rank);
}

static const Value *lowerFlip(Lowering *l, Arguments a) {
  const Value *tile = a.at[0];
  int axis = axisOrLast(l, tile, a.at[1]);
  int64_t length = fixedLength(l, tile, axis, "flip");
  if (isPowerOfTwo(length))
    return tileValue(l, buildSwap(builder(l), tile->ir, axis, length - 1),
                     tile->element, tile->axes);
  return gatherAlong(l, tile,
                     binary(l, OperatorSubtract, intLiteral(l, length - 1),
                            positionsAlong(l, tile->axes, axis)),
                     axis);
}

//===--- Sorts ------------------------------------------------------------===//

// Turns a float's bits into an integer of the same order, and back.
static const Value *flipNegatives(Lowering *l, const Value *bits) {
  const Value *sign =
      binaryInt(l, OperatorShiftRight, bits, elementWidth(bits->element) - 1);
  return binary(
      l, OperatorBitXor, bits,
      binaryInt(l, OperatorBitAnd, sign, elementInterval(bits->element).high));
}

// Keeps the order of unsigned integers when they are read as signed.
static const Value *flipSign(Lowering *l, const Value *keys) {
  return binary(l, OperatorBitXor, keys,
                convert(l, intLiteral(l, elementInterval(keys->element).low),
                        keys->element));
}

// Signed integers of 32 or 64 bits, in the elements' order.
static const Value *keysOf(Lowering *l, const Value *tile) {
  Element key = elementWidth(tile->element) == 64 ? ElementI64 : ElementI32;
  const Value *wide = convert(l, tile, sumElement(tile->element));
  const Value *bits = bitcast(l, wide, key);
  if (!isFloatElement(tile->element))
    return isSignedElement(wide->element) ? bits : flipSign(l, bits);
  const Value *isNumber = binary(l, OperatorEqual, wide, wide);
  return selectValue(l, isNumber, flipNegatives(l, bits),
                     convert(l, intLiteral(l, elementInterval(key).high), key));
}

static const Value *fromKeys(Lowering *l, const Value *keys, Element element) {
  Element wide = sumElement(element);
  if (isFloatElement(element))
    keys = flipNegatives(l, keys);
  else if (!isSignedElement(wide))
    keys = flipSign(l, keys);
  return convert(l, bitcast(l, keys, wide), element);
}

static const Value *runNetwork(Lowering *l, const Value *keys, int axis,
                               bool descends,
                               void (*network)(Network *n, int64_t run)) {
  int64_t length = fixedLength(l, keys, axis, "sort");
  Values sizes = runTimeSizes(l, keys->axes);
  // The network's ops count towards the limit on a file's size.
  int levels = floorLog2(ceilPowerOfTwo(length));
  l->ops += 4 * levels * (levels + 1);
  Network n = {builder(l), keys->ir, axis, descends, sizes};
  network(&n, length);
  return tileValue(l, n.keys, keys->element, keys->axes);
}

static const Value *sortBy(Lowering *l, Arguments a,
                           void (*network)(Network *n, int64_t run)) {
  int axis = axisOrLast(l, a.at[0], a.at[1]);
  bool descends = expectConstantBool(l, truth(l, a.at[2]), "descending");
  return fromKeys(l, runNetwork(l, keysOf(l, a.at[0]), axis, descends, network),
                  a.at[0]->element);
}

static const Value *lowerSort(Lowering *l, Arguments a) {
  return sortBy(l, a, sortRuns);
}

static const Value *lowerMerge(Lowering *l, Arguments a) {
  int64_t length =
      fixedLength(l, a.at[0], axisOrLast(l, a.at[0], a.at[1]), "sort");
  if (!isPowerOfTwo(length))
    fail(
        l,
        "bitonic_merge needs a length that is a power of two, but got %" PRId64,
        length);
  return sortBy(l, a, mergeRuns);
}

// At least the `k` greatest keys, from the greatest.
static const Value *greatestKeys(Lowering *l, const Value *keys, int axis,
                                 int64_t k) {
  Axes axes = withLength(l, keys->axes, axis, ceilPowerOfTwo(k));
  Shape best = staticShape(axes);
  int64_t length = staticShape(keys->axes).dim[axis];
  bool isHalved = length == DYNAMIC_SIZE || isPowerOfTwo(length) ||
                  length > 2 * LongestTopK;
  if (isHalved && axes.rank < MaxRank && !dynamicAxisCount(best) &&
      best.dim[axis] <= LongestTopK) {
    MlirType type = tileIrType(l, keys->element, axes);
    MlirValue ir = buildValue(builder(l), OpTopK, type, VALUES(keys->ir));
    setIntAttr(definingOp(ir), "axis", axis);
    return tileValue(l, ir, keys->element, axes);
  }
  if (length == DYNAMIC_SIZE)
    fail(l,
         "along an axis of run-time length, topk needs k of at most %d, and "
         "other axes of fixed length",
         LongestTopK);
  return runNetwork(l, keys, axis, true, sortRuns);
}

// A position takes the low half of a key, inverted so that the first of equal
// elements wins.
static const Value *withPositions(Lowering *l, const Value *keys, int axis) {
  const Value *positions = positionsAlong(l, keys->axes, axis);
  return binary(
      l, OperatorBitOr,
      binaryInt(l, OperatorShiftLeft, convert(l, keys, ElementI64), 32),
      binaryInt(l, OperatorBitXor, convert(l, positions, ElementI64),
                UINT32_MAX));
}

static void checkTopK(Lowering *l, const Symbol *length, int64_t k,
                      bool givesIndices) {
  bool isFixed = length->kind == SymbolNumber;
  if (k < 1 || (isFixed && k > length->number))
    fail(l, "topk needs k from 1 to the axis's length, %s, but got %" PRId64,
         symbolText(&l->symbols, length), k);
  if (isFixed)
    return;
  Formula size = symbolFormula(&l->symbols, length);
  VEC_PUSH(l->arena, l->kernel.asserts, atLeast(size, k));
  if (givesIndices)
    VEC_PUSH(l->arena, l->kernel.asserts, atMost(size, (int64_t)1 << 32));
}

static const Value *lowerTopK(Lowering *l, Arguments a) {
  const Value *tile = a.at[0];
  int axis = axisOrLast(l, tile, a.at[2]);
  int64_t k = expectConstantInt(l, a.at[1], "k");
  bool givesIndices = expectConstantBool(l, a.at[3], "return_indices");
  Element element = tile->element;
  if (givesIndices && elementWidth(element) == 64)
    fail(l,
         "topk returns indices only for elements of up to 32 bits, but got %s",
         describe(l, tile));
  checkTopK(l, tile->axes.at[axis], k, givesIndices);
  // Inverting the keys' bits reverses their order.
  int64_t inverts = expectConstantBool(l, a.at[4], "descending") ? 0 : -1;
  const Value *keys = keysOf(l, tile);
  if (inverts)
    keys = binaryInt(l, OperatorBitXor, keys, inverts);
  if (givesIndices)
    keys = withPositions(l, keys, axis);
  keys = sliceAlong(l, greatestKeys(l, keys, axis, k), axis,
                    ITEMS(&noneValue, a.at[1], &noneValue));
  const Value *top =
      givesIndices
          ? convert(l, binaryInt(l, OperatorShiftRight, keys, 32), ElementI32)
          : keys;
  top = fromKeys(l, inverts ? binaryInt(l, OperatorBitXor, top, inverts) : top,
                 element);
  if (l->language->types.topkWidensNarrowType &&
      !isNumber(tile->axes.at[axis], k) && elementWidth(element) < 32)
    top = convert(l, top, isFloatElement(element) ? ElementF32 : ElementI32);
  if (!givesIndices)
    return top;
  const Value *positions =
      binaryInt(l, OperatorBitXor,
                binaryInt(l, OperatorBitAnd, keys, UINT32_MAX), UINT32_MAX);
  return tupleOf(
      l, ITEMS(top, convert(l, positions, l->language->types.positionElement)));
}

//===--- The rest ---------------------------------------------------------===//

static const Value *lowerHistogram(Lowering *l, Arguments a) {
  const Value *values = expectInteger(l, a.at[0], "the input");
  int64_t bins = expectConstantInt(l, a.at[1], "num_bins");
  Axes axes = {1, {tileAxis(l, numberSymbol(&l->symbols, bins))}};
  MlirType type = tileIrType(l, ElementI32, axes);
  const Value *counts = a.at[2] == &noneValue ? &trueValue : a.at[2];
  // No bin counts a negative number, but a wide one must not wrap into a bin.
  if (elementWidth(values->element) == 64)
    counts = binary(
        l, OperatorAnd, counts,
        binaryInt(l, OperatorLess, convert(l, values, ElementU64), bins));
  values = convert(l, values, ElementI32);
  if (counts != &trueValue)
    values = selectValue(
        l, broadcastTo(l, truth(l, counts), values->axes, "the mask"), values,
        intLiteral(l, -1));
  values = flattenTile(l, values);
  fixedLength(l, values, 0, "make a histogram");
  return tileValue(
      l, buildValue(builder(l), OpHistogram, type, VALUES(values->ir)),
      ElementI32, axes);
}

static const Value *lowerCat(Lowering *l, Arguments a) {
  int axis = axisOrLast(l, a.at[0], a.at[2]);
  return concatenateTiles(l, a.at[0], expectNumeric(l, a.at[1], "the input"),
                          axis);
}

static const Value *lowerInterleave(Lowering *l, Arguments a) {
  Items tiles = broadcastTogether(l, ITEMS(a.at[0], a.at[1]), "the input");
  if (!tiles.at[0]->axes.rank)
    FOR_EACH (tile, tiles)
      *tile = insertAxis(l, *tile, 0);
  return interleaveTiles(l, tiles.at[0], tiles.at[1],
                         tiles.at[0]->axes.rank - 1);
}

static const Value *lowerRavel(Lowering *l, Arguments a) {
  return flattenTile(l, a.at[0]);
}

static const Value *lowerBroadcast(Lowering *l, Arguments a) {
  return tupleOf(l, broadcastTogether(l, ITEMS(a.at[0], a.at[1]), "the input"));
}

const Builtin sortingBuiltins[] = {
    {"sort", "x, dim=None, descending=False", lowerSort, IsMethod | Rearranges},
    {"topk", "x, k, dim=None, return_indices=False, descending=True", lowerTopK,
     IsMethod | Rearranges},
    {"bitonic_merge", "x, dim=None, descending=False", lowerMerge, Rearranges},
    {"flip", "x, dim=None", lowerFlip, IsMethod | Rearranges},
    {"histogram", "input, num_bins, mask=None", lowerHistogram, IsMethod},
    {"cat", "input, other, dim=0, *, can_reorder=False", lowerCat, Rearranges},
    {"interleave", "a, b", lowerInterleave, Rearranges},
    {"ravel", "x, can_reorder=False", lowerRavel, IsMethod},
    {"broadcast", "input, other", lowerBroadcast},
    {NULL},
};
