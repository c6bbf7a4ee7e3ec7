// SplitKReduce.c: adding up split-K's partial accumulators across a cluster.
// Every block holds them in the same layout, so each thread of the first block
// reads what the threads of its own number left in the other blocks' shared
// memory.

#include "Lowering.h"

#include <inttypes.h>

enum { VectorWords = 4, VectorBytes = 16 };

// All the registers of the op's operands, as whole vectors of words.
static Values packParts(Lowering *l, Values parts) {
  Values words = {0};
  FOR_EACH (part, parts)
    appendValues(l->arena, &words,
                 packWords(&l->b, l->arena, lowered(l, *part)));
  while (words.count % VectorWords)
    VEC_PUSH(l->arena, words, buildI32(&l->b, 0));
  return words;
}

static Values readPeer(Lowering *l, MlirValue own, int rank, MlirValue isFirst,
                       intptr_t count) {
  MlirValue address = buildPurePtx(
      &l->b, l->i32, VALUES(own), "mapa.shared::cluster.u32 $0, $1, %d;", rank);
  Values words = {0};
  for (int64_t i = 0; i < count / VectorWords; i++) {
    MlirValue zero = buildI32(&l->b, 0);
    Asm load = {l->arena};
    const char *outputs = asmUpdates(&load, VALUES(zero, zero, zero, zero));
    const char *source = asmInput(&load, address);
    appendValues(l->arena, &words,
                 buildAsm(&l->b, &load,
                          "%sld.shared::cluster.v4.b32 %s, [%s+%" PRId64 "];",
                          asmGuard(&load, isFirst), outputs, source,
                          i * l->warps * WarpSize * VectorBytes));
  }
  return words;
}

void lowerSplitKReduce(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Values parts = operandsOf(l->arena, op), words = packParts(l, parts);
  MlirValue own =
      buildBinary(b, OpAddI, scratchAddress(l, op),
                  buildBinaryInt(b, OpMulI, l->thread, VectorBytes));
  MlirValue rank = buildSpecialRegister(b, "cluster.ctarank");
  MlirValue isFirst = buildCompare(b, CmpEq, rank, buildI32(b, 0));
  Builder outer = beginWhen(l, buildCompare(b, CmpNe, rank, buildI32(b, 0)));
  for (intptr_t i = 0; i < words.count; i += VectorWords)
    buildSharedStore(b, own,
                     i / VectorWords * l->warps * WarpSize * VectorBytes,
                     sliceValues(words, i, VectorWords));
  endWhen(l, outer);
  buildClusterBarrier(l);

  for (intptr_t i = 0; i < parts.count; i++)
    setLowered(l, mlirOperationGetResult(op, i), lowered(l, parts.at[i]));
  for (int peer = 1; peer < clusterOf(op); peer++) {
    Values theirs = readPeer(l, own, peer, isFirst, words.count);
    for (intptr_t i = 0, next = 0; i < parts.count; i++) {
      Values totals = lowered(l, mlirOperationGetResult(op, i));
      MlirType type = typeOf(totals.at[0]);
      intptr_t count = totals.count * elementBytes(type) / 4;
      Values addends =
          unpackWords(b, l->arena, sliceValues(theirs, next, count), type);
      next += count;
      for (intptr_t reg = 0; reg < totals.count; reg++)
        totals.at[reg] = buildBinary(b, isFloat(type) ? OpAddF : OpAddI,
                                     totals.at[reg], addends.at[reg]);
    }
  }
}
