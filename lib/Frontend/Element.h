// Element.h: the language's element types, and how two of them combine.
#ifndef TILEC_FRONTEND_ELEMENT_H
#define TILEC_FRONTEND_ELEMENT_H

#include "mlir-c/IR.h"

typedef enum {
  ElementBool,
  ElementI8,
  ElementI16,
  ElementI32,
  ElementI64,
  ElementU8,
  ElementU16,
  ElementU32,
  ElementU64,
  ElementF8e4m3,
  ElementF8e5m2,
  ElementF16,
  ElementBf16,
  ElementF32,
  ElementF64,
  ElementCount,
} Element;

const char *elementName(Element element);
int elementWidth(Element element);
MlirType elementIrType(MlirContext context, Element element);

static inline bool isFloatElement(Element e) { return e >= ElementF8e4m3; }
static inline bool isFloat8Element(Element e) {
  return e == ElementF8e4m3 || e == ElementF8e5m2;
}
static inline bool isSignedElement(Element e) {
  return e >= ElementI8 && e <= ElementI64;
}
static inline bool isIntegerElement(Element e) {
  return e >= ElementI8 && e <= ElementU64;
}

// The unsigned integer, or the bool, that has as many bits.
Element bitsElement(Element element);

// The type that run-time values of these two types are brought to.
Element promote(Element a, Element b);

// The values that an integer may have. A u64 is read as signed here.
typedef struct {
  int64_t low, high;
} Interval;

Interval elementInterval(Element element);
static inline Interval intervalUnion(Interval a, Interval b) {
  return (Interval){a.low < b.low ? a.low : b.low,
                    a.high > b.high ? a.high : b.high};
}
static inline bool intervalHolds(Interval outer, Interval inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

#endif
