// CpuOutcomes.c: what a CPU's passes made of each op.
#include "Outcomes.h"

#include "tilec/Analysis/Memory.h"

static const char *sizeText(Arena *arena, MlirType type) {
  Shape shape = shapeOf(type);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] == DYNAMIC_SIZE)
      return "a run-time length";
  return arenaFormat(arena, "%s", shapeText(shape).text);
}

static const char *dotOutcome(Arena *arena, MlirOperation dot) {
  Shape left = valueShape(operandOf(dot, 0));
  MlirType sum = typeOf(resultOf(dot));
  return arenaFormat(
      arena,
      "%s, %d deep, by a register kernel; its right operand is packed %s",
      sizeText(arena, sum), (int)left.dim[left.rank - 1],
      hasAttr(dot, AttrKeepsPacked) ? "once for the programs that share it"
                                    : "each time");
}

const char *cpuOutcomeOf(Arena *arena, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpDot)
    return dotOutcome(arena, op);
  MlirType type = isAccess(kind)                   ? accessOf(op).type
                  : hasTrait(kind, TraitReduces)   ? typeOf(operandOf(op, 0))
                  : mlirOperationGetNumResults(op) ? typeOf(resultOf(op))
                                                   : (MlirType){0};
  bool isInlined = hasAttr(op, AttrInlined);
  if (!type.ptr || !isTile(type) || isControlFlow(kind) ||
      (isInlined && kind != OpLoad))
    return NULL;
  return arenaFormat(arena, "%s, %s", sizeText(arena, type),
                     isInlined          ? "in the loops that use it"
                     : kind == OpAtomic ? "one element at a time"
                     : kind == OpStore || kind == OpReduce
                         ? "in one loop with what it takes"
                         : "into a buffer");
}

const char *cpuShapeOf(Arena *arena, MlirOperation kernel) {
  int64_t order[] = {0, 1, 2};
  getIntsAttr(kernel, AttrOrder, order, COUNT_OF(order));
  return arenaFormat(
      arena, "%d-byte vectors; a thread's programs go along axis %d first",
      cpuOf(kernel)->vectorBytes, (int)order[0]);
}
