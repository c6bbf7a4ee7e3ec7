// AllocateShared.c: give every buffer, and every op's scratch, its offset.
//
// Each is live over a span of the kernel's ops, and two may share bytes if
// their spans do not meet. The largest are placed first, each at the lowest
// offset that is free. --tile-insert-barriers then orders whatever was made to
// share.

#include "tilec/Analysis/Scratch.h"
#include "tilec/Analysis/Spans.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

#include <inttypes.h>
#include <stdlib.h>

// Small scratch areas get bytes of their own: reusing those would save little,
// and cost a barrier.
enum { SmallScratch = 512, AllSmallScratch = 1536 };

typedef struct {
  MlirOperation op;
  int64_t bytes, alignment, offset;
  intptr_t first, last;
  intptr_t place, lastAccess; // Of the op itself, and of a buffer.
} Block;

typedef VEC(Block) Blocks;

// An async MMA keeps running until the wait that takes its accumulator.
static MlirOperation endOfWork(MlirOperation op) {
  while (opKind(op) == OpMma && hasAttr(op, "async") &&
         onlyUser(resultOf(op)).ptr)
    op = onlyUser(resultOf(op));
  return op;
}

// A use in a nested loop lasts until that loop ends.
static intptr_t lastUse(const Map *spans, MlirOperation alloc,
                        MlirValue buffer) {
  intptr_t last = 0;
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = endOfWork(mlirOpOperandGetOwner(use));
    if (opKind(user) == OpSlot)
      last = maxInt(last, lastUse(spans, alloc, resultOf(user)));
    while (!sameOp(parentOf(user), parentOf(alloc)))
      user = parentOf(user);
    last = maxInt(last, spanOf(spans, user).end);
  }
  return last;
}

static intptr_t lastAccess(const Map *spans, MlirValue buffer) {
  intptr_t last = 0;
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    last =
        maxInt(last, opKind(user) == OpSlot ? lastAccess(spans, resultOf(user))
                                            : spanOf(spans, user).end);
  }
  return last;
}

static Blocks findBlocks(Arena *arena, MlirOperation kernel) {
  Map spans = findSpans(arena, kernel);
  Blocks blocks = {0};
  int64_t smallBytes = 0;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    Scratch scratch = scratchOf(*op);
    intptr_t place = spanOf(&spans, *op).start;
    Block block = {*op, scratch.bytes, scratch.alignment, 0, place, place};
    if (opKind(*op) == OpAlloc)
      block.last = maxInt(place, lastUse(&spans, *op, resultOf(*op)));
    else if (!scratch.isExclusive && scratch.bytes <= SmallScratch)
      scratch.isExclusive = (smallBytes += scratch.bytes) <= AllSmallScratch;
    if (scratch.isExclusive) {
      block.first = 0;
      block.last = spanOf(&spans, kernel).end;
    }
    block.place = place;
    block.lastAccess =
        opKind(*op) == OpAlloc ? lastAccess(&spans, resultOf(*op)) : INTPTR_MAX;
    if (block.bytes)
      VEC_PUSH(arena, blocks, block);
  }
  return blocks;
}

static int largestFirst(const void *a, const void *b) {
  const Block *x = a, *y = b;
  if (x->bytes != y->bytes)
    return x->bytes > y->bytes ? -1 : 1;
  return x->offset < y->offset ? -1 : 1;
}

// A split-K cluster meets before it sends its parts, so they can land in the
// buffers that its loop has finished with.
static bool takesOver(const Block *block, const Block *buffer) {
  return opKind(block->op) == OpSplitKReduce &&
         buffer->lastAccess < block->place;
}

static bool liveTogether(const Block *a, const Block *b) {
  return a->first <= b->last && b->first <= a->last && !takesOver(a, b) &&
         !takesOver(b, a);
}

static void placeBlock(Block *block, const Block *placed, intptr_t count) {
  block->offset = 0;
  for (intptr_t i = 0; i < count; i++) {
    const Block *other = &placed[i];
    if (liveTogether(block, other) &&
        other->offset < block->offset + block->bytes &&
        block->offset < other->offset + other->bytes) {
      block->offset = roundUp(other->offset + other->bytes, block->alignment);
      i = -1;
    }
  }
}

// The tile that an op's bytes are for.
static MlirValue heldBy(MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpStore)
    return accessOf(op).value;
  return kind == OpGather || kind == OpSplitKReduce ||
                 hasTrait(kind, TraitReduces)
             ? operandOf(op, 0)
             : resultOf(op);
}

static bool reportOverflow(Pass *pass, Blocks blocks, int64_t total) {
  enum { MaxNamed = 6 };
  Text list = {0};
  for (intptr_t i = 0; i < minInt(blocks.count, MaxNamed); i++) {
    MlirOperation op = blocks.at[i].op;
    MlirValue held = heldBy(op);
    int line = placeOf(mlirOperationGetLocation(op)).line;
    Shape shape = valueShape(held);
    textFormat(&list, "%s line %d takes %" PRId64 " bytes for %s", i ? "," : "",
               line, blocks.at[i].bytes,
               shape.rank ? arenaFormat(pass->arena, "a tile of %s elements",
                                        shapeText(shape).text)
                          : "barriers or scalars");
  }
  return opError(blocks.at[0].op,
                 "the kernel needs %" PRId64 " bytes of shared memory, and %s "
                 "has %" PRId64 ":%s; use smaller tiles",
                 total, pass->target->name, pass->target->limits.sharedBytes,
                 textToArena(&list, pass->arena));
}

bool allocateShared(Pass *pass, MlirOperation kernel) {
  Blocks blocks = findBlocks(pass->arena, kernel);
  // Until they are placed, offsets keep equal sizes in source order.
  for (intptr_t i = 0; i < blocks.count; i++)
    blocks.at[i].offset = i;
  if (blocks.count)
    qsort(blocks.at, blocks.count, sizeof(Block), largestFirst);
  int64_t total = 0;
  FOR_EACH (block, blocks) {
    placeBlock(block, blocks.at, block - blocks.at);
    setIntAttr(block->op, AttrOffset, block->offset);
    total = maxInt(total, block->offset + block->bytes);
  }
  setIntAttr(kernel, AttrShared, total);
  return !blocks.count || total <= pass->target->limits.sharedBytes ||
         reportOverflow(pass, blocks, total);
}
