// Lift.h: what a kernel computes, apart from how it is cut into programs.
//
// A kernel whose stores partition their views, and whose loops carry nothing,
// is a function of a few indices: one for each axis that its grid and its loops
// cut, and one for each length of tile that a program takes for itself, such as
// a row's. Each axis of each tile runs over one of them. Such a kernel can be
// computed on any other tiles, and so inside another kernel.
#ifndef TILEC_FUSION_LIFT_H
#define TILEC_FUSION_LIFT_H

#include "CallSite.h"

// The first indices are for the axes that are cut.
enum { GridIndices = MaxRank, MaxIndices = 2 * MaxRank, NoIndex = -1 };

typedef unsigned IndexSet;

typedef struct {
  Formula extent;
  Formula start, block; // Of one that is cut: the part that is at hand.
  MlirValue length;     // Of another: its extent, unless that is fixed.
  bool isReduced;
} Index;

typedef struct {
  int index[MaxRank]; // NoIndex where it is the same all along the axis.
  IndexSet depends;
  int coordinate; // The index of which it is the value, if any.
} LiftedValue;

typedef struct {
  int index[MaxRank]; // For each axis of the view.
  IndexSet depends;
  bool isExact; // It takes each index from 0, and the view ends where they do.
} LiftedAccess;

typedef struct {
  CallSite *site;
  Index indices[MaxIndices];
  int indexCount;
  Map values, accesses;
  // Every access is exact, with the same one or more indices, and no value
  // tells which element it is for. So the shape of the views does not matter.
  bool isPointwise;
  int64_t work; // Its elementwise ops on tiles.
} Lifted;

// Null if it cannot be, with the reason in `*obstacle`.
Lifted *lift(CallSite *site, const char **obstacle);

static inline const LiftedValue *liftedValue(const Lifted *lifted,
                                             MlirValue value) {
  return mapGet(&lifted->values, value.ptr);
}
static inline const LiftedAccess *liftedAccess(const Lifted *lifted,
                                               MlirOperation op) {
  return mapGet(&lifted->accesses, op.ptr);
}

#endif
