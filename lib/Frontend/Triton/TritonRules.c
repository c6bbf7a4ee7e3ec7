// TritonRules.c: Triton's types for literals and for the results of operators.
//
// A constant follows Python's arithmetic and adapts to the tensor that it
// meets. Once it is assigned or returned, Triton makes it a tensor. Here it
// stays a literal that still folds, but in 32 bits or one, and no longer
// adapts.
#include "Python/Python.h"
#include "Triton.h"

#include <float.h>
#include <math.h>
#include <string.h>

static bool fitsIn(Element element, const Value *value) {
  return intervalHolds(elementInterval(element), value->interval);
}

Element tritonElement(const Value *value) {
  if (isIntLiteral(value))
    return fitsIn(ElementI32, value)   ? ElementI32
           : fitsIn(ElementU32, value) ? ElementU32
                                       : ElementI64;
  if (value->kind != ValueLiteral || !isFloatElement(value->element))
    return value->element;
  double size = fabs(value->real);
  return value->isWeak && isfinite(size) && size != 0 &&
                 (size < FLT_MIN || size > FLT_MAX)
             ? ElementF64
             : ElementF32;
}

// As in C, an unsigned type wins unless the signed one is wider.
static Element promoteIntegers(Element a, Element b) {
  if (elementWidth(a) != elementWidth(b))
    return elementWidth(a) > elementWidth(b) ? a : b;
  return isSignedElement(a) ? b : a;
}

static Element promoteTensors(Element a, Element b) {
  Element first = a < b ? a : b, last = a < b ? b : a;
  if (!isFloatElement(last))
    return promoteIntegers(a, b);
  if (a == b || last >= ElementF32 || last == ElementF16)
    return last;
  return first == ElementF16 ||
                 (isFloat8Element(first) && isFloat8Element(last))
             ? ElementF16
             : ElementF32;
}

static bool adapts(const Value *value) {
  return value->isWeak || (value->kind == ValueLiteral &&
                           value->element == ElementBool && !value->isTyped);
}

static bool adaptsTo(const Value *scalar, Element tensor) {
  return isFloatElement(tensor) || scalar->element == ElementBool ||
         (isIntegerElement(tensor) && !isFloatElement(scalar->element) &&
          fitsIn(tensor, scalar));
}

Element tritonCommonElement(const Value *a, const Value *b) {
  Element x = tritonElement(a), y = tritonElement(b);
  if (adapts(a) && !adapts(b) && adaptsTo(a, y))
    return y;
  return adapts(b) && !adapts(a) && adaptsTo(b, x) ? x : promoteTensors(x, y);
}

Element tritonCounterElement(Items range) {
  Element element = tritonElement(range.at[0]);
  FOR_EACH (part, range)
    element = promoteIntegers(element, tritonElement(*part));
  return element;
}

Element tritonScanElement(Operator op, Element element) {
  if (isFloatElement(element))
    return element == ElementBf16 ? ElementF32 : element;
  if (op == OperatorMultiply || elementWidth(element) >= 32)
    return element;
  return isSignedElement(element) ? ElementI32 : ElementU32;
}

// Anything but a constant bool is left as it is.
static const Value *typedBool(const Value *value) {
  static const Value typed[] = {{ValueLiteral, ElementBool, .isTyped = true},
                                {ValueLiteral, ElementBool, .isTyped = true,
                                 .interval = {1, 1}, .integer = 1}};
  return value->kind == ValueLiteral && value->element == ElementBool
             ? &typed[value->integer]
             : value;
}

static const Value *literalIn(Lowering *l, const Value *literal,
                              Element element) {
  Value *fixed = copyValue(
      l, element == ElementF32 ? floatLiteral(l, (float)literalAsFloat(literal))
                               : intLiteral(l, (int32_t)literal->integer));
  fixed->isWeak = false;
  fixed->derivation = literal->derivation;
  return fixed;
}

const Value *fixLiteral(Lowering *l, const Value *value) {
  if (value->kind == ValueTuple) {
    Items items = {0};
    FOR_EACH (item, value->items)
      VEC_PUSH(l->arena, items, fixLiteral(l, *item));
    return compoundValue(l, ValueTuple, items);
  }
  if (value->kind != ValueLiteral || !value->isWeak)
    return typedBool(value);
  Element element = tritonElement(value);
  return element == ElementI32 || element == ElementF32
             ? literalIn(l, value, element)
             : convert(l, value, element);
}

const Value *assignedInTriton(Lowering *l, const Expr *annotation,
                              const Value *value) {
  bool isConstexpr =
      annotation && !strcmp(decoratorName(annotation), "constexpr");
  return l->frame->isHost || isConstexpr ? value : fixLiteral(l, value);
}

static const Value *foldAsTensors(Lowering *l, Operator op, Element element,
                                  const Value *a, const Value *b) {
  if (element != ElementI32 && element != ElementF32)
    return operateIn(l, op, element, convert(l, a, element), b);
  const Value *result = operateIn(l, op, element, literalIn(l, a, element),
                                  literalIn(l, b, element));
  return result->element == ElementBool
             ? typedBool(result)
             : literalIn(l, result,
                         isFloatElement(result->element) ? ElementF32
                                                         : element);
}

