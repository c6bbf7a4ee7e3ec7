// Demand.h: which part of each tile can affect what a kernel stores.
#ifndef TILEC_ANALYSIS_DEMAND_H
#define TILEC_ANALYSIS_DEMAND_H

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Launch.h"

// Place `c` along an axis meets an edge at `index + c >= size`.
typedef struct {
  MlirValue index; // Null for no edge.
  Formula size;    // For the host; or else
  MlirValue limit; // the size as a value.
} Edge;

// Along each axis, nothing matters from `box` on, or past the edge.
typedef struct {
  Shape box;
  Edge edge[MaxRank];
} Demand;

// From each tile to its Demand. The tiles must have fixed sizes.
Map analyzeDemand(Arena *arena, MlirOperation kernel);
// Likewise, where `writes` gives some accesses their own Demand on what they
// write.
Map analyzeDemandFrom(Arena *arena, MlirOperation kernel, const Map *writes);
Demand demandOf(const Map *demands, MlirValue tile);

// The edge of the view that a block access runs into along an axis of its tile.
Edge edgeOf(const Access *access, int axis);
bool sameEdge(Edge a, Edge b);

// Finds a box, from the origin, outside which a mask is false. Returns whether
// the mask is also true all through it.
bool findBox(MlirValue mask, Shape *box);
// How much of its depth a dot needs: both operands are zero from there on.
int64_t liveDepth(MlirOperation dot);

#endif
