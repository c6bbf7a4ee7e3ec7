// Failure.h: how the CPU's driver functions fail.
#ifndef TILEC_RUNTIME_CPU_FAILURE_H
#define TILEC_RUNTIME_CPU_FAILURE_H

#include "../Backend.h"

enum { FAILURE_BYTES = 1024 };

// Returns `result`, whose text for this thread's getErrorString is then this.
MESSAGE_FORMAT(2)
TilecCuResult refuse(TilecCuResult result, const char *format, ...)
    PRIVATE(refuse);

#define REFUSE(...) refuse(TILEC_CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)
#define REFUSE_NO_MEMORY()                                                     \
  refuse(TILEC_CUDA_ERROR_OUT_OF_MEMORY, "out of memory")

#endif
