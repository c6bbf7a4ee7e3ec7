// Files.h: keeps a command from writing over what it reads.
#ifndef TILEC_TOOL_FILES_H
#define TILEC_TOOL_FILES_H

#include "CommandLine.h"
#include "tilec/Support/Text.h"

// Notes the source files that the line names, and reports an output of the line
// that is one of them, or another output.
bool checkFiles(Arena *arena, const CommandLine *line);

// A source is any file that the command reads, except an array. These two may
// be called from any thread.
void noteSource(const char *path);
bool isSourceOfCommand(const char *path);

// In the order in which they were noted.
Words sourcesOfCommand(void);

// The .h that goes with a .c.
const char *headerPathOf(Arena *arena, const char *path);

// Replaces a file, unless it has turned out to be a source.
bool writeOutput(const char *path, const Text *contents);

#endif
