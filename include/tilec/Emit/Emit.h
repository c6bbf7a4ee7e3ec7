// Emit.h: package compiled images as a .tmod, or as C source that embeds one.
//
// Results are appended to the given texts. A failure appends its cause to
// `error` and nothing else.
#ifndef TILEC_EMIT_EMIT_H
#define TILEC_EMIT_EMIT_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

// The code of a module's kernels for one target.
typedef struct {
  const char *target; // "sm_90a"; the same as in the description.
  bool isPtx;         // Else machine code.
  const void *code;
  size_t codeBytes;
  const char *description;
  bool isCpu;
  bool isCompressed; // The code is in a fat binary.
  int release;       // 128 if it needs a driver for CUDA 12.8; or 0.
} ModuleImage;

// Fails if the runtime would refuse the module.
bool emitModule(const ModuleImage *images, intptr_t count, Text *module,
                Text *error);

typedef struct {
  const char *headerPath; // The .c includes its last component.
  const char *symbol;     // For the only kernel; null gives each `tile_NAME`.
} CSourceOptions;

// `module` is the result of emitModule.
bool emitCSource(const Text *module, CSourceOptions options, Text *source,
                 Text *header, Text *error);

// Whether it is a source or a header from emitCSource that nobody has edited.
bool isAsGenerated(const Text *file);

#endif
