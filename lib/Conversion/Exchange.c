// Exchange.c: ops that pass data between threads: conversions and reductions.

#include "Lowering.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Combiner.h"

static void synchronize(Lowering *l, const Exchange *exchange) {
  if (exchange->withinWarps)
    buildWarpSync(&l->b);
  else
    buildBarrier(l);
}

static Values buildExchange(Lowering *l, MlirOperation op,
                            const Exchange *exchange, Values source) {
  if (!exchange->bytes)
    return source;
  Values result = allocValues(l->arena, registerCount(&exchange->to));
  Transfer transfer = {.shared = exchange->shared,
                       .element = typeOf(source.at[0]),
                       .base = scratchAddress(l, op),
                       .thread = l->thread,
                       .fixedMask = exchange->roundMask};
  for (uint32_t round = 0; round < 1u << countBits(exchange->roundMask);
       round++) {
    if (round)
      synchronize(l, exchange);
    transfer.fixed = spreadBits(round, exchange->roundMask);
    transfer.layout = exchange->from;
    writeShared(l, &transfer, source);
    synchronize(l, exchange);
    transfer.layout = exchange->to;
    readShared(l, &transfer, result);
  }
  return result;
}

void lowerConvertLayout(Lowering *l, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  Layout from = valueLayout(source), to = valueLayout(resultOf(op));
  Exchange exchange = planExchange(&from, &to, elementBytes(typeOf(source)));
  setLowered(l, resultOf(op),
             buildExchange(l, op, &exchange, lowered(l, source)));
}

static MlirValue fromPartner(Lowering *l, MlirValue value, int laneBit) {
  Builder *b = &l->b;
  Values words = packWords(b, l->arena, VALUES(value));
  FOR_EACH (word, words)
    *word = buildResize(
        b,
        buildShuffle(b, "bfly", buildResize(b, *word, 32, false), 1 << laneBit),
        elementBits(typeOf(*word)), false);
  return unpackWords(b, l->arena, words, typeOf(value)).at[0];
}

// Combines over the index bits in `mask` that registers and lanes hold. Both
// partners of a shuffle combine the same two values, so all lanes agree.
static Values reduceInWarp(Lowering *l, OpKind combiner, const Layout *layout,
                           uint32_t mask, Values source) {
  Values values = {0};
  appendValues(l->arena, &values, source);
  for (uint32_t rest = registerOf(layout, mask); rest;) {
    int bit = 1 << floorLog2(rest);
    rest ^= bit;
    values.count /= 2;
    for (int i = 0; i < values.count; i++) {
      int first = spreadBits(i, ~(uint32_t)bit);
      values.at[i] = buildBinary(&l->b, combiner, values.at[first],
                                 values.at[first | bit]);
    }
  }
  for (int lane = 0; lane < LaneBits; lane++)
    if (layout->thread[lane] & mask)
      FOR_EACH (value, values)
        *value =
            buildBinary(&l->b, combiner, *value, fromPartner(l, *value, lane));
  return values;
}

void lowerReduce(Lowering *l, MlirOperation op) {
  OpKind combiner = combinerOf(op);
  Layout layout = valueLayout(operandOf(op, 0));
  Values values = reduceInWarp(
      l, combiner, &layout, axisMask(layout.shape, getIntAttr(op, "axis", 0)),
      lowered(l, operandOf(op, 0)));
  Reduction plan = planReduction(op);
  values = buildExchange(l, op, &plan.exchange, values);
  setLowered(
      l, resultOf(op),
      reduceInWarp(l, combiner, &plan.exchange.to, plan.partialMask, values));
}
