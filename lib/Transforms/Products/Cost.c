// Cost.c: a model of a kernel that streams operands into products.
//
// A call takes as long as the slowest of three things:
//
// - Waves of programs. Each step of a loop waits for the tensor cores, shared
//   memory, the path from L2, or the latency that its ring cannot hide.
// - Power. A card whose every multiprocessor multiplies slows its clock, the
//   more so the more bytes it moves.
// - Reading each operand from memory once.
//
// The constants, in clocks and bytes, were fitted on Hopper.

#include "Cost.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

enum {
  SharedBytesPerClock = 128,
  PortBytesPerClock = 64,
  PowerBytesPerClock = 330,
  MemoryBytesPerClock = 2000,
  Latency = 1200,
  SlotsInUse = 2, // The rest of a ring is in flight.
  StepOverhead = 24,
  StoreBytesPerClock = 48,
  ProgramOverhead = 200,
  SplitOverhead = 4000,
  PairOverhead = 3500,
  GatherBytesPerClock = 32,
  DriftClocks = 65536,
  UnknownTrips = 16,
  // More sums than this in a thread's registers would spill.
  MaxSumRegisters = 192,
  SpillFactor = 8,
};

static const char *binaryFormat(OpKind kind) {
  switch (kind) {
  case OpAddI:
    return "(%s + %s)";
  case OpSubI:
    return "(%s - %s)";
  case OpMulI:
    return "(%s * %s)";
  case OpDivSI:
  case OpDivUI:
    return "(%s // %s)";
  case OpMinSI:
    return "min(%s, %s)";
  case OpMaxSI:
    return "max(%s, %s)";
  default:
    return NULL;
  }
}

// The value, if the host can tell it and nothing wraps; else null.
static const char *estimate(Arena *arena, MlirValue value, int depth) {
  enum { MaxDepth = 6 };
  int64_t constant;
  if (constantInt(value, &constant))
    return arenaFormat(arena, "%" PRId64, maxInt(constant, -INT64_MAX));
  if (hasArgumentAttr(value, AttrName))
    return parameterName(arena, value);
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  if (kind == OpDim && isViewParameter(operandOf(op, 0)))
    return sizeExpression(arena, operandOf(op, 0), getIntAttr(op, "axis", 0));
  if (kind == OpExtSI || kind == OpExtUI || kind == OpTruncI)
    return estimate(arena, operandOf(op, 0), depth);
  if (!binaryFormat(kind) || depth == MaxDepth)
    return NULL;
  const char *x = estimate(arena, operandOf(op, 0), depth + 1);
  const char *y = estimate(arena, operandOf(op, 1), depth + 1);
  return x && y ? arenaFormat(arena, binaryFormat(kind), x, y) : NULL;
}

const char *tripsOf(Arena *arena, MlirOperation loop) {
  if (getStringAttr(loop, AttrTrips))
    return getStringAttr(loop, AttrTrips);
  const char *lower = estimate(arena, operandOf(loop, 0), 0);
  const char *upper = estimate(arena, operandOf(loop, 1), 0);
  const char *step = estimate(arena, operandOf(loop, 2), 0);
  if (!lower || !upper || !step)
    return arenaFormat(arena, "%d", UnknownTrips);
  if (!isZero(operandOf(loop, 0)))
    upper = arenaFormat(arena, "max(%s - %s, 0)", upper, lower);
  return arenaFormat(arena, "cdiv(%s, %s)", upper, step);
}

const char *repeatsOf(Arena *arena, MlirOperation op) {
  const char *repeats = NULL;
  while ((op = enclosingOp(op, OpFor)).ptr)
    repeats = repeats
                  ? arenaFormat(arena, "%s * %s", repeats, tripsOf(arena, op))
                  : tripsOf(arena, op);
  return repeats ? repeats : "1";
}

// What an iteration asks of a multiprocessor's units.
typedef struct {
  int64_t mathClocks, sharedBytes, sumRegisters;
} Load;

