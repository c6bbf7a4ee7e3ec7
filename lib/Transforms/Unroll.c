// Unroll.c: do away with a short loop of small matmuls.
//
//   for k in range(2):               acc = dot(load(a, 0), load(b, 0), acc)
//     acc = dot(load(a, k), ..)  ->  acc = dot(load(a, 1), load(b, 1), acc)
//
// A software pipeline takes longer to set up than such a loop runs, and its
// ring keeps other blocks off the multiprocessor. With no loop, all the copies
// start together (--tile-hoist-loads), and other blocks hide their latency.

#include "Unroll.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"

enum {
  // More would crowd the registers, as their loads move up.
  MostMatmuls = 4,
  // With these, three blocks still share a multiprocessor.
  MostBytes = 72 << 10,
  MostAccumulated = 64 * 128,
};

int64_t constantTrips(MlirOperation loop) {
  int64_t lower, upper, step;
  if (!constantInt(operandOf(loop, 0), &lower) ||
      !constantInt(operandOf(loop, 1), &upper) ||
      !constantInt(operandOf(loop, 2), &step) || step < 1 ||
      hasAttr(loop, "unsignedCmp"))
    return -1;
  if (upper <= lower)
    return 0;
  uint64_t more = ((uint64_t)upper - lower - 1) / step;
  return more < INT64_MAX ? (int64_t)more + 1 : INT64_MAX;
}

void buildUnrolledIteration(Arena *arena, Builder *b, MlirOperation loop,
                            Values arguments) {
  MlirBlock body = blockOf(loop, 0);
  MlirOperation yield = mlirBlockGetTerminator(body);
  Map map = {arena};
  for (intptr_t i = 0; i < arguments.count; i++)
    mapValue(&map, mlirBlockGetArgument(body, i), arguments.at[i]);
  for (MlirOperation op = firstOp(body); !sameOp(op, yield); op = nextOp(op))
    buildClone(b, op, &map);
  for (intptr_t i = 1; i < arguments.count; i++)
    arguments.at[i] = mappedValue(&map, operandOf(yield, i - 1));
}

static bool isShortLoopOfMatmuls(Arena *arena, MlirOperation loop) {
  int64_t trips = constantTrips(loop), bytes = 0, accumulated = 0;
  if (trips < 1 || trips > MostMatmuls)
    return false;
  Ops ops = nestedOps(arena, loop);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (hasTrait(kind, TraitLoops))
      return false;
    if (kind != OpLoad && kind != OpDot)
      continue;
    MlirType type = typeOf(resultOf(*op));
    if (dynamicAxisCount(shapeOf(type)))
      return false;
    if (kind == OpLoad)
      bytes += elementCount(shapeOf(type)) * elementBytes(type);
    else
      accumulated = maxInt(accumulated, elementCount(shapeOf(type)));
  }
  return accumulated && accumulated <= MostAccumulated &&
         trips * bytes <= MostBytes &&
         trips * nestedOpsOfKind(arena, loop, OpDot).count <= MostMatmuls;
}

// An outer loop keeps a pipeline filled, and pays for setting it up.
static bool isRepeated(MlirOperation loop) {
  return enclosingOp(loop, OpFor).ptr || enclosingOp(loop, OpWhile).ptr;
}

static void unrollWhole(Arena *arena, MlirOperation loop) {
  Builder b = builderBefore(loop);
  Values operands = operandsOf(arena, loop);
  MlirValue lower = operands.at[0], step = operands.at[2];
  Values arguments = sliceValues(operands, 2, operands.count - 2);
  assert(arguments.at && "the counter takes the place of the step");
  for (int64_t trip = 0; trip < constantTrips(loop); trip++) {
    arguments.at[0] =
        buildBinary(&b, OpAddI, lower, buildBinaryInt(&b, OpMulI, step, trip));
    buildUnrolledIteration(arena, &b, loop, arguments);
  }
  for (intptr_t i = 1; i < arguments.count; i++)
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(loop, i - 1),
                                  arguments.at[i]);
  mlirOperationDestroy(loop);
}

bool unrollShortLoops(Arena *arena, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrSmallBlocks) || switchValue(kernel, "stages", 0))
    return false;
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor), chosen = {0};
  FOR_EACH (loop, loops)
    if (!isRepeated(*loop) && isShortLoopOfMatmuls(arena, *loop))
      VEC_PUSH(arena, chosen, *loop);
  FOR_EACH (loop, chosen)
    unrollWhole(arena, *loop);
  return chosen.count;
}
