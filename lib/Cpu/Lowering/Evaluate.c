// Evaluate.c: computes the elements of a tile at a place, through all the
// inlined ops that they come from.

#include "Emitter.h"

bool samePlace(const Place *a, const Place *b) {
  for (int axis = 0; axis < a->rank; axis++)
    if (!sameValue(a->at[axis], b->at[axis]) &&
        !(isZero(a->at[axis]) && isZero(b->at[axis])))
      return false;
  return a->lane == b->lane;
}

bool isUniformAt(const Emitter *e, MlirValue value, const Place *place) {
  return place->lane < 0 || !isTile(typeOf(value)) ||
         !(tileOf(e, value)->varies >> place->lane & 1);
}

MlirOperation inlinedOp(const Emitter *e, MlirValue value) {
  return isTile(typeOf(value)) && !tileOf(e, value)->buffer.base.ptr
             ? definingOp(value)
             : NO_OP;
}

Place operandPlace(Builder *b, MlirOperation op, const Place *place) {
  if (!isShapeOp(opKind(op)))
    return *place;
  int axes[MaxRank];
  traceAxes(op, axes);
  Place from = {valueShape(operandOf(op, 0)).rank, -1};
  for (int axis = 0; axis < from.rank; axis++) {
    from.at[axis] = axes[axis] < 0 ? buildI64(b, 0) : place->at[axes[axis]];
    if (axes[axis] >= 0 && axes[axis] == place->lane)
      from.lane = axis;
  }
  return from;
}

Place laneAt(const Place *place, MlirValue coordinate) {
  Place one = *place;
  if (place->lane >= 0)
    one.at[place->lane] = coordinate;
  one.lane = -1;
  return one;
}

Place rowPlace(Scope *scope, const Place *place) {
  Place first = laneAt(place, scope->rowStart);
  // The zeros that stand for axes of size 1 were made in the loop.
  for (int axis = 0; axis < first.rank; axis++)
    if (isZero(first.at[axis]))
      first.at[axis] = buildI64(&scope->row->b, 0);
  return first;
}

MlirValue emitCoordinates(Scope *scope, const Place *place, int axis) {
  if (axis != place->lane)
    return place->at[axis];
  Builder *b = &scope->b;
  MlirValue first = buildSpread(b, place->at[axis], scope->lanes);
  return buildBinary(b, OpAddI, first, buildLaneNumbers(b, typeOf(first)));
}

// The sum is made in the tile's own width, which may have more lanes.
static MlirValue emitArange(Scope *scope, MlirValue tile, const Place *place) {
  Place narrow = *place;
  narrow.at[0] =
      buildResize(&scope->b, place->at[0], elementBits(typeOf(tile)), false);
  return emitCoordinates(scope, &narrow, 0);
}

static MlirValue buildIsBelow(Builder *b, MlirValue x, int64_t limit) {
  return buildCompare(b, CmpUlt, x, buildInt(b, typeOf(x), limit));
}

static MlirValue emitTileGather(Scope *scope, MlirOperation op,
                                const Place *place) {
  Builder *b = &scope->b;
  MlirValue source = operandOf(op, 0);
  int axis = getIntAttr(op, "axis", 0);
  MlirValue index =
      buildResize(b, evaluate(scope, operandOf(op, 1), place), 64, true);
  MlirValue isInside = buildIsBelow(b, index, valueShape(source).dim[axis]);
  MlirValue picked = pickFromBuffer(
      scope, &tileOf(scope->e, source)->buffer, place, axis,
      buildSelect(b, isInside, index, buildZero(b, typeOf(index))));
  return buildSelect(b, isInside, picked, buildZero(b, typeOf(picked)));
}

static MlirValue emitSwap(Scope *scope, MlirOperation op, const Place *place) {
  Builder *b = &scope->b;
  MlirValue source = operandOf(op, 0);
  const Buffer *buffer = &tileOf(scope->e, source)->buffer;
  int axis = getIntAttr(op, "axis", 0);
  int64_t bits = getIntAttr(op, "bits", 0),
          length = valueShape(source).dim[axis];
  // Vectors start at multiples of their length, so whole ones trade places.
  if (axis == place->lane && axis == buffer->inner && scope->isAligned &&
      length % maxInt(scope->lanes, ceilPowerOfTwo(bits + 1)) == 0) {
    Place partner = *place;
    partner.at[axis] =
        buildBinaryInt(b, OpXorI, place->at[axis], bits & -scope->lanes);
    MlirValue vector = readBuffer(scope, buffer, &partner);
    int64_t *picks = ARENA_ARRAY(scope->e->arena, int64_t, scope->lanes);
    for (int i = 0; i < scope->lanes; i++)
      picks[i] = (i ^ bits) % scope->lanes;
    return buildPicks(b, vector, vector, picks, scope->lanes);
  }
  MlirValue own = emitCoordinates(scope, place, axis);
  MlirValue partner = buildBinaryInt(b, OpXorI, own, bits);
  return pickFromBuffer(
      scope, buffer, place, axis,
      buildSelect(b, buildIsBelow(b, partner, length), partner, own));
}

