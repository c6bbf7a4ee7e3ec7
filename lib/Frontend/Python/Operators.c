// Operators.c: Python's operators and subscripts, on its own values.
#include "Python.h"

#include <math.h>
#include <string.h>

//===--- Numbers ----------------------------------------------------------===//

__extension__ typedef __int128 Wide;

// Python's integers have no limit. Here they have 64 bits, but 2**64 is needed
// for masks and scales. It is a float that is marked by its interval.
static bool isWhole(const Value *literal) {
  return !isFloatElement(literal->element) || literal->interval.low;
}

static Wide wideOf(const Value *literal) {
  return isFloatElement(literal->element) ? (Wide)1 << 64
         : literal->element == ElementU64 ? (Wide)(uint64_t)literal->integer
                                          : literal->integer;
}

static _Noreturn void failTooWide(Lowering *l) {
  fail(l, "this constant does not fit 64 bits");
}

static const Value *wideLiteral(Lowering *l, Wide value) {
  if (value < INT64_MIN || value > (Wide)1 << 64)
    failTooWide(l);
  if (value <= UINT64_MAX)
    return value < 0 ? intLiteral(l, (int64_t)value)
                     : unsignedLiteral(l, (uint64_t)value);
  Value *limit = copyValue(l, floatLiteral(l, 0x1p64));
  limit->interval = (Interval){1, 1};
  return limit;
}

static Wide product(Lowering *l, Wide a, Wide b) {
  if (fabs((double)a * (double)b) > 0x1p65)
    failTooWide(l);
  return a * b;
}

static Wide power(Lowering *l, Wide base, Wide exponent) {
  Wide half = exponent ? power(l, base, exponent / 2) : 1;
  return product(l, product(l, half, half), exponent % 2 ? base : 1);
}

static Wide foldWhole(Lowering *l, Operator op, Wide a, Wide b) {
  if (b < 0 && (op == OperatorShiftLeft || op == OperatorShiftRight))
    raiseError(l, "ValueError", "this shifts by a negative count");
  switch (op) {
  case OperatorAdd:
    return a + b;
  case OperatorSubtract:
    return a - b;
  case OperatorMultiply:
    return product(l, a, b);
  case OperatorQuotient:
    return a / b - (a % b && (a < 0) != (b < 0));
  case OperatorRemainder:
    return a - foldWhole(l, OperatorQuotient, a, b) * b;
  case OperatorPower:
    return power(l, a, b);
  case OperatorShiftLeft:
    return product(l, a, (Wide)1 << (b < 100 ? b : 100));
  case OperatorShiftRight:
    return a >> (b < 100 ? b : 100);
  case OperatorBitAnd:
    return a & b;
  case OperatorBitOr:
    return a | b;
  case OperatorBitXor:
    return a ^ b;
  default:
    return (a < b) == (op == OperatorMinimum) ? a : b;
  }
}

// The remainder has the divisor's sign, and the quotient follows from it.
static double divideFloats(Operator op, double a, double b) {
  double rest = fmod(a, b), quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) {
    rest += b;
    quotient -= 1;
  }
  if (op == OperatorRemainder)
    return rest != 0 ? rest : copysign(0, b);
  return quotient != 0 ? floor(quotient + 0.5) : copysign(0, a / b);
}

// A long double holds every such integer, so they compare exactly with floats.
static long double exactly(const Value *literal) {
  return isWhole(literal) ? (long double)wideOf(literal) : literal->real;
}

static const Value *foldUnary(Lowering *l, Operator op, const Value *a) {
  if (isWhole(a))
    return wideLiteral(l, op == OperatorInvert   ? ~wideOf(a)
                          : op == OperatorNegate ? -wideOf(a)
                                                 : wideOf(a));
  return op == OperatorInvert
             ? NULL
             : floatLiteral(l, op == OperatorNegate ? -a->real : a->real);
}

const Value *foldAsPython(Lowering *l, Operator op, const Value *a,
                          const Value *b) {
  if (!b)
    return foldUnary(l, op, a);
  double x = literalAsFloat(a), y = literalAsFloat(b);
  if (operatorPrecedence(op) == PrecedenceComparison) {
    long double p = exactly(a), q = exactly(b);
    return foldBinary(
        l, op,
        floatLiteral(l, isunordered(p, q) ? NAN : (double)((p > q) - (p < q))),
        floatLiteral(l, 0));
  }
  bool divides = op == OperatorQuotient || op == OperatorRemainder;
  if (((divides || op == OperatorDivide) && y == 0) ||
      (op == OperatorPower && x == 0 && y < 0))
    raiseError(l, "ZeroDivisionError", "this divides by zero");
  if (a->element == ElementBool && b->element == ElementBool && keepsBools(op))
    return boolLiteral(foldWhole(l, op, a->integer, b->integer));
  bool areWhole = isWhole(a) && isWhole(b);
  if (areWhole && op == OperatorDivide && (exactly(a) != x || exactly(b) != y))
    return floatLiteral(l, (double)(exactly(a) / exactly(b)));
  if (areWhole && op != OperatorDivide && (op != OperatorPower || y >= 0))
    return wideLiteral(l, foldWhole(l, op, wideOf(a), wideOf(b)));
  if (op == OperatorPower && isfinite(x) && isfinite(y) && !isfinite(pow(x, y)))
    fail(l, "this power is too large, or is complex");
  return divides ? floatLiteral(l, divideFloats(op, x, y))
                 : operateIn(l, op, ElementF32, floatLiteral(l, x),
                             floatLiteral(l, y));
}

