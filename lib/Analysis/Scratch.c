#include "tilec/Analysis/Scratch.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Bits.h"

enum { BankBytes = 4, AllBanksBytes = 128, VectorBytes = 16 };
enum { RoundBytes = 16 * 1024, BoxBytes = 2048 };

static uint32_t highestBit(uint32_t bits) {
  return bits ? 1u << floorLog2(bits) : 0;
}

static uint32_t takeLowest(uint32_t *bits) {
  uint32_t bit = lowestBit(*bits);
  *bits &= ~bit;
  return bit;
}

static uint32_t threadMask(const Layout *layout, int first, int end) {
  uint32_t mask = 0;
  for (int i = first; i < end; i++)
    mask |= layout->thread[i];
  return mask;
}

// Deals the offset bits in `free` to the index bits in `bits`, lowest first,
// while both last.
static void place(SharedLayout *shared, uint32_t *bits, uint32_t *free) {
  while (*bits && *free)
    shared->offset[floorLog2(takeLowest(bits))] = takeLowest(free);
}

// Shared memory serves a few lanes at a time, and takes longer if two of them
// want different words of one bank. So the index bits that tell those lanes
// apart, in either layout, must each flip bank bits of their own.
static void chooseSwizzle(Exchange *exchange, uint32_t vector,
                          int elementSize) {
  SharedLayout *shared = &exchange->shared;
  uint32_t width = elementSize << countBits(vector);
  uint32_t banks = (AllBanksBytes - 1) & ~(maxInt(width, BankBytes) - 1);
  uint32_t writers = threadMask(&exchange->from, 0, countBits(banks));
  uint32_t readers = threadMask(&exchange->to, 0, countBits(banks));
  uint32_t rest = ((1u << shared->bits) - 1) &
                  ~(vector | writers | readers | exchange->roundMask);
  uint32_t onlyWriters = writers & ~readers, onlyReaders = readers & ~writers;

  uint32_t low = (width - 1) & ~(elementSize - 1u);
  uint32_t high = ~(AllBanksBytes - 1u);
  place(shared, &vector, &low);
  place(shared, &writers, &banks);
  place(shared, &onlyReaders, &banks);
  // With no bank bit left, a reader's bit shares one with a writer's.
  while (onlyReaders)
    shared->offset[floorLog2(takeLowest(&onlyReaders))] =
        takeLowest(&high) | sharedOffset(shared, takeLowest(&onlyWriters));
  uint32_t free = ((BankBytes - 1) & ~(width - 1)) | banks | high;
  place(shared, &rest, &free);
}

Exchange planExchange(const Layout *from, const Layout *to, int elementSize) {
  Exchange exchange = {*from, *to, {indexBits(from->shape)}};
  if (sameLayout(from, to))
    return exchange;

  exchange.withinWarps = from->threadBits == to->threadBits;
  for (int i = LaneBits; i < from->threadBits; i++)
    exchange.withinWarps &= from->thread[i] && from->thread[i] == to->thread[i];

  uint32_t common = registerMask(from) & registerMask(to), vector = 0;
  int64_t bytes = elementCount(from->shape) * elementSize;
  for (; bytes > RoundBytes && common; bytes /= 2) {
    // A wide access is not worth more than twice the scratch memory that a
    // round aims for.
    bool fillsVector = elementSize << countBits(common) <= VectorBytes;
    if (fillsVector && bytes <= 2 * RoundBytes)
      break;
    exchange.roundMask |= highestBit(common);
    common &= ~exchange.roundMask;
  }
  while (common && elementSize << countBits(vector) < VectorBytes)
    vector |= takeLowest(&common);
  chooseSwizzle(&exchange, vector, elementSize);

  uint32_t reach = elementSize - 1;
  for (int i = 0; i < exchange.shared.bits; i++)
    reach |= exchange.shared.offset[i];
  exchange.bytes = ceilPowerOfTwo((int64_t)reach + 1);
  return exchange;
}

static Reduction planSource(MlirOperation op, intptr_t i) {
  MlirType type = typeOf(operandOf(op, i));
  Layout source = layoutOf(type);
  uint32_t axis = axisMask(source.shape, getIntAttr(op, "axis", 0));
  uint32_t ofWarps = axis & threadMask(&source, LaneBits, source.threadBits);
  bool isScan = opKind(op) == OpScan;
  uint32_t done = axis & (isScan ? lowestBit(ofWarps) - 1 : ~ofWarps);

  Layout from = withoutIndexBits(&source, done), to = from;
  uint32_t partials = gatherBits(ofWarps, ~done);
  for (int bit = LaneBits; bit < to.threadBits; bit++)
    to.thread[bit] &= ~partials;
  // One wide read fetches four partial results. Idle lanes share out the rest.
  uint32_t spare = isScan ? 0 : partials;
  for (int bit = 0; bit < LaneBits && countBits(spare) > 2; bit++)
    if (!to.thread[bit])
      spare &= ~(to.thread[bit] = highestBit(spare));
  return (Reduction){planExchange(&from, &to, elementBytes(type)), partials};
}

