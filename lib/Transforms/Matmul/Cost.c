// Cost.c: a model of a kernel that pipelines the operands of its MMAs.
//
// A call has four bottlenecks. The slowest counts most, but they overlap
// imperfectly, so each counts a little:
//
// - Waves of programs. Each step of a loop waits for the tensor cores, shared
//   memory, the path from L2, or the latency that its ring cannot hide.
// - Power. A card that runs MMAs on every multiprocessor lowers its clock, the
//   more so the more bytes it moves.
// - L2 itself, for rows that start off their cache lines.
// - Reading each operand from memory once, and writing the results.
//
// The constants are the target's. bench/costs fits those of MatmulCosts.

#include "Cost.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Dialect/Trace.h"
#include "tilec/Support/Bits.h"

enum { UnknownTrips = 16, SpillFactor = 8 };
enum { SectorBytes = 32, LineBytes = 128 };
// A longer formula would be no truer, and the runtime evaluates it each call.
enum { MaxPipelines = 4, MaxAccesses = 8 };
// A part of a split loop is never so short that it mostly fills its pipeline.
enum { LeastTripsOfPart = 4, MostParts = 63 };

static const Costs *costsOf(MlirOperation op) { return targetOf(op)->costs; }

// With the switch `fit`, a constant is a variable of the launch description,
// so that a script can try other values.
static Formula fitted(MlirOperation op, const char *variable, int value) {
  Formula number = launchNumber(op, value);
  return switchValue(op, "fit", 0) ? addLet(kernelOf(op), variable, number)
                                   : number;
}
#define FITTED(op, name) fitted(op, "$fit_" #name, costsOf(op)->matmul.name)

// Spares the runtime a formula that has only numbers.
static Formula folded(Formula formula) {
  return formula->leaves == 1u << FormulaNumber ? normalForm(formula) : formula;
}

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
  int64_t mathClocks, sharedBytes, accumulatorRegisters, savedBytes;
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

// Here a null formula stands for nothing.
static Formula addTerm(Formula sum, Formula term) {
  return sum && term ? plus(sum, term) : sum ? sum : term;
}

// Picks by where the rows of an access start. It is 0 for the start of a line,
// and null if the host cannot tell.
static Formula byRowStart(const Access *access, Formula offSector,
                          Formula offLine) {
  MlirValue memory = access->memory;
  Formula stride = NULL;
  if (access->rank > 1 && isViewParameter(memory))
    stride = strideFormula(memory, access->rank - 2);
  else if (access->rank > 1 && definingKind(memory) == OpMakeView)
    stride =
        estimate(madeViewOf(definingOp(memory)).stride[access->rank - 2], 0);
  if (!stride || !hasArgumentAttr(rootMemory(memory), AttrName))
    return NULL;
  Formula starts = bitOr(addressFormula(rootMemory(memory)),
                         times(stride, elementBytes(access->type)));
  return ifElse(divisible(starts, LineBytes), 0,
                ifElse(divisible(starts, SectorBytes), offLine, offSector));
}

// Blocks that read the same lines at the same time share one read of L2. That
// fails for rows that start off their lines, and altogether off their sectors.
// Returns the bytes that L2 then serves, in hundredths; or null for none.
static Formula unsharedBytes(MlirOperation copy, Formula moved) {
  if (!isTmaCopy(copy))
    return NULL;
  Access access = accessOf(copy);
  Formula bytes = times(moved, byRowStart(&access, launchNumber(copy, 100),
                                          FITTED(copy, offLinePercent)));
  return hasAttr(copy, "multicast")
             ? over(times(bytes, FITTED(copy, multicastPercent)), 100)
             : bytes;
}

// What a step waits for its copies, if nothing else holds it up. Blocks that
// are not persistent share a multiprocessor if they fit, and wait together.
static Formula stepLatency(const Pipeline *pipeline) {
  MlirOperation kernel = kernelOf(pipeline->loop);
  // With mbarriers, the MMAs of two steps hold slots.
  int64_t inFlight = pipeline->stages - (pipeline->isTma ? 2 : 1);
  Formula latency = folded(
      over(times(2, FITTED(kernel, copyLatency)), maxInt(2 * inFlight, 1)));
  int64_t neighbours = targetOf(kernel)->limits.sharedBytes /
                       (pipeline->stages * pipeline->stageBytes);
  if (pipeline->isTma || neighbours < 2)
    return latency;
  Formula blocks = cdiv(gridPrograms(kernel), multiprocessors(kernel));
  return over(latency, smaller(blocks, neighbours));
}

