#include "Parts.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Invariance.h"

static MlirValue buildPlaces(Builder *b, int64_t count) {
  return buildValue(b, OpArange,
                    tileType((Shape){1, {count}}, intType(b->context, 64)),
                    NO_VALUES);
}

MlirValue buildSplat(Builder *b, MlirValue scalar, Shape shape) {
  return shape.rank ? buildValue(b, OpSplat, tileType(shape, typeOf(scalar)),
                                 VALUES(scalar))
                    : scalar;
}

MlirValue buildPlacesAlong(Builder *b, Shape shape, int axis, int bits) {
  MlirType line =
      tileType((Shape){1, {shape.dim[axis]}}, intType(b->context, bits));
  return buildAcross(b, buildValue(b, OpArange, line, NO_VALUES), shape, axis);
}

// The values are picked by their bits, so any type will do.
MlirValue buildSlice(Builder *b, MlirValue tile, int axis, MlirValue place) {
  Shape shape = valueShape(tile);
  MlirType element = elementType(typeOf(tile));
  MlirType integer = intType(b->context, elementBits(element));
  MlirValue isPicked =
      buildCompare(b, CmpEq, buildPlacesAlong(b, shape, axis, 32),
                   buildSplat(b, place, shape));
  MlirValue bits =
      buildValue(b, OpBitcast, tileType(shape, integer), VALUES(tile));
  bits = buildSelect(b, isPicked, bits, buildZero(b, typeOf(bits)));
  return buildValue(b, OpBitcast, tileType(dropAxis(shape, axis), element),
                    VALUES(buildReduction(b, OpOrI, bits, axis)));
}

MlirValue buildAlong(Builder *b, MlirValue slice, Shape shape, int axis) {
  if (!isTile(typeOf(slice)))
    return buildSplat(b, slice, shape);
  Shape thin = shape;
  thin.dim[axis] = 1;
  return buildShaped(b, OpBroadcast, buildShaped(b, OpReshape, slice, thin),
                     shape);
}

Window *buildWindow(Builder *b, Arena *arena, int64_t size, MlirValue start,
                    MlirValue end, int64_t granule) {
  Window *window = ARENA_NEW(arena, Window);
  *window = (Window){size, start, .endsWithAxis = true};
  // One comparison for each granule, which also keeps accesses wide.
  granule = minInt(granule, size);
  MlirValue firsts =
      buildBinaryInt(b, OpMulI, buildPlaces(b, size / granule), granule);
  MlirValue left = start.ptr ? buildBinary(b, OpSubI, end, start) : end;
  MlirValue inside =
      buildCompare(b, CmpSlt, firsts, buildSplat(b, left, valueShape(firsts)));
  if (granule > 1) {
    window->granules = inside;
    inside = buildAcross(b, inside, (Shape){2, {size / granule, granule}}, 0);
  }
  window->inside = buildShaped(b, OpReshape, inside, (Shape){1, {size}});
  return window;
}

MlirType partType(const LongTile *tile, const Frame *frame) {
  Shape shape = tile->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (tile->length[axis])
      shape.dim[axis] = frame->at[axis]->size;
  return tileType(shape, tile->element);
}

// Whether the view's own edge lies where the tile's axis ends.
static bool endsAtEdge(const Access *access, int axis, const Length *length) {
  for (int i = 0; i < access->rank && isViewParameter(access->memory); i++)
    if (access->step[i] == axis && isZero(access->index[i]) &&
        sizeFormula(access->memory, i) == length->formula)
      return true;
  return false;
}

static MlirValue addToIndex(Builder *b, MlirValue index, MlirValue distance) {
  if (isZero(index) && !isTile(typeOf(index)))
    return distance;
  index = buildResize(b, index, 64, true);
  if (isTile(typeOf(index)) && !isTile(typeOf(distance)))
    distance = buildSplat(b, distance, valueShape(index));
  else if (isTile(typeOf(distance)) && !isTile(typeOf(index)))
    index = buildSplat(b, index, valueShape(distance));
  return buildBinary(b, OpAddI, index, distance);
}

static void moveToWindow(Builder *b, Access *access, int axis,
                         const Window *window) {
  for (int i = 0; i < access->rank; i++) {
    if (access->step[i] != axis)
      continue;
    if (window->places.ptr) {
      access->step[i] = -1;
      access->index[i] = addToIndex(
          b, access->index[i],
          buildAcross(b, window->places, shapeOf(access->type), axis));
    } else if (window->start.ptr) {
      access->index[i] = addToIndex(b, access->index[i], window->start);
    }
  }
}

