// Formula.h: launch expressions as text, in a normal form.
//
// A formula is written as a sum of products, in a fixed order and with its
// constants folded. So `N * (M + 1)` and `M * N + N` become one string, and
// equal strings prove equal values. Unequal strings prove nothing.
#ifndef TILEC_SUPPORT_FORMULA_H
#define TILEC_SUPPORT_FORMULA_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>
#include <string.h>

// The normal form of `pattern`, in which each %s stands for a whole formula.
// Null if one of them is null, or if the text is no launch expression.
const char *formula(Arena *arena, const char *pattern, ...) PRINTF_LIKE(2);
const char *numberFormula(Arena *arena, int64_t number);

typedef struct {
  const char *name, *value;
} NamedFormula;
typedef VEC(NamedFormula) NamedFormulas;

// The same, with values in the place of the names that are listed.
const char *substitute(Arena *arena, const char *text, NamedFormulas names);

// For a count of blocks, where nothing is negative, so `cdiv(4 * N, 4)` is `N`.
const char *countFormula(Arena *arena, const char *text);
// `a and b`, with each of their conditions once.
const char *conjoin(Arena *arena, const char *a, const char *b);

bool formulaNumber(const char *text, int64_t *number);
// Whether the name, or any that starts so if `isPrefix`, occurs in the text.
bool mentions(const char *text, const char *name, bool isPrefix);

// A null formula equals nothing.
static inline bool sameFormula(const char *a, const char *b) {
  return a && b && !strcmp(a, b);
}

#endif
