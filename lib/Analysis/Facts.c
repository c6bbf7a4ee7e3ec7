#include "tilec/Analysis/Facts.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Bits.h"

#include <string.h>

// Stands for "any power of two", as divides 0.
enum { Unbounded = 1 << 30 };

static int64_t divisorOf(int64_t value) {
  return value ? (int64_t)lowestBit((uint64_t)value | Unbounded) : Unbounded;
}

static Fact unknown(MlirType type) {
  int bits = isInteger(type) ? elementBits(type) : 64;
  int64_t high = (int64_t)(((uint64_t)1 << (bits - 1)) - 1);
  Fact fact = {~high, high, 1};
  for (int axis = 0; axis < MaxRank; axis++)
    fact.run[axis] = (Run){isTile(type) ? 1 : Unbounded, 1, 1};
  return fact;
}

Fact factOf(const Facts *facts, MlirValue value) {
  const Fact *fact = mapGet(&facts->known, value.ptr);
  return fact ? *fact : unknown(typeOf(value));
}

// What divides the first value of each group of `size`.
static int64_t startDivisor(Fact fact, int axis, int64_t size) {
  Run run = fact.run[axis];
  return maxInt(fact.divisor,
                size < run.counting ? minInt(run.divisor, size) : run.divisor);
}

int64_t alignedRun(Fact fact, int axis) {
  return minInt(fact.run[axis].counting, fact.run[axis].divisor);
}

static Run countingRun(Fact fact, int axis, int64_t size) {
  return (Run){fact.run[axis].constant, size, startDivisor(fact, axis, size)};
}

static Fact join(Fact a, Fact b) {
  Fact fact = {minInt(a.low, b.low), maxInt(a.high, b.high),
               minInt(a.divisor, b.divisor)};
  for (int i = 0; i < MaxRank; i++) {
    int64_t size = minInt(a.run[i].counting, b.run[i].counting);
    fact.run[i] =
        (Run){minInt(a.run[i].constant, b.run[i].constant), size,
              minInt(startDivisor(a, i, size), startDivisor(b, i, size))};
  }
  return fact;
}

__extension__ typedef __int128 Wide;

// Narrows the range from the type's own, unless the values may have wrapped.
static void setRange(Fact *fact, Wide low, Wide high) {
  if (low >= fact->low && high <= fact->high && low <= high) {
    fact->low = (int64_t)low;
    fact->high = (int64_t)high;
  }
}

static void setProductRange(Fact *fact, Fact x, int64_t low, int64_t high) {
  Wide corners[] = {(Wide)x.low * low, (Wide)x.low * high, (Wide)x.high * low,
                    (Wide)x.high * high};
  Wide least = corners[0], most = corners[0];
  for (int i = 1; i < 4; i++) {
    least = corners[i] < least ? corners[i] : least;
    most = corners[i] > most ? corners[i] : most;
  }
  setRange(fact, least, most);
}

static bool isShiftCount(Fact y, MlirType type) {
  return y.low == y.high && y.low >= 0 && y.low < minInt(elementBits(type), 63);
}

// Each of these rules refines the fact of an op's integer result, from those
// of its operands.
typedef void Combine(Fact *fact, MlirOperation op, const Fact *in);

static void combineNothing(Fact *fact, MlirOperation op, const Fact *in) {
  (void)fact, (void)op, (void)in;
}

static void combineSum(Fact *fact, MlirOperation op, const Fact *in) {
  Fact x = in[0], y = in[1];
  bool subtracts = opKind(op) == OpSubI;
  if (subtracts)
    setRange(fact, (Wide)x.low - y.high, (Wide)x.high - y.low);
  else
    setRange(fact, (Wide)x.low + y.low, (Wide)x.high + y.high);
  fact->divisor = minInt(x.divisor, y.divisor);
  for (int i = 0; i < MaxRank; i++) {
    int64_t size = minInt(x.run[i].counting, y.run[i].constant);
    if (!subtracts)
      size = maxInt(size, minInt(y.run[i].counting, x.run[i].constant));
    fact->run[i].counting = size;
    fact->run[i].divisor =
        minInt(startDivisor(x, i, size), startDivisor(y, i, size));
  }
}

