#include "Affine.h"

#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

// Lists are copied at each op, so they must not grow with the kernel.
enum { MaxBounds = 8 };

MlirValue withoutExtension(MlirValue value) {
  while (definingKind(value) == OpExtSI &&
         elementBits(typeOf(operandOf(definingOp(value), 0))) > 1)
    value = operandOf(definingOp(value), 0);
  return value;
}

static MlirValue buildResized(Builder *b, MlirValue scalar, int bits) {
  int64_t constant;
  return constantInt(scalar, &constant)
             ? buildInt(b, intType(b->context, bits), constant)
             : buildResize(b, scalar, bits, true);
}

MlirValue buildWide(Builder *b, MlirValue scalar) {
  return buildResized(b, scalar, 64);
}

// A sum, a difference or a product of strides, where null stands for 0.
static MlirValue combine(Builder *b, OpKind kind, MlirValue x, MlirValue y) {
  if (!x.ptr || !y.ptr) {
    if (kind == OpMulI)
      return NO_VALUE;
    if (!y.ptr || kind == OpAddI)
      return y.ptr ? y : x;
    x = buildZero(b, typeOf(y));
  }
  int64_t first, second;
  if (!constantInt(x, &first) || !constantInt(y, &second))
    return buildBinary(b, kind, x, y);
  uint64_t p = first, q = second;
  uint64_t result = kind == OpAddI ? p + q : kind == OpSubI ? p - q : p * q;
  return result ? buildInt(b, typeOf(x), (int64_t)result) : NO_VALUE;
}

static unsigned varyingAxes(const Affine *x) {
  unsigned axes = x->irregular;
  for (int axis = 0; axis < MaxRank; axis++)
    axes |= (unsigned)(x->stride[axis].ptr != NULL) << axis;
  return axes;
}

static bool isUniform(const Affine *x) {
  return x->origin.ptr && !varyingAxes(x) && !x->provisos.count;
}

// The only axis along which it varies, if its stride is a constant; else -1.
static int onlyAxis(const Affine *x, int64_t *stride) {
  for (int axis = 0; axis < MaxRank && x->origin.ptr; axis++)
    if (varyingAxes(x) == 1u << axis && constantInt(x->stride[axis], stride))
      return axis;
  return -1;
}

// The same, if it counts up by one.
static int countingAxis(const Affine *x) {
  int64_t stride = 0;
  int axis = onlyAxis(x, &stride);
  return stride == 1 ? axis : -1;
}

static Affine irregularAlong(MlirValue tile, unsigned axes) {
  Shape shape = valueShape(tile);
  Affine result = {0};
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] > 1)
      result.irregular |= axes & 1u << axis;
  return result;
}

// False if the list grows too long.
static bool addBounds(Arena *arena, Bounds *list, Bounds more) {
  Bounds all = {0};
  FOR_EACH (bound, *list)
    VEC_PUSH(arena, all, *bound);
  FOR_EACH (bound, more) {
    bool isNew = true;
    FOR_EACH (old, all)
      isNew &= old->axis != bound->axis ||
               !sameValue(old->start, bound->start) ||
               !sameValue(old->limit, bound->limit) ||
               !sameValue(old->dividend, bound->dividend);
    if (isNew)
      VEC_PUSH(arena, all, *bound);
  }
  if (all.count <= MaxBounds)
    *list = all;
  return all.count <= MaxBounds;
}

bool followAxes(MlirOperation op, int64_t to[MaxRank]) {
  Shape from = valueShape(operandOf(op, 0)), shape = valueShape(resultOf(op));
  if (opKind(op) == OpTranspose) {
    inverseOrder(op, to);
    return true;
  }
  bool isReshape = opKind(op) == OpReshape;
  if (isReshape && !sameShape(withoutUnitAxes(from), withoutUnitAxes(shape)))
    return false;
  for (int axis = 0, next = 0; axis < from.rank; axis++) {
    to[axis] = axis;
    if (!isReshape || from.dim[axis] == 1)
      continue;
    while (shape.dim[next] == 1)
      next++;
    to[axis] = next++;
  }
  return true;
}

