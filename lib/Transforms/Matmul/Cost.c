// Cost.c: a model of a kernel that pipelines the operands of its MMAs.
//
// A call takes as long as the slowest of three things:
//
// - Waves of programs. Each step of a loop waits for the tensor cores, shared
//   memory, the path from L2, or the latency that its ring cannot hide.
// - Power. A card that runs MMAs on every multiprocessor lowers its clock, the
//   more so the more bytes it moves.
// - Reading each operand from memory once.
//
// The constants are the target's.

#include "Cost.h"
#include "Budget.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Dialect/Trace.h"
#include "tilec/Support/Bits.h"

enum {
  SlotsInUse = 2, // The rest of a ring is in flight.
  UnknownTrips = 16,
  SpillFactor = 8,
};

static const Costs *costsOf(MlirOperation op) { return targetOf(op)->costs; }

// The value, if the host can tell it and nothing wraps; else null.
static Formula estimate(MlirValue value, int depth) {
  enum { MaxDepth = 6 };
  MlirOperation op = definingOp(value);
  OpKind kind = opKind(op);
  int64_t constant;
  if (constantInt(value, &constant))
    return launchNumber(op, constant);
  if (hasArgumentAttr(value, AttrName))
    return scalarFormula(value);
  if (kind == OpDim && isViewParameter(operandOf(op, 0)))
    return sizeFormula(operandOf(op, 0), getIntAttr(op, "axis", 0));
  if (hasTrait(kind, TraitResizes))
    return estimate(operandOf(op, 0), depth);
  FormulaKind arithmetic = arithmeticOf(kind == OpDivUI ? OpDivSI : kind);
  if (!arithmetic || kind == OpRemSI || depth == MaxDepth)
    return NULL;
  return operatorFormula(arithmetic, estimate(operandOf(op, 0), depth + 1),
                         estimate(operandOf(op, 1), depth + 1), NULL);
}

Formula tripsOf(MlirOperation loop) {
  if (hasAttr(loop, AttrTrips))
    return getFormulaAttr(loop, AttrTrips);
  Formula span = estimate(operandOf(loop, 1), 0);
  if (!isZero(operandOf(loop, 0)))
    span = larger(minus(span, estimate(operandOf(loop, 0), 0)), 0);
  Formula trips = cdiv(span, estimate(operandOf(loop, 2), 0));
  return trips ? trips : launchNumber(loop, UnknownTrips);
}

Formula repeatsOf(MlirOperation op) {
  Formula repeats = launchNumber(op, 1);
  while ((op = enclosingOp(op, OpFor)).ptr)
    repeats = times(repeats, tripsOf(op));
  return repeats;
}

// What an iteration asks of a multiprocessor's units.
typedef struct {
  int64_t mathClocks, sharedBytes, accumulatorRegisters;
} Load;

static void addMma(Load *load, MlirOperation mma) {
  const Costs *costs = costsOf(mma);
  const int64_t rates[] = {[UnitFma] = costs->fmaRate,
                           [UnitMmaSync] = costs->mmaSyncRate,
                           [UnitWgmma] = costs->wgmmaRate};
  Matmul matmul = liveMatmul(mma);
  Plan plan = planOf(mma);
  int64_t depth = matmul.k * elementBytes(matmul.element);
  load->mathClocks += matmul.m * matmul.n * depth / rates[plan.unit];
  // A warpgroup reads the right operand again for every 64 rows.
  int64_t rightReads = plan.unit == UnitWgmma ? matmul.m / 64 : plan.warps[0];
  load->sharedBytes += depth * matmul.n * rightReads;
  if (isShared(typeOf(operandOf(mma, 0))))
    load->sharedBytes += depth * matmul.m * plan.warps[1];
  int64_t accumulatorBytes =
      matmul.m * matmul.n * elementBytes(typeOf(resultOf(mma)));
  load->accumulatorRegisters +=
      accumulatorBytes / (4 * warpsOf(mma) * WarpSize);
}

// A copy may skip the rows past the edge of a short view, and those cost
// nothing.
static Formula bytesMoved(MlirOperation op) {
  Access access = accessOf(op);
  Shape shape = liveShape(op);
  Formula bytes = launchNumber(op, elementBytes(access.type));
  for (int axis = 0; axis < shape.rank; axis++) {
    Formula length = launchNumber(op, shape.dim[axis]);
    for (int i = 0; i < access.rank && isViewParameter(access.memory); i++)
      if (access.step[i] == axis && isRagged(op, axis))
        length = smaller(length, sizeFormula(access.memory, i));
    bytes = times(bytes, length);
  }
  return bytes;
}

