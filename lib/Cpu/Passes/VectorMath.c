// VectorMath.c: expand the math dialect into arithmetic on vectors.
//
//   math.exp2 %x : vector<8xf32>   ->   floor, 5 multiply-adds, shift, multiply
//
// The common functions of f32 are minimax polynomials after a range reduction,
// within 4 units in the last place, and the same on every CPU. So are exp and
// log of f64. The others call the C math library for each lane, in f64.

#include "Reals.h"

#include "tilec/Transforms/Passes.h"

#include <math.h>
#include <string.h>

#define LOG2_E 1.44269504088896340736
#define LN_2 0.693147180559945309417
#define LOG10_2 0.301029995663981195214

// The coefficients start from the constant term.
static MlirValue buildPolynomial(Builder *b, MlirValue x, const double *terms,
                                 intptr_t count) {
  MlirValue value = like(b, x, terms[count - 1]);
  for (intptr_t i = count - 2; i >= 0; i--)
    value = buildFma(b, value, x, like(b, x, terms[i]));
  return value;
}
#define POLYNOMIAL(b, x, ...)                                                  \
  buildPolynomial(b, x, (const double[]){__VA_ARGS__},                         \
                  COUNT_OF(((const double[]){__VA_ARGS__})))

// x * factor + y
static MlirValue addScaled(Builder *b, MlirValue x, double factor,
                           MlirValue y) {
  return buildFma(b, x, like(b, x, factor), y);
}

// What an f32 lacks of a constant.
static double lowPart(double constant) { return constant - (float)constant; }

//===--- The C math library -----------------------------------------------===//

static MlirValue callInDouble(Builder *b, Values scalars, const void *name) {
  MlirType type = typeOf(scalars.at[0]), wide = mlirF64TypeGet(b->context);
  bool isWide = mlirTypeEqual(type, wide);
  FOR_EACH (scalar, scalars)
    *scalar = isWide ? *scalar : buildAs(b, OpExtF, *scalar, wide);
  MlirValue value = buildImportedCall(b, name, wide, scalars);
  return isWide ? value : buildAs(b, OpTruncF, value, type);
}

static MlirValue buildLibraryCall(Builder *b, const char *name,
                                  Values arguments) {
  return buildEachLane(b, typeOf(arguments.at[0]), arguments, callInDouble,
                       name);
}

//===--- Exponentials -----------------------------------------------------===//

// 2^(whole + part), for a whole number from -127, which gives 0, to 128, which
// gives infinity, and a part from 0 to 1.
static MlirValue buildPowerOfTwo(Builder *b, MlirValue whole, MlirValue part) {
  // The low bits of this sum are the biased exponent.
  MlirValue exponent = bitsOf(b, shifted(b, whole, 0x1p23 + 127));
  return product(b, floatsOf(b, buildBinaryInt(b, OpShlI, exponent, 23)),
                 POLYNOMIAL(b, part, 1, 0.693151295, 0.240164444, 0.0557999127,
                            0.00901702978, 0.00186713017));
}

static MlirValue buildExp2(Builder *b, MlirValue x) {
  x = atMostReal(b, atLeastReal(b, x, -127), 128);
  MlirValue whole = applied(b, "llvm.intr.floor", x);
  return buildPowerOfTwo(b, whole, difference(b, x, whole));
}

// The product's rounding costs |x| / 2 units, as it does on a GPU.
static MlirValue buildExp(Builder *b, MlirValue x) {
  return buildExp2(b, scaled(b, x, LOG2_E));
}

static MlirValue buildExpM1(Builder *b, MlirValue x) {
  MlirValue near = buildFma(
      b, product(b, x, x),
      POLYNOMIAL(b, x, 0.5, 0.166666672, 0.0416667834, 0.00833328255,
                 0.00138844701, 0.000198476933, 2.54121624e-05, 2.7570527e-06),
      x);
  MlirValue inside = atMostReal(b, atLeastReal(b, x, -87), 89);
  MlirValue whole = applied(b, "llvm.intr.floor", scaled(b, inside, LOG2_E));
  MlirValue part =
      addScaled(b, inside, lowPart(LOG2_E),
                addScaled(b, inside, LOG2_E, scaled(b, whole, -1)));
  MlirValue far = shifted(b, buildPowerOfTwo(b, whole, part), -1);
  return withSignOf(b, buildSelect(b, isBelow(b, buildAbs(b, x), 1), near, far),
                    x);
}

