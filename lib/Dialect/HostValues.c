// HostValues.c: turn scalar integer ops back into formulas.
//
//   %0 = tile.dim %x, 1                  let $n0 = N - 2
//   %1 = arith.subi %0, %c2         ->   let $n1 = max($n0, 0)
//   %2 = arith.maxsi %1, %c0
//
// The host has only 64 bits, so a narrower integer is kept sign-extended, and a
// bool as 0 or 1.

#include "tilec/Dialect/HostValues.h"

#include "tilec/Dialect/Access.h"

// An op that is not here gets a leaf's kind.
static const FormulaKind binaryOps[OpKindCount] = {
    [OpAddI] = FormulaAdd,         [OpSubI] = FormulaSubtract,
    [OpMulI] = FormulaMultiply,    [OpAndI] = FormulaBitAnd,
    [OpOrI] = FormulaBitOr,        [OpXorI] = FormulaBitXor,
    [OpShlI] = FormulaShiftLeft,   [OpDivSI] = FormulaDivide,
    [OpDivUI] = FormulaDivide,     [OpRemSI] = FormulaRemainder,
    [OpRemUI] = FormulaRemainder,  [OpShrSI] = FormulaShiftRight,
    [OpShrUI] = FormulaShiftRight, [OpMaxSI] = FormulaMax,
    [OpMaxUI] = FormulaMax,        [OpMinSI] = FormulaMin,
    [OpMinUI] = FormulaMin,
};

static Formula zeroExtended(Formula x, int bits) {
  return bits == 64 ? x : bitAnd(x, ((int64_t)1 << bits) - 1);
}

static Formula wrapped(Formula x, int bits) {
  x = zeroExtended(x, bits);
  if (bits == 1 || bits == 64)
    return x;
  int64_t sign = (int64_t)1 << (bits - 1);
  return minus(bitXor(x, sign), sign);
}

static Formula comparison(IntPredicate predicate, Formula x, Formula y) {
  static const FormulaKind kinds[] = {
      [CmpEq] = FormulaEqual,    [CmpNe] = FormulaNotEqual,
      [CmpSlt] = FormulaLess,    [CmpSle] = FormulaLessEqual,
      [CmpSgt] = FormulaGreater, [CmpSge] = FormulaGreaterEqual};
  return predicate >= CmpUlt
             ? unsignedFormula(kinds[predicate - CmpUlt + CmpSlt], x, y)
             : operatorFormula(kinds[predicate], x, y, NULL);
}

static bool hasFormula(OpKind kind) {
  return binaryOps[kind] || hasTrait(kind, TraitResizes) || kind == OpAbsI ||
         kind == OpCmpI || kind == OpSelect;
}

static bool wraps(OpKind kind) {
  return kind == OpAddI || kind == OpSubI || kind == OpMulI || kind == OpShlI;
}

// A signed overflow rules the variant out. That suits sizes, but arithmetic on
// a u64 passes 2^63 in its normal course, so with `mayWrap` it is unsigned.
static Formula formulaOfOp(MlirOperation op, const Formula in[3],
                           bool mayWrap) {
  OpKind kind = opKind(op);
  int bits = elementBits(typeOf(operandOf(op, 0)));
  switch (kind) {
  case OpExtSI:
    return bits == 1 ? minus(0, in[0]) : in[0];
  case OpExtUI:
    return zeroExtended(in[0], bits);
  case OpTruncI:
    return in[0];
  case OpAbsI:
    return larger(in[0], minus(0, in[0]));
  case OpCmpI:
    return comparison(getIntAttr(op, "predicate", 0), in[0], in[1]);
  case OpSelect:
    return ifElse(in[0], in[1], in[2]);
  default:
    if (hasTrait(kind, TraitUnsigned) || (bits == 64 && mayWrap && wraps(kind)))
      return unsignedFormula(binaryOps[kind], zeroExtended(in[0], bits),
                             zeroExtended(in[1], bits));
    return operatorFormula(binaryOps[kind], in[0], in[1], NULL);
  }
}

static bool isParameter(MlirValue value) {
  return mlirValueIsABlockArgument(value) &&
         opKind(mlirBlockGetParentOperation(
             mlirBlockArgumentGetOwner(value))) == OpFunc;
}

