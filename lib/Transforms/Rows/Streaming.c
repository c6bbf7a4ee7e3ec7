// Streaming.c: walk long tiles a window at a time, for any length.
//
//   Before                          After
//   %x = tile.load ... -> ?xf32     for k in range(0, N, 8192):
//   %m = tile.reduce "maxnumf" %x     %acc = maxnumf(%acc, load x[k:])
//   tile.store %x - %m              %m = tile.reduce "maxnumf" %acc
//                                   for k in range(0, N, 8192):
//                                     tile.store (load x[k:]) - %m
//
// A long tile is not kept. Each store and each reduction along a long axis
// loops over windows and computes its operand afresh, from the loads up.
// Reductions that do not depend on each other share a loop.
//
// Some tiles cannot be computed again, and go to scratch memory: a load that a
// store may overwrite before its last use, a tile that a loop or a branch
// carries, a long result of a reduction along another long axis, a scan along a
// long axis, and what an atomic gives. An aligned variant that keeps none deals
// its windows round the blocks of a cluster (Spread.h).

#include "Kept.h"
#include "Spread.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Support/Bits.h"

#include <math.h>
#include <string.h>

enum { MostLevels = 4 };
// A block joins a cluster for this many windows.
enum { LeastWindows = 2 };

typedef struct {
  Lengths *lengths;
  Arena *arena;
  int64_t size;
  bool isAligned;
  MlirValue rank; // Of the block in its cluster; null unless spread.
  Map kept, done, levels;
  Keeper keeper;
  Ops replaced;
  Values carried;
} Streamer;

// The parts built so far in one loop's body.
typedef struct Built {
  struct Built *next;
  Frame frame;
  MlirValue part;
} Built;

typedef struct {
  Builder b;
  Map built;
} Body;

//===--- Loops over windows -----------------------------------------------===//

static MlirValue partOf(Streamer *s, Body *body, MlirValue value,
                        const Frame *frame);

// Given the part of an op's first result, the part of its result `value`.
static MlirValue siblingOf(MlirValue first, MlirValue value) {
  intptr_t number = mlirOpResultGetResultNumber(value);
  return number ? mlirOperationGetResult(definingOp(first), number) : first;
}

static MlirValue computePart(Streamer *s, Body *body, MlirOperation op,
                             const LongTile *tile, const Frame *frame) {
  Map parts = {s->arena};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (!longTile(s->lengths, operand))
      continue;
    Frame inner = {0};
    for (int axis = 0; axis < tile->shape.rank; axis++)
      if (tile->length[axis] && operandAxis(s->lengths, op, i, axis) >= 0)
        inner.at[operandAxis(s->lengths, op, i, axis)] = frame->at[axis];
    mapValue(&parts, operand, partOf(s, body, operand, &inner));
  }
  return buildPart(&body->b, s->lengths, op, frame, &parts);
}

static MlirValue partOf(Streamer *s, Body *body, MlirValue value,
                        const Frame *frame) {
  Built *built = mapGet(&body->built, value.ptr);
  for (; built; built = built->next)
    if (!memcmp(&built->frame, frame, sizeof(*frame)))
      return built->part;
  const Kept *kept = mapGet(&s->kept, value.ptr);
  MlirValue part;
  if (kept) {
    part = readKept(&s->keeper, &body->b, kept, frame);
  } else {
    part = siblingOf(computePart(s, body, definingOp(value),
                                 longTile(s->lengths, value), frame),
                     value);
  }
  built = ARENA_NEW(s->arena, Built);
  *built = (Built){mapGet(&body->built, value.ptr), *frame, part};
  mapSet(&body->built, value.ptr, built);
  return part;
}

