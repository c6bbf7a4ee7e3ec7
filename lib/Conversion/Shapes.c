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
