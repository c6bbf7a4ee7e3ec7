#include "Python/Python.h"

#include <inttypes.h>
#include <string.h>

const Value noneValue = {ValueNone};
const Value ellipsisValue = {ValueEllipsis};
const Value trueValue = {ValueLiteral, ElementBool, .interval = {1, 1},
                         .integer = 1};
const Value falseValue = {ValueLiteral, ElementBool};

Value *copyValue(Lowering *l, const Value *value) {
  spend(l, 1);
  return memcpy(ARENA_NEW(l->arena, Value), value, sizeof(*value));
}

const Value *intLiteral(Lowering *l, int64_t value) {
  return copyValue(l, &(Value){ValueLiteral, ElementI64, true,
                               .interval = {value, value}, .integer = value});
}

const Value *unsignedLiteral(Lowering *l, uint64_t value) {
  if (value <= INT64_MAX)
    return intLiteral(l, value);
  return copyValue(l, &(Value){ValueLiteral, ElementU64, true,
                               .interval = elementInterval(ElementU64),
                               .integer = value});
}

const Value *floatLiteral(Lowering *l, double value) {
  return copyValue(l, &(Value){ValueLiteral, ElementF32, true, .real = value});
}

const Value *stringValue(Lowering *l, Name string) {
  return copyValue(l, &(Value){ValueString, .string = string});
}

const Value *textValue(Lowering *l, const char *text) {
  return stringValue(l, internName(l->names, text));
}

const Value *pointerTypeValue(Lowering *l, Element element) {
  return copyValue(l, &(Value){ValuePointerType, element});
}

const Value *typeValue(Lowering *l, Element element) {
  return copyValue(l, &(Value){ValueType, element});
}

const Value *undefinedValue(Lowering *l, const char *reason) {
  return copyValue(l, &(Value){ValueUndefined, .string = reason});
}

const Value *outOfScopeValue(Lowering *l, const char *reason) {
  return copyValue(
      l, &(Value){ValueUndefined, .string = reason, .isOutOfScope = true});
}

void appendItems(Lowering *l, Items *items, Items more) {
  spend(l, more.count);
  FOR_EACH (item, more)
    VEC_PUSH(l->arena, *items, *item);
}

const Value *compoundValue(Lowering *l, ValueKind kind, Items items) {
  intptr_t weight = items.count;
  bool holdsObjects = false;
  FOR_EACH (item, items) {
    weight += hasItems(*item) ? (*item)->weight : 0;
    holdsObjects |= needsFreezing(*item);
  }
  int most = l->frame->isHost ? MaxHostItems : MaxTupleItems;
  if (weight > most)
    fail(l, "a tuple holds at most %d items, nested ones included", most);
  spend(l, weight);
  return copyValue(l, &(Value){kind, .holdsObjects = holdsObjects,
                               .items = items, .weight = weight});
}

const Value *tupleOf(Lowering *l, Items items) {
  Items kept = {0};
  appendItems(l, &kept, items);
  return compoundValue(l, ValueTuple, kept);
}

Items itemsOrOne(Lowering *l, const Value *value) {
  return (value->kind == ValueTuple ? value : tupleOf(l, ITEMS(value)))->items;
}

Value *tileValue(Lowering *l, MlirValue ir, Element element, Axes axes) {
  Value *tile = copyValue(l, &(Value){ValueTile, element,
                                      .interval = elementInterval(element),
                                      .ir = ir, .axes = axes});
  if (!isFloatElement(element))
    tile->symbol = unknownSymbol(&l->symbols, NULL, NULL);
  return tile;
}

bool isMutable(const Value *value) {
  return value->object && value->object->isMutable;
}

bool needsFreezing(const Value *value) {
  return value->holdsObjects || isMutable(value) ||
         value->kind == ValueConstexpr;
}

// A mutable object may hold itself, so only its frozen copy is looked into.
bool isConstant(const Value *value) {
  if (isMutable(value))
    return true;
  if (!hasItems(value))
    return value->kind <= ValueBuiltin;
  FOR_EACH (item, value->items)
    if (!isConstant(*item))
      return false;
  return true;
}

