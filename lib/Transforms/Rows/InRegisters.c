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
// Peeled: a row that may start anywhere is two parts. The body runs from the
// row's first sector boundary for a whole number of vectors, and moves in wide
// accesses. The few elements before and after it make a small tile of their
// own.

#include "Chunks.h"
#include "Parts.h"
#include "Spread.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Support/Bits.h"

enum { SectorBytes = 32 };

typedef struct {
  Lengths *lengths;
  Arena *arena;
  MlirValue rank; // Which window the block holds; null if there is only one.
  Chunks *chunks; // Null unless chunked.
  Map windows;    // From each Length to its main Window.
  Window *second; // Of a row in two parts: its edges, or its last third.
  Map parts, secondParts;
  // These are for a peeled row.
  MlirOperation leader; // The access whose address says where the body starts.
  MlirValue head, bodyLength, offset;
} Holder;

// Whether the access moves one whole row of a view, and nothing else.
static bool movesRow(const Lengths *lengths, MlirOperation op) {
  const LongTile *tile = accessedTile(lengths, op);
  if (!tile || tile->shape.rank != 1)
    return false;
  Access access = accessOf(op);
  int last = access.rank - 1;
  for (int i = 0; i < last; i++)
    if (access.step[i] >= 0 || isTile(typeOf(access.index[i])))
      return false;
  return isViewParameter(access.memory) && isWholeAxis(lengths, op, last) &&
         sizeFormula(access.memory, last) == tile->length[0]->formula;
}

static bool hasLongValue(const Lengths *lengths, Values values) {
  FOR_EACH (value, values)
    if (longTile(lengths, *value))
      return true;
  return false;
}

// The first op of the kernel's own block that is or holds an op on long tiles.
static MlirOperation firstLongOp(const Lengths *lengths) {
  MlirOperation op = NO_OP;
  for (intptr_t i = 0; !op.ptr; i++)
    if (hasLongValue(lengths, resultsOf(lengths->arena, lengths->ops.at[i])))
      op = lengths->ops.at[i];
  while (opKind(parentOf(op)) != OpFunc)
    op = parentOf(op);
  return op;
}

static bool isKnownBefore(const Lengths *lengths, MlirValue value,
                          MlirOperation op) {
  MlirOperation source = definingOp(value);
  if (!source.ptr)
    return mlirBlockEqual(mlirBlockArgumentGetOwner(value),
                          mlirOperationGetBlock(op));
  return positionOf(lengths, source) < positionOf(lengths, op);
}

// Which access is best to align: a matrix's rows before a vector, and narrow
// elements before wide.
static int meritOf(MlirOperation op) {
  Access access = accessOf(op);
  return access.rank * WidestAccess - elementBytes(access.type);
}

bool canHoldInTwo(const Lengths *lengths) {
  FOR_EACH (op, lengths->ops) {
    // A loop or a branch would have to carry both parts.
    bool flows = hasTrait(opKind(*op), TraitYields) || opKind(*op) == OpWhile;
    if ((flows && hasLongValue(lengths, operandsOf(lengths->arena, *op))) ||
        combinesLongAxis(lengths, *op) ||
        (reducesLongAxis(lengths, *op) &&
         valueShape(operandOf(*op, 0)).rank == MaxRank))
      return false;
  }
  return lengths->all.count == 1 && lengths->isFlat;
}

static MlirOperation chooseLeader(const Lengths *lengths, MlirOperation first) {
  MlirOperation leader = NO_OP;
  FOR_EACH (op, lengths->ops) {
    bool leads = movesRow(lengths, *op) &&
                 (!leader.ptr || meritOf(*op) > meritOf(leader));
    for (int i = 0; leads && i < accessOf(*op).rank - 1; i++)
      leads = isKnownBefore(lengths, accessOf(*op).index[i], first);
    if (leads)
      leader = *op;
  }
  return leader;
}

static Formula elementAddress(MlirValue view) {
  return over(addressFormula(view), elementBytes(typeOf(view)));
}

