// Roundings.c: finds the roundings in a bound, from its derivation.
//
//   Bound                             Is exact if
//   N // B, N >> LOG, int(N / B)      N % B == 0
//   N - N % B, N & -B                 N % B == 0
//   range(0, N - B + 1, B)            N % B == 0
//   while k + B <= N                  (N - k's first value) % B == 0
//   range(lo, hi, B)                  (hi - lo) % B == 0, or a mask or an edge
//                                     of a view ends the last block at hi
//   cdiv(N, B), (N + B - 1) // B      Always, since edges or masks end the rest
//   N // B - 1                        Never: the size of a block shows
#include "Roundings.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Interface.h"

enum { MaxAddends = 64, PositionDepth = 8 };

typedef struct {
  const Value *value;
  int sign;
} Addend;
typedef VEC(Addend) Addends;

// One place in the source.
typedef struct {
  Lowering *l;
  uint64_t place, limit;
  Map visited;
} Site;

static Site siteHere(Lowering *l, int part) {
  // Two builds that are compared share a context, which interns locations.
  return (Site){l, mixFingerprints((uintptr_t)currentLocation(l).ptr, part),
                .visited = {l->arena}};
}

static bool isWanted(const Lowering *l) { return l->roundings && !l->graph; }

static bool isWhole(const Value *value) {
  return !isFloatElement(value->element);
}

static bool isConstantInteger(Lowering *l, const Value *value,
                              int64_t *number) {
  const Symbol *symbol = isWhole(value) ? symbolOf(l, value) : NULL;
  *number = symbol ? symbol->number : 0;
  return symbol && symbol->kind == SymbolNumber;
}

//===--- Conditions -------------------------------------------------------===//

static const Symbol *joinConditions(Symbols *s, Operator op, const Symbol *a,
                                    const Symbol *b) {
  int neutral = op == OperatorAnd;
  if (isNumber(a, neutral) || isNumber(b, !neutral) || a == b)
    return b;
  if (isNumber(b, neutral) || isNumber(a, !neutral))
    return a;
  const Symbol *joined = binarySymbol(s, op, a, b);
  return joined->launchSize ? joined : numberSymbol(s, 0);
}

// A launch expression under which `unit` divides x, in every program.
static const Symbol *divides(Lowering *l, const Symbol *unit, const Symbol *x) {
  Symbols *s = &l->symbols;
  const Symbol *zero = numberSymbol(s, 0), *const *in = x->operands;
  spend(l, 1);
  if (x == unit || x == zero)
    return numberSymbol(s, 1);
  if (x->kind == SymbolNumber && unit->kind == SymbolNumber)
    return numberSymbol(s, unit->number > 0 && x->number % unit->number == 0);
  const Symbol *test = binarySymbol(
      s, OperatorEqual, binarySymbol(s, OperatorRemainder, x, unit), zero);
  const Symbol *byParts = zero;
  deepen(l);
  if (isOperation(x, OperatorMultiply))
    byParts = joinConditions(s, OperatorOr, divides(l, unit, in[0]),
                             divides(l, unit, in[1]));
  else if (isOperation(x, OperatorAdd) || isOperation(x, OperatorSubtract) ||
           isOperation(x, OperatorMinimum) || isOperation(x, OperatorMaximum) ||
           x->kind == SymbolSelect)
    byParts = joinConditions(
        s, OperatorAnd, divides(l, unit, in[x->kind == SymbolSelect ? 2 : 0]),
        divides(l, unit, in[1]));
  l->depth--;
  return isNumber(byParts, 1) || !test->launchSize ? byParts : test;
}

static void addRounding(Site *site, Addends size, const Value *unit,
                        const Symbol *isExact) {
  Lowering *l = site->l;
  uint64_t print = mixFingerprints(site->place, fingerprintOf(l, unit));
  FOR_EACH (addend, size)
    print =
        mixFingerprints(print, fingerprintOf(l, addend->value) + addend->sign);
  if (!isNumber(isExact, 1))
    VEC_PUSH(l->arena, l->roundings->all, {print, isExact, site->limit});
}

//===--- Sums -------------------------------------------------------------===//

static bool isSame(Lowering *l, const Value *a, const Value *b) {
  return b && isWhole(a) && isWhole(b) && symbolOf(l, a) == symbolOf(l, b);
}

