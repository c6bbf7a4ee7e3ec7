// Builtins.c: the names that every file starts with, and the built-ins for the
// grid, memory, ranges and conversions.
#include "Builtins.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static int gridAxis(Lowering *l, Arguments a) {
  int64_t axis = expectConstantInt(l, a.at[0], "the axis");
  if (axis < 0 || axis > 2)
    fail(l, "a grid has the axes 0, 1 and 2, but got %" PRId64, axis);
  if (!l->kernel.grid[0])
    fail(l, "%s has a value only in a kernel's body", a.builtin->name);
  return axis;
}

static Value *gridValue(Lowering *l, OpKind kind, int axis, Interval interval) {
  MlirValue ir =
      buildValue(builder(l), kind, intType(l->context, 64), NO_VALUES);
  setIntAttr(definingOp(ir), "axis", axis);
  Value *value = tileValue(l, ir, ElementI64, (Axes){0});
  value->interval = interval;
  return value;
}

static const Value *lowerProgramId(Lowering *l, Arguments a) {
  Symbols *s = &l->symbols;
  int axis = gridAxis(l, a);
  int rank = l->kernel.gridRank;
  if (axis >= rank && l->language->arithmetic.refusesMissingGridAxis)
    fail(l,
         "program_id(%d) would always be 0, since this kernel's grid has only "
         "%s",
         axis, rank == 1 ? "axis 0" : "the axes 0 and 1");
  const Symbol **symbol = &l->kernel.programIds[axis];
  if (!*symbol)
    *symbol =
        unknownSymbol(s, numberSymbol(s, 0),
                      binarySymbol(s, OperatorSubtract, l->kernel.grid[axis],
                                   numberSymbol(s, 1)));
  Value *id = gridValue(l, OpProgramId, axis, (Interval){0, MAX_SIZE});
  id->symbol = *symbol;
  return id;
}

static const Value *lowerNumPrograms(Lowering *l, Arguments a) {
  int axis = gridAxis(l, a);
  Value *count = gridValue(l, OpNumPrograms, axis, (Interval){1, MAX_SIZE});
  count->symbol = l->kernel.grid[axis];
  return count;
}

static const Value *lowerLoad(Lowering *l, Arguments a) {
  return loadWithHints(l, a.at[0], a.at[1], a.at[2],
                       (CacheHints){a.at[3], a.at[4], a.at[5]});
}

static const Value *lowerStore(Lowering *l, Arguments a) {
  storeWithHints(l, a.at[0], a.at[1], a.at[2], (CacheHints){a.at[3], a.at[4]});
  return &noneValue;
}

static const Value *lowerView(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValuePointer && a.at[1] == &noneValue &&
      a.at[2] == &noneValue)
    return subviewOf(l, a.at[0]);
  expectPointer(l, a.at[0], "what a shape and strides apply to");
  if (a.at[1]->kind != ValueTuple || a.at[2]->kind != ValueTuple)
    fail(l, "a view of a pointer needs a shape and strides, as in view(p, (M, "
            "N), (N, 1))");
  return viewAt(l, a.at[0], a.at[1]->items, a.at[2]->items);
}

static const Value *lowerPointerType(Lowering *l, Arguments a) {
  return pointerTypeValue(l, expectType(l, a.at[0], "what is pointed to"));
}

static const Value *makeRange(Lowering *l, Arguments a, ValueKind kind) {
  bool hasStart = a.at[1] != &noneValue;
  const Value *parts[] = {hasStart ? a.at[0] : intLiteral(l, 0), a.at[hasStart],
                          a.at[2]};
  Items items = {0};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    if (kind == ValueStaticRange)
      expectConstantInt(l, parts[i], "an argument of static_range");
    VEC_PUSH(l->arena, items,
             expectIntegerScalar(l, parts[i], "an argument of range"));
  }
  if (isIntLiteral(parts[2]) && !parts[2]->integer)
    fail(l, "the step of a range must not be 0");
  // A graph unrolls a range of constants.
  if (l->graph && isConstant(parts[0]) && isConstant(parts[1]) &&
      isConstant(parts[2]))
    kind = ValueStaticRange;
  return compoundValue(l, kind, items);
}

static const Value *lowerRange(Lowering *l, Arguments a) {
  return makeRange(l, a, ValueRange);
}
static const Value *lowerStaticRange(Lowering *l, Arguments a) {
  return makeRange(l, a, ValueStaticRange);
}

static const Value *lowerLen(Lowering *l, Arguments a) {
  const Value *value = a.at[0];
  if (value->kind == ValueTuple)
    return intLiteral(l, value->items.count);
  if (!axesOf(value).rank)
    fail(l, "len needs a tuple, a tile or a view, but got %s",
         describe(l, value));
  return value->kind == ValueView ? viewLength(l, value, 0)
                                  : axisLength(l, value->axes.at[0]);
}

