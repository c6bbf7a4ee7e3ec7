// Sorting.c: the built-ins that rearrange a tile, or count its values.
//
// A sort is a bitonic network whose every comparison puts the earlier value
// first: each merge starts by comparing a run with the mirror of the next. So a
// place with no partner can keep its value, and any length works.
#include "Builtins.h"

#include <inttypes.h>

static int axisOrLast(Lowering *l, const Value *tile, const Value *axis) {
  int rank = axesOf(expectNumeric(l, tile, "the input")).rank;
  return axisFrom(l, axis == &noneValue ? intLiteral(l, -1) : axis, rank);
}

static const Value *swap(Lowering *l, const Value *tile, int axis,
                         int64_t bits) {
  if (!bits)
    return tile;
  MlirValue ir =
      buildValue(builder(l), OpSwap, typeOf(tile->ir), VALUES(tile->ir));
  setIntAttr(definingOp(ir), "axis", axis);
  setIntAttr(definingOp(ir), "bits", bits);
  return tileValue(l, ir, tile->element, tile->axes);
}

static const Value *lowerFlip(Lowering *l, Arguments a) {
  const Value *tile = a.at[0];
  int axis = axisOrLast(l, tile, a.at[1]);
  int64_t length = fixedLength(l, tile, axis, "flip");
  if (isPowerOfTwo(length))
    return swap(l, tile, axis, length - 1);
  return gatherAlong(l, tile,
                     binary(l, OperatorSubtract, intLiteral(l, length - 1),
                            positionsAlong(l, tile->axes, axis)),
                     axis);
}

//===--- Sorts ------------------------------------------------------------===//

typedef struct {
  const Value *keys; // Integers of 32 or 64 bits, in the elements' order.
  int axis;
  int64_t length;
  Operator earlier, later;
} Sort;

// Turns a float's bits into an integer of the same order, and back.
static const Value *flipNegatives(Lowering *l, const Value *bits) {
  const Value *sign =
      binaryInt(l, OperatorShiftRight, bits, elementWidth(bits->element) - 1);
  return binary(
      l, OperatorBitXor, bits,
      binaryInt(l, OperatorBitAnd, sign, elementInterval(bits->element).high));
}

static Sort startSort(Lowering *l, const Value *tile, const Value *axis,
                      bool descends) {
  Sort s = {tile, axisOrLast(l, tile, axis), 0,
            descends ? OperatorMaximum : OperatorMinimum,
            descends ? OperatorMinimum : OperatorMaximum};
  s.length = fixedLength(l, tile, s.axis, "sort");
  s.keys = convert(l, tile, sumElement(tile->element));
  if (isFloatElement(tile->element)) {
    Element integer = tile->element == ElementF64 ? ElementI64 : ElementI32;
    const Value *isNumber = binary(l, OperatorEqual, s.keys, s.keys);
    s.keys = selectValue(
        l, isNumber, flipNegatives(l, bitcast(l, s.keys, integer)),
        convert(l, intLiteral(l, elementInterval(integer).high), integer));
  }
  return s;
}

static const Value *finishSort(Lowering *l, const Value *keys,
                               Element element) {
  if (isFloatElement(element))
    keys = bitcast(l, flipNegatives(l, keys), sumElement(element));
  return convert(l, keys, element);
}

static const Value *hasBitClear(Lowering *l, const Sort *s, int64_t bit) {
  const Value *places =
      convert(l, positionsAlong(l, s->keys->axes, s->axis), ElementI32);
  return binaryInt(l, OperatorEqual, binaryInt(l, OperatorBitAnd, places, bit),
                   0);
}

