// Candidates.h: which copies could be pipelined, and who could start them.
// Nothing here looks at the room that they need, or changes the kernel.
#ifndef TILEC_TRANSFORMS_CANDIDATES_H
#define TILEC_TRANSFORMS_CANDIDATES_H

#include "LoopPlan.h"

// One for each loop with copies that may run ahead of their iteration.
Pipelines findCandidates(Arena *arena, MlirOperation kernel);
// Numbers the pipelines in order, and lets each reuse an earlier one's ring
// where it can.
void shareRings(Arena *arena, Pipelines pipelines);

// Adds what a producer warp needs to start the copies: their addresses, and the
// bounds and conditions of the loops and branches round them.
bool addPipelineToSlice(Slice *slice, const Pipeline *pipeline);
// Why a producer warp cannot start the copies; null if it can.
const char *producerObstacle(Arena *arena, const Pipeline *pipeline);

// The TMA copy, if any, that only the loop's last MMA reads, where that MMA's
// other operand is computed from an earlier one. Attention's V is such a copy.
MlirOperation lateCopy(Arena *arena, const Pipeline *pipeline);

// The TMA copies that stand before the loop, and after any other loop: an
// operand that every iteration shares, such as attention's Q.
Pipeline preludeOf(Arena *arena, const Pipeline *pipeline);

// Whether every loop has a plan that can be carried out.
bool holdsPlan(Arena *arena, MlirOperation kernel);

#endif
