#include "LoopPlan.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"

#include <stdlib.h>

void addCopy(Arena *arena, Pipeline *pipeline, MlirOperation copy) {
  pipeline->isTma =
      pipeline->hasProducer ||
      ((pipeline->isTma || !pipeline->copies.count) && isTmaCopy(copy));
  pipeline->stageBytes += slotBytes(typeOf(accessOf(copy).buffer));
  VEC_PUSH(arena, pipeline->copies, copy);
}

bool onlyAccumulates(Arena *arena, MlirOperation loop) {
  Ops mmas = {0};
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++)
    if (isTile(typeOf(mlirOperationGetResult(loop, i))) &&
        !followAccumulator(arena, loop, i, &mmas))
      return false;
  FOR_EACH (mma, mmas)
    if (scaleOf(*mma).ptr)
      return false;
  return true;
}

int64_t accumulatorWords(MlirOperation mma) {
  MlirType type = typeOf(resultOf(mma));
  MlirOperation loop = parentOf(mma);
  if (planOf(mma).unit != UnitMmaSync || opKind(loop) != OpFor)
    return wordsHeld(type);
  MlirOperation yield = mlirBlockGetTerminator(blockOf(loop, 0));
  bool hasSum = false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(yield); i++) {
    MlirValue next = operandOf(yield, i);
    hasSum |= mlirTypeEqual(typeOf(next), type) && definingKind(next) != OpMma;
  }
  return wordsHeld(type) << hasSum;
}

void recordPipeline(const Pipeline *pipeline) {
  FOR_EACH (copy, pipeline->copies) {
    setIntAttr(*copy, AttrPipeline, pipeline->number);
    setIntAttr(*copy, AttrStages, pipeline->stages);
    if (pipeline->hasProducer)
      setUnitAttr(*copy, AttrProducer);
    if (pipeline->ringOwner != pipeline->number)
      setIntAttr(*copy, AttrRingOwner, pipeline->ringOwner);
  }
}

void clearPlan(Arena *arena, MlirOperation kernel) {
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies) {
    removeAttr(*copy, AttrPipeline);
    removeAttr(*copy, AttrStages);
    removeAttr(*copy, AttrProducer);
    removeAttr(*copy, AttrRingOwner);
  }
}

// With none of its copies yet.
static Pipeline pipelineOf(MlirOperation copy) {
  int64_t number = getIntAttr(copy, AttrPipeline, 0);
  return (Pipeline){parentOf(copy),
                    .hasProducer = hasAttr(copy, AttrProducer),
                    .stages = getIntAttr(copy, AttrStages, 1),
                    .mostStages = getIntAttr(parentOf(copy), AttrMostStages, 1),
                    .number = number,
                    .ringOwner = getIntAttr(copy, AttrRingOwner, number)};
}

static int compareNumbers(const void *a, const void *b) {
  int64_t first = ((const Pipeline *)a)->number;
  int64_t second = ((const Pipeline *)b)->number;
  return (first > second) - (first < second);
}

Pipelines plannedPipelines(Arena *arena, MlirOperation kernel) {
  Pipelines all = {0};
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies) {
    if (!hasAttr(*copy, AttrPipeline))
      continue;
    Pipeline own = pipelineOf(*copy);
    intptr_t i = all.count - 1;
    while (i >= 0 && all.at[i].number != own.number)
      i--;
    if (i < 0) {
      i = all.count;
      VEC_PUSH(arena, all, own);
    }
    addCopy(arena, &all.at[i], *copy);
  }
  if (all.count)
    qsort(all.at, all.count, sizeof(Pipeline), compareNumbers);
  return all;
}

Pipelines pipelinedLoops(Arena *arena, MlirOperation kernel) {
  Pipelines all = {0};
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    Pipeline whole = {0};
    FOR_EACH_OP (op, blockOf(*loop, 0)) {
      if (opKind(op) != OpCopy || !hasAttr(op, AttrPipeline))
        continue;
      if (!whole.copies.count)
        whole = pipelineOf(op);
      addCopy(arena, &whole, op);
    }
    if (whole.copies.count && !hasAttr(*loop, AttrPrograms))
      VEC_PUSH(arena, all, whole);
  }
  return all;
}
