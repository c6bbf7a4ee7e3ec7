// TileToLLVM.h: --convert-tile-to-llvm.
#ifndef TILEC_CONVERSION_TILETOLLVM_H
#define TILEC_CONVERSION_TILETOLLVM_H

#include "tilec/Transforms/Passes.h"

// Replaces the module's kernels with per-thread code in the LLVM and NVVM
// dialects, and leaves the launch description in its tile.description.
PassFunction convertToLlvm;

#endif
