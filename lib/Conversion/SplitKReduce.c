// SplitKReduce.c: adding up split-K's partial accumulators.
//
// Every block holds them in the same layout, so a thread only ever deals with
// what the threads of its own number have left. They leave it in vectors of 16
// bytes, with those of neighbouring threads side by side. The order of the
// additions never depends on which block comes first.

#include "SplitKReduce.h"

#include <inttypes.h>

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

// Runs of registers, which alias those of the op's results.
typedef VEC(Values) Vectors;

// Starts each of the op's totals as its own part, and cuts them into vectors.
static Vectors startTotals(Lowering *l, MlirOperation op) {
  Vectors vectors = {0};
  PartialSum sum;
  for (intptr_t i = 0; (sum = partialSumOf(op, i)).part.ptr; i++) {
    setLowered(l, sum.total, lowered(l, sum.part));
    Values registers = lowered(l, sum.total);
    for (int reg = 0; reg < registers.count; reg += sum.vectorLength)
      if (isLiveVector(&sum, reg))
        VEC_PUSH(l->arena, vectors,
                 sliceValues(registers, reg, sum.vectorLength));
  }
  return vectors;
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
  for (intptr_t first = 0, end = 0; first < vectors.count; first = end) {
    MlirType type = typeOf(vectors.at[first].at[0]);
    while (end < vectors.count &&
           mlirTypeEqual(typeOf(vectors.at[end].at[0]), type))
      end++;
    foldIntoSecond(l, own, rank, type, first, end);
  }
  buildClusterBarrier(l);
  endWhen(l, outer);
}

