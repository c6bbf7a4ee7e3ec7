// FetchAhead.c: keep memory busy between the kernels of a graph.
//
//                                    tile.prologue {
//                                      if the block is in the first wave:
//                                        tile.prefetch_view w[n : n + 4, :K]
//                                    }
//   for k in range(0, K, 512):   ->  for k in range(0, K, 512):
//     tile.load w[n, k]                tile.load w[n, k]
//
// The prologue runs while earlier kernels finish. It asks L2 for the blocks of
// the inputs that --tile-chain expects to be in memory. L2 is coherent and
// later loads are unchanged, so this needs no proof of who writes what.
//
// An address is that of each loop's first iteration, and the innermost loop
// extends the block as far as the first wave's share of L2 allows. It may
// follow from integers in memory, such as a sequence's length. If an earlier
// kernel has yet to write those, other parts of the view are fetched in vain.

#include "LoadAhead.h"
#include "Slice.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Chain.h"
#include "tilec/Dialect/Launch.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

enum {
  MostFetches = 8,
  UsualRegisters = 64, // Only ptxas knows how many a thread will have.
  // Of L2. Both of its halves may hold a line, and earlier kernels need room.
  CachePercent = 20,
};

// The values of a kernel, computed again in its prologue.
typedef struct {
  Arena *arena;
  MlirOperation kernel;
  Builder b;
  Map values;
} Replay;

static bool isWidthOfIndex(MlirType type) {
  return mlirTypeIsAInteger(type) && elementBits(type) >= 32;
}

static bool canReplay(Arena *arena, MlirOperation op) {
  if (opKind(op) != OpLoad)
    return isEffectFree(op) && !mlirOperationGetNumRegions(op) &&
           opKind(op) != OpAsm;
  Access access = accessOf(op);
  // Its own address may be stale too, so only a parameter's edges keep it safe.
  return isWidthOfIndex(access.type) &&
         isViewParameter(rootMemory(access.memory)) &&
         !earlyReadObstacle(arena, access.memory, kernelOf(op));
}

// The value in the first iteration of each loop; null if it cannot be had.
static MlirValue replay(Replay *r, MlirValue value) {
  MlirValue known = {mapGet(&r->values, value.ptr)};
  if (known.ptr || isTile(typeOf(value)))
    return known;
  MlirOperation op = definingOp(value);
  if (!op.ptr) {
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
    intptr_t i = mlirBlockArgumentGetArgNumber(value);
    known = opKind(op) == OpFunc  ? value
            : opKind(op) == OpFor ? replay(r, operandOf(op, i ? i + 2 : 0))
                                  : NO_VALUE;
    if (known.ptr)
      mapValue(&r->values, value, known);
    return known;
  }
  if (!canReplay(r->arena, op))
    return NO_VALUE;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!replay(r, operandOf(op, i)).ptr)
      return NO_VALUE;
  avoidZeroDivisor(buildClone(&r->b, op, &r->values));
  return mappedValue(&r->values, value);
}

static MlirValue replayIndex(Replay *r, MlirValue value) {
  value = replay(r, value);
  return value.ptr ? buildResize(&r->b, value, 64, true) : value;
}

// Whether the program comes to the op; null if that cannot be told.
static MlirValue replayReach(Replay *r, MlirOperation op) {
  MlirValue reaches = buildBool(&r->b, true);
  for (MlirOperation parent; opKind(parent = parentOf(op)) != OpFunc;
       op = parent) {
    OpKind kind = opKind(parent);
    if (kind != OpFor && kind != OpIf)
      return NO_VALUE;
    MlirValue x = replay(r, operandOf(parent, 0));
    MlirValue y =
        kind == OpFor
            ? replay(r, operandOf(parent, 1))
            : buildBool(&r->b, mlirBlockEqual(mlirOperationGetBlock(op),
                                              blockOf(parent, 0)));
    if (!x.ptr || !y.ptr)
      return NO_VALUE;
    reaches =
        buildBoth(&r->b, reaches,
                  buildCompare(&r->b, kind == OpFor ? CmpSlt : CmpEq, x, y));
  }
  return reaches;
}