static void addProduct(Load *load, MlirOperation mma) {
  // Bytes of depth that the unit multiplies each clock, over all m and n.
  static const int64_t rates[] = {
      [UnitFma] = 256, [UnitMmaSync] = 2560, [UnitWgmma] = 4096};
  Product product = liveProduct(mma);
  Plan plan = planOf(mma);
  int64_t depth = product.k * elementBytes(product.element);
  load->mathClocks += product.m * product.n * depth / rates[plan.unit];
  // A warpgroup reads the right operand again for every 64 rows.
  int64_t rightReads = plan.unit == UnitWgmma ? product.m / 64 : plan.warps[0];
  load->sharedBytes += depth * product.n * rightReads;
  if (isShared(typeOf(operandOf(mma, 0))))
    load->sharedBytes += depth * product.m * plan.warps[1];
  int64_t sumBytes =
      product.m * product.n * elementBytes(typeOf(resultOf(mma)));
  load->sumRegisters += sumBytes / (4 * warpsOf(mma) * WarpSize);
}

// What a copy may leave out past a short view's edge costs nothing to move.
static const char *bytesMoved(Arena *arena, MlirOperation op) {
  Access access = accessOf(op);
  Shape shape = liveShape(op);
  const char *bytes = arenaFormat(arena, "%d", elementBytes(access.type));
  for (int axis = 0; axis < shape.rank; axis++) {
    const char *length = arenaFormat(arena, "%" PRId64, shape.dim[axis]);
    for (int i = 0; i < access.rank && isViewParameter(access.memory); i++)
      if (access.step[i] == axis && isRagged(op, axis))
        length = arenaFormat(arena, "min(%s, %s)", length,
                             sizeExpression(arena, access.memory, i));
    bytes = arenaFormat(arena, "%s * %s", bytes, length);
  }
  return bytes;
}

static const char *addTerm(Arena *arena, const char *sum, const char *term) {
  return sum ? arenaFormat(arena, "%s + %s", sum, term) : term;
}

static void addStream(Arena *arena, Work *work, const Stream *stream) {
  Load load = {0, stream->slotBytes / 2};
  Ops products = nestedOpsOfKind(arena, stream->loop, OpMma);
  FOR_EACH (mma, products)
    addProduct(&load, *mma);
  int64_t clocks =
      maxInt(load.mathClocks, load.sharedBytes / SharedBytesPerClock);
  clocks =
      maxInt(clocks * (load.sumRegisters > MaxSumRegisters ? SpillFactor : 1),
             2 * Latency / maxInt(2 * (stream->slots - SlotsInUse), 1));

  const char *bytes = NULL;
  int64_t powerBytes = 0, liveBytes = 0;
  FOR_EACH (copy, stream->copies) {
    Access access = accessOf(*copy);
    // A row shorter than a cache line wastes the rest of it, unless that is for
    // the next program, which fetches it at the same time.
    bool isNarrow =
        sharedSwizzle(typeOf(access.buffer)) < 128 &&
        isDefinedWithin(access.index[access.rank - 1], stream->loop);
    bytes = addTerm(arena, bytes,
                    arenaFormat(arena, "%s%s", bytesMoved(arena, *copy),
                                isNarrow ? " * 5 // 4" : ""));
    powerBytes += isNarrow * sharedBytes(typeOf(access.buffer)) / 4;
    // L2 merges most reads that blocks make together, so multicast saves
    // little.
    int64_t live = elementCount(liveShape(*copy)) * elementBytes(access.type);
    powerBytes += live * (hasAttr(*copy, "multicast") ? 15 : 16) / 16;
    liveBytes += isNarrow ? live * 5 / 4 : live;
    if (isViewParameter(access.memory))
      work->bytes = addTerm(arena, work->bytes,
                            arenaFormat(arena, "%s * %d",
                                        elementsOf(arena, access.memory),
                                        elementBytes(access.type)));
  }
  work->traffic = maxInt(
      work->traffic,
      ceilDiv(100 * liveBytes, maxInt(load.mathClocks, 1) * PortBytesPerClock));
  if (!work->clocks)
    work->start = stream->slotBytes / PortBytesPerClock + load.mathClocks / 4;
  const char *steps = repeatsOf(arena, stream->copies.at[0]);
  work->clocks = addTerm(
      arena, work->clocks,
      arenaFormat(arena, "%s * (max(%" PRId64 ", (%s) // %d) + %d)", steps,
                  clocks, bytes, PortBytesPerClock, StepOverhead));
  work->energy = addTerm(
      arena, work->energy,
      arenaFormat(arena, "%s * %" PRId64, steps,
                  load.mathClocks * 17 / 16 + powerBytes / PowerBytesPerClock));
}

