// Schedule.c: map the declared grid of programs onto thread blocks.
//
// Blocks are numbered along one axis, so no axis of the grid has a limit of its
// own. Ordinarily a block runs one program. A kernel that pipelines operands by
// TMA, with work that can be foreseen, is scheduled with more care:
//
// - It is persistent: one block for each multiprocessor loops over programs, so
//   that one program's last stores overlap the next one's first loads.
// - Rasterisation: programs that read the same operands run at the same time,
//   in a near square of the grid, so that L2 serves them. Small tiles, which
//   the path from L2 limits, also form squares of neighbouring blocks.
// - Where loops grow or shrink along the most shared axis, as causal
//   attention's do, a block takes a long program and a short one together.
// - Multicast: the host may group blocks in clusters of up to 8, as rectangles
//   of the grid. Each block fetches its share of an operand for all that read
//   it.
// - In a `tail` variant, the programs of a last wave that is not full are cut
//   into parts, which the blocks take as they would programs. A second launch
//   adds up the parts, and finishes those programs.

#include "Clusters.h"
#include "SplitK.h"
#include "Variants.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Multicast.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <string.h>

enum { DefaultGroup = 16 };
enum { SmallPartBytes = 256 }; // Of a thread.

typedef struct {
  Builder b;
  Arena *arena;
  MlirOperation kernel;
  const Sharing *sharing;
  Waves waves;
  SideLimits limits;
  // For rasterisation: the rows and columns of units, the rows of a group, and
  // the persistent blocks or clusters that loop over the units.
  Formula rows, columns, groupRows, workers;
  MlirOperation splitLoop; // With a split tail.
} Scheduler;

static MlirValue hostValue(Scheduler *s, int bits, Formula value) {
  MlirType type = intType(s->b.context, bits);
  int64_t number;
  return formulaNumber(folded(value), &number)
             ? buildInt(&s->b, type, number)
             : buildLaunchValue(&s->b, type, value);
}

// Returns number >> bits, and leaves the bits that this drops.
static MlirValue splitBits(Scheduler *s, MlirValue *number, Formula bits) {
  Builder *b = &s->b;
  if (formulaIs(folded(bits), 0)) {
    MlirValue whole = *number;
    *number = buildI32(b, 0);
    return whole;
  }
  MlirValue high = buildBinary(b, OpShrUI, *number, hostValue(s, 32, bits));
  *number = buildBinary(b, OpAndI, *number,
                        hostValue(s, 32, minus(shiftedLeft(1, bits), 1)));
  return high;
}

static Formula clusterBits(const Scheduler *s) {
  return plus(sideBits(s->waves.side[0]), sideBits(s->waves.side[1]));
}

// Returns number / divisor and leaves the remainder, for numbers below 2^31.
// The host works out a reciprocal, since a GPU takes long to divide.
static MlirValue divideByHostValue(Scheduler *s, MlirValue *number,
                                   Formula divisor) {
  Builder *b = &s->b;
  MlirValue reciprocal = hostValue(s, 64, cdiv((int64_t)1 << 62, divisor));
  // The product's top 31 bits of 93, from two products that fit 64.
  MlirValue wide = buildResize(b, *number, 64, false);
  MlirValue low = buildBinary(b, OpMulI, wide,
                              buildBinaryInt(b, OpAndI, reciprocal, INT32_MAX));
  MlirValue high =
      buildBinary(b, OpMulI, wide, buildBinaryInt(b, OpShrUI, reciprocal, 31));
  high = buildBinary(b, OpAddI, high, buildBinaryInt(b, OpShrUI, low, 31));
  MlirValue quotient =
      buildResize(b, buildBinaryInt(b, OpShrUI, high, 31), 32, false);
  *number =
      buildBinary(b, OpSubI, *number,
                  buildBinary(b, OpMulI, quotient, hostValue(s, 32, divisor)));
  return quotient;
}

static bool dividesTiles(Ops ops) {
  int64_t constant;
  FOR_EACH (op, ops)
    if (isIntDivision(opKind(*op)) && isTile(typeOf(resultOf(*op))) &&
        !constantInt(operandOf(*op, 1), &constant))
      return true;
  return false;
}

