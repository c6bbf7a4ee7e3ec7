// TileBuiltins.c: the built-ins that make, reshape and reduce tiles.
#include "Builtins.h"

#include <inttypes.h>

// Shapes and orders come as one tuple or as several arguments.
static Items spread(const Value *arguments) {
  Items items = arguments->items;
  return items.count == 1 && items.at[0]->kind == ValueTuple
             ? items.at[0]->items
             : items;
}

static const Symbol *lengthOf(Lowering *l, const Value *length) {
  return tileAxis(
      l, symbolOf(l, expectIntegerScalar(l, length, "the length of an axis")));
}

static Axes axesFrom(Lowering *l, Items lengths) {
  Axes axes = {0};
  FOR_EACH (length, lengths)
    appendAxis(l, &axes, lengthOf(l, *length));
  return axes;
}

int axisFrom(Lowering *l, const Value *value, int rank) {
  int64_t axis = expectConstantInt(l, value, "the axis");
  if (!rank)
    fail(l, "this needs a tile, but got a scalar, which has no axis");
  if (axis < -rank || axis >= rank)
    fail(l, "there is no axis %" PRId64 " in a tile with %d %s", axis, rank,
         rank == 1 ? "axis" : "axes");
  return axis < 0 ? axis + rank : axis;
}

static const Value *lowerArange(Lowering *l, Arguments a) {
  bool hasStart = a.at[1] != &noneValue;
  const Value *start = hasStart ? a.at[0] : intLiteral(l, 0);
  const Symbol *first =
      symbolOf(l, expectIntegerScalar(l, start, "the start of arange"));
  const Symbol *end =
      symbolOf(l, expectIntegerScalar(l, a.at[hasStart], "the end of arange"));
  const Value *tile = arangeTile(l, symbolDifference(&l->symbols, end, first));
  return isNumber(first, 0)
             ? tile
             : binary(l, OperatorAdd, tile, convert(l, start, ElementI64));
}

static const Value *fullTile(Lowering *l, const Value *shape,
                             const Value *value, const Value *dtype) {
  Axes axes = axesFrom(l, shape->kind == ValueTuple ? shape->items
                                                    : (Items){&shape, 1});
  if (!isScalar(value))
    fail(l, "the value must be a scalar, but got %s", describe(l, value));
  Element element =
      dtype == &noneValue ? value->element : expectType(l, dtype, "dtype");
  return broadcastTo(l, convert(l, value, element), axes, "the value");
}

static const Value *lowerFull(Lowering *l, Arguments a) {
  return fullTile(l, a.at[0], a.at[1], a.at[2]);
}

static const Value *lowerZeros(Lowering *l, Arguments a) {
  return fullTile(l, a.at[0], floatLiteral(l, 0), a.at[1]);
}

static const Value *lowerZerosLike(Lowering *l, Arguments a) {
  const Value *like = expectNumeric(l, a.at[0], "the input");
  return broadcastTo(l, convert(l, &falseValue, ownElement(l, like)),
                     axesOf(like), "zero");
}

static const Value *lowerBroadcastTo(Lowering *l, Arguments a) {
  expectNumeric(l, a.at[0], "the input");
  return broadcastTo(l, a.at[0], axesFrom(l, spread(a.at[1])), "the input");
}

static const Value *lowerExpandDims(Lowering *l, Arguments a) {
  int rank = axesOf(expectNumeric(l, a.at[0], "the input")).rank;
  return insertAxis(l, a.at[0], axisFrom(l, a.at[1], rank + 1));
}

static Axes withoutOnes(Axes axes) {
  Axes kept = {0};
  for (int i = 0; i < axes.rank; i++)
    if (!isNumber(axes.at[i], 1))
      kept.at[kept.rank++] = axes.at[i];
  return kept;
}

// -1 for a tile with an axis of run-time length.
static int64_t countElements(Lowering *l, Axes axes) {
  Shape shape = shapeOf(tileIrType(l, ElementBool, axes));
  return dynamicAxisCount(shape) ? -1 : elementCount(shape);
}

