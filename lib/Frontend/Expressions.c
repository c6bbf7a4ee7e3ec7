// Expressions.c: the value of each kind of expression.
#include "Graph/Graph.h"
#include "Python/Python.h"
#include "TileRules.h"

#include <inttypes.h>
#include <string.h>

// What is wanted of an expression. For a place, `x[...]` is not read.
typedef enum { WantValue, WantTruth, WantPlace } Wanted;

static const Value *lowerAt(Lowering *l, const Expr *expr, Wanted wanted);

// `a < b < c` is `a < b and b < c`, with `b` evaluated once.
static const Value *lowerComparisons(Lowering *l, const Value *left,
                                     const Link *link, const Link *end) {
  const Value *right = lowerExpr(l, link->operand);
  l->position = link->position;
  const Value *holds = binary(l, link->op, left, right);
  if (link + 1 == end || (holds->kind == ValueLiteral && !holds->integer))
    return holds;
  MlirBlock outer = beginBlock(l);
  const Value *rest = lowerComparisons(l, right, link + 1, end);
  return shortCircuit(l, OperatorAnd, holds,
                      (Deferred){endBlock(l, outer), rest});
}

static Deferred lowerDeferred(Lowering *l, const Expr *expr) {
  MlirBlock outer = beginBlock(l);
  const Value *value = lowerExpr(l, expr);
  return (Deferred){endBlock(l, outer), value};
}

// Python's `and` and `or` give an operand, where tilec's give a bool. Whether
// the two are the same for this operand.
static bool meansItsTruth(Lowering *l, const Value *value, bool isLast) {
  if (isNumeric(value) && value->element == ElementBool)
    return true;
  return (isIntLiteral(value) && (uint64_t)value->integer <= 1) ||
         (!isLast && isConstant(value) && truth(l, value) == &falseValue);
}

static const Value *logicalOperand(Lowering *l, const Expr *expr, Operator op,
                                   bool isLast, Wanted wanted) {
  bool mayBeResult = wanted != WantTruth && (isLast || op == OperatorOr);
  const Value *value = lowerAt(l, expr, mayBeResult ? WantValue : WantTruth);
  if (mayBeResult && !l->language->truth.logicGivesOperand &&
      !meansItsTruth(l, value, isLast))
    fail(l,
         "'%s' gives a bool, not an operand, so outside a condition it needs "
         "bools, but got %s; compare it, or write 'a if c else b'",
         operatorSpelling(op), describe(l, value));
  return value;
}

static const Value *lowerLogical(Lowering *l, const Expr *expr, Wanted wanted) {
  const Link *links = expr->chain.links.at,
             *last = links + expr->chain.links.count - 1;
  Operator op = links->op;
  l->position = links->position;
  const Value *value = logicalOperand(l, expr->chain.first, op, false, wanted);
  for (const Link *link = links; link <= last; link++) {
    l->position = link->position;
    const Value *holds = truth(l, value);
    bool givesOperand =
        l->language->truth.logicGivesOperand && holds->kind == ValueLiteral;
    if (holds == boolLiteral(op == OperatorOr))
      return givesOperand ? value : holds;
    if (givesOperand) {
      value = lowerExpr(l, link->operand);
      continue;
    }
    MlirBlock outer = beginBlock(l);
    const Value *right =
        truth(l, logicalOperand(l, link->operand, op, link == last, wanted));
    value = shortCircuit(l, op, holds, (Deferred){endBlock(l, outer), right});
  }
  return value;
}

static const Value *lowerChain(Lowering *l, const Expr *expr, Wanted wanted) {
  const Link *first = expr->chain.links.at;
  if (first->op == OperatorAnd || first->op == OperatorOr)
    return lowerLogical(l, expr, wanted);
  const Value *value = lowerExpr(l, expr->chain.first);
  if (operatorPrecedence(first->op) == PrecedenceComparison)
    return lowerComparisons(l, value, first, first + expr->chain.links.count);
  FOR_EACH (link, expr->chain.links) {
    l->position = link->position;
    value = binary(l, link->op, value, lowerExpr(l, link->operand));
  }
  return value;
}

