// Atomics.c: tile.atomic. Of the threads that hold an element, the first acts,
// and tells the others the result if anything uses it.
//
// An order costs a fence for each instruction that has one. So a thread with
// several elements runs relaxed instructions between one pair of fences.
// --tile-insert-barriers extends the order to the program's other threads.

#include "Walk.h"

#include "tilec/Analysis/Memory.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  Lowering *l;
  const Access *access;
  bool reads;                // Else `red` will do.
  const char *order, *scope; // For each instruction.
  Location at;
} Atomic;

// Gives `fallback` where the guard is false.
static Values buildInstruction(const Atomic *a, const char *operation,
                               MlirValue guard, Values fallback,
                               MlirValue expected, Values words) {
  Lowering *l = a->l;
  bool gives = a->reads || expected.ptr || !strncmp(operation, "exch", 4);
  Asm ptx = {l->arena};
  const char *outputs = gives ? asmUpdates(&ptx, fallback) : "";
  const char *address = asmInput(&ptx, a->at.address);
  const char *compared = expected.ptr ? asmInput(&ptx, expected) : "";
  const char *inputs =
      words.count > 1 ? asmInputs(&ptx, words) : asmInput(&ptx, words.at[0]);
  Values old = buildAsm(
      &l->b, &ptx, "%s%s.%s.%s.global.%s %s%s[%s+%" PRId64 "], %s%s%s;",
      asmGuard(&ptx, guard), gives ? "atom" : "red", a->order, a->scope,
      operation, words.count > 1 || !gives ? outputs : "$0", gives ? ", " : "",
      address, a->at.offset, compared, expected.ptr ? ", " : "", inputs);
  return gives ? old : fallback;
}

static MlirValue asBits(Lowering *l, MlirValue value) {
  return buildBitcast(&l->b, value,
                      intType(l->b.context, elementBits(typeOf(value))));
}

static MlirValue buildScalar(const Atomic *a, const char *operation,
                             MlirValue guard, MlirValue fallback,
                             MlirValue expected, MlirValue value) {
  operation =
      arenaFormat(a->l->arena, "%s%d", operation, elementBits(typeOf(value)));
  return buildInstruction(a, operation, guard, VALUES(fallback), expected,
                          VALUES(value))
      .at[0];
}

// As integers, floats keep their order, but reverse it below zero.
static MlirValue buildExtreme(const Atomic *a, MlirValue bits) {
  Builder *b = &a->l->b;
  bool isMax = isUpdate(a->access, "maxf");
  MlirValue zero = buildZero(b, typeOf(bits));
  MlirValue old = buildScalar(
      a, isMax ? "max.s" : "min.s",
      buildBoth(b, a->at.isValid, buildCompare(b, CmpSge, bits, zero)), zero,
      NO_VALUE, bits);
  return buildScalar(
      a, isMax ? "min.u" : "max.u",
      buildBoth(b, a->at.isValid, buildCompare(b, CmpSlt, bits, zero)), old,
      NO_VALUE, bits);
}

static MlirValue rankOf(Builder *b, MlirValue bits) {
  MlirValue sign = buildBinaryInt(b, OpShrSI, bits, 15);
  return buildBinary(b, OpXorI, bits, buildBinaryInt(b, OpShrUI, sign, 1));
}

static MlirValue buildUpdated(const Atomic *a, MlirValue old,
                              MlirValue expected, MlirValue bits) {
  Lowering *l = a->l;
  Builder *b = &l->b;
  if (isUpdate(a->access, "exchange"))
    return bits;
  if (expected.ptr)
    return buildSelect(b, buildCompare(b, CmpEq, old, expected), bits, old);
  if (isUpdate(a->access, "maxf") || isUpdate(a->access, "minf"))
    return buildSelect(
        b,
        buildCompare(b, isUpdate(a->access, "maxf") ? CmpSgt : CmpSlt,
                     rankOf(b, bits), rankOf(b, old)),
        bits, old);
  MlirType type = registerType(a->access->type);
  return asBits(
      l, buildNamed(
             b, arenaFormat(l->arena, "arith.%s", a->access->update), type,
             VALUES(buildBitcast(b, old, type), buildBitcast(b, bits, type))));
}

