// Parser.h: Python's grammar, by recursive descent.
#ifndef TILEC_FRONTEND_PARSER_H
#define TILEC_FRONTEND_PARSER_H

#include "Lexer.h"

// Parses a whole file into the interner's arena, or fills in `error`. Names are
// ASCII unless it `takesUnicode`.
bool parseFile(Interner *names, const char *source, size_t length,
               bool takesUnicode, Stmts *file, SyntaxError *error);

// The rest is shared by ParseExpr.c and ParseStmt.c.

typedef struct {
  Lexer lexer;
  Arena *arena;
  Token token;
  int depth;
  bool allowsAs; // In `with` items and `case` patterns, `as NAME` may follow.
  Exprs sideTargets; // Of the current statement, so far.
  bool hasYield;     // In the current function, so far.
} Parser;

Token advance(Parser *p);
bool atFixed(const Parser *p, const char *text);
bool acceptFixed(Parser *p, const char *text);
void expectFixed(Parser *p, const char *text);
Name expectName(Parser *p);
_Noreturn void failExpected(Parser *p, const char *wanted);

// Bounds the depth of the parser's recursion and of the tree. The caller
// restores `depth`.
void descend(Parser *p);

// Adds to the current statement's `sideTargets`.
void noteTarget(Parser *p, Expr *target);

bool atExpression(const Parser *p);
Expr *parseExpression(Parser *p);
Expr *parseNamedExpression(Parser *p);
Expr *parseExpressionList(Parser *p);
Expr *parseTargetList(Parser *p);
Expr *parsePattern(Parser *p);
// These two start after the opening bracket.
Expr *parseCall(Parser *p, Expr *callee);
Parameters parseParameters(Parser *p, const char *closer);

#endif