static const Value *lowerReshape(Lowering *l, Arguments a) {
  Axes from = axesOf(expectNumeric(l, a.at[0], "the input")), axes = {0};
  int inferred = -1;
  FOR_EACH (length, spread(a.at[1])) {
    bool isInferred =
        inferred < 0 && isIntLiteral(*length) && (*length)->integer == -1;
    inferred = isInferred ? axes.rank : inferred;
    appendAxis(l, &axes,
               isInferred ? numberSymbol(&l->symbols, 1)
                          : lengthOf(l, *length));
  }
  int64_t count = countElements(l, from), known = countElements(l, axes);
  if (inferred >= 0 && known > 0 && count >= known)
    axes.at[inferred] = numberSymbol(&l->symbols, count / known);
  if (inferred >= 0 && count < 0 &&
      withoutOnes(axes).rank < withoutOnes(from).rank) {
    Axes before = axes;
    before.rank = inferred;
    axes.at[inferred] = withoutOnes(from).at[withoutOnes(before).rank];
  }
  if (count < 0 ? !sameAxes(l, withoutOnes(from), withoutOnes(axes))
                : count != countElements(l, axes))
    fail(l, "the shape %s cannot be reshaped to %s%s", axesText(l, from),
         axesText(l, axes),
         count < 0 ? "; with an axis of run-time length, only axes of length 1 "
                     "can come and go"
                   : "");
  return reshapeTo(l, a.at[0], axes);
}

const Value *transposeTile(Lowering *l, const Value *tile, Items order) {
  Axes from = axesOf(expectNumeric(l, tile, "what is transposed")), axes = from;
  if (!order.count && from.rank != 2)
    fail(l, "a transpose with no order needs 2 axes, but got %s",
         describe(l, tile));
  if (order.count && order.count != from.rank)
    fail(l, "the order has %d axes, but the input is %s", (int)order.count,
         describe(l, tile));
  int64_t sources[MaxRank] = {1, 0};
  bool isTaken[MaxRank] = {0}, moves = false;
  for (int i = 0; i < from.rank; i++) {
    if (order.count)
      sources[i] = axisFrom(l, order.at[i], from.rank);
    if (isTaken[sources[i]])
      fail(l, "the order names axis %d twice", (int)sources[i]);
    isTaken[sources[i]] = true;
    moves |= sources[i] != i;
    axes.at[i] = from.at[sources[i]];
  }
  if (!moves)
    return tile;
  MlirType type = tileIrType(l, tile->element, axes);
  Value *result =
      tileValue(l, buildValue(builder(l), OpTranspose, type, VALUES(tile->ir)),
                tile->element, axes);
  setIntsAttr(definingOp(result->ir), "order", sources, from.rank);
  result->padding = tile->padding;
  return result;
}

static const Value *lowerPermute(Lowering *l, Arguments a) {
  return transposeTile(l, a.at[0], spread(a.at[1]));
}

static const char *combinerFor(Operator op, Element element) {
  if (op == OperatorAdd)
    return isFloatElement(element) ? "addf" : "addi";
  if (op == OperatorBitOr || op == OperatorBitXor)
    return op == OperatorBitOr ? "ori" : "xori";
  bool isMax = op == OperatorMaximum;
  if (isFloatElement(element))
    return isMax ? "maxnumf" : "minnumf";
  if (isSignedElement(element))
    return isMax ? "maxsi" : "minsi";
  if (element == ElementBool)
    return isMax ? "ori" : "andi";
  return isMax ? "maxui" : "minui";
}

const Value *reduceAxis(Lowering *l, Operator op, const Value *tile, int axis) {
  Axes axes = {0};
  for (int i = 0; i < tile->axes.rank; i++)
    if (i != axis)
      appendAxis(l, &axes, tile->axes.at[i]);
  MlirType type = tileIrType(l, tile->element, axes);
  MlirValue ir = buildValue(builder(l), OpReduce, type, VALUES(tile->ir));
  setStringAttr(definingOp(ir), "combiner", combinerFor(op, tile->element));
  setIntAttr(definingOp(ir), "axis", axis);
  return tileValue(l, ir, tile->element, axes);
}

