// WindowLoops.c: walk long tiles a window at a time, for any length.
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
// long axis, and what an atomic gives. An aligned variant that keeps none
// shares its windows among the blocks of a cluster (Spread.h).

#include "Looper.h"
#include "Spread.h"
#include "Tiles.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/Support/Bits.h"

#include <math.h>
#include <string.h>

enum { MostLevels = 4 };
// Each block of a cluster gets at least this many windows.
enum { LeastWindows = 2 };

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

static MlirValue partOf(Looper *l, Body *body, MlirValue value,
                        const Frame *frame);

static MlirValue computePart(Looper *l, Body *body, MlirOperation op,
                             const LongTile *tile, const Frame *frame) {
  Map parts = {l->arena};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (!longTile(l->lengths, operand))
      continue;
    Frame inner = {0};
    for (int axis = 0; axis < tile->shape.rank; axis++)
      if (tile->length[axis] && operandAxis(l->lengths, op, i, axis) >= 0)
        inner.at[operandAxis(l->lengths, op, i, axis)] = frame->at[axis];
    mapValue(&parts, operand, partOf(l, body, operand, &inner));
  }
  return buildBodyPart(&l->peel, &body->b, op, frame, &parts);
}

static MlirValue partOf(Looper *l, Body *body, MlirValue value,
                        const Frame *frame) {
  Built *built = mapGet(&body->built, value.ptr);
  for (; built; built = built->next)
    if (!memcmp(&built->frame, frame, sizeof(*frame)))
      return built->part;
  const Kept *kept = mapGet(&l->kept, value.ptr);
  MlirValue part;
  if (kept) {
    part = readKept(&l->keeper, &body->b, kept, frame);
  } else {
    part = siblingOf(computePart(l, body, definingOp(value),
                                 longTile(l->lengths, value), frame),
                     value);
  }
  built = ARENA_NEW(l->arena, Built);
  *built = (Built){mapGet(&body->built, value.ptr), *frame, part};
  mapSet(&body->built, value.ptr, built);
  return part;
}

// Moves the builder into a new loop over the length's windows.
static const Window *openLoop(Looper *l, Builder *b, const Length *length,
                              Values initial, bool isReversed) {
  MlirValue first = buildI64(b, 0), step = buildI64(b, l->size);
  if (l->rank.ptr && !l->share.ptr) {
    // The mask changes nothing, but shows the range to the analyses.
    MlirValue blocks = buildBinaryInt(
        b, OpAndI,
        buildLaunchValue(b, intType(b->context, 32),
                         getFormulaAttr(l->lengths->kernel, AttrSpread)),
        2 * MaxSpread - 1);
    first = buildBinary(b, OpMulI, l->rank, step);
    step = buildBinary(b, OpMulI, buildResize(b, blocks, 64, true), step);
  }
  MlirOperation loop = buildFor(
      b, first, l->share.ptr ? l->share : length->value, step, initial);
  // No window's store can reach what another reads, or that tile is kept.
  if (!l->keeper.count)
    setUnitAttr(loop, AttrParallel);
  *b = builderAtEnd(blockOf(loop, 0), b->location);
  Values arguments = argumentsOf(l->arena, b->block);
  b->before = buildEffect(b, OpYield, sliceValues(arguments, 1, initial.count));
  MlirValue start = arguments.at[0];
  if (l->offset.ptr)
    start = buildBinary(b, OpAddI, l->offset, start);
  if (l->edges)
    return buildBodyWindow(&l->peel, b, l->size, start);
  if (isReversed)
    start = buildBinaryInt(
        b, OpAndI,
        buildBinary(b, OpSubI, buildBinaryInt(b, OpSubI, length->value, 1),
                    start),
        -l->size);
  return buildWindow(b, l->arena, l->size, start, length->value,
                     l->isAligned ? length->vector : 1);
}