// The element within the 16 bits that hold it.
static MlirValue ownPart(Builder *b, MlirValue pair, MlirValue shift) {
  return shift.ptr
             ? buildResize(b, buildBinary(b, OpShrUI, pair, shift), 8, false)
             : pair;
}

// Most updates of 16 bits have no instruction, and retry a compare-and-swap. A
// byte does so on its aligned pair, and leaves the other as it finds it.
static MlirValue buildRetries(Atomic a, MlirValue expected, MlirValue bits) {
  Lowering *l = a.l;
  Builder *b = &l->b, outer = *b;
  MlirValue shift = NO_VALUE;
  if (elementBits(typeOf(bits)) == 8) {
    MlirValue address = buildBinaryInt(b, OpAddI, a.at.address, a.at.offset);
    shift = buildBinaryInt(
        b, OpMulI,
        buildBinaryInt(b, OpAndI, buildResize(b, address, 16, false), 1), 8);
    a.at = (Location){buildBinaryInt(b, OpAndI, address, -2), 0, a.at.isValid};
  }
  MlirType type = intType(b->context, 16);
  MlirValue zero = buildZero(b, type);
  MlirOperation loop =
      buildOp(b, opKindName(OpWhile), VALUES(zero), &type, 1, 2);
  *b = builderAtEnd(addBlock(loop, 0, VALUES(zero)), outer.location);
  MlirValue guess = mlirBlockGetArgument(b->block, 0);
  MlirValue own = ownPart(b, guess, shift);
  MlirValue updated = buildUpdated(&a, own, expected, bits);
  if (shift.ptr) {
    MlirValue change =
        buildResize(b, buildBinary(b, OpXorI, own, updated), 16, false);
    updated =
        buildBinary(b, OpXorI, guess, buildBinary(b, OpShlI, change, shift));
  }
  MlirValue old = buildScalar(&a, "cas.b", a.at.isValid, guess, guess, updated);
  buildEffect(b, OpCondition, VALUES(buildCompare(b, CmpNe, old, guess), old));
  *b = builderAtEnd(addBlock(loop, 1, VALUES(zero)), outer.location);
  buildEffect(b, OpYield, argumentsOf(l->arena, b->block));
  *b = outer;
  // Lanes leave the loop at different times. Without this, ptxas 13.0
  // reconverges them for only the first 16 of a run of shuffles, and the rest
  // read stale values.
  buildWarpSync(b);
  return ownPart(b, resultOf(loop), shift);
}

static MlirValue buildUpdate(const Atomic *a, MlirValue expected,
                             MlirValue bits) {
  static const char *const operations[][2] = {
      {"addi", "add.u"},  {"maxsi", "max.s"}, {"minsi", "min.s"},
      {"maxui", "max.u"}, {"minui", "min.u"}, {"andi", "and.b"},
      {"ori", "or.b"},    {"xori", "xor.b"},  {"exchange", "exch.b"},
      {"cas", "cas.b"}};
  if (elementBits(typeOf(bits)) < (expected.ptr ? 16 : 32))
    return buildRetries(*a, expected, bits);
  for (int i = 0; i < COUNT_OF(operations); i++)
    if (isUpdate(a->access, operations[i][0]))
      return buildScalar(a, operations[i][1], a->at.isValid,
                         buildZero(&a->l->b, typeOf(bits)), expected, bits);
  return buildExtreme(a, bits);
}

static Values buildFloatSum(const Atomic *a, Values elements) {
  Lowering *l = a->l;
  MlirType type = typeOf(elements.at[0]);
  bool isHalf = elementBits(type) == 16;
  Values words = isHalf ? packWords(&l->b, l->arena, elements) : elements;
  const char *operation =
      arenaFormat(l->arena, "add%s%s.%sf%d%s", isHalf ? ".noftz" : "",
                  words.count == 4   ? ".v4"
                  : words.count == 2 ? ".v2"
                                     : "",
                  mlirTypeIsABF16(type) ? "b" : "", elementBits(type),
                  isHalf && elements.count > 1 ? "x2" : "");
  Values old = buildInstruction(a, operation, a->at.isValid,
                                zeros(l, typeOf(words.at[0]), words.count),
                                NO_VALUE, words);
  return isHalf ? unpackWords(&l->b, l->arena, old, type) : old;
}