static void replaceIds(Scheduler *s, const MlirValue ids[3]) {
  Ops ops = nestedOps(s->arena, s->kernel);
  // --tile-divide takes a third of the instructions for what it can tell is not
  // negative. A mask changes no id, but shows it their range.
  bool showsRange =
      dividesTiles(ops) && nestedOpsOfKind(s->arena, s->kernel, OpMma).count;
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind != OpProgramId && kind != OpNumPrograms)
      continue;
    Builder b = builderBefore(*op);
    int axis = getIntAttr(*op, "axis", 0);
    MlirValue value = kind == OpProgramId
                          ? ids[axis]
                          : buildLaunchValue(&b, typeOf(ids[axis]),
                                             programsAlong(s->kernel, axis));
    if (kind == OpProgramId && showsRange)
      value = buildBinaryInt(&b, OpAndI, value,
                             ceilPowerOfTwo(gridLimit(s->kernel, axis)) - 1);
    replaceOp(*op, buildResize(&b, value, 64, false));
  }
}

// With tile.pack, a block runs that many neighbours along the first axis. With
// tile.spread, that many blocks run each program.
static void scheduleInOrder(Scheduler *s) {
  MlirValue rest = buildBlockId(&s->b), ids[3];
  int pack = getIntAttr(s->kernel, AttrPack, 1);
  Formula first = programsAlong(s->kernel, 0);
  if (pack > 1)
    first = cdiv(first, pack);
  Formula blocks = times(times(first, programsAlong(s->kernel, 1)),
                         programsAlong(s->kernel, 2));
  Formula spread = getFormulaAttr(s->kernel, AttrSpread);
  if (spread) {
    rest = divideByHostValue(s, &rest, spread);
    blocks = times(blocks, spread);
  }
  for (int axis = 0; axis < 3; axis++) {
    bool isLast = true;
    for (int later = axis + 1; later < 3; later++)
      isLast &= hasOneProgram(s->kernel, later);
    ids[axis] = rest;
    rest = isLast ? buildI32(&s->b, 0)
                  : divideByHostValue(s, &ids[axis],
                                      axis ? programsAlong(s->kernel, axis)
                                           : first);
  }
  replaceIds(s, ids);
  setBlocks(s->kernel, blocks);
}

// Moves the kernel's body into a loop over the units of work from `first`.
static MlirValue loopOverUnits(Scheduler *s, MlirValue first, Formula count) {
  Builder *b = &s->b;
  MlirOperation loop = buildFor(b, first, hostValue(s, 32, count),
                                hostValue(s, 32, s->workers), NO_VALUES);
  setUnitAttr(loop, AttrPrograms);
  MlirBlock body = blockOf(loop, 0);
  while (opKind(nextOp(loop)) != OpReturn)
    moveToEnd(nextOp(loop), body);
  Builder end = builderAtEnd(body, b->location);
  buildEffect(&end, OpYield, NO_VALUES);
  *b = builderAtStart(body, b->location);
  return mlirBlockGetArgument(body, 0);
}

// Turns the ids of a multicast cluster into those of its block `rank`. A block
// past the edge of the grid repeats the last program, and stores nothing.
static void placeInCluster(Scheduler *s, MlirValue ids[3], MlirValue rank) {
  Builder *b = &s->b;
  MlirValue places[] = {rank, NO_VALUE}, exists = NO_VALUE;
  places[1] = splitBits(s, &places[0], sideBits(s->waves.side[0]));
  for (int i = 0; i < 2; i++) {
    if (formulaIs(s->waves.side[i], 1))
      continue;
    MlirValue *id = &ids[s->waves.axes[i]];
    *id = buildBinary(
        b, OpAddI,
        buildBinary(b, OpMulI, *id, hostValue(s, 32, s->waves.side[i])),
        places[i]);
    if (s->limits.mustDivide)
      continue;
    MlirValue last =
        hostValue(s, 32, minus(programsAlong(s->kernel, s->waves.axes[i]), 1));
    exists = buildBoth(b, exists, buildCompare(b, CmpUle, *id, last));
    *id = buildBinary(b, OpMinUI, *id, last);
  }
  Ops stores = nestedOpsOfKind(s->arena, s->kernel, OpStore);
  for (intptr_t i = 0; exists.ptr && i < stores.count; i++) {
    Builder before = builderBefore(stores.at[i]);
    mlirOperationMoveBefore(stores.at[i], buildWhen(&before, exists).before);
  }
}