// Opens a loop for each long axis, but for `skipped`.
static Body openLoops(Looper *l, MlirOperation before, const LongTile *tile,
                      int skipped, Frame *frame) {
  Body body = {builderBefore(before), {l->arena}};
  *frame = (Frame){0};
  for (int axis = 0; axis < tile->shape.rank; axis++)
    if (tile->length[axis] && axis != skipped)
      frame->at[axis] =
          openLoop(l, &body.b, tile->length[axis], NO_VALUES, false);
  return body;
}

static void copyToKept(Looper *l, MlirOperation before, MlirValue value,
                       const Kept *kept) {
  Frame frame;
  Body body = openLoops(l, before, kept->tile, -1, &frame);
  writeKept(&l->keeper, &body.b, kept, &frame, partOf(l, &body, value, &frame));
}

//===--- Reductions -------------------------------------------------------===//

static int axisOf(MlirOperation reduce) {
  return getIntAttr(reduce, "axis", 0);
}

static const LongTile *sourceOf(const Looper *l, MlirOperation reduce) {
  return longTile(l->lengths, operandOf(reduce, 0));
}

static const Length *reducedLength(const Looper *l, MlirOperation reduce) {
  return sourceOf(l, reduce)->length[axisOf(reduce)];
}

// The identities that preserve -0 and NaN differ from what a reduction of no
// elements must give, so an empty axis is a special case.
static MlirValue mendEmpty(Looper *l, Builder *b, MlirOperation reduce,
                           MlirValue result) {
  OpKind combiner = combinerOf(reduce);
  if (!combinesFloats(combiner) || combiner == OpMulF)
    return result;
  double empty = combiner == OpAddF      ? 0
                 : combiner == OpMaxNumF ? -INFINITY
                                         : INFINITY;
  MlirValue hasAny =
      buildCompare(b, CmpSgt, reducedLength(l, reduce)->value, buildI64(b, 0));
  return buildSelect(b, hasAny, result, buildFloat(b, typeOf(result), empty));
}

// Combines windows place by place, and reduces what is left once, after the
// loop. `outer` has the windows of the other long axes.
static Values buildReductions(Looper *l, Builder *b, Ops group,
                              const Frame *outer) {
  Values values = allocValues(l->arena, group.count);
  // Stand-ins, until the loop's body shows what shape each partial result has.
  FOR_EACH (value, values)
    *value = buildI32(b, 0);
  Body body = {*b, {l->arena}};
  const Window *window =
      openLoop(l, &body.b, reducedLength(l, group.at[0]), values, false);
  MlirOperation yield = body.b.before, loop = parentOf(yield);
  Builder before = builderBefore(loop);
  for (intptr_t i = 0; i < group.count; i++) {
    MlirOperation op = group.at[i];
    Frame frame = *outer;
    frame.at[axisOf(op)] = window;
    MlirValue part = partOf(l, &body, operandOf(op, 0), &frame);
    b->location = body.b.location = mlirOperationGetLocation(op);
    part = buildCounted(&body.b, op, part, window);
    MlirValue carried = operandOf(yield, i),
              combined = mlirOperationGetResult(loop, i);
    mlirValueSetType(carried, typeOf(part));
    mlirValueSetType(combined, typeOf(part));
    mlirOperationSetOperand(
        loop, 3 + i, buildIdentity(&before, combinerOf(op), typeOf(part)));
    mlirOperationSetOperand(
        yield, i, buildBinary(&body.b, combinerOf(op), carried, part));
    values.at[i] = buildReduceLike(b, op, combined);
    if (l->edges)
      values.at[i] =
          buildBinary(b, combinerOf(op), values.at[i], reduceEdges(l, b, op));
    if (l->prefetches)
      prefetchLaterRows(b, l->lengths, op, l->offset, l->share);
    if (l->chunks)
      values.at[i] =
          exchangePartials(l->chunks, b, op, VALUES(values.at[i])).at[0];
    else if (l->rank.ptr)
      values.at[i] = buildClusterReduce(b, op, values.at[i]);
    if (!l->share.ptr)
      values.at[i] = mendEmpty(l, b, op, values.at[i]);
  }
  return values;
}

