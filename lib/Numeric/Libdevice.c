// Libdevice.c: computes in long double, which holds every argument exactly.
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier): lgammal_r.
#include "tilec/Numeric/Libdevice.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any i64");

static const long double pi = 3.14159265358979323846264338327950288L;

static uint64_t bits(long double x) { return (uint64_t)(__int128)x; }
static uint32_t low(long double x) { return (uint32_t)bits(x); }
static int leadingZeros(uint64_t x) { return x ? __builtin_clzll(x) : 64; }

static uint64_t reversed(uint64_t x) {
  uint64_t result = 0;
  for (int i = 0; i < 64; i++)
    result = result << 1 | (x >> i & 1);
  return result;
}

// As PTX's prmt. The top bit of a selector's digit asks for the byte's sign.
static uint32_t pickBytes(uint32_t x, uint32_t y, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; i++, selector >>= 4) {
    uint8_t byte = ((uint64_t)y << 32 | x) >> 8 * (selector & 7);
    result |= (uint32_t)(selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

// Reduces the argument first, so that whole numbers give exact zeros.
static long double sinePi(long double x) {
  long double rest = remainderl(x, 2);
  if (fabsl(rest) > 0.5L)
    rest = copysignl(1, rest) - rest;
  return sinl(pi * rest);
}

static long double modifiedBessel(int order, long double x) {
  long double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; fabsl(term) > fabsl(sum) * LDBL_EPSILON; k++) {
    term *= x * x / (4.0L * k * (k + order));
    sum += term;
  }
  return sum;
}

static long double scaledErfc(long double x) {
  if (!(x > 100))
    return expl(x * x) * erfcl(x);
  long double term = 1, sum = 1;
  for (int k = 1; k < 8; k++)
    sum += term *= (1 - 2 * k) / (2 * x * x);
  return sum / (x * sqrtl(pi));
}

// Newton's method on the logarithm, which is concave, for 0 < y <= 1/2.
static long double inverseTail(long double y) {
  long double x = sqrtl(-logl(y));
  for (int i = 0; i < 8; i++)
    x += (logl(erfcl(x)) - logl(y)) * scaledErfc(x) * sqrtl(pi) / 2;
  return x;
}

static long double inverseErf(long double y) {
  if (fabsl(y) >= 0.5L)
    return copysignl(fabsl(y) == 1 ? INFINITY : inverseTail(1 - fabsl(y)), y);
  long double x = y;
  for (int i = 0; i < 8 && x; i++)
    x -= (erfl(x) - y) * expl(x * x) * sqrtl(pi) / 2;
  return x;
}

static long double inverseErfc(long double y) {
  return y && y < 0.5L ? inverseTail(y) : inverseErf(1 - y);
}

// lgammal writes a global, and programs run on several threads.
static long double logGamma(long double x) { return lgammal_r(x, &(int){0}); }

#define NAMED(name, parameters)
#define FUNCTION(name, symbol, types, rounding, value)                         \
  static long double host_##symbol(const long double *arguments) {             \
    long double x = arguments[0], y = arguments[1];                            \
    long double z = arguments[2], w = arguments[3];                            \
    (void)y, (void)z, (void)w;                                                 \
    return value;                                                              \
  }
#include "tilec/Numeric/Libdevice.def"

const LibdeviceFunction libdeviceFunctions[] = {
#define NAMED(name, parameters)
#define FUNCTION(name, symbol, types, rounding, value)                         \
  {#name, #symbol, types, host_##symbol, #rounding[0]},
#include "tilec/Numeric/Libdevice.def"
    {NULL},
};

const LibdeviceFunction *findLibdevice(const char *symbol) {
  for (const LibdeviceFunction *f = libdeviceFunctions; f->name; f++)
    if (!strcmp(f->symbol, symbol))
      return f;
  return NULL;
}

HostType libdeviceType(char letter) {
  if (letter == 'f' || letter == 'd')
    return hostFloatType(letter == 'f' ? FormatF32 : FormatF64);
  return (HostType){letter == 'i' || letter == 'l' ? HostSigned : HostUnsigned,
                    letter == 'i' || letter == 'u' ? 4 : 8};
}

static long double decode(HostType type, uint64_t word) {
  int width = 8 * type.bytes;
  if (type.kind == HostFloat)
    return copysign(decodeFloat(type.format, word), extendSign(word, width));
  return type.kind == HostSigned ? (long double)extendSign(word, width)
                                 : (long double)word;
}

// Integers saturate. As on the GPU, NaN gives the top bit alone unless both
// types have 32 bits.
static uint64_t encode(HostType type, HostType source, long double value) {
  if (type.kind == HostFloat)
    return encodeFloat(type.format, (double)value);
  int width = 8 * type.bytes;
  if (isnan(value))
    return type.bytes + source.bytes > 8 ? (uint64_t)1 << (width - 1) : 0;
  long double least = type.kind == HostSigned ? -ldexpl(1, width - 1) : 0;
  value = fminl(fmaxl(value, least), least + ldexpl(1, width) - 1);
  return bits(value) & UINT64_MAX >> (64 - width);
}

uint64_t callLibdeviceOnHost(const LibdeviceFunction *function,
                             const uint64_t *arguments) {
  long double values[MaxLibdeviceArguments] = {0};
  for (int i = 0; function->types[i + 1]; i++)
    values[i] = decode(libdeviceType(function->types[i + 1]), arguments[i]);
  char mode = function->rounding;
  fesetround(mode == 'z'   ? FE_TOWARDZERO
             : mode == 'd' ? FE_DOWNWARD
             : mode == 'u' ? FE_UPWARD
                           : FE_TONEAREST);
  // Volatile, so that it is rounded before the mode changes back.
  volatile long double result = function->compute(values);
  if (function->types[0] == 'f')
    result = (float)result;
  else if (function->types[0] == 'd')
    result = (double)result;
  fesetround(FE_TONEAREST);
  return encode(libdeviceType(function->types[0]),
                libdeviceType(function->types[1]), result);
}
