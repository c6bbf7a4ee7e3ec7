// Slopes.h: tiles of integers that rise by a constant along each axis.
#ifndef TILEC_ANALYSIS_SLOPES_H
#define TILEC_ANALYSIS_SLOPES_H

#include "tilec/Analysis/Facts.h"

// Whether its elements provably all differ, as those of
// `start + 64 * arange(8)[:, None] + arange(64)` do.
bool hasNoRepeats(MlirValue tile);

// How far apart neighbours along the axis mostly are, or -1 if that is unknown.
// It is an estimate, on which no result may depend.
int64_t slopeAlong(const Facts *facts, MlirValue tile, int axis);

#endif