// `first`, and the later reductions that could run where it does.
static Ops groupFrom(Looper *l, MlirOperation first) {
  enum { MostInGroup = 3 };
  Ops group = {0};
  VEC_PUSH(l->arena, group, first);
  Map late = {l->arena};
  for (MlirOperation op = first;
       op.ptr && group.count < MostInGroup && opKind(op) != OpStore &&
       !actsOnce(opKind(op)) && opKind(op) != OpAssert &&
       mlirOperationGetNumResults(op) < 2 && !mlirOperationGetNumRegions(op);
       op = nextOp(op)) {
    if (!mlirOperationGetNumResults(op))
      continue;
    bool isLate = mapGet(&l->kept, resultOf(op).ptr);
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      isLate |= mapGet(&late, operandOf(op, i).ptr) != NULL;
    bool isLong = longTile(l->lengths, resultOf(op));
    if (!isLate && !isLong && reducesLongAxis(l->lengths, op) &&
        !sameOp(op, first) && !mapGet(&l->done, op.ptr) &&
        reducedLength(l, op) == reducedLength(l, first))
      VEC_PUSH(l->arena, group, op);
    if (isLate || !isLong)
      mapValue(&late, resultOf(op), resultOf(op));
  }
  return group;
}

static void windowReduction(Looper *l, MlirOperation op) {
  Frame frame, rest = {0};
  Body body = openLoops(l, op, sourceOf(l, op), axisOf(op), &frame);
  const Kept *kept = mapGet(&l->kept, resultOf(op).ptr);
  // The edges of later reductions are not built yet.
  Ops group = kept || l->edges ? (Ops){&op, 1} : groupFrom(l, op);
  Values results = buildReductions(l, &body.b, group, &frame);
  if (kept) {
    for (int axis = 0; axis < kept->tile->shape.rank; axis++)
      rest.at[axis] = frame.at[operandAxis(l->lengths, op, 0, axis)];
    writeKept(&l->keeper, &body.b, kept, &rest, results.at[0]);
    return;
  }
  for (intptr_t i = 0; i < group.count; i++) {
    mlirValueReplaceAllUsesOfWith(resultOf(group.at[i]), results.at[i]);
    mapSet(&l->done, group.at[i].ptr, l);
  }
}

//===--- Folds and scans --------------------------------------------------===//

// Combines a window's results with the totals of the windows before it, if any.
static void addTotals(Looper *l, Builder *b, MlirOperation op, Values parts) {
  Values arguments = argumentsOf(l->arena, b->block), both = {0};
  for (intptr_t i = 1; i < arguments.count; i++)
    VEC_PUSH(l->arena, both,
             opKind(op) == OpScan
                 ? buildAlong(b, arguments.at[i], valueShape(parts.at[0]),
                              axisOf(op))
                 : arguments.at[i]);
  appendValues(l->arena, &both, parts);
  Values combined =
      opKind(op) == OpTopK
          ? VALUES(buildBestOfTwo(b, both.at[0], both.at[1], axisOf(op)))
          : buildCombination(b, l->arena, blockOf(op, 0), both);
  MlirValue isFirst = buildCompare(b, CmpEq, arguments.at[0], buildI64(b, 0));
  for (intptr_t i = 0; i < parts.count; i++)
    parts.at[i] = buildSelect(b, isFirst, parts.at[i], combined.at[i]);
}

// Gives an op's result its part: in scratch memory, if it is long.
static void deliver(Looper *l, Builder *b, MlirValue result, const Frame *frame,
                    MlirValue part) {
  const Kept *kept = mapGet(&l->kept, result.ptr);
  if (kept)
    writeKept(&l->keeper, b, kept, frame, part);
  else if (!longTile(l->lengths, result))
    mlirValueReplaceAllUsesOfWith(result, part);
}

