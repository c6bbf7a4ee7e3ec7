// Simplify.c: rewrites that expose a kernel's structure to later passes.
//
//   acc + dot(a, b, 0)       ->  dot(a, b, acc)
//   for ...: acc -= dot      ->  a loop that adds to -acc
//   transpose(load(x))       ->  a load whose steps are swapped
//   reshape(splat(s))        ->  splat(s), and likewise for other shape ops
//   for ...: offset += step  ->  offset computed from the loop's counter
//
// The last lets a pipeline compute the addresses of an iteration to come.
// Upstream's canonicaliser, CSE and LICM run before and after.

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Transforms/Passes.h"

static bool isSplat(MlirValue value) { return definingKind(value) == OpSplat; }

static void foldShapedSplat(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  if (!isSplat(operandOf(op, 0)) || dynamicAxisCount(shapeOf(type)))
    return;
  Builder b = builderBefore(op);
  MlirValue scalar = operandOf(definingOp(operandOf(op, 0)), 0);
  replaceOp(op, buildValue(&b, OpSplat, type, VALUES(scalar)));
}

// The canonicaliser turns `x - x` and the like into constant tensors.
static void expandConstant(MlirOperation op) {
  MlirAttribute value = getAttr(op, "value");
  if (!mlirAttributeIsADenseElements(value) ||
      !mlirDenseElementsAttrIsSplat(value))
    return;
  Builder b = builderBefore(op);
  MlirType type = typeOf(resultOf(op));
  MlirValue scalar = buildValue(&b, OpConstant, elementType(type), NO_VALUES);
  setAttr(definingOp(scalar), "value",
          mlirDenseElementsAttrGetSplatValue(value));
  replaceOp(op, buildValue(&b, OpSplat, type, VALUES(scalar)));
}

// A product with nothing added, which only `user`, beside it, takes.
static bool isPlainProduct(MlirOperation dot, MlirOperation user) {
  return opKind(dot) == OpDot && isZero(operandOf(dot, 2)) &&
         onlyUser(resultOf(dot)).ptr &&
         mlirBlockEqual(mlirOperationGetBlock(dot),
                        mlirOperationGetBlock(user));
}

static void foldSum(MlirOperation add) {
  for (int i = 1; i >= 0; i--) {
    MlirOperation dot = definingOp(operandOf(add, i));
    if (!isPlainProduct(dot, add))
      continue;
    mlirOperationMoveBefore(dot, add);
    mlirOperationSetOperand(dot, 2, operandOf(add, 1 - i));
    replaceOp(add, resultOf(dot));
    return;
  }
}

static void foldTransposedLoad(MlirOperation transpose) {
  MlirOperation load = definingOp(operandOf(transpose, 0));
  if (opKind(load) != OpLoad || !onlyUser(resultOf(load)).ptr)
    return;
  Access access = accessOf(load);
  if (!isBlockAccess(&access) || access.sizeCount ||
      (access.other.ptr && !isSplat(access.other)))
    return;

  int64_t inverse[MaxRank];
  inverseOrder(transpose, inverse);
  for (int axis = 0; axis < access.rank; axis++)
    if (access.step[axis] >= 0)
      access.step[axis] = inverse[access.step[axis]];
  Builder b = builderBefore(load);
  access.type = typeOf(resultOf(transpose));
  if (access.other.ptr)
    access.other = buildValue(&b, OpSplat, access.type,
                              VALUES(operandOf(definingOp(access.other), 0)));
  replaceOp(transpose, buildLoad(&b, &access));
}

// What each iteration adds to a carried integer, if that never changes.
static MlirValue incrementOf(MlirOperation loop, MlirValue carried,
                             MlirValue next) {
  MlirOperation add = definingOp(next);
  for (int i = 0; i < 2 && opKind(add) == OpAddI; i++)
    if (sameValue(operandOf(add, i), carried) &&
        !isDefinedWithin(operandOf(add, 1 - i), loop))
      return operandOf(add, 1 - i);
  return NO_VALUE;
}

static void closeInductions(MlirOperation loop) {
  MlirBlock body = blockOf(loop, 0);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    MlirType type = typeOf(carried);
    MlirValue increment =
        incrementOf(loop, carried, operandOf(mlirBlockGetTerminator(body), i));
    if (!increment.ptr || dynamicAxisCount(shapeOf(type)))
      continue;
    Builder b = builderAtStart(body, mlirOperationGetLocation(loop));
    MlirValue trips =
        buildResize(&b, buildIteration(&b, loop), elementBits(type), false);
    if (isTile(type))
      trips = buildValue(&b, OpSplat, type, VALUES(trips));
    mlirValueReplaceAllUsesOfWith(
        carried, buildBinary(&b, OpAddI, operandOf(loop, 3 + i),
                             buildBinary(&b, OpMulI, trips, increment)));
  }
}