// Takes a sum apart, except for any part of it that equals `unit`.
static void addAddends(Lowering *l, Addends *sum, const Value *value, int sign,
                       const Value *unit) {
  bool subtracts = isDerivedBy(value, OperatorSubtract);
  if ((subtracts || isDerivedBy(value, OperatorAdd)) &&
      !isSame(l, value, unit) && sum->count < MaxAddends) {
    Items parts = value->derivation->operands;
    deepen(l);
    addAddends(l, sum, parts.at[0], sign, unit);
    addAddends(l, sum, parts.at[1], subtracts ? -sign : sign, unit);
    l->depth--;
  } else if (value->derivation || !isIntLiteral(value) || value->integer) {
    VEC_PUSH(l->arena, *sum, {value, sign});
  }
}

static Addends addendsOf(Lowering *l, const Value *value, const Value *less,
                         const Value *unit) {
  Addends sum = {0};
  addAddends(l, &sum, value, 1, unit);
  if (less)
    addAddends(l, &sum, less, -1, unit);
  return sum;
}

// Null unless every addend is an integer.
static const Symbol *totalOf(Lowering *l, Addends sum) {
  Symbols *s = &l->symbols;
  const Symbol *zero = numberSymbol(s, 0), *total = zero;
  FOR_EACH (addend, sum) {
    if (!isWhole(addend->value))
      return NULL;
    total = binarySymbol(s, addend->sign > 0 ? OperatorAdd : OperatorSubtract,
                         total, symbolOf(l, addend->value));
  }
  return symbolDifference(s, total, zero);
}

// What a sum adds to a size before it is divided by `unit`.
typedef struct {
  int64_t units;
  bool takesOne, takesMore;
} Bias;

static Bias biasOf(Lowering *l, Addends sum, const Value *unit) {
  Bias bias = {0};
  int64_t number, step;
  bool hasStep = isConstantInteger(l, unit, &step);
  FOR_EACH (addend, sum) {
    if (isSame(l, addend->value, unit)) {
      bias.units += addend->sign;
    } else if (isConstantInteger(l, addend->value, &number) &&
               (addend->sign > 0 ? number < 0 : number > 0)) {
      bool isUnit = hasStep && step > 0 && number == -step;
      bias.units -= isUnit;
      bias.takesOne |= number == -addend->sign;
      bias.takesMore |= !isUnit;
    }
  }
  return bias;
}

// Notes `size // unit + extra`, unless that rounds up.
static void noteQuotient(Site *site, Addends size, const Value *unit,
                         int64_t extra) {
  Lowering *l = site->l;
  Bias bias = biasOf(l, size, unit);
  bool gains = bias.units > -extra;
  if (gains && (bias.takesOne || (extra > 0 && !bias.takesMore)))
    return;
  const Symbol *total = totalOf(l, size);
  bool canBeExact =
      total && isWhole(unit) && (gains ? extra <= 0 : bias.units == -extra);
  addRounding(site, size, unit,
              canBeExact ? divides(l, symbolOf(l, unit), total)
                         : numberSymbol(&l->symbols, 0));
}

// cdiv(N - B + 1, B) rounds down. Notes such a count, and says if it is one.
static bool noteIfShortened(Site *site, Addends size, const Value *unit) {
  Lowering *l = site->l;
  if (biasOf(l, size, unit).units >= 0)
    return false;
  VEC_PUSH(l->arena, size, {unit, 1});
  VEC_PUSH(l->arena, size, {intLiteral(l, 1), -1});
  noteQuotient(site, size, unit, 0);
  return true;
}

//===--- The roundings within a value -------------------------------------===//

// Dividing a position, as in the order of tiles, drops no work.
static bool isPosition(const Value *value, int depth) {
  const Derivation *how = value->derivation;
  if (!how || how->kind != ByOperator || !depth)
    return how && how->kind == ByCounting;
  bool adds = how->op == OperatorAdd;
  return (adds || how->op == OperatorQuotient ||
          how->op == OperatorRemainder) &&
         (isPosition(how->operands.at[0], depth - 1) ||
          (adds && isPosition(how->operands.at[1], depth - 1)));
}

