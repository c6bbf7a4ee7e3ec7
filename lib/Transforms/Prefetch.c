// Prefetch.c: keep memory busy while a loop computes.
//
//   for i:                       %first = tile.load x[0]
//     %x = tile.load x[i]   ->   for i, %x = %first:
//     use %x                       %next = tile.load x[i + 1]
//                                  use %x
//
// A load whose address follows from the counter runs an iteration early, if no
// store in the loop may write what it reads and registers allow. Otherwise a
// large block prefetches it into L2, which needs neither condition. Nothing is
// read for an iteration that will not run. Where the launch can tell that the
// loop is short, it picks a variant without any of this.
//
// With few programs and small tiles, one iteration's loads are too few to cover
// the latency. Another variant unrolls such a loop first, and so has the loads
// of many iterations in flight. In a loop of MMAs or copies, whatever could not
// join the pipeline runs early if it takes only a few registers.

#include "LoadAhead.h"
#include "Slice.h"
#include "Tiles.h"
#include "Unroll.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/HostValues.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

enum {

  MostRegisters = 168, // Beyond this, occupancy is too low to hide latency.
  SpareRegisters = 24, // For addresses and scalars.
  MostEarlyWords = 32,
  FewBlocks = 3, // On a multiprocessor.
  ShortestLoop = 3,
  FewWords = 4,
  MostIndexWords = 8,
  LeastFactor = 4,
  UnrolledWords = 16,
  UnrolledOps = 512,
  // What a multiprocessor must have in flight to read at full speed.
  BytesInFlight = 16 << 10,
};

// An address that depends on another load would stall the iteration that
// prefetches it.
static bool isKnownAhead(Arena *arena, MlirOperation scope,
                         MlirOperation load) {
  Slice slice = {arena, scope, true, {arena}};
  if (!addAddressToSlice(&slice, load))
    return false;
  Ops ops = opsOfSlice(&slice, blockOf(scope, 0));
  FOR_EACH (op, ops)
    if (opKind(*op) == OpLoad || opKind(*op) == OpConvertLayout ||
        mlirOperationGetNumRegions(*op))
      return false;
  return true;
}

static int64_t wordsOf(MlirValue value) {
  return isTile(typeOf(value)) ? wordsHeld(typeOf(value)) : 1;
}

// What the loop carries, what it loads, and its widest tile of floats.
static int64_t estimateRegisters(Arena *arena, MlirOperation loop) {
  int64_t words = SpareRegisters, widest = 0;
  Values carried = resultsOf(arena, loop);
  FOR_EACH (value, carried)
    words += hasUses(*value) ? wordsOf(*value) : 0;
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpLoad)
      words += wordsOf(resultOf(op));
    else if (mlirOperationGetNumResults(op) && isFloat(typeOf(resultOf(op))))
      widest = maxInt(widest, wordsOf(resultOf(op)));
  // Codes are unpacked as they are used.
  if (findUnpacking(arena, loop).load.ptr)
    widest = minInt(widest, MostEarlyWords);
  return words + widest;
}

// Replaces the load by one that reads nothing unless the scalar is true.
static MlirOperation maskLoad(MlirOperation load, MlirValue condition) {
  Builder b = builderBefore(load);
  Access access = accessOf(load);
  if (isTile(access.type))
    condition =
        buildValue(&b, OpSplat, withElement(access.type, typeOf(condition)),
                   VALUES(condition));
  access.mask = buildBoth(&b, access.mask, condition);
  MlirValue masked = buildLoad(&b, &access);
  copyAccessHints(load, definingOp(masked));
  replaceOp(load, masked);
  return definingOp(masked);
}

// Copies of the loads, for the iteration `ahead` steps after that at `counter`.
static Ops buildAhead(Arena *arena, Builder *b, MlirOperation loop, Ops loads,
                      MlirValue counter, int64_t ahead) {
  MlirValue upper = operandOf(loop, 1);
  MlirValue distance = buildBinaryInt(b, OpMulI, operandOf(loop, 2), ahead);
  // Compares with what is left, since adding first could overflow.
  MlirValue exists =
      buildBoth(b, buildCompare(b, CmpSlt, counter, upper),
                buildCompare(b, CmpUlt, distance,
                             buildBinary(b, OpSubI, upper, counter)));
  Slice slice = {arena, loop, true, {arena}};
  FOR_EACH (load, loads)
    addAddressToSlice(&slice, *load);
  Map map = buildSliceAt(b, &slice, buildBinary(b, OpAddI, counter, distance));
  Ops ops = opsOfSlice(&slice, blockOf(loop, 0));
  FOR_EACH (op, ops)
    avoidZeroDivisor(definingOp(mappedValue(&map, resultOf(*op))));

  Ops copies = {0};
  FOR_EACH (load, loads)
    VEC_PUSH(arena, copies, maskLoad(buildClone(b, *load, &map), exists));
  return copies;
}

