// SplitKReduce.c: adding up split-K's partial accumulators.
//
// Every block holds them in the same layout, so a thread only ever deals with
// what the threads of its own number have left. They leave it in vectors of 16
// bytes, with those of neighbouring threads side by side. The order of the
// additions never depends on which block comes first.

#include "SplitKReduce.h"

#include <inttypes.h>
#include <string.h>

enum { VectorWords = SumVectorBytes / 4 };

// From one of a thread's vectors to its next.
static int64_t vectorStride(Lowering *l) {
  return (int64_t)l->warps * WarpSize * SumVectorBytes;
}

static Values packVector(Lowering *l, Values registers) {
  Values words = packWords(&l->b, l->arena, registers);
  while (words.count < VectorWords)
    VEC_PUSH(l->arena, words, buildI32(&l->b, 0));
  return words;
}

static void addVector(Lowering *l, Values registers, Values words) {
  MlirType type = typeOf(registers.at[0]);
  Values addends = unpackWords(&l->b, l->arena, words, type);
  for (intptr_t i = 0; i < registers.count; i++)
    registers.at[i] = buildBinary(&l->b, isFloat(type) ? OpAddF : OpAddI,
                                  registers.at[i], addends.at[i]);
}

static void loadInto(Lowering *l, Values registers, Values words) {
  Values loaded = unpackWords(&l->b, l->arena, words, typeOf(registers.at[0]));
  memcpy(registers.at, loaded.at, registers.count * sizeof *loaded.at);
}

// Gives zeros where the guard, which may be null, is false.
static Values loadVector(Lowering *l, const char *space, MlirValue address,
                         int64_t offset, MlirValue guard) {
  Asm load = {l->arena};
  const char *outputs = guard.ptr
                            ? asmUpdates(&load, zeros(l, l->i32, VectorWords))
                            : asmOutputs(&load, l->i32, VectorWords);
  const char *source = asmInput(&load, address);
  return buildAsm(&l->b, &load, "%sld.%s.v4.b32 %s, [%s+%" PRId64 "];",
                  asmGuard(&load, guard), space, outputs, source, offset);
}

static void storeVector(Lowering *l, const char *space, MlirValue address,
                        int64_t offset, Values words) {
  Asm store = {l->arena};
  const char *target = asmInput(&store, address);
  buildAsm(&l->b, &store, "st.%s.v4.b32 [%s+%" PRId64 "], %s;", space, target,
           offset, asmInputs(&store, words));
}

// Runs of registers, which alias those of the op's results, if it has any.
typedef VEC(Values) Vectors;

// The op's accumulators, cut into vectors. A total starts as the block's own
// part, or else as zero.
static Vectors vectorsOf(Lowering *l, MlirOperation op) {
  Vectors vectors = {0};
  PartialSum sum;
  for (intptr_t i = 0; (sum = partialSumOf(op, i)).type.ptr; i++) {
    Layout layout = layoutOf(sum.type);
    Values registers = sum.part.ptr
                           ? lowered(l, sum.part)
                           : zeros(l, sum.type, registerCount(&layout));
    if (sum.total.ptr) {
      setLowered(l, sum.total, registers);
      registers = lowered(l, sum.total);
    }
    for (int reg = 0; reg < registers.count; reg += sum.vectorLength)
      if (isLiveVector(&sum, reg))
        VEC_PUSH(l->arena, vectors,
                 sliceValues(registers, reg, sum.vectorLength));
  }
  return vectors;
}

// The end of the run of vectors whose elements have the type of this one's.
static intptr_t endOfType(Vectors vectors, intptr_t first) {
  intptr_t end = first;
  while (end < vectors.count && mlirTypeEqual(typeOf(vectors.at[end].at[0]),
                                              typeOf(vectors.at[first].at[0])))
    end++;
  return end;
}

//===--- In a cluster's shared memory -------------------------------------===//

// The blocks take the warps in turn. Each warp sends its part to the block that
// has it, and there adds up the others' and goes on. So every block receives an
// equal share, and no thread waits for a trip to another block. An mbarrier
// counts the bytes in, since a cluster's barrier would need a slow fence.

enum { WarpVectorBytes = WarpSize * SumVectorBytes };

static MlirValue inBlock(Lowering *l, MlirValue address, MlirValue rank) {
  return buildPurePtx(&l->b, l->i32, VALUES(address, rank),
                      "mapa.shared::cluster.u32 $0, $1, $2;");
}

// Where a warp's parts meet.
typedef struct {
  Formula ways;
  MlirValue owner, senders; // A block's rank, and how many others there are.
  MlirValue address;        // Of this thread's first vector in the first part.
  int64_t partBytes;
} Inbox;

