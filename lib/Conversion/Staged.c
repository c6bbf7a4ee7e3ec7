// Staged.c: loads and stores of whole rows, through shared memory.
//
// Shared memory holds the rows end to end, and as far from a line's start as
// they are in global memory. If they adjoin there too, the whole vectors move
// as they are, and only the few elements at each end go singly.

#include "Walk.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

typedef struct {
  Walk walk;
  bool isLoad;
  int size;            // Of an element.
  int64_t mostColumns; // Of the tile, that are used.
  int64_t mostBytes;
  MlirValue global, shared;  // The addresses of the first element.
  MlirValue skew;            // The bytes of its line that come before it.
  MlirValue columns, stride; // These are i32, and count elements.
  MlirValue count;           // Of the elements that are in the view.
  MlirValue rows;            // With those past its end. Null for a vector.
  MlirValue reciprocal;      // Of the columns, in units of 2^-32, rounded down.
} Span;

// The rows are a block of a parameter, a subview of one, or a whole vector.
// Returns where they start, and sets `origin` to an access that names that.
static Location locateOrigin(Lowering *l, const Walk *walk, Access *origin) {
  *origin = walk->access;
  origin->mask = NO_VALUE;
  MlirOperation view = definingOp(origin->memory);
  if (origin->rank == 1)
    return (Location){lowered(l, origin->memory).at[0]};
  if (view.ptr) {
    origin->memory = operandOf(view, 0);
    origin->rank = valueShape(origin->memory).rank;
    for (int i = 0; i < origin->rank; i++) {
      origin->index[i] = operandOf(view, 1 + i);
      origin->step[i] = -1;
    }
  }
  return locate(l, origin, &walk->layout, buildI32(&l->b, 0), 0);
}

static MlirValue asWord(Lowering *l, MlirValue value) {
  return buildResize(&l->b, value, 32, true);
}

