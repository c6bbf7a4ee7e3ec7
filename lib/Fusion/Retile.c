// Retile.c: a frame gives each of the guest's indices a start and, unless the
// anchor takes one value of it at a time, an axis. Each value is then rebuilt
// on demand, with just the axes of the indices that it depends on.
#include "Retile.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Support/Bits.h"

#include <string.h>

// Shorter runs of neighbours than this waste most of each memory transaction.
enum { LeastRun = 16 };
enum { ChunkElements = 16384, ShortestChunk = 32, LongestChunk = 4096 };

typedef unsigned AxisSet;

typedef struct {
  bool isPlaced, isWhole;
  MlirValue start; // Null for 0.
  AxisSet axes;
} Placement;

struct Frame {
  Retiling *retiling;
  Builder b;
  Placement at[MaxIndices];
  Shape shape;
  MlirValue sizes[MaxRank]; // Of the axes of run-time length.
  // Of the anchor, if the guest's views take its shape in place of their own.
  const Window *reshaped;
  Access pivot;
  Map built;
  Frame *parent; // Builds the values that depend on none of `varying`.
  IndexSet varying;
};

static Arena *arenaOf(const Frame *f) { return f->retiling->signature->arena; }
static CallSite *guestOf(const Frame *f) { return f->retiling->guest->site; }

bool obstruct(Retiling *retiling, const char *obstacle) {
  retiling->obstacle = retiling->obstacle ? retiling->obstacle : obstacle;
  return false;
}

//===--- Shapes -----------------------------------------------------------===//

static AxisSet axesFor(const Frame *f, IndexSet indices) {
  AxisSet axes = 0;
  for (int i = 0; i < MaxIndices; i++)
    axes |= indices >> i & 1 ? f->at[i].axes : 0;
  return axes;
}

static int placeAmong(AxisSet axes, AxisSet axis) {
  return countBits(axes & (axis - 1));
}

// Axes outside `kept` have length 1.
static MlirType typeFor(const Frame *f, AxisSet axes, AxisSet kept,
                        MlirType element, Values *sizes) {
  Shape shape = {0};
  for (int axis = 0; axis < f->shape.rank; axis++) {
    if (!(axes >> axis & 1))
      continue;
    shape.dim[shape.rank++] = kept >> axis & 1 ? f->shape.dim[axis] : 1;
    if (sizes && f->sizes[axis].ptr)
      VEC_PUSH(arenaOf(f), *sizes, f->sizes[axis]);
  }
  return tileType(shape, elementType(element));
}

static MlirValue spread(Frame *f, MlirValue value, AxisSet from, AxisSet to) {
  if (from == to)
    return value;
  MlirType element = typeOf(value);
  if (from)
    value = buildValue(&f->b, OpReshape, typeFor(f, to, from, element, NULL),
                       VALUES(value));
  Values operands = {0};
  VEC_PUSH(arenaOf(f), operands, value);
  MlirType type = typeFor(f, to, to, element, &operands);
  return buildValue(&f->b, from ? OpBroadcast : OpSplat, type, operands);
}

static MlirValue buildCoordinate(Frame *f, int index) {
  const Placement *at = &f->at[index];
  MlirValue start = at->start.ptr ? at->start : buildI64(&f->b, 0);
  if (!at->axes)
    return start;
  Values sizes = {0};
  MlirType type = typeFor(f, at->axes, at->axes, typeOf(start), &sizes);
  MlirValue steps = buildValue(&f->b, OpArange, type, sizes);
  return at->start.ptr
             ? buildBinary(&f->b, OpAddI, spread(f, start, 0, at->axes), steps)
             : steps;
}

//===--- Values -----------------------------------------------------------===//

static MlirValue build(Frame *f, MlirValue value);

static AxisSet axesOfValue(const Frame *f, MlirValue value) {
  return axesFor(f, liftedValue(f->retiling->guest, value)->depends);
}

static MlirValue buildOn(Frame *f, MlirValue value, AxisSet axes) {
  return value.ptr ? spread(f, build(f, value), axesOfValue(f, value), axes)
                   : value;
}

static MlirValue buildLike(Frame *f, MlirOperation op, MlirType type,
                           Values operands) {
  MlirValue result = buildNamed(&f->b, opName(op), type, operands);
  copyAttrs(op, definingOp(result));
  mlirOperationSetLocation(definingOp(result), mlirOperationGetLocation(op));
  return result;
}

