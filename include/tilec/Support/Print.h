// Print.h: what kernels print, on the devices that run on the host.
#ifndef TILEC_SUPPORT_PRINT_H
#define TILEC_SUPPORT_PRINT_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// Takes the text of one print. Calls never overlap. With no function, the text
// is dropped.
typedef struct {
  void (*print)(void *data, const char *text);
  void *data;
} Printer;

enum { MaxPrinted = 32 }; // Values in one call of the GPU's printf.

// A format is printf's, with only these: %%, %lld, %llu, %0Nllx with a width of
// up to 16, and %f. Returns how many values it takes, or -1 if it is not valid.
intptr_t countPrinted(const char *format);
// Each word is an integer or the bits of a double. The format must be valid.
void formatPrinted(Text *text, const char *format, const uint64_t *words);

#endif
