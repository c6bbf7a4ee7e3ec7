// Input.h: the file that a command names, and the compiler's work on it.
#ifndef TILEC_TOOL_INPUT_H
#define TILEC_TOOL_INPUT_H

#include "CommandLine.h"
#include "tilec/Hardware/Cpus.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/Pipeline/Program.h"

// Reads `path` into the arena, with the line's constants and switches.
bool readInput(Arena *arena, const CommandLine *line, const char *path,
               CompileInput *input);

// Prints the diagnostics that have gathered, and returns `ok`.
bool showMessages(Text *messages, bool ok);

// Reports a NAME=VALUE that is none of the compiler's switches.
bool checkSwitchOption(Arena *arena, Program *program, const char *setting);

// Applies the line's tuning file, if it has one.
bool applyTuning(Arena *arena, const CommandLine *line, CompileInput *input,
                 const CompileOutput *outputs, intptr_t count);

static inline int capabilityOf(const TilecDeviceInfo *gpu) {
  return 10 * gpu->major + gpu->minor;
}
// What to compile for a GPU of this capability. A null name stands for
// TILEC_TARGET, or else the GPU's own.
CompileOutput outputForGpu(const char *name, int capability);

// Runs the compiler and prints what it says. The caller frees the outputs.
bool compileInput(const CommandLine *line, const CompileInput *input,
                  CompileOutput *outputs, intptr_t count);

// packModule, for use at once, with its failure reported.
bool packOutputs(const CompileOutput *outputs, intptr_t count, Text *module);

#endif
