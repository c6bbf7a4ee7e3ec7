// Workarounds.h: rewrites the PTX that ptxas is known to compile wrongly.
#ifndef TILEC_TARGET_WORKAROUNDS_H
#define TILEC_TARGET_WORKAROUNDS_H

#include "tilec/Support/Text.h"

// Appends PTX that means the same as LLVM's `ptx`, a zero-terminated string.
void appendSafePtx(Text *code, const char *ptx);

#endif
