// Memory.c: indexing views, and reading and writing through views and pointers.
#include "Lowering.h"
#include "Roundings.h"

#include <inttypes.h>
#include <string.h>

// Tiles keep their width where they can, since narrow indices are cheaper.
static const Value *asIndex(Lowering *l, const Value *value) {
  bool keepsType = value->kind == ValueLiteral
                       ? value->element == ElementI64
                       : value->axes.rank && isSignedElement(value->element);
  return keepsType ? value : convert(l, value, ElementI64);
}

static const Value *sliceBound(Lowering *l, const Value *bound) {
  return bound == &noneValue
             ? NULL
             : asIndex(l,
                       expectIntegerScalar(l, bound, "the bound of a slice"));
}

static Index sliceIndex(Lowering *l, const Symbol *axis, Items slice) {
  Symbols *s = &l->symbols;
  Index index = {sliceBound(l, slice.at[0]), NULL, .stride = 1};
  index.stop = sliceBound(l, slice.at[1]);
  if (!index.start)
    index.start = intLiteral(l, 0);
  index.length = symbolDifference(
      s, index.stop ? symbolOf(l, index.stop) : axis, symbolOf(l, index.start));
  if (index.length->kind != SymbolNumber)
    noteSlice(l, index.start, index.stop);
  if (slice.at[2] != &noneValue)
    index.stride = expectConstantInt(l, slice.at[2], "the step of a slice");
  if (index.stride < 1)
    fail(l, "the step of a slice must be positive, but got %" PRId64,
         index.stride);
  if (index.stride == 1)
    return index;
  if (index.length->kind != SymbolNumber)
    index.length = appliedSymbol(s, SymbolCeilDiv, index.length,
                                 numberSymbol(s, index.stride), NULL);
  else if (index.length->number > 0)
    index.length =
        numberSymbol(s, (index.length->number - 1) / index.stride + 1);
  return index;
}

const Value *indexView(Lowering *l, const Value *view, const Value *index) {
  Items entries = index->kind == ValueTuple ? index->items : (Items){&index, 1};
  int spare = spareAxes(l, view, entries), axis = 0;
  Items whole = ITEMS(&noneValue, &noneValue, &noneValue);
  Indices indices = {0};
  // Axes that are left over at the end are taken whole.
  for (intptr_t i = 0; i <= entries.count; i++) {
    const Value *entry = i < entries.count ? entries.at[i] : &ellipsisValue;
    if (entry == &ellipsisValue) {
      for (; spare; spare--)
        VEC_PUSH(l->arena, indices,
                 sliceIndex(l, view->axes.at[axis++], whole));
    } else if (entry == &noneValue) {
      VEC_PUSH(l->arena, indices,
               (Index){.length = numberSymbol(&l->symbols, 1)});
    } else if (entry->kind == ValueSlice) {
      VEC_PUSH(l->arena, indices,
               sliceIndex(l, view->axes.at[axis++], entry->items));
    } else {
      VEC_PUSH(l->arena, indices,
               (Index){asIndex(l, expectInteger(l, entry, "an index"))});
      axis++;
    }
  }
  return copyValue(l, &(Value){ValueRegion, view->element, .view = view,
                               .indices = indices});
}

static bool isNegativeLiteral(const Expr *expr) {
  return expr->kind == ExprUnary && expr->unary.op == OperatorNegate &&
         expr->unary.operand->kind == ExprInteger &&
         expr->unary.operand->integer;
}

// How to write the position `back` from the end of an axis.
static const char *fromEndText(Lowering *l, const char *name, const Value *view,
                               int axis, int64_t back) {
  Symbols *s = &l->symbols;
  const Symbol *size = view->axes.at[axis];
  return size->launchSize
             ? symbolText(s, binarySymbol(s, OperatorSubtract, size,
                                          numberSymbol(s, back)))
             : arenaFormat(l->arena, "%s.shape[%d] - %" PRId64, name, axis,
                           back);
}