// Moves the builder into a new loop over the length's windows.
static const Window *openLoop(Streamer *s, Builder *b, const Length *length,
                              Values initial, bool isReversed) {
  MlirValue first = buildI64(b, 0), step = buildI64(b, s->size);
  if (s->rank.ptr) {
    // The mask changes nothing, but shows the range to the analyses.
    MlirValue blocks = buildBinaryInt(
        b, OpAndI,
        buildLaunchValue(b, intType(b->context, 32),
                         getFormulaAttr(s->lengths->kernel, AttrSpread)),
        2 * MaxSpread - 1);
    first = buildBinary(b, OpMulI, s->rank, step);
    step = buildBinary(b, OpMulI, buildResize(b, blocks, 64, true), step);
  }
  MlirOperation loop = buildFor(b, first, length->value, step, initial);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  Values arguments = argumentsOf(s->arena, b->block);
  b->before = buildEffect(b, OpYield, sliceValues(arguments, 1, initial.count));
  MlirValue start = arguments.at[0];
  if (isReversed)
    start = buildBinaryInt(
        b, OpAndI,
        buildBinary(b, OpSubI, buildBinaryInt(b, OpSubI, length->value, 1),
                    start),
        -s->size);
  return buildWindow(b, s->arena, s->size, start, length->value,
                     s->isAligned ? length->vector : 1);
}

// Opens a loop for each long axis, but for `skipped`.
static Body openLoops(Streamer *s, MlirOperation before, const LongTile *tile,
                      int skipped, Frame *frame) {
  Body body = {builderBefore(before), {s->arena}};
  *frame = (Frame){0};
  for (int axis = 0; axis < tile->shape.rank; axis++)
    if (tile->length[axis] && axis != skipped)
      frame->at[axis] =
          openLoop(s, &body.b, tile->length[axis], NO_VALUES, false);
  return body;
}

static void copyToKept(Streamer *s, MlirOperation before, MlirValue value,
                       const Kept *kept) {
  Frame frame;
  Body body = openLoops(s, before, kept->tile, -1, &frame);
  writeKept(&s->keeper, &body.b, kept, &frame, partOf(s, &body, value, &frame));
}

//===--- Reductions -------------------------------------------------------===//

static int axisOf(MlirOperation reduce) {
  return getIntAttr(reduce, "axis", 0);
}

static const LongTile *sourceOf(const Streamer *s, MlirOperation reduce) {
  return longTile(s->lengths, operandOf(reduce, 0));
}

static const Length *reducedLength(const Streamer *s, MlirOperation reduce) {
  return sourceOf(s, reduce)->length[axisOf(reduce)];
}

// The identities that keep -0 and NaN intact are not what no elements give.
static MlirValue mendEmpty(Streamer *s, Builder *b, MlirOperation reduce,
                           MlirValue result) {
  OpKind combiner = combinerOf(reduce);
  if (!combinesFloats(combiner) || combiner == OpMulF)
    return result;
  double empty = combiner == OpAddF      ? 0
                 : combiner == OpMaxNumF ? -INFINITY
                                         : INFINITY;
  MlirValue hasAny =
      buildCompare(b, CmpSgt, reducedLength(s, reduce)->value, buildI64(b, 0));
  return buildSelect(b, hasAny, result, buildFloat(b, typeOf(result), empty));
}

// Combines windows place by place, and reduces what is left once, after the
// loop. `outer` has the windows of the other long axes.
static Values buildReductions(Streamer *s, Builder *b, Ops group,
                              const Frame *outer) {
  Values values = allocValues(s->arena, group.count);
  // Stand-ins, until the loop's body shows what shape each partial result has.
  FOR_EACH (value, values)
    *value = buildI32(b, 0);
  Body body = {*b, {s->arena}};
  const Window *window =
      openLoop(s, &body.b, reducedLength(s, group.at[0]), values, false);
  MlirOperation yield = body.b.before, loop = parentOf(yield);
  Builder before = builderBefore(loop);
  for (intptr_t i = 0; i < group.count; i++) {
    MlirOperation op = group.at[i];
    Frame frame = *outer;
    frame.at[axisOf(op)] = window;
    MlirValue part = partOf(s, &body, operandOf(op, 0), &frame);
    part = buildCounted(&body.b, op, part, window);
    MlirValue carried = operandOf(yield, i),
              combined = mlirOperationGetResult(loop, i);
    mlirValueSetType(carried, typeOf(part));
    mlirValueSetType(combined, typeOf(part));
    mlirOperationSetOperand(
        loop, 3 + i, buildIdentity(&before, combinerOf(op), typeOf(part)));
    mlirOperationSetOperand(
        yield, i, buildBinary(&body.b, combinerOf(op), carried, part));
    MlirValue result = buildReduceLike(b, op, combined);
    values.at[i] = mendEmpty(
        s, b, op, s->rank.ptr ? buildClusterReduce(b, op, result) : result);
  }
  return values;
}

