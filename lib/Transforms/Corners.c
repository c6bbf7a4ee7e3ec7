// Corners.c: note in tile.inside whether a pointer stays inside its array.
//
// A caller may pass one row of a matrix as the pointer to all that follow it.
// The array's elements then do not bound what the kernel reaches. Offsets
// mostly rise or fall with the program and the iteration, so the host works out
// an element that the first program touches, and one that the last does.
// --tile-version guards that both are in the array, where a fact about overlap
// depends on it.

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Trace.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// A longer guard would slow the launch.
enum { MaxNodes = 100 };

// The last element of a tile, in the first iteration of the first program; or
// the first, in the last of the last. A mask is least likely to hide those.
typedef struct {
  bool isLast;
  Map known;
} Corner;

static Formula valueAt(Corner *corner, MlirValue value);

static Formula operandAt(Corner *corner, MlirOperation op, int i) {
  return valueAt(corner, operandOf(op, i));
}

static Formula argumentAt(Corner *corner, MlirValue value) {
  MlirOperation owner =
      mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  int number = (int)mlirBlockArgumentGetArgNumber(value);
  if (opKind(owner) != OpFor)
    return opKind(owner) == OpFunc ? scalarFormula(value) : NULL;
  Formula first = operandAt(corner, owner, number ? 2 + number : 0);
  if (!corner->isLast)
    return first;
  Formula step = operandAt(corner, owner, 2);
  Formula steps = over(
      minus(minus(operandAt(corner, owner, 1), operandAt(corner, owner, 0)), 1),
      step);
  if (number) {
    MlirOperation next = definingOp(
        operandOf(mlirBlockGetTerminator(blockOf(owner, 0)), number - 1));
    if (opKind(next) != OpAddI || !sameValue(operandOf(next, 0), value))
      return NULL;
    step = operandAt(corner, next, 1);
  }
  return plus(first, times(steps, step));
}

static Formula derive(Corner *corner, MlirValue value) {
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  int64_t constant;
  if (constantInt(value, &constant))
    return launchNumber(op, constant);
  if (!op.ptr)
    return argumentAt(corner, value);
  if (kind == OpProgramId || kind == OpNumPrograms) {
    Formula size = gridSize(op, (int)getIntAttr(op, "axis", 0));
    return kind == OpNumPrograms ? size
           : corner->isLast      ? minus(size, 1)
                                 : launchNumber(op, 0);
  }
  if (kind == OpArange)
    return launchNumber(
        op, corner->isLast ? 0 : maxInt(valueShape(value).dim[0] - 1, 0));
  if (kind == OpSplat || isShapeOp(kind) || kind == OpExtSI ||
      kind == OpExtUI || kind == OpTruncI)
    return operandAt(corner, op, 0);
  if (kind == OpSelect)
    return ifElse(operandAt(corner, op, 0), operandAt(corner, op, 1),
                  operandAt(corner, op, 2));
  if ((kind == OpAndI || kind == OpOrI) && elementBits(typeOf(value)) == 1)
    return (kind == OpAndI ? both : either)(operandAt(corner, op, 0),
                                            operandAt(corner, op, 1));
  int64_t predicate = getIntAttr(op, "predicate", CmpUlt);
  FormulaKind formula = kind == OpCmpI && predicate < CmpUlt
                            ? FormulaEqual + predicate
                        : kind == OpAndI ? FormulaBitAnd
                                         : arithmeticOf(kind);
  return formula ? operatorFormula(formula, operandAt(corner, op, 0),
                                   operandAt(corner, op, 1), NULL)
                 : NULL;
}

// It ignores overflow, since a false alarm costs only speed.
static Formula valueAt(Corner *corner, MlirValue value) {
  static const FormulaNode unknown;
  Formula formula = mapGet(&corner->known, value.ptr);
  if (!formula && isInteger(typeOf(value))) {
    // A carried value's step may depend on the value.
    mapSet(&corner->known, value.ptr, &unknown);
    formula = normalForm(derive(corner, value));
    if (formula && formula->size <= MaxNodes)
      mapSet(&corner->known, value.ptr, formula);
    else
      formula = NULL;
  }
  return formula == &unknown ? NULL : formula;
}

static Formula staysInside(Corner *corner, MlirOperation op) {
  Access access = accessOf(op);
  Formula offset = valueAt(corner, access.index[0]);
  Formula runs =
      access.mask.ptr ? valueAt(corner, access.mask) : launchNumber(op, 1);
  for (MlirOperation outer; opKind(outer = parentOf(op)) != OpFunc;
       op = outer) {
    if (opKind(outer) == OpWhile)
      return NULL;
    Formula first = operandAt(corner, outer, 0);
    bool isThen = mlirBlockEqual(mlirOperationGetBlock(op), blockOf(outer, 0));
    runs = both(runs, opKind(outer) == OpFor
                          ? below(first, operandAt(corner, outer, 1))
                      : isThen ? first
                               : equals(first, 0));
  }
  Formula isInside =
      both(normalForm(atLeast(offset, 0)),
           below(offset, arrayFormula(access.memory, FormulaExtent)));
  return either(normalForm(equals(runs, 0)), isInside);
}

bool noteCorners(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  if (hasAttr(kernel, AttrVariant) || !hasLooseOrder(arena, kernel))
    return true;
  Corner corners[] = {{false, {arena}}, {true, {arena}}};
  Ops accesses = nestedAccesses(arena, kernel);
  // Unrolled code reaches furthest in its last access.
  for (intptr_t i = accesses.count - 1; i >= 0; i--) {
    MlirValue pointer = operandOf(accesses.at[i], 0);
    if (!isMemoryParameter(pointer) || !isPointer(typeOf(pointer)) ||
        getArgumentAttr(pointer, AttrInside).ptr)
      continue;
    Formula inside = launchNumber(kernel, 1);
    for (int at = 0; at < COUNT_OF(corners); at++) {
      Formula own = staysInside(&corners[at], accesses.at[i]);
      inside = own && own->size <= MaxNodes ? both(inside, own) : inside;
    }
    if (!formulaIs(inside, 1))
      setArgumentAttr(pointer, AttrInside, formulaAttr(inside));
  }
  return true;
}
