// Fills.c: computing a tile into a buffer.
//
// Mostly that is one nest along the buffer's rows. A matrix that is read
// fastest down its columns is turned in registers, a square of vectors at a
// time. Pairs that become neighbours in a reshape are interleaved there.

#include "Emitter.h"

enum { MostLanes = 16 };

int naturalAxis(Emitter *e, MlirValue tile) {
  MlirOperation op = inlinedOp(e, tile);
  if (!op.ptr)
    return tileOf(e, tile)->buffer.inner;
  if (opKind(op) == OpLoad) {
    Access access = accessOf(op);
    return contiguousAxis(e, &access);
  }
  if (opKind(op) == OpTranspose) {
    int axes[MaxRank];
    traceAxes(op, axes);
    int axis = axes[naturalAxis(e, operandOf(op, 0))];
    return axis < 0 ? innerAxis(valueShape(tile)) : axis;
  }
  for (intptr_t i = 0;
       worksOnElements(op) && i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i))) &&
        tileOf(e, operandOf(op, i))->varies == tileOf(e, tile)->varies)
      return naturalAxis(e, operandOf(op, i));
  return innerAxis(valueShape(tile));
}

Buffer newMatrix(Emitter *e, MlirType element, int inner, int64_t length,
                 int64_t lines) {
  int64_t bytes = elementBytes(element);
  int64_t line = roundUp(length, lanesAlong(e, DYNAMIC_SIZE)) * bytes;
  // Lines that are a large power of two apart would share few sets of a cache.
  line += line % (8 * (int64_t)CacheLineBytes) ? 0 : CacheLineBytes;
  Buffer matrix = {claimBytes(e, line * lines, endOfOp(e)), element, 2, inner};
  matrix.stride[inner] = buildI64(&e->b, bytes);
  matrix.stride[!inner] = buildI64(&e->b, line);
  return matrix;
}

static MlirValue visitFill(const Nest *nest, Scope *scope, const Place *place) {
  writeBuffer(scope, nest->data, place,
              evaluateLanes(scope, nest->sources.at[0], place));
  return NO_VALUE;
}

static void emitRows(Emitter *e, const Buffer *buffer, MlirValue tile,
                     Box box) {
  Nest nest = nestOver(e, tile, box, buffer->inner);
  if (buffer->panelWidth) {
    nest.mostLanes = (int)lowestBit(buffer->panelWidth);
    nest.lanes = (int)minInt(nest.lanes, nest.mostLanes);
  }
  nest.sources = VALUES(tile);
  nest.visit = visitFill;
  nest.data = (void *)buffer;
  emitNest(e, &nest);
}

//===--- Transposing ------------------------------------------------------===//

// Each round swaps the off-diagonal blocks of twice the size of the last's.
static void buildTransposed(Builder *b, MlirValue *vectors, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    int64_t low[MostLanes], high[MostLanes];
    for (int i = 0; i < lanes; i++) {
      low[i] = i & distance ? lanes + i - distance : i;
      high[i] = low[i] + distance;
    }
    for (int i = 0; i < lanes; i++) {
      if (i & distance)
        continue;
      MlirValue x = vectors[i], y = vectors[i + distance];
      vectors[i] = buildPicks(b, x, y, low, lanes);
      vectors[i + distance] = buildPicks(b, x, y, high, lanes);
    }
  }
}

static void buildTurnedSquare(Builder *b, const Buffer *to, const Buffer *from,
                              const Place *corner, int lanes) {
  MlirValue first = bufferAddress(b, from, corner), vectors[MostLanes];
  for (int i = 0; i < lanes; i++)
    vectors[i] = buildRead(
        b, withLanes(storedType(from->element), lanes),
        buildOffset(b, first, buildBinaryInt(b, OpMulI, from->stride[1], i)));
  buildTransposed(b, vectors, lanes);
  first = bufferAddress(b, to, corner);
  for (int i = 0; i < lanes; i++)
    buildWrite(
        b, vectors[i],
        buildOffset(b, first, buildBinaryInt(b, OpMulI, to->stride[0], i)));
}

