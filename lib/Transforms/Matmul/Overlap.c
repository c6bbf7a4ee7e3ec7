// Overlap.c: let one iteration's wgmmas run on while the next one's start.
//
//   for k:                    for k:
//     wait for slot k           wait for slot k
//     acc = mma(.., acc)  ->    acc = mma async(.., acc)
//     release slot k            wait for iteration k - 1's; release slot k - 1
//                             wait for the last; release its slot
//
// This needs accumulators that nothing else in the loop reads, and operands
// that the next iteration does not overwrite: in the ring's slots, in a double
// buffer, or written before the loop.

#include "Rings.h"

#include "tilec/Dialect/Plan.h"

static bool staysPut(MlirOperation loop, MlirValue ring, MlirValue operand) {
  if (!isShared(typeOf(operand)))
    return false;
  if (!isDefinedWithin(operand, loop))
    return true;
  MlirOperation slot = definingOp(operand);
  if (opKind(slot) != OpSlot)
    return false;
  return hasAttr(definingOp(operandOf(slot, 0)), AttrDoubleBuffered) ||
         sameValue(ringOf(operand), ring);
}

static bool canRunOn(MlirOperation loop, MlirValue ring, MlirOperation op) {
  if (planOf(op).unit != UnitWgmma || hasAttr(op, "async"))
    return false;
  if (!sameOp(parentOf(op), loop))
    return refuse(op, "overlap", "it is not directly in the pipelined loop");
  if (addsInSteps(op))
    return refuse(
        op, "overlap",
        "8-bit floats are summed in steps, unless precision=\"fast\"");
  return (staysPut(loop, ring, operandOf(op, 0)) &&
          staysPut(loop, ring, operandOf(op, 1))) ||
         refuse(
             op, "overlap",
             "an operand is in registers, or the next iteration overwrites it");
}

// How many MMAs a carried value passes through; 0 if anything else uses it.
static intptr_t chainLength(Arena *arena, MlirOperation loop, MlirValue ring,
                            intptr_t i) {
  Ops mmas = {0};
  if (!followAccumulator(arena, loop, i, &mmas)) {
    FOR_EACH (mma, mmas)
      refuse(*mma, "overlap", "the loop reads its accumulator");
    return 0;
  }
  FOR_EACH (mma, mmas)
    if (!canRunOn(loop, ring, *mma))
      return 0;
  return mmas.count;
}

static void buildWait(Arena *arena, Builder *b, Values accs, int64_t pending) {
  setIntAttr(buildPassThrough(b, arena, OpMmaWait, accs), "pending", pending);
}

static void buildReleaseIf(Builder *b, MlirValue ring, MlirValue lower,
                           MlirValue above) {
  Builder then = buildWhen(b, buildCompare(b, CmpSlt, lower, above));
  buildEffect(&then, OpRingRelease, VALUES(ring));
}

static void overlap(Arena *arena, MlirOperation loop, MlirOperation release) {
  MlirValue ring = operandOf(release, 0);
  MlirBlock body = blockOf(loop, 0);
  Values inside = {0}, outside = {0};
  intptr_t chained = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    intptr_t length = chainLength(arena, loop, ring, i);
    chained += length;
    if (length) {
      VEC_PUSH(arena, inside, operandOf(mlirBlockGetTerminator(body), i));
      VEC_PUSH(arena, outside, mlirOperationGetResult(loop, i));
    }
  }
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  if (!chained || chained != mmas.count ||
      mlirOperationIsBeforeInBlock(release, mmas.at[chained - 1]))
    return;

  FOR_EACH (mma, mmas)
    setUnitAttr(*mma, "async");
  Builder b = builderBefore(release);
  buildWait(arena, &b, inside, chained);
  buildReleaseIf(&b, ring, operandOf(loop, 0), mlirBlockGetArgument(body, 0));
  mlirOperationDestroy(release);

  // With ping-pong, the other warpgroup can start its MMAs while the last of
  // these run.
  b = builderAfter(opKind(nextOp(loop)) == OpTurnPass ? nextOp(loop) : loop);
  buildWait(arena, &b, outside, 0);
  buildReleaseIf(&b, ring, operandOf(loop, 0), operandOf(loop, 1));
}

bool overlapMmas(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "overlap"))
    return true;
  Ops releases = nestedOpsOfKind(pass->arena, kernel, OpRingRelease);
  FOR_EACH (release, releases)
    if (opKind(parentOf(*release)) == OpFor)
      overlap(pass->arena, parentOf(*release), *release);
  return true;
}
