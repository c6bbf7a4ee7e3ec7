// Simplify.c: rewrites that expose a kernel's structure to later passes.
//
//   acc + dot(a, b, 0)       ->  dot(a, b, acc)
//   for ...: acc -= dot      ->  a loop that adds to -acc
//   dot(matrix, vector)      ->  multiplies and a reduction, in registers
//   transpose(load(x))       ->  a load whose steps are swapped
//   reshape(splat(s))        ->  splat(s), and likewise for other shape ops
//   x * splat(1)             ->  x, and likewise for other idle ops
//   a view made with stride 1 ->  one that has that axis last
//   for ...: offset += step  ->  offset computed from the loop's counter
//
// The last lets a pipeline compute the addresses of an iteration to come. The
// pass also drops masks that always hold, carries a uniform tile as a scalar,
// and unrolls Triton's short loops of small matmuls.
// Upstream's canonicaliser, CSE and LICM run before and after.

#include "Reshapes.h"
#include "Tiles.h"
#include "Uniform.h"
#include "Unroll.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Transforms/Passes.h"

static bool isSplat(MlirValue value) { return definingKind(value) == OpSplat; }

static void foldShapedSplat(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  if (!isSplat(operandOf(op, 0)) || dynamicAxisCount(shapeOf(type)))
    return;
  Builder b = builderBefore(op);
  replaceOp(op, buildValue(&b, OpSplat, type,
                           VALUES(withoutSplat(operandOf(op, 0)))));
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

// A dot with a zero accumulator, whose only user is `user`, in the same block.
static bool isPlainDot(MlirOperation dot, MlirOperation user) {
  return opKind(dot) == OpDot && isZero(operandOf(dot, 2)) &&
         onlyUser(resultOf(dot)).ptr &&
         mlirBlockEqual(mlirOperationGetBlock(dot),
                        mlirOperationGetBlock(user));
}

static void foldIntoAccumulator(MlirOperation add) {
  for (int i = 1; i >= 0; i--) {
    MlirOperation dot = definingOp(operandOf(add, i));
    if (!isPlainDot(dot, add))
      continue;
    mlirOperationMoveBefore(dot, add);
    mlirOperationSetOperand(dot, 2, operandOf(add, 1 - i));
    replaceOp(add, resultOf(dot));
    return;
  }
}

static MlirValue buildReshaped(Builder *b, MlirValue tile, Shape shape) {
  if (definingKind(tile) == OpReshape)
    tile = operandOf(definingOp(tile), 0);
  return buildShaped(b, OpReshape, tile, shape);
}

static void foldReshapes(MlirOperation reshape) {
  MlirValue source = operandOf(reshape, 0);
  if (definingKind(source) == OpReshape &&
      !dynamicAxisCount(valueShape(source)))
    mlirOperationSetOperand(reshape, 0, operandOf(definingOp(source), 0));
}

static MlirValue buildFactor(Builder *b, MlirOperation dot, int operand) {
  MlirValue tile = operandOf(dot, operand);
  MlirType sum = elementType(typeOf(resultOf(dot)));
  if (!isFloat(sum))
    return buildResize(b, tile, elementBits(sum),
                       !hasAttr(dot, "isUnsigned") &&
                           elementBits(typeOf(tile)) > 1);
  MlirType wide = withElement(typeOf(tile), sum);
  return mlirTypeEqual(wide, typeOf(tile))
             ? tile
             : buildValue(b, OpCast, wide, VALUES(tile));
}

// Each element of the matrix is used once, so shared memory would save nothing.
static void expandMatrixVector(MlirOperation dot) {
  MlirType type = typeOf(resultOf(dot));
  Shape shape = shapeOf(type);
  if (shape.dim[0] != 1 && shape.dim[1] != 1)
    return;
  int vector =
      shape.dim[1] == 1; // Which operand; also the matrix's depth axis.
  Builder b = builderBefore(dot);
  MlirValue matrix = buildFactor(&b, dot, !vector);
  Shape whole = valueShape(matrix);
  MlirValue line = buildShaped(&b, OpReshape, buildFactor(&b, dot, vector),
                               (Shape){1, {whole.dim[vector]}});
  MlirValue products = buildBinary(&b, isFloat(type) ? OpMulF : OpMulI, matrix,
                                   buildAcross(&b, line, whole, vector));
  MlirValue sum = buildValue(
      &b, OpReduce, tileType(dropAxis(whole, vector), elementType(type)),
      VALUES(products));
  setStringAttr(definingOp(sum), "combiner", isFloat(type) ? "addf" : "addi");
  setIntAttr(definingOp(sum), "axis", vector);
  if (!isZero(operandOf(dot, 2)))
    sum =
        buildBinary(&b, isFloat(type) ? OpAddF : OpAddI,
                    buildReshaped(&b, operandOf(dot, 2), valueShape(sum)), sum);
  replaceOp(dot, buildReshaped(&b, sum, shape));
}

// Upstream cannot see the constant in a splat.
static void foldIdle(MlirOperation op) {
  int64_t constant;
  OpKind kind = opKind(op);
  if (kind == OpSelect && constantInt(operandOf(op, 0), &constant)) {
    replaceOp(op, operandOf(op, constant ? 1 : 2));
    return;
  }
  bool isOneIdle = kind == OpMulI ||
                   (kind == OpAndI && elementBits(typeOf(resultOf(op))) == 1);
  for (int i = 0; i < 2 && isOneIdle; i++)
    if (constantInt(operandOf(op, i), &constant) && constant == 1) {
      replaceOp(op, operandOf(op, 1 - i));
      return;
    }
}

// Upstream puts a constant factor on the right, where analyses look for it, but
// cannot see one in a splat.
static void orderFactors(MlirOperation product) {
  MlirValue left = operandOf(product, 0), right = operandOf(product, 1);
  if (!isSplat(left) || isSplat(right))
    return;
  mlirOperationSetOperand(product, 0, right);
  mlirOperationSetOperand(product, 1, left);
}

static bool isOne(MlirValue value) {
  int64_t constant;
  return constantInt(value, &constant) && constant == 1;
}

// Vectors and TMA run along a view's last axis.
static void orientView(Arena *arena, MlirOperation op) {
  Access access = accessOf(op);
  if (definingKind(access.memory) != OpMakeView)
    return;
  MadeView view = madeViewOf(definingOp(access.memory));
  int last = view.rank - 1, axis = last;
  while (axis >= 0 && !(isOne(view.stride[axis]) && access.step[axis] >= 0))
    axis--;
  if (axis < 0 || axis == last)
    return;
  Values sizes = {0}, strides = {0};
  int64_t steps[MaxRank];
  for (int i = 0; i <= last; i++) {
    int from = i == axis ? last : i == last ? axis : i;
    VEC_PUSH(arena, sizes, view.size[from]);
    VEC_PUSH(arena, strides, view.stride[from]);
    mlirOperationSetOperand(op, 1 + i, access.index[from]);
    steps[i] = access.step[from];
  }
  Builder b = builderAfterValue(access.memory);
  mlirOperationSetOperand(
      op, 0, buildMakeView(&b, view.pointer, view.offset, sizes, strides));
  setIntsAttr(op, "steps", steps, view.rank);
}

// What each iteration adds to a carried integer, if that never changes. It is
// built before the loop.
static MlirValue incrementOf(MlirOperation loop, MlirValue carried,
                             MlirValue next) {
  MlirOperation op = definingOp(next);
  OpKind kind = opKind(op);
  for (int i = 0; i < (kind == OpAddI ? 2 : kind == OpSubI); i++) {
    MlirValue rest = operandOf(op, i), step = operandOf(op, 1 - i);
    if (isDefinedWithin(step, loop) || !isDefinedWithin(rest, loop))
      continue;
    if (kind == OpAddI && sameValue(rest, carried))
      return step;
    Builder b = builderBefore(loop);
    MlirValue earlier = sameValue(rest, carried)
                            ? buildZero(&b, typeOf(step))
                            : incrementOf(loop, carried, rest);
    return earlier.ptr ? buildBinary(&b, kind, earlier, step) : NO_VALUE;
  }
  return NO_VALUE;
}

static MlirValue buildAdvanced(Builder *b, MlirValue start, MlirValue trips,
                               MlirValue increment) {
  MlirType type = typeOf(start);
  trips = buildResize(b, trips, elementBits(type), false);
  if (isTile(type))
    trips = buildValue(b, OpSplat, type, VALUES(trips));
  return buildBinary(b, OpAddI, start,
                     buildBinary(b, OpMulI, trips, increment));
}

static void closeInductions(MlirOperation loop) {
  MlirBlock body = blockOf(loop, 0);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    if (dynamicAxisCount(valueShape(carried)))
      continue;
    MlirValue increment =
        incrementOf(loop, carried, operandOf(mlirBlockGetTerminator(body), i));
    if (!increment.ptr)
      continue;
    MlirValue start = operandOf(loop, 3 + i);
    Builder b = builderAtStart(body, mlirOperationGetLocation(loop));
    mlirValueReplaceAllUsesOfWith(
        carried, buildAdvanced(&b, start, buildIteration(&b, loop), increment));
    MlirValue result = mlirOperationGetResult(loop, i);
    b = builderAfter(loop);
    if (hasUses(result) && !hasAttr(loop, "unsignedCmp"))
      mlirValueReplaceAllUsesOfWith(
          result,
          buildAdvanced(&b, start, buildTripCount(&b, loop), increment));
  }
}

