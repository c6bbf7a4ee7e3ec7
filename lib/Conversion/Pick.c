// Pick.c: reductions that only pick one position of their axis.
//
// `t[k, :]` is an OR of `where(arange(n)[:, None] == k, t, 0)`, and Triton's
// users write the same with a sum. Every thread can tell who holds row k, so
// one shuffle or one trip through shared memory replaces a whole reduction. In
// a loop of eliminations, such as Cholesky's, this is on the critical path.

#include "Lowering.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/IR/Attributes.h"

//===--- Recognising one --------------------------------------------------===//

// Whether each element of the result is one of the source's, unchanged.
static bool keepsValues(OpKind kind) {
  return kind == OpBroadcast || kind == OpReshape || kind == OpConvertLayout ||
         kind == OpExtSI || kind == OpExtUI;
}

// Follows a tile back to where its values are made, and `*mask` with it.
// None of the ops on the way reorders index bits.
static MlirValue originOf(MlirValue tile, uint32_t *mask) {
  MlirOperation op = definingOp(tile);
  if (!keepsValues(opKind(op)))
    return tile;
  MlirValue source = operandOf(op, 0);
  if (opKind(op) == OpBroadcast)
    *mask = collapseIndex(valueShape(tile), valueShape(source), *mask);
  return originOf(source, mask);
}

static bool countsAlong(MlirValue tile, uint32_t mask, int64_t length) {
  MlirOperation op = definingOp(originOf(tile, &mask));
  return opKind(op) == OpArange && mask == length - 1 &&
         elementCount(valueShape(resultOf(op))) == length;
}

// The scalar that a condition compares with the positions along `mask`.
static MlirValue pickedPosition(MlirValue condition, uint32_t mask) {
  int64_t length = (int64_t)1 << countBits(mask);
  MlirOperation compare = definingOp(originOf(condition, &mask));
  if (opKind(compare) != OpCmpI ||
      getIntAttr(compare, "predicate", -1) != CmpEq)
    return NO_VALUE;
  for (int side = 0; side < 2; side++) {
    MlirOperation splat = definingOp(operandOf(compare, side));
    if (opKind(splat) == OpSplat &&
        countsAlong(operandOf(compare, 1 - side), mask, length))
      return operandOf(splat, 0);
  }
  return NO_VALUE;
}

//===--- Lowering it ------------------------------------------------------===//

// Vectors of registers, then lanes side by side, so no two share a bank.
static SharedLayout laneMajor(const Layout *layout, int elementSize) {
  SharedLayout shared = {indexBits(layout->shape)};
  uint32_t rest = registerMask(layout), offset = elementSize;
  for (; rest && offset < 16; rest &= rest - 1, offset *= 2)
    shared.offset[floorLog2(lowestBit(rest))] = offset;
  for (int i = 0; i < layout->threadBits; i++)
    if (layout->thread[i]) {
      shared.offset[floorLog2(layout->thread[i])] = offset;
      offset *= 2;
    }
  for (; rest; rest &= rest - 1, offset *= 2)
    shared.offset[floorLog2(lowestBit(rest))] = offset;
  return shared;
}

// `index` is an i32 with the position in the bits of `mask`.
static Values pickRegisters(Lowering *l, const Layout *layout, uint32_t mask,
                            MlirValue index, Values source) {
  Builder *b = &l->b;
  Values values = {0};
  appendValues(l->arena, &values, source);
  for (uint32_t rest = mask & registerMask(layout); rest;) {
    uint32_t bit = 1u << floorLog2(rest);
    int step = registerOf(layout, bit);
    MlirValue isSet = buildCompare(
        b, CmpNe, buildBinaryInt(b, OpAndI, index, bit), buildI32(b, 0));
    rest ^= bit;
    values.count /= 2;
    for (int i = 0; i < values.count; i++) {
      int first = spreadBits(i, ~(uint32_t)step);
      values.at[i] =
          buildSelect(b, isSet, values.at[first | step], values.at[first]);
    }
  }
  return values;
}

static void pickThreads(Lowering *l, MlirOperation op, const Layout *layout,
                        uint32_t mask, MlirValue index, Values values) {
  Builder *b = &l->b;
  uint32_t threadOfBit[MaxIndexBits] = {0}, along = 0;
  for (int i = 0; i < layout->threadBits; i++)
    if (layout->thread[i] & mask)
      along |= threadOfBit[floorLog2(layout->thread[i])] = 1u << i;
  if (!along)
    return;
  MlirValue holder =
      buildLinearMap(b, index, threadOfBit, indexBits(layout->shape));
  if (along < WarpSize) {
    MlirValue lane = buildBinary(
        b, OpOrI, holder,
        buildBinaryInt(b, OpAndI, l->thread, (WarpSize - 1) & ~along));
    FOR_EACH (value, values)
      *value = shuffleValue(l, "idx", *value, lane);
    return;
  }
  // Numbered from the holder, the first of the result's replicas writes it.
  Layout picked = withoutIndexBits(layout, mask);
  MlirType element = typeOf(values.at[0]);
  Transfer transfer = {picked, laneMajor(&picked, elementBytes(element)),
                       element, scratchAddress(l, op),
                       buildBinary(b, OpXorI, l->thread, holder)};
  writeShared(l, &transfer, values);
  buildBarrier(l);
  transfer.thread = l->thread;
  readShared(l, &transfer, values);
}

bool lowerPick(Lowering *l, MlirOperation reduce) {
  Builder *b = &l->b;
  MlirValue source = operandOf(reduce, 0);
  MlirOperation select = definingOp(source);
  OpKind combiner = combinerOf(reduce);
  Layout layout = valueLayout(source);
  int axis = getIntAttr(reduce, "axis", 0);
  uint32_t mask = axisMask(layout.shape, axis);
  int64_t length = layout.shape.dim[axis];
  int64_t bytes =
      elementCount(layout.shape) / length * elementBytes(typeOf(source));
  int64_t room = scratchOf(reduce).bytes;
  if ((combiner != OpOrI && combiner != OpAddI && combiner != OpAddF) ||
      !mask || (room && room < bytes) || opKind(select) != OpSelect ||
      !isTile(typeOf(operandOf(select, 0))) ||
      !isZero(originOf(operandOf(select, 2), &(uint32_t){0})))
    return false;
  MlirValue position = pickedPosition(operandOf(select, 0), mask);
  if (!position.ptr || elementBits(typeOf(position)) < 32)
    return false;

  position = loweredScalar(l, position);
  MlirValue isInside =
      buildCompare(b, CmpUlt, position, buildInt(b, typeOf(position), length));
  MlirValue index = buildBinaryInt(
      b, OpMulI, buildResize(b, position, 32, false), lowestBit(mask));
  Values values =
      pickRegisters(l, &layout, mask, index, lowered(l, operandOf(select, 1)));
  pickThreads(l, reduce, &layout, mask, index, values);
  MlirValue zero = buildZero(b, typeOf(values.at[0]));
  FOR_EACH (value, values) {
    *value = buildSelect(b, isInside, *value, zero);
    if (combiner == OpAddF) // A sum turns -0 into 0.
      *value = buildBinary(b, OpAddF, *value, zero);
  }
  setLowered(l, resultOf(reduce), values);
  return true;
}