Reduction planReduction(MlirOperation op) { return planSource(op, 0); }

Reduction planPartials(MlirOperation op, intptr_t source, int64_t *offset) {
  *offset = 0;
  for (intptr_t i = 0; i < source; i++)
    *offset += roundUp(planSource(op, i).exchange.bytes, VectorBytes);
  return planSource(op, source);
}

bool isVote(MlirOperation reduce) {
  MlirType type = typeOf(resultOf(reduce));
  OpKind combiner = combinerOf(reduce);
  return elementBits(type) == 1 && elementCount(shapeOf(type)) == 1 &&
         (combiner == OpAndI || combiner == OpMinUI || combiner == OpOrI ||
          combiner == OpMaxUI);
}

uint32_t swappedBits(MlirOperation swap) {
  return getIntAttr(swap, "bits", 0)
         << axisShift(valueShape(resultOf(swap)), getIntAttr(swap, "axis", 0));
}

Layout threadMajorLayout(const Layout *layout, MlirType element) {
  Layout flat = withoutIndexBits(layout, 0);
  uint32_t next =
      minInt(registerCount(layout), VectorBytes / elementBytes(element));
  for (int i = 0; i < flat.threadBits; i++)
    if (flat.thread[i]) {
      flat.thread[i] = next;
      next *= 2;
    }
  return flat;
}

// Each warp of a transposed accumulator has only 16 elements of a row, and
// memory takes whole lines twice as fast. So in a persistent block's epilogue,
// neighbouring warps of a warpgroup put their boxes side by side.
static int warpsOfBox(MlirOperation store, int along, int64_t length) {
  enum { MostBarriers = 8 };
  MlirType tile = accessOf(store).type;
  Layout layout = layoutOf(tile);
  MlirOperation loop = enclosingOp(store, OpFor);
  if (!hasAttr(kernelOf(store), AttrPersistent) ||
      (loop.ptr && !hasAttr(loop, AttrPrograms)))
    return 1;
  int warps = 1;
  for (int bit = LaneBits;
       bit < layout.threadBits && warps < GroupWarps &&
       layout.thread[bit] == length * warps << axisShift(layout.shape, along) &&
       length * warps * elementBytes(tile) < AllBanksBytes &&
       liveShape(store).dim[along] % (2 * length * warps) == 0;
       bit++)
    warps *= 2;
  return pingPongGroups(store) * warpsOf(store) <= MostBarriers * warps ? warps
                                                                        : 1;
}

Staging planStaging(MlirOperation store) {
  Access access = accessOf(store);
  MlirType tile = access.type;
  int along = access.step[access.rank - 1];
  Layout layout = layoutOf(tile);
  uint32_t ofWarps = threadMask(&layout, LaneBits, layout.threadBits);
  int size = elementBytes(tile);
  int64_t box[2];
  for (int axis = 0; axis < 2; axis++)
    box[axis] = lowestBit(coordinate(layout.shape, ofWarps, axis) |
                          liveShape(store).dim[axis]);
  box[along] = minInt(box[along], AllBanksBytes / size);
  int64_t width = box[along] * size;
  box[1 - along] = minInt(box[1 - along], BoxBytes / width);
  int warps = warpsOfBox(store, along, box[along]);
  box[along] *= warps;

  uint32_t mask =
      runMask(layout.shape, 0, box[0]) | runMask(layout.shape, 1, box[1]);
  if (replicaMask(&layout) || width < VectorBytes || box[1 - along] < 8 ||
      threadMask(&layout, 0, LaneBits) & ~mask)
    return (Staging){0};
  return (Staging){sharedType(box, elementType(tile), along, width * warps),
                   mask, registerMask(&layout) & ~mask ? 2 : 1, warps};
}

// Copies that would be too narrow are not deferred, since plain loads are
// faster.
int64_t deferredBytes(MlirOperation load) {
  Access access = accessOf(load);
  if (!isTile(access.type) || !hasLayout(access.type) ||
      (access.other.ptr && !isZero(access.other)))
    return 0;
  Layout layout = layoutOf(access.type);
  int length = vectorInUse(load).length, size = elementBytes(access.type);
  bool isShifted = isShiftedView(access.memory);
  for (int i = 0; isShifted && i < layout.threadBits; i++)
    if (layout.thread[i] != (uint32_t)length << i || access.mask.ptr)
      return 0;
  return length * size == VectorBytes
             ? ((int64_t)registerCount(&layout) * size << layout.threadBits) +
                   isShifted * VectorBytes
             : 0;
}

