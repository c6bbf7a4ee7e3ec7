// Lexer.c: PTX text to tokens. Dots belong to words, so that a mnemonic or a
// directive is one token.
#include "Parser.h"

#include "tilec/Support/Bits.h"

#include <stdlib.h>
#include <string.h>

void ptxFail(PtxParser *p, const char *format, ...) {
  textFormat(p->error, "PTX line %d: ", p->token->line);
  va_list arguments;
  va_start(arguments, format);
  textFormatList(p->error, format, arguments);
  va_end(arguments);
  longjmp(p->onError, 1);
}

PtxName *ptxIntern(PtxParser *p, const char *text, size_t length) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < length; i++)
    hash = (hash ^ (uint8_t)text[i]) * 16777619u;
  PtxName **bucket = &p->buckets[hash & (p->bucketCount - 1)];
  for (PtxName *name = *bucket; name; name = name->nextInBucket)
    if (name->length == length && !memcmp(name->text, text, length))
      return name;
  PtxName *name = ARENA_NEW(&p->scratch, PtxName);
  *name = (PtxName){arenaString(&p->scratch, text, length), length, *bucket};
  return *bucket = name;
}

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool isWordCharacter(char c) {
  return ((c | 32) >= 'a' && (c | 32) <= 'z') || isDigit(c) || c == '_' ||
         c == '$' || c == '%' || c == '.';
}

static const char *skipBlanks(const char *at, int *line) {
  for (;;) {
    if (at[0] == '/' && at[1] == '/') {
      at += strcspn(at, "\n");
    } else if (at[0] == '/' && at[1] == '*') {
      const char *end = strstr(at + 2, "*/");
      if (!end)
        return at;
      for (; at < end + 2; at++)
        *line += *at == '\n';
    } else if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') {
      *line += *at++ == '\n';
    } else {
      return at;
    }
  }
}

static const char *lexNumber(const char *at, PtxToken *token) {
  char *end;
  int prefix = at[0] == '0' ? at[1] | 32 : 0;
  size_t digits = strspn(at, "0123456789");
  if (prefix == 'f' || prefix == 'd') {
    token->kind = prefix == 'f' ? PtxFloat32 : PtxFloat64;
    token->bits = strtoull(at + 2, &end, 16);
  } else if (at[digits] == '.' || (at[digits] | 32) == 'e') {
    token->kind = PtxFloat64;
    token->bits = encodeFloat(FormatF64, strtod(at, &end));
  } else {
    token->kind = PtxInteger;
    token->bits =
        prefix == 'b' ? strtoull(at + 2, &end, 2) : strtoull(at, &end, 0);
    end += *end == 'U';
  }
  return end;
}

// LLVM writes the bytes of a path that are not plain ASCII as octal escapes.
static const char *lexString(PtxParser *p, const char *at, PtxToken *token) {
  VEC(char) bytes = {0};
  for (at++; *at != '"';) {
    if (!*at || *at == '\n')
      ptxFail(p, "a string has no end");
    int byte = (uint8_t)*at++;
    if (byte == '\\' && isDigit(*at)) {
      byte = 0;
      for (int i = 0; i < 3 && isDigit(*at); i++)
        byte = byte * 8 + *at++ - '0';
    } else if (byte == '\\' && *at) {
      byte = (uint8_t)*at++;
    }
    VEC_PUSH(&p->scratch, bytes, (char)byte);
  }
  token->kind = PtxString;
  token->name = ptxIntern(p, bytes.at ? bytes.at : "", bytes.count);
  return at + 1;
}

static const char *lexToken(PtxParser *p, const char *at, PtxToken *token) {
  if (isDigit(*at))
    return lexNumber(at, token);
  if (*at == '"')
    return lexString(p, at, token);
  if (!isWordCharacter(*at)) {
    if (!strchr("{}[]()<>,;:+-|!@=", *at))
      ptxFail(p, "unexpected byte 0x%02x", (uint8_t)*at);
    token->kind = (uint8_t)*at;
    return at + 1;
  }
  const char *end = at;
  while (isWordCharacter(*end) || (end[0] == ':' && end[1] == ':'))
    end += *end == ':' ? 2 : 1;
  token->kind = PtxWord;
  token->name = ptxIntern(p, at, end - at);
  return end;
}

void ptxTokenize(PtxParser *p, const char *text) {
  p->bucketCount = ceilPowerOfTwo((int64_t)strlen(text) / 32 + 64);
  p->buckets = ARENA_ARRAY(&p->scratch, PtxName *, p->bucketCount);
  VEC(PtxToken) tokens = {0};
  int line = 1;
  for (const char *at = text;;) {
    at = skipBlanks(at, &line);
    VEC_PUSH(&p->scratch, tokens, (PtxToken){PtxEnd, line, at});
    if (!*at)
      break;
    p->token = &tokens.at[tokens.count - 1];
    at = lexToken(p, at, &tokens.at[tokens.count - 1]);
  }
  p->token = tokens.at;
}

bool ptxAccept(PtxParser *p, int kind) {
  if (p->token->kind != kind)
    return false;
  p->token++;
  return true;
}

bool ptxAcceptWord(PtxParser *p, const char *word) {
  return p->token->kind == PtxWord && !strcmp(p->token->name->text, word) &&
         ptxAccept(p, PtxWord);
}

static _Noreturn void failExpecting(PtxParser *p, const char *wanted) {
  if (p->token->kind == PtxEnd)
    ptxFail(p, "expected %s, but the text ends", wanted);
  ptxFail(p, "expected %s, but got '%.*s'", wanted,
          (int)minInt((int64_t)strcspn(p->token->text, " \t\r\n"), 40),
          p->token->text);
}

void ptxExpect(PtxParser *p, char punctuation) {
  if (!ptxAccept(p, punctuation))
    failExpecting(p, (char[]){'\'', punctuation, '\'', 0});
}

PtxName *ptxExpectName(PtxParser *p) {
  if (p->token->kind != PtxWord)
    failExpecting(p, "a name");
  return p->token++->name;
}

uint64_t ptxExpectInteger(PtxParser *p, uint64_t limit) {
  if (p->token->kind != PtxInteger)
    failExpecting(p, "an integer");
  if (p->token->bits > limit)
    ptxFail(p, "%llu is more than the limit of %llu",
            (unsigned long long)p->token->bits, (unsigned long long)limit);
  return p->token++->bits;
}

// Skips what is left of the line of the last token.
void ptxSkipLine(PtxParser *p) {
  for (int line = p->token[-1].line;
       p->token->kind != PtxEnd && p->token->line == line;)
    p->token++;
}

// Skips nested braces whole.
void ptxSkipPast(PtxParser *p, char punctuation) {
  for (int depth = 0; depth > 0 || p->token->kind != punctuation; p->token++) {
    if (p->token->kind == PtxEnd)
      ptxExpect(p, punctuation);
    depth += (p->token->kind == '{') - (p->token->kind == '}');
  }
  p->token++;
}
