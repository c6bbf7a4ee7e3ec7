// SplitK.c: share the depth of a matmul among several blocks.
//
//   for k in 0..K:             for k in this block's part of 0..K:
//     acc = mma(.., acc)  ->     acc = mma(.., acc)
//   store f(acc)               acc = the sum of all the parts
//                              if this block got it: store f(acc)
//
// Two variants fill multiprocessors that would be idle. The host chooses the
// number of parts for each call, and they are added in a fixed order, so the
// result is the same on every run.
//
// - `split` is for a grid with few programs. Each gets a cluster, and the parts
//   meet in shared memory, where the loop's operands were.
// - `tail` is for a last wave that is not full, as stream-K is. The
//   blocks run the full waves as usual, and then parts of the other programs,
//   which they leave in scratch memory. A second launch adds those up and runs
//   the epilogues, so no block waits for another. All programs are cut at the
//   same depths, unlike in stream-K, so they still share reads of L2.

#include "SplitK.h"
#include "Budget.h"
#include "Sharing.h"
#include "Variants.h"
#include "Waves.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

static MlirOperation noLoop(MlirOperation kernel, const char *reason) {
  refuse(kernel, "split-K", "%s", reason);
  return NO_OP;
}

// The kernel's one pipelined loop, if it is safe for several blocks
// to run the kernel up to that loop's end.
static MlirOperation findLoop(Pass *pass, MlirOperation kernel) {
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  if (pipelines.count != 1 ||
      (!pipelines.at[0].isTma && hasFeature(pass->target, FeatureWgmma)) ||
      !sameOp(parentOf(pipelines.at[0].loop), kernel))
    return NO_OP;
  MlirOperation loop = pipelines.at[0].loop;
  if (!mlirOperationGetNumResults(loop))
    return NO_OP;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++)
    if (!followAccumulator(pass->arena, loop, i, &(Ops){0}))
      return noLoop(kernel, "its loop carries more than accumulators");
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
  return loop;
}

// The second launch holds them beside whatever the rest of the kernel needs.
static bool fitsSecondLaunch(Arena *arena, MlirOperation loop) {
  int64_t bytes = partBytes(arena, loop);
  Ops ops = nestedOps(arena, kernelOf(loop));
  FOR_EACH (op, ops) {
    Scratch scratch = scratchOf(*op);
    bytes += isWithin(*op, loop) ? 0 : scratch.bytes + scratch.alignment;
  }
  return bytes <= targetOf(loop)->limits.sharedBytes;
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

// Only the first part starts from the accumulators' initial values.
static void narrowToPart(MlirOperation loop, Part part) {
  Builder builder = builderBefore(loop), *b = &builder;
  MlirValue steps = buildTripCount(b, loop);
  int bits = elementBits(typeOf(steps));
  MlirValue share = buildBinaryInt(
      b, OpAddI,
      buildBinary(b, OpDivUI, buildBinaryInt(b, OpSubI, steps, 1),
                  buildResize(b, part.count, bits, false)),
      1);
  MlirValue first =
      buildBinary(b, OpMulI, share, buildResize(b, part.number, bits, false));
  MlirValue lower = buildBound(b, loop, first, steps);
  MlirValue upper =
      buildBound(b, loop, buildBinary(b, OpAddI, first, share), steps);
  mlirOperationSetOperand(loop, 0, lower);
  mlirOperationSetOperand(loop, 1, upper);
  for (intptr_t i = 3; i < mlirOperationGetNumOperands(loop); i++) {
    MlirValue initial = operandOf(loop, i);
    if (!isZero(initial))
      mlirOperationSetOperand(
          loop, i,
          buildSelect(b, buildCompare(b, CmpEq, part.number, buildI32(b, 0)),
                      initial, buildZero(b, typeOf(initial))));
  }
}

// Tells the op that adds up the loop's accumulators which parts of them the
// MMAs work on.
static void markLive(Arena *arena, MlirOperation loop, MlirOperation op) {
  intptr_t count = mlirOperationGetNumResults(loop);
  int64_t *live = ARENA_ARRAY(arena, int64_t, 2 * count);
  for (intptr_t i = 0; i < count; i++) {
    Ops mmas = {0};
    followAccumulator(arena, loop, i, &mmas);
    FOR_EACH (mma, mmas) {
      live[2 * i] = maxInt(live[2 * i], liveMatmul(*mma).m);
      live[2 * i + 1] = maxInt(live[2 * i + 1], liveMatmul(*mma).n);
    }
    if (!mmas.count)
      live[2 * i] = live[2 * i + 1] = INT32_MAX;
  }
  setIntsAttr(op, AttrLive, live, 2 * count);
}

// An op that follows the loop and adds up its accumulators. Nothing uses it
// yet.
static MlirOperation buildSum(Builder *b, Arena *arena, OpKind kind,
                              MlirOperation loop, Values operands) {
  Values accs = resultsOf(arena, loop);
  MlirType *types = ARENA_ARRAY(arena, MlirType, 1 + accs.count);
  types[0] = intType(b->context, 1);
  for (intptr_t i = 0; i < accs.count; i++)
    types[1 + i] = typeOf(accs.at[i]);
  MlirOperation sum =
      buildOp(b, opKindName(kind), operands, types, 1 + accs.count, 0);
  markLive(arena, loop, sum);
  return sum;
}

static MlirOperation buildReduce(Arena *arena, MlirOperation loop) {
  Builder b = builderAfter(loop);
  return buildSum(&b, arena, OpSplitKReduce, loop, resultsOf(arena, loop));
}

static void useTotals(MlirOperation loop, MlirOperation sum) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++)
    mlirValueReplaceAllUsesExcept(mlirOperationGetResult(loop, i),
                                  mlirOperationGetResult(sum, 1 + i), 1, &sum);
}

