// Stagger.c: do a loop's elementwise work while the tensor cores multiply.
//
//   for j:                        s = q @ k[0]; p = f(s)
//     s = q @ k[j]                for j from 1:
//     p = f(s)             ->       start s = q @ k[j]
//     o = o * .. + p @ v[j]         start o = o * .. + p @ v[j - 1]
//                                   wait for s; p = f(s); wait for o
//                                 o = o * .. + p @ v[last]
//
// The last MMA, and the work on its accumulator, run one iteration late, so
// that they can run beside f. Two warpgroups also take turns at starting their
// MMAs: one's f then runs beside the other's MMAs, not beside its f. Each value
// is computed as it was, so results do not change.

#include "Rings.h"

#include "tilec/Dialect/Plan.h"

// The most registers of a thread that both accumulators and the left operand
// may take.
enum { RegisterBudget = 200 };
// With fewer multiplications than this for each element of f, the elementwise
// work, f is the bottleneck, and waiting for a turn only delays it.
enum { LeastForTurns = 192 };

typedef struct {
  Arena *arena;
  MlirOperation loop;
  MlirOperation early, late; // The loop's last two MMAs.
  intptr_t acc;       // Which carried value is the late MMA's accumulator.
  MlirValue ring;     // Of its right operand.
  MlirOperation wait; // For that ring.
  MlirOperation conversion; // That gives its left operand, or null.
  Map isLate;
  Values crossing; // What late ops take from the rest of their iteration.
} Stagger;

static bool isLate(const Stagger *s, MlirOperation op) {
  return mapGet(&s->isLate, op.ptr);
}

static void makeLate(Stagger *s, MlirOperation op) {
  mapSet(&s->isLate, op.ptr, op.ptr);
}

static MlirOperation yieldOf(MlirOperation loop) {
  return mlirBlockGetTerminator(blockOf(loop, 0));
}

static MlirValue carriedBy(MlirOperation loop, intptr_t i) {
  return mlirBlockGetArgument(blockOf(loop, 0), i + 1);
}

static bool canRunAsync(MlirOperation loop, MlirOperation mma) {
  return sameOp(parentOf(mma), loop) && planOf(mma).unit == UnitWgmma &&
         !addsInSteps(mma) && !hasAttr(mma, "async");
}

// From one iteration to the next, the late MMA's accumulator may pass only
// through elementwise ops.
static bool followLateAccumulator(Stagger *s) {
  MlirValue result = resultOf(s->late);
  if (!sameOp(onlyUser(result), yieldOf(s->loop)))
    return false;
  s->acc = mlirOpOperandGetOperandNumber(mlirValueGetFirstUse(result));
  MlirValue acc = carriedBy(s->loop, s->acc);
  for (MlirOperation user; !sameOp(user = onlyUser(acc), s->late);
       acc = resultOf(user)) {
    if (!user.ptr || !sameOp(parentOf(user), s->loop) || !isElementwise(user) ||
        !isEffectFree(user) || mlirOperationGetNumResults(user) != 1)
      return false;
    makeLate(s, user);
  }
  makeLate(s, s->late);
  return sameValue(acc, operandOf(s->late, 2));
}

static bool hasOnlyLateUsers(const Stagger *s, MlirOperation op) {
  FOR_EACH_USE (use, resultOf(op))
    if (!isLate(s, mlirOpOperandGetOwner(use)))
      return false;
  return true;
}

// These ops cost nothing, so they run late with their users: their operands
// take fewer registers to carry into the next iteration than their results.
static bool followsUsers(const Stagger *s, MlirOperation op) {
  OpKind kind = opKind(op);
  return (kind == OpBroadcast || kind == OpReshape || kind == OpSplat ||
          kind == OpConstant || kind == OpSlot) &&
         hasOnlyLateUsers(s, op);
}

static bool addCrossing(Stagger *s, MlirValue value) {
  if (!isDefinedWithin(value, s->loop) || isLate(s, definingOp(value)) ||
      sameValue(value, carriedBy(s->loop, s->acc)))
    return true;
  FOR_EACH (known, s->crossing)
    if (sameValue(*known, value))
      return true;
  VEC_PUSH(s->arena, s->crossing, value);
  return !isShared(typeOf(value));
}

