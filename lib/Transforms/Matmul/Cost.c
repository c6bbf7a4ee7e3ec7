// Cost.c: a model of one program that pipelines the operands of its MMAs.
//
// Each step of a loop waits for the tensor cores, shared memory, the path from
// L2, TMA's requests, or the latency that its ring cannot hide. Waves.c adds up
// a whole call.
//
// The constants are the target's. bench/costs fits those of MatmulCosts.

#include "Cost.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Dialect/Trace.h"
#include "tilec/Hardware/Residency.h"
#include "tilec/Support/Bits.h"

enum { UnknownTrips = 16, SpillFactor = 8, SlowCopyShare = 6 };
enum { UsualRows = 128 }; // Of the tiles that stepEnergy is for.
// A longer formula would be no truer, and the runtime evaluates it each call.
enum { MaxPipelines = 4, MaxAccesses = 8 };

static const Costs *costsOf(MlirOperation op) { return targetOf(op)->costs; }

Formula fittedConstant(MlirOperation op, const char *variable, int value) {
  Formula number = launchNumber(op, value);
  return switchValue(op, "fit", 0) ? addLet(kernelOf(op), variable, number)
                                   : number;
}

Formula folded(Formula formula) {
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
  int64_t mathClocks, sharedBytes, accumulatorRegisters;
} Load;

static void addMma(Load *load, MlirOperation mma) {
  const Costs *costs = costsOf(mma);
  const int64_t rates[] = {[UnitFma] = costs->fmaRate,
                           [UnitMmaSync] = costs->mmaSyncRate,
                           [UnitWgmma] = costs->wgmmaRate};
  Matmul matmul = liveMatmul(mma);
  Plan plan = planOf(mma);
  // Warpgroups run one code, so each takes as many columns as the first.
  if (plan.unit == UnitWgmma)
    matmul.n = minInt(matmul.n * plan.warps[1], matmulOf(mma).n);
  if (plan.unit == UnitMmaSync) // It gains nothing by a tile's padding.
    matmul.n = matmulOf(mma).n;
  int64_t depth = matmul.k * elementBytes(matmul.element);
  int64_t clocks = matmul.m * matmul.n * depth / rates[plan.unit];
  // A thread with fewer than 8x8 sums waits for its operands: a third longer
  // with half as many.
  enum { EnoughSums = 64 };
  int64_t sums = maxInt(matmul.m * matmul.n / (warpsOf(mma) * WarpSize), 1);
  if (plan.unit == UnitFma && sums < EnoughSums)
    clocks += clocks * (EnoughSums - sums) / (3 * sums);
  load->mathClocks += clocks;
  // A warpgroup reads the right operand again for every 64 rows.
  int64_t rightReads = plan.unit == UnitWgmma ? matmul.m / 64 : plan.warps[0];
  load->sharedBytes += depth * matmul.n * rightReads;
  if (isShared(typeOf(operandOf(mma, 0))))
    load->sharedBytes += depth * matmul.m * plan.warps[1];
  int64_t accumulatorBytes =
      matmul.m * matmul.n * elementBytes(typeOf(resultOf(mma)));
  load->accumulatorRegisters +=
      plan.unit == UnitMmaSync
          ? accumulatorWords(mma)
          : accumulatorBytes / (4 * warpsOf(mma) * WarpSize);
}

// Of the access's tile: the length that matters in this call.
static Formula liveLength(MlirOperation op, int axis) {
  return getIntAttr(op, AttrNarrowed, -1) == axis
             ? getFormulaAttr(kernelOf(op), AttrWidth)
             : launchNumber(op, liveShape(op).dim[axis]);
}

// What MMAs that take so many clocks at their widest take in this call.
static Formula atWidth(Ops mmas, MlirOperation loop, int64_t clocks) {
  Formula width = getFormulaAttr(kernelOf(loop), AttrWidth);
  return width && mmas.count
             ? over(times(width, clocks), liveMatmul(mmas.at[0]).n)
             : launchNumber(loop, clocks);
}

// The view that --tile-choose-width has cut the access's from, or else its own.
static MlirValue wholeView(MlirOperation op) {
  MlirValue memory = operandOf(op, 0);
  return hasAttr(op, AttrNarrowed) ? rootMemory(memory) : memory;
}

