// Reductions.c: reductions, folds and scans, and the other ops that walk along
// an axis.

#include "Emitter.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Transforms/Invariance.h"

#include <math.h>

static Place withoutAxis(const Place *place, int axis) {
  Place rest = {place->rank - 1,
                place->lane == axis ? -1 : place->lane - (place->lane > axis)};
  for (int i = 0; i < rest.rank; i++)
    rest.at[i] = place->at[i + (i >= axis)];
  return rest;
}

static Place withAxis(const Place *place, int axis, MlirValue at) {
  Place wider = {place->rank + 1, place->lane + (place->lane >= axis)};
  for (int i = 0; i < wider.rank; i++)
    wider.at[i] = i == axis ? at : place->at[i - (i > axis)];
  return wider;
}

static void giveResult(Scope *scope, MlirValue result, const Place *place,
                       MlirValue value) {
  if (place->rank)
    writeBuffer(scope, &tileOf(scope->e, result)->buffer, place, value);
  else
    setFields(scope->e, result, VALUES(value));
}

static void addResultBuffers(Emitter *e, MlirOperation op) {
  Values results = resultsOf(e->arena, op);
  FOR_EACH (result, results)
    if (isTile(typeOf(*result)))
      tileOf(e, *result)->buffer =
          newBuffer(e, *result, lifetimeOf(e, *result));
}

// A nest over a result, with the lanes of its buffer.
static Nest nestOverResult(Emitter *e, MlirValue result, Box box) {
  return nestOver(e, result, box, innerAxis(valueShape(result)));
}

//===--- tile.reduce ------------------------------------------------------===//

typedef struct {
  MlirValue source, result;
  int axis;
  OpKind combiner;
  Buffer copy; // Where the same loops store the source, if they do.
} Reduction;

static MlirValue visitSource(const Nest *nest, Scope *scope,
                             const Place *place) {
  const Reduction *r = nest->data;
  MlirValue value = evaluateLanes(scope, r->source, place);
  if (r->copy.base.ptr)
    writeBuffer(scope, &r->copy, place, value);
  return value;
}

static void finishRow(const Nest *nest, Scope *row, const Place *place,
                      MlirValue total) {
  const Reduction *r = nest->data;
  Place at = withoutAxis(place, r->axis);
  giveResult(row, r->result, &at, total);
}

static MlirValue visitStart(const Nest *nest, Scope *scope,
                            const Place *place) {
  const Reduction *r = nest->data;
  Builder *b = &scope->b;
  MlirType type = withLanes(typeOf(r->result), scope->lanes);
  MlirValue length = tileOf(scope->e, r->source)->length[r->axis];
  giveResult(scope, r->result, place,
             buildSelect(b, buildCompare(b, CmpSgt, length, buildI64(b, 0)),
                         buildIdentity(b, r->combiner, type),
                         buildEmptyTotal(b, r->combiner, type)));
  return NO_VALUE;
}

static MlirValue visitColumns(const Nest *nest, Scope *scope,
                              const Place *place) {
  const Reduction *r = nest->data;
  Place at = withoutAxis(place, r->axis);
  MlirValue sofar =
      readBuffer(scope, &tileOf(scope->e, r->result)->buffer, &at);
  giveResult(scope, r->result, &at,
             buildBinary(&scope->b, r->combiner, sofar,
                         visitSource(nest, scope, place)));
  return NO_VALUE;
}

// Along rows, the totals stay in registers. Down columns, each row is combined
// into the result's buffer.
void emitReduce(Emitter *e, MlirOperation op, bool isFused) {
  Reduction r = {operandOf(op, 0), resultOf(op), getIntAttr(op, "axis", 0),
                 combinerOf(op)};
  if (isFused)
    r.copy = bufferForResult(e, r.source);
  addResultBuffers(e, op);
  int lane = innerAxis(valueShape(r.source));
  Nest nest = nestOver(e, r.source, liveBox(e, r.source), lane);
  nest.sources = VALUES(r.source);
  nest.data = &r;
  if (lane == r.axis) {
    nest.visit = visitSource;
    nest.combiner = r.combiner;
    nest.total = elementType(typeOf(r.result));
    nest.finish = finishRow;
    // With one width, it does not matter where the masked loop takes over.
    if (isBatchInvariant(op) && isOrderedSum(op))
      nest.mostLanes = nest.lanes;
  } else {
    Nest start = nestOverResult(e, r.result, wholeBox(e, r.result));
    start.visit = visitStart;
    start.data = &r;
    emitNest(e, &start);
    nest.visit = visitColumns;
  }
  emitNest(e, &nest);
  if (isFused)
    tileOf(e, r.source)->buffer = r.copy;
}

