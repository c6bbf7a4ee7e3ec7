// Debugging.c: printing and device_assert.
//
// A print loops over its tile and an assert reduces its own, so the ops take
// scalars, and every device prints a program's lines in one order.
#include "Builtins.h"
#include "Python/Python.h"

#include "tilec/IR/Diagnostics.h"

#include <string.h>

// What one line prints: the program, the place in the tile, and the element.
typedef struct {
  const char *format;
  MlirValue values[3 + MaxRank + 1];
  int count;
  bool isHex;
} Line;

static void printElement(Lowering *l, Line line, const Value *element) {
  int width = elementWidth(element->element);
  const char *directive = isSignedElement(element->element) ? "%lld" : "%llu";
  if (line.isHex) {
    element = bitcast(l, element, bitsElement(element->element));
    directive = arenaFormat(l->arena, "0x%%0%dllx", (width + 3) / 4);
  } else if (isFloatElement(element->element)) {
    directive = "%f";
  }
  line.values[line.count++] =
      convert(l, element,
              isFloatElement(element->element) ? ElementF64 : ElementI64)
          ->ir;
  setStringAttr(
      buildEffect(builder(l), OpPrint, (Values){line.values, line.count}),
      "format", arenaFormat(l->arena, "%s%s\n", line.format, directive));
}

static void printTile(Lowering *l, Line line, const Value *tile) {
  if (!tile->axes.rank) {
    printElement(l, line, tile);
    return;
  }
  Values bounds =
      VALUES(buildI64(builder(l), 0),
             convert(l, axisLength(l, tile->axes.at[0]), ElementI64)->ir,
             buildI64(builder(l), 1));
  MlirBlock outer = beginBlock(l);
  MlirValue place =
      mlirBlockAddArgument(l->block, typeOf(bounds.at[0]), currentLocation(l));
  line.values[line.count++] = place;
  printTile(l, line,
            pickAt(l, tile, 0, tileValue(l, place, ElementI64, (Axes){0})));
  buildEffect(builder(l), OpYield, NO_VALUES);
  MlirBlock body = endBlock(l, outer);
  attachBlock(buildOp(builder(l), opKindName(OpFor), bounds, NULL, 0, 1), 0,
              body);
}

static void appendEscaped(Text *format, const char *text, size_t length) {
  for (size_t i = 0; i < length; i++)
    textAppend(format, text[i] == '%' ? "%%" : &text[i], 1 + (text[i] == '%'));
}

// The start of the printed line, in Triton's format, up to the value itself.
// `operand` is -1 unless there are several.
static const char *formatOf(Lowering *l, const char *prefix, int rank,
                            int operand) {
  Text format = {0};
  textFormat(&format, "pid (%%lld, %%lld, %%lld) idx (");
  for (int i = 0; i < rank; i++)
    textFormat(&format, "%s%%lld", i ? ", " : "");
  size_t length = strlen(prefix);
  while (length && strchr(": ", prefix[length - 1]))
    length--;
  textFormat(&format, length ? ") " : ")");
  appendEscaped(&format, prefix, length);
  textFormat(&format, ": ");
  if (operand >= 0)
    textFormat(&format, "(operand %d) ", operand);
  return textToArena(&format, l->arena);
}

static const Value *lowerPrint(Lowering *l, Arguments a) {
  if (!l->kernel.grid[0])
    fail(l, "%s runs only in a kernel's body", a.builtin->name);
  // Whatever is known at compile time joins the prefix.
  const char *prefix = "";
  Items tiles = {0};
  FOR_EACH (item, a.at[0]->items) {
    const Value *value = *item;
    const char *text = value->kind == ValueString ? value->string
                       : isNumeric(value)         ? NULL
                                                  : constantText(l, value);
    if (text)
      prefix =
          arenaFormat(l->arena, "%s%s%s", prefix, *prefix ? " " : "", text);
    else if (value->kind == ValuePointer)
      VEC_PUSH(l->arena, tiles, pointerAsInteger(l, value));
    else
      VEC_PUSH(
          l->arena, tiles,
          convert(l, value,
                  ownElement(l, expectNumeric(l, value, "what is printed"))));
  }
  Line line = {.count = 3, .isHex = expectConstantBool(l, a.at[1], "hex")};
  for (int axis = 0; axis < line.count; axis++) {
    line.values[axis] =
        buildValue(builder(l), OpProgramId, intType(l->context, 64), NO_VALUES);
    setIntAttr(definingOp(line.values[axis]), "axis", axis);
  }
  for (int i = 0; i < tiles.count; i++) {
    line.format =
        formatOf(l, prefix, tiles.at[i]->axes.rank, tiles.count > 1 ? i : -1);
    printTile(l, line, tiles.at[i]);
  }
  if (!tiles.count) {
    Text format = {0};
    textFormat(&format, "pid (%%lld, %%lld, %%lld) ");
    appendEscaped(&format, prefix, strlen(prefix));
    textFormat(&format, "\n");
    const char *text = textToArena(&format, l->arena);
    setStringAttr(buildEffect(builder(l), OpPrint, (Values){line.values, 3}),
                  "format", text);
  }
  return &noneValue;
}

static const Value *lowerAssert(Lowering *l, Arguments a) {
  if (l->skipsAsserts)
    return &noneValue;
  const char *text = expectString(l, a.at[1], "the message");
  const Value *holds = truth(l, a.at[0]);
  if (a.at[2] != &noneValue)
    holds = binary(l, OperatorOr, holds, unary(l, OperatorNot, a.at[2]));
  holds = reduceTile(l, OperatorMinimum, convert(l, holds, ElementBool),
                     &noneValue, &falseValue);
  setStringAttr(buildEffect(builder(l), OpAssert, VALUES(holds->ir)), "message",
                text);
  return &noneValue;
}

static const Value *lowerStaticPrint(Lowering *l, Arguments a) {
  Name separator = expectString(l, a.at[1], "sep");
  const char *line = "";
  Items values = a.at[0]->items;
  for (intptr_t i = 0; i < values.count; i++) {
    const char *text = valueText(l, values.at[i]);
    line = arenaFormat(l->arena, "%s%s%s", line, i ? separator : "",
                       text ? text : describe(l, values.at[i]));
    spend(l, (int64_t)strlen(line) / 16);
  }
  SourcePlace place = placeOf(currentLocation(l));
  for (bool hasMore = place.file; hasMore;) {
    int length = (int)strcspn(line, "\n");
    spend(l, 16);
    VEC_PUSH(l->arena, l->prints,
             arenaFormat(l->arena, "%s:%d:%d: printed: %.*s", place.file,
                         place.line, place.column, length, line));
    hasMore = line[length];
    line += length + 1;
  }
  return &noneValue;
}

const Builtin debugBuiltins[] = {
    {"static_print", "*values, sep=' ', end='', file=None, flush=False",
     lowerStaticPrint},
    {"device_print", "*args, hex=False", lowerPrint},
    {"print", "*args, hex=False", lowerPrint},
    {"device_assert", "cond, msg=\"\", mask=None", lowerAssert},
    {NULL},
};
