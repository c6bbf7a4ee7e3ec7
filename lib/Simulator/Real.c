// Real.c: floating-point arithmetic. It is done in double, which is wide enough
// that rounding again gives the narrow formats their exact result.
#include "Real.h"

typedef double RealFunction(const Instruction *in, double a, double b,
                            double c);

static inline __attribute__((always_inline)) void
mapReals(Warp *warp, const Instruction *in, RealFunction *function, int arity,
         FloatFormat format, int bits, int count) {
  const uint64_t *as = sourceLanes(warp, in, 1), *bs = sourceLanes(warp, in, 2);
  const uint64_t *cs = sourceLanes(warp, in, 3);
  uint64_t *results = warp->registers[in->operands[0].reg];
  uint32_t flags = in->flags;
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t result = 0;
    for (int shift = 0; shift < bits * count; shift += bits) {
      double a = readReal(format, flags, as[lane] >> shift);
      double b = arity > 1 ? readReal(format, flags, bs[lane] >> shift) : 0;
      double c = arity > 2 ? readReal(format, flags, cs[lane] >> shift) : 0;
      result |= writeReal(format, flags, function(in, a, b, c)) << shift;
    }
    results[lane] = result;
  }
}

// Defines a handler from an expression of a, b and c. f32 gets its own loop.
#define REALWISE(name, arity, ...)                                             \
  static inline double name##Lane(const Instruction *in, double a, double b,   \
                                  double c) {                                  \
    (void)in, (void)b, (void)c;                                                \
    return __VA_ARGS__;                                                        \
  }                                                                            \
  static void name(Warp *warp, const Instruction *in) {                        \
    const PtxTypeInfo *t = &ptxTypes[in->types[0]];                            \
    if (in->types[0] == PtxF32)                                                \
      mapReals(warp, in, name##Lane, arity, FormatF32, 32, 1);                 \
    else                                                                       \
      mapReals(warp, in, name##Lane, arity, t->format, t->bits, t->count);     \
  }

static double fuse(const Instruction *in, double a, double b, double c) {
  if (in->types[0] == PtxF32)
    return fmaf((float)a, (float)b, (float)c);
  return fusedMultiplyAdd(ptxTypes[in->types[0]].format, a, b, c);
}

// div.approx multiplies by a reciprocal, which is zero for the largest floats.
static double divide(const Instruction *in, double a, double b) {
  if (in->flags & FlagApprox && fabs(b) > 0x1p126)
    return a * copysign(0, b);
  return a / b;
}

// The .approx.ftz forms for f64 give only the upper word.
static double coarsen(const Instruction *in, double value) {
  if (in->types[0] != PtxF64 || !(in->flags & FlagFtz))
    return value;
  return decodeFloat(FormatF64, encodeFloat(FormatF64, value) >> 32 << 32);
}

static double extreme(uint32_t flags, bool wantsMaximum, double a, double b) {
  if (flags & FlagXorSign) {
    double size = extreme(flags & ~FlagXorSign, wantsMaximum, fabs(a), fabs(b));
    return !signbit(a) != !signbit(b) ? -size : size;
  }
  if (isnan(a) || isnan(b))
    return flags & FlagNan ? NAN : isnan(a) ? b : a;
  bool isLess = a == b ? signbit(a) != 0 : a < b;
  return isLess == wantsMaximum ? b : a;
}

REALWISE(runAdd, 2, a + b)
REALWISE(runSubtract, 2, a - b)
REALWISE(runMultiply, 2, (a * b))
REALWISE(runFuse, 3, fuse(in, a, b, c))
REALWISE(runDivide, 2, divide(in, a, b))
REALWISE(runMinimum, 2, extreme(in->flags, false, a, b))
REALWISE(runMaximum, 2, extreme(in->flags, true, a, b))
REALWISE(runNegate, 1, -a)
REALWISE(runAbsolute, 1, fabs(a))
REALWISE(runRoot, 1, sqrt(a))
// Approximations give the correctly rounded result, which is within every
// bound.
REALWISE(runReciprocal, 1, coarsen(in, 1 / a))
REALWISE(runReciprocalRoot, 1, coarsen(in, 1 / sqrt(a)))
REALWISE(runExp2, 1, exp2(a))
REALWISE(runLog2, 1, log2(a))
REALWISE(runSine, 1, sin(a))
REALWISE(runCosine, 1, cos(a))
REALWISE(runTanh, 1, tanh(a))

uint64_t simCombineReals(PtxType type, Mode mode, bool flushes, uint64_t a,
                         uint64_t b) {
  const PtxTypeInfo *t = &ptxTypes[type];
  uint32_t flags = flushes ? FlagFtz : 0;
  uint64_t result = 0;
  for (int shift = 0; shift < t->bits * t->count; shift += t->bits) {
    double x = readReal(t->format, flags, a >> shift);
    double y = readReal(t->format, flags, b >> shift);
    double value = mode == ModeAdd ? x + y : extreme(0, mode == ModeMax, x, y);
    result |= writeReal(t->format, flags, value) << shift;
  }
  return result;
}

static void runCopySign(Warp *warp, const Instruction *in) {
  uint64_t sign = (uint64_t)1 << (ptxTypes[in->types[0]].bits - 1);
  const uint64_t *as = sourceLanes(warp, in, 1), *bs = sourceLanes(warp, in, 2);
  FOR_EACH_LANE (lane, warp->active)
    warp->registers[in->operands[0].reg][lane] =
        (as[lane] & sign) | (bs[lane] & ~sign);
}

static bool compare(const Instruction *in, uint64_t aBits, uint64_t bBits) {
  FloatFormat format = ptxTypes[in->types[0]].format;
  double a = readReal(format, in->flags, aBits);
  double b = readReal(format, in->flags, bBits);
  unsigned order = a < b    ? OrderLess
                   : a > b  ? OrderGreater
                   : a == b ? OrderEqual
                            : OrderNone;
  return acceptedOrders(in->mode) & order;
}

// The second predicate is that of the upper halves, or else the opposite.
static void runCompare(Warp *warp, const Instruction *in) {
  bool isPacked = ptxTypes[in->types[0]].count == 2;
  const uint64_t *as = sourceLanes(warp, in, 1), *bs = sourceLanes(warp, in, 2);
  Lanes first, second;
  for (int lane = 0; lane < WarpSize; lane++) {
    first[lane] = compare(in, as[lane], bs[lane]);
    second[lane] =
        isPacked ? compare(in, as[lane] >> 16, bs[lane] >> 16) : !first[lane];
  }
  simWriteComparison(warp, in, first, second);
}

static bool belongsTo(Mode mode, FloatFormat format, double value) {
  bool isSubnormal = value != 0 && fabs(value) < smallestNormal(format);
  switch (mode) {
  case ModeFinite:
    return isfinite(value);
  case ModeInfinite:
    return isinf(value);
  case ModeNumber:
    return !isnan(value);
  case ModeNotANumber:
    return isnan(value);
  case ModeNormal: // PTX counts zero as normal.
    return isfinite(value) && !isSubnormal;
  default:
    return isSubnormal;
  }
}

static void runClassify(Warp *warp, const Instruction *in) {
  FloatFormat format = ptxTypes[in->types[0]].format;
  FOR_EACH_LANE (lane, warp->active)
    warp->registers[in->operands[0].reg][lane] = belongsTo(
        in->mode, format, readReal(format, 0, sourceLanes(warp, in, 1)[lane]));
}

static const char *verifyRounding(const Instruction *in) {
  return in->rounding == RoundNearest || ptxTypes[in->types[0]].bits >= 32
             ? NULL
             : "can only round to nearest";
}

#define ROUNDED(words)                                                         \
  RealTypes, "rn rz rm rp ftz " words, RoundsOnHost, verifyRounding

enum { WideReals = TYPE_BIT(PtxF32) | TYPE_BIT(PtxF64) };

const Opcode ptxRealOpcodes[] = {
    {"add", runAdd, "dss", 1, ROUNDED("sat")},
    {"sub", runSubtract, "dss", 1, ROUNDED("sat")},
    {"mul", runMultiply, "dss", 1, ROUNDED("sat")},
    {"fma", runFuse, "dsss", 1, ROUNDED("sat relu")},
    {"mad", runFuse, "dsss", 1, ROUNDED("sat")},
    {"div", runDivide, "dss", 1, ROUNDED("approx full")},
    {"rcp", runReciprocal, "ds", 1, ROUNDED("approx")},
    {"sqrt", runRoot, "ds", 1, ROUNDED("approx")},
    {"min", runMinimum, "dss", 1, RealTypes, "ftz NaN xorsign abs"},
    {"max", runMaximum, "dss", 1, RealTypes, "ftz NaN xorsign abs"},
    {"neg", runNegate, "ds", 1, RealTypes, "ftz"},
    {"abs", runAbsolute, "ds", 1, RealTypes, "ftz"},
    {"rsqrt", runReciprocalRoot, "ds", 1, WideReals, "approx ftz"},
    {"ex2", runExp2, "ds", 1, RealTypes, "approx ftz"},
    {"lg2", runLog2, "ds", 1, TYPE_BIT(PtxF32), "approx ftz"},
    {"sin", runSine, "ds", 1, TYPE_BIT(PtxF32), "approx ftz"},
    {"cos", runCosine, "ds", 1, TYPE_BIT(PtxF32), "approx ftz"},
    {"tanh", runTanh, "ds", 1, RealTypes, "approx"},
    {"copysign", runCopySign, "dss", 1, WideReals},
    {"setp", runCompare, "pss?s", 1, RealTypes,
     "eq ne lt le gt ge equ neu ltu leu gtu geu num nan and or xor ftz", 0,
     simNeedsMode},
    {"testp", runClassify, "ds", 1, WideReals,
     "finite infinite number notanumber normal subnormal", 0, simNeedsMode},
    {0},
};
