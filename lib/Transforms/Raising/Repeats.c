// Repeats.c: read only once an element that a load repeats.
//
//   load %q[(rows // 8) * n + columns]     load %q[rows' * n + columns]
//        -> 128x32                    ->        -> 16x32, and repeat each row
//
// Packed weights and the scales of groups are written so. The smaller load
// takes fewer instructions and less shared memory, and is often affine.

#include "Affine.h"
#include "Raise.h"
#include "Variants.h"

#include "tilec/Analysis/Facts.h"
#include "tilec/Support/Bits.h"

typedef struct {
  Builder b;
  int64_t factor;
  Map thinned[MaxRank];
} Thinner;

static MlirValue thin(Thinner *t, MlirValue tile, int axis);

static MlirValue thinElementwise(Thinner *t, MlirOperation op, int axis,
                                 MlirType type) {
  Map operands = {t->thinned[0].arena};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = thin(t, operandOf(op, i), axis);
    if (!operand.ptr)
      return NO_VALUE;
    mapValue(&operands, operandOf(op, i), operand);
  }
  MlirOperation copy = buildClone(&t->b, op, &operands);
  removeAttr(copy, AttrDivisibility);
  removeAttr(copy, AttrContiguity);
  removeAttr(copy, AttrConstancy);
  mlirValueSetType(resultOf(copy), type);
  return resultOf(copy);
}

static MlirValue thinShaped(Thinner *t, MlirOperation op, int axis,
                            Shape shape) {
  int64_t to[MaxRank];
  MlirValue source = operandOf(op, 0);
  if (!followAxes(op, to))
    return NO_VALUE;
  for (int i = 0; source.ptr && i < valueShape(source).rank; i++)
    if (to[i] == axis && valueShape(source).dim[i] > 1)
      source = thin(t, source, i);
  return source.ptr ? buildShaped(&t->b, opKind(op), source, shape) : NO_VALUE;
}

static MlirValue buildThinned(Thinner *t, MlirValue tile, int axis) {
  MlirOperation op = definingOp(tile);
  Shape shape = valueShape(tile);
  shape.dim[axis] /= t->factor;
  MlirType type = tileType(shape, elementType(typeOf(tile)));
  switch (opKind(op)) {
  case OpSplat:
    return buildValue(&t->b, OpSplat, type, VALUES(operandOf(op, 0)));
  case OpArange:
    return buildBinaryInt(
        &t->b, OpMulI, buildValue(&t->b, OpArange, type, NO_VALUES), t->factor);
  case OpBroadcast:
  case OpReshape:
    return thinShaped(t, op, axis, shape);
  default:
    return op.ptr && isElementwise(op) && isEffectFree(op) &&
                   mlirOperationGetNumResults(op) == 1
               ? thinElementwise(t, op, axis, type)
               : NO_VALUE;
  }
}

// The first of every `factor` places along the axis, computed afresh. Null if
// the tile is made from more than scalars.
static MlirValue thin(Thinner *t, MlirValue tile, int axis) {
  if (!isTile(typeOf(tile)))
    return tile;
  if (!mapGet(&t->thinned[axis], tile.ptr))
    mapValue(&t->thinned[axis], tile, buildThinned(t, tile, axis));
  return (MlirValue){mapGet(&t->thinned[axis], tile.ptr)};
}

static MlirValue buildRepeated(Builder *b, MlirValue tile, int axis,
                               int64_t factor) {
  Shape whole = valueShape(tile), split = {whole.rank + 1};
  for (int i = 0; i < whole.rank; i++)
    split.dim[i + (i > axis)] = whole.dim[i];
  whole.dim[axis] *= factor;
  if (whole.dim[axis] == factor)
    return buildShaped(b, OpBroadcast, tile, whole);
  split.dim[axis + 1] = 1;
  tile = buildShaped(b, OpReshape, tile, split);
  split.dim[axis + 1] = factor;
  tile = buildShaped(b, OpReshape, buildShaped(b, OpBroadcast, tile, split),
                     whole);
  setIntAttr(definingOp(tile), AttrRepeats, axis);
  return tile;
}

static bool readOnce(Arena *arena, const Facts *facts, MlirOperation load,
                     bool isAddress) {
  Access access = accessOf(load);
  Shape shape = shapeOf(access.type);
  if (!isPointer(typeOf(access.memory)) || !shape.rank || shape.rank > 2 ||
      access.step[0] >= 0)
    return false;
  MlirValue *operands[] = {&access.index[0], &access.mask, &access.other};
  Thinner t = {builderBefore(load), 1};
  int axis = 0;
  for (int i = 0; i < shape.rank; i++) {
    int64_t factor = shape.dim[i];
    if (!isPowerOfTwo(factor))
      return false;
    for (intptr_t j = 0; j < COUNT_OF(operands); j++)
      if (operands[j]->ptr)
        factor = minInt(factor, factOf(facts, *operands[j]).run[i].constant);
    if (factor > t.factor) {
      t.factor = factor;
      axis = i;
    }
  }
  // A table of addresses is best read afresh in each layout that needs it.
  if (t.factor == 1 || (isAddress && t.factor < elementCount(shape)))
    return false;
  for (int i = 0; i < MaxRank; i++)
    t.thinned[i] = (Map){arena};
  for (intptr_t j = 0; j < COUNT_OF(operands); j++)
    if (operands[j]->ptr && !(*operands[j] = thin(&t, *operands[j], axis)).ptr)
      return false;
  shape.dim[axis] /= t.factor;
  access.type = tileType(shape, elementType(access.type));
  remark(load, "it repeats each element %d times, and reads it once",
         (int)t.factor);
  mlirValueReplaceAllUsesOfWith(
      resultOf(load),
      buildRepeated(&t.b, buildLoad(&t.b, &access), axis, t.factor));
  return true;
}

int readRepeatsOnce(Arena *arena, MlirOperation kernel) {
  Facts facts = analyzeFacts(arena, kernel);
  Map isAddress = {arena};
  Values sources = addressSources(arena, largeAccesses(arena, kernel));
  FOR_EACH (source, sources)
    mapValue(&isAddress, *source, *source);
  int count = 0;
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads)
    count +=
        readOnce(arena, &facts, *load, mapGet(&isAddress, resultOf(*load).ptr));
  eraseDeadOps(arena, kernel);
  return count;
}
