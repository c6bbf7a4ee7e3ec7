// Footprints.c: note in tile.footprint which elements a pointer can reach.
//
//   store %p[program_id * 64 + arange(64)] mask(... < n)
//   ->  from 0 to min($grid0 * 64, n) - 1
//
// The bounds hold for every program and every iteration. --tile-version guards
// that they keep two pointers apart, where the launch knows nothing of their
// allocations or they share one. An offset that is read from memory has none.

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Ranges.h"
#include "tilec/Transforms/Passes.h"

// A longer guard would slow the launch.
enum { MaxNodes = 600 };

static HostRange ofViewParameter(MlirValue view) {
  Formula first = numberFormula(mlirValueGetContext(view), 0), last = first;
  for (int axis = 0; axis < valueShape(view).rank; axis++)
    last = plus(last, times(minus(sizeFormula(view, axis), 1),
                            strideFormula(view, axis)));
  return (HostRange){first, last};
}

// No access leaves a view, or the view that it is cut from.
static HostRange ofView(Ranges *ranges, MlirValue view) {
  MlirOperation op = definingOp(view);
  if (opKind(op) == OpSubview)
    return ofView(ranges, operandOf(op, 0));
  if (opKind(op) != OpMakeView)
    return ofViewParameter(view);
  MadeView made = madeViewOf(op);
  HostRange range = rangeOf(ranges, made.offset);
  for (int axis = 0; axis < made.rank; axis++) {
    Formula size = rangeOf(ranges, made.size[axis]).high;
    Formula stride = naturalRangeOf(ranges, made.stride[axis]).high;
    range.high = plus(range.high, times(minus(size, 1), stride));
  }
  return range;
}

static HostRange ofAccess(Ranges *ranges, const Access *access) {
  if (isView(typeOf(access->memory)))
    return ofView(ranges, access->memory);
  return access->step[0] < 0 ? rangeOf(ranges, access->index[0])
                             : (HostRange){0};
}

static void noteFootprint(Pass *pass, MlirOperation kernel, Ops accesses,
                          MlirValue memory) {
  Formula condition = launchNumber(kernel, 1);
  HostRange all = {0};
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    if (!sameValue(rootMemory(access.memory), memory))
      continue;
    Ranges ranges = rangesUnder(pass->arena, kernel, access.mask);
    HostRange own = ofAccess(&ranges, &access);
    all = all.low ? joinRanges(all, own) : own;
    condition = both(condition, ranges.condition);
    if (!condition || !all.low || !all.high ||
        condition->size + all.low->size + all.high->size > MaxNodes)
      return;
  }
  if (all.low)
    setArgumentAttr(memory, AttrFootprint,
                    formulasAttr(pass->context,
                                 (Formula[]){condition, all.low, all.high}, 3));
}

bool noteFootprints(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  if (hasAttr(kernel, AttrVariant) || hasAttr(kernel, AttrRaised) ||
      !hasLooseOrder(arena, kernel))
    return true;
  Ops accesses = nestedAccesses(arena, kernel);
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  FOR_EACH (memory, parameters)
    if (isMemoryParameter(*memory))
      noteFootprint(pass, kernel, accesses, *memory);
  return true;
}