static const Value *lowerCast(Lowering *l, Arguments a) {
  if (a.at[0]->kind == ValuePointer || a.at[1]->kind == ValuePointerType)
    return castPointer(l, a.at[0], a.at[1]);
  const Value *value = expectNumeric(l, a.at[0], "the value");
  Element element = expectType(l, a.at[1], "dtype");
  return (expectConstantBool(l, a.at[2], "bitcast") ? bitcast : convert)(
      l, value, element);
}

static const Value *lowerFloat(Lowering *l, Arguments a) {
  const Value *value = a.at[0];
  if (value->kind != ValueString) {
    if (expectNumeric(l, value, "the argument")->kind == ValueLiteral)
      return floatLiteral(l, literalAsFloat(value));
    return convert(l, value, promote(value->element, ElementF32));
  }
  const char *text = value->string;
  double sign = *text == '-' ? -1 : 1;
  text += *text == '-' || *text == '+';
  if (!strcasecmp(text, "inf") || !strcasecmp(text, "infinity"))
    return floatLiteral(l, sign * INFINITY);
  if (strcasecmp(text, "nan") != 0)
    fail(l, "float takes the strings \"inf\", \"-inf\" and \"nan\", but got %s",
         describe(l, value));
  return floatLiteral(l, NAN);
}

static const Value *lowerInt(Lowering *l, Arguments a) {
  const Value *value = expectNumeric(l, a.at[0], "the argument");
  if (value->kind != ValueLiteral)
    return convert(l, value, ElementI64);
  if (!isFloatElement(value->element))
    return intLiteral(l, value->integer);
  double real = value->real;
  return intLiteral(l, isnan(real)      ? 0
                       : real >= 0x1p63 ? INT64_MAX
                       : real < -0x1p63 ? INT64_MIN
                                        : (int64_t)real);
}

static const Value *lowerBatchInvariant(Lowering *l, Arguments a) {
  (void)a;
  return boolLiteral(l->isBatchInvariant);
}

static const Builtin coreBuiltins[] = {
    {"program_id", "axis", lowerProgramId},
    {"num_programs", "axis", lowerNumPrograms},
    {"load",
     "pointer, mask=None, other=None, cache_modifier=None, "
     "eviction_policy=None, volatile=False",
     lowerLoad, TakesPlace},
    {"store",
     "pointer, value, mask=None, cache_modifier=None, eviction_policy=None",
     lowerStore, TakesPlace},
    {"view", "part, shape=None, strides=None", lowerView, TakesPlace},
    {"ptr", "dtype", lowerPointerType},
    {"range", "start, stop=None, step=1", lowerRange},
    {"static_range", "start, stop=None, step=1", lowerStaticRange},
    {"len", "x", lowerLen},
    {"cast", "input, dtype, bitcast=False", lowerCast, IsMethod},
    {"to", "input, dtype, bitcast=False", lowerCast, IsMethod | IsOnlyMethod},
    {"float", "x", lowerFloat},
    {"int", "x", lowerInt},
    {"batch_invariant", "", lowerBatchInvariant},
    {NULL},
};

static const Builtin *const tables[] = {
    coreBuiltins,   mathBuiltins,      tileBuiltins,     sliceBuiltins,
    atomicBuiltins, combiningBuiltins, sortingBuiltins,  randomBuiltins,
    matmulBuiltins, debugBuiltins,     assemblyBuiltins, libdeviceBuiltins};

const Builtin *findIn(const Builtin *table, const char *name) {
  while (table->name && strcmp(table->name, name) != 0)
    table++;
  return table->name ? table : NULL;
}

const Builtin *findBuiltin(const char *name) {
  const Builtin *found = NULL;
  for (int i = 0; !found && i < COUNT_OF(tables); i++)
    found = findIn(tables[i], name);
  return found;
}

const Value *builtinValue(Lowering *l, const Builtin *builtin,
                          const Value *receiver) {
  return copyValue(
      l, &(Value){ValueBuiltin, .builtin = builtin, .receiver = receiver});
}

const Builtin *findMethod(const char *name, Suggestion *suggestion) {
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const Builtin *builtin = tables[i]; builtin->name; builtin++) {
      if (!(builtin->flags & IsMethod))
        continue;
      if (!strcmp(builtin->name, name))
        return builtin;
      if (suggestion)
        suggest(suggestion, builtin->name);
    }
  }
  return NULL;
}

static void define(Lowering *l, const char *name, const Value *value) {
  variableNamed(l, internName(l->names, name))->value = value;
}

void defineBuiltins(Lowering *l) {
  startFrame(l, &l->builtins, NULL);
  for (Element element = ElementBool; element < ElementCount; element++)
    define(l, elementName(element), typeValue(l, element));
  define(l, "inf", floatLiteral(l, INFINITY));
  define(l, "nan", floatLiteral(l, NAN));
  for (int i = 0; i < COUNT_OF(tables); i++)
    for (const Builtin *builtin = tables[i]; builtin->name; builtin++)
      if (!(builtin->flags & IsOnlyMethod))
        define(l, builtin->name, builtinValue(l, builtin, NULL));
}