//===--- tile.fold and tile.scan ------------------------------------------===//

// Both work in place, in a copy of each source.
typedef struct {
  MlirOperation op;
  int axis;
  intptr_t count;
  Buffer *buffers;
  MlirValue distance; // From an element to the one that it is combined with.
  bool isOwnFirst;
} Combining;

static Values emitRegion(Emitter *e, Builder *b, MlirBlock region,
                         Values arguments) {
  Map lanes = {e->arena};
  for (intptr_t i = 0; i < arguments.count; i++)
    mapValue(&lanes, mlirBlockGetArgument(region, i), arguments.at[i]);
  for (MlirOperation op = firstOp(region);; op = nextOp(op)) {
    Values operands = operandsOf(e->arena, op);
    FOR_EACH (operand, operands)
      *operand = mappedValue(&lanes, *operand);
    if (opKind(op) == OpCombined)
      return operands;
    for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
      mapValue(&lanes, mlirOperationGetResult(op, i),
               emitElementwise(e, b, mlirOperationGetResult(op, i), operands));
  }
}

static MlirValue visitPair(const Nest *nest, Scope *scope, const Place *place) {
  const Combining *c = nest->data;
  Builder *b = &scope->b;
  Place other = *place;
  other.at[c->axis] = buildBinary(b, OpAddI, place->at[c->axis], c->distance);
  Values arguments = allocValues(scope->e->arena, 2 * c->count);
  MlirValue *own = arguments.at + (c->isOwnFirst ? 0 : c->count),
            *others = arguments.at + (c->isOwnFirst ? c->count : 0);
  for (intptr_t i = 0; i < c->count; i++) {
    own[i] = readBuffer(scope, &c->buffers[i], place);
    others[i] = readBuffer(scope, &c->buffers[i], &other);
  }
  Values results = emitRegion(scope->e, b, blockOf(c->op, 0), arguments);
  for (intptr_t i = 0; i < c->count; i++) {
    MlirValue value = buildSpread(b, results.at[i], scope->lanes);
    writeBuffer(scope, &c->buffers[i], place,
                scope->active.ptr ? buildSelect(b, scope->active, value, own[i])
                                  : value);
  }
  return NO_VALUE;
}

static Combining copySources(Emitter *e, MlirOperation op) {
  Combining c = {op, getIntAttr(op, "axis", 0), mlirOperationGetNumOperands(op),
                 .isOwnFirst = opKind(op) == OpFold};
  c.buffers = ARENA_ARRAY(e->arena, Buffer, c.count);
  addResultBuffers(e, op);
  for (intptr_t i = 0; i < c.count; i++) {
    MlirValue source = operandOf(op, i);
    c.buffers[i] = opKind(op) == OpFold
                       ? newBuffer(e, source, endOfOp(e))
                       : tileOf(e, mlirOperationGetResult(op, i))->buffer;
    emitFill(e, &c.buffers[i], source, wholeBox(e, source));
  }
  return c;
}

static void emitPairs(Emitter *e, Combining *c, Box box) {
  Nest nest = nestOverResult(e, operandOf(c->op, 0), box);

  nest.visit = visitPair;
  nest.data = c;
  emitNest(e, &nest);
}

static MlirValue visitFolded(const Nest *nest, Scope *scope,
                             const Place *place) {
  const Combining *c = nest->data;
  Builder *b = &scope->b;
  MlirValue length = tileOf(scope->e, operandOf(c->op, 0))->length[c->axis];
  Place first = withAxis(place, c->axis, buildI64(b, 0));
  MlirValue hasAny = buildCompare(b, CmpSgt, length, buildI64(b, 0));
  for (intptr_t i = 0; i < c->count; i++) {
    // With no elements, the buffer is only its slack.
    Buffer buffer = c->buffers[i];
    for (int axis = 0; axis < buffer.rank; axis++)
      first.at[axis] = buildSelect(b, hasAny, first.at[axis], buildI64(b, 0));
    MlirValue value = readBuffer(scope, &buffer, &first);
    giveResult(scope, mlirOperationGetResult(c->op, i), place,
               buildSelect(b, hasAny, value, buildZero(b, typeOf(value))));
  }
  return NO_VALUE;
}

