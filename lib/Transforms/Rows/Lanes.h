// Lanes.h: share each short unaligned row among as many lanes as it needs.
//
// A thread holds up to a fixed number of one row's elements, and the launch
// gives each row 1, 2, 4 and so on to 32 lanes, which take its elements in
// turn. So one variant serves lengths from six octaves, with little padding.
// The rows of a block adjoin, and pass through shared memory
// (Conversion/Staged.c).
#ifndef TILEC_TRANSFORMS_LANES_H
#define TILEC_TRANSFORMS_LANES_H

#include "Parts.h"

enum { LaneWarps = 4 };

// Whether each program moves only its own rows and shared vectors, and all take
// one path.
bool canShareAmongLanes(const Lengths *lengths);
// The lanes that a row takes, if none holds more than `most` of its elements.
Formula lanesForRow(const Lengths *lengths, int64_t most);
// The guard that every lane has at least so many.
Formula fillsLanes(const Lengths *lengths, int64_t most, int64_t least);
void shareAmongLanes(Lengths *lengths, int64_t most);

#endif
