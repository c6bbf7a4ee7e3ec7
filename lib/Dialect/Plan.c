#include "tilec/Dialect/Plan.h"

#include "tilec/IR/Attributes.h"
#include "tilec/Support/Bits.h"

#include <string.h>

static const char *const unitNames[] = {"fma", "mma.sync", "wgmma"};

MlirType transposedBuffer(MlirType type) {
  Shape shape = shapeOf(type);
  return withKept(sharedType((int64_t[]){shape.dim[1], shape.dim[0]},
                             elementType(type), 1 - sharedAlong(type),
                             sharedSwizzle(type)),
                  keptRows(type), keptPanels(type));
}

MlirValue allocationOf(MlirValue buffer) {
  while (definingKind(buffer) == OpSlot)
    buffer = operandOf(definingOp(buffer), 0);
  return buffer;
}

MlirType operandType(MlirOperation op, int operand) {
  MlirType type = typeOf(operandOf(op, operand));
  return isShared(type) && getIntAttr(op, AttrTransposed, 0) >> operand & 1
             ? transposedBuffer(type)
             : type;
}

Matmul matmulOf(MlirOperation op) {
  MlirType left = operandType(op, 0);
  Shape a = shapeOf(left), b = shapeOf(operandType(op, 1));
  return (Matmul){a.dim[0], b.dim[1], a.dim[1], elementType(left)};
}

Matmul liveMatmul(MlirOperation op) {
  Matmul matmul = matmulOf(op);
  int64_t live[] = {matmul.m, matmul.n, matmul.k};
  getIntsAttr(op, AttrLive, live, 3);
  return (Matmul){live[0], live[1], live[2], matmul.element};
}

static bool readPlan(MlirOperation op, Plan *plan) {
  MlirAttribute attribute = getAttr(op, "plan");
  const char *unit = attrString(dictionaryEntry(attribute, "unit"));
  MlirAttribute warps = dictionaryEntry(attribute, "warps");
  if (!unit || !warps.ptr || !mlirAttributeIsAArray(warps) ||
      mlirArrayAttrGetNumElements(warps) != 2)
    return false;
  for (int i = 0; i < 2; i++) {
    int64_t count = attrInt(mlirArrayAttrGetElement(warps, i), 0);
    if (!isPowerOfTwo(count) || count > 32)
      return false;
    plan->warps[i] = count;
  }
  for (plan->unit = UnitFma; plan->unit <= UnitWgmma; plan->unit++)
    if (!strcmp(unit, unitNames[plan->unit]))
      return plan->warps[0] * plan->warps[1] <= 32;
  return false;
}

Plan planOf(MlirOperation op) {
  Plan plan = {UnitFma, {1, 1}};
  readPlan(op, &plan);
  return plan;
}

void setPlan(MlirOperation op, Plan plan) {
  MlirContext context = mlirOperationGetContext(op);
  MlirAttribute warps[] = {intAttr(context, plan.warps[0]),
                           intAttr(context, plan.warps[1])};
  MlirNamedAttribute entries[] = {
      namedAttr("unit", stringAttr(context, unitNames[plan.unit])),
      namedAttr("warps", mlirArrayAttrGet(context, 2, warps))};
  setAttr(op, "plan", mlirDictionaryAttrGet(context, 2, entries));
}

static bool fitsLayout(MlirType type, Layout wanted) {
  if (!hasLayout(type))
    return true;
  Layout layout = layoutOf(type);
  return sameLayout(&layout, &wanted);
}

const char *checkPlan(MlirOperation op) {
  Plan plan;
  if (!readPlan(op, &plan))
    return "a plan names a unit (fma, mma.sync or wgmma) and two warp counts";
  Matmul matmul = matmulOf(op);
  if (!unitTakes(plan.unit, matmul) ||
      (plan.unit == UnitWgmma && plan.warps[0] < 4))
    return "the plan's unit has no instruction for this matmul";
  Matmul live = liveMatmul(op);
  if (live.m < 1 || live.m > matmul.m || live.n < 1 || live.n > matmul.n ||
      live.k < 1 || live.k > matmul.k ||
      (plan.unit == UnitFma ? live.k != matmul.k
                            : live.k % instructionDepth(matmul) || live.n % 8))
    return "`live` must hold whole instructions, within the matmul";
  if (plan.unit != UnitFma &&
      !fitsLayout(typeOf(resultOf(op)), accumulatorLayout(matmul, plan)))
    return "the accumulator's layout is not the one that the plan gives";
  if (scaleOf(op).ptr &&
      (plan.unit != UnitWgmma || hasAttr(op, "async") ||
       !isFloat(matmul.element) ||
       !mlirTypeEqual(typeOf(scaleOf(op)), typeOf(resultOf(op)))))
    return "a scale has the result's type, and needs a wgmma of floats that is "
           "not async";
  MlirType left = typeOf(operandOf(op, 0));
  if (opKind(op) == OpMma && isTile(left) &&
      (plan.unit == UnitFma || !fitsLayout(left, leftLayout(matmul, plan))))
    return "the left operand's layout is not the one that the plan gives";
  return NULL;
}

int instructionDepth(Matmul matmul) {
  return 32 / elementBytes(matmul.element);
}

bool unitTakes(Unit unit, Matmul matmul) {
  if (!isPowerOfTwo(matmul.m) || !isPowerOfTwo(matmul.n) ||
      !isPowerOfTwo(matmul.k))
    return false;
  if (unit == UnitFma)
    return true;
  int bits = elementBits(matmul.element);
  bool hasType =
      isFloat(matmul.element) ? bits < 64 || unit == UnitMmaSync : bits == 8;
  return hasType && matmul.k >= instructionDepth(matmul) && matmul.n >= 8 &&
         matmul.m >= (unit == UnitWgmma ? 64 : 16);
}

