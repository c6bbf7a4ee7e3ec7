// Cached.h: compiles through the compiler library, to use its disk cache.
#ifndef TILEC_TOOL_CACHED_H
#define TILEC_TOOL_CACHED_H

#include "Input.h"

// Whether the user has named a cache, and asks for nothing but the code.
bool canUseCache(const CommandLine *line, const CompileInput *input);

// Appends a module of the output's target and goal, and prints what the
// compiler said. Sets the output's target, if that is null.
bool compileCached(Arena *arena, const CommandLine *line,
                   const CompileInput *input, CompileOutput *output,
                   Text *module);

#endif
