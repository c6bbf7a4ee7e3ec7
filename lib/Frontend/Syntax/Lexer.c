#include "Lexer.h"

#include "tilec/Support/Text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

void failSyntax(const Lexer *lexer, Position position, const char *format,
                ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);
  *lexer->error =
      (SyntaxError){position, textToArena(&text, lexer->names->arena)};
  longjmp(*lexer->failure, 1);
}

static Position here(const Lexer *lexer) {
  return (Position){lexer->line, lexer->next - lexer->lineStart + 1};
}

// Gives 0 past the end. The source holds no other zero.
static unsigned char peek(const Lexer *lexer, ptrdiff_t ahead) {
  return ahead < lexer->end - lexer->next ? lexer->next[ahead] : 0;
}

static bool isOneOf(int c, const char *set) { return c && strchr(set, c); }
static bool isDigit(int c) { return c >= '0' && c <= '9'; }
static int lowerCase(int c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; }
static bool isLetter(int c) {
  return c == '_' || (lowerCase(c) >= 'a' && lowerCase(c) <= 'z');
}

// The value of a digit of any base, or 99.
static int digitValue(int c) {
  return isDigit(c)                ? c - '0'
         : isLetter(c) && c != '_' ? lowerCase(c) - 'a' + 10
                                   : 99;
}

static bool startsWith(const Lexer *lexer, const char *prefix) {
  for (int i = 0; prefix[i]; i++)
    if (peek(lexer, i) != (unsigned char)prefix[i])
      return false;
  return true;
}

static bool skipLineBreak(Lexer *lexer) {
  if (!isOneOf(peek(lexer, 0), "\r\n"))
    return false;
  lexer->next += startsWith(lexer, "\r\n") ? 2 : 1;
  lexer->lineStart = lexer->next;
  lexer->line++;
  return true;
}

static void skipCharacter(Lexer *lexer) {
  if (!skipLineBreak(lexer) && peek(lexer, 0))
    lexer->next++;
}

static void skipComment(Lexer *lexer) {
  if (peek(lexer, 0) == '#')
    while (peek(lexer, 0) && !isOneOf(peek(lexer, 0), "\r\n"))
      lexer->next++;
}

void startLexer(Lexer *lexer, const char *source, size_t length) {
  lexer->next = lexer->lineStart = source;
  lexer->end = source + length;
  lexer->line = 1;
  bool hasEarlyZero = length >= 2 && !source[0] != !source[1];
  if (startsWith(lexer, "\xFF\xFE") || startsWith(lexer, "\xFE\xFF") ||
      hasEarlyZero)
    failSyntax(lexer, here(lexer),
               "the file looks like UTF-16; save it as UTF-8");
  if (startsWith(lexer, "\xEF\xBB\xBF"))
    lexer->lineStart = lexer->next += 3;
  if (memchr(source, 0, length)) {
    while (peek(lexer, 0))
      skipCharacter(lexer);
    failSyntax(lexer, here(lexer),
               "the file holds a zero byte, so it is not text");
  }
}

//===--- Numbers ----------------------------------------------------------===//

static void skipDigits(Lexer *lexer, int base) {
  while (digitValue(peek(lexer, peek(lexer, 0) == '_')) < base)
    lexer->next++;
}

// Skips a decimal number and says whether it is a float.
static bool skipDecimal(Lexer *lexer) {
  skipDigits(lexer, 10);
  bool isFloat = peek(lexer, 0) == '.';
  lexer->next += isFloat;
  if (isDigit(peek(lexer, 0)))
    skipDigits(lexer, 10);
  int signLength = isOneOf(peek(lexer, 1), "+-");
  if (!isOneOf(peek(lexer, 0), "eE") || !isDigit(peek(lexer, 1 + signLength)))
    return isFloat;
  lexer->next += 1 + signLength;
  skipDigits(lexer, 10);
  return true;
}

