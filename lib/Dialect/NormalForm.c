// NormalForm.c: formulas as sums of products.
//
// What is no sum or product, such as `cdiv(M, 64)` or `x.stride0`, is an atom,
// whose own operands are in normal form.
#include "Spelling.h"

#include <stdlib.h>
#include <string.h>

// A product of sums with more terms than this is left as an atom.
enum { MaxTerms = 64 };

typedef struct {
  int64_t factor;
  Formulas atoms; // Sorted.
} Term;
typedef VEC(Term) Sum; // Sorted, with the constant last and no factor of 0.

typedef struct {
  Arena arena;
  MlirContext context;
  const Map *values; // Of leaves. It may be null.
  bool isCount;      // No dividend of a cdiv is negative.
} Normalizer;

//===--- The order of atoms -----------------------------------------------===//

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

// It must not depend on addresses, or output would differ from run to run.
static int compareFormulas(Formula a, Formula b) {
  if (a == b)
    return 0;
  int order = ORDER(a->kind, b->kind);
  if (!order && a->name)
    order = strcmp(a->name, b->name);
  if (!order)
    order = ORDER(a->number, b->number);
  for (int i = 0; !order && i < spellings[a->kind].operandCount; i++)
    order = compareFormulas(a->operands[i], b->operands[i]);
  return order;
}

static int compareAtoms(const void *a, const void *b) {
  return compareFormulas(*(const Formula *)a, *(const Formula *)b);
}

static int compareTerms(const void *left, const void *right) {
  Formulas a = ((const Term *)left)->atoms, b = ((const Term *)right)->atoms;
  int order = ORDER(b.count, a.count);
  for (intptr_t i = 0; !order && i < a.count; i++)
    order = compareFormulas(a.at[i], b.at[i]);
  return order;
}

//===--- Sums of products -------------------------------------------------===//

static Sum single(Normalizer *n, int64_t factor, Formula atom) {
  Term term = {factor};
  if (atom)
    VEC_PUSH(&n->arena, term.atoms, atom);
  Sum sum = {0};
  if (factor)
    VEC_PUSH(&n->arena, sum, term);
  return sum;
}

static bool isConstant(Sum sum, int64_t *value) {
  *value = sum.count ? sum.at[0].factor : 0;
  return !sum.count || !sum.at[0].atoms.count;
}

static Formula toFormula(const Normalizer *n, Sum sum) {
  Formula total = numberFormula(n->context, 0);
  FOR_EACH (term, sum) {
    // The first term's sign goes with its number, if it shows one.
    bool isSubtracted =
        term->factor < 0 &&
        (term > sum.at || (term->factor == -1 && term->atoms.count));
    Formula product =
        numberFormula(n->context, isSubtracted ? -term->factor : term->factor);
    FOR_EACH (atom, term->atoms)
      product = times(product, *atom);
    total = isSubtracted ? minus(total, product) : plus(total, product);
  }
  return total;
}

static Sum opaque(Normalizer *n, FormulaKind kind, Sum a, Sum b) {
  return single(n, 1,
                operatorFormula(kind, toFormula(n, a), toFormula(n, b), NULL));
}

// Sorts the terms and adds up like ones. Fails if that overflows.
static bool collect(Sum *sum) {
  if (sum->count)
    qsort(sum->at, sum->count, sizeof(Term), compareTerms);
  intptr_t kept = 0;
  FOR_EACH (term, *sum) {
    Term *last = kept ? &sum->at[kept - 1] : NULL;
    if (!last || compareTerms(last, term))
      *(last = &sum->at[kept++]) = *term;
    else if (__builtin_add_overflow(last->factor, term->factor, &last->factor))
      return false;
    if (last->factor == INT64_MIN)
      return false;
    kept -= !last->factor;
  }
  sum->count = kept;
  return true;
}

// `kind` adds or subtracts.
static Sum add(Normalizer *n, FormulaKind kind, Sum a, Sum b) {
  Sum sum = {0};
  FOR_EACH (term, a)
    VEC_PUSH(&n->arena, sum, *term);
  FOR_EACH (term, b)
    VEC_PUSH(&n->arena, sum,
             {kind == FormulaAdd ? term->factor : -term->factor, term->atoms});
  return collect(&sum) ? sum : opaque(n, kind, a, b);
}

