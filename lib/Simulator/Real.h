// Real.h: floats between their bits and doubles, under an instruction's flags.
#ifndef TILEC_SIMULATOR_REAL_H
#define TILEC_SIMULATOR_REAL_H

#include "Machine.h"

#include <float.h>
#include <math.h>
#include <string.h>

static inline double smallestNormal(FloatFormat format) {
  return format == FormatF64   ? DBL_MIN
         : format == FormatF16 ? 0x1p-14
                               : FLT_MIN;
}

static inline double flushed(FloatFormat format, double value) {
  return fabs(value) < smallestNormal(format) ? copysign(0, value) : value;
}

static inline double readReal(FloatFormat format, uint32_t flags,
                              uint64_t bits) {
  double value;
  if (format == FormatF32 || format == FormatBf16) {
    uint32_t word = format == FormatF32 ? bits : bits << 16;
    float single;
    memcpy(&single, &word, sizeof(single));
    value = single;
  } else {
    value = decodeFloat(format, bits);
  }
  return flags & FlagFtz ? flushed(format, value) : value;
}

// Applies .sat and .relu.
static inline double clampReal(uint32_t flags, double value) {
  if (flags & FlagSat)
    return value > 1 ? 1 : value > 0 ? value : 0;
  return flags & FlagRelu && value <= 0 ? 0 : value;
}

// f32 is rounded in the host's mode, narrower formats to nearest.
static inline uint64_t writeReal(FloatFormat format, uint32_t flags,
                                 double value) {
  value = clampReal(flags, value);
  if (format != FormatF32 || isnan(value)) {
    if (flags & FlagFtz)
      value = flushed(format, roundFloat(format, value));
    return encodeFloat(format, value);
  }
  float single = (float)value;
  if (flags & FlagFtz)
    single = (float)flushed(format, single);
  uint32_t word;
  memcpy(&word, &single, sizeof(word));
  return word;
}

#endif
