// Reciprocal.c: divide a tile by a scalar with one division.
//
//   %s = tile.splat %d            %r = arith.divf %one, %d
//   %y = arith.divf %x, %s   ->   %s = tile.splat %r
//                                 %y = arith.mulf %x, %s
//
// It rounds twice, so the last bit may change.

#include "tilec/Plugin.h"

static bool useReciprocals(Pass *pass, MlirOperation kernel) {
  Ops divisions = nestedOpsOfKind(pass->arena, kernel, OpDivF);
  FOR_EACH (division, divisions) {
    MlirOperation splat = definingOp(operandOf(*division, 1));
    if (opKind(splat) != OpSplat)
      continue;
    Builder b = builderBefore(*division);
    MlirValue divisor = operandOf(splat, 0);
    MlirValue one = buildFloat(&b, typeOf(divisor), 1);
    Map operands = {pass->arena};
    mapValue(&operands, divisor, buildBinary(&b, OpDivF, one, divisor));
    MlirValue inverses = resultOf(buildClone(&b, splat, &operands));
    remark(*division, "it multiplies by a reciprocal");
    replaceOp(*division,
              buildBinary(&b, OpMulF, operandOf(*division, 0), inverses));
  }
  eraseDeadOps(pass->arena, kernel);
  return true;
}

TILEC_PLUGIN({useReciprocals, "tile-reciprocal", OnKernels,
              "Divide by a scalar with one division",
              .after = "tile-simplify"});