// The one axis of the view along which the innermost loop moves the access, or
// -1.
static int movingAxis(MlirOperation op) {
  MlirOperation loop = enclosingOp(op, OpFor);
  Access access = accessOf(op);
  if (!loop.ptr || hasAttr(loop, AttrPrograms) ||
      isDefinedWithin(access.memory, loop))
    return -1;
  int moving = -1, count = 0;
  for (int axis = 0; axis < access.rank; axis++)
    if (isDefinedWithin(access.index[axis], loop) &&
        definingKind(access.index[axis]) != OpConstant)
      moving = axis, count++;
  return count == 1 ? moving : -1;
}

// How far the first `trips` iterations reach from `start`, if they leave no
// gaps; and else the one block's `length`.
static MlirValue buildSweep(Replay *r, MlirOperation op, int axis,
                            MlirValue start, int64_t length, MlirValue trips) {
  Builder *b = &r->b;
  MlirOperation loop = enclosingOp(op, OpFor);
  MlirValue lower = replayIndex(r, operandOf(loop, 0));
  MlirValue upper = replayIndex(r, operandOf(loop, 1));
  MlirValue step = replayIndex(r, operandOf(loop, 2));
  if (!step.ptr)
    return buildI64(b, length);
  step = buildBinaryInt(b, OpMaxSI, step, 1);
  MlirValue span =
      buildBinaryInt(b, OpSubI, buildBinary(b, OpSubI, upper, lower), 1);
  MlirValue later = buildBinary(b, OpMinUI, buildBinary(b, OpDivUI, span, step),
                                buildBinaryInt(b, OpSubI, trips, 1));
  MlirValue counter = mlirBlockGetArgument(blockOf(loop, 0), 0);
  MlirValue last =
      buildBinary(b, OpAddI, lower, buildBinary(b, OpMulI, later, step));
  Replay end = {r->arena, r->kernel, *b, {r->arena}};
  mapValue(&end.values, counter,
           buildResize(b, last, elementBits(typeOf(counter)), true));
  MlirValue distance = buildBinary(
      b, OpSubI, replayIndex(&end, accessOf(op).index[axis]), start);
  MlirValue isDense = buildCompare(b, CmpUle, distance,
                                   buildBinaryInt(b, OpMulI, later, length));
  return buildBinaryInt(
      b, OpAddI, buildSelect(b, isDense, distance, buildI64(b, 0)), length);
}

static int64_t roomInCache(MlirOperation op) {
  return (int64_t)targetOf(op)->card.cacheBytes * CachePercent / 100;
}

// Asking for a loop's later iterations is slower than not asking, unless all of
// the view fits.
static MlirValue buildPays(Builder *b, MlirOperation op) {
  MlirValue view = rootMemory(operandOf(op, 0));
  Formula fits =
      atMost(elementsOf(view), roomInCache(op) / elementBytes(typeOf(view)));
  return buildCompare(b, CmpNe,
                      buildLaunchValue(b, intType(b->context, 32), fits),
                      buildI32(b, 0));
}

static bool buildFetch(Replay *r, MlirOperation op, MlirValue trips) {
  Builder *b = &r->b;
  b->location = mlirOperationGetLocation(op);
  Access access = accessOf(op);
  MlirValue view = replay(r, access.memory), reaches = replayReach(r, op);
  if (!view.ptr || !reaches.ptr)
    return false;
  Values starts = allocValues(r->arena, access.rank);
  for (int axis = 0; axis < access.rank; axis++)
    if (!(starts.at[axis] = replayIndex(r, access.index[axis])).ptr)
      return false;
  Values sizes = {0};
  int64_t axes[MaxViewRank];
  for (int axis = 0, moving = movingAxis(op); axis < access.rank; axis++) {
    int step = access.step[axis];
    if (step < 0 && axis != moving && axis != access.rank - 1)
      continue;
    int64_t length = step < 0 ? 1 : liveShape(op).dim[step];
    axes[sizes.count] = axis;
    VEC_PUSH(r->arena, sizes,
             axis == moving
                 ? buildSweep(r, op, axis, starts.at[axis], length, trips)
                 : buildI64(b, length));
    if (axis == moving && suitsEarlyLoad(r->arena, op))
      reaches = buildBoth(b, buildBoth(b, reaches, buildPays(b, op)),
                          buildCompare(b, CmpUgt, sizes.at[sizes.count - 1],
                                       buildI64(b, length)));
  }
  assert(sizes.count && "the last axis is always kept");
  sizes.at[0] = buildSelect(b, reaches, sizes.at[0], buildI64(b, 0));
  buildEffect(b, OpPrefetchView,
              VALUES(buildSubview(b, view, starts, axes, sizes)));
  return true;
}

