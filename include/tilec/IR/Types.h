// Types.h: element types and shapes, alike for scalars and tiles.
#ifndef TILEC_IR_TYPES_H
#define TILEC_IR_TYPES_H

#include "mlir-c/BuiltinTypes.h"
#include "tilec/Bindings/Bindings.h"
#include "tilec/Support/Arena.h"

// Sorting networks reshape a tile to axes of two. TMA takes five of a view.
enum { MaxRank = 16, MaxViewRank = 5 };
// The size of an axis of run-time length.
#define DYNAMIC_SIZE INT64_MIN

typedef struct {
  int rank;
  int64_t dim[MaxRank];
} Shape;

// Of a tile, view or shared buffer. Any other type has rank 0.
Shape shapeOf(MlirType type);
static inline Shape valueShape(MlirValue value) {
  return shapeOf(mlirValueGetType(value));
}
bool sameShape(Shape a, Shape b);
int dynamicAxisCount(Shape shape);
// The shape must be static.
int64_t elementCount(Shape shape);
Shape dropAxis(Shape shape, int axis);
// Adds an axis, which then has the number `axis`.
Shape insertDim(Shape shape, int axis, int64_t length);
Shape withoutUnitAxes(Shape shape);

// "128x64", "?x8" or "scalar", valid until the end of the full expression.
typedef struct {
  char text[24 * MaxRank];
} ShapeText;
ShapeText shapeText(Shape shape);

static inline bool isTile(MlirType type) {
  return mlirTypeIsARankedTensor(type);
}
static inline MlirType intType(MlirContext context, unsigned bits) {
  return mlirIntegerTypeGet(context, bits);
}

// Rank 0 gives the element type itself.
MlirType tileType(Shape shape, MlirType element);
// The same shape and layout with another element type.
MlirType withElement(MlirType type, MlirType element);

// These ask about the element type.
bool isFloat(MlirType type);
bool isInteger(MlirType type);
bool isFloat8(MlirType type);
int elementBits(MlirType type);
// In memory, where an i1 takes a byte.
static inline int elementBytes(MlirType type) {
  return (elementBits(type) + 7) / 8;
}

const char *typeText(Arena *arena, MlirType type);

#endif