//===--- Sequences --------------------------------------------------------===//

// A kernel makes no difference between a list and a tuple, nor does what it
// calls.
static bool areAlike(const Lowering *l, const Value *a, const Value *b) {
  return isList(a) == isList(b) || !l->host->isImporting;
}

static const Value *sequenceLike(Lowering *l, const Value *like, Items items) {
  return isList(like) ? newContainer(l, ValueTuple, items)
                      : compoundValue(l, ValueTuple, items);
}

static bool areEqual(Lowering *l, const Value *a, const Value *b) {
  deepen(l);
  bool equal = expectConstantBool(l, binary(l, OperatorEqual, a, b),
                                  "a comparison of tuples");
  l->depth--;
  return equal;
}

static const Value *compareTuples(Lowering *l, Operator op, Items a, Items b) {
  for (intptr_t i = 0; i < a.count && i < b.count; i++)
    if (!areEqual(l, a.at[i], b.at[i]))
      return op == OperatorEqual ? &falseValue
                                 : binary(l, op, a.at[i], b.at[i]);
  return binaryInt(l, op, intLiteral(l, a.count), b.count);
}

static const Value *repeatTuple(Lowering *l, const Value *tuple,
                                int64_t count) {
  Items items = {0};
  for (int64_t i = 0; i < count && tuple->items.count; i++)
    appendItems(l, &items, tuple->items);
  return sequenceLike(l, tuple, items);
}

static bool isOrdering(Operator op) {
  return op >= OperatorLess && op <= OperatorGreaterEqual;
}

static const Value *tupleOperation(Lowering *l, Operator op, const Value *a,
                                   const Value *b) {
  if (!areAlike(l, a, b) && op == OperatorEqual)
    return &falseValue;
  if (!areAlike(l, a, b) && op != OperatorNotEqual)
    fail(l, "'%s' does not apply to a list and a tuple", operatorSpelling(op));
  if (isOrdering(op) ||
      (op == OperatorEqual && (needsFreezing(a) || needsFreezing(b))))
    return compareTuples(l, op, a->items, b->items);
  if (op != OperatorAdd)
    return NULL;
  Items items = {0};
  appendItems(l, &items, a->items);
  appendItems(l, &items, b->items);
  return sequenceLike(l, isList(a) ? a : b, items);
}

static const Value *stringOperation(Lowering *l, Operator op, Name a, Name b) {
  spend(l, (int64_t)(strlen(a) + strlen(b)));
  if (op == OperatorAdd)
    return textValue(l, arenaFormat(l->arena, "%s%s", a, b));
  if (op == OperatorIn)
    return boolLiteral(strstr(b, a));
  return isOrdering(op) ? binaryInt(l, op, intLiteral(l, strcmp(a, b)), 0)
                        : NULL;
}

// Null for a tuple in which a run-time value may be searched for.
static const Value *search(Lowering *l, const Value *item, const Value *b) {
  if (b->kind == ValueDict && isConstant(item))
    return boolLiteral(findEntry(l, b, item));
  if (b->kind == ValueTuple && !needsFreezing(b) && !needsFreezing(item))
    return NULL;
  if (!isConstant(item))
    return binary(l, OperatorIn, item, frozen(l, tupleOf(l, iterate(l, b))));
  if (classOf(b) || b->kind == ValueString)
    fail(l, "'in' does not apply to %s and %s", describe(l, item),
         describe(l, b));
  Cursor cursor = cursorOver(l, b);
  for (const Value *next; (next = nextItem(l, &cursor));)
    if (next == item || areEqual(l, item, next))
      return &trueValue;
  return &falseValue;
}

static Items sliceOf(Lowering *l, Items items, const Value *slice) {
  const Value *const *parts = frozen(l, slice)->items.at;
  const char *role = "the bound of a tuple's slice";
  int64_t step =
      parts[2] == &noneValue ? 1 : expectConstantInt(l, parts[2], role);
  if (!step)
    raiseError(l, "ValueError", "the step of a slice must not be 0");
  // A backward slice's bounds run from -1 to the last item.
  int64_t count = items.count, lowest = step < 0 ? -1 : 0, bounds[2];
  for (int i = 0; i < 2; i++) {
    int64_t bound = parts[i] != &noneValue
                        ? expectConstantInt(l, parts[i], role)
                    : (step < 0) == i ? -count - 1
                                      : count;
    bounds[i] = bound < 0 ? maxInt(bound + count, lowest)
                          : minInt(bound, count + lowest);
  }
  step = maxInt(minInt(step, count + 1), -count - 1);
  Items taken = {0};
  for (int64_t i = bounds[0]; step > 0 ? i < bounds[1] : i > bounds[1];
       i += step)
    appendItems(l, &taken, ITEMS(items.at[i]));
  return taken;
}

