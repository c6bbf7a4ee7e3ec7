// Text.h: a growing string of any bytes, always followed by a zero.
#ifndef TILEC_SUPPORT_TEXT_H
#define TILEC_SUPPORT_TEXT_H

#include "tilec/Support/Arena.h"

#include <stdarg.h>

typedef struct {
  const char *const *at;
  intptr_t count;
} Strings;

// A zeroed Text is empty and ready. Its owner calls textFree.
typedef struct {
  char *data;
  size_t length, capacity;
} Text;

void textAppend(Text *text, const void *data, size_t length);
void textFormat(Text *text, const char *format, ...) PRINTF_LIKE(2);
void textFormatList(Text *text, const char *format, va_list arguments);
// The shortest digits that read back as the same float, as Python writes them.
void textFloat(Text *text, double value);
void textFree(Text *text);

static inline const char *textString(const Text *text) {
  return text->data ? text->data : "";
}

// Moves the contents into the arena and leaves the text empty.
char *textToArena(Text *text, Arena *arena);

#endif
