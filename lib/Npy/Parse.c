// Parse.c: the header of a .npy file, which is a Python dictionary such as
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
#include "tilec/Npy/Npy.h"

#include <string.h>

typedef struct {
  const char *at, *end;
} Span;

typedef struct {
  Span rest;
  const char *file;
  Text *error;
} Parser;

#define FAIL(error, ...) (textFormat(error, __VA_ARGS__), false)

static bool expected(Parser *p, const char *what) {
  return FAIL(p->error, "the header is malformed: expected %s at byte %td",
              what, p->rest.at - p->file);
}

static bool takeFrom(Span *span, const char *word) {
  size_t length = strlen(word);
  if ((size_t)(span->end - span->at) < length ||
      memcmp(span->at, word, length) != 0)
    return false;
  span->at += length;
  return true;
}

static bool spanIs(Span span, const char *word) {
  return takeFrom(&span, word) && span.at == span.end;
}

// Takes decimal digits; fails if there are none or they overflow.
static bool takeNumber(Span *span, int64_t *number) {
  const char *at = span->at;
  for (*number = 0; at < span->end && *at >= '0' && *at <= '9'; at++)
    if (__builtin_mul_overflow(*number, 10, number) ||
        __builtin_add_overflow(*number, *at - '0', number))
      return false;
  bool found = at > span->at;
  span->at = at;
  return found;
}

static void skipSpace(Parser *p) {
  while (p->rest.at < p->rest.end && *p->rest.at &&
         strchr(" \t\r\n", *p->rest.at))
    p->rest.at++;
}

static bool take(Parser *p, const char *word) {
  skipSpace(p);
  return takeFrom(&p->rest, word);
}

// Accepts printable ASCII only, so that messages may quote the string.
static bool parseString(Parser *p, Span *string) {
  if (!take(p, "'") && !take(p, "\""))
    return expected(p, "a string");
  char quote[] = {p->rest.at[-1], 0};
  string->at = p->rest.at;
  while (p->rest.at < p->rest.end && *p->rest.at != *quote &&
         *p->rest.at >= ' ' && *p->rest.at <= '~' &&
         p->rest.at - string->at < 64)
    p->rest.at++;
  string->end = p->rest.at;
  return takeFrom(&p->rest, quote) || expected(p, "a closing quote");
}

static bool isFloatWidth(int64_t bytes) {
  return bytes == 4 || bytes == 8 || bytes == sizeof(long double);
}

static bool isNumberType(char kind, int64_t bytes) {
  switch (kind) {
  case 'b':
    return bytes == 1;
  case 'i':
  case 'u':
    return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
  case 'f':
    return bytes == 2 || isFloatWidth(bytes);
  case 'c':
    return bytes % 2 == 0 && isFloatWidth(bytes / 2);
  default:
    return false;
  }
}

static bool parseType(Parser *p, NpyArray *array) {
  if (take(p, "["))
    return FAIL(p->error, "it holds records, not numbers");
  Span name;
  if (!parseString(p, &name))
    return false;
  Span rest = name;
  array->isBigEndian = takeFrom(&rest, ">");
  if (!array->isBigEndian && rest.at < rest.end && strchr("<|=", *rest.at))
    rest.at++;
  array->kind = rest.at < rest.end ? *rest.at++ : 0;
  int64_t bytes = 0;
  if (takeNumber(&rest, &bytes) && rest.at == rest.end &&
      isNumberType(array->kind, bytes)) {
    array->itemBytes = (int)bytes;
    return true;
  }
  // NumPy saves the types of ml_dtypes as bytes with no meaning.
  bool maybeNarrowFloat = array->kind == 'V' || array->kind == 'f';
  return FAIL(p->error, "its type '%.*s' is not one of NumPy's number types%s",
              (int)(name.end - name.at), name.at,
              maybeNarrowFloat ? "; save bf16 and fp8 as float32" : "");
}

static bool parseOrder(Parser *p, NpyArray *array) {
  array->isFortranOrder = take(p, "True");
  return array->isFortranOrder || take(p, "False") ||
         expected(p, "True or False");
}

