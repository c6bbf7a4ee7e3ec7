// Partials.c: combine the partial results of a program's chunks, which are in
// different blocks, through global memory.
//
// They form a tree of fixed shape, so the order of a sum is always the same.
// Level 0 has an entry for each chunk, and each further level has one for each
// group of entries below it. The last chunk under an entry publishes it. At
// each level, a block reads from its own group:
//
//   for a total that all blocks need     every entry
//   for one that is only stored          every entry, if it is the group's last
//   for a scan                           the entries before its own
//
// Each 64-bit word of an entry has 32 bits of a value and a flag, and is 0
// until it is published. So relaxed atomics are enough, with no fence.

#include "Chunks.h"
#include "Parts.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/Support/Bits.h"

// A block reads a whole group at once. Where every block does, while it holds
// its chunk, a smaller one costs less.
enum { GroupWords = 2048, LargestGroup = 256, SmallestGroup = 4 };
enum { SharedGroupWords = 512, LargestSharedGroup = 128 };
enum { PayloadBits = 32 };
#define PUBLISHED ((int64_t)1 << PayloadBits)

typedef struct {
  Chunks *chunks;
  Arena *arena;
  MlirOperation op;
  int axis;
  Shape shape;    // Of a group's values, whose entries lie along the axis.
  int64_t group;  // The entries in one.
  int64_t words;  // Of an entry.
  MlirValue tree; // A pointer to all programs' entries.
} Exchange;

// What the loop over levels carries.
typedef struct {
  MlirValue shift;   // From a chunk's number to its entry's.
  MlirValue start;   // The number of the level's first entry, an i64.
  MlirValue missing; // A chunk whose entry did not come, or -1.
  Values total;      // Of the block's entry, as far as the block knows it.
  Values prefix;     // A scan's, over the earlier chunks under that entry.
} Level;

static int wordsOfElement(MlirValue value) {
  return ceilDiv(elementBits(typeOf(value)), PayloadBits);
}

static Shape partialShape(const Lengths *lengths, MlirOperation op) {
  return opKind(op) == OpTopK
             ? valueShape(resultOf(op))
             : dropAxis(longTile(lengths, operandOf(op, 0))->shape,
                        getIntAttr(op, "axis", 0));
}

int64_t partialWords(const Lengths *lengths, MlirOperation op) {
  int64_t words = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    words += wordsOfElement(mlirOperationGetResult(op, i));
  words *= 1 + sameOp(op, lengths->online.sum);
  return words * elementCount(partialShape(lengths, op));
}

//===--- Entries ----------------------------------------------------------===//

// An atomic on the first word of each element, of one entry or of a group.
static Access accessEntries(const Exchange *e, Builder *b, const Level *level,
                            MlirValue entry, bool isGroup) {
  Shape shape = isGroup ? e->shape : dropAxis(e->shape, e->axis);
  MlirValue first =
      buildBinary(b, OpAddI, level->start, buildResize(b, entry, 64, false));
  MlirValue index =
      buildSplat(b, buildBinaryInt(b, OpMulI, first, e->words), shape);
  int64_t stride = 1;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    bool isEntries = isGroup && axis == e->axis;
    index = buildBinary(b, OpAddI, index,
                        buildBinaryInt(b, OpMulI,
                                       buildPlacesAlong(b, shape, axis, 64),
                                       isEntries ? e->words : stride));
    stride *= isEntries ? 1 : shape.dim[axis];
  }
  return (Access){e->tree,
                  1,
                  .index = {index},
                  .step = {-1},
                  .type = typeOf(index),
                  .order = "relaxed",
                  .scope = "gpu"};
}

// Runs the atomic, and moves it on to each element's next word.
static MlirValue accessWord(const Exchange *e, Builder *b, Access *access) {
  MlirValue word = resultOf(buildAccessOp(b, access));
  access->index[0] = buildBinaryInt(b, OpAddI, access->index[0],
                                    elementCount(e->shape) / e->group);
  return word;
}

static MlirType bitsType(Shape shape, MlirValue like) {
  return tileType(
      shape, intType(mlirValueGetContext(like), elementBits(typeOf(like))));
}