// A copy fetches whole panels. It may skip the rows past the edge of a short
// view, and those cost nothing.
static Formula bytesMoved(MlirOperation op) {
  Access access = accessOf(op);
  MlirType buffer = typeOf(access.buffer);
  Shape shape = liveShape(op);
  Formula bytes = launchNumber(op, elementBytes(access.type));
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t unit = isTmaCopy(op) && axis == sharedAlong(buffer)
                       ? sharedSwizzle(buffer) / elementBytes(access.type)
                       : 1;
    Formula length = liveLength(op, axis);
    for (int i = 0; i < access.rank && isViewParameter(access.memory); i++)
      if (access.step[i] == axis && isRagged(op, axis))
        length = smaller(length, sizeFormula(access.memory, i));
    bytes = times(bytes,
                  unit > 1 ? folded(times(cdiv(length, unit), unit)) : length);
  }
  return bytes;
}

Formula addTerm(Formula sum, Formula term) {
  return sum && term ? plus(sum, term) : sum ? sum : term;
}

Formula rowStarts(MlirOperation op) {
  Access access = accessOf(op);
  MlirValue memory = wholeView(op);
  Formula stride = NULL;
  if (access.rank > 1 && isViewParameter(memory))
    stride = strideFormula(memory, access.rank - 2);
  else if (access.rank > 1 && definingKind(memory) == OpMakeView)
    stride =
        estimate(madeViewOf(definingOp(memory)).stride[access.rank - 2], 0);
  if (!stride || !hasArgumentAttr(rootMemory(memory), AttrName))
    return NULL;
  int along = (int)access.step[access.rank - 1];
  if (hasAttr(op, AttrNarrowed) && getIntAttr(op, AttrNarrowed, 0) == along)
    stride = bitOr(stride, liveLength(op, along));
  return nameValue(kernelOf(op),
                   bitOr(addressFormula(rootMemory(memory)),
                         times(stride, elementBytes(access.type))));
}

static Formula byRowStart(MlirOperation op, Formula onLine, Formula onSector,
                          Formula offSector) {
  Formula starts = rowStarts(op);
  return starts ? ifElse(modulo(starts, SectorBytes), offSector,
                         ifElse(modulo(starts, LineBytes), onSector, onLine))
                : onLine;
}

// TMA asks L2 for a row of a box at a time. One that starts off its line takes
// two requests, and one that starts off its sector takes longer still.
static Formula clocksForHundredRows(MlirOperation copy) {
  Access access = accessOf(copy);
  MlirType buffer = typeOf(access.buffer);
  // Tiles lie side by side, so their width may take most of them off the lines.
  int64_t width =
      liveShape(copy).dim[sharedAlong(buffer)] * elementBytes(access.type);
  bool isOff =
      width > LineBytes && width % LineBytes && !hasAttr(copy, AttrNarrowed);
  Formula clocks = byRowStart(
      copy, isOff ? FITTED(copy, offLineRows) : FITTED(copy, onLineRows),
      FITTED(copy, offLineRows), FITTED(copy, offSectorRows));
  // A row of half a line takes more than half as long.
  return sharedSwizzle(buffer) < LineBytes
             ? over(times(clocks, FITTED(copy, narrowPercent)), 100)
             : clocks;
}

// Whether the threads copy for mma.sync. Waves.c then counts how blocks that
// share a multiprocessor hide each other's waits.
static bool isPackedByHardware(const Pipeline *pipeline) {
  return !pipeline->isTma &&
         !hasFeature(targetOf(pipeline->loop), FeatureWgmma);
}

// Other blocks that are not persistent share a multiprocessor if they fit, and
// wait together.
static Formula sharedWait(const Pipeline *pipeline, Formula clocks) {
  MlirOperation kernel = kernelOf(pipeline->loop);
  int64_t neighbours = targetOf(kernel)->limits.sharedBytes /
                       (pipeline->stages * pipeline->stageBytes);
  if (pipeline->isTma || isPackedByHardware(pipeline) || neighbours < 2)
    return clocks;
  Formula blocks = cdiv(programsInAll(kernel), multiprocessors(kernel));
  return over(clocks, smaller(blocks, neighbours));
}

// What a step waits for its copies, if nothing else holds it up.
static Formula stepLatency(const Pipeline *pipeline) {
  // With mbarriers, the MMAs of two steps hold slots.
  int64_t inFlight = pipeline->stages - (pipeline->isTma ? 2 : 1);
  Formula twice = times(2, FITTED(pipeline->loop, copyLatency));
  return sharedWait(pipeline, folded(over(twice, maxInt(2 * inFlight, 1))));
}