static bool sameItems(const Value *a, const Value *b) {
  bool same = a->items.count == b->items.count;
  for (intptr_t i = 0; same && i < a->items.count; i++)
    same = isIdentical(a->items.at[i], b->items.at[i]);
  return same;
}

bool isIdentical(const Value *a, const Value *b) {
  if (a == b)
    return true;
  if (a->kind != b->kind || a->element != b->element)
    return false;
  switch (a->kind) {
  case ValueLiteral:
    return a->integer == b->integer; // A float by its bits.
  case ValueString:
    return a->string == b->string;
  case ValueType:
    return true;
  case ValuePointerType:
  case ValueBlockType:
    return a->inner && b->inner
               ? isIdentical(a->inner, b->inner) &&
                     (!a->shape || sameItems(a->shape, b->shape))
               : a->inner == b->inner;
  case ValueNamespace:
    return a->source == b->source && a->isNameTable == b->isNameTable &&
           (a->source || a->string == b->string);
  case ValueHelper:
    return a->function == b->function && a->closure == b->closure;
  case ValueMember:
    return a->object->type == b->object->type &&
           isIdentical(a->object->value, b->object->value);
  case ValueBuiltin:
    return a->builtin == b->builtin && a->receiver == b->receiver;
  default:
    return false;
  }
}

double literalAsFloat(const Value *literal) {
  return isFloatElement(literal->element) ? literal->real
         : literal->element == ElementU64 ? (double)(uint64_t)literal->integer
                                          : (double)literal->integer;
}

const Symbol *symbolOf(Lowering *l, const Value *value) {
  return value->kind == ValueLiteral ? numberSymbol(&l->symbols, value->integer)
                                     : value->symbol;
}

const Symbol *launchSymbolOf(Lowering *l, const Value *value) {
  if (!isScalar(value) || isFloatElement(value->element))
    return NULL;
  const Symbol *symbol = symbolOf(l, value);
  return symbol->launchSize ? symbol : NULL;
}

const char *axesText(Lowering *l, Axes axes) {
  const char *text = "";
  for (int i = 0; i < axes.rank; i++)
    text = arenaFormat(
        l->arena, "%s%s%s", text, i ? ", " : "",
        axes.at[i]->launchSize ? symbolText(&l->symbols, axes.at[i]) : "?");
  return arenaFormat(l->arena, "[%s]", text);
}

static const char *floatText(Lowering *l, double value) {
  Text text = {0};
  textFloat(&text, value);
  return textToArena(&text, l->arena);
}

