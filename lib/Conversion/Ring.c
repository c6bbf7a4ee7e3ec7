// Ring.c: the counters and mbarriers behind a tile.ring.
//
// Each slot of a TMA ring has two mbarriers. `full` completes a phase when the
// slot's bytes have landed, and `empty` when every warp that reads it has let
// go. A thread keeps three cursors, for acquiring, waiting and releasing, each
// a slot and the parity of its lap. A cp.async ring needs only the cursors.
//
// A producer may also fill a TMA ring by cp.async. Each of its threads then
// arrives at `full` too, when its own copies have landed.

#include "Lowering.h"

#include "tilec/Dialect/Multicast.h"
#include "tilec/Dialect/Plan.h"

#include <string.h>

enum { Acquiring, Waiting, Releasing, CursorCount };
// A ring's Values: each cursor's slot and parity, and then these.
enum {
  FillingSlot = 2 * CursorCount,
  FillingBytes,
  TurnsTaken,
  Barriers,
  FieldTotal
};
enum { Full = 0, Empty = 8, BarrierPairBytes = 16 };

typedef struct {
  MlirValue slot, parity;
} Cursor;

static int64_t slotsOf(MlirValue ring) {
  return getIntAttr(definingOp(ring), "slots", 2);
}

static bool isTmaRing(MlirValue ring) {
  return stringAttrIs(definingOp(ring), "engine", "tma");
}

// How many blocks may write each slot, and so must hear of its release.
static Formula writersOf(Lowering *l, MlirValue ring) {
  FOR_EACH_USE (use, ring)
    if (hasAttr(mlirOpOperandGetOwner(use), AttrMulticast))
      return clusterBlocks(l->kernel);
  return launchNumber(l->kernel, 1);
}

// The threads that fill a TMA ring by cp.async, if any do.
static int copiersOf(MlirValue ring) {
  FOR_EACH_USE (use, ring) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpCopy && stringAttrIs(user, "engine", "async"))
      return producerWarpsOf(user) * WarpSize;
  }
  return 0;
}

bool startsCopies(const Lowering *l, const char *engine) {
  return !l->engine || !strcmp(l->engine, engine);
}

static Cursor advance(Lowering *l, MlirValue ring, int which) {
  Builder *b = &l->b;
  MlirValue *variables = lowered(l, ring).at + 2 * which;
  Cursor now = {readVariable(b, variables[0], l->i32),
                readVariable(b, variables[1], l->i32)};
  MlirValue next = buildBinaryInt(b, OpAddI, now.slot, 1);
  MlirValue wraps = buildCompare(b, CmpEq, next, buildI32(b, slotsOf(ring)));
  writeVariable(b, variables[0], buildSelect(b, wraps, buildI32(b, 0), next));
  writeVariable(
      b, variables[1],
      buildBinary(b, OpXorI, now.parity, buildResize(b, wraps, 32, false)));
  return now;
}

static MlirValue barrierOf(Lowering *l, MlirValue ring, MlirValue slot,
                           int which) {
  Builder *b = &l->b;
  return buildBinary(
      b, OpAddI, buildBinaryInt(b, OpMulI, slot, BarrierPairBytes),
      buildBinaryInt(b, OpAddI, lowered(l, ring).at[Barriers], which));
}

MlirValue fillingBarrier(Lowering *l, MlirValue ring) {
  return barrierOf(
      l, ring, readVariable(&l->b, lowered(l, ring).at[FillingSlot], l->i32),
      Full);
}

// The mbarrier hears of them all at once, when the slot is committed. Until
// then its phase cannot end, so bytes may land before they are expected.
void expectBytes(Lowering *l, MlirValue ring, MlirValue bytes) {
  MlirValue total = lowered(l, ring).at[FillingBytes];
  writeVariable(
      &l->b, total,
      buildBinary(&l->b, OpAddI, readVariable(&l->b, total, l->i32), bytes));
}

// Each warpgroup's turn has an mbarrier, after those of the slots.
static MlirValue turnBarrier(Lowering *l, MlirValue ring, MlirValue group) {
  return buildBinary(
      &l->b, OpAddI, barrierOf(l, ring, buildI32(&l->b, slotsOf(ring)), Full),
      buildBinaryInt(&l->b, OpMulI, group, BarrierPairBytes / 2));
}

Builder beginFiller(Lowering *l) {
  Builder *b = &l->b, outer = *b;
  if (l->role != RoleProducer) {
    beginWhen(l, buildCompare(b, CmpEq, l->warp, buildI32(b, 0)));
    beginWhen(l, buildElect(b));
  } else if (producerWarpsOf(l->kernel) && startsCopies(l, "async")) {
    if (l->warps > 1)
      beginWhen(l, isFirstProducerWarp(l));
    beginWhen(l, buildElect(b));
  }
  return outer;
}

