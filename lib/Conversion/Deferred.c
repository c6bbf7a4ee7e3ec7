// Deferred.c: loads that wait in shared memory, where they take no registers.
//
// A thread's i-th vector lies beside the other threads' i-th, and only that
// thread reads it back. A shifted vector straddles two aligned pieces: a thread
// copies the second, and shares the first with the thread before.

#include "Walk.h"

#include "tilec/Analysis/Memory.h"

static MlirValue firstSlot(Lowering *l, MlirOperation load) {
  return buildBinary(&l->b, OpAddI, scratchAddress(l, load),
                     buildBinaryInt(&l->b, OpMulI, l->thread, WidestAccess));
}

void lowerDeferredLoad(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Walk walk = startWalk(l, op);
  MlirValue first = firstSlot(l, op);
  int64_t place = 0, skip = isShifted(&walk) ? WidestAccess : 0;
  for (int reg = 0; reg < registerCount(&walk.layout); reg++) {
    if (reg & walk.vectorMask)
      continue;
    Location at = locate(l, &walk.access, &walk.layout, walk.thread, reg);
    if (skip)
      at.address = buildBinaryInt(b, OpAndI, at.address, -WidestAccess);
    if (skip && !reg) {
      Builder outer = beginWhen(l, isFirstThread(l));
      buildAsyncCopy(l, first, 0, at, WidestAccess);
      endWhen(l, outer);
    }
    at.offset += skip;
    buildAsyncCopy(l, first, place + skip, at, WidestAccess);
    place += WidestAccess * l->warps * WarpSize;
  }
  // Without this, ptxas would start these copies only once the loads that
  // follow had arrived.
  buildWarpSync(b);
}

static Values readShifted(Lowering *l, const Walk *walk, MlirValue first,
                          int64_t place) {
  Builder *b = &l->b;
  MlirValue start =
      buildResize(b, lowered(l, walk->access.memory).at[0], 32, false);
  first = buildBinary(b, OpAddI, first,
                      buildBinaryInt(b, OpAndI, start, WidestAccess - 4));
  Values words = {0};
  for (int i = 0; i <= WidestAccess; i += 4)
    appendValues(l->arena, &words,
                 buildSharedLoad(b, l->arena, first, place + i, 4));
  return shiftWords(l, walk, words);
}

void lowerAwait(Lowering *l, MlirOperation op) {
  MlirOperation load = definingOp(operandOf(op, 0));
  Walk walk = startWalk(l, load);
  MlirValue first = firstSlot(l, load);
  buildPtx(&l->b, "cp.async.wait_all;", NO_VALUES);
  if (isShifted(&walk))
    buildBarrier(l);
  Values result = allocValues(l->arena, registerCount(&walk.layout));
  int64_t place = 0;
  for (int reg = 0; reg < result.count; reg++) {
    if (reg & walk.vectorMask)
      continue;
    setVectorAt(l, &walk, result, reg,
                isShifted(&walk) ? readShifted(l, &walk, first, place)
                                 : buildSharedLoad(&l->b, l->arena, first,
                                                   place, WidestAccess));
    place += WidestAccess * l->warps * WarpSize;
  }
  setLowered(l, resultOf(op), result);
}
