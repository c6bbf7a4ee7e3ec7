// Spelling.h: how each kind of formula is written.
#ifndef TILEC_DIALECT_SPELLING_H
#define TILEC_DIALECT_SPELLING_H

#include "tilec/Dialect/Formula.h"

// Python's levels of precedence, loosest first.
typedef enum {
  LevelConditional,
  LevelOr,
  LevelAnd,
  LevelNot,
  LevelComparison,
  LevelBitOr,
  LevelBitXor,
  LevelBitAnd,
  LevelShift,
  LevelSum,
  LevelProduct,
  LevelUnary,
  LevelAtom, // Leaves and calls.
} Level;

typedef struct {
  // An operator's sign, a function's name, or what a leaf's text has between
  // its name and its axis.
  const char *text;
  Level level;
  int operandCount;
  bool hasAxis;
} Spelling;

extern const Spelling spellings[FormulaKindCount];

// The runtime's limits on an expression, and one on its nodes that keeps
// substitutions from growing without end.
enum { MaxFormulaNesting = 200, MaxFormulaHeight = 1000 };
enum { MaxFormulaSize = 1 << 15 };

// Whether an operator's operand is written in parentheses.
bool needsParentheses(Formula formula, int operand);

#endif
