// Contiguity.c: when the lanes of an access are one plain vector.
//
// An index *counts* if it is an arange, plus or times what the lanes share.
// Between neighbours it then grows by one, unless something wraps, such as a
// 32-bit sum or a `%`, or a factor is not 1. Each such op is tested at the
// first and the last lane, as the program runs. So offsets from raw pointers
// need no guards or hints, and are exact.

#include "Emitter.h"

#include <limits.h>

// A run of lanes. With a null count it is only asked what may be.
typedef struct {
  Scope *scope;
  MlirValue count;
  MlirValue holds; // What must be true; null for nothing.
  int budget;      // Of ops to visit, as a choice has two sides.
  int guesses;     // How many run-time strides or factors must be 1.
} Run;

enum { MostVisits = 256 };

static void require(Run *run, MlirValue condition) {
  run->holds = buildBoth(&run->scope->b, run->holds, condition);
}

static Place firstLane(const Place *place) {
  return laneAt(place, place->at[place->lane]);
}

static Place lastLane(Run *run, const Place *place) {
  Builder *b = &run->scope->b;
  return laneAt(place, buildBinary(b, OpAddI, place->at[place->lane],
                                   buildBinaryInt(b, OpSubI, run->count, 1)));
}

// Requires that the value, read as signed or not, grows by count - 1 in all. As
// that is odd, no factor but 1 gives it, even modulo a power of two.
static void requireSpan(Run *run, MlirValue value, const Place *place,
                        bool isSigned) {
  if (!run->count.ptr)
    return;
  Builder *b = &run->scope->b;
  Place first = firstLane(place), last = lastLane(run, place);
  MlirValue x = buildResize(b, evaluate(run->scope, value, &first), 64,
                            isSigned),
            y = buildResize(b, evaluate(run->scope, value, &last), 64,
                            isSigned);
  require(run, buildCompare(b, CmpEq, buildBinary(b, OpSubI, y, x),
                            buildBinaryInt(b, OpSubI, run->count, 1)));
  require(run, buildCompare(b, isSigned ? CmpSle : CmpUle, x, y));
}

// The operand that differs between the lanes, if only one does; else -1.
static int varyingOperand(const Emitter *e, MlirOperation op,
                          const Place *place) {
  bool isLeft = !isUniformAt(e, operandOf(op, 0), place),
       isRight = !isUniformAt(e, operandOf(op, 1), place);
  return isLeft == isRight ? -1 : isRight;
}

// Whether the value counts, modulo its width.
static bool counts(Run *run, MlirValue value, const Place *place) {
  Emitter *e = run->scope->e;
  MlirOperation op = inlinedOp(e, value);
  OpKind kind = opKind(op);
  if (!op.ptr || isUniformAt(e, value, place) || run->budget-- <= 0)
    return false;
  if (kind == OpArange)
    return true;
  if (isShapeOp(kind) || hasTrait(kind, TraitResizes)) {
    Place from = operandPlace(&run->scope->b, op, place);
    if (kind == OpExtSI || kind == OpExtUI)
      requireSpan(run, operandOf(op, 0), place, kind == OpExtSI);
    return counts(run, operandOf(op, 0), &from);
  }
  if (kind == OpSelect)
    return isUniformAt(e, operandOf(op, 0), place) &&
           counts(run, operandOf(op, 1), place) &&
           counts(run, operandOf(op, 2), place);
  bool isSum = kind == OpAddI || kind == OpSubI;
  if (!isSum && kind != OpMulI && kind != OpRemSI && kind != OpRemUI &&
      kind != OpMinSI && kind != OpMaxSI)
    return false;
  int varying = varyingOperand(e, op, place);
  int64_t factor;
  if (varying < 0 || (varying && !hasTrait(kind, TraitCommutes)) ||
      (kind == OpMulI && constantInt(operandOf(op, !varying), &factor)))
    return false;
  run->guesses += kind == OpMulI;
  if (!isSum)
    requireSpan(run, value, place, kind != OpRemUI);
  if (!isSum && kind != OpMulI)
    requireSpan(run, operandOf(op, varying), place, kind != OpRemUI);
  return counts(run, operandOf(op, varying), place);
}