static bool parseShape(Parser *p, NpyArray *array) {
  if (!take(p, "("))
    return expected(p, "'('");
  for (array->rank = 0; !take(p, ")");) {
    if (array->rank == NpyMaxRank)
      return FAIL(p->error, "it has more than %d axes", NpyMaxRank);
    if (!takeNumber(&p->rest, &array->sizes[array->rank++]))
      return expected(p, "a size below 2^63");
    takeFrom(&p->rest, "L"); // Python 2 wrote this after a long integer.
    if (!take(p, ","))
      return take(p, ")") || expected(p, "',' or ')'");
  }
  return true;
}

static bool parseDictionary(Parser *p, NpyArray *array) {
  static const struct {
    const char *key;
    bool (*parse)(Parser *, NpyArray *);
  } fields[] = {{"descr", parseType},
                {"fortran_order", parseOrder},
                {"shape", parseShape}};
  bool seen[COUNT_OF(fields)] = {false};
  if (!take(p, "{"))
    return expected(p, "'{'");
  for (bool more = true; !take(p, "}"); more = take(p, ",")) {
    Span key;
    if (!more)
      return expected(p, "',' or '}'");
    if (!parseString(p, &key))
      return false;
    int i = 0;
    while (i < COUNT_OF(fields) && !spanIs(key, fields[i].key))
      i++;
    if (i == COUNT_OF(fields))
      return FAIL(p->error, "the header has an unknown key '%.*s'",
                  (int)(key.end - key.at), key.at);
    if (!take(p, ":"))
      return expected(p, "':'");
    if (!fields[i].parse(p, array))
      return false;
    seen[i] = true;
  }
  for (int i = 0; i < COUNT_OF(fields); i++)
    if (!seen[i])
      return FAIL(p->error, "the header has no '%s'", fields[i].key);
  skipSpace(p);
  return p->rest.at == p->rest.end || expected(p, "its end");
}

// Moves the header from the front of `file` to `header`.
static bool takeHeader(Span *file, Span *header, Text *error) {
  if (takeFrom(file, "PK\3\4"))
    return FAIL(error, "it is a .npz archive; save one array with numpy.save");
  if (!takeFrom(file, "\x93NUMPY"))
    return FAIL(error, "it is not a .npy file");
  const unsigned char *bytes = (const unsigned char *)file->at;
  size_t available = file->end - file->at;
  if (available < 6)
    return FAIL(error, "it is cut short inside its header");
  if (bytes[0] < 1 || bytes[0] > 3 || bytes[1])
    return FAIL(error, "its format version is %d.%d, not one of 1.0 to 3.0",
                bytes[0], bytes[1]);
  size_t lengthBytes = bytes[0] == 1 ? 2 : 4, length = 0;
  memcpy(&length, bytes + 2, lengthBytes);
  if (length > available - 2 - lengthBytes)
    return FAIL(error, "it is cut short inside its header");
  header->at = file->at + 2 + lengthBytes;
  header->end = file->at = header->at + length;
  // A header ends in LF. A CR there has pushed the data along by a byte.
  if (length && header->end[-1] == '\r')
    return FAIL(error, "it is damaged: its line endings were converted, as if "
                       "it were text");
  return true;
}

static bool countElements(NpyArray *array, int64_t available, Text *error) {
  // Zeros are left out so that no partial product overflows later on.
  int64_t bytes = array->itemBytes, count = 1;
  for (int i = 0; i < array->rank; i++) {
    if (array->sizes[i] &&
        __builtin_mul_overflow(bytes, array->sizes[i], &bytes))
      return FAIL(error, "its shape needs more than 2^63 bytes");
    count *= array->sizes[i];
  }
  if (count && bytes > available)
    return FAIL(error,
                "it is cut short: its shape needs %lld bytes of data, but "
                "there are %lld",
                (long long)bytes, (long long)available);
  array->count = count;
  return true;
}

bool npyParse(const void *file, size_t length, NpyArray *array, Text *error) {
  if (!length)
    return FAIL(error, "it is empty");
  *array = (NpyArray){0};
  Span rest = {file, (const char *)file + length};
  Parser parser = {.file = file, .error = error};
  if (!takeHeader(&rest, &parser.rest, error) ||
      !parseDictionary(&parser, array))
    return false;
  array->data = (const unsigned char *)rest.at;
  return countElements(array, rest.end - rest.at, error);
}
