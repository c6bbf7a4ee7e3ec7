// Exchange.c: ops that pass data between threads: conversions, reductions
// and gathers.

#include "Lowering.h"

#include "tilec/Dialect/Combiner.h"

static void synchronize(Lowering *l, const Exchange *exchange) {
  if (exchange->withinWarps)
    buildWarpSync(&l->b);
  else
    buildBarrier(l);
}

static Transfer transferOf(Lowering *l, const Passage *passage,
                           const Layout *layout, uint32_t round) {
  const Exchange *exchange = &passage->exchange;
  return (Transfer){*layout,
                    exchange->shared,
                    typeOf(passage->registers.at[0]),
                    passage->base,
                    l->thread,
                    exchange->roundMask,
                    spreadBits(round, exchange->roundMask)};
}

void buildPassages(Lowering *l, Passage *passages, intptr_t count) {
  const Exchange *first = &passages->exchange;
  if (!first->bytes)
    return;
  Values *results = ARENA_ARRAY(l->arena, Values, count);
  int roundBits = 0;
  for (intptr_t i = 0; i < count; i++) {
    results[i] = allocValues(l->arena, registerCount(&first->to));
    roundBits = maxInt(roundBits, countBits(passages[i].exchange.roundMask));
  }
  for (uint32_t round = 0; round < 1u << roundBits; round++)
    for (int reads = 0; reads < 2; reads++) {
      if (round || reads)
        synchronize(l, first);
      for (intptr_t i = 0; i < count; i++) {
        if (round >> countBits(passages[i].exchange.roundMask))
          continue;
        Transfer transfer = transferOf(
            l, &passages[i], reads ? &first->to : &first->from, round);
        if (reads)
          readShared(l, &transfer, results[i]);
        else
          writeShared(l, &transfer, passages[i].registers);
      }
    }
  for (intptr_t i = 0; i < count; i++)
    passages[i].registers = results[i];
}

static Values buildExchange(Lowering *l, MlirOperation op,
                            const Exchange *exchange, Values source) {
  Passage passage = {*exchange, scratchAddress(l, op), source};
  // With ping-pong, each warpgroup has scratch memory of its own.
  if (pingPongGroups(op) > 1)
    passage.base = buildBinary(
        &l->b, OpAddI, passage.base,
        buildBinaryInt(&l->b, OpMulI, buildPingPongId(l), exchange->bytes));
  buildPassages(l, &passage, 1);
  return passage.registers;
}

void lowerConvertLayout(Lowering *l, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  Layout from = valueLayout(source), to = valueLayout(resultOf(op));
  Exchange exchange = planExchange(&from, &to, elementBytes(typeOf(source)));
  setLowered(l, resultOf(op),
             buildExchange(l, op, &exchange, lowered(l, source)));
}

MlirValue shuffleValue(Lowering *l, const char *mode, MlirValue value,
                       MlirValue lane) {
  Builder *b = &l->b;
  Values words = packWords(b, l->arena, VALUES(value));
  FOR_EACH (word, words)
    *word = buildResize(
        b, buildShuffle(b, mode, buildResize(b, *word, 32, false), lane),
        elementBits(typeOf(*word)), false);
  return unpackWords(b, l->arena, words, typeOf(value)).at[0];
}

MlirValue fromPartner(Lowering *l, MlirValue value, int laneBit) {
  return shuffleValue(l, "bfly", value, buildI32(&l->b, 1 << laneBit));
}

// One instruction combines the 32-bit integers of a whole warp, in most ways.
static const char *warpInstruction(OpKind combiner, const Layout *layout,
                                   uint32_t mask, MlirType type) {
  static const char *const names[OpKindCount] = {
      [OpAddI] = "add.s32",  [OpMaxSI] = "max.s32", [OpMinSI] = "min.s32",
      [OpMaxUI] = "max.u32", [OpMinUI] = "min.u32", [OpAndI] = "and.b32",
      [OpOrI] = "or.b32",    [OpXorI] = "xor.b32"};
  for (int lane = 0; lane < LaneBits; lane++)
    if (!(layout->thread[lane] & mask))
      return NULL;
  return elementBits(type) == 32 ? names[combiner] : NULL;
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
  const char *name =
      warpInstruction(combiner, layout, mask, typeOf(values.at[0]));
  if (name) {
    FOR_EACH (value, values) {
      Asm redux = {l->arena};
      asmOutputs(&redux, l->i32, 1);
      *value = buildAsm(&l->b, &redux, "redux.sync.%s $0, %s, 0xffffffff;",
                        name, asmInput(&redux, *value))
                   .at[0];
    }
    return values;
  }
  for (int lane = 0; lane < LaneBits; lane++)
    if (layout->thread[lane] & mask)
      FOR_EACH (value, values)
        *value =
            buildBinary(&l->b, combiner, *value, fromPartner(l, *value, lane));
  return values;
}