static const Touch *touchOf(const Frame *f, MlirOperation op) {
  const Touch *touch = guestOf(f)->touches.at;
  while (!sameOp(touch->op, op))
    touch++;
  return touch;
}

static MlirValue buildIndex(Frame *f, MlirValue own, int index, AxisSet axes) {
  MlirValue start = index == NoIndex ? NO_VALUE : f->at[index].start;
  if (index != NoIndex && index < GridIndices)
    own =
        buildSize(f->retiling->signature, &f->b,
                  normalForm(minus(traceValue(&guestOf(f)->tracer, own),
                                   f->retiling->guest->indices[index].start)));
  else
    own = buildOn(f, own, axesOfValue(f, own) ? axes : 0);
  own = isTile(typeOf(own)) && !start.ptr ? own
                                          : buildResize(&f->b, own, 64, true);
  if (!start.ptr || isZero(own))
    return start.ptr ? start : own;
  return buildBinary(&f->b, OpAddI, own,
                     spread(f, start, 0, isTile(typeOf(own)) ? axes : 0));
}

static void checkRuns(Frame *f, MlirOperation op, const Access *made) {
  Access own = accessOf(op);
  int64_t from = own.step[own.rank - 1], to = made->step[made->rank - 1];
  int64_t before = from < 0 ? 1 : shapeOf(own.type).dim[from],
          after = to < 0 ? 1 : shapeOf(made->type).dim[to];
  if (isTile(made->type) && after != DYNAMIC_SIZE && after < LeastRun &&
      (before == DYNAMIC_SIZE || before > after))
    obstruct(f->retiling, "its accesses would no longer be to neighbours");
}

static MlirOperation buildAccess(Frame *f, MlirOperation op) {
  const CallSite *guest = guestOf(f);
  const LiftedAccess *lifted = liftedAccess(f->retiling->guest, op);
  const Touch *touch = touchOf(f, op);
  AxisSet axes = axesFor(f, lifted->depends);
  Access own = accessOf(op), made = own;
  CallArgument argument = guest->arguments.at[touch->parameter];
  for (int axis = 0; !f->reshaped && axis < own.rank; axis++) {
    int index = lifted->index[axis];
    AxisSet stepped = index == NoIndex ? 0 : f->at[index].axes;
    made.index[axis] = buildIndex(f, own.index[axis], index, axes);
    made.step[axis] = stepped ? placeAmong(axes, stepped) : -1;
  }
  if (f->reshaped) {
    made.rank = argument.window.rank = f->reshaped->rank;
    memcpy(argument.window.size, f->reshaped->size, sizeof f->reshaped->size);
    makeDense(&argument.window);
    memcpy(made.index, f->pivot.index, sizeof made.index);
    memcpy(made.step, f->pivot.step, sizeof made.step);
  }
  made.memory =
      parameterFor(f->retiling->signature, &guest->formals.at[touch->parameter],
                   elementType(own.type), &argument);
  made.mask = buildOn(f, own.mask, axes);
  made.other = buildOn(f, own.other, axes);
  made.value = buildOn(f, own.value, axes);
  Values sizes = {0};
  made.type = typeFor(f, axes, axes, own.type, &sizes);
  for (made.sizeCount = 0; made.sizeCount < sizes.count; made.sizeCount++)
    made.size[made.sizeCount] = sizes.at[made.sizeCount];
  checkRuns(f, op, &made);
  Builder b = f->b;
  b.location = mlirOperationGetLocation(op);
  MlirOperation result =
      touch->isWrite ? buildStore(&b, &made) : definingOp(buildLoad(&b, &made));
  mapSet(&f->retiling->origins, result.ptr, touch);
  return result;
}

static MlirValue reduceInFrame(Frame *f, MlirOperation op, MlirValue tile,
                               AxisSet axes, AxisSet along) {
  MlirValue result = buildLike(
      f, op, typeFor(f, axes & ~along, axes, typeOf(resultOf(op)), NULL),
      VALUES(tile));
  setIntAttr(definingOp(result), "axis", placeAmong(axes, along));
  return result;
}

