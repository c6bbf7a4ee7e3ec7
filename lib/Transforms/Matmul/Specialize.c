// Specialize.c: give a kernel's copies to a producer warp of their own.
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
//
// One thread is enough for TMA. For cp.async, the producer is a warp or a
// warpgroup, and also holds the tiles of indices. A scalar that it cannot
// compute, such as a reduction's, the consumers hand it through shared memory.

#include "Candidates.h"
#include "Nests.h"
#include "Patches.h"
#include "PingPong.h"
#include "Rings.h"
#include "Senders.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

typedef struct {
  Slice slice;
  Map fills; // From a pipeline's last copy to the pipeline.
  Map values;
  Map mailboxes; // From a type to the buffer that hands over its scalars.
  MlirOperation sent;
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

static MlirValue mailboxFor(Producer *producer, MlirType type) {
  MlirValue mailbox = {mapGet(&producer->mailboxes, type.ptr)};
  if (mailbox.ptr)
    return mailbox;
  MlirOperation kernel = producer->slice.scope;
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  mailbox = buildValue(&b, OpAlloc,
                       sharedType((int64_t[]){1, 1}, type, 1, NarrowestSwizzle),
                       NO_VALUES);
  setUnitAttr(definingOp(mailbox), AttrExclusive);
  mapSet(&producer->mailboxes, type.ptr, mailbox.ptr);
  return mailbox;
}

static void buildJointBarrier(Builder *b) {
  setUnitAttr(buildEffect(b, OpBarrier, NO_VALUES), "joint");
}

// The first barrier keeps the write behind the producer's read of the last.
static void handOver(Producer *producer, Builder *b, MlirValue scalar) {
  MlirValue mailbox = mailboxFor(producer, typeOf(scalar));
  Builder consumer = builderAfterValue(scalar);
  buildJointBarrier(&consumer);
  buildEffect(&consumer, OpWriteShared, VALUES(scalar, mailbox));
  buildJointBarrier(&consumer);
  buildJointBarrier(b);
  buildJointBarrier(b);
  mapValue(&producer->values, scalar,
           buildValue(b, OpReadShared, typeOf(scalar), VALUES(mailbox)));
  remark(definingOp(scalar), "its result is handed to the producer warp");
}

static void buildProducer(Producer *producer, Builder *b, MlirBlock source) {
  FOR_EACH_OP (op, source) {
    Values results = resultsOf(producer->slice.arena, op);
    FOR_EACH (result, results)
      if (mapGet(&producer->slice.handed, result->ptr))
        handOver(producer, b, *result);
    if (isInSlice(&producer->slice, op))
      buildClone(b, op, &producer->values);
    else if (mapGet(&producer->slice.followed, op.ptr))
      buildControl(producer, b, op);
    if (sameOp(op, producer->sent))
      buildSend(producer->slice.arena, b, op, &producer->values);
    const Pipeline *pipeline = mapGet(&producer->fills, op.ptr);
    if (pipeline)
      buildFill(b, pipeline, &producer->values);
  }
}

// The warps that the producer lacks become registers. That is the same change
// to every layout, so tiles that agreed still do.
static MlirType onWarps(MlirType tile, int warps) {
  Layout layout = layoutOf(tile);
  layout.threadBits = LaneBits + floorLog2(warps);
  return withLayout(tile, &layout);
}

static void layOutFor(Arena *arena, MlirBlock block, int warps) {
  Values values = argumentsOf(arena, block);
  FOR_EACH_OP (op, block) {
    appendValues(arena, &values, resultsOf(arena, op));
    if (opKind(op) == OpCopy)
      setAttr(
          op, "layout",
          mlirRankedTensorTypeGetEncoding(onWarps(accessOf(op).type, warps)));
    for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
      if (blockOf(op, i).ptr)
        layOutFor(arena, blockOf(op, i), warps);
  }
  FOR_EACH (value, values)
    if (isTile(typeOf(*value)))
      mlirValueSetType(*value, onWarps(typeOf(*value), warps));
}

// One warp takes about as long to start a slot's few cp.async copies as its TMA
// copies, and for both it may take longer than the MMAs. With more blocks on a
// multiprocessor, a second warp in each would cost registers.
static bool hasRoomForCopier(MlirOperation kernel) {
  return plannedOccupancy(kernel) <= 2 && switchIsOn(kernel, "copier");
}

bool specializeWarps(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  Producer producer = {producerSlice(arena, kernel), {arena}, {arena}, {arena}};
  int warps = 0;
  copyPatches(arena, kernel);
  Pipelines planned = plannedPipelines(arena, kernel), pipelines = {0};
  FOR_EACH (pipeline, planned)
    if (pipeline->hasProducer) {
      addPipelineToSlice(&producer.slice, pipeline);
      warps = maxInt(warps, copyingWarps(pipeline));
      VEC_PUSH(arena, pipelines, *pipeline);
    }
  if (!pipelines.count)
    return true;
  // If --tile-schedule has not run, there are no programs to take in turn.
  if (pipelines.count != 1 || producer.slice.handed.count ||
      !hasAttr(parentOf(nestOf(pipelines.at[0].loop)), AttrPrograms))
    removeAttr(kernel, AttrPingPong);
  if (warps <= 1)
    producer.sent = chooseSent(&producer.slice, pipelines);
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
  if (warps == 1 && !producer.slice.handed.count && hasRoomForCopier(kernel))
    setUnitAttr(roles, "copier");
  // A barrier takes whole warps.
  warps = maxInt(warps, producer.slice.handed.count > 0);
  if (warps) {
    setIntAttr(roles, "warps", warps);
    layOutFor(arena, b.block, warps);
  }

  MlirBlock consumer = addBlock(roles, 1, NO_VALUES);
  for (MlirOperation op = first, next; !sameOp(op, roles); op = next) {
    next = nextOp(op);
    if (opKind(op) != OpPrologue)
      moveToEnd(op, consumer);
  }
  FOR_EACH (pipeline, pipelines)
    consumeRing(pipeline);
  eraseDeadOps(arena, kernel);
  FOR_EACH (pipeline, pipelines)
    if (opKind(pipeline->loop) == OpFor &&
        !hasAttr(pipeline->loop, AttrPrograms))
      collapseNest(pipeline->loop);
  if (pingPongGroups(kernel) > 1)
    buildPingPong(pass, &pipelines.at[0]);
  eraseDeadOps(arena, kernel);
  return true;
}