static Ops findColdReads(Arena *arena, MlirOperation kernel) {
  Ops reads = {0}, accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    bool isBlock = isTile(access.type) && isView(typeOf(access.memory));
    for (int axis = 0; axis < access.rank; axis++)
      isBlock &= !isTile(typeOf(access.index[axis]));
    if (isBlock && !isWrite(opKind(*op)) &&
        (movingAxis(*op) >= 0 || !suitsEarlyLoad(arena, *op)) &&
        isInput(access.memory, InputCold) && reads.count < MostFetches)
      VEC_PUSH(arena, reads, *op);
  }
  return reads;
}

static Formula blocksAlong(MlirOperation kernel, int axis) {
  return formulaAt(getAttr(kernel, AttrBlocks), axis);
}

// Blocks start in this order.
static MlirValue buildBlockNumber(Builder *b, MlirOperation kernel) {
  MlirValue number = buildI64(b, 0);
  for (int axis = 2; axis >= 0; axis--) {
    if (formulaIs(blocksAlong(kernel, axis), 1))
      continue;
    MlirValue id = buildBlockId(b);
    setIntAttr(definingOp(id), "axis", axis);
    if (!isZero(number))
      number = buildBinary(
          b, OpMulI, number,
          buildLaunchValue(b, typeOf(number), blocksAlong(kernel, axis)));
    number = buildBinary(b, OpAddI, number, buildResize(b, id, 64, false));
  }
  return number;
}

static int64_t residentBlocks(const Target *target, MlirOperation kernel) {
  if (hasAttr(kernel, AttrOccupancy) || hasAttr(kernel, AttrPersistent))
    return plannedOccupancy(kernel);
  return target->limits.registers /
         (warpsOf(kernel) * WarpSize * UsualRegisters);
}

static void buildFetches(Pass *pass, Builder b, MlirOperation kernel,
                         Ops reads) {
  int64_t bytes = 0;
  FOR_EACH (read, reads)
    bytes +=
        elementCount(liveShape(*read)) * elementBytes(accessOf(*read).type);
  int64_t room = roomInCache(kernel) / maxInt(bytes, 1);
  Formula wave =
      smaller(times(times(blocksAlong(kernel, 0), blocksAlong(kernel, 1)),
                    blocksAlong(kernel, 2)),
              smaller(times(multiprocessors(kernel),
                            residentBlocks(pass->target, kernel)),
                      room));
  wave = times(wave, isSmallCall(pass->arena, kernel));
  MlirValue number = buildBlockNumber(&b, kernel);
  MlirType i64 = typeOf(number);
  Replay r = {pass->arena, kernel,
              buildWhen(&b, buildCompare(&b, CmpUlt, number,
                                         buildLaunchValue(&b, i64, wave))),
              .values = {pass->arena}};
  MlirValue trips = buildLaunchValue(&r.b, i64, over(room, wave));
  FOR_EACH (read, reads)
    if (buildFetch(&r, *read, trips))
      remark(*read, "it is prefetched into L2 while earlier kernels finish");
}

bool fetchAhead(Pass *pass, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrChained) || !switchIsOn(kernel, "early") ||
      !switchIsOn(kernel, "chain") || !hasAttr(kernel, AttrBlocks))
    return true;
  Ops reads = findColdReads(pass->arena, kernel);
  Builder b =
      builderAtStart(blockOf(kernel, 0), mlirOperationGetLocation(kernel));
  MlirOperation prologue =
      buildOp(&b, opKindName(OpPrologue), NO_VALUES, NULL, 0, 1);
  b = builderAtEnd(addBlock(prologue, 0, NO_VALUES), b.location);
  if (reads.count && !hasAttr(kernel, AttrFallback))
    buildFetches(pass, b, kernel, reads);
  eraseDeadOps(pass->arena, prologue);
  return true;
}