// The groups in which x counts up without reaching a multiple of y.
static int64_t runBetweenMultiples(Fact x, Fact y, int axis) {
  return minInt(alignedRun(x, axis), minInt(y.run[axis].constant, y.divisor));
}

static void keepConstantBetweenMultiples(Fact *fact, Fact x, Fact y) {
  for (int i = 0; i < MaxRank; i++)
    fact->run[i].constant =
        maxInt(fact->run[i].constant, runBetweenMultiples(x, y, i));
}

// Below 0, a signed division rounds the other way, and so cuts runs elsewhere.
static void inferQuotient(Fact *fact, Fact x, Fact y, bool isUnsigned) {
  if (x.low >= 0 || isUnsigned)
    keepConstantBetweenMultiples(fact, x, y);
  if (y.low < 1 || (isUnsigned && x.low < 0))
    return;
  setRange(fact, x.low / (x.low < 0 ? y.low : y.high),
           x.high / (x.high < 0 ? y.high : y.low));
  if (y.low == y.high && isPowerOfTwo(y.low))
    fact->divisor = maxInt(x.divisor / y.low, 1);
}

// Dividing by 0 is guarded by the front end, or else undefined.
static Fact asDivisor(MlirOperation op, Fact y) {
  if (!hasTrait(opKind(op), TraitUnsigned) && y.low == 0 && y.high > 0)
    y.low = 1;
  return y;
}

static void combineQuotient(Fact *fact, MlirOperation op, const Fact *in) {
  inferQuotient(fact, in[0], asDivisor(op, in[1]),
                hasTrait(opKind(op), TraitUnsigned));
}

static void combineRemainder(Fact *fact, MlirOperation op, const Fact *in) {
  Fact x = in[0], y = asDivisor(op, in[1]);
  bool isUnsigned = hasTrait(opKind(op), TraitUnsigned);
  fact->divisor = minInt(x.divisor, y.divisor);
  for (int i = 0; i < MaxRank && (x.low >= 0 || isUnsigned); i++)
    fact->run[i].counting = fact->run[i].divisor = runBetweenMultiples(x, y, i);
  if (y.low >= 1 && isUnsigned && x.low < 0)
    setRange(fact, 0, y.high - 1);
  else if (y.low >= 1)
    setRange(fact, maxInt(minInt(x.low, 0), 1 - y.high),
             minInt(maxInt(x.high, 0), y.high - 1));
  else if (x.low >= 0)
    setRange(fact, 0, x.high);
}

static void combineComparison(Fact *fact, MlirOperation op, const Fact *in) {
  Fact x = in[0], y = in[1];
  IntPredicate predicate = getIntAttr(op, "predicate", 0);
  if (predicate == CmpSlt || predicate == CmpSge || predicate == CmpUlt ||
      predicate == CmpUge)
    keepConstantBetweenMultiples(fact, x, y);
  else if (predicate != CmpEq && predicate != CmpNe)
    keepConstantBetweenMultiples(fact, y, x);
}

static Fact powerOfTwo(Fact exponent) {
  Fact power = exponent;
  power.low = power.high = (int64_t)1 << exponent.low;
  power.divisor = divisorOf(power.low);
  return power;
}

static void combineProduct(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  setProductRange(fact, in[0], in[1].low, in[1].high);
  fact->divisor = minInt(in[0].divisor * in[1].divisor, Unbounded);
}

static void combineLeftShift(Fact *fact, MlirOperation op, const Fact *in) {
  if (isShiftCount(in[1], typeOf(resultOf(op))))
    combineProduct(fact, op, (Fact[]){in[0], powerOfTwo(in[1])});
}

static void combineRightShift(Fact *fact, MlirOperation op, const Fact *in) {
  if (isShiftCount(in[1], typeOf(resultOf(op))) &&
      (hasTrait(opKind(op), TraitUnsigned) || in[0].low >= 0))
    inferQuotient(fact, in[0], powerOfTwo(in[1]), true);
}