// A reciprocal of so few bits is exact for numbers of warps and of blocks.
static MlirValue overWays(Lowering *l, MlirValue count, Formula ways) {
  enum { Bits = 10 };
  return buildBinaryInt(
      &l->b, OpShrUI,
      buildBinary(&l->b, OpMulI, count, hostCount(l, cdiv(1 << Bits, ways))),
      Bits);
}

static Inbox inboxOf(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Formula ways = hasAttr(l->kernel, AttrSplitK)
                     ? getFormulaAttr(l->kernel, AttrSplitK)
                     : launchNumber(op, clusterOf(op));
  MlirValue turn = overWays(l, l->warp, ways);
  Inbox inbox = {ways,
                 buildBinary(b, OpSubI, l->warp,
                             buildBinary(b, OpMulI, turn, hostCount(l, ways))),
                 hostCount(l, minus(ways, 1)),
                 .partBytes = partialSumBytes(op) / l->warps};
  MlirValue lane = buildBinaryInt(b, OpAndI, l->thread, WarpSize - 1);
  MlirValue offset = buildBinary(
      b, OpAddI, buildBinaryInt(b, OpMulI, lane, SumVectorBytes),
      buildBinaryInt(b, OpMulI, buildBinary(b, OpMulI, turn, inbox.senders),
                     inbox.partBytes));
  inbox.address = buildBinary(
      b, OpAddI, buildBinaryInt(b, OpAddI, scratchAddress(l, op), InboxOffset),
      offset);
  return inbox;
}

static MlirValue partAt(Lowering *l, const Inbox *inbox, MlirValue number) {
  return buildBinary(&l->b, OpAddI, inbox->address,
                     buildBinaryInt(&l->b, OpMulI, number, inbox->partBytes));
}

static void meetWithoutFence(Lowering *l) {
  buildPtx(&l->b, "barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
           NO_VALUES);
}

// The inbox may lie over buffers that the loop reads, so it opens only when all
// of the block's warps have left that.
static void openInbox(Lowering *l, MlirOperation op, const Inbox *inbox,
                      MlirValue rank) {
  Builder *b = &l->b;
  buildBarrier(l);
  Builder outer = beginWhen(l, isFirstThread(l));
  MlirValue owned = overWays(
      l,
      buildBinary(b, OpSubI,
                  buildBinaryInt(b, OpAddI, inbox->senders, l->warps), rank),
      inbox->ways);
  buildPtx(b,
           "mbarrier.init.shared::cta.b64 [$0], 1; "
           "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1; "
           "fence.mbarrier_init.release.cluster;",
           VALUES(scratchAddress(l, op),
                  buildBinaryInt(b, OpMulI,
                                 buildBinary(b, OpMulI, owned, inbox->senders),
                                 inbox->partBytes)));
  endWhen(l, outer);
  meetWithoutFence(l);
}

static void sendPart(Lowering *l, MlirOperation op, const Inbox *inbox,
                     Vectors vectors, MlirValue rank) {
  Builder *b = &l->b;
  Builder outer = beginWhen(l, buildCompare(b, CmpNe, rank, inbox->owner));
  MlirValue number = buildBinary(
      b, OpSubI, rank,
      buildResize(b, buildCompare(b, CmpUgt, rank, inbox->owner), 32, false));
  MlirValue target = inBlock(l, partAt(l, inbox, number), inbox->owner),
            barrier = inBlock(l, scratchAddress(l, op), inbox->owner);
  for (intptr_t i = 0; i < vectors.count; i++) {
    Asm send = {l->arena};
    asmInputs(&send, VALUES(target, barrier));
    buildAsm(b, &send,
             "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
             "[$0+%d], %s, [$1];",
             (int)i * WarpVectorBytes,
             asmInputs(&send, packVector(l, vectors.at[i])));
  }
  endWhen(l, outer);
}

// Adds the inbox's first `count` parts to the vectors.
static void addParts(Lowering *l, const Inbox *inbox, Vectors vectors,
                     MlirValue count) {
  Builder outer = l->b, *b = &l->b;
  Values sums = {0};
  FOR_EACH (vector, vectors)
    appendValues(l->arena, &sums, *vector);
  MlirOperation loop = buildFor(b, buildI32(b, 0), count, buildI32(b, 1), sums);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  Values arguments = argumentsOf(l->arena, b->block);
  MlirValue source = partAt(l, inbox, arguments.at[0]);
  sums = sliceValues(arguments, 1, sums.count);
  for (intptr_t i = 0, reg = 0; i < vectors.count; reg += vectors.at[i++].count)
    addVector(l, sliceValues(sums, reg, vectors.at[i].count),
              buildSharedLoad(b, l->arena, source, i * WarpVectorBytes,
                              SumVectorBytes));
  buildEffect(b, OpYield, sums);
  l->b = outer;
  intptr_t next = 0;
  FOR_EACH (vector, vectors)
    FOR_EACH (value, *vector)
      *value = mlirOperationGetResult(loop, next++);
}

