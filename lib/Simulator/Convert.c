// Convert.c: cvt to, from and between floats. It runs under the host's rounding
// mode, which serves for f32, f64 and whole numbers.
#include "Real.h"

// The .ftz of a cvt applies to f32 alone.
static uint32_t flagsFor(const Instruction *in, FloatFormat format) {
  return format == FormatF32 ? in->flags : in->flags & ~FlagFtz;
}

// Moves the nearest value of a 16-bit format to where the rounding asks.
static uint64_t redirect(const Instruction *in, FloatFormat format,
                         uint64_t nearest, long double exact) {
  long double error = fabsl(decodeFloat(format, nearest)) - fabsl(exact);
  bool outwards = in->rounding == (signbit(exact) ? RoundDown : RoundUp);
  if (in->rounding != RoundNearest && (outwards ? error < 0 : error > 0))
    return outwards ? nearest + 1 : nearest - 1;
  return nearest;
}

static uint64_t keepFinite(const Instruction *in, FloatFormat format,
                           uint64_t bits, uint64_t step) {
  return in->flags & FlagSatFinite && isinf(decodeFloat(format, bits))
             ? bits - step
             : bits;
}

static uint64_t encodeTf32(const Instruction *in, double value) {
  enum { Step = 1 << 13 };
  uint64_t bits = encodeFloat(FormatF32, value);
  if (isfinite(value) && in->rounding != RoundZero)
    bits +=
        in->rounding == RoundAway ? Step / 2 : Step / 2 - 1 + bits / Step % 2;
  return keepFinite(in, FormatF32, bits / Step * Step, Step);
}

static uint64_t encode(const Instruction *in, double value) {
  const PtxTypeInfo *to = &ptxTypes[in->types[0]];
  value = clampReal(in->flags, value);
  if (in->types[0] == PtxTf32)
    return encodeTf32(in, value);
  uint64_t bits = writeReal(to->format, flagsFor(in, to->format), value);
  if (to->bits != 16)
    return bits;
  if (in->rounding != RoundNearest)
    bits = redirect(in, to->format, bits, value);
  return keepFinite(in, to->format, bits, 1);
}

static double decode(const Instruction *in, uint64_t bits) {
  FloatFormat format = ptxTypes[in->types[1]].format;
  double value = readReal(format, flagsFor(in, format), bits);
  return in->flags & FlagIntegral ? nearbyint(value) : value;
}

static uint64_t fromInteger(const Instruction *in, uint64_t bits) {
  const PtxTypeInfo *to = &ptxTypes[in->types[0]];
  const PtxTypeInfo *from = &ptxTypes[in->types[1]];
  bits = extendBits(bits, from->bits, from->isSigned);
  long double exact = from->isSigned ? (long double)(int64_t)bits : bits;
  if (in->flags & FlagSat)
    return encode(in, exact > 0);
  if (to->bits >= 32)
    return encode(in, to->bits == 32 ? (float)exact : (double)exact);
  uint64_t nearest = from->isSigned ? encodeSigned(to->format, (int64_t)bits)
                                    : encodeUnsigned(to->format, bits);
  return redirect(in, to->format, nearest, exact);
}

static uint64_t toInteger(const Instruction *in, double value) {
  const PtxTypeInfo *to = &ptxTypes[in->types[0]];
  // NaN gives zero only when neither type has 64 bits.
  if (isnan(value) && (to->bits == 64 || in->types[1] == PtxF64))
    return extendBits((uint64_t)1 << (to->bits - 1), to->bits, to->isSigned);
  return to->isSigned ? (uint64_t)truncateToSigned(value, to->bits)
                      : truncateToUnsigned(value, to->bits);
}

static uint64_t convert(const Instruction *in, uint64_t a, uint64_t b) {
  const PtxTypeInfo *to = &ptxTypes[in->types[0]];
  const PtxTypeInfo *from = &ptxTypes[in->types[1]];
  if (!from->isReal)
    return fromInteger(in, a);
  if (!to->isReal)
    return toInteger(in, decode(in, a));
  if (to->count == 1)
    return encode(in, decode(in, a));
  // Of two sources, the first goes to the upper half.
  uint64_t high = from->count == 2 ? a >> from->bits : a;
  uint64_t low = from->count == 2 ? a : b;
  return encode(in, decode(in, high)) << to->bits | encode(in, decode(in, low));
}

static void runConvert(Warp *warp, const Instruction *in) {
  const uint64_t *as = sourceLanes(warp, in, 1), *bs = sourceLanes(warp, in, 2);
  uint64_t *results = warp->registers[in->operands[0].reg];
  FOR_EACH_LANE (lane, warp->active)
    results[lane] = convert(in, as[lane], bs[lane]);
}

static const char *verifyConvert(const Instruction *in) {
  const PtxTypeInfo *to = &ptxTypes[in->types[0]];
  const PtxTypeInfo *from = &ptxTypes[in->types[1]];
  if (!to->isReal && !(from->isReal && in->flags & FlagIntegral))
    return "has the wrong rounding for its types";
  if (to->isReal && to->bits == 8 && !(in->flags & FlagSatFinite))
    return "needs .satfinite";
  return (in->operandCount - 1) * from->count == to->count
             ? NULL
             : "has the wrong number of sources";
}

#define CONVERT_WORDS "rn rz rm rp rna rni rzi rmi rpi ftz sat satfinite relu"

enum {
  Usual = IntegerTypes | RealTypes | TYPE_BIT(PtxTf32),
  Fp8Pairs = TYPE_BIT(PtxE4m3x2) | TYPE_BIT(PtxE5m2x2),
};

const Opcode ptxConvertOpcodes[] = {
    {"cvt", runConvert, "ds?s", 2, Usual, CONVERT_WORDS, RoundsOnHost,
     verifyConvert},
    {"cvt", runConvert, "ds?s", 2, Fp8Pairs | RealTypes, "rn satfinite relu",
     .verify = verifyConvert},
    {0},
};
