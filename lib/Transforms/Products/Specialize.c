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
// longer. Loops that it cannot follow are left to --tile-pipeline.

#include "Rings.h"
#include "Teams.h"

typedef struct {
  Slice slice;
  Map fills; // From a stream's last copy to the stream.
  Map values;
} Producer;

static bool canFollow(Producer *producer, const Stream *stream) {
  if (straddlesCopies(producer->slice.arena, stream))
    return refuse(
        stream->copies.at[0], "producer warp",
        "a loop or a branch with copies lies between those of its loop");
  // A failure would leave loops half followed, so it is tried apart first.
  Slice trial = producerSlice(producer->slice.arena, producer->slice.scope);
  return (addStreamToSlice(&trial, stream) &&
          addStreamToSlice(&producer->slice, stream)) ||
         refuse(
             stream->copies.at[0], "producer warp",
             "it follows an acquire, or its loop's addresses or bounds need a "
             "tile, an atomic, or memory that the kernel writes");
}

static MlirOperation lastCopy(const Stream *stream) {
  return stream->copies.at[stream->copies.count - 1];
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
    const Stream *stream = mapGet(&producer->fills, op.ptr);
    if (stream)
      buildFill(b, stream, &producer->values);
  }
}

static bool isTaken(const Streams *streams, const Stream *stream) {
  FOR_EACH (other, *streams)
    if (sameOp(other->copies.at[0], stream->copies.at[0]))
      return true;
  return false;
}

static Streams chooseStreams(Pass *pass, Producer *producer) {
  Arena *arena = pass->arena;
  Streams found = findStreams(pass, producer->slice.scope, DeepestRing),
          chosen = {0};
  int64_t spentBytes = 0;
  FOR_EACH (stream, found) {
    if (!stream->isTma || !canFollow(producer, stream))
      continue;
    stream->spareBytes -= spentBytes;
    Stream prelude = preludeOf(arena, stream);
    if (hasLateCopy(arena, stream) && switchIsOn(stream->loop, "stagger"))
      VEC_PUSH(arena, chosen, splitStream(arena, stream));
    VEC_PUSH(arena, chosen, *stream);
    if (prelude.copies.count && !isTaken(&chosen, &prelude) &&
        canFollow(producer, &prelude)) {
      VEC_PUSH(arena, chosen, prelude);
      spentBytes += (prelude.slots - 1) * prelude.slotBytes;
    }
  }
  return chosen;
}

static bool hasTmaCopy(Arena *arena, MlirOperation kernel) {
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies)
    if (stringAttrIs(*copy, "engine", "tma"))
      return true;
  return false;
}

bool specializeWarps(Pass *pass, MlirOperation kernel) {
  // Registers move between whole warpgroups, and three consumers get too few.
  int warps = warpsOf(kernel);
  if (nestedOpsOfKind(pass->arena, kernel, OpSpecialize).count ||
      !hasTmaCopy(pass->arena, kernel) ||
      !hasFeature(pass->target, FeatureSetmaxnreg) ||
      !switchAllows(kernel, "producer warp", "specialize"))
    return true;
  if (warps != 4 && warps != 8) {
    refuse(kernel, "producer warp", "it needs 4 or 8 other warps, not %d",
           warps);
    return true;
  }

  Arena *arena = pass->arena;
  Producer producer = {producerSlice(arena, kernel), {arena}, {arena}};
  Streams streams = chooseStreams(pass, &producer);
  MlirBlock body = blockOf(kernel, 0);
  MlirOperation first = firstOp(body), last = mlirBlockGetTerminator(body);
  FOR_EACH (stream, streams) {
    mapSet(&producer.fills, lastCopy(stream).ptr, stream);
    openStream(pass, &streams, stream);
  }
  if (streams.count != 1 ||
      !hasAttr(parentOf(streams.at[0].loop), AttrPrograms))
    removeAttr(kernel, AttrTeams);
  if (!streams.count)
    return true;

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
  FOR_EACH (stream, streams)
    consumeStream(stream);
  if (teamsOf(kernel) > 1)
    alternate(pass, &streams.at[0]);
  eraseDeadOps(arena, kernel);
  return true;
}