// For a result that, read as unsigned, exceeds neither operand.
static void boundByOperands(Fact *fact, Fact x, Fact y) {
  if (x.low >= 0 && y.low >= 0)
    setRange(fact, 0, minInt(x.high, y.high));
  else if (x.low >= 0 || y.low >= 0)
    setRange(fact, 0, (x.low < 0 ? y : x).high);
}

static void combineAnd(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  boundByOperands(fact, in[0], in[1]);
  fact->divisor = maxInt(in[0].divisor, in[1].divisor);
}

static void combineMinimum(Fact *fact, MlirOperation op, const Fact *in) {
  Fact x = in[0], y = in[1];
  if (hasTrait(opKind(op), TraitUnsigned))
    boundByOperands(fact, x, y);
  else
    setRange(fact, minInt(x.low, y.low), minInt(x.high, y.high));
  fact->divisor = minInt(x.divisor, y.divisor);
}

static void combineMaximum(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  Fact x = in[0], y = in[1];
  setRange(fact, maxInt(x.low, y.low), maxInt(x.high, y.high));
  fact->divisor = minInt(x.divisor, y.divisor);
}

static void combineChoice(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  Fact either = join(in[1], in[2]);
  for (int i = 0; i < MaxRank; i++) {
    either.run[i] = countingRun(
        either, i, minInt(either.run[i].counting, in[0].run[i].constant));
    either.run[i].constant = fact->run[i].constant;
  }
  *fact = either;
}

static void combineResize(Fact *fact, MlirOperation op, const Fact *in) {
  Fact x = in[0];
  int from = elementBits(typeOf(operandOf(op, 0)));
  int narrow = minInt(from, elementBits(typeOf(resultOf(op))));
  if (opKind(op) == OpExtUI && x.low < 0)
    setRange(fact, 0, ((Wide)1 << from) - 1);
  else
    setRange(fact, x.low, x.high);
  // A short group that starts on a multiple of its size never wraps.
  int64_t longest = (int64_t)1 << minInt(narrow - 1, 30);
  fact->divisor = minInt(x.divisor, longest);
  for (int i = 0; i < MaxRank; i++) {
    fact->run[i] = countingRun(x, i, minInt(alignedRun(x, i), longest));
    fact->run[i].divisor = minInt(fact->run[i].divisor, longest);
  }
}

// A result is constant wherever all the op's operands are.
static Fact constantWithOperands(const Facts *facts, MlirOperation op) {
  Fact fact = unknown(typeOf(resultOf(op)));
  for (int axis = 0; axis < MaxRank; axis++)
    fact.run[axis].constant = Unbounded;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    Fact operand = factOf(facts, operandOf(op, i));
    for (int axis = 0; axis < MaxRank; axis++)
      fact.run[axis].constant =
          minInt(fact.run[axis].constant, operand.run[axis].constant);
  }
  return fact;
}

static Combine *const combiners[OpKindCount] = {
#define ARITH(kind, name, traits, facts, ...) [kind] = (facts),
#define OP(kind, ...) [kind] = combineNothing,
#include "tilec/IR/Ops.def"
};

static Fact inferNothing(const Facts *facts, MlirOperation op) {
  (void)facts;
  return unknown(typeOf(resultOf(op)));
}

static Fact inferElementwise(const Facts *facts, MlirOperation op) {
  if (!isElementwise(op))
    return inferNothing(facts, op);
  Fact fact = constantWithOperands(facts, op);
  if (!isInteger(typeOf(resultOf(op))))
    return fact;

  Fact in[3] = {0};
  intptr_t count = mlirOperationGetNumOperands(op);
  for (intptr_t i = 0; i < minInt(count, COUNT_OF(in)); i++)
    in[i] = factOf(facts, operandOf(op, i));
  combiners[opKind(op)](&fact, op, in);
  return fact;
}

static Fact inferUnchanged(const Facts *facts, MlirOperation op) {
  return factOf(facts, operandOf(op, 0));
}