// The coordinate along an axis of a reshape's source, whose steps are of `unit`
// elements. Terms that cannot change it are left out.
static MlirValue buildRegrouped(Builder *b, Shape shape, const Place *place,
                                int64_t unit, int64_t length) {
  MlirValue steps = buildI64(b, 0), rest = steps;
  int64_t span = 1, reach = 0, restReach = 0;
  for (int axis = shape.rank - 1; axis >= 0; span *= shape.dim[axis--]) {
    if (span % (unit * length) == 0)
      break;
    MlirValue *sum = span % unit ? &rest : &steps;
    *sum = buildBinary(b, OpAddI, *sum,
                       buildBinaryInt(b, OpMulI, place->at[axis],
                                      span % unit ? span : span / unit));
    reach += (shape.dim[axis] - 1) * span;
    restReach += span % unit ? (shape.dim[axis] - 1) * span : 0;
  }
  if (restReach >= unit)
    steps =
        buildBinary(b, OpAddI, steps, buildBinaryInt(b, OpDivUI, rest, unit));
  return reach < unit * length ? steps
                               : buildBinaryInt(b, OpRemUI, steps, length);
}

// So many lanes of a regrouping, from lane `first`. Each part lies in one row
// of the source, since the lanes start at a multiple of their number.
static MlirValue emitParts(Scope *scope, MlirOperation op, const Place *place,
                           int first, int lanes) {
  Builder *b = &scope->b;
  MlirValue source = operandOf(op, 0);
  Shape shape = valueShape(source);
  if (lanes > shape.dim[shape.rank - 1]) {
    MlirValue low = emitParts(scope, op, place, first, lanes / 2),
              high = emitParts(scope, op, place, first + lanes / 2, lanes / 2);
    int64_t *picks = ARENA_ARRAY(scope->e->arena, int64_t, lanes);
    for (int i = 0; i < lanes; i++)
      picks[i] = i;
    return buildPicks(b, low, high, picks, lanes);
  }
  Place at = *place, from = {shape.rank, place->lane < 0 ? -1 : shape.rank - 1};
  at.at[at.rank - 1] = buildBinaryInt(b, OpAddI, at.at[at.rank - 1], first);
  int64_t unit = 1;
  for (int axis = shape.rank - 1; axis >= 0; unit *= shape.dim[axis--])
    from.at[axis] =
        buildRegrouped(b, valueShape(resultOf(op)), &at, unit, shape.dim[axis]);
  Scope part = scalarScope(scope->e, *b);
  part.lanes = place->lane < 0 ? 1 : lanes;
  if (scope->active.ptr && place->lane >= 0)
    part.active = buildLaneRange(b, scope->active, first, lanes);
  return evaluateLanes(&part, source, &from);
}

static MlirValue compute(Scope *scope, MlirValue value, const Place *place) {
  Emitter *e = scope->e;
  if (isTile(typeOf(value)) && !inlinedOp(e, value).ptr)
    return readBuffer(scope, &tileOf(e, value)->buffer, place);
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  if (isRegrouping(op))
    return emitParts(scope, op, place, 0, place->lane < 0 ? 1 : scope->lanes);
  if (hasTrait(kind, TraitCopiesElements)) {
    Place from = operandPlace(&scope->b, op, place);
    return evaluate(scope, operandOf(op, 0), &from);
  }
  if (kind == OpArange)
    return emitArange(scope, value, place);
  if (kind == OpGather)
    return emitTileGather(scope, op, place);
  if (kind == OpSwap)
    return emitSwap(scope, op, place);
  if (kind == OpLoad) {
    Access access = accessOf(op);
    return emitLoad(scope, &access, place);
  }
  Values operands = operandsOf(e->arena, op);
  FOR_EACH (operand, operands)
    *operand = evaluate(scope, *operand, place);
  return emitElementwise(e, &scope->b, value, operands);
}

typedef struct Known {
  struct Known *next;
  Place place;
  MlirValue lanes;
} Known;

MlirValue evaluate(Scope *scope, MlirValue value, const Place *place) {
  Emitter *e = scope->e;
  if (mapGet(&e->fields, value.ptr))
    return scalarOf(e, value);
  if (scope->row && isUniformAt(e, value, place)) {
    Place first = rowPlace(scope, place);
    return evaluate(scope->row, value, &first);
  }
  Known *earlier = mapGet(&scope->values, value.ptr);
  for (const Known *known = earlier; known; known = known->next)
    if (samePlace(&known->place, place))
      return known->lanes;
  Known *added = ARENA_NEW(e->arena, Known);
  *added = (Known){earlier, *place, compute(scope, value, place)};
  mapSet(&scope->values, value.ptr, added);
  return added->lanes;
}
