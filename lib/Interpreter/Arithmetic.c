// Arithmetic.c: the elementwise ops of the arith and math dialects, and casts.
//
// Where MLIR leaves a result undefined, this gives the language's: x / 0 is 0,
// x % 0 is x, a wide shift moves every bit out, and conversions saturate.
#include "Program.h"

#include "tilec/IR/Ops.h"

#include <math.h>
#include <string.h>

// Defines a function of the cells a and b, which are sa and sb when signed.
#define INTEGER_FUNCTION(name, expression)                                     \
  static Cell name(Cell a, Cell b, int width) {                                \
    int64_t sa = extendSign(a, width), sb = extendSign(b, width);              \
    (void)sa, (void)sb;                                                        \
    return (expression);                                                       \
  }

INTEGER_FUNCTION(addi, a + b)
INTEGER_FUNCTION(subi, a - b)
INTEGER_FUNCTION(muli, (a * b))
INTEGER_FUNCTION(divui, b ? a / b : 0)
INTEGER_FUNCTION(remui, b ? a % b : a)
INTEGER_FUNCTION(divsi, !b ? 0 : sb == -1 ? -a : (Cell)(sa / sb))
INTEGER_FUNCTION(remsi, !b ? a : sb == -1 ? 0 : (Cell)(sa % sb))
INTEGER_FUNCTION(ceildivui, b ? a / b + (a % b != 0) : 0)
INTEGER_FUNCTION(ceildivsi, divsi(a, b, width) +
                                (b && remsi(a, b, width) && (sa ^ sb) >= 0))
INTEGER_FUNCTION(floordivsi, divsi(a, b, width) -
                                 (b && remsi(a, b, width) && (sa ^ sb) < 0))
INTEGER_FUNCTION(andi, (a & b))
INTEGER_FUNCTION(ori, a | b)
INTEGER_FUNCTION(xori, a ^ b)
INTEGER_FUNCTION(shli, b < 64 ? a << b : 0)
INTEGER_FUNCTION(shrui, b < 64 ? a >> b : 0)
INTEGER_FUNCTION(shrsi, sa >> (b < 64 ? b : 63))
INTEGER_FUNCTION(maxsi, sa > sb ? a : b)
INTEGER_FUNCTION(minsi, sa < sb ? a : b)
INTEGER_FUNCTION(maxui, a > b ? a : b)
INTEGER_FUNCTION(minui, a < b ? a : b)
INTEGER_FUNCTION(absi, sa < 0 ? -a : a)
INTEGER_FUNCTION(highSigned, (Cell)(((__int128)sa * sb) >> width))
INTEGER_FUNCTION(highUnsigned, (Cell)(((unsigned __int128)a * b) >> width))
INTEGER_FUNCTION(carry, wrapCell(a + b, width) < a)
INTEGER_FUNCTION(sameBits, a)
INTEGER_FUNCTION(signedBits, sa)
// These work on a float's sign bit, and so keep a NaN's payload.
INTEGER_FUNCTION(negf, a ^ ((Cell)1 << (width - 1)))
INTEGER_FUNCTION(absf, wrapCell(a, width - 1))
INTEGER_FUNCTION(copySign, wrapCell(a, width - 1) | (Cell)(sb < 0)
                                                        << (width - 1))

static double addf(double a, double b) { return a + b; }
static double subf(double a, double b) { return a - b; }
static double mulf(double a, double b) { return a * b; }
static double divf(double a, double b) { return a / b; }
static double reciprocalRoot(double a) { return 1 / sqrt(a); }

static bool isBelow(double a, double b) {
  return a < b || (a == b && signbit(a));
}

static double maxnumf(double a, double b) {
  return isnan(a) || isBelow(a, b) ? b : a;
}

static double minnumf(double a, double b) {
  return isnan(a) || isBelow(b, a) ? b : a;
}

static double maximumf(double a, double b) {
  return isunordered(a, b) ? NAN : maxnumf(a, b);
}

static double minimumf(double a, double b) {
  return isunordered(a, b) ? NAN : minnumf(a, b);
}

