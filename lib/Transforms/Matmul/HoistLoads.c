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

bool hoistLoads(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "hoist"))
    return true;
  hoistOverCluster(pass->arena, kernel);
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
