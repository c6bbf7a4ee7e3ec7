// Prefetch.c: keep memory busy while a program works on a row that it has read.
//
//   loop 1: top = max(x[i, :])
//   loop 2: e = exp(x[i, :] - top)    prefetches x[i + 1, :] and y[i, :]
//   loop 3: y[i, :] = e / sum(e)
//
// Left alone, the first loop waits for memory, the second for arithmetic, and
// the third for memory again. A tile.prefetch is spread over the iterations of
// the loop that follows it. A store's goes in the loop before the store's own.
// A load's is for the thread's next program, and goes in the loop after the
// load's first. Only a loop with slow arithmetic has time for one.

#include "Readers.h"

#include "tilec/Transforms/Passes.h"

// The tile that the op's loops walk over, if it has any of its own.
static MlirValue sweptTile(MlirOperation op) {
  if (opKind(op) == OpStore)
    return accessOf(op).value;
  if (opKind(op) == OpReduce)
    return isFusedWithSource(op) ? NO_VALUE : operandOf(op, 0);
  return canInline(op) && !isInlined(resultOf(op)) ? resultOf(op) : NO_VALUE;
}

static bool sweeps(MlirOperation op, MlirType type) {
  MlirValue tile = sweptTile(op);
  return tile.ptr && sameShape(valueShape(tile), shapeOf(type));
}

// A loop of cheap ops is as busy with memory as it can be.
static bool takesLong(Map *seen, MlirOperation op) {
  if (mapGet(seen, op.ptr))
    return false;
  mapSet(seen, op.ptr, op.ptr);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isInlined(operandOf(op, i)) &&
        takesLong(seen, definingOp(operandOf(op, i))))
      return true;
  return isDearOp(op);
}

typedef struct {
  Builder b;
  int axis; // Of the grid.
  Map next; // What each value is in the next program.
} Advance;

// Null unless the value is plain arithmetic on the program's number.
static MlirValue inNextProgram(Advance *a, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || mapGet(&a->next, value.ptr))
    return mappedValue(&a->next, value);
  if (!isEffectFree(op) || mlirOperationGetNumRegions(op) ||
      (isTile(typeOf(value)) && !isInlined(value)))
    return NO_VALUE;
  bool moves = false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue next = inNextProgram(a, operandOf(op, i));
    if (!next.ptr)
      return NO_VALUE;
    moves |= !sameValue(next, operandOf(op, i));
  }
  if (moves)
    buildClone(&a->b, op, &a->next);
  else if (opKind(op) == OpProgramId && getIntAttr(op, "axis", 0) == a->axis)
    mapValue(&a->next, value, buildBinaryInt(&a->b, OpAddI, value, 1));
  else
    mapValue(&a->next, value, value);
  return mappedValue(&a->next, value);
}

// A store's address may be computed after the loop that is to prefetch it.
static MlirValue computedBefore(Advance *a, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (op.ptr && !mlirOperationIsBeforeInBlock(op, a->b.before)) {
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      computedBefore(a, operandOf(op, i));
    mlirOperationMoveBefore(op, a->b.before);
  }
  return value;
}

// `axis` is -1 for this same program.
static void addPrefetch(Arena *arena, MlirOperation op, MlirOperation host,
                        int axis) {
  Access access = accessOf(op);
  Advance a = {builderBefore(host), axis, {arena}};
  Values address = {0};
  VEC_PUSH(arena, address, access.memory);
  appendValues(arena, &address, (Values){access.index, access.rank});
  bool moves = false;
  FOR_EACH (value, address) {
    MlirValue next = inNextProgram(&a, *value);
    if (!next.ptr)
      return;
    moves |= !sameValue(next, *value);
    *value = computedBefore(&a, next);
  }
  if (axis >= 0 && !moves)
    return;
  Access ahead = {address.at[0], access.rank, .type = access.type};
  for (int i = 0; i < access.rank; i++) {
    ahead.index[i] = address.at[1 + i];
    ahead.step[i] = access.step[i];
  }
  buildPrefetchOp(&a.b, &ahead);
}

bool prefetchRows(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "prefetch") ||
      nestedOpsOfKind(pass->arena, kernel, OpDot).count)
    return true;
  int64_t fastest = 0;
  getIntsAttr(kernel, AttrOrder, &fastest, 1);
  Ops ops = {0};
  FOR_EACH_OP (op, blockOf(kernel, 0))
    VEC_PUSH(pass->arena, ops, op);
  for (intptr_t i = 0; i < ops.count; i++) {
    bool isLoad = opKind(ops.at[i]) == OpLoad;
    if (!isLoad && opKind(ops.at[i]) != OpStore)
      continue;
    MlirType type = accessOf(ops.at[i]).type;
    // The first loop that is found is the access's own.
    for (intptr_t at = i, found = 0;
         isTile(type) && at >= 0 && at < ops.count && found < 2;
         at += isLoad ? 1 : -1)
      if (sweeps(ops.at[at], type) && ++found == 2 &&
          takesLong(&(Map){pass->arena}, ops.at[at]))
        addPrefetch(pass->arena, ops.at[i], ops.at[at],
                    isLoad ? (int)fastest : -1);
  }
  eraseDeadOps(pass->arena, kernel);
  return true;
}
