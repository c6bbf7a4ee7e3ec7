#include "tilec/Analysis/Memory.h"

#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Bits.h"

static bool hasUnitStride(MlirValue memory) {
  MlirOperation op = definingOp(memory);
  if (opKind(op) != OpSubview)
    return true;
  int64_t axes[MaxRank];
  intptr_t kept = getIntsAttr(op, "axes", axes, MaxRank);
  return axes[kept - 1] == valueShape(operandOf(op, 0)).rank - 1 &&
         hasUnitStride(operandOf(op, 0));
}

// How many elements divide the address, every stride and the last size.
static int64_t alignment(const Facts *facts, MlirValue memory) {
  MlirOperation op = definingOp(memory);
  if (op.ptr && hasAttr(op, "tile.aligned"))
    return maxInt(1, getIntAttr(op, "tile.aligned", 1) /
                         elementBytes(typeOf(memory)));
  if (opKind(op) != OpSubview)
    return maxInt(1, attrInt(getArgumentAttr(memory, "tile.aligned"), 1) /
                         elementBytes(typeOf(memory)));
  MlirValue offset = operandOf(op, valueShape(operandOf(op, 0)).rank);
  MlirValue size = operandOf(op, mlirOperationGetNumOperands(op) - 1);
  return minInt(
      alignment(facts, operandOf(op, 0)),
      minInt(factOf(facts, offset).divisor, factOf(facts, size).divisor));
}

static int64_t vectorAlong(const Facts *facts, const Access *access, int axis) {
  int last = access->rank - 1;
  Fact index = factOf(facts, access->index[last]);
  int64_t length = access->step[last] == axis
                       ? minInt(index.run[axis].constant, index.divisor)
                       : alignedRun(index, axis);
  for (int i = 0; i < last; i++)
    length = access->step[i] == axis
                 ? 1
                 : minInt(length,
                          factOf(facts, access->index[i]).run[axis].constant);
  if (access->mask.ptr)
    length = minInt(length, factOf(facts, access->mask).run[axis].constant);
  return minInt(length, minInt(shapeOf(access->type).dim[axis],
                               WidestAccess / elementBytes(access->type)));
}

Vector vectorIfAligned(const Facts *facts, const Access *access) {
  int last = access->rank - 1, axis = access->step[last];
  if (axis < 0) {
    Fact index = factOf(facts, access->index[last]);
    int64_t longest = 1;
    for (int i = 0; i < shapeOf(access->type).rank; i++)
      if (index.run[i].counting > longest) {
        longest = index.run[i].counting;
        axis = i;
      }
  }
  if (axis < 0 || !hasUnitStride(access->memory))
    return (Vector){-1, 1};
  return (Vector){axis, vectorAlong(facts, access, axis)};
}

Vector widestVector(const Facts *facts, const Access *access) {
  Vector vector = vectorIfAligned(facts, access);
  vector.length = minInt(vector.length, alignment(facts, access->memory));
  return vector;
}

bool mayAlias(MlirValue a, MlirValue b) {
  a = rootMemory(a);
  b = rootMemory(b);
  if (sameValue(a, b) || !isViewParameter(a) || !isViewParameter(b))
    return true;
  // Two views that overlap are identical, which these cannot be.
  return valueShape(a).rank == valueShape(b).rank &&
         elementBytes(typeOf(a)) == elementBytes(typeOf(b)) &&
         !getArgumentAttr(a, "tile.distinct").ptr &&
         !getArgumentAttr(b, "tile.distinct").ptr;
}

bool isWrittenWithin(Arena *arena, MlirValue memory, MlirOperation scope) {
  Ops stores = nestedOpsOfKind(arena, scope, OpStore);
  FOR_EACH (store, stores)
    if (mayAlias(memory, operandOf(*store, 0)))
      return true;
  return false;
}

bool fitsTensorMap(const Facts *facts, const Access *access, int along) {
  if (!isViewParameter(access->memory) || !isBlockAccess(access) ||
      shapeOf(access->type).rank != 2)
    return false;
  MlirOperation kernel =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(access->memory));
  int across = 0;
  for (int i = 0; i < access->rank; i++)
    across += access->step[i] == 1 - along;
  Vector vector = widestVector(facts, access);
  return targetOf(kernel)->capability >= 90 && switchIsOn(kernel, "tma") &&
         hasAttr(kernel, "tile.small") && across == 1 && vector.axis == along &&
         vector.length * elementBytes(access->type) == WidestAccess;
}
