// FormulaText.c: a formula's text, which the IR and launch descriptions share.
#include "Spelling.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const Spelling spellings[FormulaKindCount] = {
    [FormulaNumber] = {"", LevelAtom},
    [FormulaName] = {"", LevelAtom},
    [FormulaVariable] = {"", LevelAtom},
    [FormulaAddress] = {".address", LevelAtom},
    [FormulaDisjoint] = {".disjoint", LevelAtom},
    [FormulaDistinct] = {".distinct", LevelAtom},
    [FormulaExtent] = {".extent", LevelAtom},
    [FormulaSize] = {".size", LevelAtom, .hasAxis = true},
    [FormulaStride] = {".stride", LevelAtom, .hasAxis = true},
    [FormulaGrid] = {"$grid", LevelAtom, .hasAxis = true},
    [FormulaMultiprocessors] = {"$sms", LevelAtom},
    [FormulaOverlaps] = {"$overlaps", LevelAtom},
    [FormulaProgramId] = {"$program", LevelAtom, .hasAxis = true},
    [FormulaIteration] = {"$iteration", LevelAtom, .hasAxis = true},
    [FormulaAdd] = {"+", LevelSum, 2},
    [FormulaSubtract] = {"-", LevelSum, 2},
    [FormulaMultiply] = {"*", LevelProduct, 2},
    [FormulaDivide] = {"//", LevelProduct, 2},
    [FormulaRemainder] = {"%", LevelProduct, 2},
    [FormulaShiftLeft] = {"<<", LevelShift, 2},
    [FormulaShiftRight] = {">>", LevelShift, 2},
    [FormulaBitAnd] = {"&", LevelBitAnd, 2},
    [FormulaBitOr] = {"|", LevelBitOr, 2},
    [FormulaBitXor] = {"^", LevelBitXor, 2},
    [FormulaEqual] = {"==", LevelComparison, 2},
    [FormulaNotEqual] = {"!=", LevelComparison, 2},
    [FormulaLess] = {"<", LevelComparison, 2},
    [FormulaLessEqual] = {"<=", LevelComparison, 2},
    [FormulaGreater] = {">", LevelComparison, 2},
    [FormulaGreaterEqual] = {">=", LevelComparison, 2},
    [FormulaAnd] = {"and", LevelAnd, 2},
    [FormulaOr] = {"or", LevelOr, 2},
    [FormulaMin] = {"min", LevelAtom, 2},
    [FormulaMax] = {"max", LevelAtom, 2},
    [FormulaCeilDiv] = {"cdiv", LevelAtom, 2},
    [FormulaNextPowerOfTwo] = {"next_power_of_2", LevelAtom, 1},
    [FormulaUnsigned] = {"u64", LevelAtom, 1},
    [FormulaSelect] = {"if", LevelConditional, 3},
};

//===--- Printing ---------------------------------------------------------===//

// `0 - x` is written `-x`, unless that would read back as a number.
static bool isNegation(Formula formula) {
  return formula->kind == FormulaSubtract &&
         formulaIs(formula->operands[0], 0) &&
         formula->operands[1]->kind != FormulaNumber;
}

static Level levelOf(Formula formula) {
  return isNegation(formula) ? LevelUnary : spellings[formula->kind].level;
}

bool needsParentheses(Formula formula, int operand) {
  Level outer = levelOf(formula), inner = levelOf(formula->operands[operand]);
  if (outer == LevelAtom)
    return false;
  if (outer == LevelConditional)
    return operand < 2 && inner == outer;
  // Operators group to the left, but comparisons do not chain.
  return operand || outer == LevelComparison ? inner <= outer : inner < outer;
}

static void printOperand(Text *text, const char *before, Formula formula,
                         int operand) {
  bool isWrapped = needsParentheses(formula, operand);
  textFormat(text, "%s%s", before, isWrapped ? "(" : "");
  printFormula(text, formula->operands[operand]);
  textAppend(text, ")", isWrapped);
}

