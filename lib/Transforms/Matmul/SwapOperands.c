// SwapOperands.c: make the operand that threads must handle the left one.
//
//   for k:                              for k:
//     w = dequantise(load codes)          w = dequantise(load codes)
//     acc += load x @ w.T         ->      accT += w @ (load x).T
//                                       acc = accT.T
//
// Tensor cores take a left operand from registers, but a right one only from
// shared memory. After the swap, weights that are converted in a loop go
// straight from the conversion into the MMA, and x may have as few as 8 rows.
// The same serves a tf32 right operand that is stored by columns of the result,
// which wgmma cannot transpose, and 8-bit floats in too few rows for wgmma,
// which would else be widened. Transposes cost nothing once tiles have
// layouts.
//
// wgmma's rows come in blocks of 64, but its columns in any number. So the
// switch `swapped_width` also swaps dots of plain operands, on new tiles, to
// suit calls whose rows are just past a multiple of 64.

#include "Instructions.h"
#include "Separable.h"
#include "Tiles.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

static MlirValue withoutTranspose(MlirValue matrix) {
  return definingKind(matrix) == OpTranspose ? operandOf(definingOp(matrix), 0)
                                             : matrix;
}

// Whether the loop's body computes the tile from a matrix that it loads.
static bool isConverted(MlirValue tile, MlirBlock body, Map *visited) {
  MlirOperation op = definingOp(tile);
  if (!op.ptr || !mlirBlockEqual(mlirOperationGetBlock(op), body) ||
      mapGet(visited, tile.ptr))
    return false;
  mapValue(visited, tile, tile);
  if (opKind(op) == OpLoad)
    return valueShape(tile).rank > 1;
  if (!isElementwise(op) && !isShapeOp(opKind(op)) && opKind(op) != OpAsm)
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isConverted(operandOf(op, i), body, visited))
      return true;
  return false;
}

// The axis of a loaded matrix that lies along its view's rows, or -1.
static int64_t contiguousAxis(MlirValue matrix) {
  if (definingKind(matrix) != OpLoad)
    return -1;
  Access access = accessOf(definingOp(matrix));
  return isView(typeOf(access.memory)) ? access.step[access.rank - 1] : -1;
}

static Unit unitFor(const Pass *pass, MlirOperation dot, int64_t m, int64_t n) {
  Matmul matmul = matmulOf(dot);
  matmul = (Matmul){ceilPowerOfTwo(m), ceilPowerOfTwo(n),
                    ceilPowerOfTwo(matmul.k), matmul.element};
  int warps =
      hasAttr(kernelOf(dot), AttrHinted) ? 0 : chosenWarps(kernelOf(dot));
  return unitForMatmul(pass, dot, matmul, warps ? warps : GroupWarps);
}

// What the swap would spare the dot, or null.
static const char *gainOf(const Pass *pass, MlirOperation dot) {
  MlirValue left = operandOf(dot, 0), right = operandOf(dot, 1);
  if (opKind(parentOf(dot)) != OpFor || hasAttr(dot, "plan") ||
      dynamicAxisCount(valueShape(left)) ||
      dynamicAxisCount(valueShape(right)) ||
      definingKind(withoutTranspose(left)) != OpLoad)
    return NULL;
  Matmul matmul = matmulOf(dot);
  Unit before = unitFor(pass, dot, matmul.m, matmul.n),
       after = unitFor(pass, dot, matmul.n, matmul.m);
  // Warps that share columns would each convert the same rows.
  if (after != UnitWgmma &&
      (after != UnitMmaSync || before == UnitWgmma || matmul.n <= matmul.m))
    return NULL;
  if (definingKind(withoutTranspose(right)) != OpLoad)
    return isConverted(right, mlirOperationGetBlock(dot), &(Map){pass->arena})
               ? "the converted one stays in registers"
               : NULL;
  if (isFloat8(matmul.element) && before == UnitFma && after == UnitWgmma)
    return "wgmma takes its 8-bit floats as they are";
  return after == UnitWgmma && elementBits(matmul.element) == 32 &&
                 contiguousAxis(right) == 1 && contiguousAxis(left) == 1
             ? "the one that wgmma cannot transpose is read into registers"
             : NULL;
}

static MlirValue buildTransposed(Builder *b, MlirValue matrix) {
  Shape shape = valueShape(matrix);
  MlirType type = tileType((Shape){2, {shape.dim[1], shape.dim[0]}},
                           elementType(typeOf(matrix)));
  if (definingKind(matrix) == OpSplat)
    return buildValue(b, OpSplat, type, VALUES(withoutSplat(matrix)));
  int64_t order[2];
  if (definingKind(matrix) == OpTranspose &&
      getIntsAttr(definingOp(matrix), "order", order, 2) == 2 && order[0])
    return withoutTranspose(matrix);
  MlirValue transposed = buildValue(b, OpTranspose, type, VALUES(matrix));
  setIntsAttr(definingOp(transposed), "order", (int64_t[]){1, 0}, 2);
  return transposed;
}

// Gives a value its transposed type. Its users get it transposed back.
static void turnValue(Builder b, MlirValue value, MlirType type) {
  mlirValueSetType(value, type);
  MlirValue back = buildValue(
      &b, OpTranspose,
      tileType((Shape){2, {shapeOf(type).dim[1], shapeOf(type).dim[0]}},
               elementType(type)),
      VALUES(value));
  MlirOperation transpose = definingOp(back);
  setIntsAttr(transpose, "order", (int64_t[]){1, 0}, 2);
  mlirValueReplaceAllUsesExcept(value, back, 1, &transpose);
}

