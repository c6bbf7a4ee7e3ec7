#include "tilec/Dialect/Trace.h"

#include "tilec/Dialect/Access.h"

Formula programIdFormula(MlirOperation op, int axis) {
  return leafFormula(mlirOperationGetContext(op), FormulaProgramId, NULL, axis);
}

Formula iterationFormula(MlirOperation loop) {
  int depth = 0;
  for (MlirOperation op = loop; (op = enclosingOp(op, OpFor)).ptr;)
    depth++;
  return leafFormula(mlirOperationGetContext(loop), FormulaIteration, NULL,
                     depth);
}

static Formula traceOperand(Tracer *tracer, MlirOperation op, int i) {
  return traceValue(tracer, operandOf(op, i));
}

Formula traceTrips(Tracer *tracer, MlirOperation loop) {
  Formula span =
      minus(traceOperand(tracer, loop, 1), traceOperand(tracer, loop, 0));
  return normalCount(cdiv(span, traceOperand(tracer, loop, 2)));
}

static Formula traceArgument(Tracer *tracer, MlirValue value) {
  MlirOperation owner =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  intptr_t number = mlirBlockArgumentGetArgNumber(value);
  if (opKind(owner) == OpFunc)
    return tracer->arguments ? tracer->arguments[number].integer
                             : scalarFormula(value);
  if (opKind(owner) != OpFor || number)
    return NULL;
  return plus(traceOperand(tracer, owner, 0),
              times(traceOperand(tracer, owner, 2), iterationFormula(owner)));
}

static Formula traceSize(const Tracer *tracer, MlirValue view, int axis) {
  if (!isViewParameter(view))
    return NULL;
  intptr_t number = mlirBlockArgumentGetArgNumber(view);
  return tracer->arguments ? tracer->arguments[number].window.size[axis]
                           : sizeFormula(view, axis);
}

// The front end keeps a division from its zero divisor, with selects that give
// what a formula's `//` and `%` give anyway.
static Formula guardedDivision(Tracer *tracer, MlirOperation select) {
  MlirOperation test = definingOp(operandOf(select, 0)),
                division = definingOp(operandOf(select, 2));
  OpKind kind = opKind(division);
  if ((kind != OpDivSI && kind != OpRemSI) || opKind(test) != OpCmpI ||
      getIntAttr(test, "predicate", -1) != CmpEq || !isZero(operandOf(test, 1)))
    return NULL;
  MlirValue dividend = operandOf(division, 0), divisor = operandOf(test, 0);
  MlirOperation safe = definingOp(operandOf(division, 1));
  if (opKind(safe) != OpSelect ||
      !sameValue(operandOf(safe, 0), resultOf(test)) ||
      !sameValue(operandOf(safe, 2), divisor) ||
      !(kind == OpDivSI ? isZero(operandOf(select, 1))
                        : sameValue(operandOf(select, 1), dividend)))
    return NULL;
  Formula x = traceValue(tracer, dividend), y = traceValue(tracer, divisor);
  return kind == OpDivSI ? over(x, y) : modulo(x, y);
}

static Formula derive(Tracer *tracer, MlirValue value) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  int64_t constant;
  if (constantInt(value, &constant))
    return launchNumber(op, constant);
  if (kind == OpExtSI && !definingOp(operandOf(op, 0)).ptr &&
      elementBits(typeOf(operandOf(op, 0))) > 1)
    return traceArgument(tracer, operandOf(op, 0));
  // Narrower arithmetic may wrap.
  if (elementBits(typeOf(value)) != 64)
    return NULL;
  if (!op.ptr)
    return traceArgument(tracer, value);
  int axis = (int)getIntAttr(op, "axis", 0);
  if (kind == OpProgramId)
    return programIdFormula(op, axis);
  if (kind == OpSelect)
    return guardedDivision(tracer, op);
  if (kind == OpNumPrograms)
    return tracer->grid ? tracer->grid[axis] : gridSize(op, axis);
  if (kind == OpDim)
    return traceSize(tracer, operandOf(op, 0), axis);
  if (!arithmeticOf(kind))
    return NULL;
  return operatorFormula(arithmeticOf(kind), traceOperand(tracer, op, 0),
                         traceOperand(tracer, op, 1), NULL);
}

FormulaKind arithmeticOf(OpKind kind) {
  static const FormulaKind kinds[OpKindCount] = {
      [OpAddI] = FormulaAdd,        [OpSubI] = FormulaSubtract,
      [OpMulI] = FormulaMultiply,   [OpDivSI] = FormulaDivide,
      [OpRemSI] = FormulaRemainder, [OpMaxSI] = FormulaMax,
      [OpMinSI] = FormulaMin};
  return kinds[kind];
}

Formula traceValue(Tracer *tracer, MlirValue value) {
  static const FormulaNode unknown;
  if (!value.ptr || isTile(typeOf(value)) || !isInteger(typeOf(value)))
    return NULL;
  Formula formula = mapGet(&tracer->formulas, value.ptr);
  if (!formula) {
    formula = normalForm(derive(tracer, value));
    mapSet(&tracer->formulas, value.ptr, formula ? formula : &unknown);
  }
  return formula == &unknown ? NULL : formula;
}

static int dynamicAxesBefore(Shape shape, int axis) {
  shape.rank = axis;
  return dynamicAxisCount(shape);
}

MlirValue lengthValue(MlirValue tile, int axis) {
  MlirOperation op = definingOp(tile);
  Shape shape = valueShape(tile);
  if (!op.ptr || shape.dim[axis] != DYNAMIC_SIZE)
    return NO_VALUE;
  int before = dynamicAxesBefore(shape, axis);
  intptr_t count = mlirOperationGetNumOperands(op);
  int64_t order[MaxRank];
  switch (opKind(op)) {
  case OpLoad:
    return accessOf(op).size[before];
  case OpArange:
  case OpSplat:
  case OpBroadcast:
    return operandOf(op, count - dynamicAxisCount(shape) + before);
  case OpScan:
    return lengthValue(operandOf(op, 0), axis);
  case OpFor:
    return lengthValue(operandOf(op, 3 + mlirOpResultGetResultNumber(tile)),
                       axis);
  case OpTranspose:
    getIntsAttr(op, "order", order, MaxRank);
    return lengthValue(operandOf(op, 0), (int)order[axis]);
  case OpReduce:
    return lengthValue(operandOf(op, 0),
                       axis + (axis >= getIntAttr(op, "axis", 0)));
  case OpReshape:
    shape = valueShape(operandOf(op, 0));
    for (axis = 0; shape.dim[axis] != DYNAMIC_SIZE || before--; axis++)
      continue;
    return lengthValue(operandOf(op, 0), axis);
  default:
    return isElementwise(op) || opKind(op) == OpCast
               ? lengthValue(operandOf(op, count - 1), axis)
               : NO_VALUE;
  }
}

Formula traceLength(Tracer *tracer, MlirValue tile, int axis) {
  int64_t length = valueShape(tile).dim[axis];
  return length == DYNAMIC_SIZE
             ? traceValue(tracer, lengthValue(tile, axis))
             : numberFormula(mlirValueGetContext(tile), length);
}
