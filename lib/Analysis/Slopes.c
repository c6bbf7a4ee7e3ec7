#include "tilec/Analysis/Slopes.h"

#include "tilec/IR/Types.h"

// Elements are less than this far apart, so they differ even if they wrap.
#define MAX_SPAN ((int64_t)1 << 31)

enum { MaxDepth = 10 };

static bool findSlopes(MlirValue tile, int depth, int64_t slopes[MaxRank]) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  Shape shape = valueShape(tile);
  int64_t inner[MaxRank] = {0}, added[MaxRank] = {0}, factor = 1, constant;
  for (int axis = 0; axis < shape.rank; axis++)
    slopes[axis] = kind == OpArange;
  if (elementBits(typeOf(tile)) < 32)
    return false;
  if (kind == OpArange || kind == OpSplat || constantInt(tile, &constant))
    return true;
  bool isAffine = kind == OpAddI || kind == OpBroadcast || kind == OpReshape ||
                  kind == OpExtSI || kind == OpTruncI ||
                  kind == OpConvertLayout ||
                  (kind == OpMulI && constantInt(operandOf(op, 1), &factor) &&
                   factor > 0 && factor < MAX_SPAN);
  if (!isAffine || depth == MaxDepth ||
      !findSlopes(operandOf(op, 0), depth + 1, inner) ||
      (kind == OpAddI && !findSlopes(operandOf(op, 1), depth + 1, added)))
    return false;
  Shape from = valueShape(operandOf(op, 0));
  if (kind == OpReshape &&
      !sameShape(withoutUnitAxes(from), withoutUnitAxes(shape)))
    return false;
  for (int axis = 0, source = 0; axis < shape.rank; axis++) {
    if (kind == OpReshape && shape.dim[axis] == 1)
      continue;
    while (kind == OpReshape && from.dim[source] == 1)
      source++;
    if (from.dim[source] != 1)
      slopes[axis] = inner[source] * factor + added[source];
    source++;
    if (slopes[axis] >= MAX_SPAN)
      return false;
  }
  return true;
}

// Each axis must step past all that the axes with smaller slopes span.
bool hasNoRepeats(MlirValue tile) {
  Shape shape = valueShape(tile);
  int64_t slopes[MaxRank] = {0};
  if (dynamicAxisCount(shape) || !findSlopes(tile, 0, slopes))
    return false;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t span = 0;
    for (int other = 0; other < shape.rank; other++)
      if (other != axis && slopes[other] <= slopes[axis])
        span += slopes[other] * (shape.dim[other] - 1);
    if (shape.dim[axis] > 1 &&
        (span >= slopes[axis] || slopes[axis] * shape.dim[axis] > MAX_SPAN))
      return false;
  }
  return true;
}

static int64_t estimateSlope(const Facts *facts, MlirValue tile, int axis,
                             int depth) {
  enum { LongRun = 32 };
  Run run = factOf(facts, tile).run[axis];
  if (valueShape(tile).dim[axis] == 1 || run.constant >= LongRun)
    return 0;
  if (run.counting >= LongRun)
    return 1;
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  int64_t factor = 1;
  bool isAffine = kind == OpAddI || kind == OpBroadcast || kind == OpExtSI ||
                  (kind == OpMulI && constantInt(operandOf(op, 1), &factor) &&
                   factor > 0 && factor < MAX_SPAN);
  if (!isAffine || depth == MaxDepth)
    return -1;
  int64_t x = estimateSlope(facts, operandOf(op, 0), axis, depth + 1);
  int64_t y = kind == OpAddI
                  ? estimateSlope(facts, operandOf(op, 1), axis, depth + 1)
                  : 0;
  return x < 0 || y < 0 || x * factor + y >= MAX_SPAN ? -1 : x * factor + y;
}

int64_t slopeAlong(const Facts *facts, MlirValue tile, int axis) {
  return estimateSlope(facts, tile, axis, 0);
}
