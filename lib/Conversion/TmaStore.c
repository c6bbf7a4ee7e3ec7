// TmaStore.c: stores through the tensor memory accelerator. Each warp stores
// its own boxes, so none waits for another. It fills one staging buffer while
// TMA drains the other. An atomic sum goes the same way, as a bulk reduction.

#include "Lowering.h"

typedef struct {
  MlirOperation op;
  Access access;
  Staging staging;
  Transfer transfer;
  VEC(uint32_t) boxes; // The index of each live box's first register.
} Store;

static Store planStore(Lowering *l, MlirOperation op) {
  Store store = {op, accessOf(op), planStaging(op)};
  Layout layout = layoutOf(store.access.type);
  uint32_t boxMask = store.staging.boxMask,
           boxBits = registerMask(&layout) & ~boxMask;
  store.transfer = (Transfer){layout,
                              {indexBits(layout.shape)},
                              registerType(store.access.type),
                              .thread = l->thread,
                              .fixedMask = boxBits};
  SharedLayout inBox = panelLayout(store.staging.box);
  for (int i = 0; i < store.transfer.shared.bits; i++)
    store.transfer.shared.offset[i] =
        sharedOffset(&inBox, gatherBits(1u << i, boxMask));

  Shape live = liveShape(op);
  for (uint32_t i = 0; i < 1u << countBits(boxBits); i++) {
    uint32_t first = spreadBits(i, boxBits);
    if (coordinate(layout.shape, first, 0) < live.dim[0] &&
        coordinate(layout.shape, first, 1) < live.dim[1])
      VEC_PUSH(l->arena, store.boxes, first);
  }
  return store;
}

static MlirValue mapOf(Lowering *l, const Store *store) {
  Shape box = shapeOf(store->staging.box);
  Formula lengths[] = {launchNumber(l->kernel, box.dim[0]),
                       launchNumber(l->kernel, box.dim[1])};
  return tensorMap(l, &store->access, lengths, NULL,
                   sharedSwizzle(store->staging.box), NULL);
}

// One lane sends a staged box. `origin` has the coordinates of the whole tile.
static void sendBox(Lowering *l, const Store *store, const Transfer *staged,
                    Values origin) {
  Builder *b = &l->b;
  const Access *access = &store->access;
  const Layout *layout = &staged->layout;
  Builder outer = beginWhen(l, buildElect(b));
  MlirValue firstThread = buildBinaryInt(b, OpShlI, l->warp, LaneBits),
            isLive = NO_VALUE;
  Values coordinates = {0};
  for (int i = 0; i < origin.count; i++) {
    int axis = i < access->rank ? access->step[access->rank - 1 - i] : -1;
    MlirValue shift =
        axis < 0
            ? buildI32(b, 0)
            : buildBinaryInt(b, OpAddI,
                             threadCoordinate(l, layout, firstThread, axis),
                             coordinate(layout->shape, staged->fixed, axis));
    VEC_PUSH(l->arena, coordinates,
             buildBinary(b, OpAddI, origin.at[i], shift));
    int64_t live = axis < 0 ? 1 : liveShape(store->op).dim[axis];
    if (axis >= 0 && live < layout->shape.dim[axis])
      isLive = buildBoth(b, isLive,
                         buildCompare(b, CmpUlt, shift, buildI32(b, live)));
  }
  Builder elected = beginWhen(l, isLive);
  Asm send = {l->arena};
  asmInputs(&send, VALUES(mapOf(l, store), staged->base));
  buildAsm(b, &send,
           "cp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [$0, "
           "%s], [$1];",
           access->update ? ".reduce" : "", (int)origin.count,
           access->update ? ".add" : "", asmInputs(&send, coordinates));
  endWhen(l, elected);
  buildPtx(b, "cp.async.bulk.commit_group;", NO_VALUES);
  endWhen(l, outer);
}

// The transfer of box `i` to its buffer, among the warp's that start at `own`.
static Transfer stagedBox(Lowering *l, const Store *store, MlirValue own,
                          intptr_t i) {
  Transfer transfer = store->transfer;
  transfer.fixed = store->boxes.at[i];
  transfer.base = buildBinaryInt(&l->b, OpAddI, own,
                                 i % store->staging.buffers *
                                     sharedBytes(store->staging.box));
  return transfer;
}

void lowerTmaStore(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Store store = planStore(l, op);
  Values origin = tmaCoordinates(l, &store.access,
                                 (MlirValue[]){buildI32(b, 0), buildI32(b, 0)});
  int buffers = store.staging.buffers;
  int64_t boxBytes = sharedBytes(store.staging.box);
  MlirValue own =
      buildBinary(b, OpAddI, scratchAddress(l, op),
                  buildBinaryInt(b, OpMulI, l->warp, buffers * boxBytes));
  if (hasAttr(op, AttrInOrder))
    buildPtx(b, "cp.async.bulk.wait_group 0;", NO_VALUES);
  // Each fence waits for the writes before it. Boxes that all have a buffer
  // share one.
  intptr_t count = store.boxes.count, together = count == buffers ? count : 1;
  for (intptr_t first = 0; first < count; first += together) {
    // After an odd number of boxes, the first buffer is also the last one used.
    int pending = first || count % 2 == 0 ? buffers - (int)together : 0;
    buildPtx(
        b, arenaFormat(l->arena, "cp.async.bulk.wait_group.read %d;", pending),
        NO_VALUES);
    buildWarpSync(b);
    for (intptr_t i = first; i < first + together; i++) {
      Transfer staged = stagedBox(l, &store, own, i);
      writeShared(l, &staged, lowered(l, store.access.value));
    }
    buildProxyFence(b);
    buildWarpSync(b);
    for (intptr_t i = first; i < first + together; i++) {
      Transfer staged = stagedBox(l, &store, own, i);
      sendBox(l, &store, &staged, origin);
    }
  }
}
