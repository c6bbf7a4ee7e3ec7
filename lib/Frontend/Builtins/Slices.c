// Slices.c: indexing, slicing, splitting, joining and gathering tiles.
//
// Picking a position is an OR of the bits along its axis with the rest masked
// away, and joining is a select. Where a thread holds the axis, both fold to
// nothing. Only what these cannot say takes a tile.gather, through shared
// memory.
#include "Builtins.h"

#include <inttypes.h>

Axes withLength(Lowering *l, Axes axes, int axis, int64_t length) {
  axes.at[axis] = numberSymbol(&l->symbols, length);
  return axes;
}

const Value *positionsAlong(Lowering *l, Axes axes, int axis) {
  Axes line = axes;
  for (int i = 0; i < axes.rank; i++)
    if (i != axis)
      line = withLength(l, line, i, 1);
  return reshapeTo(l, arangeTile(l, axes.at[axis]), line);
}

const Value *keepPadding(Lowering *l, const Value *result,
                         const Value *source) {
  if (!paddingOf(source).line)
    return result;
  Value *kept = copyValue(l, result);
  kept->padding = source->padding;
  return kept;
}

const Value *pickAt(Lowering *l, const Value *tile, int axis,
                    const Value *position) {
  Element integer = bitsElement(tile->element);
  const Value *bits = bitcast(l, tile, integer);
  const Value *isPicked =
      binary(l, OperatorEqual, positionsAlong(l, tile->axes, axis), position);
  bits = selectValue(l, isPicked, bits, convert(l, &falseValue, integer));
  bits = reduceAxis(l, OperatorBitOr, bits, axis);
  return keepPadding(l, bitcast(l, bits, tile->element), tile);
}

const Value *gatherAlong(Lowering *l, const Value *tile, const Value *indices,
                         int axis) {
  Axes axes = tile->axes;
  axes.at[axis] = indices->axes.at[axis];
  if (indices->element != ElementI32)
    indices = convert(l, indices, ElementI64);
  indices = broadcastTo(l, indices, axes, "the index");
  MlirValue ir =
      buildValue(builder(l), OpGather, tileIrType(l, tile->element, axes),
                 VALUES(tile->ir, indices->ir));
  setIntAttr(definingOp(ir), "axis", axis);
  return keepPadding(l, tileValue(l, ir, tile->element, axes), tile);
}

int64_t fixedLength(Lowering *l, const Value *tile, int axis,
                    const char *verb) {
  if (tile->axes.at[axis]->kind != SymbolNumber)
    fail(
        l,
        "cannot %s along an axis of run-time length: axis %d has the length %s",
        verb, axis, symbolText(&l->symbols, tile->axes.at[axis]));
  return tile->axes.at[axis]->number;
}

// Cuts an axis in two, the second of length `inner`.
static const Value *cutAxis(Lowering *l, const Value *tile, int axis,
                            int64_t inner) {
  Axes axes = {0};
  for (int i = 0; i < tile->axes.rank; i++) {
    const Symbol *length = tile->axes.at[i];
    if (i == axis)
      appendAxis(l, &axes, numberSymbol(&l->symbols, length->number / inner));
    appendAxis(l, &axes, i == axis ? numberSymbol(&l->symbols, inner) : length);
  }
  return reshapeTo(l, tile, axes);
}