typedef struct {
  int64_t count;
  const Cell *a, *b, *c; // An op with fewer operands repeats its last.
  Cell *out;
  CellType from, to;
} Lanes;

// Shapes the results like the last operand, which is a tile if any is.
static bool beginLanes(Machine *m, const Instruction *in, Lanes *lanes) {
  intptr_t last = in->operands.count - 1;
  const Slot *model = operandSlot(m, in, last);
  for (intptr_t i = 0; i < last; i++)
    if (!machineSameShape(m, in, &operandSlot(m, in, i)->shape, &model->shape))
      return false;
  FOR_EACH (result, in->results)
    if (!machineResize(m, in, &m->slots[result->slot], &model->shape))
      return false;
  *lanes = (Lanes){.count = model->count,
                   .a = operandSlot(m, in, 0)->cells,
                   .b = operandSlot(m, in, last > 0)->cells,
                   .c = model->cells,
                   .out = resultSlot(m, in, 0)->cells,
                   .from = in->operands.at[last].type,
                   .to = in->results.at[0].type};
  return true;
}

// Defines an op whose i-th cell is an expression of the Lanes l.
#define ELEMENTWISE(name, expression)                                          \
  static bool name(Machine *m, const Instruction *in) {                        \
    Lanes l;                                                                   \
    if (!beginLanes(m, in, &l))                                                \
      return false;                                                            \
    for (int64_t i = 0; i < l.count; i++)                                      \
      l.out[i] = (expression);                                                 \
    return true;                                                               \
  }

static Cell applyUnary(const Meaning *meaning, FloatFormat format, Cell a) {
  return encodeFloat(format, meaning->unary(decodeFloat(format, a)));
}

// A double has over twice the precision of any narrower format, so for the
// four basic operations, rounding to it first changes nothing.
static Cell applyBinary(const Meaning *meaning, FloatFormat format, Cell a,
                        Cell b) {
  return encodeFloat(
      format, meaning->binary(decodeFloat(format, a), decodeFloat(format, b)));
}

static Cell applyFma(FloatFormat format, Cell a, Cell b, Cell c) {
  return encodeFloat(format, fusedMultiplyAdd(format, decodeFloat(format, a),
                                              decodeFloat(format, b),
                                              decodeFloat(format, c)));
}

