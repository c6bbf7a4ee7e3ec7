// Fold.c: operators at compile time, with the values they have at run time.
#include "Lowering.h"

#include <math.h>

static const Value *foldOrder(Operator op, bool isLess, bool isEqual,
                              bool isGreater) {
  switch (op) {
  case OperatorEqual:
    return boolLiteral(isEqual);
  case OperatorNotEqual:
    return boolLiteral(!isEqual);
  case OperatorLess:
    return boolLiteral(isLess);
  case OperatorLessEqual:
    return boolLiteral(isLess || isEqual);
  case OperatorGreater:
    return boolLiteral(isGreater);
  default:
    return boolLiteral(isGreater || isEqual);
  }
}

static double foldFloats(Operator op, double a, double b) {
  switch (op) {
  case OperatorAdd:
    return a + b;
  case OperatorSubtract:
    return a - b;
  case OperatorMultiply:
    return a * b;
  case OperatorDivide:
    return a / b;
  case OperatorQuotient:
    return trunc(a / b);
  case OperatorRemainder:
    return fmod(a, b);
  case OperatorPower:
    return pow(a, b);
  case OperatorMinimum:
    return fmin(a, b);
  default:
    return fmax(a, b);
  }
}

static uint64_t integerPower(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1)
      result *= base;
  return result;
}

static uint64_t quotient(uint64_t a, uint64_t b, bool isSigned) {
  if (!b || !isSigned)
    return b ? a / b : 0;
  return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static bool isLess(uint64_t a, uint64_t b, bool isSigned) {
  return isSigned ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t foldIntegers(Operator op, uint64_t a, uint64_t b,
                             bool isSigned) {
  switch (op) {
  case OperatorAdd:
    return a + b;
  case OperatorSubtract:
    return a - b;
  case OperatorMultiply:
    return a * b;
  case OperatorQuotient:
    return quotient(a, b, isSigned);
  case OperatorRemainder:
    return a - quotient(a, b, isSigned) * b;
  case OperatorPower:
    return integerPower(a, b);
  case OperatorShiftLeft:
    return b < 64 ? a << b : 0;
  case OperatorShiftRight:
    if (isSigned)
      return (int64_t)a >> (b < 64 ? b : 63);
    return b < 64 ? a >> b : 0;
  case OperatorBitAnd:
    return a & b;
  case OperatorBitOr:
    return a | b;
  case OperatorBitXor:
    return a ^ b;
  case OperatorMinimum:
    return isLess(a, b, isSigned) ? a : b;
  default:
    return isLess(a, b, isSigned) ? b : a;
  }
}

const Value *foldBinary(Lowering *l, Operator op, const Value *a,
                        const Value *b) {
  Element element = promote(a->element, b->element);
  bool isComparison = operatorPrecedence(op) == PrecedenceComparison;
  if (isFloatElement(element) || op == OperatorDivide ||
      (op == OperatorPower && literalAsFloat(b) < 0)) {
    double x = literalAsFloat(a), y = literalAsFloat(b);
    return isComparison ? foldOrder(op, x<y, x == y, x> y)
                        : floatLiteral(l, foldFloats(op, x, y));
  }
  uint64_t x = a->integer, y = b->integer;
  bool isSigned = element != ElementU64;
  if (isComparison)
    return foldOrder(op, isLess(x, y, isSigned), x == y,
                     isLess(y, x, isSigned));
  uint64_t result = foldIntegers(op, x, y, isSigned);
  if (element == ElementBool && keepsBools(op))
    return boolLiteral(result);
  return isSigned ? intLiteral(l, result) : unsignedLiteral(l, result);
}

const Value *foldPower(Lowering *l, const Value *base, const Value *exponent) {
  const Value *power = foldBinary(l, OperatorPower, base, exponent);
  if (isFloatElement(power->element))
    return power;
  double size = pow(literalAsFloat(base), literalAsFloat(exponent));
  if (size >= 0x1p64 || size < -0x1p63)
    fail(l, "this power does not fit 64 bits; write a float, as in 2.0 ** 100");
  return size >= 0x1p63 ? unsignedLiteral(l, power->integer) : power;
}

// For the operators whose extremes lie at the corners. False on overflow.
static bool foldCorners(Operator op, Interval a, Interval b, Interval *result) {
  *result = (Interval){INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t x = corner & 1 ? a.high : a.low, y = corner & 2 ? b.high : b.low, z;
    if ((op == OperatorAdd && __builtin_add_overflow(x, y, &z)) ||
        (op == OperatorSubtract && __builtin_sub_overflow(x, y, &z)) ||
        (op == OperatorMultiply && __builtin_mul_overflow(x, y, &z)))
      return false;
    z = foldIntegers(op, x, y, true);
    *result = (Interval){minInt(result->low, z), maxInt(result->high, z)};
  }
  return true;
}

Interval foldIntervals(Operator op, Element element, Interval a, Interval b) {
  Interval all = elementInterval(element), result = all;
  if (element == ElementU64 && (a.low < 0 || b.low < 0))
    return all;
  bool usesCorners = op == OperatorAdd || op == OperatorSubtract ||
                     op == OperatorMultiply || op == OperatorMinimum ||
                     op == OperatorMaximum ||
                     (op == OperatorQuotient && b.low > 0);
  if (usesCorners && !foldCorners(op, a, b, &result))
    return all;
  if (op == OperatorBitAnd && b.low >= 0)
    result = (Interval){0, b.high};
  else if (op == OperatorRemainder && a.low >= 0)
    result = (Interval){0, b.low > 0 ? b.high - 1 : a.high};
  else if (a.low >= 0 &&
           (op == OperatorShiftRight || (op == OperatorQuotient && !b.low)))
    result = (Interval){0, a.high};
  return intervalHolds(all, result) ? result : all;
}