static void turnIntoPrefetch(MlirOperation load) {
  Builder b = builderBefore(load);
  Access access = accessOf(load);
  copyAccessHints(load, buildPrefetchOp(&b, &access));
  mlirOperationDestroy(load);
}

static void askL2(Arena *arena, MlirOperation loop, Ops loads) {
  Builder b = builderAfter(loads.at[loads.count - 1]);
  Ops copies =
      buildAhead(arena, &b, loop, loads, mlirBlockGetArgument(b.block, 0), 1);
  FOR_EACH (copy, copies)
    turnIntoPrefetch(*copy);
  FOR_EACH (load, loads)
    remark(*load, "it is prefetched into L2 an iteration ahead");
}

// In unrolled code that updates memory in place, each load waits for the store
// before it. So all that they read is prefetched into L2 at the start.
static void askForUpdates(Arena *arena, MlirOperation kernel) {
  enum { MostAsked = 16 };
  MlirBlock body = blockOf(kernel, 0);
  Map isWritten = {arena}, isReread = {arena};
  Ops loads = {0};
  FOR_EACH_OP (op, body) {
    if (isControlFlow(opKind(op)) || opKind(op) == OpBarrier)
      return;
    if (opKind(op) == OpStore)
      mapValue(&isWritten, operandOf(op, 0), operandOf(op, 0));
    if (opKind(op) != OpLoad || !isTile(typeOf(resultOf(op))))
      continue;
    VEC_PUSH(arena, loads, op);
    if (mapGet(&isWritten, operandOf(op, 0).ptr))
      mapValue(&isReread, operandOf(op, 0), operandOf(op, 0));
  }
  if (loads.count > MostAsked)
    return;
  FOR_EACH (load, loads) {
    if (!mapGet(&isReread, operandOf(*load, 0).ptr) ||
        !isKnownAhead(arena, kernel, *load))
      continue;
    Slice slice = {arena, kernel, true, {arena}};
    addAddressToSlice(&slice, *load);
    Builder b = builderAtStart(body, mlirOperationGetLocation(*load));
    Map map = {arena};
    FOR_EACH_OP (op, body)
      if (isInSlice(&slice, op))
        buildClone(&b, op, &map);
    turnIntoPrefetch(buildClone(&b, *load, &map));
    remark(*load, "it is prefetched into L2 at the start");
  }
}

// Remakes the loop so that it carries what the loads give.
static void loadEarly(Arena *arena, MlirOperation loop, Ops loads) {
  Builder b = builderBefore(loop);
  MlirBlock body = blockOf(loop, 0);
  MlirOperation yield = mlirBlockGetTerminator(body);
  Values initial = operandsOf(arena, loop);
  Ops firsts = buildAhead(arena, &b, loop, loads, operandOf(loop, 0), 0);
  Builder top = builderAtStart(body, b.location);
  Ops nexts =
      buildAhead(arena, &top, loop, loads, mlirBlockGetArgument(body, 0), 1);
  assert(firsts.at && nexts.at && "there is a copy of each load");
  for (intptr_t i = 0; i < loads.count; i++) {
    VEC_PUSH(arena, initial, resultOf(firsts.at[i]));
    remark(nexts.at[i], "it runs an iteration early");
    replaceOp(
        loads.at[i],
        mlirBlockAddArgument(body, typeOf(resultOf(loads.at[i])), b.location));
  }
  // Only now, since the loop may have yielded one of the loads.
  Values next = operandsOf(arena, yield);
  FOR_EACH (load, nexts)
    VEC_PUSH(arena, next, resultOf(*load));
  top = builderBefore(yield);
  buildEffect(&top, OpYield, next);
  mlirOperationDestroy(yield);

  MlirOperation remade =
      buildFor(&b, initial.at[0], initial.at[1], initial.at[2],
               sliceValues(initial, 3, initial.count - 3));
  copyAttrs(loop, remade);
  mlirRegionTakeBody(mlirOperationGetRegion(remade, 0),
                     mlirOperationGetRegion(loop, 0));
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++)
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(loop, i),
                                  mlirOperationGetResult(remade, i));
  mlirOperationDestroy(loop);
}