static void windowCombining(Looper *l, MlirOperation op) {
  const LongTile *tile = sourceOf(l, op);
  int axis = axisOf(op);
  bool isScan = opKind(op) == OpScan, isReversed = hasAttr(op, "reverse");
  Frame frame, rest = {0};
  Builder outer = openLoops(l, op, tile, axis, &frame).b;
  Shape shape = tile->shape;
  for (int i = 0; i < shape.rank; i++) {
    shape.dim[i] = tile->length[i] ? l->size : shape.dim[i];
    if (i != axis)
      rest.at[i - (i > axis)] = frame.at[i];
  }
  Values sources = operandsOf(l->arena, op), totals = {0};
  // A source that a loop carried no longer has its own type.
  Values wholes = resultsOf(l->arena, op);
  FOR_EACH (whole, wholes)
    VEC_PUSH(l->arena, totals,
             buildZero(&outer, opKind(op) == OpTopK
                                   ? typeOf(*whole)
                                   : tileType(dropAxis(shape, axis),
                                              elementType(typeOf(*whole)))));
  Body body = {outer, {l->arena}};
  frame.at[axis] = openLoop(l, &body.b, tile->length[axis], totals, isReversed);
  Map parts = {l->arena};
  FOR_EACH (source, sources)
    mapValue(&parts, *source, partOf(l, &body, *source, &frame));
  Values results = buildCombinedPart(&body.b, l->lengths, op, &frame, &parts);
  addTotals(l, &body.b, op, results);
  MlirOperation yield = body.b.before;
  for (intptr_t i = 0; i < results.count; i++) {
    MlirValue result = mlirOperationGetResult(op, i), total = results.at[i];
    if (isScan) {
      deliver(l, &body.b, result, &frame, total);
      total = buildSlice(&body.b, total, axis,
                         buildI32(&body.b, isReversed ? 0 : l->size - 1));
    } else {
      deliver(l, &outer, result, &rest,
              mlirOperationGetResult(parentOf(yield), i));
    }
    mlirOperationSetOperand(yield, i, total);
  }
}

//===--- What must be kept ------------------------------------------------===//

// The last position at which a part of the load may be computed again.
static intptr_t lastReload(Looper *l, Map *seen, MlirValue loaded,
                           MlirValue value) {
  intptr_t last = 0;
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (mapGet(seen, user.ptr))
      continue;
    mapSet(seen, user.ptr, l);
    last = maxInt(last, endOfUse(&l->lengths->spans, loaded, user));
    if (isControlFlow(opKind(user)) || reducesLongAxis(l->lengths, user) ||
        combinesLongAxis(l->lengths, user))
      continue;
    Values results = resultsOf(l->arena, user);
    FOR_EACH (result, results)
      last = maxInt(last, lastReload(l, seen, loaded, *result));
  }
  return last;
}

// Whether each window of the store overwrites only that window of the load.
static bool isSamePlace(Looper *l, MlirOperation load, MlirOperation store) {
  Access a = accessOf(load), b = accessOf(store);
  if (!l->lengths->isFlat || !accessedTile(l->lengths, store) ||
      a.rank != b.rank)
    return false;
  for (int i = 0; i < a.rank; i++)
    if (a.step[i] >= 0 && b.step[i] >= 0 &&
        accessedTile(l->lengths, load)->length[a.step[i]] &&
        accessedTile(l->lengths, store)->length[b.step[i]] &&
        sameValue(a.index[i], b.index[i]) && !isTile(typeOf(a.index[i])) &&
        meetOnlyInLine(load, store, i))
      return true;
  return false;
}

