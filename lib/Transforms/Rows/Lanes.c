#include "Lanes.h"
#include "Packing.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

enum { WarpBits = 2, Threads = LaneWarps * WarpSize };

// The kernel is first written for one lane, with stand-ins for the scalars that
// tell lanes apart. Packing then gives it an axis of threads.
typedef struct {
  Lengths *lengths;
  int64_t most;
  int slots;       // The block's lanes, or twice that where each has two rows.
  MlirValue shift; // An i32: log2 of a row's lanes.
  MlirValue firstRow; // The block's. It and the rest are i64.
  MlirValue rowCount;
  MlirValue rank, row; // The stand-ins: within the row, and within the block.
} Lanes;

// Whether the access is to x[..., program_id(0), :], or reads a shared vector.
static bool canStage(const Lengths *lengths, MlirOperation op) {
  Access access = accessOf(op);
  if (!movesRow(lengths, op) || access.mask.ptr || access.other.ptr ||
      access.cache || access.eviction)
    return false;
  return access.rank == 1
             ? !isWrittenWithin(lengths->arena, access.memory, lengths->kernel)
             : movesOwnRow(lengths, op);
}

bool canShareAmongLanes(const Lengths *lengths) {
  MlirOperation kernel = lengths->kernel;
  if (lengths->all.count != 1 || largestPart(lengths, 1) > 1)
    return false;
  FOR_EACH (op, lengths->ops) {
    bool isShort = mlirOperationGetNumResults(*op) &&
                   isTile(typeOf(resultOf(*op))) &&
                   !longTile(lengths, resultOf(*op));
    if (isShort || hasTrait(opKind(*op), TraitControlFlow) ||
        combinesLongAxis(lengths, *op) ||
        (accessedTile(lengths, *op) && !canStage(lengths, *op)))
      return false;
  }
  return switchIsOn(kernel, "stage_rows") && canPack(lengths->arena, kernel);
}

Formula lanesForRow(const Lengths *lengths, int64_t most) {
  Formula length = larger(lengths->all.at[0]->formula, 1);
  return nextPowerOfTwoFormula(cdiv(length, most));
}

Formula fillsLanes(const Lengths *lengths, int64_t most, int64_t least) {
  return atLeast(lengths->all.at[0]->formula,
                 times(lanesForRow(lengths, most), least));
}

static MlirValue buildStandIn(Builder *b) {
  return buildNamed(b, "ub.poison", intType(b->context, 64), NO_VALUES);
}

// Returns the number of the first program of the block's row of the grid.
static MlirValue numberBlocks(Lanes *l, Builder *b) {
  MlirOperation kernel = l->lengths->kernel;
  MlirType i32 = intType(b->context, 32);
  Formula lanes = launchNumber(kernel, 1), shift = launchNumber(kernel, 0);
  l->shift = buildI32(b, 0);
  // Staging costs a thread the same however little it holds.
  l->slots = 2 * Threads;
  if (guardedRange(kernel, l->lengths->all.at[0]->formula).high > l->most) {
    l->slots = Threads;
    lanes = addLet(kernel, "$lanes", lanesForRow(l->lengths, l->most));
    for (int i = 0; i < LaneBits; i++)
      shift = plus(shift, above(lanes, 1 << i));
    // The masks change nothing, but show the ranges to the analyses.
    l->shift = buildBinaryInt(b, OpAndI, buildLaunchValue(b, i32, shift), 7);
  }
  Formula rows = over(launchNumber(kernel, l->slots), lanes);
  Formula across = cdiv(gridSize(kernel, 0), rows);
  addGuard(kernel, below(gridPrograms(kernel), SMALL_LIMIT));
  setBlocks(kernel,
            times(times(across, gridSize(kernel, 1)), gridSize(kernel, 2)));
  MlirValue block = buildBlockId(b), number = buildI32(b, 0);
  MlirAttribute grid = getAttr(kernel, AttrGrid);
  if (!formulaIs(formulaAt(grid, 1), 1) || !formulaIs(formulaAt(grid, 2), 1)) {
    MlirValue divisor = buildLaunchValue(b, i32, across);
    number = buildBinary(b, OpMulI, buildBinary(b, OpDivUI, block, divisor),
                         buildLaunchValue(b, i32, gridSize(kernel, 0)));
    block = buildBinary(b, OpRemUI, block, divisor);
  }
  MlirValue count = buildBinary(b, OpShrUI, buildI32(b, l->slots), l->shift);
  MlirValue first = buildBinaryInt(
      b, OpAndI, buildBinary(b, OpMulI, block, count), SMALL_LIMIT - 1);
  l->rowCount = buildResize(b, count, 64, false);
  l->firstRow = buildResize(b, first, 64, false);
  return number;
}

