#include "Lift.h"

#include <string.h>

static LiftedValue uniformValue(void) {
  LiftedValue value = {.coordinate = NoIndex};
  for (int axis = 0; axis < MaxRank; axis++)
    value.index[axis] = NoIndex;
  return value;
}

static bool setIndex(LiftedValue *value, int axis, int index) {
  if (index == NoIndex || value->index[axis] == index)
    return true;
  for (int other = 0; other < MaxRank; other++)
    if (value->index[other] == index)
      return false;
  value->depends |= 1u << index;
  bool wasFree = value->index[axis] == NoIndex;
  value->index[axis] = index;
  return wasFree;
}

// Takes in an operand of the same shape, or a scalar. It may be absent.
static bool unify(const Lifted *lifted, LiftedValue *value, MlirValue operand) {
  if (!operand.ptr)
    return true;
  const LiftedValue *other = liftedValue(lifted, operand);
  for (int axis = 0; other && axis < MaxRank; axis++)
    if (!setIndex(value, axis, other->index[axis]))
      return false;
  value->depends |= other ? other->depends : 0;
  return other;
}

// Axes of one length share an index, as they could be combined.
static bool setOwnIndex(Lifted *lifted, LiftedValue *value, MlirValue tile,
                        int axis, int *index) {
  Formula extent = traceLength(&lifted->site->tracer, tile, axis);
  *index = NoIndex;
  if (valueShape(tile).dim[axis] == 1)
    return true;
  if (!extent || varies(extent))
    return false;
  for (*index = GridIndices; *index < lifted->indexCount; ++*index)
    if (sameFormula(lifted->indices[*index].extent, extent))
      return setIndex(value, axis, *index);
  if (lifted->indexCount == MaxIndices)
    return false;
  lifted->indices[lifted->indexCount++] =
      (Index){extent, .length = lengthValue(tile, axis)};
  return setIndex(value, axis, *index);
}

// The grid's index whose block starts there, but for a shift that every program
// shares.
static int gridIndexAt(const Lifted *lifted, Formula start, Formula length,
                       bool *isShifted) {

  for (int index = 0; index < GridIndices; index++) {
    if (!sameFormula(length, lifted->indices[index].block))
      continue;
    Formula shift = normalForm(minus(start, lifted->indices[index].start));
    if (shift && !varies(shift)) {
      *isShifted = !formulaIs(shift, 0);
      return index;
    }
  }
  return NoIndex;
}

static bool liftAccess(Lifted *lifted, const Touch *touch, LiftedValue *value) {
  CallSite *site = lifted->site;
  Access access = accessOf(touch->op);
  Formula one = launchNumber(touch->op, 1);
  MlirValue tile = movedValue(touch->op);
  LiftedAccess *result = ARENA_NEW(site->arena, LiftedAccess);
  result->isExact = touch->isBlock;
  for (int axis = 0; axis < access.rank; axis++) {
    int step = (int)access.step[axis], *index = &result->index[axis];
    Formula start = traceValue(&site->tracer, access.index[axis]),
            length = step < 0 ? one : traceLength(&site->tracer, tile, step);
    bool isShifted = !formulaIs(start, 0);
    *index = gridIndexAt(lifted, start, length, &isShifted);
    if (*index != NoIndex) {
      if (!formulaIs(length, 1) && !setIndex(value, step, *index))
        return false;
      value->depends |= 1u << *index;
    } else if (!unify(lifted, value, access.index[axis]) ||
               (step >= 0 && !setOwnIndex(lifted, value, tile, step, index))) {
      return false;
    }
    for (int earlier = 0; earlier < axis && *index != NoIndex; earlier++)
      if (result->index[earlier] == *index)
        return false;
    result->isExact &=
        !isShifted &&
        sameFormula(windowOf(site, touch)->size[axis],
                    *index == NoIndex ? one : lifted->indices[*index].extent);
  }
  if (!unify(lifted, value, access.mask) ||
      !unify(lifted, value, access.other) ||
      !unify(lifted, value, access.value))
    return false;
  result->depends = value->depends;
  mapSet(&lifted->accesses, touch->op.ptr, result);
  return true;
}

