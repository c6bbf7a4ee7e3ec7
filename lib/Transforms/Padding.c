// Padding.c: round every axis of every tile up to a power of two.
//
//   Before                            After
//   %x = tile.load ... -> 96xf32      %in = arange(128) < 96
//   %s = tile.reduce "addf" %x        %x = tile.load ... mask(%in) -> 128xf32
//                                     %c = select(%in, %x, 0)
//                                     %s = tile.reduce "addf" %c
//
// Padding may hold anything. It is masked only where it could be seen: at
// memory accesses, and along the axis that a reduction or a matmul sums.

#include "Tiles.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

typedef struct {
  Arena *arena;
  Map shapes;     // From each padded value to its true Shape.
  Map zeroPadded; // Holds the values whose padding is all zeros.
} Padding;

static Shape trueShape(const Padding *padding, MlirValue value) {
  const Shape *shape = mapGet(&padding->shapes, value.ptr);
  return shape ? *shape : valueShape(value);
}

static void padType(Padding *padding, MlirValue value) {
  Shape shape = valueShape(value), padded = shape;
  for (int axis = 0; axis < shape.rank; axis++)
    padded.dim[axis] = ceilPowerOfTwo(shape.dim[axis]);
  if (sameShape(shape, padded))
    return;
  Shape *kept = ARENA_NEW(padding->arena, Shape);
  *kept = shape;
  mapSet(&padding->shapes, value.ptr, kept);
  mlirValueSetType(value, tileType(padded, elementType(typeOf(value))));
}

// Where the tile is not padding along one axis; null if it is so everywhere.
static MlirValue buildInside(Builder *b, const Padding *padding, MlirValue tile,
                             int axis) {
  Shape shape = valueShape(tile);
  int64_t length = trueShape(padding, tile).dim[axis];
  if (length == shape.dim[axis])
    return NO_VALUE;
  MlirType places =
      tileType((Shape){1, {shape.dim[axis]}}, intType(b->context, 32));
  MlirValue inside =
      buildCompare(b, CmpSlt, buildValue(b, OpArange, places, NO_VALUES),
                   buildInt(b, places, length));
  return buildAcross(b, inside, shape, axis);
}

// Whether the view's own edge lies where the padding along `axis` begins.
static bool endsAtEdge(const Access *access, int axis, int64_t length) {
  Shape view = valueShape(access->memory);
  for (int i = 0; i < view.rank; i++)
    if (access->step[i] == axis && view.dim[i] == length &&
        isZero(access->index[i]))
      return true;
  return false;
}

// Forgets the old value, whose address a new one may get.
static void takeOver(Padding *padding, MlirValue old, MlirValue value) {
  mlirValueReplaceAllUsesOfWith(old, value);
  mapSet(&padding->shapes, value.ptr, mapGet(&padding->shapes, old.ptr));
  mapSet(&padding->shapes, old.ptr, NULL);
}

static void padAccess(Padding *padding, MlirOperation op) {
  Access access = accessOf(op);
  MlirValue tile = opKind(op) == OpStore ? access.value : resultOf(op);
  if (!mapGet(&padding->shapes, tile.ptr))
    return;
  Builder b = builderBefore(op);
  Shape shape = trueShape(padding, tile);
  for (int axis = 0; axis < shape.rank; axis++)
    if (!endsAtEdge(&access, axis, shape.dim[axis]))
      access.mask =
          buildBoth(&b, access.mask, buildInside(&b, padding, tile, axis));
  MlirOperation padded = buildAccessOp(&b, &access);
  if (opKind(op) != OpStore)
    takeOver(padding, tile, resultOf(padded));
  mlirOperationDestroy(op);
  if (access.value.ptr)
    return;
  if (!access.other.ptr || isZero(access.other))
    mapSet(&padding->zeroPadded, resultOf(padded).ptr, padding);
}

// Fills the padding along an axis with an identity or, for OpOther, with zeros.
static void fillOperand(Padding *padding, MlirOperation op, int operand,
                        int axis, OpKind combiner) {
  MlirValue tile = operandOf(op, operand);
  if ((combiner == OpAddF || combiner == OpAddI) &&
      mapGet(&padding->zeroPadded, tile.ptr))
    return;
  Builder b = builderBefore(op);
  MlirValue inside = buildInside(&b, padding, tile, axis);
  if (inside.ptr)
    mlirOperationSetOperand(
        op, operand,
        buildSelect(&b, inside, tile,
                    combiner ? buildIdentity(&b, combiner, typeOf(tile))
                             : buildZero(&b, typeOf(tile))));
}

// Says where a shape's true elements lie among its padded ones: two shapes with
// equal results can be reshaped into each other as they are.
static Shape gapsOf(Shape shape) {
  Shape merged = {0};
  int64_t run = 1;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    run *= shape.dim[axis];
    if (!isPowerOfTwo(run) || axis == 0) {
      if (run > 1)
        merged.dim[merged.rank++] = run;
      run = 1;
    }
  }
  return merged;
}

