// Streams.h: the copies of a loop that can run ahead of their use, and how many
// slots shared memory has for them. Nothing here changes the kernel.
#ifndef TILEC_TRANSFORMS_STREAMS_H
#define TILEC_TRANSFORMS_STREAMS_H

#include "Slice.h"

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

// Whether a loop or a branch with copies lies between two of the stream's. A
// producer fills a slot at the last, but its consumer waits at the first, so
// each could wait for the other.
bool straddlesCopies(Arena *arena, const Stream *stream);

// Whether the loop's last product takes a computed operand, after another
// product, and alone reads one of the copies.
bool hasLateCopy(Arena *arena, const Stream *stream);
// Takes that copy out, into a stream whose slots can be held for longer.
Stream splitStream(Arena *arena, Stream *stream);

// The TMA copies that come before the stream's loop, beside it, and that no
// other loop streams: an operand that every iteration shares.
Stream preludeOf(Arena *arena, const Stream *stream);

#endif
