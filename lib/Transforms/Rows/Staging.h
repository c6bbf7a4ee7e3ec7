// Staging.h: what the passes before --tile-stage-rows may ask of it.
#ifndef TILEC_TRANSFORMS_STAGING_H
#define TILEC_TRANSFORMS_STAGING_H

#include "tilec/Transforms/Passes.h"

// Whether the kernel is of a kind whose unaligned rows it stages.
bool mayStageRows(Arena *arena, MlirOperation kernel);

#endif
