#include "Print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void writeWords(FILE *file, const char *format, const uint64_t *words) {
  for (const char *c = format; *c; c++) {
    bool isEscape = *c == '%';
    c += isEscape;
    if (!isEscape || *c == '%') {
      fputc(*c, file);
      continue;
    }
    char *end;
    int width = (int)strtol(c, &end, 10);
    c = end + strspn(end, "l");
    double real;
    memcpy(&real, words, sizeof real);
    if (*c == 'f')
      fprintf(file, "%f", real);
    else if (*c == 'd')
      fprintf(file, "%" PRId64, (int64_t)*words);
    else
      fprintf(file, *c == 'x' ? "%0*" PRIx64 : "%0*" PRIu64, width, *words);
    words++;
  }
}

char *formatWords(const char *format, const uint64_t *words) {
  char *text = NULL;
  size_t length;
  FILE *file = open_memstream(&text, &length);
  if (file) {
    writeWords(file, format, words);
    fclose(file);
  }
  return text;
}

static ProcessLock lock;
static void (*printer)(void *data, const char *text);
static void *printerData;

void tilecSetPrinter(void (*print)(void *data, const char *text), void *data) {
  lockProcess(&lock);
  printer = print;
  printerData = data;
  unlockProcess(&lock);
}

void printWords(CpuCall *call, const char *format, const uint64_t *words) {
  (void)call;
  char *text = formatWords(format, words);
  lockProcess(&lock);
  if (text && printer) {
    printer(printerData, text);
  } else if (text) { // As CUDA does it.
    fputs(text, stdout);
    fflush(stdout);
  }
  unlockProcess(&lock);
  free(text);
}