static bool findLateOps(Stagger *s) {
  s->wait = definingOp(operandOf(definingOp(operandOf(s->late, 1)), 1));
  Ops ops = nestedOps(s->arena, s->loop);
  for (intptr_t i = ops.count - 1; i >= 0; i--) {
    MlirOperation op = ops.at[i];
    bool usesRing =
        mlirOperationGetNumOperands(op) && sameValue(operandOf(op, 0), s->ring);
    if (sameOp(parentOf(op), s->loop) &&
        (followsUsers(s, op) || (usesRing && opKind(op) == OpRingRelease)))
      makeLate(s, op);
    else if ((usesRing && !sameOp(op, s->wait)) || opKind(op) == OpRingAcquire)
      return false;
  }
  MlirOperation left = definingOp(operandOf(s->late, 0));
  if (opKind(left) == OpCast && sameOp(parentOf(left), s->loop) &&
      onlyUser(resultOf(left)).ptr)
    s->conversion = left;
  FOR_EACH (op, ops)
    for (intptr_t i = 0; isLate(s, *op) && i < mlirOperationGetNumOperands(*op);
         i++)
      if (!addCrossing(s, operandOf(*op, i)))
        return false;
  return sameOp(parentOf(s->wait), s->loop) && hasOnlyLateUsers(s, s->wait);
}

static bool planStagger(Stagger *s) {
  Ops mmas = nestedOpsOfKind(s->arena, s->loop, OpMma);
  if (mmas.count < 2 || hasAttr(s->loop, "unsignedCmp") ||
      hasAttr(s->loop, AttrPrograms))
    return false;
  // Its senders know one staging buffer, and each copy of it would get another.
  if (sentStoreOf(s->loop).ptr)
    return false;
  s->early = mmas.at[mmas.count - 2];
  s->late = mmas.at[mmas.count - 1];
  s->ring = ringOf(operandOf(s->late, 1));
  MlirType left = typeOf(operandOf(s->late, 0));
  if (!canRunAsync(s->loop, s->early) || !canRunAsync(s->loop, s->late) ||
      !isTile(left) || !switchAllows(s->late, "stagger", "stagger"))
    return false;
  if (wordsHeld(left) + wordsHeld(typeOf(resultOf(s->early))) +
          wordsHeld(typeOf(resultOf(s->late))) >
      RegisterBudget)
    return refuse(s->late, "stagger",
                  "the registers cannot hold two accumulators");
  if (!followLateAccumulator(s))
    return refuse(s->late, "stagger", "the loop reads its accumulator");
  return (s->ring.ptr && findLateOps(s)) ||
         refuse(s->late, "stagger",
                "its right operand has no producer's ring of its own");
}

// A barrier inside a turn would deadlock, since the other warpgroup is waiting
// for the turn. Only an operand that the threads write in each iteration needs
// one.
static bool canTakeTurns(const Stagger *s) {
  for (int i = 0; i < 2; i++) {
    MlirValue operand = operandOf(s->early, i);
    if (isShared(typeOf(operand)) && isDefinedWithin(operand, s->loop) &&
        !ringOf(operand).ptr)
      return false;
  }
  return warpsOf(s->loop) == 2 * GroupWarps &&
         switchValue(s->loop, "turns",
                     liveMatmul(s->early).k + liveMatmul(s->late).n >=
                         LeastForTurns);
}

// Starts an iteration's map from the counter and the carried values.
static Map earlyMap(const Stagger *s, MlirValue counter, Values carried) {
  Map map = {s->arena};
  mapValue(&map, mlirBlockGetArgument(blockOf(s->loop, 0), 0), counter);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(s->loop); i++)
    mapValue(&map, carriedBy(s->loop, i), carried.at[i]);
  return map;
}

static Map lateMap(const Stagger *s, Values carried) {
  Map map = {s->arena};
  mapValue(&map, carriedBy(s->loop, s->acc), carried.at[s->acc]);
  for (intptr_t i = 0; i < s->crossing.count; i++)
    mapValue(&map, s->crossing.at[i],
             carried.at[mlirOperationGetNumResults(s->loop) + i]);
  return map;
}

// What the new loop carries: the old loop's values, and then those that cross.
static Values carriedOn(const Stagger *s, const Map *early) {
  Values values = operandsOf(s->arena, yieldOf(s->loop));
  appendValues(s->arena, &values, s->crossing);
  FOR_EACH (value, values)
    *value = mappedValue(early, *value);
  return values;
}

// Clones the early ops or the late ones, from `first` up to `end`.
static void cloneOps(const Stagger *s, Builder *b, MlirOperation first,
                     MlirOperation end, bool late, Map *map) {
  for (MlirOperation op = first; !sameOp(op, end); op = nextOp(op))
    if (isLate(s, op) == late && !sameOp(op, s->wait) &&
        !sameOp(op, s->conversion))
      buildClone(b, op, map);
}

static MlirValue buildStart(Builder *b, MlirOperation mma, Map *map) {
  MlirOperation copy = buildClone(b, mma, map);
  setUnitAttr(copy, "async");
  grant(copy, "overlap");
  return resultOf(copy);
}

