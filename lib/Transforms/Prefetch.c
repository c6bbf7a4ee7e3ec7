// Prefetch.c: keep memory busy while a loop computes.
//
//   for i:                       %first = tile.load x[0]
//     %x = tile.load x[i]   ->   for i, %x = %first:
//     use %x                       %next = tile.load x[i + 1]
//                                  tile.prefetch x[i + 2]
//                                  use %x
//
// A load whose address follows from the counter runs an iteration early, if no
// store in the loop may write what it reads and registers allow. Asking L2 for
// a later iteration's lines needs neither. Nothing is read for an iteration
// that will not run. Beside products, whose operands have rings, only small
// loads such as scales run early, and only where Triton would pipeline them.

#include "Rings.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

enum {
  RegisterFile = 65536,
  MostRegisters = 168, // Beyond this, too few warps fit to hide anything else.
  SpareRegisters = 24, // For addresses and scalars.
  MostEarlyWords = 32,
  MostWordsBesideProducts = 16,
  // With every multiprocessor full, this much for each warp is a third of L2.
  BytesAheadOfWarp = 2048,
  Farthest = 4,
  ShortestLoop = 3,
};

static bool addAddress(Slice *slice, MlirOperation load) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(load); i++)
    if (!addToSlice(slice, operandOf(load, i)))
      return false;
  return true;
}

// An address that waits for another load would stall the iteration before.
static bool followsFromCounter(Arena *arena, MlirOperation loop,
                               MlirOperation load) {
  Slice slice = {arena, loop, true, {arena}};
  if (!addAddress(&slice, load))
    return false;
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (isInSlice(&slice, op) &&
        (opKind(op) == OpLoad || opKind(op) == OpConvertLayout ||
         mlirOperationGetNumRegions(op)))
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
    addAddress(&slice, *load);
  Map map = {arena};
  mapValue(&map, mlirBlockGetArgument(blockOf(loop, 0), 0),
           buildBinary(b, OpAddI, counter, distance));
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (isInSlice(&slice, op))
      buildClone(b, op, &map);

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

static void askAhead(Arena *arena, Builder *b, MlirOperation loop, Ops loads,
                     MlirValue counter, int64_t ahead) {
  Ops copies = buildAhead(arena, b, loop, loads, counter, ahead);
  FOR_EACH (copy, copies) {
    Builder at = builderBefore(*copy);
    Access access = accessOf(*copy);
    copyAccessHints(*copy, buildPrefetchOp(&at, &access));
    mlirOperationDestroy(*copy);
  }
}

// Narrow vectors would take as many instructions again as the loads do.
static bool isWorthAsking(MlirOperation load) {
  MlirType type = typeOf(resultOf(load));
  return isTile(type) && vectorInUse(load).length * elementBytes(type) >= 8;
}

// `nearest` is the first iteration ahead that no load reads.
static void askL2(Arena *arena, MlirOperation loop, Ops loads,
                  int64_t nearest) {
  Ops asked = {0};
  int64_t bytes = 0;
  FOR_EACH (load, loads)
    if (isWorthAsking(*load)) {
      VEC_PUSH(arena, asked, *load);
      bytes += 4 * WarpSize * wordsOf(resultOf(*load));
    }
  int64_t count =
      bytes ? switchValue(loop, "prefetch",
                          minInt(maxInt(BytesAheadOfWarp / bytes, 1), Farthest))
            : 0;
  if (!count)
    return;
  Builder b = builderBefore(loop);
  for (int64_t ahead = nearest; ahead < nearest + count - 1; ahead++)
    askAhead(arena, &b, loop, asked, operandOf(loop, 0), ahead);
  b = builderAfter(asked.at[asked.count - 1]);
  askAhead(arena, &b, loop, asked, mlirBlockGetArgument(b.block, 0),
           nearest + count - 1);
  FOR_EACH (load, asked)
    remark(*load, "L2 is asked for it %d iterations early",
           (int)(nearest + count - 1));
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
    if (kind == OpFor || kind == OpWhile || kind == OpBarrier || acquires(*op))
      return false;
  }
  return !hasAttr(loop, "unsignedCmp") && !hasAttr(loop, "tile.programs") &&
         !isShort(loop);
}

static void loadEarlyBesideProducts(Arena *arena, MlirOperation loop) {
  int64_t room = MostWordsBesideProducts;
  Ops early = {0};
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpLoad && wordsOf(resultOf(op)) <= room &&
        followsFromCounter(arena, loop, op) &&
        !isWrittenWithin(arena, operandOf(op, 0), loop)) {
      room -= wordsOf(resultOf(op));
      VEC_PUSH(arena, early, op);
    }
  if (early.count && switchIsOn(loop, "ahead") &&
      hasAttr(kernelOf(loop), "tile.triton"))
    loadEarly(arena, loop, early);
}

static void prefetchLoop(Arena *arena, MlirOperation loop) {
  if (nestedOpsOfKind(arena, loop, OpMma).count) {
    loadEarlyBesideProducts(arena, loop);
    return;
  }
  if (nestedOpsOfKind(arena, loop, OpCopy).count)
    return;
  int64_t room =
      minInt(RegisterFile / (warpsOf(loop) * WarpSize), MostRegisters) -
      estimateRegisters(arena, loop);
  room = switchIsOn(loop, "ahead") ? minInt(room, MostEarlyWords) : 0;
  Ops early = {0}, late = {0};
  FOR_EACH_OP (op, blockOf(loop, 0)) {
    if (opKind(op) != OpLoad || !followsFromCounter(arena, loop, op))
      continue;
    int64_t words = wordsOf(resultOf(op));
    if ((!isWrittenWithin(arena, operandOf(op, 0), loop) ||
         refuse(op, "early load", "the loop may write what it reads")) &&
        words <= room) {
      room -= words;
      VEC_PUSH(arena, early, op);
    } else {
      VEC_PUSH(arena, late, op);
    }
  }
  askL2(arena, loop, late, 1);
  askL2(arena, loop, early, 2);
  if (early.count)
    loadEarly(arena, loop, early);
}

bool prefetchLoops(Pass *pass, MlirOperation kernel) {
  if (!checkLayouts(pass, kernel))
    return false;
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  FOR_EACH (loop, loops)
    if (isPlainLoop(pass->arena, *loop))
      prefetchLoop(pass->arena, *loop);
  eraseDeadOps(pass->arena, kernel);
  return true;
}
