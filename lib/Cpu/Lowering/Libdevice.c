// Libdevice.c: libdevice's functions, from the C math library.
//
// Those on floats are computed in f64, a lane at a time, and rounded once more
// for f32. What the C library lacks is built from what it has.

#include "Emitter.h"
#include "Reals.h"

#include "tilec/Numeric/Libdevice.h"

#include <math.h>
#include <string.h>

#define PI 3.14159265358979323846
#define ROOT_PI 1.77245385090551602730
#define ROOT_TWO 1.41421356237309504880

static MlirValue libm(Builder *b, const char *name, MlirValue x) {
  return buildImportedCall(b, name, typeOf(x), VALUES(x));
}

static MlirValue libm2(Builder *b, const char *name, MlirValue x, MlirValue y) {
  return buildImportedCall(b, name, typeOf(x), VALUES(x, y));
}

static MlirValue negated(Builder *b, MlirValue x) {
  return buildValue(b, OpNegF, typeOf(x), VALUES(x));
}

//===--- Special functions ------------------------------------------------===//

// Each takes the arguments, of which the floats are f64.
#define FUNCTION(name) static MlirValue name(Builder *b, const MlirValue *x)

// Reduces the argument first, so that whole numbers give exact zeros.
FUNCTION(sinePi) {
  MlirValue rest = libm2(b, "remainder", *x, like(b, *x, 2));
  rest = buildSelect(b, isAbove(b, buildAbs(b, rest), 0.5),
                     difference(b, withSignOf(b, like(b, rest, 1), rest), rest),
                     rest);
  return libm(b, "sin", scaled(b, rest, PI));
}

FUNCTION(cosinePi) {
  MlirValue rest = buildAbs(b, libm2(b, "remainder", *x, like(b, *x, 2)));
  return libm(b, "sin", scaled(b, subtractedFrom(b, 0.5, rest), PI));
}

// The series has positive terms, which peak near |x| / 2, and past 720 it
// overflows.
static MlirValue modifiedBessel(Builder *b, int order, MlirValue x) {
  MlirValue first = order ? scaled(b, x, 0.5) : like(b, x, 1);
  MlirValue terms =
      convertNumber(b, shifted(b, atMostReal(b, buildAbs(b, x), 720), 30),
                    typeOf(x), intType(b->context, 64), false);
  Loop loop = beginLoop(b, buildI64(b, 1), buildBinaryInt(b, OpMaxSI, terms, 2),
                        1, VALUES(first, first));
  b = &loop.b;
  MlirValue k = buildValue(b, OpSIToFP, typeOf(x), VALUES(loop.counter));
  MlirValue term = product(b, carriedBy(&loop, 1),
                           quotient(b, scaled(b, product(b, x, x), 0.25),
                                    product(b, k, shifted(b, k, order))));
  endLoop(&loop, VALUES(sum(b, carriedBy(&loop, 0), term), term));
  return resultOf(loop.op);
}

FUNCTION(besselI0) { return modifiedBessel(b, 0, *x); }
FUNCTION(besselI1) { return modifiedBessel(b, 1, *x); }

// Where erfc underflows, its asymptotic series is exact.
FUNCTION(scaledErfc) {
  MlirValue near = atLeastReal(b, *x, -30), square = product(b, near, near);
  MlirValue lost = buildFma(b, near, near, negated(b, square));
  MlirValue direct =
      product(b, product(b, libm(b, "exp", square), shifted(b, lost, 1)),
              libm(b, "erfc", near));
  MlirValue series = like(b, *x, 1),
            step = scaled(b, reciprocal(b, square), 0.5);
  for (int k = 8; k > 0; k--)
    series = shifted(b, product(b, series, scaled(b, step, 1 - 2 * k)), 1);
  return buildSelect(b, isAbove(b, *x, 26),
                     quotient(b, scaled(b, series, 1 / ROOT_PI), *x), direct);
}

