// Native.h: from the LLVM dialect to code for a CPU.
#ifndef TILEC_TARGET_NATIVE_H
#define TILEC_TARGET_NATIVE_H

#include "tilec/Dialect/Kernel.h"
#include "tilec/Support/Text.h"

// An image is what the runtime loads; docs/internals/formats.md has its layout.
typedef enum { NativeLlvmIr, NativeAssembly, NativeImage } NativeForm;

// Appends the code, or else the cause of a failure to `error`.
bool emitNative(MlirOperation module, NativeForm form, Text *code, Text *error);

#endif