// Replicas may vote too, since a repeated bool changes neither answer.
static void lowerVote(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  OpKind combiner = combinerOf(op);
  bool wantsAll = combiner == OpAndI || combiner == OpMinUI;
  Values held = lowered(l, operandOf(op, 0));
  MlirValue own = held.at[0];
  for (intptr_t i = 1; i < held.count; i++)
    own = buildBinary(b, wantsAll ? OpAndI : OpOrI, own, held.at[i]);
  Asm vote = {l->arena};
  asmOutputs(&vote, typeOf(own), 1);
  const char *input = asmInput(&vote, own);
  if (!scratchOf(op).hasBarrier) {
    setLowered(l, resultOf(op),
               buildAsm(b, &vote, "vote.sync.%s.pred $0, %s, 0xffffffff;",
                        wantsAll ? "all" : "any", input));
    return;
  }
  const char *barrier = asmInput(&vote, buildBarrierId(l));
  setLowered(l, resultOf(op),
             buildAsm(b, &vote, "bar.red.%s.pred $0, %s, %d, %s;",
                      wantsAll ? "and" : "or", barrier, l->warps * WarpSize,
                      input));
}

void lowerReduce(Lowering *l, MlirOperation op) {
  if (isVote(op)) {
    lowerVote(l, op);
    return;
  }
  if (lowerPick(l, op))
    return;
  OpKind combiner = combinerOf(op);
  Layout layout = valueLayout(operandOf(op, 0));
  uint32_t mask = axisMask(layout.shape, getIntAttr(op, "axis", 0));
  Values values = combiner == OpAddF
                      ? addExactProducts(l, operandOf(op, 0), &layout, &mask)
                      : lowered(l, operandOf(op, 0));
  values = reduceInWarp(l, combiner, &layout, mask, values);
  Reduction plan = planReduction(op);
  values = buildExchange(l, op, &plan.exchange, values);
  setLowered(
      l, resultOf(op),
      reduceInWarp(l, combiner, &plan.exchange.to, plan.partialMask, values));
}

// The source goes to shared memory in row-major order, and each thread reads
// what its indices name.
void lowerGather(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Layout from = valueLayout(operandOf(op, 0)), to = valueLayout(resultOf(op));
  MlirType element = registerType(typeOf(resultOf(op)));
  int axis = getIntAttr(op, "axis", 0), size = elementBytes(element);
  Transfer source = denseTransfer(l, op, &from, element);
  writeShared(l, &source, lowered(l, operandOf(op, 0)));
  buildBarrier(l);

  // Where each element of the result would be if its index were 0.
  Transfer target = {
      to, {indexBits(to.shape)}, element, source.base, l->thread};
  for (int i = 0; i < target.shared.bits; i++)
    for (int other = 0; other < to.shape.rank; other++)
      if (other != axis)
        target.shared.offset[i] |= coordinate(to.shape, 1u << i, other) * size
                                   << axisShift(from.shape, other);
  Values indices = lowered(l, operandOf(op, 1));
  Values results = allocValues(l->arena, indices.count);
  int64_t length = from.shape.dim[axis], offset;
  for (int reg = 0; reg < results.count; reg++) {
    MlirValue index = indices.at[reg];
    MlirValue place =
        buildBinaryInt(b, OpAndI, buildResize(b, index, 32, true), length - 1);
    MlirValue address = buildBinary(
        b, OpAddI,
        sharedAddress(l, &target, registerElement(&to, reg), &offset),
        buildBinaryInt(b, OpMulI, place, size << axisShift(from.shape, axis)));
    Values words = buildSharedLoad(b, l->arena, address, offset, size);
    results.at[reg] = buildSelect(
        b, buildCompare(b, CmpUlt, index, buildInt(b, typeOf(index), length)),
        unpackWords(b, l->arena, words, element).at[0], buildZero(b, element));
  }
  setLowered(l, resultOf(op), results);
}