void refuseNegativeLiterals(Lowering *l, const Expr *subscript,
                            const Value *view, const Value *index) {
  const Expr *base = subscript->subscript.base;
  const Expr *written = subscript->subscript.index;
  bool isTuple = written->kind == ExprTuple;
  Items entries = isTuple ? index->items : (Items){&index, 1};
  int spare = spareAxes(l, view, entries), axis = 0;
  for (intptr_t i = 0; i < entries.count; i++) {
    const Expr *entry = isTuple ? written->items.at[i] : written;
    if (!isNegativeLiteral(entry)) {
      axis +=
          entries.at[i] == &ellipsisValue ? spare : entries.at[i] != &noneValue;
      continue;
    }
    const char *name = base->kind == ExprName ? base->name : view->memory->name;
    int64_t back = (int64_t)entry->unary.operand->integer;
    const char *meant = fromEndText(l, name, view, axis, back);
    l->position = entry->position;
    fail(l,
         "negative indices of a view do not wrap, so -%" PRId64
         " is outside it; to count from the end, write %s",
         back, isTuple ? meant : arenaFormat(l->arena, "%s[%s]", name, meant));
  }
}

static const Value *asRegion(Lowering *l, const Value *place) {
  return place->kind == ValueView ? indexView(l, place, &ellipsisValue) : place;
}

// The operands and the shape of a tile.load or a tile.store.
typedef struct {
  const Value *base;
  Axes axes;
  Values indices;
  int64_t steps[MaxRank];
  Position padding; // A read that may have padded an index tile.
  const Value *mask;
} Access;

static bool isGather(const Index *index) {
  return !index->length && axesOf(index->start).rank;
}

// Where the index tiles' common axes go, by NumPy's rule: in the tiles' place
// if no slice parts them, else first. The result counts the slices before.
static int gatherPlace(Indices indices) {
  int slices = 0, place = -1;
  FOR_EACH (index, indices) {
    if (isGather(index) && place >= 0 && place != slices)
      return 0;
    if (isGather(index))
      place = slices;
    slices += index->length != NULL;
  }
  return maxInt(place, 0);
}

// Broadcasts an index tile to the access's shape, with its last axis at `last`.
static MlirValue spreadIndex(Lowering *l, const Access *access,
                             const Value *tile, int last) {
  Axes axes = tile->axes;
  for (int i = last + 1; i < access->axes.rank; i++)
    appendAxis(l, &axes, numberSymbol(&l->symbols, 1));
  return broadcastTo(l, reshapeTo(l, tile, axes), access->axes, "an index")->ir;
}

static Axes regionAxes(Lowering *l, Indices indices, Axes gathered, int place) {
  Axes sliced = {0}, axes = {0};
  FOR_EACH (index, indices) {
    if (!index->length)
      continue;
    if (!index->length->launchSize)
      fail(l, "the length of a slice must follow from constants, dimensions "
              "and integer parameters, as in x[i : i + B]; view(x[lo:hi]) "
              "takes any bounds");
    if (index->length->kind == SymbolNumber && index->length->number < 0)
      fail(l, "this slice ends before it starts; negative indices of a view "
              "do not wrap, so write N - 1 for -1");
    appendAxis(l, &sliced, tileAxis(l, index->length));
  }
  for (int i = 0; i < sliced.rank + gathered.rank; i++)
    appendAxis(l, &axes,
               i < place                   ? sliced.at[i]
               : i < place + gathered.rank ? gathered.at[i - place]
                                           : sliced.at[i - gathered.rank]);
  return axes;
}

static Access regionAccess(Lowering *l, const Value *region) {
  Axes gathered = {0};
  FOR_EACH (index, region->indices)
    if (isGather(index))
      gathered = broadcastAxes(l, gathered, index->start->axes);
  int place = gatherPlace(region->indices), slices = 0;
  Access access = {region->view,
                   regionAxes(l, region->indices, gathered, place)};
  FOR_EACH (index, region->indices) {
    int axis = slices < place ? slices : slices + gathered.rank;
    slices += index->length != NULL;
    if (!index->start)
      continue;
    MlirValue ir;
    if (isGather(index)) {
      ir = spreadIndex(l, &access, index->start, place + gathered.rank - 1);
      access.padding =
          access.padding.line ? access.padding : index->start->padding;
    } else if (index->stride > 1) {
      const Value *offsets = binaryInt(
          l, OperatorMultiply, arangeTile(l, index->length), index->stride);
      ir = spreadIndex(l, &access,
                       binary(l, OperatorAdd, index->start, offsets), axis);
    } else {
      ir = convert(l, index->start, ElementI64)->ir;
    }
    access.steps[access.indices.count] = index->stride == 1 ? axis : -1;
    VEC_PUSH(l->arena, access.indices, ir);
  }
  return access;
}

