#include "Budget.h"
#include "Candidates.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// A ring of this size keeps one multiprocessor's share of memory busy.
enum { StreamBytes = 96 << 10, MostStreamStages = 16 };
// As in AllocateShared.c.
enum { SmallScratch = 512, AllSmallScratch = 1536 };

// An upper bound on the shared memory that some ops use: in buffers, and in
// scratch that one op needs for a moment.
typedef struct {
  int64_t lasting, passing;
  int64_t small; // Of the scratch areas that get bytes of their own.
} Usage;

// The buffers that threads write for the MMAs of other loops than the op's.
// Its scratch can lie over them.
static int64_t idleBytes(Ops written, MlirOperation op) {
  int64_t bytes = 0;
  FOR_EACH (alloc, written)
    if (!isWithin(op, parentOf(*alloc)))
      bytes = maxInt(bytes, scratchOf(*alloc).bytes);
  return bytes;
}

static Usage usageOf(Arena *arena, MlirOperation scope, int groups) {
  Usage usage = {0};
  Ops ops = nestedOps(arena, scope), written = {0};
  FOR_EACH (op, ops)
    if (opKind(*op) == OpAlloc && opKind(nextOp(*op)) == OpWriteShared)
      VEC_PUSH(arena, written, *op);
  FOR_EACH (op, ops) {
    Scratch scratch = scratchOf(*op);
    if (hasAttr(*op, AttrTma) || opKind(*op) == OpConvertLayout)
      scratch.bytes = scratch.bytes / pingPongGroups(*op) * groups;
    if (opKind(*op) == OpAlloc || scratch.isExclusive)
      usage.lasting += scratch.bytes;
    else if (scratch.bytes > SmallScratch)
      usage.passing =
          maxInt(usage.passing, scratch.bytes - idleBytes(written, *op));
    else
      usage.small =
          minInt(usage.small + scratch.bytes, AllSmallScratch + SmallScratch);
  }
  return usage;
}

static bool readsAddresses(Arena *arena, const Pipeline *pipeline) {
  Slice slice = {arena, pipeline->loop, true, {arena}};
  FOR_EACH (copy, pipeline->copies)
    addAddressToSlice(&slice, *copy);
  Ops ops = opsOfSlice(&slice, blockOf(pipeline->loop, 0));
  FOR_EACH (op, ops)
    if (opKind(*op) == OpLoad)
      return true;
  return false;
}

// Whether the hardware packs as many of its blocks on a multiprocessor as fit.
// They hide each other's latency, so a deeper ring would only make them fewer.
static bool isOneOfMany(MlirOperation kernel) {
  return !hasAttr(kernel, AttrPersistent) &&
         (plannedOccupancy(kernel) > 1 || warpsOf(kernel) < GroupWarps);
}

// A hinted number of stages is meant for cp.async, which spends one of them on
// loading addresses, if any are loaded. With no hint, the author has sized the
// tiles for three stages.
static int64_t hintedStages(Arena *arena, const Pipeline *pipeline,
                            int64_t usual) {
  enum { DefaultHint = 3 };
  int64_t hint = getIntAttr(kernelOf(pipeline->loop), AttrStages, 0);
  if (pipeline->isTma && !isOneOfMany(kernelOf(pipeline->loop)))
    return usual;
  if (pipeline->isTma)
    return minInt(usual, maxInt(hint ? hint : DefaultHint, 2));
  int64_t stages = hint ? hint : usual;
  stages -= stages > 2 && readsAddresses(arena, pipeline);
  return hint ? stages : minInt(stages, DefaultHint);
}

// Whether the loop is thin, and does nothing but copy and multiply. Then only
// the bytes that it has in flight set its speed.
static bool onlyStreams(Arena *arena, MlirOperation loop) {
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas)
    if (!isShared(typeOf(operandOf(*mma, 0))))
      return false;
  return hasAttr(kernelOf(loop), AttrThin) && onlyAccumulates(arena, loop) &&
         !nestedOpsOfKind(arena, loop, OpWriteShared).count;
}

int64_t wantedStages(Arena *arena, const Pipeline *pipeline, int64_t usual) {
  MlirOperation kernel = kernelOf(pipeline->loop);
  // A loop of chained MMAs, such as attention's, has long iterations, so it
  // needs few stages; and the copies before it need room.
  if (lateCopy(arena, pipeline).ptr)
    usual = minInt(usual, 3);
  if (onlyStreams(arena, pipeline->loop))
    usual = maxInt(usual, minInt(ceilDiv(StreamBytes, pipeline->stageBytes),
                                 MostStreamStages));
  return switchValue(kernel, "stages",
                     hasAttr(kernel, AttrHinted)
                         ? hintedStages(arena, pipeline, usual)
                         : getIntAttr(kernel, AttrStages, usual));
}

