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
// and into the block's next program. Loops that it cannot follow are left to
// --tile-pipeline.

#include "Teams.h"

typedef struct {
  Slice slice;
  Map control; // The loops and branches that hold a stream.
  Map streams; // From a loop to its stream.
  Map values;
} Producer;

static bool canFollow(Producer *producer, const Stream *stream) {
  FOR_EACH (copy, stream->copies)
    if (!addAddressToSlice(&producer->slice, *copy))
      return false;
  MlirOperation op = stream->loop;
  for (; opKind(op) != OpFunc; op = parentOf(op)) {
    OpKind kind = opKind(op);
    if ((kind != OpFor && kind != OpIf) || hasAttr(op, "unsignedCmp"))
      return false;
    for (int i = 0; i < (kind == OpFor ? 3 : 1); i++)
      if (!addToSlice(&producer->slice, operandOf(op, i)))
        return false;
  }
  for (op = stream->loop; opKind(op) != OpFunc; op = parentOf(op))
    mapSet(&producer->control, op.ptr, op.ptr);
  return true;
}

static void buildProducer(Producer *producer, Builder *b, MlirBlock source);

static void buildControl(Producer *producer, Builder *outer, MlirOperation op) {
  Builder b = *outer;
  b.location = mlirOperationGetLocation(op);
  Map *values = &producer->values;
  MlirValue first = mappedValue(values, operandOf(op, 0));
  MlirOperation copy;
  if (opKind(op) == OpFor) {
    copy = buildFor(&b, first, mappedValue(values, operandOf(op, 1)),
                    mappedValue(values, operandOf(op, 2)), NO_VALUES);
    mapValue(values, mlirBlockGetArgument(blockOf(op, 0), 0),
             mlirBlockGetArgument(blockOf(copy, 0), 0));
  } else {
    copy = buildIf(&b, first, NULL, 0, true);
  }
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++) {
    Builder inner = builderAtEnd(blockOf(copy, i), b.location);
    buildProducer(producer, &inner, blockOf(op, i));
    buildEffect(&inner, OpYield, NO_VALUES);
  }
}

static void buildProducer(Producer *producer, Builder *b, MlirBlock source) {
  const Stream *stream =
      source.ptr
          ? mapGet(&producer->streams, mlirBlockGetParentOperation(source).ptr)
          : NULL;
  FOR_EACH_OP (op, source) {
    if (isInSlice(&producer->slice, op))
      buildClone(b, op, &producer->values);
    else if (mapGet(&producer->control, op.ptr))
      buildControl(producer, b, op);
    if (stream && sameOp(op, stream->copies.at[stream->copies.count - 1]))
      buildFill(b, stream, &producer->values);
  }
}

// The producer fills a slot at its stream's last copy, but the consumer waits
// for it at the first. With another stream's loop between, each would wait for
// the other.
static bool holdsAnother(const Streams *streams, const Stream *stream) {
  FOR_EACH (other, *streams)
    if (other != stream && isWithin(other->loop, stream->loop)) {
      refuse(stream->copies.at[0], "producer warp",
             "its loop holds another loop of copies");
      return true;
    }
  return false;
}

static bool hasTmaCopy(Arena *arena, MlirOperation kernel) {
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies)
    if (stringAttrIs(*copy, "engine", "tma"))
      return true;
  return false;
}

bool specializeWarps(Pass *pass, MlirOperation kernel) {
  if (!checkLayouts(pass, kernel))
    return false;
  // Registers move between whole warpgroups, and three consumers get too few.
  int warps = warpsOf(kernel);
  if (nestedOpsOfKind(pass->arena, kernel, OpSpecialize).count ||
      !hasTmaCopy(pass->arena, kernel) ||
      !switchAllows(kernel, "producer warp", "specialize"))
    return true;
  if (warps != 4 && warps != 8) {
    refuse(kernel, "producer warp", "it needs 4 or 8 other warps, not %d",
           warps);
    return true;
  }

  Arena *arena = pass->arena;
  Producer producer = {
      {arena, kernel, false, {arena}}, {arena}, {arena}, {arena}};
  Streams streams = findStreams(pass, kernel, DeepestRing);
  MlirBlock body = blockOf(kernel, 0);
  MlirOperation first = firstOp(body), last = mlirBlockGetTerminator(body);
  FOR_EACH (stream, streams)
    if (stream->isTma && !holdsAnother(&streams, stream) &&
        (canFollow(&producer, stream) ||
         refuse(stream->copies.at[0], "producer warp",
                "its loop's addresses or bounds need a tile, a while loop or a "
                "carried value"))) {
      mapSet(&producer.streams, stream->loop.ptr, stream);
      openStream(pass, stream);
    }
  if (producer.streams.count != 1 ||
      !hasAttr(parentOf(streams.at[0].loop), "tile.programs"))
    removeAttr(kernel, "tile.teams");
  if (!producer.streams.count)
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
    if (stream->ring.ptr)
      consumeStream(stream);
  if (teamsOf(kernel) > 1)
    alternate(pass, &streams.at[0]);
  eraseDeadOps(arena, kernel);
  return true;
}
