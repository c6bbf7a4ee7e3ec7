// Deferred.c: loads that wait in shared memory, where they take no registers.
//
// Each thread reads back only what it copied, so no barrier is needed. Its i-th
// piece lies beside the other threads' i-th, which keeps the banks apart.

#include "Walk.h"

#include "tilec/Analysis/Scratch.h"

static MlirValue firstPiece(Lowering *l, MlirOperation load, Pieces pieces) {
  return buildBinary(&l->b, OpAddI, scratchAddress(l, load),
                     buildBinaryInt(&l->b, OpMulI, l->thread, pieces.bytes));
}

void lowerDeferredLoad(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Walk walk = startWalk(l, op);
  Pieces pieces = planPieces(op);
  MlirValue first = firstPiece(l, op, pieces);
  int64_t place = 0;
  for (int reg = 0; reg < registerCount(&walk.layout); reg++) {
    if (reg & walk.vectorMask)
      continue;
    Location at = locate(l, &walk.access, &walk.layout, walk.thread, reg);
    if (isShifted(&walk))
      at.address = buildBinaryInt(b, OpAndI, at.address, -4);
    for (int64_t i = 0; i < pieces.inVector; i++) {
      buildAsyncCopy(l, first, place, at, pieces.bytes);
      at.offset += pieces.bytes;
      place += pieces.bytes * l->warps * WarpSize;
    }
  }
}

void lowerAwait(Lowering *l, MlirOperation op) {
  MlirOperation load = definingOp(operandOf(op, 0));
  Walk walk = startWalk(l, load);
  Pieces pieces = planPieces(load);
  MlirValue first = firstPiece(l, load, pieces);
  buildPtx(&l->b, "cp.async.wait_all;", NO_VALUES);
  Values result = allocValues(l->arena, registerCount(&walk.layout));
  int64_t place = 0;
  for (int reg = 0; reg < result.count; reg++) {
    if (reg & walk.vectorMask)
      continue;
    Values words = {0};
    for (int64_t i = 0; i < pieces.inVector; i++) {
      appendValues(
          l->arena, &words,
          buildSharedLoad(&l->b, l->arena, first, place, pieces.bytes));
      place += pieces.bytes * l->warps * WarpSize;
    }
    setVectorAt(l, &walk, result, reg,
                isShifted(&walk) ? shiftWords(l, &walk, words) : words);
  }
  setLowered(l, resultOf(op), result);
}
