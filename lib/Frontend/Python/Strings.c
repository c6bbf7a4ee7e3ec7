// Strings.c: Python's strings, which name types and hold inline PTX.
#include "Python.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *tupleText(Lowering *l, Items items) {
  const char *text = "";
  for (intptr_t i = 0; i < items.count; i++) {
    const Value *item = items.at[i];
    const char *part = item->kind == ValueString
                           ? arenaFormat(l->arena, "'%s'", item->string)
                           : valueText(l, item);
    if (!part)
      return NULL;
    text = arenaFormat(l->arena, "%s%s%s", text, i ? ", " : "", part);
    spend(l, (int64_t)strlen(text) / 16);
  }
  return arenaFormat(l->arena, "(%s%s)", text, items.count == 1 ? "," : "");
}

const char *valueText(Lowering *l, const Value *value) {
  const char *element = l->language->wording.typeName(value->element);
  if (value->kind == ValuePointer || value->kind == ValuePointerType)
    element =
        arenaFormat(l->arena, l->language->wording.pointerFormat, element);
  switch (value->kind) {
  case ValueString:
    return value->string;
  case ValueType:
  case ValuePointerType:
    return element;
  case ValueTuple:
    return tupleText(l, value->items);
  case ValueTile:
  case ValuePointer:
    return arenaFormat(
        l->arena, "%s%s", element,
        axesText(l, axesOf(value->kind == ValueTile ? value : value->offset)));
  default:
    return constantText(l, value);
  }
}

const char *pythonText(Lowering *l, const Value *value) {
  const char *text = valueText(l, value);
  if (!text)
    fail(l, "%s has no text at compile time", describe(l, value));
  return text;
}

// The arguments of str.format. An f-string has none.
typedef struct {
  Name pattern;
  const Value *positional, *keywords, *result;
  int64_t next;
} Format;

static const Value *fieldValue(Lowering *l, Format *format, const char *field) {
  if (!format->positional)
    return lowerExpr(l, parseOption(l, field));
  if (field[strspn(field, "0123456789")])
    return expectEntry(l, format->keywords, textValue(l, field));
  int64_t place = *field ? strtoll(field, NULL, 10) : format->next++;
  return lowerSubscriptOf(l, format->positional, intLiteral(l, place));
}

static void fillFields(Lowering *l, void *data) {
  Format *format = data;
  VEC(char) text = {0};
  for (const char *c = format->pattern; *c; c++) {
    const char *end = *c == '{' ? strchr(c, '}') : NULL,
               *part = arenaString(l->arena, c, 1);
    if (strchr("{}", *c) && c[1] == *c) {
      c++;
    } else if (end) {
      part = pythonText(
          l, fieldValue(l, format, arenaString(l->arena, c + 1, end - c - 1)));
      c = end;
    }
    spend(l, (int64_t)strlen(part));
    for (; *part; part++)
      VEC_PUSH(l->arena, text, *part);
  }
  format->result =
      stringValue(l, internBytes(l->names, text.at ? text.at : "", text.count));
}

// Most are messages that nothing reads, so one that cannot be filled is opaque.
const Value *lowerFormat(Lowering *l, Name pattern) {
  Format format = {pattern, .result = namespaceValue(l, "an f-string", NULL)};
  MlirBlock outer = beginBlock(l);
  attempt(l, fillFields, &format);
  discardBlock(endBlock(l, outer));
  return format.result;
}

static const Value *lowerFormatMethod(Lowering *l, Arguments a) {
  Format format = {a.at[0]->string, a.at[1], a.at[2]};
  fillFields(l, &format);
  return format.result;
}

static const Value *joinStrings(Lowering *l, Name separator, Items parts) {
  size_t length = 0;
  FOR_EACH (part, parts)
    length +=
        strlen(expectString(l, *part, "what is joined")) + strlen(separator);
  spend(l, (int64_t)length);
  Text text = {0};
  FOR_EACH (part, parts)
    textFormat(&text, "%s%s", part == parts.at ? "" : separator,
               (*part)->string);
  return textValue(l, textToArena(&text, l->arena));
}

static const Value *lowerJoin(Lowering *l, Arguments a) {
  return joinStrings(l, a.at[0]->string, iterate(l, a.at[1]));
}

static const Value *lowerHasEnd(Lowering *l, Arguments a) {
  Name text = a.at[0]->string;
  Items ends = itemsOrOne(l, a.at[1]);
  FOR_EACH (item, ends) {
    Name end = expectString(l, *item, "the argument");
    size_t length = strlen(end), whole = strlen(text);
    size_t start = *a.builtin->name == 's' ? 0 : whole - length;
    if (length <= whole && !strncmp(text + start, end, length))
      return &trueValue;
  }
  return &falseValue;
}

static const Value *lowerCase(Lowering *l, Arguments a) {
  char *text = arenaFormat(l->arena, "%s", a.at[0]->string);
  spend(l, (int64_t)strlen(text));
  for (char *c = text; *c; c++)
    *c = (char)(*a.builtin->name == 'l' ? tolower : toupper)((unsigned char)*c);
  return textValue(l, text);
}

static const Value *lowerSplit(Lowering *l, Arguments a) {
  const char *text = a.at[0]->string,
             *separator = expectString(l, a.at[1], "the separator");
  Items parts = {0};
  for (const char *end; *separator && (end = strstr(text, separator));
       text = end + strlen(separator))
    VEC_PUSH(l->arena, parts,
             stringValue(l, internBytes(l->names, text, end - text)));
  VEC_PUSH(l->arena, parts, textValue(l, text));
  return compoundValue(l, ValueTuple, parts);
}

static const Value *lowerReplace(Lowering *l, Arguments a) {
  return joinStrings(l, expectString(l, a.at[2], "the replacement"),
                     lowerSplit(l, a)->items);
}

const Builtin stringMethods[] = {
    {"format", "self, *positional, **keywords", lowerFormatMethod},
    {"join", "self, parts", lowerJoin},
    {"replace", "self, old, new", lowerReplace},
    {"startswith", "self, prefix", lowerHasEnd},
    {"endswith", "self, suffix", lowerHasEnd},
    {"lower", "self", lowerCase},
    {"upper", "self", lowerCase},
    {"split", "self, sep", lowerSplit},
    {NULL},
};
