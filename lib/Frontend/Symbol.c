#include "Symbol.h"

#include "tilec/Support/Bits.h"

#include <assert.h>

// A formula may share its parts, so as a tree it could otherwise grow without
// end.
enum { MaxLaunchSize = 500, MaxLaunchHeight = 60 };

static const Symbol *intern(Symbols *s, Symbol symbol) {
  bool isLaunch = symbol.kind != SymbolUnknown;
  int size = 1;
  for (int i = 0; i < 3 && symbol.operands[i]; i++) {
    symbol.height = maxInt(symbol.height, symbol.operands[i]->height + 1);
    isLaunch &= symbol.operands[i]->launchSize > 0;
    size += symbol.operands[i]->launchSize;
  }
  if (isLaunch && size <= MaxLaunchSize && symbol.height <= MaxLaunchHeight)
    symbol.launchSize = (int16_t)size;
  return internBytes(s->interner, &symbol, sizeof(symbol));
}

const Symbol *numberSymbol(Symbols *s, int64_t number) {
  return intern(s, (Symbol){SymbolNumber, .number = number});
}

const Symbol *namedSymbol(Symbols *s, SymbolKind kind, Name name) {
  return intern(s, (Symbol){kind, .name = name});
}

const Symbol *unknownSymbol(Symbols *s, const Symbol *low, const Symbol *high) {
  return intern(s, (Symbol){SymbolUnknown, .number = s->unknownCount++,
                            .operands = {low, high}});
}

const Symbol *binarySymbol(Symbols *s, Operator op, const Symbol *a,
                           const Symbol *b) {
  return intern(s, (Symbol){SymbolBinary, op, .operands = {a, b}});
}

const Symbol *unsignedSymbol(Symbols *s, const Symbol *symbol) {
  Symbol marked = *symbol;
  marked.isUnsigned = true;
  return intern(s, marked);
}

const Symbol *appliedSymbol(Symbols *s, SymbolKind kind, const Symbol *a,
                            const Symbol *b, const Symbol *c) {
  return intern(s, (Symbol){kind, .operands = {a, b, c}});
}

static FormulaKind formulaKindOf(const Symbol *symbol) {
  static const FormulaKind operators[OperatorCount] = {
      [OperatorAdd] = FormulaAdd,
      [OperatorSubtract] = FormulaSubtract,
      [OperatorMultiply] = FormulaMultiply,
      [OperatorQuotient] = FormulaDivide,
      [OperatorRemainder] = FormulaRemainder,
      [OperatorShiftLeft] = FormulaShiftLeft,
      [OperatorShiftRight] = FormulaShiftRight,
      [OperatorBitAnd] = FormulaBitAnd,
      [OperatorBitOr] = FormulaBitOr,
      [OperatorBitXor] = FormulaBitXor,
      [OperatorEqual] = FormulaEqual,
      [OperatorNotEqual] = FormulaNotEqual,
      [OperatorLess] = FormulaLess,
      [OperatorLessEqual] = FormulaLessEqual,
      [OperatorGreater] = FormulaGreater,
      [OperatorGreaterEqual] = FormulaGreaterEqual,
      [OperatorAnd] = FormulaAnd,
      [OperatorOr] = FormulaOr,
      [OperatorMinimum] = FormulaMin,
      [OperatorMaximum] = FormulaMax,
  };
  return symbol->kind == SymbolCeilDiv          ? FormulaCeilDiv
         : symbol->kind == SymbolNextPowerOfTwo ? FormulaNextPowerOfTwo
         : symbol->kind == SymbolSelect         ? FormulaSelect
                                                : operators[symbol->op];
}

Formula symbolFormula(Symbols *s, const Symbol *symbol) {
  assert(symbol->launchSize && "the host can compute it");
  if (symbol->kind == SymbolNumber)
    return numberFormula(s->context, symbol->number);
  if (symbol->name)
    return nameFormula(s->context, symbol->name);
  Formula in[3] = {0};
  s->work++;
  for (int i = 0; i < 3 && symbol->operands[i]; i++)
    in[i] = symbolFormula(s, symbol->operands[i]);
  return symbol->isUnsigned
             ? unsignedFormula(formulaKindOf(symbol), in[0], in[1])
             : operatorFormula(formulaKindOf(symbol), in[0], in[1], in[2]);
}

const char *symbolText(Symbols *s, const Symbol *symbol) {
  return formulaText(s->interner->arena, symbolFormula(s, symbol));
}
