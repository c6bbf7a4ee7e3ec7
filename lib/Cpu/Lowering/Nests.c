// Nests.c: the loops over a tile.
//
// A row has two. The first takes several vectors at a time, with no masks, for
// as long as every access is whole. The second takes the rest, a masked vector
// at a time. What the lanes share is computed once, before both.

#include "Emitter.h"

#include "tilec/Dialect/Combiner.h"

#include <math.h>

Box wholeBox(Emitter *e, MlirValue tile) {
  Box box = {valueShape(tile).rank};
  for (int axis = 0; axis < box.rank; axis++) {
    box.start[axis] = buildI64(&e->b, 0);
    box.end[axis] = tileOf(e, tile)->length[axis];
  }
  return box;
}

Box liveBox(Emitter *e, MlirValue tile) {
  Box box = wholeBox(e, tile);
  for (int axis = 0; axis < box.rank; axis++)
    box.end[axis] =
        emitExtent(e, edgeOfTile(&e->edges, tile, axis), box.end[axis]);
  return box;
}

int lanesAlong(const Emitter *e, int64_t length) {
  int lanes = e->cpu->vectorBytes / (int)sizeof(float);
  return length == DYNAMIC_SIZE ? lanes
                                : (int)minInt(lanes, ceilPowerOfTwo(length));
}

Nest nestOver(const Emitter *e, MlirValue tile, Box box, int lane) {
  int64_t length = box.rank ? valueShape(tile).dim[lane] : 1;
  return (Nest){box, lane, lanesAlong(e, length),
                length == DYNAMIC_SIZE ? 0 : 1 << floorLog2(length)};
}

//===--- What a body holds ------------------------------------------------===//

typedef struct {
  Access access;
  Place place;
} Site;

typedef struct {
  Scope *row;
  Map seen;         // The places at which each tile was met.
  VEC(Site) sites;  // The accesses that may be plain vectors.
  int ops, words;   // How many ops, and the 32-bit words of the widest lane.
  bool isIrregular; // Some op works on one lane at a time.
} Survey;

static bool meet(Survey *survey, MlirValue tile, const Place *place) {
  typedef VEC(Place) Places;
  Arena *arena = survey->seen.arena;
  Places *places = mapGet(&survey->seen, tile.ptr);
  if (!places)
    mapSet(&survey->seen, tile.ptr, places = ARENA_NEW(arena, Places));
  FOR_EACH (known, *places)
    if (samePlace(known, place))
      return false;
  VEC_PUSH(arena, *places, *place);
  return true;
}

static void surveyTile(Survey *survey, MlirValue tile, const Place *place);

static void surveyAccess(Survey *survey, const Access *access,
                         const Place *place) {
  if (mayBeContiguous(survey->row, access, place))
    VEC_PUSH(survey->seen.arena, survey->sites, {*access, *place});
  else
    survey->isIrregular = true;
  // Only a load in a mask or in `other` matters here, and not the arithmetic.
  int ops = survey->ops, words = survey->words;
  surveyTile(survey, access->mask, place);
  surveyTile(survey, access->other, place);
  survey->ops = ops + 1;
  survey->words = words;
}

static void surveyTile(Survey *survey, MlirValue tile, const Place *place) {
  Emitter *e = survey->row->e;
  if (!tile.ptr || isUniformAt(e, tile, place) || !meet(survey, tile, place))
    return;
  MlirOperation op = inlinedOp(e, tile);
  OpKind kind = opKind(op);
  survey->words = (int)maxInt(survey->words, elementBits(typeOf(tile)) / 32);
  if (!op.ptr) {
    survey->isIrregular |=
        !isCloselyStrided(&tileOf(e, tile)->buffer, place->lane);
  } else if (isRegrouping(op)) {
    survey->ops++;
  } else if (kind == OpLoad) {
    Access access = accessOf(op);
    surveyAccess(survey, &access, place);
  } else {
    survey->isIrregular |= isIntDivision(kind) || kind == OpGather ||
                           kind == OpSwap || kind == OpLibdevice;
    // A function such as exp is a dozen ops.
    survey->ops += kind >= OpExp && kind <= OpPowF ? 12 : !isShapeOp(kind);
    Place from = operandPlace(&survey->row->b, op, place);
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      surveyTile(survey, operandOf(op, i), &from);
  }
}

// A short body needs several vectors to hide its latency and the loop's own
// work. A long one would only run out of registers.
static int wideLanes(const Nest *nest, const Survey *survey) {
  enum { MostVectors = 4, MostInstructions = 64 };
  int vectors = MostVectors / survey->words;
  while (vectors > 1 &&
         survey->ops * survey->words * vectors > MostInstructions)
    vectors /= 2;
  int lanes = nest->lanes * vectors;
  return (int)maxInt(nest->lanes,
                     nest->mostLanes ? minInt(lanes, nest->mostLanes) : lanes);
}

