#include "Timeline.h"
#include "Rings.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

struct Step {
  MlirOperation op;
  bool isMma;
  Order inputs;  // That give its operands.
  Order after;   // Those, and the others that must be complete first.
  Step *chained; // The MMA that alone goes on with this one's accumulator.
  int64_t clocks, words, users;
  int64_t carriedWords; // Of the carried tiles that it is the last to use.
  // While a timeline is worked out:
  int64_t end, usersLeft;
  bool hasStarted, isComplete;
};

//===--- Dependences ------------------------------------------------------===//

bool takesBuffer(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isShared(typeOf(operandOf(op, i))))
      return true;
  return false;
}

static bool holds(Order order, const Step *step) {
  FOR_EACH (each, order)
    if (*each == step)
      return true;
  return false;
}

MlirOperation opOfStep(const Step *step) { return step->op; }

void holdResult(Step *read, bool isHeld) {
  MlirType type = typeOf(resultOf(read->op));
  read->words = isHeld && isTile(type) ? wordsHeld(type) : 0;
}

bool mustPrecede(const Step *earlier, const Step *later) {
  return opKind(later->op) == OpYield || holds(later->after, earlier);
}

static bool readsBuffers(MlirOperation op) {
  return opKind(op) == OpMma || opKind(op) == OpReadShared;
}

// Whether `other` overwrites or frees a buffer that `reader` reads.
static bool disturbs(MlirOperation other, MlirOperation reader) {
  for (intptr_t i = 0;
       readsBuffers(reader) && i < mlirOperationGetNumOperands(reader); i++) {
    MlirValue buffer = operandOf(reader, i);
    if (!isShared(typeOf(buffer)))
      continue;
    if (opKind(other) == OpRingRelease
            ? sameValue(ringOf(buffer), operandOf(other, 0))
            : opKind(other) == OpWriteShared &&
                  sameValue(allocationOf(operandOf(other, 1)),
                            allocationOf(buffer)))
      return true;
  }
  return false;
}

static bool staysInOrder(MlirOperation earlier, MlirOperation later) {
  if (opKind(later) == OpRingRelease && mlirOperationGetNumOperands(earlier) &&
      sameValue(operandOf(earlier, 0), operandOf(later, 0)))
    return true;
  return disturbs(later, earlier) ||
         (opKind(earlier) == OpWriteShared && disturbs(earlier, later));
}

static int64_t wordsOf(MlirValue value) {
  MlirType type = typeOf(value);
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  // These repeat other registers, or are read just as they are needed.
  if (!isTile(type) || kind == OpSplat || kind == OpBroadcast ||
      kind == OpArange || kind == OpReadShared || elementBits(type) == 1)
    return 0;
  return isShapeOp(kind) ? wordsOf(operandOf(op, 0)) : wordsHeld(type);
}

// A rough measure, which need only tell long stretches of work from short.
static int64_t clocksOf(MlirOperation op) {
  enum { PerMovedElement = 4, PerFunction = 8, ForMemory = 100 };
  OpKind kind = opKind(op);
  if (kind == OpMma) {
    Matmul matmul = liveMatmul(op);
    return matmul.m * matmul.n * matmul.k * elementBytes(matmul.element) /
           targetOf(op)->costs->wgmmaRate;
  }
  bool moves = isAccess(kind) || kind == OpWriteShared ||
               (kind != OpAlloc && scratchOf(op).bytes);
  if (!moves && !isElementwise(op) && kind != OpReduce)
    return 0;
  MlirType type = isAccess(kind) ? accessOf(op).type
                  : kind == OpWriteShared || kind == OpReduce
                      ? typeOf(operandOf(op, 0))
                      : typeOf(resultOf(op));
  // A scheduler issues for one warp of each warpgroup.
  int64_t issues = ceilDiv(elementCount(shapeOf(type)), GroupWarps * WarpSize);
  if (moves)
    return ForMemory + PerMovedElement * issues;
  bool isFunction = kind == OpExp || kind == OpExp2 || kind == OpTanh;
  return isFunction ? PerFunction * issues : issues;
}

typedef struct {
  Body *body;
  MlirOperation loop;
  Map steps;     // From an op.
  Map lastUsers; // From a tile that is carried, or comes from outside.
} Reader;

static void addInputs(Reader *r, Step *step, MlirOperation user) {
  Arena *arena = r->body->arena;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(user); i++) {
    MlirValue value = operandOf(user, i);
    MlirOperation source = definingOp(value);
    Step *input = source.ptr ? mapGet(&r->steps, source.ptr) : NULL;
    if (input && !holds(step->inputs, input)) {
      VEC_PUSH(arena, step->inputs, input);
      VEC_PUSH(arena, step->after, input);
      input->users++;
    } else if (!input && !isDefinedWithin(value, step->op)) {
      if (!isDefinedWithin(value, r->loop) && !mapGet(&r->lastUsers, value.ptr))
        r->body->fixedRegisters += wordsOf(value);
      mapSet(&r->lastUsers, value.ptr, step);
    }
  }
}