// The warps that issue mma.sync also move its operands, and little of that
// overlaps.
static Formula issueClocks(MlirOperation loop, Formula bytes) {
  return hasFeature(targetOf(loop), FeatureWgmma)
             ? NULL
             : over(bytes, FITTED(loop, issueBytesPerClock));
}

// Between two steps of mma.sync. Only other warps can fill it.
static Formula gapClocks(MlirOperation loop) {
  return hasFeature(targetOf(loop), FeatureWgmma)
             ? NULL
             : folded(over(FITTED(loop, stepGap),
                           ceilDiv(warpsOf(loop), GroupWarps)));
}

// How many blocks with this loop a multiprocessor has room for.
static int residentBlocks(const Pipeline *pipeline, int64_t accumulators) {
  enum { OtherRegisters = 64, MostRegisters = 255 };
  int64_t registers = OtherRegisters + accumulators * 7 / 5; // And operands.
  return residencyOf(targetOf(pipeline->loop),
                     warpsOf(pipeline->loop) * WarpSize,
                     (int)minInt(registers, MostRegisters),
                     pipeline->stages * pipeline->stageBytes)
      .blocks;
}

static int64_t elementsHeld(MlirValue value) {
  if (!isTile(typeOf(value)))
    return 1;
  Layout layout = valueLayout(value);
  return registerCount(&layout);
}

// What a step spends on scaling its MMAs' results, or converting their
// operands. A warp does that in turn with starting them, so little of it is
// hidden, unless by another block. Null for none.
static Formula threadClocks(Arena *arena, MlirOperation loop, Ops mmas) {
  // For each element that a thread holds, and for a trip through a buffer.
  enum { ToScale = 4, ToConvert = 10, ToShare = 300, ToWait = 250 };
  int64_t clocks = 0, converted = 0;
  FOR_EACH (mma, mmas) {
    MlirValue left = operandOf(*mma, 0);
    if (scaleOf(*mma).ptr)
      clocks += ToScale * wordsHeld(typeOf(resultOf(*mma)));
    if (isTile(typeOf(left)) && isDefinedWithin(left, loop) &&
        definingKind(left) != OpReadShared)
      converted += ToConvert * elementsHeld(left);
  }
  Ops writes = nestedOpsOfKind(arena, loop, OpWriteShared);
  FOR_EACH (write, writes)
    converted += ToShare + ToConvert * elementsHeld(operandOf(*write, 0));
  clocks += onlyAccumulates(arena, loop) * converted;
  MlirOperation kernel = kernelOf(loop);
  // With no other warpgroup, each wait for an MMA or a slot shows too.
  if (clocks && warpsOf(kernel) * plannedOccupancy(kernel) <= GroupWarps)
    clocks += ToWait;
  if (!clocks || plannedOccupancy(kernel) == 1)
    return clocks ? launchNumber(loop, clocks) : NULL;
  return ifElse(above(programsInAll(kernel), multiprocessors(kernel)),
                clocks * 3 / 4, clocks);
}

// Memory serves long runs best. A loop that steps along its rows asks for a
// short run of each at a time. wgmma's constants were fitted without this.
static Formula withShortRuns(const Pipeline *pipeline, MlirOperation copy,
                             Formula bytes) {
  Access access = accessOf(copy);
  int64_t along = access.step[access.rank - 1];
  if (hasFeature(targetOf(copy), FeatureWgmma) || along < 0 ||
      !isDefinedWithin(access.index[access.rank - 1], pipeline->loop))
    return bytes;
  int64_t run = liveShape(copy).dim[along] * elementBytes(access.type);
  return times(over(bytes, run), plus(run, FITTED(copy, wholeLineBytes)));
}

// An operand that several programs read must reach both halves of L2. Waves.c
// prices that for multicast, and this is what it adds to the bytes otherwise.
static Formula rereadBytes(MlirOperation copy, Formula ofProgram,
                           Formula whole) {
  Formula isReread =
      above(programsInAll(copy),
            cdiv(times(whole, 3), larger(times(ofProgram, 2), 1)));
  Formula share = folded(over(FITTED(copy, rereadBytesPerClock),
                              FITTED(copy, streamBytesPerClock)));
  return ifElse(isReread, over(whole, share), 0);
}