static Values updateVector(const Atomic *a, const Walk *walk, int reg) {
  Lowering *l = a->l;
  MlirType type = registerType(a->access->type);
  Values elements = vectorAt(l, walk, lowered(l, a->access->value), reg);
  if (isUpdate(a->access, "load"))
    return unpackWords(&l->b, l->arena, loadWords(l, walk, a->at, elements),
                       type);
  if (isUpdate(a->access, "addf") &&
      !(mlirTypeIsABF16(type) &&
        !hasFeature(l->pass->target, FeatureBf16Atomics)))
    return buildFloatSum(a, elements);
  MlirValue expected = a->access->expected;
  if (expected.ptr)
    expected = asBits(l, lowered(l, expected).at[reg]);
  elements.at[0] = buildBitcast(
      &l->b, buildUpdate(a, expected, asBits(l, elements.at[0])), type);
  return elements;
}

static void shareResults(Lowering *l, MlirOperation op, const Layout *layout,
                         Values results) {
  uint32_t replicas = replicaMask(layout);
  if (replicas >= WarpSize) {
    Transfer transfer = denseTransfer(l, op, layout, typeOf(results.at[0]));
    writeShared(l, &transfer, results);
    buildBarrier(l);
    readShared(l, &transfer, results);
  } else if (replicas) {
    MlirValue first =
        buildBinaryInt(&l->b, OpAndI, l->thread, (WarpSize - 1) & ~replicas);
    FOR_EACH (result, results)
      *result = shuffleValue(l, "idx", *result, first);
  }
}

// TMA sees what an acquire brought in only through a proxy fence.
static bool precedesTma(Lowering *l, MlirOperation op) {
  Ops copies = nestedOpsOfKind(l->arena, l->kernel, OpCopy);
  FOR_EACH (copy, copies)
    if (stringAttrIs(*copy, "engine", "tma") &&
        mayPrecede(l->arena, op, operandOf(*copy, 0)))
      return true;
  return false;
}

void lowerAtomic(Lowering *l, MlirOperation op) {
  if (hasAttr(op, AttrTma)) {
    lowerTmaStore(l, op);
    return;
  }
  Walk walk = startWalk(l, op);
  const Access *access = &walk.access;
  narrowWalk(&walk, atomicVectorLength(access, l->pass->target));
  Values results = allocValues(l->arena, registerCount(&walk.layout));
  // A volatile load has no order of its own either.
  bool isSingle = results.count == walk.length && !isUpdate(access, "load");
  bool before = releases(op), after = acquires(op);
  static const char *const orders[] = {"relaxed", "acquire", "release",
                                       "acq_rel"};
  Atomic a = {l, access, hasUses(resultOf(op)) || after,
              orders[isSingle ? 2 * before + after : 0],
              access->scope ? access->scope : "gpu"};
  const char *fence = arenaFormat(l->arena, "fence.acq_rel.%s;", a.scope);
  if (before && !isSingle)
    buildPtx(&l->b, fence, NO_VALUES);
  MlirValue acts = isFirstReplica(l, &walk.layout, walk.thread);
  for (int reg = 0; reg < results.count; reg++) {
    if (reg & walk.vectorMask)
      continue;
    a.at = locate(l, access, &walk.layout, walk.thread, reg);
    a.at.isValid = buildBoth(&l->b, a.at.isValid, acts);
    Values old = updateVector(&a, &walk, reg);
    for (int i = 0; i < walk.length; i++)
      results.at[reg | spreadBits(i, walk.vectorMask)] = old.at[i];
  }
  if (after && !isSingle)
    buildPtx(&l->b, fence, NO_VALUES);
  if (after && precedesTma(l, op))
    buildPtx(&l->b, "fence.proxy.async.global;", NO_VALUES);
  if (hasUses(resultOf(op)))
    shareResults(l, op, &walk.layout, results);
  setLowered(l, resultOf(op), results);
}
