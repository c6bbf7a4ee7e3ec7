// Arithmetic.c: Python's operators, as ops that are defined for every input.
#include "Derivation.h"
#include "Python/Python.h"

#include <string.h>

typedef struct {
  const char *forSigned, *forUnsigned, *forFloat;
} OpNames;

static const OpNames opNames[OperatorCount] = {
    [OperatorAdd] = {"arith.addi", "arith.addi", "arith.addf"},
    [OperatorSubtract] = {"arith.subi", "arith.subi", "arith.subf"},
    [OperatorMultiply] = {"arith.muli", "arith.muli", "arith.mulf"},
    [OperatorDivide] = {NULL, NULL, "arith.divf"},
    [OperatorQuotient] = {"arith.divsi", "arith.divui"},
    [OperatorRemainder] = {"arith.remsi", "arith.remui"},
    [OperatorShiftLeft] = {"arith.shli", "arith.shli"},
    [OperatorShiftRight] = {"arith.shrsi", "arith.shrui"},
    [OperatorBitAnd] = {"arith.andi", "arith.andi"},
    [OperatorBitOr] = {"arith.ori", "arith.ori"},
    [OperatorBitXor] = {"arith.xori", "arith.xori"},
    [OperatorMinimum] = {"arith.minsi", "arith.minui", "arith.minnumf"},
    [OperatorMaximum] = {"arith.maxsi", "arith.maxui", "arith.maxnumf"},
};

static const struct {
  IntPredicate forSigned, forUnsigned;
  FloatPredicate forFloat;
} predicates[OperatorCount] = {
    [OperatorEqual] = {CmpEq, CmpEq, CmpOeq},
    [OperatorNotEqual] = {CmpNe, CmpNe, CmpFUne},
    [OperatorLess] = {CmpSlt, CmpUlt, CmpOlt},
    [OperatorLessEqual] = {CmpSle, CmpUle, CmpOle},
    [OperatorGreater] = {CmpSgt, CmpUgt, CmpOgt},
    [OperatorGreaterEqual] = {CmpSge, CmpUge, CmpOge},
};

Value *elementwise(Lowering *l, const char *name, Element result,
                   Items operands) {
  Axes axes = {0};
  FOR_EACH (operand, operands)
    axes = broadcastAxes(l, axes, axesOf(*operand));
  Values ir = {0};
  Position padding = {0};
  FOR_EACH (operand, operands) {
    VEC_PUSH(l->arena, ir, broadcastTo(l, *operand, axes, "an operand")->ir);
    padding = padding.line ? padding : paddingOf(*operand);
  }
  MlirType type = tileIrType(l, result, axes);
  Value *tile =
      tileValue(l, buildNamed(builder(l), name, type, ir), result, axes);
  tile->padding = padding;
  return tile;
}

static Element atLeastF32(Element element) {
  return element == ElementF64 ? element : ElementF32;
}

Element floatResult(Element element) {
  return isFloatElement(element) && !isFloat8Element(element) ? element
                                                              : ElementF32;
}

const Value *floatFunction(Lowering *l, const char *name, Items operands) {
  // Literals come last, so that they adapt to the others' common type.
  Value common = {.element = ElementBool};
  for (int weak = 0; weak < 2; weak++)
    FOR_EACH (operand, operands)
      if (expectNumeric(l, *operand, "the argument")->isWeak == weak)
        common.element = common.element == ElementBool
                             ? (*operand)->element
                             : commonElement(l, &common, *operand);
  Element result = floatResult(common.element);
  Items wide = {0};
  FOR_EACH (operand, operands)
    VEC_PUSH(l->arena, wide,
             convert(l, convert(l, *operand, result), atLeastF32(result)));
  return convert(l, elementwise(l, name, atLeastF32(result), wide), result);
}

