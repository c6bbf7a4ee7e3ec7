// TileRules.c: the tile language's types for literals and for the results of
// operators.
#include "TileRules.h"

#include "Builtins/Builtins.h"

Element tileElement(const Value *value) { return value->element; }

// The type that a literal, or a weak tile, brings to a strong operand's.
static Element adapt(const Value *weak, Element strong) {
  if (isFloatElement(strong))
    return strong;
  if (isFloatElement(weak->element) || weak->element == ElementU64)
    return weak->element;
  if (strong != ElementBool &&
      intervalHolds(elementInterval(strong), weak->interval))
    return strong;
  bool isSmall = intervalHolds(elementInterval(ElementI32), weak->interval);
  return promote(strong, isSmall ? ElementI32 : ElementI64);
}

Element tileCommonElement(const Value *a, const Value *b) {
  if (a->isWeak == b->isWeak)
    return promote(a->element, b->element);
  return a->isWeak ? adapt(a, b->element) : adapt(b, a->element);
}

Element tileCounterElement(Items range) {
  (void)range;
  return ElementI64;
}

Element tileScanElement(Operator op, Element element) {
  (void)op;
  return sumElement(element);
}

// `x: const = ...` demands a constant, and `x: f32 = ...` converts.
const Value *assignedInTile(Lowering *l, const Expr *annotation,
                            const Value *value) {
  if (!annotation)
    return value;
  if (!isNameExpr(annotation, "const")) {
    Element element = expectType(l, lowerExpr(l, annotation), "an annotation");
    return convert(l, expectNumeric(l, value, "the value"), element);
  }
  if (!isConstant(value))
    fail(l, "a constant must be known at compile time, but got %s",
         describe(l, value));
  return value;
}

// The type that an operator works in.
static Element workingElement(Operator op, Element common) {
  if (op == OperatorDivide || isFloatElement(common))
    return floatResult(common);
  bool isLogical =
      (op >= OperatorBitAnd && op <= OperatorNotEqual) || keepsBools(op);
  return common == ElementBool && !isLogical ? ElementI32 : common;
}

const Value *tileOperation(Lowering *l, Operator op, const Value *a,
                           const Value *b) {
  return operateIn(l, op, workingElement(op, tileCommonElement(a, b)), a, b);
}
