#include "tilec/Support/Formula.h"

#include "tilec/Support/Text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MaxTerms = 64, MaxNesting = 180, MaxLength = 1 << 16 };

// A name, a call, or in parentheses anything else that is no sum or product.
typedef VEC(const char *) Atoms;

typedef struct {
  int64_t factor;
  Atoms atoms; // Sorted.
} Term;
typedef VEC(Term) Sum; // Sorted, with the constant last and no factor of 0.

typedef struct {
  Arena *arena;
  const char *at;
  NamedFormulas names;
  int nesting;
  bool hasFailed;
  bool isCount; // No dividend of a cdiv is negative.
} Parser;

//===--- Sums of products -------------------------------------------------===//

static Sum single(Arena *arena, int64_t factor, const char *atom) {
  Term term = {factor};
  if (atom)
    VEC_PUSH(arena, term.atoms, atom);
  Sum sum = {0};
  if (factor)
    VEC_PUSH(arena, sum, term);
  return sum;
}

static bool isConstant(Sum sum, int64_t *value) {
  *value = sum.count ? sum.at[0].factor : 0;
  return !sum.count || !sum.at[0].atoms.count;
}

static const char *print(Arena *arena, Sum sum) {
  Text text = {0};
  FOR_EACH (term, sum) {
    bool isNegative = term->factor < 0;
    uint64_t size =
        isNegative ? -(uint64_t)term->factor : (uint64_t)term->factor;
    textFormat(&text, "%s",
               term == sum.at ? (isNegative ? "-" : "")
                              : (isNegative ? " - " : " + "));
    bool showsFactor = size != 1 || !term->atoms.count;
    if (showsFactor)
      textFormat(&text, "%" PRIu64, size);
    FOR_EACH (atom, term->atoms)
      textFormat(&text, "%s%s",
                 showsFactor || atom > term->atoms.at ? " * " : "", *atom);
  }
  return sum.count ? textToArena(&text, arena) : "0";
}

static bool isAtom(Sum sum) {
  return sum.count == 1 && sum.at[0].factor == 1 && sum.at[0].atoms.count == 1;
}

static const char *printWhole(Arena *arena, Sum sum) {
  const char *text = print(arena, sum);
  return isAtom(sum) && *text == '('
             ? arenaString(arena, text + 1, strlen(text) - 2)
             : text;
}

static const char *printOperand(Arena *arena, Sum sum) {
  int64_t value;
  const char *text = print(arena, sum);
  return isAtom(sum) || (isConstant(sum, &value) && value >= 0)
             ? text
             : arenaFormat(arena, "(%s)", text);
}

static Sum opaque(Arena *arena, Sum a, const char *sign, Sum b) {
  return single(arena, 1,
                arenaFormat(arena, "(%s %s %s)", printOperand(arena, a), sign,
                            printOperand(arena, b)));
}

static int compareTerms(const void *left, const void *right) {
  Atoms a = ((const Term *)left)->atoms, b = ((const Term *)right)->atoms;
  int order = (a.count < b.count) - (a.count > b.count);
  for (intptr_t i = 0; !order && i < a.count; i++)
    order = strcmp(a.at[i], b.at[i]);
  return order;
}

