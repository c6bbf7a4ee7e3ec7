// Ranges.c: see Ranges.h.
//
// Sums and products are bounded as if they never wrapped, since their low bits
// are right either way. Any other op needs its operands to fit their type.
#include "tilec/Analysis/Ranges.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

// A longer formula would slow the launch.
enum { UsualNodes = 160 };
// For a tile whose elements a transpose or a reshape has moved.
static const unsigned LostAxes = ~0u;

// A bit for each axis of the access along which the tile is longer than 1.
static unsigned axesOf(MlirValue value) {
  Shape shape = valueShape(value);
  unsigned axes = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    axes |= (unsigned)(shape.dim[axis] != 1) << axis;
  return axes;
}

// The same for an op's operand, given them for its result.
static unsigned operandAxes(MlirOperation op, int place, unsigned axes) {
  Shape from = valueShape(operandOf(op, place)), to = valueShape(resultOf(op));
  if (!withoutUnitAxes(from).rank)
    return 0;
  if (opKind(op) == OpBroadcast && axes != LostAxes) {
    unsigned kept = 0;
    for (int axis = 0; axis < to.rank; axis++)
      if (to.dim[axis] != 1) {
        kept |= from.dim[axis] != 1 ? lowestBit(axes) : 0;
        axes &= axes - 1;
      }
    return kept;
  }
  bool keepsPlaces =
      sameShape(withoutUnitAxes(from), withoutUnitAxes(to)) &&
      (opKind(op) != OpTranspose || withoutUnitAxes(to).rank == 1);
  return keepsPlaces ? axes : LostAxes;
}

static bool movesElements(OpKind kind) {
  return kind == OpSplat || isShapeOp(kind);
}

static void addLimit(Ranges *r, Limit limit) {
  for (MlirOperation op; movesElements(opKind(op = definingOp(limit.value))) ||
                         opKind(op) == OpExtSI;) {
    limit.axes = operandAxes(op, 0, limit.axes);
    limit.value = operandOf(op, 0);
  }
  limit.limit = withoutSplat(limit.limit);
  if (limit.axes != LostAxes && !isTile(typeOf(limit.limit)))
    VEC_PUSH(r->known.arena, r->limits, limit);
}

static void addLimits(Ranges *r, Map *visited, MlirValue mask, unsigned axes) {
  MlirOperation op = definingOp(mask);
  OpKind kind = opKind(op);
  if (kind == OpAndI && !mapGet(visited, mask.ptr)) {
    mapValue(visited, mask, mask);
    for (int i = 0; i < 2; i++)
      addLimits(r, visited, operandOf(op, i), axes);
  } else if (movesElements(kind)) {
    addLimits(r, visited, operandOf(op, 0), operandAxes(op, 0, axes));
  } else if (kind == OpCmpI) {
    IntPredicate predicate = getIntAttr(op, "predicate", 0);
    bool isLess = predicate == CmpSlt || predicate == CmpSle;
    for (int i = 0; i < 2 && predicate >= CmpSlt && predicate < CmpUlt; i++)
      addLimit(r,
               (Limit){operandOf(op, i), operandOf(op, !i), axes, isLess == !i,
                       predicate == CmpSlt || predicate == CmpSgt});
  }
}

Ranges rangesUnder(Arena *arena, MlirOperation kernel, MlirValue mask) {
  Ranges r = {kernel, launchNumber(kernel, 1),
              .formals = interfaceOf(arena, kernel).formals, .known = {arena},
              .maxNodes = UsualNodes};
  if (mask.ptr)
    addLimits(&r, &(Map){arena}, mask, axesOf(mask));
  return r;
}

//===--- Arithmetic on ranges ---------------------------------------------===//

static HostRange exactly(Formula value) { return (HostRange){value, value}; }
static bool isExact(HostRange x) { return sameFormula(x.low, x.high); }

static Formula extreme(FormulaKind kind, Formula a, Formula b) {
  return a == b ? a : normalForm(operatorFormula(kind, a, b, NULL));
}

HostRange joinRanges(HostRange a, HostRange b) {
  return (HostRange){extreme(FormulaMin, a.low, b.low),
                     extreme(FormulaMax, a.high, b.high), a.fits && b.fits,
                     a.isNatural && b.isNatural};
}

static void require(Ranges *r, Formula condition) {
  if (condition)
    r->condition = both(r->condition, normalForm(condition));
}

static HostRange natural(Ranges *r, HostRange x) {
  if (!x.isNatural)
    require(r, atLeast(x.low, 0));
  x.isNatural = true;
  return x;
}

static HostRange fitted(Ranges *r, MlirValue value, HostRange x) {
  int bits = elementBits(typeOf(value));
  int64_t end = (int64_t)1 << minInt(bits - 1, 62);
  if (!x.fits && bits < 64)
    require(r, x.isNatural ? below(x.high, end)
                           : both(atLeast(x.low, -end), below(x.high, end)));
  x.fits = true;
  return x;
}