static void buildPhaseWait(Lowering *l, MlirValue barrier, MlirValue parity) {
  buildPtx(&l->b,
           "{ .reg .pred done; again: "
           "mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
           "@!done bra again; }",
           VALUES(barrier, parity));
}

static void initializeBarriers(Lowering *l, MlirValue ring) {
  Builder *b = &l->b;
  Builder outer = beginWhen(l, isFirstThread(l));
  Formula writers = writersOf(l, ring);
  MlirValue fillers = buildI32(b, 1 + copiersOf(ring)),
            readers =
                buildBinaryInt(b, OpMulI, hostCount(l, writers), l->warps);
  for (int64_t slot = 0; slot < slotsOf(ring); slot++)
    for (int which = Full; which <= Empty; which += Empty)
      buildPtx(b, "mbarrier.init.shared::cta.b64 [$0], $1;",
               VALUES(barrierOf(l, ring, buildI32(b, slot), which),
                      which == Full ? fillers : readers));
  for (int group = 0; group < 2 && hasTurns(ring); group++)
    buildPtx(b, "mbarrier.init.shared::cta.b64 [$0], $1;",
             VALUES(turnBarrier(l, ring, buildI32(b, group)),
                    buildI32(b, GroupWarps)));
  buildPtx(b, "fence.mbarrier_init.release.cluster;", NO_VALUES);
  endWhen(l, outer);
  buildBarrier(l);
  if (!formulaIs(writers, 1))
    meetSharers(l);
}

void lowerRing(Lowering *l, MlirOperation op) {
  Values fields = allocValues(l->arena, FieldTotal);
  for (int i = 0; i < Barriers; i++) {
    fields.at[i] = buildVariable(&l->entry, buildI32(&l->entry, 0));
    // Waiting on a fresh mbarrier's odd phase passes: every slot starts empty.
    writeVariable(&l->b, fields.at[i], buildI32(&l->b, i == 2 * Acquiring + 1));
  }
  fields.at[Barriers] = scratchAddress(l, op);
  setLowered(l, resultOf(op), fields);
  if (isTmaRing(resultOf(op)))
    initializeBarriers(l, resultOf(op));
}

static MlirValue acquire(Lowering *l, MlirValue ring) {
  Cursor cursor = advance(l, ring, Acquiring);
  if (!isTmaRing(ring) || !((copiersOf(ring) && startsCopies(l, "async")) ||
                            startsCopies(l, "tma")))
    return cursor.slot;
  writeVariable(&l->b, lowered(l, ring).at[FillingSlot], cursor.slot);
  writeVariable(&l->b, lowered(l, ring).at[FillingBytes], buildI32(&l->b, 0));
  Builder outer = copiersOf(ring) ? l->b : beginFiller(l);
  buildPhaseWait(l, barrierOf(l, ring, cursor.slot, Empty), cursor.parity);
  endWhen(l, outer);
  return cursor.slot;
}

void lowerRingCommit(Lowering *l, MlirOperation op) {
  MlirValue ring = operandOf(op, 0);
  if (!isTmaRing(ring)) {
    buildOp(&l->b, "nvvm.cp.async.commit.group", NO_VALUES, NULL, 0, 0);
    return;
  }
  if (copiersOf(ring) && startsCopies(l, "async"))
    buildPtx(&l->b, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];",
             VALUES(fillingBarrier(l, ring)));
  if (!startsCopies(l, "tma"))
    return;
  Builder outer = beginFiller(l);
  buildPtx(
      &l->b, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
      VALUES(fillingBarrier(l, ring),
             readVariable(&l->b, lowered(l, ring).at[FillingBytes], l->i32)));
  endWhen(l, outer);
}

static bool mayFill(MlirValue ring, const char *engine, MlirValue buffer) {
  buffer = allocationOf(buffer);
  FOR_EACH_USE (use, ring) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpCopy && stringAttrIs(user, "engine", engine) &&
        sameValue(allocationOf(accessOf(user).buffer), buffer))
      return true;
  }
  return definingKind(buffer) != OpAlloc;
}

// Whether what the engine copies is read through the other proxy. TMA and wgmma
// use the async proxy; cp.async and the threads' reads use the generic one.
static bool crossesProxies(Lowering *l, MlirValue ring, const char *engine) {
  bool isTma = !strcmp(engine, "tma");
  Ops ops = nestedOps(l->arena, l->kernel);
  FOR_EACH (op, ops) {
    bool isMma = opKind(*op) == OpMma;
    int buffers = isMma ? 2 : opKind(*op) == OpReadShared;
    if (isTma == (isMma && planOf(*op).unit == UnitWgmma))
      continue;
    for (int i = 0; i < buffers; i++)
      if (isShared(typeOf(operandOf(*op, i))) &&
          mayFill(ring, engine, operandOf(*op, i)))
        return true;
  }
  return false;
}

