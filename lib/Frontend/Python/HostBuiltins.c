// HostBuiltins.c: Python's own functions. Models/builtins.py has those that are
// simpler in Python.
#include "Python.h"
#include "Triton/Triton.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Value *lowerShared(Lowering *l, Arguments a) {
  return callBuiltin(l, a.builtin->name, a.at[0]->items);
}

static const Value *lowerLen(Lowering *l, Arguments a) {
  const Value *value = unwrapped(a.at[0]);
  if (value->kind == ValueIterator && !value->iterator->isView)
    fail(l, "an iterator has no length");
  if (value->kind == ValueDict)
    return intLiteral(l, entriesOf(l, value).count / 2);
  if (value->kind != ValueString)
    return axesOf(value).rank ? callBuiltin(l, "len", ITEMS(value))
                              : intLiteral(l, iterate(l, value).count);
  int64_t count = 0;
  for (const char *c = value->string; *c; c++)
    count += (*c & 0xC0) != 0x80;
  return intLiteral(l, count);
}

static const Value *wholePart(Lowering *l, const Value *literal) {
  if (!isFloatElement(literal->element) || literal->interval.low)
    return foldAsPython(l, OperatorPlus, literal, NULL);
  if (!(literal->real >= -0x1p63 && literal->real < 0x1p64))
    fail(l, "%s is no integer of 64 bits", describe(l, literal));
  return literal->real < 0 ? intLiteral(l, (int64_t)literal->real)
                           : unsignedLiteral(l, (uint64_t)literal->real);
}

static const Value *lowerInt(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValueString)
    return a.at[0]->kind == ValueLiteral
               ? wholePart(l, a.at[0])
               : callBuiltin(l, "int", ITEMS(a.at[0]));
  const char *text = expectAscii(l, a.at[0]);
  char *end;
  errno = 0;
  int64_t number = strtoll(text, &end, 10);
  if (errno || *end == '_')
    fail(l, "only running Python can read %s", describe(l, a.at[0]));
  if (end == text || end[strspn(end, " \t\n\v\f\r")])
    raiseError(l, "ValueError", "%s is not an integer", describe(l, a.at[0]));
  return intLiteral(l, number);
}

// Python also takes strings of digits, such as "-1e9".
static const Value *lowerFloat(Lowering *l, Arguments a) {
  const Value *value = a.at[0];
  const char *text = value->kind == ValueString ? value->string : "";
  if (strpbrk(text, "0123456789") && !text[strspn(text, "0123456789+-.eE")]) {
    const Expr *expr = parseOption(l, text);
    const Expr *digits = expr->kind == ExprUnary ? expr->unary.operand : expr;
    if (digits->kind == ExprInteger || digits->kind == ExprFloat)
      value = lowerExpr(l, expr);
  }
  return callBuiltin(l, "float", ITEMS(value));
}

static const Value *lowerRound(Lowering *l, Arguments a) {
  return lowerInt(
      l, (Arguments){.at = ITEMS(callBuiltin(l, "round", ITEMS(a.at[0]))).at});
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
    raiseError(l, "ValueError", "%s needs at least one value", a.builtin->name);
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
  return newContainer(l, ValueDict, entriesFrom(l, a.at[0], a.at[1]));
}

static const Value *lowerZip(Lowering *l, Arguments a) {
  if (truth(l, a.at[1]) == &falseValue)
    return zipOf(l, a.at[0]->items);
  Items lists = {0};
  FOR_EACH (subject, a.at[0]->items) {
    if ((*subject)->kind == ValueIterator && !(*subject)->iterator->isView &&
        l->host->isImporting)
      fail(l, "only running Python can tell whether these lengths are equal");
    VEC_PUSH(l->arena, lists, tupleOf(l, iterate(l, *subject)));
    if (lists.at[lists.count - 1]->items.count != lists.at[0]->items.count)
      fail(l, "the arguments of zip differ in length");
  }
  return zipOf(l, l->host->isImporting ? a.at[0]->items : lists);
}

static const Value *lowerNext(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValueIterator || a.at[0]->iterator->isView)
    fail(l, "%s is not an iterator", describe(l, a.at[0]));
  const Value *item = nextItem(l, &(Cursor){a.at[0]});
  if (!item && a.at[1] == &ellipsisValue)
    fail(l, "the iterator has no more items");
  return item ? item : a.at[1];
}

static const Value *lowerHasAttr(Lowering *l, Arguments a) {
  const Value *member =
      memberIfAny(l, a.at[0], expectString(l, a.at[1], "the name"));
  if (member && isOpaque(member))
    fail(l, "only running Python can tell whether there is a '%s'",
         member->string);
  return boolLiteral(member);
}

