#include "Candidates.h"

#include "tilec/Analysis/Memory.h"

static bool canRunAhead(Arena *arena, MlirOperation copy) {
  Access access = accessOf(copy);
  MlirOperation loop = parentOf(copy), alloc = definingOp(access.buffer);
  Slice slice = {arena, loop, true, {arena}};
  if (access.ring.ptr || opKind(alloc) != OpAlloc ||
      !sameOp(parentOf(alloc), loop))
    return false;
  if (stringAttrIs(copy, "engine", "threads"))
    return refuse(copy, "pipeline", "cp.async moves at least 4 bytes");
  const char *obstacle = earlyReadObstacle(arena, access.memory, loop);
  if (obstacle)
    return refuse(copy, "pipeline", "%s", obstacle);
  return addAddressToSlice(&slice, copy) ||
         refuse(copy, "pipeline",
                "its address needs a value that the loop carries or writes");
}

static bool isOrdinaryLoop(MlirOperation op) {
  return opKind(op) == OpFor && !hasAttr(op, AttrPrograms) &&
         !hasAttr(op, "unsignedCmp");
}

Pipelines findCandidates(Arena *arena, MlirOperation kernel) {
  Pipelines found = {0};
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    Pipeline pipeline = {*loop};
    FOR_EACH_OP (op, blockOf(*loop, 0))
      if (opKind(op) == OpCopy && isOrdinaryLoop(*loop) &&
          canRunAhead(arena, op))
        addCopy(arena, &pipeline, op);
    if (pipeline.copies.count)
      VEC_PUSH(arena, found, pipeline);
  }
  shareRings(arena, found);
  return found;
}

bool addPipelineToSlice(Slice *slice, const Pipeline *pipeline) {
  FOR_EACH (copy, pipeline->copies)
    if (isExposedWithin(slice->arena, operandOf(*copy, 0), slice->scope) ||
        !addAddressToSlice(slice, *copy))
      return false;
  for (MlirOperation op = pipeline->loop; opKind(op) != OpFunc;
       op = parentOf(op))
    if (!addControlToSlice(slice, op))
      return false;
  return true;
}

const char *producerObstacle(Arena *arena, const Pipeline *pipeline) {
  // A producer fills a slot at the last copy, but its consumer waits at the
  // first, so with another ring in between each could wait for the other.
  MlirOperation last = pipeline->copies.at[pipeline->copies.count - 1];
  for (MlirOperation op = pipeline->copies.at[0]; !sameOp(op, last);
       op = nextOp(op))
    if (nestedOpsOfKind(arena, op, OpCopy).count)
      return "a loop or a branch with copies lies between those of its loop";
  Slice slice = producerSlice(arena, kernelOf(last));
  return addPipelineToSlice(&slice, pipeline)
             ? NULL
             : "its loop's addresses or bounds need a tile, an atomic, or "
               "memory that the kernel writes";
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

Pipeline preludeOf(Arena *arena, const Pipeline *pipeline) {
  Pipeline prelude = {parentOf(pipeline->loop)};
  if (opKind(prelude.loop) == OpFor && !hasAttr(prelude.loop, AttrPrograms))
    return prelude;
  for (MlirOperation op = firstOp(mlirOperationGetBlock(pipeline->loop));
       opKind(op) != OpFor && !nestedOpsOfKind(arena, op, OpCopy).count;
       op = nextOp(op))
    if (opKind(op) == OpCopy && stringAttrIs(op, "engine", "tma") &&
        canRunAhead(arena, op))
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
            ? !canRunAhead(arena, *copy)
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
            ? !pipeline->isTma || producerObstacle(arena, pipeline)
            : !isOrdinaryLoop(pipeline->loop) || pipeline->stages < 2)
      return false;
  }
  return true;
}