// The second half of the axis is combined into the first, until one is left.
void emitFold(Emitter *e, MlirOperation op) {
  Combining c = copySources(e, op);
  Box box = wholeBox(e, operandOf(op, 0));
  Builder outer = e->b;
  MlirOperation halving =
      buildWhile(&outer, VALUES(box.end[c.axis]), NO_VALUES);
  Builder test = builderIn(halving, 0);
  MlirValue left = mlirBlockGetArgument(test.block, 0);
  buildEffect(
      &test, OpCondition,
      VALUES(buildCompare(&test, CmpSgt, left, buildI64(&test, 1)), left));
  e->b = builderIn(halving, 1);
  left = mlirBlockGetArgument(e->b.block, 0);
  box.end[c.axis] = buildBinaryInt(&e->b, OpShrUI, left, 1);
  c.distance = buildBinary(&e->b, OpSubI, left, box.end[c.axis]);
  emitPairs(e, &c, box);
  buildEffect(&e->b, OpYield, VALUES(c.distance));
  e->b = outer;
  box = wholeBox(e, resultOf(op));
  emitNest(e, &(Nest){box, box.rank - 1, 1, .visit = visitFolded, .data = &c});
}

// Where `takes` is true, the lanes are combined with those that precede them.
static void combineLanes(Scope *scope, const Combining *c, Values lanes,
                         MlirValue takes) {
  Values combined = emitRegion(scope->e, &scope->b, blockOf(c->op, 0), lanes);
  for (intptr_t i = 0; i < c->count; i++) {
    MlirValue *own = &lanes.at[c->count + i];
    *own =
        buildSelect(&scope->b, takes,
                    buildSpread(&scope->b, combined.at[i], scope->lanes), *own);
  }
}

// Scans a vector in rounds that double their distance, and then adds what the
// vector before it ended with. `place` counts in the scan's direction.
static MlirValue visitScanned(const Nest *nest, Scope *scope,
                              const Place *place) {
  const Combining *c = nest->data;
  Builder *b = &scope->b;
  Arena *arena = scope->e->arena;
  int count = scope->lanes, back = hasAttr(c->op, "reverse") ? 1 : -1;
  MlirValue length = nest->box.end[c->axis], zero = buildI64(b, 0);
  Place at = *place;
  if (back > 0)
    at.at[c->axis] = buildBinary(
        b, OpSubI,
        buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpSubI, length, 1), -count),
        place->at[c->axis]);
  MlirValue first = at.at[c->axis];
  MlirValue filled =
      buildBinaryInt(b, OpMinSI, buildBinary(b, OpSubI, length, first), count);
  filled = buildSpread(b, buildResize(b, filled, 32, false), count);
  Values lanes = allocValues(arena, 2 * c->count);
  MlirValue *own = lanes.at + c->count;
  for (intptr_t i = 0; i < c->count; i++)
    own[i] = readBuffer(scope, &c->buffers[i], &at);
  int64_t *picks = ARENA_ARRAY(arena, int64_t, count);
  for (int distance = 1; distance < count; distance *= 2) {
    for (int lane = 0; lane < count; lane++)
      picks[lane] = (lane + back * distance) & (count - 1);
    for (intptr_t i = 0; i < c->count; i++)
      lanes.at[i] = buildPicks(b, own[i], own[i], picks, count);
    MlirValue partners =
        buildBinaryInt(b, OpAddI, buildLaneNumbers(b, typeOf(filled)),
                       (int64_t)back * distance);
    combineLanes(
        scope, c, lanes,
        buildCompare(b, CmpUlt, partners,
                     back > 0 ? filled : buildInt(b, typeOf(filled), count)));
  }
  MlirValue follows = buildCompare(b, CmpSgt, place->at[c->axis], zero);
  Place before = laneAt(
      &at, buildSelect(b, follows,
                       buildBinaryInt(b, OpAddI, first, back > 0 ? count : -1),
                       first));
  for (intptr_t i = 0; i < c->count; i++)
    lanes.at[i] =
        buildSpread(b, readBuffer(scope, &c->buffers[i], &before), count);
  combineLanes(scope, c, lanes, follows);
  for (intptr_t i = 0; i < c->count; i++)
    writeBuffer(scope, &c->buffers[i], &at, own[i]);
  return NO_VALUE;
}

