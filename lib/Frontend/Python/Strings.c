// Strings.c: Python's strings, which name types and hold inline PTX.
#include "Python.h"
#include "Syntax/Parser.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// What repr() gives, where that is simple; or else null.
static const char *itemText(Lowering *l, const Value *item) {
  if (isEnumMember(item))
    return NULL;
  if (item->kind != ValueString)
    return valueText(l, item);
  for (const char *c = item->string; *c; c++)
    if (*c < ' ' || *c > '~' || strchr("'\\", *c))
      return NULL;
  return arenaFormat(l->arena, "'%s'", item->string);
}

static const char *tupleText(Lowering *l, const Value *tuple) {
  Items items = tuple->items;
  const char *text = "";
  for (intptr_t i = 0; i < items.count; i++) {
    deepen(l);
    const char *part = itemText(l, items.at[i]);
    l->depth--;
    if (!part)
      return NULL;
    text = arenaFormat(l->arena, "%s%s%s", text, i ? ", " : "", part);
    spend(l, (int64_t)strlen(text) / 16);
  }
  return arenaFormat(l->arena,
                     isList(tuple)      ? "[%s]"
                     : items.count == 1 ? "(%s,)"
                                        : "(%s)",
                     text);
}

const char *valueText(Lowering *l, const Value *value) {
  if (isEnumMember(value))
    return memberText(l, value);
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
    return tupleText(l, value);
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
  // Python puts an exponent on floats from 1e16, and C on some below that.
  bool isLong = value->kind == ValueLiteral && isFloatElement(value->element) &&
                isfinite(value->real) && fabs(value->real) >= 1e15;
  if (!text || (isLong && (fabs(value->real) < 1e17 || value->interval.low)))
    fail(l, "%s has no text at compile time", describe(l, value));
  return text;
}

Name expectAscii(Lowering *l, const Value *string) {
  for (const char *c = string->string; *c; c++)
    if (*c & 0x80)
      fail(l, "only running Python can do this to a string outside ASCII");
  return string->string;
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
  if (strpbrk(field, ":!.[{"))
    failUnsupported(l, "a field with more than a name or a number");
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
const Value *lowerFormat(Lowering *l, const Expr *expr) {
  Format format = {expr->string,
                   .result = namespaceValue(l, "an f-string", NULL)};
  intptr_t mark = l->host->journal.count;
  MlirBlock outer = beginBlock(l);
  Failure failure = attempt(l, fillFields, &format);
  discardBlock(endBlock(l, outer));
  if (failure.message && l->host->isImporting) {
    giveUpSince(l, mark);
    loseExpr(l, expr, UseAny);
  }
  return format.result;
}

// The end of the expression that starts a field.
static const char *endOfField(const char *c) {
  int depth = 0;
  for (char quote = 0; *c; c++) {
    if (quote || strchr("'\"", *c))
      quote = (char)(!quote ? *c : *c == quote ? 0 : quote);
    else if (!depth && (strchr(":}", *c) || (*c == '!' && c[1] != '=')))
      break;
    else
      depth += !!strchr("([{", *c) - !!strchr(")]}", *c);
  }
  return c;
}

Exprs formatFields(Lowering *l, Name pattern) {
  Exprs fields = {0};
  for (const char *c = pattern; (c = strchr(c, '{'));) {
    const char *start = ++c;
    c = *c == '{' ? c + 1 : endOfField(c);
    if (*start == '{')
      continue;
    int length = (int)(c - start);
    while (length && strchr(" =", start[length - 1]))
      length--;
    const char *text = arenaFormat(l->arena, "(%.*s)", length, start);
    Stmts code = {0};
    SyntaxError error;
    bool isPlain =
        parseFile(l->names, text, strlen(text), true, &code, &error) &&
        code.count == 1 && code.at[0]->kind == StmtExpr &&
        !code.at[0]->sideTargets.count;
    VEC_PUSH(l->arena, fields, isPlain ? code.at[0]->value : NULL);
  }
  return fields;
}

static const Value *lowerFormatMethod(Lowering *l, Arguments a) {
  Format format = {a.at[0]->string, a.at[1], a.at[2]};
  fillFields(l, &format);
  return format.result;
}

const Value *joinTexts(Lowering *l, Name separator, Items parts) {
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
  return joinTexts(l, a.at[0]->string, iterate(l, a.at[1]));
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
  char *text = arenaFormat(l->arena, "%s", expectAscii(l, a.at[0]));
  spend(l, (int64_t)strlen(text));
  for (char *c = text; *c; c++)
    *c = (char)(*a.builtin->name == 'l' ? tolower : toupper)((unsigned char)*c);
  return textValue(l, text);
}

static const Value *lowerSplit(Lowering *l, Arguments a) {
  const char *text = a.at[0]->string,
             *separator = expectString(l, a.at[1], "the separator");
  if (!*separator)
    fail(l, "the separator must not be empty");
  Items parts = {0};
  for (const char *end; (end = strstr(text, separator));
       text = end + strlen(separator))
    VEC_PUSH(l->arena, parts,
             stringValue(l, internBytes(l->names, text, end - text)));
  VEC_PUSH(l->arena, parts, textValue(l, text));
  return newContainer(l, ValueTuple, parts);
}

static const Value *lowerStrip(Lowering *l, Arguments a) {
  static const char spaces[] = " \t\n\v\f\r\x1c\x1d\x1e\x1f";
  const char *text = expectAscii(l, a.at[0]);
  text += strspn(text, spaces);
  size_t length = strlen(text);
  while (length && strchr(spaces, text[length - 1]))
    length--;
  return stringValue(l, internBytes(l->names, text, length));
}

static const Value *lowerReplace(Lowering *l, Arguments a) {
  return joinTexts(l, expectString(l, a.at[2], "the replacement"),
                   lowerSplit(l, a)->items);
}

const Builtin stringMethods[] = {
    {"format", "self, /, *positional, **keywords", lowerFormatMethod,
     TakesObjects},
    {"join", "self, parts", lowerJoin},
    {"replace", "self, old, new", lowerReplace},
    {"startswith", "self, prefix", lowerHasEnd},
    {"endswith", "self, suffix", lowerHasEnd},
    {"lower", "self", lowerCase},
    {"upper", "self", lowerCase},
    {"split", "self, sep", lowerSplit},
    {"strip", "self", lowerStrip},
    {NULL},
};
