#include "Rings.h"

#include "tilec/Dialect/Access.h"

void openStream(Pass *pass, const Streams *all, Stream *stream) {
  FOR_EACH (open, *all)
    if (open->ring.ptr && sameOp(open->loop, stream->twin) &&
        open->isLate == stream->isLate) {
      stream->ring = open->ring;
      stream->buffers = open->buffers;
      return;
    }
  // A TMA ring keeps its place and its phases for the whole kernel.
  Builder b = stream->isTma
                  ? builderAtStart(blockOf(kernelOf(stream->loop), 0),
                                   mlirOperationGetLocation(stream->loop))
                  : builderBefore(stream->loop);
  stream->ring = buildValue(&b, OpRing, ringType(b.context), NO_VALUES);
  setStringAttr(definingOp(stream->ring), "engine",
                stream->isTma ? "tma" : "async");
  setIntAttr(definingOp(stream->ring), "slots", stream->slots);
  FOR_EACH (copy, stream->copies) {
    grant(*copy, "pipeline");
    if (stream->slots == stream->roomySlots)
      refuse(*copy, "more stages", "shared memory has no room for another");
    if (!stream->isTma && stringAttrIs(*copy, "engine", "tma"))
      refuse(*copy, "TMA", "another copy of its loop cannot have it");
    b.location = mlirOperationGetLocation(*copy);
    MlirValue buffer =
        buildValue(&b, OpAlloc, typeOf(accessOf(*copy).buffer), NO_VALUES);
    setIntAttr(definingOp(buffer), "slots", stream->slots);
    if (stream->isTma)
      setUnitAttr(definingOp(buffer), AttrExclusive);
    VEC_PUSH(pass->arena, stream->buffers, buffer);
  }
}

static MlirValue buildSlot(Builder *b, MlirValue buffer, MlirValue slot) {
  return buildValue(b, OpSlot, typeOf(buffer), VALUES(buffer, slot));
}

void buildFill(Builder *b, const Stream *stream, const Map *map) {
  MlirValue slot = buildValue(b, OpRingAcquire, intType(b->context, 32),
                              VALUES(stream->ring));
  for (intptr_t i = 0; i < stream->copies.count; i++) {
    MlirOperation original = stream->copies.at[i];
    Builder at = *b;
    at.location = mlirOperationGetLocation(original);
    Access access = accessOf(original);
    access.memory = mappedValue(map, access.memory);
    for (int axis = 0; axis < access.rank; axis++)
      access.index[axis] = mappedValue(map, access.index[axis]);
    access.mask = mappedValue(map, access.mask);
    access.buffer = buildSlot(&at, stream->buffers.at[i], slot);
    access.ring = stream->ring;
    MlirOperation copy =
        buildCopy(&at, &access, stream->isTma ? "tma" : "async");
    copyAccessHints(original, copy);
    if (stream->isTma && hasAttr(original, "multicast"))
      setUnitAttr(copy, "multicast");
  }
  if (stream->isTma)
    buildEffect(b, OpRingCommit, VALUES(stream->ring));
}

// The later of `last` and the last op beside it that reads the buffer.
static MlirOperation lastReader(MlirValue buffer, MlirOperation last) {
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    while (!sameOp(parentOf(user), parentOf(last)))
      user = parentOf(user);
    if (mlirOperationIsBeforeInBlock(last, user))
      last = user;
  }
  return last;
}

MlirOperation consumeStream(const Stream *stream) {
  Builder b = builderBefore(stream->copies.at[0]);
  MlirValue slot =
      buildValue(&b, OpRingWait, intType(b.context, 32), VALUES(stream->ring));
  MlirOperation last = definingOp(slot);
  for (intptr_t i = 0; i < stream->copies.count; i++) {
    MlirOperation copy = stream->copies.at[i];
    b = builderBefore(copy);
    MlirValue buffer = buildSlot(&b, stream->buffers.at[i], slot);
    replaceOp(definingOp(accessOf(copy).buffer), buffer);
    mlirOperationDestroy(copy);
    last = lastReader(buffer, last);
  }
  if (!stream->isTma)
    return definingOp(slot);
  b = builderAfter(last);
  return buildEffect(&b, OpRingRelease, VALUES(stream->ring));
}

MlirValue ringOf(MlirValue buffer) {
  MlirOperation slot = definingOp(buffer);
  if (opKind(slot) != OpSlot || definingKind(operandOf(slot, 1)) != OpRingWait)
    return NO_VALUE;
  MlirValue ring = operandOf(definingOp(operandOf(slot, 1)), 0);
  return stringAttrIs(definingOp(ring), "engine", "tma") ? ring : NO_VALUE;
}