static int64_t epilogueClocks(Arena *arena, MlirOperation kernel) {
  int64_t clocks = ProgramOverhead;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    if (isWrite(opKind(*op)))
      clocks += elementCount(liveShape(*op)) *
                elementBytes(accessOf(*op).type) / StoreBytesPerClock;
    if (opKind(*op) == OpGatherSums)
      clocks += scratchOf(*op).bytes * clusterOf(kernel) / GatherBytesPerClock;
  }
  return clocks;
}

Work measureWork(Pass *pass, MlirOperation kernel) {
  // A longer formula would be no truer, and the runtime evaluates it each call.
  enum { MaxStreams = 4, MaxCopies = 8 };
  Work work = {0};
  if (hasAttr(kernel, AttrFallback))
    return work;
  Streams streams = findStreams(pass, kernel, DeepestRing);
  for (intptr_t i = 0; i < minInt(streams.count, MaxStreams); i++) {
    streams.at[i].copies.count = minInt(streams.at[i].copies.count, MaxCopies);
    addStream(pass->arena, &work, &streams.at[i]);
  }
  work.epilogue = epilogueClocks(pass->arena, kernel);
  return work;
}

void setCost(Pass *pass, MlirOperation kernel, const Work *work) {
  if (!work->clocks)
    return;
  int cluster = clusterOf(kernel);
  addLaunchLine(kernel, "let $blocks = %s",
                cluster > 1 ? arenaFormat(pass->arena, "$units * %d", cluster)
                            : "$grid0 * $grid1 * $grid2");
  // With two teams, only the last epilogue shows.
  addLaunchLine(kernel,
                teamsOf(kernel) > 1
                    ? "let $waves = cdiv($blocks, $sms) * (%s) + %" PRId64
                    : "let $waves = cdiv($blocks, $sms) * (%s + %" PRId64 ")",
                work->clocks, work->epilogue);
  // On a long call with many programs each way, blocks that wait for L2 lose
  // speed, probably by drifting apart. Pairs do not.
  const char *drift = "0";
  if (work->traffic > 100 && cluster == 1)
    drift = arenaFormat(pass->arena,
                        "(max($waves - %d, 0) // 4 if $blocks > 4 * "
                        "max(max($sms, $grid0), max($grid1, $grid2)) else 0)",
                        DriftClocks);
  addLaunchLine(kernel, "let $span = $waves + %s + %" PRId64, drift,
                work->start);
  addLaunchLine(kernel, "let $power = $blocks * (%s) // $sms", work->energy);
  int overhead = cluster == 1                 ? 0
                 : hasAttr(kernel, AttrSplit) ? SplitOverhead
                                              : PairOverhead;
  // What is not the limit still costs a little.
  setStringAttr(kernel, AttrCost,
                arenaFormat(pass->arena,
                            "max(max($span, $power), (%s) // %d) + $waves // "
                            "8 + $power // 8 + %d",
                            work->bytes ? work->bytes : "0",
                            MemoryBytesPerClock, overhead));
}