// `program_id(g) * B + arange(B)`, in either order.
static bool liftCoordinate(Lifted *lifted, MlirOperation add,
                           LiftedValue *value) {
  for (int i = 0; i < 2 && opKind(add) == OpAddI; i++) {
    MlirOperation splat = definingOp(operandOf(add, i));
    MlirValue steps = operandOf(add, 1 - i);
    bool isShifted = true;
    if (opKind(splat) != OpSplat || definingKind(steps) != OpArange)
      continue;
    int index = gridIndexAt(
        lifted, traceValue(&lifted->site->tracer, operandOf(splat, 0)),
        traceLength(&lifted->site->tracer, steps, 0), &isShifted);
    if (!isShifted && valueShape(steps).dim[0] != 1)
      return setIndex(value, 0, value->coordinate = index);
  }
  return false;
}

static bool liftShapeOp(Lifted *lifted, MlirOperation op, LiftedValue *value) {
  const LiftedValue *source = liftedValue(lifted, operandOf(op, 0));
  if (!source)
    return false;
  Shape from = valueShape(operandOf(op, 0)), to = valueShape(resultOf(op));
  int64_t order[MaxRank], dropped = getIntAttr(op, "axis", 0);
  value->depends = source->depends;
  if (opKind(op) == OpTranspose) {
    getIntsAttr(op, "order", order, MaxRank);
    for (int axis = 0; axis < to.rank; axis++)
      value->index[axis] = source->index[order[axis]];
    return true;
  }
  if (opKind(op) == OpReduce) {
    int index = source->index[dropped];
    if (index < GridIndices)
      return false;
    for (int axis = 0; axis < to.rank; axis++)
      value->index[axis] = source->index[axis + (axis >= dropped)];
    value->depends &= ~(1u << index);
    return lifted->indices[index].isReduced = true;
  }
  if (!sameShape(withoutUnitAxes(from), withoutUnitAxes(to)))
    return false;
  for (int axis = 0, next = 0; axis < to.rank; axis++) {
    while (to.dim[axis] != 1 && from.dim[next] == 1)
      next++;
    value->index[axis] = to.dim[axis] == 1 ? NoIndex : source->index[next++];
  }
  return true;
}

// A scalar that says which row, say, is at hand.
static bool liftPlace(const Lifted *lifted, MlirValue scalar,
                      LiftedValue *value) {
  bool isShifted = true;
  int index = gridIndexAt(lifted, traceValue(&lifted->site->tracer, scalar),
                          launchNumber(lifted->site->kernel, 1), &isShifted);
  if (isShifted || elementBits(typeOf(scalar)) != 64)
    return false;
  value->coordinate = index;
  value->depends = 1u << index;
  return true;
}

static bool liftValue(Lifted *lifted, MlirOperation op, LiftedValue *value) {
  if (liftPlace(lifted, resultOf(op), value))
    return true;
  switch (opKind(op)) {
  case OpConstant:
    return !isTile(typeOf(resultOf(op)));
  case OpDim:
    return isViewParameter(operandOf(op, 0));
  case OpArange:
    return setOwnIndex(lifted, value, resultOf(op), 0, &value->coordinate) &&
           value->coordinate != NoIndex;
  case OpSplat:
  case OpBroadcast:
    return unify(lifted, value, operandOf(op, 0));
  case OpReshape:
  case OpTranspose:
  case OpReduce:
    return liftShapeOp(lifted, op, value);
  default:
    break;
  }
  if (liftCoordinate(lifted, op, value))
    return true;
  if (!isElementwise(op) && opKind(op) != OpCast)
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!unify(lifted, value, operandOf(op, i)))
      return false;
  lifted->work += value->depends && isTile(typeOf(resultOf(op)));
  return true;
}

// Gives an index to each way in which the stores cut an axis.
static bool measureBlocks(Lifted *lifted) {
  CallSite *site = lifted->site;
  int count = 0;
  FOR_EACH (touch, site->touches) {
    if (touch->isWrite && !isPartition(site, touch))
      return false;
    for (int axis = 0; touch->isWrite && axis < windowOf(site, touch)->rank;
         axis++) {
      if (varies(touch->start[axis]) && count < GridIndices &&
          gridIndexAt(lifted, touch->start[axis], touch->length[axis],
                      &(bool){0}) == NoIndex)
        lifted->indices[count++] =
            (Index){windowOf(site, touch)->size[axis], touch->start[axis],
                    touch->length[axis]};
    }
  }
  return true;
}

