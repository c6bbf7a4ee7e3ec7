// PropagateFacts.c: carries facts through a kernel's loops and branches.
#include "FactRules.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Bits.h"

#include <string.h>

Fact factOf(const Facts *facts, MlirValue value) {
  const Fact *fact = mapGet(&facts->known, value.ptr);
  return fact ? *fact : unknownFact(typeOf(value));
}

static Fact *entryFor(Arena *arena, Map *map, MlirValue value) {
  Fact *entry = mapGet(map, value.ptr);
  if (!entry) {
    entry = ARENA_NEW(arena, Fact);
    *entry = unknownFact(typeOf(value));
    mapSet(map, value.ptr, entry);
  }
  return entry;
}

static void record(Facts *facts, MlirValue value, Fact fact) {
  const Fact *assumed = mapGet(&facts->assumed, value.ptr);
  if (assumed) {
    setFactRange(&fact, maxInt(fact.low, assumed->low),
                 minInt(fact.high, assumed->high));
    fact.divisor = maxInt(fact.divisor, assumed->divisor);
  }
  if (fact.low == fact.high)
    fact.divisor = factDivisorOf(fact.low);
  *entryFor(facts->arena, &facts->known, value) = fact;
}

// For a value that is zero. --tile-narrow may have resized a remainder, which
// keeps the low bits that a divisor speaks of.
static void assumeNoRemainder(Facts *facts, MlirValue value) {
  int bits = elementBits(typeOf(value));
  while (hasTrait(definingKind(value), TraitResizes)) {
    value = operandOf(definingOp(value), 0);
    bits = minInt(bits, elementBits(typeOf(value)));
  }
  int64_t modulus;
  MlirOperation op = definingOp(value);
  if (opKind(op) != OpRemSI || !constantInt(operandOf(op, 1), &modulus) ||
      floorLog2(factDivisorOf(modulus)) > bits)
    return;
  Fact *fact = entryFor(facts->arena, &facts->assumed, operandOf(op, 0));
  fact->divisor = maxInt(fact->divisor, factDivisorOf(modulus));
}

static void assume(Facts *facts, MlirValue condition) {
  MlirOperation op = definingOp(condition);
  if (opKind(op) == OpAndI) {
    assume(facts, operandOf(op, 0));
    assume(facts, operandOf(op, 1));
  }
  int64_t bound;
  if (opKind(op) != OpCmpI || !constantInt(operandOf(op, 1), &bound))
    return;
  MlirValue subject = operandOf(op, 0);
  IntPredicate predicate = getIntAttr(op, "predicate", 0);
  Fact *fact = entryFor(facts->arena, &facts->assumed, subject);
  if (predicate == CmpSle || predicate == CmpSlt)
    setFactRange(fact, fact->low, (Wide)bound - (predicate == CmpSlt));
  else if (predicate == CmpSge || predicate == CmpSgt)
    setFactRange(fact, (Wide)bound + (predicate == CmpSgt), fact->high);
  else if (predicate == CmpEq && !bound)
    assumeNoRemainder(facts, subject);
}

// Values that go round a loop start from the best case and only get weaker, so
// the kernel is swept until none changes.
typedef struct {
  Facts *facts;
  bool changed, givesUp;
} Sweep;

static void flowInto(Sweep *sweep, MlirValue target, MlirValue source) {
  Facts *facts = sweep->facts;
  Fact fact = factOf(facts, source), widest = unknownFact(typeOf(target));
  const Fact *old = mapGet(&facts->known, target.ptr);
  if (old) {
    fact = joinFacts(fact, *old);
    fact.low = fact.low < old->low ? widest.low : fact.low;
    fact.high = fact.high > old->high ? widest.high : fact.high;
    sweep->changed |= memcmp(&fact, old, sizeof(fact)) != 0;
  }
  *entryFor(facts->arena, &facts->known, target) =
      sweep->givesUp ? widest : fact;
}