// Newton's method for erf(x) = y, where erfc(|x|) = tail. In the tails it works
// on the logarithm, which is concave.
static MlirValue inverseErf(Builder *b, MlirValue y, MlirValue tail) {
  MlirValue isFar = isBelow(b, tail, 0.5), goal = libm(b, "log", tail);
  MlirValue size = buildAbs(b, y);
  MlirValue guess = buildSelect(
      b, isFar, applied(b, "llvm.intr.sqrt", negated(b, goal)), size);
  Loop loop = beginLoop(b, buildI64(b, 0), buildI64(b, 8), 1, VALUES(guess));
  Builder *in = &loop.b;
  MlirValue x = carriedBy(&loop, 0), ratio = scaledErfc(in, &x);
  MlirValue square = product(in, x, x);
  MlirValue far = product(
      in, difference(in, difference(in, libm(in, "log", ratio), square), goal),
      ratio);
  MlirValue near = product(in, difference(in, size, libm(in, "erf", x)),
                           libm(in, "exp", square));
  endLoop(&loop, VALUES(sum(in, x,
                            scaled(in, buildSelect(in, isFar, far, near),
                                   ROOT_PI / 2))));
  return withSignOf(b,
                    buildSelect(b, isExactly(b, tail, 0), like(b, y, INFINITY),
                                resultOf(loop.op)),
                    y);
}

FUNCTION(erfInverse) {
  return inverseErf(b, *x, subtractedFrom(b, 1, buildAbs(b, *x)));
}

FUNCTION(erfcInverse) {
  return inverseErf(
      b, subtractedFrom(b, 1, *x),
      buildSelect(b, isAbove(b, *x, 1), subtractedFrom(b, 2, *x), *x));
}

FUNCTION(normalCdf) {
  return scaled(b, libm(b, "erfc", scaled(b, *x, -1 / ROOT_TWO)), 0.5);
}

FUNCTION(normalQuantile) {
  MlirValue twice = scaled(b, *x, 2);
  return scaled(b, erfcInverse(b, &twice), -ROOT_TWO);
}

// lgamma writes a global, and programs run on several threads.
FUNCTION(logGamma) {
  return buildImportedCall(b, "lgamma_r", typeOf(*x),
                           VALUES(*x, buildStackSlot(b)));
}

static MlirValue bessel(Builder *b, const char *name, const MlirValue *x) {
  MlirValue value =
      buildImportedCall(b, name, typeOf(x[1]), VALUES(x[0], x[1]));
  return buildSelect(b, buildCompare(b, CmpSlt, x[0], buildI32(b, 0)),
                     like(b, value, NAN), value);
}

FUNCTION(besselJ) { return bessel(b, "jn", x); }
FUNCTION(besselY) { return bessel(b, "yn", x); }

//===--- Short ones -------------------------------------------------------===//

#define SHORT(name, value)                                                     \
  FUNCTION(name) { return value; }

SHORT(itself, ((void)b, *x))
SHORT(add, sum(b, x[0], x[1]))
SHORT(subtract, difference(b, x[0], x[1]))
SHORT(multiply, product(b, x[0], x[1]))
SHORT(divide, quotient(b, x[0], x[1]))
SHORT(invert, reciprocal(b, *x))
SHORT(multiplyAdd, buildFma(b, x[0], x[1], x[2]))
SHORT(root, applied(b, "llvm.intr.sqrt", *x))
SHORT(inverseRoot, reciprocal(b, root(b, x)))
SHORT(inverseCubeRoot, reciprocal(b, libm(b, "cbrt", *x)))
SHORT(roundEven, applied(b, "llvm.intr.roundeven", *x))
SHORT(roundAway, applied(b, "llvm.intr.round", *x))
SHORT(copySign, withSignOf(b, x[0], x[1]))
SHORT(norm2, libm2(b, "hypot", x[0], x[1]))
SHORT(norm3, libm2(b, "hypot", norm2(b, x), x[2]))
SHORT(norm4, libm2(b, "hypot", norm2(b, x), norm2(b, x + 2)))
SHORT(inverseNorm2, reciprocal(b, norm2(b, x)))
SHORT(inverseNorm3, reciprocal(b, norm3(b, x)))
SHORT(inverseNorm4, reciprocal(b, norm4(b, x)))
SHORT(fastPower, libm(b, "exp2", product(b, x[1], libm(b, "log2", *x))))
SHORT(exponentOf,
      buildSelect(b, isNan(b, *x), like(b, *x, INT32_MIN), libm(b, "logb", *x)))
