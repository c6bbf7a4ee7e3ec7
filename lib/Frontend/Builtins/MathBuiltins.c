// MathBuiltins.c: the built-ins that work on each element by itself.
#include "Builtins.h"

#include <math.h>
#include <string.h>

static const Value *numberAt(Lowering *l, Arguments a, int i) {
  if (isNumeric(a.at[i]))
    return a.at[i];
  return expectNumeric(
      l, a.at[i], arenaFormat(l->arena, "an argument of %s", a.builtin->name));
}

static const Value *lowerFunction(Lowering *l, Arguments a) {
  const Value *x = numberAt(l, a, 0);
  if (x->kind == ValueLiteral)
    return floatLiteral(l, a.builtin->fold(literalAsFloat(x)));
  return floatFunction(l, a.builtin->opName, ITEMS(x));
}

static const Value *lowerRounding(Lowering *l, Arguments a) {
  return isFloatElement(numberAt(l, a, 0)->element) ? lowerFunction(l, a)
                                                    : a.at[0];
}

static const Value *lowerAbs(Lowering *l, Arguments a) {
  const Value *x = numberAt(l, a, 0);
  if (!isFloatElement(x->element))
    return isSignedElement(x->element)
               ? binary(l, OperatorMaximum, x, unary(l, OperatorNegate, x))
               : x;
  if (x->kind == ValueLiteral || isFloat8Element(x->element))
    return lowerFunction(l, a);
  return elementwise(l, "math.absf", x->element, ITEMS(x));
}

static void allowApproximation(const Value *result) {
  setParsedAttr(definingOp(result->ir), "fastmath", "#arith.fastmath<afn>");
}

static const Value *lowerTanh(Lowering *l, Arguments a) {
  const Value *x = numberAt(l, a, 0);
  const char *precision = precisionName(l, a.at[1]);
  if (precision && strcmp(precision, "fast") != 0)
    fail(l, "the precision of tanh must be \"ieee\" or \"fast\"");
  if (!precision || x->kind == ValueLiteral || x->element == ElementF64)
    return lowerFunction(l, a);
  const Value *result =
      floatFunction(l, "math.tanh", ITEMS(convert(l, x, ElementF32)));
  allowApproximation(result);
  bool isHalf = x->element == ElementF16 || x->element == ElementBf16;
  return isHalf ? convert(l, result, x->element) : result;
}

static const Value *lowerSigmoid(Lowering *l, Arguments a) {
  const Value *x = numberAt(l, a, 0), *one = floatLiteral(l, 1);
  if (x->kind == ValueLiteral)
    return floatLiteral(l, 1 / (1 + exp(-literalAsFloat(x))));
  const Value *wide = convert(l, x, promote(x->element, ElementF32));
  const Value *decay =
      floatFunction(l, "math.exp", ITEMS(unary(l, OperatorNegate, wide)));
  const Value *result =
      binary(l, OperatorDivide, one, binary(l, OperatorAdd, one, decay));
  // The exponential is approximate already, so the division may be too.
  allowApproximation(result);
  bool isHalf = x->element == ElementF16 || x->element == ElementBf16;
  return isHalf ? convert(l, result, x->element) : result;
}

static const Value *lowerFma(Lowering *l, Arguments a) {
  const Value *x = numberAt(l, a, 0), *y = numberAt(l, a, 1),
              *z = numberAt(l, a, 2);
  if (isConstant(x) && isConstant(y) && isConstant(z))
    return floatLiteral(
        l, fma(literalAsFloat(x), literalAsFloat(y), literalAsFloat(z)));
  return floatFunction(l, "math.fma", ITEMS(x, y, z));
}

static const Value *lowerPow(Lowering *l, Arguments a) {
  return binary(l, OperatorPower, a.at[0], a.at[1]);
}

const Value *propagateNan(Lowering *l, const Value *result, Items operands,
                          const Value *isWanted) {
  if (!expectConstantBool(l, isWanted, "propagate_nan"))
    return result;
  FOR_EACH (operand, operands) {
    const Value *isNan = isFloatElement((*operand)->element)
                             ? binary(l, OperatorNotEqual, *operand, *operand)
                             : &falseValue;
    if (isNan != &falseValue)
      result = selectValue(l, isNan, floatLiteral(l, NAN), result);
  }
  return result;
}

static const Value *lowerMaximum(Lowering *l, Arguments a) {
  return propagateNan(l, binary(l, OperatorMaximum, a.at[0], a.at[1]),
                      (Items){a.at, 2}, a.at[2]);
}

