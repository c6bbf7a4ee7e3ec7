// Roofline.h: counts a call's work on the interpreter, and times its code.
#ifndef TILEC_TOOL_ROOFLINE_H
#define TILEC_TOOL_ROOFLINE_H

#include "Reference.h"
#include "tilec/Explain/Roofline.h"

// The GPU that launches would use. Its name is null if there is none.
bool findCard(Arena *arena, Card *card);

// Fills the roofline's tally, for the call that the line describes.
bool countCall(Arena *arena, const CommandLine *line, const CompileInput *input,
               Roofline *roofline);

// Sets its time.
bool timeCallOf(Arena *arena, const CommandLine *line,
                const TilecKernel *kernel, Roofline *roofline);

#endif
