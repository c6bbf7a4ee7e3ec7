// Sorting.c: tile.swap, from which sorts are made, and tile.histogram.

#include "Lowering.h"

// The bits of a thread's number in which it differs from its partner.
static uint32_t partnerBits(const Layout *layout, uint32_t bits) {
  uint32_t threads = 0;
  for (int i = 0; i < layout->threadBits; i++)
    threads |= (uint32_t)((layout->thread[i] & bits) != 0) << i;
  return threads;
}

void lowerSwap(Lowering *l, MlirOperation op) {
  Layout layout = valueLayout(resultOf(op));
  uint32_t bits = swappedBits(op), threads = partnerBits(&layout, bits);
  Values source = lowered(l, operandOf(op, 0));
  Values partners = allocValues(l->arena, source.count);
  if (threads >= WarpSize) {
    Layout slots = threadMajorLayout(&layout, typeOf(source.at[0]));
    Transfer transfer = denseTransfer(l, op, &slots, typeOf(source.at[0]));
    writeShared(l, &transfer, source);
    buildBarrier(l);
    transfer.thread = buildBinaryInt(&l->b, OpXorI, l->thread, threads);
    transfer.mixesLanes = threads % WarpSize;
    readShared(l, &transfer, partners);
  } else {
    for (intptr_t reg = 0; reg < source.count; reg++)
      partners.at[reg] = threads ? shuffleValue(l, "bfly", source.at[reg],
                                                buildI32(&l->b, threads))
                                 : source.at[reg];
  }
  Values results = allocValues(l->arena, source.count);
  for (int reg = 0; reg < results.count; reg++)
    results.at[reg] = partners.at[reg ^ registerOf(&layout, bits)];
  setLowered(l, resultOf(op), results);
}

void lowerHistogram(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Layout source = valueLayout(operandOf(op, 0));
  Layout layout = valueLayout(resultOf(op));
  Transfer bins = denseTransfer(l, op, &layout, l->i32);
  Values counts = zeros(l, l->i32, registerCount(&layout));
  writeShared(l, &bins, counts);
  buildBarrier(l);
  MlirValue acts = isFirstReplica(l, &source, l->thread);
  Values values = lowered(l, operandOf(op, 0));
  FOR_EACH (value, values) {
    MlirValue fits =
        buildCompare(b, CmpUlt, *value, buildI32(b, layout.shape.dim[0]));
    MlirValue address =
        buildBinary(b, OpAddI, bins.base, buildBinaryInt(b, OpMulI, *value, 4));
    buildPtx(b, "@$0 red.shared.add.u32 [$1], 1;",
             VALUES(buildBoth(b, acts, fits), address));
  }
  buildBarrier(l);
  readShared(l, &bins, counts);
  setLowered(l, resultOf(op), counts);
}
