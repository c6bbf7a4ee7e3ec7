#include "Rings.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

void openRing(Pass *pass, const Pipelines *all, Pipeline *pipeline) {
  FOR_EACH (open, *all)
    if (open->ring.ptr && open->number == pipeline->ringOwner) {
      pipeline->ring = open->ring;
      pipeline->buffers = open->buffers;
      return;
    }
  // A TMA ring keeps its place and its phases for the whole kernel.
  Builder b = pipeline->isTma
                  ? builderAtStart(blockOf(kernelOf(pipeline->loop), 0),
                                   mlirOperationGetLocation(pipeline->loop))
                  : builderBefore(pipeline->loop);
  pipeline->ring = buildValue(&b, OpRing, ringType(b.context), NO_VALUES);
  setStringAttr(definingOp(pipeline->ring), "engine",
                pipeline->isTma ? "tma" : "async");
  setIntAttr(definingOp(pipeline->ring), "slots",
             pipeline->isTma ? pipeline->stages : maxInt(pipeline->stages, 2));
  FOR_EACH (copy, pipeline->copies) {
    b.location = mlirOperationGetLocation(*copy);
    MlirValue buffer =
        buildValue(&b, OpAlloc, typeOf(accessOf(*copy).buffer), NO_VALUES);
    if (pipeline->stages > 1)
      setIntAttr(definingOp(buffer), "slots", pipeline->stages);
    if (pipeline->isTma)
      setUnitAttr(definingOp(buffer), AttrExclusive);
    VEC_PUSH(pass->arena, pipeline->buffers, buffer);
  }
}

static MlirValue buildSlot(Builder *b, MlirValue buffer, MlirValue slot) {
  return getIntAttr(definingOp(buffer), "slots", 1) > 1
             ? buildValue(b, OpSlot, typeOf(buffer), VALUES(buffer, slot))
             : buffer;
}

void buildFillWhere(Builder *b, const Pipeline *pipeline, const Map *map,
                    MlirValue isWanted) {
  MlirValue slot = buildValue(b, OpRingAcquire, intType(b->context, 32),
                              VALUES(pipeline->ring));
  for (intptr_t i = 0; i < pipeline->copies.count; i++) {
    MlirOperation original = pipeline->copies.at[i];
    Builder at = *b;
    at.location = mlirOperationGetLocation(original);
    Access access = accessOf(original);
    access.memory = mappedValue(map, access.memory);
    for (int axis = 0; axis < access.rank; axis++)
      access.index[axis] = mappedValue(map, access.index[axis]);
    access.mask = mappedValue(map, access.mask);
    if (isWanted.ptr) {
      MlirType flags = withElement(access.type, typeOf(isWanted));
      access.mask = buildBoth(
          &at, access.mask, buildValue(&at, OpSplat, flags, VALUES(isWanted)));
    }
    access.buffer = buildSlot(&at, pipeline->buffers.at[i], slot);
    access.ring = pipeline->ring;
    bool isTma = pipeline->isTma && isTmaCopy(original);
    MlirOperation copy = buildCopy(&at, &access, isTma ? "tma" : "async");
    copyAccessHints(original, copy);
    if (isTma) {
      copyAttr(original, copy, AttrMulticast);
      copyAttr(original, copy, AttrPromotion);
      copyAttr(original, copy, AttrNarrowed);
      copyAttr(original, copy, "patch");
    }
  }
  if (pipeline->isTma)
    buildEffect(b, OpRingCommit, VALUES(pipeline->ring));
}

Ops readersOf(Arena *arena, MlirOperation copy) {
  Ops readers = {0};
  FOR_EACH_USE (use, accessOf(copy).buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    while (!sameOp(parentOf(user), parentOf(copy)))
      user = parentOf(user);
    if (!sameOp(user, copy))
      VEC_PUSH(arena, readers, user);
  }
  return readers;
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

MlirOperation consumeRing(const Pipeline *pipeline) {
  Builder b = builderBefore(pipeline->copies.at[0]);
  MlirValue slot = buildValue(&b, OpRingWait, intType(b.context, 32),
                              VALUES(pipeline->ring));
  MlirOperation last = definingOp(slot);
  for (intptr_t i = 0; i < pipeline->copies.count; i++) {
    MlirOperation copy = pipeline->copies.at[i];
    b = builderBefore(copy);
    MlirValue old = accessOf(copy).buffer;
    MlirValue buffer = buildSlot(&b, pipeline->buffers.at[i], slot);
    mlirOperationDestroy(copy);
    last = lastReader(old, last);
    replaceOp(definingOp(old), buffer);
  }
  if (!pipeline->isTma)
    return definingOp(slot);
  b = builderAfter(last);
  return buildEffect(&b, OpRingRelease, VALUES(pipeline->ring));
}

MlirValue ringOf(MlirValue buffer) {
  MlirOperation slot = definingOp(buffer);
  if (opKind(slot) != OpSlot || definingKind(operandOf(slot, 1)) != OpRingWait)
    return NO_VALUE;
  MlirValue ring = operandOf(definingOp(operandOf(slot, 1)), 0);
  return stringAttrIs(definingOp(ring), "engine", "tma") ? ring : NO_VALUE;
}
