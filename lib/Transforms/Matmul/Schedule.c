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
// - The `paired` variant has multicast clusters of two blocks. Each fetches
//   half of the operands that they share, for both.
// - In a `tail` variant, the programs of a last wave that is not full are cut
//   into parts, which the blocks take as they would programs. A second launch
//   adds up the parts, and finishes those programs.

#include "Cost.h"
#include "Sharing.h"
#include "SplitK.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

enum { ClusterSize = 2, DefaultGroup = 16 };

typedef struct {
  Builder b;
  Arena *arena;
  MlirOperation kernel;
  const Sharing *sharing;
  // For rasterisation: the units of work, each a program or a cluster's
  // programs; their rows, and those of a group; and the persistent blocks or
  // clusters that loop over them.
  Formula units, rows, groupRows, workers;
  int stripWidth, programsInUnit;
  MlirOperation splitLoop; // With a split tail.
  Waves waves;
} Scheduler;

static MlirValue hostValue(Scheduler *s, int bits, Formula value) {
  return buildLaunchValue(&s->b, intType(s->b.context, bits), value);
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

static void replaceIds(Scheduler *s, const MlirValue ids[3]) {
  Ops ops = nestedOps(s->arena, s->kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind != OpProgramId && kind != OpNumPrograms)
      continue;
    Builder b = builderBefore(*op);
    int axis = getIntAttr(*op, "axis", 0);
    MlirValue value = kind == OpProgramId
                          ? ids[axis]
                          : buildLaunchValue(&b, typeOf(ids[axis]),
                                             gridSize(s->kernel, axis));
    replaceOp(*op, buildResize(&b, value, 64, false));
  }
}

// With tile.pack, a block runs that many neighbours along the first axis. With
// tile.spread, that many blocks run each program.
static void scheduleInOrder(Scheduler *s) {
  MlirValue rest = buildBlockId(&s->b), ids[3];
  int pack = getIntAttr(s->kernel, AttrPack, 1);
  Formula first = gridSize(s->kernel, 0);
  if (pack > 1)
    first = cdiv(first, pack);
  Formula blocks =
      times(times(first, gridSize(s->kernel, 1)), gridSize(s->kernel, 2));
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
                                      axis ? gridSize(s->kernel, axis) : first);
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

static bool cannotRepeat(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (actsOnce(opKind(*op)) ||
        (isAccess(opKind(*op)) && opKind(*op) != OpStore &&
         isWrittenWithin(arena, operandOf(*op, 0), kernel)))
      return true;
  return false;
}

// The program of block `rank` in a multicast cluster. With an odd grid, one
// block has no program. It repeats its partner's, to fetch its share of the
// operands, and stores nothing. If its loads would race with the partner's
// stores, or it has an atomic or the like, the grid must be even.
static MlirValue programInCluster(Scheduler *s, MlirValue cluster,
                                  MlirValue rank, int axis) {
  Builder *b = &s->b;
  MlirValue id = buildBinary(
      b, OpAddI, buildBinaryInt(b, OpMulI, cluster, ClusterSize), rank);
  if (cannotRepeat(s->arena, s->kernel)) {
    addGuard(s->kernel, divisible(gridSize(s->kernel, axis), ClusterSize));
    return id;
  }
  MlirValue size = hostValue(s, 32, gridSize(s->kernel, axis));
  MlirValue exists = buildCompare(b, CmpUlt, id, size);
  Ops stores = nestedOpsOfKind(s->arena, s->kernel, OpStore);
  FOR_EACH (store, stores) {
    Builder before = builderBefore(*store);
    mlirOperationMoveBefore(*store, buildWhen(&before, exists).before);
  }
  return buildBinary(b, OpMinUI, id, buildBinaryInt(b, OpSubI, size, 1));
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
      b, OpSubI, buildBinary(b, OpSubI, hostValue(s, 32, s->units), first),
      workers);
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
static int stripWidth(MlirOperation kernel, const Sharing *sharing,
                      const Work *work) {
  bool isMulticast = clusterOf(kernel) > 1 && !hasAttr(kernel, AttrSplitK);
  int64_t most = sharing->sharedBytes[sharing->order[0]],
          next = sharing->sharedBytes[sharing->order[1]];
  if (work->traffic < 100 || isMulticast || !next || sharing->varying)
    return 1;
  return most >= 2 * next ? 2 : 4;
}

