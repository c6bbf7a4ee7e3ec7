// Forms.c: how a value passes through the results of a branch or a loop.
//
// A form is a value with slots: tiles that have a type and a shape but no IR.
// The slots become results and block arguments. The rest of the form, such as
// a constant or a view, is the same on every path.
#include "Derivation.h"
#include "Python/Python.h"
#include "Triton/Triton.h"

#include <assert.h>

static bool isSlot(const Value *form) {
  return form->kind == ValueTile && !form->ir.ptr;
}

intptr_t partCount(const Value *value) {
  return value->kind == ValuePointer ? 2
         : hasItems(value)           ? value->items.count
                                     : 0;
}

const Value *partOf(const Value *value, intptr_t i) {
  assert(i < partCount(value) && "a value has the structure of its form");
  if (value->kind == ValuePointer)
    return i ? value->address : value->offset;
  return value->items.at[i];
}

const Value *withParts(Lowering *l, const Value *value, Items parts) {
  if (hasItems(value)) {
    Value *compound = (Value *)compoundValue(l, value->kind, parts);
    compound->object = value->kind == ValueRecord ? value->object : NULL;
    return compound;
  }
  if (parts.count < 2)
    return value;
  const Value *offset = parts.at[0];
  if (isSlot(offset) && offset->element != ElementI64)
    offset = tileValue(l, NO_VALUE, ElementI64, offset->axes);
  return withOffset(l, withAddress(l, value, parts.at[1]), offset);
}

static const Scope *classOfInstance(const Value *record) {
  return record->object ? record->object->type : NULL;
}

bool sameStructure(const Value *a, const Value *b) {
  if (a->kind == ValuePointer && b->kind == ValuePointer)
    return a->element == b->element;
  return a->kind == b->kind && hasItems(a) &&
         a->items.count == b->items.count &&
         (a->kind != ValueRecord || classOfInstance(a) == classOfInstance(b));
}

// Whether a part starts with no slot: a loop seldom changes it, and gives it
// one if it does. A parameter's address is at hand in every block.
static bool staysPut(const Value *value, intptr_t i, bool isCarried) {
  if (value->kind == ValuePointer)
    return i && (isCarried || value->ir.ptr);
  return isCarried &&
         (value->kind == ValueDescriptor ||
          (value->kind == ValueRecord && value->items.at[i]->isWeak &&
           value->items.at[i]->kind == ValueLiteral) ||
          (value->kind == ValueBlockPointer && i != BlockOffsets));
}

const Value *formOf(Lowering *l, const Value *value, bool isCarried) {
  bool holdsValues = value->kind == ValueView ||
                     (value->kind == ValueBuiltin && value->receiver) ||
                     (value->kind == ValueHelper && value->seesLocals);
  if (holdsValues && !isCarried)
    return NULL;
  if (value->kind == ValueTile || (value->kind == ValueLiteral && isCarried)) {
    Value *slot = tileValue(l, NO_VALUE, ownElement(l, value), axesOf(value));
    slot->padding = paddingOf(value);
    slot->isWeak = value->isWeak;
    if (slot->isWeak)
      slot->interval = value->interval;
    return slot;
  }
  Items parts = {0};
  for (intptr_t i = 0; i < partCount(value); i++) {
    const Value *part = partOf(value, i);
    VEC_PUSH(l->arena, parts,
             staysPut(value, i, isCarried) ? part : formOf(l, part, isCarried));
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
      tileValue(l, NO_VALUE, commonElement(l, a, b), axesOf(aAdapts ? b : a));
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
  if (isNumeric(a) && isNumeric(b)) {
    const Value *slot = joinNumbers(l, condition, a, b);
    return slot ? derive(l, slot, ByFunction, ITEMS(a, b)) : NULL;
  }
  if (!sameStructure(a, b))
    return NULL;
  Items parts = {0};
  for (intptr_t i = 0; i < partCount(a); i++) {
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
  if (value && form->kind == ValuePointer && form->memory != value->memory)
    letEscape(value);
  for (intptr_t i = 0; i < partCount(form); i++)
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
  for (intptr_t i = 0; i < partCount(form); i++)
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
  for (intptr_t i = 0; i < partCount(form); i++)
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
