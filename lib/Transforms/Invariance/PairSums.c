// PairSums.c: for batch invariance, give sums an order that no layout moves.
//
//   %s = tile.reduce "addf" %x : 8xf32
//   ->   (((x0 + x1) + (x2 + x3)) + ((x4 + x5) + (x6 + x7))) + 0
//
// A reduction is lowered within threads, then lanes, then warps, so its order
// follows its layout, and with it the alignment, the warps and the packing.
// This pass takes one bit of the index at a time instead. Two terms have only
// one sum, whoever holds them, and padding the axis changes nothing.
//
// Neighbours go first, since a thread loads those together. Beside a matmul the
// halves go first, as an accumulator's threads hold those. Folds and scans take
// the same steps.

#include "Rows/Parts.h"
#include "Sums.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Sorting.h"

// A tile whose middle axis pairs the elements that are `distance` apart.
static MlirValue buildPairs(Builder *b, MlirValue tile, int64_t distance) {
  Shape shape = {
      3, {elementCount(valueShape(tile)) / (2 * distance), 2, distance}};
  return buildValue(b, OpReshape, tileType(shape, elementType(typeOf(tile))),
                    VALUES(tile));
}

// Combines the elements that are `distance` apart, which halves each tile.
static Values buildHalving(Builder *b, Arena *arena, MlirOperation op,
                           Values tiles, int64_t distance) {
  Values halves = allocValues(arena, 2 * tiles.count);
  for (intptr_t i = 0; i < tiles.count; i++) {
    MlirValue pairs = buildPairs(b, tiles.at[i], distance);
    if (opKind(op) == OpReduce) {
      halves.at[0] = buildReduction(b, combinerOf(op), pairs, 1);
      return sliceValues(halves, 0, 1);
    }
    for (int side = 0; side < 2; side++)
      halves.at[side * tiles.count + i] =
          buildSlice(b, pairs, 1, buildI32(b, side));
  }
  return buildCombination(b, arena, blockOf(op, 0), halves);
}

// The same elements with the type of `like`, which may be a scalar.
static MlirValue buildLike(Builder *b, MlirValue tile, MlirValue like) {
  if (isTile(typeOf(like)))
    return buildShaped(b, OpReshape, tile, valueShape(like));
  return buildSlice(b, buildShaped(b, OpReshape, tile, (Shape){1, {1}}), 0,
                    buildI32(b, 0));
}

static Values buildTree(Builder *b, Arena *arena, MlirOperation op,
                        bool takesHalves) {
  Values tiles = operandsOf(arena, op);
  Shape shape = valueShape(tiles.at[0]);
  int axis = getIntAttr(op, "axis", 0);
  int64_t neighbour = (int64_t)1 << axisShift(shape, axis);
  for (int64_t length = shape.dim[axis]; length > 1; length /= 2)
    tiles = buildHalving(b, arena, op, tiles,
                         neighbour * (takesHalves ? length / 2 : 1));
  for (intptr_t i = 0; i < tiles.count; i++)
    tiles.at[i] = buildLike(b, tiles.at[i], mlirOperationGetResult(op, i));
  // Terms that are all -0 have that sum, unless a 0 pads them.
  if (combinerOf(op) == OpAddF)
    tiles.at[0] =
        buildBinary(b, OpAddF, tiles.at[0], buildZero(b, typeOf(tiles.at[0])));
  return tiles;
}

static Values buildChoices(Builder *b, Arena *arena, MlirValue condition,
                           Values x, Values y) {
  Values chosen = allocValues(arena, x.count);
  for (intptr_t i = 0; i < x.count; i++)
    chosen.at[i] = buildSelect(b, condition, x.at[i], y.at[i]);
  return chosen;
}

static Values buildJoined(Builder *b, Arena *arena, MlirOperation op,
                          Values earlier, Values later) {
  Values both = {0};
  appendValues(arena, &both, earlier);
  appendValues(arena, &both, later);
  return buildCombination(b, arena, blockOf(op, 0), both);
}

// Sklansky's scan. Each place has the total of its run, which doubles at each
// step, and the later of two runs takes in the total of the earlier.
static Values buildScanInPairs(Builder *b, Arena *arena, MlirOperation op) {
  Values scanned = operandsOf(arena, op), totals = scanned;
  Shape shape = valueShape(scanned.at[0]);
  int axis = getIntAttr(op, "axis", 0);
  MlirValue places = buildPlacesAlong(b, shape, axis, 32);
  for (int64_t run = 1; run < shape.dim[axis]; run *= 2) {
    MlirValue isLater = buildCompare(b, hasAttr(op, "reverse") ? CmpEq : CmpNe,
                                     buildBinaryInt(b, OpAndI, places, run),
                                     buildZero(b, typeOf(places)));
    Values others = allocValues(arena, totals.count);
    for (intptr_t i = 0; i < totals.count; i++)
      others.at[i] = buildSwap(b, totals.at[i], axis, run);
    scanned = buildChoices(b, arena, isLater,
                           buildJoined(b, arena, op, others, scanned), scanned);
    totals = buildJoined(b, arena, op,
                         buildChoices(b, arena, isLater, others, totals),
                         buildChoices(b, arena, isLater, totals, others));
  }
  return scanned;
}

bool pairSums(Pass *pass, MlirOperation kernel) {
  if (!isBatchInvariant(kernel))
    return true;
  Arena *arena = pass->arena;
  eraseDeadOps(arena, kernel);
  bool hasMatmul = nestedOpsOfKind(arena, kernel, OpDot).count;
  Ops ops = nestedOps(arena, kernel), sums = {0};
  FOR_EACH (op, ops)
    if (opKind(*op) != OpDot && isOrderedSum(*op))
      VEC_PUSH(arena, sums, *op);
  FOR_EACH (op, sums) {
    // A variant that has cut this sum in two gets another digest.
    noteOrder(kernel, digestAt("pairs", *op));
    remark(*op, "it combines in pairs, for batch invariance");
    Builder b = builderBefore(*op);
    Values results = opKind(*op) == OpScan
                         ? buildScanInPairs(&b, arena, *op)
                         : buildTree(&b, arena, *op, hasMatmul);
    for (intptr_t i = 0; i < results.count; i++)
      mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(*op, i),
                                    results.at[i]);
    mlirOperationDestroy(*op);
  }
  if (sums.count)
    eraseDeadOps(arena, kernel);
  return true;
}
