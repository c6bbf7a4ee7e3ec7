// Producer.h: which pipelines a producer can start, and what it then needs.
#ifndef TILEC_TRANSFORMS_PRODUCER_H
#define TILEC_TRANSFORMS_PRODUCER_H

#include "LoopPlan.h"

bool mayHaveProducer(MlirOperation kernel);
// Whether so many consumer warps would keep the registers that their MMAs need.
bool leavesRegistersForProducer(MlirOperation kernel, int consumerWarps);

// Adds what a producer needs to start the copies: their addresses, and the
// bounds and conditions of the loops and branches round them.
bool addPipelineToSlice(Slice *slice, const Pipeline *pipeline);
// Why a producer cannot start the copies; null if it can.
const char *producerObstacle(Arena *arena, const Pipeline *pipeline);
// Whether the consumers would have to hand it a scalar.
bool needsHandover(Arena *arena, const Pipeline *pipeline);

// The warps that the pipeline's cp.async copies need in a producer: 0, 1 or 4.
int copyingWarps(const Pipeline *pipeline);
// Whether a producer is better placed than the consumers to start those.
bool suitsProducer(Arena *arena, const Pipeline *pipeline);

#endif