// How many elements the guards promise every lane.
static int64_t leastElements(const Lanes *l) {
  int64_t least = l->most;
  while (least &&
         !hasGuard(l->lengths->kernel, fillsLanes(l->lengths, l->most, least)))
    least--;
  return least;
}

static Window *buildLaneWindow(const Lanes *l, Builder *b) {
  Shape shape = {1, {ceilPowerOfTwo(l->most)}};
  MlirValue lanes = buildResize(
      b,
      buildBinaryInt(b, OpAndI,
                     buildBinary(b, OpShlI, buildI32(b, 1), l->shift),
                     2 * WarpSize - 1),
      64, false);
  Window *window = ARENA_NEW(l->lengths->arena, Window);
  window->size = shape.dim[0];
  window->places =
      buildBinary(b, OpAddI, buildSplat(b, l->rank, shape),
                  buildBinary(b, OpMulI, buildPlacesAlong(b, shape, 0, 64),
                              buildSplat(b, lanes, shape)));
  MlirValue rest = buildBinary(
      b, OpSubI, buildBinary(b, OpAddI, l->lengths->all.at[0]->value, lanes),
      buildBinaryInt(b, OpAddI, l->rank, 1));
  MlirValue own =
      buildBinary(b, OpShrUI, buildResize(b, rest, 32, false), l->shift);
  // The comparisons with constants leave only some elements a test to make.
  MlirValue turns = buildPlacesAlong(b, shape, 0, 32);
  MlirType type = typeOf(turns);
  window->inside = buildBinary(
      b, OpOrI,
      buildCompare(b, CmpSlt, turns, buildInt(b, type, leastElements(l))),
      buildBoth(b, buildCompare(b, CmpSlt, turns, buildInt(b, type, l->most)),
                buildCompare(b, CmpSlt, turns, buildSplat(b, own, shape))));
  return window;
}

// Makes a row's access go through a view of the block's rows.
static void stage(const Lanes *l, MlirOperation op) {
  Access access = accessOf(op);
  Builder b = builderBefore(op);
  int down = access.rank - 2;
  if (down >= 0) {
    Values offsets = allocValues(l->lengths->arena, access.rank);
    for (int i = 0; i < down; i++)
      offsets.at[i] = buildResize(&b, access.index[i], 64, true);
    offsets.at[down] = l->firstRow;
    offsets.at[down + 1] = buildI64(&b, 0);
    access.memory =
        buildSubview(&b, access.memory, offsets, (int64_t[]){down, down + 1},
                     VALUES(l->rowCount, l->lengths->all.at[0]->value));
    access.index[1] = access.index[down + 1];
    access.index[0] = l->row;
    access.step[0] = access.step[1] = -1;
    access.rank = 2;
  }
  MlirOperation staged = buildAccessOp(&b, &access);
  setIntAttr(staged, AttrStaged, l->most);
  if (opKind(op) == OpLoad)
    mlirValueReplaceAllUsesOfWith(resultOf(op), resultOf(staged));
  mlirOperationDestroy(op);
}

