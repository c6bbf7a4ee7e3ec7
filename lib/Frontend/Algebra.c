// Algebra.c: compares symbols by writing their difference as a sum of terms.
#include "Symbol.h"

#include <string.h>

enum { MaxTerms = 24, MaxRewrites = 200, MaxFacts = 16 };

// Arithmetic wraps, as the kernel's does.
typedef struct {
  uint64_t constant;
  int count;
  struct Term {
    const Symbol *symbol;
    uint64_t factor;
  } terms[MaxTerms];
} Sum;

static void addTerm(Sum *sum, const Symbol *symbol, uint64_t factor) {
  if (symbol->kind == SymbolNumber) {
    sum->constant += factor * (uint64_t)symbol->number;
    return;
  }
  struct Term *term = sum->terms, *end = term + sum->count;
  while (term < end && term->symbol != symbol)
    term++;
  if (term == end)
    sum->terms[sum->count++] = (struct Term){symbol, 0};
  term->factor += factor;
  if (!term->factor)
    memmove(term, term + 1, (sum->terms + --sum->count - term) * sizeof(*term));
}

static bool isSum(const Symbol *symbol) {
  return isOperation(symbol, OperatorAdd) ||
         isOperation(symbol, OperatorSubtract);
}

static bool canExpand(const Symbol *symbol) {
  const Symbol *a = symbol->operands[0], *b = symbol->operands[1];
  if (isOperation(symbol, OperatorMultiply))
    return a->kind == SymbolNumber || b->kind == SymbolNumber || isSum(a) ||
           isSum(b);
  if (isOperation(symbol, OperatorShiftLeft))
    return b->kind == SymbolNumber && (uint64_t)b->number < 64;
  return isSum(symbol);
}

// Adds the parts of a term that canExpand.
static void addExpanded(Symbols *s, Sum *sum, struct Term term) {
  const Symbol *a = term.symbol->operands[0], *b = term.symbol->operands[1];
  if (isSum(term.symbol)) {
    addTerm(sum, a, term.factor);
    addTerm(sum, b,
            term.symbol->op == OperatorAdd ? term.factor : -term.factor);
  } else if (term.symbol->op == OperatorShiftLeft) {
    addTerm(sum, a, term.factor << b->number);
  } else if (a->kind == SymbolNumber) {
    addTerm(sum, b, term.factor * (uint64_t)a->number);
  } else if (b->kind == SymbolNumber) {
    addTerm(sum, a, term.factor * (uint64_t)b->number);
  } else {
    const Symbol *spread = isSum(a) ? a : b;
    for (int i = 0; i < 2; i++) {
      const Symbol *part = spread->operands[i];
      addTerm(sum,
              binarySymbol(s, OperatorMultiply, isSum(a) ? part : a,
                           isSum(a) ? b : part),
              i && spread->op == OperatorSubtract ? -term.factor : term.factor);
    }
  }
}

// Removes the highest term, or the highest that canExpand, into `taken`. Going
// from the top lets the parts that two formulas share cancel unopened.
static bool takeHighest(Symbols *s, Sum *sum, bool mustExpand,
                        struct Term *taken) {
  s->work++;
  const struct Term *best = NULL;
  for (const struct Term *term = sum->terms; term < sum->terms + sum->count;
       term++)
    if ((!mustExpand || canExpand(term->symbol)) &&
        (!best || term->symbol->height > best->symbol->height))
      best = term;
  if (!best || sum->count == MaxTerms)
    return false;
  *taken = *best;
  addTerm(sum, taken->symbol, -taken->factor);
  return true;
}

static Sum subtract(const Symbol *a, const Symbol *b) {
  Sum sum = {0};
  addTerm(&sum, a, 1);
  addTerm(&sum, b, -1);
  return sum;
}

const Symbol *symbolDifference(Symbols *s, const Symbol *a, const Symbol *b) {
  if (isNumber(b, 0) && !isSum(a))
    return a;
  Sum sum = subtract(a, b);
  struct Term term;
  for (int i = 0; i < MaxRewrites && takeHighest(s, &sum, true, &term); i++)
    addExpanded(s, &sum, term);

  const Symbol *result = NULL;
  for (int i = 0; i < sum.count + (sum.constant || !sum.count); i++) {
    uint64_t factor = i < sum.count ? sum.terms[i].factor : sum.constant;
    bool isSubtracted = result && (int64_t)factor < 0;
    const Symbol *part = numberSymbol(s, isSubtracted ? -factor : factor);
    if (i < sum.count)
      part = isNumber(part, 1)
                 ? sum.terms[i].symbol
                 : binarySymbol(s, OperatorMultiply, part, sum.terms[i].symbol);
    result =
        result ? binarySymbol(s, isSubtracted ? OperatorSubtract : OperatorAdd,
                              result, part)
               : part;
  }
  return result;
}