static const char *quoted(Lowering *l, const char *string) {
  Text text = {0};
  textFormat(&text, "\"");
  for (const char *c = string; *c; c++)
    if ((unsigned char)*c < ' ')
      textFormat(&text, "\\x%02x", *c);
    else
      textFormat(&text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
  textFormat(&text, "\"");
  spend(l, text.length / 64);
  return textToArena(&text, l->arena);
}

const char *constantText(Lowering *l, const Value *value) {
  if (value->kind != ValueLiteral)
    return value->kind == ValueString ? quoted(l, value->string)
           : value->kind == ValueType ? elementName(value->element)
           : value->kind == ValueNone ? "None"
                                      : NULL;
  if (value->element == ElementBool)
    return value->integer ? "True" : "False";
  if (isFloatElement(value->element))
    return floatText(l, value->real);
  if (value->element == ElementU64)
    return arenaFormat(l->arena, "%" PRIu64, (uint64_t)value->integer);
  return arenaFormat(l->arena, "%" PRId64, value->integer);
}

const char *describe(Lowering *l, const Value *value) {
  const char *element = elementName(value->element);
  switch (value->kind) {
  case ValueNone:
    return "None";
  case ValueEllipsis:
    return "'...'";
  case ValueLiteral:
    return arenaFormat(l->arena, "the constant %s", constantText(l, value));
  case ValueString:
    return arenaFormat(l->arena, "the string %s", constantText(l, value));
  case ValueType:
    return arenaFormat(l->arena, "the type %s", element);
  case ValuePointerType:
    return arenaFormat(l->arena, "the type of a pointer to %s", element);
  case ValueBlockType:
    return arenaFormat(l->arena, "the type of a tile of %s", element);
  case ValueNamespace:
    return arenaFormat(l->arena,
                       classOf(value) ? "the class '%s'"
                       : value->source
                           ? "the module '%s'"
                           : "'%s', which only running Python can give",
                       value->string);
  case ValueMember:
    return arenaFormat(l->arena, "a member of the enumeration '%s'",
                       value->object->type->class->declared->name);
  case ValueConstexpr:
    return describe(l, value->inner);
  case ValueIterator:
    return "an iterator";
  case ValueUnknown:
    return arenaFormat(l->arena, "a value that %s (set it with -D)",
                       value->clause);
  case ValueDict:
    return "a dictionary";
  case ValueRecord:
    return "an object";
  case ValueBlockPointer:
    return "a block pointer";
  case ValueDescriptor:
    return "a tensor descriptor";
  case ValueHelper:
  case ValueKernel:
    return arenaFormat(l->arena, "the function '%s'", value->function->name);
  case ValueBuiltin:
    return arenaFormat(l->arena, "the built-in '%s'", value->builtin->name);
  case ValueTuple:
    return arenaFormat(l->arena, "a tuple of %d", (int)value->items.count);
  case ValueSlice:
    return "a slice";
  case ValueRange:
  case ValueStaticRange:
    return "a range";
  case ValueTile:
    return value->axes.rank ? arenaFormat(l->arena, "a tile %s%s", element,
                                          axesText(l, value->axes))
                            : arenaFormat(l->arena, "a run-time %s", element);
  case ValuePointer:
    return arenaFormat(
        l->arena, value->memory->name ? "%s into '%s'" : "%s to %s",
        isScalar(value->offset) ? "a pointer"
                                : arenaFormat(l->arena, "pointers %s",
                                              axesText(l, value->offset->axes)),
        value->memory->name ? value->memory->name : element);
  case ValueView:
    return arenaFormat(
        l->arena, value->memory->name ? "a view %s%s of '%s'" : "a view %s%s",
        element, axesText(l, value->axes), value->memory->name);
  case ValueRegion:
    return "a part of a view";
  case ValueUndefined:
    break;
  }
  return "undefined";
}

static void require(Lowering *l, bool holds, const Value *value,
                    const char *role, const char *wanted) {
  if (!holds)
    fail(l, "%s must be %s, but got %s%s", role, wanted, describe(l, value),
         value->kind == ValueView ? "; index a view to read it" : "");
}

const Value *expectNumeric(Lowering *l, const Value *value, const char *role) {
  require(l, isNumeric(value), value, role, "a number or a tile");
  return value;
}

const Value *expectInteger(Lowering *l, const Value *value, const char *role) {
  require(l, isNumeric(value) && isIntegerElement(value->element), value, role,
          "an integer or a tile of integers");
  return value;
}

const Value *expectIntegerScalar(Lowering *l, const Value *value,
                                 const char *role) {
  require(l, isScalar(value) && isIntegerElement(value->element), value, role,
          "an integer");
  return value;
}

int64_t expectConstantInt(Lowering *l, const Value *value, const char *role) {
  require(l, isIntLiteral(value), value, role,
          "an integer known at compile time");
  return value->integer;
}

int64_t expectSliceBound(Lowering *l, const Value *bound, int64_t length,
                         int64_t fallback, const char *role) {
  if (bound == &noneValue)
    return fallback;
  int64_t place = expectConstantInt(l, bound, role);
  return place < 0 ? maxInt(place + length, 0) : minInt(place, length);
}

bool expectConstantBool(Lowering *l, const Value *value, const char *role) {
  require(l, value->kind == ValueLiteral && !isFloatElement(value->element),
          value, role, "True or False");
  return value->integer;
}

Element expectType(Lowering *l, const Value *value, const char *role) {
  const Value *type = value->kind == ValueBlockType ? value->inner : value;
  if (type->kind == ValueString && type->isForeignType)
    fail(l, "triton.language.%s is not supported", type->string);
  require(l, type->kind == ValueType, value, role,
          l->language->wording.typeExample);
  return type->element;
}

Name expectString(Lowering *l, const Value *value, const char *role) {
  require(l, value->kind == ValueString, value, role, "a string");
  return value->string;
}

const Value *expectPointer(Lowering *l, const Value *value, const char *role) {
  require(l, value->kind == ValuePointer, value, role, "a pointer");
  return value;
}
