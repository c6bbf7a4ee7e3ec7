// Advice.h: what costs a kernel most, and what its author can do about it.
#ifndef TILEC_EXPLAIN_ADVICE_H
#define TILEC_EXPLAIN_ADVICE_H

#include "tilec/Explain/Explain.h"

// What an op for a GPU loses against its fastest form; nothing, if it has it.
Loss lossOf(MlirOperation op);

// The few greatest losses of the kernel's first variant that is shown.
void writeAdvice(Arena *arena, const KernelReport *kernel, Text *text);

#endif