// The operator's own op, on tiles of one type.
static Value *plainOp(Lowering *l, Operator op, const Value *a,
                      const Value *b) {
  bool isFloat = isFloatElement(a->element),
       isSigned = isSignedElement(a->element);
  if (operatorPrecedence(op) != PrecedenceComparison) {
    OpNames names = opNames[op];
    Value *result = elementwise(l,
                                isFloat    ? names.forFloat
                                : isSigned ? names.forSigned
                                           : names.forUnsigned,
                                a->element, ITEMS(a, b));
    if (isFloat && l->language->arithmetic.relaxRounding)
      l->language->arithmetic.relaxRounding(l, op, result);
    return result;
  }
  Value *result = elementwise(l, isFloat ? "arith.cmpf" : "arith.cmpi",
                              ElementBool, ITEMS(a, b));
  setIntAttr(definingOp(result->ir), "predicate",
             isFloat    ? (int)predicates[op].forFloat
             : isSigned ? (int)predicates[op].forSigned
                        : (int)predicates[op].forUnsigned);
  return result;
}

static Value *plainSelect(Lowering *l, const Value *condition, const Value *a,
                          const Value *b) {
  return elementwise(l, "arith.select", a->element, ITEMS(condition, a, b));
}

static const Value *constantLike(Lowering *l, const Value *like,
                                 int64_t value) {
  return convert(l, intLiteral(l, value), like->element);
}

// Null if the tile cannot be equal to the number.
static const Value *testFor(Lowering *l, const Value *tile, int64_t number) {
  if (!intervalHolds(tile->interval, (Interval){number, number}))
    return NULL;
  return plainOp(l, OperatorEqual, tile, constantLike(l, tile, number));
}

// Divides by 1 instead of by 0, or by -1, which could overflow.
static Value *guardedDivision(Lowering *l, Operator op, const Value *a,
                              const Value *b) {
  bool mayOverflow = isSignedElement(a->element) &&
                     a->interval.low == elementInterval(a->element).low;
  const Value *isZero = testFor(l, b, 0);
  const Value *isMinusOne = mayOverflow ? testFor(l, b, -1) : NULL;
  const Value *isUnsafe = isZero && isMinusOne
                              ? plainOp(l, OperatorBitOr, isZero, isMinusOne)
                          : isZero ? isZero
                                   : isMinusOne;
  if (isUnsafe)
    b = plainSelect(l, isUnsafe, constantLike(l, b, 1), b);
  Value *result = plainOp(l, op, a, b);
  if (isMinusOne && op == OperatorQuotient)
    result = plainSelect(l, isMinusOne,
                         plainOp(l, OperatorSubtract, constantLike(l, a, 0), a),
                         result);
  if (isZero)
    result = plainSelect(
        l, isZero, op == OperatorQuotient ? constantLike(l, a, 0) : a, result);
  return result;
}

static Value *guardedShift(Lowering *l, Operator op, const Value *a,
                           const Value *count) {
  int last = elementWidth(a->element) - 1;
  bool isKnown = count->interval.low == count->interval.high;
  if (intervalHolds((Interval){0, last}, count->interval) ||
      (!isKnown && !l->language->arithmetic.definesLongShifts))
    return plainOp(l, op, a, count);
  // Read as unsigned, a negative count is too large as well.
  const Value *clamped = elementwise(l, "arith.minui", a->element,
                                     ITEMS(count, constantLike(l, a, last)));
  Value *result = plainOp(l, op, a, clamped);
  if (op == OperatorShiftRight && isSignedElement(a->element))
    return result;
  const Value *isInRange = plainOp(l, OperatorEqual, clamped, count);
  return plainSelect(l, isInRange, result, constantLike(l, a, 0));
}

// At launch, an operator on u64 is unsigned too, unless the values that it
// takes and gives are all below 2^63.
static const Symbol *typedSymbol(Lowering *l, const Symbol *symbol,
                                 Element element, Items values) {
  FOR_EACH (value, values)
    if (element == ElementU64 && (*value)->interval.low < 0)
      return unsignedSymbol(&l->symbols, symbol);
  return symbol;
}