static Sum multiply(Normalizer *n, Sum a, Sum b) {
  Sum sum = {0};
  if (a.count * b.count > MaxTerms)
    return opaque(n, FormulaMultiply, a, b);
  FOR_EACH (x, a) {
    FOR_EACH (y, b) {
      Term term = {0};
      if (__builtin_mul_overflow(x->factor, y->factor, &term.factor))
        return opaque(n, FormulaMultiply, a, b);
      FOR_EACH (atom, x->atoms)
        VEC_PUSH(&n->arena, term.atoms, *atom);
      FOR_EACH (atom, y->atoms)
        VEC_PUSH(&n->arena, term.atoms, *atom);
      if (term.atoms.count)
        qsort(term.atoms.at, term.atoms.count, sizeof(Formula), compareAtoms);
      VEC_PUSH(&n->arena, sum, term);
    }
  }
  return collect(&sum) ? sum : opaque(n, FormulaMultiply, a, b);
}

//===--- Division ---------------------------------------------------------===//

static bool dividesEveryTerm(Sum sum, int64_t divisor) {
  FOR_EACH (term, sum)
    if (term->factor % divisor)
      return false;
  return true;
}

static Sum divideTerms(Normalizer *n, Sum sum, int64_t divisor) {
  Sum quotient = {0};
  FOR_EACH (term, sum)
    VEC_PUSH(&n->arena, quotient, {term->factor / divisor, term->atoms});
  return quotient;
}

static Sum divideUp(Normalizer *n, Sum a, Sum b, bool isNatural) {
  int64_t x, y;
  if (!isConstant(b, &y) || y <= 0)
    return opaque(n, FormulaCeilDiv, a, b);
  if (y == 1 || (isNatural && dividesEveryTerm(a, y)))
    return divideTerms(n, a, y);
  if (isConstant(a, &x) && x <= INT64_MAX - y)
    return single(n, (x + y - 1) / y, NULL);
  return opaque(n, FormulaCeilDiv, a, b);
}

// `kind` takes the quotient or the remainder.
static Sum divide(Normalizer *n, FormulaKind kind, Sum a, Sum b) {
  int64_t x, y;
  bool wantsRest = kind == FormulaRemainder;
  if (!isConstant(b, &y) || y <= 0)
    return opaque(n, kind, a, b);
  if (!a.count)
    return a;
  if (isConstant(a, &x))
    return single(n, wantsRest ? x % y : x / y, NULL);
  const Term *last = &a.at[a.count - 1];
  if (!wantsRest && !last->atoms.count && last->factor == y - 1)
    return divideUp(n, (Sum){a.at, a.count - 1}, b, false);
  if (!dividesEveryTerm(a, y))
    return opaque(n, kind, a, b);
  return wantsRest ? (Sum){0} : divideTerms(n, a, y);
}

//===--- Comparisons and logic --------------------------------------------===//

// Comparisons, `min` and `max` are settled where the difference is constant.
static Sum compare(Normalizer *n, FormulaKind kind, Sum a, Sum b) {
  int64_t gap;
  if (!isConstant(add(n, FormulaSubtract, a, b), &gap))
    return opaque(n, kind, a, b);
  if (kind == FormulaMin || kind == FormulaMax)
    return (gap < 0) == (kind == FormulaMin) ? a : b;
  bool holds[FormulaKindCount] = {
      [FormulaEqual] = gap == 0,  [FormulaNotEqual] = gap != 0,
      [FormulaLess] = gap < 0,    [FormulaLessEqual] = gap <= 0,
      [FormulaGreater] = gap > 0, [FormulaGreaterEqual] = gap >= 0};
  return single(n, holds[kind], NULL);
}

// 1 where the sum is not 0.
static Sum truthOf(Normalizer *n, Sum sum) {
  Formula formula = toFormula(n, sum);

  return isComparison(formula) || formula->kind == FormulaAnd ||
                 formula->kind == FormulaOr
             ? sum
             : compare(n, FormulaNotEqual, sum, (Sum){0});
}

