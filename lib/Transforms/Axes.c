#include "Axes.h"

bool keepsAxes(MlirOperation reshape) {
  return sameShape(withoutUnitAxes(valueShape(operandOf(reshape, 0))),
                   withoutUnitAxes(valueShape(resultOf(reshape))));
}

void traceAxes(MlirOperation op, int axes[MaxRank]) {
  Shape from = valueShape(operandOf(op, 0)), to = valueShape(resultOf(op));
  int64_t order[MaxRank];
  bool isTranspose = getIntsAttr(op, "order", order, MaxRank);
  for (int axis = 0; isTranspose && axis < to.rank; axis++)
    axes[order[axis]] = axis;
  for (int axis = 0, next = 0; axis < from.rank; axis++) {
    if (from.dim[axis] == 1) {
      axes[axis] = -1;
    } else if (opKind(op) == OpReshape) {
      while (to.dim[next] == 1)
        next++;
      axes[axis] = next++;
    } else if (!isTranspose) {
      axes[axis] = axis;
    }
  }
}

intptr_t countUses(MlirValue value) {
  intptr_t count = 0;
  FOR_EACH_USE (use, value)
    count++;
  return count;
}

static bool needsNoTile(MlirOperation op) {
  if (hasTrait(opKind(op), TraitResizes))
    op = definingOp(operandOf(op, 0));
  return opKind(op) == OpSplat || opKind(op) == OpArange;
}

// It goes backwards, since a copy of an op adds a use of its operand.
void separateSplats(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  for (intptr_t i = ops.count - 1; i >= 0; i--) {
    MlirOperation op = ops.at[i];
    while (needsNoTile(op) && countUses(resultOf(op)) > 1) {
      MlirOpOperand use = mlirValueGetFirstUse(resultOf(op));
      Builder b = builderBefore(op);
      mlirOperationSetOperand(mlirOpOperandGetOwner(use),
                              mlirOpOperandGetOperandNumber(use),
                              resultOf(buildClone(&b, op, &(Map){arena})));
    }
  }
}
