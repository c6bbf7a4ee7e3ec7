#include "tilec/Support/Print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char letter; // Zero if it is not valid.
  int width;
  const char *end;
} Directive;

// `at` is just after a percent sign.
static Directive readDirective(const char *at) {
  if (*at == '%' || *at == 'f')
    return (Directive){*at, 0, at + 1};
  if (!strncmp(at, "lld", 3) || !strncmp(at, "llu", 3))
    return (Directive){at[2], 0, at + 3};
  char *end;
  long width = strtol(at, &end, 10);
  if (*at == '0' && width <= 16 && !strncmp(end, "llx", 3))
    return (Directive){'x', (int)width, end + 3};
  return (Directive){0};
}

intptr_t countPrinted(const char *format) {
  intptr_t count = 0;
  while ((format = strchr(format, '%'))) {
    Directive directive = readDirective(format + 1);
    if (!directive.letter)
      return -1;
    count += directive.letter != '%';
    format = directive.end;
  }
  return count <= MaxPrinted ? count : -1;
}

static void formatWord(Text *text, Directive directive, uint64_t word) {
  double real;
  memcpy(&real, &word, sizeof(real));
  if (directive.letter == 'f')
    textFormat(text, "%f", real);
  else if (directive.letter == 'd')
    textFormat(text, "%" PRId64, (int64_t)word);
  else if (directive.letter == 'u')
    textFormat(text, "%" PRIu64, word);
  else
    textFormat(text, "%0*" PRIx64, directive.width, word);
}

void formatPrinted(Text *text, const char *format, const uint64_t *words) {
  for (const char *sign; (sign = strchr(format, '%'));) {
    Directive directive = readDirective(sign + 1);
    if (!directive.letter)
      break;
    textAppend(text, format, sign - format + (directive.letter == '%'));
    if (directive.letter != '%')
      formatWord(text, directive, *words++);
    format = directive.end;
  }
  textAppend(text, format, strlen(format));
}
