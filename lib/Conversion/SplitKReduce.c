// SplitKReduce.c: adding up split-K's partial accumulators.
//
// Every block holds them in the same layout, so a thread only ever deals with
// what the threads of its own number have left. They leave it in vectors of 16
// bytes, with those of neighbouring threads side by side. The order of the
// additions never depends on which block comes first.

#include "SplitKReduce.h"

#include <inttypes.h>
#include <string.h>

enum { VectorWords = SumVectorBytes / 4 };

// From one of a thread's vectors to its next.
static int64_t vectorStride(Lowering *l) {
  return (int64_t)l->warps * WarpSize * SumVectorBytes;
}

static Values packVector(Lowering *l, Values registers) {
  Values words = packWords(&l->b, l->arena, registers);
  while (words.count < VectorWords)
    VEC_PUSH(l->arena, words, buildI32(&l->b, 0));
  return words;
}

static void addVector(Lowering *l, Values registers, Values words) {
  MlirType type = typeOf(registers.at[0]);
  Values addends = unpackWords(&l->b, l->arena, words, type);
  for (intptr_t i = 0; i < registers.count; i++)
    registers.at[i] = buildBinary(&l->b, isFloat(type) ? OpAddF : OpAddI,
                                  registers.at[i], addends.at[i]);
}

// Gives zeros where the guard, which may be null, is false.
static Values loadVector(Lowering *l, const char *space, MlirValue address,
                         int64_t offset, MlirValue guard) {
  Asm load = {l->arena};
  const char *outputs = guard.ptr
                            ? asmUpdates(&load, zeros(l, l->i32, VectorWords))
                            : asmOutputs(&load, l->i32, VectorWords);
  const char *source = asmInput(&load, address);
  return buildAsm(&l->b, &load, "%sld.%s.v4.b32 %s, [%s+%" PRId64 "];",
                  asmGuard(&load, guard), space, outputs, source, offset);
}

static void storeVector(Lowering *l, const char *space, MlirValue address,
                        int64_t offset, Values words) {
  Asm store = {l->arena};
  const char *target = asmInput(&store, address);
  buildAsm(&l->b, &store, "st.%s.v4.b32 [%s+%" PRId64 "], %s;", space, target,
           offset, asmInputs(&store, words));
}

// Runs of registers, which alias those of the op's results, if it has any.
typedef VEC(Values) Vectors;

// The op's accumulators, cut into vectors. A total starts as the block's own
// part, or else as zero.
static Vectors vectorsOf(Lowering *l, MlirOperation op) {
  Vectors vectors = {0};
  PartialSum sum;
  for (intptr_t i = 0; (sum = partialSumOf(op, i)).type.ptr; i++) {
    Layout layout = layoutOf(sum.type);
    Values registers = sum.part.ptr
                           ? lowered(l, sum.part)
                           : zeros(l, sum.type, registerCount(&layout));
    if (sum.total.ptr) {
      setLowered(l, sum.total, registers);
      registers = lowered(l, sum.total);
    }
    for (int reg = 0; reg < registers.count; reg += sum.vectorLength)
      if (isLiveVector(&sum, reg))
        VEC_PUSH(l->arena, vectors,
                 sliceValues(registers, reg, sum.vectorLength));
  }
  return vectors;
}

// The end of the run of vectors whose elements have the type of this one's.
static intptr_t endOfType(Vectors vectors, intptr_t first) {
  intptr_t end = first;
  while (end < vectors.count && mlirTypeEqual(typeOf(vectors.at[end].at[0]),
                                              typeOf(vectors.at[first].at[0])))
    end++;
  return end;
}

//===--- In a cluster's shared memory -------------------------------------===//

static const char inCluster[] = "shared::cluster";

static MlirValue inBlock(Lowering *l, MlirValue address, int rank) {
  return buildPurePtx(&l->b, l->i32, VALUES(address),
                      "mapa.shared::cluster.u32 $0, $1, %d;", rank);
}

static MlirValue sharersOf(Lowering *l) {
  return hasAttr(l->kernel, AttrSplitK)
             ? hostValue(l, l->i32, getFormulaAttr(l->kernel, AttrSplitK))
             : buildI32(&l->b, clusterOf(l->kernel));
}

static Builder beginFolding(Lowering *l) {
  return beginWhen(
      l, buildCompare(&l->b, CmpUgt, sharersOf(l), buildI32(&l->b, 2)));
}