// `first`, and the later reductions that could run where it does.
static Ops groupFrom(Streamer *s, MlirOperation first) {
  enum { MostInGroup = 3 };
  Ops group = {0};
  VEC_PUSH(s->arena, group, first);
  Map late = {s->arena};
  for (MlirOperation op = first;
       op.ptr && group.count < MostInGroup && opKind(op) != OpStore &&
       !actsOnce(opKind(op)) && opKind(op) != OpAssert &&
       mlirOperationGetNumResults(op) < 2 && !mlirOperationGetNumRegions(op);
       op = nextOp(op)) {
    if (!mlirOperationGetNumResults(op))
      continue;
    bool isLate = mapGet(&s->kept, resultOf(op).ptr);
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      isLate |= mapGet(&late, operandOf(op, i).ptr) != NULL;
    bool isLong = longTile(s->lengths, resultOf(op));
    if (!isLate && !isLong && reducesLongAxis(s->lengths, op) &&
        !sameOp(op, first) && !mapGet(&s->done, op.ptr) &&
        reducedLength(s, op) == reducedLength(s, first))
      VEC_PUSH(s->arena, group, op);
    if (isLate || !isLong)
      mapValue(&late, resultOf(op), resultOf(op));
  }
  return group;
}

static void streamReduction(Streamer *s, MlirOperation op) {
  Frame frame, rest = {0};
  Body body = openLoops(s, op, sourceOf(s, op), axisOf(op), &frame);
  const Kept *kept = mapGet(&s->kept, resultOf(op).ptr);
  Ops group = kept ? (Ops){&op, 1} : groupFrom(s, op);
  Values results = buildReductions(s, &body.b, group, &frame);
  if (kept) {
    for (int axis = 0; axis < kept->tile->shape.rank; axis++)
      rest.at[axis] = frame.at[operandAxis(s->lengths, op, 0, axis)];
    writeKept(&s->keeper, &body.b, kept, &rest, results.at[0]);
    return;
  }
  for (intptr_t i = 0; i < group.count; i++) {
    mlirValueReplaceAllUsesOfWith(resultOf(group.at[i]), results.at[i]);
    mapSet(&s->done, group.at[i].ptr, s);
  }
}

//===--- Folds and scans --------------------------------------------------===//

// A scan's values at one place along its axis, picked by their bits.
static MlirValue buildSlice(Builder *b, MlirValue tile, int axis,
                            int64_t place) {
  Shape shape = valueShape(tile), rest = dropAxis(shape, axis);
  MlirType element = elementType(typeOf(tile));
  MlirType integer = intType(b->context, elementBits(element));
  MlirType line =
      tileType((Shape){1, {shape.dim[axis]}}, intType(b->context, 32));
  MlirValue isPicked =
      buildCompare(b, CmpEq, buildValue(b, OpArange, line, NO_VALUES),
                   buildInt(b, line, place));
  MlirValue bits =
      buildValue(b, OpBitcast, tileType(shape, integer), VALUES(tile));
  bits = buildSelect(b, buildAcross(b, isPicked, shape, axis), bits,
                     buildZero(b, typeOf(bits)));
  bits = buildValue(b, OpReduce, tileType(rest, integer), VALUES(bits));
  setStringAttr(definingOp(bits), "combiner", "ori");
  setIntAttr(definingOp(bits), "axis", axis);
  return buildValue(b, OpBitcast, tileType(rest, element), VALUES(bits));
}

static MlirValue buildAlong(Builder *b, MlirValue slice, Shape shape,
                            int axis) {
  if (!isTile(typeOf(slice)))
    return buildValue(b, OpSplat, tileType(shape, typeOf(slice)),
                      VALUES(slice));
  Shape thin = shape;
  thin.dim[axis] = 1;
  return buildShaped(b, OpBroadcast, buildShaped(b, OpReshape, slice, thin),
                     shape);
}