// Each element's place in row-major order, counted in the true shape.
static MlirValue buildTruePlaces(Builder *b, Shape padded, Shape shape) {
  MlirType i32 = intType(b->context, 32);
  MlirValue places = buildInt(b, tileType(padded, i32), 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    MlirValue line = buildValue(
        b, OpArange, tileType((Shape){1, {padded.dim[axis]}}, i32), NO_VALUES);
    places = buildBinary(b, OpAddI,
                         buildBinaryInt(b, OpMulI, places, shape.dim[axis]),
                         buildAcross(b, line, padded, axis));
  }
  return places;
}

// Where the padding would move, each element is fetched from its padded place.
static void padReshape(Padding *padding, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  Shape from = trueShape(padding, source), padded = valueShape(source);
  Shape to = trueShape(padding, resultOf(op));
  if (sameShape(gapsOf(from), gapsOf(to)))
    return;
  Builder b = builderBefore(op);
  MlirValue rest = buildTruePlaces(&b, valueShape(resultOf(op)), to);
  MlirValue places = buildZero(&b, typeOf(rest));
  for (int axis = from.rank - 1; axis >= 0; axis--) {
    MlirValue place =
        axis ? buildBinaryInt(&b, OpRemUI, rest, from.dim[axis]) : rest;
    places =
        buildBinary(&b, OpAddI, places,
                    buildBinaryInt(&b, OpShlI, place, axisShift(padded, axis)));
    rest = buildBinaryInt(&b, OpDivUI, rest, from.dim[axis]);
  }
  Shape flat = {1, {elementCount(valueShape(places))}};
  source =
      buildShaped(&b, OpReshape, source, (Shape){1, {elementCount(padded)}});
  MlirValue gathered =
      buildValue(&b, OpGather, tileType(flat, elementType(typeOf(source))),
                 VALUES(source, buildShaped(&b, OpReshape, places, flat)));
  setIntAttr(definingOp(gathered), "axis", 0);
  mlirOperationSetOperand(op, 0, gathered);
}

static void padCombining(Padding *padding, MlirOperation op) {
  Builder b = builderBefore(op);
  MlirValue inside =
      buildInside(&b, padding, operandOf(op, 0), getIntAttr(op, "axis", 0));
  if (!inside.ptr)
    return;
  Values results = buildCombinerLike(&b, padding->arena, op,
                                     operandsOf(padding->arena, op), inside);
  for (intptr_t i = 0; i < results.count; i++)
    takeOver(padding, mlirOperationGetResult(op, i), results.at[i]);
}

// An element whose partner is padding keeps its own value.
static void padSwap(Padding *padding, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  Shape shape = valueShape(source);
  int axis = getIntAttr(op, "axis", 0);
  int64_t length = trueShape(padding, source).dim[axis];
  if (length == shape.dim[axis])
    return;
  Builder b = builderBefore(op);
  MlirType places =
      tileType((Shape){1, {shape.dim[axis]}}, intType(b.context, 32));
  MlirValue partners =
      buildBinaryInt(&b, OpXorI, buildValue(&b, OpArange, places, NO_VALUES),
                     getIntAttr(op, "bits", 0));
  MlirValue exists = buildAcross(
      &b, buildCompare(&b, CmpSlt, partners, buildInt(&b, places, length)),
      shape, axis);
  MlirValue swapped = resultOf(buildClone(&b, op, &(Map){padding->arena}));
  takeOver(padding, resultOf(op), buildSelect(&b, exists, swapped, source));
}

// The identity of `and` is -1, which no bin counts.
static void padHistogram(Padding *padding, MlirOperation op) {
  fillOperand(padding, op, 0, 0, OpAndI);
}

static void padReduce(Padding *padding, MlirOperation op) {
  fillOperand(padding, op, 0, getIntAttr(op, "axis", 0), combinerOf(op));
}

static void padDot(Padding *padding, MlirOperation op) {
  OpKind add = isFloat(typeOf(resultOf(op))) ? OpAddF : OpAddI;
  fillOperand(padding, op, 0, 1, add);
  fillOperand(padding, op, 1, 0, add);
}

static void padGather(Padding *padding, MlirOperation op) {
  fillOperand(padding, op, 0, getIntAttr(op, "axis", 0), OpOther);
}

// For an op whose true elements never depend on the padding.
static void padNothing(Padding *padding, MlirOperation op) {
  (void)padding, (void)op;
}

static void (*const rules[])(Padding *padding, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, facts, cost, pad, ...)             \
  [kind] = (pad),
#include "tilec/IR/Ops.def"
};

bool padTiles(Pass *pass, MlirOperation kernel) {
  Padding padding = {pass->arena, {pass->arena}, {pass->arena}};
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles)
    padType(&padding, *tile);
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    rules[opKind(*op)](&padding, *op);
  eraseDeadOps(pass->arena, kernel);
  return true;
}