static Access accessOf(Lowering *l, const Value *place, const Value *mask,
                       const char *builtin) {
  if (mask != &noneValue && (!isNumeric(mask) || mask->element != ElementBool))
    fail(l, "a mask must be a bool or a tile of bools, but got %s",
         describe(l, mask));
  Access access = {place, .steps = {-1}};
  if (place->kind == ValuePointer) {
    access.axes = broadcastAxes(l, axesOf(place->offset), axesOf(mask));
    const Value *offset = convert(l, place->offset, ElementI64);
    VEC_PUSH(l->arena, access.indices,
             broadcastTo(l, offset, access.axes, "the pointer")->ir);
  } else if (place->kind == ValueRegion) {
    access = regionAccess(l, place);
  } else {
    fail(l,
         "%s needs x[...] of a view, written in the call, or a pointer, but "
         "got %s",
         builtin, describe(l, place));
  }
  if (mask != &noneValue && mask != &trueValue)
    access.mask = broadcastTo(l, mask, access.axes, "the mask");
  return access;
}

// `value` and `last` are the op's groups of operands after the mask.
static MlirOperation buildAccess(Lowering *l, OpKind kind, const Access *access,
                                 Values value, Values last) {
  Values operands = {0};
  VEC_PUSH(l->arena, operands,
           access->base->kind == ValuePointer ? pointerBase(l, access->base)
                                              : access->base->ir);
  appendValues(l->arena, &operands, access->indices);
  if (access->mask)
    VEC_PUSH(l->arena, operands, access->mask->ir);
  appendValues(l->arena, &operands, value);
  appendValues(l->arena, &operands, last);
  if (access->base->kind == ValueView)
    noteView(l, access->base);
  bool reads = kind != OpStore;
  MlirType type = tileIrType(l, access->base->element, access->axes);
  MlirOperation op =
      buildOp(builder(l), opKindName(kind), operands, &type, reads, 0);
  int32_t groups[] = {1, access->indices.count, access->mask != NULL,
                      value.count, last.count};
  setSegments(op, groups, reads ? 5 : 4);
  setIntsAttr(op, "steps", access->steps, access->indices.count);
  if (!l->trialDepth) {
    access->base->memory->isRead |= reads;
    access->base->memory->isWritten |= kind == OpStore;
  }
  return op;
}

static bool provablyInside(Lowering *l, const Value *region) {
  Symbols *s = &l->symbols;
  const Symbol *zero = numberSymbol(s, 0);
  int axis = 0;
  FOR_EACH (index, region->indices) {
    if (!index->start)
      continue;
    const Symbol *size = region->view->axes.at[axis++],
                 *start = symbolOf(l, index->start);
    const Symbol *stop =
        !index->length ? binarySymbol(s, OperatorAdd, start, numberSymbol(s, 1))
        : index->stop  ? symbolOf(l, index->stop)
                       : size;
    if (!provablyAtMost(s, zero, start) || !provablyAtMost(s, stop, size))
      return false;
  }
  return !region->view->mayOverhang;
}

static MlirValue storedValue(Lowering *l, const Access *access,
                             const Value *value, const char *role) {
  value = convert(l, expectNumeric(l, value, role), access->base->element);
  return broadcastTo(l, value, access->axes, role)->ir;
}

const Value *loadFrom(Lowering *l, const Value *place, const Value *mask,
                      const Value *other) {
  place = asRegion(l, place);
  Access access = accessOf(l, place, mask, "load");
  Values fill = {0};
  bool isZero = other->kind == ValueLiteral && !other->integer; // Not -0.0.
  if (other != &noneValue && !isZero)
    VEC_PUSH(l->arena, fill, storedValue(l, &access, other, "'other'"));
  MlirOperation op =
      buildAccess(l, OpLoad, &access, fill, runTimeSizes(l, access.axes));
  Value *tile = tileValue(l, resultOf(op), place->element, access.axes);
  if (!access.mask)
    tile->padding = access.padding;
  if (other == &noneValue && access.axes.rank && !tile->padding.line &&
      (access.mask ||
       (place->kind == ValueRegion && !provablyInside(l, place))))
    tile->padding = l->position;
  return tile;
}

static Access writeAccess(Lowering *l, const Value *place, const Value *mask,
                          const char *builtin) {
  Access access = accessOf(l, asRegion(l, place), mask, builtin);
  if (access.padding.line && mask == &noneValue &&
      l->language->arithmetic.refusesPaddedScatter)
    fail(l,
         "this scatter's indices come from a read on line %d that gives 0 "
         "outside its view, "
         "which would overwrite index 0; read them with load(..., other=-1), "
         "or store with a mask",
         access.padding.line);
  return access;
}