static void addPipeline(Arena *arena, Work *work, const Pipeline *pipeline) {
  MlirOperation loop = pipeline->loop;
  const Target *target = targetOf(loop);
  const Costs *costs = target->costs;
  Load load = {0, pipeline->stageBytes / 2};
  work->worksBetweenMmas |= !onlyAccumulates(arena, loop);
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas)
    addMma(&load, *mma);
  int64_t clocks =
      maxInt(load.mathClocks, load.sharedBytes / costs->sharedBytesPerClock);
  if (load.accumulatorRegisters > target->limits.accumulatorRegisters)
    clocks *= SpillFactor;

  Formula bytes = NULL, steps = repeatsOf(pipeline->copies.at[0]);
  steps = nameValue(kernelOf(loop), steps);
  int64_t liveBytes = 0;
  FOR_EACH (copy, pipeline->copies) {
    Access access = accessOf(*copy);
    // A row shorter than a cache line wastes the rest of it, unless that is for
    // the next program, which fetches it at the same time.
    bool isNarrow = sharedSwizzle(typeOf(access.buffer)) < LineBytes &&
                    isDefinedWithin(access.index[access.rank - 1], loop);
    work->sharesLines |=
        sharedSwizzle(typeOf(access.buffer)) < LineBytes && !isNarrow;
    Formula moved = bytesMoved(*copy);
    bytes = addTerm(bytes, folded(isNarrow ? over(times(moved, 5), 4) : moved));
    Formula *requests =
        &work->requests[getIntAttr(*copy, AttrMulticast, Unshared)];
    if (isTmaCopy(*copy))
      *requests =
          addTerm(*requests,
                  over(times(times(steps, moved), clocksForHundredRows(*copy)),
                       100 * LineBytes));
    int64_t live = elementCount(liveShape(*copy)) * elementBytes(access.type);
    live = isNarrow ? live * 5 / 4 : live;
    liveBytes += live;
    if (!isViewParameter(access.memory))
      continue;
    Formula whole = times(elementsOf(access.memory), elementBytes(access.type));
    work->bytes = addTerm(work->bytes, withShortRuns(pipeline, *copy, whole));
    if (isPackedByHardware(pipeline))
      work->bytes =
          plus(work->bytes, rereadBytes(*copy, times(steps, moved), whole));
    if (hasAttr(*copy, AttrMulticast)) {
      Formula *shared = &work->sharedBytes[getIntAttr(*copy, AttrMulticast, 0)];
      *shared = addTerm(*shared, whole);
    }
  }
  work->traffic = maxInt(work->traffic,
                         ceilDiv(100 * liveBytes, maxInt(load.mathClocks, 1) *
                                                      costs->l2BytesPerClock));
  if (!work->clocks)
    work->start = pipeline->stageBytes / costs->l2BytesPerClock;
  Formula busy =
      addTerm(atWidth(mmas, loop, clocks), threadClocks(arena, loop, mmas));
  busy = addTerm(busy, issueClocks(loop, bytes));
  Formula waiting =
      larger(addTerm(busy, gapClocks(loop)), stepLatency(pipeline));
  if (isPackedByHardware(pipeline)) {
    // With two stages, no later copy is in flight to make up for a slow one.
    if (pipeline->stages == 2)
      waiting =
          plus(waiting, folded(over(FITTED(loop, copyLatency), SlowCopyShare)));
    work->residents =
        (int)maxInt(residentBlocks(pipeline, load.accumulatorRegisters), 1);
    work->clocks = addTerm(work->clocks, times(steps, busy));
  } else {
    waiting = larger(folded(larger(waiting, FITTED(loop, leastStep))),
                     over(bytes, FITTED(loop, copyBytesPerClock)));
    work->clocks = addTerm(work->clocks, times(steps, waiting));
  }
  work->alone = addTerm(work->alone, times(steps, waiting));
  work->steps = addTerm(work->steps, steps);
  // However narrow a wgmma is, it reads all of its left operand.
  Formula fixed = FITTED(loop, stepEnergy);
  if (mmas.count && planOf(mmas.at[0]).unit == UnitWgmma)
    fixed = times(fixed, ceilDiv(liveMatmul(mmas.at[0]).m, UsualRows));
  Formula energy = folded(plus(over(times(atWidth(mmas, loop, load.mathClocks),
                                          FITTED(loop, mathEnergyPercent)),
                                    100),
                               fixed));
  work->energy = addTerm(work->energy, times(steps, energy));
}

