// Staged.c: loads and stores of whole rows, through shared memory.
//
// Shared memory holds the rows end to end, and as far from a line's start as
// they are in global memory. If they adjoin there too, the whole vectors move
// as they are, and only the few elements at each end go singly.

#include "Walk.h"

#include "tilec/Analysis/Memory.h"

#include <inttypes.h>

typedef struct {
  Walk walk;
  bool isLoad;
  int size;                  // Of an element.
  int64_t mostColumns;       // The view has no more.
  MlirValue global, shared;  // The addresses of the first element.
  MlirValue skew;            // The bytes of its line that come before it.
  MlirValue columns, stride; // These are i32, and count elements.
  MlirValue count;
} Span;

static Span findSpan(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Span span = {startWalk(l, op), opKind(op) == OpLoad};
  const Access *access = &span.walk.access;
  int down = access->rank - 2;
  Values view = lowered(l, access->memory);
  span.size = elementBytes(access->type);
  span.mostColumns = getIntAttr(op, AttrStaged, 0);
  span.columns =
      buildResize(b, *viewField(view, down + 1, FieldCount), 32, true);
  span.stride = buildResize(b, *viewField(view, down, FieldStride), 32, true);

  Location first = locate(l, access, &span.walk.layout, buildI32(b, 0), 0);
  MlirValue rows = buildBinary(
      b, OpSubI, buildResize(b, *viewField(view, down, FieldCount), 32, true),
      buildResize(b, loweredScalar(l, access->index[down]), 32, true));
  rows = buildBinaryInt(b, OpMinSI, rows, shapeOf(access->type).dim[0]);
  span.count =
      buildSelect(b, first.isValid, buildBinary(b, OpMulI, rows, span.columns),
                  buildI32(b, 0));
  span.global = first.address;
  span.skew = buildBinaryInt(b, OpAndI, buildResize(b, span.global, 32, false),
                             StagedSkewBytes - 1);
  span.shared = buildBinary(b, OpAddI, scratchAddress(l, op), span.skew);
  return span;
}

// Copies `bytes` between the two memories, through registers.
static void move(Lowering *l, const Span *span, MlirValue shared,
                 Location global, int bytes) {
  Walk walk = span->walk;
  walk.bytes = bytes;
  if (span->isLoad)
    buildSharedStore(
        &l->b, shared, global.offset,
        loadWords(l, &walk, global, zeros(l, walk.access.type, 1)));
  else
    storeWords(l, &walk, global,
               buildSharedLoad(&l->b, l->arena, shared, global.offset, bytes));
}

// Moves the element that is `place` bytes into the span.
static void moveElement(Lowering *l, const Span *span, MlirValue place,
                        MlirValue distance) {
  Builder *b = &l->b;
  move(l, span, buildBinary(b, OpAddI, span->shared, place),
       (Location){buildBinary(b, OpAddI, span->global, distance)}, span->size);
}

// Moves the vectors that lie between two places, in bytes from the line's
// start.
static void moveVectors(Lowering *l, const Span *span, MlirValue start,
                        MlirValue end) {
  Builder *b = &l->b;
  MlirValue own =
      buildBinary(b, OpSubI, buildBinaryInt(b, OpMulI, l->thread, WidestAccess),
                  span->skew);
  MlirValue shared = buildBinary(b, OpAddI, span->shared, own);
  MlirValue global =
      buildBinary(b, OpAddI, span->global, buildResize(b, own, 64, true));
  MlirValue room = buildBinary(b, OpSubI, end, own);
  int64_t most =
      shapeOf(span->walk.access.type).dim[0] * span->mostColumns * span->size +
      StagedSkewBytes;
  for (int64_t place = 0; place < most;
       place += l->warps * WarpSize * WidestAccess) {
    MlirValue isWhole = buildCompare(b, CmpSgt, room, buildI32(b, place));
    if (!place)
      isWhole = buildBoth(b, isWhole, buildCompare(b, CmpSge, own, start));
    if (span->isLoad) {
      buildPtx(b,
               arenaFormat(l->arena,
                           "@$0 cp.async.cg.shared.global [$1+%" PRId64
                           "], [$2+%" PRId64 "], 16;",
                           place, place),
               VALUES(isWhole, shared, global));
      continue;
    }
    Builder outer = beginWhen(l, isWhole);
    move(l, span, shared, (Location){global, place}, WidestAccess);
    endWhen(l, outer);
  }
}

static void moveAdjoining(Lowering *l, const Span *span) {
  Builder *b = &l->b;
  MlirValue bytes = buildBinaryInt(b, OpMulI, span->count, span->size);
  MlirValue start = buildBinary(
      b, OpMinSI, bytes,
      buildBinaryInt(b, OpAndI,
                     buildBinary(b, OpSubI, buildI32(b, 0), span->skew),
                     WidestAccess - 1));
  MlirValue whole = buildBinaryInt(
      b, OpAndI, buildBinary(b, OpSubI, bytes, start), -WidestAccess);
  moveVectors(l, span, start, buildBinary(b, OpAddI, start, whole));

  MlirValue place = buildBinaryInt(b, OpMulI, l->thread, span->size);
  Builder outer = beginWhen(
      l, buildCompare(b, CmpSlt, place, buildBinary(b, OpSubI, bytes, whole)));
  place = buildSelect(b, buildCompare(b, CmpSlt, place, start), place,
                      buildBinary(b, OpAddI, place, whole));
  moveElement(l, span, place, buildResize(b, place, 64, false));
  endWhen(l, outer);
}

