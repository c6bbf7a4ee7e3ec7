#include "Senders.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"

static Values addressOf(Arena *arena, MlirOperation store) {
  return sliceValues(operandsOf(arena, store), 0, 1 + accessOf(store).rank);
}

// Adds where it writes, and whether an iteration does.
static bool addAddress(Slice *slice, MlirOperation store) {
  Values address = addressOf(slice->arena, store);
  FOR_EACH (value, address)
    if (!addToSlice(slice, *value))
      return false;
  for (MlirOperation op = parentOf(store); opKind(op) != OpFor;
       op = parentOf(op))
    if (opKind(op) != OpIf || !addControlToSlice(slice, op))
      return false;
  return true;
}

static bool canSend(Arena *arena, MlirOperation store) {
  if (!hasAttr(store, AttrTma) || hasAttr(store, AttrInOrder))
    return false;
  // Every box needs a buffer of its own.
  MlirType tile = accessOf(store).type;
  if (scratchOf(store).bytes < elementCount(shapeOf(tile)) * elementBytes(tile))
    return false;
  Slice trial = producerSlice(arena, kernelOf(store));
  return addAddress(&trial, store) && !trial.handed.count;
}

MlirOperation chooseSent(Slice *slice, Pipelines pipelines) {
  MlirOperation kernel = slice->scope;
  if (!movesRegisters(kernel) || pingPongGroups(kernel) > 1 ||
      slice->handed.count || !switchIsOn(kernel, "copier"))
    return NO_OP;
  FOR_EACH (pipeline, pipelines) {
    MlirOperation loop = pipeline->loop;
    if (opKind(loop) != OpFor || hasAttr(loop, AttrPrograms))
      continue;
    // A loop with two rings gains more from --tile-stagger.
    intptr_t rings = 0;
    FOR_EACH (other, pipelines)
      rings += sameOp(other->loop, loop);
    Ops stores = nestedWrites(slice->arena, loop);
    FOR_EACH (store, stores)
      if (rings == 1 && sameOp(enclosingOp(*store, OpFor), loop) &&
          canSend(slice->arena, *store) && addAddress(slice, *store)) {
        setUnitAttr(*store, "sent");
        remark(*store, "a warp of the producer starts it");
        return *store;
      }
  }
  return NO_OP;
}

void buildSend(Arena *arena, Builder *b, MlirOperation store,
               const Map *values) {
  Values address = addressOf(arena, store);
  FOR_EACH (value, address)
    *value = mappedValue(values, *value);
  buildEffect(b, OpSend, address);
}