static Bounds moveBounds(Arena *arena, Bounds bounds, const int64_t *to) {
  Bounds moved = {0};
  FOR_EACH (bound, bounds) {
    VEC_PUSH(arena, moved, *bound);
    moved.at[moved.count - 1].axis = (int)to[bound->axis];
  }
  return moved;
}

static Affine followShape(Affinity *a, MlirOperation op) {
  int64_t to[MaxRank];
  if (!followAxes(op, to))
    return irregularAlong(resultOf(op), ~0u);
  Affine x = affineOf(a, operandOf(op, 0));
  Affine result = {x.origin, .isNarrow = x.isNarrow,
                   .provisos = moveBounds(a->arena, x.provisos, to)};
  for (int axis = 0; axis < MaxRank; axis++)
    if (varyingAxes(&x) >> axis & 1) {
      result.stride[to[axis]] = x.stride[axis];
      result.irregular |= (x.irregular >> axis & 1) << to[axis];
    }
  return result;
}

static Affine followResize(Builder *b, MlirOperation op, Affine x) {
  int bits = elementBits(typeOf(resultOf(op)));
  if (x.origin.ptr)
    x.origin = buildResized(b, x.origin, bits);
  for (int axis = 0; axis < MaxRank; axis++)
    if (x.stride[axis].ptr) {
      x.stride[axis] = buildResized(b, x.stride[axis], bits);
      x.isNarrow = true;
    }
  return x;
}

// For a product, y must be uniform.
static Affine followArithmetic(Affinity *a, Builder *b, OpKind kind, Affine x,
                               Affine y) {
  Affine result = {.irregular = x.irregular | y.irregular,
                   .isNarrow = x.isNarrow || y.isNarrow,
                   .provisos = x.provisos};
  if (!addBounds(a->arena, &result.provisos, y.provisos))
    return (Affine){.irregular = varyingAxes(&x) | varyingAxes(&y)};
  if (x.origin.ptr && y.origin.ptr)
    result.origin = buildBinary(b, kind, x.origin, y.origin);
  for (int axis = 0; axis < MaxRank; axis++)
    if (!(result.irregular >> axis & 1))
      result.stride[axis] = combine(b, kind, x.stride[axis],
                                    kind == OpMulI ? y.origin : y.stride[axis]);
  return result;
}

static bool provide(Affinity *a, Affine *x, Bounds provisos) {
  return addBounds(a->arena, &x->provisos, provisos);
}

static Bound boundOn(const Affine *x, MlirValue limit) {
  return (Bound){countingAxis(x), withoutExtension(x->origin),
                 withoutExtension(limit)};
}

// A limit may be the greatest integer, for "none". Arithmetic on it must not
// wrap, and no index comes near 2^62.
static MlirValue buildRoomy(Builder *b, MlirValue limit) {
  const int64_t most = (int64_t)1 << 62;
  limit = withoutExtension(limit);
  if (elementBits(typeOf(limit)) < 64)
    return buildWide(b, limit);
  return buildBinaryInt(b, OpMaxSI, buildBinaryInt(b, OpMinSI, limit, most),
                        -most);
}

static MlirValue buildNext(Builder *b, MlirValue limit) {
  return buildBinaryInt(b, OpAddI, buildRoomy(b, limit), 1);
}

// A division that rounds down keeps a tile affine if it divides the stride.
static bool followDivision(Builder *b, OpKind kind, Affine *x, MlirValue y) {
  int64_t stride, divisor;
  int axis = onlyAxis(x, &stride);
  if (axis < 0 || x->provisos.count || !constantInt(y, &divisor))
    return false;
  if (kind == OpShrSI)
    divisor = divisor >= 0 && divisor < 31 ? (int64_t)1 << divisor : 0;
  if (divisor < 1 || stride < 1 || stride % divisor)
    return false;
  x->origin = buildBinary(b, kind, x->origin, y);
  x->stride[axis] = buildInt(b, typeOf(y), stride / divisor);
  return true;
}