int64_t partBytes(Arena *arena, MlirOperation loop) {
  MlirOperation reduce = buildReduce(arena, loop);
  int64_t bytes = partialSumBytes(reduce);
  mlirOperationDestroy(reduce);
  return bytes;
}

// The largest cluster whose parts fit where the loop's ring lies.
static int largestCluster(Arena *arena, MlirOperation loop) {
  Pipeline ring = pipelinedLoops(arena, kernelOf(loop)).at[0];
  MlirOperation reduce = buildReduce(arena, loop);
  int blocks = targetOf(loop)->limits.clusterBlocks;
  while (blocks > 1 &&
         receivedBytes(reduce, blocks) > ring.stages * ring.stageBytes)
    blocks /= 2;
  mlirOperationDestroy(reduce);
  return blocks;
}

static void runRestIf(Builder *b, MlirValue condition) {
  Builder rest = buildWhen(b, condition);
  MlirOperation branch = parentOf(rest.before);
  while (!sameOp(nextOp(branch), mlirBlockGetTerminator(b->block)))
    mlirOperationMoveBefore(nextOp(branch), rest.before);
}

// With `ways` of 0, the host chooses.
static void splitInCluster(Pass *pass, MlirOperation loop, int ways, int most) {
  MlirOperation kernel = kernelOf(loop);
  ways = minInt(ways, most);
  Formula count = ways ? launchNumber(kernel, ways)
                       : addLet(kernel, "$ways", chooseWays(loop, most));
  setFormulaAttr(loop, AttrTrips, cdiv(tripsOf(loop), count));
  setIntAttr(kernel, AttrCluster, ways ? ceilPowerOfTwo(ways) : most);
  setFormulaAttr(kernel, AttrSplitK, count);

  Builder b = builderBefore(loop);
  MlirType i32 = intType(b.context, 32);
  Part part = {buildValue(&b, OpClusterRank, i32, NO_VALUES),
               ways ? buildI32(&b, ways) : buildLaunchValue(&b, i32, count)};
  narrowToPart(loop, part);
  // The sum takes the ring's place, so the plan leaves it no room of its own.
  planLoops(pass, kernel);
  MlirOperation reduce = buildReduce(pass->arena, loop);
  useTotals(loop, reduce);
  b = builderAfter(reduce);
  runRestIf(&b, mlirOperationGetResult(reduce, 0));
}

static MlirValue buildSlots(Builder *b, MlirOperation kernel) {
  return buildLaunchValue(b, intType(b->context, 64),
                          launchVariable(kernel, "$partials"));
}

