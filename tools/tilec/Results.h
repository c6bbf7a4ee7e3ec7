// Results.h: showing, checking and saving what a run wrote.
#ifndef TILEC_TOOL_RESULTS_H
#define TILEC_TOOL_RESULTS_H

#include "Buffer.h"

// Prints the type, the shape and the first few elements.
void printResult(Arena *arena, const Buffer *buffer);

// Compares the result with what is expected, and prints the largest error.
// A negative tolerance asks for the type's own.
// `file` is where the expected values came from, or null for the interpreter.
bool checkResult(Arena *arena, const Buffer *buffer, double tolerance,
                 const char *file);

// An element may be off by `tolerance` times its magnitude, or times `floor`.
typedef struct {
  double tolerance, floor;
} Allowance;

// What checkResult would allow, judged from a sample of the snapshot.
Allowance estimateAllowance(const Buffer *buffer, Snapshot snapshot,
                            double tolerance);

// Describes the first wrong element of a dense buffer, or returns null. With
// `isSample`, it skips the elements that are expected to be as they began.
const char *findMismatch(Arena *arena, const Buffer *buffer,
                         Allowance allowance, bool isSample);

bool saveResult(const Buffer *buffer, const char *path);

#endif
