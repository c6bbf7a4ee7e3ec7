#include "tilec/Dialect/Kernel.h"

#include "tilec/IR/Types.h"

#include <string.h>

const char *targetNameOf(MlirOperation op) {
  for (; op.ptr; op = parentOf(op))
    if (getStringAttr(op, AttrTarget))
      return getStringAttr(op, AttrTarget);
  return defaultTarget()->name;
}

const Target *targetOf(MlirOperation op) {
  while (op.ptr && !getStringAttr(op, AttrTarget))
    op = parentOf(op);
  if (!op.ptr || cpuOf(op))
    return defaultTarget();
  const Target *target = findTarget(getStringAttr(op, AttrTarget));
  MlirAttribute version = dictionaryEntry(getAttr(op, AttrSwitches), "ptx");
  return target && version.ptr
             ? withinPtxVersion(target, (int)attrInt(version, INT32_MAX))
             : target;
}

int64_t switchValue(MlirOperation op, const char *name, int64_t fallback) {
  for (op = opKind(op) == OpModule ? op : kernelOf(op); op.ptr;
       op = parentOf(op)) {
    MlirAttribute value = dictionaryEntry(getAttr(op, AttrSwitches), name);
    if (value.ptr)
      return attrInt(value, fallback);
  }
  return fallback;
}

int producerWarpsOf(MlirOperation op) {
  FOR_EACH_OP (top, blockOf(kernelOf(op), 0))
    if (opKind(top) == OpSpecialize)
      return getIntAttr(top, "warps", 0);
  return 0;
}

bool isInProducer(MlirOperation op) {
  while (op.ptr && opKind(parentOf(op)) != OpSpecialize)
    op = parentOf(op);
  return op.ptr &&
         mlirBlockEqual(mlirOperationGetBlock(op), blockOf(parentOf(op), 0));
}

// Only two consumer warpgroups that have a multiprocessor to themselves gain by
// it. Under a limit, they would wait for registers that the block never got.
bool movesRegisters(MlirOperation kernel) {
  return warpsOf(kernel) * pingPongGroups(kernel) == 2 * GroupWarps &&
         plannedOccupancy(kernel) == 1 &&
         !switchValue(kernel, "registers", 0) &&
         hasFeature(targetOf(kernel), FeatureSetmaxnreg);
}

MlirOperation sentStoreOf(MlirOperation op) {
  if (hasAttr(op, "sent"))
    return op;
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    FOR_EACH_OP (inner, blockOf(op, i)) {
      MlirOperation found = sentStoreOf(inner);
      if (found.ptr)
        return found;
    }
  return NO_OP;
}

int64_t gridLimit(MlirOperation op, int axis) {
  // No launch has more programs than a grid has blocks.
  int64_t limits[] = {INT32_MAX, INT32_MAX, INT32_MAX};
  getIntsAttr(kernelOf(op), AttrGridLimit, limits, 3);
  return limits[axis];
}

void makeSymbolUnique(Arena *arena, MlirOperation kernel) {
  for (bool isTaken = true; isTaken;) {
    isTaken = false;
    FOR_EACH_OP (other, mlirOperationGetBlock(kernel))
      isTaken |= !sameOp(other, kernel) && getAttr(other, "sym_name").ptr ==
                                               getAttr(kernel, "sym_name").ptr;
    if (isTaken)
      setStringAttr(
          kernel, "sym_name",
          arenaFormat(arena, "%s_", getStringAttr(kernel, "sym_name")));
  }
}