static MlirValue await(Lowering *l, MlirValue ring) {
  Cursor cursor = advance(l, ring, Waiting);
  if (isTmaRing(ring)) {
    buildPhaseWait(l, barrierOf(l, ring, cursor.slot, Full), cursor.parity);
    if (copiersOf(ring) && crossesProxies(l, ring, "async"))
      buildProxyFence(&l->b);
    return cursor.slot;
  }
  buildPtx(
      &l->b,
      arenaFormat(l->arena, "cp.async.wait_group %d;", (int)slotsOf(ring) - 2),
      NO_VALUES);
  fenceForWgmma(l);
  buildBarrier(l);
  return cursor.slot;
}

// Lane i of each warp arrives for it in block i of the first `blocks`.
static void buildWarpArrival(Lowering *l, MlirValue barrier, Formula blocks) {
  Builder *b = &l->b;
  MlirValue lane = buildBinaryInt(b, OpAndI, l->thread, WarpSize - 1);
  bool isAlone = formulaIs(blocks, 1);
  MlirValue local = hostCount(l, isAlone ? blocks : equals(blocks, 1));
  buildWarpSync(b);
  buildPtx(b, "@$0 mbarrier.arrive.shared::cta.b64 _, [$1];",
           VALUES(buildCompare(b, CmpUlt, lane, local), barrier));
  if (isAlone)
    return;
  MlirValue remote = hostCount(l, ifElse(above(blocks, 1), blocks, 0));
  buildPtx(b,
           "{ .reg .b32 remote; @$0 mapa.shared::cluster.u32 remote, $1, $2; "
           "@$0 mbarrier.arrive.shared::cluster.b64 _, [remote]; }",
           VALUES(buildCompare(b, CmpUlt, lane, remote), barrier, lane));
}

// The arrival does not wait for the warp's loads, and on a busy multiprocessor
// the next copy can overtake them.
void lowerRingRelease(Lowering *l, MlirOperation op) {
  MlirValue ring = operandOf(op, 0);
  if (crossesProxies(l, ring, "tma"))
    buildProxyFence(&l->b);
  buildWarpArrival(l,
                   barrierOf(l, ring, advance(l, ring, Releasing).slot, Empty),
                   writersOf(l, ring));
}

void lowerRingSkip(Lowering *l, MlirOperation op) {
  MlirValue ring = operandOf(op, 0);
  MlirValue count = loweredScalar(l, operandOf(op, 1));
  Builder *b = &l->b;
  int64_t slots = slotsOf(ring);
  count =
      buildResize(b, buildBinaryInt(b, OpRemUI, count, 2 * slots), 32, false);
  for (int which = Waiting; which <= Releasing; which++) {
    MlirValue *variables = lowered(l, ring).at + 2 * which;
    MlirValue place =
        buildBinary(b, OpAddI, readVariable(b, variables[0], l->i32), count);
    MlirValue laps =
        buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpDivUI, place, slots), 1);
    writeVariable(b, variables[0], buildBinaryInt(b, OpRemUI, place, slots));
    writeVariable(
        b, variables[1],
        buildBinary(b, OpXorI, readVariable(b, variables[1], l->i32), laps));
  }
}

static MlirValue buildGroupId(Lowering *l) {
  return buildBinaryInt(&l->b, OpDivUI, l->warp, GroupWarps);
}

void lowerTurnWait(Lowering *l, MlirOperation op) {
  MlirValue ring = operandOf(op, 0);
  Builder *b = &l->b;
  MlirValue group = buildGroupId(l), turns = lowered(l, ring).at[TurnsTaken];
  MlirValue taken =
      buildBinaryInt(b, OpAddI, readVariable(b, turns, l->i32), 1);
  writeVariable(b, turns, taken);
  buildPhaseWait(
      l, turnBarrier(l, ring, group),
      buildBinaryInt(b, OpAndI, buildBinary(b, OpAddI, taken, group), 1));
}

void lowerTurnPass(Lowering *l, MlirOperation op) {
  MlirValue ring = operandOf(op, 0);
  buildWarpArrival(
      l,
      turnBarrier(l, ring, buildBinaryInt(&l->b, OpXorI, buildGroupId(l), 1)),
      launchNumber(op, 1));
}

void lowerRingAcquire(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op), acquire(l, operandOf(op, 0)));
}

void lowerRingWait(Lowering *l, MlirOperation op) {
  setLoweredScalar(l, resultOf(op), await(l, operandOf(op, 0)));
}