// Bools are integers of one bit, which wrap.
static const Value *operateOnBools(Lowering *l, Operator op, const Value *a,
                                   const Value *b) {
  op = op == OperatorAdd || op == OperatorSubtract ? OperatorBitXor
       : op == OperatorMultiply                    ? OperatorBitAnd
                                                   : op;
  bool isLogical =
      keepsBools(op) || op == OperatorEqual || op == OperatorNotEqual;
  const Value *result =
      operateIn(l, op, isLogical ? ElementBool : ElementI32, a, b);
  return result->element == ElementBool
             ? result
             : truth(l, binaryInt(l, OperatorBitAnd, result, 1));
}

// A grid divides sizes, where truncating is the same but for `-(-n // 4)`.
static bool roundsDown(const Lowering *l, const Value *dividend) {
  if (!l->frame->isHost || l->host->isInHeuristic)
    return l->frame->isHost;
  MlirOperation op =
      dividend->kind == ValueTile ? definingOp(dividend->ir) : NO_OP;
  int64_t minuend;
  return op.ptr && opKind(op) == OpSubI &&
         constantInt(operandOf(op, 0), &minuend) && !minuend;
}

// Python's quotient is one less than C's where the remainder has the wrong
// sign.
static const Value *divideRoundingDown(Lowering *l, Operator op,
                                       Element element, const Value *a,
                                       const Value *b) {
  const Value *rest = operateIn(l, OperatorRemainder, element, a, b);
  const Value *result =
      op == OperatorRemainder ? rest : operateIn(l, op, element, a, b);
  const Value *isOff = selectValue(l, binaryInt(l, OperatorLess, b, 0),
                                   binaryInt(l, OperatorGreater, rest, 0),
                                   binaryInt(l, OperatorLess, rest, 0));
  return selectValue(l, isOff,
                     op == OperatorRemainder
                         ? binary(l, OperatorAdd, rest, b)
                         : binaryInt(l, OperatorSubtract, result, 1),
                     result);
}

const Value *tritonOperation(Lowering *l, Operator op, const Value *a,
                             const Value *b) {
  bool areLiterals = a->kind == ValueLiteral && b->kind == ValueLiteral;
  bool isBitwise = op >= OperatorShiftLeft && op <= OperatorBitXor;
  if (areLiterals && adapts(a) && adapts(b) &&
      !(isBitwise &&
        (isFloatElement(a->element) || isFloatElement(b->element))))
    return foldAsPython(l, op, a, b);
  bool compares = operatorPrecedence(op) == PrecedenceComparison;
  Element element = compares
                        ? promoteTensors(tritonElement(a), tritonElement(b))
                        : tritonCommonElement(a, b);
  bool isHalf = element == ElementF16 || element == ElementBf16;
  if (op == OperatorDivide ? isHalf || !isFloatElement(element)
                           : op == OperatorRemainder && isHalf)
    element = ElementF32;
  if (element == ElementBool)
    return typedBool(operateOnBools(l, op, a, b));
  if (areLiterals)
    return foldAsTensors(l, op, element, a, b);
  if (roundsDown(l, a) && isIntegerElement(element) &&
      isSignedElement(element) &&
      (op == OperatorQuotient || op == OperatorRemainder) &&
      (a->interval.low < 0 || b->interval.low < 0))
    return divideRoundingDown(l, op, element, a, b);
  if (isFloat8Element(element)) {
    const Value *wide = operateIn(l, op, ElementF32, a, b);
    return compares ? wide : convert(l, wide, element);
  }
  // The left operand decides whether a shift fills with the sign.
  if (op == OperatorShiftRight && a->kind == ValueTile &&
      isSignedElement(a->element) && isIntegerElement(element) &&
      !isSignedElement(element))
    return convert(l, operateIn(l, op, element - ElementU8 + ElementI8, a, b),
                   element);
  return operateIn(l, op, element, a, b);
}

const Value *tritonUnary(Lowering *l, Operator op, const Value *literal) {
  if (adapts(literal))
    return op == OperatorNot ? NULL : foldAsPython(l, op, literal, NULL);
  if (op == OperatorNot || (op == OperatorInvert && literal->isTyped))
    return typedBool(boolLiteral(literalAsFloat(literal) == 0));
  if (op != OperatorNegate)
    return NULL;
  return literal->isTyped ? literal
                          : fixLiteral(l, foldAsPython(l, op, literal, NULL));
}

void relaxRounding(const Lowering *l, Operator op, const Value *result) {
  if (op == OperatorDivide ? result->element == ElementF32
                           : op < OperatorDivide && !l->triton.roundsEachOp)
    setParsedAttr(definingOp(result->ir), "fastmath",
                  op == OperatorDivide ? "#arith.fastmath<arcp>"
                                       : "#arith.fastmath<contract>");
}
