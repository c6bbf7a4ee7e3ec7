// Toolkit.h: finds the files that tilec needs from NVIDIA's CUDA toolkit.
#ifndef TILEC_TARGET_TOOLKIT_H
#define TILEC_TARGET_TOOLKIT_H

#include "tilec/Support/Text.h"

typedef enum { ToolkitPtxas, ToolkitLibdevice } ToolkitFile;

// Looks in the usual places, then under each of `folders`. Returns the file's
// path; or null, with the cause appended to `error`.
const char *findInToolkit(Arena *arena, ToolkitFile file, Strings folders,
                          Text *error);

#endif