SHORT(saturate,
      buildSelect(b, isAbove(b, *x, 0), atMostReal(b, *x, 1), like(b, *x, 0)))
SHORT(isFinite, isBelow(b, buildAbs(b, *x), INFINITY))
SHORT(signOf,
      buildBinaryInt(b, OpShrUI, bitsOf(b, *x), elementBits(typeOf(*x)) - 1))
SHORT(nextAfter,
      libm2(b, elementBits(typeOf(*x)) == 32 ? "nextafterf" : "nextafter", x[0],
            x[1]))

//===--- Integers ---------------------------------------------------------===//

static MlirValue countZeros(Builder *b, const char *name, MlirValue x) {
  MlirValue count = applied(b, name, x);
  setAttr(definingOp(count), "is_zero_poison", mlirBoolAttrGet(b->context, 0));
  return count;
}

SHORT(leadingZeros, countZeros(b, "llvm.intr.ctlz", *x))
SHORT(countOnes, applied(b, "llvm.intr.ctpop", *x))
SHORT(reverseBits, applied(b, "llvm.intr.bitreverse", *x))
SHORT(firstSet,
      buildSelect(b, buildCompare(b, CmpEq, *x, buildZero(b, typeOf(*x))), *x,
                  buildBinaryInt(b, OpAddI, countZeros(b, "llvm.intr.cttz", *x),
                                 1)))

// As PTX's prmt. The top bit of a selector's digit asks for the byte's sign.
FUNCTION(pickBytes) {
  MlirValue bytes = buildBinary(
      b, OpOrI, buildResize(b, x[0], 64, false),
      buildBinaryInt(b, OpShlI, buildResize(b, x[1], 64, false), 32));
  MlirValue result = buildZero(b, typeOf(*x));
  for (int64_t i = 0; i < 4; i++) {
    MlirValue digit = buildBinaryInt(b, OpShrUI, x[2], 4 * i);
    MlirValue shift =
        buildBinaryInt(b, OpMulI, buildBinaryInt(b, OpAndI, digit, 7), 8);
    MlirValue byte = buildResize(
        b, buildBinary(b, OpShrUI, bytes, buildResize(b, shift, 64, false)), 8,
        false);
    byte = buildSelect(
        b, buildResize(b, buildBinaryInt(b, OpShrUI, digit, 3), 1, false),
        buildBinaryInt(b, OpShrSI, byte, 7), byte);
    result = buildBinary(
        b, OpOrI, result,
        buildBinaryInt(b, OpShlI, buildResize(b, byte, 32, false), 8 * i));
  }
  return result;
}

// These get their arguments extended to twice their width.
SHORT(wideSum, buildBinary(b, OpAddI, x[0], x[1]))
SHORT(average, buildBinaryInt(b, OpShrSI, wideSum(b, x), 1))
SHORT(averageUp, buildBinaryInt(b, OpShrSI,
                                buildBinaryInt(b, OpAddI, wideSum(b, x), 1), 1))
SHORT(highProduct,
      buildBinaryInt(b, OpShrUI, buildBinary(b, OpMulI, x[0], x[1]),
                     elementBits(typeOf(*x)) / 2))
SHORT(addDistance,
      buildBinary(b, OpAddI, x[2],
                  buildValue(b, OpAbsI, typeOf(*x),
                             VALUES(buildBinary(b, OpSubI, x[0], x[1])))))

static MlirValue multiply24(Builder *b, const MlirValue *x, bool isSigned) {
  return buildBinary(
      b, OpMulI, buildResize(b, buildResize(b, x[0], 24, false), 32, isSigned),
      buildResize(b, buildResize(b, x[1], 24, false), 32, isSigned));
}

SHORT(signed24, multiply24(b, x, true))
SHORT(unsigned24, multiply24(b, x, false))

//===--- The table --------------------------------------------------------===//