// Gives each worker two neighbouring units in every two of its rounds, which
// takeFromBothEnds makes a long program and a short one. In the last two
// rounds, some workers get only one.
static MlirValue takeInTwos(Scheduler *s, MlirValue worker, MlirValue unit) {
  Builder *b = &s->b;
  Formula stride = times(2, s->workers);
  MlirValue workers = hostValue(s, 32, s->workers), place = unit;
  MlirValue first = buildBinary(b, OpMulI, divideByHostValue(s, &place, stride),
                                hostValue(s, 32, stride));
  MlirValue withTwo = buildBinary(
      b, OpSubI,
      buildBinary(b, OpSubI, hostValue(s, 32, s->waves.units), first), workers);
  MlirValue before =
      buildBinary(b, OpMinSI, worker, buildBinaryInt(b, OpMaxSI, withTwo, 0));
  MlirValue isSecond =
      buildResize(b, buildCompare(b, CmpUge, place, workers), 32, false);
  return buildBinary(b, OpAddI, buildBinary(b, OpAddI, first, worker),
                     buildBinary(b, OpAddI, before, isSecond));
}

// Reorders 0 to n - 1 as n - 1, 0, n - 2, 1 and so on.
static MlirValue takeFromBothEnds(Scheduler *s, MlirValue row) {
  Builder *b = &s->b;
  MlirValue half = buildBinaryInt(b, OpShrUI, row, 1);
  return buildSelect(
      b, buildResize(b, row, 1, false), half,
      buildBinary(b, OpSubI, hostValue(s, 32, minus(s->rows, 1)), half));
}

// Neighbouring blocks that read the same tile seem to share one read of L2.
// Where L2's bandwidth is the limit, rasterising in strips makes every 16
// blocks cover a square. That slows multicast clusters, so they get no strips.
// Returns the logarithm of their width.
static Formula stripBits(const Scheduler *s) {
  const Sharing *sharing = s->sharing;
  int64_t most = sharing->sharedBytes[sharing->order[0]],
          next = sharing->sharedBytes[sharing->order[1]];
  if (s->waves.work.traffic < 100 || !next || sharing->varying)
    return launchNumber(s->kernel, 0);
  return folded(ifElse(clusterBits(s), 0, most >= 2 * next ? 1 : 2));
}

// Walks a group's `height` rows in strips of columns, each row by row.
static void walkInStrips(Scheduler *s, MlirValue unit, MlirValue height,
                         MlirValue *row, MlirValue *column) {
  Builder *b = &s->b;
  Formula bits = stripBits(s), width = folded(shiftedLeft(1, bits));
  MlirValue area = buildBinary(b, OpMulI, height, hostValue(s, 32, width));
  MlirValue first = buildBinary(b, OpMulI, buildBinary(b, OpDivUI, unit, area),
                                hostValue(s, 32, width));
  MlirValue place = *column = buildBinary(b, OpRemUI, unit, area);
  *row = splitBits(s, column, bits);
  if (!formulaIs(width, 1)) {
    Formula rest = modulo(s->columns, width);
    MlirValue isNarrow = buildCompare(
        b, CmpEq, first, hostValue(s, 32, minus(s->columns, rest)));
    MlirValue narrowRow = divideByHostValue(s, &place, larger(rest, 1));
    *row = buildSelect(b, isNarrow, narrowRow, *row);
    *column = buildSelect(b, isNarrow, place, *column);
  }
  *column = buildBinary(b, OpAddI, first, *column);
}

