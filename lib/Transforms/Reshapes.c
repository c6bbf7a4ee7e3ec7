// Reshapes.c: load an operand as the matrix that a dot takes.
//
//   reshape(x[b:b+1, m:m+128, k:k+64])  ->  x[b, m:m+128, k:k+64]
//   reshape(x[i:i+8, j:j+16, k:k+64])   ->  x[i + r // 16, j + r % 16, k:k+64]
//
// Only a matrix is copied straight to shared memory; a reshaped block would go
// through registers. Axes of length 1 just vanish, from stores too. Where axes
// merge, the load becomes a gather of the rows r.

#include "Reshapes.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"

// Whether the matrix has the block's last axis, and all the others as its rows.
static bool flattensRows(Shape block, Shape matrix) {
  return block.rank > 2 && matrix.rank == 2 && !dynamicAxisCount(block) &&
         block.dim[block.rank - 1] == matrix.dim[1];
}

static bool mergesAxes(Shape block, Shape matrix) {
  for (int axis = 0; axis < block.rank - 1; axis++)
    if (block.dim[axis] == matrix.dim[0])
      return false;
  return true;
}

// Where each row of the matrix lies along an axis of the block.
static MlirValue buildPlaces(Builder *b, Shape block, int64_t rows, int axis) {
  int64_t inner = 1;
  for (int i = axis + 1; i < block.rank - 1; i++)
    inner *= block.dim[i];
  MlirValue row = buildValue(
      b, OpArange, tileType((Shape){1, {rows}}, intType(b->context, 32)),
      NO_VALUES);
  MlirValue place = buildBinaryInt(b, OpDivUI, row, inner);
  return buildResize(b, buildBinaryInt(b, OpRemUI, place, block.dim[axis]), 64,
                     false);
}

static void flatten(Builder *b, Access *access, MlirType type) {
  Shape block = shapeOf(access->type), matrix = shapeOf(type);
  for (int axis = 0; axis < access->rank; axis++) {
    int step = access->step[axis];
    if (step < 0)
      continue;
    bool isColumns = step == block.rank - 1;
    bool isRows = !isColumns && block.dim[step] == matrix.dim[0];
    access->step[axis] = isColumns ? 1 : isRows ? 0 : -1;
    if (isColumns || isRows || block.dim[step] == 1)
      continue;
    MlirValue places = buildPlaces(b, block, matrix.dim[0], step);
    MlirValue first =
        buildValue(b, OpSplat, typeOf(places),
                   VALUES(buildResize(b, access->index[axis], 64, true)));
    access->index[axis] =
        buildAcross(b, buildBinary(b, OpAddI, first, places), matrix, 0);
  }
  access->type = type;
}

static bool feedsDot(MlirValue tile) {
  FOR_EACH_USE (use, tile) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpDot ||
        (opKind(user) == OpTranspose && feedsDot(resultOf(user))))
      return true;
  }
  return false;
}

static void foldLoad(MlirOperation load) {
  MlirOperation reshape = onlyUser(resultOf(load));
  Access access = accessOf(load);
  if (opKind(reshape) != OpReshape || !isBlockAccess(&access) ||
      (access.other.ptr && !isZero(access.other)))
    return;
  MlirValue matrix = resultOf(reshape);
  Shape block = shapeOf(access.type);
  if (!flattensRows(block, valueShape(matrix)) ||
      valueShape(matrix).dim[0] == 1 ||
      (mergesAxes(block, valueShape(matrix)) && !feedsDot(matrix)))
    return;
  Builder b = builderBefore(load);
  flatten(&b, &access, typeOf(matrix));
  access.other = NO_VALUE;
  replaceOp(reshape, buildLoad(&b, &access));
  mlirOperationDestroy(load);
}

static void foldStore(MlirOperation store) {
  Access access = accessOf(store);
  if (definingKind(access.value) != OpReshape || !isBlockAccess(&access))
    return;
  MlirValue matrix = operandOf(definingOp(access.value), 0);
  Shape block = shapeOf(access.type);
  if (!flattensRows(block, valueShape(matrix)) ||
      valueShape(matrix).dim[0] == 1 || mergesAxes(block, valueShape(matrix)))
    return;
  Builder b = builderBefore(store);
  flatten(&b, &access, typeOf(matrix));
  access.value = matrix;
  buildStore(&b, &access);
  mlirOperationDestroy(store);
}

void foldReshapedAccesses(Arena *arena, MlirOperation kernel) {
  if (!nestedOpsOfKind(arena, kernel, OpDot).count)
    return;
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses)
    if (opKind(*op) == OpLoad)
      foldLoad(*op);
    else if (opKind(*op) == OpStore)
      foldStore(*op);
}
