// Zeros.c: how far along an axis a tile can hold anything but zeros.
//
//   sum(x[k : k + 1024] * w[k : k + 1024])      has min(K - k, 1024) terms
//
// A load gives zeros past its view's edge or its mask, and so does most that is
// made from such loads. A sum stops there, so a tile that is sized for a GPU
// costs a short row only that row's length.

#include "Edges.h"

#include "tilec/Support/Bits.h"

enum { MostSteps = 200 }; // Through ops, for one sum.

typedef struct {
  Builder b;
  int steps;
} Finder;

// A null count is unknown, and stands for the whole axis.
static MlirValue buildLesser(Builder *b, MlirValue x, MlirValue y) {
  return x.ptr && y.ptr ? buildBinary(b, OpMinSI, x, y) : x.ptr ? x : y;
}

static MlirValue buildGreater(Builder *b, MlirValue x, MlirValue y) {
  return x.ptr && y.ptr ? buildBinary(b, OpMaxSI, x, y) : NO_VALUE;
}

// The axis of a shape op's source that becomes this one of its result, or -1.
static int sourceAxis(MlirOperation op, int axis) {
  int axes[MaxRank], rank = valueShape(operandOf(op, 0)).rank;
  if (isRegrouping(op))
    return -1;
  traceAxes(op, axes);
  for (int i = 0; i < rank; i++)
    if (axes[i] == axis)
      return i;
  return -1;
}

//===--- Masks ------------------------------------------------------------===//

// The integers `first + step * place`, whatever the other coordinates are.
typedef struct {
  MlirValue first; // Null if the tile is no such thing.
  int64_t step;
} Ramp;

static Ramp findRamp(Finder *f, MlirValue tile, int axis) {
  enum { MostStep = 1 << 20 };
  MlirOperation op = definingOp(tile);
  OpKind kind = f->steps++ < MostSteps ? opKind(op) : OpOther;
  int64_t factor;
  if (kind == OpSplat)
    return (Ramp){operandOf(op, 0), 0};
  if (kind == OpArange && !axis)
    return (Ramp){buildZero(&f->b, elementType(typeOf(tile))), 1};
  if (isShapeOp(kind) && !isRegrouping(op))
    return findRamp(f, operandOf(op, 0), axis < 0 ? -1 : sourceAxis(op, axis));
  if (kind != OpAddI && kind != OpMulI)
    return (Ramp){0};
  Ramp x = findRamp(f, operandOf(op, 0), axis),
       y = findRamp(f, operandOf(op, 1), axis);
  if (!x.first.ptr || !y.first.ptr || maxInt(x.step, y.step) > MostStep)
    return (Ramp){0};
  if (kind == OpAddI)
    return (Ramp){buildBinary(&f->b, kind, x.first, y.first), x.step + y.step};
  return constantInt(operandOf(op, 1), &factor) && factor > 0 &&
                 factor <= MostStep
             ? (Ramp){buildBinary(&f->b, kind, x.first, y.first),
                      x.step * factor}
             : (Ramp){0};
}

// How many of the ramp's first places are below the limit; all, if it wraps.
static MlirValue buildCountBelow(Builder *b, Ramp ramp, MlirValue limit,
                                 int64_t length) {
  int64_t most = INT64_MAX >> (64 - elementBits(typeOf(ramp.first)));
  if (ramp.step > most / length)
    return NO_VALUE;
  MlirValue first = buildResize(b, ramp.first, 64, true);
  limit = buildBinary(b, OpMaxSI, buildResize(b, limit, 64, true), first);
  MlirValue span = buildBinaryInt(
      b, OpMinUI, buildBinary(b, OpSubI, limit, first), ramp.step * length);
  return buildSelect(
      b, buildCompare(b, CmpSgt, first, buildI64(b, most - ramp.step * length)),
      buildI64(b, length),
      buildBinaryInt(b, OpDivUI, buildBinaryInt(b, OpAddI, span, ramp.step - 1),
                     ramp.step));
}

static MlirValue countOfComparison(Finder *f, MlirOperation op, int axis) {
  if (getIntAttr(op, "predicate", -1) != CmpSlt)
    return NO_VALUE;
  Ramp places = findRamp(f, operandOf(op, 0), axis),
       limit = findRamp(f, operandOf(op, 1), axis);
  return places.first.ptr && places.step && limit.first.ptr && !limit.step
             ? buildCountBelow(&f->b, places, limit.first,
                               valueShape(resultOf(op)).dim[axis])
             : NO_VALUE;
}

//===--- Tiles ------------------------------------------------------------===//

