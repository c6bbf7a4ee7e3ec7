// Edges.h: how much of each tile matters, at run time.
//
// A store drops what lies past its view's edge. If nothing else comes of those
// rows or columns of a tile, they need not be computed. So a matmul with one
// row costs one row, whatever the height of its tiles.
#ifndef TILEC_CPU_EDGES_H
#define TILEC_CPU_EDGES_H

#include "Readers.h"

// Place `i` along a tile's axis matters only if `index + i` is before the end
// of that axis of the view. With a null view, every place matters.
typedef struct {
  MlirValue view, index;
  int axis;
} Edge;

// Moves each scalar or view that is pure to just after its operands, so that it
// can bound as many tiles as possible.
void hoistScalars(Arena *arena, MlirOperation kernel);

// An edge's values are defined before its tile.
Map findEdges(const Timeline *timeline, MlirOperation kernel);
Edge edgeOfTile(const Map *edges, MlirValue tile, int axis);
// Past it, the access touches nothing.
Edge edgeOfAccess(const Access *access, int axis);

#endif
