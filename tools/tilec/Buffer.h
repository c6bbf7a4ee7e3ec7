// Buffer.h: the host memory behind a view or a pointer of `tilec run`.
#ifndef TILEC_TOOL_BUFFER_H
#define TILEC_TOOL_BUFFER_H

#include "tilec.h"
#include "tilec/Numeric/Host.h"
#include "tilec/Support/Arena.h"

// A buffer's contents at three moments; each is allocated when it is needed.
typedef enum { Initial, Result, Expected, SnapshotCount } Snapshot;

typedef struct {
  const char *name;
  TilecView view; // Its `data` is unused. A pointer has its file's shape.
  HostType type;
  TilecAccess access; // Of all the parameters that share it.

  // Only a buffer that the user places has guard bytes. The others end where
  // their memory does, so the simulator and compute-sanitizer see stray reads.
  bool isGuarded;
  uint64_t offset, pad;

  int64_t count, rowCount, rowLength;
  int64_t span; // In elements, from the first to the last, gaps included.
  size_t start, bytes; // Where element 0 is, and the whole length.
  unsigned char *memory[SnapshotCount];
} Buffer;

HostType hostTypeOf(TilecType type);

// "[3, 4]"
const char *sizesText(Arena *arena, int rank, const int64_t *sizes);

// "c[1, 2]", for the element with this number in C order.
const char *elementText(Arena *arena, const Buffer *buffer, int64_t index);

// Sets the strides from the sizes.
bool measureBuffer(Buffer *buffer);
// Does that too, and allocates the initial contents: zeros,
// within guards that `serial` makes unlike those of other buffers.
bool placeBuffer(Buffer *buffer, int serial);
void freeBuffer(Buffer *buffer);

// Allocates the snapshot as a copy of the initial contents.
bool copyInitial(Buffer *buffer, Snapshot snapshot);

// Rows are numbered in C order over all axes but the last.
unsigned char *bufferRow(const Buffer *buffer, Snapshot snapshot, int64_t row);
HostValue bufferElement(const Buffer *buffer, Snapshot snapshot, int64_t index);

// Floats are standard normal; integers and bools are uniform.
void fillRandom(Buffer *buffer, uint64_t seed);

// Moves the elements between the buffer and an array in C order.
void scatterRows(Buffer *buffer, Snapshot snapshot, const void *dense);
void gatherRows(const Buffer *buffer, Snapshot snapshot, void *dense);

// Memory for such an array, which the caller frees; null after an error.
void *allocateDense(const Buffer *buffer);

bool isUnchanged(const Buffer *buffer, Snapshot snapshot);

// Reports a guard byte, or an element of a buffer that is only read, that the
// run changed.
bool checkUntouched(const Buffer *buffer);

#endif
