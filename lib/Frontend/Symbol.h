// Symbol.h: how a run-time integer was computed.
//
// Symbols give the length of `x[i * B : (i + 1) * B]`, tell whether two axes of
// run-time length agree, and become the formulas of a launch.
// They are interned, so that equal formulas have one address.
#ifndef TILEC_FRONTEND_SYMBOL_H
#define TILEC_FRONTEND_SYMBOL_H

#include "Syntax/Ast.h"

#include "tilec/Dialect/Formula.h"

typedef enum {
  SymbolNumber,
  SymbolDimension,
  SymbolParameter,
  SymbolUnknown, // Lies from operands[0] to operands[1], if it has them.
  SymbolBinary,
  SymbolCeilDiv,
  SymbolNextPowerOfTwo,
  SymbolSelect,
} SymbolKind;

typedef struct Symbol Symbol;
struct Symbol {
  SymbolKind kind;
  Operator op;
  int32_t height;
  int16_t launchSize; // Its nodes as a launch expression; 0 if it is not one.
  int16_t isUnsigned; // Its operator works on u64. No byte may be padding.
  int64_t number;     // For an unknown, what tells it from the others.
  Name name;
  const Symbol *operands[3];
};

typedef struct {
  Interner *interner;
  MlirContext context; // Of their formulas.
  int64_t unknownCount;
  int64_t work; // Steps of reasoning so far, which count towards a limit.
  // What the kernel's asserts say: these are not negative, and these are zero.
  VEC(const Symbol *) nonNegative, zero;
} Symbols;

const Symbol *numberSymbol(Symbols *s, int64_t number);
const Symbol *namedSymbol(Symbols *s, SymbolKind kind, Name name);
// A value that equals no other. The bounds are both null or both given.
const Symbol *unknownSymbol(Symbols *s, const Symbol *low, const Symbol *high);
const Symbol *binarySymbol(Symbols *s, Operator op, const Symbol *a,
                           const Symbol *b);
// For the kinds after SymbolBinary. Unused operands are null.
const Symbol *appliedSymbol(Symbols *s, SymbolKind kind, const Symbol *a,
                            const Symbol *b, const Symbol *c);
// The same operator, on the same bits read as u64.
const Symbol *unsignedSymbol(Symbols *s, const Symbol *symbol);

static inline bool isNumber(const Symbol *symbol, int64_t number) {
  return symbol->kind == SymbolNumber && symbol->number == number;
}
static inline bool isOperation(const Symbol *symbol, Operator op) {
  return symbol->kind == SymbolBinary && symbol->op == op;
}

// For both, the symbol must be a launch expression.
Formula symbolFormula(Symbols *s, const Symbol *symbol);
const char *symbolText(Symbols *s, const Symbol *symbol);

// Algebra.c

// a - b, with like terms collected.
const Symbol *symbolDifference(Symbols *s, const Symbol *a, const Symbol *b);
bool provablyEqual(Symbols *s, const Symbol *a, const Symbol *b);
// Ignores overflow, so it serves diagnostics but never code generation.
bool provablyAtMost(Symbols *s, const Symbol *a, const Symbol *b);
void assumeSymbol(Symbols *s, const Symbol *condition);

#endif