MlirValue scaleOf(MlirOperation mma) {
  return mlirOperationGetNumOperands(mma) > 3 ? operandOf(mma, 3) : NO_VALUE;
}

int64_t stepDepth(MlirOperation op) {
  enum { DepthOfFloat8 = 128 };
  Matmul matmul = matmulOf(op);
  return isFloat8(matmul.element) && !stringAttrIs(op, "precision", "fast")
             ? DepthOfFloat8
             : INT32_MAX;
}

bool addsInSteps(MlirOperation op) {
  bool isOneStep = matmulOf(op).k <= stepDepth(op) && isZero(operandOf(op, 2));
  return scaleOf(op).ptr || (stepDepth(op) < INT32_MAX && !isOneStep);
}

bool followAccumulator(Arena *arena, MlirOperation loop, intptr_t i,
                       Ops *mmas) {
  MlirBlock body = blockOf(loop, 0);
  MlirValue acc = mlirBlockGetArgument(body, i + 1);
  MlirOperation user = onlyUser(acc);
  while (opKind(user) == OpMma && sameValue(operandOf(user, 2), acc)) {
    VEC_PUSH(arena, *mmas, user);
    acc = resultOf(user);
    user = onlyUser(acc);
  }
  return isTile(typeOf(acc)) && sameOp(user, mlirBlockGetTerminator(body)) &&
         sameValue(operandOf(user, i), acc);
}

// A step along an axis of the accumulator, or zero if that is too small for it.
static uint32_t stepAlong(Shape shape, int axis, int64_t step) {
  return step < shape.dim[axis] ? step << axisShift(shape, axis) : 0;
}

// Lanes form 8 rows of 4, and each holds a run of `run` along `axis`.
static Layout fragmentLayout(Shape shape, int axis, int run) {
  return (Layout){shape,
                  LaneBits,
                  {stepAlong(shape, axis, run), stepAlong(shape, axis, 2 * run),
                   stepAlong(shape, 1 - axis, 1), stepAlong(shape, 1 - axis, 2),
                   stepAlong(shape, 1 - axis, 4)}};
}

// Adds the warps along m, then those along n. An operand has only one of these
// axes, and is replicated over the warps of the other.
static void addWarps(Layout *layout, Matmul matmul, Plan plan, bool hasM,
                     bool hasN) {
  // Each warp takes one block of rows and columns. But the four warps of a
  // warpgroup interleave, 16 rows apiece, since wgmma deals them out so.
  int interleaved = plan.unit == UnitWgmma ? 4 : 1;
  int64_t rows = maxInt(16, matmul.m / plan.warps[0]);
  for (int warp = 1; warp < plan.warps[0]; warp *= 2)
    layout->thread[layout->threadBits++] =
        hasM ? stepAlong(layout->shape, 0,
                         warp * (warp < interleaved ? 16 : rows))
             : 0;
  int64_t columns = maxInt(8, matmul.n / plan.warps[1]);
  for (int warp = 1; warp < plan.warps[1]; warp *= 2)
    layout->thread[layout->threadBits++] =
        hasN ? stepAlong(layout->shape, 1, warp * columns) : 0;
}

// Threads form a near square, so that each reads the fewest operands.
static Layout fmaLayout(Shape shape, int warps) {
  Layout layout = {shape, LaneBits + floorLog2(warps)};
  uint32_t rest[] = {axisMask(shape, 0), axisMask(shape, 1)};
  for (int i = 0; i < layout.threadBits; i++) {
    int axis = i < 3 ? rest[1] != 0 : countBits(rest[1]) > countBits(rest[0]);
    layout.thread[i] = lowestBit(rest[axis]);
    rest[axis] &= ~layout.thread[i];
  }
  return layout;
}

MlirOperation asyncWriterOf(MlirValue acc) {
  MlirOperation op = definingOp(acc);
  OpKind kind = opKind(op);
  if (kind == OpFor || kind == OpIf || kind == OpMmaWait)
    return asyncWriterOf(operandOf(
        kind == OpMmaWait ? op : mlirBlockGetTerminator(blockOf(op, 0)),
        mlirOpResultGetResultNumber(acc)));
  return opKind(op) == OpMma && hasAttr(op, "async") &&
                 planOf(op).unit == UnitWgmma
             ? op
             : NO_OP;
}

Layout accumulatorLayout(Matmul matmul, Plan plan) {
  Shape shape = {2, {matmul.m, matmul.n}};
  if (plan.unit == UnitFma)
    return fmaLayout(shape, plan.warps[0] * plan.warps[1]);
  Layout layout = fragmentLayout(shape, 1, 2);
  addWarps(&layout, matmul, plan, true, true);
  return layout;
}

static int elementsPerRegister(Matmul matmul) {
  return maxInt(1, 4 / elementBytes(matmul.element));
}

Layout leftLayout(Matmul matmul, Plan plan) {
  Layout layout = fragmentLayout((Shape){2, {matmul.m, matmul.k}}, 1,
                                 elementsPerRegister(matmul));
  addWarps(&layout, matmul, plan, true, false);
  return layout;
}

Layout rightLayout(Matmul matmul, Plan plan) {
  Layout layout = fragmentLayout((Shape){2, {matmul.k, matmul.n}}, 0,
                                 elementsPerRegister(matmul));
  addWarps(&layout, matmul, plan, false, true);
  return layout;
}