// A band of columns is computed into a matrix in L1, and turned from there.
static void emitColumns(Emitter *e, const Buffer *buffer, MlirValue tile,
                        Box box, int lanes) {
  int64_t width = buffer->panelWidth
                      ? buffer->panelWidth
                      : CacheLineBytes / elementBytes(buffer->element);
  Buffer band =
      newMatrix(e, buffer->element, 0, valueShape(tile).dim[0], width);
  Builder outer = e->b;
  Loop bands = beginLoop(&outer, box.start[1], box.end[1], width, NO_VALUES);
  e->b = bands.b;
  band = shiftedBuffer(&e->b, shiftedBuffer(&e->b, band, 0, box.start[0]), 1,
                       bands.counter);
  box.start[1] = bands.counter;
  box.end[1] = buildBinary(&e->b, OpMinSI, box.end[1],
                           buildBinaryInt(&e->b, OpAddI, bands.counter, width));
  emitRows(e, &band, tile, box);
  Loop down = beginLoop(&e->b, box.start[0], box.end[0], lanes, NO_VALUES);
  Loop across = beginLoop(&down.b, box.start[1], box.end[1], lanes, NO_VALUES);
  buildTurnedSquare(&across.b, buffer, &band,
                    &(Place){2, -1, {down.counter, across.counter}}, lanes);
  endLoop(&across, NO_VALUES);
  endLoop(&down, NO_VALUES);
  endLoop(&bands, NO_VALUES);
  e->b = outer;
}

void emitFill(Emitter *e, const Buffer *buffer, MlirValue tile, Box box) {
  Shape shape = valueShape(tile);
  int lanes = (int)minInt(lanesAlong(e, DYNAMIC_SIZE),
                          e->cpu->vectorBytes / elementBytes(typeOf(tile)));
  if (buffer->panelWidth)
    lanes = (int)minInt(lanes, lowestBit(buffer->panelWidth));
  // Squares must not reach past the buffer. Panels have rows to spare.
  bool hasRoom = shape.rank == 2 && !dynamicAxisCount(shape) && lanes > 1 &&
                 (buffer->panelWidth ||
                  (isZero(box.start[0]) && shape.dim[0] % lanes == 0 &&
                   shape.dim[1] % lanes == 0));
  if (hasRoom && buffer->inner == 1 && naturalAxis(e, tile) == 0)
    emitColumns(e, buffer, tile, box, lanes);
  else
    emitRows(e, buffer, tile, box);
}

void emitCopy(Emitter *e, const Buffer *to, const Buffer *from, MlirValue like,
              Box box) {
  Buffer *own = &tileOf(e, like)->buffer, kept = *own, target = *to;
  *own = *from;
  emitFill(e, &target, like, box);
  *own = kept;
}

//===--- Reshaping --------------------------------------------------------===//

// The lanes lie along the axis before the buffer's inner one, which is short.
static MlirValue visitInterleaving(const Nest *nest, Scope *scope,
                                   const Place *place) {
  const Buffer *buffer = nest->data;
  MlirValue tile = nest->sources.at[0], parts[4];
  Builder *b = &scope->b;
  int count = (int)valueShape(tile).dim[buffer->inner], lanes = scope->lanes;
  Place at = *place;
  for (int i = 0; i < COUNT_OF(parts); i++) {
    if (i < count)
      at.at[buffer->inner] = nest->shortPlaces[i];
    parts[i] = toStored(b, evaluateLanes(scope, tile, &at));
  }
  int64_t *picks = ARENA_ARRAY(scope->e->arena, int64_t, 4 * lanes);
  for (int i = 0; i < 2 * lanes; i++)
    picks[i] = i;
  MlirValue low = buildPicks(b, parts[0], parts[1], picks, 2 * lanes);
  MlirValue high = buildPicks(b, parts[2], parts[3], picks, 2 * lanes);
  for (int i = 0; i < count * lanes; i++)
    picks[i] = i % count * lanes + i / count;
  buildWrite(b, buildPicks(b, low, high, picks, count * lanes),
             bufferAddress(b, buffer, place));
  return NO_VALUE;
}

void emitRegrouping(Emitter *e, MlirOperation reshape) {
  MlirValue source = operandOf(reshape, 0), result = resultOf(reshape);
  Shape shape = valueShape(source);
  Buffer from =
      layOutBuffer(e, typeOf(source), tileOf(e, source)->length, true);
  Buffer to = layOutBuffer(e, typeOf(result), tileOf(e, result)->length, true);
  from.base = to.base = newBuffer(e, result, lifetimeOf(e, result)).base;
  Box box = liveBox(e, source);
  int lane = innerAxis(shape);
  if (lane == from.inner || !isCloselyStrided(&from, lane)) {
    emitRows(e, &from, source, box);
  } else {
    box.end[from.inner] = buildI64(&e->b, 1);
    Nest nest = nestOver(e, source, box, lane);
    nest.shortAxis = from.inner;
    nest.shortCount = (int)shape.dim[from.inner];
    for (int i = 0; i < nest.shortCount; i++)
      nest.shortPlaces[i] = buildI64(&e->b, i);
    nest.sources = VALUES(source);
    nest.visit = visitInterleaving;
    nest.data = &from;
    emitNest(e, &nest);
  }
  tileOf(e, result)->buffer = to;
}
