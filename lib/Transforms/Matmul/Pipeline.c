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
// first loop is the prologue. No copy runs for an iteration that will not.

#include "Candidates.h"
#include "Rings.h"

#include "tilec/Dialect/Plan.h"

// Fills a slot for the iteration `ahead` steps after the one at `counter`.
static void buildPrefetch(Pass *pass, Builder *b, const Pipeline *pipeline,
                          MlirValue counter, MlirValue ahead) {
  MlirOperation loop = pipeline->loop;
  MlirValue upper = operandOf(loop, 1), step = operandOf(loop, 2);
  // Counts the steps that are left, since adding them first could overflow.
  MlirValue left =
      buildBinaryInt(b, OpSubI, buildBinary(b, OpSubI, upper, counter), 1);
  MlirValue exists = buildBoth(
      b, buildCompare(b, CmpSlt, counter, upper),
      buildCompare(b, CmpUge, buildBinary(b, OpDivUI, left, step), ahead));
  Builder then = buildWhen(b, exists);

  Slice slice = {pass->arena, loop, true, {pass->arena}};
  FOR_EACH (copy, pipeline->copies)
    addAddressToSlice(&slice, *copy);
  Map map = buildSliceAt(&then, &slice,
                         buildBinary(&then, OpAddI, counter,
                                     buildBinary(&then, OpMulI, ahead, step)));
  buildFill(&then, pipeline, &map);
  if (!pipeline->isTma)
    buildEffect(b, OpRingCommit, VALUES(pipeline->ring));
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

static void buildPipeline(Pass *pass, const Pipelines *all,
                          Pipeline *pipeline) {
  openRing(pass, all, pipeline);
  MlirOperation loop = pipeline->loop;
  Builder b = builderBefore(loop);
  MlirType type = typeOf(operandOf(loop, 0));
  MlirValue ahead = buildInt(&b, type, pipeline->stages - 1);
  MlirOperation prologue = buildFor(&b, buildInt(&b, type, 0), ahead,
                                    buildInt(&b, type, 1), NO_VALUES);
  b = builderAtEnd(blockOf(prologue, 0), b.location);
  buildPrefetch(pass, &b, pipeline, operandOf(loop, 0),
                mlirBlockGetArgument(b.block, 0));
  buildEffect(&b, OpYield, NO_VALUES);

  // The prefetch is built while the copies still exist, and then moved to where
  // its slot is free.
  MlirOperation yield = mlirBlockGetTerminator(blockOf(loop, 0));
  b = builderBefore(yield);
  b.location = mlirOperationGetLocation(loop);
  MlirOperation mark = definingOp(buildInt(&b, type, pipeline->stages - 1));
  buildPrefetch(pass, &b, pipeline, mlirBlockGetArgument(b.block, 0),
                resultOf(mark));
  MlirOperation place = consumeRing(pipeline);
  if (!pipeline->isTma)
    place = startMma(pass->arena, place);
  for (MlirOperation op = mark, next; !sameOp(op, yield); op = next) {
    next = nextOp(op);
    mlirOperationMoveAfter(op, place);
    place = op;
  }
}

bool pipelineLoops(Pass *pass, MlirOperation kernel) {
  Pipelines pipelines = plannedPipelines(pass->arena, kernel);
  // If --tile-specialize was left out, the loops that were for it are here too.
  FOR_EACH (pipeline, pipelines)
    if (opKind(pipeline->loop) == OpFor &&
        !hasAttr(pipeline->loop, AttrPrograms) &&
        !(pipeline->hasProducer && needsProducer(pass->arena, pipeline)))
      buildPipeline(pass, &pipelines, pipeline);
  eraseDeadOps(pass->arena, kernel);
  return true;
}
