// TensorMaps.c: the maps through which TMA sees views, and places in them.
//
// The host encodes a map, yet a view that the kernel makes may have an offset
// and sizes that only the kernel knows. Nothing stops a map's axes from
// overlapping, so both become coordinates:
//
// - Two more axes, with strides of 2^4 and 2^34 bytes, reach any aligned
//   address. TMA's arithmetic wraps at 2^64, so the offset may be negative.
// - An axis whose size the host lacks is as long as the tile. The box starts so
//   far along it that what is past the view's edge is past the map's, and the
//   offset goes back by as much.

#include "Lowering.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Dialect/HostValues.h"

#include <inttypes.h>

enum { FineBits = 4, OffsetAxisBits = 30, OffsetAxes = 2 };

static bool isMade(const Access *access) {
  return definingKind(access->memory) == OpMakeView;
}

static MadeView madeOf(const Access *access) {
  return madeViewOf(definingOp(access->memory));
}

static const char *onHost(Lowering *l, MlirValue value) {
  return hostExpression(&(Map){l->arena}, l->kernel, value);
}

bool hasHostSize(const Access *access, int axis) {
  return !isMade(access) || isHostValue(madeOf(access).size[axis]);
}

static bool hasOffsetAxes(const Access *access) {
  return isMade(access) && !(isHostValue(madeOf(access).offset) &&
                             hasHostSize(access, 0) && hasHostSize(access, 1));
}

static int64_t lengthAlong(const Access *access, int axis) {
  return shapeOf(access->type).dim[access->step[axis]];
}

const char *mapSize(Lowering *l, const Access *access, int axis) {
  if (!isMade(access))
    return sizeExpression(l->arena, access->memory, axis);
  return hasHostSize(access, axis)
             ? onHost(l, madeOf(access).size[axis])
             : arenaFormat(l->arena, "%" PRId64, lengthAlong(access, axis));
}

static const char *mapAddress(Lowering *l, const Access *access) {
  const char *address = addressExpression(l->arena, rootMemory(access->memory));
  if (!isMade(access) || hasOffsetAxes(access))
    return address;
  return arenaFormat(l->arena, "(%s + %s * %d)", address,
                     onHost(l, madeOf(access).offset),
                     elementBytes(access->type));
}

// A map describes neither an empty view nor a repeating one. A parameter's
// extents are known to be small.
static const char *checkedExtent(Lowering *l, const Access *access,
                                 const char *extent) {
  addLaunchLine(l->kernel, "guard %s > 0", extent);
  if (isMade(access))
    addLaunchLine(l->kernel, "guard %s < %" PRId64, extent, SMALL_LIMIT);
  return extent;
}

MlirValue tensorMap(Lowering *l, const Access *access, const char *const box[2],
                    int swizzle) {
  Arena *arena = l->arena;
  int size = elementBytes(access->type);
  const char *sizes = "", *strides = "", *lengths = "";
  for (int axis = access->rank - 1; axis >= 0; axis--) {
    int step = access->step[axis];
    sizes = arenaFormat(arena, "%s, %s", sizes,
                        checkedExtent(l, access, mapSize(l, access, axis)));
    lengths = arenaFormat(arena, "%s, %s", lengths, step < 0 ? "1" : box[step]);
    if (axis == access->rank - 1)
      continue;
    const char *stride = isMade(access)
                             ? onHost(l, madeOf(access).stride[axis])
                             : strideExpression(arena, access->memory, axis);
    strides = arenaFormat(arena, "%s, %s * %d", strides,
                          checkedExtent(l, access, stride), size);
  }
  for (int i = 0; i < OffsetAxes && hasOffsetAxes(access); i++) {
    sizes = arenaFormat(arena, "%s, 1 << %d", sizes, OffsetAxisBits);
    strides = arenaFormat(arena, "%s, 1 << %d", strides,
                          FineBits + i * OffsetAxisBits);
    lengths = arenaFormat(arena, "%s, 1", lengths);
  }
  // A null pointer may stand for an operand that this call does not read.
  if (isMade(access))
    addLaunchLine(l->kernel, "guard %s > 0", mapAddress(l, access));

  intptr_t before = l->parameters.count;
  MlirValue map = parameter(
      l, mlirLLVMPointerTypeGet(l->b.context, 0),
      arenaFormat(arena,
                  "tensormap %d address %s sizes [%s] strides [%s] box [%s] "
                  "swizzle %d",
                  size, mapAddress(l, access), sizes + 2, strides + 2,
                  lengths + 2, swizzle > 16 ? swizzle : 0));
  MlirValue address =
      buildNamed(&l->entry, "llvm.ptrtoint", l->i64, VALUES(map));
  if (l->parameters.count > before)
    buildPtx(&l->prefetch, "prefetch.tensormap [$0];", VALUES(address));
  return address;
}

static MlirValue ownCoordinate(Lowering *l, const Access *access, int axis) {
  Builder *b = &l->b;
  MlirValue index = loweredScalar(l, access->index[axis]);
  // Whatever lies this far out is outside a small view all the same.
  if (elementBits(typeOf(index)) > 32)
    index = buildBinaryInt(b, OpMaxSI,
                           buildBinaryInt(b, OpMinSI, index, SMALL_LIMIT),
                           -SMALL_LIMIT);
  index = buildResize(b, index, 32, true);
  return access->value.ptr ? buildBinaryInt(b, OpMinSI, index, SMALL_LIMIT)
                           : index;
}

// The index is not negative. Moves the offset to make up for the coordinate.
static MlirValue slidCoordinate(Lowering *l, const Access *access, int axis,
                                MlirValue *offset) {
  Builder *b = &l->b;
  Values view = lowered(l, access->memory);
  MlirValue index =
      buildResize(b, loweredScalar(l, access->index[axis]), 64, true);
  MlirValue length = buildI64(b, lengthAlong(access, axis));
  MlirValue room =
      buildBinary(b, OpSubI, *viewField(view, axis, FieldSize), index);
  room = buildBinary(b, OpMinSI, buildBinaryInt(b, OpMaxSI, room, 0), length);
  MlirValue start = buildBinary(b, OpSubI, length, room);
  *offset =
      buildBinary(b, OpAddI, *offset,
                  buildBinary(b, OpMulI, buildBinary(b, OpSubI, index, start),
                              *viewField(view, axis, FieldStride)));
  return buildResize(b, start, 32, false);
}

Values tmaCoordinates(Lowering *l, const Access *access,
                      const MlirValue shift[2]) {
  Builder *b = &l->b;
  Values coordinates = {0};
  MlirValue offset =
      isMade(access) ? loweredScalar(l, madeOf(access).offset) : NO_VALUE;
  for (int axis = access->rank - 1; axis >= 0; axis--) {
    MlirValue index = hasHostSize(access, axis)
                          ? ownCoordinate(l, access, axis)
                          : slidCoordinate(l, access, axis, &offset);
    if (access->step[axis] >= 0)
      index = buildBinary(b, OpAddI, index, shift[access->step[axis]]);
    VEC_PUSH(l->arena, coordinates, index);
  }
  for (int i = 0; i < OffsetAxes && hasOffsetAxes(access); i++) {
    MlirValue bytes =
        buildBinaryInt(b, OpMulI, offset, elementBytes(access->type));
    MlirValue digit =
        buildBinaryInt(b, OpShrUI, bytes, FineBits + i * OffsetAxisBits);
    VEC_PUSH(l->arena, coordinates,
             buildBinaryInt(b, OpAndI, buildResize(b, digit, 32, false),
                            (1 << OffsetAxisBits) - 1));
  }
  return coordinates;
}