static Value *integerOp(Lowering *l, Operator op, const Value *a,
                        const Value *b) {
  Value *result = (op == OperatorQuotient || op == OperatorRemainder) &&
                          l->language->arithmetic.definesDivisionByZero
                      ? guardedDivision(l, op, a, b)
                  : operatorPrecedence(op) == PrecedenceShift
                      ? guardedShift(l, op, a, b)
                      : plainOp(l, op, a, b);
  result->interval =
      foldIntervals(op, result->element, a->interval, b->interval);
  if (a->element == ElementBool &&
      (op == OperatorBitAnd || op == OperatorBitOr))
    op = op == OperatorBitAnd ? OperatorAnd : OperatorOr;
  result->symbol = binarySymbol(&l->symbols, op, a->symbol, b->symbol);
  bool ignoresSign = op >= OperatorBitAnd && op <= OperatorNotEqual;
  if (!ignoresSign)
    result->symbol =
        typedSymbol(l, result->symbol, a->element, ITEMS(result, a, b));
  return result;
}

static Value *floatOp(Lowering *l, Operator op, const Value *a,
                      const Value *b) {
  if (op == OperatorQuotient)
    return copyValue(l, floatFunction(l, "math.trunc",
                                      ITEMS(plainOp(l, OperatorDivide, a, b))));
  if (op == OperatorRemainder || op == OperatorPower)
    return copyValue(
        l, floatFunction(l, op == OperatorPower ? "math.powf" : "arith.remf",
                         ITEMS(a, b)));
  return plainOp(l, op, a, b);
}

static const Value *repeatedProduct(Lowering *l, const Value *base,
                                    int64_t exponent) {
  if (exponent < 2)
    return exponent
               ? base
               : broadcastTo(l, constantLike(l, base, 1), base->axes, "one");
  const Value *half = repeatedProduct(l, base, exponent / 2);
  const Value *square = binary(l, OperatorMultiply, half, half);
  return exponent % 2 ? binary(l, OperatorMultiply, square, base) : square;
}

static _Noreturn void failOperands(Lowering *l, Operator op,
                                   const char *problem, const Value *a,
                                   const Value *b) {
  fail(l, "'%s' %s %s and %s%s", operatorSpelling(op), problem, describe(l, a),
       describe(l, b),
       a->kind == ValueView || b->kind == ValueView
           ? "; index a view to read it"
           : "");
}

const Value *operateIn(Lowering *l, Operator op, Element element,
                       const Value *a, const Value *b) {
  if (isFloatElement(element) && op >= OperatorShiftLeft &&
      op <= OperatorBitXor)
    failOperands(l, op, "needs integers, but got", a, b);
  if (a->kind == ValueLiteral && b->kind == ValueLiteral)
    return op == OperatorPower ? foldPower(l, a, b) : foldBinary(l, op, a, b);
  if (op == OperatorPower) {
    // Longer products of floats would be less accurate than `pow`.
    if (isIntLiteral(b) && b->integer >= 0 &&
        (b->integer <= 4 || !isFloatElement(element)))
      return repeatedProduct(l, convert(l, a, element), b->integer);
    if (!isFloatElement(element))
      fail(l, "a power of an integer needs a constant exponent that is not "
              "negative");
  }
  if (element == ElementBool && op >= OperatorMinimum)
    op = op == OperatorMinimum ? OperatorBitAnd : OperatorBitOr;
  const Value *x = convert(l, a, element), *y = convert(l, b, element);
  Value *result =
      isFloatElement(element) ? floatOp(l, op, x, y) : integerOp(l, op, x, y);
  if (a->isWeak && b->isWeak && result->element != ElementBool) {
    result->isWeak = true;
    result->interval = (Interval){0};
  }
  return result;
}

static const Value *numericOp(Lowering *l, Operator op, const Value *a,
                              const Value *b) {
  return l->language->arithmetic.operate(l, op, a, b);
}

// An opaque Python object cannot be compared at compile time, except that
// PyTorch's dtypes compare by name.
static bool canCompare(const Value *a, const Value *b) {
  if (isOpaque(a) || isOpaque(b))
    return isTorchType(a) && isTorchType(b);
  if (hasItems(a) && hasItems(b))
    return false;
  return a == &noneValue || b == &noneValue || (isConstant(a) && isConstant(b));
}

