// Footprint.h: the bytes that a view may touch, in a form that compares fast.
//
// A block of a matrix lies between two addresses, and there only in a stripe:
// a run of bytes that repeats with the rows. Two blocks are apart if their
// ranges are, or their stripes. A view of higher rank has a stripe for each
// outer axis. This is exact for the blocks of one dense array, and otherwise
// errs towards overlap.
#ifndef TILEC_RUNTIME_FOOTPRINT_H
#define TILEC_RUNTIME_FOOTPRINT_H

#include "Common.h"

// The addresses in [first, end) that are under `width` bytes past `start`,
// modulo `pitch`. With a pitch of 0 that is all of them.
typedef struct {
  uint64_t first, end;
  uint64_t pitch, start, width;
} Band;

static inline Band solidBand(uint64_t first, uint64_t end) {
  return (Band){first, end, 0, first, end - first};
}

// The bytes that are in every band. The finest comes first, and the last is
// solid.
typedef struct {
  const Band *bands;
  int count;
} Footprint;

// Returns the number of bands, which is 0 for an empty view.
int bandsOfView(uint64_t address, int elementBytes, int rank,
                const int64_t *sizes, const int64_t *strides,
                Band bands[TILEC_MAX_RANK]) PRIVATE(bandsOfView);

// Each is false if it cannot tell.
bool areApart(Footprint a, Footprint b) PRIVATE(areApart);
bool covers(Footprint outer, Footprint inner) PRIVATE(covers);

// A band that holds both.
Band enclose(const Band *a, const Band *b) PRIVATE(enclose);

// An order in which neighbours have a tight enclosure: by size, then by place.
int compareFootprints(Footprint a, Footprint b) PRIVATE(compareFootprints);

#endif