static bool isContiguous(Run *run, const Access *access, const Place *place) {
  Emitter *e = run->scope->e;
  int moving = -1;
  for (int axis = 0; axis < access->rank; axis++) {
    MlirValue index = access->index[axis];
    bool steps = access->step[axis] == place->lane;
    if (!steps && isUniformAt(e, index, place))
      continue;
    if (moving >= 0 ||
        !(steps ? isUniformAt(e, index, place) : counts(run, index, place)))
      return false;
    if (!steps && elementBits(typeOf(index)) < 64)
      requireSpan(run, index, place, true);
    moving = axis;
  }
  if (moving < 0 || isPointer(typeOf(access->memory)))
    return moving >= 0;
  MlirValue stride =
      *axisField(fieldsOf(e, access->memory), moving, AxisStride);
  int64_t bytes = elementBytes(access->type), fixed;
  if (constantInt(stride, &fixed))
    return fixed == bytes;
  run->guesses++;
  Builder *b = &run->scope->b;
  if (run->count.ptr)
    require(run, buildCompare(b, CmpEq, stride, buildI64(b, bytes)));
  return !isViewParameter(rootMemory(access->memory));
}

bool mayBeContiguous(Scope *scope, const Access *access, const Place *place) {
  return place->lane >= 0 &&
         isContiguous(&(Run){scope, .budget = MostVisits}, access, place);
}

MlirValue emitIsContiguous(Scope *scope, const Access *access,
                           const Place *place, MlirValue count) {
  Run run = {scope, count, .budget = MostVisits};
  isContiguous(&run, access, place);
  return run.holds;
}

int contiguousAxis(Emitter *e, const Access *access) {
  Shape shape = shapeOf(access->type);
  Scope scope = scalarScope(e, e->b);
  Place place = {shape.rank};
  for (int axis = 0; axis < shape.rank; axis++)
    place.at[axis] = buildI64(&e->b, 0);
  int best = innerAxis(shape), fewest = INT_MAX;
  for (place.lane = shape.rank - 1; place.lane >= 0; place.lane--) {
    Run run = {&scope, .budget = MostVisits};
    if (shape.dim[place.lane] != 1 && isContiguous(&run, access, &place) &&
        run.guesses < fewest) {
      best = place.lane;
      fewest = run.guesses;
    }
  }
  return best;
}

//===--- Masks ------------------------------------------------------------===//

// Whether it bounds a value that counts.
static bool isBound(Run *run, MlirOperation op, const Place *place) {
  int64_t predicate = getIntAttr(op, "predicate", CmpEq);
  if (opKind(op) != OpCmpI || predicate < CmpSlt)
    return false;
  int varying = varyingOperand(run->scope->e, op, place);
  if (varying < 0 || !counts(&(Run){run->scope, .budget = MostVisits},
                             operandOf(op, varying), place))
    return false;
  run->budget = MostVisits;
  requireSpan(run, operandOf(op, varying), place, predicate < CmpUlt);
  return counts(run, operandOf(op, varying), place);
}

// Splits a mask into its terms. With a count, it requires the regular ones to
// hold at both ends. With none, it gathers the others in `holds`.
static void splitMask(Run *run, MlirValue mask, const Place *place, int depth) {
  enum { MostDepth = 8 };
  Scope *scope = run->scope;
  MlirOperation op = inlinedOp(scope->e, mask);
  bool isUniform = isUniformAt(scope->e, mask, place);
  if (!isUniform && isShapeOp(opKind(op))) {
    Place from = operandPlace(&scope->b, op, place);
    splitMask(run, operandOf(op, 0), &from, depth);
  } else if (!isUniform && opKind(op) == OpAndI && depth < MostDepth) {
    splitMask(run, operandOf(op, 0), place, depth + 1);
    splitMask(run, operandOf(op, 1), place, depth + 1);
  } else if (!isUniform && !(op.ptr && isBound(run, op, place))) {
    if (!run->count.ptr)
      require(run, evaluateLanes(scope, mask, place));
  } else if (run->count.ptr) {
    Place first = place->lane < 0 ? *place : firstLane(place);
    Place last = isUniform ? first : lastLane(run, place);
    require(run, evaluate(scope, mask, &first));
    require(run, evaluate(scope, mask, &last));
  }
}

MlirValue emitIsWhole(Scope *scope, const Access *access, const Place *place,
                      MlirValue count) {
  Run run = {scope, count, emitIsContiguous(scope, access, place, count)};
  Place first = firstLane(place), last = lastLane(&run, place);
  require(&run, locateInView(scope, access, &first).isInside);
  require(&run, locateInView(scope, access, &last).isInside);
  if (access->mask.ptr)
    splitMask(&run, access->mask, place, 0);
  return run.holds;
}

MlirValue emitIrregularMask(Scope *scope, MlirValue mask, const Place *place) {
  Run run = {scope};
  if (mask.ptr)
    splitMask(&run, mask, place, 0);
  return run.holds;
}
