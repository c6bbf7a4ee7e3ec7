// Nvptx.h: from the LLVM dialect to LLVM IR, PTX and a cubin. Failures append
// their cause to `error`. `toolkits` is as for findInToolkit.
#ifndef TILEC_TARGET_NVPTX_H
#define TILEC_TARGET_NVPTX_H

#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Text.h"

// Appends PTX, or else optimised LLVM IR. The description goes into the code as
// the global `tilec_launch`.
bool emitPtx(MlirOperation module, const char *description, bool stopsAtLlvm,
             Strings toolkits, Text *code, Text *error);

// Appends what ptxas says to `log`.
bool assemble(const Target *target, Strings toolkits, const Text *ptx,
              Text *cubin, Text *log, Text *error);

// A thread's, as such a log gives them. Both are 0 if it lacks the function.
typedef struct {
  int registers, spilledBytes;
} Usage;
Usage readUsage(const char *log, const char *function);

#endif
