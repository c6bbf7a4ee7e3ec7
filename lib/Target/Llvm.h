// Llvm.h: runs LLVM's optimiser and one of its back ends.
#ifndef TILEC_TARGET_LLVM_H
#define TILEC_TARGET_LLVM_H

#include "mlir-c/IR.h"
#include "tilec/Support/Text.h"
#include "llvm-c/Core.h"

typedef enum { GiveLlvmIr, GiveAssembly, GiveObject } LlvmOutput;

typedef struct {
  const char *triple, *processor, *features;
  const char *passes;
  LlvmOutput output;
  // Edits the module before the passes. False after appending to `error`.
  bool (*prepare)(LLVMModuleRef module, const void *data, Text *error);
  const void *data;
} LlvmJob;

// Appends the output to `code`, or else the cause of a failure to `error`.
bool runLlvm(MlirOperation module, const LlvmJob *job, Text *code, Text *error);

// Appends and frees one of LLVM's messages, and returns false.
bool failInLlvm(Text *error, const char *step, char *message);

#endif
