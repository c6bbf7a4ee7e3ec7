// Depfile.h: `--depfile FILE`, which tells a build tool what a compile read.
#ifndef TILEC_TOOL_DEPFILE_H
#define TILEC_TOOL_DEPFILE_H

#include "CommandLine.h"

// Writes a rule for make and ninja: the output needs every source that has been
// read. Refuses a path that either would take for something else.
bool writeDepfile(Arena *arena, const CommandLine *line);

#endif
