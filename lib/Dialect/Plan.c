#include "tilec/Dialect/Plan.h"

#include "tilec/IR/Attributes.h"
#include "tilec/Support/Bits.h"

#include <string.h>

static const char *const unitNames[] = {"fma", "mma.sync", "wgmma"};

MlirType transposedBuffer(MlirType type) {
  Shape shape = shapeOf(type);
  return sharedType((int64_t[]){shape.dim[1], shape.dim[0]}, elementType(type),
                    1 - sharedAlong(type), sharedSwizzle(type));
}

MlirType operandType(MlirOperation op, int operand) {
  MlirType type = typeOf(operandOf(op, operand));
  return isShared(type) && getIntAttr(op, AttrTransposed, 0) >> operand & 1
             ? transposedBuffer(type)
             : type;
}

Product productOf(MlirOperation op) {
  MlirType left = operandType(op, 0);
  Shape a = shapeOf(left), b = shapeOf(operandType(op, 1));
  return (Product){a.dim[0], b.dim[1], a.dim[1], elementType(left)};
}

Product liveProduct(MlirOperation op) {
  Product product = productOf(op);
  int64_t live[] = {product.m, product.n, product.k};
  getIntsAttr(op, AttrLive, live, 3);
  return (Product){live[0], live[1], live[2], product.element};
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
  Product product = productOf(op);
  if (!unitTakes(plan.unit, product) ||
      (plan.unit == UnitWgmma && plan.warps[0] < 4))
    return "the plan's unit has no instruction for this product";
  Product live = liveProduct(op);
  if (live.m < 1 || live.m > product.m || live.n < 1 || live.n > product.n ||
      live.k < 1 || live.k > product.k ||
      (plan.unit == UnitFma ? live.k != product.k
                            : live.k % instructionDepth(product) || live.n % 8))
    return "`live` must hold whole instructions, within the product";
  if (!fitsLayout(typeOf(resultOf(op)), sumLayout(product, plan)))
    return "the sum's layout is not the one that the plan gives";
  MlirType left = typeOf(operandOf(op, 0));
  if (opKind(op) == OpMma && isTile(left) &&
      (plan.unit == UnitFma || !fitsLayout(left, leftLayout(product, plan))))
    return "the left operand's layout is not the one that the plan gives";
  return NULL;
}

int instructionDepth(Product product) {
  return 32 / elementBytes(product.element);
}

bool unitTakes(Unit unit, Product product) {
  if (!isPowerOfTwo(product.m) || !isPowerOfTwo(product.n) ||
      !isPowerOfTwo(product.k))
    return false;
  if (unit == UnitFma)
    return true;
  int bits = elementBits(product.element);
  bool hasType = !isFloat(product.element) ? bits == 8
                 : unit == UnitWgmma       ? bits < 64
                                           : bits >= 16;
  return hasType && product.k >= instructionDepth(product) && product.n >= 8 &&
         product.m >= (unit == UnitWgmma ? 64 : 16);
}

bool addsInSteps(MlirOperation op) {
  return isFloat8(productOf(op).element) &&
         !stringAttrIs(op, "precision", "fast");
}

bool followSum(Arena *arena, MlirOperation loop, intptr_t i, Ops *products) {
  MlirBlock body = blockOf(loop, 0);
  MlirValue sum = mlirBlockGetArgument(body, i + 1);
  MlirOperation user = onlyUser(sum);
  while (opKind(user) == OpMma && sameValue(operandOf(user, 2), sum)) {
    VEC_PUSH(arena, *products, user);
    sum = resultOf(user);
    user = onlyUser(sum);
  }
  return isTile(typeOf(sum)) && sameOp(user, mlirBlockGetTerminator(body)) &&
         sameValue(operandOf(user, i), sum);
}

// A step along an axis of the sum, or zero if the sum is too small for it.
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
static void addWarps(Layout *layout, Product product, Plan plan, bool hasM,
                     bool hasN) {
  // Each warp takes one block of rows and columns. But the four warps of a
  // warpgroup interleave, 16 rows apiece, since wgmma deals them out so.
  int interleaved = plan.unit == UnitWgmma ? 4 : 1;
  int64_t rows = maxInt(16, product.m / plan.warps[0]);
  for (int warp = 1; warp < plan.warps[0]; warp *= 2)
    layout->thread[layout->threadBits++] =
        hasM ? stepAlong(layout->shape, 0,
                         warp * (warp < interleaved ? 16 : rows))
             : 0;
  int64_t columns = maxInt(8, product.n / plan.warps[1]);
  for (int warp = 1; warp < plan.warps[1]; warp *= 2)
    layout->thread[layout->threadBits++] =
        hasN ? stepAlong(layout->shape, 1, warp * columns) : 0;
}

// Threads form a near square, to read the fewest operands for their sums.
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

MlirOperation asyncWriterOf(MlirValue sum) {
  MlirOperation op = definingOp(sum);
  if (opKind(op) == OpFor || opKind(op) == OpMmaWait)
    return asyncWriterOf(operandOf(
        opKind(op) == OpFor ? mlirBlockGetTerminator(blockOf(op, 0)) : op,
        mlirOpResultGetResultNumber(sum)));
  return opKind(op) == OpMma && hasAttr(op, "async") &&
                 planOf(op).unit == UnitWgmma
             ? op
             : NO_OP;
}

Layout sumLayout(Product product, Plan plan) {
  Shape shape = {2, {product.m, product.n}};
  if (plan.unit == UnitFma)
    return fmaLayout(shape, plan.warps[0] * plan.warps[1]);
  Layout layout = fragmentLayout(shape, 1, 2);
  addWarps(&layout, product, plan, true, true);
  return layout;
}

static int elementsPerRegister(Product product) {
  return maxInt(1, 4 / elementBytes(product.element));
}

Layout leftLayout(Product product, Plan plan) {
  Layout layout = fragmentLayout((Shape){2, {product.m, product.k}}, 1,
                                 elementsPerRegister(product));
  addWarps(&layout, product, plan, true, false);
  return layout;
}

Layout rightLayout(Product product, Plan plan) {
  Layout layout = fragmentLayout((Shape){2, {product.k, product.n}}, 0,
                                 elementsPerRegister(product));
  addWarps(&layout, product, plan, false, true);
  return layout;
}
