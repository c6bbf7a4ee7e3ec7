// Scatters.c: tells scatters, whose writes to one element may differ, from the
// stores that only spell a slice as a tile of indices, as `p + arange(B)` does.
#include "Flow.h"
#include "Program.h"

#include "tilec/Dialect/Access.h"

// What a tile of integers is made of. Scalars are all Repeated.
enum { Repeated, Counting, Irregular };

static int patternOfResults(const Flow *flow, MlirOperation op) {
  OpKind kind = opKind(op);
  int64_t number;
  if (!isTile(typeOf(resultOf(op))) || constantInt(resultOf(op), &number))
    return Repeated;
  if (kind == OpArange)
    return Counting;
  int varying = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    varying += levelOf(flow, operandOf(op, i)) != Repeated;
  bool keepsCounting = hasTrait(kind, TraitCopiesElements) || kind == OpAddI ||
                       kind == OpSubI || hasTrait(kind, TraitResizes) ||
                       ((kind == OpMulI || kind == OpCast) && varying < 2) ||
                       (kind == OpShlI && !levelOf(flow, operandOf(op, 1))) ||
                       (kind == OpSelect && !levelOf(flow, operandOf(op, 0)));
  return keepsCounting || (isElementwise(op) && !varying)
             ? highestOperand(flow, op)
             : Irregular;
}

static bool isScatter(const Flow *patterns, MlirOperation store) {
  Access access = accessOf(store);
  for (int axis = 0; axis < access.rank; axis++)
    if (isTile(typeOf(access.index[axis])) &&
        levelOf(patterns, access.index[axis]) != Counting)
      return true;
  return false;
}

Map numberScatters(Arena *arena, MlirOperation kernel) {
  Flow patterns = {{arena}, patternOfResults};
  Map numbers = {arena}, numberAt = {arena};
  Ops ops = nestedOps(arena, kernel);
  solveFlow(&patterns, ops);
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
