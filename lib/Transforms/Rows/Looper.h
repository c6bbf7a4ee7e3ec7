// Looper.h: the state that WindowLoops.c and Shares.c build loops with.
#ifndef TILEC_TRANSFORMS_LOOPER_H
#define TILEC_TRANSFORMS_LOOPER_H

#include "Chunks.h"
#include "Kept.h"
#include "Peel.h"

typedef struct {
  Lengths *lengths;
  Arena *arena;
  int64_t size;
  bool isAligned;
  bool mayGuard;  // Another variant can take what this one refuses.
  MlirValue rank; // Of the block among its program's; null if it is alone.
  Chunks *chunks; // Null unless chunked.
  // Where each block has a share of the row: its start, and its length.
  MlirValue offset, share;
  bool prefetches; // For a later program (Ahead.c).
  Peel peel;
  const Window *edges; // Null unless peeled.
  Map loadedEdges;
  Map kept, done, levels;
  Keeper keeper;
  Ops replaced;
  Values carried;
} Looper;

Looper startLooper(Lengths *lengths, int64_t size, bool isAligned);
// Every op that may write memory.
Ops storesOf(const Lengths *lengths);
// Whether the op's result cannot be computed again. Ask it of each op in order.
bool mustKeep(Looper *l, MlirOperation op, Ops stores);
// Builds the loops that stand for the op, if it needs any.
void windowOp(Looper *l, MlirOperation op);

// Edges.c
void accessEdges(Looper *l, MlirOperation op, const LongTile *tile);
MlirValue reduceEdges(Looper *l, Builder *b, MlirOperation op);

#endif
