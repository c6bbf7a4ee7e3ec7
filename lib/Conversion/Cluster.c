// Cluster.c: a reduction across the blocks of a cluster.
//
// Each block sends its partial results to every block, itself included, with
// st.async, and waits on an mbarrier of its own that counts the bytes. All then
// combine the same values in the same order. Nobody reads another's memory, so
// a block may exit as soon as it is done.

#include "Lowering.h"

#include "tilec/Dialect/Combiner.h"

#include <inttypes.h>

// st.async needs a cluster, so a block that is alone sends nothing.
static MlirValue countSenders(Lowering *l) {
  Formula blocks = getFormulaAttr(l->kernel, AttrSpread);
  return hostValue(l, l->i32, ifElse(above(blocks, 1), blocks, 0));
}

// The mbarrier is set up at the kernel's start. The barrier that tells the
// other blocks is split, so that the first loads need not wait for it.
static void prepareBarrier(Lowering *l, MlirOperation op, int64_t bytes) {
  Builder *first = &l->prefetch;
  MlirValue barrier = buildBinaryInt(first, OpAddI, l->sharedBase,
                                     getIntAttr(op, AttrOffset, 0));
  MlirValue blocks = countSenders(l);
  buildPtx(first,
           "mbarrier.init.shared::cta.b64 [$0], 1; "
           "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1; "
           "fence.mbarrier_init.release.cluster;",
           VALUES(barrier, buildBinaryInt(first, OpMulI, blocks, bytes)));
  if (!sameOp(op, nestedOpsOfKind(l->arena, l->kernel, OpClusterReduce).at[0]))
    return;
  Builder start = builderAfter(mlirBlockGetParentOperation(first->block));
  buildPtx(&start, "barrier.cluster.arrive.relaxed;", NO_VALUES);
  buildPtx(&l->b, "barrier.cluster.wait;", NO_VALUES);
}

static MlirValue readSlot(Lowering *l, MlirValue address, int64_t offset,
                          MlirType type, int bytes) {
  Builder *b = &l->b;
  Values words = buildSharedLoad(b, l->arena, address, offset, bytes);
  MlirValue word =
      unpackWords(b, l->arena, words, intType(b->context, 8 * bytes)).at[0];
  return fitBits(b, word, type);
}

// An element has a row of slots, one for each block.
typedef struct {
  Layout layout;
  MlirType element;
  int bytes; // Of a slot.
  int lanes; // Those that hold the same elements share out the blocks.
  MlirValue barrier, row, blocks, firstPeer;
} Slots;

static int64_t rowOffset(const Slots *slots, int reg) {
  return (int64_t)registerElement(&slots->layout, reg) * MaxSpread *
         slots->bytes;
}

static MlirValue peerExists(Builder *b, const Slots *slots, int step) {
  return buildCompare(b, CmpSlt,
                      buildBinaryInt(b, OpAddI, slots->firstPeer, step),
                      slots->blocks);
}

static void sendToAll(Lowering *l, const Slots *slots, Values partial) {
  Builder *b = &l->b;
  MlirValue sender = buildBinaryInt(b, OpAndI, l->thread, -slots->lanes);
  Builder outer = beginWhen(l, isFirstReplica(l, &slots->layout, sender));
  MlirValue rank = buildSpecialRegister(b, "cluster.ctarank");
  MlirValue own = buildBinary(b, OpAddI, slots->row,
                              buildBinaryInt(b, OpMulI, rank, slots->bytes));
  for (int step = 0; step < MaxSpread; step += slots->lanes)
    for (int reg = 0; reg < partial.count; reg++)
      buildPtx(
          b,
          arenaFormat(l->arena,
                      "{ .reg .b32 slot, bar; "
                      "@$0 mapa.shared::cluster.u32 slot, $1, $3; "
                      "@$0 mapa.shared::cluster.u32 bar, $2, $3; "
                      "@$0 st.async.shared::cluster.mbarrier::complete_tx::"
                      "bytes.b%d [slot+%" PRId64 "], $4, [bar]; }",
                      8 * slots->bytes, rowOffset(slots, reg)),
          VALUES(peerExists(b, slots, step), own, slots->barrier,
                 buildBinaryInt(b, OpAddI, slots->firstPeer, step),
                 fitBits(b, partial.at[reg],
                         intType(b->context, 8 * slots->bytes))));
  endWhen(l, outer);
}

static MlirValue combineRow(Lowering *l, const Slots *slots, OpKind combiner,
                            int reg) {
  Builder *b = &l->b;
  MlirValue first =
      buildBinary(b, OpAddI, slots->row,
                  buildBinaryInt(b, OpMulI, slots->firstPeer, slots->bytes));
  MlirValue total = NO_VALUE;
  for (int step = 0; step < MaxSpread; step += slots->lanes) {
    MlirValue next =
        readSlot(l, first, rowOffset(slots, reg) + step * slots->bytes,
                 slots->element, slots->bytes);
    next = buildSelect(b, peerExists(b, slots, step), next,
                       buildIdentity(b, combiner, slots->element));
    total = step ? buildBinary(b, combiner, total, next) : next;
  }
  for (int lane = 0; 1 << lane < slots->lanes; lane++)
    total = buildBinary(b, combiner, total, fromPartner(l, total, lane));
  return total;
}

void lowerClusterReduce(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  MlirType type = typeOf(resultOf(op));
  Layout layout = heldLayout(l, type);
  Slots slots = {layout, elementType(type), clusterSlotBytes(type),
                 minInt(lowestBit(~replicaMask(&layout)), MaxSpread),
                 scratchAddress(l, op)};
  prepareBarrier(l, op, elementCount(layout.shape) * slots.bytes);
  MlirValue index =
      buildLinearMap(b, l->thread, layout.thread, layout.threadBits);
  slots.row = buildBinary(
      b, OpAddI, buildBinaryInt(b, OpAddI, slots.barrier, ClusterSlotsOffset),
      buildBinaryInt(b, OpMulI, index, MaxSpread * slots.bytes));
  slots.blocks = countSenders(l);
  slots.firstPeer = buildBinaryInt(b, OpAndI, l->thread, slots.lanes - 1);

  Values partial = lowered(l, operandOf(op, 0));
  sendToAll(l, &slots, partial);
  buildPtx(b,
           "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 "
           "done, [$0], 0; @!done bra again; }",
           VALUES(slots.barrier));
  Values results = allocValues(l->arena, partial.count);
  MlirValue isAlone = buildCompare(b, CmpEq, slots.blocks, buildI32(b, 0));
  for (int reg = 0; reg < results.count; reg++)
    results.at[reg] = buildSelect(b, isAlone, partial.at[reg],
                                  combineRow(l, &slots, combinerOf(op), reg));
  setLowered(l, resultOf(op), results);
}
