// HoistLoads.c: start an epilogue's small loads before the loop of MMAs.
//
//   for k: acc = mma(.., acc)        %bias = tile.load
//   %bias = tile.load           ->   for k: acc = mma(.., acc)
//   store acc + %bias                store acc + %bias
//
// Otherwise the tensor cores would stand idle, once for every program, while
// the load made its trip to L2. Loads in the loop, such as a block's scales,
// likewise go before its wait for the operands.
//
// Outside loops, each copy to shared memory would be waited for before the next
// started. So loads and copies move up in batches, which take one trip.
//
// A load after a cluster's reduction, such as a norm's weights, would stall the
// block too. It starts before the row's loads, and is deferred: it lands in
// shared memory, since the row fills the registers.

#include "LoopPlan.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"

// The most registers of a thread that the loop's accumulators and the hoisted
// tiles may take.
enum { RegisterBudget = 160 };
// Bytes of shared memory, so that four blocks still fit a multiprocessor.
enum { DeferredBudget = 40 << 10 };
enum { FewWords = 2 };
// What a batch may take early, and still leave a multiprocessor 12 warps.
enum { BatchWords = 32, BatchBytesPerWarp = 18 << 10 };

static int64_t wordsOf(MlirValue value) {
  return isTile(typeOf(value)) ? wordsHeld(typeOf(value)) : 2;
}

static int64_t wordsInUse(Arena *arena, MlirOperation loop) {
  int64_t words = 0;
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas) {
    // Any other MMA also keeps operands or partial accumulators in registers.
    bool isLean = planOf(*mma).unit == UnitWgmma && !addsInSteps(*mma) &&
                  isShared(typeOf(operandOf(*mma, 0)));
    words += wordsOf(resultOf(*mma)) * (isLean ? 1 : 2);
  }
  return words;
}

// Moves the load in front of `anchor`, with the arithmetic that it needs.
static bool hoist(Arena *arena, MlirOperation load, MlirOperation anchor,
                  bool takesTiles) {
  Slice slice = {arena, parentOf(anchor), takesTiles, {arena}, .start = anchor};
  if (!addAddressToSlice(&slice, load))
    return false;
  Ops ops = opsOfSlice(&slice, mlirOperationGetBlock(anchor));
  FOR_EACH (op, ops)
    if (opKind(*op) == OpLoad || mlirOperationGetNumRegions(*op))
      return false;
  FOR_EACH (op, ops)
    mlirOperationMoveBefore(*op, anchor);
  mlirOperationMoveBefore(load, anchor);
  return true;
}

// It may write what a later load reads, or guard that load's address.
static bool stopsLoads(MlirOperation op) {
  return opKind(op) == OpStore || actsOnce(opKind(op)) ||
         opKind(op) == OpAssert;
}

static bool endsRun(MlirOperation op) {
  return stopsLoads(op) || mlirOperationGetNumRegions(op);
}

static bool letsLoadsPass(Arena *arena, MlirOperation loop) {
  Ops ops = nestedOps(arena, loop);
  FOR_EACH (op, ops)
    if (stopsLoads(*op))
      return false;
  return true;
}

// Returns how many words are then in use.
static int64_t hoistOver(Arena *arena, MlirOperation anchor, int64_t words) {
  for (MlirOperation op = nextOp(anchor), next; op.ptr; op = next) {
    next = nextOp(op);
    if (endsRun(op))
      break;
    if (opKind(op) == OpLoad &&
        words + wordsOf(resultOf(op)) <= RegisterBudget &&
        hoist(arena, op, anchor, false))
      words += wordsOf(resultOf(op));
  }
  return words;
}

// Returns the bytes of shared memory that it took.
static int64_t startEarly(Arena *arena, MlirOperation load,
                          MlirOperation anchor, int64_t room) {
  MlirValue tile = resultOf(load);
  if (wordsOf(tile) <= FewWords) {
    hoist(arena, load, anchor, true);
    return 0;
  }
  Builder b = builderAfter(load);
  int64_t bytes = deferredBytes(load);
  if (!bytes || bytes > room ||
      isWrittenWithin(arena, operandOf(load, 0), kernelOf(load)) ||
      !hoist(arena, load, anchor, true))
    return 0;
  setUnitAttr(load, AttrDeferred);
  buildPassThrough(&b, arena, OpAwait, VALUES(tile));
  return bytes;
}

