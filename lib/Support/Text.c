#include "tilec/Support/Text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Returns where `length` more bytes and a terminator go.
static char *extend(Text *text, size_t length) {
  if (!text->data || text->length + length >= text->capacity) {
    text->capacity = 2 * (text->length + length) + 64;
    char *grown = realloc(text->data, text->capacity);
    if (!grown)
      abort();
    text->data = grown;
  }
  text->length += length;
  text->data[text->length] = 0;
  return text->data + text->length - length;
}

void textAppend(Text *text, const void *data, size_t length) {
  if (length)
    memcpy(extend(text, length), data, length);
}

void textFormatList(Text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(NULL, 0, format, arguments);
  if (length > 0)
    vsnprintf(extend(text, length), (size_t)length + 1, format, again);
  va_end(again);
}

void textFormat(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  textFormatList(text, format, arguments);
  va_end(arguments);
}

void textFloat(Text *text, double value) {
  if (!isfinite(value)) {
    textFormat(text, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    return;
  }
  char digits[32];
  int count = 15;
  do
    snprintf(digits, sizeof digits, "%.*g", count++, value);
  while (strtod(digits, NULL) != value);
  char *comma = strchr(digits, ','); // From the locale of an embedding program.
  if (comma)
    *comma = '.';
  textFormat(text, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

void textFree(Text *text) {
  free(text->data);
  *text = (Text){0};
}

char *textToArena(Text *text, Arena *arena) {
  char *copy = arenaString(arena, text->data, text->length);
  textFree(text);
  return copy;
}
