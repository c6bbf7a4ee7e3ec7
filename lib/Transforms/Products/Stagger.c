// Stagger.c: do a loop's elementwise work while the tensor cores multiply.
//
//   for j:                        s = q @ k[0]; p = f(s)
//     s = q @ k[j]                for j from 1:
//     p = f(s)             ->       start s = q @ k[j]
//     o = o * .. + p @ v[j]         start o = o * .. + p @ v[j - 1]
//                                   wait for s; p = f(s); wait for o
//                                 o = o * .. + p @ v[last]
//
// The last product, and the work on its sum, run one iteration late, so that
// f has no need of it. Two warpgroups also take turns at starting their
// products: one's f then runs beside the other's products, not beside its f.
// Each value is computed as it was, so results do not change.

#include "Rings.h"

#include "tilec/Dialect/Plan.h"

// What both sums and the left operand may take of a thread's registers.
enum { RegisterBudget = 200 };
// With fewer multiplications than this for each element of f, f is the limit,
// and waiting for a turn only delays it.
enum { LeastForTurns = 192 };

typedef struct {
  Arena *arena;
  MlirOperation loop;
  MlirOperation early, late; // The loop's last two products.
  intptr_t sum;              // Which of the carried values is the late one's.
  MlirValue ring;            // Of its right operand.
  MlirOperation wait;        // For that ring.
  MlirOperation conversion;  // That gives its left operand, or null.
  Map isLate;
  Values crossing; // What late ops take from the rest of their iteration.
} Stages;

static bool isLate(const Stages *s, MlirOperation op) {
  return mapGet(&s->isLate, op.ptr);
}

