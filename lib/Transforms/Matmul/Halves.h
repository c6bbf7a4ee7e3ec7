// Halves.h: pipelining a loop that has room for only one stage.
#ifndef TILEC_TRANSFORMS_HALVES_H
#define TILEC_TRANSFORMS_HALVES_H

#include "LoopPlan.h"

// How many of the copies an iteration is done with before it reads any of the
// others, as attention is with K before V. It is 0 if there is no such point.
intptr_t copiesInFirstHalf(Arena *arena, const Pipeline *pipeline);

#endif
