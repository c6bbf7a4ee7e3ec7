// Float.h: exact conversions to and from every float format of the language.
//
// Each conversion rounds once, to nearest even, and keeps subnormals. Values
// too large become infinite, except in fp8, where they and the infinities
// saturate. A NaN stays a NaN and loses its sign and payload.
#ifndef TILEC_NUMERIC_FLOAT_H
#define TILEC_NUMERIC_FLOAT_H

#include <stdint.h>

typedef enum {
  FormatF16,
  FormatBf16,
  FormatF32,
  FormatF64,
  FormatE4m3, // Has no infinities; 0x7f and 0xff are NaN.
  FormatE5m2,
} FloatFormat;

// A double holds every value of every format, so decoding is exact. Bits above
// the format's width are ignored.
double decodeFloat(FloatFormat format, uint64_t bits);

// These return the format's bits. A NaN has every bit set but the sign, as on
// the GPU.
uint64_t encodeFloat(FloatFormat format, double value);
uint64_t encodeSigned(FloatFormat format, int64_t value);
uint64_t encodeUnsigned(FloatFormat format, uint64_t value);

// The format's nearest value.
double roundFloat(FloatFormat format, double value);

// a * b + c with one rounding, for operands that the format holds.
double fusedMultiplyAdd(FloatFormat format, double a, double b, double c);

// Truncate towards zero and saturate to `width` bits, 1 to 64. NaN gives 0.
int64_t truncateToSigned(double value, int width);
uint64_t truncateToUnsigned(double value, int width);

#endif