const Value *sliceAlong(Lowering *l, const Value *tile, int axis, Items slice) {
  if (slice.at[0] == &noneValue && slice.at[1] == &noneValue &&
      slice.at[2] == &noneValue)
    return tile;
  int64_t length = fixedLength(l, tile, axis, "slice a tile");
  const char *role = "the bound of a tile's slice";
  int64_t start = expectSliceBound(l, slice.at[0], length, 0, role);
  int64_t stop = expectSliceBound(l, slice.at[1], length, length, role);
  int64_t step = slice.at[2] == &noneValue
                     ? 1
                     : expectConstantInt(l, slice.at[2], "the step of a slice");
  if (step < 1)
    fail(l, "the step of a slice must be positive, but got %" PRId64, step);
  if (stop <= start)
    fail(l, "this slice of %s is empty", describe(l, tile));
  int64_t count = (stop - start - 1) / step + 1;
  if (count == length)
    return tile;
  step = count > 1 ? step : 1;
  bool canCut =
      tile->axes.rank < MaxRank && !dynamicAxisCount(staticShape(tile->axes));
  if (canCut && step == 1 && isPowerOfTwo(count) && length % count == 0 &&
      start % count == 0)
    return pickAt(l, cutAxis(l, tile, axis, count), axis,
                  intLiteral(l, start / count));
  if (canCut && isPowerOfTwo(step) && count * step == length)
    return pickAt(l, cutAxis(l, tile, axis, step), axis + 1,
                  intLiteral(l, start));
  const Value *places =
      positionsAlong(l, withLength(l, tile->axes, axis, count), axis);
  places = binaryInt(l, OperatorMultiply, places, step);
  return gatherAlong(l, tile, binaryInt(l, OperatorAdd, places, start), axis);
}

const Value *insertAxis(Lowering *l, const Value *tile, int axis) {
  Axes from = axesOf(tile), axes = {0};
  for (int i = 0; i <= from.rank; i++)
    appendAxis(l, &axes,
               i == axis ? numberSymbol(&l->symbols, 1)
                         : from.at[i - (i > axis)]);
  return reshapeTo(l, tile, axes);
}

const Value *flattenTile(Lowering *l, const Value *tile) {
  Axes axes = axesOf(expectNumeric(l, tile, "the input"));
  int64_t count = 1;
  for (int i = 0; axes.rank != 1 && i < axes.rank; i++)
    count *= fixedLength(l, tile, i, "flatten a tile");
  return axes.rank == 1
             ? tile
             : reshapeTo(l, tile,
                         (Axes){1, {numberSymbol(&l->symbols, count)}});
}

// Pairs two tiles up along a new axis, which then merges into axis `merged`.
static const Value *stack(Lowering *l, const Value *a, const Value *b,
                          int added, int merged) {
  Axes axes = a->axes;
  for (int i = 0; i < axes.rank; i++)
    fixedLength(l, a, i, "join tiles");
  a = insertAxis(l, a, added);
  const Value *isFirst =
      binaryInt(l, OperatorEqual,
                positionsAlong(l, withLength(l, a->axes, added, 2), added), 0);
  return reshapeTo(l, selectValue(l, isFirst, a, insertAxis(l, b, added)),
                   withLength(l, axes, merged, 2 * axes.at[merged]->number));
}

const Value *interleaveTiles(Lowering *l, const Value *a, const Value *b,
                             int axis) {
  return stack(l, a, b, axis + 1, axis);
}

const Value *concatenateTiles(Lowering *l, const Value *a, const Value *b,
                              int axis) {
  if (a->axes.rank != axesOf(b).rank ||
      !sameAxes(l, withLength(l, a->axes, axis, 1),
                withLength(l, b->axes, axis, 1)))
    fail(l,
         "cat needs shapes that differ only along axis %d, but got %s and %s",
         axis, describe(l, a), describe(l, b));
  int64_t first = fixedLength(l, a, axis, "join tiles");
  int64_t second = fixedLength(l, b, axis, "join tiles");
  if (first == second && a->axes.rank < MaxRank &&
      !dynamicAxisCount(staticShape(a->axes)))
    return stack(l, a, b, axis, axis);
  const Value *places =
      positionsAlong(l, withLength(l, a->axes, axis, first + second), axis);
  a = gatherAlong(l, a, places, axis);
  b = gatherAlong(l, b, binaryInt(l, OperatorSubtract, places, first), axis);
  return selectValue(l, binaryInt(l, OperatorLess, places, first), a, b);
}