static Formula addTerm(Formula sum, Formula term) {
  return sum ? plus(sum, term) : term;
}

// The constants were fitted with every ring at the depth that a producer warp
// would give it.
static int64_t pricedStages(Arena *arena, const Pipeline *pipeline) {
  return minInt(wantedStages(arena, pipeline, DeepestRing),
                pipeline->mostStages);
}

static void addPipeline(Arena *arena, Work *work, const Pipeline *pipeline) {
  const Target *target = targetOf(pipeline->loop);
  const Costs *costs = target->costs;
  Load load = {0, pipeline->stageBytes / 2};
  Ops mmas = nestedOpsOfKind(arena, pipeline->loop, OpMma);
  FOR_EACH (mma, mmas)
    addMma(&load, *mma);
  int64_t clocks =
      maxInt(load.mathClocks, load.sharedBytes / costs->sharedBytesPerClock);
  clocks = maxInt(
      clocks * (load.accumulatorRegisters > target->limits.accumulatorRegisters
                    ? SpillFactor
                    : 1),
      2 * costs->copyLatency /
          maxInt(2 * (pricedStages(arena, pipeline) - SlotsInUse), 1));

  Formula bytes = NULL;
  int64_t powerBytes = 0, liveBytes = 0;
  FOR_EACH (copy, pipeline->copies) {
    Access access = accessOf(*copy);
    // A row shorter than a cache line wastes the rest of it, unless that is for
    // the next program, which fetches it at the same time.
    bool isNarrow =
        sharedSwizzle(typeOf(access.buffer)) < 128 &&
        isDefinedWithin(access.index[access.rank - 1], pipeline->loop);
    Formula moved = bytesMoved(*copy);
    bytes = addTerm(bytes, isNarrow ? over(times(moved, 5), 4) : moved);
    powerBytes += isNarrow * sharedBytes(typeOf(access.buffer)) / 4;
    // L2 merges most reads that blocks make together, so multicast saves
    // little.
    int64_t live = elementCount(liveShape(*copy)) * elementBytes(access.type);
    powerBytes += live * (hasAttr(*copy, "multicast") ? 15 : 16) / 16;
    liveBytes += isNarrow ? live * 5 / 4 : live;
    if (isViewParameter(access.memory))
      work->bytes = addTerm(work->bytes, times(elementsOf(access.memory),
                                               elementBytes(access.type)));
  }
  work->traffic = maxInt(work->traffic,
                         ceilDiv(100 * liveBytes, maxInt(load.mathClocks, 1) *
                                                      costs->l2BytesPerClock));
  if (!work->clocks)
    work->start =
        pipeline->stageBytes / costs->l2BytesPerClock + load.mathClocks / 4;
  Formula steps = repeatsOf(pipeline->copies.at[0]);
  Formula slowest = larger(clocks, over(bytes, costs->l2BytesPerClock));
  work->clocks = addTerm(work->clocks,
                         times(steps, plus(slowest, costs->iterationOverhead)));
  int64_t energy =
      load.mathClocks * 17 / 16 + powerBytes / costs->powerBytesPerClock;
  work->energy = addTerm(work->energy, times(steps, energy));
}

static int64_t epilogueClocks(Arena *arena, MlirOperation kernel) {
  const Costs *costs = costsOf(kernel);
  int64_t clocks = costs->programOverhead;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    if (isWrite(opKind(*op)))
      clocks += elementCount(liveShape(*op)) *
                elementBytes(accessOf(*op).type) / costs->storeBytesPerClock;
    if (opKind(*op) == OpSplitKReduce)
      clocks += scratchOf(*op).bytes * 2 / costs->clusterBytesPerClock;
  }
  return clocks;
}

Work measureWork(Pass *pass, MlirOperation kernel) {
  // A longer formula would be no truer, and the runtime evaluates it each call.
  enum { MaxPipelines = 4, MaxCopies = 8 };
  Work work = {0};
  if (hasAttr(kernel, AttrFallback))
    return work;
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  for (intptr_t i = 0; i < minInt(pipelines.count, MaxPipelines); i++) {
    pipelines.at[i].copies.count =
        minInt(pipelines.at[i].copies.count, MaxCopies);
    addPipeline(pass->arena, &work, &pipelines.at[i]);
  }
  work.epilogue = epilogueClocks(pass->arena, kernel);
  return work;
}

