// Specialize.c: give a kernel's TMA copies to a producer warp of their own.
//
//   for k:                    tile.specialize producer {
//     copy(k) to %buffer        for k: fill the next slot with copy(k)
//     use %buffer        ->   } consumer {
//                               for k: wait for a slot, use it, release it
//                             }
//
// The producer is the part of the kernel that the copies depend on: scalars and
// control flow. It runs as far ahead as the ring allows, through nested loops
// and into the block's next program. An operand that is loaded once, before a
// loop, has a ring of its own, and so has one that --tile-stagger will hold for
// longer. --tile-plan-loops has chosen its copies, and leaves the rest to
// --tile-pipeline.

#include "Candidates.h"
#include "PingPong.h"
#include "Rings.h"

typedef struct {
  Slice slice;
  Map fills; // From a pipeline's last copy to the pipeline.
  Map values;
} Producer;

static MlirOperation lastCopy(const Pipeline *pipeline) {
  return pipeline->copies.at[pipeline->copies.count - 1];
}

static void buildProducer(Producer *producer, Builder *b, MlirBlock source);

// Those of `values` whose counterparts in `keys` the producer follows.
static Values followedOf(const Producer *producer, Values values, Values keys) {
  Values kept = {0};
  for (intptr_t i = 0; i < keys.count; i++)
    if (mapGet(&producer->slice.followed, keys.at[i].ptr))
      VEC_PUSH(producer->slice.arena, kept,
               values.at[values.count - keys.count + i]);
  return kept;
}

// The first `fixed` of the values, then the followed ones among the rest.
static Values keptOf(const Producer *producer, Values values, intptr_t fixed,
                     Values keys) {
  Values kept = {0};
  appendValues(producer->slice.arena, &kept, sliceValues(values, 0, fixed));
  appendValues(producer->slice.arena, &kept,
               followedOf(producer, values, keys));
  return kept;
}

static Values mappedValues(const Producer *producer, Values values) {
  FOR_EACH (value, values)
    *value = mappedValue(&producer->values, *value);
  return values;
}

// A copy of a loop or a branch that carries only what the producer follows.
static void buildControl(Producer *producer, Builder *outer, MlirOperation op) {
  Arena *arena = producer->slice.arena;
  Builder b = *outer;
  b.location = mlirOperationGetLocation(op);
  OpKind kind = opKind(op);
  Values results = resultsOf(arena, op),
         kept = followedOf(producer, results, results);
  Values inputs = kind == OpWhile ? argumentsOf(arena, blockOf(op, 0))
                  : kind == OpFor ? results
                                  : NO_VALUES;
  MlirType *types = ARENA_ARRAY(arena, MlirType, kept.count);
  for (intptr_t i = 0; i < kept.count; i++)
    types[i] = typeOf(kept.at[i]);
  Values operands = keptOf(producer, operandsOf(arena, op),
                           kind == OpFor ? 3 : kind == OpIf, inputs);
  MlirOperation copy =
      buildOp(&b, opKindName(kind), mappedValues(producer, operands), types,
              kept.count, (int)mlirOperationGetNumRegions(op));

  for (int region = 0; region < mlirOperationGetNumRegions(op); region++) {
    MlirBlock source = blockOf(op, region);
    if (!source.ptr)
      continue;
    Values arguments =
        keptOf(producer, argumentsOf(arena, source), kind == OpFor,
               kind == OpWhile && region ? results : inputs);
    Builder inner = builderAtEnd(addBlock(copy, region, arguments), b.location);
    for (intptr_t i = 0; i < arguments.count; i++)
      mapValue(&producer->values, arguments.at[i],
               mlirBlockGetArgument(inner.block, i));
    buildProducer(producer, &inner, source);
    MlirOperation end = mlirBlockGetTerminator(source);
    Values passed =
        keptOf(producer, operandsOf(arena, end), opKind(end) == OpCondition,
               kind == OpWhile && region ? inputs : results);
    buildEffect(&inner, opKind(end), mappedValues(producer, passed));
  }
  for (intptr_t i = 0; i < kept.count; i++)
    mapValue(&producer->values, kept.at[i], mlirOperationGetResult(copy, i));
}

static void buildProducer(Producer *producer, Builder *b, MlirBlock source) {
  FOR_EACH_OP (op, source) {
    if (isInSlice(&producer->slice, op))
      buildClone(b, op, &producer->values);
    else if (mapGet(&producer->slice.followed, op.ptr))
      buildControl(producer, b, op);
    const Pipeline *pipeline = mapGet(&producer->fills, op.ptr);
    if (pipeline)
      buildFill(b, pipeline, &producer->values);
  }
}

bool specializeWarps(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  Producer producer = {producerSlice(arena, kernel), {arena}, {arena}};
  Pipelines planned = plannedPipelines(arena, kernel), pipelines = {0};
  FOR_EACH (pipeline, planned)
    if (pipeline->hasProducer) {
      addPipelineToSlice(&producer.slice, pipeline);
      VEC_PUSH(arena, pipelines, *pipeline);
    }
  if (!pipelines.count)
    return true;
  // If --tile-schedule has not run, there are no programs to take in turn.
  if (pipelines.count != 1 ||
      !hasAttr(parentOf(pipelines.at[0].loop), AttrPrograms))
    removeAttr(kernel, AttrPingPong);
  MlirBlock body = blockOf(kernel, 0);
  MlirOperation first = firstOp(body), last = mlirBlockGetTerminator(body);
  FOR_EACH (pipeline, pipelines) {
    mapSet(&producer.fills, lastCopy(pipeline).ptr, pipeline);
    openRing(pass, &pipelines, pipeline);
  }

  Builder b = builderBefore(last);
  b.location = mlirOperationGetLocation(kernel);
  MlirOperation roles =
      buildOp(&b, opKindName(OpSpecialize), NO_VALUES, NULL, 0, 2);
  b = builderAtEnd(addBlock(roles, 0, NO_VALUES), b.location);
  buildProducer(&producer, &b, body);

  MlirBlock consumer = addBlock(roles, 1, NO_VALUES);
  for (MlirOperation op = first, next; !sameOp(op, roles); op = next) {
    next = nextOp(op);
    mlirOperationRemoveFromParent(op);
    mlirBlockAppendOwnedOperation(consumer, op);
  }
  FOR_EACH (pipeline, pipelines)
    consumeRing(pipeline);
  if (pingPongGroups(kernel) > 1)
    buildPingPong(pass, &pipelines.at[0]);
  eraseDeadOps(arena, kernel);
  return true;
}
