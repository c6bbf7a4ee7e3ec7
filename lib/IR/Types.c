#include "tilec/IR/Types.h"

#include "tilec/IR/Context.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <stdio.h>

Shape shapeOf(MlirType type) {
  const int64_t *sizes;
  // Verifiers refuse higher ranks.
  Shape shape = {minInt(typeSizes(type, &sizes), MaxRank)};
  for (int i = 0; i < shape.rank; i++)
    shape.dim[i] = sizes[i];
  return shape;
}

bool sameShape(Shape a, Shape b) {
  if (a.rank != b.rank)
    return false;
  for (int i = 0; i < a.rank; i++)
    if (a.dim[i] != b.dim[i])
      return false;
  return true;
}

int dynamicAxisCount(Shape shape) {
  int count = 0;
  for (int i = 0; i < shape.rank; i++)
    count += shape.dim[i] == DYNAMIC_SIZE;
  return count;
}

int64_t elementCount(Shape shape) {
  int64_t count = 1;
  for (int i = 0; i < shape.rank; i++)
    if (__builtin_mul_overflow(count, shape.dim[i], &count))
      return INT64_MAX;
  return count;
}

Shape dropAxis(Shape shape, int axis) {
  Shape rest = {0};
  for (int i = 0; i < shape.rank; i++)
    if (i != axis)
      rest.dim[rest.rank++] = shape.dim[i];
  return rest;
}

Shape insertDim(Shape shape, int axis, int64_t length) {
  for (int i = shape.rank++; i > axis; i--)
    shape.dim[i] = shape.dim[i - 1];
  shape.dim[axis] = length;
  return shape;
}

Shape withoutUnitAxes(Shape shape) {
  for (int i = shape.rank - 1; i >= 0; i--)
    if (shape.dim[i] == 1)
      shape = dropAxis(shape, i);
  return shape;
}

ShapeText shapeText(Shape shape) {
  ShapeText result = {"scalar"};
  char *end = result.text;
  for (int i = 0; i < shape.rank; i++) {
    size_t room = result.text + sizeof(result.text) - end;
    const char *separator = i ? "x" : "";
    end += shape.dim[i] == DYNAMIC_SIZE
               ? snprintf(end, room, "%s?", separator)
               : snprintf(end, room, "%s%" PRId64, separator, shape.dim[i]);
  }
  return result;
}

MlirType tileType(Shape shape, MlirType element) {
  return shape.rank ? mlirRankedTensorTypeGet(shape.rank, shape.dim, element,
                                              (MlirAttribute){0})
                    : element;
}

MlirType withElement(MlirType type, MlirType element) {
  if (mlirTypeIsAVector(type))
    return mlirVectorTypeGet(1, &(int64_t){mlirShapedTypeGetDimSize(type, 0)},
                             element);
  if (!isTile(type))
    return element;
  Shape shape = shapeOf(type);
  return mlirRankedTensorTypeGet(shape.rank, shape.dim, element,
                                 mlirRankedTensorTypeGetEncoding(type));
}

bool isFloat(MlirType type) { return mlirTypeIsAFloat(elementType(type)); }
bool isInteger(MlirType type) { return mlirTypeIsAInteger(elementType(type)); }
bool isFloat8(MlirType type) { return isFloat(type) && elementBits(type) == 8; }

int elementBits(MlirType type) {
  MlirType element = elementType(type);
  if (mlirTypeIsAFloat(element))
    return mlirFloatTypeGetWidth(element);
  return mlirTypeIsAInteger(element) ? mlirIntegerTypeGetWidth(element) : 0;
}

const char *typeText(Arena *arena, MlirType type) {
  Text text = {0};
  mlirTypePrint(type, appendToText, &text);
  return textToArena(&text, arena);
}
