// Casts.c: conversions, with the language's rounding and saturation.

#include "Lowering.h"

#include <string.h>

typedef struct {
  const char *name;
  int mantissaBits, bias;
  double largest;
} Float8;

static Float8 float8Of(MlirType type) {
  return mlirTypeIsAFloat8E4M3FN(type) ? (Float8){"e4m3", 3, 7, 448}
                                       : (Float8){"e5m2", 2, 15, 57344};
}

static MlirType f32Type(Lowering *l) { return mlirF32TypeGet(l->b.context); }

// The vector of two whose second element `x` is, or null.
static MlirValue pairEndingIn(MlirValue x) {
  MlirOperation op = definingOp(x);
  int64_t half;
  if (!op.ptr || strcmp(opName(op), "llvm.extractelement") != 0 ||
      !constantInt(operandOf(op, 1), &half) || half != 1 ||
      mlirShapedTypeGetDimSize(typeOf(operandOf(op, 0)), 0) != 2)
    return NO_VALUE;
  return operandOf(op, 0);
}

// A bf16 in the high half of a word becomes an f32 by one mask. ptxas would
// move it to the low half first, and then shift it back.
static MlirValue widenHighHalf(Lowering *l, MlirValue pair) {
  MlirValue word = buildBitcast(&l->b, pair, l->i32);
  return buildBitcast(&l->b, buildBinaryInt(&l->b, OpAndI, word, 0xFFFF0000),
                      f32Type(l));
}

static MlirValue convertFloat(Lowering *l, MlirValue x, MlirType to) {
  MlirType from = typeOf(x);
  if (mlirTypeEqual(from, to))
    return x;
  if (mlirTypeIsABF16(from) && mlirTypeIsAF32(to) && pairEndingIn(x).ptr)
    return widenHighHalf(l, pairEndingIn(x));
  if (elementBits(from) == elementBits(to))
    return convertFloat(l, convertFloat(l, x, f32Type(l)), to);
  return buildValue(&l->b,
                    elementBits(from) < elementBits(to) ? OpExtF : OpTruncF, to,
                    VALUES(x));
}

// An f32 whose last bit is set if anything was lost, so that rounding it again
// gives what rounding once would.
static MlirValue roundToOdd(Lowering *l, MlirValue x, bool isUnsigned) {
  MlirType type = typeOf(x);
  char kind = isFloat(type) ? 'f' : isUnsigned ? 'u' : 's';
  MlirValue bounds[2];
  for (int i = 0; i < 2; i++)
    bounds[i] =
        buildPurePtx(&l->b, l->i32, VALUES(x), "cvt.r%c.f32.%c%d $0, $1;",
                     "mp"[i], kind, elementBits(type));
  MlirValue isOdd = buildResize(&l->b, bounds[0], 1, false);
  return buildBitcast(&l->b, buildSelect(&l->b, isOdd, bounds[0], bounds[1]),
                      f32Type(l));
}

// Added to the low bits of 1.5 * 2^23, a short integer is a float already. That
// runs at several times the rate of a conversion.
static MlirValue shortToF32(Lowering *l, MlirValue x, bool isUnsigned) {
  enum { BiasBits = 0x4B400000, Bias = 3 << 22 };
  Builder *b = &l->b;
  MlirValue biased =
      buildBinaryInt(b, OpAddI, buildResize(b, x, 32, !isUnsigned), BiasBits);
  return buildBinary(b, OpSubF, buildBitcast(b, biased, f32Type(l)),
                     buildFloat(b, f32Type(l), Bias));
}

// A float that rounds to `to` as `x` does.
static MlirValue towardFloat(Lowering *l, MlirValue x, MlirType to,
                             bool isUnsigned) {
  if (isFloat(typeOf(x)))
    return x;
  int bits = elementBits(typeOf(x));
  if (bits == 8 || bits == 16)
    return shortToF32(l, x, isUnsigned);
  isUnsigned |= bits == 1;
  // f16 overflows before f32 starts to round integers; bf16 does not.
  if (mlirTypeIsABF16(to) && bits >= 32)
    return roundToOdd(l, x, isUnsigned);
  return buildValue(&l->b, isUnsigned ? OpUIToFP : OpSIToFP,
                    elementBits(to) < 32 ? f32Type(l) : to, VALUES(x));
}

// One instruction rounds and packs two. LLVM finds it only within a basic
// block.
static void narrowPair(Lowering *l, Values pair, MlirType to) {
  MlirValue word =
      buildPurePtx(&l->b, l->i32, pair, "cvt.rn.%sx2.f32 $0, $2, $1;",
                   mlirTypeIsAF16(to) ? "f16" : "bf16");
  Values halves = unpackWords(&l->b, l->arena, VALUES(word), to);
  pair.at[0] = halves.at[0];
  pair.at[1] = halves.at[1];
}