static Sum logical(Normalizer *n, FormulaKind kind, Sum a, Sum b) {
  int64_t value;
  bool decides = kind == FormulaOr;
  for (int i = 0; i < 2; i++)
    if (isConstant(i ? b : a, &value))
      return (value != 0) == decides ? single(n, decides, NULL)
                                     : truthOf(n, i ? a : b);
  if (kind == FormulaOr)
    return opaque(n, kind, a, b);
  Formula all = both(toFormula(n, a), toFormula(n, b));
  return all->kind == FormulaAnd ? single(n, 1, all) : truthOf(n, a);
}

//===--- Formulas ---------------------------------------------------------===//

static Sum toSum(Normalizer *n, Formula formula);

static Sum leafToSum(Normalizer *n, Formula leaf) {
  const Map *values = n->values;
  Formula value = values ? mapGet(values, leaf) : NULL;
  if (value) {
    n->values = NULL;
    Sum sum = toSum(n, value);
    n->values = values;
    return sum;
  }
  // No factor is the least integer, so that each can be negated.
  return leaf->kind == FormulaNumber && leaf->number != INT64_MIN
             ? single(n, leaf->number, NULL)
             : single(n, 1, leaf);
}

static Sum toSum(Normalizer *n, Formula formula) {
  if (isLeaf(formula))
    return leafToSum(n, formula);
  bool isUnsigned = formula->kind == FormulaUnsigned;
  formula = isUnsigned ? formula->operands[0] : formula;
  FormulaKind kind = formula->kind;
  Sum in[3] = {0};
  for (int i = 0; i < spellings[kind].operandCount; i++)
    in[i] = toSum(n, formula->operands[i]);
  // The rules here are for signed integers that do not wrap.
  if (isUnsigned)
    return single(n, 1,
                  unsignedFormula(kind, toFormula(n, in[0]),
                                  spellings[kind].operandCount > 1
                                      ? toFormula(n, in[1])
                                      : NULL));
  int64_t condition;
  switch (kind) {
  case FormulaAdd:
  case FormulaSubtract:
    return add(n, kind, in[0], in[1]);
  case FormulaMultiply:
    return multiply(n, in[0], in[1]);
  case FormulaDivide:
  case FormulaRemainder:
    return divide(n, kind, in[0], in[1]);
  case FormulaCeilDiv:
    return divideUp(n, in[0], in[1], n->isCount);
  case FormulaAnd:
  case FormulaOr:
    return logical(n, kind, in[0], in[1]);
  case FormulaMin:
  case FormulaMax:
    return compare(n, kind, in[0], in[1]);
  case FormulaNextPowerOfTwo:
    return single(n, 1, nextPowerOfTwoFormula(toFormula(n, in[0])));
  case FormulaSelect:
    if (isConstant(in[0], &condition))
      return in[condition ? 1 : 2];
    return single(
        n, 1,
        ifElse(toFormula(n, in[0]), toFormula(n, in[1]), toFormula(n, in[2])));
  default:
    return (isComparison(formula) ? compare : opaque)(n, kind, in[0], in[1]);
  }
}

static Formula normalize(Formula formula, const Map *values, bool isCount) {
  if (!formula || formula->size > MaxFormulaSize)
    return NULL;
  if (isLeaf(formula) && !values)
    return formula;
  Normalizer n = {.context = formula->context, values, isCount};
  Formula result = toFormula(&n, toSum(&n, formula));
  arenaFree(&n.arena);
  return fitsLaunch(result) ? result : NULL;
}

Formula normalForm(Formula formula) { return normalize(formula, NULL, false); }

Formula substitute(Formula formula, const Map *values) {
  return normalize(formula, values, false);
}

Formula normalCount(Formula formula) { return normalize(formula, NULL, true); }

bool onlySubtracts(Formula formula) {
  Normalizer n = {.context = formula->context};
  Sum sum = toSum(&n, formula);
  bool isNegative = true;
  FOR_EACH (term, sum)
    isNegative &= term->factor < 0;
  arenaFree(&n.arena);
  return isNegative;
}