// `==` on anything.
static const Value *equalValues(Lowering *l, const Value *a, const Value *b) {
  if (isNumeric(a) && isNumeric(b))
    return numericOp(l, OperatorEqual, a, b);
  if (a->kind != ValueTuple || b->kind != ValueTuple) {
    if (!canCompare(a, b))
      failOperands(l, OperatorEqual, "cannot compare", a, b);
    return boolLiteral(isIdentical(a, b));
  }
  const Value *result = boolLiteral(a->items.count == b->items.count);
  for (intptr_t i = 0; i < a->items.count && result != &falseValue; i++) {
    spend(l, 1);
    result = binary(l, OperatorAnd, result,
                    equalValues(l, a->items.at[i], b->items.at[i]));
  }
  return result;
}

static const Value *isMember(Lowering *l, const Value *value,
                             const Value *tuple) {
  if (tuple->kind != ValueTuple)
    fail(l, "'in' needs a tuple on its right, but got %s", describe(l, tuple));
  spend(l, tuple->weight);
  const Value *result = &falseValue;
  FOR_EACH (item, tuple->items)
    result = binary(l, OperatorOr, result, equalValues(l, value, *item));
  return result;
}

static const Value *logicalOp(Lowering *l, Operator op, const Value *a,
                              const Value *b) {
  a = truth(l, a);
  b = truth(l, b);
  const Value *neutral = boolLiteral(op == OperatorAnd);
  if (a == neutral || b == neutral)
    return a == neutral ? b : a;
  return numericOp(l, op == OperatorAnd ? OperatorBitAnd : OperatorBitOr, a, b);
}

static const Value *concatenate(Lowering *l, const Value *a, const Value *b) {
  Items items = {0};
  appendItems(l, &items, a->items);
  appendItems(l, &items, b->items);
  return compoundValue(l, ValueTuple, items);
}

static bool comparesPointers(Operator op, const Value *a, const Value *b) {
  return op >= OperatorEqual && op <= OperatorGreaterEqual &&
         (a->kind == ValuePointer || b->kind == ValuePointer) &&
         (a->kind == b->kind || isNumeric(a) || isNumeric(b));
}

static const Value *applyBinary(Lowering *l, Operator op, const Value *a,
                                const Value *b) {
  if (comparesPointers(op, a, b))
    return binary(l, op, isNumeric(a) ? a : pointerAsInteger(l, a),
                  isNumeric(b) ? b : pointerAsInteger(l, b));
  const SyntaxRules *syntax = &l->language->syntax;
  const Value *result =
      syntax->otherOperation ? syntax->otherOperation(l, op, a, b) : NULL;
  if (result)
    return result;
  switch (op) {
  case OperatorAnd:
  case OperatorOr:
    return logicalOp(l, op, a, b);
  case OperatorMatmul:
    return matmul(l, a, b, &noneValue, &noneValue);
  case OperatorEqual:
    return equalValues(l, a, b);
  case OperatorIs:
  case OperatorIsNot:
    if (a != &noneValue && b != &noneValue &&
        (a->kind > ValueType || b->kind > ValueType))
      failOperands(l, op, "needs None or constants, but got", a, b);
    return boolLiteral(isIdentical(a, b) == (op == OperatorIs));
  case OperatorIn:
    return isMember(l, a, b);
  case OperatorNotIn:
    return unary(l, OperatorNot, isMember(l, a, b));
  default:
    break;
  }
  if (isNumeric(a) && isNumeric(b))
    return numericOp(l, op, a, b);
  if (op == OperatorNotEqual)
    return unary(l, OperatorNot, equalValues(l, a, b));
  if (op == OperatorAdd && a->kind == ValueTuple && b->kind == ValueTuple)
    return concatenate(l, a, b);
  if (a->kind == ValuePointer && (op == OperatorAdd || op == OperatorSubtract))
    return movePointer(l, op, a, b);
  if (b->kind == ValuePointer && op == OperatorAdd)
    return movePointer(l, op, b, a);
  failOperands(l, op, "does not apply to", a, b);
}

const Value *binary(Lowering *l, Operator op, const Value *a, const Value *b) {
  return deriveByOperator(l, applyBinary(l, op, a, b), op, a, b);
}

const Value *binaryInt(Lowering *l, Operator op, const Value *a, int64_t b) {
  return binary(l, op, a, intLiteral(l, b));
}