// A warp's rows lie as many rows apart as each has lanes, or as there are
// warps. For an odd length, they then start in different banks.
static MlirValue buildRows(Builder *b, MlirValue threads, MlirValue shift) {
  MlirValue lane = buildBinaryInt(b, OpAndI, threads, WarpSize - 1);
  MlirValue warp = buildBinaryInt(b, OpShrUI, threads, LaneBits);
  MlirValue gap = buildBinaryInt(b, OpMinUI, shift, WarpBits);
  MlirValue outer = buildBinary(b, OpShrUI, warp, gap);
  MlirValue inner =
      buildBinary(b, OpSubI, warp, buildBinary(b, OpShlI, outer, gap));
  MlirValue group = buildBinary(
      b, OpShrUI,
      buildBinary(b, OpOrI, buildBinaryInt(b, OpShlI, outer, LaneBits), lane),
      shift);
  return buildBinaryInt(
      b, OpAndI,
      buildBinary(b, OpOrI, buildBinary(b, OpShlI, group, gap), inner),
      Threads - 1);
}

// Every lane takes every step, and ignores those that leave its row.
static void reduceAcrossLanes(const Lanes *l, MlirOperation op) {
  Builder b = builderBefore(op);
  MlirValue total = operandOf(op, 0);
  for (int bit = 0; bit < LaneBits && !isZero(l->shift); bit++) {
    MlirValue partner = buildValue(&b, OpSwap, typeOf(total), VALUES(total));
    setIntAttr(definingOp(partner), "axis", 0);
    setIntAttr(definingOp(partner), "bits", 1 << bit);
    MlirValue isOwn = buildCompare(&b, CmpSgt, l->shift, buildI32(&b, bit));
    total = buildSelect(&b, buildSplat(&b, isOwn, valueShape(total)),
                        buildBinary(&b, combinerOf(op), total, partner), total);
  }
  replaceOp(op, total);
}

static void packLanes(const Lanes *l) {
  Arena *arena = l->lengths->arena;
  Builder b = builderAfterValue(l->firstRow);
  Shape shape = {1, {l->slots}};
  MlirValue threads = buildPlacesAlong(&b, shape, 0, 32);
  MlirValue shift = buildSplat(&b, l->shift, shape);
  MlirValue rank = buildBinary(
      &b, OpSubI, threads,
      buildBinary(&b, OpShlI, buildBinary(&b, OpShrUI, threads, shift), shift));
  rank = buildResize(&b, buildBinaryInt(&b, OpAndI, rank, WarpSize - 1), 64,
                     false);
  MlirValue rows = buildResize(
      &b, isZero(l->shift) ? threads : buildRows(&b, threads, shift), 64,
      false);
  MlirValue ids =
      buildBinary(&b, OpAddI, rows, buildSplat(&b, l->firstRow, shape));
  Map tiles = {arena};
  mapValue(&tiles, l->rank, rank);
  mapValue(&tiles, l->row, rows);
  packAlong(arena, &b, ids, &tiles);
  Ops reductions = nestedOpsOfKind(arena, l->lengths->kernel, OpClusterReduce);
  FOR_EACH (op, reductions)
    reduceAcrossLanes(l, *op);
}

void shareAmongLanes(Lengths *lengths, int64_t most) {
  Builder b = builderBefore(lengths->ops.at[0]);
  bindLengths(lengths);
  Lanes l = {lengths, most};
  MlirValue number = numberBlocks(&l, &b);
  l.rank = buildStandIn(&b);
  l.row = buildStandIn(&b);
  const Window *window = buildLaneWindow(&l, &b);
  // Until the lanes are packed, this keeps their values from being erased.
  MlirOperation keeper =
      buildEffect(&b, OpPrint,
                  VALUES(number, l.shift, l.firstRow, l.rowCount, l.rank, l.row,
                         lengths->all.at[0]->value));
  eraseReplaced(lengths, holdInWindow(lengths, window));
  mlirOperationDestroy(keeper);
  Ops accesses = nestedAccesses(lengths->arena, lengths->kernel);
  FOR_EACH (op, accesses)
    if (isTile(accessOf(*op).type))
      stage(&l, *op);
  packLanes(&l);
  b = builderAfterValue(l.firstRow);
  replaceProgramIds(&b, lengths->arena, number);
  eraseDeadOps(lengths->arena, lengths->kernel);
  remark(lengths->kernel,
         "each row goes to as many lanes as hold %d of its elements each, "
         "through shared memory",
         (int)most);
}
