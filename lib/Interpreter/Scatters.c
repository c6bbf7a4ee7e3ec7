// Scatters.c: tells scatters, whose writes to one element may differ, from the
// stores that only spell a slice as a tile of indices, as `p + arange(B)` does.
#include "Program.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

// What a tile of integers is made of. Scalars are all Repeated.
typedef enum { Repeated, Counting, Irregular } Pattern;

static Pattern patternOf(const Map *patterns, MlirValue value) {
  return (Pattern)(uintptr_t)mapGet(patterns, value.ptr);
}

// Returns whether that is news.
static bool widen(Map *patterns, MlirValue value, Pattern pattern) {
  if (!isTile(typeOf(value)) || pattern <= patternOf(patterns, value))
    return false;
  mapSet(patterns, value.ptr, (void *)(uintptr_t)pattern);
  return true;
}

static Pattern patternOfResult(const Map *patterns, MlirOperation op) {
  Pattern most = Repeated;
  int varying = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    most = maxInt(most, patternOf(patterns, operandOf(op, i)));
    varying += patternOf(patterns, operandOf(op, i)) != Repeated;
  }
  OpKind kind = opKind(op);
  if (kind == OpArange)
    return Counting;
  if (kind == OpSplat || isShapeOp(kind) || kind == OpAddI || kind == OpSubI ||
      kind == OpExtSI || kind == OpExtUI || kind == OpTruncI ||
      (kind == OpMulI && varying < 2) ||
      (kind == OpSelect && !patternOf(patterns, operandOf(op, 0))) ||
      (isElementwise(op) && !varying))
    return most;
  int64_t number;
  return constantInt(resultOf(op), &number) ? Repeated : Irregular;
}

// The op's last operands become `targets`.
static bool passOn(Map *patterns, MlirOperation op, Values targets) {
  intptr_t operand = mlirOperationGetNumOperands(op);
  bool changed = false;
  for (intptr_t i = targets.count - 1; i >= 0 && operand > 0; i--)
    changed |= widen(patterns, targets.at[i],
                     patternOf(patterns, operandOf(op, --operand)));
  return changed;
}

static bool propagate(Arena *arena, Map *patterns, MlirOperation op) {
  OpKind kind = opKind(op);
  bool changed = kind == OpFor && passOn(patterns, op, resultsOf(arena, op));
  if (kind == OpFor || kind == OpWhile)
    return passOn(patterns, op, argumentsOf(arena, blockOf(op, 0))) || changed;
  if (kind == OpYield || kind == OpCondition) {
    MlirOperation parent = parentOf(op);
    changed = passOn(patterns, op, flowTargets(arena, op));
    if (kind == OpCondition || opKind(parent) == OpFor)
      changed |=
          passOn(patterns, op,
                 argumentsOf(arena, blockOf(parent, kind == OpCondition)));
  }
  for (intptr_t i = 0; kind != OpIf && i < mlirOperationGetNumResults(op); i++)
    changed |= widen(patterns, mlirOperationGetResult(op, i),
                     patternOfResult(patterns, op));
  return changed;
}

static bool isScatter(const Map *patterns, MlirOperation store) {
  Access access = accessOf(store);
  for (int axis = 0; axis < access.rank; axis++)
    if (isTile(typeOf(access.index[axis])) &&
        patternOf(patterns, access.index[axis]) != Counting)
      return true;
  return false;
}

Map numberScatters(Arena *arena, MlirOperation kernel) {
  Map patterns = {arena}, numbers = {arena}, numberAt = {arena};
  Ops ops = nestedOps(arena, kernel);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops)
      changed |= propagate(arena, &patterns, *op);
  }
  // The copies that unrolling makes of a scatter are still one.
  FOR_EACH (op, ops) {
    if (opKind(*op) != OpStore || !isScatter(&patterns, *op))
      continue;
    const void *location = mlirOperationGetLocation(*op).ptr;
    if (!mapGet(&numberAt, location))
      mapSet(&numberAt, location, (void *)(numberAt.count + 1));
    mapSet(&numbers, op->ptr, mapGet(&numberAt, location));
  }
  return numbers;
}
