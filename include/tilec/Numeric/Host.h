// Host.h: numbers of the language's element types in host memory.
#ifndef TILEC_NUMERIC_HOST_H
#define TILEC_NUMERIC_HOST_H

#include "tilec/Numeric/Float.h"

#include <stdbool.h>

typedef enum { HostBool, HostSigned, HostUnsigned, HostFloat } HostKind;

typedef struct {
  HostKind kind;
  int bytes;
  FloatFormat format; // Only for HostFloat.
} HostType;

// A value of any type, held exactly. A bool is 0 or 1.
typedef struct {
  HostKind kind;
  union {
    uint64_t integer; // Sign-extended if HostSigned.
    double real;
  };
} HostValue;

HostType hostFloatType(FloatFormat format);

static inline HostValue hostReal(double real) {
  return (HostValue){HostFloat, .real = real};
}

// Addresses need no alignment. A store converts as the language does: integers
// wrap, floats follow Float.h, and a bool is whether the value is not zero.
HostValue hostLoad(HostType type, const void *address);
void hostStore(HostType type, void *address, HostValue value);

// False if the type is an integer, and has no value equal to this one.
bool hostFits(HostType type, HostValue value);

// The low `width` bits, 1 to 64, read as a signed number.
static inline int64_t extendSign(uint64_t bits, int width) {
  return (int64_t)(bits << (64 - width)) >> (64 - width);
}

#endif
