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
// buffer, or written before the loop. A left operand in registers, such as
// dequantised weights, needs two sets of them. Unrolling the loop twice gives
// it those; ptxas would undo a copy from one set to the other.

#include "Budget.h"
#include "Rings.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"

static bool staysPut(MlirOperation loop, MlirValue ring, MlirValue operand) {
  if (!isShared(typeOf(operand)) || !isDefinedWithin(operand, loop))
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
  if (scaleOf(op).ptr)
    return refuse(op, "overlap", "the threads scale its result");
  if (addsInSteps(op))
    return refuse(
        op, "overlap",
        "8-bit floats are summed in steps, unless precision=\"fast\"");
  return (staysPut(loop, ring, operandOf(op, 0)) &&
          staysPut(loop, ring, operandOf(op, 1))) ||
         refuse(op, "overlap", "the next iteration overwrites an operand");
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

// The registers of the left operands that the loop computes.
static int64_t fragmentWords(Ops mmas) {
  int64_t words = 0;
  FOR_EACH (mma, mmas) {
    MlirValue left = operandOf(*mma, 0);
    if (isTile(typeOf(left)) && isDefinedWithin(left, parentOf(*mma)))
      words += wordsHeld(typeOf(left));
  }
  return words;
}

static bool canAlternate(Arena *arena, MlirOperation loop, MlirValue ring,
                         Values accs, Ops mmas) {
  if (getIntAttr(definingOp(ring), "slots", 1) < 3)
    return refuse(mmas.at[0], "overlap",
                  "it would hold both slots, and none would be filling");
  // For the loaded words and addresses that the fragments are made from.
  enum { ForConverted = 64, ForRead = 32 };
  int64_t spare = ForRead;
  FOR_EACH (mma, mmas)
    if (definingKind(operandOf(*mma, 0)) != OpReadShared)
      spare = ForConverted;
  int64_t words = spare + 2 * fragmentWords(mmas);
  FOR_EACH (acc, accs)
    words += wordsHeld(typeOf(*acc));
  // --tile-prefetch could no longer start a load an iteration early.
  if (nestedAccesses(arena, loop).count)
    return refuse(
        mmas.at[0], "overlap",
        "an operand is in registers, and the loop has loads of its own");
  return words <= consumerRegisters(kernelOf(loop)) ||
         refuse(mmas.at[0], "overlap",
                "the registers cannot hold two left operands");
}

// Makes each trip of the loop do two iterations, the second if there is one.
static void unrollTwice(Arena *arena, MlirOperation loop) {
  MlirBlock body = blockOf(loop, 0);
  MlirOperation first = firstOp(body), yield = mlirBlockGetTerminator(body);
  MlirValue lower = operandOf(loop, 0), step = operandOf(loop, 2);
  Builder b = builderBefore(loop);
  MlirValue trips = buildTripCount(&b, loop),
            odd = buildBinaryInt(&b, OpAndI, trips, 1);
  // Counting from -1 for an odd number keeps both bounds from overflowing.
  mlirOperationSetOperand(
      loop, 0, buildBinary(&b, OpSubI, buildZero(&b, typeOf(odd)), odd));
  mlirOperationSetOperand(loop, 1, buildBinaryInt(&b, OpShrUI, trips, 1));
  mlirOperationSetOperand(loop, 2, buildInt(&b, typeOf(step), 1));

  b = builderBefore(first);
  Values carried = argumentsOf(arena, body);
  MlirOperation pair = definingOp(buildBinary(&b, OpAddI, carried.at[0], odd));
  MlirValue done = buildBinaryInt(&b, OpShlI, resultOf(pair), 1);
  MlirValue counter =
      buildBinary(&b, OpAddI, lower, buildBinary(&b, OpMulI, done, step));
  mlirValueReplaceAllUsesExcept(carried.at[0], counter, 1, &pair);

  b = builderBefore(yield);
  Ops ops = {0};
  for (MlirOperation op = first; !sameOp(op, yield); op = nextOp(op))
    VEC_PUSH(arena, ops, op);
  Values next = operandsOf(arena, yield);
  Map map = {arena};
  MlirType *types = ARENA_ARRAY(arena, MlirType, next.count);
  for (intptr_t i = 0; i < next.count; i++) {
    types[i] = typeOf(next.at[i]);
    mapValue(&map, carried.at[i + 1], next.at[i]);
  }
  MlirOperation second = buildIf(
      &b, buildCompare(&b, CmpUlt, buildBinaryInt(&b, OpAddI, done, 1), trips),
      types, next.count, true);
  b = builderAtEnd(blockOf(second, 1), b.location);
  buildEffect(&b, OpYield, next);
  b = builderAtEnd(blockOf(second, 0), b.location);
  mapValue(&map, counter, buildBinary(&b, OpAddI, counter, step));
  FOR_EACH (op, ops)
    buildClone(&b, *op, &map);
  buildClone(&b, yield, &map);
  mlirOperationSetOperands(yield, next.count, resultsOf(arena, second).at);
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
  bool alternates = fragmentWords(mmas);
  if (alternates && !canAlternate(arena, loop, ring, inside, mmas))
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
  if (alternates)
    unrollTwice(arena, loop);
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