static void publish(const Exchange *e, Builder *b, const Level *level,
                    MlirValue entry) {
  Access access = accessEntries(e, b, level, entry, false);
  // Unlike an exchange, it sends no reply.
  access.update = "maxui";
  FOR_EACH (value, level->total) {
    MlirValue bits = buildValue(
        b, OpBitcast, bitsType(valueShape(*value), *value), VALUES(*value));
    bits = buildResize(b, bits, 64, false);
    for (int i = 0; i < wordsOfElement(*value); i++) {
      MlirValue payload = buildBinaryInt(
          b, OpAndI, buildBinaryInt(b, OpShrUI, bits, i * PayloadBits),
          PUBLISHED - 1);
      access.value = buildBinaryInt(b, OpOrI, payload, PUBLISHED);
      accessWord(e, b, &access);
    }
  }
}

// Reads again those of a group's words that are still 0. Returns which of their
// elements have been published.
static MlirValue readGroup(const Exchange *e, Builder *b, const Level *level,
                           MlirValue first, Values words) {
  Access access = accessEntries(e, b, level, first, true);
  access.update = "load";
  MlirValue isThere = NO_VALUE, zero = buildZero(b, access.type);
  FOR_EACH (word, words) {
    access.mask = buildCompare(b, CmpEq, *word, zero);
    access.value = *word;
    *word = accessWord(e, b, &access);
    isThere = buildBoth(b, isThere, buildCompare(b, CmpNe, *word, zero));
  }
  return isThere;
}

// A tile for each of the op's values.
static Values unpackGroup(const Exchange *e, Builder *b, const Level *level,
                          const MlirValue *word) {
  Values entries = {0};
  FOR_EACH (value, level->total) {
    MlirValue bits = buildZero(b, typeOf(*word));
    for (int i = 0; i < wordsOfElement(*value); i++) {
      MlirValue payload = buildBinaryInt(b, OpAndI, *word++, PUBLISHED - 1);
      bits = buildBinary(
          b, OpOrI, buildBinaryInt(b, OpShlI, payload, i * PayloadBits), bits);
    }
    bits = buildResize(b, bits, elementBits(typeOf(*value)), false);
    VEC_PUSH(e->arena, entries,
             buildValue(b, OpBitcast,
                        tileType(e->shape, elementType(typeOf(*value))),
                        VALUES(bits)));
  }
  return entries;
}

static Values joined(Arena *arena, Values first, Values second) {
  Values both = {0};
  appendValues(arena, &both, first);
  appendValues(arena, &both, second);
  return both;
}

static MlirValue buildLeast(Builder *b, MlirValue tile) {
  while (valueShape(tile).rank)
    tile = buildReduction(b, OpMinUI, tile, valueShape(tile).rank - 1);
  return tile;
}

// Polls until the wanted entries are there, or patience ends. `absent` gets the
// place of one that is not, or else a number past the group.
static Values awaitGroup(const Exchange *e, Builder *b, const Level *level,
                         MlirValue first, MlirValue wanted, MlirValue *absent) {
  MlirValue patience = e->chunks->patience;
  // Each block picks the one nearest its own place, so few pick the same.
  MlirValue own = buildBinaryInt(b, OpAndI, e->chunks->own, e->group - 1);
  MlirType type = tileType(e->shape, intType(b->context, 64));
  MlirValue unread =
      buildSelect(b, wanted, buildZero(b, type), buildInt(b, type, PUBLISHED));
  Values words =
      allocValues(e->arena, e->words * e->group / elementCount(e->shape));
  FOR_EACH (word, words)
    *word = unread;
  // The loop passes on the polls that are left, the distance, and the words.
  MlirOperation loop =
      buildWhile(b, joined(e->arena, VALUES(patience, own), words), NO_VALUES);

  Builder poll = builderAtEnd(blockOf(loop, 0), b->location);
  words = sliceValues(argumentsOf(e->arena, poll.block), 2, words.count);
  MlirValue isThere = readGroup(e, &poll, level, first, words);
  MlirValue distance =
      buildBinary(&poll, OpXorI, buildPlacesAlong(&poll, e->shape, e->axis, 32),
                  buildSplat(&poll, own, e->shape));
  distance =
      buildLeast(&poll, buildSelect(&poll, isThere,
                                    buildInt(&poll, typeOf(distance), e->group),
                                    distance));
  MlirValue left = mlirBlockGetArgument(poll.block, 0);
  MlirValue repeats = buildBoth(
      &poll, buildCompare(&poll, CmpSlt, distance, buildI32(&poll, e->group)),
      buildCompare(&poll, CmpSgt, left, buildI32(&poll, 0)));
  left = buildBinaryInt(&poll, OpSubI, left, 1);
  buildEffect(&poll, OpCondition,
              joined(e->arena, VALUES(repeats, left, distance), words));
  poll = builderAtEnd(blockOf(loop, 1), b->location);
  buildEffect(&poll, OpYield, argumentsOf(e->arena, poll.block));

  Values results = resultsOf(e->arena, loop);
  *absent = buildBinary(b, OpXorI, results.at[1], own);
  return unpackGroup(e, b, level, results.at + 2);
}