static Frame *nestedFrame(Frame *f, IndexSet varying) {
  Frame *nested = ARENA_NEW(arenaOf(f), Frame);
  *nested = *f;
  nested->built = (Map){arenaOf(f)};
  nested->parent = f;
  nested->varying = varying;
  return nested;
}

// The anchor has only a part of the index, so a loop goes over all of it.
static MlirValue buildReductionLoop(Frame *f, MlirOperation op, int index) {
  AxisSet kept = axesOfValue(f, resultOf(op));
  MlirType type = typeFor(f, kept, kept, typeOf(resultOf(op)), NULL);
  if (!f->retiling->mayLoop || dynamicAxisCount(shapeOf(type)) ||
      f->shape.rank == MaxRank) {
    obstruct(f->retiling,
             "it reduces an axis of which a program has only a part");
    return spread(f, buildZero(&f->b, elementType(type)), 0, kept);
  }

  // With no matmul, the anchor's threads are sized for the blocks that it
  // loads.
  int64_t chunk = ShortestChunk,
          longest =
              nestedOpsOfKind(arenaOf(f), f->retiling->signature->kernel, OpDot)
                      .count
                  ? LongestChunk
                  : minInt(LongestChunk, elementCount(f->shape));
  while (chunk < longest &&
         2 * chunk * elementCount(shapeOf(type)) <= ChunkElements)
    chunk *= 2;
  Formula size = f->retiling->guest->indices[index].extent;
  for (int64_t fixed; formulaNumber(size, &fixed) && chunk >= 2 * fixed;)
    chunk /= 2;
  OpKind combiner = combinerOf(op);
  MlirValue extent = buildSize(f->retiling->signature, &f->b, size),
            zero = buildI64(&f->b, 0), step = buildI64(&f->b, chunk);
  MlirOperation loop = buildFor(&f->b, zero, extent, step,
                                VALUES(buildIdentity(&f->b, combiner, type)));
  MlirBlock body = blockOf(loop, 0);
  Builder after = f->b;
  f->b = builderBefore(loop);

  Frame *inner = nestedFrame(f, 1u << index);
  AxisSet along = 1u << inner->shape.rank, axes = kept | along;
  inner->b = builderAtEnd(body, mlirOperationGetLocation(op));
  inner->shape.dim[inner->shape.rank++] = chunk;
  inner->at[index] =
      (Placement){true, false, mlirBlockGetArgument(body, 0), along};
  MlirValue tile = buildOn(inner, operandOf(op, 0), axes),
            places = buildCoordinate(inner, index);
  MlirValue isInside =
      buildCompare(&inner->b, CmpSlt, places, spread(inner, extent, 0, along));
  isInside = spread(inner, isInside, along, axes);
  tile = buildSelect(&inner->b, isInside, tile,
                     buildIdentity(&inner->b, combiner, typeOf(tile)));
  MlirValue part = reduceInFrame(inner, op, tile, axes, along);
  buildEffect(&inner->b, OpYield,
              VALUES(buildBinary(&inner->b, combiner,
                                 mlirBlockGetArgument(body, 1), part)));
  f->b = after;
  return resultOf(loop);
}

static MlirValue buildReduce(Frame *f, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  int index =
      liftedValue(f->retiling->guest, source)->index[getIntAttr(op, "axis", 0)];
  if (!f->at[index].isWhole || !f->at[index].axes)
    return buildReductionLoop(f, op, index);
  return reduceInFrame(f, op, build(f, source), axesOfValue(f, source),
                       f->at[index].axes);
}

static MlirValue buildAnew(Frame *f, MlirValue value, int coordinate) {
  CallSite *guest = guestOf(f);
  MlirOperation op = definingOp(value);
  if (coordinate != NoIndex)
    return buildCoordinate(f, coordinate);
  if (!op.ptr) {
    intptr_t i = mlirBlockArgumentGetArgNumber(value);
    return parameterFor(f->retiling->signature, &guest->formals.at[i],
                        typeOf(value), &guest->arguments.at[i]);
  }
  if (hasTrait(opKind(op), TraitCopiesElements))
    return build(f, operandOf(op, 0));
  switch (opKind(op)) {
  case OpDim:
    return buildSize(f->retiling->signature, &f->b,
                     traceValue(&guest->tracer, value));
  case OpLoad:
    return resultOf(buildAccess(f, op));
  case OpReduce:
    return buildReduce(f, op);
  default:
    break;
  }
  AxisSet axes = axesOfValue(f, value);
  Values operands = operandsOf(arenaOf(f), op);
  FOR_EACH (operand, operands)
    *operand = buildOn(f, *operand, axes);
  return buildLike(f, op, typeFor(f, axes, axes, typeOf(value), NULL),
                   operands);
}