//===--- Rows -------------------------------------------------------------===//

// Shortens a run from the row's start, `lanes` at a time, until it is whole.
static MlirValue emitWholeCount(const Survey *survey, Builder *b,
                                MlirValue most, int lanes) {
  if (!survey->sites.count)
    return most;
  MlirOperation search = buildWhile(b, VALUES(most), NO_VALUES);
  Builder test = builderIn(search, 0);
  MlirValue count = mlirBlockGetArgument(test.block, 0);
  MlirType flag = intType(b->context, 1);
  MlirOperation some =
      buildIf(&test, buildCompare(&test, CmpSgt, count, buildI64(&test, 0)),
              &flag, 1, true);
  Scope scope = scalarScope(survey->row->e, builderIn(some, 0));
  MlirValue isWhole = buildBool(&scope.b, true);
  FOR_EACH (site, survey->sites)
    isWhole =
        buildBoth(&scope.b, isWhole,
                  emitIsWhole(&scope, &site->access, &site->place, count));
  buildEffect(&scope.b, OpYield,
              VALUES(buildBinaryInt(&scope.b, OpXorI, isWhole, 1)));
  Builder none = builderIn(some, 1), shorter = builderIn(search, 1);
  buildEffect(&none, OpYield, VALUES(buildBool(&none, false)));
  buildEffect(&test, OpCondition, VALUES(resultOf(some), count));
  buildEffect(
      &shorter, OpYield,
      VALUES(buildBinaryInt(&shorter, OpSubI,
                            mlirBlockGetArgument(shorter.block, 0), lanes)));
  return resultOf(search);
}

static MlirValue buildActive(Builder *b, MlirValue at, MlirValue end,
                             int lanes) {
  MlirValue left =
      buildBinaryInt(b, OpMinSI, buildBinary(b, OpSubI, end, at), lanes);
  left = buildSpread(b, buildResize(b, left, 32, false), lanes);
  return buildCompare(b, CmpSlt, buildLaneNumbers(b, typeOf(left)), left);
}

// Combines the halves of a total until it has so many lanes.
static MlirValue buildNarrowed(const Nest *nest, Builder *b, MlirValue total,
                               int lanes) {
  for (int half; (half = lanesOf(typeOf(total)) / 2) >= lanes;)
    total = buildBinary(b, nest->combiner, buildLaneRange(b, total, 0, half),
                        buildLaneRange(b, total, half, half));
  return total;
}

// The row's length if it is fixed, and else -1.
static int64_t fixedLength(const Nest *nest) {
  int64_t end;
  return isZero(nest->box.start[nest->lane]) &&
                 constantInt(nest->box.end[nest->lane], &end)
             ? end
             : -1;
}

// One loop along a row. `scope` is a model of its body's.
static MlirValue emitSweep(const Nest *nest, Builder *b, Scope scope,
                           Place place, MlirValue from, MlirValue to,
                           MlirValue total, bool isMasked) {
  if (nest->combiner)
    total = total.ptr ? buildNarrowed(nest, b, total, scope.lanes)
                      : buildIdentity(b, nest->combiner,
                                      withLanes(nest->total, scope.lanes));
  // With a single trip there is no loop, so the coordinate is a constant.
  bool isOnce = isZero(from) && fixedLength(nest) == scope.lanes &&
                constantInt(to, &(int64_t){0});
  Loop loop = isOnce ? (Loop){NO_OP, *b, from}
                     : beginLoop(b, from, to, scope.lanes,
                                 (Values){&total, total.ptr != NULL});
  scope.b = loop.b;
  scope.values = (Map){scope.e->arena};
  if (isMasked)
    scope.active = buildActive(&scope.b, loop.counter, to, scope.lanes);
  place.at[nest->lane] = loop.counter;
  FOR_EACH (ahead, scope.e->prefetches)
    if (scope.isWhole)
      emitPrefetch(&scope, ahead, &place);
  MlirValue value = nest->visit(nest, &scope, &place);
  if (isOnce)
    return total.ptr ? buildBinary(b, nest->combiner, total, value) : total;
  if (!total.ptr) {
    endLoop(&loop, NO_VALUES);
    return NO_VALUE;
  }
  MlirValue sofar = carriedBy(&loop, 0);
  value = buildBinary(&loop.b, nest->combiner, sofar, value);
  endLoop(&loop,
          VALUES(isMasked ? buildSelect(&loop.b, scope.active, value, sofar)
                          : value));
  return resultOf(loop.op);
}

