// Views.c: where an element of a view is, and whether it is inside.

#include "Walk.h"

// One unsigned comparison tests both edges.
MlirValue buildIsInside(Builder *b, Values view, int axis, MlirValue index) {
  int bits = elementBits(typeOf(index));
  MlirValue first = *viewField(view, axis, FieldFirst);
  if (!isZero(first))
    index = buildBinary(b, OpSubI, index, first);
  return buildCompare(
      b, CmpUlt, index,
      buildResize(b, *viewField(view, axis, FieldCount), bits, true));
}

static MlirValue saturatingSub(Builder *b, MlirValue x, MlirValue y) {
  return buildNamed(b, "llvm.intr.ssub.sat", typeOf(x), VALUES(x, y));
}

static void keepAxis(Builder *b, Values from, int axis, MlirValue offset,
                     MlirValue size, MlirValue *fields) {
  MlirValue first = *viewField(from, axis, FieldFirst);
  MlirValue end =
      buildBinary(b, OpAddI, first, *viewField(from, axis, FieldCount));
  fields[FieldSize] = buildBinaryInt(b, OpMaxSI, size, 0);
  fields[FieldFirst] =
      buildBinaryInt(b, OpMaxSI, saturatingSub(b, first, offset), 0);
  end =
      buildBinary(b, OpMinSI, saturatingSub(b, end, offset), fields[FieldSize]);
  fields[FieldCount] =
      buildBinary(b, OpSubI, buildBinary(b, OpMaxSI, end, fields[FieldFirst]),
                  fields[FieldFirst]);
  fields[FieldStride] = *viewField(from, axis, FieldStride);
}

// --tile-window cuts these from within one row of a parameter.
static bool isRowBody(MlirValue view) {
  return definingKind(view) == OpSubview &&
         hasAttr(definingOp(view), AttrAlignment) && valueShape(view).rank == 1;
}

void lowerSubview(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Values from = lowered(l, operandOf(op, 0));
  int rank = valueShape(operandOf(op, 0)).rank, kept = 0;
  int64_t axes[MaxRank];
  intptr_t keptCount = getIntsAttr(op, "axes", axes, MaxRank);
  Values to = allocValues(l->arena, 1 + keptCount * FieldsPerAxis);
  MlirValue distance = buildI64(b, 0), exists = NO_VALUE;
  for (int axis = 0; axis < rank; axis++) {
    MlirValue offset = loweredScalar(l, operandOf(op, 1 + axis));
    distance = buildBinary(
        b, OpAddI, distance,
        buildBinary(b, OpMulI, offset, *viewField(from, axis, FieldStride)));
    if (kept < keptCount && axes[kept] == axis) {
      keepAxis(b, from, axis, offset,
               loweredScalar(l, operandOf(op, 1 + rank + kept)),
               viewField(to, kept, 0));
      kept++;
    } else {
      exists = buildBoth(b, exists, buildIsInside(b, from, axis, offset));
    }
  }
  to.at[0] = buildBinary(
      b, OpAddI, from.at[0],
      buildBinaryInt(b, OpMulI, distance, elementBytes(typeOf(resultOf(op)))));
  MlirValue *count = viewField(to, 0, FieldCount);
  if (isRowBody(resultOf(op))) {
    *viewField(to, 0, FieldFirst) = buildI64(b, 0);
    *count = loweredScalar(l, operandOf(op, 1 + rank));
  }
  if (exists.ptr)
    *count = buildSelect(b, exists, *count, buildI64(b, 0));
  setLowered(l, resultOf(op), to);
}

void lowerMakeView(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  MadeView made = madeViewOf(op);
  Values view = allocValues(l->arena, 1 + made.rank * FieldsPerAxis);
  view.at[0] =
      buildBinary(b, OpAddI, loweredScalar(l, made.pointer),
                  buildBinaryInt(b, OpMulI, loweredScalar(l, made.offset),
                                 elementBytes(typeOf(made.pointer))));
  for (int axis = 0; axis < made.rank; axis++) {
    *viewField(view, axis, FieldSize) = *viewField(view, axis, FieldCount) =
        buildBinaryInt(b, OpMaxSI, loweredScalar(l, made.size[axis]), 0);
    *viewField(view, axis, FieldFirst) = buildI64(b, 0);
    *viewField(view, axis, FieldStride) = loweredScalar(l, made.stride[axis]);
  }
  setLowered(l, resultOf(op), view);
}

static MlirValue heldValue(Lowering *l, MlirValue value, int reg) {
  return lowered(l, value).at[isTile(typeOf(value)) ? reg : 0];
}

static MlirValue buildClamped(Builder *b, MlirValue x, int64_t length) {
  x = buildBinaryInt(b, OpMinSI, buildBinaryInt(b, OpMaxSI, x, 0), length);
  return buildResize(b, x, 32, false);
}