// On a long call with many programs along each axis, blocks that are limited by
// L2 slow down, probably because neighbours drift apart and stop sharing reads.
// Multicast clusters do not.
static Formula driftClocks(MlirOperation kernel, const Work *work,
                           Formula blocks, Formula waves) {
  if (work->traffic <= 100 || clusterOf(kernel) > 1)
    return launchNumber(kernel, 0);
  Formula widest = multiprocessors(kernel);
  for (int axis = 0; axis < 3; axis++)
    widest = larger(widest, gridSize(kernel, axis));
  Formula late = larger(minus(waves, costsOf(kernel)->driftClocks), 0);
  return ifElse(above(blocks, times(4, widest)), over(late, 4), 0);
}

// A part is never so short that filling its pipeline takes most of its time.
enum { LeastTripsOfPart = 4 };

Formula chooseWays(MlirOperation loop, int most) {
  Formula groups = larger(over(multiprocessors(loop), 16), 1);
  Formula fitting = over(16, cdiv(gridPrograms(loop), groups));
  return larger(
      smaller(smaller(fitting, most), over(tripsOf(loop), LeastTripsOfPart)),
      2);
}

// Tries the most parts that fit in one wave, in two, and so on. Each choice is
// packed below its time, so that `min` finds the best.
Formula chooseParts(MlirOperation loop, Formula tail, Formula room) {
  enum { MostWaves = 4, MostParts = 63, MergeTrips = 8 };
  MlirOperation kernel = kernelOf(loop);
  Formula trips = nameValue(kernel, tripsOf(loop)), best = NULL;
  Formula most = nameValue(
      kernel, larger(smaller(over(trips, LeastTripsOfPart), MostParts), 1));
  for (int waves = 1; waves <= MostWaves; waves++) {
    Formula parts = nameValue(
        kernel, smaller(over(times(room, waves), larger(tail, 1)), most));
    Formula time = times(plus(cdiv(trips, parts), MergeTrips), waves);
    Formula choice = plus(times(time, MostParts + 1), parts);
    best = best ? smaller(best, choice) : choice;
  }
  return addLet(kernel, "$parts", modulo(best, MostParts + 1));
}

void setCost(Arena *arena, MlirOperation kernel, const Work *work,
             const Waves *dealt) {
  if (!work->clocks)
    return;
  const Costs *costs = costsOf(kernel);
  int cluster = clusterOf(kernel);
  Formula sms = multiprocessors(kernel);
  Formula blocks = addLet(kernel, "$blocks", dealt->blocks);
  // With ping-pong, every epilogue but the last is hidden behind MMAs.
  Formula rounds = cdiv(blocks, sms);
  Formula waves =
      addLet(kernel, "$waves",
             pingPongGroups(kernel) > 1
                 ? plus(times(rounds, work->clocks), work->epilogue)
                 : times(rounds, plus(work->clocks, work->epilogue)));
  if (dealt->tail) {
    Formula rest = times(dealt->tail, cluster);
    int64_t bytes =
        partialSumBytes(nestedOpsOfKind(arena, kernel, OpSplitKMerge).at[0]);
    waves = plus(times(over(blocks, sms), plus(work->clocks, work->epilogue)),
                 plus(times(cdiv(times(rest, dealt->parts), sms),
                            plus(over(work->clocks, dealt->parts), bytes / 32)),
                      5000));
  }
  Formula drift = driftClocks(kernel, work, blocks, waves);
  Formula span = addLet(kernel, "$span", plus(plus(waves, drift), work->start));
  Formula power =
      addLet(kernel, "$power", over(times(blocks, work->energy), sms));
  Formula bytes = work->bytes ? work->bytes : launchNumber(kernel, 0);
  Formula cost =
      larger(larger(span, power), over(bytes, costs->memoryBytesPerClock));
  // The terms that are not the bottleneck still cost a little.
  cost = plus(plus(cost, over(waves, 8)), over(power, 8));
  int overhead = cluster == 1                  ? 0
                 : hasAttr(kernel, AttrSplitK) ? costs->splitOverhead
                                               : costs->multicastOverhead;
  setFormulaAttr(kernel, AttrCost, plus(cost, overhead));
}
