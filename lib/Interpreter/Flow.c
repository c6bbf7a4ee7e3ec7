// Flow.c: a forward dataflow analysis over a kernel, through its branches and
// round its loops.
#include "Flow.h"

int levelOf(const Flow *flow, MlirValue value) {
  return (int)(intptr_t)mapGet(&flow->levels, value.ptr);
}

int highestOperand(const Flow *flow, MlirOperation op) {
  int highest = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (levelOf(flow, operandOf(op, i)) > highest)
      highest = levelOf(flow, operandOf(op, i));
  return highest;
}

static void lift(Flow *flow, MlirValue value, int level) {
  if (level <= levelOf(flow, value))
    return;
  mapSet(&flow->levels, value.ptr, (void *)(intptr_t)level);
  flow->hasChanged = true;
}

// The op's last operands become `targets`.
static void passOn(Flow *flow, MlirOperation op, Values targets) {
  intptr_t operand = mlirOperationGetNumOperands(op);
  for (intptr_t i = targets.count - 1; i >= 0 && operand > 0; i--)
    lift(flow, targets.at[i], levelOf(flow, operandOf(op, --operand)));
}

static void visit(Flow *flow, MlirOperation op) {
  Arena *arena = flow->levels.arena;
  OpKind kind = opKind(op);
  MlirOperation parent = parentOf(op);
  if (kind == OpFor)
    passOn(flow, op, resultsOf(arena, op));
  if (hasTrait(kind, TraitLoops))
    passOn(flow, op, argumentsOf(arena, blockOf(op, 0)));
  if (hasTrait(kind, TraitYields))
    passOn(flow, op, flowTargets(arena, op));
  if (kind == OpCondition || (kind == OpYield && opKind(parent) == OpFor))
    passOn(flow, op, argumentsOf(arena, blockOf(parent, kind == OpCondition)));
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (!isControlFlow(kind))
      lift(flow, mlirOperationGetResult(op, i), flow->levelOfResults(flow, op));
}

void solveFlow(Flow *flow, Ops ops) {
  do {
    flow->hasChanged = false;
    FOR_EACH (op, ops)
      visit(flow, *op);
  } while (flow->hasChanged);
}
