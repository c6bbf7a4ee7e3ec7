// Tuned.h: `--tuning FILE`, for the commands that compile.
#ifndef TILEC_TOOL_TUNED_H
#define TILEC_TOOL_TUNED_H

#include "Input.h"

// Gives the input a configuration for each entry of the line's tuning file that
// applies to it and to one of the outputs. Warns of entries that are stale.
bool applyTuning(Arena *arena, const CommandLine *line, CompileInput *input,
                 const CompileOutput *outputs, intptr_t count);

#endif
