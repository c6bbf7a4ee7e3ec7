// Loader.h: loads passes that were built outside tilec.
#ifndef TILEC_PLUGINS_LOADER_H
#define TILEC_PLUGINS_LOADER_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// Adds a plugin's passes to the process, or else appends the cause to `error`.
// Call it before any thread compiles. Loading a file twice does nothing.
bool loadPassPlugin(const char *path, Text *error);

#endif
