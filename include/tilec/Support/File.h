// File.h: whole files in and out. Failures append their cause to `error`.
#ifndef TILEC_SUPPORT_FILE_H
#define TILEC_SUPPORT_FILE_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// Appends the file to `contents`. Refuses one of more than `limit` bytes.
bool readFile(const char *path, size_t limit, Text *contents, Text *error);

// Replaces the file in one step, and keeps its permissions. A failure leaves
// what was there.
bool writeFile(const char *path, const void *data, size_t length, Text *error);

// Whether both paths lead to one regular file that exists.
bool isSameFile(const char *a, const char *b);

// A file in memory, which goes with the process however that ends. Its path
// serves this process, and a child that inherits the descriptor.
typedef struct {
  int descriptor; // Closed on exec. It is 0 if the file is not open.
  char path[24];
} ScratchFile;

bool openScratchFile(const Text *contents, ScratchFile *file, Text *error);
void closeScratchFile(ScratchFile *file);

#endif
