// SinkReductions.h: what --tile-sink-reductions will take out of a loop.
#ifndef TILEC_TRANSFORMS_SINK_REDUCTIONS_H
#define TILEC_TRANSFORMS_SINK_REDUCTIONS_H

#include "tilec/IR/Ops.h"

// Whether its loop only adds the result to a total that nothing else reads, so
// that threads need not combine their parts until the loop ends.
bool feedsTotal(MlirOperation reduce);

#endif