static const Value *lowerGetAttr(Lowering *l, Arguments a) {
  Name name = expectString(l, unwrapped(a.at[1]), "the name");
  if (a.at[2] == &ellipsisValue)
    return expectMember(l, a.at[0], name);
  // A tl.constexpr's value, or else the value itself: the same either way.
  const Value *member = !strcmp(name, "value") && a.at[0] == a.at[2]
                            ? memberOf(l, a.at[0], name)
                            : memberIfAny(l, a.at[0], name);
  return member ? member : a.at[2];
}

static const Value *lowerSetAttr(Lowering *l, Arguments a) {
  storeMember(l, a.at[0], expectString(l, a.at[1], "the name"), a.at[2]);
  return &noneValue;
}

static const Value *lowerMethodKind(Lowering *l, Arguments a) {
  Value *function = copyFunction(l, a.at[0]);
  char kind = *a.builtin->name;
  function->closure->binds = kind == 's'   ? BindsNothing
                             : kind == 'c' ? BindsClass
                                           : BindsProperty;
  return function;
}

// Reach.c knows by their names what these can reach.
static const Value *lowerReflection(Lowering *l, Arguments a) {
  fail(l, "only running Python can call '%s'", a.builtin->name);
}

static bool isInstance(Lowering *l, const Value *value, const Value *type) {
  if (type->kind == ValueTuple) {
    FOR_EACH (item, type->items)
      if (isInstance(l, value, *item))
        return true;
    return false;
  }
  const Scope *own =
      expectKnown(l, NULL, value)->object ? value->object->type : NULL;
  if (classOf(type) && type->source->kind == ScopeSource &&
      !type->source->names->missing && !classOf(type)->hasHiddenBase &&
      !isOpaque(value) && (own || value->kind != ValueRecord))
    return isSubclass(own, type->source);
  const char *name = type->kind == ValueBuiltin ? type->builtin->name
                     : type->kind == ValueHelper && isLibrarys(type)
                         ? type->function->name
                         : "";
  // After the import a constant is a tl.constexpr, and a list a tuple.
  bool isStrict = l->host->isImporting;
  ValueKind kind = value->kind;
  bool isNumber =
      kind == ValueLiteral && (value->isWeak || value->element == ElementBool);
  bool isTensor = (isNumeric(value) && !isNumber) || kind == ValuePointer ||
                  kind == ValueBlockPointer;
  const struct {
    const char *name;
    bool holds;
  } classes[] = {
      {"int", isNumber && !isFloatElement(value->element)},
      {"float", isNumber && isFloatElement(value->element)},
      {"bool", isNumber && value->element == ElementBool},
      {"str", kind == ValueString},
      {"tuple", (kind == ValueTuple && !(isStrict && isList(value))) ||
                    (own && own->class->kind == ClassNamedTuple)},
      {"list", kind == ValueTuple && (!isStrict || isList(value))},
      {"dict", kind == ValueDict},
      {"tensor", isTensor},
      {"constexpr",
       isStrict ? kind == ValueConstexpr : isConstant(value) && !isTensor},
      {"constexpr_type", kind == ValueRecord && value->items.count == 2 &&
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
  const Value *file = entryIn(a.at[1], textValue(l, "file"));
  if (l->frame->isHost && file && file != &noneValue && !isOpaque(file))
    fail(l, "only running Python can print to %s", describe(l, file));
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
    {"len", "x", lowerLen, TakesObjects},
    {"int", "x", lowerInt},
    {"float", "x", lowerFloat},
    {"round", "x", lowerRound},
    {"bool", "x", lowerBool, TakesObjects},
    {"str", "x", lowerStr, TakesObjects},
    {"min", "*values", lowerExtreme, TakesObjects},
    {"max", "*values", lowerExtreme, TakesObjects},
    {"dict", "entries=(), /, **more", lowerDict, TakesObjects},
    {"zip", "*lists, strict=False", lowerZip, TakesObjects},
    {"next", "iterator, default=...", lowerNext, TakesObjects},
    {"hasattr", "object, name", lowerHasAttr, TakesObjects},
    {"getattr", "object, name, default=...", lowerGetAttr, TakesObjects},
    {"setattr", "object, name, value", lowerSetAttr, TakesObjects},
    {"isinstance", "object, type", lowerIsInstance, TakesObjects},
    {"print", "*values, **options", lowerPrint, TakesObjects},
    {"staticmethod", "function", lowerMethodKind},
    {"classmethod", "function", lowerMethodKind},
    {"property", "function", lowerMethodKind},
    {"delattr", "*arguments", lowerReflection, TakesObjects},
    {"eval", "*arguments", lowerReflection, TakesObjects},
    {"exec", "*arguments", lowerReflection, TakesObjects},
    {"globals", "", lowerReflection},
    {"locals", "", lowerReflection},
    {"vars", "*arguments", lowerReflection, TakesObjects},
    {"super", "*arguments", lowerReflection, TakesObjects},
    {"__import__", "*arguments", lowerReflection, TakesObjects},
    {NULL},
};
