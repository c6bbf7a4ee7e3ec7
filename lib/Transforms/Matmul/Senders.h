// Senders.h: idle warps of the producer start a loop's TMA stores.
//
// A warp that starts one waits until TMA has taken it, which in a busy loop
// takes as long as an MMA. So the consumers only fill the staging buffers, and
// for each of their warpgroups, a sender warp hands the boxes to TMA.
#ifndef TILEC_TRANSFORMS_SENDERS_H
#define TILEC_TRANSFORMS_SENDERS_H

#include "LoopPlan.h"

// Marks the store that senders will start, and adds what they need to the
// producer's slice. Null if there is none. The producer has up to one warp.
MlirOperation chooseSent(Slice *slice, Pipelines pipelines);
// The producer's part, with the store's address taken through `values`.
void buildSend(Arena *arena, Builder *b, MlirOperation store,
               const Map *values);

#endif
