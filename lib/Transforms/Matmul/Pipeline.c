// Pipeline.c: software pipelining, which starts a loop's copies several
// iterations before their use.
//
//   for k:                       for k in the first S - 1 iterations:
//     copy(k) to %buffer           fill the next slot with copy(k)
//     use %buffer          ->    for k:
//                                  wait for the next slot, and use it
//                                  fill the next slot with copy(k + S - 1)
//
// --tile-plan-loops has chosen the copies and S, the number of stages. The
// first loop is the prologue. No copy reads for an iteration that will not run.
//
// With one stage, the two halves of an iteration take turns. Each half's
// buffers fill while the other half reads its own:
//
//   for k:                       copy a(0)
//     copy a(k); use a           for k:
//     copy b(k); use b     ->      wait for a; copy b(k); use a
//                                  wait for b; copy a(k + 1); use b

#include "Candidates.h"
#include "Halves.h"
#include "Rings.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"

enum { LargeAccumulators = 64 }; // Registers of a thread.

static Slice addressSlice(Arena *arena, const Pipeline *pipeline) {
  Slice slice = {arena, pipeline->loop, true, {arena}};
  FOR_EACH (copy, pipeline->copies)
    addAddressToSlice(&slice, *copy);
  return slice;
}

// The threads that run mma.sync also start its copies, and the tensor cores
// idle meanwhile unless ptxas can interleave the two. It cannot across a
// branch. So the copies are masked instead, if their addresses need no loads.
// Small tiles wait for memory anyway, and gain more by copying first.
static bool isBranchFree(Arena *arena, const Pipeline *pipeline) {
  MlirOperation loop = pipeline->loop;
  if (pipeline->isTma || !hasAttr(kernelOf(loop), AttrSmall))
    return false;
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  int64_t words = 0;
  FOR_EACH (mma, mmas) {
    if (planOf(*mma).unit != UnitMmaSync)
      return false;
    words += wordsHeld(typeOf(resultOf(*mma)));
  }
  FOR_EACH (copy, pipeline->copies)
    if (vectorInUse(*copy).length * elementBytes(accessOf(*copy).type) <
        WidestAccess)
      return false;
  Slice slice = addressSlice(arena, pipeline);
  Ops ops = opsOfSlice(&slice, blockOf(loop, 0));
  FOR_EACH (op, ops)
    if (!isPure(*op))
      return false;
  return words >= LargeAccumulators;
}

// Fills a slot for the iteration `ahead` steps after the one at `counter`.
static void buildPrefetch(Arena *arena, Builder *b, const Pipeline *pipeline,
                          MlirValue counter, MlirValue ahead, bool isMasked) {
  MlirOperation loop = pipeline->loop;
  MlirValue upper = operandOf(loop, 1), step = operandOf(loop, 2);
  // Counts the steps that are left, since adding them first could overflow.
  MlirValue left =
      buildBinaryInt(b, OpSubI, buildBinary(b, OpSubI, upper, counter), 1);
  MlirValue exists = buildBoth(
      b, buildCompare(b, CmpSlt, counter, upper),
      buildCompare(b, CmpUge, buildBinary(b, OpDivUI, left, step), ahead));
  Builder then = isMasked ? *b : buildWhen(b, exists);
  Slice slice = addressSlice(arena, pipeline);
  Map map = buildSliceAt(&then, &slice,
                         buildBinary(&then, OpAddI, counter,
                                     buildBinary(&then, OpMulI, ahead, step)));
  buildFillWhere(&then, pipeline, &map, isMasked ? exists : NO_VALUE);
  if (!pipeline->isTma)
    buildEffect(b, OpRingCommit, VALUES(pipeline->ring));
}

// The same from within the loop. It is built while the copies still exist, at
// the loop's end, and its ops are listed for moving to where the slot is free.
static Ops buildLoosePrefetch(Arena *arena, const Pipeline *pipeline,
                              int64_t ahead, bool isMasked) {
  MlirBlock body = blockOf(pipeline->loop, 0);
  MlirOperation yield = mlirBlockGetTerminator(body);
  Builder b = builderBefore(yield);
  b.location = mlirOperationGetLocation(pipeline->loop);
  MlirValue counter = mlirBlockGetArgument(body, 0);
  MlirValue steps = buildInt(&b, typeOf(counter), ahead);
  buildPrefetch(arena, &b, pipeline, counter, steps, isMasked);
  Ops ops = {0};
  for (MlirOperation op = definingOp(steps); !sameOp(op, yield);
       op = nextOp(op))
    VEC_PUSH(arena, ops, op);
  return ops;
}