void lowerSplitKReduce(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Vectors vectors = startTotals(l, op);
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

//===--- In global memory -------------------------------------------------===//

// The parts are the leaves of a binary tree. A block leaves its subtree's sum
// in the slot of that subtree's first part, and counts itself in at the node
// above. The second to come takes the other's sum, and goes on up. Addition
// commutes, so which of the two that is does not show.

static const char pastL1[] = "global.cg";

typedef struct {
  MlirOperation op;
  Vectors vectors;
  Vectors variables; // They carry the vectors round the loop over levels.
  MlirValue isAlive; // A variable: the block has come second at every node.
} Tree;

static MlirValue slotAddress(Lowering *l, MlirValue base, MlirValue slot,
                             int64_t slotBytes) {
  Builder *b = &l->b;
  return buildBinary(
      b, OpAddI, base,
      buildBinaryInt(b, OpMulI, buildResize(b, slot, 64, false), slotBytes));
}

static void readVectors(Lowering *l, const Tree *tree) {
  for (intptr_t i = 0; i < tree->vectors.count; i++) {
    Values registers = tree->vectors.at[i];
    for (intptr_t reg = 0; reg < registers.count; reg++)
      registers.at[reg] = readVariable(&l->b, tree->variables.at[i].at[reg],
                                       typeOf(registers.at[reg]));
  }
}

static void writeVectors(Lowering *l, const Tree *tree) {
  for (intptr_t i = 0; i < tree->vectors.count; i++)
    for (intptr_t reg = 0; reg < tree->vectors.at[i].count; reg++)
      writeVariable(&l->b, tree->variables.at[i].at[reg],
                    tree->vectors.at[i].at[reg]);
}

// Publishes the block's stores, and returns whether the other block came first.
static MlirValue comesSecond(Lowering *l, MlirOperation op, MlirValue counter) {
  Builder *b = &l->b;
  MlirValue answer = scratchAddress(l, op);
  buildBarrier(l);
  Builder outer = beginWhen(l, isFirstThread(l));
  Asm count = {l->arena};
  asmOutputs(&count, l->i32, 1);
  buildSharedStore(b, answer, 0,
                   buildAsm(b, &count,
                            "atom.acq_rel.gpu.global.add.u32 $0, [%s], 1;",
                            asmInput(&count, counter)));
  endWhen(l, outer);
  buildBarrier(l);
  return buildCompare(b, CmpNe,
                      buildSharedLoad(b, l->arena, answer, 0, 4).at[0],
                      buildI32(b, 0));
}

// `span` is how many parts a subtree has at this level.
static void climb(Lowering *l, const Tree *tree, MlirValue span) {
  Builder *b = &l->b;
  MlirOperation op = tree->op;
  MlirValue slots = loweredScalar(l, operandOf(op, MergeSlots)),
            counters = loweredScalar(l, operandOf(op, MergeCounters)),
            first = loweredScalar(l, operandOf(op, MergeFirst));
  MlirValue own =
      buildBinary(b, OpAndI, loweredScalar(l, operandOf(op, MergePart)),
                  buildBinary(b, OpSubI, buildI32(b, 0), span));
  MlirValue other = buildBinary(b, OpXorI, own, span);
  MlirValue meets =
      buildBoth(b, readVariable(b, tree->isAlive, intType(b->context, 1)),
                buildCompare(b, CmpUlt, other,
                             loweredScalar(l, operandOf(op, MergeCount))));
  Builder outer = beginWhen(l, meets);

  slots = slotAddress(l, slots, l->thread, SumVectorBytes);
  int64_t bytes = partialSumBytes(op);
  MlirValue target =
      slotAddress(l, slots, buildBinary(b, OpAddI, first, own), bytes);
  readVectors(l, tree);
  for (intptr_t i = 0; i < tree->vectors.count; i++)
    storeVector(l, pastL1, target, i * vectorStride(l),
                packVector(l, tree->vectors.at[i]));
  // A node has the counter of its later subtree's first part.
  MlirValue node =
      buildBinary(b, OpAddI, first, buildBinary(b, OpOrI, own, span));
  MlirValue isSecond =
      comesSecond(l, op, slotAddress(l, counters, node, SumCounterBytes));
  writeVariable(b, tree->isAlive, isSecond);

  beginWhen(l, isSecond);
  MlirValue source =
      slotAddress(l, slots, buildBinary(b, OpAddI, first, other), bytes);
  for (intptr_t i = 0; i < tree->vectors.count; i++)
    addVector(l, tree->vectors.at[i],
              loadVector(l, pastL1, source, i * vectorStride(l), NO_VALUE));
  writeVectors(l, tree);
  endWhen(l, outer);
}

void lowerSplitKMerge(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Tree tree = {op, startTotals(l, op),
               .isAlive = buildVariable(&l->entry, buildBool(&l->entry, true))};
  FOR_EACH (registers, tree.vectors) {
    Values variables = allocValues(l->arena, registers->count);
    FOR_EACH (variable, variables)
      *variable = buildVariable(&l->entry,
                                buildZero(&l->entry, typeOf(registers->at[0])));
    VEC_PUSH(l->arena, tree.variables, variables);
  }
  writeVectors(l, &tree);
  writeVariable(b, tree.isAlive, buildBool(b, true));

  MlirValue lastPart =
      buildBinaryInt(b, OpSubI, loweredScalar(l, operandOf(op, MergeCount)), 1);
  MlirValue levels =
      buildBinary(b, OpSubI, buildI32(b, 32),
                  buildPurePtx(b, l->i32, VALUES(lastPart), "clz.b32 $0, $1;"));
  Builder outer = *b;
  MlirOperation loop =
      buildFor(b, buildI32(b, 0), levels, buildI32(b, 1), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), outer.location);
  climb(l, &tree,
        buildBinary(b, OpShlI, buildI32(b, 1),
                    mlirBlockGetArgument(b->block, 0)));
  buildEffect(b, OpYield, NO_VALUES);
  l->b = outer;

  readVectors(l, &tree);
  setLoweredScalar(l, mlirOperationGetResult(op, 0),
                   readVariable(b, tree.isAlive, intType(b->context, 1)));
}