static void convertFloats(Lowering *l, Values values, MlirType to) {
  bool inPairs = elementBits(to) == 16 &&
                 mlirTypeIsAF32(typeOf(values.at[0])) && values.count % 2 == 0;
  for (intptr_t i = 0; i < values.count; i += 1 + inPairs)
    if (inPairs)
      narrowPair(l, sliceValues(values, i, 2), to);
    else
      values.at[i] = convertFloat(l, values.at[i], to);
}

static MlirValue toInteger(Lowering *l, MlirValue x, MlirType to,
                           bool isUnsigned) {
  if (elementBits(typeOf(x)) < 32)
    x = convertFloat(l, x, f32Type(l));
  // The instruction saturates. LLVM would clamp and test for NaN besides.
  if (mlirTypeIsAF32(typeOf(x)) &&
      (elementBits(to) == 8 || elementBits(to) == 16)) {
    MlirOperation source = definingOp(x);
    bool isRounded =
        source.ptr && !strcmp(opName(source), "llvm.intr.roundeven");
    MlirValue whole =
        buildPurePtx(&l->b, intType(l->b.context, 16),
                     VALUES(isRounded ? operandOf(source, 0) : x),
                     "cvt.r%ci.%c%d.f32 $0, $1;", isRounded ? 'n' : 'z',
                     isUnsigned ? 'u' : 's', elementBits(to));
    return buildResize(&l->b, whole, elementBits(to), false);
  }
  return buildCall(&l->b,
                   arenaFormat(l->arena, "llvm.fpto%ci.sat.i%d.f%d",
                               isUnsigned ? 'u' : 's', elementBits(to),
                               elementBits(typeOf(x))),
                   to, VALUES(x));
}

static MlirValue decodeByBits(Lowering *l, MlirValue byte, Float8 format) {
  Builder *b = &l->b;
  MlirType half = mlirF16TypeGet(b->context);
  MlirValue bits =
      buildBinaryInt(b, OpShlI, buildResize(b, byte, 16, false), 8);
  if (format.mantissaBits == 2)
    return buildBitcast(b, bits, half);
  // Line the fields up with f16's, then mend the exponent's bias.
  bits = buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpShrSI, bits, 1), 0xBF80);
  MlirValue isNan =
      buildCompare(b, CmpEq, buildBinaryInt(b, OpAndI, byte, 0x7F),
                   buildInt(b, typeOf(byte), 0x7F));
  bits = buildSelect(b, isNan, buildInt(b, typeOf(bits), 0x7FFF), bits);
  return buildBinary(b, OpMulF, buildBitcast(b, bits, half),
                     buildFloat(b, half, 256));
}

static MlirValue encodeByBits(Lowering *l, MlirValue x, Float8 format) {
  Builder *b = &l->b;
  MlirType type = typeOf(x);
  int dropped = 23 - format.mantissaBits;
  MlirValue size = buildBinary(b, OpMinNumF, buildAbs(b, x),
                               buildFloat(b, type, format.largest));
  // Adding a power of two whose last place is the result's does the rounding,
  // and leaves the result's significand in the sum's low bits.
  MlirValue exponent = buildBinaryInt(
      b, OpMaxUI, buildBinaryInt(b, OpShrUI, buildBitcast(b, size, l->i32), 23),
      128 - format.bias);
  MlirValue addend = buildBinaryInt(
      b, OpShlI, buildBinaryInt(b, OpAddI, exponent, dropped), 23);
  MlirValue sum = buildBitcast(
      b, buildBinary(b, OpAddF, size, buildBitcast(b, addend, type)), l->i32);
  MlirValue code = buildBinary(
      b, OpAddI, buildBinary(b, OpSubI, sum, addend),
      buildBinaryInt(b, OpShlI,
                     buildBinaryInt(b, OpSubI, exponent, 128 - format.bias),
                     format.mantissaBits));
  MlirValue sign = buildBinaryInt(
      b, OpAndI, buildBinaryInt(b, OpShrUI, buildBitcast(b, x, l->i32), 24),
      0x80);
  code = buildSelect(b, buildFloatCompare(b, CmpUnordered, x, x),
                     buildI32(b, 0x7F), buildBinary(b, OpOrI, code, sign));
  return buildResize(b, code, 8, false);
}

