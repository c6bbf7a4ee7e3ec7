// CodeSize.h: a limit on the code that one thread runs through.
//
// Tiles are unrolled into registers, and the time that LLVM and ptxas take
// grows faster than the code. Past this limit it would be minutes.
#ifndef TILEC_ANALYSIS_CODE_SIZE_H
#define TILEC_ANALYSIS_CODE_SIZE_H

#include "tilec/IR/Ops.h"

enum { MaxInstructions = 1 << 16 };

// The estimate for an elementwise op, whose tiles may have any length.
int64_t instructionsPerElement(MlirOperation op);

// Estimates the instructions of a kernel that has its warps and its plans, and
// reports the op that takes it past the limit.
bool checkCodeSize(Arena *arena, MlirOperation kernel);

#endif