static void addStep(Reader *r, MlirOperation op) {
  Body *body = r->body;
  Arena *arena = body->arena;
  Step *step = ARENA_NEW(arena, Step);
  *step = (Step){op, opKind(op) == OpMma, .clocks = clocksOf(op)};
  Values results = resultsOf(arena, op);
  FOR_EACH (result, results)
    step->words += wordsOf(*result);
  Ops users = nestedOps(arena, op);
  VEC_PUSH(arena, users, op);
  FOR_EACH (user, users)
    addInputs(r, step, *user);
  FOR_EACH (earlier, body->all)
    if (staysInOrder((*earlier)->op, op))
      VEC_PUSH(arena, step->after, *earlier);
  FOR_EACH (input, step->inputs)
    if (step->isMma && (*input)->isMma &&
        onlyUser(resultOf((*input)->op)).ptr &&
        sameValue(resultOf((*input)->op), operandOf(op, 2)))
      (*input)->chained = step;
  mapSet(&r->steps, op.ptr, step);
  VEC_PUSH(arena, body->all, step);
  if (step->isMma)
    VEC_PUSH(arena, body->mmas, step);
  if (opKind(op) == OpRingRelease)
    VEC_PUSH(arena, body->releases, step);
  else
    VEC_PUSH(arena, body->order, step);
}

Body readBody(Arena *arena, MlirOperation loop) {
  Body body = {arena};
  Reader r = {&body, loop, {arena}, {arena}};
  FOR_EACH_OP (op, blockOf(loop, 0))
    addStep(&r, op);
  Values carried = argumentsOf(arena, blockOf(loop, 0));
  FOR_EACH (tile, carried) {
    Step *last = mapGet(&r.lastUsers, tile->ptr);
    if (last) {
      last->carriedWords += wordsOf(*tile);
      body.carriedRegisters += wordsOf(*tile);
    }
  }
  return body;
}

//===--- Time and registers -----------------------------------------------===//

// From an MMA's last multiplication until the threads go on.
enum { WaitClocks = 64 };

typedef struct {
  Body *body;
  Events *events;
  Timing timing;
  int64_t tensorClock, registers;
  Step *started[MostTimedMmas];
  intptr_t startedCount;
} Timeline;

static void record(Timeline *t, Event event) {
  if (t->events)
    VEC_PUSH(t->body->arena, *t->events, event);
}

static void dropInput(Timeline *t, Step *input) {
  if (!--input->usersLeft)
    t->registers -= input->words;
}

static bool givesAccumulator(const Step *input, const Step *mma) {
  return sameOp(definingOp(operandOf(mma->op, 2)), input->op);
}

// The last started MMA that goes on with this one's accumulator.
static Step *endOfChain(Step *mma) {
  while (mma->chained && mma->chained->hasStarted)
    mma = mma->chained;
  return mma;
}

static void complete(Timeline *t, Step *mma, Values *awaited) {
  mma->isComplete = true;
  FOR_EACH (input, mma->inputs)
    if (!givesAccumulator(*input, mma))
      dropInput(t, *input);
  if (t->events && endOfChain(mma) == mma)
    VEC_PUSH(t->body->arena, *awaited, resultOf(mma->op));
}

// MMAs end in the order in which they start.
static void waitFor(Timeline *t, Step *mma) {
  mma = endOfChain(mma);
  Event wait = {0};
  for (intptr_t i = 0; i < t->startedCount; i++) {
    Step *other = t->started[i];
    wait.pending += other->end > mma->end;
    if (!other->isComplete && endOfChain(other)->end <= mma->end)
      complete(t, other, &wait.awaited);
  }
  t->timing.clocks = maxInt(t->timing.clocks, mma->end + WaitClocks);
  record(t, wait);
}

static void releaseSlots(Timeline *t) {
  FOR_EACH (release, t->body->releases) {
    bool isDue = !(*release)->isComplete;
    FOR_EACH (earlier, (*release)->after)
      isDue &= (*earlier)->isComplete;
    if (isDue) {
      (*release)->isComplete = true;
      record(t, (Event){(*release)->op});
    }
  }
}

// Waits once, for the last of the running MMAs that the step needs.
static void waitForNeeds(Timeline *t, const Step *step) {
  Step *last = NULL;
  for (intptr_t i = 0; i < t->startedCount; i++) {
    Step *mma = t->started[i];
    if (!mma->isComplete && mma->chained != step && mustPrecede(mma, step) &&
        (!last || endOfChain(mma)->end > last->end))
      last = endOfChain(mma);
  }
  if (last)
    waitFor(t, last);
}

static void run(Timeline *t, Step *step) {
  waitForNeeds(t, step);
  releaseSlots(t);
  record(t, (Event){step->op});
  step->hasStarted = true;
  step->isComplete = !step->isMma;
  t->timing.serialClocks += step->clocks + step->isMma * WaitClocks;
  if (step->isMma) {
    t->tensorClock = maxInt(t->tensorClock, t->timing.clocks);
    step->end = t->tensorClock += maxInt(step->clocks, 1);
    t->started[t->startedCount++] = step;
  } else {
    t->timing.clocks += step->clocks;
  }
  // A running MMA holds its left operand.
  FOR_EACH (input, step->inputs)
    if (!step->isMma || givesAccumulator(*input, step))
      dropInput(t, *input);
  t->registers += (step->users ? step->words : 0) - step->carriedWords;
  t->timing.registers = maxInt(t->timing.registers, t->registers);
}

Timing timeBody(Body *body, Events *events) {
  Timeline t = {body, events,
                .registers = body->fixedRegisters + body->carriedRegisters};
  FOR_EACH (step, body->all) {
    (*step)->usersLeft = (*step)->users;
    (*step)->hasStarted = (*step)->isComplete = false;
  }
  FOR_EACH (step, body->order)
    run(&t, *step);
  return t.timing;
}
