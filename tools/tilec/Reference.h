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
// A graph's calls are then those that its compiled form makes.
bool openFusedReference(Arena *arena, const CompileInput *input,
                        Reference *reference);
void closeReference(Reference *reference);

// Leaves each buffer's contents in `snapshot`. The call may have been made for
// another kernel, if that has the same parameters.
bool interpretCall(Reference *reference, Call *call, Snapshot snapshot);
// Its two steps: the first starts the snapshot and points the call at it.
bool bindSnapshot(Call *call, Snapshot snapshot);
bool interpretBoundCall(Reference *reference, const Call *call);

// Interprets the call only to report a race between its programs, and returns
// false if there is one. An input that the interpreter cannot run passes.
bool checkForRaces(const CompileInput *input, Call *call);

// Finds the named kernel, or the module's only one.
bool pickKernel(const TilecModule *module, const char *name,
                const TilecKernel **kernel);

#endif