// Memory takes long rows best. One that starts off its line also leaves partial
// lines at both ends.
static Formula bytesWritten(MlirOperation op) {
  Access access = accessOf(op);
  Shape shape = liveShape(op);
  if (shape.rank != 2)
    return launchNumber(op, elementCount(shape) * elementBytes(access.type));
  int along = access.step[access.rank - 1] != 0;
  Formula waste =
      byRowStart(op, FITTED(op, wholeLineBytes), FITTED(op, partialLineBytes),
                 FITTED(op, partialSectorBytes));
  Formula row = folded(times(liveLength(op, along), elementBytes(access.type)));
  MlirType box = hasAttr(op, AttrTma) ? planStaging(op).box : (MlirType){0};
  // Boxes that warps fill together leave too far apart for L2 to join them.
  if (box.ptr && planStaging(op).warps > 1)
    waste = times(waste, folded(cdiv(row, sharedSwizzle(box))));
  if (box.ptr && sharedSwizzle(box) < LineBytes)
    waste = plus(waste, over(times(row, FITTED(op, narrowStorePercent)), 100));
  return times(plus(row, waste), liveLength(op, 1 - along));
}

// What all the programs write to memory: tiles end at the edges of a view.
static Formula bytesOut(MlirOperation op, Formula written) {
  Formula elements = launchNumber(op, 1);
  for (int axis = 0; axis < liveShape(op).rank; axis++)
    elements = folded(times(elements, liveLength(op, axis)));
  return isViewParameter(wholeView(op))
             ? times(smaller(programsInAll(op),
                             cdiv(elementsOf(wholeView(op)), elements)),
                     written)
             : times(programsInAll(op), written);
}

// A block of a split-K cluster sends all but its own share of the accumulators.
// Some of its warps then add up a part from each of the other blocks.
static Formula exchangeClocks(MlirOperation reduce) {
  enum { FoldBytes = 1024 };
  Formula ways = getFormulaAttr(kernelOf(reduce), AttrSplitK);
  int64_t bytes = partialSumBytes(reduce);
  Formula send = over(over(bytes, FITTED(reduce, clusterBytesPerClock)), ways);
  Formula fold = over(
      times(FITTED(reduce, foldOverhead), bytes / warpsOf(reduce)), FoldBytes);
  return times(minus(ways, 1), plus(send, folded(fold)));
}

static void addEpilogue(Arena *arena, Work *work, MlirOperation kernel) {
  Formula written = launchNumber(kernel, 0);
  work->epilogue = FITTED(kernel, programOverhead);
  if (hasAttr(kernel, AttrSplitTail))
    work->epilogue = plus(work->epilogue, FITTED(kernel, tailOverhead));
  Ops ops = nestedOps(arena, kernel);
  int writes = 0;
  FOR_EACH (op, ops) {
    if (isWrite(opKind(*op)) && writes++ < MaxAccesses) {
      Formula bytes = nameValue(kernel, bytesWritten(*op));
      written = plus(written, bytes);
      work->bytes = addTerm(work->bytes, bytesOut(*op, bytes));
    }
    if (opKind(*op) == OpSplitKReduce)
      work->epilogue = plus(work->epilogue, exchangeClocks(*op));
  }
  work->epilogue =
      plus(work->epilogue, over(written, FITTED(kernel, storeBytesPerClock)));
}

Work measureWork(Pass *pass, MlirOperation kernel) {
  Work work = {.bytes = launchNumber(kernel, 0)};
  if (hasAttr(kernel, AttrFallback))
    return work;
  Pipelines pipelines = pipelinedLoops(pass->arena, kernel);
  for (intptr_t i = 0; i < minInt(pipelines.count, MaxPipelines); i++) {
    pipelines.at[i].copies.count =
        minInt(pipelines.at[i].copies.count, MaxAccesses);
    addPipeline(pass->arena, &work, &pipelines.at[i]);
  }
  if (!work.clocks)
    return work;
  addEpilogue(pass->arena, &work, kernel);
  work.clocks = addLet(kernel, "$clocks", work.clocks);
  work.alone = work.residents ? addLet(kernel, "$alone", work.alone) : NULL;
  work.epilogue = addLet(kernel, "$epilogue", work.epilogue);
  for (int i = 0; i < SharerKinds; i++)
    if (work.requests[i])
      work.requests[i] = nameValue(kernel, work.requests[i]);
  return work;
}
