// Shapes.c: ops that make or rearrange tiles. None moves data between threads,
// so each only says which of a thread's values goes in which register.

#include "Lowering.h"

MlirValue threadCoordinate(Lowering *l, const Layout *layout, MlirValue thread,
                           int axis) {
  uint32_t entries[MaxThreadBits];
  for (int i = 0; i < layout->threadBits; i++)
    entries[i] = coordinate(layout->shape, layout->thread[i], axis);
  return buildLinearMap(&l->b, thread, entries, layout->threadBits);
}

// Comparing constants with what the thread has left takes one instruction for
// each element, and one register for all.
MlirValue buildIsBelow(Lowering *l, const Layout *layout, MlirValue thread,
                       int reg, int axis, MlirValue bound, Range range) {
  Builder *b = &l->b;
  uint32_t element = registerElement(layout, reg);
  int64_t least = coordinate(layout->shape, element, axis);
  if (coordinate(layout->shape, element | ~registerMask(layout), axis) <
      range.low)
    return NO_VALUE;
  if (least >= range.high)
    return buildBool(b, false);
  MlirValue left =
      buildBinary(b, OpSubI, bound, threadCoordinate(l, layout, thread, axis));
  return buildCompare(b, CmpSgt, left, buildI32(b, least));
}

// The launch value whose range the op restates, or null.
static Formula lengthBehind(MlirValue bound) {
  int64_t mask;
  MlirOperation op = definingOp(bound);
  if (opKind(op) == OpAndI && constantInt(operandOf(op, 1), &mask) &&
      mask == SMALL_LIMIT - 1)
    op = definingOp(operandOf(op, 0));
  return opKind(op) == OpLaunchValue ? getFormulaAttr(op, "value") : NULL;
}

bool lowerWindowMask(Lowering *l, MlirOperation op) {
  if (opKind(op) != OpCmpI || getIntAttr(op, "predicate", -1) != CmpSlt ||
      definingKind(operandOf(op, 0)) != OpArange ||
      definingKind(operandOf(op, 1)) != OpSplat)
    return false;
  MlirValue bound = withoutSplat(operandOf(op, 1));
  Formula length = lengthBehind(bound);
  Range range = length ? guardedRange(l->kernel, length) : (Range){0};
  if (range.low <= 0 || range.high >= SMALL_LIMIT ||
      elementBits(typeOf(bound)) != 32)
    return false;
  Layout layout = valueLayout(resultOf(op));
  Values result = allocValues(l->arena, registerCount(&layout));
  for (int reg = 0; reg < result.count; reg++) {
    MlirValue isBelow = buildIsBelow(l, &layout, l->thread, reg, 0,
                                     loweredScalar(l, bound), range);
    result.at[reg] = isBelow.ptr ? isBelow : buildBool(&l->b, true);
  }
  setLowered(l, resultOf(op), result);
  return true;
}

// The source's element that lands at `index` of the result.
static uint32_t sourceIndex(MlirOperation op, Shape from, Shape to,
                            uint32_t index) {
  if (opKind(op) == OpBroadcast)
    return collapseIndex(to, from, index);
  if (opKind(op) == OpReshape)
    return index;
  int64_t inverse[MaxRank];
  inverseOrder(op, inverse);
  return transposeIndex(to, inverse, index);
}

void lowerShapeOp(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  MlirType type = typeOf(resultOf(op));
  Layout layout = layoutOf(type);
  Values result = allocValues(l->arena, registerCount(&layout));
  if (opKind(op) == OpArange) {
    MlirValue first = buildResize(b, threadCoordinate(l, &layout, l->thread, 0),
                                  elementBits(type), false);
    for (int reg = 0; reg < result.count; reg++)
      result.at[reg] =
          buildBinaryInt(b, OpAddI, first, registerElement(&layout, reg));
  } else if (opKind(op) == OpSplat) {
    FOR_EACH (held, result)
      *held = loweredScalar(l, operandOf(op, 0));
  } else {
    Layout from = valueLayout(operandOf(op, 0));
    Values source = lowered(l, operandOf(op, 0));
    for (int reg = 0; reg < result.count; reg++)
      result.at[reg] = source.at[registerOf(
          &from, sourceIndex(op, from.shape, layout.shape,
                             registerElement(&layout, reg)))];
  }
  setLowered(l, resultOf(op), result);
}
