// Overlap.h: which of a call's views and pointers share memory.
#ifndef TILEC_RUNTIME_OVERLAP_H
#define TILEC_RUNTIME_OVERLAP_H

#include "Call.h"

// Fills each view's and pointer's overlap and extent. Refuses a written view
// that partly overlaps another or itself, unless the kernel is a graph that has
// steps for that. `arrays` is null, or has a TilecView for each raw pointer.
TilecStatus findOverlaps(Call *call, const void *const *arrays,
                         bool *hasIdenticalViews) PRIVATE(findOverlaps);

// Whether the views of a `race` line are identical, and it holds for two of the
// grid's programs. Their ids are then left in the line's slots.
bool findRace(Call *call, const Step *grid, const Step *race) PRIVATE(findRace);

#endif
