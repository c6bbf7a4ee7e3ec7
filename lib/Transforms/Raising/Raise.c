// Raise.c: recover, under guards, the structure that raw pointers hide.
//
//   load %a[rows % M * sm + columns * sk]      guard sk == 1
//        mask(columns < K)                ->   load view(%a, [M, K], sm)[m, k]
//
// The kernel gets a variant in which
//
// - stride parameters that are likely to be 1 are 1 (UnitStrides.c),
// - divisors that the host knows are positive, and addresses are divided
//   unsigned where they cannot be negative (Naturals.c), and
// - elements that a load repeats are read once (Repeats.c),
//   and affine matrices are blocks of views (Blocks.c), which TMA can move.
//
// A lone matmul gets such a variant for each way that its operands can lie.
// --tile-version adds the guards on alignment. The kernel itself is unchanged,
// and becomes the general variant.

#include "Raise.h"
#include "Naturals.h"
#include "Tiles.h"
#include "Uniform.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/HostValues.h"

enum { MaxTransposable = 2 };
// Proofs add lines to the launch description, which has a limit, in a time that
// grows with their square. Kernels that are unrolled so far go without.
enum { MaxAddressValues = 4096, MaxLaunchSteps = 1024 };

// x - x // d * d  ->  x % d, which has the sign of x.
static void findRemainders(Arena *arena, MlirOperation kernel) {
  Ops differences = nestedOpsOfKind(arena, kernel, OpSubI);
  FOR_EACH (op, differences) {
    MlirValue x = operandOf(*op, 0);
    MlirOperation product = definingOp(operandOf(*op, 1));
    for (int i = 0; i < 2 && opKind(product) == OpMulI; i++) {
      MlirOperation quotient = definingOp(operandOf(product, i));
      MlirValue divisor = operandOf(product, 1 - i);
      if (opKind(quotient) != OpDivSI ||
          !sameValue(operandOf(quotient, 0), x) ||
          !sameValue(operandOf(quotient, 1), divisor))
        continue;
      Builder b = builderBefore(*op);
      replaceOp(*op, buildBinary(&b, OpRemSI, x, divisor));
      break;
    }
  }
}

static bool isDivision(OpKind kind) {
  return kind == OpDivSI || kind == OpRemSI;
}

// The language divides by 1 in place of 0 or -1. With a positive divisor, the
// tests for those fold away.
static void requirePositiveDivisor(Map *names, MlirOperation division) {
  MlirOperation choice = definingOp(withoutSplat(operandOf(division, 1)));
  int64_t constant;
  if (opKind(choice) != OpSelect ||
      !constantInt(operandOf(choice, 1), &constant) || constant != 1 ||
      !isHostValue(operandOf(choice, 2)))
    return;
  MlirValue divisor = operandOf(choice, 2);
  MlirOperation kernel = kernelOf(division);
  FOR_EACH_USE (use, divisor) {
    MlirOperation test = mlirOpOperandGetOwner(use);
    if (opKind(test) != OpCmpI || getIntAttr(test, "predicate", 0) != CmpEq ||
        !constantInt(operandOf(test, 1), &constant) || constant > 0)
      continue;
    addGuard(kernel, above(hostFormula(names, kernel, divisor), 0));
    Builder b = builderBefore(test);
    mlirValueReplaceAllUsesOfWith(resultOf(test), buildBool(&b, false));
  }
}

static Ops addressDivisions(Arena *arena, MlirOperation kernel) {
  Ops divisions = {0};
  Values sources = addressSources(arena, nestedAccesses(arena, kernel));
  FOR_EACH (value, sources)
    if (isDivision(definingKind(*value)))
      VEC_PUSH(arena, divisions, definingOp(*value));
  return divisions;
}