// If the value divides a size, sets `*size` and returns the divisor.
static const Value *divisorOf(Lowering *l, const Value *value,
                              const Value **size) {
  const Derivation *how = value->derivation;
  if (how->kind != ByOperator)
    return NULL;
  const Value *x = how->operands.at[0], *y = how->operands.at[1];
  int64_t number;
  if (how->op == OperatorBitAnd && !isConstantInteger(l, y, &number)) {
    y = x;
    x = how->operands.at[1];
  }
  bool isConstant = isConstantInteger(l, y, &number);
  if (isPosition(x, PositionDepth) ||
      (!isConstant && isWhole(x) && !launchSymbolOf(l, x) &&
       y->kind != ValueLiteral))
    return NULL;
  *size = x;
  if (how->op == OperatorShiftRight && isConstant && number >= 0 && number < 63)
    return intLiteral(l, (int64_t)1 << number);
  if (how->op == OperatorBitAnd && isConstant && number > INT64_MIN &&
      number < INT64_MAX)
    return intLiteral(l,
                      number < 0 ? number & -number : ~number & (number + 1));
  return how->op == OperatorQuotient || how->op == OperatorDivide ||
                 how->op == OperatorRemainder
             ? y
             : NULL;
}

static bool isRemainder(Lowering *l, const Value *value) {
  int64_t mask;
  return isDerivedBy(value, OperatorRemainder) ||
         (isDerivedBy(value, OperatorBitAnd) &&
          isConstantInteger(l, value->derivation->operands.at[1], &mask) &&
          mask >= 0 && mask < INT64_MAX && isPowerOfTwo(mask + 1));
}

static void noteSum(Site *site, Addends sum);

static void noteValue(Site *site, const Value *value) {
  if (!value->derivation || mapGet(&site->visited, value->derivation))
    return;
  mapSet(&site->visited, value->derivation, value);
  deepen(site->l);
  noteSum(site, addendsOf(site->l, value, NULL, NULL));
  site->l->depth--;
}

// How a divisor came about does not matter, since the division is checked.
static void noteOperands(Site *site, const Derivation *how) {
  Items operands = how->operands;
  if (how->kind == ByRoundingUp && operands.count == 1 &&
      isDerivedBy(operands.at[0], OperatorDivide))
    operands = operands.at[0]->derivation->operands;
  if (how->kind == ByRoundingUp && operands.count == 2)
    noteIfShortened(site,
                    addendsOf(site->l, operands.at[0], NULL, operands.at[1]),
                    operands.at[1]);
  bool isDivision = how->kind == ByRoundingUp ||
                    (how->kind == ByOperator && (how->op == OperatorQuotient ||
                                                 how->op == OperatorDivide ||
                                                 how->op == OperatorRemainder));
  for (intptr_t i = 0; i < minInt(operands.count, isDivision ? 1 : INT32_MAX);
       i++)
    noteValue(site, operands.at[i]);
}

static void noteSum(Site *site, Addends sum) {
  Lowering *l = site->l;
  int64_t extra = 0, number;
  FOR_EACH (addend, sum)
    if (!addend->value->derivation &&
        isConstantInteger(l, addend->value, &number) &&
        number == (int8_t)number)
      extra += addend->sign * number;
  FOR_EACH (addend, sum) {
    const Value *value = addend->value, *size;
    if (!value->derivation)
      continue;
    const Value *unit = divisorOf(l, value, &size);
    bool takesRest = isRemainder(l, value);
    // A remainder that stands alone is a test, or the count for a tail.
    if (unit && (!takesRest || sum.count > 1)) {
      bool counts =
          !takesRest && !isDerivedBy(value, OperatorBitAnd) && addend->sign > 0;
      noteQuotient(site, addendsOf(l, size, NULL, unit), unit,
                   counts ? extra : 0);
      extra = counts ? 0 : extra;
    }
    noteOperands(site, value->derivation);
  }
}

void noteGridSize(Lowering *l, int axis, const Value *size) {
  if (!isWanted(l))
    return;
  Site site = siteHere(l, axis);
  noteValue(&site, size);
}

void noteSlice(Lowering *l, const Value *start, const Value *stop) {
  if (!isWanted(l))
    return;
  Site site = siteHere(l, 0);
  noteValue(&site, start);
  if (stop)
    noteValue(&site, stop);
}

//===--- Conditions that bound a loop -------------------------------------===//

// The constant B of `k + B <= N`, as an addend of N - k - B; or null.
static const Value *blockOfTest(Lowering *l, Addends gap) {
  int64_t number;
  bool varies = false;
  const Value *block = NULL;
  FOR_EACH (addend, gap) {
    varies |= !launchSymbolOf(l, addend->value);
    if (addend->sign < 0 && isConstantInteger(l, addend->value, &number) &&
        number > 1)
      block = addend->value;
  }
  return varies ? block : NULL;
}