static MlirValue buildTanh(Builder *b, MlirValue x) {
  MlirValue size = buildAbs(b, x), square = product(b, x, x);
  MlirValue near =
      buildFma(b, product(b, size, square),
               POLYNOMIAL(b, square, -0.333332837, 0.133314908, -0.0537434965,
                          0.0206505861, -0.0057170447),
               size);
  MlirValue power = buildExp2(b, scaled(b, size, 2 * LOG2_E));
  MlirValue far =
      subtractedFrom(b, 1, quotient(b, like(b, x, 2), shifted(b, power, 1)));
  return withSignOf(b, buildSelect(b, isBelow(b, size, 0.625), near, far), x);
}

// From 1 to 4, the polynomial is log2(erfc(x)). Past that, erf rounds to 1.
static MlirValue buildErf(Builder *b, MlirValue x) {
  MlirValue size = buildAbs(b, x);
  MlirValue near =
      product(b, size,
              POLYNOMIAL(b, product(b, x, x), 1.12837911, -0.37612626,
                         0.112835854, -0.0268538129, 0.00518832775,
                         -0.000801019371, 7.85386073e-05));
  MlirValue tail =
      POLYNOMIAL(b, shifted(b, atMostReal(b, size, 4), -1), -2.66841674,
                 -3.80722499, -1.2163527, -0.0599325337, 0.0144280521,
                 -0.00283610378, 0.000386840256, -2.60389079e-05);
  return withSignOf(b,
                    buildSelect(b, isBelow(b, size, 1), near,
                                subtractedFrom(b, 1, buildExp2(b, tail))),
                    x);
}

//===--- Logarithms -------------------------------------------------------===//

// log(1 + f), where 1 + f is within a factor of sqrt(2) from 1.
static MlirValue buildLogNearOne(Builder *b, MlirValue f) {
  if (elementBits(typeOf(f)) == 32)
    return buildFma(b, product(b, f, f),
                    POLYNOMIAL(b, f, -0.499999881, 0.333333254, -0.250015825,
                               0.200019762, -0.166090772, 0.141817793,
                               -0.132429764, 0.129046902, -0.0762210861),
                    f);
  // It is 2 * atanh(s), and 2 * s is f - f * s.
  MlirValue s = quotient(b, f, shifted(b, f, 2)), square = product(b, s, s);
  double terms[10];
  for (int i = 0; i < COUNT_OF(terms); i++)
    terms[i] = 2.0 / (2 * i + 3);
  MlirValue rest =
      product(b, square, buildPolynomial(b, square, terms, COUNT_OF(terms)));
  return buildFma(b, s, difference(b, rest, f), f);
}

// For x = 2^e * m, with m near 1, it is e * ofTwo + log(m) * ofTwo / log(2).
static MlirValue buildLogarithm(Builder *b, MlirValue x, double ofTwo) {
  bool isWide = elementBits(typeOf(x)) == 64;
  int fraction = isWide ? 52 : 23;
  MlirValue isTiny = isBelow(b, x, isWide ? 0x1p-1022 : 0x1p-126);
  MlirValue bits =
      bitsOf(b, buildSelect(b, isTiny, scaled(b, x, ldexp(1, fraction)), x));
  MlirValue power = buildBinaryInt(
      b, OpShrSI,
      buildBinary(b, OpSubI, bits, bitsOf(b, like(b, x, sqrt(0.5)))), fraction);
  bits =
      buildBinary(b, OpSubI, bits, buildBinaryInt(b, OpShlI, power, fraction));
  MlirValue exponent = buildValue(b, OpSIToFP, typeOf(x),
                                  VALUES(buildResize(b, power, 32, true)));
  exponent = buildSelect(b, isTiny, shifted(b, exponent, -fraction), exponent);
  MlirValue value = buildLogNearOne(b, shifted(b, floatsOf(b, bits), -1));
  value = addScaled(b, exponent, ofTwo, scaled(b, value, ofTwo / LN_2));
  MlirValue special =
      buildSelect(b, isExactly(b, x, 0), like(b, x, -INFINITY),
                  buildSelect(b, isBelow(b, x, 0), like(b, x, NAN), x));
  return buildSelect(b, buildBoth(b, isAbove(b, x, 0), isBelow(b, x, INFINITY)),
                     value, special);
}

