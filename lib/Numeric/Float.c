// Float.c: rounding by integer arithmetic, the same on every host.
#include "tilec/Numeric/Float.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
  int width, fractionBits, bias;
  uint64_t largest; // The bits of the largest finite value.
  bool hasInfinity, saturates;
} Traits;

static const Traits traits[] = {
    [FormatF16] = {16, 10, 15, 0x7bff, true, false},
    [FormatBf16] = {16, 7, 127, 0x7f7f, true, false},
    [FormatF32] = {32, 23, 127, 0x7f7fffff, true, false},
    [FormatF64] = {64, 52, 1023, 0x7fefffffffffffff, true, false},
    [FormatE4m3] = {8, 3, 7, 0x7e, false, true},
    [FormatE5m2] = {8, 2, 15, 0x7b, true, true},
};

static uint64_t signBit(const Traits *t) {
  return (uint64_t)1 << (t->width - 1);
}

static uint64_t bitsOfDouble(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

static double doubleOfBits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

double decodeFloat(FloatFormat format, uint64_t bits) {
  if (format == FormatF64)
    return doubleOfBits(bits);
  const Traits *t = &traits[format];
  uint64_t magnitude = bits & (signBit(t) - 1);
  uint64_t unit = (uint64_t)1 << t->fractionBits;
  double value;
  if (magnitude > t->largest) {
    value = t->hasInfinity && magnitude == t->largest + 1 ? INFINITY : NAN;
  } else {
    int exponent = (int)(magnitude >> t->fractionBits);
    // Signed, since a host that rounds down may convert an unsigned 0 to -0.
    int64_t significand = exponent ? unit | (magnitude % unit) : magnitude;
    int scale = (exponent ? exponent : 1) - t->bias - t->fractionBits;
    value = (double)significand * doubleOfBits((uint64_t)(scale + 1023) << 52);
  }
  return bits & signBit(t) ? -value : value;
}

static uint64_t shiftRightToEven(uint64_t value, int shift) {
  if (shift > 64)
    return 0;
  uint64_t half = (uint64_t)1 << (shift - 1);
  uint64_t kept = shift == 64 ? 0 : value >> shift;
  uint64_t dropped = value & (half - 1 + half);
  return kept + (dropped > half || (dropped == half && kept % 2));
}

// Rounds significand * 2^scale.
static uint64_t encodeMagnitude(const Traits *t, uint64_t significand,
                                int scale) {
  if (!significand)
    return 0;
  int leadingZeros = __builtin_clzll(significand);
  int exponent = 63 - leadingZeros + scale + t->bias;
  int subnormalShift = exponent < 1 ? 1 - exponent : 0;
  uint64_t rounded = shiftRightToEven(significand << leadingZeros,
                                      63 - t->fractionBits + subnormalShift);
  // The leading bit, and any carry out of it, add to the exponent field.
  uint64_t bits =
      ((uint64_t)(exponent + subnormalShift - 1) << t->fractionBits) + rounded;
  return bits <= t->largest ? bits : t->largest + !t->saturates;
}

uint64_t encodeFloat(FloatFormat format, double value) {
  const Traits *t = &traits[format];
  if (isnan(value))
    return signBit(t) - 1;
  uint64_t bits = bitsOfDouble(value), unit = (uint64_t)1 << 52;
  if (format == FormatF64)
    return bits;
  // An infinity reads as 2^1024, which overflows as it should.
  int exponent = (int)(bits >> 52 & 0x7ff);
  uint64_t significand = exponent ? unit | (bits % unit) : 0;
  return (bits >> 63 ? signBit(t) : 0) |
         encodeMagnitude(t, significand, exponent - 1075);
}

uint64_t encodeUnsigned(FloatFormat format, uint64_t value) {
  return encodeMagnitude(&traits[format], value, 0);
}

uint64_t encodeSigned(FloatFormat format, int64_t value) {
  if (value >= 0)
    return encodeUnsigned(format, value);
  return signBit(&traits[format]) | encodeUnsigned(format, -(uint64_t)value);
}

double roundFloat(FloatFormat format, double value) {
  if (format == FormatF64)
    return value;
  if (format == FormatF32)
    return (float)value;
  return decodeFloat(format, encodeFloat(format, value));
}

double fusedMultiplyAdd(FloatFormat format, double a, double b, double c) {
  if (format == FormatF64)
    return fma(a, b, c);
  // The product is exact. An inexact sum moves to its odd neighbour, which
  // keeps it on the right side of every tie in a narrower format.
  double product = a * b, sum = product + c;
  double share = sum - product;
  double lost = (product - (sum - share)) + (c - share);
  if (isfinite(sum) && lost != 0 && bitsOfDouble(sum) % 2 == 0)
    sum = nextafter(sum, lost > 0 ? INFINITY : -INFINITY);
  return roundFloat(format, sum);
}

int64_t truncateToSigned(double value, int width) {
  uint64_t limit = (uint64_t)1 << (width - 1);
  int64_t largest = (int64_t)(limit - 1);
  if (isnan(value))
    return 0;
  if (value >= (double)limit)
    return largest;
  return value <= -(double)limit ? -largest - 1 : (int64_t)value;
}

uint64_t truncateToUnsigned(double value, int width) {
  if (!(value > 0))
    return 0;
  if (value >= 2 * (double)((uint64_t)1 << (width - 1)))
    return UINT64_MAX >> (64 - width);
  return (uint64_t)value;
}