// A loop's variable is a whole number of blocks from its first value.
static const Value *firstValueOf(const Value *value) {
  const Derivation *how = value->derivation;
  return how && how->kind == ByCounting && how->operands.count
             ? how->operands.at[0]
             : value;
}

// Whether `rest >= block` counts a size down in blocks.
static bool countsDown(Lowering *l, const Value *rest, const Value *block) {
  const Value *first = firstValueOf(rest);
  int64_t size, length;
  return first != rest && launchSymbolOf(l, first) &&
         isConstantInteger(l, block, &length) && length > 1 &&
         (!isConstantInteger(l, first, &size) || size > length);
}

// The test, or its opposite, is read as `k + B <= N` or as `rest >= B`.
static void noteComparison(Site *site, Operator op, Items sides,
                           bool endsLoop) {
  Lowering *l = site->l;
  int greater = !launchSymbolOf(l, sides.at[0]);
  if (countsDown(l, sides.at[!greater], sides.at[greater]))
    greater = !greater;
  Addends gap = addendsOf(l, sides.at[greater], sides.at[!greater], NULL);
  noteSum(site, gap);
  const Value *block = endsLoop ? blockOfTest(l, gap) : NULL;
  if (!block)
    return;
  bool isStrict = (op == OperatorLess || op == OperatorGreaterEqual) == greater;
  if (isStrict)
    VEC_PUSH(l->arena, gap, {intLiteral(l, 1), -1});
  FOR_EACH (addend, gap)
    addend->value = firstValueOf(addend->value);
  noteQuotient(site, gap, block, 1);
}

static void noteTest(Site *site, const Value *test, bool endsLoop) {
  const Derivation *how = test->derivation;
  if (!how || test->element != ElementBool || mapGet(&site->visited, how))
    return;
  mapSet(&site->visited, how, test);
  deepen(site->l);
  if (how->kind == ByOperator && how->op >= OperatorLess &&
      how->op <= OperatorGreaterEqual)
    noteComparison(site, how->op, how->operands, endsLoop);
  else
    FOR_EACH (operand, how->operands) {
      if ((*operand)->element == ElementBool)
        noteTest(site, *operand, endsLoop);
      else if (endsLoop)
        noteValue(site, *operand);
    }
  site->l->depth--;
}

void noteCondition(Lowering *l, const Value *condition, bool endsLoop) {
  if (!isWanted(l))
    return;
  Site site = siteHere(l, 0);
  noteTest(&site, condition, endsLoop);
}

//===--- Ranges -----------------------------------------------------------===//

// What a loop's body shows of how its last iteration ends.
typedef struct {
  bool touchesMemory;
  bool isMasked;             // It compares tiles of integers.
  VEC(const Symbol *) edges; // The sizes of the views that it uses.
} Body;

void noteView(Lowering *l, const Value *view) {
  if (isWanted(l))
    mapSet(&l->roundings->views, view->ir.ptr, view);
}

static void readOp(Lowering *l, Body *body, MlirOperation op) {
  body->isMasked |= opKind(op) == OpCmpI && isTile(typeOf(resultOf(op)));
  if (!isAccess(opKind(op)))
    return;
  body->touchesMemory = true;
  const Value *view = mapGet(&l->roundings->views, accessOf(op).memory.ptr);
  for (int i = 0; view && i < view->axes.rank; i++)
    VEC_PUSH(l->arena, body->edges, view->axes.at[i]);
}

// Of `first` and the ops after it.
static Body readBody(Lowering *l, MlirOperation first) {
  Body body = {0};
  for (MlirOperation op = first; op.ptr; op = nextOp(op)) {
    Ops ops = nestedOps(l->arena, op);
    readOp(l, &body, op);
    FOR_EACH (inner, ops)
      readOp(l, &body, *inner);
  }
  return body;
}

// The condition that blocks from `start` touch nothing at or past `stop`.
static const Symbol *endsAt(Lowering *l, const Body *body, const Symbol *start,
                            const Symbol *stop, const Symbol *step) {
  Symbols *s = &l->symbols;
  // A view's length is its size, or 0 if that is negative.
  if (isOperation(stop, OperatorMaximum) && isNumber(stop->operands[1], 0))
    stop = stop->operands[0];
  FOR_EACH (edge, body->edges)
    if (provablyEqual(s, *edge, stop))
      return numberSymbol(s, 1);
  if (!isOperation(stop, OperatorMinimum))
    return divides(l, step, symbolDifference(s, stop, start));
  deepen(l);
  const Symbol *both = joinConditions(
      s, OperatorAnd, endsAt(l, body, start, stop->operands[0], step),
      endsAt(l, body, start, stop->operands[1], step));
  l->depth--;
  return both;
}