static MlirValue buildNegation(Builder *b, MlirValue x) {
  return buildBinary(b, isFloat(typeOf(x)) ? OpSubF : OpSubI,
                     buildZero(b, typeOf(x)), x);
}

// Tensor cores only add, so a loop that subtracts dots carries its accumulator
// negated.
static void foldDifference(MlirOperation subtract) {
  MlirOperation loop = parentOf(subtract),
                dot = definingOp(operandOf(subtract, 1));
  MlirValue carried = operandOf(subtract, 0);
  if (opKind(loop) != OpFor || !isPlainDot(dot, subtract) ||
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
static void rewrite(Arena *arena, MlirOperation op) {
  switch (opKind(op)) {
  case OpTranspose:
    if (!isSplat(operandOf(op, 0))) {
      foldTransposedLoad(op);
      break;
    }
    __attribute__((fallthrough));
  case OpBroadcast:
    foldShapedSplat(op);
    break;
  case OpReshape:
    foldReshapes(op);
    foldShapedSplat(op);
    break;
  case OpDot:
    expandMatrixVector(op);
    break;
  case OpAddF:
  case OpAddI:
    foldIntoAccumulator(op);
    break;
  case OpSubF:
  case OpSubI:
    foldDifference(op);
    break;
  case OpMulI:
    orderFactors(op);
    __attribute__((fallthrough));
  case OpAndI:
  case OpSelect:
    foldIdle(op);
    break;
  case OpLoad:
  case OpStore:
    orientView(arena, op);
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

// A memory order costs a fence. If no program reads the result of an atomic,
// one that updates a tile or a float cannot be a signal to another program, so
// by default it is relaxed.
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
  if (unrollShortLoops(pass->arena, kernel) &&
      !runNestedPipeline(pass->handle, kernel, cleanUp))
    return false;
  bool hasFixedSizes = !tileOfRunTimeLength(pass->arena, kernel).ptr;
  if (hasFixedSizes)
    foldDecidedComparisons(pass->arena, kernel);
  foldReshapedAccesses(pass->arena, kernel);
  ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    rewrite(pass->arena, *op);
  if (hasFixedSizes && carriesUniformTile(pass->arena, kernel))
    sinkSplats(pass->arena, kernel);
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
