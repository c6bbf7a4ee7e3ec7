#include "Naturals.h"

#include "tilec/Dialect/HostValues.h"

static MlirOperation loopOfCounter(MlirValue value) {
  if (!mlirValueIsABlockArgument(value) || mlirBlockArgumentGetArgNumber(value))
    return NO_OP;
  MlirOperation owner =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  return opKind(owner) == OpFor ? owner : NO_OP;
}

static bool operandsCan(Naturals *n, MlirOperation op, int first, int count) {
  for (int i = first; i < first + count; i++)
    if (!canBeNatural(n, operandOf(op, i)))
      return false;
  return true;
}

// A divisor may be a difference, such as the rows left for the last group. For
// any other value, a guard that a difference is not negative could fail on
// valid calls.
static bool canBeDivisor(Naturals *n, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (canBeNatural(n, value))
    return true;
  switch (opKind(op)) {
  case OpSubI:
    return isHostValue(operandOf(op, 0)) && operandsCan(n, op, 0, 2);
  case OpMinSI:
    return canBeDivisor(n, operandOf(op, 0)) &&
           canBeDivisor(n, operandOf(op, 1));
  case OpSelect:
    return operandsCan(n, op, 1, 1) && canBeDivisor(n, operandOf(op, 2));
  default:
    return false;
  }
}

// The d of a select on `d == -1`, which the language puts round a division.
static MlirValue testedDivisor(Naturals *n, MlirOperation select) {
  MlirOperation test = definingOp(operandOf(select, 0));
  int64_t constant;
  return opKind(test) == OpCmpI && getIntAttr(test, "predicate", 0) == CmpEq &&
                 constantInt(operandOf(test, 1), &constant) && constant == -1 &&
                 definingKind(operandOf(select, 1)) == OpSubI &&
                 canBeDivisor(n, operandOf(test, 0))
             ? operandOf(test, 0)
             : NO_VALUE;
}

static bool isProvable(Naturals *n, MlirValue value) {
  int64_t constant;
  if (!isInteger(typeOf(value)) || elementBits(typeOf(value)) < 32)
    return false;
  if (constantInt(value, &constant))
    return constant >= 0;
  if (isHostValue(value))
    return true;
  if (loopOfCounter(value).ptr)
    return operandsCan(n, loopOfCounter(value), 0, 2);
  MlirOperation op = definingOp(value);
  if (hasTrait(opKind(op), TraitCopiesElements | TraitResizes))
    return operandsCan(n, op, 0, 1);
  switch (opKind(op)) {
  case OpProgramId:
  case OpArange:
    return true;
  case OpRemSI:
  case OpRemUI:
  case OpDivUI:
  case OpShrSI:
  case OpShrUI:
    return operandsCan(n, op, 0, 1);
  case OpAddI:
  case OpMulI:
  case OpMinSI:
  case OpMaxSI:
    return operandsCan(n, op, 0, 2);
  case OpDivSI:
    return operandsCan(n, op, 0, 1) && canBeDivisor(n, operandOf(op, 1));
  case OpSelect:
    return testedDivisor(n, op).ptr ? operandsCan(n, op, 2, 1)
                                    : operandsCan(n, op, 1, 2);
  default:
    return false;
  }
}

bool canBeNatural(Naturals *naturals, MlirValue value) {
  if (!mapGet(&naturals->provable, value.ptr))
    mapSet(&naturals->provable, value.ptr,
           isProvable(naturals, value) ? value.ptr : naturals->kernel.ptr);
  return mapGet(&naturals->provable, value.ptr) == value.ptr;
}

static Formula ceilingOf(Naturals *n, MlirValue value);

// The value can have wrapped only if its ceiling does not fit.
static Formula mustFit(Naturals *n, MlirValue value, Formula ceiling) {
  if (elementBits(typeOf(value)) == 32)
    addGuard(n->kernel, atMost(ceiling, INT32_MAX));
  return ceiling;
}

static Formula ceilingOfPair(Naturals *n, MlirOperation op, int first,
                             FormulaKind kind) {
  Formula x = ceilingOf(n, operandOf(op, first));
  Formula y = ceilingOf(n, operandOf(op, first + 1));
  return nameValue(n->kernel, operatorFormula(kind, x, y, NULL));
}

static Formula ceilingOfDivision(Naturals *n, MlirOperation op) {
  OpKind kind = opKind(op);
  MlirValue divisor = withoutSplat(operandOf(op, 1));
  if (isHostValue(divisor) && canBeNatural(n, divisor)) {
    Formula x = ceilingOf(n, operandOf(op, 0));
    Formula y = ceilingOf(n, operandOf(op, 1));
    return nameValue(n->kernel, kind == OpRemSI || kind == OpRemUI
                                    ? smaller(x, larger(minus(y, 1), 0))
                                    : over(x, larger(y, 1)));
  }
  if (kind == OpDivSI)
    ceilingOf(n, divisor);
  return ceilingOf(n, operandOf(op, 0));
}

static Formula inferCeiling(Naturals *n, MlirValue value) {

  int64_t constant;
  if (constantInt(value, &constant))
    return launchNumber(n->kernel, constant);
  if (isHostValue(value)) {
    Formula exact = hostFormula(&n->names, n->kernel, value);
    addGuard(n->kernel, atLeast(exact, 0));
    return exact;
  }
  MlirOperation op = loopOfCounter(value);
  if (op.ptr) {
    ceilingOf(n, operandOf(op, 0));
    return nameValue(n->kernel, minus(ceilingOf(n, operandOf(op, 1)), 1));
  }
  op = definingOp(value);
  switch (opKind(op)) {
  case OpProgramId:
    return nameValue(n->kernel,
                     minus(gridSize(op, getIntAttr(op, "axis", 0)), 1));
  case OpArange:
    return launchNumber(n->kernel, valueShape(value).dim[0] - 1);
  case OpTruncI:
    return mustFit(n, value, ceilingOf(n, operandOf(op, 0)));
  case OpAddI:
    return mustFit(n, value, ceilingOfPair(n, op, 0, FormulaAdd));
  case OpMulI:
    return mustFit(n, value, ceilingOfPair(n, op, 0, FormulaMultiply));
  case OpMinSI:
    return ceilingOfPair(n, op, 0, FormulaMin);
  case OpSubI: {
    Formula whole = ceilingOf(n, operandOf(op, 0));
    addGuard(n->kernel, atLeast(whole, ceilingOf(n, operandOf(op, 1))));
    return whole;
  }
  case OpMaxSI:
    return ceilingOfPair(n, op, 0, FormulaMax);
  case OpSelect:
    if (!testedDivisor(n, op).ptr)
      return ceilingOfPair(n, op, 1, FormulaMax);
    ceilingOf(n, testedDivisor(n, op));
    return ceilingOf(n, operandOf(op, 2));
  default:
    return isIntDivision(opKind(op)) ? ceilingOfDivision(n, op)
                                     : ceilingOf(n, operandOf(op, 0));
  }
}

// A name or a number. Asking for it adds the guards.
static Formula ceilingOf(Naturals *n, MlirValue value) {
  if (!mapGet(&n->ceilings, value.ptr))
    mapSet(&n->ceilings, value.ptr, inferCeiling(n, value));
  return mapGet(&n->ceilings, value.ptr);
}

bool requireNatural(Naturals *naturals, MlirValue value) {
  return canBeNatural(naturals, value) && ceilingOf(naturals, value);
}