// If an earlier loop stops at `start`, the two leave nothing out between them,
// wherever that is. Then this drops the earlier one's notes of it.
static bool resumesLoop(Lowering *l, const Value *start) {
  uint64_t print = fingerprintOf(l, start);
  intptr_t kept = 0, count = l->roundings->all.count;
  FOR_EACH (rounding, l->roundings->all)
    if (rounding->limit != print)
      l->roundings->all.at[kept++] = *rounding;
  l->roundings->all.count = kept;
  return kept < count;
}

static void noteLoop(Lowering *l, Items range, MlirOperation first) {
  const Value *start = range.at[0], *stop = range.at[1], *unit = range.at[2];
  int64_t step;
  step = isConstantInteger(l, unit, &step) && step > INT64_MIN ? step : 0;
  bool falls = step < 0;
  if (falls)
    unit = intLiteral(l, -step);
  Body body = readBody(l, first);
  Site site = siteHere(l, 0);

  // A start that is rounded down only adds work, which a mask can take away.
  Addends span = addendsOf(l, falls ? start : stop, falls ? stop : start, NULL);
  bool checksStart = falls || !(resumesLoop(l, start) || body.isMasked);
  bool startsFlat = isIntLiteral(start) && !start->derivation;
  site.limit = falls ? 0 : fingerprintOf(l, stop);
  noteSum(&site, falls || startsFlat ? span : addendsOf(l, stop, NULL, NULL));
  site.limit = 0;
  if (checksStart && !falls)
    noteValue(&site, start);
  if (isNumber(symbolOf(l, unit), 1))
    return;

  // There are cdiv(span, step) iterations.
  span = addendsOf(l, falls ? start : stop, falls ? stop : start, unit);
  if (!noteIfShortened(&site, span, unit) && step && body.touchesMemory &&
      !body.isMasked && !isPosition(start, PositionDepth)) {
    // Counting down, the last block should start just above the limit.
    const Symbol *end = symbolOf(l, falls ? stop : start);
    if (falls)
      end = binarySymbol(&l->symbols, OperatorAdd, end,
                         numberSymbol(&l->symbols, 1));
    body.edges.count *= !falls;
    addRounding(&site, span, unit,
                endsAt(l, &body, end, symbolOf(l, falls ? start : stop),
                       symbolOf(l, unit)));
  }
}

MlirOperation beforeRange(Lowering *l) {
  MlirOperation last = NO_OP;
  if (isWanted(l))
    FOR_EACH_OP (op, l->block)
      last = op;
  return last;
}

void noteRange(Lowering *l, Items range, MlirOperation before) {
  if (isWanted(l))
    noteLoop(l, range, before.ptr ? nextOp(before) : firstOp(l->block));
}

void noteCounting(Lowering *l, const Value *test, const Value *next,
                  MlirBlock body) {
  bool rises = isDerivedBy(test, OperatorLess);
  if (!isWanted(l) || !next || !isDerivedBy(next, OperatorAdd) ||
      !(rises || isDerivedBy(test, OperatorGreater)))
    return;
  Items sides = test->derivation->operands, parts = next->derivation->operands;
  const Value *counter = sides.at[!rises], *first = firstValueOf(counter);
  Items range = ITEMS(first, sides.at[rises], parts.at[1]);
  bool counts = first != counter &&
                fingerprintOf(l, counter) == fingerprintOf(l, parts.at[0]);
  FOR_EACH (value, range)
    counts &= isWhole(*value);
  if (counts)
    noteLoop(l, range, firstOp(body));
}

//===--- A kernel's list --------------------------------------------------===//

void finishRoundings(Lowering *l, MlirOperation kernel) {
  if (!isWanted(l))
    return;
  Map *byKernel = l->roundings->byKernel;
  Roundings *list = ARENA_NEW(byKernel->arena, Roundings);
  FOR_EACH (note, l->roundings->all)
    VEC_PUSH(byKernel->arena, *list,
             {note->fingerprint, symbolFormula(&l->symbols, note->isExact)});
  mapSet(byKernel, interfaceName(kernel), list);
  l->roundings->all.count = 0;
}
