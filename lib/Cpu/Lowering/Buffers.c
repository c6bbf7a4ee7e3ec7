// Buffers.c: where tiles lie in a thread's workspace, and reading them there.
//
// Space is claimed in the order of the ops, first fit, and is free again after
// the tile's last reader. So a program stays within few cache lines.

#include "Emitter.h"

#include "CpuImage.h"

int64_t lifetimeOf(Emitter *e, MlirValue tile) {
  return maxInt(endOfOp(e),
                endOf(&e->timeline, readersOfTile(&e->timeline, tile).last));
}

// The claims stay in the order of their starts.
static Claim claim(Emitter *e, Claims *claims, int64_t least, int64_t size,
                   int64_t until) {
  intptr_t kept = 0, place = 0;
  FOR_EACH (held, *claims)
    if (held->until >= startOf(&e->timeline, e->op))
      claims->at[kept++] = *held;
  claims->count = kept;
  Claim added = {least, size, until};
  for (; place < kept && claims->at[place].start < added.start + size; place++)
    added.start =
        maxInt(added.start, claims->at[place].start + claims->at[place].size);
  VEC_PUSH(e->arena, *claims, added);
  for (intptr_t i = kept; i > place; i--)
    claims->at[i] = claims->at[i - 1];
  return claims->at[place] = added;
}

static Claim claimFixed(Emitter *e, int64_t least, int64_t bytes,
                        int64_t until) {
  Claim added =
      claim(e, &e->fixed, least, roundUp(bytes, CPU_ALIGNMENT), until);
  e->workspaceBytes = maxInt(e->workspaceBytes, added.start + added.size);
  return added;
}

MlirValue claimBytes(Emitter *e, int64_t bytes, int64_t until) {
  return buildOffsetBy(&e->b, e->workspace,
                       claimFixed(e, 0, bytes, until).start);
}

int64_t claimForEver(Emitter *e, int64_t bytes) {
  return claimFixed(e, e->workspaceBytes, bytes, INT64_MAX).start;
}

// A row holds whole vectors, and whole pairs of them for a register kernel.
static int64_t rowMultiple(const Emitter *e, int64_t length) {
  int64_t lanes = lanesAlong(e, length);
  return length == DYNAMIC_SIZE || length > lanes ? 2 * lanes : lanes;
}

// Room for a strided vector of 64-bit lanes that starts at the last element.
static int64_t slackBytes(const Emitter *e) {
  return (int64_t)2 * ShortAxisLimit * e->cpu->vectorBytes;
}

Claim claimFor(Emitter *e, MlirType type, int64_t until) {
  Shape shape = shapeOf(type);
  if (dynamicAxisCount(shape))
    return claim(e, &e->reserved, 0, 1, until);
  int64_t *row = &shape.dim[innerAxis(shape)];
  *row = roundUp(*row, rowMultiple(e, *row));
  return claimFixed(
      e, 0, elementCount(shape) * elementBytes(type) + slackBytes(e), until);
}

static MlirValue buildProduct(Builder *b, MlirValue x, MlirValue y) {
  int64_t first, second;
  return constantInt(x, &first) && constantInt(y, &second)
             ? buildI64(b, first * second)
             : buildBinary(b, OpMulI, x, y);
}

static MlirValue buildPadded(Emitter *e, MlirValue length, int64_t size) {
  int64_t multiple = rowMultiple(e, size);
  if (size != DYNAMIC_SIZE)
    return buildI64(&e->b, roundUp(size, multiple));
  return buildBinaryInt(&e->b, OpAndI,
                        buildBinaryInt(&e->b, OpAddI, length, multiple - 1),
                        -multiple);
}