void printFormula(Text *text, Formula formula) {
  const Spelling *spelling = &spellings[formula->kind];
  if (isLeaf(formula)) {
    textFormat(text, "%s%s", formula->name ? formula->name : "",
               spelling->text);
    if (spelling->hasAxis || formula->kind == FormulaNumber)
      textFormat(text, "%" PRId64, formula->number);
  } else if (spelling->level == LevelAtom) {
    textFormat(text, "%s(", spelling->text);
    printFormulas(text, formula->operands, spelling->operandCount);
    textFormat(text, ")");
  } else if (formula->kind == FormulaSelect) {
    printOperand(text, "", formula, 1);
    printOperand(text, " if ", formula, 0);
    printOperand(text, " else ", formula, 2);
  } else if (isNegation(formula)) {
    printOperand(text, "-", formula, 1);
  } else {
    printOperand(text, "", formula, 0);
    textFormat(text, " %s", spelling->text);
    printOperand(text, " ", formula, 1);
  }
}

void printFormulas(Text *text, const Formula *formulas, intptr_t count) {
  for (intptr_t i = 0; i < count; i++) {
    textFormat(text, "%s", i ? ", " : "");
    printFormula(text, formulas[i]);
  }
}

const char *formulaText(Arena *arena, Formula formula) {
  Text text = {0};
  printFormula(&text, formula);
  return textToArena(&text, arena);
}

void printFormulaTo(Formula formula, MlirStringCallback callback, void *data) {
  Text text = {0};
  printFormula(&text, formula);
  callback((MlirStringRef){text.data, text.length}, data);
  textFree(&text);
}

//===--- Parsing, for IR that is read as text -----------------------------===//

typedef struct {
  MlirContext context;
  Arena arena;
  const char *at;
  int nesting;
  // What the text lacks, and where. Only the first fault is kept.
  const char *wanted, *faultAt;
} Parser;

static Formula reject(Parser *p, const char *wanted) {
  if (!p->wanted) {
    p->wanted = wanted;
    p->faultAt = p->at;
  }
  return NULL;
}