const Value *lowerCondition(Lowering *l, const Expr *expr) {
  Position outer = l->position;
  l->position = expr->position;
  const Value *value = lowerAt(l, expr, WantTruth);
  if (l->language->truth.oneElementIsScalar)
    value = onlyElement(l, value);
  if (axesOf(value->kind == ValuePointer ? value->offset : value).rank &&
      value->kind != ValueView)
    fail(l,
         "a condition must be a scalar, but got %s; where(...) chooses for "
         "each element",
         describe(l, value));
  value = truth(l, value);
  l->position = outer;
  return value;
}

static const Value *lowerConditional(Lowering *l, const Expr *expr) {
  const Value *condition = lowerCondition(l, expr->conditional.condition);
  if (condition->kind == ValueLiteral)
    return lowerExpr(l, condition->integer ? expr->conditional.then
                                           : expr->conditional.otherwise);
  Deferred then = lowerDeferred(l, expr->conditional.then);
  return choose(l, condition, then,
                lowerDeferred(l, expr->conditional.otherwise));
}

static Items lowerItems(Lowering *l, Exprs exprs) {
  Items items = {0};
  FOR_EACH (expr, exprs) {
    if (l->language->syntax.unpacksWithStars && *expr &&
        (*expr)->kind == ExprStarred)
      appendItems(l, &items, iterate(l, lowerExpr(l, (*expr)->unary.operand)));
    else
      VEC_PUSH(l->arena, items, *expr ? lowerExpr(l, *expr) : &noneValue);
  }
  return items;
}

const Value *shapeTuple(Lowering *l, const Value *value) {
  Axes axes = axesOf(value->kind == ValuePointer ? value->offset : value);
  Items lengths = {0};
  for (int i = 0; i < axes.rank; i++)
    VEC_PUSH(l->arena, lengths,
             value->kind == ValueView ? viewLength(l, value, i)
                                      : axisLength(l, axes.at[i]));
  return compoundValue(l, ValueTuple, lengths);
}

static const Value *lowerAttribute(Lowering *l, const Expr *expr) {
  const Value *base = lowerExpr(l, expr->attribute.base);
  Name name = expr->attribute.name;
  if (l->language->syntax.member)
    return l->language->syntax.member(l, base, name);
  if (base->kind == ValueNamespace)
    return memberOfModule(l, base->source, name);
  Suggestion suggestion = {name};
  if (isNumeric(base) || base->kind == ValueView ||
      base->kind == ValuePointer) {
    if (!strcmp(name, "shape"))
      return shapeTuple(l, base);
    if (!strcmp(name, "dtype"))
      return typeValue(l, base->element);
    if (!strcmp(name, "T"))
      return transposeTile(l, base, (Items){0});
    suggest(&suggestion, "shape");
    suggest(&suggestion, "dtype");
    suggest(&suggestion, "T");
  }
  if (isNumeric(base) && findMethod(name, NULL))
    fail(l, "'%s' is a method, so it must be called", name);
  fail(l, "%s has no attribute '%s'%s", describe(l, base), name,
       suggestionText(l, &suggestion));
}

static const Value *indexTuple(Lowering *l, Items items, const Value *index) {
  if (index->kind != ValueSlice) {
    int64_t i = expectConstantInt(l, index, "the index of a tuple");
    if (i < -items.count || i >= items.count)
      fail(l, "the index %" PRId64 " is outside a tuple of %d", i,
           (int)items.count);
    return items.at[i < 0 ? i + items.count : i];
  }
  if (index->items.at[2] != &noneValue)
    fail(l, "a tuple's slice takes no step");
  const char *role = "the bound of a tuple's slice";
  int64_t start = expectSliceBound(l, index->items.at[0], items.count, 0, role);
  int64_t stop =
      expectSliceBound(l, index->items.at[1], items.count, items.count, role);
  return compoundValue(l, ValueTuple,
                       start < stop ? (Items){items.at + start, stop - start}
                                    : (Items){0});
}

static const Value *withoutSpareColons(Lowering *l, const Value *index,
                                       intptr_t rank) {
  if (index->kind != ValueTuple)
    return index->kind == ValueSlice && !rank ? &ellipsisValue : index;
  Items kept = {0};
  FOR_EACH (entry, index->items)
    if ((*entry)->kind != ValueSlice || rank-- > 0)
      VEC_PUSH(l->arena, kept, *entry);
  return compoundValue(l, ValueTuple, kept);
}