static bool isNeeded(MlirValue value, Map *visited) {
  if (mapGet(visited, value.ptr))
    return false;
  mapValue(visited, value, value);
  FOR_EACH_USE (use, value) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (isAccess(opKind(user))) {
      Access access = accessOf(user);
      if (sameValue(access.value, value) || sameValue(access.mask, value) ||
          sameValue(access.other, value))
        return true;
    } else if (mlirOperationGetNumResults(user) &&
               isNeeded(resultOf(user), visited)) {
      return true;
    }
  }
  return false;
}

static bool isPointwise(const Lifted *lifted) {
  const CallSite *site = lifted->site;
  const LiftedAccess *first = liftedAccess(lifted, site->touches.at[0].op);
  FOR_EACH (touch, site->touches) {
    const LiftedAccess *access = liftedAccess(lifted, touch->op);
    if (!access || !access->isExact || !access->depends ||
        windowOf(site, touch)->rank != windowOf(site, site->touches.at)->rank ||
        memcmp(access->index, first->index, sizeof first->index) != 0)
      return false;
  }
  Map visited = {site->arena};
  Ops ops = nestedOps(site->arena, site->kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpReduce ||
        (kind == OpFor &&
         isNeeded(mlirBlockGetArgument(blockOf(*op, 0), 0), &visited)) ||
        ((kind == OpProgramId || kind == OpArange) &&
         isNeeded(resultOf(*op), &visited)))
      return false;
  }
  return true;
}

// Each element of its view has one value, however the kernel is cut.
static bool isFunctionOfPlace(const Lifted *lifted, MlirOperation store) {
  const LiftedAccess *access = liftedAccess(lifted, store);
  IndexSet own = 0;
  for (int axis = 0; access && axis < accessOf(store).rank; axis++)
    own |= access->index[axis] == NoIndex ? 0 : 1u << access->index[axis];
  return access && access->isExact && access->depends == own;
}

// Returns why the body cannot be lifted, or null. A value that cannot be lifted
// is no obstacle unless a store needs it.
static const char *liftBody(Lifted *lifted) {
  CallSite *site = lifted->site;
  const Touch *touch = site->touches.at, *end = touch + site->touches.count;
  bool hasStore = false;
  Ops ops = nestedOps(site->arena, site->kernel);
  FOR_EACH (at, ops) {
    MlirOperation op = *at;
    OpKind kind = opKind(op);
    LiftedValue *value = ARENA_NEW(site->arena, LiftedValue);
    *value = uniformValue();
    if (kind == OpReturn || kind == OpAssume || kind == OpYield)
      continue;
    if (kind == OpFor && !mlirOperationGetNumResults(op)) {
      MlirValue counter = mlirBlockGetArgument(blockOf(op, 0), 0);
      if (liftPlace(lifted, counter, value))
        mapSet(&lifted->values, counter.ptr, value);
      continue;
    }
    bool isTouch = kind == OpLoad || kind == OpStore;
    if (mlirOperationGetNumRegions(op) ||
        (isTouch ? touch == end || !sameOp(touch->op, op) ||
                       !isViewParameter(operandOf(op, 0))
                 : !isEffectFree(op) || mlirOperationGetNumResults(op) != 1))
      return "it has a branch, a scan, a reduction with its own function, a "
             "smaller view, a side effect or a loop that carries values";
    bool isLifted = isTouch ? liftAccess(lifted, touch++, value)
                            : liftValue(lifted, op, value);
    hasStore |= kind == OpStore;
    if (kind == OpStore && !isFunctionOfPlace(lifted, op))
      return "what it stores depends on how it is cut into programs";
    if (isLifted && kind != OpStore)
      mapSet(&lifted->values, resultOf(op).ptr, value);
  }
  return hasStore ? NULL : "it stores nothing";
}

Lifted *lift(CallSite *site, const char **obstacle) {
  Arena *arena = site->arena;
  Lifted *lifted = ARENA_NEW(arena, Lifted);
  *lifted = (Lifted){site, .indexCount = GridIndices, .values = {arena},
                     .accesses = {arena}};
  for (intptr_t i = 0; i < site->formals.count; i++) {
    LiftedValue *value = ARENA_NEW(arena, LiftedValue);
    *value = uniformValue();
    mapSet(&lifted->values,
           mlirBlockGetArgument(blockOf(site->kernel, 0), i).ptr, value);
  }
  *obstacle = measureBlocks(lifted)
                  ? liftBody(lifted)
                  : "its stores do not cover their views block by block";
  if (*obstacle)
    return NULL;
  lifted->isPointwise = isPointwise(lifted);
  return lifted;
}
