// Thin.c: add variants with lower tiles, for matmuls of few rows.
//
//   Before                          thin16, for M <= 16
//   acc += a[m : m + 64, ..] @ ..   acc += a[m : m + 16, ..] @ ..
//   c[m : m + 64, ..] = acc         c[m : m + 16, ..] = acc
//
// A decoding step multiplies a few rows by a large matrix. mma.sync takes 16
// rows, so a taller tile spends most of its instructions and its shared memory
// on rows that the stores drop. The grid stays as it is. The cut is exact if
// nothing mixes one row with another, and every write of rows ends at the edge
// of a view. wgmma takes 64 rows at least, so its targets have no such
// variants.

#include "Axes.h"
#include "Instructions.h"
#include "Tiles.h"
#include "Variants.h"

#include "tilec/Analysis/Demand.h"
#include "tilec/Analysis/Ranges.h"
#include "tilec/Support/Bits.h"

static const int heights[] = {16, 32};

// The rows are the first axis of each matrix that the kernel writes.
static bool findRows(TileAxes *rows, Ops ops) {
  FOR_EACH (op, ops)
    if (isWrite(opKind(*op)) && valueShape(accessOf(*op).value).rank == 2)
      markAxis(rows, accessOf(*op).value, 0);
  return spreadMarks(rows, ops);
}

// The condition under which no write reaches past the thin rows; or null. What
// its proof assumes becomes a guard.
static Formula fewRows(Arena *arena, const TileAxes *rows, MlirOperation kernel,
                       int height) {
  Ranges ranges = rangesUnder(arena, kernel, NO_VALUE);
  Formula few = launchNumber(kernel, 1);
  Ops writes = nestedWrites(arena, kernel);
  FOR_EACH (write, writes) {
    Access access = accessOf(*write);
    for (int axis = 0; axis < shapeOf(access.type).rank; axis++) {
      if (!runsAlong(rows, access.value, axis))
        continue;
      Edge edge = edgeOf(&access, axis);
      if (!edge.index.ptr)
        return NULL;
      Formula size = edge.size ? edge.size : rangeOf(&ranges, edge.limit).high;
      Formula first = rangeOf(&ranges, edge.index).low;
      few = both(few, atMost(minus(size, first), height));
    }
  }
  if (!formulaIs(ranges.condition, 1))
    addGuard(kernel, ranges.condition);
  return normalForm(few);
}

// Whether every dot then has less to do, and still runs on tensor cores.
static bool gainsByThinning(const Pass *pass, const TileAxes *rows, Ops dots,
                            int height) {
  FOR_EACH (dot, dots) {
    Matmul matmul = matmulOf(*dot);
    uintptr_t axes = markedAxes(rows, resultOf(*dot));
    int64_t *length = axes == 1 ? &matmul.m : &matmul.n;
    if ((axes != 1 && axes != 2) || *length <= height)
      return false;
    *length = height;
    if (unitForMatmul(pass, *dot, matmul, 1) != UnitMmaSync)
      return false;
  }
  return true;
}

// A matrix of few rows that is stored by columns could not be read in vectors.
static bool readsAlongRows(Arena *arena, const TileAxes *rows,
                           MlirOperation kernel) {
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads) {
    Access access = accessOf(*load);
    int64_t along = access.step[access.rank - 1];
    if (shapeOf(access.type).rank == 2 && along >= 0 &&
        runsAlong(rows, resultOf(*load), (int)along))
      return true;
  }
  return false;
}

// Returns the variant's guard, or null if the kernel is not for it.
static Formula thin(Pass *pass, MlirOperation kernel, int height) {
  Arena *arena = pass->arena;
  separateSplats(arena, kernel);
  TileAxes rows = {{arena}};
  if (!findRows(&rows, nestedOps(arena, kernel)) ||
      !gainsByThinning(pass, &rows, nestedOpsOfKind(arena, kernel, OpDot),
                       height) ||
      readsAlongRows(arena, &rows, kernel))
    return NULL;
  Formula guard = fewRows(arena, &rows, kernel, height);
  if (!guard || formulaIs(guard, 0))
    return NULL;
  resizeAxes(&rows, kernel, height);
  return guard;
}

// What the author chose was meant for the taller tiles.
static bool chooseAgain(Pass *pass, MlirOperation variant) {
  removeAttr(variant, AttrWarps);
  removeAttr(variant, AttrStages);
  removeAttr(variant, AttrHinted);
  Ops dots = nestedOpsOfKind(pass->arena, variant, OpDot);
  FOR_EACH (dot, dots)
    removeAttr(*dot, "plan");
  return chooseWarps(pass, variant) && chooseInstructions(pass, variant);
}

bool addThinVariants(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  if (!dots.count || !enclosingOp(dots.at[0], OpFor).ptr ||
      hasFeature(pass->target, FeatureWgmma) || !hasAttr(kernel, AttrSmall) ||
      hasAttr(kernel, AttrFallback) || hasAttr(kernel, AttrWindow) ||
      hasChainedMatmuls(pass->arena, kernel) ||
      !switchAllows(kernel, "thin variant", "thin"))
    return true;
  for (intptr_t i = 0; i < COUNT_OF(heights); i++) {
    MlirOperation variant = addVariant(
        pass, kernel, arenaFormat(pass->arena, "thin%d", heights[i]));
    Formula guard = thin(pass, variant, heights[i]);
    if (!guard) {
      mlirOperationDestroy(variant);
      if (!i)
        refuse(kernel, "thin variant",
               "it needs more than 16 rows of mma.sync, which are computed "
               "apart and stored up to the edge of a view");
      return true;
    }
    addGuard(variant, guard);
    setUnitAttr(variant, AttrThin);
    if (!chooseAgain(pass, variant))
      return false;
  }
  return true;
}