static void addPipeline(Arena *arena, Work *work, const Pipeline *pipeline) {
  MlirOperation loop = pipeline->loop;
  const Target *target = targetOf(loop);
  const Costs *costs = target->costs;
  Load load = {0, pipeline->stageBytes / 2};
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas)
    addMma(&load, *mma);
  int64_t clocks =
      maxInt(load.mathClocks, load.sharedBytes / costs->sharedBytesPerClock);
  if (load.accumulatorRegisters > target->limits.accumulatorRegisters)
    clocks *= SpillFactor;

  Formula bytes = NULL, unshared = NULL;
  int64_t liveBytes = 0;
  FOR_EACH (copy, pipeline->copies) {
    Access access = accessOf(*copy);
    // A row shorter than a cache line wastes the rest of it, unless that is for
    // the next program, which fetches it at the same time.
    bool isNarrow = sharedSwizzle(typeOf(access.buffer)) < LineBytes &&
                    isDefinedWithin(access.index[access.rank - 1], loop);
    Formula moved = bytesMoved(*copy);
    moved = folded(isNarrow ? over(times(moved, 5), 4) : moved);
    bytes = addTerm(bytes, moved);
    unshared = addTerm(unshared, unsharedBytes(*copy, moved));
    int64_t live = elementCount(liveShape(*copy)) * elementBytes(access.type);
    live = isNarrow ? live * 5 / 4 : live;
    liveBytes += live;
    // L2 merges most reads that blocks make together, so multicast saves
    // little power.
    load.savedBytes += hasAttr(*copy, "multicast") ? live / 16 : 0;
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
  Formula slowest = larger(folded(larger(clocks, stepLatency(pipeline))),
                           over(bytes, FITTED(loop, copyBytesPerClock)));
  work->clocks = addTerm(
      work->clocks, times(steps, plus(slowest, FITTED(loop, stepOverhead))));
  work->unshared = addTerm(work->unshared, times(steps, unshared));
  int64_t energy = load.mathClocks * 17 / 16 +
                   (liveBytes - load.savedBytes) / costs->powerBytesPerClock;
  work->energy = addTerm(work->energy, times(steps, energy));
}

// A row that starts off its line leaves partial lines at both ends.
static Formula bytesWritten(MlirOperation op) {
  Access access = accessOf(op);
  Shape shape = liveShape(op);
  Formula bytes =
      launchNumber(op, elementCount(shape) * elementBytes(access.type));
  if (shape.rank != 2)
    return bytes;
  Formula waste = FITTED(op, partialLineBytes);
  return addTerm(bytes, times(byRowStart(&access, waste, waste), shape.dim[0]));
}

static void addEpilogue(Arena *arena, Work *work, MlirOperation kernel) {
  work->written = launchNumber(kernel, 0);
  work->epilogue = FITTED(kernel, programOverhead);
  Ops ops = nestedOps(arena, kernel);
  int writes = 0;
  FOR_EACH (op, ops) {
    if (isWrite(opKind(*op)) && writes++ < MaxAccesses)
      work->written = plus(work->written, bytesWritten(*op));
    if (opKind(*op) != OpSplitKReduce)
      continue;
    Formula pass = folded(
        over(partialSumBytes(*op), FITTED(kernel, clusterBytesPerClock)));
    Formula fold = plus(pass, FITTED(kernel, foldOverhead));
    work->epilogue = plus(
        folded(plus(work->epilogue, pass)),
        ifElse(above(getFormulaAttr(kernel, AttrSplitK), 2), folded(fold), 0));
  }
  work->epilogue = plus(
      work->epilogue, over(work->written, FITTED(kernel, storeBytesPerClock)));
}

