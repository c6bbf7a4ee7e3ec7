// Reader.c: scanning, the table of names, and the grammar of expressions.
#include "Reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NESTING = 200, MAX_DEPTH = 1000 };

void reject(Reader *r, const char *format, ...) {
  char cause[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  size_t line = 1;
  for (const char *c = r->text; c < r->at; c++)
    line += *c == '\n';
  setMessage("line %zu of the launch description: %s", line, cause);
  longjmp(r->failed, TILEC_ERROR_MODULE);
}

void *readerAlloc(Reader *r, size_t bytes) {
  void *memory = regionAlloc(r->region, bytes);
  if (!memory)
    longjmp(r->failed, FAIL_NO_MEMORY());
  return memory;
}

//===--- Tokens -----------------------------------------------------------===//

// <ctype.h> would follow the program's locale.
static bool isBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
static bool isDigit(char c) { return c >= '0' && c <= '9'; }
static bool isLetter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static char peek(Reader *r) {
  while (isBlank(*r->at))
    r->at++;
  return *r->at;
}

static size_t wordLength(const char *text) {
  size_t length = 0;
  while (text[length] > ' ' && text[length] < 0x7f)
    length++;
  return length;
}

static _Noreturn void rejectToken(Reader *r, const char *wanted) {
  char next = peek(r);
  size_t length = wordLength(r->at);
  if (length)
    reject(r, "expected %s, but found '%.*s'", wanted,
           length < 32 ? (int)length : 32, r->at);
  if (next && next != '\n')
    reject(r, "expected %s, but found the byte 0x%02x", wanted, next & 0xff);
  reject(r, "expected %s, but the %s ends", wanted, next ? "line" : "text");
}

const char *textSince(Reader *r, const char *start) {
  const char *end = r->at;
  while (start < end && isBlank(*start))
    start++;
  while (start < end && isBlank(end[-1]))
    end--;
  return memcpy(readerAlloc(r, end - start + 1), start, end - start);
}

size_t identifierLength(const char *text) {
  size_t length = 0;
  while (isLetter(text[length]) || (length && isDigit(text[length])))
    length++;
  return length;
}

bool take(Reader *r, const char *token) {
  size_t length = strlen(token);
  if (peek(r) != *token || strncmp(r->at, token, length) != 0 ||
      (isLetter(*token) && identifierLength(r->at) > length))
    return false;
  r->at += length;
  return true;
}

void expect(Reader *r, const char *token) {
  if (take(r, token))
    return;
  char wanted[32];
  snprintf(wanted, sizeof wanted, "'%s'", token);
  rejectToken(r, wanted);
}

void endLine(Reader *r) {
  if (peek(r) && *r->at != '\n')
    rejectToken(r, "the end of the line");
  while (peek(r) == '\n')
    r->at++;
}

static const char *readToken(Reader *r, size_t length, const char *wanted) {
  if (!length)
    rejectToken(r, wanted);
  r->at += length;
  return textSince(r, r->at - length);
}

const char *readIdentifier(Reader *r) {
  peek(r);
  return readToken(r, identifierLength(r->at), "a name");
}

const char *readDollarName(Reader *r) {
  size_t length = peek(r) == '$' ? identifierLength(r->at + 1) : 0;
  return readToken(r, length ? length + 1 : 0, "a name that starts with '$'");
}

const char *readWord(Reader *r) {
  peek(r);
  return readToken(r, wordLength(r->at), "a word");
}

uint64_t readNumber(Reader *r, uint64_t least, uint64_t most) {
  if (!isDigit(peek(r)))
    rejectToken(r, "a number");
  uint64_t number = 0;
  bool overflowed = false;
  for (; isDigit(*r->at); r->at++) {
    overflowed |= __builtin_mul_overflow(number, 10, &number);
    overflowed |= __builtin_add_overflow(number, *r->at - '0', &number);
  }
  if (overflowed || number < least || number > most)
    reject(r, "expected a number from %" PRIu64 " to %" PRIu64, least, most);
  return number;
}

//===--- Names ------------------------------------------------------------===//

const Symbol *lookUp(const Reader *r, const char *name) {
  for (int i = 0; i < r->symbolCount; i++)
    if (strcmp(r->symbols[i].name, name) == 0)
      return &r->symbols[i];
  return NULL;
}

Symbol *declare(Reader *r, const char *name, SymbolKind kind, int slots) {
  if (lookUp(r, name))
    reject(r, "'%s' is declared twice", name);
  if (r->slotCount + slots > MAX_SLOTS)
    reject(r, "a kernel may name at most %d values", MAX_SLOTS);
  Symbol *symbol = &r->symbols[r->symbolCount++];
  *symbol = (Symbol){name, kind, r->slotCount};
  r->slotCount += slots;
  return symbol;
}

//===--- Expressions ------------------------------------------------------===//

static const Expression *make(Reader *r, Expression fields) {
  const Expression *operands[] = {fields.a, fields.b, fields.c};
  for (int i = 0; i < 3; i++)
    if (operands[i] && operands[i]->depth >= fields.depth)
      fields.depth = operands[i]->depth + 1;
  if (fields.depth > MAX_DEPTH)
    reject(r, "an expression may be at most %d operations deep", MAX_DEPTH);
  return memcpy(readerAlloc(r, sizeof fields), &fields, sizeof fields);
}

static const Expression zero = {OP_CONSTANT}, one = {OP_CONSTANT, .value = 1};

static const Expression *binary(Reader *r, Operation op, const Expression *a,
                                const Expression *b) {
  return make(r, (Expression){op, .a = a, .b = b});
}

static const Expression *choose(Reader *r, const Expression *condition,
                                const Expression *yes, const Expression *no) {
  return make(r, (Expression){OP_SELECT, .a = condition, .b = yes, .c = no});
}

static const Expression *truthOf(Reader *r, const Expression *x) {
  bool isComparison = x->op >= OP_EQUAL && x->op <= OP_GREATER_EQUAL;
  return isComparison ? x : binary(r, OP_NOT_EQUAL, x, &zero);
}

const Expression *slotExpression(Reader *r, int slot) {
  return make(r, (Expression){OP_SLOT, .value = slot});
}

// Python's levels of precedence, loosest first.
typedef enum {
  LEVEL_CONDITIONAL,
  LEVEL_OR,
  LEVEL_AND,
  LEVEL_NOT,
  LEVEL_COMPARISON,
  LEVEL_BIT_OR,
  LEVEL_BIT_XOR,
  LEVEL_BIT_AND,
  LEVEL_SHIFT,
  LEVEL_SUM,
  LEVEL_PRODUCT,
  LEVEL_UNARY
} Level;

typedef struct {
  char token[4];
  Level level;
  Operation op;
} Operator;

// A token comes before those that it starts with.
static const Operator operators[] = {
    {"or", LEVEL_OR, OP_SELECT},
    {"and", LEVEL_AND, OP_SELECT},
    {"<<", LEVEL_SHIFT, OP_SHIFT_LEFT},
    {">>", LEVEL_SHIFT, OP_SHIFT_RIGHT},
    {"==", LEVEL_COMPARISON, OP_EQUAL},
    {"!=", LEVEL_COMPARISON, OP_NOT_EQUAL},
    {"<=", LEVEL_COMPARISON, OP_LESS_EQUAL},
    {">=", LEVEL_COMPARISON, OP_GREATER_EQUAL},
    {"<", LEVEL_COMPARISON, OP_LESS},
    {">", LEVEL_COMPARISON, OP_GREATER},
    {"|", LEVEL_BIT_OR, OP_OR},
    {"^", LEVEL_BIT_XOR, OP_XOR},
    {"&", LEVEL_BIT_AND, OP_AND},
    {"+", LEVEL_SUM, OP_ADD},
    {"-", LEVEL_SUM, OP_SUBTRACT},
    {"*", LEVEL_PRODUCT, OP_MULTIPLY},
    {"//", LEVEL_PRODUCT, OP_DIVIDE},
    {"%", LEVEL_PRODUCT, OP_REMAINDER},
};

static const Operator *takeOperator(Reader *r, Level loosest) {
  const char *start = r->at;
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
    if (take(r, operators[i].token)) {
      if (operators[i].level >= loosest)
        return &operators[i];
      break;
    }
  r->at = start;
  return NULL;
}

static const Expression *readLevel(Reader *r, Level level);

// `u64(a < b)` makes that one operator unsigned.
static const Expression *readUnsigned(Reader *r) {
  Expression operation = *readExpression(r);
  if (operation.op < OP_ADD)
    reject(r, "u64(...) must hold an arithmetic operator or a comparison");
  expect(r, ")");
  operation.isUnsigned = true;
  return make(r, operation);
}

static const Expression *readCall(Reader *r, const char *name) {
  static const struct {
    char name[16];
    Operation op;
  } functions[] = {{"min", OP_MIN},
                   {"max", OP_MAX},
                   {"cdiv", OP_CEIL_DIVIDE},
                   {"next_power_of_2", OP_NEXT_POWER_OF_2}};
  if (r->version >= 2 && strcmp(name, "u64") == 0)
    return readUnsigned(r);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    if (strcmp(name, functions[i].name) != 0)
      continue;
    const Expression *a = readExpression(r), *b = NULL;
    if (functions[i].op != OP_NEXT_POWER_OF_2) {
      expect(r, ",");
      b = readExpression(r);
    }
    expect(r, ")");
    return binary(r, functions[i].op, a, b);
  }
  reject(r, "there is no function '%s'", name);
}