static void moveAllAfter(Ops ops, MlirOperation place) {
  FOR_EACH (op, ops) {
    mlirOperationMoveAfter(*op, place);
    place = *op;
  }
}

// Moves the commit that ends a prefetch past the next MMA, which then starts
// the copies among its own instructions.
static void commitAfterMma(Ops prefetch) {
  MlirOperation commit = prefetch.at[prefetch.count - 1], op = nextOp(commit);
  while (op.ptr && opKind(op) != OpMma && opKind(op) != OpRingWait)
    op = nextOp(op);
  if (op.ptr && opKind(op) == OpMma)
    mlirOperationMoveAfter(commit, op);
}

// Lets each mma.sync leave its last slab for the next iteration, where the
// registers have room for two slabs. That fills the gap after the barrier,
// unless one warpgroup is waiting there for a ring of two stages anyway. The
// first iteration adds zeros, which would change a -0.
static void overlapBarrier(Arena *arena, const Pipeline *pipeline) {
  enum { MostWords = 192 };
  MlirOperation loop = pipeline->loop;
  bool gains = warpsOf(loop) == 2 * GroupWarps ||
               (warpsOf(loop) == GroupWarps && pipeline->stages > 2);
  // An unaligned epilogue needs those registers.
  if (hasAttr(kernelOf(loop), AttrFallback))
    return;
  Ops mmas = {0};
  Values accs = {0};
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    Ops own = {0};
    if (followAccumulator(arena, loop, i, &own) && own.count == 1 &&
        (isZero(operandOf(loop, 3 + i)) ||
         !isFloat(typeOf(operandOf(loop, 3 + i))))) {
      VEC_PUSH(arena, mmas, own.at[0]);
      VEC_PUSH(arena, accs, mlirOperationGetResult(loop, i));
    }
  }
  int64_t words = 0;
  FOR_EACH (mma, mmas) {
    Matmul live = liveMatmul(*mma);
    Plan plan = planOf(*mma);
    if (live.k < 2 * instructionDepth(live) || scaleOf(*mma).ptr)
      return;
    // A word holds an eighth of a row's or a column's slab.
    int64_t lines = live.m / plan.warps[0] + live.n / plan.warps[1];
    words += wordsHeld(typeOf(resultOf(*mma))) + 2 * lines * 8 / WarpSize;
  }
  if (mmas.count != nestedOpsOfKind(arena, loop, OpMma).count ||
      words > MostWords || !gains || !switchIsOn(loop, "overlap"))
    return;
  FOR_EACH (mma, mmas)
    setUnitAttr(*mma, "async");
  Builder b = builderAfter(loop);
  setIntAttr(buildPassThrough(&b, arena, OpMmaWait, accs), "pending", 0);
}

// Masked copies write zeros for iterations past the last, and those must land
// before the buffers' memory is used again.
static void drainRing(const Pipeline *pipeline) {
  Builder b = builderAfter(pipeline->loop);
  for (int64_t i = 2; i < pipeline->stages; i++)
    buildEffect(&b, OpRingCommit, VALUES(pipeline->ring));
  buildValue(&b, OpRingWait, intType(b.context, 32), VALUES(pipeline->ring));
}

// Threads take long to work out the prefetch's addresses. So where it can, a
// wgmma is started before that work and waited for after it. Returns the op for
// the prefetch to follow.
static MlirOperation startMma(Arena *arena, MlirOperation wait) {
  MlirOperation op = wait;
  while (op.ptr && opKind(op) != OpMma)
    op = nextOp(op);
  if (!op.ptr || planOf(op).unit != UnitWgmma || addsInSteps(op) ||
      !isShared(typeOf(operandOf(op, 0))) ||
      !hasAttr(kernelOf(op), AttrSmall) || !switchIsOn(op, "overlap"))
    return wait;
  setUnitAttr(op, "async");
  Builder b = builderAfter(op);
  setIntAttr(buildPassThrough(&b, arena, OpMmaWait, VALUES(resultOf(op))),
             "pending", 0);
  return op;
}