static MlirValue build(Frame *f, MlirValue value) {
  const LiftedValue *lifted = liftedValue(f->retiling->guest, value);
  if (f->parent && !(lifted->depends & f->varying))
    return build(f->parent, value);
  if (!mapGet(&f->built, value.ptr))
    mapValue(&f->built, value, buildAnew(f, value, lifted->coordinate));
  return mappedValue(&f->built, value);
}

//===--- Frames -----------------------------------------------------------===//

static bool isDense(const Window *window) {
  Window dense = *window;
  makeDense(&dense);
  return sameWindow(&dense, window);
}

bool sharesView(const Lifted *guest, const Touch *own, const Window *pivot) {
  const CallSite *site = guest->site;
  const Window *window = windowOf(site, own);
  const LiftedAccess *access = liftedAccess(guest, own->op);
  if (!access || !access->isExact)
    return false;
  if (sameWindow(window, pivot))
    return true;
  FOR_EACH (touch, site->touches)
    if (!isDense(windowOf(site, touch)))
      return false;
  return guest->isPointwise && isDense(pivot) &&
         sameValue(window->root, pivot->root) &&
         sameFormula(window->offset, pivot->offset) &&
         sameFormula(windowElements(window), windowElements(pivot));
}

// An index that the shared view lacks keeps the axis that the guest gave it.
static void placeOwnIndices(Frame *f) {
  const Lifted *guest = f->retiling->guest;
  IndexSet used = 0;
  FOR_EACH (touch, guest->site->touches)
    if (liftedAccess(guest, touch->op))
      used |= liftedAccess(guest, touch->op)->depends;
  for (int i = 0; i < guest->indexCount; i++) {
    const Index *index = &guest->indices[i];
    int axis = f->shape.rank;
    if (f->at[i].isPlaced || (!(used >> i & 1) && !index->isReduced))
      continue;
    if (i < GridIndices || axis == MaxRank) {
      if (index->extent)
        obstruct(f->retiling, "several of its programs take the same elements");
      continue;
    }
    f->at[i] = (Placement){true, true, NO_VALUE, 1u << f->shape.rank++};
    if (index->length.ptr) {
      f->shape.dim[axis] = DYNAMIC_SIZE;
      f->sizes[axis] = buildSize(f->retiling->signature, &f->b, index->extent);
    } else {
      formulaNumber(index->extent, &f->shape.dim[axis]);
    }
  }
}

Frame *placeGuest(Retiling *retiling, const Touch *own, const CallSite *anchor,
                  const Touch *pivot, Builder b) {
  Frame *f = ARENA_NEW(anchor->arena, Frame);
  *f = (Frame){retiling, b, .pivot = accessOf(pivot->op),
               .built = {anchor->arena}};
  MlirValue tile = movedValue(pivot->op);
  Shape shape = valueShape(tile);
  int64_t kept[MaxRank];
  for (int axis = 0; axis < shape.rank; axis++) {
    kept[axis] = shape.dim[axis] == 1 ? -1 : f->shape.rank;
    if (kept[axis] < 0)
      continue;
    f->sizes[f->shape.rank] = lengthValue(tile, axis);
    f->shape.dim[f->shape.rank++] = shape.dim[axis];
  }
  if (!sameWindow(windowOf(guestOf(f), own), windowOf(anchor, pivot)))
    f->reshaped = windowOf(anchor, pivot);
  const LiftedAccess *access = liftedAccess(retiling->guest, own->op);
  for (int axis = 0; axis < f->pivot.rank; axis++) {
    int64_t *step = &f->pivot.step[axis];
    *step = *step < 0 ? -1 : kept[*step];
    MlirValue start = buildResize(&f->b, f->pivot.index[axis], 64, true);
    if (f->reshaped)
      continue;
    if (access->index[axis] != NoIndex)
      f->at[access->index[axis]] = (Placement){
          true, takesWholeAxis(anchor, pivot, axis),
          isZero(start) ? NO_VALUE : start, *step < 0 ? 0 : 1u << *step};
    else if (*step >= 0)
      obstruct(f->retiling, "it has no index for an axis of the other's tile");
  }
  for (int i = 0; f->reshaped && i < MaxIndices; i++)
    f->at[i] = (Placement){true, .axes = (1u << f->shape.rank) - 1};
  placeOwnIndices(f);
  return f;
}

