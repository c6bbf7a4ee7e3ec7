// Reference.h: makes a call on the interpreter.
#ifndef TILEC_TOOL_REFERENCE_H
#define TILEC_TOOL_REFERENCE_H

#include "Call.h"
#include "Input.h"

// It must not move while it is open.
typedef struct {
  Program program;
  MlirOperation function;
  TilecModule *module; // Has the interface and no code.
  const TilecKernel *kernel;
  int64_t programLimit; // If not 0, only a sample of so many programs runs.
} Reference;

// Close it even after a failure; closing a zeroed one does nothing.
bool openReference(Arena *arena, const CompileInput *input,
                   Reference *reference);
void closeReference(Reference *reference);

// Leaves each buffer's contents in `snapshot`. The call may have been made for
// another kernel, if that has the same parameters.
bool interpretCall(Reference *reference, Call *call, Snapshot snapshot);

// Finds the named kernel, or the module's only one.
bool pickKernel(const TilecModule *module, const char *name,
                const TilecKernel **kernel);

#endif
