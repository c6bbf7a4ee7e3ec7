// Formula.h: launch expressions, the integers that the host computes for a
// call.
//
//   atMost(times(cdiv(rows, 64), columns), multiprocessors(kernel))
//
// A formula is an immutable tree that its context interns, so it lasts as long
// as the context, and `==` compares two. A null formula stands for "unknown":
// whatever is built from one is null too. docs/internals/formats.md gives the
// meaning of each operator.
#ifndef TILEC_DIALECT_FORMULA_H
#define TILEC_DIALECT_FORMULA_H

#include "tilec/Bindings/Bindings.h"
#include "tilec/IR/Attributes.h"
#include "tilec/Support/Map.h"
#include "tilec/Support/Text.h"

typedef VEC(Formula) Formulas;

//===--- Building ---------------------------------------------------------===//

// Any leaf. `name` is null for the kinds that have none.
Formula leafFormula(MlirContext context, FormulaKind kind, const char *name,
                    int64_t number);
static inline Formula numberFormula(MlirContext context, int64_t number) {
  return leafFormula(context, FormulaNumber, NULL, number);
}
static inline Formula nameFormula(MlirContext context, const char *name) {
  return leafFormula(context, FormulaName, name, 0);
}

// Any operator, exactly as given. The operands that it lacks are null.
Formula operatorFormula(FormulaKind kind, Formula a, Formula b, Formula c);

// The builders below take C integers too, provided that one operand is a
// formula. Adding 0 and multiplying by 1 are free.
// clang-format off
#define plus(a, b)         COMBINE(FormulaAdd, a, b)
#define minus(a, b)        COMBINE(FormulaSubtract, a, b)
#define times(a, b)        COMBINE(FormulaMultiply, a, b)
#define over(a, b)         COMBINE(FormulaDivide, a, b)
#define cdiv(a, b)         COMBINE(FormulaCeilDiv, a, b)
#define modulo(a, b)       COMBINE(FormulaRemainder, a, b)
#define shiftedLeft(a, b)  COMBINE(FormulaShiftLeft, a, b)
#define shiftedRight(a, b) COMBINE(FormulaShiftRight, a, b)
#define bitAnd(a, b)       COMBINE(FormulaBitAnd, a, b)
#define bitOr(a, b)        COMBINE(FormulaBitOr, a, b)
#define bitXor(a, b)       COMBINE(FormulaBitXor, a, b)
#define smaller(a, b)      COMBINE(FormulaMin, a, b)
#define larger(a, b)       COMBINE(FormulaMax, a, b)
#define equals(a, b)       COMBINE(FormulaEqual, a, b)
#define differs(a, b)      COMBINE(FormulaNotEqual, a, b)
#define below(a, b)        COMBINE(FormulaLess, a, b)
#define atMost(a, b)       COMBINE(FormulaLessEqual, a, b)
#define above(a, b)        COMBINE(FormulaGreater, a, b)
#define atLeast(a, b)      COMBINE(FormulaGreaterEqual, a, b)
#define divisible(a, b)    equals(modulo(a, b), 0)
#define ifElse(condition, a, b) selectFormula(condition, OPERAND(a), OPERAND(b))
// clang-format on

// `a and b`, with each of their conditions once. A list of conditions starts
// from the number 1, which then drops out.
Formula both(Formula a, Formula b);
// `a or b`. A list starts from 0.
Formula either(Formula a, Formula b);
// The same arithmetic or comparison, on unsigned integers.
static inline Formula unsignedFormula(FormulaKind kind, Formula a, Formula b) {
  return operatorFormula(FormulaUnsigned, operatorFormula(kind, a, b, NULL),
                         NULL, NULL);
}
static inline Formula nextPowerOfTwoFormula(Formula a) {
  return operatorFormula(FormulaNextPowerOfTwo, a, NULL, NULL);
}

typedef struct {
  Formula formula;
  bool isNumber;
  int64_t number;
} FormulaOperand;
static inline FormulaOperand formulaOperand(Formula formula) {
  return (FormulaOperand){formula};
}
static inline FormulaOperand numberOperand(int64_t number) {
  return (FormulaOperand){NULL, true, number};
}
#define OPERAND(x)                                                             \
  _Generic((x), Formula: formulaOperand, default: numberOperand)(x)
#define COMBINE(kind, a, b) combineFormulas(kind, OPERAND(a), OPERAND(b))
Formula combineFormulas(FormulaKind kind, FormulaOperand a, FormulaOperand b);
Formula selectFormula(Formula condition, FormulaOperand a, FormulaOperand b);

//===--- Reading ----------------------------------------------------------===//

static inline bool isLeaf(Formula formula) {
  return formula->kind < FormulaAdd;
}
static inline bool isComparison(Formula formula) {
  return formula->kind >= FormulaEqual && formula->kind <= FormulaGreaterEqual;
}

// Each of these is false for a null formula.
static inline bool sameFormula(Formula a, Formula b) { return a && a == b; }
static inline bool formulaNumber(Formula formula, int64_t *number) {
  bool isConstant = formula && formula->kind == FormulaNumber;
  *number = isConstant ? formula->number : 0;
  return isConstant;
}
static inline bool formulaIs(Formula formula, int64_t number) {
  return formula && formula->kind == FormulaNumber && formula->number == number;
}
static inline bool hasLeaf(Formula formula, FormulaKind kind) {
  return formula && formula->leaves >> kind & 1;
}

// Whether a launch description can hold it: it is not too long or too deep.
bool fitsLaunch(Formula formula);

//===--- Algebra: NormalForm.c --------------------------------------------===//

// The formula as a sum of products, in a fixed order and with its constants
// folded. So `N * (M + 1)` and `M * N + N` have one normal form, and equal
// normal forms prove equal values, overflow aside. Unequal ones prove nothing.
// Null unless the result fits a launch.
Formula normalForm(Formula formula);
// The same, with what `values` maps its leaves to in their place.
Formula substitute(Formula formula, const Map *values);
// For a count of blocks, where nothing is negative, so `cdiv(4 * N, 4)` is `N`.
Formula normalCount(Formula formula);
// Whether it is a sum of products whose constant factors are all negative.
bool onlySubtracts(Formula formula);

//===--- Text: FormulaText.c ----------------------------------------------===//

// As a launch description spells it. It serves output only: the IR's printer,
// the description, and messages.
void printFormula(Text *text, Formula formula);
const char *formulaText(Arena *arena, Formula formula);
// With commas between them.
void printFormulas(Text *text, const Formula *formulas, intptr_t count);

//===--- In the IR --------------------------------------------------------===//

// A #tile.formulas, and one of its entries, which is null if there is none.
MlirAttribute formulasAttr(MlirContext context, const Formula *formulas,
                           intptr_t count);
Formula formulaAt(MlirAttribute list, intptr_t i);
intptr_t formulaCount(MlirAttribute list);
Formulas formulasIn(Arena *arena, MlirAttribute list);

#define getFormulaAttr(op, key)                                                \
  attrFormula(getAttrNamed(op, TYPED_NAME(Formula, key)))
#define setFormulaAttr(op, key, formula)                                       \
  setAttrNamed(op, TYPED_NAME(Formula, key), formulaAttr(formula))
#define setFormulasAttr(op, key, formulas, count)                              \
  setAttrNamed(op, TYPED_NAME(Formulas, key),                                  \
               formulasAttr(mlirOperationGetContext(op), formulas, count))

#endif