// The N of a field called `stem`N, or -1.
static int axisOf(const char *field, const char *stem, int rank) {
  size_t length = strlen(stem);
  if (strncmp(field, stem, length) != 0 || !isDigit(field[length]) ||
      field[length + 1])
    return -1;
  return field[length] - '0' < rank ? field[length] - '0' : -1;
}

static const Expression *isOverlapAtMost(Reader *r, const Param *param,
                                         Overlap most) {
  return binary(r, OP_LESS_EQUAL, slotExpression(r, overlapSlot(param)),
                make(r, (Expression){OP_CONSTANT, .value = most}));
}

static const Expression *readField(Reader *r, const Param *param) {
  expect(r, ".");
  const char *field = readIdentifier(r);
  int axis;
  if (strcmp(field, "address") == 0)
    return slotExpression(r, param->slot);
  if ((axis = axisOf(field, "size", param->info.rank)) >= 0)
    return slotExpression(r, sizeSlot(param, axis));
  if ((axis = axisOf(field, "stride", param->info.rank)) >= 0)
    return slotExpression(r, strideSlot(param, axis));
  if (strcmp(field, "extent") == 0)
    return slotExpression(r, extentSlot(param));
  if (strcmp(field, "disjoint") == 0)
    return isOverlapAtMost(r, param, OVERLAP_NONE);
  if (strcmp(field, "distinct") == 0)
    return isOverlapAtMost(r, param, OVERLAP_POSSIBLE);
  reject(r, "'%s' has no '%s'", param->info.name, field);
}

