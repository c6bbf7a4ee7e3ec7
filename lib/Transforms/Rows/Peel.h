// Peel.h: move a row that may start anywhere in wide accesses.
//
// Such a row is two parts. The body runs from the row's first sector boundary
// for a whole number of vectors. The few elements before and after it, its
// edges, make a small tile of their own.
#ifndef TILEC_TRANSFORMS_PEEL_H
#define TILEC_TRANSFORMS_PEEL_H

#include "Parts.h"

typedef struct {
  const Lengths *lengths;
  // The access whose address says where the body starts. Null if the row is not
  // peeled.
  MlirOperation leader;
  Map shifted;                // The loads that may read beyond their vectors.
  MlirValue head, bodyLength; // In elements, as i64.
} Peel;

// Whether every long tile can be held as two parts.
bool canHoldInTwo(const Lengths *lengths);
// The first op of the kernel's own block that is or holds an op on long tiles.
MlirOperation firstLongOp(const Lengths *lengths);

Peel planPeel(const Lengths *lengths, bool isWanted);
// Call it first, before firstLongOp. Where blocks share a row, the one whose
// `rank` is 0 gets the edges.
Window *buildEdges(Peel *p, Builder *b, MlirValue rank);
// `offset` is its place in the body, or null for 0.
Window *buildBodyWindow(const Peel *p, Builder *b, int64_t size,
                        MlirValue offset);
// As buildPart, but accesses to a window of the body are wide if they can be.
MlirValue buildBodyPart(const Peel *p, Builder *b, MlirOperation op,
                        const Frame *frame, const Map *parts);

#endif