// Down columns, each row is combined with the one before it, which is finished.
void emitScan(Emitter *e, MlirOperation op) {
  Combining c = copySources(e, op);
  Builder *b = &e->b;
  Box box = wholeBox(e, resultOf(op));
  Nest nest = nestOverResult(e, resultOf(op), box);
  if (nest.lane == c.axis) {
    nest.mostLanes = nest.lanes;
    nest.visit = visitScanned;
    nest.data = &c;
    emitNest(e, &nest);
    return;
  }
  MlirValue last = buildBinaryInt(b, OpSubI, box.end[c.axis], 1);
  for (intptr_t i = 0; hasAttr(op, "reverse") && i < c.count; i++) {
    MlirValue *stride = &c.buffers[i].stride[c.axis];
    c.buffers[i].base = buildOffset(b, c.buffers[i].base,
                                    buildBinary(b, OpMulI, last, *stride));
    *stride = buildBinaryInt(b, OpMulI, *stride, -1);
  }
  box.start[c.axis] = buildI64(b, 1);
  c.distance = buildI64(b, -1);
  emitPairs(e, &c, box);
}

//===--- tile.topk and tile.histogram -------------------------------------===//

static MlirValue visitConstant(const Nest *nest, Scope *scope,
                               const Place *place) {
  MlirValue result = resultOf(scope->e->op);
  giveResult(scope, result, place,
             buildInt(&scope->b, withLanes(typeOf(result), scope->lanes),
                      *(const int64_t *)nest->data));
  return NO_VALUE;
}

// Starts the result as a constant, and then visits each element of the source.
static void emitCounting(Emitter *e, MlirOperation op, int64_t start, int lane,
                         MlirValue (*visit)(const Nest *, Scope *,
                                            const Place *)) {
  addResultBuffers(e, op);
  Nest nest = nestOverResult(e, resultOf(op), wholeBox(e, resultOf(op)));
  nest.visit = visitConstant;
  nest.data = &start;
  emitNest(e, &nest);
  emitNest(e, &(Nest){wholeBox(e, operandOf(op, 0)), lane, 1, .visit = visit});
}

// A key that beats the last of the best so far sinks through them all.
static MlirValue visitKey(const Nest *nest, Scope *scope, const Place *place) {
  Emitter *e = scope->e;
  Builder *b = &scope->b;
  const Tile *best = tileOf(e, resultOf(e->op));
  MlirValue key = evaluate(scope, operandOf(e->op, 0), place);
  MlirValue count = best->length[nest->lane];
  Place at = *place;
  at.at[nest->lane] = buildBinaryInt(b, OpSubI, count, 1);
  Builder beats = buildWhen(
      b, buildCompare(b, CmpSgt, key, readBuffer(scope, &best->buffer, &at)));
  Loop loop = beginLoop(&beats, buildI64(&beats, 0), count, 1, VALUES(key));
  Scope body = scalarScope(e, loop.b);
  at.at[nest->lane] = loop.counter;
  MlirValue held = readBuffer(&body, &best->buffer, &at);
  writeBuffer(&body, &best->buffer, &at,
              buildBinary(&body.b, OpMaxSI, held, carriedBy(&loop, 0)));
  endLoop(&loop,
          VALUES(buildBinary(&body.b, OpMinSI, held, carriedBy(&loop, 0))));
  return NO_VALUE;
}

void emitTopK(Emitter *e, MlirOperation op) {
  int bits = elementBits(typeOf(resultOf(op)));
  emitCounting(e, op, bits == 64 ? INT64_MIN : INT32_MIN,
               getIntAttr(op, "axis", 0), visitKey);
}

static MlirValue visitSample(const Nest *nest, Scope *scope,
                             const Place *place) {
  (void)nest;
  Emitter *e = scope->e;
  Builder *b = &scope->b;
  const Tile *bins = tileOf(e, resultOf(e->op));
  MlirValue bin =
      buildResize(b, evaluate(scope, operandOf(e->op, 0), place), 64, false);
  Scope inside = scalarScope(
      e, buildWhen(b, buildCompare(b, CmpUlt, bin, bins->length[0])));
  Place at = {1, -1, {bin}};
  writeBuffer(&inside, &bins->buffer, &at,
              buildBinaryInt(&inside.b, OpAddI,
                             readBuffer(&inside, &bins->buffer, &at), 1));
  return NO_VALUE;
}

void emitHistogram(Emitter *e, MlirOperation op) {
  emitCounting(e, op, 0, 0, visitSample);
}