typedef enum {
  InDouble, // A lane at a time, with floats widened.
  Exactly,  // On vectors of the arguments' own types.
  Widened,  // On vectors of integers of twice the width.
  EachLane,
} Manner;

typedef struct {
  const char *name; // Triton's, without a rounding mode.
  MlirValue (*build)(Builder *b, const MlirValue *x);
  Manner manner;
  const char *import; // With no `build`: the C library's name, if it differs.
} Recipe;

// The C library has those that are not here, by the same names.
static const Recipe recipes[] = {
    {"sinpi", sinePi},
    {"cospi", cosinePi},
    {"cyl_bessel_i0", besselI0},
    {"cyl_bessel_i1", besselI1},
    {"erfcx", scaledErfc},
    {"erfinv", erfInverse},
    {"erfcinv", erfcInverse},
    {"normcdf", normalCdf},
    {"normcdfinv", normalQuantile},
    {"lgamma", logGamma},
    {"jn", besselJ},
    {"yn", besselY},
    {"rcbrt", inverseCubeRoot},
    {"rhypot", inverseNorm2},
    {"norm3d", norm3},
    {"norm4d", norm4},
    {"rnorm3d", inverseNorm3},
    {"rnorm4d", inverseNorm4},
    {"ilogb", exponentOf},
    {"rsqrt", inverseRoot},
    {"fast_powf", fastPower},
    {"fast_sinf", .import = "sin"},
    {"fast_cosf", .import = "cos"},
    {"fast_tanf", .import = "tan"},
    {"fast_logf", .import = "log"},
    {"fast_log2f", .import = "log2"},
    {"fast_log10f", .import = "log10"},
    {"fast_expf", .import = "exp"},
    {"fast_exp10f", .import = "exp10"},
    {"nextafter", nextAfter, EachLane},
    {"fast_dividef", divide, Exactly},
    {"add", add, Exactly},
    {"sub", subtract, Exactly},
    {"mul", multiply, Exactly},
    {"div", divide, Exactly},
    {"rcp", invert, Exactly},
    {"sqrt", root, Exactly},
    {"fma", multiplyAdd, Exactly},
    {"rint", roundEven, Exactly},
    {"nearbyint", roundEven, Exactly},
    {"llrint", roundEven, Exactly},
    {"round", roundAway, Exactly},
    {"llround", roundAway, Exactly},
    {"copysign", copySign, Exactly},
    {"signbit", signOf, Exactly},
    {"finitef", isFinite, Exactly},
    {"isfinited", isFinite, Exactly},
    {"saturatef", saturate, Exactly},
    {"clz", leadingZeros, Exactly},
    {"popc", countOnes, Exactly},
    {"ffs", firstSet, Exactly},
    {"brev", reverseBits, Exactly},
    {"byte_perm", pickBytes, Exactly},
    {"mulhi", highProduct, Widened},
    {"sad", addDistance, Widened},
    {"hadd", average, Widened},
    {"rhadd", averageUp, Widened},
};

typedef struct {
  const LibdeviceFunction *function;
  Recipe recipe;
} Call;

static bool isUnsignedType(char letter) {
  return libdeviceType(letter).kind == HostUnsigned;
}

static MlirType typeNamed(MlirContext context, char letter) {
  return letter == 'f'   ? mlirF32TypeGet(context)
         : letter == 'd' ? mlirF64TypeGet(context)
                         : intType(context, 8 * libdeviceType(letter).bytes);
}

static Recipe recipeFor(const LibdeviceFunction *function) {
  const char *name = function->name, *mode = strstr(name, "_r");
  if (!strcmp(name, "mul24"))
    return (Recipe){name,
                    isUnsignedType(*function->types) ? unsigned24 : signed24,
                    Exactly};
  // A conversion, such as float2int_rz.
  if (mode && strchr(name, '2'))
    return (Recipe){name, itself, Exactly};
  size_t length = mode ? (size_t)(mode - name) : strlen(name);
  for (intptr_t i = 0; i < COUNT_OF(recipes); i++)
    if (!strncmp(recipes[i].name, name, length) && !recipes[i].name[length])
      return recipes[i];
  return (Recipe){.import = name};
}

