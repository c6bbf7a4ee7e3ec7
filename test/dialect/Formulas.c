// Formulas.c: random formulas keep their value through printing, parsing and
// the normal form. The values come from plain C, and from the runtime.

#include "Check.h"

#include "tilec/Dialect/Description.h"
#include "tilec/IR/Context.h"
#include "tilec/Support/Bits.h"
#include "tilec_inspect.h"

// So shallow, and with such small leaves, that nothing overflows.
enum { Trials = 4000, Depth = 3, Names = 3, Largest = 9 };

static MlirContext context;
static uint64_t state;

static int64_t randomValue(void) {
  return (int64_t)(nextRandom(&state) % (2 * Largest + 1)) - Largest;
}

static Formula nameAt(int i) {
  return nameFormula(context, (const char[]){(char)('a' + i), 0});
}

static Formula randomFormula(int depth) {
  if (!depth || nextRandom(&state) % 8 == 0)
    return nextRandom(&state) % 2 ? nameAt(nextRandom(&state) % Names)
                                  : numberFormula(context, randomValue());
  // Half are sums and products, on which the normal form has most to do.
  uint64_t kinds = nextRandom(&state) % 2 ? 3 : FormulaKindCount - FormulaAdd;
  FormulaKind kind = FormulaAdd + nextRandom(&state) % kinds;
  Formula a = randomFormula(depth - 1), b = randomFormula(depth - 1);
  if (kind == FormulaShiftLeft || kind == FormulaShiftRight)
    b = numberFormula(context, nextRandom(&state) % 3);
  if (kind == FormulaUnsigned)
    return unsignedFormula(FormulaLess, a, b);
  return operatorFormula(kind, a, kind == FormulaNextPowerOfTwo ? NULL : b,
                         kind == FormulaSelect ? randomFormula(depth - 1)
                                               : NULL);
}

static int64_t quotient(int64_t a, int64_t b) { return b ? a / b : 0; }

static int64_t valueOf(Formula formula, const int64_t *names) {
  if (isLeaf(formula))
    return formula->name ? names[*formula->name - 'a'] : formula->number;
  bool isUnsigned = formula->kind == FormulaUnsigned;
  formula = isUnsigned ? formula->operands[0] : formula;
  int64_t in[3] = {0};
  for (int i = 0; i < 3 && formula->operands[i]; i++)
    in[i] = valueOf(formula->operands[i], names);
  int64_t a = in[0], b = in[1];
  const int64_t results[FormulaKindCount] = {
      [FormulaAdd] = a + b,
      [FormulaSubtract] = a - b,
      [FormulaMultiply] = a * b,
      [FormulaDivide] = quotient(a, b),
      [FormulaRemainder] = a - quotient(a, b) * b,
      [FormulaShiftLeft] = a * (1 << (b & 3)),
      [FormulaShiftRight] = a >> (b & 3),
      [FormulaBitAnd] = a & b,
      [FormulaBitOr] = a | b,
      [FormulaBitXor] = a ^ b,
      [FormulaEqual] = a == b,
      [FormulaNotEqual] = a != b,
      [FormulaLess] =
          isUnsigned ? (uint64_t)a < (uint64_t)b
                     : a<b, [FormulaLessEqual] = a <= b, [FormulaGreater] = a>
                           b,
      [FormulaGreaterEqual] = a >= b,
      [FormulaAnd] = a && b,
      [FormulaOr] = a || b,
      [FormulaMin] = minInt(a, b),
      [FormulaMax] = maxInt(a, b),
      [FormulaCeilDiv] = quotient(a + b - 1, b),
      [FormulaNextPowerOfTwo] = ceilPowerOfTwo(a),
      [FormulaSelect] = a ? b : in[2]};
  return results[formula->kind];
}

static int64_t valueAtLaunch(const char *formula, const int64_t *names) {
  Text text = {0};
  textFormat(&text,
             DESCRIPTION_HEADER "kernel k\nscalar a i64\nscalar b i64\n"
                                "scalar c i64\nvariant v\ngrid 1\ncost %s\n"
                                "launch k\nblocks 1\nthreads 1\n",
             formula);
  TilecModule *module;
  int64_t value;
  CHECK_OK(tilecModuleDescribe(text.data, &module));
  CHECK_OK(tilecEstimateCosts(tilecModuleKernel(module, 0), Names,
                              (const void *[]){names, names + 1, names + 2}, 1,
                              1, &value));
  tilecModuleUnload(module);
  textFree(&text);
  return value;
}

static void checkFormula(Arena *arena, Formula formula) {
  const char *text = formulaText(arena, formula);
  Text fault = {0};
  CHECK(parseFormula(context, stringRef(text), appendToText, &fault) ==
        formula);
  Formula normal = normalForm(formula);
  CHECK(normal && normalForm(normal) == normal);

  int64_t names[Names];
  Map values = {arena};
  for (int i = 0; i < Names; i++)
    mapSet(&values, nameAt(i),
           numberFormula(context, names[i] = randomValue()));
  int64_t value = valueOf(formula, names);
  CHECK(valueAtLaunch(text, names) == value);
  CHECK(valueOf(normal, names) == value);
  CHECK(valueOf(substitute(formula, &values), NULL) == value);
}

static void testIdentities(void) {
  Formula a = nameAt(0), b = nameAt(1), unknown = NULL;
  CHECK(normalForm(times(b, plus(a, 1))) == normalForm(plus(times(a, b), b)));
  CHECK(normalForm(over(plus(a, 63), 64)) == cdiv(a, 64));
  CHECK(formulaIs(normalForm(below(a, plus(a, 1))), 1));
  CHECK(normalCount(cdiv(times(4, a), 4)) == a);
  // For a = -1 that is 0.
  CHECK(normalForm(cdiv(times(4, a), 4)) != a);
  CHECK(both(both(a, b), both(b, a)) == both(a, b));
  CHECK(onlySubtracts(minus(a, plus(a, b))) && !onlySubtracts(minus(a, b)));
  CHECK(!plus(times(0, unknown), a) && !both(a, unknown));
}

// Whatever is said to fit a launch, the runtime reads.
static void testLimits(Arena *arena) {
  const int64_t names[Names] = {0};
  for (int shape = 0; shape < 3; shape++) {
    Formula a = nameAt(0), longest = a;
    for (Formula next = a; fitsLaunch(next);) {
      longest = next;
      next = shape == 0   ? plus(next, a)
             : shape == 1 ? minus(a, next)
                          : smaller(next, a);
    }
    CHECK(longest->height >= 90);
    CHECK(valueAtLaunch(formulaText(arena, longest), names) == 0);
  }
}

int main(void) {
  Arena arena = {0};
  context = createContext();
  testIdentities();
  testLimits(&arena);
  for (int trial = 0; trial < Trials; trial++)
    checkFormula(&arena, randomFormula(Depth));
  arenaFree(&arena);
  mlirContextDestroy(context);
  return 0;
}