void splitInScratch(Arena *arena, MlirOperation loop, Part part, MlirValue slot,
                    Formula slots) {
  MlirOperation kernel = kernelOf(loop);
  narrowToPart(loop, part);
  Builder b = builderAfter(loop);
  Builder cut =
      buildWhen(&b, buildCompare(&b, CmpNe, part.count, buildI32(&b, 1)));
  Values operands = {0};
  appendValues(arena, &operands, VALUES(buildSlots(&cut, kernel), slot));
  appendValues(arena, &operands, resultsOf(arena, loop));
  MlirOperation store = buildEffect(&cut, OpSplitKStore, operands);
  markLive(arena, loop, store);
  addScratch(kernel, "$partials", times(slots, partialSumBytes(store)));
  runRestIf(&b, buildCompare(&b, CmpEq, part.count, buildI32(&b, 1)));
}

MlirOperation replaceLoopBySum(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  MlirOperation loop = pipelinedLoops(arena, kernel).at[0].loop;
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(loop));
  MlirValue zero = buildI32(&b, 0);
  MlirOperation sum =
      buildSum(&b, arena, OpSplitKSum, loop,
               VALUES(buildSlots(&b, kernel), zero, zero, zero, zero));
  useTotals(loop, sum);
  mlirOperationDestroy(loop);
  runRestIf(&b, mlirOperationGetResult(sum, 0));
  eraseDeadOps(arena, kernel);
  planLoops(pass, kernel);
  return sum;
}

bool warpsMeet(Pass *pass, MlirOperation sum) {
  MlirOperation copy = mlirOperationClone(kernelOf(sum));
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(kernelOf(sum)),
                                      kernelOf(sum), copy);
  insertBarriers(pass, copy);
  bool meet =
      warpsMeetAfter(nestedOpsOfKind(pass->arena, copy, OpSplitKSum).at[0]);
  mlirOperationDestroy(copy);
  return meet;
}

static MlirOperation addSplit(Pass *pass, MlirOperation kernel,
                              const char *name) {
  kernel = alternativeTo(pass, kernel, name, name);
  // Small blocks share multiprocessors, which the cost model ignores, so they
  // are split only where each would have its own, or on request.
  if (hasAttr(kernel, AttrSmallBlocks) && !switchValue(kernel, name, 0))
    addGuard(kernel, atMost(gridPrograms(kernel), multiprocessors(kernel)));
  return kernel;
}

// With TMA, blocks that are not persistent share multiprocessors, and the
// hardware balances them.
static bool maySplitTail(Pass *pass, MlirOperation kernel) {
  Pipelines loops = pipelinedLoops(pass->arena, kernel);
  bool isSuited = loops.at[0].isTma ? hasAttr(kernel, AttrPersistent)
                                    : hasAttr(kernel, AttrSmall);
  if (!isSuited || findSharing(pass, kernel, loops).varying)
    return refuse(kernel, "split tail",
                  "it needs persistent blocks, and programs of equal length");
  if (!fitsSecondLaunch(pass->arena, loops.at[0].loop))
    return refuse(kernel, "split tail",
                  "its accumulators do not fit in shared memory");
  return switchAllows(kernel, "split tail", "tail");
}

bool splitK(Pass *pass, MlirOperation kernel) {
  int ways = switchValue(kernel, "split", 0);
  if (ways == 1 || clusterOf(kernel) > 1 || hasAttr(kernel, AttrSplitTail) ||
      hasAttr(kernel, AttrBlocks) || hasAttr(kernel, AttrFallback) ||
      !findLoop(pass, kernel).ptr)
    return true;
  // The variant that a switch asks for is the only one.
  if (!ways && maySplitTail(pass, kernel))
    setUnitAttr(addSplit(pass, kernel, "tail"), AttrSplitTail);
  if (hasAttr(kernel, AttrSplitTail) ||
      !hasFeature(pass->target, FeatureClusters) ||
      !pipelinedLoops(pass->arena, kernel).at[0].isTma)
    return true;
  int most = largestCluster(pass->arena, findLoop(pass, kernel));
  if (most == 1) {
    refuse(kernel, "split-K in clusters",
           "its accumulators do not fit in shared memory");
    return true;
  }
  kernel = addSplit(pass, kernel, "split");
  splitInCluster(pass, findLoop(pass, kernel), ways, most);
  return true;
}
