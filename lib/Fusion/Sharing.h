// Sharing.h: lets calls share kernels, once fusion is done.
#ifndef TILEC_FUSION_SHARING_H
#define TILEC_FUSION_SHARING_H

#include "tilec/Dialect/Graph.h"

// Points each call of the module's graphs at the first kernel that is the same
// as its own, and erases the private kernels that no call is left with.
void shareKernels(Arena *arena, MlirOperation module);

#endif
