#include "Candidates.h"
#include "Halves.h"

#include "tilec/Analysis/Memory.h"

// Whether the copy could start early, given its address.
static bool canStartEarly(Arena *arena, MlirOperation copy) {
  Access access = accessOf(copy);
  MlirOperation loop = parentOf(copy), alloc = definingOp(access.buffer);
  if (access.ring.ptr || opKind(alloc) != OpAlloc ||
      !sameOp(parentOf(alloc), loop))
    return false;
  if (stringAttrIs(copy, "engine", "threads"))
    return refuse(copy, "pipeline", "cp.async moves at least 4 bytes");
  const char *obstacle = earlyReadObstacle(arena, access.memory, loop);
  return !obstacle || refuse(copy, "pipeline", "%s", obstacle);
}

// A producer runs the loop itself, so only it can follow a carried address.
static bool followsFromCounter(Arena *arena, MlirOperation copy) {
  return addAddressToSlice(&(Slice){arena, parentOf(copy), true, {arena}},
                           copy);
}

static bool canRunAhead(Arena *arena, MlirOperation copy) {
  return canStartEarly(arena, copy) &&
         (followsFromCounter(arena, copy) ||
          refuse(copy, "pipeline",
                 "its address needs a value that the loop carries or writes"));
}

bool needsProducer(Arena *arena, const Pipeline *pipeline) {
  FOR_EACH (copy, pipeline->copies)
    if (!isTmaCopy(*copy) || !followsFromCounter(arena, *copy))
      return true;
  return false;
}

Pipeline withoutProducer(Arena *arena, const Pipeline *pipeline) {
  Pipeline own = {pipeline->loop};
  FOR_EACH (copy, pipeline->copies)
    if (canRunAhead(arena, *copy))
      addCopy(arena, &own, *copy);
  return own;
}

static bool isOrdinaryLoop(MlirOperation op) {
  return opKind(op) == OpFor && !hasAttr(op, AttrPrograms) &&
         !hasAttr(op, "unsignedCmp");
}

Pipelines findCandidates(Arena *arena, MlirOperation kernel) {
  Pipelines found = {0};
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    Pipeline pipeline = {*loop, .hasProducer = true};
    FOR_EACH_OP (op, blockOf(*loop, 0))
      if (opKind(op) == OpCopy && isOrdinaryLoop(*loop) &&
          canStartEarly(arena, op))
        addCopy(arena, &pipeline, op);
    if (!needsProducer(arena, &pipeline) || !suitsProducer(arena, &pipeline) ||
        !mayHaveProducer(kernel) || producerObstacle(arena, &pipeline))
      pipeline = withoutProducer(arena, &pipeline);
    if (pipeline.copies.count)
      VEC_PUSH(arena, found, pipeline);
  }
  shareRings(arena, found);
  return found;
}

MlirOperation lateCopy(Arena *arena, const Pipeline *pipeline) {
  Ops mmas = nestedOpsOfKind(arena, pipeline->loop, OpMma);
  if (!pipeline->isTma || mmas.count < 2 || pipeline->copies.count < 2)
    return NO_OP;
  MlirOperation last = mmas.at[mmas.count - 1];
  MlirValue buffer = operandOf(last, 1);
  intptr_t uses = 0;
  FOR_EACH_USE (use, buffer)
    uses++;
  FOR_EACH (copy, pipeline->copies)
    if (sameValue(accessOf(*copy).buffer, buffer) && uses == 2 &&
        isTile(typeOf(operandOf(last, 0))))
      return *copy;
  return NO_OP;
}

// The consumers wait for a slot at its first copy, so they could not hand over
// a scalar before its last.
static bool mayHandOver(Arena *arena, MlirOperation op) {
  Ops ops = nestedOps(arena, op);
  VEC_PUSH(arena, ops, op);
  FOR_EACH (each, ops)
    if (isBeyondProducer(arena, *each))
      return true;
  return false;
}

Pipeline preludeOf(Arena *arena, const Pipeline *pipeline) {
  Pipeline prelude = {parentOf(pipeline->loop)};
  if (opKind(prelude.loop) == OpFor && !hasAttr(prelude.loop, AttrPrograms))
    return prelude;
  for (MlirOperation op = firstOp(mlirOperationGetBlock(pipeline->loop));
       opKind(op) != OpFor && !nestedOpsOfKind(arena, op, OpCopy).count &&
       !(prelude.copies.count && mayHandOver(arena, op));
       op = nextOp(op))
    if (opKind(op) == OpCopy && isTmaCopy(op) && canRunAhead(arena, op))
      addCopy(arena, &prelude, op);
  return prelude;
}

// A ring is filled either by the producer warp or by the consumers, so loops
// share one only if a producer could take them all.
static bool mayShare(Arena *arena, const Pipeline *pipeline) {
  return pipeline->isTma &&
         !nestedOpsOfKind(arena, pipeline->loop, OpFor).count &&
         !producerObstacle(arena, pipeline);
}

static bool copyAlike(Arena *arena, const Pipeline *a, const Pipeline *b) {
  if (a->copies.count != b->copies.count)
    return false;
  MlirOperation lateOfA = lateCopy(arena, a), lateOfB = lateCopy(arena, b);
  for (intptr_t i = 0; i < a->copies.count; i++) {
    MlirOperation ofA = a->copies.at[i], ofB = b->copies.at[i];
    if (!mlirTypeEqual(typeOf(accessOf(ofA).buffer),
                       typeOf(accessOf(ofB).buffer)) ||
        sameOp(ofA, lateOfA) != sameOp(ofB, lateOfB))
      return false;
  }
  return true;
}

void shareRings(Arena *arena, Pipelines pipelines) {
  FOR_EACH (pipeline, pipelines) {
    pipeline->number = pipeline - pipelines.at;
    const Pipeline *owner =
        pipeline->number && mayShare(arena, pipeline) ? pipelines.at : pipeline;
    while (owner != pipeline &&
           !(copyAlike(arena, owner, pipeline) && mayShare(arena, owner)))
      owner++;
    pipeline->ringOwner = owner->number;
  }
}

bool holdsPlan(Arena *arena, MlirOperation kernel) {
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies) {
    MlirOperation loop = parentOf(*copy);

    if (hasAttr(*copy, AttrPipeline)
            ? !(hasAttr(*copy, AttrProducer) ? canStartEarly
                                             : canRunAhead)(arena, *copy)
            : isOrdinaryLoop(loop) && !hasAttr(loop, AttrMostStages) &&
                  canRunAhead(arena, *copy))
      return false;
  }
  Pipelines pipelines = plannedPipelines(arena, kernel);
  FOR_EACH (pipeline, pipelines) {

    FOR_EACH (copy, pipeline->copies)
      if (!sameOp(parentOf(*copy), pipeline->loop))
        return false;
    if (pipeline->hasProducer
            ? producerObstacle(arena, pipeline) != NULL
            : !isOrdinaryLoop(pipeline->loop) ||
                  (pipeline->stages < 2 && !copiesInFirstHalf(arena, pipeline)))
      return false;
  }
  return true;
}
