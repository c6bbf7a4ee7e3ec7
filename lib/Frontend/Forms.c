// Forms.c: how a value passes through the results of a branch or a loop.
//
// A form is a value with slots: tiles that have a type and a shape but no IR.
// The slots become results and block arguments. The rest of the form, such as
// a constant, a view or a pointer's base, is the same on every path.
#include "Lowering.h"

#include <assert.h>

static bool isSlot(const Value *form) {
  return form->kind == ValueTile && !form->ir.ptr;
}

Items partsOf(const Value *value) {
  if (value->kind == ValuePointer)
    return (Items){(const Value **)&value->offset, 1};
  return hasItems(value) ? value->items : (Items){0};
}

const Value *partOf(const Value *value, intptr_t i) {
  Items parts = partsOf(value);
  assert(parts.at && i < parts.count &&
         "a value has the structure of its form");
  return parts.at[i];
}

const Value *withParts(Lowering *l, const Value *value, Items parts) {
  if (hasItems(value))
    return compoundValue(l, value->kind, parts);
  if (!parts.count)
    return value;
  Value *pointer = copyValue(l, value);
  pointer->offset = parts.at[0];
  return pointer;
}

bool sameStructure(const Value *a, const Value *b) {
  if (a->kind == ValuePointer && b->kind == ValuePointer)
    return a->memory == b->memory;
  return a->kind == b->kind && hasItems(a) && a->items.count == b->items.count;
}

const Value *formOf(Lowering *l, const Value *value, bool isCarried) {
  if (value->kind == ValueView && !isCarried)
    return NULL;
  if (value->kind == ValueTile || (value->kind == ValueLiteral && isCarried)) {
    Value *slot = tileValue(l, NO_VALUE, value->element, axesOf(value));
    slot->padding = paddingOf(value);
    slot->isWeak = value->isWeak;
    if (slot->isWeak)
      slot->interval = value->interval;
    return slot;
  }
  Items parts = {0};
  for (intptr_t i = 0; i < partsOf(value).count; i++) {
    VEC_PUSH(l->arena, parts, formOf(l, partOf(value, i), isCarried));
    if (!parts.at[i])
      return NULL;
  }
  return withParts(l, value, parts);
}

static const Value *joinNumbers(Lowering *l, const Value *condition,
                                const Value *a, const Value *b) {
  bool aAdapts = a->isWeak || a->kind == ValueLiteral,
       bAdapts = b->isWeak || b->kind == ValueLiteral;
  if (!aAdapts && !bAdapts && !sameAxes(l, a->axes, b->axes))
    return NULL;
  Value *slot =
      tileValue(l, NO_VALUE, commonElement(a, b), axesOf(aAdapts ? b : a));
  slot->isWeak =
      a->isWeak && b->isWeak && (a->kind == ValueTile || b->kind == ValueTile);
  slot->padding = paddingOf(paddingOf(a).line ? a : b);
  if (!isFloatElement(slot->element)) {
    slot->interval = intervalUnion(a->interval, b->interval);
    slot->symbol = appliedSymbol(&l->symbols, SymbolSelect, condition->symbol,
                                 symbolOf(l, a), symbolOf(l, b));
  }
  return slot;
}

const Value *joinForms(Lowering *l, const Value *condition, const Value *a,
                       const Value *b) {
  if (isIdentical(a, b))
    return a;
  if (isNumeric(a) && isNumeric(b))
    return joinNumbers(l, condition, a, b);
  if (!sameStructure(a, b))
    return NULL;
  Items parts = {0};
  for (intptr_t i = 0; i < partsOf(a).count; i++) {
    VEC_PUSH(l->arena, parts,
             joinForms(l, condition, partOf(a, i), partOf(b, i)));
    if (!parts.at[i])
      return NULL;
  }
  return withParts(l, a, parts);
}

void fillSlots(Lowering *l, const Value *form, const Value *value, Values *ir) {
  if (isSlot(form)) {
    const Value *tile = convert(l, value ? value : &falseValue, form->element);
    VEC_PUSH(l->arena, *ir, broadcastTo(l, tile, form->axes, "the value")->ir);
  }
  for (intptr_t i = 0; i < partsOf(form).count; i++)
    fillSlots(l, partOf(form, i), value ? partOf(value, i) : NULL, ir);
}

const Value *readSlots(Lowering *l, const Value *form, Values *ir) {
  if (isSlot(form)) {
    Value *tile = copyValue(l, form);
    assert(ir->at && ir->count && "every slot has a value");
    tile->ir = ir->at[0];
    *ir = sliceValues(*ir, 1, ir->count - 1);
    return tile;
  }
  Items parts = {0};
  intptr_t before = ir->count;
  for (intptr_t i = 0; i < partsOf(form).count; i++)
    VEC_PUSH(l->arena, parts, readSlots(l, partOf(form, i), ir));
  return ir->count == before ? form : withParts(l, form, parts);
}

static void addArguments(Lowering *l, const Value *form, MlirBlock block,
                         Values *ir) {
  if (isSlot(form))
    VEC_PUSH(l->arena, *ir,
             mlirBlockAddArgument(block,
                                  tileIrType(l, form->element, form->axes),
                                  builder(l)->location));
  for (intptr_t i = 0; i < partsOf(form).count; i++)
    addArguments(l, partOf(form, i), block, ir);
}

const Value *asArguments(Lowering *l, const Value *form, MlirBlock block) {
  Values ir = {0};
  addArguments(l, form, block, &ir);
  return readSlots(l, form, &ir);
}

MlirOperation buildWithResults(Lowering *l, const char *name, Values operands,
                               Values resultsLike, int regionCount) {
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, resultsLike.count);
  for (intptr_t i = 0; i < resultsLike.count; i++)
    types[i] = typeOf(resultsLike.at[i]);
  return buildOp(builder(l), name, operands, types, resultsLike.count,
                 regionCount);
}