static MlirValue partOf(const Map *parts, MlirValue value) {
  return value.ptr ? mappedValue(parts, value) : value;
}

Access partOfAccess(Builder *b, const Lengths *lengths, MlirOperation op,
                    const Frame *frame, const Map *parts) {
  const LongTile *tile = accessedTile(lengths, op);
  Access whole = accessOf(op), access = whole;
  access.type = partType(tile, frame);
  access.sizeCount = 0;
  access.mask = partOf(parts, access.mask);
  access.other = partOf(parts, access.other);
  access.value = partOf(parts, access.value);
  access.expected = partOf(parts, access.expected);
  for (int i = 0; i < access.rank; i++)
    access.index[i] = partOf(parts, access.index[i]);
  for (int axis = 0; axis < tile->shape.rank; axis++) {
    const Window *window = frame->at[axis];
    if (!tile->length[axis])
      continue;
    moveToWindow(b, &access, axis, window);
    if (window->inside.ptr &&
        !(window->endsWithAxis && endsAtEdge(&whole, axis, tile->length[axis])))
      access.mask =
          buildBoth(b, access.mask,
                    buildAcross(b, window->inside, shapeOf(access.type), axis));
  }
  return access;
}

static MlirValue partOfArange(Builder *b, const Window *window, MlirType type) {
  MlirValue places = window->places;
  if (!places.ptr)
    places = buildPlaces(b, window->size);
  if (window->start.ptr)
    places = addToIndex(b, places, window->start);
  return buildResize(b, places, elementBits(type), true);
}

MlirValue buildPart(Builder *b, const Lengths *lengths, MlirOperation op,
                    const Frame *frame, const Map *parts) {
  OpKind kind = opKind(op);
  b->location = mlirOperationGetLocation(op);
  if (isAccess(kind)) {
    Access access = partOfAccess(b, lengths, op, frame, parts);
    MlirOperation part = buildAccessOp(b, &access);
    return kind == OpStore ? NO_VALUE : resultOf(part);
  }
  const LongTile *tile = longTile(lengths, resultOf(op));
  MlirType type = tile ? partType(tile, frame) : typeOf(resultOf(op));
  if (kind == OpArange)
    return partOfArange(b, frame->at[0], type);
  Values operands = operandsOf(lengths->arena, op);
  if (kind == OpSplat || kind == OpBroadcast)
    operands.count = 1;
  FOR_EACH (operand, operands)
    *operand = partOf(parts, *operand);
  if (hasCombinerRegion(kind))
    return buildCombinerLike(b, lengths->arena, op, operands, NO_VALUE).at[0];
  intptr_t count = mlirOperationGetNumResults(op);
  MlirType *types = ARENA_ARRAY(lengths->arena, MlirType, count);
  for (intptr_t i = 0; i < count; i++)
    types[i] =
        withElement(type, elementType(typeOf(mlirOperationGetResult(op, i))));
  MlirOperation part = buildOp(b, opName(op), operands, types, count, 0);
  copyAttrs(op, part);
  return resultOf(part);
}

Values buildCombinedPart(Builder *b, const Lengths *lengths, MlirOperation op,
                         const Frame *frame, const Map *parts) {
  Values sources = operandsOf(lengths->arena, op);
  FOR_EACH (source, sources)
    *source = partOf(parts, *source);
  int axis = getIntAttr(op, "axis", 0);
  MlirValue inside = frame->at[axis]->inside;
  if (inside.ptr)
    inside = buildAcross(b, inside, valueShape(sources.at[0]), axis);
  if (opKind(op) != OpTopK)
    return buildCombinerLike(b, lengths->arena, op, sources, inside);
  MlirValue keys = sources.at[0];
  if (inside.ptr)
    keys =
        buildSelect(b, inside, keys, buildIdentity(b, OpMaxSI, typeOf(keys)));
  sources.at[0] = buildTopK(b, keys, axis, valueShape(resultOf(op)).dim[axis]);
  return sources;
}

void eraseReplaced(const Lengths *lengths, Ops replaced) {
  // Their results are still used, but only by ops that are about to go too.
  FOR_EACH (op, replaced) {
    Builder b = builderBefore(*op);
    Values results = resultsOf(lengths->arena, *op);
    FOR_EACH (result, results)
      mlirValueReplaceAllUsesOfWith(
          *result, buildNamed(&b, "ub.poison", typeOf(*result), NO_VALUES));
    mlirOperationDestroy(*op);
  }
  eraseDeadOps(lengths->arena, lengths->kernel);
}

