// Rings.h: turning a loop's copies into a ring of slots that fill ahead of use.
// Warp specialisation and pipelining differ only in who does the filling.
#ifndef TILEC_TRANSFORMS_RINGS_H
#define TILEC_TRANSFORMS_RINGS_H

#include "LoopPlan.h"

// Makes the ring and its buffers, unless an open one among `all` will do.
void openRing(Pass *pass, const Pipelines *all, Pipeline *pipeline);
// Acquires a slot and fills it, with the copies' operands taken through `map`.
// Where `isWanted` is false, cp.async reads nothing and fills it with zeros.
void buildFillWhere(Builder *b, const Pipeline *pipeline, const Map *map,
                    MlirValue isWanted);
static inline void buildFill(Builder *b, const Pipeline *pipeline,
                             const Map *map) {
  buildFillWhere(b, pipeline, map, NO_VALUE);
}
// The ops beside a copy that read its buffer, or hold one that does.
Ops readersOf(Arena *arena, MlirOperation copy);
// Makes the loop read from the ring, and erases its copies. Returns the op
// after which the slot to come should be filled.
MlirOperation consumeRing(const Pipeline *pipeline);

// The TMA ring that a buffer is a slot of, or null.
MlirValue ringOf(MlirValue buffer);

#endif