// Walks a group's `height` rows in strips of `width` columns, each row by row.
static void walkInStrips(Scheduler *s, MlirValue unit, MlirValue height,
                         int width, int columnAxis, MlirValue *row,
                         MlirValue *column) {
  Builder *b = &s->b;
  MlirValue area = buildBinaryInt(b, OpMulI, height, width);
  MlirValue first =
      buildBinaryInt(b, OpMulI, buildBinary(b, OpDivUI, unit, area), width);
  MlirValue place = buildBinary(b, OpRemUI, unit, area);
  *row = buildBinaryInt(b, OpDivUI, place, width);
  *column = buildBinaryInt(b, OpRemUI, place, width);
  if (width > 1) {
    Formula columns = gridSize(s->kernel, columnAxis);
    Formula rest = modulo(columns, width);
    MlirValue isNarrow =
        buildCompare(b, CmpEq, first, hostValue(s, 32, minus(columns, rest)));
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
  MlirValue whole = hostValue(s, 32, minus(s->units, tail));
  MlirValue isPart = buildCompare(b, CmpUge, piece, whole);
  MlirValue place =
      buildBinaryInt(b, OpMaxSI, buildBinary(b, OpSubI, piece, whole), 0);
  Part part = {divideByHostValue(s, &place, larger(tail, 1)),
               buildSelect(b, isPart, hostValue(s, 32, parts), buildI32(b, 1))};
  int cluster = clusterOf(s->kernel);
  MlirValue program =
      buildBinary(b, OpAddI, buildBinaryInt(b, OpMulI, place, cluster), rank);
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
  Formula columns = gridSize(s->kernel, order[1]);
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
  walkInStrips(s, unit, height, s->stripWidth, order[1], &ids[order[0]],
               &ids[order[1]]);
  ids[order[0]] = buildBinary(b, OpAddI, firstRow, ids[order[0]]);
  if (balances)
    ids[order[0]] = takeFromBothEnds(s, ids[order[0]]);
  if (s->programsInUnit > 1)
    ids[order[0]] = programInCluster(s, ids[order[0]], rank, order[0]);
  replaceIds(s, ids);
}

// A unit is one program, or a cluster's programs.
static void scheduleUnits(Scheduler *s) {
  Builder *b = &s->b;
  MlirOperation kernel = s->kernel;
  const int *order = s->sharing->order;
  // A split-K cluster runs one program, and a multicast cluster runs two.
  Formula ways = getFormulaAttr(kernel, AttrSplitK);
  int cluster = s->programsInUnit = ways ? 1 : clusterOf(kernel);
  Formula blocks = ways ? ways : launchNumber(kernel, cluster);
  int group = ceilDiv(switchValue(kernel, "group", DefaultGroup), cluster);

  bool isPersistent = hasAttr(kernel, AttrPersistent);
  s->rows = addLet(kernel, "$rows", cdiv(gridSize(kernel, order[0]), cluster));
  s->units = addLet(kernel, "$units",
                    times(times(s->rows, gridSize(kernel, order[1])),
                          gridSize(kernel, order[2])));
  addGuard(kernel, below(s->units, SMALL_LIMIT));
  s->groupRows = addLet(
      kernel, "$group",
      s->sharing->sharedBytes[order[1]] ? smaller(s->rows, group) : s->rows);
  Formula room = times(multiprocessors(kernel), plannedOccupancy(kernel));
  room = cluster > 1 ? larger(over(room, cluster), 1) : room;
  Formula pieces = s->units;
  s->waves.blocks = times(s->units, blocks);
  if (s->splitLoop.ptr) {
    s->waves.tail = addLet(kernel, "$tail", modulo(s->units, room));
    s->waves.parts = chooseParts(s->splitLoop, s->waves.tail, room);
    if (!switchValue(kernel, "tail", 0))
      addGuard(kernel, both(above(s->waves.tail, 0), above(s->waves.parts, 1)));
    pieces = plus(pieces, times(s->waves.tail, minus(s->waves.parts, 1)));
  }
  if (isPersistent)
    s->workers = addLet(kernel, "$workers", smaller(pieces, room));
  setBlocks(kernel, times(isPersistent ? s->workers : pieces, blocks));

  MlirValue block = buildBlockId(b);
  MlirValue rank = buildBinaryInt(b, OpRemUI, block, cluster);
  MlirValue worker = ways ? divideByHostValue(s, &block, ways)
                          : buildBinaryInt(b, OpDivUI, block, cluster);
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
  removeAttr(finish, AttrRaces);
  removeAttr(finish, AttrAnywhere);
  removeAttr(finish, AttrCluster);
  removeAttr(finish, AttrSplitTail);
  removeAttr(finish, AttrPersistent);
  removeAttr(finish, AttrOccupancy);
  MlirOperation sum = replaceLoopBySum(pass, finish);

  Formula programs =
      ifElse(above(s.waves.parts, 1), times(s.waves.tail, s.programsInUnit), 0);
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
  MlirValue unit =
      buildBinary(b, OpAddI, hostValue(&s, 32, minus(s.units, s.waves.tail)),
                  buildBinaryInt(b, OpDivUI, program, s.programsInUnit));
  rasterize(&s, unit, buildBinaryInt(b, OpRemUI, program, s.programsInUnit),
            false);
  eraseDeadOps(s.arena, finish);
}

static void schedule(Pass *pass, MlirOperation kernel, const Sharing *sharing) {
  Scheduler s = {
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel)),
      pass->arena, kernel, sharing};

  Pipelines loops = pipelinedLoops(pass->arena, kernel);
  MlirOperation finish = NO_OP;
  if (hasAttr(kernel, AttrSplitTail) && loops.count == 1 && !sharing->varying) {
    s.splitLoop = loops.at[0].loop;
    // Warpgroups in ping-pong must know how many slots the other will use.
    removeAttr(kernel, AttrPingPong);
    finish = mlirOperationClone(kernel);
  }
  s.waves.blocks = gridPrograms(kernel);
  Work work = measureWork(pass, kernel);
  s.stripWidth = stripWidth(kernel, sharing, &work);
  if (sharing->copies.count ||
      (sharing->sharedBytes[sharing->order[1]] && hasAttr(kernel, AttrSmall) &&
       !hasAttr(kernel, AttrFallback)))
    scheduleUnits(&s);
  else
    scheduleInOrder(&s);
  setCost(pass->arena, kernel, &work, &s.waves);
  eraseDeadOps(pass->arena, kernel);
  if (finish.ptr)
    scheduleFinish(pass, s, finish);
}