Work measureWork(Pass *pass, MlirOperation kernel) {
  Work work = {0};
  if (hasAttr(kernel, AttrFallback))
    return work;
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  for (intptr_t i = 0; i < minInt(pipelines.count, MaxPipelines); i++) {
    pipelines.at[i].copies.count =
        minInt(pipelines.at[i].copies.count, MaxAccesses);
    addPipeline(pass->arena, &work, &pipelines.at[i]);
  }
  if (work.clocks)
    addEpilogue(pass->arena, &work, kernel);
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

// As many as run at once. A cluster lies within one group of multiprocessors,
// and a card's groups leave some over.
Formula chooseWays(MlirOperation loop, int most) {
  const Costs *costs = costsOf(loop);
  Formula usable =
      over(times(multiprocessors(loop), costs->groupedPercent), 100);
  Formula inGroup = cdiv(times(gridPrograms(loop), costs->groupMultiprocessors),
                         larger(usable, 1));
  Formula ways = smaller(over(costs->groupMultiprocessors, inGroup),
                         over(tripsOf(loop), LeastTripsOfPart));
  return larger(smaller(ways, most), 2);
}

// Tries the most parts that fit in one wave, in two, and so on. Each choice is
// packed below its time, so that `min` finds the best.
Formula chooseParts(MlirOperation loop, Formula tail, Formula room) {
  enum { MostWaves = 4, MergeTrips = 8 };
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

// The waves of a split tail. Each part is written out, and the second launch
// reads it back.
static Formula tailClocks(Arena *arena, MlirOperation kernel, const Work *work,
                          const Waves *waves) {
  MlirOperation merge = nestedOpsOfKind(arena, kernel, OpSplitKStore).at[0];
  Formula pass =
      folded(over(partialSumBytes(merge), FITTED(kernel, mergeBytesPerClock)));
  Formula blocks = times(times(waves->tail, waves->parts), clusterOf(kernel));
  Formula parts = times(cdiv(blocks, multiprocessors(kernel)),
                        plus(over(work->clocks, waves->parts), pass));
  return plus(plus(parts, work->epilogue), FITTED(kernel, mergeLatency));
}

static Formula waveClocks(Arena *arena, MlirOperation kernel, const Work *work,
                          const Waves *waves) {
  Formula sms = multiprocessors(kernel);
  Formula program = plus(work->clocks, work->epilogue);
  if (waves->tail)
    return plus(times(over(waves->blocks, sms), program),
                tailClocks(arena, kernel, work, waves));
  Formula rounds = cdiv(waves->blocks, sms);
  // With ping-pong, every epilogue but the last is hidden behind MMAs.
  return pingPongGroups(kernel) > 1
             ? plus(times(rounds, work->clocks), work->epilogue)
             : times(rounds, program);
}

static Formula launchClocks(MlirOperation kernel, const Waves *waves) {
  Formula clocks =
      waves->tail ? FITTED(kernel, scratchOverhead) : launchNumber(kernel, 0);
  if (hasAttr(kernel, AttrSplitK))
    clocks = plus(clocks, FITTED(kernel, splitOverhead));
  else if (clusterOf(kernel) > 1)
    clocks = plus(clocks, FITTED(kernel, multicastOverhead));
  return folded(clocks);
}

void setCost(Arena *arena, MlirOperation kernel, const Work *work,
             const Waves *waves) {
  if (!work->clocks)
    return;
  Formula blocks = waves->blocks;
  Formula span =
      addLet(kernel, "$waves", waveClocks(arena, kernel, work, waves));
  span = plus(plus(span, driftClocks(kernel, work, blocks, span)), work->start);
  Formula bytes =
      addTerm(work->bytes, times(gridPrograms(kernel), work->written));
  const struct {
    const char *name;
    Formula clocks;
  } bottlenecks[] = {
      {"$span", span},
      {"$power", over(times(blocks, work->energy), multiprocessors(kernel))},
      {"$l2", over(times(blocks, over(work->unshared, 100)),
                   FITTED(kernel, unsharedBytesPerClock))},
      {"$memory", over(bytes, FITTED(kernel, streamBytesPerClock))},
  };
  Formula slowest = NULL, all = NULL;
  for (intptr_t i = 0; i < COUNT_OF(bottlenecks); i++) {
    if (!bottlenecks[i].clocks)
      continue;
    Formula clocks = addLet(kernel, bottlenecks[i].name, bottlenecks[i].clocks);
    slowest = slowest ? larger(slowest, clocks) : clocks;
    all = addTerm(all, clocks);
  }
  Formula weighed = plus(times(slowest, FITTED(kernel, slowestPercent)),
                         times(all, FITTED(kernel, everyPercent)));
  setFormulaAttr(kernel, AttrCost,
                 plus(over(weighed, 100), launchClocks(kernel, waves)));
}