static bool isInWord(char c) {
  return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static size_t wordLength(const char *text) {
  size_t length = 0;
  while (isInWord(text[length]))
    length++;
  return length;
}

static bool comesNext(Parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  size_t length = strlen(token);
  return !strncmp(p->at, token, length) &&
         !(isInWord(*token) && isInWord(p->at[length]));
}

static bool take(Parser *p, const char *token) {
  bool isNext = comesNext(p, token);
  p->at += isNext ? strlen(token) : 0;
  return isNext;
}

static void expect(Parser *p, const char *token) {
  if (!take(p, token))
    reject(p, arenaFormat(&p->arena, "'%s'", token));
}

static Formula parseLevel(Parser *p, Level level);

static Formula parseNumber(Parser *p) {
  char *end;
  errno = 0;
  int64_t number = strtoll(p->at, &end, 10);
  if (errno || isInWord(*end))
    return reject(p, "a 64-bit number");
  p->at = end;
  return numberFormula(p->context, number);
}

static bool hasUnsignedForm(Formula formula) {
  return !isLeaf(formula) && formula->kind != FormulaUnsigned &&
         spellings[formula->kind].level >= LevelComparison;
}

static Formula parseCall(Parser *p, FormulaKind kind) {
  Formula operands[3] = {0};
  for (int i = 0; i < spellings[kind].operandCount; i++) {
    expect(p, i ? "," : "(");
    operands[i] = parseLevel(p, LevelConditional);
  }
  if (kind == FormulaUnsigned && operands[0] && !hasUnsignedForm(operands[0]))
    return reject(p, "arithmetic or a comparison in u64(...)");
  expect(p, ")");
  return operatorFormula(kind, operands[0], operands[1], operands[2]);
}

// A leaf such as `$grid0`, or such as `.stride1` after the name of a view.
static Formula takeSpeltLeaf(Parser *p, const char *view) {
  for (FormulaKind kind = FormulaAddress; kind < FormulaAdd; kind++) {
    const Spelling *spelling = &spellings[kind];
    size_t length = strlen(spelling->text);
    if ((*spelling->text == '.') != (view != NULL) ||
        strncmp(p->at, spelling->text, length) != 0)
      continue;
    const char *axis = p->at + length;
    if (wordLength(axis) != spelling->hasAxis ||
        (spelling->hasAxis && !isdigit((unsigned char)*axis)))
      continue;
    p->at = axis + spelling->hasAxis;
    return leafFormula(p->context, kind, view,
                       spelling->hasAxis ? *axis - '0' : 0);
  }
  return NULL;
}

static Formula parseNamed(Parser *p) {
  Formula leaf = takeSpeltLeaf(p, NULL);
  if (leaf)
    return leaf;
  size_t length = wordLength(p->at), isVariable = *p->at == '$';
  const char *name = arenaString(&p->arena, p->at, length);
  if (length == isVariable || strchr(name + isVariable, '$') ||
      isdigit((unsigned char)name[isVariable]))
    return reject(p, "an expression");
  p->at += length;
  for (FormulaKind kind = FormulaAdd; kind < FormulaKindCount; kind++)
    if (spellings[kind].level == LevelAtom &&
        !strcmp(name, spellings[kind].text) && comesNext(p, "("))
      return parseCall(p, kind);
  if (isVariable || *p->at != '.')
    return leafFormula(p->context, isVariable ? FormulaVariable : FormulaName,
                       name, 0);
  leaf = takeSpeltLeaf(p, name);
  return leaf ? leaf
              : reject(p, "'.address', '.size0', '.stride0' or the like");
}

static Formula parseOperand(Parser *p, Level level) {
  if (level <= LevelNot && take(p, "not"))
    return equals(parseLevel(p, LevelNot), 0);
  bool isNegative = comesNext(p, "-");
  if (isdigit((unsigned char)p->at[isNegative]))
    return parseNumber(p);
  if (take(p, "-"))
    return minus(0, parseLevel(p, LevelUnary));
  if (!take(p, "("))
    return parseNamed(p);
  Formula inner = parseLevel(p, LevelConditional);
  expect(p, ")");
  return inner;
}

// The infix operator with the longest sign that comes next; else a leaf's kind.
static FormulaKind nextOperator(Parser *p) {
  FormulaKind best = FormulaNumber;
  for (FormulaKind kind = FormulaAdd; kind < FormulaKindCount; kind++)
    if (spellings[kind].level < LevelAtom &&
        comesNext(p, spellings[kind].text) &&
        strlen(spellings[kind].text) > strlen(spellings[best].text))
      best = kind;
  return best;
}

// Reads the operators of `level` and tighter.
static Formula parseLevel(Parser *p, Level level) {
  if (p->wanted || p->nesting == MaxFormulaNesting)
    return reject(p, "less nesting");
  p->nesting++;
  Formula left = parseOperand(p, level);
  for (Level last = LevelAtom; !p->wanted;) {
    FormulaKind kind = nextOperator(p);
    Level own = spellings[kind].level;
    if (kind == FormulaNumber || own < level)
      break;
    if (own == LevelComparison && last == own)
      return reject(p, "parentheses, since comparisons do not chain");
    last = own;
    take(p, spellings[kind].text);
    Formula right = parseLevel(p, own + 1);
    if (kind == FormulaSelect) {
      expect(p, "else");
      left = operatorFormula(kind, right, left, parseLevel(p, own));
    } else {
      left = operatorFormula(kind, left, right, NULL);
    }
  }
  p->nesting--;
  return left;
}

Formula parseFormula(MlirContext context, MlirStringRef text,
                     MlirStringCallback report, void *data) {
  Parser p = {context};
  const char *start = p.at = arenaString(&p.arena, text.data, text.length);
  Formula formula = parseLevel(&p, LevelConditional);
  if (p.at != start + text.length)
    reject(&p, "an operator");
  if (!fitsLaunch(formula))
    reject(&p, "a shorter formula");
  if (p.wanted)
    report(mlirStringRefCreateFromCString(
               *p.faultAt
                   ? arenaFormat(&p.arena, "expected %s at '%.32s'", p.wanted,
                                 p.faultAt)
                   : arenaFormat(&p.arena, "expected %s at the end", p.wanted)),
           data);
  arenaFree(&p.arena);
  return p.wanted ? NULL : formula;
}