static HostRange product(Ranges *r, HostRange x, HostRange y) {
  int64_t factor;
  if (!x.low || !y.low)
    return (HostRange){0};
  if (isExact(x) && !isExact(y))
    return product(r, y, x);
  if (isExact(x) || (isExact(y) && formulaNumber(y.low, &factor) && factor < 0))
    return (HostRange){times(x.high, y.low), times(x.low, y.low),
                       .isNatural = x.isNatural && y.isNatural};
  natural(r, y);
  if (!isExact(y))
    x = natural(r, x);
  return (HostRange){times(x.low, y.low), times(x.high, y.high),
                     .isNatural = x.isNatural};
}

// Dividing by 0 is guarded by the front end, or else undefined.
static HostRange division(Ranges *r, MlirOperation op, HostRange x,
                          HostRange y) {
  OpKind kind = opKind(op);
  bool isQuotient = kind == OpDivSI || kind == OpDivUI;
  if (!x.low || !y.low)
    return (HostRange){0};
  if (hasTrait(kind, TraitUnsigned) || !isExact(y) ||
      !(isQuotient || isExact(x)))
    x = natural(r, x);
  x = fitted(r, operandOf(op, 0), x);
  fitted(r, operandOf(op, 1), natural(r, y));
  if (isQuotient)
    return (HostRange){formulaIs(x.low, 0) ? x.low
                                           : over(x.low, larger(y.high, 1)),
                       over(x.high, larger(y.low, 1)), true, x.isNatural};
  if (isExact(x) && isExact(y))
    return exactly(modulo(x.low, y.low));
  return (HostRange){launchNumber(op, 0), smaller(x.high, minus(y.high, 1)),
                     true};
}

//===--- Values -----------------------------------------------------------===//

static HostRange unwrappedRange(Ranges *r, MlirValue value, unsigned axes);

static HostRange fittedRange(Ranges *r, MlirValue value, unsigned axes) {
  return fitted(r, value, unwrappedRange(r, value, axes));
}

static HostRange parameterRange(Ranges *r, MlirValue value) {
  if (!hasArgumentAttr(value, AttrName))
    return (HostRange){0};
  const Formal *formal =
      formalNamed(&(Interface){.formals = r->formals}, parameterName(value));
  HostRange range = exactly(scalarFormula(value));
  range.fits = formal && isSignedElement(formal->element);
  return range;
}

// A loop's counter, or a value to which each iteration adds the same.
static HostRange loopRange(Ranges *r, MlirOperation loop, MlirValue value) {
  int number = (int)mlirBlockArgumentGetArgNumber(value);
  HostRange lower = fittedRange(r, operandOf(loop, 0), 0),
            upper = fittedRange(r, operandOf(loop, 1), 0),
            step = fittedRange(r, operandOf(loop, 2), 0);
  Formula steps = over(minus(minus(upper.high, lower.low), 1), step.low);
  if (hasAttr(loop, "unsignedCmp") || !steps)
    return (HostRange){0};
  require(r, above(step.low, 0));
  if (!number)
    return (HostRange){lower.low,
                       isExact(lower) && isExact(step)
                           ? plus(lower.low, times(steps, step.low))
                           : minus(upper.high, 1),
                       true};
  MlirOperation next = definingOp(
      operandOf(mlirBlockGetTerminator(blockOf(loop, 0)), number - 1));
  if (opKind(next) != OpAddI || !sameValue(operandOf(next, 0), value))
    return (HostRange){0};
  // This iteration's mask says nothing of what the others add.
  MlirValue addend = withoutSplat(operandOf(next, 1));
  if (isDefinedWithin(addend, loop))
    return (HostRange){0};
  HostRange added = unwrappedRange(r, addend, LostAxes);
  HostRange first = unwrappedRange(r, operandOf(loop, 2 + number), LostAxes);
  return (HostRange){plus(first.low, times(steps, smaller(added.low, 0))),
                     plus(first.high, times(steps, larger(added.high, 0)))};
}

static HostRange binaryRange(Ranges *r, MlirOperation op, unsigned axes) {
  OpKind kind = opKind(op);
  MlirValue a = operandOf(op, 0), b = operandOf(op, 1);
  HostRange x = unwrappedRange(r, a, axes), y = unwrappedRange(r, b, axes);
  int64_t constant = -1;
  if (isExact(y))
    formulaNumber(y.low, &constant);
  bool isCount = constant >= 0 && constant < elementBits(typeOf(a)) - 1;
  switch (kind) {
  case OpAddI:
    return (HostRange){plus(x.low, y.low), plus(x.high, y.high),
                       .isNatural = x.isNatural && y.isNatural};
  case OpSubI:
    return (HostRange){minus(x.low, y.high), minus(x.high, y.low)};
  case OpMulI:
    return product(r, x, y);
  case OpShlI:
    return isCount ? product(r, x,
                             exactly(launchNumber(op, (int64_t)1 << constant)))
                   : (HostRange){0};
  case OpShrSI:
  case OpShrUI:
    x = fitted(r, a, kind == OpShrUI ? natural(r, x) : x);
    return isCount ? (HostRange){shiftedRight(x.low, constant),
                                 shiftedRight(x.high, constant), true}
                   : (HostRange){0};
  case OpAndI:
    return constant >= 0
               ? fitted(r, b, (HostRange){launchNumber(op, 0), y.high})
               : (HostRange){0};
  case OpMinSI:
  case OpMaxSI: {
    FormulaKind which = kind == OpMinSI ? FormulaMin : FormulaMax;
    fitted(r, a, x);
    fitted(r, b, y);
    return (HostRange){extreme(which, x.low, y.low),
                       extreme(which, x.high, y.high), true};
  }
  default:
    return isIntDivision(kind) ? division(r, op, x, y) : (HostRange){0};
  }
}