static Fact inferReshape(const Facts *facts, MlirOperation op) {
  Fact source = inferUnchanged(facts, op), fact = source;
  Shape from = valueShape(operandOf(op, 0)), to = valueShape(resultOf(op));
  // An axis keeps its runs if as many elements lie after it as before.
  int64_t after = 1;
  for (int axis = to.rank - 1; axis >= 0; after *= to.dim[axis--]) {
    fact.run[axis] = (Run){1, 1, 1};
    int64_t sourceAfter = 1;
    for (int i = from.rank - 1; i >= 0; sourceAfter *= from.dim[i--])
      if (sourceAfter == after && from.dim[i] > 1) {
        int64_t longest = divisorOf(from.dim[i] | to.dim[axis]);
        fact.run[axis] =
            countingRun(source, i, minInt(source.run[i].counting, longest));
        fact.run[axis].constant = minInt(source.run[i].constant, longest);
      }
  }
  return fact;
}

static Fact inferTranspose(const Facts *facts, MlirOperation op) {
  Fact source = inferUnchanged(facts, op), fact = source;
  int64_t order[MaxRank];
  getIntsAttr(op, "order", order, MaxRank);
  for (int i = 0; i < valueShape(resultOf(op)).rank; i++)
    fact.run[i] = source.run[order[i]];
  return fact;
}

static Fact inferBroadcast(const Facts *facts, MlirOperation op) {
  Fact fact = inferUnchanged(facts, op);
  Shape from = valueShape(operandOf(op, 0));
  for (int i = 0; i < from.rank; i++)
    if (from.dim[i] == 1)
      fact.run[i] = (Run){Unbounded, 1, 1};
  return fact;
}

static Fact inferLoad(const Facts *facts, MlirOperation op) {
  Access access = accessOf(op);
  Fact fact = constantWithOperands(facts, op);
  for (int i = 0; i < access.rank; i++)
    if (access.step[i] >= 0)
      fact.run[access.step[i]].constant = 1;
  return fact;
}

static Fact inferDim(const Facts *facts, MlirOperation op) {
  Fact fact = inferNothing(facts, op);
  MlirValue view = operandOf(op, 0);
  Shape shape = valueShape(view);
  int axis = getIntAttr(op, "axis", 0);
  if (shape.dim[axis] != DYNAMIC_SIZE) {
    setRange(&fact, shape.dim[axis], shape.dim[axis]);
    return fact;
  }
  bool isSmall =
      hasArgumentAttr(view, AttrName) && hasAttr(kernelOf(op), AttrSmall);
  setRange(&fact, 0, isSmall ? SMALL_LIMIT : INT64_MAX);
  if (axis == shape.rank - 1)
    fact.divisor = maxInt(1, attrInt(getArgumentAttr(view, AttrAligned), 1) /
                                 elementBytes(typeOf(view)));
  return fact;
}

static Fact inferRange(MlirOperation op, int64_t low, int64_t high) {
  Fact fact = unknown(typeOf(resultOf(op)));
  setRange(&fact, low, high);
  return fact;
}

static Fact inferConstant(const Facts *facts, MlirOperation op) {
  int64_t value;
  return constantInt(resultOf(op), &value) ? inferRange(op, value, value)
                                           : inferNothing(facts, op);
}

static Fact inferProgramId(const Facts *facts, MlirOperation op) {
  (void)facts;
  int axis = getIntAttr(op, "axis", 0);
  // In a packed kernel, it numbers the packs.
  int64_t pack = axis ? 1 : getIntAttr(kernelOf(op), AttrPack, 1);
  return inferRange(op, 0, (gridLimit(op, axis) - 1) / pack);
}

static Fact inferNumPrograms(const Facts *facts, MlirOperation op) {
  (void)facts;
  return inferRange(op, 1, gridLimit(op, getIntAttr(op, "axis", 0)));
}

static Fact inferAddress(const Facts *facts, MlirOperation op) {
  Fact fact = inferNothing(facts, op);
  fact.divisor = attrInt(getArgumentAttr(operandOf(op, 0), AttrAligned), 1);
  return fact;
}

static Fact inferArange(const Facts *facts, MlirOperation op) {
  (void)facts;
  int64_t length = valueShape(resultOf(op)).dim[0];
  Fact fact = inferRange(op, 0, length - 1);
  fact.run[0] = (Run){1, divisorOf(length),
                      isPowerOfTwo(length) ? Unbounded : divisorOf(length)};
  return fact;
}