static int compareAtoms(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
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

static Sum add(Arena *arena, Sum a, Sum b, int sign) {
  Sum sum = {0};
  FOR_EACH (term, a)
    VEC_PUSH(arena, sum, *term);
  FOR_EACH (term, b)
    VEC_PUSH(arena, sum, {sign * term->factor, term->atoms});
  return collect(&sum) ? sum : opaque(arena, a, sign < 0 ? "-" : "+", b);
}

static Sum multiply(Arena *arena, Sum a, Sum b) {
  Sum sum = {0};
  if (a.count * b.count > MaxTerms)
    return opaque(arena, a, "*", b);
  FOR_EACH (x, a) {
    FOR_EACH (y, b) {
      Term term = {0};
      if (__builtin_mul_overflow(x->factor, y->factor, &term.factor))
        return opaque(arena, a, "*", b);
      FOR_EACH (atom, x->atoms)
        VEC_PUSH(arena, term.atoms, *atom);
      FOR_EACH (atom, y->atoms)
        VEC_PUSH(arena, term.atoms, *atom);
      if (term.atoms.count)
        qsort(term.atoms.at, term.atoms.count, sizeof(char *), compareAtoms);
      VEC_PUSH(arena, sum, term);
    }
  }
  return collect(&sum) ? sum : opaque(arena, a, "*", b);
}

static bool dividesEveryTerm(Sum sum, int64_t divisor) {
  FOR_EACH (term, sum)
    if (term->factor % divisor)
      return false;
  return true;
}

static Sum call(Arena *arena, const char *name, Sum a, Sum b);

static Sum divide(Arena *arena, Sum a, const char *sign, Sum b) {
  int64_t x, y;
  bool wantsRest = *sign == '%';
  if (!isConstant(b, &y) || y <= 0)
    return opaque(arena, a, sign, b);
  if (isConstant(a, &x))
    return single(arena, wantsRest ? x % y : x / y, NULL);
  const Term *last = &a.at[a.count - 1];
  if (!wantsRest && !last->atoms.count && last->factor == y - 1)
    return call(arena, "cdiv", (Sum){a.at, a.count - 1}, b);
  if (!dividesEveryTerm(a, y))
    return opaque(arena, a, sign, b);
  Sum quotient = {0};
  FOR_EACH (term, a)
    if (!wantsRest)
      VEC_PUSH(arena, quotient, {term->factor / y, term->atoms});
  return quotient;
}

//===--- The other operators ----------------------------------------------===//

static Sum compare(Arena *arena, Sum a, const char *sign, Sum b) {
  int64_t gap;
  if (!isConstant(add(arena, a, b, -1), &gap))
    return opaque(arena, a, sign, b);
  bool holds = *sign == '!' ? gap != 0
               : gap        ? *sign == (gap < 0 ? '<' : '>')
                            : sign[1] == '=';
  return single(arena, holds, NULL);
}

// Where an operand that printOperand wrote ends.
static const char *operandEnd(const char *at) {
  for (int depth = 0; *at && (depth || !strchr(" )", *at)); at++)
    depth += (*at == '(') - (*at == ')');
  return at;
}

// Adds the operands of an `and`, or else the whole, unless they are there.
static void addConditions(Arena *arena, Atoms *all, const char *text) {
  static const char sign[] = " and ";
  bool isList =
      *text == '(' && !strncmp(operandEnd(text + 1), sign, strlen(sign));
  for (const char *at = text + isList, *end;; at = end + strlen(sign)) {
    end = operandEnd(at);
    const char *condition = arenaString(arena, at, end - at);
    bool isNew = true;
    FOR_EACH (known, *all)
      isNew &= strcmp(*known, condition) != 0;
    if (isNew)
      VEC_PUSH(arena, *all, condition);
    if (*end != ' ')
      return;
  }
}

// Whether it is 0 or 1 already, going by its outermost operator.
static bool isTruth(Sum sum) {
  static const char *const signs[] = {
      " == ", " != ", " < ", " <= ", " > ", " >= ", " and ", " or "};
  if (!isAtom(sum) || *sum.at[0].atoms.at[0] != '(')
    return false;
  const char *at = operandEnd(sum.at[0].atoms.at[0] + 1);
  for (intptr_t i = 0; i < COUNT_OF(signs); i++)
    if (!strncmp(at, signs[i], strlen(signs[i])))
      return true;
  return false;
}

static Sum logical(Arena *arena, Sum a, const char *sign, Sum b) {
  int64_t value;
  bool decides = *sign == 'o';
  for (int i = 0; i < 2; i++) {
    Sum other = i ? a : b;
    if (isConstant(i ? b : a, &value))
      return (value != 0) == decides ? single(arena, decides, NULL)
             : isTruth(other)        ? other
                                     : compare(arena, other, "!=", (Sum){0});
  }
  if (decides)
    return opaque(arena, a, sign, b);
  Atoms all = {0};
  addConditions(arena, &all, printOperand(arena, a));
  addConditions(arena, &all, printOperand(arena, b));
  if (all.count == 1)
    return isTruth(a) ? a : compare(arena, a, "!=", (Sum){0});
  Text text = {0};
  FOR_EACH (condition, all)
    textFormat(&text, "%s%s", condition == all.at ? "(" : " and ", *condition);
  textFormat(&text, ")");
  return single(arena, 1, textToArena(&text, arena));
}

static Sum apply(Arena *arena, Sum a, const char *sign, Sum b) {
  if (*sign == '+' || *sign == '-')
    return add(arena, a, b, *sign == '+' ? 1 : -1);
  if (*sign == '*')
    return multiply(arena, a, b);
  if (*sign == '/' || *sign == '%')
    return divide(arena, a, sign, b);
  if (isalpha((unsigned char)*sign))
    return logical(arena, a, sign, b);
  if (strchr("&|^", *sign) || (*sign != '=' && sign[1] == *sign))
    return opaque(arena, a, sign, b);
  return compare(arena, a, sign, b);
}

static Sum call(Arena *arena, const char *name, Sum a, Sum b) {
  int64_t x, y;
  bool isDivision = !strcmp(name, "cdiv") && isConstant(b, &y) && y > 0;
  if (isDivision && y == 1)
    return a;
  if (isDivision && isConstant(a, &x) && x <= INT64_MAX - y)
    return single(arena, (x + y - 1) / y, NULL);
  if ((!strcmp(name, "min") || !strcmp(name, "max")) &&
      isConstant(add(arena, a, b, -1), &x))
    return (x < 0) == (name[1] == 'i') ? a : b;
  return single(arena, 1,
                arenaFormat(arena, "%s(%s, %s)", name, printWhole(arena, a),
                            printWhole(arena, b)));
}

//===--- Parsing ----------------------------------------------------------===//

// Python's levels of precedence. A sign comes before those that it starts with.
enum { LevelAny, LevelOr, LevelAnd, LevelNot, LevelUnary = 11 };
static const struct {
  const char *sign;
  int level;
} operators[] = {{"or", LevelOr}, {"and", LevelAnd}, {"<<", 8}, {">>", 8},
                 {"==", 4},       {"!=", 4},         {"<=", 4}, {">=", 4},
                 {"<", 4},        {">", 4},          {"|", 5},  {"^", 6},
                 {"&", 7},        {"+", 9},          {"-", 9},  {"*", 10},
                 {"//", 10},      {"%", 10}};

static bool isInName(char c) {
  return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '.';
}

static bool comesNext(Parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  size_t length = strlen(token);
  return !strncmp(p->at, token, length) &&
         !(isInName(*token) && isInName(p->at[length]));
}

static bool take(Parser *p, const char *token) {
  bool isNext = comesNext(p, token);
  p->at += isNext ? strlen(token) : 0;
  return isNext;
}

static void expect(Parser *p, const char *token) {
  p->hasFailed |= !take(p, token);
}

static Sum parseLevel(Parser *p, int level);

static Sum parseCall(Parser *p, const char *name) {
  Sum a = parseLevel(p, LevelAny);
  if (!take(p, ","))
    return single(
        p->arena, 1,
        arenaFormat(p->arena, "%s(%s)", name, printWhole(p->arena, a)));
  Sum b = parseLevel(p, LevelAny);
  int64_t divisor;
  if (p->isCount && !strcmp(name, "cdiv") && isConstant(b, &divisor) &&
      divisor > 0 && dividesEveryTerm(a, divisor))
    return divide(p->arena, a, "//", b);
  return call(p->arena, name, a, b);
}

static Sum parseNamed(Parser *p, const char *name) {
  if (take(p, "(")) {
    Sum result = parseCall(p, name);
    expect(p, ")");
    return result;
  }
  FOR_EACH (named, p->names) {
    if (strcmp(named->name, name) != 0)
      continue;
    Parser inner = {p->arena, named->value ? named->value : ""};
    Sum value = parseLevel(&inner, LevelAny);
    p->hasFailed |= inner.hasFailed || *inner.at;
    return value;
  }
  return single(p->arena, 1, name);
}

static Sum parseOperand(Parser *p) {
  if (take(p, "not"))
    return compare(p->arena, parseLevel(p, LevelNot), "==", (Sum){0});
  if (take(p, "-"))
    return add(p->arena, (Sum){0}, parseLevel(p, LevelUnary), -1);
  if (take(p, "(")) {
    Sum inner = parseLevel(p, LevelAny);
    expect(p, ")");
    return inner;
  }
  const char *start = p->at;
  while (isInName(*p->at))
    p->at++;
  const char *word = arenaString(p->arena, start, p->at - start);
  int64_t number = 0;
  if (*word && !isdigit((unsigned char)*word))
    return parseNamed(p, word);
  p->hasFailed |= !formulaNumber(word, &number);
  return single(p->arena, number, NULL);
}

static Sum parseConditional(Parser *p, Sum then) {
  Sum condition = parseLevel(p, LevelOr);
  expect(p, "else");
  Sum otherwise = parseLevel(p, LevelAny);
  int64_t value;
  if (isConstant(condition, &value))
    return value ? then : otherwise;
  return single(p->arena, 1,
                arenaFormat(p->arena, "(%s if %s else %s)",
                            printOperand(p->arena, then),
                            printOperand(p->arena, condition),
                            printOperand(p->arena, otherwise)));
}

static Sum parseLevel(Parser *p, int level) {
  p->hasFailed |= p->nesting == MaxNesting;
  if (p->hasFailed)
    return (Sum){0};
  p->nesting++;
  Sum left = parseOperand(p);
  for (intptr_t i = 0; i < COUNT_OF(operators) && !p->hasFailed; i++) {
    if (!comesNext(p, operators[i].sign))
      continue;
    if (operators[i].level < level)
      break;
    take(p, operators[i].sign);
    left = apply(p->arena, left, operators[i].sign,
                 parseLevel(p, operators[i].level + 1));
    i = -1;
  }
  if (level == LevelAny && take(p, "if"))
    left = parseConditional(p, left);
  p->nesting--;
  return left;
}

static const char *normalize(Arena *arena, const char *text,
                             NamedFormulas names, bool isCount) {
  if (!text)
    return NULL;
  Arena scratch = {0};
  Parser p = {&scratch, text, names, .isCount = isCount};
  const char *result = printWhole(&scratch, parseLevel(&p, LevelAny));
  result = p.hasFailed || *p.at || strlen(result) > MaxLength
               ? NULL
               : arenaString(arena, result, strlen(result));
  arenaFree(&scratch);
  return result;
}

const char *substitute(Arena *arena, const char *text, NamedFormulas names) {
  return normalize(arena, text, names, false);
}

const char *countFormula(Arena *arena, const char *text) {
  return normalize(arena, text, (NamedFormulas){0}, true);
}

const char *formula(Arena *arena, const char *pattern, ...) {
  Text text = {0};
  bool isWhole = true;
  va_list arguments;
  va_start(arguments, pattern);
  for (const char *at = pattern; *at; at++) {
    bool isEscape = *at == '%';
    at += isEscape;
    if (!isEscape || *at == '%') {
      textAppend(&text, at, 1);
      continue;
    }
    const char *part = va_arg(arguments, const char *);
    isWhole &= part != NULL;
    textFormat(&text, "(%s)", part ? part : "");
  }
  va_end(arguments);
  const char *result =
      isWhole ? substitute(arena, textString(&text), (NamedFormulas){0}) : NULL;
  textFree(&text);
  return result;
}

const char *conjoin(Arena *arena, const char *a, const char *b) {
  if (sameFormula(a, "1") || sameFormula(b, "1"))
    return sameFormula(a, "1") ? b : a;
  return formula(arena, "%s and %s", a, b);
}

const char *numberFormula(Arena *arena, int64_t number) {
  return number == INT64_MIN ? arenaFormat(arena, "%" PRId64 " - 1", number + 1)
                             : arenaFormat(arena, "%" PRId64, number);
}

bool formulaNumber(const char *text, int64_t *number) {
  if (!text)
    return false;
  char *end;
  errno = 0;
  *number = strtoll(text, &end, 10);
  return end > text && !*end && !errno;
}

bool mentions(const char *text, const char *name, bool isPrefix) {
  for (const char *at = text; (at = strstr(at, name)); at++)
    if ((at == text || !isInName(at[-1])) &&
        (isPrefix || !isInName(at[strlen(name)])))
      return true;
  return false;
}