static MlirValue buildLog(Builder *b, MlirValue x) {
  return buildLogarithm(b, x, LN_2);
}

static MlirValue buildLog2(Builder *b, MlirValue x) {
  return buildLogarithm(b, x, 1);
}

static MlirValue buildLog10(Builder *b, MlirValue x) {
  return buildLogarithm(b, x, LOG10_2);
}

// The logarithm of the rounded sum, and the first-order term for its error.
static MlirValue buildLog1p(Builder *b, MlirValue x) {
  MlirValue rounded = shifted(b, x, 1), value = buildLog(b, rounded);
  MlirValue lost = difference(b, x, shifted(b, rounded, -1));
  value = buildSelect(b, isBelow(b, buildAbs(b, value), INFINITY),
                      sum(b, value, quotient(b, lost, rounded)), value);
  return buildSelect(b, isExactly(b, x, 0), x, value);
}

//===--- In f64 -----------------------------------------------------------===//

#define LN_2_LOW 2.3190468138462996e-17 // What an f64 lacks of it.

// 2^whole * exp(rest), for a rest within log(2) / 2 of zero. Two factors reach
// the subnormals and infinity.
static MlirValue buildWidePower(Builder *b, MlirValue whole, MlirValue rest) {
  double terms[14] = {1};
  for (int i = 1; i < COUNT_OF(terms); i++)
    terms[i] = terms[i - 1] / i;
  MlirValue value = buildPolynomial(b, rest, terms, COUNT_OF(terms));
  MlirValue half = applied(b, "llvm.intr.floor", scaled(b, whole, 0.5));
  MlirValue halves[] = {half, difference(b, whole, half)};
  for (int i = 0; i < COUNT_OF(halves); i++)
    value = product(
        b, value,
        floatsOf(b, buildBinaryInt(
                        b, OpShlI,
                        bitsOf(b, shifted(b, halves[i], 0x1p52 + 1023)), 52)));
  return value;
}

static MlirValue buildWideExp2(Builder *b, MlirValue x) {
  x = atMostReal(b, atLeastReal(b, x, -1100), 1100);
  MlirValue whole = applied(b, "llvm.intr.roundeven", x);
  return buildWidePower(b, whole, scaled(b, difference(b, x, whole), LN_2));
}

static MlirValue buildWideExp(Builder *b, MlirValue x) {
  x = atMostReal(b, atLeastReal(b, x, -760), 760);
  MlirValue whole = applied(b, "llvm.intr.roundeven", scaled(b, x, LOG2_E));
  return buildWidePower(
      b, whole, addScaled(b, whole, -LN_2_LOW, addScaled(b, whole, -LN_2, x)));
}