static bool followBinary(Affinity *a, MlirOperation op, Affine *result) {
  Builder b = builderBefore(op);
  OpKind kind = opKind(op);
  Affine x = affineOf(a, operandOf(op, 0)), y = affineOf(a, operandOf(op, 1));
  if ((kind == OpMulI || kind == OpMinSI) && isUniform(&x)) {
    Affine first = x;
    x = y;
    y = first;
  }
  int64_t count;
  if (kind == OpShlI && isUniform(&y) && constantInt(y.origin, &count) &&
      count >= 0 && count < 31) {
    y.origin = buildInt(&b, typeOf(y.origin), (int64_t)1 << count);
    kind = OpMulI;
  }
  if (kind == OpAddI || kind == OpSubI || (kind == OpMulI && isUniform(&y))) {
    *result = followArithmetic(a, &b, kind, x, y);
    return true;
  }
  *result = x;
  if ((kind == OpDivUI || kind == OpShrSI) && isUniform(&y))
    return followDivision(&b, kind, result, y.origin);
  if (countingAxis(&x) < 0 || x.provisos.count || !isUniform(&y) ||
      (kind != OpMinSI && kind != OpRemSI && kind != OpRemUI))
    return false;
  Bound bound =
      boundOn(&x, kind == OpMinSI ? buildNext(&b, y.origin) : y.origin);
  if (kind != OpMinSI) {
    bound.dividend = operandOf(op, 0);
    x.origin = buildBinary(&b, kind, x.origin, y.origin);
  }
  *result = x;
  return provide(a, result, (Bounds){&bound, 1});
}

static bool followSelect(Affinity *a, MlirOperation op, Affine *result) {
  if (!isTile(typeOf(operandOf(op, 0))))
    return false;
  Region region = regionOf(a, operandOf(op, 0));
  *result = affineOf(a, operandOf(op, 1));
  return region.isExact && !region.condition.ptr && !region.provisos.count &&
         result->origin.ptr && provide(a, result, region.bounds);
}

// A proviso along an axis makes the tile vary along it.
static unsigned dependentAxes(Affinity *a, MlirValue tile) {
  if (!isTile(typeOf(tile)))
    return 0;
  Affine x = affineOf(a, tile);
  unsigned axes = varyingAxes(&x);
  FOR_EACH (proviso, x.provisos)
    axes |= 1u << proviso->axis;
  return axes;
}

static Affine inferAffine(Affinity *a, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (kind == OpSplat)
    return (Affine){operandOf(op, 0)};
  if (isShapeOp(kind))
    return followShape(a, op);
  if (!op.ptr || (kind != OpArange && !isElementwise(op)))
    return irregularAlong(tile, ~0u);

  // Shorter integers wrap too readily.
  MlirType element = elementType(typeOf(tile));
  bool isIndex = isInteger(element) && elementBits(element) >= 32;
  Builder b = builderBefore(op);
  Affine result = {0};
  if (kind == OpArange && isIndex) {
    result.origin = buildZero(&b, element);
    if (valueShape(tile).dim[0] > 1)
      result.stride[0] = buildInt(&b, element, 1);
    return result;
  }
  if (kind == OpArange)
    return irregularAlong(tile, ~0u);
  if (isIndex && (kind == OpExtSI || kind == OpTruncI) &&
      elementBits(typeOf(operandOf(op, 0))) >= 32)
    return followResize(&b, op, affineOf(a, operandOf(op, 0)));
  if (isIndex && (kind == OpSelect ? followSelect(a, op, &result)
                                   : mlirOperationGetNumOperands(op) == 2 &&
                                         isInteger(typeOf(operandOf(op, 0))) &&
                                         followBinary(a, op, &result)))
    return result;
  unsigned axes = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    axes |= dependentAxes(a, operandOf(op, i));
  return irregularAlong(tile, axes);
}

