// Random.c: Philox4x32 and Philox4x64 (Salmon et al., "Parallel random numbers:
// as easy as 1, 2, 3"), with Triton's counters and its conversions to floats.
#include "Builtins.h"

#include <inttypes.h>
#include <math.h>

enum { Words = 4, MaxRounds = 64 };

typedef struct {
  const Value *at[Words];
} Block;

typedef struct {
  Element word;
  uint64_t multipliers[2], keySteps[2];
} Constants;

static const Constants narrow = {
    ElementU32, {0xD2511F53, 0xCD9E8D57}, {0x9E3779B9, 0xBB67AE85}};
static const Constants wide = {ElementU64,
                               {0xD2E7470EE14C6C93, 0xCA5A826395121157},
                               {0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B}};

static const Value *wordOf(Lowering *l, const Constants *c, uint64_t number) {
  return convert(l, intLiteral(l, (int64_t)number), c->word);
}

static const Value *highWord(Lowering *l, const Value *value) {
  return convert(l, binaryInt(l, OperatorShiftRight, value, 32), ElementU32);
}

static Block philox(Lowering *l, const Constants *c, const Value *seed,
                    Block block, const Value *roundCount) {
  int64_t rounds = expectConstantInt(l, roundCount, "n_rounds");
  if (rounds < 0 || rounds > MaxRounds)
    fail(l, "n_rounds must be from 0 to %d, but got %" PRId64, MaxRounds,
         rounds);
  seed = convert(l, expectInteger(l, seed, "the seed"), ElementU64);
  const Value *keys[] = {convert(l, seed, c->word),
                         c == &wide ? wordOf(l, c, 0) : highWord(l, seed)};
  for (int i = 0; i < Words; i++)
    block.at[i] = convert(l, block.at[i], c->word);
  while (rounds--) {
    Block next;
    for (int half = 0; half < 2; half++) {
      const Value *factor = wordOf(l, c, c->multipliers[!half]);
      const Value *mixed = block.at[half ? 0 : 2];
      // One instruction gives both halves of a product of 32-bit words.
      const Value *product =
          binary(l, OperatorMultiply, convert(l, mixed, ElementU64),
                 convert(l, factor, ElementU64));
      const Value *high = c == &wide ? unsignedHighProduct(l, mixed, factor)
                                     : highWord(l, product);
      next.at[2 * half] = binary(
          l, OperatorBitXor,
          binary(l, OperatorBitXor, high, block.at[2 * half + 1]), keys[half]);
      next.at[2 * half + 1] = convert(l, product, c->word);
      keys[half] =
          binary(l, OperatorAdd, keys[half], wordOf(l, c, c->keySteps[half]));
    }
    block = next;
  }
  return block;
}

static const Value *tupleOfBlock(Lowering *l, Block block) {
  return tupleOf(l,
                 broadcastTogether(l, (Items){block.at, Words}, "a counter"));
}

static const Value *lowerPhilox(Lowering *l, Arguments a) {
  Block block;
  for (int i = 0; i < Words; i++)
    block.at[i] = expectInteger(l, a.at[1 + i], "a counter");
  bool isWide = elementWidth(ownElement(l, block.at[0])) == 64;
  return tupleOfBlock(
      l, philox(l, isWide ? &wide : &narrow, a.at[0], block, a.at[5]));
}

static Block randomWords(Lowering *l, Arguments a) {
  const Value *offset = expectInteger(l, a.at[1], "the offset");
  const Value *zero = intLiteral(l, 0);
  offset = convert(l, offset, ownElement(l, offset));
  const Value *high =
      elementWidth(offset->element) > 32 ? highWord(l, offset) : zero;
  return philox(l, &narrow, a.at[0], (Block){{offset, high, zero, zero}},
                a.at[2]);
}

// The scale is the greatest f32 that keeps the result under 1.
static const Value *uniformOf(Lowering *l, const Value *word) {
  int width = elementWidth(word->element);
  const Value *x = convert(l, word, width == 64 ? ElementI64 : ElementI32);
  x = binary(l, OperatorBitXor, x,
             binaryInt(l, OperatorShiftRight, x, width - 1));
  float scale = width == 64 ? 1.0842020432385337e-19f : 4.6566127342e-10f;
  return binary(l, OperatorMultiply, convert(l, x, ElementF32),
                floatLiteral(l, scale));
}

// Box and Muller's method, in place.
static void makeNormal(Lowering *l, const Value **pair) {
  const Value *u = binary(l, OperatorMaximum, pair[0], floatLiteral(l, 1e-7));
  const Value *angle =
      binary(l, OperatorMultiply, pair[1], floatLiteral(l, 2 * M_PI));
  const Value *square = binaryInt(l, OperatorMultiply,
                                  floatFunction(l, "math.log", ITEMS(u)), -2);
  const Value *radius = floatFunction(l, "math.sqrt", ITEMS(square));
  // The square root is approximate, as in Triton.
  setParsedAttr(definingOp(radius->ir), "fastmath", "#arith.fastmath<afn>");
  for (int i = 0; i < 2; i++)
    pair[i] =
        binary(l, OperatorMultiply, radius,
               floatFunction(l, i ? "math.sin" : "math.cos", ITEMS(angle)));
}

// `opName` is i, u or n, for integers, uniform or normal floats, and the count.
static const Value *lowerRandom(Lowering *l, Arguments a) {
  char kind = a.builtin->opName[0];
  Block block = randomWords(l, a);
  for (int i = 0; kind != 'i' && i < Words; i++)
    block.at[i] = uniformOf(l, block.at[i]);
  for (int i = 0; kind == 'n' && i < Words; i += 2)
    makeNormal(l, &block.at[i]);
  const Value *all = tupleOfBlock(l, block);
  return a.builtin->opName[1] == '4' ? all : all->items.at[0];
}

static const Value *lowerUniform(Lowering *l, Arguments a) {
  return uniformOf(l, expectInteger(l, a.at[0], "the argument"));
}

static const Value *lowerNormal(Lowering *l, Arguments a) {
  const Value *pair[] = {expectNumeric(l, a.at[0], "the argument"),
                         expectNumeric(l, a.at[1], "the argument")};
  makeNormal(l, pair);
  return tupleOf(l, (Items){pair, 2});
}

const Builtin randomBuiltins[] = {
    {"randint", "seed, offset, n_rounds=10", lowerRandom, 0, "i1"},
    {"randint4x", "seed, offset, n_rounds=10", lowerRandom, 0, "i4"},
    {"rand", "seed, offset, n_rounds=10", lowerRandom, 0, "u1"},
    {"rand4x", "seed, offsets, n_rounds=10", lowerRandom, 0, "u4"},
    {"randn", "seed, offset, n_rounds=10", lowerRandom, 0, "n1"},
    {"randn4x", "seed, offset, n_rounds=10", lowerRandom, 0, "n4"},
    {"philox", "seed, c0, c1, c2, c3, n_rounds=10", lowerPhilox},
    {"uint_to_uniform_float", "x", lowerUniform},
    {"pair_uniform_to_normal", "u1, u2", lowerNormal},
    {NULL},
};