static const Value *positionIn(Lowering *l, const Value *tile, int axis,
                               const Value *index) {
  if (axesOf(index).rank)
    fail(l, "a tile cannot be indexed with a tile; use gather(t, index, axis)");
  expectIntegerScalar(l, index, "an index");
  const Symbol *length = tile->axes.at[axis];
  if (!isIntLiteral(index))
    return index;
  int64_t place = index->integer;
  if (length->kind != SymbolNumber)
    return place >= 0 ? index
                      : binary(l, OperatorAdd, axisLength(l, length), index);
  if (place < -length->number || place >= length->number)
    fail(l, "the index %" PRId64 " is outside an axis of length %" PRId64,
         place, length->number);
  return intLiteral(l, place < 0 ? place + length->number : place);
}

const Value *indexTile(Lowering *l, const Value *tile, const Value *index) {
  Items entries = index->kind == ValueTuple ? index->items : (Items){&index, 1};
  int spare = spareAxes(l, tile, entries), next = 0;
  Axes axes = {0};
  FOR_EACH (entry, entries) {
    if (*entry == &noneValue) {
      appendAxis(l, &axes, numberSymbol(&l->symbols, 1));
    } else if (*entry == &ellipsisValue) {
      for (; spare; spare--)
        appendAxis(l, &axes, tile->axes.at[next++]);
    } else if ((*entry)->kind == ValueSlice) {
      tile = sliceAlong(l, tile, next, (*entry)->items);
      appendAxis(l, &axes, tile->axes.at[next++]);
    } else {
      tile = pickAt(l, tile, next, positionIn(l, tile, next, *entry));
    }
  }
  while (next < axesOf(tile).rank)
    appendAxis(l, &axes, tile->axes.at[next++]);
  return reshapeTo(l, tile, axes);
}

static const Value *lowerSplit(Lowering *l, Arguments a) {
  const Value *tile = expectNumeric(l, a.at[0], "the input");
  int last = axesOf(tile).rank - 1;
  if (last < 0 || !isNumber(tile->axes.at[last], 2))
    fail(l, "split needs a last axis of length 2, but got %s",
         describe(l, tile));
  Items halves = {0};
  for (int i = 0; i < 2; i++)
    VEC_PUSH(l->arena, halves, pickAt(l, tile, last, intLiteral(l, i)));
  return compoundValue(l, ValueTuple, halves);
}

static const Value *lowerJoin(Lowering *l, Arguments a) {
  const Value *halves[2];
  for (int i = 0; i < 2; i++) {
    halves[i] = expectNumeric(l, a.at[i], "an operand of join");
    Axes axes = axesOf(halves[i]);
    if (axes.rank) {
      appendAxis(l, &axes, numberSymbol(&l->symbols, 1));
      halves[i] = reshapeTo(l, halves[i], axes);
    }
  }
  const Value *isFirst = binaryInt(
      l, OperatorEqual, arangeTile(l, numberSymbol(&l->symbols, 2)), 0);
  return selectValue(l, isFirst, halves[0], halves[1]);
}

static const Value *lowerGather(Lowering *l, Arguments a) {
  const Value *tile = expectNumeric(l, a.at[0], "the source");
  const Value *indices = expectInteger(l, a.at[1], "the index");
  int axis = axisFrom(l, a.at[2], axesOf(tile).rank);
  if (axesOf(indices).rank != tile->axes.rank)
    fail(l,
         "gather needs an index with as many axes as the source, but got %s "
         "and %s",
         describe(l, tile), describe(l, indices));
  fixedLength(l, tile, axis, "gather");
  return gatherAlong(l, tile, indices, axis);
}

const Builtin sliceBuiltins[] = {
    {"split", "a", lowerSplit, IsMethod},
    {"join", "a, b", lowerJoin, Rearranges},
    {"gather", "src, index, axis", lowerGather, IsMethod},
    {NULL},
};
