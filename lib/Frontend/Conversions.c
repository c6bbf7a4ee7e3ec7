// Conversions.c: from one element type to another.
#include "Derivation.h"
#include "Python/Python.h"

Element ownElement(Lowering *l, const Value *value) {
  return l->language->types.ownElement(value);
}

Element commonElement(Lowering *l, const Value *a, const Value *b) {
  return l->language->types.commonElement(a, b);
}

static const Value *integerConstant(Lowering *l, int64_t value,
                                    Element element) {
  int unused = 64 - elementWidth(element);
  uint64_t top = (uint64_t)value << unused;
  value = isSignedElement(element) ? (int64_t)top >> unused
                                   : (int64_t)(top >> unused);
  MlirValue ir =
      buildInt(builder(l), elementIrType(l->context, element), value);
  Value *constant = tileValue(l, ir, element, (Axes){0});
  constant->interval = (Interval){value, value};
  constant->symbol = numberSymbol(&l->symbols, value);
  return constant;
}

static const Value *floatConstant(Lowering *l, double value, Element element) {
  MlirValue ir =
      buildFloat(builder(l), elementIrType(l->context, element), value);
  return tileValue(l, ir, element, (Axes){0});
}

// Where MLIR's constants would round twice or not saturate, a cast does it.
static const Value *convertLiteral(Lowering *l, const Value *literal,
                                   Element element) {
  const int64_t exactLimit = (int64_t)1 << 53;
  double real = literalAsFloat(literal);
  if (element == ElementBool)
    return integerConstant(l, real != 0, element);
  if (!isFloatElement(literal->element)) {
    if (!isFloatElement(element))
      return integerConstant(l, literal->integer, element);
    if (!intervalHolds((Interval){-exactLimit, exactLimit}, literal->interval))
      return convert(l, integerConstant(l, literal->integer, literal->element),
                     element);
  }
  if (isFloatElement(element) && !isFloat8Element(element))
    return floatConstant(l, real, element);
  Element exact = (float)real == real ? ElementF32 : ElementF64;
  return convert(l, floatConstant(l, real, exact), element);
}

static Value *retyped(Lowering *l, const Value *tile, MlirValue ir,
                      Element element) {
  Value *result = tileValue(l, ir, element, tile->axes);
  result->padding = tile->padding;
  return result;
}

static const Value *convertNumber(Lowering *l, const Value *value,
                                  Element element) {
  if (value->kind == ValueLiteral)
    return convertLiteral(l, value, element);
  if (value->element == element && !value->isWeak)
    return value;
  if (element == ElementBool)
    return truth(l, value);
  if (value->element == element) {
    Value *strong = copyValue(l, value);
    strong->isWeak = false;
    return strong;
  }
  if (isFloatElement(value->element) || isFloatElement(element)) {
    MlirType type = tileIrType(l, element, value->axes);
    MlirValue ir = buildValue(builder(l), OpCast, type, VALUES(value->ir));
    Element integer = isFloatElement(element) ? value->element : element;
    if (isIntegerElement(integer) && !isSignedElement(integer))
      setUnitAttr(definingOp(ir), "isUnsigned");
    return retyped(l, value, ir, element);
  }
  Value *result =
      retyped(l, value,
              buildResize(builder(l), value->ir, elementWidth(element),
                          isSignedElement(value->element)),
              element);
  if (intervalHolds(result->interval, value->interval)) {
    result->interval = value->interval;
    result->symbol = value->symbol;
  } else {
    // As a formula, the same narrowing written twice still cancels in a slice.
    Symbols *s = &l->symbols;
    const Symbol *low = numberSymbol(s, result->interval.low);
    const Symbol *mask =
        numberSymbol(s, result->interval.high - result->interval.low);
    const Symbol *shifted =
        binarySymbol(s, OperatorSubtract, value->symbol, low);
    if (value->element == ElementU64)
      shifted = unsignedSymbol(s, shifted);
    result->symbol = binarySymbol(
        s, OperatorAdd, binarySymbol(s, OperatorBitAnd, shifted, mask), low);
  }
  return result;
}

const Value *convert(Lowering *l, const Value *value, Element element) {
  const Value *result = convertNumber(l, value, element);
  return element == ElementBool ? result : keepDerivation(l, result, value);
}

const Value *bitcast(Lowering *l, const Value *value, Element element) {
  value = convert(l, value, ownElement(l, value));
  if (elementWidth(value->element) != elementWidth(element))
    fail(l, "a bitcast needs types of one width, but got %s and %s",
         elementName(value->element), elementName(element));
  if (value->element == element ||
      !(isFloatElement(value->element) || isFloatElement(element)))
    return convert(l, value, element);
  return elementwise(l, "arith.bitcast", element, ITEMS(value));
}

const Value *truth(Lowering *l, const Value *value) {
  switch (value->kind) {
  case ValueNone:
    return &falseValue;
  case ValueString:
    return boolLiteral(*value->string);
  case ValueTuple:
    return boolLiteral(value->items.count);
  case ValueDict:
    return boolLiteral(entriesOf(l, value).count);
  case ValueConstexpr:
    return truth(l, value->inner);
  case ValueMember:
    return value->object->type->class->kind == ClassFlag
               ? truth(l, value->object->value)
               : &trueValue;
  case ValueType:
  case ValueHelper:
  case ValueBuiltin:
  case ValueRecord:
    if (l->language->truth.objectsAreTrue)
      return &trueValue;
    return expectNumeric(l, value, "a condition");
  case ValuePointer:
    return truth(l, pointerAsInteger(l, value));
  case ValueLiteral:
    return boolLiteral(literalAsFloat(value) != 0);
  default:
    expectNumeric(l, value, "a condition");
    return value->element == ElementBool
               ? value
               : binaryInt(l, OperatorNotEqual, value, 0);
  }
}
