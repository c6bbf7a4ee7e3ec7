// CompactBuffers.h: a step of --tile-promote-shared.
#ifndef TILEC_TRANSFORMS_COMPACTBUFFERS_H
#define TILEC_TRANSFORMS_COMPACTBUFFERS_H

#include "tilec/Transforms/Passes.h"

void compactBuffers(Arena *arena, MlirOperation kernel);

#endif