// How many elements of the leader's row come before a multiple of `period`.
static MlirValue buildHead(Holder *h, Builder *b, int64_t period) {
  Access access = accessOf(h->leader);
  MlirType i32 = intType(b->context, 32);
  MlirValue place =
      buildLaunchValue(b, i32, modulo(elementAddress(access.memory), period));
  for (int i = 0; i < access.rank - 1; i++) {
    MlirValue stride =
        buildLaunchValue(b, i32, strideFormula(access.memory, i));
    MlirValue index = buildResize(b, access.index[i], 32, true);
    place =
        buildBinary(b, OpAddI, place, buildBinary(b, OpMulI, index, stride));
  }
  MlirValue head = buildBinaryInt(
      b, OpAndI, buildBinary(b, OpSubI, buildI32(b, 0), place), period - 1);
  return buildResize(b, head, 64, true);
}

// The first half of the window is for the head, and the second for the tail.
static void buildEdges(Holder *h, Builder *b, int64_t period) {
  MlirType type = tileType((Shape){1, {2 * period}}, typeOf(h->head));
  MlirValue length = h->lengths->all.at[0]->value;
  if (h->rank.ptr)
    length = buildSelect(b, buildCompare(b, CmpEq, h->rank, buildI64(b, 0)),
                         length, buildI64(b, 0));
  MlirValue skip = buildBinaryInt(
      b, OpSubI, buildBinary(b, OpAddI, h->head, h->bodyLength), period);
  MlirValue slots = buildValue(b, OpArange, type, NO_VALUES);
  MlirValue isHead = buildCompare(b, CmpSlt, slots, buildInt(b, type, period));
  MlirValue tail =
      buildBinary(b, OpAddI, slots, buildValue(b, OpSplat, type, VALUES(skip)));
  MlirValue headEnd = buildBinary(b, OpMinSI, h->head, length);
  MlirValue end =
      buildSelect(b, isHead, buildValue(b, OpSplat, type, VALUES(headEnd)),
                  buildValue(b, OpSplat, type, VALUES(length)));
  h->second = ARENA_NEW(h->arena, Window);
  h->second->size = 2 * period;
  h->second->places = buildSelect(b, isHead, slots, tail);
  h->second->inside = buildCompare(b, CmpSlt, h->second->places, end);
}

static int64_t vectorOfRow(MlirOperation op) {
  return WidestAccess / elementBytes(accessOf(op).type);
}

static Window *peel(Holder *h, Builder *b, int64_t size) {
  int64_t vector = vectorOfRow(h->leader);
  int64_t period = vector * SectorBytes / WidestAccess;
  h->head = buildHead(h, b, period);
  MlirValue rest =
      buildBinary(b, OpSubI, h->lengths->all.at[0]->value, h->head);
  // The tail gets a whole vector more, which a shifted load may overlap.
  rest = buildBinaryInt(b, OpSubI, rest, vector);
  h->bodyLength =
      buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpMaxSI, rest, 0), -vector);
  buildEdges(h, b, period);
  Window *body =
      buildWindow(b, h->arena, size, h->offset, h->bodyLength, vector);
  body->start =
      h->offset.ptr ? buildBinary(b, OpAddI, h->head, h->offset) : h->head;
  body->endsWithAxis = false;
  return body;
}

// The same row of another view is aligned where the leader's is, if the two
// views agree in address and strides.
static bool followsLeader(Holder *h, MlirOperation op) {
  if (!h->leader.ptr || !movesRow(h->lengths, op) ||
      vectorOfRow(op) > vectorOfRow(h->leader))
    return false;
  Access leader = accessOf(h->leader), access = accessOf(op);
  if (access.rank != leader.rank)
    return false;
  Formula differences =
      bitXor(elementAddress(leader.memory), elementAddress(access.memory));
  for (int i = 0; i < access.rank - 1; i++) {
    if (!sameValue(access.index[i], leader.index[i]))
      return false;
    differences = bitOr(differences, bitXor(strideFormula(leader.memory, i),
                                            strideFormula(access.memory, i)));
  }
  if (!sameValue(access.memory, leader.memory))
    addGuard(h->lengths->kernel, divisible(differences, vectorOfRow(op)));
  return true;
}