// A tile of bools has both.
typedef struct {
  Affine affine;
  Region region;
  bool hasAffine, hasRegion;
} Entry;

static Entry *entryFor(Affinity *a, MlirValue tile) {
  Entry *entry = mapGet(&a->known, tile.ptr);
  if (!entry) {
    entry = ARENA_NEW(a->arena, Entry);
    mapSet(&a->known, tile.ptr, entry);
  }
  return entry;
}

Affine affineOf(Affinity *affinity, MlirValue tile) {
  Entry *entry = entryFor(affinity, tile);
  if (!entry->hasAffine)
    entry->affine = inferAffine(affinity, tile);
  entry->hasAffine = true;
  return entry->affine;
}

static Region regionOfComparison(Affinity *a, MlirOperation op) {
  IntPredicate predicate = getIntAttr(op, "predicate", 0);
  bool isReversed = predicate == CmpSgt || predicate == CmpSge;
  if (!isReversed && predicate != CmpSlt && predicate != CmpSle)
    return (Region){0};
  Affine x = affineOf(a, operandOf(op, isReversed));
  Affine y = affineOf(a, operandOf(op, !isReversed));
  int64_t stride = 0;
  int axis = onlyAxis(&x, &stride);
  if (axis < 0 || !isPowerOfTwo(stride) || !isUniform(&y))
    return (Region){0};
  Builder b = builderBefore(op);
  Bound bound = boundOn(&x, predicate == CmpSle || predicate == CmpSge
                                ? buildNext(&b, y.origin)
                                : y.origin);
  if (stride > 1) {
    MlirValue room = buildBinary(&b, OpSubI, buildRoomy(&b, bound.limit),
                                 buildWide(&b, bound.start));
    bound = (Bound){axis, buildI64(&b, 0),
                    buildBinaryInt(&b, OpShrSI,
                                   buildBinaryInt(&b, OpAddI, room, stride - 1),
                                   floorLog2(stride))};
  }
  bound.compared = operandOf(op, isReversed);
  Region region = {.isExact = true, .provisos = x.provisos};
  VEC_PUSH(a->arena, region.bounds, bound);
  return region;
}

static Region inferRegion(Affinity *a, MlirValue mask) {
  MlirOperation op = definingOp(mask);
  int64_t to[MaxRank];
  switch (opKind(op)) {
  case OpSplat:
    return (Region){.condition = operandOf(op, 0), .isExact = true};
  case OpCmpI:
    return regionOfComparison(a, op);
  case OpAndI: {
    Region x = regionOf(a, operandOf(op, 0)), y = regionOf(a, operandOf(op, 1));
    Builder b = builderBefore(op);
    x.condition = buildBoth(&b, x.condition, y.condition);
    x.isExact &= y.isExact;
    return addBounds(a->arena, &x.bounds, y.bounds) &&
                   addBounds(a->arena, &x.provisos, y.provisos)
               ? x
               : (Region){0};
  }
  default: {
    if (!isShapeOp(opKind(op)) || !followAxes(op, to))
      return (Region){0};
    Region x = regionOf(a, operandOf(op, 0));
    x.bounds = moveBounds(a->arena, x.bounds, to);
    x.provisos = moveBounds(a->arena, x.provisos, to);
    return x;
  }
  }
}

Region regionOf(Affinity *affinity, MlirValue mask) {
  if (!mask.ptr)
    return (Region){.isExact = true};
  Entry *entry = entryFor(affinity, mask);
  if (!entry->hasRegion)
    entry->region = inferRegion(affinity, mask);
  entry->hasRegion = true;
  return entry->region;
}
