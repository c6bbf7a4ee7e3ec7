// TmaStore.c: stores through the tensor memory accelerator. Each warp stores
// its own boxes, unless they would be narrow, so few wait for another. It fills
// one staging buffer while TMA drains the other. An atomic sum goes the same
// way, as a bulk reduction.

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

// Sends a box that `warp` has staged. `origin` has the coordinates of the whole
// tile.
static void sendBox(Lowering *l, const Store *store, const Transfer *staged,
                    Values origin, MlirValue warp) {
  Builder *b = &l->b;
  const Access *access = &store->access;
  const Layout *layout = &staged->layout;
  MlirValue firstThread = buildBinaryInt(b, OpShlI, warp, LaneBits),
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
}

// The transfer of box `i` to its buffer, among those of `warp`.
static Transfer stagedBox(Lowering *l, const Store *store, MlirValue warp,
                          intptr_t i) {
  Transfer transfer = store->transfer;
  transfer.fixed = store->boxes.at[i];
  MlirValue own = buildBinary(
      &l->b, OpAddI, scratchAddress(l, store->op),
      buildBinaryInt(&l->b, OpMulI,
                     buildBinaryInt(&l->b, OpDivUI, warp, store->staging.warps),
                     store->staging.buffers * sharedBytes(store->staging.box)));
  transfer.base = buildBinaryInt(&l->b, OpAddI, own,
                                 i % store->staging.buffers *
                                     sharedBytes(store->staging.box));
  return transfer;
}

static Values originOf(Lowering *l, const Store *store) {
  MlirValue zero = buildI32(&l->b, 0);
  return tmaCoordinates(l, &store->access, (MlirValue[]){zero, zero});
}

// A warpgroup and its sender have a barrier for each state of their buffers.
// One side only arrives, and the other waits.
typedef enum { BuffersEmpty = 4, BuffersFull = 6 } Handoff;

static void buildHandoff(Lowering *l, const char *how, Handoff state,
                         MlirValue group) {
  buildPtx(
      &l->b,
      arenaFormat(l->arena, "bar.%s $0, %d;", how, (GroupWarps + 1) * WarpSize),
      VALUES(buildBinaryInt(&l->b, OpAddI, group, state)));
}

static void stageForSender(Lowering *l, const Store *store) {
  MlirValue group = buildBinaryInt(&l->b, OpDivUI, l->warp, GroupWarps);
  buildHandoff(l, "sync", BuffersEmpty, group);
  for (intptr_t i = 0; i < store->boxes.count; i++) {
    Transfer staged = stagedBox(l, store, l->warp, i);
    writeShared(l, &staged, lowered(l, store->access.value));
  }
  buildProxyFence(&l->b);
  buildHandoff(l, "arrive", BuffersFull, group);
}

void lowerSend(Lowering *l, MlirOperation op) {
  if (!l->engine || !startsCopies(l, "send"))
    return;
  Builder *b = &l->b;
  Store store = planStore(l, sentStoreOf(l->kernel));
  store.access.memory = operandOf(op, 0);
  for (int axis = 0; axis < store.access.rank; axis++)
    store.access.index[axis] = operandOf(op, 1 + axis);
  MlirValue group = buildBinaryInt(b, OpAndI, l->warp, 1);
  Values origin = originOf(l, &store);
  buildHandoff(l, "arrive", BuffersEmpty, group);
  buildHandoff(l, "sync", BuffersFull, group);
  Builder outer = beginWhen(l, buildElect(b));
  for (int member = 0; member < GroupWarps; member++) {
    MlirValue warp = buildBinaryInt(
        b, OpAddI, buildBinaryInt(b, OpMulI, group, GroupWarps), member);
    for (intptr_t i = 0; i < store.boxes.count; i++) {
      Transfer staged = stagedBox(l, &store, warp, i);
      sendBox(l, &store, &staged, origin, warp);
    }
  }
  buildPtx(b, "cp.async.bulk.commit_group;", NO_VALUES);
  buildPtx(b, "cp.async.bulk.wait_group.read 0;", NO_VALUES);
  endWhen(l, outer);
  buildWarpSync(b);
}

// The warps that fill a box have a barrier, after those of the senders.
static void meetAtBox(Lowering *l, const Store *store) {
  enum { FirstBarrier = 8 };
  int warps = store->staging.warps;
  if (warps == 1) {
    buildWarpSync(&l->b);
    return;
  }
  MlirValue number = buildBinaryInt(&l->b, OpDivUI, l->warp, warps);
  buildPtx(&l->b, arenaFormat(l->arena, "bar.sync $0, %d;", warps * WarpSize),
           VALUES(buildBinaryInt(&l->b, OpAddI, number, FirstBarrier)));
}

// The first of those warps sends it.
static Builder beginSending(Lowering *l, const Store *store) {
  Builder *b = &l->b, outer = *b;
  if (store->staging.warps > 1)
    beginWhen(l, buildCompare(b, CmpEq,
                              buildBinaryInt(b, OpAndI, l->warp,
                                             store->staging.warps - 1),
                              buildI32(b, 0)));
  beginWhen(l, buildElect(b));
  return outer;
}

void lowerTmaStore(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Store store = planStore(l, op);
  if (hasAttr(op, "sent")) {
    stageForSender(l, &store);
    return;
  }
  Values origin = originOf(l, &store);
  int buffers = store.staging.buffers;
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
    meetAtBox(l, &store);
    for (intptr_t i = first; i < first + together; i++) {
      Transfer staged = stagedBox(l, &store, l->warp, i);
      writeShared(l, &staged, lowered(l, store.access.value));
    }
    buildProxyFence(b);
    meetAtBox(l, &store);
    Builder outer = beginSending(l, &store);
    for (intptr_t i = first; i < first + together; i++) {
      Transfer staged = stagedBox(l, &store, l->warp, i);
      sendBox(l, &store, &staged, origin, l->warp);
    }
    buildPtx(b, "cp.async.bulk.commit_group;", NO_VALUES);
    endWhen(l, outer);
  }
}