// The instruction converts two at a time. A lone register pairs with itself.
static Values convertPairs(Lowering *l, Values source, Float8 format,
                           bool encodes) {
  Builder *b = &l->b;
  Values result = {0};
  for (intptr_t i = 0; i < source.count; i += 2) {
    MlirValue low = source.at[i],
              high = source.at[minInt(i + 1, source.count - 1)];
    MlirValue word =
        encodes
            ? buildPurePtx(b, intType(b->context, 16), VALUES(high, low),
                           "cvt.rn.satfinite.%sx2.f32 $0, $1, $2;", format.name)
            : buildPurePtx(b, l->i32, packWords(b, l->arena, VALUES(low, high)),
                           "cvt.rn.f16x2.%sx2 $0, $1;", format.name);
    appendValues(l->arena, &result,
                 unpackWords(b, l->arena, VALUES(word),
                             encodes ? intType(b->context, 8)
                                     : mlirF16TypeGet(b->context)));
  }
  return sliceValues(result, 0, source.count);
}

// From i8 to f16, or from f32 to i8.
static Values convertFloat8(Lowering *l, Values source, MlirType type,
                            bool encodes) {
  if (hasFeature(l->pass->target, FeatureFp8Conversions))
    return convertPairs(l, source, float8Of(type), encodes);
  Values result = allocValues(l->arena, source.count);
  for (intptr_t i = 0; i < source.count; i++)
    result.at[i] = (encodes ? encodeByBits : decodeByBits)(l, source.at[i],
                                                           float8Of(type));
  return result;
}

static MlirValue buildOnPairs(Lowering *l, const char *instruction,
                              Values words) {
  return buildPurePtx(&l->b, l->i32, words, "%s $0, $1, $2, $3;", instruction);
}

// Two bytes of a word, as 16-bit floats. Each goes under the high byte of a
// float whose last place is 1, which is then taken away. bf16 has room for only
// seven bits, so its eighth goes the same way by itself.
static MlirValue widenBytePair(Lowering *l, MlirValue word, int half,
                               bool isHalf, bool isUnsigned) {
  Builder *b = &l->b;
  MlirValue picks = buildI32(b, half ? 0x4342 : 0x4140);
  if (isHalf) {
    word = buildBinaryInt(b, OpXorI, word, isUnsigned ? 0 : 0x80808080);
    MlirValue biased =
        buildOnPairs(l, "prmt.b32", VALUES(word, buildI32(b, 0x64), picks));
    return buildOnPairs(
        l, "fma.rn.f16x2",
        VALUES(biased, buildI32(b, 0x3C003C00),
               buildI32(b, isUnsigned ? 0xE400E400 : 0xE480E480)));
  }
  MlirValue biased =
      buildOnPairs(l, "prmt.b32", VALUES(word, buildI32(b, 0x43), picks));
  MlirValue low = buildBinaryInt(b, OpAndI, biased, 0xFF7FFF7F);  // 128 more.
  MlirValue high = buildBinaryInt(b, OpAndI, biased, 0xFF80FF80); // 128 or 256.
  MlirValue one = buildI32(b, 0x3F803F80);
  if (!isUnsigned)
    return buildOnPairs(l, "fma.rn.bf16x2",
                        VALUES(high, buildI32(b, 0xBF80BF80), low));
  high = buildOnPairs(l, "fma.rn.bf16x2",
                      VALUES(high, one, buildI32(b, 0xC380C380)));
  return buildOnPairs(l, "fma.rn.bf16x2", VALUES(high, one, low));
}

static Values widenBytes(Lowering *l, Values bytes, MlirType to,
                         bool isUnsigned) {
  Values words = packWords(&l->b, l->arena, bytes), pairs = {0};
  FOR_EACH (word, words)
    for (int half = 0; half < 2; half++)
      VEC_PUSH(l->arena, pairs,
               widenBytePair(l, *word, half, mlirTypeIsAF16(to), isUnsigned));
  return unpackWords(&l->b, l->arena, pairs, to);
}

Values buildCast(Lowering *l, Values source, MlirType from, MlirType to,
                 bool isUnsigned) {
  if (isFloat8(from) && mlirTypeEqual(from, to))
    return source;
  if (isInteger(from) && elementBits(from) == 8 && isFloat(to) &&
      elementBits(to) == 16 && source.count % 4 == 0)
    return widenBytes(l, source, to, isUnsigned);
  if (isFloat8(from))
    source = convertFloat8(l, source, from, false);
  Values result = allocValues(l->arena, source.count);
  for (intptr_t i = 0; i < source.count; i++) {
    MlirValue x = source.at[i];
    if (isInteger(to))
      result.at[i] = toInteger(l, x, to, isUnsigned);
    else if (isFloat8(to) && mlirTypeIsAF64(from))
      result.at[i] = roundToOdd(l, x, false);
    else
      result.at[i] = towardFloat(l, x, to, isUnsigned);
  }
  if (isFloat(to))
    convertFloats(l, result, isFloat8(to) ? f32Type(l) : to);
  return isFloat8(to) ? convertFloat8(l, result, to, true) : result;
}