static void scheduleMulticast(Pass *pass, MlirOperation kernel) {
  Sharing sharing =
      findSharing(pass, kernel, pipelinedLoops(pass->arena, kernel));
  int axis = sharing.order[0];
  FOR_EACH (copy, sharing.copies) {
    // Each block's half must start where the swizzle pattern does.
    MlirType buffer = typeOf(accessOf(*copy).buffer);
    if (isSharedAlong(&sharing, *copy, axis) &&
        shapeOf(buffer).dim[1 - sharedAlong(buffer)] >= 8 * ClusterSize)
      setUnitAttr(*copy, "multicast");
  }
  setIntAttr(kernel, AttrCluster, ClusterSize);
  planLoops(pass, kernel);
  schedule(pass, kernel, &sharing);
}

static bool mayMulticast(MlirOperation kernel, const Sharing *sharing) {
  if (!sharing->copies.count || clusterOf(kernel) > 1 ||
      hasAttr(kernel, AttrFallback))
    return false;
  if (!hasFeature(targetOf(kernel), FeatureClusters | FeatureMulticast))
    return refuse(kernel, "multicast", "the target has none");
  if (sharing->varying)
    return refuse(kernel, "multicast",
                  "programs may differ in how much they copy");
  if (!sharing->sharedBytes[sharing->order[0]])
    return refuse(kernel, "multicast",
                  "no operand is the same along an axis of the grid");
  if (hasAttr(kernel, AttrSmallBlocks) && plannedOccupancy(kernel) > 1 &&
      !sharing->isChained && switchValue(kernel, "multicast", -1) < 0)
    return refuse(kernel, "multicast",
                  "its small tiles gain more by sharing a multiprocessor");
  if (sharing->isChained && switchValue(kernel, "multicast", -1) < 0)
    return refuse(kernel, "multicast",
                  "a loop that works between its MMAs is slowed by keeping in "
                  "step with a partner");
  return switchAllows(kernel, "multicast", "multicast");
}

bool scheduleBlocks(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrBlocks))
    return true;
  Sharing sharing =
      findSharing(pass, kernel, pipelinedLoops(pass->arena, kernel));
  if (mayMulticast(kernel, &sharing)) {
    // A split tail is for long calls, on which multicast costs next to nothing,
    // so it needs no variant without.
    MlirOperation paired = kernel;
    if (hasAttr(kernel, AttrSplitTail) && !switchValue(kernel, "tail", 0))
      addSuffix(pass, kernel, "paired");
    else
      paired = alternativeTo(pass, kernel, "paired", "multicast");
    scheduleMulticast(pass, paired);
    if (sameOp(paired, kernel))
      return true;
  }
  schedule(pass, kernel, &sharing);
  return true;
}
