// Shares.c: give each block a bounded share of a row, to loop over.
//
// The loops are those of WindowLoops.c, but --tile-cache-windows can keep a
// share in shared memory, so the row is read once. Unlike a window in
// registers, a share has no padding to work on, and a multiprocessor holds more
// of them. A block has a whole row, or shares it with its cluster or with any
// number of blocks (Spread.h, Chunks.h).

#include "Looper.h"
#include "Spread.h"

#include "tilec/Support/Bits.h"

// The loops that would compute the value. Some may turn out to be one.
static int countReaders(const Lengths *lengths, Map *seen, MlirValue value) {
  int count = 0;
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (mapGet(seen, user.ptr))
      continue;
    mapSet(seen, user.ptr, seen);
    if (isWrite(opKind(user)) || reducesLongAxis(lengths, user))
      count++;
    else
      for (intptr_t i = 0; i < mlirOperationGetNumResults(user); i++)
        count += countReaders(lengths, seen, mlirOperationGetResult(user, i));
  }
  return count;
}

int64_t rereadBytes(Lengths *lengths) {
  if (!canHoldInTwo(lengths))
    return -1;
  Looper l = startLooper(lengths, 1, false);
  Ops stores = storesOf(lengths);
  int64_t bytes = 0;
  FOR_EACH (op, lengths->ops) {
    bool hasResult = mlirOperationGetNumResults(*op);
    const LongTile *tile = hasResult ? longTile(lengths, resultOf(*op))
                                     : accessedTile(lengths, *op);
    OpKind kind = opKind(*op);
    if (hasTrait(kind, TraitLoops) || kind == OpDot ||
        (tile && actsOnce(kind)) || (tile && opKind(parentOf(*op)) != OpFunc) ||
        (hasResult && mustKeep(&l, *op, stores)))
      return -1;
    if (tile && kind == OpLoad &&
        countReaders(lengths, &(Map){l.arena}, resultOf(*op)) > 1)
      bytes +=
          partElements(lengths, resultOf(*op), 1) * elementBytes(tile->element);
  }
  return bytes;
}

int countUnkeptLoads(const Lengths *lengths) {
  int count = 0;
  FOR_EACH (op, lengths->ops)
    count += opKind(*op) == OpLoad && accessedTile(lengths, *op) &&
             countReaders(lengths, &(Map){lengths->arena}, resultOf(*op)) == 1;
  return count;
}

// Blocks get equal numbers of windows, as far as those go round.
static void findShare(Looper *l, Builder *b, int64_t most) {
  const Length *length = l->lengths->all.at[0];
  l->share = l->edges ? l->peel.bodyLength : length->value;
  if (!l->rank.ptr)
    return;
  Formula blocks = l->chunks ? l->chunks->count
                             : getFormulaAttr(l->lengths->kernel, AttrSpread);
  MlirValue windows = buildLaunchValue(
      b, intType(b->context, 32), cdiv(cdiv(length->formula, l->size), blocks));
  // The bounds change nothing, but show the range to the analyses.
  windows = buildBinaryInt(b, OpMinSI, buildBinaryInt(b, OpMaxSI, windows, 1),
                           most / l->size);
  MlirValue each =
      buildBinaryInt(b, OpMulI, buildResize(b, windows, 64, true), l->size);
  l->offset = buildBinary(b, OpMulI, l->rank, each);
  l->share = buildBinary(b, OpMinSI, each,
                         buildBinary(b, OpSubI, l->share, l->offset));
}

void loopOverShares(Lengths *lengths, Holding holding) {
  Looper l = startLooper(lengths, holding.size, holding.isAligned);
  MlirOperation first = firstLongOp(lengths);
  l.peel = planPeel(lengths, !holding.isAligned);
  Builder b = builderBefore(lengths->ops.at[0]);
  bindLengths(lengths);
  if (holding.isChunked) {
    l.chunks = ARENA_NEW(l.arena, Chunks);
    l.rank = startChunks(l.chunks, &b, lengths, holding.share);
  } else if (holding.isSpread) {
    l.rank = spreadPrograms(&b, lengths, holding.share);
  }
  b = builderBefore(first);
  if (l.peel.leader.ptr)
    l.edges = buildEdges(&l.peel, &b, l.rank);
  findShare(&l, &b, holding.share);
  // Chunks of the longest rows leave L2 no room for both weights and
  // prefetches.
  l.prefetches =
      holding.isSpread || (holding.isChunked && waitsForLaterChunks(lengths) &&
                           !countUnkeptLoads(lengths));
  FOR_EACH (op, lengths->ops)
    windowOp(&l, *op);
  if (l.chunks)
    finishChunks(l.chunks);
  eraseReplaced(lengths, l.replaced);
}