// Only an unsigned remainder is sure to keep neighbours together. Returns how
// many tiles are now divided so.
static int divideUnsigned(Arena *arena, MlirOperation kernel) {
  Naturals naturals = naturalsOf(arena, kernel);
  Ops divisions = addressDivisions(arena, kernel);
  int count = 0;
  FOR_EACH (op, divisions) {
    MlirValue x = operandOf(*op, 0), y = operandOf(*op, 1);
    if (!isTile(typeOf(x)) || !canBeNatural(&naturals, x) ||
        !requireNatural(&naturals, y))
      continue;
    requireNatural(&naturals, x);
    Builder b = builderBefore(*op);
    MlirValue result =
        buildValue(&b, opKind(*op) == OpDivSI ? OpDivUI : OpRemUI, typeOf(x),
                   VALUES(x, y));
    copyAttrs(*op, definingOp(result));
    mlirValueReplaceAllUsesOfWith(resultOf(*op), result);
    count++;
  }
  eraseDeadOps(arena, kernel);
  return count;
}

// The quotients of a tile by a number that only the launch knows.
static Ops hostQuotients(Arena *arena, MlirOperation kernel) {
  Ops quotients = {0}, divisions = addressDivisions(arena, kernel);
  int64_t constant;
  FOR_EACH (op, divisions) {
    MlirValue divisor = withoutSplat(operandOf(*op, 1));
    if (opKind(*op) == OpDivSI && isTile(typeOf(resultOf(*op))) &&
        !isTile(typeOf(divisor)) && !constantInt(divisor, &constant) &&
        isHostValue(divisor))
      VEC_PUSH(arena, quotients, *op);
  }
  return quotients;
}

// Guards that those divisors are whole vectors, and spells them so. All of a
// vector then has one quotient, such as the channel of an image.
static void requireWholeVectors(Arena *arena, MlirOperation kernel) {
  enum { Vector = 8 };
  Map names = {arena};
  Ops quotients = hostQuotients(arena, kernel);
  FOR_EACH (op, quotients) {
    MlirValue divisor = withoutSplat(operandOf(*op, 1));
    addGuard(kernel, divisible(hostFormula(&names, kernel, divisor), Vector));
    Builder b = builderBefore(*op);
    divisor = buildBinaryInt(
        &b, OpMulI, buildBinaryInt(&b, OpDivSI, divisor, Vector), Vector);
    mlirOperationSetOperand(
        *op, 1,
        buildValue(&b, OpSplat, typeOf(resultOf(*op)), VALUES(divisor)));
  }
}

static bool isRaisable(Arena *arena, MlirOperation kernel) {
  // Views gain from raising too, if their indices may wrap.
  bool hasPointers = hasAttr(kernel, AttrWrappingIndices) &&
                     nestedOpsOfKind(arena, kernel, OpDot).count;
  Ops accesses = largeAccesses(arena, kernel);
  FOR_EACH (op, accesses)
    hasPointers |= isPointer(typeOf(rootMemory(operandOf(*op, 0))));
  return hasPointers && !tileOfRunTimeLength(arena, kernel).ptr &&
         !hasAttr(kernel, AttrVariant) && !hasAttr(kernel, AttrRaised) &&
         switchIsOn(kernel, "aligned") &&
         switchAllows(kernel, "raised variant", "raise") &&
         (addressSources(arena, nestedAccesses(arena, kernel)).count <=
              MaxAddressValues ||
          refuse(kernel, "raised variant",
                 "its addresses take over %d operations", MaxAddressValues));
}

static MlirValue sameParameter(MlirOperation kernel, MlirValue parameter) {
  return mlirBlockGetArgument(blockOf(kernel, 0),
                              mlirBlockArgumentGetArgNumber(parameter));
}

// Neighbouring functions with one name would count as two launches of one
// variant. So where the pointer's name is ambiguous, the stride's names the
// operand.
static const char *operandName(UnitStrides guesses, const UnitStride *guess) {
  bool isOwn = isMemoryParameter(guess->pointer);
  FOR_EACH (each, guesses)
    isOwn &= each == guess || !each->other.ptr ||
             !sameValue(each->pointer, guess->pointer);
  return parameterName(isOwn ? guess->pointer : guess->other);
}

