// Interleave.c: run the wgmmas of one iteration beside the threads' work.
//
//   for m:                         for m:
//     s = k @ q; p = f(s)            start s = k @ q; start d = v @ g
//     dv += p @ g            ->      wait for s; p = f(s)
//     d = v @ g                      start dv += p @ g
//     dk += h(p, d) @ q              wait for d; start dk += h(p, d) @ q
//                                    wait for dv and dk
//
// This is list scheduling, for loops such as a backward pass's, which have more
// MMAs than --tile-stagger handles. The threads' ops keep their order. Each MMA
// moves to where a timeline of the iteration is shortest, if the registers
// allow, and is waited for only when something needs it. Results do not change.

#include "Budget.h"
#include "Timeline.h"

#include "tilec/Dialect/Plan.h"

// The search takes time in the square of the ops.
enum { MostSteps = 300 };

static bool canInterleave(Arena *arena, MlirOperation loop) {
  Ops ops = nestedOps(arena, loop);
  intptr_t mmas = 0, steps = 0;
  FOR_EACH (op, ops) {
    bool isDirect = sameOp(parentOf(*op), loop);
    OpKind kind = opKind(*op);
    steps += isDirect;
    mmas += kind == OpMma;
    if (kind == OpMma && (!isDirect || planOf(*op).unit != UnitWgmma ||
                          addsInSteps(*op) || hasAttr(*op, "async")))
      return false;
    // A loop that starts its own copies must free each slot on time.
    if (kind == OpCopy || hasTrait(kind, TraitLoops) ||
        (!isDirect && takesBuffer(*op)))
      return false;
  }
  return mmas > 1 && mmas <= MostTimedMmas && steps <= MostSteps;
}

static void moveStep(Order order, intptr_t from, intptr_t to) {
  Step *step = order.at[from];
  for (intptr_t way = to > from ? 1 : -1; from != to; from += way)
    order.at[from] = order.at[from + way];
  order.at[to] = step;
}

typedef struct {
  intptr_t from, to;
  Timing timing;
} Move;

// Tries the MMA in every place that its dependences allow.
static void tryMoves(Body *body, const Step *mma, int64_t registers,
                     Move *best) {
  Order order = body->order;
  intptr_t place = 0;
  while (order.at[place] != mma)
    place++;
  intptr_t at = place;
  while (at && !mustPrecede(order.at[at - 1], mma))
    at--;
  moveStep(order, place, at);
  for (;; at++) {
    Timing timing = timeBody(body, NULL);
    if (timing.clocks < best->timing.clocks && timing.registers <= registers)
      *best = (Move){place, at, timing};
    if (mustPrecede(mma, order.at[at + 1]))
      break;
    moveStep(order, at, at + 1);
  }
  moveStep(order, at, place);
}

// Makes the one move that gains most, for as long as any gains.
static Timing improve(Body *body, Timing timing, int64_t registers) {
  for (intptr_t moves = 0; moves < 2 * body->mmas.count; moves++) {
    Move best = {.timing = timing};
    FOR_EACH (mma, body->mmas)
      tryMoves(body, *mma, registers, &best);
    if (best.from == best.to)
      break;
    moveStep(body->order, best.from, best.to);
    timing = best.timing;
  }
  return timing;
}

// While a wgmma reads both its operands from shared memory, a thread's read
// waits long, and holds up the MMAs behind it. So scales and the like are read
// before the first, as far as the registers allow.
static void readEarly(Body *body, int64_t registers) {
  Order order = body->order;
  intptr_t first = 0;
  while (opKind(opOfStep(order.at[first])) != OpMma)
    first++;
  for (intptr_t at = first; at < order.count; at++) {
    Step *step = order.at[at];
    bool isFree = opKind(opOfStep(step)) == OpReadShared;
    for (intptr_t i = first; i < at; i++)
      isFree &= !mustPrecede(order.at[i], step);
    if (!isFree)
      continue;
    moveStep(order, at, first);
    holdResult(step, true);
    if (timeBody(body, NULL).registers <= registers) {
      first++;
    } else {
      holdResult(step, false);
      moveStep(order, first, at);
    }
  }
}

// Puts the ops in the order of the timeline's events.
static void rebuild(Arena *arena, MlirOperation loop, Events events) {
  MlirOperation yield = mlirBlockGetTerminator(blockOf(loop, 0));
  Builder b = builderBefore(yield);
  FOR_EACH (event, events) {
    if (!event->op.ptr) {
      setIntAttr(buildPassThrough(&b, arena, OpMmaWait, event->awaited),
                 "pending", event->pending);
      continue;
    }
    if (!sameOp(event->op, yield))
      mlirOperationMoveBefore(event->op, yield);
    if (opKind(event->op) == OpMma) {
      setUnitAttr(event->op, "async");
      grant(event->op, "overlap");
    }
  }
}

// Finding a slot costs nothing, and would only be in the way of moves.
static void hoistSlots(MlirOperation loop) {
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpSlot && definingKind(operandOf(op, 1)) == OpRingWait &&
        isDefinedWithin(operandOf(op, 1), loop))
      mlirOperationMoveAfter(op, definingOp(operandOf(op, 1)));
}

static void interleave(Arena *arena, MlirOperation loop) {
  hoistSlots(loop);
  enum { SpareRegisters = 24, LeastGainPercent = 5 };
  Body body = readBody(arena, loop);
  int64_t registers = consumerRegisters(kernelOf(loop)) - SpareRegisters;
  Timing best = timeBody(&body, NULL);
  if (best.registers > registers) {
    refuse(loop, "interleaving", "its tiles fill the registers already");
    return;
  }
  best = improve(&body, best, registers);
  if (100 * best.clocks > (100 - LeastGainPercent) * best.serialClocks)
    return;
  readEarly(&body, registers);
  Events events = {0};
  timeBody(&body, &events);
  rebuild(arena, loop, events);
  remark(loop, "its MMAs are interleaved with the work between them");
}

bool interleaveMmas(Pass *pass, MlirOperation kernel) {
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  FOR_EACH (loop, loops)
    if (canInterleave(pass->arena, *loop) &&
        switchAllows(*loop, "interleaving", "interleave"))
      interleave(pass->arena, *loop);
  return true;
}
