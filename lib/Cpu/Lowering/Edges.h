// Edges.h: how much of each tile matters, at run time.
//
// A store drops what lies past its view's edge. If nothing else comes of those
// rows or columns of a tile, they need not be computed. So a matmul with one
// row costs one row, whatever the height of its tiles. Nor need the terms of a
// sum that are known to be zeros (Zeros.c).
#ifndef TILEC_CPU_EDGES_H
#define TILEC_CPU_EDGES_H

#include "Readers.h"

// Place `i` along a tile's axis matters only if `index + i` is before the end
// of that axis of the view; or, with no view, if `i` is below `count`. With
// neither, every place matters.
typedef struct {
  MlirValue view, index;
  int axis;
  MlirValue count;
  // Past a reshape, each `per` of those places, or part of it, is so many here.
  int64_t per, times;
} Edge;

static inline bool isEdge(Edge edge) { return edge.view.ptr || edge.count.ptr; }

// An axis of a reshape's result, and the one of its source that starts at the
// same elements, with the elements in a step along each.
typedef struct {
  int sourceAxis; // -1 if there is none.
  int64_t unit, sourceUnit;
} Regrouping;
Regrouping regroupingOf(MlirOperation reshape, int axis);

bool isSum(MlirOperation op);
// An i64 from 0 to the length of the sum's axis, past which its terms are
// zeros; or null.
MlirValue buildTermCount(MlirOperation sum);

// Builds the count of each sum's terms, and gives a map from the sum to that.
// Then it moves each scalar or view that is pure to just after its operands, so
// that it can bound as many tiles as possible.
Map prepareEdges(Arena *arena, MlirOperation kernel);

// An edge's values are defined before its tile.
Map findEdges(const Timeline *timeline, MlirOperation kernel,
              const Map *counts);
Edge edgeOfTile(const Map *edges, MlirValue tile, int axis);
// Past it, the access touches nothing.
Edge edgeOfAccess(const Access *access, int axis);

#endif