bool provablyEqual(Symbols *s, const Symbol *a, const Symbol *b) {
  return a == b ||
         ((a->height || b->height) && isNumber(symbolDifference(s, a, b), 0));
}

static bool isMultiple(const Symbols *s, const Symbol *symbol,
                       int64_t divisor) {
  FOR_EACH (fact, s->zero) {
    const Symbol *modulus = (*fact)->operands[1];
    if ((*fact)->operands[0] == symbol && modulus->kind == SymbolNumber &&
        modulus->number % divisor == 0)
      return true;
  }
  return false;
}

// For `factor * (x // d)` and `factor * cdiv(x, d)`, with x taken to be a size.
static bool addDivisionBound(Symbols *s, Sum *sum, struct Term term) {
  const Symbol *x = term.symbol->operands[0], *d = term.symbol->operands[1];
  int64_t factor = term.factor;
  if (d->kind != SymbolNumber || d->number <= 0 || factor % d->number)
    return factor > 0 && x->kind != SymbolBinary;
  bool roundsUp = term.symbol->kind == SymbolCeilDiv;
  addTerm(sum, x, factor / d->number);
  if (roundsUp != (factor > 0) && !isMultiple(s, x, d->number))
    sum->constant -=
        (factor > 0 ? term.factor : -term.factor) / d->number * (d->number - 1);
  return true;
}

// Adds something that is no greater than the term, or returns false.
static bool addLowerBound(Symbols *s, Sum *sum, struct Term term) {
  const Symbol *symbol = term.symbol;
  bool isPositive = (int64_t)term.factor > 0;
  if (canExpand(symbol)) {
    addExpanded(s, sum, term);
  } else if (symbol->kind == SymbolUnknown && symbol->operands[0]) {
    addTerm(sum, symbol->operands[!isPositive], term.factor);
  } else if (symbol->kind == SymbolCeilDiv ||
             isOperation(symbol, OperatorQuotient)) {
    return addDivisionBound(s, sum, term);
  } else if (isOperation(symbol, OperatorRemainder) && !isPositive) {
    addTerm(sum, symbol->operands[1], term.factor);
    sum->constant -= term.factor;
  } else {
    return isPositive && (symbol->kind == SymbolDimension ||
                          isOperation(symbol, OperatorRemainder));
  }
  return true;
}

static bool provablyNonNegative(Symbols *s, Sum sum) {
  struct Term term;
  for (int i = 0; i < MaxRewrites && takeHighest(s, &sum, false, &term); i++)
    if (!addLowerBound(s, &sum, term))
      return false;
  return !sum.count && (int64_t)sum.constant >= 0;
}

bool provablyAtMost(Symbols *s, const Symbol *a, const Symbol *b) {
  if (provablyNonNegative(s, subtract(b, a)))
    return true;
  FOR_EACH (fact, s->nonNegative) {
    Sum sum = subtract(b, a);
    addTerm(&sum, *fact, -1);
    if (provablyNonNegative(s, sum))
      return true;
  }
  return false;
}

// Notes that a + gap <= b.
static void assumeOrder(Symbols *s, const Symbol *a, int gap, const Symbol *b) {
  a = binarySymbol(s, OperatorAdd, a, numberSymbol(s, gap));
  if (s->nonNegative.count < MaxFacts)
    VEC_PUSH(s->interner->arena, s->nonNegative,
             binarySymbol(s, OperatorSubtract, b, a));
}

void assumeSymbol(Symbols *s, const Symbol *condition) {
  if (condition->kind != SymbolBinary)
    return;
  const Symbol *a = condition->operands[0], *b = condition->operands[1];
  Operator op = condition->op;
  if (op == OperatorAnd) {
    assumeSymbol(s, a);
    assumeSymbol(s, b);
  } else if (op == OperatorEqual && isOperation(a, OperatorRemainder) &&
             isNumber(b, 0)) {
    if (s->zero.count < MaxFacts)
      VEC_PUSH(s->interner->arena, s->zero, a);
  } else {
    if (op == OperatorEqual || op == OperatorLess || op == OperatorLessEqual)
      assumeOrder(s, a, op == OperatorLess, b);
    if (op == OperatorEqual || op == OperatorGreater ||
        op == OperatorGreaterEqual)
      assumeOrder(s, b, op == OperatorGreater, a);
  }
}