static HostRange inferRange(Ranges *r, MlirValue value, unsigned axes) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  Formula zero = launchNumber(r->kernel, 0);
  int64_t constant;
  if (elementBits(typeOf(value)) == 1)
    return (HostRange){launchNumber(r->kernel, -1), zero, true};
  if (constantInt(value, &constant))
    return exactly(launchNumber(op, constant));
  if (!op.ptr) {
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
    return opKind(op) == OpFunc  ? parameterRange(r, value)
           : opKind(op) == OpFor ? loopRange(r, op, value)
                                 : (HostRange){0};
  }
  if (movesElements(kind))
    return unwrappedRange(r, operandOf(op, 0), operandAxes(op, 0, axes));
  switch (kind) {
  case OpProgramId:
    return (HostRange){zero, minus(gridSize(op, getIntAttr(op, "axis", 0)), 1)};
  case OpNumPrograms:
    return exactly(gridSize(op, getIntAttr(op, "axis", 0)));
  case OpDim:
    return isViewParameter(operandOf(op, 0))
               ? exactly(
                     sizeFormula(operandOf(op, 0), getIntAttr(op, "axis", 0)))
               : (HostRange){0};
  case OpArange:
    constant = valueShape(value).dim[0];
    return constant > 0 ? (HostRange){zero, launchNumber(op, constant - 1)}
                        : (HostRange){0};
  case OpTruncI: {
    HostRange wide = unwrappedRange(r, operandOf(op, 0), axes);
    return (HostRange){wide.low, wide.high};
  }
  case OpExtSI:
    return fittedRange(r, operandOf(op, 0), axes);
  case OpExtUI:
    return elementBits(typeOf(operandOf(op, 0))) == 1
               ? (HostRange){zero, launchNumber(op, 1)}
               : natural(r, fittedRange(r, operandOf(op, 0), axes));
  case OpSelect:
    return joinRanges(unwrappedRange(r, operandOf(op, 1), axes),
                      unwrappedRange(r, operandOf(op, 2), axes));
  default:
    return isElementwise(op) && mlirOperationGetNumOperands(op) == 2 &&
                   isInteger(typeOf(operandOf(op, 0)))
               ? binaryRange(r, op, axes)
               : (HostRange){0};
  }
}

static HostRange tidied(const Ranges *r, HostRange x) {
  int64_t least;
  x.low = normalForm(x.low);
  x.high = normalForm(x.high);
  x.isNatural |= formulaNumber(x.low, &least) && least >= 0;
  return x.low && x.high && x.low->size + x.high->size <= r->maxNodes
             ? x
             : (HostRange){0};
}

static HostRange limited(Ranges *r, HostRange x, const Limit *limit) {
  HostRange y = unwrappedRange(r, limit->limit, 0);
  if (!x.low || !y.low)
    return x;
  x = fitted(r, limit->value, x);
  fitted(r, limit->limit, y);
  HostRange inner = x;
  if (limit->isUpper)
    inner.high = smaller(x.high, minus(y.high, limit->isStrict));
  else
    inner.low = larger(x.low, plus(y.low, limit->isStrict));
  inner = tidied(r, inner);
  return inner.low ? inner : x;
}

typedef struct Entry {
  const struct Entry *next;
  unsigned axes;
  HostRange range;
} Entry;

// Some integer in the range has the value's bits as its low ones.
static HostRange unwrappedRange(Ranges *r, MlirValue value, unsigned axes) {
  const Entry *first = mapGet(&r->known, value.ptr);
  axes = axesOf(value) && r->limits.count ? axes : 0;
  for (const Entry *at = first; at; at = at->next)
    if (at->axes == axes)
      return at->range;
  // While it is worked out, a value that depends on itself finds it unknown.
  Entry *entry = ARENA_NEW(r->known.arena, Entry);
  *entry = (Entry){first, axes};
  mapSet(&r->known, value.ptr, entry);
  entry->range = tidied(r, inferRange(r, value, axes));
  FOR_EACH (limit, r->limits)
    if (sameValue(limit->value, value) && limit->axes == axes &&
        !isExact(entry->range))
      entry->range = limited(r, entry->range, limit);
  return entry->range;
}

HostRange rangeOf(Ranges *ranges, MlirValue value) {
  return fittedRange(ranges, value, axesOf(value));
}

HostRange naturalRangeOf(Ranges *ranges, MlirValue value) {
  return natural(ranges, rangeOf(ranges, value));
}