// As on the GPU, NaN gives the top bit alone unless both types have 32 bits.
static MlirValue toWhole(Builder *b, const LibdeviceFunction *function,
                         MlirValue x, MlirType type) {
  char mode = function->rounding;
  x = applied(b,
              mode == 'z'   ? "llvm.intr.trunc"
              : mode == 'd' ? "llvm.intr.floor"
              : mode == 'u' ? "llvm.intr.ceil"
                            : "llvm.intr.roundeven",
              x);
  MlirValue whole =
      convertNumber(b, x, typeOf(x), type, isUnsignedType(function->types[0]));
  int bits = elementBits(type);
  if (bits == 32 && function->types[1] == 'f')
    return whole;
  return buildSelect(
      b, isNan(b, x),
      buildInt(b, typeOf(whole), (int64_t)((uint64_t)1 << (bits - 1))), whole);
}

static MlirValue buildFunctionOf(Builder *b, Values arguments,
                                 const void *data) {
  const Call *call = data;
  const char *types = call->function->types;
  MlirType result = typeNamed(b->context, types[0]),
           wide = mlirF64TypeGet(b->context);
  MlirValue x[MaxLibdeviceArguments];
  for (intptr_t i = 0; i < arguments.count; i++) {
    x[i] = arguments.at[i];
    if (call->recipe.manner == InDouble && isFloat(typeOf(x[i])))
      x[i] = narrowFloat(b, x[i], wide);
    if (call->recipe.manner == Widened)
      x[i] = buildResize(b, x[i], 2 * elementBits(typeOf(x[i])),
                         !isUnsignedType(types[i + 1]));
  }
  MlirValue value = call->recipe.build
                        ? call->recipe.build(b, x)
                        : buildImportedCall(b, call->recipe.import, wide,
                                            (Values){x, arguments.count});
  if (isFloat(result))
    return convertNumber(b, value, typeOf(value), result,
                         isUnsignedType(types[1]));
  return isFloat(typeOf(value))
             ? toWhole(b, call->function, value, result)
             : buildResize(b, value, elementBits(result), false);
}

// LLVM knows of no rounding modes, so it would move the arithmetic across their
// changes, but for these volatile accesses.
static MlirValue buildPinned(Builder *b, MlirValue x) {
  MlirValue slot = buildStackSlot(b);
  setUnitAttr(buildWrite(b, x, slot), "volatile_");
  x = buildRead(b, typeOf(x), slot);
  setUnitAttr(definingOp(x), "volatile_");
  return x;
}

static MlirValue buildInMode(Builder *b, Values arguments, const void *data) {
  const Cpu *cpu = cpuOf(mlirBlockGetParentOperation(b->block));
  char mode = ((const Call *)data)->function->rounding;
  MlirType word = intType(b->context, 32);
  buildImportedCall(b, "fesetround", word,
                    VALUES(buildI32(b, mode == 'z'   ? cpu->towardZero
                                       : mode == 'd' ? cpu->downward
                                                     : cpu->upward)));
  FOR_EACH (argument, arguments)
    *argument = buildPinned(b, *argument);
  MlirValue value = buildFunctionOf(b, arguments, data);
  // Converting an unsigned 0 may take a difference, which rounds down to -0.
  if (isUnsignedType(((const Call *)data)->function->types[1]))
    value = buildAbs(b, value);
  value = buildPinned(b, value);
  buildImportedCall(b, "fesetround", word, VALUES(buildI32(b, 0)));
  return value;
}

MlirValue emitLibdevice(Builder *b, const char *symbol, Values operands) {
  Call call = {findLibdevice(symbol)};
  call.recipe = recipeFor(call.function);
  MlirType result = withLanes(typeNamed(b->context, call.function->types[0]),
                              lanesOf(typeOf(operands.at[0])));
  if (call.function->rounding != 'n' && isFloat(result))
    return buildEachLane(b, result, operands, buildInMode, &call);
  return call.recipe.manner == Exactly || call.recipe.manner == Widened
             ? buildFunctionOf(b, operands, &call)
             : buildEachLane(b, result, operands, buildFunctionOf, &call);
}