// The first block's warps fetch their totals from the blocks that have them.
static void gatherTotals(Lowering *l, const Inbox *inbox, Vectors vectors,
                         MlirValue isOwner, MlirValue isFirst) {
  Builder outer = beginWhen(l, isOwner);
  for (intptr_t i = 0; i < vectors.count; i++)
    buildSharedStore(&l->b, inbox->address, i * WarpVectorBytes,
                     packVector(l, vectors.at[i]));
  endWhen(l, outer);
  buildClusterBarrier(l);
  MlirValue source = inBlock(l, inbox->address, inbox->owner);
  for (intptr_t i = 0; i < vectors.count; i++)
    loadInto(
        l, vectors.at[i],
        loadVector(l, "shared::cluster", source, i * WarpVectorBytes, isFirst));
  // No block may exit until it has been read.
  buildClusterBarrier(l);
}

void lowerSplitKReduce(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Vectors vectors = vectorsOf(l, op);
  MlirValue holds = mlirOperationGetResult(op, 0);
  if (clusterOf(op) == 1) {
    setLoweredScalar(l, holds, buildBool(b, true));
    return;
  }
  Inbox inbox = inboxOf(l, op);
  MlirValue rank = buildSpecialRegister(b, "cluster.ctarank");
  MlirValue isOwner = buildCompare(b, CmpEq, rank, inbox.owner);
  openInbox(l, op, &inbox, rank);
  sendPart(l, op, &inbox, vectors, rank);
  Builder outer = beginWhen(l, isOwner);
  buildPtx(b,
           "{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.cluster."
           "shared::cta.b64 done, [$0], 0; @!done bra again; }",
           VALUES(scratchAddress(l, op)));
  endWhen(l, outer);
  addParts(l, &inbox, vectors,
           buildSelect(b, isOwner, inbox.senders, buildI32(b, 0)));
  if (!warpsMeetAfter(op)) {
    setLoweredScalar(l, holds, isOwner);
    return;
  }
  MlirValue isFirst = buildCompare(b, CmpEq, rank, buildI32(b, 0));
  gatherTotals(l, &inbox, vectors, isOwner, isFirst);
  setLoweredScalar(l, holds, isFirst);
}

void joinSplitKReduce(Lowering *l, MlirOperation op) {
  if (clusterOf(l->kernel) == 1)
    return;
  meetWithoutFence(l);
  if (!warpsMeetAfter(op))
    return;
  buildClusterBarrier(l);
  buildClusterBarrier(l);
}

//===--- In scratch memory ------------------------------------------------===//

static const char pastL1[] = "global.cg";

// Where the vector at `offset` in a block's share lies, in a slot.
static MlirValue inSlot(Lowering *l, MlirOperation op, MlirValue slot,
                        MlirValue offset) {
  Builder *b = &l->b;
  MlirValue start = buildBinaryInt(b, OpMulI, buildResize(b, slot, 64, false),
                                   partialSumBytes(op));
  return buildBinary(
      b, OpAddI, loweredScalar(l, operandOf(op, SumSlots)),
      buildBinary(b, OpAddI, start, buildResize(b, offset, 64, false)));
}

static MlirValue ownOffset(Lowering *l) {
  return buildBinaryInt(&l->b, OpMulI, l->thread, SumVectorBytes);
}

void lowerSplitKStore(Lowering *l, MlirOperation op) {
  MlirValue target = inSlot(
      l, op, loweredScalar(l, operandOf(op, SumFirstSlot)), ownOffset(l));
  Vectors vectors = vectorsOf(l, op);
  for (intptr_t i = 0; i < vectors.count; i++)
    storeVector(l, pastL1, target, i * vectorStride(l),
                packVector(l, vectors.at[i]));
}

// Vectors that a thread adds up side by side. They are a block's worth apart.
typedef struct {
  MlirValue offset; // Of the first.
  Values exists;    // For each, a condition or null.
  MlirType type;
} Batch;

static int64_t batchStride(Lowering *l) { return l->warps * vectorStride(l); }

