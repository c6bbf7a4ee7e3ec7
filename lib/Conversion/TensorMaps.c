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
//
// The host knows none of a subview's sizes, and its offset is from its parent.

#include "Lowering.h"

#include "mlir-c/Dialect/LLVM.h"
#include "tilec/Dialect/HostValues.h"

enum { FineBits = 4, OffsetAxisBits = 30, OffsetAxes = 2 };

static bool isMade(const Access *access) {
  return definingKind(access->memory) == OpMakeView;
}

static bool isSubview(const Access *access) {
  return definingKind(access->memory) == OpSubview;
}

static MadeView madeOf(const Access *access) {
  return madeViewOf(definingOp(access->memory));
}

static Formula onHost(Lowering *l, MlirValue value) {
  return hostFormula(&(Map){l->arena}, l->kernel, value);
}

bool hasHostSize(const Access *access, int axis) {
  return isMade(access) ? isHostValue(madeOf(access).size[axis])
                        : !isSubview(access);
}

static bool hasOffsetAxes(const Access *access) {
  for (int axis = 0; axis < access->rank; axis++)
    if (!hasHostSize(access, axis))
      return true;
  return isMade(access) && !isHostValue(madeOf(access).offset);
}

static int64_t lengthAlong(const Access *access, int axis) {
  return access->step[axis] < 0 ? 1
                                : shapeOf(access->type).dim[access->step[axis]];
}

Formula mapSize(Lowering *l, const Access *access, int axis) {
  if (isViewParameter(access->memory))
    return sizeFormula(access->memory, axis);
  return hasHostSize(access, axis)
             ? onHost(l, madeOf(access).size[axis])
             : launchNumber(l->kernel, lengthAlong(access, axis));
}

static Formula mapStride(Lowering *l, const Access *access, int axis) {
  if (isMade(access))
    return onHost(l, madeOf(access).stride[axis]);
  int64_t axes[MaxRank];
  if (isSubview(access)) {
    getIntsAttr(definingOp(access->memory), "axes", axes, MaxRank);
    axis = axes[axis];
  }
  return strideFormula(rootMemory(access->memory), axis);
}

static Formula mapAddress(Lowering *l, const Access *access) {
  Formula address = addressFormula(rootMemory(access->memory));
  if (!isMade(access) || hasOffsetAxes(access))
    return address;
  return plus(address, times(onHost(l, madeOf(access).offset),
                             elementBytes(access->type)));
}

// A map describes neither an empty view nor a repeating one. A parameter's
// extents are known to be small.
static Formula checkedExtent(Lowering *l, const Access *access,
                             Formula extent) {
  addGuard(l->kernel, above(extent, 0));
  if (isMade(access))
    addGuard(l->kernel, below(extent, SMALL_LIMIT));
  return extent;
}

static TensorMap describeMap(Lowering *l, const Access *access,
                             const Formula box[2], const int64_t *patch,
                             int swizzle) {
  Formula one = launchNumber(l->kernel, 1);
  TensorMap map = {elementBytes(access->type), swizzle > 16 ? swizzle : 0};
  if (access->update)
    map.floatType = mlirTypeIsABF16(elementType(access->type)) ? "bf16"
                    : map.elementBytes == 2                    ? "f16"
                                                               : "f32";
  for (int axis = access->rank - 1; axis >= 0; axis--, map.rank++) {
    int step = access->step[axis];
    map.size[map.rank] = checkedExtent(l, access, mapSize(l, access, axis));
    map.box[map.rank] = step >= 0 ? box[step]
                        : patch   ? launchNumber(l->kernel, patch[axis])
                                  : one;
    if (!map.rank)
      continue;
    Formula stride = mapStride(l, access, axis);
    map.stride[map.rank] =
        times(checkedExtent(l, access, stride), map.elementBytes);
  }
  for (int i = 0; i < OffsetAxes && hasOffsetAxes(access); i++, map.rank++) {
    map.size[map.rank] = shiftedLeft(one, OffsetAxisBits);
    map.stride[map.rank] = shiftedLeft(one, FineBits + i * OffsetAxisBits);
    map.box[map.rank] = one;
  }
  map.address = mapAddress(l, access);
  // A null pointer may stand for an operand that this call does not read.
  if (isMade(access))
    addGuard(l->kernel, above(map.address, 0));
  return map;
}

MlirValue tensorMap(Lowering *l, const Access *access, const Formula box[2],
                    const int64_t *patch, int swizzle, Formula promotion) {
  LaunchArgument source = {ArgumentTensorMap,
                           .map = describeMap(l, access, box, patch, swizzle)};
  source.map.promotion = promotion;
  intptr_t before = l->parameters.count;
  MlirValue map =
      parameter(l, mlirLLVMPointerTypeGet(l->b.context, 0), &source);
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
  MlirValue end = buildBinary(b, OpAddI, *viewField(view, axis, FieldFirst),
                              *viewField(view, axis, FieldCount));
  MlirValue room = buildBinary(b, OpSubI, end, index);
  room = buildBinary(b, OpMinSI, buildBinaryInt(b, OpMaxSI, room, 0), length);
  MlirValue start = buildBinary(b, OpSubI, length, room);
  *offset =
      buildBinary(b, OpAddI, *offset,
                  buildBinary(b, OpMulI, buildBinary(b, OpSubI, index, start),
                              *viewField(view, axis, FieldStride)));
  return buildResize(b, start, 32, false);
}

// In elements from the map's address; null for a parameter.
static MlirValue viewOffset(Lowering *l, const Access *access) {
  if (!isSubview(access))
    return isMade(access) ? loweredScalar(l, madeOf(access).offset) : NO_VALUE;
  MlirValue bytes = buildBinary(&l->b, OpSubI, loweredScalar(l, access->memory),
                                loweredScalar(l, rootMemory(access->memory)));
  return buildBinaryInt(&l->b, OpShrSI, bytes,
                        floorLog2(elementBytes(access->type)));
}

MlirValue isWithinMap(Lowering *l, const Access *access) {
  MlirValue inMap = NO_VALUE;
  for (int axis = 0; isSubview(access) && axis < access->rank; axis++) {
    MlirValue index =
        buildResize(&l->b, loweredScalar(l, access->index[axis]), 64, true);
    MlirValue first = *viewField(lowered(l, access->memory), axis, FieldFirst);
    inMap = buildBoth(&l->b, inMap, buildCompare(&l->b, CmpSge, index, first));
  }
  return inMap;
}

Values tmaCoordinates(Lowering *l, const Access *access,
                      const MlirValue shift[2]) {
  Builder *b = &l->b;
  Values coordinates = {0};
  MlirValue offset = viewOffset(l, access);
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
