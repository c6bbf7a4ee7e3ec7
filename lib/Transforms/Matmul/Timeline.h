// Timeline.h: what an order of a loop's ops costs, if its wgmmas are async and
// each is waited for as late as can be.
#ifndef TILEC_TRANSFORMS_TIMELINE_H
#define TILEC_TRANSFORMS_TIMELINE_H

#include "tilec/Transforms/Passes.h"

// An op that is directly in the loop.
typedef struct Step Step;
typedef VEC(Step *) Order;

typedef struct {
  Arena *arena;
  // The caller may rearrange this. It ends with the terminator, and leaves out
  // the releases of slots, which follow their last readers.
  Order order;
  Order mmas, releases, all;
  int64_t fixedRegisters; // For tiles from outside the loop.
  int64_t carriedRegisters;
} Body;

enum { MostTimedMmas = 16 };

// The loop has no loop or copy in it, and only its own ops take buffers.
Body readBody(Arena *arena, MlirOperation loop);
bool takesBuffer(MlirOperation op);
MlirOperation opOfStep(const Step *step);
// Whether a read of shared memory counts as taking registers. At first none
// does, since ptxas reads each word just as it is needed.
void holdResult(Step *read, bool isHeld);
// Whether `later` needs `earlier` to stay ahead of it.
bool mustPrecede(const Step *earlier, const Step *later);

typedef struct {
  int64_t clocks;
  int64_t serialClocks; // If nothing overlapped.
  int64_t registers;    // The most that a thread's tiles take at once.
} Timing;

// An op, or else a wait for accumulators that leaves `pending` MMAs running.
typedef struct {
  MlirOperation op;
  Values awaited;
  int64_t pending;
} Event;

typedef VEC(Event) Events;

// Also lists the events in order, unless `events` is null.
Timing timeBody(Body *body, Events *events);

#endif
