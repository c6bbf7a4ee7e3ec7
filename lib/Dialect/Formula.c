#include "Spelling.h"

#include "tilec/Support/Bits.h"

#include <assert.h>

static Formula intern(const FormulaNode *node) {
  return attrFormula(formulaAttr(node));
}

Formula leafFormula(MlirContext context, FormulaKind kind, const char *name,
                    int64_t number) {
  return intern(&(FormulaNode){
      kind, .leaves = 1u << kind, .size = 1, .nesting = 1, .number = number,
      .name = name ? attrString(stringAttr(context, name)) : NULL,
      .context = context});
}

// A reader of the text recurses for each operand but an infix operator's
// first, and again for parentheses.
static int nestingThrough(Formula formula, int operand) {
  bool comesFirst = spellings[formula->kind].level < LevelAtom && !operand &&
                    formula->kind != FormulaSelect;
  return formula->operands[operand]->nesting + !comesFirst +
         needsParentheses(formula, operand);
}

Formula operatorFormula(FormulaKind kind, Formula a, Formula b, Formula c) {
  FormulaNode node = {kind, .size = 1, .operands = {a, b, c}};
  int count = spellings[kind].operandCount;
  assert(count && "a leaf has no operands");
  for (int i = 0; i < count; i++)
    if (!node.operands[i])
      return NULL;
  // Size and depth saturate just above their limits, so they cannot overflow.
  for (int i = 0; i < count; i++) {
    Formula operand = node.operands[i];
    node.context = operand->context;
    node.leaves |= operand->leaves;
    node.size = minInt(node.size + operand->size, MaxFormulaSize + 1);
    node.height =
        minInt(maxInt(node.height, operand->height + 1), MaxFormulaHeight);
    node.nesting = minInt(maxInt(node.nesting, nestingThrough(&node, i)),
                          MaxFormulaNesting + 1);
  }
  return intern(&node);
}

bool fitsLaunch(Formula formula) {
  return formula && formula->size <= MaxFormulaSize &&
         formula->height < MaxFormulaHeight &&
         formula->nesting <= MaxFormulaNesting;
}

// Turns a plain number into a formula, in the context of `other`.
static Formula resolve(FormulaOperand operand, Formula other) {
  return operand.isNumber && other
             ? numberFormula(other->context, operand.number)
             : operand.formula;
}

Formula combineFormulas(FormulaKind kind, FormulaOperand a, FormulaOperand b) {
  assert(!(a.isNumber && b.isNumber) && "C does arithmetic on two numbers");
  Formula x = resolve(a, b.formula), y = resolve(b, a.formula);
  bool isProduct = kind == FormulaMultiply;
  if (isProduct || kind == FormulaAdd) {
    if (formulaIs(x, isProduct))
      return y;
    if (formulaIs(y, isProduct))
      return x;
  }
  return operatorFormula(kind, x, y, NULL);
}

Formula selectFormula(Formula condition, FormulaOperand a, FormulaOperand b) {
  return operatorFormula(FormulaSelect, condition, resolve(a, condition),
                         resolve(b, condition));
}

static bool listsCondition(Formula list, Formula condition) {
  for (; list->kind == FormulaAnd; list = list->operands[0])
    if (listsCondition(list->operands[1], condition))
      return true;
  return list == condition;
}

Formula both(Formula a, Formula b) {
  if (!a || !b)
    return NULL;
  if (formulaIs(a, 1) || formulaIs(b, 0))
    return b;
  if (b->kind == FormulaAnd)
    return both(both(a, b->operands[0]), b->operands[1]);
  if (formulaIs(b, 1) || formulaIs(a, 0) || listsCondition(a, b))
    return a;
  return operatorFormula(FormulaAnd, a, b, NULL);
}

Formula either(Formula a, Formula b) {
  return formulaIs(a, 0) ? b : operatorFormula(FormulaOr, a, b, NULL);
}

MlirAttribute formulasAttr(MlirContext context, const Formula *formulas,
                           intptr_t count) {
  Arena arena = {0};
  MlirAttribute *entries = ARENA_ARRAY(&arena, MlirAttribute, count);
  for (intptr_t i = 0; i < count; i++)
    entries[i] = formulaAttr(formulas[i]);
  MlirAttribute array = mlirArrayAttrGet(context, count, entries);
  arenaFree(&arena);
  return recordAttr(&(HostRecord){RecordFormulas, {array}});
}

static MlirAttribute entriesOf(MlirAttribute list) {
  HostRecord record = recordOf(list);
  return record.kind == RecordFormulas ? record.fields[0]
                                       : mlirAttributeGetNull();
}

intptr_t formulaCount(MlirAttribute list) {
  return arrayLength(entriesOf(list));
}

Formula formulaAt(MlirAttribute list, intptr_t i) {
  MlirAttribute entries = entriesOf(list);
  return i < arrayLength(entries)
             ? attrFormula(mlirArrayAttrGetElement(entries, i))
             : NULL;
}

Formulas formulasIn(Arena *arena, MlirAttribute list) {
  Formulas all = {0};
  for (Formula entry; (entry = formulaAt(list, all.count));)
    VEC_PUSH(arena, all, entry);
  return all;
}