// The buffers that are read into registers before the loop, and no more after.
static int64_t spentBytes(MlirOperation loop) {
  int64_t bytes = 0;
  for (MlirOperation op = firstOp(mlirOperationGetBlock(loop));
       !sameOp(op, loop); op = nextOp(op)) {
    if (opKind(op) != OpReadShared ||
        !isDefinedWithin(operandOf(op, 0), parentOf(loop)))
      continue;
    int uses = 0;
    FOR_EACH_USE (use, operandOf(op, 0))
      uses++;
    // The other use fills it.
    bytes += uses == 2 ? sharedBytes(typeOf(operandOf(op, 0))) : 0;
  }
  return bytes;
}

// Whether a loop that only accumulates loses next to nothing with so few
// stages. With two, a step's MMAs must outlast a copy, or else the tile be
// thin, since a thin stage is then large enough to keep memory busy.
static bool makesDoWith(Arena *arena, MlirOperation loop, int64_t stages) {
  const Costs *costs = targetOf(loop)->costs;
  int64_t clocks = 0;
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas) {
    Matmul matmul = liveMatmul(*mma);
    clocks += matmul.m * matmul.n * matmul.k * elementBytes(matmul.element) /
              costs->mmaSyncRate;
  }
  bool isLong =
      clocks >= costs->matmul.copyLatency || hasAttr(kernelOf(loop), AttrThin);
  return onlyAccumulates(arena, loop) && stages >= (isLong ? 2 : 3);
}

// The room for further stages, less what the switch `shared` asks to leave.
static int64_t preferredRoom(Arena *arena, MlirOperation loop, int64_t room,
                             int64_t stageBytes) {
  int64_t most = targetOf(loop)->limits.sharedBytes;
  int64_t less = room - (most - switchValue(loop, "shared", most));
  return less < room && less >= stageBytes &&
                 makesDoWith(arena, loop, 1 + less / maxInt(stageBytes, 1))
             ? less
             : room;
}

void fitStages(Arena *arena, Pipelines pipelines, Budget budget,
               int64_t usual) {
  if (!pipelines.count)
    return;
  MlirOperation kernel = kernelOf(pipelines.at[0].loop);
  Usage all = usageOf(arena, kernel, budget.groups);
  // For alignment and mbarriers. With several blocks on a multiprocessor, too
  // little slack only lowers the occupancy.
  int64_t slack = 1024 + (budget.occupancy > 1 ? 0 : all.small);
  int64_t unused = sharedBytesPerBlock(targetOf(kernel), budget.occupancy) -
                   slack - all.lasting - budget.takenBytes;
  // Each copy has one buffer so far. Those of a loop that reuses another's ring
  // will be erased.
  int64_t stageBytes = 0;
  FOR_EACH (pipeline, pipelines)
    *(pipeline->ringOwner == pipeline->number ? &stageBytes : &unused) +=
        pipeline->stageBytes;
  FOR_EACH (pipeline, pipelines) {
    // Outside its loop, a cp.async ring's memory is free for other uses.
    Usage beside =
        pipeline->isTma ? all : usageOf(arena, pipeline->loop, budget.groups);
    int64_t room = unused - beside.passing +
                   (pipeline->isTma ? 0 : spentBytes(pipeline->loop));
    if (budget.occupancy == 1)
      room = preferredRoom(arena, pipeline->loop, room, stageBytes);
    pipeline->mostStages = maxInt(1 + room / maxInt(stageBytes, 1), 1);
    pipeline->stages =
        minInt(wantedStages(arena, pipeline, usual), pipeline->mostStages);
    pipeline->spareBytes = room - (pipeline->stages - 1) * stageBytes;
  }
}

Pipelines fitting(Arena *arena, Pipelines pipelines, Budget budget) {
  fitStages(arena, pipelines, budget, DeepestRing);
  Pipelines kept = {0};
  FOR_EACH (pipeline, pipelines)
    if (pipeline->stages >= 2)
      VEC_PUSH(arena, kept, *pipeline);
  return kept;
}

int64_t consumerRegisters(MlirOperation kernel) {
  enum { MostRegisters = 255, BesideProducer = 232 };
  bool hasProducer = false;
  FOR_EACH_OP (op, blockOf(kernel, 0))
    hasProducer |= opKind(op) == OpSpecialize;
  int occupancy = plannedOccupancy(kernel);
  int warps = warpsOf(kernel) * pingPongGroups(kernel);
  if (hasProducer && movesRegisters(kernel))
    return BesideProducer;
  warps = (int)roundUp((warps + hasProducer) * occupancy, GroupWarps);
  return minInt(targetOf(kernel)->limits.registers / (warps * WarpSize),
                switchValue(kernel, "registers", MostRegisters));
}