// Each predicate, in MLIR's order, is the set of outcomes that satisfy it.
enum { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

static bool compareIntegers(int64_t predicate, int width, Cell a, Cell b) {
  static const int accepted[] = {
      Equal, Less | Greater,                            // eq ne
      Less,  Less | Equal,   Greater, Greater | Equal,  // slt sle sgt sge
      Less,  Less | Equal,   Greater, Greater | Equal}; // ult ule ugt uge
  enum { FirstUnsigned = 6 };
  bool less = predicate >= FirstUnsigned
                  ? a < b
                  : extendSign(a, width) < extendSign(b, width);
  return accepted[predicate] & (a == b ? Equal : less ? Less : Greater);
}

static bool compareFloats(int64_t predicate, double a, double b) {
  // false, eq gt ge lt le ne, ord; then the six if unordered too, uno, true.
  static const int relations[] = {Equal, Greater,      Greater | Equal,
                                  Less,  Less | Equal, Less | Greater};
  enum { False = 0, Ord = 7, Uno = 14, True = 15 };
  if (isunordered(a, b))
    return predicate > Ord;
  if (predicate == False || predicate == Uno)
    return false;
  if (predicate == Ord || predicate == True)
    return true;
  return relations[predicate % Ord - 1] & (a == b  ? Equal
                                           : a < b ? Less
                                                   : Greater);
}

static Cell convert(CellType from, CellType to, bool isUnsigned, Cell a) {
  if (!from.isFloat)
    return isUnsigned ? encodeUnsigned(to.format, a)
                      : encodeSigned(to.format, extendSign(a, from.width));
  double value = decodeFloat(from.format, a);
  if (to.isFloat)
    return encodeFloat(to.format, value);
  return isUnsigned ? truncateToUnsigned(value, to.width)
                    : wrapCell(truncateToSigned(value, to.width), to.width);
}

ELEMENTWISE(runInteger,
            wrapCell(in->meaning->integer(l.a[i], l.b[i], l.from.width),
                     l.to.width))
ELEMENTWISE(runUnary, applyUnary(in->meaning, l.to.format, l.a[i]))
ELEMENTWISE(runBinary, applyBinary(in->meaning, l.to.format, l.a[i], l.b[i]))
ELEMENTWISE(runFma, applyFma(l.to.format, l.a[i], l.b[i], l.c[i]))
ELEMENTWISE(runCmpi, compareIntegers(in->number, l.from.width, l.a[i], l.b[i]))
ELEMENTWISE(runCmpf,
            compareFloats(in->number, decodeFloat(l.from.format, l.a[i]),
                          decodeFloat(l.from.format, l.b[i])))
ELEMENTWISE(runConvert, convert(l.from, l.to, in->meaning->isUnsigned, l.a[i]))
ELEMENTWISE(castEach,
            convert(l.from, l.to, in->isUnsigned || l.from.width == 1, l.a[i]))
ELEMENTWISE(selectEach, l.a[i] ? l.b[i] : l.c[i])

bool runCast(Machine *m, const Instruction *in) { return castEach(m, in); }

// A scalar condition chooses a whole tile, or memory.
static bool runSelect(Machine *m, const Instruction *in) {
  if (operandSlot(m, in, 0)->shape.rank)
    return selectEach(m, in);
  return machineCopy(m, in, &in->operands.at[integerOperand(m, in, 0) ? 1 : 2],
                     in->results.at);
}

// The first result wraps, and the meaning's function gives the second.
static bool runExtended(Machine *m, const Instruction *in,
                        Cell (*low)(Cell, Cell, int)) {
  Lanes l;
  if (!beginLanes(m, in, &l))
    return false;
  Cell *high = resultSlot(m, in, 1)->cells;
  int width = l.from.width;
  for (int64_t i = 0; i < l.count; i++) {
    l.out[i] = wrapCell(low(l.a[i], l.b[i], width), width);
    high[i] = wrapCell(in->meaning->integer(l.a[i], l.b[i], width), width);
  }
  return true;
}

static bool runWideAdd(Machine *m, const Instruction *in) {
  return runExtended(m, in, addi);
}

static bool runWideMultiply(Machine *m, const Instruction *in) {
  return runExtended(m, in, muli);
}

// An integer's identity is its nearest value to the one given here.
#define COMBINES(start) .combines = true, .identity = (start)

#define MEANING(kind, ...) static const Meaning meaningOf##kind = {__VA_ARGS__}

MEANING(OpOther, cannotRun);
MEANING(OpAddI, runInteger, addi, COMBINES(0));
MEANING(OpSubI, runInteger, subi);
MEANING(OpMulI, runInteger, muli, .isUnsigned = true, COMBINES(1));
MEANING(OpDivSI, runInteger, divsi);
MEANING(OpDivUI, runInteger, divui);
MEANING(OpRemSI, runInteger, remsi);
MEANING(OpRemUI, runInteger, remui);
MEANING(OpAndI, runInteger, andi, .isUnsigned = true, COMBINES(INFINITY));
MEANING(OpOrI, runInteger, ori, COMBINES(0));
MEANING(OpXorI, runInteger, xori, COMBINES(0));
MEANING(OpShlI, runInteger, shli);
MEANING(OpShrSI, runInteger, shrsi);
MEANING(OpShrUI, runInteger, shrui);
MEANING(OpMaxSI, runInteger, maxsi, COMBINES(-INFINITY));
MEANING(OpMinSI, runInteger, minsi, COMBINES(INFINITY));
MEANING(OpMaxUI, runInteger, maxui, .isUnsigned = true, COMBINES(0));
MEANING(OpMinUI, runInteger, minui, .isUnsigned = true, COMBINES(INFINITY));
MEANING(OpAbsI, runInteger, absi);

MEANING(OpExtSI, runInteger, signedBits);
MEANING(OpExtUI, runInteger, sameBits);
MEANING(OpTruncI, runInteger, sameBits);
MEANING(OpBitcast, runInteger, sameBits);
MEANING(OpExtF, runConvert);
MEANING(OpTruncF, runConvert);
MEANING(OpSIToFP, runConvert);
MEANING(OpUIToFP, runConvert, .isUnsigned = true);

MEANING(OpCmpI, runCmpi);
MEANING(OpCmpF, runCmpf);
MEANING(OpSelect, runSelect);

MEANING(OpNegF, runInteger, negf);
MEANING(OpAbsF, runInteger, absf);
MEANING(OpAddF, runBinary, .binary = addf, COMBINES(0));
MEANING(OpSubF, runBinary, .binary = subf);
MEANING(OpMulF, runBinary, .binary = mulf, COMBINES(1));
MEANING(OpDivF, runBinary, .binary = divf);
MEANING(OpRemF, runBinary, .binary = fmod);
MEANING(OpMaxNumF, runBinary, .binary = maxnumf, COMBINES(-INFINITY));
MEANING(OpMinNumF, runBinary, .binary = minnumf, COMBINES(INFINITY));
MEANING(OpPowF, runBinary, .binary = pow);
MEANING(OpFma, runFma);
MEANING(OpExp, runUnary, .unary = exp);
MEANING(OpExp2, runUnary, .unary = exp2);
MEANING(OpExpM1, runUnary, .unary = expm1);
MEANING(OpLog, runUnary, .unary = log);
MEANING(OpLog2, runUnary, .unary = log2);
MEANING(OpLog10, runUnary, .unary = log10);
MEANING(OpLog1p, runUnary, .unary = log1p);
MEANING(OpSqrt, runUnary, .unary = sqrt);
MEANING(OpRsqrt, runUnary, .unary = reciprocalRoot);
MEANING(OpSin, runUnary, .unary = sin);
MEANING(OpCos, runUnary, .unary = cos);
MEANING(OpTan, runUnary, .unary = tan);
MEANING(OpTanh, runUnary, .unary = tanh);
MEANING(OpErf, runUnary, .unary = erf);
MEANING(OpFloor, runUnary, .unary = floor);
MEANING(OpCeil, runUnary, .unary = ceil);
MEANING(OpTrunc, runUnary, .unary = trunc);
MEANING(OpRoundEven, runUnary, .unary = nearbyint);

static const Meaning *const meanings[OpKindCount] = {
#define ARITH(kind, ...) [kind] = &meaningOf##kind,
#define OP(...)
#include "tilec/IR/Ops.def"
};

// The ops with no row in Ops.def that the canonicaliser, or edited IR, may
// have.
static const struct {
  const char *name;
  Meaning meaning;
} others[] = {
    {"arith.ceildivsi", {runInteger, ceildivsi}},
    {"arith.ceildivui", {runInteger, ceildivui}},
    {"arith.floordivsi", {runInteger, floordivsi}},
    {"arith.addui_extended", {runWideAdd, carry}},
    {"arith.mulsi_extended", {runWideMultiply, highSigned}},
    {"arith.mului_extended", {runWideMultiply, highUnsigned}},
    {"arith.index_cast", {runInteger, signedBits}},
    {"arith.index_castui", {runInteger, sameBits}},
    {"arith.fptosi", {runConvert}},
    {"arith.fptoui", {runConvert, .isUnsigned = true}},
    {"math.copysign", {runInteger, copySign}},
    {"arith.maximumf", {runBinary, .binary = maximumf}},
    {"arith.minimumf", {runBinary, .binary = minimumf}},
    {"ub.poison", {runConstant}},
};

const Meaning *arithmeticNamed(const char *name) {
  OpKind kind = opKindNamed(name);
  for (int i = 0; kind == OpOther && i < COUNT_OF(others); i++)
    if (!strcmp(others[i].name, name))
      return &others[i].meaning;
  return kind == OpOther ? NULL : meanings[kind];
}
