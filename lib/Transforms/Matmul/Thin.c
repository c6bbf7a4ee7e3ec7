// Thin.c: add a variant with lower tiles, for matmuls of few rows.
//
//   Before                          The variant, for M <= 16
//   acc += a[m : m + 64, ..] @ ..   acc += a[m : m + 16, ..] @ ..
//   c[m : m + 64, ..] = acc         c[m : m + 16, ..] = acc
//
// A decoding step multiplies a few rows by a large matrix. mma.sync takes 16
// rows, so a taller tile spends most of its instructions and its shared memory
// on rows that the stores drop. The grid stays as it is. The cut is exact if
// nothing mixes one row with another, and every write of rows ends at the edge
// of a view. wgmma takes 64 rows at least, so its targets have no such variant.

#include "Axes.h"
#include "Instructions.h"
#include "Tiles.h"
#include "Variants.h"

#include "tilec/Analysis/Demand.h"
#include "tilec/Analysis/Ranges.h"
#include "tilec/Support/Bits.h"

enum { ThinRows = 16 };

// The rows are the first axis of each matrix that the kernel writes.
static bool findRows(TileAxes *rows, Ops ops) {
  FOR_EACH (op, ops)
    if (isWrite(opKind(*op)) && valueShape(accessOf(*op).value).rank == 2)
      markAxis(rows, accessOf(*op).value, 0);
  return spreadMarks(rows, ops);
}

// The condition under which no write reaches past the thin rows; or null.
static Formula fewRows(Arena *arena, const TileAxes *rows,
                       MlirOperation kernel) {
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
      few = both(few, atMost(minus(size, first), ThinRows));
    }
  }
  return normalForm(both(ranges.condition, few));
}

// Whether every dot then has less to do, and still runs on tensor cores.
static bool gainsByThinning(const Pass *pass, const TileAxes *rows, Ops dots) {
  FOR_EACH (dot, dots) {
    Matmul matmul = matmulOf(*dot);
    uintptr_t axes = markedAxes(rows, resultOf(*dot));
    int64_t *length = axes == 1 ? &matmul.m : &matmul.n;
    if ((axes != 1 && axes != 2) || *length <= ThinRows)
      return false;
    *length = ThinRows;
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
static Formula thin(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  separateSplats(arena, kernel);
  TileAxes rows = {{arena}};
  if (!findRows(&rows, nestedOps(arena, kernel)) ||
      !gainsByThinning(pass, &rows, nestedOpsOfKind(arena, kernel, OpDot)) ||
      readsAlongRows(arena, &rows, kernel))
    return NULL;
  Formula guard = fewRows(arena, &rows, kernel);
  if (!guard || formulaIs(guard, 0))
    return NULL;
  resizeAxes(&rows, kernel, ThinRows);
  return guard;
}

bool addThinVariant(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  if (!dots.count || !enclosingOp(dots.at[0], OpFor).ptr ||
      hasFeature(pass->target, FeatureWgmma) || !hasAttr(kernel, AttrSmall) ||
      hasAttr(kernel, AttrFallback) || hasAttr(kernel, AttrWindow) ||
      !switchAllows(kernel, "thin variant", "thin"))
    return true;
  MlirOperation variant = addVariant(pass, kernel, "thin");
  Formula guard = thin(pass, variant);
  if (!guard) {
    mlirOperationDestroy(variant);
    refuse(kernel, "thin variant",
           "it needs more than 16 rows of mma.sync, which are computed apart "
           "and stored up to the edge of a view");
    return true;
  }
  addGuard(variant, guard);
  // What the author chose was meant for the taller tiles.
  removeAttr(variant, AttrWarps);
  removeAttr(variant, AttrStages);
  removeAttr(variant, AttrHinted);
  dots = nestedOpsOfKind(pass->arena, variant, OpDot);
  FOR_EACH (dot, dots)
    removeAttr(*dot, "plan");
  return chooseWarps(pass, variant) && chooseInstructions(pass, variant);
}
