// InRegisters.c: hold long tiles whole, in a variant that bounds their length.
//
//   Before                           After, for N <= 4096
//   %x = tile.load ... -> ?xf32      %x = tile.load ... -> 4096xf32
//   %s = tile.reduce "addf" %x       %c = select(arange(4096) < N, %x, 0)
//                                    %s = tile.reduce "addf" %c
//
// Spread: each block of a cluster holds one window of the axis (Spread.h).
//
// Chunked: any number of blocks each hold one window (Chunks.h).
//
// In two: a window and another half as long hold 6,144 elements, say, without
// the work of 8,192.
//
// Peeled: a row that may start anywhere is a body and its edges (Peel.h).

#include "Chunks.h"
#include "Peel.h"
#include "Spread.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Support/Bits.h"

typedef struct {
  Lengths *lengths;
  Arena *arena;
  MlirValue rank; // Which window the block holds; null if there is only one.
  int64_t size;   // Of that window.
  Chunks *chunks; // Null unless chunked.
  Map windows;    // From each Length to its main Window.
  Window *second; // Of a row in two parts: its edges, or its last third.
  Map parts, secondParts;
  Peel peel;
  bool isLane; // Other lanes hold the rest of the row (Lanes.h).
} Holder;

static Frame frameOf(const Holder *h, const LongTile *tile, bool isSecond) {
  Frame frame = {0};
  for (int axis = 0; axis < tile->shape.rank; axis++)
    if (tile->length[axis])
      frame.at[axis] =
          isSecond ? h->second : mapGet(&h->windows, tile->length[axis]);
  return frame;
}

static MlirValue countedPart(Holder *h, Builder *b, MlirOperation op,
                             bool isSecond) {
  MlirValue source = operandOf(op, 0);
  Frame frame = frameOf(h, longTile(h->lengths, source), isSecond);
  MlirValue part = mappedValue(isSecond ? &h->secondParts : &h->parts, source);
  return buildCounted(b, op, part, frame.at[getIntAttr(op, "axis", 0)]);
}

static MlirValue reduceInBlock(Holder *h, Builder *b, MlirOperation op) {
  MlirValue first = countedPart(h, b, op, false);
  if (!h->second)
    return buildReduceLike(b, op, first);
  MlirValue second = countedPart(h, b, op, true);
  if (h->peel.leader.ptr) {
    second = buildReduceLike(b, op, second);
    return buildBinary(b, combinerOf(op), buildReduceLike(b, op, first),
                       second);
  }
  // The two parts line up within each thread, so they are combined first, and
  // share one exchange between threads.
  first = buildFolded(b, op, first,
                      valueShape(second).dim[getIntAttr(op, "axis", 0)], false);
  return buildReduceLike(b, op, buildBinary(b, combinerOf(op), first, second));
}

static void holdReduction(Holder *h, Builder *b, MlirOperation op) {
  MlirValue result = reduceInBlock(h, b, op);
  if (h->rank.ptr && (!h->chunks || waitsForLaterChunks(h->lengths)))
    prefetchLaterRows(b, h->lengths, op,
                      buildBinaryInt(b, OpMulI, h->rank, h->size),
                      buildI64(b, h->size));
  if (h->chunks)
    result = exchangePartials(h->chunks, b, op, VALUES(result)).at[0];
  else if (h->rank.ptr || h->isLane)
    result = buildClusterReduce(b, op, result);
  if (longTile(h->lengths, resultOf(op)))
    mapValue(&h->parts, resultOf(op), result);
  else
    mlirValueReplaceAllUsesOfWith(resultOf(op), result);
}

static void holdCombining(Holder *h, Builder *b, MlirOperation op) {
  Frame frame = frameOf(h, longTile(h->lengths, operandOf(op, 0)), false);
  Values parts = buildCombinedPart(b, h->lengths, op, &frame, &h->parts);
  if (h->chunks)
    parts = exchangePartials(h->chunks, b, op, parts);
  for (intptr_t i = 0; i < parts.count; i++) {
    MlirValue result = mlirOperationGetResult(op, i);
    if (longTile(h->lengths, result))
      mapValue(&h->parts, result, parts.at[i]);
    else
      mlirValueReplaceAllUsesOfWith(result, parts.at[i]);
  }
}

// `first` is the part of the op's first result, or null.
static void mapParts(Map *parts, MlirOperation op, MlirValue first) {
  for (intptr_t i = 0; first.ptr && i < mlirOperationGetNumResults(op); i++)
    mapValue(parts, mlirOperationGetResult(op, i),
             i ? mlirOperationGetResult(definingOp(first), i) : first);
}

