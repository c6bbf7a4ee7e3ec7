// Nvptx.h: from the LLVM dialect to LLVM IR, PTX and a cubin. Failures append
// their cause to `error`.
#ifndef TILEC_TARGET_NVPTX_H
#define TILEC_TARGET_NVPTX_H

#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Text.h"

// Appends PTX, or else optimised LLVM IR. The description goes into the code as
// the global `tilec_launch`.
bool emitPtx(MlirOperation module, const char *description, bool stopsAtLlvm,
             Text *code, Text *error);

// Appends what ptxas says to `log`.
bool assemble(const Target *target, const Text *ptx, Text *cubin, Text *log,
              Text *error);

// The path of a file of the CUDA toolkit, such as "bin/ptxas"; null if none.
const char *findInToolkit(Arena *arena, const char *file, Text *error);

#endif