static double floatValue(const Lexer *lexer, const char *start) {
  Text text = {0};
  for (const char *c = start; c < lexer->next; c++)
    if (*c != '_')
      textAppend(&text, c, 1);
  // A program that embeds the compiler may have set a decimal comma.
  locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
  locale_t previous = uselocale(plain);
  double value = strtod(textString(&text), NULL);
  uselocale(previous);
  if (plain)
    freelocale(plain);
  textFree(&text);
  return value;
}

static Token integerToken(const Lexer *lexer, Position position,
                          const char *start, int base) {
  uint64_t value = 0;
  for (const char *c = start; c < lexer->next; c++)
    if (*c != '_' && (__builtin_mul_overflow(value, base, &value) ||
                      __builtin_add_overflow(value, digitValue(*c), &value)))
      return (Token){TokenOtherNumber, position,
                     .text = "an integer of more than 64 bits"};
  if (base == 10 && *start == '0' && value)
    failSyntax(lexer, position,
               "an integer cannot start with 0; octal starts with 0o");
  return (Token){TokenInteger, position, .integer = value};
}

// Python lets a keyword follow a number directly, as in `1if x else 2`.
static bool atKeywordAfterNumber(const Lexer *lexer) {
  static const char *const keywords[] = {"and", "else", "for", "if",
                                         "in",  "is",   "not", "or"};
  for (int i = 0; i < COUNT_OF(keywords); i++)
    if (startsWith(lexer, keywords[i]))
      return true;
  return false;
}

static Token lexNumber(Lexer *lexer) {
  Position position = here(lexer);
  int prefix = peek(lexer, 0) == '0' ? lowerCase(peek(lexer, 1)) : 0;
  int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  lexer->next += base == 10 ? 0 : 2;
  const char *start = lexer->next;
  bool isFloat = base == 10 && skipDecimal(lexer);
  if (base != 10)
    skipDigits(lexer, base);
  bool isImaginary = base == 10 && isOneOf(peek(lexer, 0), "jJ");
  lexer->next += isImaginary;
  if (start == lexer->next || isDigit(peek(lexer, 0)) ||
      (isLetter(peek(lexer, 0)) && !atKeywordAfterNumber(lexer)))
    failSyntax(lexer, position, "this is not a valid number");
  if (isImaginary)
    return (Token){TokenOtherNumber, position, .text = "a complex number"};
  if (isFloat)
    return (Token){TokenFloat, position, .real = floatValue(lexer, start)};
  return integerToken(lexer, position, start, base);
}

//===--- Strings ----------------------------------------------------------===//

typedef struct {
  Position position;
  bool isRaw, isBytes, isFormat;
  int prefixLength;
  char quote[4];
} Quoting;

// Says whether a string starts here, and how it is quoted.
static bool atString(const Lexer *lexer, Quoting *quoting) {
  *quoting = (Quoting){here(lexer)};
  int length = 0;
  for (; length < 2 && isOneOf(lowerCase(peek(lexer, length)), "rbfut");
       length++) {
    int letter = lowerCase(peek(lexer, length));
    quoting->isRaw |= letter == 'r';
    quoting->isBytes |= letter == 'b';
    quoting->isFormat |= letter == 'f' || letter == 't';
  }
  int quote = peek(lexer, length);
  if (!isOneOf(quote, "'\"") ||
      (length == 2 &&
       !(quoting->isRaw && (quoting->isBytes || quoting->isFormat))))
    return false;
  bool isTriple =
      peek(lexer, length + 1) == quote && peek(lexer, length + 2) == quote;
  memset(quoting->quote, quote, isTriple ? 3 : 1);
  quoting->prefixLength = length;
  return true;
}

static void skipString(Lexer *lexer, const Quoting *quoting, int depth);

static _Noreturn void failUnclosedString(const Lexer *lexer,
                                         const Quoting *quoting) {
  failSyntax(lexer, quoting->position, "this string is never closed");
}