const Value *reduceTile(Lowering *l, Operator op, const Value *tile,
                        const Value *axis, const Value *keepDims) {
  Axes kept = axesOf(tile);
  int only = axis == &noneValue ? -1 : axisFrom(l, axis, kept.rank);
  for (int i = kept.rank - 1; i >= 0; i--) {
    if (only >= 0 && i != only)
      continue;
    tile = reduceAxis(l, op, tile, i);
    kept.at[i] = numberSymbol(&l->symbols, 1);
  }
  return expectConstantBool(l, keepDims, "keep_dims") ? reshapeTo(l, tile, kept)
                                                      : tile;
}

Element sumElement(Element element) {
  if (isFloatElement(element))
    return promote(element, ElementF32);
  return elementWidth(element) < 32 ? ElementI32 : element;
}

static const Value *lowerSum(Lowering *l, Arguments a) {
  const Value *tile = expectNumeric(l, a.at[0], "the input of sum");
  if (a.at[3] != &noneValue)
    tile = convert(l, tile, expectType(l, a.at[3], "dtype"));
  const Value *sum =
      reduceTile(l, OperatorAdd, convert(l, tile, sumElement(tile->element)),
                 a.at[1], a.at[2]);
  return a.at[3] == &noneValue ? sum : convert(l, sum, tile->element);
}

static const Value *extremeOfScalars(Lowering *l, Operator op, Arguments a,
                                     const Value *first, Items others) {
  FOR_EACH (other, others) {
    if (axesOf(first).rank || axesOf(*other).rank)
      fail(l,
           "%s compares scalars or reduces one tile; %simum compares element "
           "by element",
           operatorSpelling(op), operatorSpelling(op));
    first = binary(l, op, first, *other);
  }
  if (a.at[2] != &noneValue || a.at[3] != &falseValue || a.at[4] != &falseValue)
    fail(l, "%s of scalars takes no keywords", operatorSpelling(op));
  return expectNumeric(l, first, "the argument");
}

static const Value *extreme(Lowering *l, Operator op, Arguments a) {
  const Value *input = a.at[0], *axis = a.at[2], *keepDims = a.at[3];
  Items others = a.at[1]->items;
  if (input->kind == ValueTuple && input->items.count && !others.count)
    return extremeOfScalars(
        l, op, a, input->items.at[0],
        (Items){input->items.at + 1, input->items.count - 1});
  expectNumeric(l, input, "the input");
  bool givesAxis = !isScalar(input) && others.count == 1 &&
                   axis == &noneValue &&
                   (isIntLiteral(others.at[0]) || others.at[0] == &noneValue);
  if (others.count && !givesAxis)
    return extremeOfScalars(l, op, a, input, others);
  if (isFloat8Element(input->element))
    input = convert(l, input, ElementF32);
  return (expectConstantBool(l, a.at[4], "return_indices") ? extremeWithIndex
                                                           : reduceTile)(
      l, op, input, givesAxis ? others.at[0] : axis, keepDims);
}

static const Value *lowerMax(Lowering *l, Arguments a) {
  return extreme(l, OperatorMaximum, a);
}
static const Value *lowerMin(Lowering *l, Arguments a) {
  return extreme(l, OperatorMinimum, a);
}

static const char extremeSignature[] =
    "input, *others, axis=None, keep_dims=False, return_indices=False, "
    "return_indices_tie_break_left=True";

const Builtin tileBuiltins[] = {
    {"arange", "start, end=None", lowerArange},
    {"zeros", "shape, dtype=None", lowerZeros},
    {"zeros_like", "input", lowerZerosLike},
    {"full", "shape, value, dtype=None", lowerFull},
    {"broadcast_to", "input, *shape", lowerBroadcastTo, IsMethod},
    {"expand_dims", "input, axis", lowerExpandDims, IsMethod},
    {"reshape", "input, *shape", lowerReshape, IsMethod},
    {"trans", "input, *dims", lowerPermute, IsMethod},
    {"permute", "input, *dims", lowerPermute, IsMethod},
    {"sum", "input, axis=None, keep_dims=False, dtype=None", lowerSum,
     IsMethod},
    {"max", extremeSignature, lowerMax, IsMethod},
    {"min", extremeSignature, lowerMin, IsMethod},
    {NULL},
};
