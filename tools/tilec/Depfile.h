// Depfile.h: `--depfile FILE`, which tells a build tool what a compile read.
#ifndef TILEC_TOOL_DEPFILE_H
#define TILEC_TOOL_DEPFILE_H

#include "Input.h"

// Writes a Makefile rule: the output needs the input, the modules that it
// imports and the tuning file.
bool writeDepfile(Arena *arena, const CommandLine *line,
                  const CompileInput *input);

#endif
