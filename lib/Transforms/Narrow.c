// Narrow.c: compute in 32 bits the indices that provably fit.
//
//   Before                             After
//   %m = arith.muli %id, %c128 : i64   %m = arith.muli %id32, %c128_i32 : i32
//   tile.load %a[%m : i64]             tile.load %a[%m : i32]
//
// The language's indices have 64 bits, so that they never wrap, but a GPU takes
// two registers and several instructions for each. The ranges come from the
// variant's guards. An index read from memory has none, and stays wide.

#include "Tiles.h"

#include "tilec/Analysis/Facts.h"
#include "tilec/Dialect/Access.h"

typedef struct {
  Facts facts;
  Map narrowed; // From each widened result to the 32-bit value behind it.
} Narrowing;

static bool isWide(MlirValue value) {
  return isInteger(typeOf(value)) && elementBits(typeOf(value)) == 64;
}

static Fact rangeOf(const Narrowing *n, MlirValue value) {
  return factOf(&n->facts, mappedValue(&n->narrowed, value));
}

static void narrowOperand(Narrowing *n, MlirOperation op, intptr_t i) {
  MlirValue value = mappedValue(&n->narrowed, operandOf(op, i));
  Builder b = builderBefore(op);
  int64_t constant;
  if (isWide(value) && constantInt(value, &constant))
    value = buildInt(&b, withElement(typeOf(value), intType(b.context, 32)),
                     constant);
  else if (definingKind(value) == OpExtSI && isWide(value))
    value = operandOf(definingOp(value), 0);
  mlirOperationSetOperand(op, i, buildResize(&b, value, 32, true));
}

// Retypes a value where it is, and widens it again for its users.
static void narrowValue(Narrowing *n, Builder b, MlirValue value) {
  MlirType wide = typeOf(value);
  mlirValueSetType(value, withElement(wide, intType(b.context, 32)));
  MlirValue widened = buildValue(&b, OpExtSI, wide, VALUES(value));
  MlirOperation widening = definingOp(widened);
  mlirValueReplaceAllUsesExcept(value, widened, 1, &widening);
  mapValue(&n->narrowed, widened, value);
}

// Whether the op gives the same low bits from operands that fit 32.
static bool canNarrow(const Narrowing *n, MlirOperation op) {
  OpKind kind = opKind(op);
  bool shifts = hasTrait(kind, TraitShifts);
  if (!hasTrait(kind, TraitNarrows) ||
      (shifts && rangeOf(n, operandOf(op, 1)).high > 31))
    return false;
  // The least i32 divided by -1 would overflow.
  int64_t least = shifts || hasTrait(kind, TraitUnsigned)
                      ? 0
                      : INT32_MIN + isIntDivision(kind);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    Fact operand = rangeOf(n, operandOf(op, i));
    if (!fits32(operand) || operand.low < least)
      return false;
  }
  return fits32(rangeOf(n, resultOf(op)));
}

static void narrowLoop(Narrowing *n, MlirOperation loop) {
  Fact upper = rangeOf(n, operandOf(loop, 1));
  Fact step = rangeOf(n, operandOf(loop, 2));
  if (!isWide(operandOf(loop, 0)) || hasAttr(loop, "unsignedCmp") ||
      !fits32(rangeOf(n, operandOf(loop, 0))) || !fits32(upper) ||
      !fits32(step) || upper.high + step.high > INT32_MAX)
    return;
  for (int i = 0; i < 3; i++)
    narrowOperand(n, loop, i);
  MlirBlock body = blockOf(loop, 0);
  narrowValue(n, builderAtStart(body, mlirOperationGetLocation(loop)),
              mlirBlockGetArgument(body, 0));
}

static void narrowOp(Narrowing *n, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpFor) {
    narrowLoop(n, op);
  } else if (isAccess(kind)) {
    for (int i = accessOf(op).rank; i > 0; i--)
      if (isWide(operandOf(op, i)) && fits32(rangeOf(n, operandOf(op, i))))
        narrowOperand(n, op, i);
  } else if (canNarrow(n, op)) {
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      if (isWide(operandOf(op, i)))
        narrowOperand(n, op, i);
    if (isWide(resultOf(op)))
      narrowValue(n, builderAfter(op), resultOf(op));
  }
}

bool narrowIndices(Pass *pass, MlirOperation kernel) {
  Narrowing n = {analyzeFacts(pass->arena, kernel), {pass->arena}};
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    narrowOp(&n, *op);
  eraseDeadOps(pass->arena, kernel);
  return runNestedPipeline(pass->handle, kernel,
                           "loop-invariant-code-motion,cse");
}
