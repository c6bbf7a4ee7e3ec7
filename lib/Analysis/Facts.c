// Facts.c: what each op tells of its result, given the facts of its operands.
#include "FactRules.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Bits.h"

#include <string.h>

// Stands for every power of two, since all of them divide 0.
enum { Unbounded = 1 << 30 };

int64_t factDivisorOf(int64_t value) {
  return value ? (int64_t)lowestBit((uint64_t)value | Unbounded) : Unbounded;
}

Fact unknownFact(MlirType type) {
  int bits = isInteger(type) ? elementBits(type) : 64;
  int64_t high = (int64_t)(((uint64_t)1 << (bits - 1)) - 1);
  Fact fact = {~high, high, 1};
  for (int axis = 0; axis < MaxRank; axis++)
    fact.run[axis] = (Run){isTile(type) ? 1 : Unbounded, 1, 1};
  return fact;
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

Fact joinFacts(Fact a, Fact b) {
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

// Narrows the range from the type's own, unless the values may have wrapped.
void setFactRange(Fact *fact, Wide low, Wide high) {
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
  setFactRange(fact, least, most);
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
    setFactRange(fact, (Wide)x.low - y.high, (Wide)x.high - y.low);
  else
    setFactRange(fact, (Wide)x.low + y.low, (Wide)x.high + y.high);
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
  setFactRange(fact, x.low / (x.low < 0 ? y.low : y.high),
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
    setFactRange(fact, 0, y.high - 1);
  else if (y.low >= 1)
    setFactRange(fact, maxInt(minInt(x.low, 0), 1 - y.high),
                 minInt(maxInt(x.high, 0), y.high - 1));
  else if (x.low >= 0)
    setFactRange(fact, 0, x.high);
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
  power.divisor = factDivisorOf(power.low);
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
    setFactRange(fact, 0, minInt(x.high, y.high));
  else if (x.low >= 0 || y.low >= 0)
    setFactRange(fact, 0, (x.low < 0 ? y : x).high);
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
    setFactRange(fact, minInt(x.low, y.low), minInt(x.high, y.high));
  fact->divisor = minInt(x.divisor, y.divisor);
}

static void combineMaximum(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  Fact x = in[0], y = in[1];
  setFactRange(fact, maxInt(x.low, y.low), maxInt(x.high, y.high));
  fact->divisor = minInt(x.divisor, y.divisor);
}

static void combineChoice(Fact *fact, MlirOperation op, const Fact *in) {
  (void)op;
  Fact either = joinFacts(in[1], in[2]);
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
    setFactRange(fact, 0, ((Wide)1 << from) - 1);
  else
    setFactRange(fact, x.low, x.high);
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
  Fact fact = unknownFact(typeOf(resultOf(op)));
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
  return unknownFact(typeOf(resultOf(op)));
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
        int64_t longest = factDivisorOf(from.dim[i] | to.dim[axis]);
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
    setFactRange(&fact, shape.dim[axis], shape.dim[axis]);
    return fact;
  }
  bool isSmall =
      hasArgumentAttr(view, AttrName) && hasAttr(kernelOf(op), AttrSmall);
  setFactRange(&fact, 0, isSmall ? SMALL_LIMIT : INT64_MAX);
  if (axis == shape.rank - 1)
    fact.divisor = maxInt(1, attrInt(getArgumentAttr(view, AttrAligned), 1) /
                                 elementBytes(typeOf(view)));
  return fact;
}

static Fact inferRange(MlirOperation op, int64_t low, int64_t high) {
  Fact fact = unknownFact(typeOf(resultOf(op)));
  setFactRange(&fact, low, high);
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
  // In a packed kernel, program_id(0) counts groups of `pack` programs.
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
  fact.run[0] = (Run){1, factDivisorOf(length),
                      isPowerOfTwo(length) ? Unbounded : factDivisorOf(length)};
  return fact;
}

static Fact (*const rules[])(const Facts *facts, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, infer, ...) [kind] = (infer),
#include "tilec/IR/Ops.def"
};

Fact inferResult(const Facts *facts, MlirOperation op) {
  return rules[opKind(op)](facts, op);
}

// What the author has promised of a value, in Triton's terms. A multiple is
// promised only of the start of each run, so it counts where we see runs too.
Fact withHints(Fact fact, MlirOperation op) {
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
    fact.divisor = maxInt(fact.divisor, factDivisorOf(multiple[0]));
  for (int axis = 0; axis < shape.rank; axis++) {
    Run *run = &fact.run[axis];
    if (constant[axis] > 0)
      run->constant = maxInt(run->constant, factDivisorOf(constant[axis]));
    if (counting[axis] > 0 && factDivisorOf(counting[axis]) > run->counting)
      *run = (Run){1, factDivisorOf(counting[axis]), 1};
    if (multiple[axis] > 0 && run->counting > 1)
      run->divisor = maxInt(
          run->divisor, minInt(factDivisorOf(multiple[axis]), run->counting));
    else if (multiple[axis] > 0 && shape.rank == 1 &&
             (opKind(op) == OpLoad || opKind(op) == OpMulI))
      fact.divisor = maxInt(fact.divisor, factDivisorOf(multiple[axis]));
  }
  return fact;
}