// In f64, the error of the exponent vanishes in the result's rounding.
static MlirValue buildPower(Builder *b, MlirValue x, MlirValue y) {
  MlirType wide = mlirF64TypeGet(b->context);
  MlirValue size = buildAbs(b, x);
  MlirValue exponent = product(b, buildAs(b, OpExtF, y, wide),
                               buildLog2(b, buildAs(b, OpExtF, size, wide)));
  MlirValue value =
      buildValue(b, OpTruncF, typeOf(x), VALUES(buildWideExp2(b, exponent)));
  value = buildSelect(b, isExactly(b, size, 1),
                      buildSelect(b, isNan(b, y), y, size), value);
  MlirValue half = scaled(b, y, 0.5);
  MlirValue isWhole =
      buildFloatCompare(b, CmpOeq, y, applied(b, "llvm.intr.floor", y));
  MlirValue isOdd = buildBoth(
      b, isWhole,
      buildFloatCompare(b, CmpOne, half, applied(b, "llvm.intr.floor", half)));
  MlirValue isNegative =
      buildBoth(b, isBelow(b, x, 0), isAbove(b, x, -INFINITY));
  value = buildSelect(b, isWhole,
                      buildSelect(b, isOdd, withSignOf(b, value, x), value),
                      buildSelect(b, isNegative, like(b, x, NAN), value));
  return buildSelect(
      b, buildBinary(b, OpOrI, isExactly(b, y, 0), isExactly(b, x, 1)),
      like(b, x, 1), value);
}

//===--- Angles -----------------------------------------------------------===//

// sin(x + quarters * pi / 2). Three parts of pi / 2 reduce any x up to 2^17.
static MlirValue buildReducedSine(Builder *b, MlirValue x, int quarters) {
  MlirValue size = buildAbs(b, x);
  MlirValue biased = addScaled(b, size, 0.636619772, like(b, x, 0x1.8p23));
  MlirValue count = shifted(b, biased, -0x1.8p23);
  MlirValue rest = addScaled(b, count, -0x1.921fb6p+0, size);
  rest = addScaled(b, count, 0x1.777a5cp-25, rest);
  rest = addScaled(b, count, 0x1.ee59dap-50, rest);
  MlirValue square = product(b, rest, rest);
  MlirValue sine = buildFma(
      b, product(b, rest, square),
      POLYNOMIAL(b, square, -0.166666538, 0.00833209045, -0.000195052402),
      rest);
  MlirValue cosine = POLYNOMIAL(b, square, 1, -0.5, 0.0416666195,
                                -0.00138866017, 2.43751438e-05);
  MlirValue quadrant = buildBinaryInt(b, OpAddI, bitsOf(b, biased), quarters);
  MlirValue value =
      buildSelect(b, buildResize(b, quadrant, 1, false), cosine, sine);
  MlirValue sign = buildBinaryInt(b, OpShlI, quadrant, 30);
  if (!quarters)
    sign = buildBinary(b, OpXorI, sign, bitsOf(b, x));
  return floatsOf(b, buildBinary(b, OpXorI, bitsOf(b, value),
                                 buildBinaryInt(b, OpAndI, sign, INT32_MIN)));
}

static MlirValue buildAngular(Builder *b, MlirValue x, OpKind kind) {
  MlirType type = typeOf(x);
  MlirOperation choice = buildIf(
      b, buildAllTrue(b, isBelow(b, buildAbs(b, x), 0x1p17)), &type, 1, true);
  Builder near = builderIn(choice, 0), far = builderIn(choice, 1);
  MlirValue value = buildReducedSine(&near, x, kind == OpCos);
  buildEffect(&near, OpYield, VALUES(value));
  // A lane's result must not depend on its neighbours.
  MlirValue exact =
      buildLibraryCall(&far, kind == OpCos ? "cos" : "sin", VALUES(x));
  buildEffect(
      &far, OpYield,
      VALUES(buildSelect(&far, isBelow(&far, buildAbs(&far, x), 0x1p17),
                         buildReducedSine(&far, x, kind == OpCos), exact)));
  return resultOf(choice);
}

static MlirValue buildSin(Builder *b, MlirValue x) {
  return buildAngular(b, x, OpSin);
}

static MlirValue buildCos(Builder *b, MlirValue x) {
  return buildAngular(b, x, OpCos);
}

//===--- The pass ---------------------------------------------------------===//