static bool mayBeOverwritten(Looper *l, MlirOperation load, Ops stores) {
  intptr_t first = positionOf(l->lengths, load);
  intptr_t last =
      lastReload(l, &(Map){l->arena}, resultOf(load), resultOf(load));
  FOR_EACH (store, stores) {
    intptr_t position = positionOf(l->lengths, *store);
    if (position <= first || position > last)
      continue;
    // Once it is released, another program may write it.
    if (releases(*store) || touchesMemory(*store))
      return true;
    if (mayAlias(operandOf(load, 0), operandOf(*store, 0)) &&
        !(position == last && isSamePlace(l, load, *store)) &&
        !(l->mayGuard && requireApart(load, *store)))
      return true;
  }
  return false;
}

static const Kept *keep(Looper *l, MlirValue value, int copies) {
  const Kept *kept =
      reserveKept(&l->keeper, longTile(l->lengths, value), copies);
  mapSet(&l->kept, value.ptr, kept);
  return kept;
}

static void shareKept(Looper *l, MlirValue value, const Kept *kept) {
  Kept *shared = ARENA_NEW(l->arena, Kept);
  *shared = *kept;
  // A `for` reads one copy while it writes the other, and carries the choice.
  shared->copy = kept->copies > 1 ? value : NO_VALUE;
  mapSet(&l->kept, value.ptr, shared);
  VEC_PUSH(l->arena, l->carried, value);
}

static void keepCarried(Looper *l, Values values, Values twins, int copies) {
  for (intptr_t i = 0; i < values.count; i++) {
    if (!longTile(l->lengths, values.at[i]))
      continue;
    const Kept *kept = keep(l, values.at[i], copies);
    shareKept(l, values.at[i], kept);
    if (twins.count)
      shareKept(l, twins.at[twins.count - values.count + i], kept);
  }
}

// Each level of reductions computes again all the levels before it. Keeping a
// tile now and then stops a long chain of them from taking quadratic time.
static bool isTooDeep(Looper *l, MlirOperation op) {
  int *level = ARENA_NEW(l->arena, int);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    const int *before = mapGet(&l->levels, operandOf(op, i).ptr);
    *level = maxInt(*level, before ? *before : 0);
  }
  *level += reducesLongAxis(l->lengths, op);
  mapSet(&l->levels, resultOf(op).ptr, level);
  if (*level < MostLevels || !isElementwise(op) ||
      !longTile(l->lengths, resultOf(op)))
    return false;
  *level = 0;
  return true;
}

bool mustKeep(Looper *l, MlirOperation op, Ops stores) {
  return isTooDeep(l, op) ||
         (longTile(l->lengths, resultOf(op)) &&
          (opKind(op) == OpLoad ? mayBeOverwritten(l, op, stores)
                                : reducesLongAxis(l->lengths, op)));
}

static void chooseKept(Looper *l, MlirOperation op, Ops stores) {
  OpKind kind = opKind(op);
  Values results = resultsOf(l->arena, op);
  if (kind == OpIf) {
    keepCarried(l, results, NO_VALUES, 1);
  } else if (kind == OpFor) {
    keepCarried(l, results, argumentsOf(l->arena, blockOf(op, 0)), 2);
  } else if (kind == OpWhile) {
    keepCarried(l, argumentsOf(l->arena, blockOf(op, 0)), NO_VALUES, 1);
    keepCarried(l, results, argumentsOf(l->arena, blockOf(op, 1)), 1);
  } else if (combinesLongAxis(l->lengths, op) || actsOnce(kind)) {
    FOR_EACH (result, results)
      if (longTile(l->lengths, *result) && hasUses(*result))
        keep(l, *result, 1);
  } else if (results.count && mustKeep(l, op, stores)) {
    keep(l, results.at[0], 1);
  }
}

//===--- The kernel -------------------------------------------------------===//