static MlirValue emitVectorRow(Emitter *e, const Nest *nest, Builder *b,
                               const Place *place) {
  MlirValue start = nest->box.start[nest->lane],
            end = nest->box.end[nest->lane];
  MlirValue length = buildBinary(b, OpSubI, end, start), total = NO_VALUE;
  Scope row = scalarScope(e, builderBefore(definingOp(buildI64(b, 0))));
  Survey survey = {&row, {e->arena}, .words = 1};
  Place each = *place;
  for (int i = 0; i < maxInt(nest->shortCount, 1); i++) {
    if (nest->shortCount)
      each.at[nest->shortAxis] = nest->shortPlaces[i];
    FOR_EACH (source, nest->sources)
      surveyTile(&survey, *source, &each);
  }
  if (nest->store)
    surveyAccess(&survey, nest->store, place);

  Scope body = {e,
                .lanes = wideLanes(nest, &survey),
                .row = &row,
                .rowStart = start,
                .isWhole = true,
                .isAligned = isZero(start)};
  int64_t fixed = fixedLength(nest);
  if (!survey.isIrregular && (survey.sites.count || body.lanes > nest->lanes) &&
      (fixed < 0 || fixed >= body.lanes)) {
    MlirValue count = emitWholeCount(
        &survey, b,
        fixed < 0 ? buildBinaryInt(b, OpAndI, length, -body.lanes)
                  : buildI64(b, fixed & -body.lanes),
        body.lanes);
    MlirValue middle = buildBinary(b, OpAddI, start, count);
    total = emitSweep(nest, b, body, *place, start, middle, total, false);
    if (!survey.sites.count && fixed % body.lanes == 0)
      return total;
    start = middle;
  }
  body.lanes = nest->lanes;
  body.isWhole = false;
  return emitSweep(nest, b, body, *place, start, end, total,
                   fixed % nest->lanes != 0);
}

// The greatest of no floats is an infinity, but the identity is NaN.
MlirValue buildEmptyTotal(Builder *b, OpKind combiner, MlirType type) {
  if (combiner == OpMaxNumF || combiner == OpMinNumF)
    return buildFloat(b, type, combiner == OpMaxNumF ? -INFINITY : INFINITY);
  return combiner == OpAddF ? buildZero(b, type)
                            : buildIdentity(b, combiner, type);
}

// A row with no elements must not evaluate even what its lanes would share.
static void emitRow(Emitter *e, const Nest *nest, Builder *b, Place place) {
  MlirValue start = nest->box.start[nest->lane],
            end = nest->box.end[nest->lane], total;
  place.at[nest->lane] = start;
  MlirOperation some = buildIf(b, buildCompare(b, CmpSlt, start, end),
                               &nest->total, nest->combiner != OpOther, false);
  Builder inside = builderIn(some, 0);
  if (nest->lanes > 1) {
    place.lane = nest->lane;
    total = emitVectorRow(e, nest, &inside, &place);
  } else {
    total = emitSweep(nest, &inside, scalarScope(e, inside), place, start, end,
                      NO_VALUE, false);
  }
  if (!nest->combiner) {
    buildEffect(&inside, OpYield, NO_VALUES);
    return;
  }
  buildEffect(&inside, OpYield, VALUES(buildNarrowed(nest, &inside, total, 1)));
  Builder empty = builderIn(some, 1);
  buildEffect(&empty, OpYield,
              VALUES(buildEmptyTotal(&empty, nest->combiner, nest->total)));
  Scope after = scalarScope(e, *b);
  place.lane = -1;
  nest->finish(nest, &after, &place, resultOf(some));
}

static void emitAxes(Emitter *e, const Nest *nest, Builder *b, Place *place,
                     int axis) {
  int64_t end;
  if (axis == nest->box.rank) {
    emitRow(e, nest, b, *place);
  } else if (axis == nest->lane ||
             (isZero(nest->box.start[axis]) &&
              constantInt(nest->box.end[axis], &end) && end == 1)) {
    place->at[axis] = nest->box.start[axis];
    emitAxes(e, nest, b, place, axis + 1);
  } else {
    Loop loop =
        beginLoop(b, nest->box.start[axis], nest->box.end[axis], 1, NO_VALUES);
    place->at[axis] = loop.counter;
    emitAxes(e, nest, &loop.b, place, axis + 1);
    endLoop(&loop, NO_VALUES);
  }
}

void emitNest(Emitter *e, const Nest *nest) {
  Place place = {nest->box.rank, -1};
  Scope scope = scalarScope(e, e->b);
  if (place.rank)
    emitAxes(e, nest, &e->b, &place, 0);
  else
    nest->visit(nest, &scope, &place);
}
