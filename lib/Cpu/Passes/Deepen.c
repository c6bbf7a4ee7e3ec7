// Deepen.c: make each trip of a matmul's loop as deep as a CPU's caches allow.
//
//   for k in range(0, K, 64):              end = cdiv(K, 64) * 64
//     acc += a[.., k : k + 64]        ->   for k in range(0, K, 256):
//            @ b[k : k + 64, ..]             acc += view(a[:, :end])[.., k : k
//            + 256]
//                                                   @ view(b[:end])[k : k +
//                                                   256, ..]
//
// Each trip moves the accumulators between memory and registers, and a GPU's
// step is too short to pay for that. The depth is such that a panel of the
// right operand fills half of L1, and the whole of it half of L2. The views end
// where the old loop did, so the added depth is zeros, which the lowering
// skips.

#include "Deepen.h"
#include "Readers.h"

#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// The axis of the operand's memory that the counter walks along the depth, or
// -1 if the operand depends on the loop in any other way.
static int walkedAxis(MlirOperation loop, MlirOperation dot, int operand) {
  MlirValue tile = operandOf(dot, operand);
  MlirOperation load = convertedLoad(tile);
  if (!load.ptr || !sameOp(parentOf(load), loop))
    return -1;
  for (;; tile = operandOf(definingOp(tile), 0)) {
    if (!onlyUser(tile).ptr)
      return -1;
    if (sameOp(definingOp(tile), load))
      break;
  }
  Access access = accessOf(load);
  MlirValue counter = mlirBlockGetArgument(blockOf(loop, 0), 0);
  if (!isView(typeOf(access.memory)) || isDefinedWithin(access.memory, loop))
    return -1;
  int walked = -1;
  for (int axis = 0; axis < access.rank; axis++) {
    bool isDepth = access.step[axis] == !operand;
    if (isDepth ? walked >= 0 || !sameValue(access.index[axis], counter)
                : isDefinedWithin(access.index[axis], loop))
      return -1;
    walked = isDepth ? axis : walked;
  }
  return walked;
}

// The loop's dots, if it does nothing but add them to its accumulators.
static Ops plainDots(Arena *arena, MlirOperation loop) {
  int64_t step;
  if (opKind(loop) != OpFor || !constantInt(operandOf(loop, 2), &step) ||
      hasAttr(loop, "unsignedCmp") ||
      elementBits(typeOf(operandOf(loop, 2))) != 64)
    return (Ops){0};
  MlirBlock body = blockOf(loop, 0);
  Ops dots = {0};
  Values yielded = operandsOf(arena, mlirBlockGetTerminator(body));
  for (intptr_t i = 0; i < yielded.count; i++) {
    MlirOperation dot = definingOp(yielded.at[i]);
    MlirValue carried = mlirBlockGetArgument(body, i + 1);
    if (opKind(dot) != OpDot || !sameValue(operandOf(dot, 2), carried) ||
        !onlyUser(carried).ptr || !onlyUser(resultOf(dot)).ptr ||
        valueShape(operandOf(dot, 0)).dim[1] != step ||
        walkedAxis(loop, dot, 0) < 0 || walkedAxis(loop, dot, 1) < 0)
      return (Ops){0};
    VEC_PUSH(arena, dots, dot);
  }
  FOR_EACH_OP (op, body)
    if (!isEffectFree(op) && opKind(op) != OpLoad)
      return (Ops){0};
  return dots;
}

static void deepenOperand(Arena *arena, MlirOperation dot, int operand,
                          int64_t depth, MlirValue end) {
  MlirOperation loop = parentOf(dot);
  MlirValue tile = operandOf(dot, operand);
  MlirOperation load = convertedLoad(tile);
  Builder b = builderBefore(loop);
  Access access = accessOf(load);
  Shape shape = valueShape(tile);
  shape.dim[!operand] = depth;
  access.memory = buildCutView(&b, arena, access.memory,
                               walkedAxis(loop, dot, operand), end);
  access.type = tileType(shape, elementType(access.type));
  access.other = NO_VALUE;
  for (; !sameOp(definingOp(tile), load); tile = operandOf(definingOp(tile), 0))
    mlirValueSetType(tile, tileType(shape, elementType(typeOf(tile))));
  b = builderBefore(load);
  replaceOp(load, buildLoad(&b, &access));
}

static int64_t bestDepth(const Cpu *cpu, Ops dots) {
  int64_t rowBytes = 0;
  FOR_EACH (dot, dots) {
    MlirType sum = typeOf(resultOf(*dot));
    rowBytes += shapeOf(sum).dim[1] * elementBytes(sum);
  }
  return minInt(cpu->l1Bytes / 2 / CacheLineBytes,
                cpu->l2Bytes / 2 / maxInt(rowBytes, 1));
}

bool canDeepen(Arena *arena, MlirOperation op) {
  return plainDots(arena, op).count;
}

static void deepen(Arena *arena, MlirOperation loop) {
  Ops dots = plainDots(arena, loop);
  if (!dots.count) {
    FOR_EACH_OP (op, blockOf(loop, 0))
      if (opKind(op) == OpDot)
        refuse(op, "deeper step",
               "its loop does more than add products of blocks that follow its "
               "counter");
    return;
  }
  int64_t step = valueShape(operandOf(dots.at[0], 0)).dim[1];
  int64_t depth =
      switchValue(loop, "depth", bestDepth(cpuOf(loop), dots)) / step * step;
  if (depth <= step)
    return;
  Builder b = builderBefore(loop);
  MlirValue end =
      buildBinary(&b, OpAddI, operandOf(loop, 0),
                  buildBinaryInt(&b, OpMulI, buildTripCount(&b, loop), step));
  mlirOperationSetOperand(loop, 2, buildI64(&b, depth));
  FOR_EACH (dot, dots) {
    for (int operand = 0; operand < 2; operand++)
      deepenOperand(arena, *dot, operand, depth, end);
    remark(*dot, "deepened from %d to %d", (int)step, (int)depth);
  }
}

bool deepenLoops(Pass *pass, MlirOperation kernel) {
  eraseDeadOps(pass->arena, kernel);
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  FOR_EACH (loop, loops)
    deepen(pass->arena, *loop);
  return true;
}
