// ScaledSums.c: scale and add a loop's partial sums in one step.
//
//   for k, %acc:                       for k, %acc:
//     %part = mma(%a, %b, 0)     ->      %acc = mma(%a, %b, %acc) scale %s
//     %acc = %acc + %part * %s
//
// Block-scaled matmuls are written so. The language leaves open how a dot's
// terms join a running total, so the multiplication and the addition may be one
// fma. A wgmma takes that fma over. It can then pass a large tile through a few
// registers, a piece at a time, and the loop carries a plain accumulator, which
// split-K can share out.

#include "ScaledSums.h"

#include "tilec/Dialect/Plan.h"

static bool isBeside(MlirOperation op, MlirOperation other) {
  return op.ptr && sameOp(parentOf(op), parentOf(other));
}

// Whether it is an MMA's result, perhaps converted or scaled already.
static bool isPartialSum(MlirValue tile, MlirOperation user) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (!isBeside(op, user) || !onlyUser(tile).ptr)
    return false;
  if (kind == OpMulF && isPartialSum(operandOf(op, 1), user))
    return true;
  return kind == OpMulF || kind == OpCast ? isPartialSum(operandOf(op, 0), user)
                                          : kind == OpMma;
}

// Returns the fma that replaces `total + part * scale`, or else the addition.
static MlirOperation contract(MlirOperation add, MlirValue total) {
  MlirValue term = operandOf(add, sameValue(operandOf(add, 0), total));
  MlirOperation product = definingOp(term);
  if (opKind(product) != OpMulF || !isPartialSum(term, add))
    return add;
  Builder b = builderBefore(add);
  MlirValue sum =
      buildValue(&b, OpFma, typeOf(total),
                 VALUES(operandOf(product, 0), operandOf(product, 1), total));
  replaceOp(add, sum);
  mlirOperationDestroy(product);
  return definingOp(sum);
}

// Returns the MMA that replaces the fma, or else the fma.
static MlirOperation foldIntoMma(MlirOperation fma) {
  for (int i = 0; i < 2; i++) {
    MlirOperation mma = definingOp(operandOf(fma, i));
    if (opKind(mma) != OpMma || !isPartialSum(resultOf(mma), fma) ||
        planOf(mma).unit != UnitWgmma || !isZero(operandOf(mma, 2)))
      continue;
    Builder b = builderBefore(fma);
    b.location = mlirOperationGetLocation(mma);
    MlirValue sum =
        buildValue(&b, OpMma, typeOf(resultOf(mma)),
                   VALUES(operandOf(mma, 0), operandOf(mma, 1),
                          operandOf(fma, 2), operandOf(fma, 1 - i)));
    copyAttrs(mma, definingOp(sum));
    replaceOp(fma, sum);
    mlirOperationDestroy(mma);
    return definingOp(sum);
  }
  return fma;
}

static void foldIntoTotal(MlirOperation loop, MlirValue total) {
  for (MlirOperation user; (user = onlyUser(total)).ptr;
       total = resultOf(user)) {
    if (!sameOp(parentOf(user), loop))
      return;
    if (opKind(user) == OpAddF)
      user = contract(user, total);
    if (opKind(user) != OpFma || !sameValue(operandOf(user, 2), total))
      return;
    user = foldIntoMma(user);
    if (opKind(user) == OpMma)
      remark(user, "one fma scales each partial sum and adds it to the total");
  }
}

void foldScales(Arena *arena, MlirOperation kernel) {
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    Values carried = argumentsOf(arena, blockOf(*loop, 0));
    FOR_EACH (total, carried)
      if (mlirTypeIsAF32(elementType(typeOf(*total))))
        foldIntoTotal(*loop, *total);
  }
}