const Value *lowerSubscriptOf(Lowering *l, const Value *base,
                              const Value *index) {
  const SyntaxRules *syntax = &l->language->syntax;
  const Value *item =
      syntax->otherSubscript ? syntax->otherSubscript(l, base, index) : NULL;
  if (item)
    return item;
  if (base->kind == ValueBuiltin && !strcmp(base->builtin->name, "ptr"))
    return callValue(l, base, ITEMS(index));
  if (base->kind == ValueView)
    return (l->graph ? sliceInGraph : indexView)(l, base, index);
  if (base->kind == ValueTuple)
    return indexTuple(l, base->items, index);
  if (l->language->syntax.ignoresSpareColons &&
      (isNumeric(base) || base->kind == ValuePointer))
    index = withoutSpareColons(l, index, shapeTuple(l, base)->items.count);
  if (isNumeric(base))
    return indexTile(l, base, index);
  if (base->kind != ValuePointer)
    fail(l, "%s cannot be indexed", describe(l, base));
  if (isNumeric(index))
    fail(l, "a pointer cannot be indexed; use load(p + i) and store(p + i, "
            "value)");
  return withOffset(l, base,
                    indexTile(l,
                              isIntLiteral(base->offset)
                                  ? convert(l, base->offset, ElementI64)
                                  : base->offset,
                              index));
}

static const Value *lowerByKind(Lowering *l, const Expr *expr, Wanted wanted) {
  switch (expr->kind) {
  case ExprName:
    return l->language->syntax.lookUp(l, expr->name);
  case ExprInteger:
    return unsignedLiteral(l, expr->integer);
  case ExprFloat:
    return floatLiteral(l, expr->real);
  case ExprString:
    return stringValue(l, expr->string);
  case ExprBool:
    return boolLiteral(expr->integer);
  case ExprNone:
    return &noneValue;
  case ExprEllipsis:
    return &ellipsisValue;
  case ExprTuple:
    return expr->isList
               ? newContainer(l, ValueTuple, lowerItems(l, expr->items))
               : compoundValue(l, ValueTuple, lowerItems(l, expr->items));
  case ExprSlice: {
    Expr *parts[] = {expr->slice.start, expr->slice.stop, expr->slice.step};
    return compoundValue(l, ValueSlice, lowerItems(l, (Exprs){parts, 3}));
  }
  case ExprUnary:
    return unary(
        l, expr->unary.op,
        lowerAt(l, expr->unary.operand,
                expr->unary.op == OperatorNot ? WantTruth : WantValue));
  case ExprChain:
    return lowerChain(l, expr, wanted);
  case ExprConditional:
    return lowerConditional(l, expr);
  case ExprCall:
    return lowerCall(l, expr);
  case ExprAttribute:
    return lowerAttribute(l, expr);
  case ExprSubscript: {
    const Value *base = lowerExpr(l, expr->subscript.base);
    if (expr->subscript.index->isList)
      fail(l, "a list is no index; write x[i, j] for one element, or gather "
              "with a tile of integers");
    const Value *index = lowerExpr(l, expr->subscript.index);
    if (base->kind == ValueView)
      refuseNegativeLiterals(l, expr, base, index);
    return lowerSubscriptOf(l, base, index);
  }
  default:
    if (l->language->syntax.otherExpr)
      return l->language->syntax.otherExpr(l, expr);
    failUnsupported(l, constructName(expr));
  }
}

static const Value *lowerAt(Lowering *l, const Expr *expr, Wanted wanted) {
  Position outer = l->position;
  l->position = expr->position;
  deepen(l);
  const Value *value = lowerByKind(l, expr, wanted);
  if (wanted != WantPlace && value->kind == ValueRegion)
    value = loadFrom(l, value, &noneValue, &noneValue);
  if (l->language->syntax.admit)
    value = l->language->syntax.admit(l, expr, value);
  l->depth--;
  l->position = outer;
  return value;
}

const Value *lowerExpr(Lowering *l, const Expr *expr) {
  return lowerAt(l, expr, WantValue);
}
const Value *lowerPlace(Lowering *l, const Expr *expr) {
  return lowerAt(l, expr, WantPlace);
}