static void compare(Lowering *l, Sort *s, int64_t bits) {
  const Value *partners = swap(l, s->keys, s->axis, bits);
  const Value *isEarlier = hasBitClear(l, s, (int64_t)1 << floorLog2(bits));
  // Only 32-bit integers have a minimum and a maximum of one instruction.
  if (elementWidth(s->keys->element) == 64) {
    const Value *leads = binary(
        l, s->earlier == OperatorMinimum ? OperatorLess : OperatorGreater,
        s->keys, partners);
    s->keys = selectValue(l, binary(l, OperatorEqual, leads, isEarlier),
                          s->keys, partners);
    return;
  }
  const Value *earlier = binary(l, s->earlier, s->keys, partners);
  s->keys = selectValue(l, isEarlier, earlier,
                        binary(l, s->later, s->keys, partners));
}

// Sorts each bitonic run of this length.
static void merge(Lowering *l, Sort *s, int64_t run) {
  while (run /= 2)
    compare(l, s, run);
}

static void sortRuns(Lowering *l, Sort *s, int64_t longest) {
  for (int64_t run = 1; run < longest; run *= 2) {
    compare(l, s, 2 * run - 1);
    merge(l, s, run);
  }
}

static const Value *lowerSort(Lowering *l, Arguments a) {
  Sort s = startSort(l, a.at[0], a.at[1],
                     expectConstantBool(l, truth(l, a.at[2]), "descending"));
  sortRuns(l, &s, s.length);
  return finishSort(l, s.keys, a.at[0]->element);
}

static const Value *lowerMerge(Lowering *l, Arguments a) {
  Sort s = startSort(l, a.at[0], a.at[1],
                     expectConstantBool(l, truth(l, a.at[2]), "descending"));
  if (!isPowerOfTwo(s.length))
    fail(
        l,
        "bitonic_merge needs a length that is a power of two, but got %" PRId64,
        s.length);
  merge(l, &s, s.length);
  return finishSort(l, s.keys, a.at[0]->element);
}

// The greater of a sorted run and the mirror of another are the best of both.
static const Value *lowerTopK(Lowering *l, Arguments a) {
  Sort s = startSort(l, a.at[0], a.at[2], true);
  int64_t k = expectConstantInt(l, a.at[1], "k");
  if (k < 1 || k > s.length)
    fail(l, "k must be from 1 to %" PRId64 ", but got %" PRId64, s.length, k);
  bool drops = k < s.length;
  bool halves = isPowerOfTwo(s.length) && s.keys->axes.rank < MaxRank &&
                !dynamicAxisCount(staticShape(s.keys->axes));
  int64_t run = halves ? ceilPowerOfTwo(k) : s.length;
  sortRuns(l, &s, run);
  for (; s.length > run; s.length /= 2) {
    const Value *mirrored = swap(l, s.keys, s.axis, run - 1);
    s.keys = selectValue(l, hasBitClear(l, &s, s.length / 2), s.keys, mirrored);
    s.keys = reduceAxis(l, s.earlier, cutAxis(l, s.keys, s.axis, s.length / 2),
                        s.axis);
    merge(l, &s, run);
  }
  Element element = a.at[0]->element;
  const Value *top = finishSort(
      l, sliceAlong(l, s.keys, s.axis, ITEMS(&noneValue, a.at[1], &noneValue)),
      element);
  if (l->language->types.topkWidensNarrowType && drops &&
      elementWidth(element) < 32)
    return convert(l, top, isFloatElement(element) ? ElementF32 : ElementI32);
  return top;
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
    {"topk", "x, k, dim=None", lowerTopK, IsMethod | Rearranges},
    {"bitonic_merge", "x, dim=None, descending=False", lowerMerge, Rearranges},
    {"flip", "x, dim=None", lowerFlip, IsMethod | Rearranges},
    {"histogram", "input, num_bins, mask=None", lowerHistogram, IsMethod},
    {"cat", "input, other, dim=0, *, can_reorder=False", lowerCat, Rearranges},
    {"interleave", "a, b", lowerInterleave, Rearranges},
    {"ravel", "x, can_reorder=False", lowerRavel, IsMethod},
    {"broadcast", "input, other", lowerBroadcast},
    {NULL},
};