static const Value *lowerMinimum(Lowering *l, Arguments a) {
  return propagateNan(l, binary(l, OperatorMinimum, a.at[0], a.at[1]),
                      (Items){a.at, 2}, a.at[2]);
}

static const Value *lowerClamp(Lowering *l, Arguments a) {
  const Value *raised = binary(l, OperatorMaximum, a.at[0], a.at[1]);
  return propagateNan(l, binary(l, OperatorMinimum, raised, a.at[2]),
                      (Items){a.at, 3}, a.at[3]);
}

static const Value *lowerWhere(Lowering *l, Arguments a) {
  const Value *condition = truth(l, numberAt(l, a, 0));
  if (a.at[1]->kind == ValuePointer || a.at[2]->kind == ValuePointer)
    return selectPointer(l, condition, a.at[1], a.at[2]);
  const Value *x = numberAt(l, a, 1), *y = numberAt(l, a, 2);
  if (!isConstant(condition) || !isConstant(x) || !isConstant(y))
    return selectValue(l, condition, x, y);
  const Value *chosen = condition->integer ? x : y;
  Element element = promote(x->element, y->element);
  return chosen->element == element ? chosen
         : isFloatElement(element)  ? floatLiteral(l, literalAsFloat(chosen))
                                    : intLiteral(l, chosen->integer);
}

static const Value *lowerIsNan(Lowering *l, Arguments a) {
  return binary(l, OperatorNotEqual, numberAt(l, a, 0), a.at[0]);
}

static const Value *lowerIsInf(Lowering *l, Arguments a) {
  return binary(l, OperatorEqual, lowerAbs(l, a), floatLiteral(l, INFINITY));
}

static const Value *lowerCeilDivide(Lowering *l, Arguments a) {
  expectInteger(l, a.at[0], "an argument of cdiv");
  return ceilDivide(l, a.at[0],
                    expectInteger(l, a.at[1], "an argument of cdiv"));
}

static const Value *lowerNextPowerOfTwo(Lowering *l, Arguments a) {
  return nextPowerOfTwo(
      l, expectInteger(l, a.at[0], "the argument of next_power_of_2"));
}

static double reciprocalRoot(double x) { return 1 / sqrt(x); }

const Builtin mathBuiltins[] = {
    {"exp", "x", lowerFunction, IsMethod, "math.exp", exp},
    {"exp2", "x", lowerFunction, IsMethod, "math.exp2", exp2},
    {"expm1", "x", lowerFunction, IsMethod, "math.expm1", expm1},
    {"log", "x", lowerFunction, IsMethod, "math.log", log},
    {"log2", "x", lowerFunction, IsMethod, "math.log2", log2},
    {"log10", "x", lowerFunction, IsMethod, "math.log10", log10},
    {"log1p", "x", lowerFunction, IsMethod, "math.log1p", log1p},
    {"sqrt", "x", lowerFunction, IsMethod, "math.sqrt", sqrt},
    {"rsqrt", "x", lowerFunction, IsMethod, "math.rsqrt", reciprocalRoot},
    {"sin", "x", lowerFunction, IsMethod, "math.sin", sin},
    {"cos", "x", lowerFunction, IsMethod, "math.cos", cos},
    {"tan", "x", lowerFunction, IsMethod, "math.tan", tan},
    {"tanh", "x, precision=None", lowerTanh, IsMethod, "math.tanh", tanh},
    {"erf", "x", lowerFunction, IsMethod, "math.erf", erf},
    {"floor", "x", lowerRounding, IsMethod, "math.floor", floor},
    {"ceil", "x", lowerRounding, IsMethod, "math.ceil", ceil},
    {"trunc", "x", lowerRounding, IsMethod, "math.trunc", trunc},
    {"round", "x", lowerRounding, IsMethod, "math.roundeven", nearbyint},
    {"abs", "x", lowerAbs, IsMethod, "math.absf", fabs},
    {"isinf", "x", lowerIsInf, IsMethod, "math.absf", fabs},
    {"isnan", "x", lowerIsNan, IsMethod},
    {"sigmoid", "x", lowerSigmoid, IsMethod},
    {"fma", "x, y, z", lowerFma},
    {"pow", "x, y", lowerPow},
    {"maximum", "x, y, propagate_nan=False", lowerMaximum},
    {"minimum", "x, y, propagate_nan=False", lowerMinimum},
    {"clamp", "x, min, max, propagate_nan=False", lowerClamp, IsMethod},
    {"where", "condition, x, y", lowerWhere},
    {"cdiv", "x, div", lowerCeilDivide, IsMethod},
    {"next_power_of_2", "n", lowerNextPowerOfTwo},
    {NULL},
};
