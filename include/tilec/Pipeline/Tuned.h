// Tuned.h: applies a tuning file to a compile.
#ifndef TILEC_PIPELINE_TUNED_H
#define TILEC_PIPELINE_TUNED_H

#include "tilec/Pipeline/Program.h"

// Gives the input a configuration for each entry of the file that applies to it
// and to one of the outputs. Appends diagnostics to `messages`, among them a
// warning of entries that are stale.
bool applyTuningFile(Arena *arena, const char *path, CompileInput *input,
                     const CompileOutput *outputs, intptr_t count,
                     Text *messages);

// What tells an entry's source from another: a hash of the code, and of that in
// the .tile files which it imports. The program is the input's, and is open.
uint64_t fingerprintProgram(const Program *program, const CompileInput *input);

#endif