static void buildPrologue(Arena *arena, const Pipeline *pipeline,
                          int64_t steps) {
  MlirOperation loop = pipeline->loop;
  Builder b = builderBefore(loop);
  MlirType type = typeOf(operandOf(loop, 0));
  MlirValue upper = buildInt(&b, type, steps);
  MlirOperation prologue = buildFor(&b, buildInt(&b, type, 0), upper,
                                    buildInt(&b, type, 1), NO_VALUES);
  b = builderAtEnd(blockOf(prologue, 0), b.location);
  buildPrefetch(arena, &b, pipeline, operandOf(loop, 0),
                mlirBlockGetArgument(b.block, 0), false);
  buildEffect(&b, OpYield, NO_VALUES);
}

static void buildStages(Arena *arena, const Pipeline *pipeline) {
  bool isMasked = isBranchFree(arena, pipeline);
  buildPrologue(arena, pipeline, pipeline->stages - 1);
  Ops prefetch =
      buildLoosePrefetch(arena, pipeline, pipeline->stages - 1, isMasked);
  MlirOperation place = consumeRing(pipeline);
  moveAllAfter(prefetch, pipeline->isTma ? place : startMma(arena, place));
  if (!isMasked)
    return;
  commitAfterMma(prefetch);
  drainRing(pipeline);
  overlapBarrier(arena, pipeline);
}

static Pipeline partOf(const Pipeline *pipeline, intptr_t first,
                       intptr_t count) {
  Pipeline part = *pipeline;
  part.copies = (Ops){pipeline->copies.at + first, count};
  part.buffers = sliceValues(pipeline->buffers, first, count);
  return part;
}

// Moves the copies down to the first op that reads any of their buffers.
static void sinkCopies(Arena *arena, Ops copies) {
  MlirOperation first = NO_OP;
  FOR_EACH (copy, copies) {
    Ops readers = readersOf(arena, *copy);
    FOR_EACH (reader, readers)
      if (!first.ptr || mlirOperationIsBeforeInBlock(*reader, first))
        first = *reader;
  }
  if (mlirOperationIsBeforeInBlock(copies.at[0], first))
    FOR_EACH (copy, copies)
      if (mlirOperationIsBeforeInBlock(*copy, first))
        mlirOperationMoveBefore(*copy, first);
}

// Returns the wait.
static MlirOperation consumeHalf(const Pipeline *half) {
  Builder b = builderBefore(half->copies.at[0]);
  MlirOperation mark = definingOp(buildI32(&b, 0));
  consumeRing(half);
  return nextOp(mark);
}

static void buildHalves(Arena *arena, const Pipeline *pipeline) {
  bool isMasked = isBranchFree(arena, pipeline);
  intptr_t count = copiesInFirstHalf(arena, pipeline);
  Pipeline first = partOf(pipeline, 0, count),
           second = partOf(pipeline, count, pipeline->copies.count - count);
  sinkCopies(arena, second.copies);
  buildPrologue(arena, &first, 1);
  Ops fillsSecond = buildLoosePrefetch(arena, &second, 0, isMasked);
  Ops fillsFirst = buildLoosePrefetch(arena, &first, 1, isMasked);
  moveAllAfter(fillsSecond, consumeHalf(&first));
  moveAllAfter(fillsFirst, consumeHalf(&second));
  if (!isMasked)
    return;
  commitAfterMma(fillsSecond);
  commitAfterMma(fillsFirst);
  drainRing(pipeline);
}

bool pipelineLoops(Pass *pass, MlirOperation kernel) {
  Pipelines pipelines = plannedPipelines(pass->arena, kernel);
  // If --tile-specialize was left out, the loops that were for it are here too.
  FOR_EACH (pipeline, pipelines)
    if (opKind(pipeline->loop) == OpFor &&
        !hasAttr(pipeline->loop, AttrPrograms) &&
        !(pipeline->hasProducer && needsProducer(pass->arena, pipeline))) {
      openRing(pass, &pipelines, pipeline);
      (pipeline->stages > 1 ? buildStages : buildHalves)(pass->arena, pipeline);
    }
  eraseDeadOps(pass->arena, kernel);
  return true;
}
