// HostBuiltins.c: Python's own functions, and the methods of its
// dictionaries. Libraries.c has those that are simpler in Python.
#include "Python.h"
#include "Triton/Triton.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const Value *lowerShared(Lowering *l, Arguments a) {
  return callBuiltin(l, a.builtin->name, a.at[0]->items);
}

static const Value *lowerLen(Lowering *l, Arguments a) {
  if (a.at[0]->kind == ValueString)
    return intLiteral(l, (int64_t)strlen(a.at[0]->string));
  return axesOf(a.at[0]).rank ? callBuiltin(l, "len", ITEMS(a.at[0]))
                              : intLiteral(l, iterate(l, a.at[0]).count);
}

static const Value *lowerInt(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValueString)
    return callBuiltin(l, "int", ITEMS(a.at[0]));
  char *end;
  errno = 0;
  int64_t number = strtoll(a.at[0]->string, &end, 10);
  if (errno || *end || end == a.at[0]->string)
    raiseError(l, "ValueError", "%s is not an integer", describe(l, a.at[0]));
  return intLiteral(l, number);
}

// Python also takes strings of digits, such as "-1e9".
static const Value *lowerFloat(Lowering *l, Arguments a) {
  const Value *value = a.at[0];
  const char *text = value->kind == ValueString ? value->string : "";
  if (strpbrk(text, "0123456789") && !text[strspn(text, "0123456789+-.eE")])
    value = lowerExpr(l, parseOption(l, text));
  return callBuiltin(l, "float", ITEMS(value));
}

static const Value *lowerRound(Lowering *l, Arguments a) {
  return callBuiltin(l, "int", ITEMS(callBuiltin(l, "round", ITEMS(a.at[0]))));
}

static const Value *lowerBool(Lowering *l, Arguments a) {
  return truth(l, a.at[0]);
}

static const Value *lowerStr(Lowering *l, Arguments a) {
  return textValue(l, pythonText(l, a.at[0]));
}

static const Value *lowerExtreme(Lowering *l, Arguments a) {
  Operator op =
      !strcmp(a.builtin->name, "max") ? OperatorMaximum : OperatorMinimum;
  Items items = a.at[0]->items;
  if (items.count == 1)
    items = iterate(l, items.at[0]);
  if (!items.count)
    fail(l, "%s needs at least one value", a.builtin->name);
  const Value *best = items.at[0];
  for (intptr_t i = 1; i < items.count; i++) {
    const Value *item = items.at[i];
    if (isConstant(best) && isConstant(item))
      best = truth(l, binary(l,
                             op == OperatorMaximum ? OperatorGreater
                                                   : OperatorLess,
                             item, best)) == &trueValue
                 ? item
                 : best;
    else
      best = tritonExtreme(l, op, best, item);
  }
  return best;
}

static const Value *lowerDict(Lowering *l, Arguments a) {
  if (a.at[0]->kind == ValueDict)
    return binary(l, OperatorBitOr, a.at[0], a.at[1]);
  Items entries = {0}, pairs = iterate(l, a.at[0]);
  FOR_EACH (pair, pairs)
    setEntry(l, &entries, lowerSubscriptOf(l, *pair, intLiteral(l, 0)),
             lowerSubscriptOf(l, *pair, intLiteral(l, 1)));
  return binary(l, OperatorBitOr, compoundValue(l, ValueDict, entries),
                a.at[1]);
}

static const Value *lowerRecord(Lowering *l, Arguments a) {
  return compoundValue(l, ValueRecord, a.at[0]->items);
}

static const Value *lowerArch(Lowering *l, Arguments a) {
  (void)a;
  return intLiteral(l, l->triton.capability ? l->triton.capability : 90);
}

static const Value *lowerHasAttr(Lowering *l, Arguments a) {
  const Value *member =
      memberOf(l, a.at[0], expectString(l, a.at[1], "the name"));
  if (member && isOpaque(member))
    fail(l, "only running Python can tell whether there is a '%s'",
         member->string);
  return boolLiteral(member);
}

static const Value *lowerGetAttr(Lowering *l, Arguments a) {
  Name name = expectString(l, a.at[1], "the name");
  if (a.at[2] == &ellipsisValue)
    return expectMember(l, a.at[0], name);
  const Value *member = memberOf(l, a.at[0], name);
  return member ? member : a.at[2];
}

