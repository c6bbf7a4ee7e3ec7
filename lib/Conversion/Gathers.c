// Gathers.c: the addresses of gathered rows that a loop copies.
//
//   for r, c:
//     copy x[rows + r, c : c + 64]
//
// A thread copies several vectors, and working out each address afresh would
// take longer than the MMAs that use them. But where every index is a fixed
// tile plus a scalar, so is the address. The fixed part of each is worked out
// before the loop, and an iteration adds one offset to them all.

#include "Walk.h"

#include "tilec/Analysis/Facts.h"

typedef struct {
  Lowering *l;
  Facts facts;
  MlirOperation loop; // In the source while it is chosen, and then as lowered.
  Map scalars;        // The lowered terms that the loop changes.
  Builder before;
} Gather;

// What the loop adds to an index's fixed part, at least and at most.
typedef struct {
  int64_t low, high;
} Shift;

// False unless the index is a sum of scalars, and of tiles from outside the
// loop.
static bool findShift(Gather *g, MlirValue index, bool isNegated,
                      Shift *shift) {
  MlirOperation op = definingOp(index);
  OpKind kind = opKind(op);
  if (!isDefinedWithin(index, g->loop))
    return true;
  if (kind == OpAddI || kind == OpSubI)
    return findShift(g, operandOf(op, 0), isNegated, shift) &&
           findShift(g, operandOf(op, 1), isNegated != (kind == OpSubI), shift);
  if (isShapeOp(kind) || kind == OpSplat)
    return findShift(g, operandOf(op, 0), isNegated, shift);
  Fact fact = factOf(&g->facts, index);
  if (isTile(typeOf(index)) || !fits32(fact))
    return false;
  MlirValue scalar = loweredScalar(g->l, index);
  mapValue(&g->scalars, scalar, scalar);
  shift->low += isNegated ? -fact.high : fact.low;
  shift->high += isNegated ? -fact.low : fact.high;
  return true;
}

// The parts of an index are widened one by one. With the shift in this range,
// their sum differs from the 32-bit one only outside a small view.
static bool onlyShifts(Gather *g, const Access *access, MlirOperation loop) {
  g->loop = loop;
  g->scalars = (Map){g->l->arena};
  for (int axis = 0; axis < access->rank; axis++) {
    Shift shift = {0};
    if (elementBits(typeOf(access->index[axis])) < 32 ||
        !findShift(g, access->index[axis], false, &shift) ||
        shift.low < -SMALL_LIMIT || shift.high > INT32_MAX)
      return false;
  }
  return true;
}

// Takes the outermost loop that only shifts the indices, if there is any.
static bool chooseLoop(Gather *g, MlirOperation copy) {
  Access access = accessOf(copy);
  MlirOperation found = NO_OP;
  for (MlirOperation loop = enclosingOp(copy, OpFor);
       loop.ptr && onlyShifts(g, &access, loop);
       loop = enclosingOp(loop, OpFor))
    found = loop;
  if (!found.ptr || !onlyShifts(g, &access, found))
    return false;
  MlirValue counter =
      loweredScalar(g->l, mlirBlockGetArgument(blockOf(found, 0), 0));
  g->loop = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(counter));
  g->before = builderBefore(g->loop);
  return !isDefinedWithin(g->l->thread, g->loop);
}

typedef struct {
  MlirValue fixed, moving;
} Parts;

static Parts splitIndex(Gather *g, MlirValue index) {
  MlirOperation op = definingOp(index);
  OpKind kind = opKind(op);
  MlirValue zero = buildZero(&g->before, typeOf(index));
  if (!isDefinedWithin(index, g->loop))
    return (Parts){index, zero};
  if (mapGet(&g->scalars, index.ptr) || (kind != OpAddI && kind != OpSubI))
    return (Parts){zero, index};
  Parts x = splitIndex(g, operandOf(op, 0)),
        y = splitIndex(g, operandOf(op, 1));
  return (Parts){buildBinary(&g->before, kind, x.fixed, y.fixed),
                 buildBinary(&g->l->b, kind, x.moving, y.moving)};
}

static Parts partsOfIndex(Gather *g, const Walk *walk, int axis, int reg) {
  Lowering *l = g->l;
  MlirType type = typeOf(walk->access.index[axis]);
  Parts parts = splitIndex(
      g, lowered(l, walk->access.index[axis]).at[isTile(type) ? reg : 0]);
  int step = (int)walk->access.step[axis];
  if (step < 0)
    return parts;
  const Layout *layout = &walk->layout;
  Builder inside = l->b;
  l->b = g->before;
  MlirValue place = buildBinaryInt(
      &l->b, OpAddI, threadCoordinate(l, layout, walk->thread, step),
      coordinate(layout->shape, registerElement(layout, reg), step));
  parts.fixed =
      buildBinary(&l->b, OpAddI, parts.fixed,
                  buildResize(&l->b, place, elementBits(type), false));
  l->b = inside;
  return parts;
}

static MlirValue buildStep(Builder *b, MlirValue address, MlirValue index,
                           MlirValue stride) {
  return buildBinary(
      b, OpAddI, address,
      buildBinary(b, OpMulI, buildResize(b, index, 64, true), stride));
}

static Location locateVector(Gather *g, const Walk *walk, int reg) {
  const Access *access = &walk->access;
  Builder *before = &g->before, *b = &g->l->b;
  Values view = lowered(g->l, access->memory);
  MlirValue start = view.at[0], offset = buildI64(b, 0);
  MlirValue staysInside = NO_VALUE, isInside = NO_VALUE;
  for (int axis = 0; axis < access->rank; axis++) {
    Parts parts = partsOfIndex(g, walk, axis, reg);
    MlirValue stride =
        buildBinaryInt(before, OpMulI, *viewField(view, axis, FieldStride),
                       elementBytes(access->type));
    start = buildStep(before, start, parts.fixed, stride);
    if (isZero(parts.moving)) {
      staysInside = buildBoth(before, staysInside,
                              buildIsInside(before, view, axis, parts.fixed));
      continue;
    }
    offset = buildStep(b, offset, parts.moving, stride);
    isInside = buildBoth(
        b, isInside,
        buildIsInside(b, view, axis,
                      buildBinary(b, OpAddI, parts.fixed, parts.moving)));
  }
  isInside = buildBoth(b, isInside, staysInside);
  if (access->mask.ptr)
    isInside = buildBoth(b, isInside, lowered(g->l, access->mask).at[reg]);
  return (Location){buildBinary(b, OpAddI, start, offset), 0, isInside};
}

const Location *locateGather(Lowering *l, const Walk *walk,
                             MlirOperation copy) {
  if (l->role != RoleProducer || isBlockAccess(&walk->access) ||
      !isViewParameter(walk->access.memory) || !hasAttr(l->kernel, AttrSmall))
    return NULL;
  Gather g = {l, analyzeFacts(l->arena, l->kernel)};
  if (!chooseLoop(&g, copy))
    return NULL;
  int count = registerCount(&walk->layout);
  Location *locations = ARENA_ARRAY(l->arena, Location, count);
  for (int reg = 0; reg < count; reg++)
    if (!(reg & walk->vectorMask))
      locations[reg] = locateVector(&g, walk, reg);
  return locations;
}