Buffer layOutBuffer(Emitter *e, MlirType type, const MlirValue *lengths,
                    bool isDense) {
  Shape shape = shapeOf(type);
  Buffer buffer = {.element = heldType(type),
                   .rank = shape.rank,
                   .inner =
                       isDense ? lastVaryingAxis(shape) : innerAxis(shape)};
  MlirValue stride = buildI64(&e->b, elementBytes(type));
  int inner = buffer.inner;
  buffer.stride[inner] = stride;
  stride =
      buildProduct(&e->b, stride,
                   isDense ? lengths[inner]
                           : buildPadded(e, lengths[inner], shape.dim[inner]));
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (axis == inner)
      continue;
    buffer.stride[axis] = stride;
    stride = buildProduct(&e->b, stride, lengths[axis]);
  }
  return buffer;
}

// The size is found in floats, which cannot overflow, with room for rounding.
static MlirValue emitReserve(Emitter *e, int64_t number, MlirType type,
                             const MlirValue *lengths) {
  Builder *b = &e->b;
  MlirType real = mlirF64TypeGet(b->context), index = intType(b->context, 64);
  Shape shape = shapeOf(type);
  MlirValue bytes = buildFloat(b, real, elementBytes(type));
  for (int axis = 0; axis < shape.rank; axis++) {
    MlirValue length = buildBinaryInt(b, OpMinSI, lengths[axis], INT64_MAX / 2);
    if (axis == innerAxis(shape))
      length = buildPadded(e, length, shape.dim[axis]);
    bytes = buildBinary(b, OpMulF, bytes,
                        buildValue(b, OpSIToFP, real, VALUES(length)));
  }
  bytes = buildBinary(b, OpMinNumF, bytes, buildFloat(b, real, 0x1p62));
  bytes = buildBinaryInt(b, OpAddI,
                         buildNamed(b, "arith.fptosi", index, VALUES(bytes)),
                         slackBytes(e));
  MlirType address = addressType(b->context);
  MlirValue base = buildIndirectCall(
      b, buildCallField(b, address, offsetof(CpuCall, reserve)), address,
      VALUES(cpuCallOf(b), buildI64(b, number), bytes));
  MlirValue bits = buildNamed(b, "llvm.ptrtoint", index, VALUES(base));
  Builder failing = buildWhen(b, buildCompare(b, CmpEq, bits, buildI64(b, 0)));
  emitFailure(&failing);
  return base;
}

Buffer placeInClaim(Emitter *e, Claim claimed, MlirType type,
                    const MlirValue *lengths) {
  Buffer buffer = layOutBuffer(e, type, lengths, false);
  buffer.base = dynamicAxisCount(shapeOf(type))
                    ? emitReserve(e, claimed.start, type, lengths)
                    : buildOffsetBy(&e->b, e->workspace, claimed.start);
  return buffer;
}

Buffer bufferForResult(Emitter *e, MlirValue tile) {
  const Buffer *carried = carriedBuffer(e, tile);
  return carried ? *carried : newBuffer(e, tile, lifetimeOf(e, tile));
}

Buffer shiftedBuffer(Builder *b, Buffer buffer, int axis, MlirValue first) {
  MlirValue bytes = buildBinary(b, OpMulI, first, buffer.stride[axis]);
  buffer.base = buildOffset(b, buffer.base,
                            buildBinary(b, OpSubI, buildI64(b, 0), bytes));
  return buffer;
}

//===--- Reading and writing ----------------------------------------------===//

// In elements; 0 if it is not fixed.
static int64_t stepAlong(const Buffer *buffer, int axis) {
  int64_t bytes;
  return constantInt(buffer->stride[axis], &bytes)
             ? bytes / elementBytes(buffer->element)
             : 0;
}

bool isCloselyStrided(const Buffer *buffer, int axis) {
  return stepAlong(buffer, axis) > 0 &&
         stepAlong(buffer, axis) < ShortAxisLimit;
}