static MlirValue buildBestOfGroup(const Exchange *e, Builder *b,
                                  MlirValue entries) {
  Shape runs = dropAxis(e->shape, e->axis);
  int64_t k = runs.dim[e->axis];
  runs.dim[e->axis] *= e->group;
  return buildBestOfRuns(b, buildShaped(b, OpReshape, entries, runs), e->axis,
                         k);
}

// Combines the first `count` entries of a group, in order.
static Values combineGroup(const Exchange *e, Builder *b, Values entries,
                           MlirValue wanted, MlirValue count) {
  assert(entries.count > 0);
  if (sameOp(e->op, e->chunks->lengths->online.sum))
    return combineOnline(b, e->arena, entries, wanted, e->axis);
  bool isTopK = opKind(e->op) == OpTopK;
  OpKind combiner = isTopK ? OpMaxSI : combinerOf(e->op);
  if (combiner) {
    entries.at[0] =
        buildSelect(b, wanted, entries.at[0],
                    buildIdentity(b, combiner, typeOf(entries.at[0])));
    entries.at[0] = isTopK
                        ? buildBestOfGroup(e, b, entries.at[0])
                        : buildReduction(b, combiner, entries.at[0], e->axis);
    return entries;
  }
  if (opKind(e->op) == OpFold)
    return buildCombinerLike(b, e->arena, e->op, entries, wanted);
  entries = buildCombinerLike(b, e->arena, e->op, entries, NO_VALUE);
  removeAttr(definingOp(entries.at[0]), "reverse");
  FOR_EACH (entry, entries)
    *entry =
        buildSlice(b, *entry, e->axis, buildBinaryInt(b, OpSubI, count, 1));
  return entries;
}

//===--- The tree ---------------------------------------------------------===//

static Values carriedBy(Arena *arena, const Level *level) {
  return joined(arena, VALUES(level->shift, level->start, level->missing),
                joined(arena, level->total, level->prefix));
}

static Level levelFrom(Values carried, intptr_t count) {
  assert(count > 0 && carried.count >= 3 + count);
  return (Level){carried.at[0], carried.at[1], carried.at[2],
                 sliceValues(carried, 3, count),
                 sliceValues(carried, 3 + count, carried.count - 3 - count)};
}

static MlirValue entryOf(Builder *b, const Level *level, MlirValue chunk) {
  return buildBinary(b, OpShrUI, chunk, level->shift);
}

// The last chunk under an entry, which publishes it.
static MlirValue publisherOf(const Exchange *e, Builder *b, const Level *level,
                             MlirValue entry) {
  MlirValue next =
      buildBinary(b, OpShlI, buildBinaryInt(b, OpAddI, entry, 1), level->shift);
  return buildBinary(b, OpMinUI, buildBinaryInt(b, OpSubI, next, 1),
                     e->chunks->last);
}

static MlirValue lastInGroup(const Exchange *e, Builder *b, const Level *level,
                             MlirValue entry) {
  return buildBinary(b, OpMinUI, buildBinaryInt(b, OpOrI, entry, e->group - 1),
                     entryOf(b, level, e->chunks->last));
}

