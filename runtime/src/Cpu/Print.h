// Print.h: the text that kernels print. CpuImage.h describes the formats.
#ifndef TILEC_RUNTIME_CPU_PRINT_H
#define TILEC_RUNTIME_CPU_PRINT_H

#include "../Common.h"
#include "../CpuImage.h"

// The caller frees it. Null if there is no memory.
char *formatWords(const char *format, const uint64_t *words)
    PRIVATE(formatWords);

void printWords(CpuCall *call, const char *format, const uint64_t *words)
    PRIVATE(printWords);

#endif