MlirValue bufferAddress(Builder *b, const Buffer *buffer, const Place *place) {
  MlirValue address = buffer->base;
  // The inner axis comes last, so that the rest is invariant in its loop.
  for (int i = 0; i < buffer->rank; i++) {
    int axis = (buffer->inner + 1 + i) % buffer->rank;
    MlirValue at = place->at[axis];
    if (isZero(at))
      continue;
    if (axis == buffer->inner && buffer->panelWidth) {
      MlirValue panel = buildBinaryInt(b, OpDivUI, at, buffer->panelWidth);
      address = buildOffset(
          b, address, buildBinaryInt(b, OpMulI, panel, buffer->panelBytes));
      at = buildBinaryInt(b, OpRemUI, at, buffer->panelWidth);
    }
    address = buildOffset(b, address,
                          buildBinary(b, OpMulI, at, buffer->stride[axis]));
  }
  return address;
}

static MlirValue readScattered(Scope *scope, const Buffer *buffer,
                               MlirValue first, MlirValue offsets) {
  Builder *b = &scope->b;
  MlirType type = withLanes(storedType(buffer->element), scope->lanes);
  if (scope->active.ptr)
    offsets =
        buildSelect(b, scope->active, offsets, buildZero(b, typeOf(offsets)));
  return fromStored(
      b, emitGather(b, buildOffset(b, first, offsets), buildZero(b, type)),
      buffer->element);
}

static MlirValue buildStrided(Scope *scope, MlirValue counts,
                              MlirValue stride) {
  return buildBinary(&scope->b, OpMulI, counts,
                     buildSpread(&scope->b, stride, scope->lanes));
}

static MlirValue buildLaneOffsets(Scope *scope, const Buffer *buffer,
                                  int lane) {
  MlirType type = withLanes(typeOf(buffer->stride[lane]), scope->lanes);
  return buildStrided(scope, buildLaneNumbers(&scope->b, type),
                      buffer->stride[lane]);
}

MlirValue readBuffer(Scope *scope, const Buffer *buffer, const Place *place) {
  Builder *b = &scope->b;
  MlirValue address = bufferAddress(b, buffer, place);
  MlirType element = storedType(buffer->element);
  if (place->lane < 0)
    return fromStored(b, buildRead(b, element, address), buffer->element);
  if (!isCloselyStrided(buffer, place->lane))
    return readScattered(scope, buffer, address,
                         buildLaneOffsets(scope, buffer, place->lane));
  int step = (int)stepAlong(buffer, place->lane);
  MlirValue lanes =
      buildRead(b, withLanes(element, step * scope->lanes), address);
  int64_t *picks = ARENA_ARRAY(scope->e->arena, int64_t, scope->lanes);
  for (int i = 0; i < scope->lanes; i++)
    picks[i] = (int64_t)i * step;
  return fromStored(
      b, step > 1 ? buildPicks(b, lanes, lanes, picks, scope->lanes) : lanes,
      buffer->element);
}

MlirValue pickFromBuffer(Scope *scope, const Buffer *buffer, const Place *place,
                         int axis, MlirValue coordinates) {
  Place first = *place;
  if (lanesOf(typeOf(coordinates)) == 1) {
    first.at[axis] = coordinates;
    first.lane = first.lane == axis ? -1 : first.lane;
    return readBuffer(scope, buffer, &first);
  }
  first.at[axis] = buildI64(&scope->b, 0);
  MlirValue offsets = buildStrided(scope, coordinates, buffer->stride[axis]);
  if (place->lane != axis)
    offsets = buildBinary(&scope->b, OpAddI, offsets,
                          buildLaneOffsets(scope, buffer, place->lane));
  return readScattered(scope, buffer, bufferAddress(&scope->b, buffer, &first),
                       offsets);
}

void writeBuffer(Scope *scope, const Buffer *buffer, const Place *place,
                 MlirValue value) {
  Builder *b = &scope->b;
  assert(place->lane < 0 || place->lane == buffer->inner);
  buildWrite(b, toStored(b, value), bufferAddress(b, buffer, place));
}
