// Sorting.h: bitonic networks, made of tile.swap, on signed integer keys.
//
// Every comparison puts the earlier value first: each merge starts by comparing
// a run with the mirror of the next. So a place with no partner can keep its
// value, and any length works.
#ifndef TILEC_DIALECT_SORTING_H
#define TILEC_DIALECT_SORTING_H

#include "tilec/IR/Builder.h"

typedef struct {
  Builder *b;
  MlirValue keys; // Each step replaces them.
  int axis;       // Its length is fixed.
  bool descends;
  Values sizes; // Of the other axes, where only the launch knows them.
} Network;

MlirValue buildSwap(Builder *b, MlirValue tile, int axis, int64_t bits);
// Sorts each run of this length, and each one that is bitonic already.
void sortRuns(Network *n, int64_t run);
void mergeRuns(Network *n, int64_t run);

// These give the `k` greatest keys, from the greatest, as tile.topk does. All
// lengths are fixed.
MlirValue buildTopK(Builder *b, MlirValue keys, int axis, int64_t k);
// The axis is a power of two of such results, one after another.
MlirValue buildBestOfRuns(Builder *b, MlirValue runs, int axis, int64_t k);
MlirValue buildBestOfTwo(Builder *b, MlirValue first, MlirValue second,
                         int axis);

// The most keys that tile.topk gives, since a window must hold them all.
enum { LongestTopK = 2048 };

#endif