// Publishes the block's entry. Returns whether it goes on to read its group.
static MlirValue enterLevel(const Exchange *e, Builder *b, const Level *level) {
  MlirValue chunk = e->chunks->chunk, zero = buildI32(b, 0);
  MlirValue entry = entryOf(b, level, chunk);
  MlirValue reads = buildBoth(
      b, buildCompare(b, CmpSlt, level->missing, zero),
      buildCompare(b, CmpNe, entryOf(b, level, e->chunks->last), zero));
  Builder publisher =
      buildWhen(b, buildBoth(b, reads,
                             buildCompare(b, CmpEq, chunk,
                                          publisherOf(e, b, level, entry))));
  publish(e, &publisher, level, entry);
  if (opKind(e->op) == OpScan || isNeededByAll(e->chunks->lengths, e->op))
    return reads;
  MlirValue last = publisherOf(e, b, level, lastInGroup(e, b, level, entry));
  return buildBoth(b, reads, buildCompare(b, CmpEq, chunk, last));
}

// A scan's combination of two values, or else `otherwise`.
static Values combineIf(const Exchange *e, Builder *b, MlirValue condition,
                        Values earlier, Values later, Values otherwise) {
  Values results = buildCombination(b, e->arena, blockOf(e->op, 0),
                                    joined(e->arena, earlier, later));
  for (intptr_t i = 0; i < otherwise.count; i++)
    results.at[i] = buildSelect(b, condition, results.at[i], otherwise.at[i]);
  return results;
}

// Adds the group's earlier entries, if it has any, to what a scan carries.
static void addEarlier(const Exchange *e, Builder *b, Level *level,
                       Values earlier, MlirValue count) {
  MlirValue chunk = e->chunks->chunk;
  MlirValue hasEarlier = buildCompare(b, CmpNe, count, buildI32(b, 0));
  MlirValue hasPrefix = buildCompare(
      b, CmpNe, chunk,
      buildBinary(b, OpShlI, entryOf(b, level, chunk), level->shift));
  level->total =
      combineIf(e, b, hasEarlier, earlier, level->total, level->total);
  earlier = combineIf(e, b, hasPrefix, earlier, level->prefix, earlier);
  for (intptr_t i = 0; i < level->prefix.count; i++)
    level->prefix.at[i] =
        buildSelect(b, hasEarlier, earlier.at[i], level->prefix.at[i]);
}

static void climb(const Exchange *e, Builder *b, Level *level) {
  bool isScan = opKind(e->op) == OpScan;
  MlirValue entry = entryOf(b, level, e->chunks->chunk), absent;
  MlirValue first = buildBinaryInt(b, OpAndI, entry, -e->group);
  MlirValue end =
      isScan ? entry
             : buildBinaryInt(b, OpAddI, lastInGroup(e, b, level, entry), 1);
  MlirValue count = buildBinary(b, OpSubI, end, first);
  MlirValue wanted =
      buildCompare(b, CmpSlt, buildPlacesAlong(b, e->shape, e->axis, 32),
                   buildSplat(b, count, e->shape));
  Values combined = combineGroup(
      e, b, awaitGroup(e, b, level, first, wanted, &absent), wanted, count);
  if (isScan)
    addEarlier(e, b, level, combined, count);
  else
    level->total = combined;
  level->missing = buildSelect(
      b, buildCompare(b, CmpSlt, absent, count),
      publisherOf(e, b, level, buildBinary(b, OpAddI, first, absent)),
      buildI32(b, -1));
  MlirValue entries =
      buildBinaryInt(b, OpAddI, entryOf(b, level, e->chunks->last), 1);
  level->start =
      buildBinary(b, OpAddI, level->start, buildResize(b, entries, 64, false));
  // No chunk's number has more bits, and a longer shift would be undefined.
  level->shift = buildBinaryInt(
      b, OpMinUI, buildBinaryInt(b, OpAddI, level->shift, floorLog2(e->group)),
      floorLog2(SMALL_LIMIT));
}

