// Host.c: loads, stores and conversions of any element type.
#include "tilec/Numeric/Host.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the host shares its buffers with a little-endian GPU");

HostType hostFloatType(FloatFormat format) {
  static const int bytes[] = {[FormatF16] = 2,  [FormatBf16] = 2,
                              [FormatF32] = 4,  [FormatF64] = 8,
                              [FormatE4m3] = 1, [FormatE5m2] = 1};
  return (HostType){HostFloat, bytes[format], format};
}

HostValue hostLoad(HostType type, const void *address) {
  uint64_t bits = 0;
  memcpy(&bits, address, type.bytes);
  if (type.kind == HostFloat)
    return hostReal(decodeFloat(type.format, bits));
  if (type.kind == HostBool)
    bits = bits != 0;
  if (type.kind == HostSigned)
    bits = extendSign(bits, 8 * type.bytes);
  return (HostValue){type.kind, .integer = bits};
}

static uint64_t floatBitsOf(FloatFormat format, HostValue value) {
  if (value.kind == HostFloat)
    return encodeFloat(format, value.real);
  if (value.kind == HostSigned)
    return encodeSigned(format, (int64_t)value.integer);
  return encodeUnsigned(format, value.integer);
}

static double hostToDouble(HostValue value) {
  if (value.kind == HostFloat)
    return value.real;
  return value.kind == HostSigned ? (double)(int64_t)value.integer
                                  : (double)value.integer;
}

static uint64_t bitsOf(HostType type, HostValue value) {
  if (type.kind == HostFloat)
    return floatBitsOf(type.format, value);
  if (type.kind == HostBool)
    return hostToDouble(value) != 0;
  if (value.kind != HostFloat)
    return value.integer;
  if (type.kind == HostSigned)
    return truncateToSigned(value.real, 8 * type.bytes);
  return truncateToUnsigned(value.real, 8 * type.bytes);
}

void hostStore(HostType type, void *address, HostValue value) {
  uint64_t bits = bitsOf(type, value);
  memcpy(address, &bits, type.bytes);
}

static bool isNegative(HostValue value) {
  return value.kind == HostSigned && (int64_t)value.integer < 0;
}

bool hostFits(HostType type, HostValue value) {
  if (type.kind == HostFloat || type.kind == HostBool)
    return true;
  if (value.kind == HostFloat) {
    bool isSigned = type.kind == HostSigned;
    double limit = ldexp(1, 8 * type.bytes - isSigned);
    return value.real == trunc(value.real) && value.real < limit &&
           value.real >= (isSigned ? -limit : 0);
  }
  HostValue stored = hostLoad(type, &value.integer);
  return stored.integer == value.integer &&
         isNegative(stored) == isNegative(value);
}
