// HoistLoads.c: start an epilogue's small loads before the loop of products.
//
//   for k: sum = mma(.., sum)        %bias = tile.load
//   %bias = tile.load           ->   for k: sum = mma(.., sum)
//   store sum + %bias                store sum + %bias
//
// Otherwise the tensor cores would stand idle, once for every program, while
// the load made its trip to L2.

#include "Rings.h"

#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// What the loop's sums and the hoisted tiles may take of a thread's registers.
enum { RegisterBudget = 160 };

static int64_t wordsOf(MlirValue value) {
  if (!isTile(typeOf(value)))
    return 2;
  Layout layout = valueLayout(value);
  return ceilDiv((int64_t)registerCount(&layout) * elementBytes(typeOf(value)),
                 4);
}

static int64_t wordsInUse(Arena *arena, MlirOperation loop) {
  int64_t words = 0;
  Ops products = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, products) {
    // Other products keep operands or partial sums in registers too.
    bool isLean = planOf(*mma).unit == UnitWgmma && !addsInSteps(*mma) &&
                  isShared(typeOf(operandOf(*mma, 0)));
    words += wordsOf(resultOf(*mma)) * (isLean ? 1 : 2);
  }
  return words;
}

static bool isBefore(MlirValue value, MlirOperation loop) {
  MlirOperation op = definingOp(value);
  return !op.ptr || !sameOp(parentOf(op), parentOf(loop)) ||
         mlirOperationIsBeforeInBlock(op, loop);
}

// Moves the op in front of the loop, with the scalar arithmetic that it needs.
static bool hoist(MlirOperation op, MlirOperation loop, int depth) {
  enum { MaxDepth = 8 };
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    MlirOperation source = definingOp(operand);
    if (!isBefore(operand, loop) &&
        (depth == MaxDepth || isTile(typeOf(operand)) ||
         mlirOperationGetNumRegions(source) || !isEffectFree(source) ||
         !hoist(source, loop, depth + 1)))
      return false;
  }
  mlirOperationMoveBefore(op, loop);
  return true;
}

static void hoistAround(Arena *arena, MlirOperation loop) {
  int64_t words = wordsInUse(arena, loop);
  if (!words || nestedOpsOfKind(arena, loop, OpStore).count)
    return;
  for (MlirOperation op = nextOp(loop), next; op.ptr; op = next) {
    next = nextOp(op);
    if (opKind(op) == OpStore || mlirOperationGetNumRegions(op))
      return;
    if (opKind(op) == OpLoad &&
        words + wordsOf(resultOf(op)) <= RegisterBudget && hoist(op, loop, 0))
      words += wordsOf(resultOf(op));
  }
}

bool hoistLoads(Pass *pass, MlirOperation kernel) {
  if (!checkLayouts(pass, kernel))
    return false;
  Streams streams = findStreams(pass, kernel, DeepestRing);
  FOR_EACH (stream, streams)
    if (stream->isTma && switchIsOn(kernel, "hoist"))
      hoistAround(pass->arena, stream->loop);
  return true;
}