static bool isInstance(Lowering *l, const Value *value, const Value *type) {
  if (type->kind == ValueTuple) {
    FOR_EACH (item, type->items)
      if (isInstance(l, value, *item))
        return true;
    return false;
  }
  const char *name = type->kind == ValueBuiltin  ? type->builtin->name
                     : type->kind == ValueHelper ? type->function->name
                                                 : "";
  ValueKind kind = value->kind;
  bool isNumber =
      kind == ValueLiteral && (value->isWeak || value->element == ElementBool);
  bool isTensor = (isNumeric(value) && !isNumber) || kind == ValuePointer ||
                  kind == ValueBlockPointer;
  const struct {
    const char *name;
    bool holds;
  } classes[] = {{"int", isNumber && !isFloatElement(value->element)},
                 {"float", isNumber && isFloatElement(value->element)},
                 {"bool", isNumber && value->element == ElementBool},
                 {"str", kind == ValueString},
                 {"tuple", kind == ValueTuple},
                 {"list", kind == ValueTuple},
                 {"dict", kind == ValueDict},
                 {"tensor", isTensor},
                 {"constexpr", isConstant(value) && !isTensor},
                 {"constexpr_type", kind == ValueRecord &&
                                        value->items.count == 2 &&
                                        entryIn(value, textValue(l, "value"))},
                 {"const", false},
                 {"slice", kind == ValueSlice},
                 {"dtype", isType(value)},
                 {"pointer_type", kind == ValuePointerType},
                 {"block_type", kind == ValueBlockType},
                 {"tensor_descriptor", kind == ValueDescriptor}};
  for (int i = 0; i < COUNT_OF(classes) && !isOpaque(value); i++)
    if (!strcmp(name, classes[i].name))
      return classes[i].holds;
  fail(l, "isinstance cannot test %s against %s", describe(l, value),
       describe(l, type));
}

static const Value *lowerIsInstance(Lowering *l, Arguments a) {
  return boolLiteral(isInstance(l, a.at[0], a.at[1]));
}

static const Value *lowerPrint(Lowering *l, Arguments a) {
  if (l->frame->isHost)
    return &noneValue;
  const Value *hex = entryIn(a.at[1], textValue(l, "hex"));
  const Builtin *print = findBuiltin("device_print");
  return print->lower(
      l, (Arguments){print, ITEMS(a.at[0], hex ? hex : &falseValue).at});
}

const Builtin pythonBuiltins[] = {
    {"range", "*arguments, **hints", lowerShared},
    {"abs", "*arguments", lowerShared},
    {"len", "x", lowerLen},
    {"int", "x", lowerInt},
    {"float", "x", lowerFloat},
    {"round", "x", lowerRound},
    {"bool", "x", lowerBool},
    {"str", "x", lowerStr},
    {"min", "*values", lowerExtreme},
    {"max", "*values", lowerExtreme},
    {"dict", "entries=(), **more", lowerDict},
    {"hasattr", "object, name", lowerHasAttr},
    {"getattr", "object, name, default=...", lowerGetAttr},
    {"isinstance", "object, type", lowerIsInstance},
    {"print", "*values, **options", lowerPrint},
    // These two are for the models in Libraries.c.
    {"__arch__", "", lowerArch},
    {"__record__", "**fields", lowerRecord},
    {NULL},
};

static const Value *lowerGet(Lowering *l, Arguments a) {
  spend(l, a.at[0]->items.count / 16);
  const Value *value = entryIn(a.at[0], a.at[1]);
  return value ? value : a.at[2];
}

static const Value *lowerListing(Lowering *l, Arguments a) {
  Items entries = a.at[0]->items, items = {0};
  char kind = *a.builtin->name;
  for (intptr_t i = 0; i < entries.count; i += 2)
    VEC_PUSH(l->arena, items,
             kind == 'i'
                 ? compoundValue(l, ValueTuple, (Items){entries.at + i, 2})
                 : entries.at[i + (kind == 'v')]);
  return compoundValue(l, ValueTuple, items);
}

const Builtin dictMethods[] = {
    {"get", "self, key, default=None", lowerGet},
    {"keys", "self", lowerListing},
    {"values", "self", lowerListing},
    {"items", "self", lowerListing},
    {NULL},
};
