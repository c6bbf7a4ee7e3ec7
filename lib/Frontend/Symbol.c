#include "Symbol.h"

#include "tilec/Support/Bits.h"
#include "tilec/Support/Text.h"

#include <assert.h>
#include <inttypes.h>

// A formula may share its parts, so its text could otherwise grow without end.
enum { MaxLaunchSize = 500, MaxLaunchHeight = 60 };

static const Symbol *intern(Symbols *s, Symbol symbol) {
  bool isLaunch = symbol.kind != SymbolUnknown;
  int32_t size = 1;
  for (int i = 0; i < 3 && symbol.operands[i]; i++) {
    symbol.height = maxInt(symbol.height, symbol.operands[i]->height + 1);
    isLaunch &= symbol.operands[i]->launchSize > 0;
    size += symbol.operands[i]->launchSize;
  }
  if (isLaunch && size <= MaxLaunchSize && symbol.height <= MaxLaunchHeight)
    symbol.launchSize = size;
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

const Symbol *appliedSymbol(Symbols *s, SymbolKind kind, const Symbol *a,
                            const Symbol *b, const Symbol *c) {
  return intern(s, (Symbol){kind, .operands = {a, b, c}});
}

static void print(Text *text, const Symbol *symbol, Precedence least);

static void printCall(Text *text, const char *name, const Symbol *symbol) {
  textFormat(text, "%s(", name);
  for (int i = 0; symbol->operands[i]; i++) {
    textFormat(text, "%s", i ? ", " : "");
    print(text, symbol->operands[i], PrecedenceConditional);
  }
  textFormat(text, ")");
}

static void printBinary(Text *text, const Symbol *symbol) {
  Precedence level = operatorPrecedence(symbol->op);
  if (level == PrecedenceAtom) {
    printCall(text, operatorSpelling(symbol->op), symbol);
    return;
  }
  // Comparisons must not chain.
  print(text, symbol->operands[0], level + (level == PrecedenceComparison));
  textFormat(text, " %s ", operatorSpelling(symbol->op));
  print(text, symbol->operands[1], level + 1);
}

static void printBare(Text *text, const Symbol *symbol) {
  switch (symbol->kind) {
  case SymbolNumber:
    if (symbol->number == INT64_MIN)
      textFormat(text, "(%" PRId64 " - 1)", INT64_MIN + 1);
    else
      textFormat(text, "%" PRId64, symbol->number);
    return;
  case SymbolDimension:
  case SymbolParameter:
    textFormat(text, "%s", symbol->name);
    return;
  case SymbolBinary:
    printBinary(text, symbol);
    return;
  case SymbolCeilDiv:
    printCall(text, "cdiv", symbol);
    return;
  case SymbolNextPowerOfTwo:
    printCall(text, "next_power_of_2", symbol);
    return;
  case SymbolSelect:
    print(text, symbol->operands[1], PrecedenceOr);
    textFormat(text, " if ");
    print(text, symbol->operands[0], PrecedenceOr);
    textFormat(text, " else ");
    print(text, symbol->operands[2], PrecedenceConditional);
    return;
  case SymbolUnknown:
    assert(false && "only launch expressions have a text");
  }
}

static void print(Text *text, const Symbol *symbol, Precedence least) {
  Precedence level = symbol->kind == SymbolBinary
                         ? operatorPrecedence(symbol->op)
                     : symbol->kind == SymbolSelect ? PrecedenceConditional
                                                    : PrecedenceAtom;
  textFormat(text, "%s", level < least ? "(" : "");
  printBare(text, symbol);
  textFormat(text, "%s", level < least ? ")" : "");
}

const char *symbolText(Symbols *s, const Symbol *symbol) {
  Text text = {0};
  print(&text, symbol, PrecedenceConditional);
  s->work += text.length / 8;
  return textToArena(&text, s->interner->arena);
}