static void makeLate(Stages *s, MlirOperation op) {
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

// The sum must only pass through elementwise ops on its way round.
static bool followLateSum(Stages *s) {
  MlirValue result = resultOf(s->late);
  if (!sameOp(onlyUser(result), yieldOf(s->loop)))
    return false;
  s->sum = mlirOpOperandGetOperandNumber(mlirValueGetFirstUse(result));
  MlirValue sum = carriedBy(s->loop, s->sum);
  for (MlirOperation user; !sameOp(user = onlyUser(sum), s->late);
       sum = resultOf(user)) {
    if (!user.ptr || !sameOp(parentOf(user), s->loop) || !isElementwise(user) ||
        !isEffectFree(user) || mlirOperationGetNumResults(user) != 1)
      return false;
    makeLate(s, user);
  }
  makeLate(s, s->late);
  return sameValue(sum, operandOf(s->late, 2));
}

static bool hasOnlyLateUsers(const Stages *s, MlirOperation op) {
  FOR_EACH_USE (use, resultOf(op))
    if (!isLate(s, mlirOpOperandGetOwner(use)))
      return false;
  return true;
}

// These cost nothing, and less has to cross before them than after.
static bool followsUsers(const Stages *s, MlirOperation op) {
  OpKind kind = opKind(op);
  return (kind == OpBroadcast || kind == OpReshape || kind == OpSplat ||
          kind == OpConstant || kind == OpSlot) &&
         hasOnlyLateUsers(s, op);
}

static bool addCrossing(Stages *s, MlirValue value) {
  if (!isDefinedWithin(value, s->loop) || isLate(s, definingOp(value)) ||
      sameValue(value, carriedBy(s->loop, s->sum)))
    return true;
  FOR_EACH (known, s->crossing)
    if (sameValue(*known, value))
      return true;
  VEC_PUSH(s->arena, s->crossing, value);
  return !isShared(typeOf(value));
}

static bool findLateOps(Stages *s) {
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

static bool findStages(Stages *s) {
  Ops products = nestedOpsOfKind(s->arena, s->loop, OpMma);
  if (products.count < 2 || hasAttr(s->loop, "unsignedCmp") ||
      hasAttr(s->loop, AttrPrograms))
    return false;
  s->early = products.at[products.count - 2];
  s->late = products.at[products.count - 1];
  s->ring = ringOf(operandOf(s->late, 1));
  MlirType left = typeOf(operandOf(s->late, 0));
  if (!canRunAsync(s->loop, s->early) || !canRunAsync(s->loop, s->late) ||
      !isTile(left) || !switchAllows(s->late, "stagger", "stagger"))
    return false;
  if (wordsHeld(left) + wordsHeld(typeOf(resultOf(s->early))) +
          wordsHeld(typeOf(resultOf(s->late))) >
      RegisterBudget)
    return refuse(s->late, "stagger", "the registers cannot hold two sums");
  if (!followLateSum(s))
    return refuse(s->late, "stagger", "the loop reads its sum");
  return (s->ring.ptr && findLateOps(s)) ||
         refuse(s->late, "stagger",
                "its right operand has no producer's ring of its own");
}

// A barrier within a turn would wait for the warpgroup that waits for the turn.
// Only an operand that the threads write in each iteration needs one.
static bool canTakeTurns(const Stages *s) {
  for (int i = 0; i < 2; i++) {
    MlirValue operand = operandOf(s->early, i);
    if (isShared(typeOf(operand)) && isDefinedWithin(operand, s->loop) &&
        !ringOf(operand).ptr)
      return false;
  }
  return warpsOf(s->loop) == 2 * GroupWarps &&
         switchValue(s->loop, "turns",
                     liveProduct(s->early).k + liveProduct(s->late).n >=
                         LeastForTurns);
}

// Starts an iteration's map from the counter and the carried values.
static Map earlyMap(const Stages *s, MlirValue counter, Values carried) {
  Map map = {s->arena};
  mapValue(&map, mlirBlockGetArgument(blockOf(s->loop, 0), 0), counter);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(s->loop); i++)
    mapValue(&map, carriedBy(s->loop, i), carried.at[i]);
  return map;
}

static Map lateMap(const Stages *s, Values carried) {
  Map map = {s->arena};
  mapValue(&map, carriedBy(s->loop, s->sum), carried.at[s->sum]);
  for (intptr_t i = 0; i < s->crossing.count; i++)
    mapValue(&map, s->crossing.at[i],
             carried.at[mlirOperationGetNumResults(s->loop) + i]);
  return map;
}

// What the new loop carries: the old loop's values, and then those that cross.
static Values carriedOn(const Stages *s, const Map *early) {
  Values values = operandsOf(s->arena, yieldOf(s->loop));
  appendValues(s->arena, &values, s->crossing);
  FOR_EACH (value, values)
    *value = mappedValue(early, *value);
  return values;
}

// Clones one stage's ops, from `first` up to `end`.
static void cloneStage(const Stages *s, Builder *b, MlirOperation first,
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

static MlirValue buildWait(Builder *b, MlirValue sum, int64_t pending) {
  MlirValue done = buildValue(b, OpMmaWait, typeOf(sum), VALUES(sum));
  setIntAttr(definingOp(done), "pending", pending);
  return done;
}

// Ends an iteration's early stage. ptxas would move the wait for the late
// product up into f, but moves nothing across a ring's wait. A conversion comes
// last, to fill the registers that the late product has just read.
static void finishIteration(const Stages *s, Builder *b, Map *early,
                            MlirValue sum, bool isRunning) {
  buildClone(b, s->wait, early);
  if (isRunning) {
    sum = buildWait(b, sum, 0);
    buildEffect(b, OpRingRelease, VALUES(s->ring));
  }
  if (s->conversion.ptr)
    buildClone(b, s->conversion, early);
  mapValue(early, resultOf(s->late), sum);
}

static void buildBody(const Stages *s, Builder *b) {
  Values arguments = argumentsOf(s->arena, b->block);
  Values carried = sliceValues(arguments, 1, arguments.count - 1);
  assert(carried.at && "the loop carries the late sum");
  Map early = earlyMap(s, arguments.at[0], carried), late = lateMap(s, carried);
  MlirOperation first = firstOp(blockOf(s->loop, 0)), end = yieldOf(s->loop);
  bool takesTurns = canTakeTurns(s);

  cloneStage(s, b, first, s->early, false, &early);
  if (takesTurns)
    buildEffect(b, OpTurnWait, VALUES(s->ring));
  MlirValue earlySum = buildStart(b, s->early, &early);
  cloneStage(s, b, first, s->late, true, &late);
  MlirValue sum = buildStart(b, s->late, &late);
  if (takesTurns)
    buildEffect(b, OpTurnPass, VALUES(s->ring));

  mapValue(&early, resultOf(s->early), buildWait(b, earlySum, 1));
  cloneStage(s, b, nextOp(s->early), end, false, &early);
  finishIteration(s, b, &early, sum, true);
  buildEffect(b, OpYield, carriedOn(s, &early));
}

static Values buildStaggered(const Stages *s, Builder *b, Values initial) {
  MlirValue lower = operandOf(s->loop, 0), step = operandOf(s->loop, 2);
  MlirOperation first = firstOp(blockOf(s->loop, 0)), end = yieldOf(s->loop);
  Map map = earlyMap(s, lower, initial);
  cloneStage(s, b, first, end, false, &map);
  finishIteration(s, b, &map, initial.at[s->sum], false);

  MlirOperation loop =
      buildFor(b, buildBinary(b, OpAddI, lower, step), operandOf(s->loop, 1),
               step, carriedOn(s, &map));
  Builder body = builderAtEnd(blockOf(loop, 0), b->location);
  buildBody(s, &body);

  Values results = resultsOf(s->arena, loop);
  map = lateMap(s, results);
  cloneStage(s, b, first, end, true, &map);
  results.at[s->sum] = mappedValue(&map, resultOf(s->late));
  return sliceValues(results, 0, initial.count);
}

static void stagger(const Stages *s) {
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

bool staggerProducts(Pass *pass, MlirOperation kernel) {
  // Inner loops go first, as staggering a loop replaces all that it holds.
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  for (intptr_t i = loops.count - 1; i >= 0; i--) {
    Stages s = {pass->arena, loops.at[i], .isLate = {pass->arena}};
    if (findStages(&s))
      stagger(&s);
  }
  return true;
}