static bool isShort(MlirOperation loop) {
  int64_t trips = constantTrips(loop);
  return trips >= 0 && trips < ShortestLoop;
}

static bool isPlainLoop(Arena *arena, MlirOperation loop) {
  Ops ops = nestedOps(arena, loop);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (hasTrait(kind, TraitLoops) || kind == OpBarrier || acquires(*op))
      return false;
  }
  return !hasAttr(loop, "unsignedCmp") && !hasAttr(loop, AttrPrograms) &&
         !isShort(loop);
}

typedef struct {
  MlirOperation loop;
  Ops early, asked;
} Prefetches;

// Elements that are loaded one by one take a register each until they are
// packed.
static bool isCompact(MlirOperation load) {
  MlirValue tile = resultOf(load);
  return wordsOf(tile) <= FewWords ||
         vectorInUse(load).length * elementBytes(typeOf(tile)) >= 4;
}

// The copies of a software pipeline start in a branch, where they would wait
// for any indices that they need. This lifts those loads into the loop's body.
static void liftIndices(Arena *arena, MlirOperation branch) {
  int64_t room = MostIndexWords;
  FOR_EACH_OP (op, blockOf(branch, 0)) {
    if (opKind(op) != OpLoad || wordsOf(resultOf(op)) > room ||
        !isKnownAhead(arena, branch, op))
      continue;
    room -= wordsOf(resultOf(op));
    Slice slice = {arena, branch, true, {arena}};
    addAddressToSlice(&slice, op);
    Ops ops = opsOfSlice(&slice, blockOf(branch, 0));
    FOR_EACH (needed, ops) {
      mlirOperationMoveBefore(*needed, branch);
      avoidZeroDivisor(*needed);
    }
    mlirOperationMoveBefore(op, branch);
    maskLoad(op, operandOf(branch, 0));
  }
}

static bool fillsRing(MlirOperation op) {
  if (opKind(op) != OpIf)
    return false;
  FOR_EACH_OP (inner, blockOf(op, 0))
    if (opKind(inner) == OpRingAcquire)
      return true;
  return false;
}

// Whether the index is the loop's counter plus what the loop does not change.
static bool followsCounter(MlirValue index, MlirOperation loop) {
  MlirOperation op = definingOp(index);
  OpKind kind = opKind(op);
  if (kind != OpAddI && kind != OpSubI && !hasTrait(kind, TraitResizes))
    return sameValue(index, mlirBlockGetArgument(blockOf(loop, 0), 0));
  MlirValue first = operandOf(op, 0),
            last = operandOf(op, mlirOperationGetNumOperands(op) - 1);
  if (!isDefinedWithin(first, loop))
    return followsCounter(last, loop);
  return (sameValue(first, last) || !isDefinedWithin(last, loop)) &&
         followsCounter(first, loop);
}

// A window that slides, as a filter's does, mostly reads what it has just read.
static bool overlapsItsLast(MlirOperation load, MlirOperation loop) {
  Access access = accessOf(load);
  int64_t step;
  if (!isBlockAccess(&access) || isDefinedWithin(access.memory, loop) ||
      !constantInt(operandOf(loop, 2), &step))
    return false;
  for (int i = 0; i < access.rank; i++)
    if (isDefinedWithin(access.index[i], loop) &&
        (access.step[i] < 0 || !followsCounter(access.index[i], loop) ||
         step >= shapeOf(access.type).dim[access.step[i]] / 2))
      return false;
  return true;
}

static Prefetches planPrefetches(Arena *arena, MlirOperation loop) {
  int64_t limit = targetOf(loop)->limits.registers / (warpsOf(loop) * WarpSize);
  int64_t needed = estimateRegisters(arena, loop);
  int64_t room = minInt(minInt(limit, MostRegisters) - needed, MostEarlyWords);
  // Where other blocks keep memory busy, a prefetch into L2 only adds traffic.
  bool isAlone = needed * FewBlocks > limit;
  Prefetches plan = {loop};
  if (nestedOpsOfKind(arena, loop, OpMma).count ||
      nestedOpsOfKind(arena, loop, OpCopy).count) {
    room = FewWords;
    FOR_EACH_OP (op, blockOf(loop, 0))
      room += fillsRing(op) * MostIndexWords;
    isAlone = false;
  }
  FOR_EACH_OP (op, blockOf(loop, 0)) {
    if (opKind(op) != OpLoad || !isKnownAhead(arena, loop, op) ||
        !isCompact(op) || !movesWithLoop(op, loop))
      continue;
    if (wordsOf(resultOf(op)) <= room &&
        !earlyReadObstacle(arena, operandOf(op, 0), loop)) {
      room -= wordsOf(resultOf(op));
      VEC_PUSH(arena, plan.early, op);
    } else if (isAlone && isTile(typeOf(resultOf(op))) &&
               !overlapsItsLast(op, loop)) {
      VEC_PUSH(arena, plan.asked, op);
    }
  }
  return plan;
}