typedef struct {
  const char *name; // An intrinsic of LLVM, or a function of the C library.
  MlirValue (*inSingle)(Builder *b, MlirValue x);
  MlirValue (*inDouble)(Builder *b, MlirValue x);
} Expansion;

static const Expansion expansions[OpKindCount] = {
    [OpAbsF] = {"llvm.intr.fabs"},
    [OpFloor] = {"llvm.intr.floor"},
    [OpCeil] = {"llvm.intr.ceil"},
    [OpTrunc] = {"llvm.intr.trunc"},
    [OpRoundEven] = {"llvm.intr.roundeven"},
    [OpFma] = {"llvm.intr.fma"},
    [OpSqrt] = {"llvm.intr.sqrt"},
    [OpExp] = {"exp", buildExp, buildWideExp},
    [OpExp2] = {"exp2", buildExp2, buildWideExp2},
    [OpExpM1] = {"expm1", buildExpM1},
    [OpTanh] = {"tanh", buildTanh},
    [OpErf] = {"erf", buildErf},
    [OpLog] = {"log", buildLog, buildLog},
    [OpLog2] = {"log2", buildLog2, buildLog2},
    [OpLog10] = {"log10", buildLog10, buildLog10},
    [OpLog1p] = {"log1p", buildLog1p, buildLog1p},
    [OpSin] = {"sin", buildSin},
    [OpCos] = {"cos", buildCos},
    [OpTan] = {"tan"},
    [OpPowF] = {"pow"},
    [OpRemF] = {"fmod"},
};

// LLVM's own maxnum may call the C library, or keep a signalling NaN.
static MlirValue buildExtreme(Builder *b, FloatPredicate wins, MlirValue x,
                              MlirValue y) {
  return buildSelect(b, isNan(b, x), y,
                     buildSelect(b, buildFloatCompare(b, wins, y, x), y, x));
}

static MlirValue expand(Arena *arena, MlirOperation op) {
  Builder b = builderBefore(op);
  Values x = operandsOf(arena, op);
  const Expansion *expansion = &expansions[opKind(op)];
  if (opKind(op) == OpRsqrt)
    return reciprocal(&b, applied(&b, "llvm.intr.sqrt", x.at[0]));
  if (opKind(op) == OpMaxNumF || opKind(op) == OpMinNumF)
    return buildExtreme(&b, opKind(op) == OpMaxNumF ? CmpOgt : CmpOlt, x.at[0],
                        x.at[1]);
  if (opKind(op) == OpAbsI)
    return buildBinary(
        &b, OpMaxSI, x.at[0],
        buildBinary(&b, OpSubI, buildZero(&b, typeOf(x.at[0])), x.at[0]));
  if (!strcmp(opName(op), "math.copysign"))
    return withSignOf(&b, x.at[0], x.at[1]);
  if (!expansion->name)
    return NO_VALUE;
  if (strchr(expansion->name, '.'))
    return buildNamed(&b, expansion->name, typeOf(x.at[0]), x);
  bool isSingle = elementBits(typeOf(x.at[0])) == 32;
  if (isSingle && opKind(op) == OpPowF)
    return buildPower(&b, x.at[0], x.at[1]);
  if (isSingle ? expansion->inSingle : expansion->inDouble)
    return (isSingle ? expansion->inSingle : expansion->inDouble)(&b, x.at[0]);
  return buildLibraryCall(&b, expansion->name, x);
}

bool expandMath(Pass *pass, MlirOperation module) {
  FOR_EACH_OP (function, blockOf(module, 0)) {
    if (opKind(function) == OpFunc)
      return opError(
          function,
          "--%s needs loops on vectors; run --convert-tile-to-vector first",
          pass->info->name);
    Ops ops = nestedOps(pass->arena, function);
    FOR_EACH (op, ops) {
      MlirValue value = expand(pass->arena, *op);
      if (value.ptr)
        replaceOp(*op, value);
      else if (!strncmp(opName(*op), "math.", strlen("math.")))
        return opError(*op, "a CPU cannot run this %s", opName(*op));
    }
  }
  return true;
}
