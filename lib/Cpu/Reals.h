// Reals.h: short names for building formulas on floats, or vectors of them.
#ifndef TILEC_CPU_REALS_H
#define TILEC_CPU_REALS_H

#include "Vectors.h"

// A constant of x's type.
static inline MlirValue like(Builder *b, MlirValue x, double value) {
  return buildFloat(b, typeOf(x), value);
}
static inline MlirValue sum(Builder *b, MlirValue x, MlirValue y) {
  return buildBinary(b, OpAddF, x, y);
}
static inline MlirValue difference(Builder *b, MlirValue x, MlirValue y) {
  return buildBinary(b, OpSubF, x, y);
}
static inline MlirValue product(Builder *b, MlirValue x, MlirValue y) {
  return buildBinary(b, OpMulF, x, y);
}
static inline MlirValue quotient(Builder *b, MlirValue x, MlirValue y) {
  return buildBinary(b, OpDivF, x, y);
}
static inline MlirValue shifted(Builder *b, MlirValue x, double y) {
  return sum(b, x, like(b, x, y));
}
static inline MlirValue scaled(Builder *b, MlirValue x, double y) {
  return product(b, x, like(b, x, y));
}
static inline MlirValue subtractedFrom(Builder *b, double x, MlirValue y) {
  return difference(b, like(b, y, x), y);
}
static inline MlirValue reciprocal(Builder *b, MlirValue x) {
  return quotient(b, like(b, x, 1), x);
}
// One of LLVM's intrinsics, such as "llvm.intr.floor".
static inline MlirValue applied(Builder *b, const char *name, MlirValue x) {
  return buildNamed(b, name, typeOf(x), VALUES(x));
}
static inline MlirValue withSignOf(Builder *b, MlirValue x, MlirValue sign) {
  return buildNamed(b, "llvm.intr.copysign", typeOf(x), VALUES(x, sign));
}

static inline MlirValue isBelow(Builder *b, MlirValue x, double y) {
  return buildFloatCompare(b, CmpOlt, x, like(b, x, y));
}
static inline MlirValue isAbove(Builder *b, MlirValue x, double y) {
  return buildFloatCompare(b, CmpOgt, x, like(b, x, y));
}
static inline MlirValue isExactly(Builder *b, MlirValue x, double y) {
  return buildFloatCompare(b, CmpOeq, x, like(b, x, y));
}
static inline MlirValue isNan(Builder *b, MlirValue x) {
  return buildFloatCompare(b, CmpUnordered, x, x);
}
// Both keep a NaN, and are one instruction on x86.
static inline MlirValue atLeastReal(Builder *b, MlirValue x, double least) {
  return buildSelect(b, isBelow(b, x, least), like(b, x, least), x);
}
static inline MlirValue atMostReal(Builder *b, MlirValue x, double most) {
  return buildSelect(b, isAbove(b, x, most), like(b, x, most), x);
}

// A conversion, to as many lanes of another type.
static inline MlirValue buildAs(Builder *b, OpKind kind, MlirValue x,
                                MlirType element) {
  return buildValue(b, kind, withElement(typeOf(x), element), VALUES(x));
}
static inline MlirValue bitsOf(Builder *b, MlirValue x) {
  return buildAs(b, OpBitcast, x, intType(b->context, elementBits(typeOf(x))));
}
static inline MlirValue floatsOf(Builder *b, MlirValue bits) {
  int width = elementBits(typeOf(bits));
  return buildAs(b, OpBitcast, bits,
                 width == 16   ? mlirF16TypeGet(b->context)
                 : width == 32 ? mlirF32TypeGet(b->context)
                               : mlirF64TypeGet(b->context));
}

#endif
