// Instructions.c: choose each dot's instruction, and each warp's share of it.
//
//   %d = tile.dot %a, %b, %c   ->   %d = tile.dot %a, %b, %c
//                                     {plan = {unit = "wgmma", warps = [8, 1]}}
//
// It is wgmma where the target and the shapes allow, then mma.sync, and last
// plain fused multiply-adds. A dot that has a plan already keeps it.

#include "Instructions.h"

static bool wantsTensorCores(MlirOperation dot) {
  // Tensor cores round f32 operands to tf32.
  return !mlirTypeIsAF32(matmulOf(dot).element) || hasAttr(dot, "precision");
}

static const char *wgmmaObstacle(const Pass *pass, MlirOperation dot,
                                 Matmul matmul, int warps) {
  if (!hasFeature(pass->target, FeatureWgmma))
    return "the target has none";
  if (!switchIsOn(dot, "wgmma"))
    return "the switch 'wgmma' is off";
  if (!unitTakes(UnitWgmma, matmul))
    return "it needs 64 rows, 8 columns and 32 bytes of depth, of floats under "
           "64 bits or of 8-bit integers";
  return warps < 4 ? "it needs 4 warps" : NULL;
}

Unit unitForMatmul(const Pass *pass, MlirOperation dot, Matmul matmul,
                   int warps) {
  if (!wantsTensorCores(dot))
    return UnitFma;
  if (!wgmmaObstacle(pass, dot, matmul, warps))
    return UnitWgmma;
  if (isFloat8(matmul.element) && !hasFeature(pass->target, FeatureFp8MmaSync))
    return UnitFma;
  return unitTakes(UnitMmaSync, matmul) ? UnitMmaSync : UnitFma;
}

static void remarkOnUnit(const Pass *pass, MlirOperation dot, int warps) {
  Unit unit = planOf(dot).unit;
  const char *obstacle = wgmmaObstacle(pass, dot, matmulOf(dot), warps);
  if (!wantsTensorCores(dot))
    refuse(dot, "tensor cores",
           "they round f32 to tf32, which precision=\"tf32\" allows");
  else if (unit == UnitFma)
    refuse(dot, "tensor cores",
           "they need 16 rows, 8 columns and 32 bytes of depth, of floats or "
           "of 8-bit integers");
  else if (unit != UnitWgmma && obstacle)
    refuse(dot, "wgmma", "%s", obstacle);
}

bool hasChainedMatmuls(Arena *arena, MlirOperation kernel) {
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

static Plan shareAmongWarps(Matmul matmul, Unit unit, int warps, bool byRows) {
  Plan plan = {unit, {1, 1}};
  while (plan.warps[0] * plan.warps[1] < warps) {
    int64_t rows = matmul.m / plan.warps[0];
    int64_t columns = matmul.n / plan.warps[1];
    // With mma.sync each warp reads its own operands, and reads least if its
    // part of the result is square.
    bool splitsRows = unit != UnitMmaSync || byRows || rows >= columns;
    plan.warps[rows > 16 && (splitsRows || columns <= 8) ? 0 : 1] *= 2;
  }
  return plan;
}

// For 8-bit floats that no instruction takes. f16 holds each of them exactly.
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

bool chooseInstructions(Pass *pass, MlirOperation kernel) {
  int warps = warpsOf(kernel);
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  bool byRows = hasChainedMatmuls(pass->arena, kernel);
  FOR_EACH (dot, dots) {
    if (hasAttr(*dot, "plan"))
      continue;
    if (isFloat8(matmulOf(*dot).element) &&
        chooseUnit(pass, *dot, warps) == UnitFma)
      widenOperands(*dot);
    setPlan(*dot, shareAmongWarps(matmulOf(*dot), chooseUnit(pass, *dot, warps),
                                  warps, byRows));
    remarkOnUnit(pass, *dot, warps);
  }
  return true;
}