// After the units of the full waves come the first parts of all the others,
// then their second parts, and so on. Returns the unit that this piece belongs
// to.
static MlirValue takePart(Scheduler *s, MlirValue piece, MlirValue rank) {
  Builder *b = &s->b;
  Formula tail = s->waves.tail, parts = s->waves.parts;
  MlirValue whole = hostValue(s, 32, minus(s->waves.units, tail));
  MlirValue isPart = buildCompare(b, CmpUge, piece, whole);
  MlirValue place =
      buildBinaryInt(b, OpMaxSI, buildBinary(b, OpSubI, piece, whole), 0);
  Part part = {divideByHostValue(s, &place, larger(tail, 1)),
               buildSelect(b, isPart, hostValue(s, 32, parts), buildI32(b, 1))};
  Formula cluster = s->waves.blocks;
  MlirValue program = buildBinary(
      b, OpAddI, buildBinary(b, OpMulI, place, hostValue(s, 32, cluster)),
      rank);
  splitInScratch(
      s->arena, s->splitLoop, part,
      buildBinary(b, OpAddI, buildBinary(b, OpMulI, program, part.count),
                  part.number),
      ifElse(above(parts, 1), times(times(tail, parts), cluster), 0));
  return buildSelect(b, isPart, buildBinary(b, OpAddI, whole, place), piece);
}

// Gives the block its program of the unit. Units cover `groupRows` rows of the
// most shared axis, across the next axis, and then go on to the following rows.
static void rasterize(Scheduler *s, MlirValue unit, MlirValue rank,
                      bool balances) {
  Builder *b = &s->b;
  const int *order = s->sharing->order;
  Formula columns = s->columns;
  MlirValue ids[3];
  ids[order[2]] = hasOneProgram(s->kernel, order[2])
                      ? buildI32(b, 0)
                      : divideByHostValue(s, &unit, times(s->rows, columns));
  MlirValue height = hostValue(s, 32, s->groupRows);
  MlirValue firstRow = buildBinary(
      b, OpMulI, divideByHostValue(s, &unit, times(s->groupRows, columns)),
      height);
  height =
      buildBinary(b, OpMinUI, height,
                  buildBinary(b, OpSubI, hostValue(s, 32, s->rows), firstRow));
  walkInStrips(s, unit, height, &ids[order[0]], &ids[order[1]]);
  ids[order[0]] = buildBinary(b, OpAddI, firstRow, ids[order[0]]);
  if (balances)
    ids[order[0]] = takeFromBothEnds(s, ids[order[0]]);
  placeInCluster(s, ids, rank);
  replaceIds(s, ids);
}

static void scheduleUnits(Scheduler *s) {
  Builder *b = &s->b;
  MlirOperation kernel = s->kernel;
  Waves *waves = &s->waves;
  addGuard(kernel, below(waves->units, SMALL_LIMIT));
  s->rows = addLet(kernel, "$rows",
                   cdiv(programsAlong(kernel, waves->axes[0]), waves->side[0]));
  s->columns =
      addLet(kernel, "$columns",
             cdiv(programsAlong(kernel, waves->axes[1]), waves->side[1]));
  Formula group =
      folded(cdiv(switchValue(kernel, "group", DefaultGroup), waves->side[0]));
  s->groupRows =
      addLet(kernel, "$group",
             s->sharing->sharedBytes[waves->axes[1]] ? smaller(s->rows, group)
                                                     : s->rows);
  Formula pieces = waves->units;
  if (s->splitLoop.ptr) {
    chooseParts(waves, s->splitLoop);
    // Where the threads start the copies, its bounds cost them registers,
    // which large accumulators leave too few of.
    bool isTight =
        waves->partBytes > warpsOf(kernel) * WarpSize * SmallPartBytes;
    if (isTight && !hasAttr(kernel, AttrPersistent) &&
        !switchValue(kernel, "tail", 0))
      addGuard(kernel, above(waves->parts, 1));
    pieces = plus(pieces, times(waves->tail, minus(waves->parts, 1)));
  }
  bool isPersistent = hasAttr(kernel, AttrPersistent);
  if (isPersistent)
    s->workers = addLet(kernel, "$workers", smaller(pieces, waves->room));
  setBlocks(kernel, times(isPersistent ? s->workers : pieces, waves->blocks));

  MlirValue rank = buildBlockId(b);
  MlirValue worker = hasAttr(kernel, AttrSplitK)
                         ? divideByHostValue(s, &rank, waves->blocks)
                         : splitBits(s, &rank, clusterBits(s));
  MlirValue unit = isPersistent ? loopOverUnits(s, worker, pieces) : worker;
  if (s->splitLoop.ptr)
    unit = takePart(s, unit, rank);
  bool balances = isPersistent && s->sharing->varying;
  rasterize(s, balances ? takeInTwos(s, worker, unit) : unit, rank, balances);
}

