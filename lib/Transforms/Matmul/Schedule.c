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
//   into parts, which the blocks take as they would programs.

#include "Cost.h"
#include "Sharing.h"
#include "SplitK.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

enum { ClusterSize = 2, DefaultGroup = 16 };

typedef struct {
  Builder b;
  Arena *arena;
  MlirOperation kernel;
  // For rasterisation: the units of work, each a program or a cluster's
  // programs; their rows; and the persistent blocks or clusters that loop over
  // them.
  Formula units, rows, workers;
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
  part.firstSlot = buildBinary(b, OpMulI, program, part.count);
  splitInScratch(
      s->arena, s->splitLoop, part,
      ifElse(above(parts, 1), times(times(tail, parts), cluster), 0));
  return buildSelect(b, isPart, buildBinary(b, OpAddI, whole, place), piece);
}

// Rasterises the grid. A unit is one program, or a cluster's programs. Units
// cover `group` rows of the most shared axis, across the next axis, and then go
// on to the following rows.
static void scheduleRasterized(Scheduler *s, const Sharing *sharing,
                               int width) {
  Builder *b = &s->b;
  const int *order = sharing->order;
  // A split-K cluster runs one program, and a multicast cluster runs two.
  Formula ways = getFormulaAttr(s->kernel, AttrSplitK);
  int cluster = ways ? 1 : clusterOf(s->kernel);
  Formula blocks = ways ? ways : launchNumber(s->kernel, cluster);
  int group = ceilDiv(switchValue(s->kernel, "group", DefaultGroup), cluster);

  bool isPersistent = hasAttr(s->kernel, AttrPersistent);
  MlirOperation kernel = s->kernel;
  Formula columns = gridSize(kernel, order[1]);
  s->rows = addLet(kernel, "$rows", cdiv(gridSize(kernel, order[0]), cluster));
  Formula layer = times(s->rows, columns);
  s->units = addLet(kernel, "$units", times(layer, gridSize(kernel, order[2])));
  addGuard(kernel, below(s->units, SMALL_LIMIT));
  Formula groupRows = addLet(
      kernel, "$group",
      sharing->sharedBytes[order[1]] ? smaller(s->rows, group) : s->rows);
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

  MlirValue block = buildBlockId(b), ids[3];
  MlirValue rank = buildBinaryInt(b, OpRemUI, block, cluster);
  MlirValue worker = ways ? divideByHostValue(s, &block, ways)
                          : buildBinaryInt(b, OpDivUI, block, cluster);
  MlirValue unit = isPersistent ? loopOverUnits(s, worker, pieces) : worker;
  if (s->splitLoop.ptr)
    unit = takePart(s, unit, rank);
  bool balances = isPersistent && sharing->varying;
  if (balances)
    unit = takeInTwos(s, worker, unit);
  ids[order[2]] = hasOneProgram(s->kernel, order[2])
                      ? buildI32(b, 0)
                      : divideByHostValue(s, &unit, layer);
  MlirValue height = hostValue(s, 32, groupRows);
  MlirValue firstRow = buildBinary(
      b, OpMulI, divideByHostValue(s, &unit, times(groupRows, columns)),
      height);
  height =
      buildBinary(b, OpMinUI, height,
                  buildBinary(b, OpSubI, hostValue(s, 32, s->rows), firstRow));
  walkInStrips(s, unit, height, width, order[1], &ids[order[0]],
               &ids[order[1]]);
  ids[order[0]] = buildBinary(b, OpAddI, firstRow, ids[order[0]]);
  if (balances)
    ids[order[0]] = takeFromBothEnds(s, ids[order[0]]);
  if (cluster > 1)
    ids[order[0]] = programInCluster(s, ids[order[0]], rank, order[0]);
  replaceIds(s, ids);
}

static void schedule(Pass *pass, MlirOperation kernel, const Sharing *sharing) {
  Scheduler s = {
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel)),
      pass->arena, kernel};

  Pipelines loops = pipelinedLoops(pass->arena, kernel);
  if (hasAttr(kernel, AttrSplitTail) && loops.count == 1 && !sharing->varying) {
    s.splitLoop = loops.at[0].loop;
    // Warpgroups in ping-pong must know how many slots the other will use.
    removeAttr(kernel, AttrPingPong);
  }
  s.waves.blocks = gridPrograms(kernel);
  Work work = measureWork(pass, kernel);
  if (sharing->copies.count ||
      (sharing->sharedBytes[sharing->order[1]] && hasAttr(kernel, AttrSmall) &&
       !hasAttr(kernel, AttrFallback)))
    scheduleRasterized(&s, sharing, stripWidth(kernel, sharing, &work));
  else
    scheduleInOrder(&s);
  setCost(pass->arena, kernel, &work, &s.waves);
  eraseDeadOps(pass->arena, kernel);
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
