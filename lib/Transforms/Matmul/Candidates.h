// Candidates.h: which copies could be pipelined, and who could start them.
// Nothing here looks at the room that they need, or changes the kernel.
#ifndef TILEC_TRANSFORMS_CANDIDATES_H
#define TILEC_TRANSFORMS_CANDIDATES_H

#include "Producer.h"

// One for each loop with copies that may run ahead of their iteration.
Pipelines findCandidates(Arena *arena, MlirOperation kernel);
// Numbers the pipelines in order, and lets each reuse an earlier one's ring
// where it can.
void shareRings(Arena *arena, Pipelines pipelines);

// Whether only a producer can carry it out: it mixes engines, or its loop
// carries an address.
bool needsProducer(Arena *arena, const Pipeline *pipeline);
// What is left of the pipeline if the consumers must start its copies.
Pipeline withoutProducer(Arena *arena, const Pipeline *pipeline);

// The copy, if any, that only the loop's last MMA reads, where that MMA's
// other operand is computed from an earlier one. Attention's V is such a copy.
MlirOperation lateCopy(Arena *arena, const Pipeline *pipeline);

// The TMA copies that stand before the loop, and after any other loop: an
// operand that every iteration shares, such as attention's Q.
Pipeline preludeOf(Arena *arena, const Pipeline *pipeline);

// Whether every loop has a plan that can be carried out.
bool holdsPlan(Arena *arena, MlirOperation kernel);

#endif
