// Rings.h: turning a loop's copies into a ring of slots that fill ahead of use.
// Warp specialisation and pipelining differ only in who does the filling.
#ifndef TILEC_TRANSFORMS_RINGS_H
#define TILEC_TRANSFORMS_RINGS_H

#include "tilec/Transforms/Passes.h"

// The ops in `scope` that some values are computed from, when those can run
// early, or elsewhere, with the same results.
typedef struct {
  Arena *arena;
  MlirOperation scope;
  bool allowsTiles;
  Map ops;
  // A producer's slice also follows loops and branches, and the scalars that
  // they carry. Both are in `followed`, which is unset for any other slice.
  Map followed;
} Slice;

static inline Slice producerSlice(Arena *arena, MlirOperation kernel) {
  return (Slice){arena, kernel, false, {arena}, {arena}};
}

bool addToSlice(Slice *slice, MlirValue value);
// Adds what a copy needs to know where to read.
bool addAddressToSlice(Slice *slice, MlirOperation copy);
static inline bool isInSlice(const Slice *slice, MlirOperation op) {
  return mapGet(&slice->ops, op.ptr);
}

typedef struct {
  MlirOperation loop;
  Ops copies; // Directly in the loop's body.
  bool isTma;
  bool isLate; // The part that splitStream made for the last product.
  int64_t slotBytes, slots;
  int64_t roomySlots; // As many as would fit.
  int64_t spareBytes; // Of shared memory, once every ring has its slots.
  MlirOperation twin; // An earlier loop whose ring will do, or null.
  MlirValue ring;
  Values buffers; // One for each copy, with all the slots.
} Stream;

typedef VEC(Stream) Streams;

// A producer warp fills as many slots as fit, up to this.
enum { DeepestRing = 8 };

// The loops with copies that can run ahead and for which at least two slots
// fit. `wantedSlots` applies unless the author or a switch says otherwise.
Streams findStreams(Pass *pass, MlirOperation kernel, int wantedSlots);

// Adds what a producer needs to follow the stream: the copies' addresses, and
// the bounds and conditions of all that holds them.
bool addStreamToSlice(Slice *slice, const Stream *stream);

// Whether the loop's last product takes a computed operand, after another
// product, and alone reads one of the copies.
bool hasLateCopy(Arena *arena, const Stream *stream);
// Takes that copy out, into a stream whose slots can be held for longer.
Stream splitStream(Arena *arena, Stream *stream);

// The TMA copies that come before the stream's loop, beside it, and that no
// other loop streams: an operand that every iteration shares.
Stream preludeOf(Arena *arena, const Stream *stream);

// Makes the ring and its buffers, unless an open one among `all` will do.
void openStream(Pass *pass, const Streams *all, Stream *stream);
// Acquires a slot and fills it, with the copies' operands taken through `map`.
void buildFill(Builder *b, const Stream *stream, const Map *map);
// Makes the loop read from the ring, and erases its copies. Returns the op
// after which the slot to come should be filled.
MlirOperation consumeStream(const Stream *stream);

#endif
