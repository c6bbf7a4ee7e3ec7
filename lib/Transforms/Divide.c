// Divide.c: divide by multiplying, where the host knows the divisor.
//
//   %q = arith.divsi %x, %n   ->   %m = tile.launch_value "about 2^k / n"
//                                  %q = %x * %m >> k
//
// A GPU has no integer division. It takes some twenty instructions to find a
// reciprocal, and ten more for each element. The host works out the reciprocal
// instead, which leaves two to five instructions for each element.

#include "tilec/Analysis/Facts.h"
#include "tilec/Dialect/HostValues.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  MlirOperation kernel;
  Map names;
} Divider;

static MlirValue hostValueLike(Builder *b, MlirValue like, Formula value) {
  MlirValue scalar = buildLaunchValue(b, elementType(typeOf(like)), value);
  return isTile(typeOf(like))
             ? buildValue(b, OpSplat, typeOf(like), VALUES(scalar))
             : scalar;
}

static Formula log2Of(Formula power) {
  static const uint32_t placesWithBit[] = {0xAAAAAAAA, 0xCCCCCCCC, 0xF0F0F0F0,
                                           0xFF00FF00, 0xFFFF0000};
  Formula sum = times(shiftedRight(power, 32), 32);
  for (int bit = 0; bit < COUNT_OF(placesWithBit); bit++) {
    Formula hasBit = differs(bitAnd(power, placesWithBit[bit]), 0);
    sum = plus(sum, times(hasBit, 1 << bit));
  }
  return sum;
}

// With p the next power of two from n, x / n is (x + x * m / 2^32) / p, where
// m is 2^32 * (p - n) / n + 1. The sum fits 32 bits if x is at most 2^31.
static MlirValue divideUnsigned(Divider *d, Builder *b, MlirValue x,
                                Formula divisor, int sumBits) {
  Formula n = nameValue(d->kernel, larger(divisor, 1));
  Formula p = nameValue(d->kernel, nextPowerOfTwoFormula(n));
  Formula factor = plus(over(shiftedLeft(minus(p, n), 32), n), 1);
  // The host passes a signed word.
  int64_t sign = (int64_t)1 << 31;
  MlirValue m = hostValueLike(b, x, minus(bitXor(factor, sign), sign));
  MlirValue product = buildBinary(b, OpMulI, buildResize(b, x, 64, false),
                                  buildResize(b, m, 64, false));
  MlirValue sum = buildBinary(
      b, OpAddI, buildResize(b, x, sumBits, false),
      buildResize(b, buildBinaryInt(b, OpShrUI, product, 32), sumBits, false));
  MlirValue shift =
      buildResize(b, hostValueLike(b, x, log2Of(p)), sumBits, false);
  return buildResize(b, buildBinary(b, OpShrUI, sum, shift), 32, false);
}

static MlirValue negatedWhere(Builder *b, MlirValue sign, MlirValue x) {
  MlirValue zero = buildZero(b, typeOf(x));
  return buildSelect(b, buildCompare(b, CmpSlt, sign, zero),
                     buildBinary(b, OpSubI, zero, x), x);
}

static MlirValue divide(Divider *d, const Facts *facts, MlirOperation op) {
  Builder b = builderBefore(op);
  OpKind kind = opKind(op);
  MlirValue x = operandOf(op, 0), y = operandOf(op, 1);
  bool isNatural = factOf(facts, x).low >= 0 && factOf(facts, y).low >= 0;
  bool hasSigns = !isNatural && !hasTrait(kind, TraitUnsigned);
  int bits = elementBits(typeOf(x));
  Formula n = hostFormula(&d->names, d->kernel, withoutSplat(y));
  n = hasSigns ? larger(n, minus(0, n)) : n;
  // Any wider divisor gives 0 too.
  n = bits > 32 ? smaller(n, UINT32_MAX) : hasSigns ? n : bitAnd(n, UINT32_MAX);
  MlirValue magnitude =
      buildResize(&b, hasSigns ? negatedWhere(&b, x, x) : x, 32, false);
  MlirValue quotient = divideUnsigned(
      d, &b, magnitude, n, bits == 32 && (isNatural || hasSigns) ? 32 : 64);
  quotient = buildResize(&b, quotient, bits, false);
  if (hasSigns)
    quotient = negatedWhere(&b, buildBinary(&b, OpXorI, x, y), quotient);
  return kind == OpDivSI || kind == OpDivUI
             ? quotient
             : buildBinary(&b, OpSubI, x, buildBinary(&b, OpMulI, quotient, y));
}

// A product of sizes may need 64 bits, where the index that it divides fits 32.
static bool hasShortDividend(const Facts *facts, MlirOperation op) {
  int bits = elementBits(typeOf(resultOf(op)));
  return bits == 32 || (bits == 64 && !hasTrait(opKind(op), TraitUnsigned) &&
                        fits32(factOf(facts, operandOf(op, 0))));
}

static bool hasHostDivisor(const Facts *facts, MlirOperation op) {
  int64_t constant;
  return isIntDivision(opKind(op)) && hasShortDividend(facts, op) &&
         !constantInt(operandOf(op, 1), &constant) &&
         isHostValue(withoutSplat(operandOf(op, 1)));
}

bool divideByMultiplying(Pass *pass, MlirOperation kernel) {
  enum { MostDivisions = 32 };
  // A launch expression that overflows rules its variant out, and the fallback
  // variant must take every call.
  if (hasAttr(kernel, AttrFallback) || !switchIsOn(kernel, "reciprocals"))
    return true;
  Divider d = {kernel, {pass->arena}};
  Facts facts = analyzeFacts(pass->arena, kernel);
  Ops ops = nestedOps(pass->arena, kernel), divisions = {0};
  FOR_EACH (op, ops)
    if (hasHostDivisor(&facts, *op) && divisions.count < MostDivisions)
      VEC_PUSH(pass->arena, divisions, *op);
  Values results = {0};
  FOR_EACH (op, divisions)
    VEC_PUSH(pass->arena, results, divide(&d, &facts, *op));
  for (intptr_t i = 0; i < divisions.count; i++)
    replaceOp(divisions.at[i], results.at[i]);
  return true;
}