// Combines a window's results with the totals of the windows before it, if any.
static void addTotals(Streamer *s, Builder *b, MlirOperation op, Values parts) {
  Values arguments = argumentsOf(s->arena, b->block), both = {0};
  for (intptr_t i = 1; i < arguments.count; i++)
    VEC_PUSH(s->arena, both,
             opKind(op) == OpScan
                 ? buildAlong(b, arguments.at[i], valueShape(parts.at[0]),
                              axisOf(op))
                 : arguments.at[i]);
  appendValues(s->arena, &both, parts);
  Values combined = buildCombination(b, s->arena, blockOf(op, 0), both);
  MlirValue isFirst = buildCompare(b, CmpEq, arguments.at[0], buildI64(b, 0));
  for (intptr_t i = 0; i < parts.count; i++)
    parts.at[i] = buildSelect(b, isFirst, parts.at[i], combined.at[i]);
}

// Gives an op's result its part: in scratch memory, if it is long.
static void deliver(Streamer *s, Builder *b, MlirValue result,
                    const Frame *frame, MlirValue part) {
  const Kept *kept = mapGet(&s->kept, result.ptr);
  if (kept)
    writeKept(&s->keeper, b, kept, frame, part);
  else if (!longTile(s->lengths, result))
    mlirValueReplaceAllUsesOfWith(result, part);
}

static void streamCombining(Streamer *s, MlirOperation op) {
  const LongTile *tile = sourceOf(s, op);
  int axis = axisOf(op);
  bool isScan = opKind(op) == OpScan, isReversed = hasAttr(op, "reverse");
  Frame frame, rest = {0};
  Builder outer = openLoops(s, op, tile, axis, &frame).b;
  Shape shape = tile->shape;
  for (int i = 0; i < shape.rank; i++) {
    shape.dim[i] = tile->length[i] ? s->size : shape.dim[i];
    if (i != axis)
      rest.at[i - (i > axis)] = frame.at[i];
  }
  Values sources = operandsOf(s->arena, op), totals = {0};
  // A source that a loop carried no longer has its own type.
  Values wholes = resultsOf(s->arena, op);
  FOR_EACH (whole, wholes)
    VEC_PUSH(s->arena, totals,
             buildZero(&outer, tileType(dropAxis(shape, axis),
                                        elementType(typeOf(*whole)))));
  Body body = {outer, {s->arena}};
  frame.at[axis] = openLoop(s, &body.b, tile->length[axis], totals, isReversed);
  Map parts = {s->arena};
  FOR_EACH (source, sources)
    mapValue(&parts, *source, partOf(s, &body, *source, &frame));
  Values results = buildCombinedPart(&body.b, s->lengths, op, &frame, &parts);
  addTotals(s, &body.b, op, results);
  MlirOperation yield = body.b.before;
  for (intptr_t i = 0; i < results.count; i++) {
    MlirValue result = mlirOperationGetResult(op, i), total = results.at[i];
    if (isScan) {
      deliver(s, &body.b, result, &frame, total);
      total = buildSlice(&body.b, total, axis, isReversed ? 0 : s->size - 1);
    } else {
      deliver(s, &outer, result, &rest,
              mlirOperationGetResult(parentOf(yield), i));
    }
    mlirOperationSetOperand(yield, i, total);
  }
}

//===--- What must be kept ------------------------------------------------===//

// The last position at which a part of the load may be computed again.
static intptr_t lastReload(Streamer *s, Map *seen, MlirValue loaded,
                           MlirValue value) {
  intptr_t last = 0;
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (mapGet(seen, user.ptr))
      continue;
    mapSet(seen, user.ptr, s);
    last = maxInt(last, endOfUse(s->lengths, loaded, user));
    if (isControlFlow(opKind(user)) || reducesLongAxis(s->lengths, user) ||
        combinesLongAxis(s->lengths, user))
      continue;
    Values results = resultsOf(s->arena, user);
    FOR_EACH (result, results)
      last = maxInt(last, lastReload(s, seen, loaded, *result));
  }
  return last;
}