static Fact (*const rules[])(const Facts *facts, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, infer, ...) [kind] = (infer),
#include "tilec/IR/Ops.def"
};

static Fact inferResult(const Facts *facts, MlirOperation op) {
  return rules[opKind(op)](facts, op);
}

// What the author has promised of a value, in Triton's terms. A multiple is
// promised only of the start of each run, so it counts where we see runs too.
static Fact withHints(Fact fact, MlirOperation op) {
  Shape shape = valueShape(resultOf(op));
  int64_t multiple[MaxRank] = {0}, counting[MaxRank] = {0},
          constant[MaxRank] = {0};
  if (!mlirOperationGetNumDiscardableAttributes(op) ||
      !isInteger(typeOf(resultOf(op))))
    return fact;
  getIntsAttr(op, AttrDivisibility, multiple, MaxRank);
  getIntsAttr(op, AttrContiguity, counting, MaxRank);
  getIntsAttr(op, AttrConstancy, constant, MaxRank);
  if (!shape.rank && multiple[0] > 0)
    fact.divisor = maxInt(fact.divisor, divisorOf(multiple[0]));
  for (int axis = 0; axis < shape.rank; axis++) {
    Run *run = &fact.run[axis];
    if (constant[axis] > 0)
      run->constant = maxInt(run->constant, divisorOf(constant[axis]));
    if (counting[axis] > 0 && divisorOf(counting[axis]) > run->counting)
      *run = (Run){1, divisorOf(counting[axis]), 1};
    if (multiple[axis] > 0 && run->counting > 1)
      run->divisor = maxInt(run->divisor,
                            minInt(divisorOf(multiple[axis]), run->counting));
    else if (multiple[axis] > 0 && shape.rank == 1 &&
             (opKind(op) == OpLoad || opKind(op) == OpMulI))
      fact.divisor = maxInt(fact.divisor, divisorOf(multiple[axis]));
  }
  return fact;
}

static Fact *entryFor(Arena *arena, Map *map, MlirValue value) {
  Fact *entry = mapGet(map, value.ptr);
  if (!entry) {
    entry = ARENA_NEW(arena, Fact);
    *entry = unknown(typeOf(value));
    mapSet(map, value.ptr, entry);
  }
  return entry;
}

static void record(Facts *facts, MlirValue value, Fact fact) {
  const Fact *assumed = mapGet(&facts->assumed, value.ptr);
  if (assumed) {
    setRange(&fact, maxInt(fact.low, assumed->low),
             minInt(fact.high, assumed->high));
    fact.divisor = maxInt(fact.divisor, assumed->divisor);
  }
  if (fact.low == fact.high)
    fact.divisor = divisorOf(fact.low);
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
      floorLog2(divisorOf(modulus)) > bits)
    return;
  Fact *fact = entryFor(facts->arena, &facts->assumed, operandOf(op, 0));
  fact->divisor = maxInt(fact->divisor, divisorOf(modulus));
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
    setRange(fact, fact->low, (Wide)bound - (predicate == CmpSlt));
  else if (predicate == CmpSge || predicate == CmpSgt)
    setRange(fact, (Wide)bound + (predicate == CmpSgt), fact->high);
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
  Fact fact = factOf(facts, source), widest = unknown(typeOf(target));
  const Fact *old = mapGet(&facts->known, target.ptr);
  if (old) {
    fact = join(fact, *old);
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
  Fact counter = unknown(typeOf(arguments.at[0]));
  counter.divisor =
      minInt(lower.divisor, factOf(facts, operandOf(loop, 2)).divisor);
  if (!hasAttr(loop, "unsignedCmp"))
    setRange(&counter, lower.low,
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
           join(factOf(sweep->facts, operandOf(first, i)),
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
    Fact fact = unknown(typeOf(*parameter));
    fact.divisor =
        divisorOf(attrInt(getArgumentAttr(*parameter, AttrMultipleOf), 1));
    record(&facts, *parameter, fact);
  }

  Sweep sweep = {&facts, true};
  for (int i = 1; sweep.changed && !sweep.givesUp; i++) {
    sweep = (Sweep){&facts, false, i == MaxSweeps};
    sweepBlock(&sweep, body);
  }
  return facts;
}