static void holdPlaceByPlace(Holder *h, Builder *b, MlirOperation op,
                             const LongTile *tile) {
  Frame frame = frameOf(h, tile, true);
  MlirValue second = h->second
                         ? buildPart(b, h->lengths, op, &frame, &h->secondParts)
                         : NO_VALUE;
  frame = frameOf(h, tile, false);
  MlirValue part = buildBodyPart(&h->peel, b, op, &frame, &h->parts);
  mapParts(&h->secondParts, op, second);
  mapParts(&h->parts, op, part);
}

static void retype(Holder *h, Values values) {
  FOR_EACH (value, values) {
    const LongTile *tile = longTile(h->lengths, *value);
    if (tile) {
      Frame frame = frameOf(h, tile, false);
      mlirValueSetType(*value, partType(tile, &frame));
    }
  }
}

static void holdControl(Holder *h, MlirOperation op) {
  retype(h, resultsOf(h->arena, op));
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    if (blockOf(op, i).ptr)
      retype(h, argumentsOf(h->arena, blockOf(op, i)));
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    mlirOperationSetOperand(op, i, mappedValue(&h->parts, operandOf(op, i)));
}

static void holdOp(Holder *h, MlirOperation op, Ops *replaced) {
  OpKind kind = opKind(op);
  if (h->chunks && isWrite(kind))
    writeFromOwner(h->chunks, op);
  Builder b = builderBefore(op);
  const LongTile *tile = accessedTile(h->lengths, op);
  if (hasTrait(kind, TraitControlFlow | TraitYields))
    holdControl(h, op);
  else if (combinesLongAxis(h->lengths, op))
    holdCombining(h, &b, op);
  else if (reducesLongAxis(h->lengths, op))
    holdReduction(h, &b, op);
  else if (tile || (mlirOperationGetNumResults(op) &&
                    (tile = longTile(h->lengths, resultOf(op)))))
    holdPlaceByPlace(h, &b, op, tile);
  else if (kind == OpStore && h->rank.ptr && !h->chunks)
    storeFromFirstBlock(op, h->rank);
  if (tile && (kind == OpStore || actsOnce(kind)))
    VEC_PUSH(h->arena, *replaced, op);
}

static void openWindows(Holder *h, Holding holding) {
  MlirOperation first = firstLongOp(h->lengths);
  h->peel = planPeel(h->lengths, holding.mayPeel);
  Builder b = builderBefore(h->lengths->ops.at[0]);
  bindLengths(h->lengths);
  if (h->chunks)
    h->rank = startChunks(h->chunks, &b, h->lengths, holding.size);
  else if (holding.isSpread)
    h->rank = spreadPrograms(&b, h->lengths, holding.size);
  MlirValue offset = h->rank.ptr
                         ? buildBinaryInt(&b, OpMulI, h->rank, holding.size)
                         : NO_VALUE;
  b = builderBefore(first);
  if (h->peel.leader.ptr)
    h->second = buildEdges(&h->peel, &b, h->rank);
  FOR_EACH (length, h->lengths->all) {
    Window *window =
        h->peel.leader.ptr
            ? buildBodyWindow(&h->peel, &b, holding.size, offset)
            : buildWindow(&b, h->arena, holding.size, offset, (*length)->value,
                          holding.isAligned ? (*length)->vector : 1);
    if (holding.isAligned && (*length)->fixed >= holding.size &&
        (*length)->fixed % holding.size == 0)
      window->inside = NO_VALUE;
    mapSet(&h->windows, *length, window);
    if (holding.hasHalf)
      h->second = buildWindow(&b, h->arena, holding.size / 2,
                              buildI64(&b, holding.size), (*length)->value,
                              (*length)->vector);
  }
}

static Holder startHolder(Lengths *lengths) {
  Arena *arena = lengths->arena;
  return (Holder){lengths, arena, .windows = {arena}, .parts = {arena},
                  .secondParts = {arena}};
}

static Ops holdOps(Holder *h) {
  Ops replaced = {0};
  FOR_EACH (op, h->lengths->ops)
    holdOp(h, *op, &replaced);
  return replaced;
}

Ops holdInWindow(Lengths *lengths, const Window *window) {
  Holder h = startHolder(lengths);
  h.isLane = true;
  h.peel.lengths = lengths;
  mapSet(&h.windows, lengths->all.at[0], window);
  return holdOps(&h);
}

void holdTiles(Lengths *lengths, Holding holding) {
  Holder h = startHolder(lengths);
  h.size = holding.size;
  if (holding.isChunked)
    h.chunks = ARENA_NEW(h.arena, Chunks);
  openWindows(&h, holding);
  Ops replaced = holdOps(&h);
  if (h.chunks)
    finishChunks(h.chunks);
  eraseReplaced(lengths, replaced);
}