// Writes the long tiles that go into a loop or out of a region, and passes on
// the number of the copy instead.
static void windowFlow(Looper *l, MlirOperation op, Values targets) {
  intptr_t first = mlirOperationGetNumOperands(op) - targets.count;
  bool endsFor = opKind(op) == OpYield && opKind(parentOf(op)) == OpFor;
  for (intptr_t i = 0; i < targets.count; i++) {
    if (!longTile(l->lengths, targets.at[i]))
      continue;
    Builder b = builderBefore(op);
    Kept target = *(const Kept *)mapGet(&l->kept, targets.at[i].ptr);
    target.copy = endsFor
                      ? buildBinaryInt(&b, OpXorI,
                                       mlirBlockGetArgument(b.block, i + 1), 1)
                      : buildI64(&b, 0);
    copyToKept(l, op, operandOf(op, first + i), &target);
    mlirOperationSetOperand(op, first + i, target.copy);
  }
}

void windowOp(Looper *l, MlirOperation op) {
  OpKind kind = opKind(op);
  const LongTile *tile = mlirOperationGetNumResults(op)
                             ? longTile(l->lengths, resultOf(op))
                             : accessedTile(l->lengths, op);
  const Kept *kept = kind == OpLoad || isElementwise(op)
                         ? mapGet(&l->kept, resultOf(op).ptr)
                         : NULL;
  if (l->chunks && isWrite(kind))
    writeFromOwner(l->chunks, op);
  if (l->edges && tile && isAccess(kind))
    accessEdges(l, op, tile);
  if (kind == OpFor) {
    windowFlow(l, op, resultsOf(l->arena, op));
  } else if (kind == OpWhile) {
    windowFlow(l, op, argumentsOf(l->arena, blockOf(op, 0)));
  } else if (hasTrait(kind, TraitYields)) {
    windowFlow(l, op, flowTargets(l->arena, op));
  } else if (reducesLongAxis(l->lengths, op)) {
    if (!mapGet(&l->done, op.ptr))
      windowReduction(l, op);
  } else if (combinesLongAxis(l->lengths, op)) {
    windowCombining(l, op);
  } else if (tile && (kept || kind == OpStore || actsOnce(kind))) {
    Frame frame;
    Body body = openLoops(l, op, tile, -1, &frame);
    MlirValue part = computePart(l, &body, op, tile, &frame);
    Values results = resultsOf(l->arena, op);
    FOR_EACH (result, results)
      deliver(l, &body.b, *result, &frame, siblingOf(part, *result));
    if (!kept)
      VEC_PUSH(l->arena, l->replaced, op);
  } else if (kind == OpStore && l->rank.ptr && !l->chunks) {
    storeFromFirstBlock(op, l->rank);
  }
}

Looper startLooper(Lengths *lengths, int64_t size, bool isAligned) {
  Arena *arena = lengths->arena;
  return (Looper){lengths,
                  arena,
                  size,
                  isAligned,
                  .peel = {lengths},
                  .loadedEdges = {arena},
                  .kept = {arena},
                  .done = {arena},
                  .levels = {arena},
                  .keeper = {arena, lengths->kernel, size}};
}

Ops storesOf(const Lengths *lengths) {
  Ops stores = {0};
  FOR_EACH (op, lengths->ops)
    if (isWrite(opKind(*op)) || touchesMemory(*op))
      VEC_PUSH(lengths->arena, stores, *op);
  return stores;
}

void buildWindowLoops(Lengths *lengths, int64_t size, bool isAligned) {
  Looper l = startLooper(lengths, size, isAligned);
  l.mayGuard = isAligned;
  Ops stores = storesOf(lengths);
  FOR_EACH (op, lengths->ops)
    chooseKept(&l, *op, stores);
  FOR_EACH (value, l.carried)
    mlirValueSetType(*value, intType(mlirValueGetContext(*value), 64));
  bindLengths(lengths);
  if (isAligned && !l.keeper.count && canSpread(lengths)) {
    Builder b = builderBefore(lengths->ops.at[0]);
    l.rank = spreadPrograms(&b, lengths, LeastWindows * size);
  }
  FOR_EACH (op, lengths->ops)
    windowOp(&l, *op);
  if (l.keeper.count)
    loopOverPrograms(&l.keeper);
  eraseReplaced(lengths, l.replaced);
}
