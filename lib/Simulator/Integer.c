// Integer.c: integer, bit and predicate instructions, and moves.
#include "Machine.h"

#include "tilec/Support/Bits.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

// Defines a handler from an expression of the sources a to d, as they lie in
// their registers, and of the type t. All lanes are computed, active or not, so
// that the loop is a plain one; the expression must not trap.
#define LANEWISE(name, ...)                                                    \
  static void name(Warp *warp, const Instruction *in) {                        \
    const PtxTypeInfo t = ptxTypes[in->types[0]];                              \
    const uint64_t *as = sourceLanes(warp, in, 1);                             \
    const uint64_t *bs = sourceLanes(warp, in, 2);                             \
    const uint64_t *cs = sourceLanes(warp, in, 3);                             \
    const uint64_t *ds = sourceLanes(warp, in, 4);                             \
    Lanes results;                                                             \
    for (int lane = 0; lane < WarpSize; lane++) {                              \
      uint64_t a = as[lane], b = bs[lane], c = cs[lane], d = ds[lane];         \
      (void)t, (void)a, (void)b, (void)c, (void)d;                             \
      results[lane] = (__VA_ARGS__);                                           \
    }                                                                          \
    writeLanes(warp, in->operands[0].reg, results);                            \
  }

static inline uint64_t extend(PtxTypeInfo t, uint64_t a) {
  return extendBits(a, t.bits, t.isSigned);
}