// Adds the later blocks' vectors, from number `first` to `end`, to the second
// block's. All the blocks share this work, so it does not grow with them.
static void foldIntoSecond(Lowering *l, MlirValue own, MlirValue rank,
                           MlirType type, intptr_t first, intptr_t end) {
  Builder outer = l->b, *b = &l->b;
  MlirValue blocks = sharersOf(l);
  MlirOperation loop = buildFor(b, buildBinaryInt(b, OpAddI, rank, first),
                                buildI32(b, end), blocks, NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  MlirValue place =
      buildBinary(b, OpAddI, own,
                  buildBinaryInt(b, OpMulI, mlirBlockGetArgument(b->block, 0),
                                 vectorStride(l)));
  MlirValue second = inBlock(l, place, 1);
  Values total = unpackWords(
      b, l->arena, loadVector(l, inCluster, second, 0, NO_VALUE), type);
  Vectors loaded = {0};
  for (int peer = 2; peer < clusterOf(l->kernel); peer++) {
    MlirValue exists = buildCompare(b, CmpUlt, buildI32(b, peer), blocks);
    MlirValue address = buildPurePtx(
        b, l->i32,
        VALUES(place, buildSelect(b, exists, buildI32(b, peer), rank)),
        "mapa.shared::cluster.u32 $0, $1, $2;");
    VEC_PUSH(l->arena, loaded, loadVector(l, inCluster, address, 0, exists));
  }
  FOR_EACH (words, loaded)
    addVector(l, total, *words);
  storeVector(l, inCluster, second, 0, packVector(l, total));
  buildEffect(b, OpYield, NO_VALUES);
  l->b = outer;
}

static void foldVectors(Lowering *l, Vectors vectors, MlirValue own,
                        MlirValue rank) {
  Builder outer = beginFolding(l);
  for (intptr_t first = 0, end; first < vectors.count; first = end) {
    end = endOfType(vectors, first);
    foldIntoSecond(l, own, rank, typeOf(vectors.at[first].at[0]), first, end);
  }
  buildClusterBarrier(l);
  endWhen(l, outer);
}

void lowerSplitKReduce(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Vectors vectors = vectorsOf(l, op);
  MlirValue own =
      buildBinary(b, OpAddI, scratchAddress(l, op),
                  buildBinaryInt(b, OpMulI, l->thread, SumVectorBytes));
  MlirValue rank = buildSpecialRegister(b, "cluster.ctarank");
  MlirValue isFirst = buildCompare(b, CmpEq, rank, buildI32(b, 0));
  Builder outer = beginWhen(l, buildCompare(b, CmpNe, rank, buildI32(b, 0)));
  for (intptr_t i = 0; i < vectors.count; i++)
    buildSharedStore(b, own, i * vectorStride(l), packVector(l, vectors.at[i]));
  endWhen(l, outer);
  buildClusterBarrier(l);
  if (clusterOf(op) > 2)
    foldVectors(l, vectors, own, rank);

  MlirValue second = inBlock(l, own, 1);
  for (intptr_t i = 0; i < vectors.count && clusterOf(op) > 1; i++)
    addVector(l, vectors.at[i],
              loadVector(l, inCluster, second, i * vectorStride(l), isFirst));
}

void joinSplitKReduce(Lowering *l) {
  buildClusterBarrier(l);
  if (clusterOf(l->kernel) > 2) {
    Builder outer = beginFolding(l);
    buildClusterBarrier(l);
    endWhen(l, outer);
  }
}

//===--- In scratch memory ------------------------------------------------===//

static const char pastL1[] = "global.cg";

// Where the vector at `offset` in a block's share lies, in a slot.
static MlirValue inSlot(Lowering *l, MlirOperation op, MlirValue slot,
                        MlirValue offset) {
  Builder *b = &l->b;
  MlirValue start = buildBinaryInt(b, OpMulI, buildResize(b, slot, 64, false),
                                   partialSumBytes(op));
  return buildBinary(
      b, OpAddI, loweredScalar(l, operandOf(op, SumSlots)),
      buildBinary(b, OpAddI, start, buildResize(b, offset, 64, false)));
}

static MlirValue ownOffset(Lowering *l) {
  return buildBinaryInt(&l->b, OpMulI, l->thread, SumVectorBytes);
}

void lowerSplitKStore(Lowering *l, MlirOperation op) {
  MlirValue target = inSlot(
      l, op, loweredScalar(l, operandOf(op, SumFirstSlot)), ownOffset(l));
  Vectors vectors = vectorsOf(l, op);
  for (intptr_t i = 0; i < vectors.count; i++)
    storeVector(l, pastL1, target, i * vectorStride(l),
                packVector(l, vectors.at[i]));
}

// Vectors that a thread adds up side by side. They are a block's worth apart.
typedef struct {
  MlirValue offset; // Of the first.
  Values exists;    // For each, a condition or null.
  MlirType type;
} Batch;

static int64_t batchStride(Lowering *l) { return l->warps * vectorStride(l); }

// The sums over all the slots, one vector after another. Several slots are read
// at once, since each read takes a trip to L2.
static Values addSlots(Lowering *l, MlirOperation op, const Batch *batch) {
  enum { LoadsInFlight = 16 };
  Builder outer = l->b, *b = &l->b;
  intptr_t count = batch->exists.count,
           length = SumVectorBytes / elementBytes(batch->type);
  int64_t together = maxInt(LoadsInFlight / maxInt(count, 1), 1);
  MlirValue slots = loweredScalar(l, operandOf(op, SumSlotCount));
  MlirOperation loop = buildFor(b, buildI32(b, 0), slots, buildI32(b, together),
                                zeros(l, batch->type, count * length));
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  Values arguments = argumentsOf(l->arena, b->block),
         totals = sliceValues(arguments, 1, count * length);
  MlirValue source = inSlot(
      l, op,
      buildBinary(b, OpAddI, loweredScalar(l, operandOf(op, SumFirstSlot)),
                  arguments.at[0]),
      batch->offset);
  Vectors loaded = {0};
  for (int64_t slot = 0; slot < together; slot++) {
    MlirValue isSlot = buildCompare(
        b, CmpUlt, buildBinaryInt(b, OpAddI, arguments.at[0], slot), slots);
    for (intptr_t i = 0; i < count; i++)
      VEC_PUSH(l->arena, loaded,
               loadVector(l, pastL1, source,
                          slot * partialSumBytes(op) + i * batchStride(l),
                          buildBoth(b, isSlot, batch->exists.at[i])));
  }
  for (int64_t slot = 0; slot < together; slot++)
    for (intptr_t i = 0; i < count; i++)
      addVector(l, sliceValues(totals, i * length, length),
                loaded.at[slot * count + i]);
  buildEffect(b, OpYield, totals);
  l->b = outer;
  return resultsOf(l->arena, loop);
}

// All the warps add up vectors `first` to `end` of the warp `owner`, and leave
// the sums in shared memory.
static void addForWarp(Lowering *l, MlirOperation op, MlirValue owner,
                       MlirType type, intptr_t first, intptr_t end) {
  Builder *b = &l->b;
  MlirValue number = buildBinaryInt(b, OpAddI, l->warp, first);
  MlirValue thread =
      buildBinary(b, OpAddI, buildBinaryInt(b, OpMulI, owner, WarpSize),
                  buildBinaryInt(b, OpAndI, l->thread, WarpSize - 1));
  Batch batch = {buildBinary(b, OpAddI,
                             buildBinaryInt(b, OpMulI, number, vectorStride(l)),
                             buildBinaryInt(b, OpMulI, thread, SumVectorBytes)),
                 .type = type};
  for (intptr_t i = first; i < end; i += l->warps)
    VEC_PUSH(l->arena, batch.exists,
             i + l->warps <= end
                 ? NO_VALUE
                 : buildCompare(b, CmpUlt, l->warp, buildI32(b, end - i)));
  Values totals = addSlots(l, op, &batch);
  MlirValue target =
      buildBinary(b, OpAddI, scratchAddress(l, op), batch.offset);
  intptr_t length = SumVectorBytes / elementBytes(type);
  for (intptr_t i = 0; i < batch.exists.count; i++) {
    Builder outer = beginWhen(l, batch.exists.at[i]);
    buildSharedStore(b, target, i * batchStride(l),
                     packVector(l, sliceValues(totals, i * length, length)));
    endWhen(l, outer);
  }
}

void lowerSplitKSum(Lowering *l, MlirOperation op) {
  Builder outer = l->b, *b = &l->b;
  admitNextKernel(l);
  Vectors vectors = vectorsOf(l, op);
  MlirValue firstWarp = loweredScalar(l, operandOf(op, SumFirstWarp)),
            warps = loweredScalar(l, operandOf(op, SumWarpCount));
  MlirOperation loop =
      buildFor(b, firstWarp, buildBinary(b, OpAddI, firstWarp, warps),
               buildI32(b, 1), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  for (intptr_t first = 0, end; first < vectors.count; first = end) {
    end = endOfType(vectors, first);
    addForWarp(l, op, mlirBlockGetArgument(blockOf(loop, 0), 0),
               typeOf(vectors.at[first].at[0]), first, end);
  }
  buildEffect(b, OpYield, NO_VALUES);
  l->b = outer;
  buildBarrier(l);

  MlirValue holds = buildCompare(
      b, CmpUlt, buildBinary(b, OpSubI, l->warp, firstWarp), warps);
  setLoweredScalar(l, mlirOperationGetResult(op, 0), holds);
  MlirValue own = buildBinary(b, OpAddI, scratchAddress(l, op), ownOffset(l));
  for (intptr_t i = 0; i < vectors.count; i++) {
    Values registers = vectors.at[i],
           totals = unpackWords(
               b, l->arena,
               loadVector(l, "shared", own, i * vectorStride(l), holds),
               typeOf(registers.at[0]));
    memcpy(registers.at, totals.at, registers.count * sizeof *totals.at);
  }
}