bool hasTurns(MlirValue ring) {
  FOR_EACH_USE (use, ring)
    if (opKind(mlirOpOperandGetOwner(use)) == OpTurnWait ||
        opKind(mlirOpOperandGetOwner(use)) == OpTurnPass)
      return true;
  return false;
}

PartialSum partialSumOf(MlirOperation op, intptr_t i) {
  intptr_t operand = i + (opKind(op) == OpSplitKStore ? SumSlotCount : 0),
           result = i + (opKind(op) != OpSplitKStore);
  PartialSum sum = {0};
  if (opKind(op) != OpSplitKSum && operand < mlirOperationGetNumOperands(op))
    sum.type = typeOf(sum.part = operandOf(op, operand));
  if (result < mlirOperationGetNumResults(op))
    sum.type = typeOf(sum.total = mlirOperationGetResult(op, result));
  if (!sum.type.ptr)
    return sum;
  Layout layout = layoutOf(sum.type);
  sum.vectorLength =
      minInt(registerCount(&layout), SumVectorBytes / elementBytes(sum.type));
  MlirAttribute live = getAttr(op, AttrLive);
  for (int axis = 0; axis < 2; axis++)
    sum.live[axis] =
        live.ptr && 2 * i + axis < mlirDenseArrayGetNumElements(live)
            ? mlirDenseI64ArrayGetElement(live, 2 * i + axis)
            : INT64_MAX;
  return sum;
}

// The thread's number, and the vector's later registers, only add to the
// coordinates.
bool isLiveVector(const PartialSum *sum, int reg) {
  Layout layout = layoutOf(sum->type);
  uint32_t index = registerElement(&layout, reg);
  return layout.shape.rank != 2 ||
         (coordinate(layout.shape, index, 0) < sum->live[0] &&
          coordinate(layout.shape, index, 1) < sum->live[1]);
}

int64_t partialSumBytes(MlirOperation op) {
  int64_t vectors = 0;
  PartialSum sum;
  for (intptr_t i = 0; (sum = partialSumOf(op, i)).type.ptr; i++) {
    Layout layout = layoutOf(sum.type);
    for (int reg = 0; reg < registerCount(&layout); reg += sum.vectorLength)
      vectors += isLiveVector(&sum, reg);
  }
  return vectors * SumVectorBytes * warpsOf(op) * WarpSize;
}

int64_t receivedBytes(MlirOperation reduce, int blocks) {
  int64_t warps = warpsOf(reduce), parts = 0;
  for (int64_t ways = 2; ways <= blocks; ways++)
    parts = maxInt(parts, ceilDiv(warps, ways) * (ways - 1));
  return InboxOffset + parts * partialSumBytes(reduce) / warps;
}

static bool makesWarpsMeet(MlirOperation op) {
  OpKind kind = opKind(op);
  return kind == OpBarrier || kind == OpAlloc || kind == OpRingWait ||
         kind == OpAsm || kind == OpMma || hasAttr(op, AttrDeferred) ||
         scratchOf(op).hasBarrier;
}

bool warpsMeetAfter(MlirOperation sum) {
  Arena arena = {0};
  bool meet = false;
  for (MlirOperation op = nextOp(sum); op.ptr; op = nextOp(op)) {
    Ops ops = nestedOps(&arena, op);
    meet |= makesWarpsMeet(op);
    FOR_EACH (inner, ops)
      meet |= makesWarpsMeet(*inner);
  }
  arenaFree(&arena);
  return meet;
}

static Scratch exchangeScratch(Exchange exchange) {
  return (Scratch){exchange.bytes, minInt(exchange.bytes, AllBanksBytes),
                   exchange.bytes && !exchange.withinWarps};
}

// Room for a whole tile or a scalar, which is written and then read.
static Scratch denseScratch(MlirValue value, bool isNeeded) {
  return (Scratch){isNeeded * elementCount(valueShape(value)) *
                       elementBytes(typeOf(value)),
                   VectorBytes, .hasBarrier = isNeeded};
}

// Whether several warps hold each element.
static bool hasReplicaWarps(MlirOperation op) {
  if (!isTile(typeOf(resultOf(op))))
    return warpsOf(op) > 1;
  Layout layout = valueLayout(resultOf(op));
  return replicaMask(&layout) >= WarpSize;
}

static Scratch scratchForAlloc(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  return (Scratch){getIntAttr(op, "slots", 1) * slotBytes(type),
                   sharedAlignment(type),
                   .isExclusive = hasAttr(op, AttrExclusive)};
}