static Span findSpan(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Span span = {startWalk(l, op), opKind(op) == OpLoad};
  Access origin;
  Location first = locateOrigin(l, &span.walk, &origin);
  Values view = lowered(l, origin.memory);
  int down = origin.rank - 2;
  span.size = elementBytes(origin.type);
  span.mostColumns = getIntAttr(op, AttrStaged, 0);
  span.mostBytes = scratchOf(op).bytes;
  span.count = span.stride = span.columns =
      asWord(l, *viewField(view, down + 1, FieldCount));
  if (down >= 0) {
    MlirOperation part = definingOp(span.walk.access.memory);
    span.rows =
        part.ptr ? asWord(l, loweredScalar(l, operandOf(part, 1 + origin.rank)))
                 : buildI32(b, shapeOf(origin.type).dim[0]);
    MlirValue left =
        buildBinary(b, OpSubI, asWord(l, *viewField(view, down, FieldCount)),
                    asWord(l, loweredScalar(l, origin.index[down])));
    span.stride = asWord(l, *viewField(view, down, FieldStride));
    span.reciprocal =
        hostValue(l, l->i32,
                  over(launchNumber(op, UINT32_MAX),
                       larger(sizeFormula(origin.memory, down + 1), 1)));
    span.count = buildBinary(
        b, OpMulI, buildBinary(b, OpMinSI, left, span.rows), span.columns);
    if (first.isValid.ptr)
      span.count = buildSelect(b, first.isValid, span.count, buildI32(b, 0));
  }
  span.global = first.address;
  span.skew =
      buildBinaryInt(b, OpAndI, asWord(l, span.global), StagedSkewBytes - 1);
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
  for (int64_t place = 0; place < span->mostBytes;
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
  move(l, span, buildBinary(b, OpAddI, span->shared, place),
       (Location){buildBinary(b, OpAddI, span->global,
                              buildResize(b, place, 64, false))},
       span->size);
  endWhen(l, outer);
}

// Threads share out the numbers between two, `batch` each at a time. Returns a
// thread's first.
static MlirValue beginElementLoop(Lowering *l, MlirValue start, MlirValue end,
                                  int batch) {
  Builder *b = &l->b;
  MlirOperation loop =
      buildFor(b, buildBinary(b, OpAddI, start, l->thread), end,
               buildI32(b, batch * l->warps * WarpSize), NO_VALUES);
  keepRolled(loop);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  b->before = buildEffect(b, OpYield, NO_VALUES);
  return mlirBlockGetArgument(b->block, 0);
}

// Where the span's element `first + ahead` is, in rows with gaps. For so few
// elements, multiplying by the reciprocal of a row's length divides exactly.
static Location locateApart(Lowering *l, const Span *span, MlirValue first,
                            int64_t ahead) {
  Builder *b = &l->b;
  // Twice a gap still fits a word.
  int unit = minInt(span->size, 2);
  MlirValue gap = buildBinaryInt(
      b, OpMulI, buildBinary(b, OpSubI, span->stride, span->columns), unit);
  MlirValue dense = buildBinary(
      b, OpAddI, span->global,
      buildResize(b, buildBinaryInt(b, OpMulI, first, span->size), 64, false));
  // LLVM would make 64-bit arithmetic of these.
  MlirValue address = buildPurePtx(
      b, l->i64,
      VALUES(buildBinaryInt(b, OpAddI, first, ahead + 1), span->reciprocal, gap,
             dense),
      "{ .reg .b32 row; mul.hi.u32 row, $1, $2; mul.lo.u32 row, row, %d; "
      "mad.wide.s32 $0, row, $3, $4; }",
      span->size / unit);
  MlirValue left = buildBinary(b, OpSubI, span->count, first);
  return (Location){address, ahead * span->size,
                    ahead ? buildCompare(b, CmpSgt, left, buildI32(b, ahead))
                          : NO_VALUE};
}

// Too few narrow loads fit in flight to cover the latency of memory.
static void prefetchApart(Lowering *l, const Span *span) {
  enum { SectorBytes = 32 };
  Builder *b = &l->b, outer = *b;
  int each = SectorBytes / span->size;
  MlirValue sector = beginElementLoop(
      l, buildI32(b, 0), buildBinaryInt(b, OpDivUI, span->count, each), 1);
  Location at =
      locateApart(l, span, buildBinaryInt(b, OpMulI, sector, each), 0);
  buildPtx(b, "prefetch.global.L2 [$0];", VALUES(at.address));
  *b = outer;
}

static void moveApart(Lowering *l, const Span *span) {
  enum { LoadBatch = 6, StoreBatch = 3 };
  Builder *b = &l->b, outer = *b;
  int batch = span->isLoad ? LoadBatch : StoreBatch;
  if (span->isLoad)
    prefetchApart(l, span);
  MlirValue first = beginElementLoop(l, buildI32(b, 0), span->count, batch);
  MlirValue shared = buildBinary(b, OpAddI, span->shared,
                                 buildBinaryInt(b, OpMulI, first, span->size));
  Walk walk = span->walk;
  walk.bytes = span->size;
  Location at[LoadBatch];
  Values words[LoadBatch];
  for (int i = 0; i < batch; i++) {
    at[i] = locateApart(l, span, first, i * l->warps * WarpSize);
    if (span->isLoad)
      words[i] = loadWords(l, &walk, at[i], zeros(l, walk.access.type, 1));
  }
  for (int i = 0; i < batch; i++) {
    Builder body = beginWhen(l, at[i].isValid);
    at[i].isValid = NO_VALUE;
    if (span->isLoad)
      buildSharedStore(b, shared, at[i].offset, words[i]);
    else
      move(l, span, shared, at[i], span->size);
    endWhen(l, body);
  }
  *b = outer;
}

static void moveSpan(Lowering *l, const Span *span) {
  if (!span->rows.ptr) {
    moveAdjoining(l, span);
    return;
  }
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
      l, span->count, buildBinary(b, OpMulI, span->columns, span->rows), 1);
  buildSharedStore(b,
                   buildBinary(b, OpAddI, span->shared,
                               buildBinaryInt(b, OpMulI, i, span->size)),
                   0, packWords(b, l->arena, zeros(l, type, 1)));
  *b = outer;
}

// Where a register's element is in shared memory: at `address`, plus `times`
// steps.
typedef struct {
  MlirValue address; // Null if the register is not used.
  MlirValue step;    // Null for the size of an element.
  int64_t times;
  MlirValue isValid;
} Slot;

