// Trim.c: spare matmuls and their loads the parts of tiles that nothing reads.
//
//   Before                           After
//   %b = tile.load mask(col < 176)   %b = tile.load {live = [64, 176]}
//   %d = tile.dot -> 128x256         %d = tile.dot {live = [128, 176, 64]}
//   tile.store %d mask(col < 176)    tile.store %d mask(col < 176)
//
// A tile that was padded then costs no instructions, registers or traffic for
// its padding, and its loads are plain blocks again, which TMA can move.
//
// Rows that the stores would drop, at the edge of their view, are marked with
// ragged: TMA takes several times longer to zero a row than to fetch one,
// and so is better not asked for them.

#include "tilec/Analysis/Demand.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

static void trimDot(MlirOperation dot, Shape box) {
  Matmul matmul = matmulOf(dot);
  Plan plan = planOf(dot);
  int64_t live[] = {roundUp(box.dim[0], plan.unit == UnitWgmma ? 64 : 16),
                    roundUp(box.dim[1], isFloat(matmul.element) ? 8 : 16),
                    liveDepth(dot)};
  live[1] = minInt(live[1], matmul.n);
  if (plan.unit == UnitFma ||
      (live[0] == matmul.m && live[1] == matmul.n && live[2] == matmul.k))
    return;
  setIntsAttr(dot, AttrLive, live, 3);

  // All warps run the same code, so only an axis that is not divided among them
  // can get shorter.
  int warps = plan.warps[0] * plan.warps[1],
      least = plan.unit == UnitWgmma ? 4 : 1;
  if (live[1] < matmul.n && matmul.m >= 16 * warps)
    setPlan(dot, (Plan){plan.unit, {warps, 1}});
  else if (live[0] < matmul.m && matmul.n >= 32 * warps / least)
    setPlan(dot, (Plan){plan.unit, {least, warps / least}});
}

// With no mask a load reads more, which is harmless within the edges of a view
// that nothing writes. Behind a pointer, only what the source reads need exist.
static bool canTrim(const Access *access) {
  if (definingKind(access->memory) == OpMakeView)
    return !access->mask.ptr;
  return isViewParameter(access->memory) &&
         hasArgumentAttr(access->memory, AttrDistinct);
}

static void trimLoad(MlirOperation load, Demand demand) {
  Access access = accessOf(load);
  Shape box = demand.box;
  if (box.rank != 2 || !canTrim(&access))
    return;
  if (access.mask.ptr) {
    if (!findBox(access.mask, &box) || box.dim[0] < demand.box.dim[0] ||
        box.dim[1] < demand.box.dim[1])
      return;
    Builder b = builderBefore(load);
    access.mask = NO_VALUE;
    MlirValue unmasked = buildLoad(&b, &access);
    mlirValueReplaceAllUsesOfWith(resultOf(load), unmasked);
    load = definingOp(unmasked);
  }
  if (!sameShape(demand.box, shapeOf(access.type)))
    setIntsAttr(load, AttrLive, demand.box.dim, 2);
  int64_t ragged = 0;
  for (int axis = 0; axis < 2; axis++)
    ragged |= sameEdge(demand.edge[axis], edgeOf(&access, axis)) << axis;
  if (ragged)
    setIntAttr(load, AttrRagged, ragged);
}

bool trimTiles(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  if (!dots.count || !switchIsOn(kernel, "trim"))
    return true;

  // Dots go first, since their depth is read from their operands' masks.
  Map demands = analyzeDemand(pass->arena, kernel);
  FOR_EACH (dot, dots)
    trimDot(*dot, demandOf(&demands, resultOf(*dot)).box);
  Ops loads = nestedOpsOfKind(pass->arena, kernel, OpLoad);
  FOR_EACH (load, loads)
    trimLoad(*load, demandOf(&demands, resultOf(*load)));
  eraseDeadOps(pass->arena, kernel);
  return true;
}
