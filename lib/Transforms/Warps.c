// Warps.c: choose a kernel's warps, and each product's instruction and shares.

#include "Tiling.h"

#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

enum { MaxWarps = 32 };

static bool wantsTensorCores(MlirOperation dot) {
  // Tensor cores round f32 operands to tf32.
  return !mlirTypeIsAF32(productOf(dot).element) || hasAttr(dot, "precision");
}

static const char *wgmmaObstacle(const Pass *pass, MlirOperation dot,
                                 int warps) {
  if (!hasFeature(pass->target, FeatureWgmma))
    return "the target has none";
  if (!switchIsOn(dot, "wgmma"))
    return "the switch 'wgmma' is off";
  if (!unitTakes(UnitWgmma, productOf(dot)))
    return "it needs 64 rows, 8 columns and 32 bytes of depth, of floats under "
           "64 bits or of 8-bit integers";
  return warps < 4 ? "it needs 4 warps" : NULL;
}

static Unit chooseUnit(const Pass *pass, MlirOperation dot, int warps) {
  if (!wantsTensorCores(dot))
    return UnitFma;
  if (!wgmmaObstacle(pass, dot, warps))
    return UnitWgmma;
  return unitTakes(UnitMmaSync, productOf(dot)) ? UnitMmaSync : UnitFma;
}

static void remarkOnUnit(const Pass *pass, MlirOperation dot, int warps) {
  Unit unit = planOf(dot).unit;
  if (!wantsTensorCores(dot))
    refuse(dot, "tensor cores",
           "they round f32 to tf32, which precision=\"tf32\" allows");
  else if (unit == UnitFma)
    refuse(dot, "tensor cores",
           "they need 16 rows, 8 columns and 32 bytes of depth, of floats or "
           "of 8-bit integers");
  else if (unit != UnitWgmma && wgmmaObstacle(pass, dot, warps))
    refuse(dot, "wgmma", "%s", wgmmaObstacle(pass, dot, warps));
}

static int64_t clampInt(int64_t value, int64_t low, int64_t high) {
  return minInt(maxInt(value, low), high);
}

// Sums take up to 64 registers a thread on four warps; eight take the rest.
static int warpsForProducts(const Pass *pass, Ops dots) {
  int64_t words = 0, least = 1;
  FOR_EACH (dot, dots) {
    MlirType sum = typeOf(resultOf(*dot));
    words = maxInt(words, elementCount(shapeOf(sum)) * elementBytes(sum) / 4);
    if (chooseUnit(pass, *dot, 4) == UnitWgmma)
      least = 4;
  }
  words *= minInt(dots.count, 2);
  return words > 4 * WarpSize * 64 ? 8
                                   : clampInt(words / (WarpSize * 8), least, 4);
}

// Triton's num_warps is a hint. With wgmma, a producer serves one warpgroup or
// two, and two are better wherever chained products have rows for both.
static int adjustHint(const Pass *pass, Ops dots, int hint) {
  int64_t words = 0, rows = INT64_MAX;
  FOR_EACH (dot, dots) {
    if (chooseUnit(pass, *dot, 4) != UnitWgmma)
      return hint;
    words = maxInt(words, elementCount(valueShape(resultOf(*dot))));
    rows = minInt(rows, productOf(*dot).m);
  }
  if (!dots.count || words > 8 * WarpSize * 128)
    return hint;
  bool wantsTwo = words > 4 * WarpSize * 128 || (dots.count > 1 && rows >= 128);
  return wantsTwo ? 8 : clampInt(hint, 4, 8);
}

// Enough threads that each holds a few wide vectors of the largest tile.
static int warpsForStreaming(int64_t elements) {
  if (elements <= 4096)
    return clampInt(elements / (WarpSize * 16), 1, 4);
  return elements <= 32768 ? minInt(elements / (WarpSize * 32), 16) : MaxWarps;
}

// Whether some product's result is another's operand, or is reduced. Rows must
// then stay within a warp.
static bool hasChainedProducts(Arena *arena, MlirOperation kernel) {
  Map derived = {arena};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    bool isDerived = kind == OpDot;
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(*op); i++)
      if (mapGet(&derived, operandOf(*op, i).ptr)) {
        if ((kind == OpDot || kind == OpReduce) && i == 0)
          return true;
        isDerived = true;
      }
    if (isDerived && mlirOperationGetNumResults(*op))
      mapValue(&derived, resultOf(*op), resultOf(*op));
  }
  return false;
}

static Plan shareProduct(Product product, Unit unit, int warps, bool byRows) {
  Plan plan = {unit, {1, 1}};
  while (plan.warps[0] * plan.warps[1] < warps) {
    int64_t rows = product.m / plan.warps[0];
    int64_t columns = product.n / plan.warps[1];
    // Each mma.sync warp reads its own operands, so a square share reads least.
    bool splitsRows = unit != UnitMmaSync || byRows || rows >= columns;
    plan.warps[rows > 16 && (splitsRows || columns <= 8) ? 0 : 1] *= 2;
  }
  return plan;
}

// Only wgmma multiplies 8-bit floats. f16 holds each of them exactly.
static void widenOperands(MlirOperation dot) {
  remark(dot, "its 8-bit floats are widened to f16");
  Builder b = builderBefore(dot);
  for (int i = 0; i < 2; i++) {
    MlirValue operand = operandOf(dot, i);
    MlirType wide = withElement(typeOf(operand), mlirF16TypeGet(b.context));
    mlirOperationSetOperand(dot, i,
                            buildValue(&b, OpCast, wide, VALUES(operand)));
  }
}

static MlirValue largestTile(Arena *arena, MlirOperation kernel) {
  MlirValue largest = NO_VALUE;
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles)
    if (!largest.ptr ||
        elementCount(valueShape(*tile)) > elementCount(valueShape(largest)))
      largest = *tile;
  return largest;
}

bool planWarps(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  MlirValue largest = largestTile(pass->arena, kernel);
  int64_t elements = largest.ptr ? elementCount(valueShape(largest)) : 1;
  int64_t needed = ceilDiv(elements, WarpSize * MaxElementsPerThread);
  int warps =
      dots.count ? warpsForProducts(pass, dots) : warpsForStreaming(elements);
  warps = clampInt(warps, minInt(needed, MaxWarps), MaxWarps);
  warps = getIntAttr(kernel, AttrWarps, warps);
  if (hasAttr(kernel, AttrTriton))
    warps = maxInt(adjustHint(pass, dots, warps), minInt(needed, MaxWarps));
  warps = switchValue(kernel, "warps", warps);
  if (warps < needed)
    return errorAt(mlirValueGetLocation(largest),
                   "a %s tile on %d warps gives each thread %" PRId64
                   " elements, and the limit is %d; use smaller tiles in a "
                   "loop%s",
                   shapeText(valueShape(largest)).text, warps,
                   elements / (WarpSize * warps), MaxElementsPerThread,
                   needed <= MaxWarps ? ", or more warps" : "");
  setIntAttr(kernel, AttrWarps, warps);

  bool byRows = hasChainedProducts(pass->arena, kernel);
  FOR_EACH (dot, dots) {
    if (isFloat8(productOf(*dot).element) &&
        chooseUnit(pass, *dot, warps) != UnitWgmma)
      widenOperands(*dot);
    setPlan(*dot, shareProduct(productOf(*dot), chooseUnit(pass, *dot, warps),
                               warps, byRows));
    remarkOnUnit(pass, *dot, warps);
  }
  return true;
}