static MlirValue buildNegation(Builder *b, MlirValue x) {
  return buildBinary(b, isFloat(typeOf(x)) ? OpSubF : OpSubI,
                     buildZero(b, typeOf(x)), x);
}

// Tensor cores only add, so a loop that subtracts products carries minus its
// sum.
static void foldDifference(MlirOperation subtract) {
  MlirOperation loop = parentOf(subtract),
                dot = definingOp(operandOf(subtract, 1));
  MlirValue carried = operandOf(subtract, 0);
  if (opKind(loop) != OpFor || !isPlainProduct(dot, subtract) ||
      !onlyUser(carried).ptr || !mlirValueIsABlockArgument(carried) ||
      !isDefinedWithin(carried, loop))
    return;
  intptr_t i = mlirBlockArgumentGetArgNumber(carried) - 1;
  MlirOperation yield = mlirBlockGetTerminator(blockOf(loop, 0));
  if (!sameOp(onlyUser(resultOf(subtract)), yield) ||
      !sameValue(operandOf(yield, i), resultOf(subtract)))
    return;
  mlirOperationSetOperand(dot, 2, carried);
  replaceOp(subtract, resultOf(dot));

  Builder b = builderBefore(loop);
  mlirOperationSetOperand(loop, 3 + i,
                          buildNegation(&b, operandOf(loop, 3 + i)));
  b = builderAfter(loop);
  MlirValue result = mlirOperationGetResult(loop, i);
  MlirOperation negation = definingOp(buildNegation(&b, result));
  mlirValueReplaceAllUsesExcept(result, resultOf(negation), 1, &negation);
}

// Each rewrite erases only the op that it is given.
static void rewrite(MlirOperation op) {
  switch (opKind(op)) {
  case OpTranspose:
    if (!isSplat(operandOf(op, 0))) {
      foldTransposedLoad(op);
      break;
    }
    __attribute__((fallthrough));
  case OpBroadcast:
  case OpReshape:
    foldShapedSplat(op);
    break;
  case OpAddF:
  case OpAddI:
    foldSum(op);
    break;
  case OpSubF:
  case OpSubI:
    foldDifference(op);
    break;
  case OpFor:
    closeInductions(op);
    break;
  default:
    break;
  }
}

// Upstream would fold `x - x` to a constant, which cannot say what its run-time
// lengths are. A reshape that does nothing keeps the two operands apart.
static void hideEqualOperands(MlirOperation op) {
  OpKind kind = opKind(op);
  if ((kind != OpSubI && kind != OpXorI && kind != OpCmpI) ||
      !dynamicAxisCount(valueShape(resultOf(op))))
    return;
  Builder b = builderBefore(op);
  MlirValue right = operandOf(op, 1);
  mlirOperationSetOperand(
      op, 1, buildValue(&b, OpReshape, typeOf(right), VALUES(right)));
}

static void dropIdleReshape(MlirOperation op) {
  if (mlirTypeEqual(typeOf(operandOf(op, 0)), typeOf(resultOf(op))))
    replaceOp(op, operandOf(op, 0));
}

// An order costs a fence. Where no program reads what an atomic gives, one that
// updates a tile or a float is no signal, so by default it needs none.
static void relaxAtomics(Arena *arena, MlirOperation kernel) {
  Ops atomics = nestedOpsOfKind(arena, kernel, OpAtomic);
  FOR_EACH (atomic, atomics)
    if (hasUses(resultOf(*atomic)))
      return;
  FOR_EACH (atomic, atomics) {
    MlirType type = typeOf(resultOf(*atomic));
    if (!hasAttr(*atomic, "order") && !stringAttrIs(*atomic, "scope", "sys") &&
        (isTile(type) || isFloat(type)))
      setStringAttr(*atomic, "order", "relaxed");
  }
}

bool simplify(Pass *pass, MlirOperation kernel) {
  static const char cleanUp[] =
      "canonicalize,cse,loop-invariant-code-motion,cse";
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    hideEqualOperands(*op);
  if (!runNestedPipeline(pass->handle, kernel, cleanUp))
    return false;
  ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    rewrite(*op);
  if (!runNestedPipeline(pass->handle, kernel, cleanUp))
    return false;
  relaxAtomics(pass->arena, kernel);
  Ops reshapes = nestedOpsOfKind(pass->arena, kernel, OpReshape);
  FOR_EACH (reshape, reshapes)
    dropIdleReshape(*reshape);
  Ops constants = nestedOpsOfKind(pass->arena, kernel, OpConstant);
  FOR_EACH (constant, constants)
    expandConstant(*constant);
  return true;
}
