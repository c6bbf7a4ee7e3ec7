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

// Makes PTX say that it is for sm_80, sm_90 or the like.
void retargetPtx(Text *ptx, int capability);

typedef struct {
  const char *path;
  int release; // 128 for CUDA 12.8; or 0 if it does not say.
} Ptxas;

// Fails if there is none, or it is too old for any target.
bool findPtxas(Arena *arena, Strings toolkits, Ptxas *ptxas, Text *error);
int newestPtxOf(const Ptxas *ptxas);
// The first release of CUDA whose ptxas and driver take that version of PTX.
int releaseForPtx(int ptxVersion);

// Appends what ptxas says to `log`.
bool assemble(const Ptxas *ptxas, const Target *target, const Text *ptx,
              Text *cubin, Text *log, Text *error);

// A thread's, as such a log gives them. Both are 0 if it lacks the function.
typedef struct {
  int registers, spilledBytes;
} Usage;
Usage readUsage(const char *log, const char *function);

#endif
