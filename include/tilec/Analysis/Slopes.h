// Slopes.h: tiles of integers that rise by a constant along each axis.
#ifndef TILEC_ANALYSIS_SLOPES_H
#define TILEC_ANALYSIS_SLOPES_H

#include "tilec/IR/Ops.h"

// Whether its elements provably all differ, as those of
// `start + 64 * arange(8)[:, None] + arange(64)` do.
bool hasNoRepeats(MlirValue tile);

#endif
