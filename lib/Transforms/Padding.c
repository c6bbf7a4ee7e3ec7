// Padding.c: round every axis of every tile up to a power of two.
//
//   Before                            After
//   %x = tile.load ... -> 96xf32      %in = arange(128) < 96
//   %s = tile.reduce "addf" %x        %x = tile.load ... mask(%in) -> 128xf32
//                                     %s = tile.reduce "addf" select(%in, %x,
//                                     0)
//
// Padding may hold anything. It is masked only where it could be seen: at
// memory accesses, and along the axis that a reduction or a product sums.

#include "Tiling.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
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
  Shape shape = valueShape(tile), line = shape;
  int64_t length = trueShape(padding, tile).dim[axis];
  if (length == shape.dim[axis])
    return NO_VALUE;
  MlirType places =
      tileType((Shape){1, {shape.dim[axis]}}, intType(b->context, 32));
  MlirValue inside =
      buildCompare(b, CmpSlt, buildValue(b, OpArange, places, NO_VALUES),
                   buildInt(b, places, length));
  if (shape.rank == 1)
    return inside;
  for (int i = 0; i < shape.rank; i++)
    line.dim[i] = i == axis ? shape.dim[i] : 1;
  MlirType bit = intType(b->context, 1);
  inside = buildValue(b, OpReshape, tileType(line, bit), VALUES(inside));
  return buildValue(b, OpBroadcast, tileType(shape, bit), VALUES(inside));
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

static void padAccess(Padding *padding, MlirOperation op) {
  Access access = accessOf(op);
  MlirValue tile = access.value.ptr ? access.value : resultOf(op);
  if (!mapGet(&padding->shapes, tile.ptr))
    return;
  Builder b = builderBefore(op);
  Shape shape = trueShape(padding, tile);
  for (int axis = 0; axis < shape.rank; axis++)
    if (!endsAtEdge(&access, axis, shape.dim[axis]))
      access.mask =
          buildBoth(&b, access.mask, buildInside(&b, padding, tile, axis));
  if (access.value.ptr) {
    buildStore(&b, &access);
    mlirOperationDestroy(op);
    return;
  }
  // The old load stays until the end, so that no new value takes its address.
  MlirValue loaded = buildLoad(&b, &access);
  mlirValueReplaceAllUsesOfWith(tile, loaded);
  mapSet(&padding->shapes, loaded.ptr, mapGet(&padding->shapes, tile.ptr));
  if (!access.other.ptr || isZero(access.other))
    mapSet(&padding->zeroPadded, loaded.ptr, padding);
}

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
                    buildIdentity(&b, combiner, typeOf(tile))));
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

static bool checkReshape(const Padding *padding, MlirOperation op) {
  Shape from = trueShape(padding, operandOf(op, 0));
  Shape to = trueShape(padding, resultOf(op));
  return sameShape(gapsOf(from), gapsOf(to)) ||
         opError(op,
                 "cannot reshape %s to %s on a GPU: a size that is no power "
                 "of two may only be split from, or joined to, the sizes "
                 "after it that are",
                 shapeText(from).text, shapeText(to).text);
}

static bool padOp(Padding *padding, MlirOperation op) {
  switch (opKind(op)) {
  case OpLoad:
  case OpStore:
    padAccess(padding, op);
    return true;
  case OpReduce:
    fillOperand(padding, op, 0, getIntAttr(op, "axis", 0), combinerOf(op));
    return true;
  case OpDot: {
    OpKind add = isFloat(typeOf(resultOf(op))) ? OpAddF : OpAddI;
    fillOperand(padding, op, 0, 1, add);
    fillOperand(padding, op, 1, 0, add);
    return true;
  }
  case OpReshape:
    return checkReshape(padding, op);
  default:
    return true;
  }
}

bool padTiles(Pass *pass, MlirOperation kernel) {
  Padding padding = {pass->arena, {pass->arena}, {pass->arena}};
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles) {
    if (dynamicAxisCount(valueShape(*tile)))
      return errorAt(mlirValueGetLocation(*tile),
                     "a tile of run-time length cannot run on a GPU yet; fix "
                     "its length with -D, or slice a block of fixed size");
    padType(&padding, *tile);
  }
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    if (!padOp(&padding, *op))
      return false;
  eraseDeadOps(pass->arena, kernel);
  return true;
}