static MlirValue countOf(Finder *f, MlirValue tile, int axis);

static MlirValue countOfLoad(Finder *f, MlirOperation load, int axis) {
  Access access = accessOf(load);
  if (access.other.ptr && !isZero(access.other))
    return NO_VALUE;
  MlirValue count = countOf(f, access.mask, axis);
  Edge edge = edgeOfAccess(&access, axis);
  if (!edge.view.ptr)
    return count;
  MlirValue size =
      buildValue(&f->b, OpDim, intType(f->b.context, 64), VALUES(edge.view));
  setIntAttr(definingOp(size), "axis", edge.axis);
  Ramp places = {buildResize(&f->b, edge.index, 64, true), 1};
  return buildLesser(
      &f->b, count,
      buildCountBelow(&f->b, places, size, shapeOf(access.type).dim[axis]));
}

static MlirValue countOfShaped(Finder *f, MlirOperation op, int axis) {
  MlirValue source = operandOf(op, 0);
  if (!isRegrouping(op))
    return countOf(f, source, sourceAxis(op, axis));
  Regrouping group = regroupingOf(op, axis);
  MlirValue count = countOf(f, source, group.sourceAxis);
  if (!count.ptr)
    return count;
  count = buildBinaryInt(&f->b, OpMulI, count, group.sourceUnit);
  return buildBinaryInt(&f->b, OpDivUI,
                        buildBinaryInt(&f->b, OpAddI, count, group.unit - 1),
                        group.unit);
}

// Zero times an infinity is not zero.
static bool isFinite(MlirValue tile) {
  MlirOperation op = definingOp(tile);
  if (isShapeOp(opKind(op)))
    return isFinite(operandOf(op, 0));
  return isInteger(typeOf(tile)) ||
         (opKind(op) == OpCast && isInteger(typeOf(operandOf(op, 0))) &&
          elementBits(typeOf(tile)) >= 32);
}

static MlirValue countOfProduct(Finder *f, MlirOperation op, int axis) {
  MlirValue counts[2];
  for (int i = 0; i < 2; i++)
    counts[i] = countOf(f, operandOf(op, i), axis);
  MlirValue count = buildGreater(&f->b, counts[0], counts[1]);
  for (int i = 0; i < 2; i++)
    if (isFinite(operandOf(op, !i)))
      count = buildLesser(&f->b, count, counts[i]);
  return count;
}

static MlirValue countOf(Finder *f, MlirValue tile, int axis) {
  MlirOperation op = tile.ptr && axis >= 0 ? definingOp(tile) : NO_OP;
  if (!op.ptr || !isTile(typeOf(tile)) ||
      valueShape(tile).dim[axis] == DYNAMIC_SIZE || f->steps++ > MostSteps)
    return NO_VALUE;
  Builder *b = &f->b;
  OpKind kind = opKind(op);
  if (isZero(tile))
    return buildI64(b, 0);
  if (isShapeOp(kind))
    return countOfShaped(f, op, axis);
  switch (kind) {
  case OpLoad:
    return countOfLoad(f, op, axis);
  case OpCmpI:
    return countOfComparison(f, op, axis);
  case OpCast:
  case OpExtF:
  case OpExtSI:
  case OpExtUI:
  case OpShlI:
  case OpShrUI:
    return countOf(f, operandOf(op, 0), axis);
  case OpBitcast: // A float's zero may have a sign.
    return isFloat(typeOf(tile)) && isInteger(typeOf(operandOf(op, 0)))
               ? countOf(f, operandOf(op, 0), axis)
               : NO_VALUE;
  case OpAndI:
  case OpMulI:
  case OpMulF:
    return countOfProduct(f, op, axis);
  case OpAddI:
  case OpAddF:
  case OpSubF:
    return buildGreater(b, countOf(f, operandOf(op, 0), axis),
                        countOf(f, operandOf(op, 1), axis));
  case OpFma:
    return buildGreater(b, countOfProduct(f, op, axis),
                        countOf(f, operandOf(op, 2), axis));
  case OpSelect:
    return buildGreater(b, countOf(f, operandOf(op, 0), axis),
                        countOf(f, operandOf(op, 2), axis));
  default:
    return isSum(op) ? countOf(f, operandOf(op, 0),
                               axis + (axis >= getIntAttr(op, "axis", 0)))
                     : NO_VALUE;
  }
}

MlirValue buildTermCount(MlirOperation sum) {
  return countOf(&(Finder){builderBefore(sum)}, operandOf(sum, 0),
                 getIntAttr(sum, "axis", 0));
}
