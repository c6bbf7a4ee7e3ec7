// SplitK.c: share the depth of a matmul among the blocks of a cluster.
//
//   for k in 0..K:             for k in this block's part of 0..K:
//     acc = mma(.., acc)  ->     acc = mma(.., acc)
//   store f(acc)               acc = tile.split_k_reduce acc
//                              if this is the first block: store f(acc)
//
// A grid with few programs leaves multiprocessors idle, and this variant fills
// them. The partial accumulators are added up through shared memory, in a fixed
// order, so the result is the same on every run and no scratch memory is
// needed.

#include "Budget.h"
#include "Cost.h"
#include "Variants.h"

#include "tilec/Dialect/Plan.h"

enum { DefaultWays = 2, MaxGatheredBytes = 64 * 1024 };

static MlirOperation noLoop(MlirOperation kernel, const char *reason) {
  refuse(kernel, "split-K", "%s", reason);
  return NO_OP;
}

// The kernel's one pipelined loop, if it is safe for every block of the cluster
// to run the kernel up to that loop's end.
static MlirOperation findLoop(Pass *pass, MlirOperation kernel) {
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  if (pipelines.count != 1 || !pipelines.at[0].isTma ||
      !sameOp(parentOf(pipelines.at[0].loop), kernel))
    return NO_OP;
  MlirOperation loop = pipelines.at[0].loop;
  int64_t bytes = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    if (!followAccumulator(pass->arena, loop, i, &(Ops){0}))
      return noLoop(kernel, "its loop carries more than accumulators");
    bytes += 4 * wordsHeld(typeOf(mlirOperationGetResult(loop, i))) *
             warpsOf(kernel) * WarpSize;
  }
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops) {
    if (opKind(*op) != OpStore && !actsOnce(opKind(*op)))
      continue;
    MlirOperation outermost = *op;
    while (!sameOp(parentOf(outermost), kernel))
      outermost = parentOf(outermost);
    if (!mlirOperationIsBeforeInBlock(loop, outermost))
      return noLoop(kernel, "it writes before its loop ends");
  }
  // Shared memory must hold the accumulators and two stages of the ring.
  fitStages(pass->arena, pipelines, LONE_BLOCK, DeepestRing);
  int64_t spare = (pipelines.at[0].mostStages - 2) * pipelines.at[0].stageBytes;
  return bytes && bytes <= MaxGatheredBytes && bytes <= spare
             ? loop
             : noLoop(kernel, "its accumulators do not fit in shared memory");
}

// Where iteration number `step` starts, or the upper bound if there is none.
static MlirValue buildBound(Builder *b, MlirOperation loop, MlirValue step,
                            MlirValue steps) {
  MlirValue start =
      buildBinary(b, OpAddI, operandOf(loop, 0),
                  buildBinary(b, OpMulI, step, operandOf(loop, 2)));
  return buildSelect(b, buildCompare(b, CmpUlt, step, steps), start,
                     operandOf(loop, 1));
}

static void narrowToPart(Builder *b, MlirOperation loop, MlirValue rank,
                         int ways) {
  MlirValue steps = buildTripCount(b, loop);
  MlirValue share = buildBinaryInt(
      b, OpAddI,
      buildBinaryInt(b, OpDivUI, buildBinaryInt(b, OpSubI, steps, 1), ways), 1);
  MlirValue first =
      buildBinary(b, OpMulI, share,
                  buildResize(b, rank, elementBits(typeOf(steps)), false));
  MlirValue lower = buildBound(b, loop, first, steps);
  MlirValue upper =
      buildBound(b, loop, buildBinary(b, OpAddI, first, share), steps);
  mlirOperationSetOperand(loop, 0, lower);
  mlirOperationSetOperand(loop, 1, upper);
}

static void split(Pass *pass, MlirOperation kernel, MlirOperation loop,
                  int ways) {
  Arena *arena = pass->arena;
  setFormulaAttr(loop, AttrTrips, cdiv(tripsOf(loop), ways));
  setIntAttr(kernel, AttrCluster, ways);
  setUnitAttr(kernel, AttrSplitK);

  Builder b = builderBefore(loop);
  MlirValue rank = buildBinaryInt(&b, OpRemUI, buildBlockId(&b), ways);
  MlirValue isFirst = buildCompare(&b, CmpEq, rank, buildI32(&b, 0));
  narrowToPart(&b, loop, rank, ways);
  Values accs = resultsOf(arena, loop);
  for (intptr_t i = 0; i < accs.count; i++) {
    MlirValue initial = operandOf(loop, 3 + i);
    if (!isZero(initial))
      mlirOperationSetOperand(
          loop, 3 + i,
          buildSelect(&b, isFirst, initial, buildZero(&b, typeOf(initial))));
  }

  b = builderAfter(loop);
  buildPassThrough(&b, arena, OpSplitKReduce, accs);
  Builder epilogue = buildWhen(&b, isFirst);
  MlirOperation branch = parentOf(epilogue.before);
  while (opKind(nextOp(branch)) != OpReturn)
    mlirOperationMoveBefore(nextOp(branch), epilogue.before);
}

bool splitK(Pass *pass, MlirOperation kernel) {
  int ways = switchValue(kernel, "split", DefaultWays);
  if (ways == 1 || !hasFeature(pass->target, FeatureClusters) ||
      clusterOf(kernel) > 1 || hasAttr(kernel, AttrBlocks) ||
      hasAttr(kernel, AttrFallback))
    return true;
  if (findLoop(pass, kernel).ptr) {
    kernel = alternativeTo(pass, kernel, "split", "split");
    // Small blocks share multiprocessors, which the cost model ignores, so they
    // are split only on request.
    if (hasAttr(kernel, AttrSmallBlocks) && !switchValue(kernel, "split", 0))
      addGuard(kernel, atMost(gridPrograms(kernel), multiprocessors(kernel)));
    split(pass, kernel, findLoop(pass, kernel), ways);
    planLoops(pass, kernel);
  }
  return true;
}