// The sums over all the slots, one vector after another. Several slots are read
// at once, since each read takes a trip to L2.
static Values addSlots(Lowering *l, MlirOperation op, const Batch *batch) {
  enum { LoadsInFlight = 16 };
  Builder outer = l->b, *b = &l->b;
  intptr_t count = batch->exists.count,
           length = SumVectorBytes / elementBytes(batch->type);
  int64_t together = maxInt(LoadsInFlight / maxInt(count, 1), 1);
  MlirValue slots = loweredScalar(l, operandOf(op, SumSlotCount));
  MlirOperation loop = buildFor(b, buildI32(b, 0), slots, buildI32(b, together),
                                zeros(l, batch->type, count * length));
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  Values arguments = argumentsOf(l->arena, b->block),
         totals = sliceValues(arguments, 1, count * length);
  MlirValue source = inSlot(
      l, op,
      buildBinary(b, OpAddI, loweredScalar(l, operandOf(op, SumFirstSlot)),
                  arguments.at[0]),
      batch->offset);
  Vectors loaded = {0};
  for (int64_t slot = 0; slot < together; slot++) {
    MlirValue isSlot = buildCompare(
        b, CmpUlt, buildBinaryInt(b, OpAddI, arguments.at[0], slot), slots);
    for (intptr_t i = 0; i < count; i++)
      VEC_PUSH(l->arena, loaded,
               loadVector(l, pastL1, source,
                          slot * partialSumBytes(op) + i * batchStride(l),
                          buildBoth(b, isSlot, batch->exists.at[i])));
  }
  for (int64_t slot = 0; slot < together; slot++)
    for (intptr_t i = 0; i < count; i++)
      addVector(l, sliceValues(totals, i * length, length),
                loaded.at[slot * count + i]);
  buildEffect(b, OpYield, totals);
  l->b = outer;
  return resultsOf(l->arena, loop);
}

// All the warps add up vectors `first` to `end` of the warp `owner`, and leave
// the sums in shared memory.
static void addForWarp(Lowering *l, MlirOperation op, MlirValue owner,
                       MlirType type, intptr_t first, intptr_t end) {
  Builder *b = &l->b;
  MlirValue number = buildBinaryInt(b, OpAddI, l->warp, first);
  MlirValue thread =
      buildBinary(b, OpAddI, buildBinaryInt(b, OpMulI, owner, WarpSize),
                  buildBinaryInt(b, OpAndI, l->thread, WarpSize - 1));
  Batch batch = {buildBinary(b, OpAddI,
                             buildBinaryInt(b, OpMulI, number, vectorStride(l)),
                             buildBinaryInt(b, OpMulI, thread, SumVectorBytes)),
                 .type = type};
  for (intptr_t i = first; i < end; i += l->warps)
    VEC_PUSH(l->arena, batch.exists,
             i + l->warps <= end
                 ? NO_VALUE
                 : buildCompare(b, CmpUlt, l->warp, buildI32(b, end - i)));
  Values totals = addSlots(l, op, &batch);
  MlirValue target =
      buildBinary(b, OpAddI, scratchAddress(l, op), batch.offset);
  intptr_t length = SumVectorBytes / elementBytes(type);
  for (intptr_t i = 0; i < batch.exists.count; i++) {
    Builder outer = beginWhen(l, batch.exists.at[i]);
    buildSharedStore(b, target, i * batchStride(l),
                     packVector(l, sliceValues(totals, i * length, length)));
    endWhen(l, outer);
  }
}

void lowerSplitKSum(Lowering *l, MlirOperation op) {
  Builder outer = l->b, *b = &l->b;
  admitNextKernel(l);
  Vectors vectors = vectorsOf(l, op);
  MlirValue firstWarp = loweredScalar(l, operandOf(op, SumFirstWarp)),
            warps = loweredScalar(l, operandOf(op, SumWarpCount));
  MlirOperation loop =
      buildFor(b, firstWarp, buildBinary(b, OpAddI, firstWarp, warps),
               buildI32(b, 1), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  for (intptr_t first = 0, end; first < vectors.count; first = end) {
    end = endOfType(vectors, first);
    addForWarp(l, op, mlirBlockGetArgument(blockOf(loop, 0), 0),
               typeOf(vectors.at[first].at[0]), first, end);
  }
  buildEffect(b, OpYield, NO_VALUES);
  l->b = outer;
  buildBarrier(l);

  MlirValue holds = buildCompare(
      b, CmpUlt, buildBinary(b, OpSubI, l->warp, firstWarp), warps);
  setLoweredScalar(l, mlirOperationGetResult(op, 0), holds);
  MlirValue own = buildBinary(b, OpAddI, scratchAddress(l, op), ownOffset(l));
  for (intptr_t i = 0; i < vectors.count; i++)
    loadInto(l, vectors.at[i],
             loadVector(l, "shared", own, i * vectorStride(l), holds));
}