static void hoistOverCluster(Arena *arena, MlirOperation kernel) {
  int64_t room = DeferredBudget;
  MlirOperation row = NO_OP; // The first large load.
  bool hasReduced = false;
  FOR_EACH_OP (op, blockOf(kernel, 0)) {
    hasReduced |= opKind(op) == OpClusterReduce;
    bool isLoad = opKind(op) == OpLoad && !hasAttr(op, AttrDeferred);
    if (endsRun(op)) {
      row = NO_OP;
      hasReduced = false;
    } else if (isLoad && row.ptr && hasReduced) {
      room -= startEarly(arena, op, row, room);
    } else if (isLoad && !row.ptr && wordsOf(resultOf(op)) > FewWords) {
      row = op;
    }
  }
}

// Loads and copies that start together. Each kind gathers before a marker, the
// loads first, since the copies end with a wait.
typedef struct {
  MlirOperation afterLoads, afterCopies;
  int64_t words, bytes;
  Ops stores; // Those that a load must pass to join it.
} Batch;

static bool mayPass(const Batch *batch, MlirOperation load) {
  FOR_EACH (store, batch->stores)
    if (mayAlias(operandOf(*store, 0), operandOf(load, 0)))
      return false;
  return true;
}

static MlirOperation markPlace(Builder b) {
  return definingOp(buildI32(&b, 0));
}

static Batch startBatch(MlirOperation op) {
  Batch batch = {.afterCopies = markPlace(builderAfter(op))};
  MlirOperation alloc =
      opKind(op) == OpCopy ? definingOp(accessOf(op).buffer) : NO_OP;
  batch.afterLoads =
      markPlace(alloc.ptr ? builderBefore(alloc) : builderAfter(op));
  batch.bytes = alloc.ptr ? scratchOf(alloc).bytes : 0;
  return batch;
}

static bool joinBatch(Arena *arena, Batch *batch, MlirOperation op) {
  if (!batch->afterLoads.ptr || !mayPass(batch, op))
    return false;
  if (opKind(op) == OpLoad) {
    int64_t words = batch->words + wordsOf(resultOf(op));
    if (words > BatchWords || !hoist(arena, op, batch->afterLoads, true))
      return false;
    batch->words = words;
    return true;
  }
  MlirOperation alloc = definingOp(accessOf(op).buffer);
  int64_t bytes = batch->bytes + scratchOf(alloc).bytes;
  if (bytes > BatchBytesPerWarp * warpsOf(op) ||
      !hoist(arena, op, batch->afterCopies, true))
    return false;
  mlirOperationMoveBefore(alloc, op);
  batch->bytes = bytes;
  return true;
}

// Whether it is a load, or a copy to a buffer of its own that no ring holds.
static bool readsOnce(MlirOperation op) {
  if (opKind(op) != OpCopy)
    return opKind(op) == OpLoad && !hasAttr(op, AttrDeferred);
  MlirOperation alloc = definingOp(accessOf(op).buffer);
  return !hasAttr(op, AttrPipeline) && !accessOf(op).ring.ptr &&
         opKind(alloc) == OpAlloc && sameOp(nextOp(alloc), op);
}

static void batchBlock(Arena *arena, MlirBlock block) {
  Batch batch = {0};
  for (MlirOperation op = firstOp(block), next; op.ptr; op = next) {
    next = nextOp(op);
    for (int i = 0; opKind(op) == OpIf && i < 2 && blockOf(op, i).ptr; i++)
      batchBlock(arena, blockOf(op, i));
    if (opKind(op) == OpStore) {
      VEC_PUSH(arena, batch.stores, op);
    } else if (readsOnce(op)) {
      if (!joinBatch(arena, &batch, op))
        batch = startBatch(op);
    } else if (endsRun(op) || opKind(op) == OpCopy || opKind(op) == OpBarrier) {
      batch = (Batch){0};
    }
  }
}

// A copy that starts earlier holds its buffer for longer.
static bool hasRoomForBatches(Arena *arena, MlirOperation kernel) {
  int64_t bytes = 0;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    bytes += scratchOf(*op).bytes;
  return bytes <= targetOf(kernel)->limits.sharedBytes;
}

bool hoistLoads(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "hoist"))
    return true;
  hoistOverCluster(pass->arena, kernel);
  if (nestedOpsOfKind(pass->arena, kernel, OpMma).count &&
      hasRoomForBatches(pass->arena, kernel)) {
    batchBlock(pass->arena, blockOf(kernel, 0));
    eraseDeadOps(pass->arena, kernel);
  }
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  FOR_EACH (pipeline, pipelines) {
    int64_t words = wordsInUse(pass->arena, pipeline->loop);
    if (!pipeline->isTma || !words)
      continue;
    words = hoistOver(pass->arena, pipeline->copies.at[0], words);
    if (letsLoadsPass(pass->arena, pipeline->loop))
      hoistOver(pass->arena, pipeline->loop, words);
  }
  return true;
}