// Threads share out the elements between two. Returns the number of one.
static MlirValue beginElementLoop(Lowering *l, MlirValue start, MlirValue end) {
  Builder *b = &l->b;
  MlirOperation loop =
      buildFor(b, buildBinary(b, OpAddI, start, l->thread), end,
               buildI32(b, l->warps * WarpSize), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  b->before = buildEffect(b, OpYield, NO_VALUES);
  return mlirBlockGetArgument(b->block, 0);
}

static void moveApart(Lowering *l, const Span *span) {
  Builder *b = &l->b;
  Builder outer = *b;
  MlirValue i = beginElementLoop(l, buildI32(b, 0), span->count);
  MlirValue gaps = buildBinary(
      b, OpMulI,
      buildResize(b, buildBinary(b, OpDivUI, i, span->columns), 64, false),
      buildResize(b, buildBinary(b, OpSubI, span->stride, span->columns), 64,
                  true));
  MlirValue distance =
      buildBinary(b, OpAddI, gaps, buildResize(b, i, 64, false));
  moveElement(l, span, buildBinaryInt(b, OpMulI, i, span->size),
              buildBinaryInt(b, OpMulI, distance, span->size));
  *b = outer;
}

static void moveSpan(Lowering *l, const Span *span) {
  MlirOperation test =
      buildIf(&l->b, buildCompare(&l->b, CmpEq, span->stride, span->columns),
              NULL, 0, true);
  Builder outer = l->b;
  for (int i = 0; i < 2; i++) {
    l->b = builderAtEnd(blockOf(test, i), outer.location);
    l->b.before = buildEffect(&l->b, OpYield, NO_VALUES);
    (i ? moveApart : moveAdjoining)(l, span);
  }
  l->b = outer;
}

// With zeros in the rows past the view's end, only columns need a test.
static void clearMissingRows(Lowering *l, const Span *span) {
  Builder *b = &l->b, outer = *b;
  MlirType type = span->walk.access.type;
  MlirValue i = beginElementLoop(
      l, span->count,
      buildBinaryInt(b, OpMulI, span->columns, shapeOf(type).dim[0]));
  buildSharedStore(b,
                   buildBinary(b, OpAddI, span->shared,
                               buildBinaryInt(b, OpMulI, i, span->size)),
                   0, packWords(b, l->arena, zeros(l, type, 1)));
  *b = outer;
}

// Where a register's element is in shared memory. The address is null if it is
// sure to be outside the view.
static Location locateInSpan(Lowering *l, const Span *span, int reg) {
  Builder *b = &l->b;
  const Layout *layout = &span->walk.layout;
  uint32_t element = registerElement(layout, reg);
  int64_t column = coordinate(layout->shape, element, 1);
  if (column >= span->mostColumns)
    return (Location){0};
  MlirValue row =
      buildBinaryInt(b, OpAddI, threadCoordinate(l, layout, l->thread, 0),
                     coordinate(layout->shape, element, 0));
  MlirValue place =
      buildBinary(b, OpAddI, buildBinary(b, OpMulI, row, span->columns),
                  threadCoordinate(l, layout, l->thread, 1));
  return (Location){buildBinary(b, OpAddI, span->shared,
                                buildBinaryInt(b, OpMulI, place, span->size)),
                    column * span->size,
                    buildIsBelow(l, layout, l->thread, reg, 1, span->columns,
                                 sizeRange(l, span->walk.access.memory,
                                           span->walk.access.rank - 1))};
}

void lowerStagedLoad(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Span span = findSpan(l, op);
  moveSpan(l, &span);
  clearMissingRows(l, &span);
  buildPtx(b, "cp.async.wait_all;", NO_VALUES);
  buildBarrier(l);
  const Access *access = &span.walk.access;
  // A narrow element travels in the low bits of a word.
  MlirType carrier = span.size > 4 ? l->i64 : l->i32;
  Values result = zeros(l, access->type, registerCount(&span.walk.layout));
  for (int reg = 0; reg < result.count; reg++) {
    Location at = locateInSpan(l, &span, reg);
    if (!at.address.ptr)
      continue;
    Asm load = {l->arena};
    const char *word = at.isValid.ptr
                           ? asmUpdates(&load, VALUES(buildZero(b, carrier)))
                           : asmOutputs(&load, carrier, 1);
    const char *address = asmInput(&load, at.address);
    Values words = buildAsm(b, &load, "%sld.shared.u%d %s, [%s+%" PRId64 "];",
                            asmGuard(&load, at.isValid), 8 * span.size, word,
                            address, at.offset);
    result.at[reg] = fitBits(b, words.at[0], registerType(access->type));
  }
  setLowered(l, resultOf(op), result);
}

void lowerStagedStore(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Span span = findSpan(l, op);
  Values registers = lowered(l, span.walk.access.value);
  MlirValue isWriter = isFirstReplica(l, &span.walk.layout, l->thread);
  MlirType bits = intType(b->context, 8 * maxInt(span.size, 2));
  for (int reg = 0; reg < registers.count; reg++) {
    Location at = locateInSpan(l, &span, reg);
    if (!at.address.ptr)
      continue;
    Asm store = {l->arena};
    const char *address = asmInput(&store, at.address);
    const char *word = asmInput(&store, fitBits(b, registers.at[reg], bits));
    buildAsm(b, &store, "%sst.shared.u%d [%s+%" PRId64 "], %s;",
             asmGuard(&store, buildBoth(b, at.isValid, isWriter)),
             8 * span.size, address, at.offset, word);
  }
  buildBarrier(l);
  moveSpan(l, &span);
}