const Value *pythonSubscript(Lowering *l, const Value *base,
                             const Value *index) {
  base = expectKnown(l, NULL, unwrapped(base));
  if (base->kind == ValueDict)
    return expectEntry(l, base, index);
  if (classOf(base) && classOf(base)->kind >= ClassEnum)
    return memberNamed(l, base->source, unwrapped(index));
  bool isText = base->kind == ValueString;
  const Value *method = aggregateMethod(l, base, "__getitem__");
  if (method)
    return callValue(l, method, ITEMS(index));
  if (base->kind != ValueTuple && base->kind != ValueRecord && !isText &&
      (base->kind != ValueRange || index->kind == ValueSlice))
    return NULL;
  Items items = iterate(l, base);
  if (index->kind != ValueSlice)
    return items.at[placeInList(l, items, index)];
  items = sliceOf(l, items, index);
  return isText ? joinTexts(l, "", items) : sequenceLike(l, base, items);
}

//===--- Identity, and the rest -------------------------------------------===//

bool isTorchType(const Value *value) {
  return isOpaque(value) &&
         !strncmp(value->string, "torch.", strlen("torch.")) &&
         isAmong(value->string + strlen("torch."),
                 "bfloat16 bool complex32 complex64 complex128 float16 float32 "
                 "float64 "
                 "float4_e2m1fn_x2 float8_e4m3fn float8_e4m3fnuz float8_e5m2 "
                 "float8_e5m2fnuz float8_e8m0fnu int8 int16 int32 int64 uint8 "
                 "uint16 uint32 uint64");
}

// On the host, Python may or may not share equal numbers, strings and tuples.
static bool isSameObject(Lowering *l, const Value *a, const Value *b) {
  if ((isOpaque(a) || isOpaque(b)) && !(isTorchType(a) && isTorchType(b)))
    fail(l, "'is' cannot compare %s and %s", describe(l, a), describe(l, b));
  if (a->object || b->object)
    return a->object == b->object ||
           (isEnumMember(a) && isEnumMember(b) &&
            a->object->type == b->object->type &&
            isIdentical(a->object->value, b->object->value));
  bool isSmall = a->kind == ValueLiteral && !isFloatElement(a->element) &&
                 a->integer >= -5 && a->integer <= 256;
  bool mayBeShared =
      a->kind == ValueLiteral || a->kind == ValueString || hasItems(a);
  if (l->host->isImporting && a != b && mayBeShared && !isSmall &&
      isSameKey(a, b))
    fail(l, "only running Python can tell whether these are one object");
  return isIdentical(a, b);
}

// Arithmetic on a tl.constexpr gives another.
static const Value *constexprOperation(Lowering *l, Operator op, const Value *a,
                                       const Value *b) {
  const Value *result = b ? binary(l, op, unwrapped(a), unwrapped(b))
                          : unary(l, op, unwrapped(a));
  return op < OperatorEqual || op > OperatorNot ? constexprValue(l, result)
                                                : result;
}

const Value *pythonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b) {
  expectKnown(l, NULL, a);
  if (b && expectKnown(l, NULL, b) && (op == OperatorIs || op == OperatorIsNot))
    return boolLiteral(isSameObject(l, a, b) == (op == OperatorIs));
  if (a->kind == ValueConstexpr || (b && b->kind == ValueConstexpr))
    return constexprOperation(l, op, a, b);
  static const char *const methods[] = {[OperatorAdd] = "__add__",
                                        [OperatorSubtract] = "__sub__",
                                        [OperatorMultiply] = "__mul__",
                                        [OperatorDivide] = "__truediv__"};
  const Value *method = b && (int)op < COUNT_OF(methods) && methods[op]
                            ? aggregateMethod(l, a, methods[op])
                            : NULL;
  if (method)
    return callValue(l, method, ITEMS(b));
  if (op == OperatorNotIn)
    return unary(l, OperatorNot, binary(l, OperatorIn, a, b));
  const Value *result = enumOperation(l, op, a, b);
  if (result || !b)
    return result;
  if (a->kind == ValueString && b->kind == ValueString)
    return stringOperation(l, op, a->string, b->string);
  if (op == OperatorIn)
    return search(l, a, b);
  if (a->kind == ValueIterator || b->kind == ValueIterator)
    fail(l, "'%s' does not apply to an iterator", operatorSpelling(op));
  if (op == OperatorBitOr && a->kind == ValueDict)
    return withEntries(l, a, entriesOf(l, b));
  if (op == OperatorMultiply && a->kind == ValueTuple && isIntLiteral(b))
    return repeatTuple(l, a, b->integer);
  if (op == OperatorMultiply && b->kind == ValueTuple && isIntLiteral(a))
    return repeatTuple(l, b, a->integer);
  return a->kind == ValueTuple && b->kind == ValueTuple
             ? tupleOperation(l, op, a, b)
             : NULL;
}