MlirOperation storeTo(Lowering *l, const Value *place, const Value *value,
                      const Value *mask) {
  Access access = writeAccess(l, place, mask, "store");
  return buildAccess(l, OpStore, &access,
                     VALUES(storedValue(l, &access, value, "the stored value")),
                     NO_VALUES);
}

const Value *updateMemory(Lowering *l, const Value *place, const char *update,
                          const Value *value, const Value *expected,
                          const Value *mask) {
  bool writes = strcmp(update, "load") != 0;
  Access access = writes ? writeAccess(l, place, mask, "an atomic")
                         : accessOf(l, asRegion(l, place), mask, "load");
  Values compared = {0};
  if (expected)
    VEC_PUSH(l->arena, compared, storedValue(l, &access, expected, "'cmp'"));
  MlirOperation op =
      buildAccess(l, OpAtomic, &access, compared,
                  VALUES(storedValue(l, &access, value, "the value")));
  setStringAttr(op, "update", update);
  access.base->memory->isWritten |= writes && !l->trialDepth;
  return tileValue(l, resultOf(op), place->element, access.axes);
}

const Value *viewLength(Lowering *l, const Value *view, int axis) {
  Symbols *s = &l->symbols;
  const Symbol *length = view->axes.at[axis];
  // A graph has checked that its views' sizes are not negative.
  if (l->graph && length->kind != SymbolNumber) {
    Value *size = copyValue(l, convert(l, emitSymbol(l, length), ElementI64));
    size->interval.low = maxInt(size->interval.low, 0);
    return size;
  }
  if (length->launchSize)
    return axisLength(l, length);
  MlirValue ir =
      buildValue(builder(l), OpDim, intType(l->context, 64), VALUES(view->ir));
  setIntAttr(definingOp(ir), "axis", axis);
  Value *size = tileValue(l, ir, ElementI64, (Axes){0});
  size->symbol = binarySymbol(s, OperatorMaximum, length, numberSymbol(s, 0));
  size->interval.low = 0;
  return size;
}

static const Value *sliceLength(Lowering *l, const Value *view, int axis,
                                const Index *index) {
  if (index->length->launchSize)
    return emitSymbol(l, index->length);
  return binary(l, OperatorSubtract,
                index->stop ? index->stop : viewLength(l, view, axis),
                index->start);
}

const Value *subviewOf(Lowering *l, const Value *place) {
  if (place->kind == ValueView)
    return place;
  if (place->kind != ValueRegion)
    fail(l, "view needs x[...] of a view, written in the call, but got %s",
         describe(l, place));
  Value *view = copyValue(l, place->view);
  view->axes.rank = 0;
  Values operands = {0}, sizes = {0};
  int64_t kept[MaxRank];
  VEC_PUSH(l->arena, operands, view->ir);
  for (int axis = 0; axis < place->indices.count; axis++) {
    const Index *index = &place->indices.at[axis];
    if (!index->start || isGather(index) || index->stride > 1)
      fail(l, "view takes only integers and slices with no step");
    VEC_PUSH(l->arena, operands, convert(l, index->start, ElementI64)->ir);
    if (!index->length)
      continue;
    VEC_PUSH(
        l->arena, sizes,
        convert(l, sliceLength(l, place->view, axis, index), ElementI64)->ir);
    kept[view->axes.rank] = axis;
    bool isEmpty =
        index->length->kind == SymbolNumber && index->length->number < 0;
    appendAxis(l, &view->axes,
               isEmpty ? numberSymbol(&l->symbols, 0) : index->length);
  }
  if (!sizes.count)
    fail(l, "view needs at least one slice");
  appendValues(l->arena, &operands, sizes);
  Shape shape = staticShape(view->axes);
  MlirType type =
      viewType(shape.rank, shape.dim, elementIrType(l->context, view->element));
  view->ir = buildValue(builder(l), OpSubview, type, operands);
  setSegments(definingOp(view->ir),
              (int32_t[]){1, place->indices.count, sizes.count}, 3);
  setIntsAttr(definingOp(view->ir), "axes", kept, shape.rank);
  view->mayOverhang = !provablyInside(l, place);
  return view;
}