static const Value *negate(Lowering *l, const Value *value) {
  if (value->kind == ValueLiteral)
    return isFloatElement(value->element)
               ? floatLiteral(l, -value->real)
               : intLiteral(l, -(uint64_t)value->integer);
  if (!isFloatElement(value->element))
    return binary(l, OperatorSubtract, intLiteral(l, 0), value);
  Element element = floatResult(value->element);
  Value *result =
      elementwise(l, "arith.negf", element, ITEMS(convert(l, value, element)));
  result->isWeak = value->isWeak;
  return result;
}

static const Value *applyUnary(Lowering *l, Operator op, const Value *value) {
  const Language *language = l->language;
  const Value *result =
      language->syntax.otherOperation
          ? language->syntax.otherOperation(l, op, value, NULL)
          : NULL;
  if (!result && value->kind == ValueLiteral && language->arithmetic.foldUnary)
    result = language->arithmetic.foldUnary(l, op, value);
  if (result)
    return result;
  if (op == OperatorNot)
    return binary(l, OperatorBitXor, truth(l, value), &trueValue);
  expectNumeric(l, value, "the operand");
  if (op == OperatorNegate && l->language->types.negationKeepsNarrowType &&
      value->kind == ValueTile && elementWidth(value->element) <= 8)
    return convert(l, negate(l, value), value->element);
  if (op != OperatorInvert)
    return op == OperatorNegate ? negate(l, value) : value;
  if (value->element == ElementBool)
    return unary(l, OperatorNot, value);
  expectInteger(l, value, "the operand of '~'");
  return binary(l, OperatorBitXor, value,
                value->isWeak ? intLiteral(l, -1) : constantLike(l, value, -1));
}

const Value *unary(Lowering *l, Operator op, const Value *value) {
  const Value *result = applyUnary(l, op, value);
  return result->derivation || !value->derivation
             ? result
             : derive(l, result, ByFunction, ITEMS(value));
}

const Value *selectValue(Lowering *l, const Value *condition, const Value *a,
                         const Value *b) {
  Element element = commonElement(l, a, b);
  condition = convert(l, condition, ElementBool);
  a = convert(l, a, element);
  b = convert(l, b, element);
  Value *result = plainSelect(l, condition, a, b);
  // `where` is how a program replaces padding, so its result counts as
  // unpadded.
  result->padding = (Position){0};
  if (!isFloatElement(element)) {
    result->interval = intervalUnion(a->interval, b->interval);
    result->symbol = appliedSymbol(&l->symbols, SymbolSelect, condition->symbol,
                                   a->symbol, b->symbol);
  }
  return derive(l, result, ByFunction, ITEMS(a, b));
}

static const Value *roundedUp(Lowering *l, const Value *value, SymbolKind kind,
                              const Value *a, const Value *b) {
  if (value->kind != ValueLiteral) {
    Value *result = copyValue(l, value);
    result->symbol =
        typedSymbol(l,
                    appliedSymbol(&l->symbols, kind, symbolOf(l, a),
                                  b ? symbolOf(l, b) : NULL, NULL),
                    value->element, ITEMS(value, a, b ? b : a));
    value = result;
  }
  return derive(l, value, ByRoundingUp, ITEMS(a, b ? b : &noneValue));
}

const Value *ceilDivide(Lowering *l, const Value *a, const Value *b) {
  const Value *sum =
      b->kind == ValueLiteral
          ? binary(l, OperatorAdd, a, binaryInt(l, OperatorSubtract, b, 1))
          : binaryInt(l, OperatorSubtract, binary(l, OperatorAdd, a, b), 1);
  return roundedUp(l, binary(l, OperatorQuotient, sum, b), SymbolCeilDiv, a, b);
}

const Value *nextPowerOfTwo(Lowering *l, const Value *value) {
  const Value *bits = binaryInt(l, OperatorSubtract,
                                binaryInt(l, OperatorMaximum, value, 1), 1);
  for (int shift = 1; shift < elementWidth(value->element); shift *= 2)
    bits = binary(l, OperatorBitOr, bits,
                  binaryInt(l, OperatorShiftRight, bits, shift));
  return roundedUp(l, binaryInt(l, OperatorAdd, bits, 1), SymbolNextPowerOfTwo,
                   value, NULL);
}