// Skips the `{expression:format}` of an f-string. Either part may nest.
static void skipField(Lexer *lexer, const Quoting *outer, int depth) {
  if (depth > MaxNesting)
    failSyntax(lexer, here(lexer), "strings nest more than %d deep",
               MaxNesting);
  lexer->next++;
  bool isInFormat = false;
  for (int brackets = 0; peek(lexer, 0) != '}';) {
    int c = peek(lexer, 0);
    Quoting inner;
    if (!c) {
      failUnclosedString(lexer, outer);
    } else if (c == '{') {
      skipField(lexer, outer, depth + 1);
    } else if (!isInFormat && atString(lexer, &inner)) {
      skipString(lexer, &inner, depth + 1);
    } else if (!isInFormat && c == '#') {
      skipComment(lexer);
    } else {
      brackets += isOneOf(c, "([") - isOneOf(c, ")]");
      isInFormat |= c == ':' && !brackets;
      skipCharacter(lexer);
    }
  }
  lexer->next++;
}

static void skipString(Lexer *lexer, const Quoting *quoting, int depth) {
  lexer->next += quoting->prefixLength + strlen(quoting->quote);
  while (!startsWith(lexer, quoting->quote)) {
    int c = peek(lexer, 0);
    if (!c || (!quoting->quote[1] && isOneOf(c, "\r\n")))
      failUnclosedString(lexer, quoting);
    if (quoting->isFormat && c == '{' && peek(lexer, 1) != '{') {
      skipField(lexer, quoting, depth);
      continue;
    }
    bool isPair =
        c == '\\' ? peek(lexer, 1) != '{' : quoting->isFormat && c == '{';
    lexer->next += isPair;
    skipCharacter(lexer);
  }
  lexer->next += strlen(quoting->quote);
}

static void appendUtf8(Text *text, uint32_t code) {
  int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  unsigned char byte = extra ? (0xFF80 >> extra) | (code >> (6 * extra)) : code;
  textAppend(text, &byte, 1);
  while (extra--) {
    byte = 0x80 | ((code >> (6 * extra)) & 0x3F);
    textAppend(text, &byte, 1);
  }
}

// Decodes what follows a backslash. An unknown escape stands for itself, as
// does one by name, or for the zero character, which a Name cannot hold. For
// those two, which Python decodes, it returns false.
static bool appendEscape(Lexer *inside, Text *text) {
  static const char letters[] = "abfnrtv\\'\"",
                    meanings[] = "\a\b\f\n\r\t\v\\'\"";
  if (skipLineBreak(inside))
    return true;
  int c = peek(inside, 0);
  if (isOneOf(c, letters)) {
    textAppend(text, &meanings[strchr(letters, c) - letters], 1);
    inside->next++;
    return true;
  }
  int isHex = isOneOf(c, "xuU"), base = isHex ? 16 : 8, length = isHex;
  int limit = isHex + (c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 3);
  uint32_t code = 0;
  for (; length < limit && digitValue(peek(inside, length)) < base; length++)
    code = code * base + digitValue(peek(inside, length));
  if (!code || code > 0x10FFFF || (isHex && length < limit)) {
    textAppend(text, "\\", 1);
    return !length && !startsWith(inside, "N{");
  }
  appendUtf8(text, code);
  inside->next += length;
  return true;
}

static Token lexString(Lexer *lexer, const Quoting *quoting) {
  size_t quoteLength = strlen(quoting->quote);
  Lexer inside = {.next = lexer->next + quoting->prefixLength + quoteLength};
  skipString(lexer, quoting, 0);
  if (quoting->isBytes)
    return (Token){TokenOtherString, quoting->position,
                   .text = "a bytes literal"};
  inside.end = lexer->next - quoteLength;
  Text text = {0};
  bool isExact = true;
  while (peek(&inside, 0)) {
    if (skipLineBreak(&inside))
      textAppend(&text, "\n", 1);
    else if (*inside.next++ == '\\' && !quoting->isRaw)
      isExact &= appendEscape(&inside, &text);
    else
      textAppend(&text, inside.next - 1, 1);
  }
  Name contents = internName(lexer->names, textString(&text));
  textFree(&text);
  if (!isExact && lexer->takesUnicode && !quoting->isFormat)
    return (Token){TokenOtherString, quoting->position,
                   .text = "a string with this escape"};
  return (Token){quoting->isFormat ? TokenFormat : TokenString,
                 quoting->position, .text = contents};
}

