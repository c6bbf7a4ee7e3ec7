// Dump.h: `--dump FOLDER`, for the commands that compile.
#ifndef TILEC_TOOL_DUMP_H
#define TILEC_TOOL_DUMP_H

#include "tilec/Pipeline/Compiler.h"

// As compile(), but writes the code after each pass to
// FOLDER/TARGET/NN-NAME.ENDING at once, so that a pass that fails or crashes
// leaves its input.
bool compileAndDump(const char *folder, const CompileInput *input,
                    CompileOutput *outputs, intptr_t count, Text *messages);

#endif
