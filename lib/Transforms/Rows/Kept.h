// Kept.h: long tiles that a loop over windows keeps in scratch memory.
#ifndef TILEC_TRANSFORMS_KEPT_H
#define TILEC_TRANSFORMS_KEPT_H

#include "Parts.h"

// A block's copies of a tile in scratch memory, in row-major order, with each
// long axis rounded up to whole windows.
typedef struct {
  const LongTile *tile;
  MlirValue memory;
  int copies;
  MlirValue copy; // Which holds the value: an i64, or null for the first.
} Kept;

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  int64_t size; // Of a window.
  int count;
  Formula end; // The bytes that the kept tiles take so far.
} Keeper;

Kept *reserveKept(Keeper *k, const LongTile *tile, int copies);
MlirValue readKept(const Keeper *k, Builder *b, const Kept *kept,
                   const Frame *frame);
void writeKept(const Keeper *k, Builder *b, const Kept *kept,
               const Frame *frame, MlirValue part);
// Scratch memory is for each block, so a bounded number of blocks must share
// out the programs. Call it last, if anything was reserved.
void loopOverPrograms(const Keeper *k);

#endif
