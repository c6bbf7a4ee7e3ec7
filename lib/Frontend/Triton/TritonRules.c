// TritonRules.c: Triton's types for literals and for the results of operators.
//
// A constant follows Python's arithmetic and adapts to the tensor that it
// meets. Once it is assigned or returned, Triton makes it a tensor. Here it
// stays a literal that still folds, but in 32 bits, and no longer adapts.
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
  return value->isWeak ||
         (value->kind == ValueLiteral && value->element == ElementBool);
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

static const Value *literalIn(Lowering *l, const Value *literal,
                              Element element) {
  Value *fixed = copyValue(
      l, element == ElementF32 ? floatLiteral(l, (float)literalAsFloat(literal))
                               : intLiteral(l, (int32_t)literal->integer));
  fixed->isWeak = false;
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
    return value;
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

// Python's integers have no limit. 2**64, for masks and scales, is a float.
static const Value *checkedInteger(Lowering *l, Operator op, const Value *a,
                                   const Value *b, const Value *wrapped) {
  if (!isIntegerElement(wrapped->element))
    return wrapped;
  double x = literalAsFloat(a), y = literalAsFloat(b);
  double size = op == OperatorMultiply              ? x * y
                : op == OperatorPower               ? pow(x, y)
                : op == OperatorShiftLeft && x != 0 ? x * exp2(y)
                : op == OperatorAdd                 ? x + y
                : op == OperatorSubtract            ? x - y
                                                    : literalAsFloat(wrapped);
  if (size == 0x1p64 && !wrapped->integer)
    return floatLiteral(l, size);
  if (size > 0x1p64 || size < -0x1p63 ||
      (size == 0x1p64 && wrapped->integer > 0))
    fail(l, "this constant does not fit 64 bits");
  return size < 0         ? intLiteral(l, wrapped->integer)
         : size >= 0x1p63 ? unsignedLiteral(l, wrapped->integer)
                          : wrapped;
}

static bool isTwoToThe64(const Value *literal) {
  return isFloatElement(literal->element) && literal->real == 0x1p64;
}

// Python's division rounds down, and its remainder has the divisor's sign.
static const Value *foldAsPython(Lowering *l, Operator op, const Value *a,
                                 const Value *b) {
  bool divides = op == OperatorQuotient || op == OperatorRemainder;
  if ((divides || op == OperatorDivide) && literalAsFloat(b) == 0)
    raiseError(l, "ZeroDivisionError", "this divides by zero");
  if (op == OperatorSubtract && isTwoToThe64(a) && isIntLiteral(b) &&
      b->integer > 0)
    return unsignedLiteral(l, -(uint64_t)b->integer);
  if (op == OperatorRemainder && isTwoToThe64(b) &&
      isIntegerElement(a->element))
    return unsignedLiteral(l, a->integer);
  if (operatorPrecedence(op) == PrecedenceComparison &&
      (literalAsFloat(a) < 0) != (literalAsFloat(b) < 0))
    a = floatLiteral(l, literalAsFloat(a)); // Else it might wrap to a u64.
  const Value *result = foldBinary(l, op, a, b);
  if (!divides)
    return checkedInteger(l, op, a, b, result);
  double rest = literalAsFloat(foldBinary(l, OperatorRemainder, a, b));
  if (rest == 0 || (rest < 0) == (literalAsFloat(b) < 0))
    return result;
  return foldBinary(l, OperatorAdd, result,
                    op == OperatorQuotient ? intLiteral(l, -1) : b);
}

static const Value *foldAsTensors(Lowering *l, Operator op, Element element,
                                  const Value *a, const Value *b) {
  if (element != ElementI32 && element != ElementF32)
    return operateIn(l, op, element, convert(l, a, element), b);
  const Value *result = operateIn(l, op, element, literalIn(l, a, element),
                                  literalIn(l, b, element));
  return result->element == ElementBool
             ? result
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
  if (areLiterals)
    return foldAsTensors(l, op, element, a, b);
  if (element == ElementBool)
    return operateOnBools(l, op, a, b);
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

void relaxRounding(const Lowering *l, Operator op, const Value *result) {
  if (op == OperatorDivide ? result->element == ElementF32
                           : op < OperatorDivide && !l->triton.roundsEachOp)
    setParsedAttr(definingOp(result->ir), "fastmath",
                  op == OperatorDivide ? "#arith.fastmath<arcp>"
                                       : "#arith.fastmath<contract>");
}