static MlirValue buildWait(Builder *b, MlirValue acc, int64_t pending) {
  MlirValue done = buildValue(b, OpMmaWait, typeOf(acc), VALUES(acc));
  setIntAttr(definingOp(done), "pending", pending);
  return done;
}

// Ends an iteration's early ops. ptxas would move the wait for the late MMA up
// into f, but moves nothing across a ring's wait. A conversion comes last, to
// fill the registers that the late MMA has just read.
static void finishIteration(const Stagger *s, Builder *b, Map *early,
                            MlirValue acc, bool isRunning) {
  buildClone(b, s->wait, early);
  if (isRunning) {
    acc = buildWait(b, acc, 0);
    buildEffect(b, OpRingRelease, VALUES(s->ring));
  }
  if (s->conversion.ptr)
    buildClone(b, s->conversion, early);
  mapValue(early, resultOf(s->late), acc);
}

static void buildBody(const Stagger *s, Builder *b) {
  Values arguments = argumentsOf(s->arena, b->block);
  Values carried = sliceValues(arguments, 1, arguments.count - 1);
  assert(carried.at && "the loop carries the late accumulator");
  Map early = earlyMap(s, arguments.at[0], carried), late = lateMap(s, carried);
  MlirOperation first = firstOp(blockOf(s->loop, 0)), end = yieldOf(s->loop);
  bool takesTurns = canTakeTurns(s);

  cloneOps(s, b, first, s->early, false, &early);
  if (takesTurns)
    buildEffect(b, OpTurnWait, VALUES(s->ring));
  MlirValue earlyAcc = buildStart(b, s->early, &early);
  cloneOps(s, b, first, s->late, true, &late);
  MlirValue acc = buildStart(b, s->late, &late);
  if (takesTurns)
    buildEffect(b, OpTurnPass, VALUES(s->ring));

  mapValue(&early, resultOf(s->early), buildWait(b, earlyAcc, 1));
  cloneOps(s, b, nextOp(s->early), end, false, &early);
  finishIteration(s, b, &early, acc, true);
  buildEffect(b, OpYield, carriedOn(s, &early));
}

static Values buildStaggered(const Stagger *s, Builder *b, Values initial) {
  MlirValue lower = operandOf(s->loop, 0), step = operandOf(s->loop, 2);
  MlirOperation first = firstOp(blockOf(s->loop, 0)), end = yieldOf(s->loop);
  Map map = earlyMap(s, lower, initial);
  cloneOps(s, b, first, end, false, &map);
  finishIteration(s, b, &map, initial.at[s->acc], false);

  MlirOperation loop =
      buildFor(b, buildBinary(b, OpAddI, lower, step), operandOf(s->loop, 1),
               step, carriedOn(s, &map));
  Builder body = builderAtEnd(blockOf(loop, 0), b->location);
  buildBody(s, &body);

  Values results = resultsOf(s->arena, loop);
  map = lateMap(s, results);
  cloneOps(s, b, first, end, true, &map);
  results.at[s->acc] = mappedValue(&map, resultOf(s->late));
  return sliceValues(results, 0, initial.count);
}

static void stagger(const Stagger *s) {
  remark(s->late, "it runs one iteration late, beside the work that makes its "
                  "next operand");
  Values operands = operandsOf(s->arena, s->loop);
  Values initial = sliceValues(operands, 3, operands.count - 3);
  MlirType *types = ARENA_ARRAY(s->arena, MlirType, initial.count);
  for (intptr_t i = 0; i < initial.count; i++)
    types[i] = typeOf(initial.at[i]);
  Builder b = builderBefore(s->loop);
  MlirOperation runs =
      buildIf(&b, buildCompare(&b, CmpSlt, operands.at[0], operands.at[1]),
              types, initial.count, true);
  b = builderAtEnd(blockOf(runs, 0), b.location);
  buildEffect(&b, OpYield, buildStaggered(s, &b, initial));
  b = builderAtEnd(blockOf(runs, 1), b.location);
  buildEffect(&b, OpYield, initial);
  for (intptr_t i = 0; i < initial.count; i++)
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(s->loop, i),
                                  mlirOperationGetResult(runs, i));
  mlirOperationDestroy(s->loop);
}

bool staggerMmas(Pass *pass, MlirOperation kernel) {
  // Inner loops go first, as staggering a loop replaces all that it holds.
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  for (intptr_t i = loops.count - 1; i >= 0; i--) {
    Stagger s = {pass->arena, loops.at[i], .isLate = {pass->arena}};
    if (planStagger(&s))
      stagger(&s);
  }
  return true;
}