//===--- Names and punctuation --------------------------------------------===//

static Token takeText(Lexer *lexer, TokenKind kind, size_t length) {
  Token token = {kind, here(lexer),
                 .text = internBytes(lexer->names, lexer->next, length)};
  lexer->next += length;
  return token;
}

// The bytes of a letter outside ASCII, or 0. It rules out only the blocks of
// spaces, quotes and signs that editors and web pages put into code.
static int wideLetterLength(const Lexer *lexer, int ahead) {
  int first = peek(lexer, ahead);
  if (!lexer->takesUnicode || first < 0xC2 || first > 0xF4)
    return 0;
  int length = 2 + (first >= 0xE0) + (first >= 0xF0);
  uint32_t code = first & (0x7F >> length);
  for (int i = 1; i < length; i++) {
    if ((peek(lexer, ahead + i) & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (peek(lexer, ahead + i) & 0x3F);
  }
  static const uint32_t signs[][2] = {
      {0x80, 0xB4},     {0xB6, 0xBF},     {0xD7, 0xD7},      {0xF7, 0xF7},
      {0x2000, 0x206F}, {0x2190, 0x2BFF}, {0x3000, 0x3004},  {0x3008, 0x3020},
      {0xFE30, 0xFE6F}, {0xFEFF, 0xFF20}, {0x1F000, 0x1FFFF}};
  for (int i = 0; i < COUNT_OF(signs); i++)
    if (code >= signs[i][0] && code <= signs[i][1])
      return 0;
  return length;
}

static int letterLength(const Lexer *lexer, int ahead) {
  return isLetter(peek(lexer, ahead)) ? 1 : wideLetterLength(lexer, ahead);
}

static Token lexName(Lexer *lexer) {
  static const char *const keywords[] = {
      "False",  "None",   "True",    "and",      "as",       "assert", "async",
      "await",  "break",  "class",   "continue", "def",      "del",    "elif",
      "else",   "except", "finally", "for",      "from",     "global", "if",
      "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
      "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};
  int length = 0;
  for (int step;
       (step = letterLength(lexer, length) + isDigit(peek(lexer, length)));)
    length += step;
  if (length > MaxNameLength)
    failSyntax(lexer, here(lexer), "a name has at most %d characters",
               MaxNameLength);
  Token token = takeText(lexer, TokenName, length);
  for (int i = 0; i < COUNT_OF(keywords); i++)
    if (*keywords[i] == *token.text && !strcmp(keywords[i], token.text))
      token.kind = TokenFixed;
  return token;
}

static void matchBracket(Lexer *lexer, char c) {
  if (isOneOf(c, "([{")) {
    if (lexer->bracketCount == MaxNesting)
      failSyntax(lexer, here(lexer), "brackets nest more than %d deep",
                 MaxNesting);
    lexer->brackets[lexer->bracketCount++] = (struct Bracket){c, here(lexer)};
    return;
  }
  if (!lexer->bracketCount)
    failSyntax(lexer, here(lexer), "'%c' closes nothing", c);
  struct Bracket open = lexer->brackets[--lexer->bracketCount];
  if (open.opener != (c == ')' ? '(' : c == ']' ? '[' : '{'))
    failSyntax(lexer, here(lexer), "'%c' does not match the '%c' on line %d", c,
               open.opener, open.position.line);
}

static Token lexPunctuation(Lexer *lexer) {
  static const char *const compounds[] = {
      "**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
      "<<",  "<=",  ">=",  "==",  "!=",  "->", ":=", "+=",
      "-=",  "*=",  "/=",  "%=",  "@=",  "&=", "|=", "^="};
  int c = peek(lexer, 0);
  for (int i = 0; i < COUNT_OF(compounds); i++)
    if (*compounds[i] == c && startsWith(lexer, compounds[i]))
      return takeText(lexer, TokenFixed, strlen(compounds[i]));
  if (isOneOf(c, "()[]{}"))
    matchBracket(lexer, c);
  else if (c >= 0x80 && lexer->takesUnicode)
    failSyntax(lexer, here(lexer),
               "this character is neither ASCII nor a letter in UTF-8, so only "
               "comments and strings may hold it");
  else if (c >= 0x80)
    failSyntax(lexer, here(lexer),
               "only comments and strings may hold characters outside ASCII");
  else if (c < ' ' || c == 0x7F)
    failSyntax(lexer, here(lexer), "unexpected control character 0x%02X", c);
  else if (!isOneOf(c, "+-*/%@&|^~<>=.,:;"))
    failSyntax(lexer, here(lexer), "unexpected character '%c'", c);
  return takeText(lexer, TokenFixed, 1);
}

//===--- Lines ------------------------------------------------------------===//

// Moves to the next line that holds code and measures its indentation.
static struct Indent skipBlankLines(Lexer *lexer) {
  struct Indent indent;
  do {
    indent = (struct Indent){0};
    for (int c; isOneOf(c = peek(lexer, 0), " \t\f"); lexer->next++) {
      indent.wide = c == '\t' ? (indent.wide | 7) + 1 : indent.wide + 1;
      indent.narrow++;
      if (c == '\f')
        indent = (struct Indent){0};
    }
    skipComment(lexer);
  } while (skipLineBreak(lexer));
  return peek(lexer, 0) ? indent : (struct Indent){0};
}

// Says whether the line opens a block, and counts those that it closes.
static bool startLine(Lexer *lexer) {
  struct Indent indent = skipBlankLines(lexer);
  struct Indent *top = &lexer->indents[lexer->indentCount];
  bool opens = indent.wide > top->wide;
  for (; indent.wide < top->wide; top--, lexer->indentCount--)
    lexer->pendingDedents++;
  if (!opens && indent.wide != top->wide)
    failSyntax(lexer, here(lexer),
               "this indentation matches no enclosing block");
  if (opens ? indent.narrow <= top->narrow : indent.narrow != top->narrow)
    failSyntax(lexer, here(lexer),
               "this indentation mixes tabs and spaces ambiguously");
  if (opens && lexer->indentCount == MaxIndentation)
    failSyntax(lexer, here(lexer), "blocks nest more than %d deep",
               MaxIndentation);
  if (opens)
    lexer->indents[++lexer->indentCount] = indent;
  lexer->isInLine = peek(lexer, 0);
  return opens;
}

static void skipSpace(Lexer *lexer) {
  for (;;) {
    skipComment(lexer);
    if (isOneOf(peek(lexer, 0), " \t\f")) {
      lexer->next++;
    } else if (peek(lexer, 0) == '\\') {
      Position position = here(lexer);
      lexer->next++;
      if (!skipLineBreak(lexer))
        failSyntax(lexer, position, "a line break must follow a backslash");
    } else if (!lexer->bracketCount || !skipLineBreak(lexer)) {
      return;
    }
  }
}

Token nextToken(Lexer *lexer) {
  if (!lexer->isInLine && startLine(lexer))
    return (Token){TokenIndent, here(lexer)};
  if (lexer->pendingDedents) {
    lexer->pendingDedents--;
    return (Token){TokenDedent, here(lexer)};
  }
  if (!lexer->isInLine)
    return (Token){TokenEnd, here(lexer)};
  skipSpace(lexer);
  Position position = here(lexer);
  int c = peek(lexer, 0);
  if (!c && lexer->bracketCount) {
    struct Bracket open = lexer->brackets[lexer->bracketCount - 1];
    failSyntax(lexer, open.position, "this '%c' is never closed", open.opener);
  }
  if (!c || skipLineBreak(lexer)) {
    lexer->isInLine = false;
    return (Token){TokenNewline, position};
  }
  Quoting quoting;
  if (atString(lexer, &quoting))
    return lexString(lexer, &quoting);
  if (isDigit(c) || (c == '.' && isDigit(peek(lexer, 1))))
    return lexNumber(lexer);
  return letterLength(lexer, 0) ? lexName(lexer) : lexPunctuation(lexer);
}
