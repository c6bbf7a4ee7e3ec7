// Lexer.h: Python's tokens, one at a time.
#ifndef TILEC_FRONTEND_LEXER_H
#define TILEC_FRONTEND_LEXER_H

#include "Ast.h"

#include <setjmp.h>

enum { MaxIndentation = 100, MaxNesting = 200, MaxNameLength = 255 };

typedef struct {
  Position position;
  const char *message;
} SyntaxError;

typedef enum {
  TokenEnd,
  TokenNewline,
  TokenIndent,
  TokenDedent,
  TokenName,
  TokenFixed, // A keyword or punctuation.
  TokenInteger,
  TokenFloat,
  TokenString,
  TokenFormat,      // An f-string, with its fields still in braces.
  TokenOtherNumber, // For these two, `text` names the construct.
  TokenOtherString,
} TokenKind;

typedef struct {
  TokenKind kind;
  Position position;
  union {
    Name text;
    uint64_t integer;
    double real;
  };
} Token;

// A copy of a lexer reads ahead without disturbing the original.
typedef struct {
  Interner *names;
  SyntaxError *error;
  jmp_buf *failure;
  bool takesUnicode; // In names.
  const char *next, *end, *lineStart;
  int32_t line;
  bool isInLine; // Whether the logical line has had a token.
  int pendingDedents;
  int indentCount;
  // Widths with tabs as 8 columns and as 1: both must order the lines alike.
  struct Indent {
    int32_t wide, narrow;
  } indents[MaxIndentation + 1];
  int bracketCount;
  struct Bracket {
    char opener;
    Position position;
  } brackets[MaxNesting];
} Lexer;

// The first four fields must be set, and the rest zero.
void startLexer(Lexer *lexer, const char *source, size_t length);
Token nextToken(Lexer *lexer);

// Fills in `error` and jumps to `failure`.
_Noreturn void failSyntax(const Lexer *lexer, Position position,
                          const char *format, ...) PRINTF_LIKE(3);

#endif