// Whether each window of the store overwrites only that window of the load.
static bool isSamePlace(Streamer *s, MlirOperation load, MlirOperation store) {
  Access a = accessOf(load), b = accessOf(store);
  if (!s->lengths->isFlat || !accessedTile(s->lengths, store) ||
      a.rank != b.rank)
    return false;
  for (int i = 0; i < a.rank; i++)
    if (a.step[i] >= 0 && b.step[i] >= 0 &&
        accessedTile(s->lengths, load)->length[a.step[i]] &&
        accessedTile(s->lengths, store)->length[b.step[i]] &&
        sameValue(a.index[i], b.index[i]) && !isTile(typeOf(a.index[i])) &&
        meetOnlyInLine(load, store, i))
      return true;
  return false;
}

static bool mayBeOverwritten(Streamer *s, MlirOperation load, Ops stores) {
  intptr_t first = positionOf(s->lengths, load);
  intptr_t last =
      lastReload(s, &(Map){s->arena}, resultOf(load), resultOf(load));
  FOR_EACH (store, stores) {
    intptr_t position = positionOf(s->lengths, *store);
    if (position <= first || position > last)
      continue;
    // Once it is released, another program may write it.
    if (releases(*store) || touchesMemory(*store))
      return true;
    if (mayAlias(operandOf(load, 0), operandOf(*store, 0)) &&
        !(position == last && isSamePlace(s, load, *store)) &&
        !(s->isAligned && requireApart(load, *store)))
      return true;
  }
  return false;
}

static const Kept *keep(Streamer *s, MlirValue value, int copies) {
  const Kept *kept =
      reserveKept(&s->keeper, longTile(s->lengths, value), copies);
  mapSet(&s->kept, value.ptr, kept);
  return kept;
}

static void shareKept(Streamer *s, MlirValue value, const Kept *kept) {
  Kept *shared = ARENA_NEW(s->arena, Kept);
  *shared = *kept;
  // A `for` reads one copy while it writes the other, and carries the choice.
  shared->copy = kept->copies > 1 ? value : NO_VALUE;
  mapSet(&s->kept, value.ptr, shared);
  VEC_PUSH(s->arena, s->carried, value);
}

static void keepCarried(Streamer *s, Values values, Values twins, int copies) {
  for (intptr_t i = 0; i < values.count; i++) {
    if (!longTile(s->lengths, values.at[i]))
      continue;
    const Kept *kept = keep(s, values.at[i], copies);
    shareKept(s, values.at[i], kept);
    if (twins.count)
      shareKept(s, twins.at[twins.count - values.count + i], kept);
  }
}

// Each level of reductions computes again all the levels before it. Keeping a
// tile now and then stops a long chain of them from taking quadratic time.
static bool isTooDeep(Streamer *s, MlirOperation op) {
  int *level = ARENA_NEW(s->arena, int);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    const int *before = mapGet(&s->levels, operandOf(op, i).ptr);
    *level = maxInt(*level, before ? *before : 0);
  }
  *level += reducesLongAxis(s->lengths, op);
  mapSet(&s->levels, resultOf(op).ptr, level);
  if (*level < MostLevels || !isElementwise(op) ||
      !longTile(s->lengths, resultOf(op)))
    return false;
  *level = 0;
  return true;
}

static bool mustKeep(Streamer *s, MlirOperation op, Ops stores) {
  return isTooDeep(s, op) ||
         (longTile(s->lengths, resultOf(op)) &&
          (opKind(op) == OpLoad ? mayBeOverwritten(s, op, stores)
                                : reducesLongAxis(s->lengths, op)));
}

static void chooseKept(Streamer *s, MlirOperation op, Ops stores) {
  OpKind kind = opKind(op);
  Values results = resultsOf(s->arena, op);
  if (kind == OpIf) {
    keepCarried(s, results, NO_VALUES, 1);
  } else if (kind == OpFor) {
    keepCarried(s, results, argumentsOf(s->arena, blockOf(op, 0)), 2);
  } else if (kind == OpWhile) {
    keepCarried(s, argumentsOf(s->arena, blockOf(op, 0)), NO_VALUES, 1);
    keepCarried(s, results, argumentsOf(s->arena, blockOf(op, 1)), 1);
  } else if (combinesLongAxis(s->lengths, op) || actsOnce(kind)) {
    FOR_EACH (result, results)
      if (longTile(s->lengths, *result) && hasUses(*result))
        keep(s, *result, 1);
  } else if (results.count && mustKeep(s, op, stores)) {
    keep(s, results.at[0], 1);
  }
}

