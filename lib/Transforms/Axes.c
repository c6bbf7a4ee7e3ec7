#include "Axes.h"
#include "Tiles.h"

#include "tilec/Dialect/Access.h"

bool keepsAxes(MlirOperation reshape) {
  return sameShape(withoutUnitAxes(valueShape(operandOf(reshape, 0))),
                   withoutUnitAxes(valueShape(resultOf(reshape))));
}

void traceAxes(MlirOperation op, int axes[MaxRank]) {
  Shape from = valueShape(operandOf(op, 0)), to = valueShape(resultOf(op));
  int64_t order[MaxRank];
  bool isTranspose = getIntsAttr(op, "order", order, MaxRank);
  for (int axis = 0; isTranspose && axis < to.rank; axis++)
    axes[order[axis]] = axis;
  for (int axis = 0, next = 0; axis < from.rank; axis++) {
    if (from.dim[axis] == 1) {
      axes[axis] = -1;
    } else if (opKind(op) == OpReshape) {
      while (to.dim[next] == 1)
        next++;
      axes[axis] = next++;
    } else if (!isTranspose) {
      axes[axis] = axis;
    }
  }
}

intptr_t countUses(MlirValue value) {
  intptr_t count = 0;
  FOR_EACH_USE (use, value)
    count++;
  return count;
}

static bool needsNoTile(MlirOperation op) {
  if (hasTrait(opKind(op), TraitResizes))
    op = definingOp(operandOf(op, 0));
  return opKind(op) == OpSplat || opKind(op) == OpArange;
}

// It goes backwards, since a copy of an op adds a use of its operand.
void separateSplats(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  for (intptr_t i = ops.count - 1; i >= 0; i--) {
    MlirOperation op = ops.at[i];
    while (needsNoTile(op) && countUses(resultOf(op)) > 1) {
      MlirOpOperand use = mlirValueGetFirstUse(resultOf(op));
      Builder b = builderBefore(op);
      mlirOperationSetOperand(mlirOpOperandGetOwner(use),
                              mlirOpOperandGetOperandNumber(use),
                              resultOf(buildClone(&b, op, &(Map){arena})));
    }
  }
}

uintptr_t markedAxes(const TileAxes *axes, MlirValue tile) {
  return (uintptr_t)mapGet(&axes->marks, tile.ptr);
}

bool runsAlong(const TileAxes *axes, MlirValue tile, int axis) {
  return markedAxes(axes, tile) >> axis & 1;
}

void markAxis(TileAxes *axes, MlirValue tile, int axis) {
  axes->hasGrown |= !runsAlong(axes, tile, axis);
  mapSet(&axes->marks, tile.ptr, (void *)(markedAxes(axes, tile) | 1u << axis));
}

static void tie(TileAxes *axes, MlirValue a, int ofA, MlirValue b, int ofB) {
  if (runsAlong(axes, a, ofA) || runsAlong(axes, b, ofB)) {
    markAxis(axes, a, ofA);
    markAxis(axes, b, ofB);
  }
}

// The tiles among the values all have one shape.
static void tieAll(TileAxes *axes, Values values) {
  MlirValue first = NO_VALUE;
  FOR_EACH (value, values) {
    if (!isTile(typeOf(*value)))
      continue;
    first = first.ptr ? first : *value;
    for (int axis = 0; axis < valueShape(first).rank; axis++)
      tie(axes, first, axis, *value, axis);
  }
}

static Values valuesOf(Arena *arena, MlirOperation op) {
  Values values = operandsOf(arena, op);
  appendValues(arena, &values, resultsOf(arena, op));
  return values;
}

static void tieYielded(TileAxes *axes, MlirOperation yield) {
  MlirOperation owner = parentOf(yield);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(yield); i++) {
    tieAll(axes, VALUES(operandOf(yield, i), mlirOperationGetResult(owner, i)));
    if (opKind(owner) == OpFor)
      tieAll(axes, VALUES(operandOf(yield, i), operandOf(owner, 3 + i),
                          mlirBlockGetArgument(blockOf(owner, 0), 1 + i)));
  }
}

// Ties the axes that the op gives one length. Returns whether it would compute
// the same if the marked ones had another.
static bool tieAxes(TileAxes *axes, MlirOperation op) {
  OpKind kind = opKind(op);
  Values values = valuesOf(axes->marks.arena, op);
  if (kind == OpDot) {
    tieAll(axes, VALUES(operandOf(op, 2), resultOf(op)));
    for (int i = 0; i < 2; i++)
      tie(axes, operandOf(op, i), i, resultOf(op), i);
    return !runsAlong(axes, operandOf(op, 0), 1) &&
           !runsAlong(axes, operandOf(op, 1), 0);
  }
  if (isShapeOp(kind) && (kind != OpReshape || keepsAxes(op))) {
    int to[MaxRank] = {0};
    traceAxes(op, to);
    for (int axis = 0; axis < valueShape(operandOf(op, 0)).rank; axis++)
      if (to[axis] >= 0)
        tie(axes, operandOf(op, 0), axis, resultOf(op), to[axis]);
  } else if (kind == OpYield && opKind(parentOf(op)) != OpWhile) {
    tieYielded(axes, op);
  } else if (isElementwise(op) || kind == OpCast || isAccess(kind)) {
    tieAll(axes, values);
  } else if (kind != OpFor && kind != OpIf && kind != OpSplat &&
             kind != OpArange) {
    FOR_EACH (value, values)
      if (markedAxes(axes, *value))
        return false;
  }
  return true;
}

bool spreadMarks(TileAxes *axes, Ops ops) {
  while (axes->hasGrown) {
    axes->hasGrown = false;
    FOR_EACH (op, ops)
      if (!tieAxes(axes, *op))
        return false;
  }
  return true;
}

void resizeAxes(const TileAxes *axes, MlirOperation kernel, int64_t length) {
  Values tiles = tilesOf(axes->marks.arena, kernel);
  FOR_EACH (tile, tiles) {
    Shape shape = valueShape(*tile);
    for (int axis = 0; axis < shape.rank; axis++)
      if (runsAlong(axes, *tile, axis) && shape.dim[axis] > 1)
        shape.dim[axis] = length;
    mlirValueSetType(*tile, tileType(shape, elementType(typeOf(*tile))));
  }
}

MlirValue buildCutView(Builder *b, Arena *arena, MlirValue view, int cut,
                       MlirValue end) {
  int rank = valueShape(view).rank;
  Values offsets = allocValues(arena, rank), sizes = allocValues(arena, rank);
  int64_t axes[MaxRank];
  for (int axis = 0; axis < rank; axis++) {
    sizes.at[axis] = end;
    if (axis != cut) {
      sizes.at[axis] = buildValue(b, OpDim, typeOf(end), VALUES(view));
      setIntAttr(definingOp(sizes.at[axis]), "axis", axis);
    }
    offsets.at[axis] = buildI64(b, 0);
    axes[axis] = axis;
  }
  return buildSubview(b, view, offsets, axes, sizes);
}