// Gives each program room for a tree. Returns the number of its first entry.
static MlirValue reserveTree(Exchange *e, Builder *b) {
  Chunks *c = e->chunks;
  MlirOperation kernel = c->lengths->kernel;
  // Each level above the first may round its number of entries up.
  Formula levels = smaller(over(c->count, e->group),
                           floorLog2(SMALL_LIMIT) / floorLog2(e->group));
  Formula entries = plus(plus(c->count, over(c->count, e->group - 1)), levels);
  e->tree = buildLaunchValue(b, pointerType(intType(b->context, 64)),
                             plus(launchVariable(kernel, PARTIALS_NAME),
                                  times(c->words, sizeof(int64_t))));
  c->words = nameValue(
      kernel,
      plus(c->words, times(times(gridPrograms(kernel), entries), e->words)));
  return buildBinary(b, OpMulI, buildResize(b, c->program, 64, false),
                     buildLaunchValue(b, intType(b->context, 64), entries));
}

// By now L2 has lost the zeros. An update that changes nothing fetches the
// block's entry while its chunk loads.
static void fetchEntry(const Exchange *e, Builder *b, MlirValue start) {
  Access access =
      accessEntries(e, b, &(Level){.start = start}, e->chunks->own, false);
  access.update = "maxui";
  access.value = buildZero(b, access.type);
  buildAccessOp(b, &access);
}

static Level walkTree(Exchange *e, Builder *b, Values partials) {
  Builder early = builderAfterValue(e->chunks->last);
  MlirValue start = reserveTree(e, &early);
  if (isNeededByAll(e->chunks->lengths, e->op))
    fetchEntry(e, &early, start);
  Level level = {buildI32(b, 0), start, buildI32(b, -1), partials,
                 opKind(e->op) == OpScan ? partials : NO_VALUES};
  MlirOperation loop = buildWhile(b, carriedBy(e->arena, &level), NO_VALUES);
  Builder body = builderAtEnd(blockOf(loop, 0), b->location);
  Values carried = argumentsOf(e->arena, body.block);
  level = levelFrom(carried, partials.count);
  buildEffect(&body, OpCondition,
              joined(e->arena, VALUES(enterLevel(e, &body, &level)), carried));
  body = builderAtEnd(blockOf(loop, 1), b->location);
  level = levelFrom(argumentsOf(e->arena, body.block), partials.count);
  climb(e, &body, &level);
  buildEffect(&body, OpYield, carriedBy(e->arena, &level));
  level = levelFrom(resultsOf(e->arena, loop), partials.count);
  VEC_PUSH(e->arena, e->chunks->missing, level.missing);
  return level;
}

Values exchangePartials(Chunks *c, Builder *b, MlirOperation op, Values parts) {
  const OnlineSum *online = &c->lengths->online;
  if (sameOp(op, online->max)) {
    c->ownMax = parts.at[0];
    return parts;
  }
  Exchange e = {c, c->lengths->arena, op, getIntAttr(op, "axis", 0),
                .words = partialWords(c->lengths, op)};
  int64_t words = ceilPowerOfTwo(e.words);
  e.group = maxInt(isNeededByAll(c->lengths, op)
                       ? minInt(SharedGroupWords / words, LargestSharedGroup)
                       : minInt(GroupWords / words, LargestGroup),
                   SmallestGroup);
  e.shape = insertDim(partialShape(c->lengths, op), e.axis, e.group);
  if (sameOp(op, online->sum)) {
    Level top = walkTree(&e, b, VALUES(c->ownMax, parts.at[0]));
    parts.at[0] = finishOnline(b, online, top.total);
    return parts;
  }
  if (opKind(op) != OpScan)
    return walkTree(&e, b, parts).total;
  Shape shape = valueShape(parts.at[0]);
  MlirValue end =
      buildI32(b, hasAttr(op, "reverse") ? 0 : shape.dim[e.axis] - 1);
  Values totals = allocValues(e.arena, parts.count);
  for (intptr_t i = 0; i < parts.count; i++)
    totals.at[i] = buildSlice(b, parts.at[i], e.axis, end);
  Values prefix = walkTree(&e, b, totals).prefix;
  FOR_EACH (value, prefix)
    *value = buildAlong(b, *value, shape, e.axis);
  return combineIf(&e, b, buildCompare(b, CmpNe, c->chunk, buildI32(b, 0)),
                   prefix, parts, parts);
}
