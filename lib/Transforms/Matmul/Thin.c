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

// The axes of a kernel's tiles that run along the rows of its result.
typedef struct {
  Map axes; // From a tile to a set of bits.
  bool hasGrown;
} Rows;

static uintptr_t rowAxes(const Rows *rows, MlirValue tile) {
  return (uintptr_t)mapGet(&rows->axes, tile.ptr);
}

static bool runsAlongRows(const Rows *rows, MlirValue tile, int axis) {
  return rowAxes(rows, tile) >> axis & 1;
}

static void mark(Rows *rows, MlirValue tile, int axis) {
  rows->hasGrown |= !runsAlongRows(rows, tile, axis);
  mapSet(&rows->axes, tile.ptr, (void *)(rowAxes(rows, tile) | 1u << axis));
}

static void tie(Rows *rows, MlirValue a, int ofA, MlirValue b, int ofB) {
  if (runsAlongRows(rows, a, ofA) || runsAlongRows(rows, b, ofB)) {
    mark(rows, a, ofA);
    mark(rows, b, ofB);
  }
}

// The tiles among the values all have one shape.
static void tieAll(Rows *rows, Values values) {
  MlirValue first = NO_VALUE;
  FOR_EACH (value, values) {
    if (!isTile(typeOf(*value)))
      continue;
    first = first.ptr ? first : *value;
    for (int axis = 0; axis < valueShape(first).rank; axis++)
      tie(rows, first, axis, *value, axis);
  }
}

static Values valuesOf(Arena *arena, MlirOperation op) {
  Values values = operandsOf(arena, op);
  appendValues(arena, &values, resultsOf(arena, op));
  return values;
}

static void tieYielded(Rows *rows, MlirOperation yield) {
  MlirOperation owner = parentOf(yield);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(yield); i++) {
    tieAll(rows, VALUES(operandOf(yield, i), mlirOperationGetResult(owner, i)));
    if (opKind(owner) == OpFor)
      tieAll(rows, VALUES(operandOf(yield, i), operandOf(owner, 3 + i),
                          mlirBlockGetArgument(blockOf(owner, 0), 1 + i)));
  }
}

// Ties the axes that the op gives one length. Returns whether it would compute
// the same with fewer rows.
static bool tieAxes(Rows *rows, MlirOperation op) {
  OpKind kind = opKind(op);
  Values values = valuesOf(rows->axes.arena, op);
  if (kind == OpDot) {
    tieAll(rows, VALUES(operandOf(op, 2), resultOf(op)));
    for (int i = 0; i < 2; i++)
      tie(rows, operandOf(op, i), i, resultOf(op), i);
    return !runsAlongRows(rows, operandOf(op, 0), 1) &&
           !runsAlongRows(rows, operandOf(op, 1), 0);
  }
  if (isShapeOp(kind) && (kind != OpReshape || keepsAxes(op))) {
    int axes[MaxRank];
    traceAxes(op, axes);
    for (int axis = 0; axis < valueShape(operandOf(op, 0)).rank; axis++)
      if (axes[axis] >= 0)
        tie(rows, operandOf(op, 0), axis, resultOf(op), axes[axis]);
  } else if (kind == OpYield && opKind(parentOf(op)) != OpWhile) {
    tieYielded(rows, op);
  } else if (isElementwise(op) || kind == OpCast || isAccess(kind)) {
    tieAll(rows, values);
  } else if (kind != OpFor && kind != OpIf && kind != OpSplat &&
             kind != OpArange) {
    FOR_EACH (value, values)
      if (rowAxes(rows, *value))
        return false;
  }
  return true;
}

// The rows are the first axis of each matrix that the kernel writes.
static bool findRows(Rows *rows, Ops ops) {
  FOR_EACH (op, ops)
    if (isWrite(opKind(*op)) && valueShape(accessOf(*op).value).rank == 2)
      mark(rows, accessOf(*op).value, 0);
  while (rows->hasGrown) {
    rows->hasGrown = false;
    FOR_EACH (op, ops)
      if (!tieAxes(rows, *op))
        return false;
  }
  return true;
}

// The condition under which no write reaches past the thin rows; or null.
static Formula fewRows(Arena *arena, const Rows *rows, MlirOperation kernel) {
  Ranges ranges = rangesUnder(arena, kernel, NO_VALUE);
  Formula few = launchNumber(kernel, 1);
  Ops writes = nestedWrites(arena, kernel);
  FOR_EACH (write, writes) {
    Access access = accessOf(*write);
    for (int axis = 0; axis < shapeOf(access.type).rank; axis++) {
      if (!runsAlongRows(rows, access.value, axis))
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
static bool gainsByThinning(const Pass *pass, const Rows *rows, Ops dots) {
  FOR_EACH (dot, dots) {
    Matmul matmul = matmulOf(*dot);
    uintptr_t axes = rowAxes(rows, resultOf(*dot));
    int64_t *length = axes == 1 ? &matmul.m : &matmul.n;
    if ((axes != 1 && axes != 2) || *length <= ThinRows)
      return false;
    *length = ThinRows;
    if (unitForMatmul(pass, *dot, matmul, 1) != UnitMmaSync)
      return false;
  }
  return true;
}

static void cutRows(Arena *arena, const Rows *rows, MlirOperation kernel) {
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles) {
    Shape shape = valueShape(*tile);
    for (int axis = 0; axis < shape.rank; axis++)
      if (runsAlongRows(rows, *tile, axis))
        shape.dim[axis] = minInt(shape.dim[axis], ThinRows);
    mlirValueSetType(*tile, tileType(shape, elementType(typeOf(*tile))));
  }
}

// A matrix of few rows that is stored by columns could not be read in vectors.
static bool readsAlongRows(Arena *arena, const Rows *rows,
                           MlirOperation kernel) {
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads) {
    Access access = accessOf(*load);
    int64_t along = access.step[access.rank - 1];
    if (shapeOf(access.type).rank == 2 && along >= 0 &&
        runsAlongRows(rows, resultOf(*load), (int)along))
      return true;
  }
  return false;
}

// Returns the variant's guard, or null if the kernel is not for it.
static Formula thin(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  separateSplats(arena, kernel);
  Rows rows = {{arena}};
  if (!findRows(&rows, nestedOps(arena, kernel)) ||
      !gainsByThinning(pass, &rows, nestedOpsOfKind(arena, kernel, OpDot)) ||
      readsAlongRows(arena, &rows, kernel))
    return NULL;
  Formula guard = fewRows(arena, &rows, kernel);
  if (!guard || formulaIs(guard, 0))
    return NULL;
  cutRows(arena, &rows, kernel);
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