static bool followsFromParameters(Map *proven, MlirValue value) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  if (!mlirTypeIsAInteger(typeOf(value)))
    return false;
  if (isParameter(value) || kind == OpConstant || kind == OpNumPrograms ||
      kind == OpLaunchValue || mapGet(proven, value.ptr))
    return true;
  if (kind == OpDim)
    return isViewParameter(operandOf(op, 0));
  if (!hasFormula(kind))
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!followsFromParameters(proven, operandOf(op, i)))
      return false;
  mapValue(proven, value, value);
  return true;
}

bool isHostValue(MlirValue value) {
  Arena arena = {0};
  bool follows = followsFromParameters(&(Map){&arena}, value);
  arenaFree(&arena);
  return follows;
}

// The host holds an unsigned parameter zero-extended.
static bool isDeclaredSigned(Arena *arena, MlirOperation kernel,
                             MlirValue scalar) {
  Interface interface = interfaceOf(arena, kernel);
  const Formal *formal = formalNamed(&interface, parameterName(scalar));
  return formal && isSignedElement(formal->element);
}

static bool takesU64(Arena *arena, MlirOperation kernel) {
  Formals formals = interfaceOf(arena, kernel).formals;
  FOR_EACH (formal, formals)
    if (formal->kind == PassedScalar && formal->element == ElementU64)
      return true;
  return false;
}

static Formula formulaOf(Map *names, MlirOperation kernel, MlirValue value) {
  MlirOperation op = definingOp(value);
  int64_t constant;
  if (constantInt(value, &constant))
    return launchNumber(kernel, constant);
  if (opKind(op) == OpDim)
    return sizeFormula(operandOf(op, 0), getIntAttr(op, "axis", 0));
  if (opKind(op) == OpNumPrograms)
    return gridSize(op, getIntAttr(op, "axis", 0));
  if (opKind(op) == OpExtSI && elementBits(typeOf(operandOf(op, 0))) > 1)
    return formulaOf(names, kernel, operandOf(op, 0));
  Formula formula = mapGet(names, value.ptr);
  if (formula)
    return formula;

  if (!op.ptr) {
    formula = scalarFormula(value);
    if (isDeclaredSigned(names->arena, kernel, value))
      return formula;
  } else if (opKind(op) == OpLaunchValue) {
    formula = getFormulaAttr(op, "value");
  } else {
    Formula in[3] = {0};
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      in[i] = formulaOf(names, kernel, operandOf(op, i));
    formula = formulaOfOp(op, in, takesU64(names->arena, kernel));
  }
  formula = nameValue(kernel, wrapped(formula, elementBits(typeOf(value))));
  mapSet(names, value.ptr, formula);
  return formula;
}

Formula hostFormula(Map *names, MlirOperation kernel, MlirValue value) {
  return isHostValue(value) ? formulaOf(names, kernel, value) : NULL;
}

// A map has five axes, and an offset that only the kernel knows takes two.
enum { MapAxes = 5, MapAxesBesideOffset = 3 };

bool isMappable(MlirValue view) {
  int rank = valueShape(view).rank;
  if (definingKind(view) == OpSubview) {
    MlirValue parent = operandOf(definingOp(view), 0);
    int64_t axes[MaxRank];
    getIntsAttr(definingOp(view), "axes", axes, MaxRank);
    return isViewParameter(parent) && rank >= 2 &&
           rank <= MapAxesBesideOffset &&
           axes[rank - 1] == valueShape(parent).rank - 1;
  }
  if (definingKind(view) != OpMakeView)
    return false;
  MadeView made = madeViewOf(definingOp(view));
  int64_t last;
  bool hostKnowsAll = isHostValue(made.offset);
  for (int axis = 0; axis < made.rank; axis++) {
    hostKnowsAll &= isHostValue(made.size[axis]);
    if (!isHostValue(made.stride[axis]))
      return false;
  }
  return rank >= 2 && rank <= (hostKnowsAll ? MapAxes : MapAxesBesideOffset) &&
         isParameter(made.pointer) &&
         constantInt(made.stride[made.rank - 1], &last) && last == 1;
}
