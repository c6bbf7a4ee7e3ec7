// Outline.c: moves the loops of a very long entry into functions of their own.
//
// LLVM's time grows with the square of a function's loops, and unrolled source
// makes hundreds. A call costs little beside a loop over a tile.

#include "Emitter.h"

#include "mlir-c/Dialect/LLVM.h"

// In ops.
enum { LongFunction = 6000, LeastOutlined = 40 };

static bool mayFail(Ops ops) {
  FOR_EACH (op, ops)
    if (isFailureMark(*op))
      return true;
  return false;
}

// What the ops take from outside `root`, each once. Constants are left out.
static Values listCaptured(Emitter *e, MlirOperation root, Ops ops,
                           Values *constants) {
  Map seen = {e->arena};
  Values captured = {0};
  // Like an entry, the function has the CpuCall first.
  MlirValue call = mlirBlockGetArgument(blockOf(e->function, 0), 0);
  VEC_PUSH(e->arena, captured, call);
  mapValue(&seen, call, call);
  FOR_EACH (op, ops)
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(*op); i++) {
      MlirValue value = operandOf(*op, i);
      if (mapGet(&seen, value.ptr) || isDefinedWithin(value, root))
        continue;
      mapValue(&seen, value, value);
      appendValues(e->arena,
                   definingKind(value) == OpConstant ? constants : &captured,
                   VALUES(value));
    }
  return captured;
}

static void outline(Emitter *e, MlirOperation op, Ops nested, int number) {
  Values constants = {0};
  VEC_PUSH(e->arena, nested, op);
  Values captured = listCaptured(e, op, nested, &constants);
  MlirType *types = ARENA_ARRAY(e->arena, MlirType, captured.count);
  for (intptr_t i = 0; i < captured.count; i++)
    types[i] = typeOf(captured.at[i]);
  Builder b = builderBefore(e->function);
  MlirType result = mlirOperationGetNumResults(op)
                        ? typeOf(resultOf(op))
                        : mlirLLVMVoidTypeGet(b.context);
  const char *name = arenaFormat(
      e->arena, "%s.%d", getStringAttr(e->function, "sym_name"), number);
  b = builderIn(buildLocalFunction(&b, name, result, types, captured.count), 0);
  Map inside = {e->arena};
  for (intptr_t i = 0; i < captured.count; i++)
    mapValue(&inside, captured.at[i], mlirBlockGetArgument(b.block, i));
  FOR_EACH (constant, constants)
    buildClone(&b, definingOp(*constant), &inside);
  buildOp(&b, "llvm.return", resultsOf(e->arena, buildClone(&b, op, &inside)),
          NULL, 0, 0);

  b = builderBefore(op);
  MlirValue value = buildCall(&b, name, result, captured);
  if (value.ptr)
    replaceOp(op, value);
  else
    mlirOperationDestroy(op);
}

static void outlineWithin(Emitter *e, MlirOperation holder, int *count) {
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(holder); i++)
    FOR_EACH_OP (op, blockOf(holder, i)) {
      Ops nested = nestedOps(e->arena, op);
      if (nested.count >= LongFunction || mlirOperationGetNumResults(op) > 1 ||
          mayFail(nested))
        outlineWithin(e, op, count);
      else if (nested.count >= LeastOutlined)
        outline(e, op, nested, (*count)++);
    }
}

void outlineLoops(Emitter *e) {
  if (nestedOps(e->arena, e->function).count >= LongFunction)
    outlineWithin(e, e->function, &(int){0});
}