// The loop carries the transpose of its i-th value from now on.
static void turnCarried(MlirOperation loop, intptr_t i) {
  Builder b = builderBefore(loop);
  MlirValue initial = buildTransposed(&b, operandOf(loop, 3 + i));
  mlirOperationSetOperand(loop, 3 + i, initial);
  MlirBlock body = blockOf(loop, 0);
  turnValue(builderAtStart(body, b.location), mlirBlockGetArgument(body, i + 1),
            typeOf(initial));
  turnValue(builderAfter(loop), mlirOperationGetResult(loop, i),
            typeOf(initial));
  MlirOperation yield = mlirBlockGetTerminator(body);
  b = builderBefore(yield);
  mlirOperationSetOperand(yield, i, buildTransposed(&b, operandOf(yield, i)));
}

static void swapDot(const Pass *pass, MlirOperation dot) {
  // Widened to f16, 8-bit floats would have been summed in full precision.
  Matmul matmul = matmulOf(dot);
  if (isFloat8(matmul.element) &&
      unitFor(pass, dot, matmul.m, matmul.n) == UnitFma)
    removeAttr(dot, "precision");
  Builder b = builderBefore(dot);
  MlirValue left = buildTransposed(&b, operandOf(dot, 1));
  MlirValue right = buildTransposed(&b, operandOf(dot, 0));
  MlirValue acc = buildTransposed(&b, operandOf(dot, 2));
  mlirOperationSetOperand(dot, 0, left);
  mlirOperationSetOperand(dot, 1, right);
  mlirOperationSetOperand(dot, 2, acc);
  turnValue(builderAfter(dot), resultOf(dot), typeOf(acc));
}

// Later passes look for accumulators that go straight from dot to dot.
static void cancelTransposes(Arena *arena, MlirOperation kernel) {
  Ops transposes = nestedOpsOfKind(arena, kernel, OpTranspose);
  FOR_EACH (op, transposes) {
    MlirValue source = operandOf(*op, 0);
    int64_t order[MaxRank];
    Builder b = builderBefore(*op);
    if (definingKind(source) == OpTranspose &&
        getIntsAttr(*op, "order", order, MaxRank) == 2 && order[0])
      replaceOp(*op, buildTransposed(&b, source));
  }
  eraseDeadOps(arena, kernel);
  transposes = nestedOpsOfKind(arena, kernel, OpTranspose);
  FOR_EACH (op, transposes)
    foldTransposedLoad(*op);
  eraseDeadOps(arena, kernel);
}

static void swapAll(const Pass *pass, MlirOperation kernel, Ops dots) {
  FOR_EACH (dot, dots) {
    MlirOperation loop = parentOf(*dot);
    MlirValue acc = operandOf(*dot, 2);
    if (mlirValueIsABlockArgument(acc) && isDefinedWithin(acc, loop))
      turnCarried(loop, mlirBlockArgumentGetArgNumber(acc) - 1);
    swapDot(pass, *dot);
  }
  cancelTransposes(pass->arena, kernel);
}

// Gives the dots' results this shape, unless that could change what is stored.
static bool retile(const Pass *pass, MlirOperation kernel, Ops dots,
                   const int64_t lengths[2]) {
  FOR_EACH (dot, dots)
    if (hasAttr(*dot, "plan") || opKind(parentOf(*dot)) != OpFor ||
        definingKind(withoutTranspose(operandOf(*dot, 0))) != OpLoad ||
        definingKind(withoutTranspose(operandOf(*dot, 1))) != OpLoad ||
        unitFor(pass, *dot, lengths[1], lengths[0]) != UnitWgmma)
      return false;
  Cut cuts[2];
  TileAxes axes[2] = {{{pass->arena}}, {{pass->arena}}};
  for (int i = 0; i < 2; i++)
    if (!findSeparableCut(kernel, i, &cuts[i], &axes[i]))
      return false;
  if (!guardStores(pass->arena, kernel))
    return false;
  for (int i = 0; i < 2; i++)
    recut(kernel, &cuts[i], &axes[i], lengths[i]);
  return true;
}

static bool swapOnRequest(const Pass *pass, MlirOperation kernel, Ops dots) {
  enum { UsualHeight = 128 };
  int64_t lengths[] = {switchValue(kernel, "swapped_width", 0),
                       switchValue(kernel, "swapped_height", UsualHeight)};
  if (!retile(pass, kernel, dots, lengths))
    return refuse(dots.at[0], "swapped operands",
                  "it needs a loop of wgmmas on loaded blocks, whose rows and "
                  "columns are each computed apart");
  FOR_EACH (dot, dots)
    remark(*dot, "its operands are swapped, on tiles of %d rows and %d columns",
           (int)lengths[0], (int)lengths[1]);
  swapAll(pass, kernel, dots);
  return true;
}

bool swapOperands(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  if (!dots.count || (switchValue(kernel, "swapped_width", 0) &&
                      swapOnRequest(pass, kernel, dots)))
    return true;
  // Dots that went different ways would disagree on their results' layouts.
  FOR_EACH (dot, dots)
    if (hasAttr(*dot, "plan") || !gainOf(pass, *dot))
      return true;
  FOR_EACH (dot, dots)
    remark(*dot, "its operands are swapped, so that %s", gainOf(pass, *dot));
  swapAll(pass, kernel, dots);
  return true;
}