static Scratch scratchForConversion(MlirOperation op) {
  Layout from = valueLayout(operandOf(op, 0)), to = valueLayout(resultOf(op));
  Scratch scratch = exchangeScratch(
      planExchange(&from, &to, elementBytes(typeOf(resultOf(op)))));
  scratch.bytes *= pingPongGroups(op);
  return scratch;
}

static Scratch scratchForReduce(MlirOperation op) {
  Scratch scratch = exchangeScratch(planReduction(op).exchange);
  return isVote(op) ? (Scratch){.hasBarrier = scratch.hasBarrier} : scratch;
}

static Scratch scratchForCombining(MlirOperation op) {
  int64_t offset;
  Exchange last =
      planPartials(op, mlirOperationGetNumOperands(op) - 1, &offset).exchange;
  return (Scratch){offset + last.bytes, VectorBytes, last.bytes != 0};
}

static Scratch scratchForGather(MlirOperation op) {
  return denseScratch(operandOf(op, 0), true);
}

static Scratch scratchForHistogram(MlirOperation op) {
  return denseScratch(resultOf(op), true);
}

static bool isStagedLoad(MlirOperation op) {
  return opKind(op) == OpLoad && hasAttr(op, AttrStaged);
}

MlirOperation stagedWith(MlirOperation op) {
  if (!isStagedLoad(op) || accessOf(op).rank > 1)
    return NO_OP;
  MlirOperation first = firstOp(mlirOperationGetBlock(op));
  while (!isStagedLoad(first))
    first = nextOp(first);
  return sameOp(first, op) ? NO_OP : first;
}

// A store's barrier comes before its writes, so it does not order those. A
// vector is shared among the lanes of one warp at most.
static Scratch scratchForStaged(MlirOperation op) {
  Access access = accessOf(op);
  bool isVector = access.rank == 1;
  int64_t elements = (isVector ? WarpSize : shapeOf(access.type).dim[0]) *
                     getIntAttr(op, AttrStaged, 0);
  return (Scratch){elements * elementBytes(access.type) + StagedSkewBytes,
                   StagedSkewBytes, isStagedLoad(op) && !stagedWith(op).ptr,
                   isVector};
}

static Scratch scratchForStore(MlirOperation op) {
  if (hasAttr(op, AttrStaged))
    return scratchForStaged(op);
  if (!hasAttr(op, AttrTma))
    return (Scratch){0};
  Staging staging = planStaging(op);
  return (Scratch){pingPongGroups(op) * warpsOf(op) / maxInt(staging.warps, 1) *
                       staging.buffers * sharedBytes(staging.box),
                   sharedAlignment(staging.box), .isExclusive = true};
}

static Scratch scratchForAtomic(MlirOperation op) {
  if (hasAttr(op, AttrTma))
    return scratchForStore(op);
  return denseScratch(resultOf(op),
                      hasUses(resultOf(op)) && hasReplicaWarps(op));
}

static Scratch scratchForSwap(MlirOperation op) {
  Layout layout = valueLayout(resultOf(op));
  return denseScratch(resultOf(op),
                      swappedBits(op) &
                          threadMask(&layout, LaneBits, layout.threadBits));
}

static Scratch scratchForClusterReduce(MlirOperation op) {
  MlirType type = typeOf(resultOf(op));
  return (Scratch){ClusterSlotsOffset + elementCount(shapeOf(type)) *
                                            MaxSpread * clusterSlotBytes(type),
                   VectorBytes, .isExclusive = true};
}

static Scratch scratchForLoad(MlirOperation op) {
  if (hasAttr(op, AttrStaged))
    return scratchForStaged(op);
  return (Scratch){hasAttr(op, AttrDeferred) ? deferredBytes(op) : 0,
                   AllBanksBytes, .isExclusive = true};
}

static Scratch scratchForSplitK(MlirOperation op) {
  return (Scratch){opKind(op) == OpSplitKReduce
                       ? receivedBytes(op, clusterOf(op))
                       : partialSumBytes(op),
                   AllBanksBytes, true, true};
}

static Scratch scratchForRing(MlirOperation op) {
  // Two mbarriers a slot, full and empty, and two for turns.
  bool isTma = stringAttrIs(op, "engine", "tma");
  return (Scratch){
      isTma * (getIntAttr(op, "slots", 0) + hasTurns(resultOf(op))) * 16, 8,
      .isExclusive = true};
}

static Scratch noScratch(MlirOperation op) {
  (void)op;
  return (Scratch){0};
}

static Scratch (*const rules[])(MlirOperation op) = {
#define OP(kind, name, traits, verify, run, facts, cost, pad, layout, scratch, \
           ...)                                                                \
  [kind] = (scratch),
#include "tilec/IR/Ops.def"
};

Scratch scratchOf(MlirOperation op) { return rules[opKind(op)](op); }
