// Types.c: element types, and the narrow floats that C lacks.
#include "tilec.h"

#include <math.h>
#include <string.h>

typedef struct {
  char name[7];
  uint8_t bytes;
  // The rest describes floats narrower than f32. Magnitudes are bit patterns.
  uint8_t fractionBits, bias;
  uint16_t largest;  // The greatest finite magnitude.
  uint16_t infinity; // 0 if there is none.
} TypeInfo;

static const TypeInfo types[] = {
    [TILEC_BOOL] = {"bool", 1},
    [TILEC_I8] = {"i8", 1},
    [TILEC_I16] = {"i16", 2},
    [TILEC_I32] = {"i32", 4},
    [TILEC_I64] = {"i64", 8},
    [TILEC_U8] = {"u8", 1},
    [TILEC_U16] = {"u16", 2},
    [TILEC_U32] = {"u32", 4},
    [TILEC_U64] = {"u64", 8},
    [TILEC_F16] = {"f16", 2, 10, 15, 0x7bff, 0x7c00},
    [TILEC_BF16] = {"bf16", 2, 7, 127, 0x7f7f, 0x7f80},
    [TILEC_F32] = {"f32", 4},
    [TILEC_F64] = {"f64", 8},
    [TILEC_F8E4M3] = {"f8e4m3", 1, 3, 7, 0x7e, 0},
    [TILEC_F8E5M2] = {"f8e5m2", 1, 2, 15, 0x7b, 0x7c},
};

static const TypeInfo *infoOf(TilecType type) {
  return &types[(size_t)type < sizeof types / sizeof *types ? type
                                                            : TILEC_UNTYPED];
}

const char *tilecTypeName(TilecType type) {
  return infoOf(type)->bytes ? infoOf(type)->name : NULL;
}

size_t tilecTypeBytes(TilecType type) { return infoOf(type)->bytes; }

static uint64_t shiftToNearestEven(uint64_t value, int shift) {
  if (shift > 62)
    return 0;
  uint64_t half = (uint64_t)1 << (shift - 1);
  return (value + half - 1 + ((value >> shift) & 1)) >> shift;
}

static uint16_t narrow(const TypeInfo *type, double value) {
  uint16_t signBit = 1 << (8 * type->bytes - 1);
  if (isnan(value))
    return signBit - 1;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t one = (uint64_t)1 << 52;
  int exponent = (int)((bits >> 52) & 0x7ff) - 1023 + type->bias;
  int belowNormal = exponent < 1 ? 1 - exponent : 0;
  // The leading one, and a carry out of the fraction, add to the exponent.
  uint64_t magnitude =
      ((uint64_t)(exponent + belowNormal - 1) << type->fractionBits) +
      shiftToNearestEven((bits & (one - 1)) | one,
                         52 - type->fractionBits + belowNormal);
  if (magnitude > type->largest)
    magnitude = type->bytes == 1 ? type->largest : type->infinity;
  return (bits >> 63 ? signBit : 0) | magnitude;
}

static double widen(const TypeInfo *type, uint16_t bits) {
  uint16_t signBit = 1 << (8 * type->bytes - 1);
  int magnitude = bits & (signBit - 1);
  double sign = bits & signBit ? -1 : 1;
  if (magnitude > type->largest)
    return magnitude == type->infinity ? sign * INFINITY : NAN;
  int one = 1 << type->fractionBits, exponent = magnitude / one;
  int significand = magnitude % one + (exponent ? one : 0);
  int power = (exponent ? exponent : 1) - type->bias - type->fractionBits;
  uint64_t scaleBits = (uint64_t)(power + 1023) << 52; // ldexp would need libm.
  double scale;
  memcpy(&scale, &scaleBits, sizeof scale);
  return sign * significand * scale;
}

// Narrow elements are the low bytes of a uint16_t: CUDA's hosts are all
// little-endian.
void tilecStoreFloat(TilecType type, void *element, double value) {
  const TypeInfo *info = infoOf(type);
  if (type == TILEC_F64)
    memcpy(element, &value, sizeof value);
  else if (type == TILEC_F32)
    memcpy(element, &(float){(float)value}, sizeof(float));
  else if (info->fractionBits)
    memcpy(element, &(uint16_t){narrow(info, value)}, info->bytes);
}

double tilecLoadFloat(TilecType type, const void *element) {
  const TypeInfo *info = infoOf(type);
  union {
    double f64;
    float f32;
    uint16_t bits;
  } value = {0};
  if (type != TILEC_F64 && type != TILEC_F32 && !info->fractionBits)
    return NAN;
  memcpy(&value, element, info->bytes);
  if (info->fractionBits)
    return widen(info, value.bits);
  return type == TILEC_F64 ? value.f64 : value.f32;
}
