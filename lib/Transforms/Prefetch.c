// Prefetch.c: keep memory busy while a loop that has no matmuls computes.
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

#include "Slice.h"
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
  return words + widest;
}

// Addresses are also computed for an iteration that will not run, which may
// divide by 0. LLVM would take that division as proof that the divisor is not
// 0.
static void avoidZeroDivisor(MlirOperation op) {
  int64_t constant;
  if (!isIntDivision(opKind(op)) ||
      (constantInt(operandOf(op, 1), &constant) && constant))
    return;
  Builder b = builderBefore(op);
  MlirValue whole = operandOf(op, 1), divisor = withoutSplat(whole);
  MlirType type = typeOf(divisor);
  MlirValue safe =
      buildSelect(&b, buildCompare(&b, CmpEq, divisor, buildZero(&b, type)),
                  buildInt(&b, type, 1), divisor);
  if (!sameValue(whole, divisor))
    safe = buildValue(&b, OpSplat, typeOf(whole), VALUES(safe));
  mlirOperationSetOperand(op, 1, safe);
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
  FOR_EACH (load, loads) {
    MlirOperation clone = buildClone(b, *load, &map);
    Builder at = builderBefore(clone);
    Access access = accessOf(clone);
    MlirValue mask =
        isTile(access.type)
            ? buildValue(&at, OpSplat, withElement(access.type, typeOf(exists)),
                         VALUES(exists))
            : exists;
    access.mask = buildBoth(&at, access.mask, mask);
    VEC_PUSH(arena, copies, definingOp(buildLoad(&at, &access)));
    copyAccessHints(clone, copies.at[copies.count - 1]);
    mlirOperationDestroy(clone);
  }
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
  int64_t lower, upper, step;
  return constantInt(operandOf(loop, 0), &lower) &&
         constantInt(operandOf(loop, 1), &upper) &&
         constantInt(operandOf(loop, 2), &step) && step > 0 &&
         (upper <= lower || ((uint64_t)upper - lower) / step < ShortestLoop);
}

static bool isPlainLoop(Arena *arena, MlirOperation loop) {
  Ops ops = nestedOps(arena, loop);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (hasTrait(kind, TraitLoops) || kind == OpMma || kind == OpCopy ||
        kind == OpBarrier || acquires(*op))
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
  enum { FewWords = 4 };
  MlirValue tile = resultOf(load);
  return wordsOf(tile) <= FewWords ||
         vectorInUse(load).length * elementBytes(typeOf(tile)) >= 4;
}

// What every iteration reads again is in a cache already.
static bool movesWithLoop(MlirOperation load, MlirOperation loop) {
  Access access = accessOf(load);
  bool moves = isDefinedWithin(access.memory, loop);
  for (int i = 0; i < access.rank; i++)
    moves |= isDefinedWithin(access.index[i], loop);
  return moves;
}

static Prefetches planPrefetches(Arena *arena, MlirOperation loop) {
  int64_t limit = targetOf(loop)->limits.registers / (warpsOf(loop) * WarpSize);
  int64_t needed = estimateRegisters(arena, loop);
  int64_t room = minInt(minInt(limit, MostRegisters) - needed, MostEarlyWords);
  // Where other blocks keep memory busy, a prefetch into L2 only adds traffic.
  bool isAlone = needed * FewBlocks > limit;
  Prefetches plan = {loop};
  FOR_EACH_OP (op, blockOf(loop, 0)) {
    if (opKind(op) != OpLoad || !isKnownAhead(arena, loop, op) ||
        !isCompact(op) || !movesWithLoop(op, loop))
      continue;
    if (wordsOf(resultOf(op)) <= room &&
        !earlyReadObstacle(arena, operandOf(op, 0), loop)) {
      room -= wordsOf(resultOf(op));
      VEC_PUSH(arena, plan.early, op);
    } else if (isAlone && isTile(typeOf(resultOf(op)))) {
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

// In a short loop, the registers for a second tile cost more than prefetching
// gains.
static void requireLongLoop(Arena *arena, MlirOperation kernel,
                            MlirOperation loop) {
  Map names = {arena};
  Formula bounds[3];
  for (int i = 0; i < 3; i++)
    bounds[i] = hostFormula(&names, kernel, operandOf(loop, i));
  addGuard(kernel, above(minus(bounds[1], bounds[0]),
                         times(ShortestLoop - 1, bounds[2])));
}

bool prefetchLoops(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  if (!switchValue(kernel, "prefetch", !hasAttr(kernel, AttrFallback)))
    return true;
  askForUpdates(arena, kernel);
  Plans plans = planLoops(arena, kernel);
  if (!plans.count)
    return true;
  if (!switchValue(kernel, "prefetch", 0) &&
      !nestedOpsOfKind(arena, kernel, OpMma).count &&
      hasHostBounds(plans.at[0].loop)) {
    kernel = addVariant(pass, kernel, "long");
    plans = planLoops(arena, kernel);
    requireLongLoop(arena, kernel, plans.at[0].loop);
  }
  FOR_EACH (plan, plans) {
    if (plan->asked.count)
      askL2(arena, plan->loop, plan->asked);
    if (plan->early.count)
      loadEarly(arena, plan->loop, plan->early);
  }
  eraseDeadOps(arena, kernel);
  return true;
}