// Where the indices are tiles, each thread has the same evenly spaced elements
// of each of its rows, and the mask keeps them within those.
static Slot findSlot(Lowering *l, const Span *span, int reg) {
  Builder *b = &l->b;
  const Access *access = &span->walk.access;
  const Layout *layout = &span->walk.layout;
  uint32_t element = registerElement(layout, reg);
  Slot slot = {.times = coordinate(layout->shape, element, 1)};
  if (slot.times >= span->mostColumns)
    return slot;
  MlirValue row, column;
  if (isTile(typeOf(access->index[0]))) {
    Values columns = lowered(l, access->index[access->rank - 1]);
    row = span->rows.ptr ? asWord(l, lowered(l, access->index[0]).at[reg])
                         : buildI32(b, 0);
    column = asWord(l, columns.at[0]);
    slot.step = buildBinaryInt(
        b, OpMulI, buildBinary(b, OpSubI, asWord(l, columns.at[1]), column),
        span->size);
    slot.isValid =
        access->mask.ptr ? lowered(l, access->mask).at[reg] : NO_VALUE;
  } else {
    row = buildBinaryInt(b, OpAddI, threadCoordinate(l, layout, l->thread, 0),
                         coordinate(layout->shape, element, 0));
    column = threadCoordinate(l, layout, l->thread, 1);
    slot.isValid = buildIsBelow(l, layout, l->thread, reg, 1, span->columns,
                                sizeRange(l, access->memory, access->rank - 1));
  }
  MlirValue place = buildBinary(
      b, OpAddI, buildBinary(b, OpMulI, row, span->columns), column);
  slot.address = buildBinary(b, OpAddI, span->shared,
                             buildBinaryInt(b, OpMulI, place, span->size));
  return slot;
}

// Returns the text that names a slot, and sets `before` to what must precede
// it. Within the statement, the address cannot be hoisted to take a register.
static const char *nameSlot(Asm *statement, const Span *span, Slot slot,
                            const char **before) {
  const char *address = asmInput(statement, slot.address);
  *before = "";
  if (!slot.step.ptr)
    return arenaFormat(statement->arena, "[%s+%" PRId64 "]", address,
                       slot.times * span->size);
  *before =
      arenaFormat(statement->arena,
                  ".reg .b32 slot; mad.lo.s32 slot, %s, %" PRId64 ", %s; ",
                  asmInput(statement, slot.step), slot.times, address);
  return "[slot]";
}

// The vectors that later loads share arrive along with the first rows.
static void fetchSpans(Lowering *l, MlirOperation op, const Span *span) {
  moveSpan(l, span);
  if (span->rows.ptr)
    clearMissingRows(l, span);
  for (MlirOperation later = nextOp(op); later.ptr; later = nextOp(later))
    if (sameOp(stagedWith(later), op)) {
      Span vector = findSpan(l, later);
      moveSpan(l, &vector);
    }
  buildPtx(&l->b, "cp.async.wait_all;", NO_VALUES);
  buildBarrier(l);
}

void lowerStagedLoad(Lowering *l, MlirOperation op) {
  Builder *b = &l->b;
  Span span = findSpan(l, op);
  if (!stagedWith(op).ptr)
    fetchSpans(l, op, &span);
  MlirType type = span.walk.access.type;
  // A narrow element travels in the low bits of a word.
  MlirType carrier = span.size > 4 ? l->i64 : l->i32;
  Values result = zeros(l, type, registerCount(&span.walk.layout));
  for (int reg = 0; reg < result.count; reg++) {
    Slot slot = findSlot(l, &span, reg);
    if (!slot.address.ptr)
      continue;
    Asm load = {l->arena};
    const char *word = asmUpdates(&load, VALUES(buildZero(b, carrier))),
               *before;
    const char *place = nameSlot(&load, &span, slot, &before);
    Values words =
        buildAsm(b, &load, "{ %s%sld.shared.u%d %s, %s; }", before,
                 asmGuard(&load, slot.isValid), 8 * span.size, word, place);
    result.at[reg] = fitBits(b, words.at[0], registerType(type));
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
    Slot slot = findSlot(l, &span, reg);
    if (!slot.address.ptr)
      continue;
    Asm store = {l->arena};
    const char *word = asmInput(&store, fitBits(b, registers.at[reg], bits)),
               *before;
    const char *place = nameSlot(&store, &span, slot, &before);
    buildAsm(b, &store, "{ %s%sst.shared.u%d %s, %s; }", before,
             asmGuard(&store, buildBoth(b, slot.isValid, isWriter)),
             8 * span.size, place, word);
  }
  buildBarrier(l);
  moveSpan(l, &span);
}