static inline uint64_t lowBits(uint64_t count) {
  return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static inline Wide widen(PtxTypeInfo t, uint64_t a) {
  return t.isSigned ? (Wide)(int64_t)extend(t, a) : (Wide)extend(t, a);
}

static inline bool isLess(PtxTypeInfo t, uint64_t a, uint64_t b) {
  uint64_t flip = (uint64_t)t.isSigned << 63;
  return (extend(t, a) ^ flip) < (extend(t, b) ^ flip);
}

static inline uint64_t saturate(PtxTypeInfo t, Wide value) {
  Wide highest = lowBits(t.bits - t.isSigned);
  Wide lowest = t.isSigned ? -highest - 1 : 0;
  return value > highest ? highest : value < lowest ? lowest : value;
}

static inline uint64_t multiply(PtxTypeInfo t, Mode mode, uint64_t a,
                                uint64_t b) {
  if (mode != ModeHi)
    return extend(t, a) * extend(t, b);
  return (UnsignedWide)widen(t, a) * (UnsignedWide)widen(t, b) >> t.bits;
}

// Division by zero is undefined, but does not trap; the GPU gives all ones.
static uint64_t divide(PtxTypeInfo t, uint64_t a, uint64_t b,
                       bool isRemainder) {
  a = extend(t, a);
  b = extend(t, b);
  if (!b)
    return UINT64_MAX;
  if (!t.isSigned)
    return isRemainder ? a % b : a / b;
  if (b == UINT64_MAX)
    return isRemainder ? 0 : -a;
  return isRemainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b;
}

static inline uint64_t shiftRight(PtxTypeInfo t, uint64_t a, uint32_t count) {
  if (t.isSigned)
    return (int64_t)extend(t, a) >> minInt(count, 63);
  return count < 64 ? extend(t, a) >> count : 0;
}

static uint32_t shiftCount(const Instruction *in, uint32_t count) {
  return in->flags & FlagClamp ? minInt(count, 32) : count % 32;
}

static uint64_t funnelShift(const Instruction *in, uint32_t low, uint32_t high,
                            uint32_t count) {
  uint64_t both = (uint64_t)high << 32 | low;
  count = shiftCount(in, count);
  return in->mode == ModeLeft ? both << count >> 32 : both >> count;
}

static uint64_t extractField(PtxTypeInfo t, uint64_t a, uint8_t start,
                             uint8_t length) {
  if (!length)
    return 0;
  return extendBits(shiftRight(t, a, start), (int)minInt(length, 64),
                    t.isSigned);
}

static uint64_t insertField(uint64_t field, uint64_t base, uint8_t start,
                            uint8_t length) {
  if (start >= 64)
    return base;
  uint64_t mask = lowBits(length) << start;
  return (base & ~mask) | (field << start & mask);
}

static int significantBits(uint64_t a) { return a ? floorLog2(a) + 1 : 0; }

static uint64_t findHighest(const Instruction *in, PtxTypeInfo t, uint64_t a) {
  a = extend(t, a);
  int position = significantBits(t.isSigned && (int64_t)a < 0 ? ~a : a) - 1;
  return position >= 0 && in->flags & FlagShiftAmount ? t.bits - 1 - position
                                                      : position;
}

static uint64_t reverseBits(PtxTypeInfo t, uint64_t a) {
  uint64_t reversed = 0;
  for (int i = 0; i < t.bits; i++)
    reversed = reversed << 1 | (a >> i & 1);
  return reversed;
}

static uint64_t permute(Mode mode, uint32_t a, uint32_t b, uint32_t selectors) {
  static const uint16_t presets[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  if (mode)
    selectors = presets[mode - ModeF4e][selectors % 4];
  uint64_t bytes = (uint64_t)b << 32 | a, result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes >> selectors % 8 * 8 & 0xff;
    result |= (selectors & 8 ? byte / 128 * 0xff : byte) << 8 * i;
  }
  return result;
}

static uint64_t lookUp(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

static uint64_t dotBytes(const Instruction *in, uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  for (int shift = 0; shift < 32; shift += 8)
    sum += extendBits(a >> shift, 8, in->types[0] == PtxS32) *
           extendBits(b >> shift, 8, in->types[1] == PtxS32);
  return sum;
}

uint64_t simCombineIntegers(PtxType type, Mode mode, Logic logic, uint64_t a,
                            uint64_t b) {
  PtxTypeInfo t = ptxTypes[type];
  if (logic)
    return logic == LogicAnd ? a & b : logic == LogicOr ? a | b : a ^ b;
  switch (mode) {
  case ModeMin:
    return isLess(t, a, b) ? a : b;
  case ModeMax:
    return isLess(t, a, b) ? b : a;
  case ModeInc:
    return isLess(t, a, b) ? a + 1 : 0;
  case ModeDec:
    return !extend(t, a) || isLess(t, b, a) ? b : a - 1;
  case ModeExch:
    return b;
  default:
    return a + b;
  }
}

// Handles the 16x2 types, and .relu.
static uint64_t combineEach(const Instruction *in, Mode mode, uint64_t a,
                            uint64_t b) {
  PtxTypeInfo t = ptxTypes[in->types[0]];
  uint64_t result = 0;
  for (int shift = 0; shift < 16 * t.count; shift += 16) {
    uint64_t part = simCombineIntegers(in->types[0], mode, LogicNone,
                                       a >> shift, b >> shift);
    if (!(in->flags & FlagRelu && isLess(t, part, 0)))
      result |= (part & lowBits(t.bits)) << shift;
  }
  return result;
}

static uint64_t convertInteger(const Instruction *in, uint64_t a) {
  PtxTypeInfo to = ptxTypes[in->types[0]], from = ptxTypes[in->types[1]];
  return in->flags & FlagSat ? saturate(to, widen(from, a))
                             : extend(to, extend(from, a));
}

static uint64_t packSaturated(PtxTypeInfo t, uint64_t a, uint64_t b,
                              uint64_t c) {
  int bits = t.bits == 8 ? 8 : 16;
  uint64_t mask = lowBits(bits);
  uint64_t high = saturate(t, (int32_t)a), low = saturate(t, (int32_t)b);
  return (((uint64_t)(uint32_t)c << bits | (high & mask)) << bits) |
         (low & mask);
}

LANEWISE(runAdd, a + b)
LANEWISE(runSubtract, a - b)
LANEWISE(runAddSaturated, saturate(t, widen(t, a) + widen(t, b)))
LANEWISE(runSubtractSaturated, saturate(t, widen(t, a) - widen(t, b)))
LANEWISE(runAddPacked, combineEach(in, ModeAdd, a, b))
LANEWISE(runMultiply, multiply(t, in->mode, a, b))
LANEWISE(runMultiplyAdd, multiply(t, in->mode, a, b) + c)
LANEWISE(runDivide, divide(t, a, b, false))
LANEWISE(runRemainder, divide(t, a, b, true))
LANEWISE(runNegate, -a)
LANEWISE(runAbsolute, isLess(t, a, 0) ? -a : a)
LANEWISE(runDistance, c + (isLess(t, a, b) ? b - a : a - b))
LANEWISE(runMinimum, combineEach(in, ModeMin, a, b))
LANEWISE(runMaximum, combineEach(in, ModeMax, a, b))
LANEWISE(runAnd, (a & b))
LANEWISE(runOr, a | b)
LANEWISE(runXor, a ^ b)
LANEWISE(runNot, ~a)
LANEWISE(runIsZero, !extend(t, a))
LANEWISE(runShiftLeft, (uint32_t)b < 64 ? a << (uint32_t)b : 0)
LANEWISE(runShiftRight, shiftRight(t, a, b))
LANEWISE(runFunnelShift, funnelShift(in, a, b, c))
LANEWISE(runExtractField, extractField(t, a, b, c))
LANEWISE(runInsertField, insertField(a, b, c, d))
LANEWISE(runExtendField, extractField(t, a, 0, shiftCount(in, b)))
LANEWISE(runMask, lowBits(shiftCount(in, b)) << shiftCount(in, a))
LANEWISE(runCountOnes, __builtin_popcountll(extend(t, a)))
LANEWISE(runCountZeros, t.bits - significantBits(extend(t, a)))
LANEWISE(runFindHighest, findHighest(in, t, a))
LANEWISE(runReverse, reverseBits(t, a))
LANEWISE(runPermute, permute(in->mode, a, b, c))
LANEWISE(runLookUp, lookUp(a, b, c, d))
LANEWISE(runDotBytes, dotBytes(in, a, b) + c)
LANEWISE(runSelect, c & 1 ? a : b)
LANEWISE(runConvert, convertInteger(in, a))
LANEWISE(runPackSaturated, packSaturated(t, a, b, c))

typedef enum { ChainAdd, ChainSubtract, ChainMultiplyAdd } Chain;

static void runChain(Warp *warp, const Instruction *in, Chain chain,
                     bool takesCarry) {
  PtxTypeInfo t = ptxTypes[in->types[0]];
  uint64_t mask = lowBits(t.bits), *carries = warp->registers[RegCarry];
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t a = sourceLanes(warp, in, 1)[lane];
    uint64_t b = sourceLanes(warp, in, 2)[lane];
    if (chain == ChainMultiplyAdd) {
      a = multiply(t, in->mode, a, b);
      b = sourceLanes(warp, in, 3)[lane];
    }
    Wide step = (Wide)(b & mask) + (takesCarry ? carries[lane] : 0);
    Wide exact = (Wide)(a & mask) + (chain == ChainSubtract ? -step : step);
    if (in->flags & FlagCarry)
      carries[lane] = exact >> t.bits != 0;
    warp->registers[in->operands[0].reg][lane] = (uint64_t)exact;
  }
}

#define CHAINED(name, chain, takesCarry)                                       \
  static void name(Warp *warp, const Instruction *in) {                        \
    runChain(warp, in, chain, takesCarry);                                     \
  }

CHAINED(runAddFirst, ChainAdd, false)
CHAINED(runAddNext, ChainAdd, true)
CHAINED(runSubtractFirst, ChainSubtract, false)
CHAINED(runSubtractNext, ChainSubtract, true)
CHAINED(runMultiplyAddFirst, ChainMultiplyAdd, false)
CHAINED(runMultiplyAddNext, ChainMultiplyAdd, true)

void simWriteComparison(Warp *warp, const Instruction *in, Lanes first,
                        Lanes second) {
  const Operand *result = &in->operands[0];
  for (int lane = 0; in->logic && lane < WarpSize; lane++) {
    bool other = predicateOf(warp, &in->operands[3], lane);
    first[lane] =
        simCombineIntegers(PtxPred, ModeNone, in->logic, first[lane], other);
    second[lane] =
        simCombineIntegers(PtxPred, ModeNone, in->logic, second[lane], other);
  }
  writeLanes(warp, result->reg, first);
  if (result->count == 2)
    writeLanes(warp, operandReg(result, 1), second);
}

static void runCompare(Warp *warp, const Instruction *in) {
  const PtxTypeInfo t = ptxTypes[in->types[0]];
  const uint64_t *as = sourceLanes(warp, in, 1), *bs = sourceLanes(warp, in, 2);
  unsigned accepted = acceptedOrders(in->mode);
  Lanes holds, fails;
  for (int lane = 0; lane < WarpSize; lane++) {
    unsigned order = isLess(t, as[lane], bs[lane])   ? OrderLess
                     : isLess(t, bs[lane], as[lane]) ? OrderGreater
                                                     : OrderEqual;
    holds[lane] = (accepted & order) != 0;
    fails[lane] = !holds[lane];
  }
  simWriteComparison(warp, in, holds, fails);
}

static void runMove(Warp *warp, const Instruction *in) {
  const Operand *to = &in->operands[0], *from = &in->operands[1];
  if (to->count == from->count) {
    for (int i = 0; i < to->count; i++)
      if (operandReg(to, i) != operandReg(from, i))
        writeLanes(warp, operandReg(to, i), lanesOf(warp, operandReg(from, i)));
    return;
  }
  int bits = ptxTypeBytes(in->types[0]) * 8;
  int fromBits = bits / from->count, toBits = bits / to->count;
  Lanes whole = {0}, part;
  for (int i = 0; i < from->count; i++) {
    const uint64_t *values = lanesOf(warp, operandReg(from, i));
    for (int lane = 0; lane < WarpSize; lane++)
      whole[lane] |= (values[lane] & lowBits(fromBits)) << i * fromBits;
  }
  for (int i = 0; i < to->count; i++) {
    for (int lane = 0; lane < WarpSize; lane++)
      part[lane] = whole[lane] >> i * toBits;
    writeLanes(warp, operandReg(to, i), part);
  }
}

static const char *verifyMove(const Instruction *in) {
  int parts = in->operands[0].count * in->operands[1].count;
  // ptxas takes one register in braces for a single byte.
  bool isPlain = parts == 1 && in->operands[0].kind != OperandVector &&
                 in->operands[1].kind != OperandVector;
  bool splits = (parts == 2 || parts == 4) &&
                parts <= ptxTypeBytes(in->types[0]) &&
                in->operands[0].count != in->operands[1].count;
  return isPlain || splits ? NULL : "cannot split its type that way";
}

const char *simNeedsMode(const Instruction *in) {
  return in->mode || in->logic ? NULL : "does not say which operation it is";
}

enum {
  Logical = BitTypes | TYPE_BIT(PtxPred),
  Words = TYPE_BIT(PtxU32) | TYPE_BIT(PtxS32),
  Narrow =
      TYPE_BIT(PtxU8) | TYPE_BIT(PtxS8) | TYPE_BIT(PtxU16) | TYPE_BIT(PtxS16),
};

const Opcode ptxIntegerOpcodes[] = {
    {"mov", runMove, "DS", 1, AnyType, NULL, CopiesRegisters, verifyMove},
    {"selp", runSelect, "dsss", 1, IntegerTypes | RealTypes},
    {"add", runAdd, "dss", 1, IntegerTypes},
    {"add", runAddPacked, "dss", 1, PackedIntegerTypes, NULL, NeedsSm90},
    {"add.sat", runAddSaturated, "dss", 1, TYPE_BIT(PtxS32)},
    {"add", runAddFirst, "dss", 1, IntegerTypes, "cc"},
    {"addc", runAddNext, "dss", 1, IntegerTypes, "cc"},
    {"sub", runSubtract, "dss", 1, IntegerTypes},
    {"sub.sat", runSubtractSaturated, "dss", 1, TYPE_BIT(PtxS32)},
    {"sub", runSubtractFirst, "dss", 1, IntegerTypes, "cc"},
    {"subc", runSubtractNext, "dss", 1, IntegerTypes, "cc"},
    {"mul", runMultiply, "dss", 1, IntegerTypes, "lo hi wide", 0, simNeedsMode},
    {"mad", runMultiplyAdd, "dsss", 1, IntegerTypes, "lo hi wide", 0,
     simNeedsMode},
    {"mad", runMultiplyAddFirst, "dsss", 1, IntegerTypes, "lo hi cc"},
    {"madc", runMultiplyAddNext, "dsss", 1, IntegerTypes, "lo hi cc"},
    {"div", runDivide, "dss", 1, IntegerTypes},
    {"rem", runRemainder, "dss", 1, IntegerTypes},
    {"neg", runNegate, "ds", 1, IntegerTypes},
    {"abs", runAbsolute, "ds", 1, IntegerTypes},
    {"sad", runDistance, "dsss", 1, IntegerTypes},
    {"min", runMinimum, "dss", 1, IntegerTypes | PackedIntegerTypes, "relu"},
    {"max", runMaximum, "dss", 1, IntegerTypes | PackedIntegerTypes, "relu"},
    {"and", runAnd, "dss", 1, Logical},
    {"or", runOr, "dss", 1, Logical},
    {"xor", runXor, "dss", 1, Logical},
    {"not", runNot, "ds", 1, Logical},
    {"cnot", runIsZero, "ds", 1, BitTypes},
    {"shl", runShiftLeft, "dss", 1, BitTypes},
    {"shr", runShiftRight, "dss", 1, IntegerTypes},
    {"shf", runFunnelShift, "dsss", 1, TYPE_BIT(PtxB32), "l r wrap clamp", 0,
     simNeedsMode},
    {"bfe", runExtractField, "dsss", 1, IntegerTypes},
    {"bfi", runInsertField, "dssss", 1, BitTypes},
    {"szext", runExtendField, "dss", 1, Words, "wrap clamp"},
    {"bmsk", runMask, "dss", 1, TYPE_BIT(PtxB32), "wrap clamp"},
    {"popc", runCountOnes, "ds", 1, BitTypes},
    {"clz", runCountZeros, "ds", 1, BitTypes},
    {"bfind", runFindHighest, "ds", 1, IntegerTypes, "shiftamt"},
    {"brev", runReverse, "ds", 1, BitTypes},
    {"prmt", runPermute, "dsss", 1, TYPE_BIT(PtxB32),
     "f4e b4e rc8 ecl ecr rc16"},
    {"lop3", runLookUp, "dssss", 1, TYPE_BIT(PtxB32)},
    {"dp4a", runDotBytes, "dsss", 2, Words},
    {"setp", runCompare, "pss?s", 1, IntegerTypes,
     "eq ne lt le gt ge lo ls hi hs and or xor", 0, simNeedsMode},
    {"cvt", runConvert, "ds", 2, IntegerTypes, "sat"},
    {"cvt.pack.sat", runPackSaturated, "dss?s", 1, Narrow, "s32 b32"},
    {0},
};