// The second launch of a split tail, from an unscheduled copy of the kernel.
// Reading the parts takes longest, so as many blocks share a program as there
// is room for, each taking some of its warps.
static void scheduleFinish(Pass *pass, Scheduler s, MlirOperation finish) {
  MlirOperation first = s.kernel;
  mlirBlockInsertOwnedOperationAfter(mlirOperationGetBlock(first), first,
                                     s.kernel = finish);
  addSuffix(pass, finish, "sum");
  copyAttr(first, finish, AttrVariant);
  copyAttr(first, finish, AttrLaunch);
  copyAttr(first, finish, AttrAdmitsNext);
  removeAttr(finish, AttrRaces);
  removeAttr(finish, AttrAnywhere);
  removeAttr(finish, AttrCluster);
  removeAttr(finish, AttrSplitTail);
  removeAttr(finish, AttrPersistent);
  removeAttr(finish, AttrOccupancy);
  MlirOperation sum = replaceLoopBySum(pass, finish);

  Formula programs =
      ifElse(above(s.waves.parts, 1), times(s.waves.tail, s.waves.blocks), 0);
  int most = warpsMeet(pass, sum) ? 1 : warpsOf(finish);
  Formula room = over(multiprocessors(finish), larger(programs, 1));
  Formula slices =
      addLet(finish, "$slices",
             smaller(nextPowerOfTwoFormula(plus(over(room, 2), 1)), most));
  setBlocks(finish, times(programs, slices));

  Builder *b = &s.b;
  *b = builderBefore(sum);
  MlirValue slice = buildBlockId(b),
            program = divideByHostValue(&s, &slice, slices),
            parts = hostValue(&s, 32, s.waves.parts),
            warps = hostValue(&s, 32, over(warpsOf(finish), slices));
  mlirOperationSetOperand(sum, SumFirstSlot,
                          buildBinary(b, OpMulI, program, parts));
  mlirOperationSetOperand(sum, SumSlotCount, parts);
  mlirOperationSetOperand(sum, SumFirstWarp,
                          buildBinary(b, OpMulI, slice, warps));
  mlirOperationSetOperand(sum, SumWarpCount, warps);
  MlirValue unit = buildBinary(
      b, OpAddI, hostValue(&s, 32, minus(s.waves.units, s.waves.tail)),
      splitBits(&s, &program, clusterBits(&s)));
  rasterize(&s, unit, program, false);
  eraseDeadOps(s.arena, finish);
}

bool scheduleBlocks(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrBlocks))
    return true;
  Sharing sharing =
      findSharing(pass, kernel, pipelinedLoops(pass->arena, kernel));
  Scheduler s = {
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel)),
      pass->arena, kernel, &sharing, .waves = {kernel}};
  memcpy(s.waves.axes, sharing.order, sizeof sharing.order);
  s.limits = shareCopies(pass, kernel, &sharing);

  Pipelines loops = pipelinedLoops(pass->arena, kernel);
  MlirOperation finish = NO_OP;
  if (hasAttr(kernel, AttrSplitTail) && loops.count == 1 && !sharing.varying) {
    s.splitLoop = loops.at[0].loop;
    s.waves.partBytes = partBytes(pass->arena, s.splitLoop);
    // Warpgroups in ping-pong must know how many slots the other will use.
    removeAttr(kernel, AttrPingPong);
    finish = mlirOperationClone(kernel);
  }
  s.waves.work = measureWork(pass, kernel);
  shapeClusters(&s.waves, s.limits);
  bool isRasterized =
      sharing.copies.count || s.splitLoop.ptr ||
      (sharing.sharedBytes[sharing.order[1]] && hasAttr(kernel, AttrSmall) &&
       !hasAttr(kernel, AttrFallback));
  if (isRasterized || s.waves.work.clocks)
    countUnits(&s.waves);
  setPromotions(&s.waves, &sharing);
  (isRasterized ? scheduleUnits : scheduleInOrder)(&s);
  setCost(&s.waves);
  eraseDeadOps(pass->arena, kernel);
  if (finish.ptr)
    scheduleFinish(pass, s, finish);
  return true;
}
