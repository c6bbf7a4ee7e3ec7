// Results.h: showing, checking and saving what a run wrote.
#ifndef TILEC_TOOL_RESULTS_H
#define TILEC_TOOL_RESULTS_H

#include "Buffer.h"

// Prints the type, the shape and the first few elements.
void printResult(Arena *arena, const Buffer *buffer);

// Compares the result with what is expected, and prints the largest error.
// A negative tolerance asks for the type's own.
bool checkResult(Arena *arena, const Buffer *buffer, double tolerance);

bool saveResult(const Buffer *buffer, const char *path);

#endif
