#include "Element.h"

#include "mlir-c/BuiltinTypes.h"

static const struct {
  const char *name;
  int width;
  MlirType (*floatType)(MlirContext);
} elements[ElementCount] = {
    [ElementBool] = {"bool", 1},
    [ElementI8] = {"i8", 8},
    [ElementI16] = {"i16", 16},
    [ElementI32] = {"i32", 32},
    [ElementI64] = {"i64", 64},
    [ElementU8] = {"u8", 8},
    [ElementU16] = {"u16", 16},
    [ElementU32] = {"u32", 32},
    [ElementU64] = {"u64", 64},
    [ElementF8e4m3] = {"f8e4m3", 8, mlirFloat8E4M3FNTypeGet},
    [ElementF8e5m2] = {"f8e5m2", 8, mlirFloat8E5M2TypeGet},
    [ElementF16] = {"f16", 16, mlirF16TypeGet},
    [ElementBf16] = {"bf16", 16, mlirBF16TypeGet},
    [ElementF32] = {"f32", 32, mlirF32TypeGet},
    [ElementF64] = {"f64", 64, mlirF64TypeGet},
};

const char *elementName(Element element) { return elements[element].name; }
int elementWidth(Element element) { return elements[element].width; }

MlirType elementIrType(MlirContext context, Element element) {
  return isFloatElement(element)
             ? elements[element].floatType(context)
             : mlirIntegerTypeGet(context, elementWidth(element));
}

Element bitsElement(Element element) {
  int width = elementWidth(element);
  return width == 1 ? ElementBool : ElementU8 + __builtin_ctz(width / 8);
}

Element promote(Element a, Element b) {
  // The enumeration runs from narrow to wide within each family.
  Element first = a < b ? a : b, last = a < b ? b : a;
  if (first == last || first == ElementBool)
    return last;
  if (isFloatElement(last))
    return last == ElementF64 ? ElementF64 : ElementF32;
  if (isSignedElement(first) == isSignedElement(last) || last == ElementU64)
    return last;
  // One is signed and the other is not: take a signed type that holds both.
  Element holdsLast = ElementI16 + (last - ElementU8);
  return first > holdsLast ? first : holdsLast;
}

Interval elementInterval(Element element) {
  int width = elementWidth(element);
  if (width == 64 || isFloatElement(element))
    return (Interval){INT64_MIN, INT64_MAX};
  int64_t count = (int64_t)1 << width;
  return isSignedElement(element) ? (Interval){-count / 2, count / 2 - 1}
                                  : (Interval){0, count - 1};
}