// A vector that every row shares, such as a weight, is misaligned against most
// of them. If its elements are narrower than a word, its loads fetch the two
// aligned pieces that each vector lies in.
static bool loadsShifted(Holder *h, MlirOperation op) {
  MlirValue view = operandOf(op, 0);
  if (!h->leader.ptr || opKind(op) != OpLoad ||
      elementBytes(accessOf(op).type) >= 4 || !movesRow(h->lengths, op) ||
      accessOf(op).rank != 1 || accessOf(op).mask.ptr ||
      vectorOfRow(op) > vectorOfRow(h->leader) ||
      isWrittenWithin(h->arena, view, h->lengths->kernel))
    return false;
  addGuard(h->lengths->kernel, divisible(addressFormula(view), WidestAccess));
  return true;
}

// Goes through a view of the body alone, whose vectors are whole.
static MlirValue accessBody(Holder *h, Builder *b, MlirOperation op,
                            int64_t size, bool isShifted) {
  Access access =
      partOfAccess(b, h->lengths, op, &(Frame){{&(Window){size}}}, &h->parts);
  Values operands = {0};
  VEC_PUSH(h->arena, operands, access.memory);
  for (int i = 0; i < access.rank - 1; i++)
    VEC_PUSH(h->arena, operands, buildResize(b, access.index[i], 64, true));
  appendValues(h->arena, &operands, VALUES(h->head, h->bodyLength));
  access.memory = buildValue(
      b, OpSubview,
      viewType(1, &(int64_t){DYNAMIC_SIZE}, elementType(access.type)),
      operands);
  MlirOperation view = definingOp(access.memory);
  setSegments(view, (int32_t[]){1, access.rank, 1}, 3);
  setIntsAttr(view, "axes", &(int64_t){access.rank - 1}, 1);
  setIntAttr(view, AttrAlignment, WidestAccess);
  if (isShifted)
    setUnitAttr(view, AttrShifted);
  access.rank = 1;
  access.index[0] = h->offset.ptr ? h->offset : buildI64(b, 0);
  access.step[0] = 0;
  MlirOperation part = buildAccessOp(b, &access);
  return opKind(op) == OpStore ? NO_VALUE : resultOf(part);
}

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
  if (h->leader.ptr) {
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
  if (h->chunks)
    result = exchangePartials(h->chunks, b, op, VALUES(result)).at[0];
  else if (h->rank.ptr)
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
  bool follows = followsLeader(h, op);
  MlirValue part = follows || loadsShifted(h, op)
                       ? accessBody(h, b, op, frame.at[0]->size, !follows)
                       : buildPart(b, h->lengths, op, &frame, &h->parts);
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
  if (holding.mayPeel && switchIsOn(first, "peel") && canHoldInTwo(h->lengths))
    h->leader = chooseLeader(h->lengths, first);
  Builder b = builderBefore(h->lengths->ops.at[0]);
  bindLengths(h->lengths);
  if (h->chunks)
    h->rank = startChunks(h->chunks, &b, h->lengths, holding.size);
  else if (holding.isSpread)
    h->rank = spreadPrograms(&b, h->lengths, holding.size);
  if (h->rank.ptr)
    h->offset = buildBinaryInt(&b, OpMulI, h->rank, holding.size);
  b = builderBefore(first);
  FOR_EACH (length, h->lengths->all) {
    Window *window =
        h->leader.ptr ? peel(h, &b, holding.size)
                      : buildWindow(&b, h->arena, holding.size, h->offset,
                                    (*length)->value,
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

void holdTiles(Lengths *lengths, Holding holding) {
  Arena *arena = lengths->arena;
  Holder h = {lengths, arena, .windows = {arena}, .parts = {arena},
              .secondParts = {arena}};
  if (holding.isChunked)
    h.chunks = ARENA_NEW(arena, Chunks);
  openWindows(&h, holding);
  Ops replaced = {0};
  FOR_EACH (op, lengths->ops)
    holdOp(&h, *op, &replaced);
  if (h.chunks)
    finishChunks(h.chunks);
  eraseReplaced(lengths, replaced);
}