// For a slice of a made view, whose size may be anything. The edges are moved
// into the tile once, so that each place takes only a 32-bit comparison.
static MlirValue buildIsInSlice(Builder *b, Values view, int axis,
                                MlirValue start, MlirValue place,
                                int64_t length) {
  MlirValue first =
      buildClamped(b, saturatingSub(b, buildI64(b, 0), start), length);
  MlirValue end = buildClamped(
      b, saturatingSub(b, *viewField(view, axis, FieldCount), start), length);
  return buildCompare(b, CmpUlt, buildBinary(b, OpSubI, place, first),
                      buildBinary(b, OpSubI, end, first));
}

Range sizeRange(Lowering *l, MlirValue view, int axis) {
  int64_t size = valueShape(view).dim[axis];
  return size == DYNAMIC_SIZE ? guardedRange(l->kernel, sizeFormula(view, axis))
                              : (Range){size, size};
}

// Whether the access runs along an axis from its start, in a size class that
// bounds that axis on both sides.
static bool isInClass(Lowering *l, const Access *access, int axis) {
  return hasAttr(l->kernel, AttrWindow) && hasAttr(l->kernel, AttrSmall) &&
         access->step[axis] >= 0 && isViewParameter(access->memory) &&
         isZero(access->index[axis]) &&
         valueShape(access->memory).dim[axis] == DYNAMIC_SIZE &&
         sizeRange(l, access->memory, axis).low > 1;
}

// A thread's registers share a base address, and differ by a multiple of each
// stride. Kept apart, the two are computed once and folded into instructions.
Displacement displace(Lowering *l, const Access *access, const Layout *layout,
                      MlirValue thread, int reg, unsigned axes) {
  Builder *b = &l->b;
  Values memory = lowered(l, access->memory);
  bool hasEdges = isView(typeOf(access->memory));
  bool isSmall =
      (isViewParameter(access->memory) || isRowBody(access->memory)) &&
      hasAttr(l->kernel, AttrSmall);
  int size = elementBytes(access->type);
  Location location = {0};
  MlirValue base = buildI64(b, 0), apart = base;
  for (int axis = 0; axis < access->rank; axis++) {
    if (!(axes >> axis & 1))
      continue;
    MlirValue index = heldValue(l, access->index[axis], reg);
    // If a 32-bit sum wraps, its element is outside a small view either way.
    int bits = isSmall && elementBits(typeOf(index)) <= 32 ? 32 : 64;
    index = buildResize(b, index, bits, true);
    int step = access->step[axis];
    int64_t place = 0;
    MlirValue isInside = NO_VALUE;
    if (step >= 0) {
      MlirValue own = threadCoordinate(l, layout, thread, step);
      place = coordinate(layout->shape, registerElement(layout, reg), step);
      if (definingKind(access->memory) == OpMakeView)
        isInside = buildIsInSlice(b, memory, axis, index,
                                  buildBinaryInt(b, OpAddI, own, place),
                                  shapeOf(access->type).dim[step]);
      index = buildBinary(b, OpAddI, index, buildResize(b, own, bits, false));
    }
    MlirValue stride =
        hasEdges ? *viewField(memory, axis, FieldStride) : buildI64(b, 1);
    base = buildBinary(
        b, OpAddI, base,
        buildBinary(b, OpMulI, buildResize(b, index, 64, true), stride));
    int64_t knownStride;
    if (constantInt(stride, &knownStride))
      location.offset += place * knownStride * size;
    else if (place)
      apart = buildBinary(b, OpAddI, apart,
                          buildBinaryInt(b, OpMulI, stride, place * size));
    if (isInClass(l, access, axis))
      isInside = buildIsBelow(
          l, layout, thread, reg, step,
          buildResize(b, *viewField(memory, axis, FieldCount), 32, true),
          sizeRange(l, access->memory, axis));
    else if (hasEdges && !isInside.ptr)
      isInside = buildIsInside(b, memory, axis,
                               buildBinaryInt(b, OpAddI, index, place));
    location.isValid = buildBoth(b, location.isValid, isInside);
  }
  return (Displacement){buildBinaryInt(b, OpMulI, base, size), apart,
                        location.offset, location.isValid};
}

Location locate(Lowering *l, const Access *access, const Layout *layout,
                MlirValue thread, int reg) {
  Builder *b = &l->b;
  Displacement all = displace(l, access, layout, thread, reg, ~0u);
  MlirValue base =
      buildBinary(b, OpAddI, lowered(l, access->memory).at[0], all.shared);
  Location location = {buildBinary(b, OpAddI, base, all.apart), all.offset,
                       all.isValid};
  if (access->mask.ptr)
    location.isValid =
        buildBoth(b, location.isValid, heldValue(l, access->mask, reg));
  return location;
}