typedef VEC(Prefetches) Plans;

static Plans planLoops(Arena *arena, MlirOperation kernel) {
  Plans plans = {0};
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  FOR_EACH (loop, loops) {
    if (!isPlainLoop(arena, *loop))
      continue;
    Prefetches plan = planPrefetches(arena, *loop);
    if (plan.early.count || plan.asked.count)
      VEC_PUSH(arena, plans, plan);
  }
  return plans;
}

static bool hasHostBounds(MlirOperation loop) {
  int64_t upper;
  return !constantInt(operandOf(loop, 1), &upper) &&
         isHostValue(operandOf(loop, 0)) && isHostValue(operandOf(loop, 1)) &&
         isHostValue(operandOf(loop, 2));
}

static void requireTrips(Arena *arena, MlirOperation kernel, MlirOperation loop,
                         int64_t trips) {
  Map names = {arena};
  Formula bounds[3];
  for (int i = 0; i < 3; i++)
    bounds[i] = hostFormula(&names, kernel, operandOf(loop, i));
  addGuard(kernel,
           above(minus(bounds[1], bounds[0]), times(trips - 1, bounds[2])));
}

// Builds a loop that does `factor` iterations at a time, and leaves to the
// original those that remain.
static MlirOperation unroll(Arena *arena, MlirOperation loop, int64_t factor) {
  Builder b = builderBefore(loop);
  Values operands = operandsOf(arena, loop);
  MlirValue lower = operands.at[0], step = operands.at[2];
  MlirValue trips = buildTripCount(&b, loop);
  MlirValue whole = buildBinaryInt(&b, OpAndI, trips, -factor);
  // One step past the last iteration may overflow.
  MlirValue end = buildSelect(
      &b, buildCompare(&b, CmpEq, whole, trips), operands.at[1],
      buildBinary(&b, OpAddI, lower, buildBinary(&b, OpMulI, whole, step)));
  MlirOperation unrolled =
      buildFor(&b, lower, end, buildBinaryInt(&b, OpMulI, step, factor),
               sliceValues(operands, 3, operands.count - 3));

  b = builderAtEnd(blockOf(unrolled, 0), b.location);
  Values carried = argumentsOf(arena, b.block);
  MlirValue first = carried.at[0];
  for (int64_t i = 0; i < factor; i++) {
    carried.at[0] =
        buildBinary(&b, OpAddI, first, buildBinaryInt(&b, OpMulI, step, i));
    buildUnrolledIteration(arena, &b, loop, carried);
  }
  buildEffect(&b, OpYield, sliceValues(carried, 1, carried.count - 1));
  mlirOperationSetOperand(loop, 0, end);
  for (intptr_t i = 3; i < operands.count; i++)
    mlirOperationSetOperand(loop, i, mlirOperationGetResult(unrolled, i - 3));
  return unrolled;
}

// 1 if the loop's loads or its code are too large to repeat.
static int64_t unrollFactor(Arena *arena, const Prefetches *plan) {
  enum { LargestStep = 1 << 20 };
  int64_t words = 0, step;
  FOR_EACH (load, plan->early)
    words += wordsOf(resultOf(*load));
  if (!words || plan->asked.count ||
      !constantInt(operandOf(plan->loop, 2), &step) || step > LargestStep ||
      elementBits(typeOf(operandOf(plan->loop, 2))) < 32)
    return 1;
  // Larger loads may fill all the registers for early ones, to reach the least
  // factor.
  int64_t room =
      minInt(maxInt(UnrolledWords, LeastFactor * words), MostEarlyWords);
  int64_t factor =
      minInt(room / words, UnrolledOps / nestedOps(arena, plan->loop).count);
  return factor < LeastFactor ? 1 : (int64_t)1 << floorLog2(factor);
}

