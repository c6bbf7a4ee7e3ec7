#include "Nests.h"

static bool hasBoundsOutside(MlirOperation loop, MlirOperation outer) {
  for (int i = 0; i < 3; i++)
    if (isDefinedWithin(operandOf(loop, i), outer))
      return false;
  return !hasAttr(loop, "unsignedCmp");
}

static bool onlyRepeats(MlirOperation outer, MlirOperation inner,
                        MlirOperation innermost) {
  if (opKind(outer) != OpFor || hasAttr(outer, AttrPrograms))
    return false;
  FOR_EACH_OP (op, blockOf(outer, 0))
    if (!sameOp(op, inner) && opKind(op) != OpYield && !isEffectFree(op))
      return false;
  for (MlirOperation loop = innermost; isWithin(loop, outer);
       loop = parentOf(loop))
    if (!hasBoundsOutside(loop, outer))
      return false;
  return true;
}

MlirOperation nestOf(MlirOperation loop) {
  MlirOperation nest = loop;
  while (onlyRepeats(parentOf(nest), nest, loop))
    nest = parentOf(nest);
  return nest;
}

MlirValue buildNestTrips(Builder *b, MlirOperation loop) {
  MlirValue trips = buildI64(b, 1);
  for (MlirOperation nest = nestOf(loop); isWithin(loop, nest);
       loop = parentOf(loop))
    trips = buildBinary(b, OpMulI, trips,
                        buildResize(b, buildTripCount(b, loop), 64, false));
  return trips;
}

static bool readsCounter(MlirOperation loop) {
  return hasUses(mlirBlockGetArgument(blockOf(loop, 0), 0));
}

// Whether the loop round this one has no other op, and hands it all it carries.
static bool isAllOfParent(MlirOperation loop) {
  MlirBlock body = mlirOperationGetBlock(loop);
  MlirOperation yield = nextOp(loop);
  intptr_t count = mlirOperationGetNumResults(loop);
  if (!sameOp(firstOp(body), loop) || opKind(yield) != OpYield ||
      mlirOperationGetNumOperands(yield) != count)
    return false;
  for (intptr_t i = 0; i < count; i++) {
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    if (!sameValue(operandOf(loop, 3 + i), carried) || !onlyUser(carried).ptr ||
        !sameValue(operandOf(yield, i), mlirOperationGetResult(loop, i)))
      return false;
  }
  return !readsCounter(loop) && !readsCounter(parentOf(loop));
}

void collapseNest(MlirOperation loop) {
  MlirOperation nest = nestOf(loop);
  for (MlirOperation op = loop; !sameOp(op, nest); op = parentOf(op))
    if (!isAllOfParent(op))
      return;
  if (sameOp(nest, loop))
    return;
  Builder b = builderBefore(nest);
  mlirOperationSetOperand(loop, 1, buildNestTrips(&b, loop));
  mlirOperationSetOperand(loop, 0, buildI64(&b, 0));
  mlirOperationSetOperand(loop, 2, buildI64(&b, 1));
  mlirValueSetType(mlirBlockGetArgument(blockOf(loop, 0), 0),
                   intType(b.context, 64));
  mlirOperationMoveBefore(loop, nest);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    mlirOperationSetOperand(loop, 3 + i, operandOf(nest, 3 + i));
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(nest, i),
                                  mlirOperationGetResult(loop, i));
  }
  mlirOperationDestroy(nest);
  remark(loop, "the loops round it are merged with it");
}