static const Expression *readNamed(Reader *r) {
  const char *name = peek(r) == '$' ? readDollarName(r) : readIdentifier(r);
  if (take(r, "("))
    return readCall(r, name);
  const Symbol *symbol = lookUp(r, name);
  if (!symbol)
    reject(r, "'%s' is not declared", name);
  if (symbol->kind == SYMBOL_FLOAT)
    reject(r, "'%s' is not an integer", name);
  if (symbol->kind == SYMBOL_SCRATCH && !r->scratchIsKnown)
    reject(r, "only a launch's arguments may use '%s'", name);
  return symbol->kind == SYMBOL_MEMORY ? readField(r, symbol->param)
                                       : slotExpression(r, symbol->slot);
}

static const Expression *readOperand(Reader *r, Level level) {
  if (level <= LEVEL_NOT && take(r, "not"))
    return binary(r, OP_EQUAL, readLevel(r, LEVEL_NOT), &zero);
  bool negative = take(r, "-");
  if (isDigit(peek(r))) {
    uint64_t digits = readNumber(r, 0, (uint64_t)INT64_MAX + negative);
    int64_t value = (int64_t)(negative ? 0 - digits : digits);
    return make(r, (Expression){OP_CONSTANT, .value = value});
  }
  if (negative)
    return binary(r, OP_SUBTRACT, &zero, readLevel(r, LEVEL_UNARY));
  if (take(r, "(")) {
    const Expression *inner = readExpression(r);
    expect(r, ")");
    return inner;
  }
  if (peek(r) != '$' && !isLetter(*r->at))
    rejectToken(r, "an expression");
  return readNamed(r);
}

static const Expression *combine(Reader *r, const Operator *infix,
                                 const Expression *a, const Expression *b) {
  if (infix->level == LEVEL_AND)
    return choose(r, a, truthOf(r, b), &zero);
  if (infix->level == LEVEL_OR)
    return choose(r, a, &one, truthOf(r, b));
  return binary(r, infix->op, a, b);
}

// Reads operators of `level` and tighter.
static const Expression *readLevel(Reader *r, Level level) {
  if (++r->nesting > MAX_NESTING)
    reject(r, "an expression may nest at most %d deep", MAX_NESTING);
  const Expression *left = readOperand(r, level);
  bool compared = false;
  for (const Operator *infix; (infix = takeOperator(r, level));) {
    if (compared && infix->level == LEVEL_COMPARISON)
      reject(r, "comparisons cannot be chained");
    compared = infix->level == LEVEL_COMPARISON;
    left = combine(r, infix, left, readLevel(r, infix->level + 1));
  }
  if (level == LEVEL_CONDITIONAL && take(r, "if")) {
    const Expression *condition = readLevel(r, LEVEL_OR);
    expect(r, "else");
    left = choose(r, condition, left, readExpression(r));
  }
  r->nesting--;
  return left;
}

const Expression *readExpression(Reader *r) {
  return readLevel(r, LEVEL_CONDITIONAL);
}

Formula readFormula(Reader *r) {
  const char *start = r->at;
  const Expression *expression = readExpression(r);
  return (Formula){expression, textSince(r, start)};
}
