#include "Sharing.h"
#include "Candidates.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"

static unsigned axesOf(const Sharing *sharing, MlirValue value) {
  const unsigned *axes = mapGet(&sharing->axes, value.ptr);
  if (axes)
    return *axes;
  return mlirValueIsABlockArgument(value) &&
                 opKind(mlirBlockGetParentOperation(
                     mlirBlockArgumentGetOwner(value))) == OpFunc
             ? 0
             : AllAxes;
}

static unsigned operandAxes(const Sharing *sharing, MlirOperation op,
                            intptr_t count) {
  unsigned axes = 0;
  for (intptr_t i = 0; i < count; i++)
    axes |= axesOf(sharing, operandOf(op, i));
  return axes;
}

static void traceAxes(Arena *arena, Sharing *sharing, MlirOperation op) {
  OpKind kind = opKind(op);
  MlirValue value;
  unsigned *axes = ARENA_NEW(arena, unsigned);
  if (kind == OpFor) {
    value = mlirBlockGetArgument(blockOf(op, 0), 0);
    *axes = operandAxes(sharing, op, 3);
  } else if (mlirOperationGetNumResults(op) == 1 &&
             !mlirOperationGetNumRegions(op) &&
             (kind == OpLoad || isEffectFree(op))) {
    value = resultOf(op);
    *axes = kind == OpProgramId
                ? 1u << getIntAttr(op, "axis", 0)
                : operandAxes(sharing, op, mlirOperationGetNumOperands(op));
    if (kind == OpLoad && *axes)
      *axes |= Unforeseen;
  } else {
    return;
  }
  mapSet(&sharing->axes, value.ptr, axes);
}

static unsigned controlAxes(const Sharing *sharing, MlirOperation op) {
  unsigned axes = 0;
  for (op = parentOf(op); opKind(op) != OpFunc; op = parentOf(op))
    if (opKind(op) == OpFor)
      axes |= operandAxes(sharing, op, 3);
    else if (opKind(op) != OpIf || operandAxes(sharing, op, 1))
      axes |= AllAxes;
  return axes;
}

bool isSharedAlong(const Sharing *sharing, MlirOperation copy, int axis) {
  return !(operandAxes(sharing, copy, 1 + accessOf(copy).rank) >> axis & 1);
}

bool hasOneProgram(MlirOperation kernel, int axis) {
  Formula size = formulaAt(getAttr(kernel, AttrGrid), axis);
  int64_t limits[3] = {0};
  getIntsAttr(kernel, AttrGridLimit, limits, 3);
  return limits[axis] == 1 || formulaIs(size, 1);
}

// Whether the threads read the accumulators between MMAs. In a kernel that is
// sized for several blocks on a multiprocessor, computing an operand counts
// too.
static bool worksBetweenMmas(Arena *arena, MlirOperation loop) {
  if (warpsOf(loop) != GroupWarps)
    return false;
  if (!onlyAccumulates(arena, loop))
    return true;
  // A wgmma that reads registers is waited for before they are written again.
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas)
    if (planOf(*mma).unit == UnitWgmma && isTile(typeOf(operandOf(*mma, 0))))
      return true;
  return hasAttr(kernelOf(loop), AttrSmallBlocks) &&
         nestedOpsOfKind(arena, loop, OpWriteShared).count;
}

Sharing findSharing(Pass *pass, MlirOperation kernel, Pipelines loops) {
  Sharing sharing = {{pass->arena}, .order = {0, 1, 2}};
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops) {
    traceAxes(pass->arena, &sharing, *op);
    sharing.varying |= opKind(*op) == OpWhile ? AllAxes : 0;
  }
  FOR_EACH (pipeline, loops)
    FOR_EACH (copy, pipeline->copies) {
      // Beside wgmma, cp.async is left with gathers, which share too little.
      if (pipeline->isTma)
        VEC_PUSH(pass->arena, sharing.copies, *copy);
      else if (hasFeature(pass->target, FeatureWgmma))
        continue;
      sharing.isChained |= lateCopy(pass->arena, pipeline).ptr ||
                           worksBetweenMmas(pass->arena, pipeline->loop);
      sharing.varying |= controlAxes(&sharing, *copy);
      // A vector of scales is too little to order programs by.
      bool isMatrix =
          isTmaCopy(*copy) || shapeOf(accessOf(*copy).type).dim[0] > 1;
      for (int axis = 0; axis < 3; axis++)
        if (isMatrix && !hasOneProgram(kernel, axis) &&
            isSharedAlong(&sharing, *copy, axis))
          sharing.sharedBytes[axis] +=
              sharedBytes(typeOf(accessOf(*copy).buffer));
    }
  int *order = sharing.order;
  for (int i = 1; i < 3; i++)
    for (int j = i; j > 0 && sharing.sharedBytes[order[j]] >
                                 sharing.sharedBytes[order[j - 1]];
         j--) {
      int later = order[j];
      order[j] = order[j - 1];
      order[j - 1] = later;
    }
  return sharing;
}
