#include "Entries.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char spaces[] = " \t\r\n";

static char *trimmed(Lowering *l, const char *start, const char *end) {
  while (start < end && strchr(spaces, *start))
    start++;
  while (start < end && strchr(spaces, end[-1]))
    end--;
  spend(l, 1 + (end - start) / 16);
  return arenaString(l->arena, start, end - start);
}

static bool startsWith(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

static size_t nameLength(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_')
    length++;
  return length;
}

static const char descriptorStart[] = "tensordesc<";

// The first comma or closing bracket that nothing encloses, or the text's end.
static const char *endOfEntry(const char *text) {
  int depth = 0;
  for (char quote = 0; *text; text++) {
    if (quote && *text == '\\' && text[1])
      text++;
    else if (quote)
      quote = (char)(*text == quote ? 0 : quote);
    else if (*text == '"' || *text == '\'')
      quote = *text;
    else if (startsWith(text, descriptorStart))
      text += strcspn(text, ">") - 1;
    else if (!depth && strchr(",)]}", *text))
      break;
    else
      depth += !!strchr("([{", *text) - !!strchr(")]}", *text);
  }
  return text;
}

// Reads a type's name from the front of *text.
static bool takeType(Lowering *l, const char **text, Element *element) {
  size_t length = nameLength(*text);
  if (!findTritonType(arenaString(l->arena, *text, length), element))
    return false;
  *text += length;
  return true;
}

static _Noreturn void failNoType(Lowering *l, const char *text,
                                 const char *complaint) {
  fail(l,
       "'%s' %s; the types are i1, i8, i16, i32, i64, u8, u16, u32, u64, "
       "fp8e4nv, fp8e5, fp16, bf16, fp32 and fp64",
       text, complaint);
}

// Whether it is what C, NumPy, PyTorch or a .tile file calls a type.
static bool isOtherTypeName(const char *text) {
  static const char *const names[] = {
      "int",     "float",  "bool",    "long",    "half",     "double",
      "f16",     "f32",    "f64",     "float16", "bfloat16", "float32",
      "float64", "size_t", "int32_t", "int64_t"};
  size_t length = strcspn(text, ":* ");
  for (int i = 0; i < COUNT_OF(names); i++)
    if (length == strlen(names[i]) && startsWith(text, names[i]))
      return true;
  return false;
}

// Catches the notations of Triton's Python API, and of other languages.
static void refuseOtherNotation(Lowering *l, const char *text) {
  size_t length = strlen(text), name = nameLength(text);
  if (isOtherTypeName(text) &&
      !bindsName(l, l->file.scope->body, internBytes(l->names, text, name)))
    failNoType(l, text, "is not a type");
  if (!strcmp(text, "constexpr") || !strcmp(text, "tl.constexpr"))
    fail(l, "in place of '%s', give the constant's value", text);
  if (name && text[name] == ':')
    fail(l, "a named entry is written NAME=ENTRY, but got '%s'", text);
  if (length > 2 && strchr("'\"", *text) && text[1] == '*') {
    const char *rest = text + 2;
    Element element;
    if (takeType(l, &rest, &element))
      fail(l, "a type takes no quotes, but got %s", text);
  }
}

static int64_t parseDivisor(Lowering *l, const char *text) {
  text += strspn(text, spaces);
  if (!*text)
    return 0;
  char *end = NULL;
  int64_t divisor = *text == ':' ? strtoll(text + 1, &end, 10) : 0;
  if (divisor < 1 || divisor > 1 << 30 || *end || !isPowerOfTwo(divisor))
    fail(l, "only a colon and a power of two may follow a type, but got '%s'",
         text);
  return divisor;
}

// tensordesc<fp16[128, 64]>, or tensordesc<fp32[128, 64], nan, tf32>
static Entry parseDescriptor(Lowering *l, const char *text) {
  Entry entry = {EntryDescriptor};
  const char *rest = text + strlen(descriptorStart),
             *end = text + strlen(text) - 1;
  const char *close = strchr(rest, ']');
  if (!takeType(l, &rest, &entry.element) || *rest != '[' || !close ||
      *end != '>')
    fail(
        l,
        "a descriptor is written as in tensordesc<fp16[128, 64]>, but got '%s'",
        text);
  entry.value = lowerExpr(l, parseOption(l, trimmed(l, rest, close + 1)));
  Items lengths = iterate(l, entry.value);
  if (lengths.count < 1 || lengths.count > MaxViewRank)
    fail(l, "a descriptor has from 1 to %d axes", MaxViewRank);
  FOR_EACH (length, lengths)
    expectConstantInt(l, *length, "the length of a block");
  entry.value = compoundValue(l, ValueTuple, lengths);
  const char *options = close + 1 + strspn(close + 1, ", ");
  const char *last = options + strcspn(options, ",");
  last = *last ? last + 1 : options;
  entry.rounds = !strcmp(trimmed(l, last, end), "tf32");
  if (entry.rounds && entry.element != ElementF32)
    fail(l, "only a descriptor of fp32 rounds to tf32, but got '%s'", text);
  if (entry.rounds)
    end = last == options ? options : last - 1;
  entry.padding = textValue(l, trimmed(l, options, end));
  return entry;
}

static Entry parsePointer(Lowering *l, const char *text) {
  Entry entry = {EntryPointer};
  const char *rest = text + 1 + (text[1] == 'k');
  if (!takeType(l, &rest, &entry.element))
    failNoType(l, text, "points to no supported type");
  entry.divisor = parseDivisor(l, rest);
  return entry;
}

static Entry parseEntry(Lowering *l, const char *text) {
  size_t length = strlen(text);
  if (!length)
    fail(l, "an entry is empty");
  if (*text == '*')
    return parsePointer(l, text);
  if (startsWith(text, descriptorStart))
    return parseDescriptor(l, text);
  Entry entry = {EntryScalar};
  const char *rest = text;
  if (takeType(l, &rest, &entry.element)) {
    if (*rest == '*')
      fail(l, "a pointer's star comes first, as in *fp32, but got '%s'", text);
    entry.divisor = parseDivisor(l, rest);
    if (entry.divisor && !isIntegerElement(entry.element))
      fail(l, "only integers and pointers have a divisor, but got '%s'", text);
    return entry;
  }
  if (*text == '(' && *endOfEntry(text + 1) == ',' && text[length - 1] == ')')
    return (Entry){EntryTuple, .items = parseEntries(
                                   l, trimmed(l, text + 1, text + length - 1))};
  refuseOtherNotation(l, text);
  const Value *value = lowerExpr(l, parseOption(l, text));
  if (!isConstant(value) || isOpaque(value))
    fail(l, "'%s' is neither a type nor a constant", text);
  return (Entry){EntryConstant, .value = value};
}

Entries parseEntries(Lowering *l, const char *text) {
  Entries entries = {0};
  deepen(l);
  while (*(text += strspn(text, spaces))) {
    size_t length = nameLength(text);
    const char *equals = text + length + strspn(text + length, spaces);
    Name keyword = length && equals[0] == '=' && equals[1] != '='
                       ? internBytes(l->names, text, length)
                       : NULL;
    text = keyword ? equals + 1 : text;
    const char *end = endOfEntry(text);
    if (*end && *end != ',')
      fail(l, "a '%c' closes nothing", *end);
    VEC_PUSH(l->arena, entries, parseEntry(l, trimmed(l, text, end)));
    entries.at[entries.count - 1].keyword = keyword;
    text = end + (*end == ',');
  }
  l->depth--;
  return entries;
}