// Each bit of `flips` transposes one of the operands that can be. The variant
// goes before the one that it is copied from. One that guesses at its divisors
// is kept only if some load then repeats its elements.
static bool addRaised(Pass *pass, MlirOperation model, UnitStrides guesses,
                      unsigned flips, bool guessesDivisors, bool *hasGained) {
  Arena *arena = pass->arena;
  const char *name = guessesDivisors ? "raised_repeats" : "raised";
  Values units = {0};
  FOR_EACH (guess, guesses) {
    bool isFlipped = guess->other.ptr && flips & 1;
    flips >>= guess->other.ptr != NULL;
    if (isFlipped)
      name = arenaFormat(arena, "%s_%sT", name, operandName(guesses, guess));
    VEC_PUSH(arena, units, isFlipped ? guess->other : guess->likely);
  }
  MlirOperation kernel = addVariant(pass, model, name);
  FOR_EACH (unit, units)
    requireUnit(kernel, sameParameter(kernel, *unit));
  // --tile-tiling skips a kernel that has a variant's name, so the name waits
  // in tile.raised.
  setAttr(kernel, AttrRaised, getAttr(kernel, AttrVariant));
  removeAttr(kernel, AttrVariant);
  if (guesses.count)
    setUnitAttr(kernel, AttrGuessed);
  if (!applySwitch(arena, kernel, "general=0") ||
      (guesses.count && !simplify(pass, kernel)))
    return false;
  if (guessesDivisors)
    requireWholeVectors(arena, kernel);
  int gains = (int)guesses.count + divideUnsigned(arena, kernel);
  int repeats = readRepeatsOnce(arena, kernel);
  gains = guessesDivisors ? repeats : gains + repeats;
  if (nestedOpsOfKind(arena, kernel, OpDot).count)
    gains += raiseBlocks(arena, kernel);
  *hasGained =
      gains && arrayLength(getAttr(kernel, AttrLaunch)) <= MaxLaunchSteps;
  if (*hasGained)
    return simplify(pass, kernel);
  mlirOperationDestroy(kernel);
  return true;
}

// A copy of the kernel, before it, to make the variants from.
static MlirOperation prepareModel(Pass *pass, MlirOperation kernel) {
  MlirOperation model = mlirOperationClone(kernel);
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(kernel), kernel,
                                      model);
  sinkSplats(pass->arena, model);
  if (!simplify(pass, model))
    return NO_OP;
  Map names = {pass->arena};
  Ops divisions = addressDivisions(pass->arena, model);
  FOR_EACH (op, divisions)
    requirePositiveDivisor(&names, *op);
  if (divisions.count && !simplify(pass, model))
    return NO_OP;
  findRemainders(pass->arena, model);
  return model;
}

bool raisePointers(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  if (!isRaisable(arena, kernel))
    return true;
  MlirOperation model = prepareModel(pass, kernel);
  if (!model.ptr)
    return false;
  UnitStrides guesses = guessUnitStrides(arena, model);
  intptr_t dots = nestedOpsOfKind(arena, model, OpDot).count;
  int transposable = 0;
  FOR_EACH (guess, guesses)
    if (dots == 1 && guess->other.ptr && transposable < MaxTransposable)
      transposable++;
    else
      guess->other = NO_VALUE;

  bool hasGained = false;
  if (!dots && hostQuotients(arena, model).count &&
      !addRaised(pass, model, guesses, 0, true, &hasGained))
    return false;
  for (unsigned flips = 0; flips < 1u << transposable; flips++)
    if (!addRaised(pass, model, guesses, flips, false, &hasGained))
      return false;
  mlirOperationDestroy(model);
  // Without matmuls, an aligned variant that is not raised costs little, and
  // takes the calls whose strides were guessed wrong.
  if (!hasGained || (guesses.count && !dots))
    return true;
  if (switchIsOn(kernel, "general"))
    return applySwitch(arena, kernel, "aligned=0");
  mlirOperationDestroy(kernel);
  return true;
}
