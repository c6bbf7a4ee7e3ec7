// File.h: whole files in and out. Failures append their cause to `error`.
#ifndef TILEC_SUPPORT_FILE_H
#define TILEC_SUPPORT_FILE_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// Appends the file to `contents`. Refuses one of more than `limit` bytes.
bool readFile(const char *path, size_t limit, Text *contents, Text *error);

// Replaces the file in one step: a failure leaves what was there.
bool writeFile(const char *path, const void *data, size_t length, Text *error);

#endif