MlirValue buildFolded(Builder *b, MlirOperation reduce, MlirValue part,
                      int64_t length, bool foldsNeighbours) {
  int axis = getIntAttr(reduce, "axis", 0), folded = axis + foldsNeighbours;
  Shape shape = valueShape(part), cut = {shape.rank + 1};
  for (int i = 0; i < cut.rank; i++)
    cut.dim[i] = shape.dim[i - (i > axis)];
  cut.dim[folded] /= length;
  cut.dim[axis + !foldsNeighbours] = length;
  shape.dim[axis] = length;
  MlirValue result =
      buildValue(b, OpReduce, tileType(shape, elementType(typeOf(part))),
                 VALUES(buildShaped(b, OpReshape, part, cut)));
  copyAttrs(reduce, definingOp(result));
  setIntAttr(definingOp(result), "axis", folded);
  return result;
}

MlirValue buildCounted(Builder *b, MlirOperation reduce, MlirValue part,
                       const Window *window) {
  MlirValue inside = window->inside;
  if (!inside.ptr)
    return part;
  // A granule is in one thread, so one select can stand for all its elements.
  // But a variant with no granules would then add in another order.
  if (window->granules.ptr && valueShape(part).rank < MaxRank - 1 &&
      !(isBatchInvariant(reduce) && isOrderedSum(reduce))) {
    inside = window->granules;
    part = buildFolded(b, reduce, part, valueShape(inside).dim[0], true);
  }
  return buildSelect(
      b,
      buildAcross(b, inside, valueShape(part), getIntAttr(reduce, "axis", 0)),
      part, buildIdentity(b, combinerOf(reduce), typeOf(part)));
}

MlirValue buildReduceLike(Builder *b, MlirOperation reduce, MlirValue tile) {
  Shape shape = dropAxis(valueShape(tile), getIntAttr(reduce, "axis", 0));
  MlirValue result = buildValue(
      b, OpReduce, tileType(shape, elementType(typeOf(tile))), VALUES(tile));
  copyAttrs(reduce, definingOp(result));
  return result;
}

static bool hasNonzeroStride(MlirValue memory, int i) {
  int64_t stride;
  return isPointer(typeOf(memory)) ||
         (definingKind(memory) == OpMakeView &&
          constantInt(madeViewOf(definingOp(memory)).stride[i], &stride) &&
          stride);
}

bool meetOnlyInLine(MlirOperation first, MlirOperation second, int i) {
  Access a = accessOf(first), b = accessOf(second);
  if (!sameValue(a.memory, b.memory))
    return isViewParameter(a.memory) && isViewParameter(b.memory);
  if (isViewParameter(rootMemory(a.memory)))
    return true;
  // The rows of a made view may overlap.
  bool isOneRow = hasNonzeroStride(a.memory, i);
  for (int other = 0; other < a.rank; other++) {
    if (!sameValue(a.index[other], b.index[other]) ||
        a.step[other] != b.step[other])
      return false;
    isOneRow &=
        other == i || (a.step[other] < 0 && !isTile(typeOf(a.index[other])));
  }
  return isOneRow;
}

bool requireApart(MlirOperation first, MlirOperation second) {
  MlirValue a = rootMemory(operandOf(first, 0));
  MlirValue b = rootMemory(operandOf(second, 0));
  if (sameValue(a, b) || !isViewParameter(a) || !isViewParameter(b))
    return false;
  addGuard(kernelOf(first), differs(addressFormula(a), addressFormula(b)));
  return true;
}

void replaceProgramIds(Builder *b, Arena *arena, MlirValue number) {
  MlirOperation kernel = kernelOf(mlirBlockGetParentOperation(b->block));
  MlirValue sizes[3], ids[3];
  for (int axis = 0; axis < 3; axis++) {
    MlirValue size =
        buildLaunchValue(b, typeOf(number), gridSize(kernel, axis));
    sizes[axis] = buildResize(b, size, 64, false);
    ids[axis] = buildResize(
        b, axis < 2 ? buildBinary(b, OpRemUI, number, size) : number, 64,
        false);
    number = buildBinary(b, OpDivUI, number, size);
  }
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpProgramId || opKind(*op) == OpNumPrograms)
      replaceOp(*op, (opKind(*op) == OpProgramId
                          ? ids
                          : sizes)[getIntAttr(*op, "axis", 0)]);
}