void buildGuest(Frame *f, const bool *isKept) {
  const Lifted *guest = f->retiling->guest;
  FOR_EACH (touch, guest->site->touches) {
    const LiftedAccess *access = liftedAccess(guest, touch->op);
    if (!touch->isWrite && access)
      build(f, resultOf(touch->op));
    if (!touch->isWrite || !isKept[touch - guest->site->touches.at])
      continue;
    for (int i = 0; i < guest->indexCount && !f->reshaped; i++)
      if (f->at[i].isPlaced && !f->at[i].isWhole && !(access->depends >> i & 1))
        obstruct(f->retiling, "several programs would make one of its stores");
    buildAccess(f, touch->op);
  }
}

MlirValue buildStored(Frame *f, const Touch *own, MlirValue like) {
  MlirType type = typeOf(like);
  AxisSet axes = (1u << withoutUnitAxes(shapeOf(type)).rank) - 1;
  MlirValue value = buildOn(f, movedValue(own->op), axes);
  return mlirTypeEqual(typeOf(value), type)
             ? value
             : buildValue(&f->b, axes ? OpReshape : OpSplat, type,
                          VALUES(value));
}

void hoistFrom(Frame *f, MlirOperation loop) {
  IndexSet varying = f->reshaped ? ~0u : 0;
  for (int axis = 0; axis < f->shape.rank; axis++)
    if (f->sizes[axis].ptr && isDefinedWithin(f->sizes[axis], loop))
      return;
  for (int i = 0; i < MaxIndices; i++)
    if (f->at[i].start.ptr && isDefinedWithin(f->at[i].start, loop))
      varying |= 1u << i;
  Frame *outer = nestedFrame(f, 0);
  outer->parent = NULL;
  outer->b = builderBefore(loop);
  f->parent = outer;
  f->varying = varying;
}

//===--- Edges ------------------------------------------------------------===//

// Null if every program's block is known to lie inside the view's axis.
static MlirValue buildInside(Frame *f, Signature *signature, CallSite *site,
                             const Touch *load, int axis) {
  Formula size = windowOf(site, load)->size[axis];
  // A program's run of blocks may end past the view.
  bool isPartitioned = isPartition(site, load) &&
                       !(hasLeaf(load->start[axis], FormulaProgramId) &&
                         hasLeaf(load->start[axis], FormulaIteration));
  if (takesWholeAxis(site, load, axis) ||
      (isPartitioned &&
       formulaIs(normalForm(modulo(size, load->length[axis])), 0)))
    return NO_VALUE;
  Access access = accessOf(load->op);
  AxisSet along = access.step[axis] < 0 ? 0 : 1u << access.step[axis];
  f->at[0] = (Placement){
      true, false, buildResize(&f->b, access.index[axis], 64, true), along};
  MlirValue places = buildCoordinate(f, 0);
  MlirValue limit = spread(f, buildSize(signature, &f->b, size), 0, along);
  return spread(f, buildCompare(&f->b, CmpUlt, places, limit), along,
                (1u << f->shape.rank) - 1);
}

MlirValue buildPadded(Signature *signature, Builder *b, CallSite *site,
                      const Touch *load, MlirValue value) {
  Retiling retiling = {.signature = signature};
  Access access = accessOf(load->op);
  Frame f = {&retiling, *b, .shape = shapeOf(access.type)};
  for (int axis = 0; axis < f.shape.rank; axis++)
    f.sizes[axis] = lengthValue(resultOf(load->op), axis);
  MlirValue isRead = access.mask;
  for (int axis = 0; axis < access.rank; axis++)
    isRead = buildBoth(b, isRead, buildInside(&f, signature, site, load, axis));
  if (!isRead.ptr)
    return value;
  MlirValue padding = access.other.ptr
                          ? access.other
                          : spread(&f, buildZero(b, elementType(access.type)),
                                   0, (1u << f.shape.rank) - 1);
  return buildSelect(b, isRead, value, padding);
}
