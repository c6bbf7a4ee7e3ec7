// Blocks.c: finds the blocks among a kernel's gathers and scatters.
//
//   i = start + arange(B)
//   load(x[i], mask=i < N)   ->   x[start : start + B]
//
// A mask that only repeats the view's edge is dropped.
#include "CallSite.h"

// The axis along which a tile is longer than 1; -1 if there are more, or none.
static int longAxis(MlirValue tile) {
  Shape shape = valueShape(tile);
  int axis = 0;
  if (withoutUnitAxes(shape).rank != 1)
    return -1;
  while (shape.dim[axis] == 1)
    axis++;
  return axis;
}

// The line of values that the tile repeats, and its axis; or null.
static MlirValue lineOf(MlirValue tile, int *axis) {
  while (definingKind(tile) == OpBroadcast)
    tile = operandOf(definingOp(tile), 0);
  if ((*axis = longAxis(tile)) < 0)
    return NO_VALUE;
  while (definingKind(tile) == OpReshape &&
         longAxis(operandOf(definingOp(tile), 0)) >= 0)
    tile = operandOf(definingOp(tile), 0);
  return tile;
}

static MlirValue splatted(MlirValue tile) {
  return definingKind(tile) == OpSplat ? operandOf(definingOp(tile), 0)
                                       : NO_VALUE;
}

// Where a line that counts up by one starts; null for any other.
static MlirValue buildStart(Builder *b, MlirValue line) {
  MlirOperation op = definingOp(line);
  if (elementBits(typeOf(line)) != 64)
    return NO_VALUE;
  if (opKind(op) == OpArange)
    return buildI64(b, 0);
  for (int i = 0; i < 2 && opKind(op) == OpAddI; i++) {
    int axis;
    MlirValue shift = splatted(operandOf(op, i)),
              rest = shift.ptr ? lineOf(operandOf(op, 1 - i), &axis) : NO_VALUE,
              start = rest.ptr ? buildStart(b, rest) : NO_VALUE;
    if (start.ptr)
      return buildBinary(b, OpAddI, shift, start);
  }
  return NO_VALUE;
}

static bool isSizeOf(MlirValue limit, MlirValue view, int axis) {
  MlirOperation dim = limit.ptr ? definingOp(limit) : NO_OP;
  int64_t number;
  if (dim.ptr && constantInt(limit, &number))
    return number == valueShape(view).dim[axis];
  return opKind(dim) == OpDim && isViewParameter(operandOf(dim, 0)) &&
         sameFormula(
             sizeFormula(view, axis),
             sizeFormula(operandOf(dim, 0), (int)getIntAttr(dim, "axis", 0)));
}

// Whether the mask holds wherever the access is inside its view.
static bool repeatsEdges(const Access *access, MlirValue mask) {
  MlirOperation op = definingOp(mask);
  if (opKind(op) == OpAndI)
    return repeatsEdges(access, operandOf(op, 0)) &&
           repeatsEdges(access, operandOf(op, 1));
  int along, own;
  MlirValue tests = lineOf(mask, &along);
  op = tests.ptr ? definingOp(tests) : NO_OP;
  if (opKind(op) != OpCmpI || getIntAttr(op, "predicate", 0) != CmpSlt)
    return false;
  MlirValue line = lineOf(operandOf(op, 0), &own);
  for (int axis = 0; line.ptr && axis < access->rank; axis++)
    if (access->step[axis] < 0 &&
        sameValue(lineOf(access->index[axis], &own), line) && own == along &&
        isSizeOf(splatted(operandOf(op, 1)), access->memory, axis))
      return true;
  return false;
}

static void findBlock(MlirOperation op) {
  Access access = accessOf(op);
  Builder b = builderBefore(op);
  if (!isViewParameter(access.memory) || isBlockAccess(&access))
    return;
  if (access.mask.ptr && repeatsEdges(&access, access.mask))
    access.mask = NO_VALUE;
  for (int axis = 0; axis < access.rank; axis++) {
    if (!isTile(typeOf(access.index[axis])))
      continue;
    int along;
    MlirValue line = lineOf(access.index[axis], &along);
    for (int other = 0; other < access.rank; other++)
      if (access.step[other] == along)
        return;
    if (!line.ptr || access.step[axis] >= 0 ||
        !(access.index[axis] = buildStart(&b, line)).ptr)
      return;
    access.step[axis] = along;
  }
  if (opKind(op) == OpLoad) {
    replaceOp(op, buildLoad(&b, &access));
  } else {
    buildStore(&b, &access);
    mlirOperationDestroy(op);
  }
}

void findBlocks(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpLoad || opKind(*op) == OpStore)
      findBlock(*op);
  eraseDeadOps(arena, kernel);
}