static void flowAll(Sweep *sweep, Values targets, MlirOperation op,
                    intptr_t firstOperand) {
  for (intptr_t i = 0; i < targets.count; i++)
    flowInto(sweep, targets.at[i], operandOf(op, firstOperand + i));
}

static MlirOperation sweepBlock(Sweep *sweep, MlirBlock block);

static void sweepFor(Sweep *sweep, MlirOperation loop) {
  Facts *facts = sweep->facts;
  Values arguments = argumentsOf(facts->arena, blockOf(loop, 0));
  Values carried = sliceValues(arguments, 1, arguments.count - 1);
  Fact lower = factOf(facts, operandOf(loop, 0));
  Fact counter = unknownFact(typeOf(arguments.at[0]));
  counter.divisor =
      minInt(lower.divisor, factOf(facts, operandOf(loop, 2)).divisor);
  if (!hasAttr(loop, "unsignedCmp"))
    setFactRange(&counter, lower.low,
                 ((Wide)factOf(facts, operandOf(loop, 1)).high - 1) &
                     -(Wide)counter.divisor);
  record(facts, arguments.at[0], counter);

  flowAll(sweep, carried, loop, 3);
  flowAll(sweep, carried, sweepBlock(sweep, blockOf(loop, 0)), 0);
  for (intptr_t i = 0; i < carried.count; i++)
    record(facts, mlirOperationGetResult(loop, i),
           factOf(facts, carried.at[i]));
}

static void sweepWhile(Sweep *sweep, MlirOperation loop) {
  Arena *arena = sweep->facts->arena;
  Values carried = argumentsOf(arena, blockOf(loop, 0));
  flowAll(sweep, carried, loop, 0);
  MlirOperation condition = sweepBlock(sweep, blockOf(loop, 0));
  flowAll(sweep, argumentsOf(arena, blockOf(loop, 1)), condition, 1);
  flowAll(sweep, resultsOf(arena, loop), condition, 1);
  flowAll(sweep, carried, sweepBlock(sweep, blockOf(loop, 1)), 0);
}

static void sweepBranches(Sweep *sweep, MlirOperation op) {
  MlirOperation first = sweepBlock(sweep, blockOf(op, 0));
  MlirOperation second = sweepBlock(sweep, blockOf(op, 1));
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    record(sweep->facts, mlirOperationGetResult(op, i),
           joinFacts(factOf(sweep->facts, operandOf(first, i)),
                     factOf(sweep->facts, operandOf(second, i))));
}

// Returns the block's last op.
static MlirOperation sweepBlock(Sweep *sweep, MlirBlock block) {
  MlirOperation last = NO_OP;
  FOR_EACH_OP (op, block) {
    OpKind kind = opKind(op);
    if (kind == OpFor)
      sweepFor(sweep, op);
    else if (kind == OpWhile)
      sweepWhile(sweep, op);
    else if (kind == OpIf || kind == OpSpecialize)
      sweepBranches(sweep, op);
    else if (mlirOperationGetNumResults(op) == 1)
      record(sweep->facts, resultOf(op),
             withHints(inferResult(sweep->facts, op), op));
    last = op;
  }
  return last;
}

Facts analyzeFacts(Arena *arena, MlirOperation kernel) {
  enum { MaxSweeps = 8 };
  Facts facts = {arena, {arena}, {arena}};
  MlirBlock body = blockOf(kernel, 0);
  FOR_EACH_OP (op, body)
    if (opKind(op) == OpAssume)
      assume(&facts, operandOf(op, 0));
  Values parameters = argumentsOf(arena, body);
  FOR_EACH (parameter, parameters) {
    Fact fact = unknownFact(typeOf(*parameter));
    fact.divisor =
        factDivisorOf(attrInt(getArgumentAttr(*parameter, AttrMultipleOf), 1));
    record(&facts, *parameter, fact);
  }

  Sweep sweep = {&facts, true};
  for (int i = 1; sweep.changed && !sweep.givesUp; i++) {
    sweep = (Sweep){&facts, false, i == MaxSweeps};
    sweepBlock(&sweep, body);
  }
  return facts;
}
