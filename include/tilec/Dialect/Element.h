// Element.h: the language's element types. Unlike the IR's, they have signs.
#ifndef TILEC_DIALECT_ELEMENT_H
#define TILEC_DIALECT_ELEMENT_H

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
// False unless some type has this name.
bool findElement(const char *name, Element *element);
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

#endif
