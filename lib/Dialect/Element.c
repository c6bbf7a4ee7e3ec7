#include "tilec/Dialect/Element.h"

#include "mlir-c/BuiltinTypes.h"

#include <string.h>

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

bool findElement(const char *name, Element *element) {
  for (*element = 0; *element < ElementCount; ++*element)
    if (!strcmp(name, elements[*element].name))
      return true;
  return false;
}