static int64_t bytesOf(const Prefetches *plan) {
  int64_t bytes = 0;
  FOR_EACH (load, plan->early)
    bytes += elementCount(valueShape(resultOf(*load))) *
             elementBytes(typeOf(resultOf(*load)));
  return bytes;
}

static void unrollAndLoadEarly(Arena *arena, MlirOperation loop,
                               int64_t factor) {
  remark(kernelOf(loop),
         "its loop is unrolled %d times, to keep more loads in flight",
         (int)factor);
  Prefetches plan = planPrefetches(arena, unroll(arena, loop, factor));
  if (plan.early.count)
    loadEarly(arena, plan.loop, plan.early);
}

static void addUnrolledVariant(Pass *pass, MlirOperation kernel,
                               int64_t factor) {
  Arena *arena = pass->arena;
  kernel = addVariant(pass, kernel, "long_unrolled");
  Plans plans = planLoops(arena, kernel);
  assert(plans.count == 1 && "a copy has the same plans");
  Prefetches plan = plans.at[0];
  addGuard(kernel, atMost(gridPrograms(kernel),
                          over(times(multiprocessors(kernel), BytesInFlight),
                               2 * bytesOf(&plan))));
  if (constantTrips(plan.loop) < 0)
    requireTrips(arena, kernel, plan.loop, 2 * factor);
  unrollAndLoadEarly(arena, plan.loop, factor);
  eraseDeadOps(arena, kernel);
}

// Whether even a multiprocessor that is full of its blocks would have too few
// bytes in flight.
static bool isAlwaysThin(const Prefetches *plan) {
  enum { ResidentWarps = 48 };
  return bytesOf(plan) * ResidentWarps / warpsOf(plan->loop) < BytesInFlight;
}

// The factor for a loop that is known to be long enough, or else 1.
static int64_t certainFactor(Arena *arena, const Prefetches *plan) {
  int64_t factor = unrollFactor(arena, plan);
  while (factor >= LeastFactor && constantTrips(plan->loop) < 2 * factor)
    factor /= 2;
  return factor < LeastFactor ? 1 : factor;
}

// Such a load gains even in a short loop: --tile-load-ahead will start the
// first while earlier kernels run.
static bool startsBeforeWait(Arena *arena, Plans plans) {
  FOR_EACH (plan, plans)
    FOR_EACH (load, plan->early)
      if (suitsEarlyLoad(arena, *load))
        return true;
  return false;
}

bool prefetchLoops(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  if (!switchValue(kernel, "prefetch", !hasAttr(kernel, AttrFallback)))
    return true;
  askForUpdates(arena, kernel);
  Ops branches = nestedOpsOfKind(arena, kernel, OpIf);
  FOR_EACH (branch, branches)
    if (fillsRing(*branch) && opKind(parentOf(*branch)) == OpFor &&
        nestedOpsOfKind(arena, parentOf(*branch), OpMma).count)
      liftIndices(arena, *branch);
  Plans plans = planLoops(arena, kernel);
  if (!plans.count)
    return true;
  bool chooses = !switchValue(kernel, "prefetch", 0) &&
                 !nestedOpsOfKind(arena, kernel, OpMma).count;
  bool mayUnroll =
      chooses && !hasAttr(kernel, AttrPack) && !hasAttr(kernel, AttrSpread);
  bool isHostBound = chooses && hasHostBounds(plans.at[0].loop);
  if (mayUnroll && plans.count == 1 &&
      (isHostBound || !isAlwaysThin(plans.at))) {
    int64_t factor =
        (isHostBound ? unrollFactor : certainFactor)(arena, plans.at);
    if (factor > 1)
      addUnrolledVariant(pass, kernel, factor);
  }
  if (isHostBound && !startsBeforeWait(arena, plans)) {
    // In a short loop, a second tile's registers cost more than it gains.
    kernel = addVariant(pass, kernel, "long");
    plans = planLoops(arena, kernel);
    requireTrips(arena, kernel, plans.at[0].loop, ShortestLoop);
  }
  FOR_EACH (plan, plans) {
    if (mayUnroll && isAlwaysThin(plan) && certainFactor(arena, plan) > 1) {
      unrollAndLoadEarly(arena, plan->loop, certainFactor(arena, plan));
      continue;
    }
    if (plan->asked.count)
      askL2(arena, plan->loop, plan->asked);
    if (plan->early.count)
      loadEarly(arena, plan->loop, plan->early);
  }
  eraseDeadOps(arena, kernel);
  return true;
}