//===--- The kernel -------------------------------------------------------===//

// Writes the long tiles that go into a loop or out of a region, and passes on
// the number of the copy instead.
static void streamFlow(Streamer *s, MlirOperation op, Values targets) {
  intptr_t first = mlirOperationGetNumOperands(op) - targets.count;
  bool endsFor = opKind(op) == OpYield && opKind(parentOf(op)) == OpFor;
  for (intptr_t i = 0; i < targets.count; i++) {
    if (!longTile(s->lengths, targets.at[i]))
      continue;
    Builder b = builderBefore(op);
    Kept target = *(const Kept *)mapGet(&s->kept, targets.at[i].ptr);
    target.copy = endsFor
                      ? buildBinaryInt(&b, OpXorI,
                                       mlirBlockGetArgument(b.block, i + 1), 1)
                      : buildI64(&b, 0);
    copyToKept(s, op, operandOf(op, first + i), &target);
    mlirOperationSetOperand(op, first + i, target.copy);
  }
}

static void streamOp(Streamer *s, MlirOperation op) {
  OpKind kind = opKind(op);
  const LongTile *tile = mlirOperationGetNumResults(op)
                             ? longTile(s->lengths, resultOf(op))
                             : accessedTile(s->lengths, op);
  const Kept *kept = kind == OpLoad || isElementwise(op)
                         ? mapGet(&s->kept, resultOf(op).ptr)
                         : NULL;
  if (kind == OpFor) {
    streamFlow(s, op, resultsOf(s->arena, op));
  } else if (kind == OpWhile) {
    streamFlow(s, op, argumentsOf(s->arena, blockOf(op, 0)));
  } else if (hasTrait(kind, TraitYields)) {
    streamFlow(s, op, flowTargets(s->arena, op));
  } else if (reducesLongAxis(s->lengths, op)) {
    if (!mapGet(&s->done, op.ptr))
      streamReduction(s, op);
  } else if (combinesLongAxis(s->lengths, op)) {
    streamCombining(s, op);
  } else if (tile && (kept || kind == OpStore || actsOnce(kind))) {
    Frame frame;
    Body body = openLoops(s, op, tile, -1, &frame);
    MlirValue part = computePart(s, &body, op, tile, &frame);
    Values results = resultsOf(s->arena, op);
    FOR_EACH (result, results)
      deliver(s, &body.b, *result, &frame, siblingOf(part, *result));
    if (!kept)
      VEC_PUSH(s->arena, s->replaced, op);
  } else if (kind == OpStore && s->rank.ptr) {
    storeFromFirstBlock(op, s->rank);
  }
}

void streamTiles(Lengths *lengths, int64_t size, bool isAligned) {
  Arena *arena = lengths->arena;
  Streamer s = {lengths,
                arena,
                size,
                isAligned,
                .kept = {arena},
                .done = {arena},
                .levels = {arena},
                .keeper = {arena, lengths->kernel, size}};
  Ops stores = {0};
  FOR_EACH (op, lengths->ops)
    if (isWrite(opKind(*op)) || touchesMemory(*op))
      VEC_PUSH(arena, stores, *op);
  FOR_EACH (op, lengths->ops)
    chooseKept(&s, *op, stores);
  FOR_EACH (value, s.carried)
    mlirValueSetType(*value, intType(mlirValueGetContext(*value), 64));
  bindLengths(lengths);
  if (isAligned && !s.keeper.count && canSpread(lengths)) {
    Builder b = builderBefore(lengths->ops.at[0]);
    s.rank = spreadPrograms(&b, lengths, LeastWindows * size);
  }
  FOR_EACH (op, lengths->ops)
    streamOp(&s, *op);
  if (s.keeper.count)
    loopOverPrograms(&s.keeper);
  eraseReplaced(lengths, s.replaced);
}
