// GraphViews.c: a graph's temporaries, and the windows that it cuts from views.
#include "Graph.h"

#include <inttypes.h>
#include <string.h>

void require(Lowering *l, Formula condition, const char *format, ...) {
  if (!(condition = normalForm(condition)))
    fail(l, "the formulas of these sizes are too long");
  if (formulaIs(condition, 1) || mapGet(&l->graph->required, condition))
    return;
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);
  const char *message = textToArena(&text, l->arena);
  if (formulaIs(condition, 0))
    fail(l, "%s", message);
  Builder b = stepBuilder(l);
  buildRequire(&b, condition,
               arenaFormat(l->arena, "line %d: %s", l->position.line, message));
  mapSet(&l->graph->required, condition, condition);
}

static Formula normalSize(Lowering *l, const Symbol *symbol) {
  Formula size = symbol->launchSize
                     ? normalForm(symbolFormula(&l->symbols, symbol))
                     : NULL;
  if (!size)
    fail(l, "the formula of this size is too long");
  return size;
}

static const char *sizeText(Lowering *l, const Symbol *symbol) {
  return formulaText(l->arena, normalSize(l, symbol));
}

static const Symbol *launchSymbol(Lowering *l, const Value *value,
                                  const char *role) {
  const Symbol *symbol = launchSymbolOf(l, value);
  if (!symbol)
    fail(l,
         "in a graph, %s must follow from constants, dimensions and integer "
         "parameters, but got %s%s",
         role, describe(l, value),
         isScalar(value) && l->graph->deviceScalars.count
             ? "; the host cannot read device memory, so pass an element to "
               "the kernel as it is, and let that compute or slice with it"
             : "");
  return symbol;
}

Formula hostValueOf(Lowering *l, const Value *value, const char *role) {
  return normalSize(l, launchSymbol(l, value, role));
}

// The condition that a <= b, which is 1 if that is known.
static Formula inOrder(Lowering *l, const Symbol *a, const Symbol *b) {
  return provablyAtMost(&l->symbols, a, b)
             ? numberFormula(l->context, 1)
             : atMost(normalSize(l, a), normalSize(l, b));
}

MlirValue graphParameter(Lowering *l, MlirValue value) {
  const Graph *graph = &l->graph->graph;
  for (intptr_t i = 0; i < graph->formals.count; i++)
    if (sameValue(value, mlirBlockGetArgument(l->kernel.entry, i)))
      return mlirBlockGetArgument(blockOf(graph->op, 0), i);
  return NO_VALUE;
}

Part partOfView(Lowering *l, const Value *view) {
  if (view->ir.ptr && definingOp(view->ir).ptr)
    fail(l,
         "a graph cannot make a view of a pointer; leave that to the kernel");
  const Part *known = mapGet(&l->graph->windows, view->memory);
  if (known)
    return *known;
  MlirValue root = graphParameter(l, view->ir);
  return (Part){wholeWindow(root, formalOfRoot(&l->graph->graph, root)),
                view->memory, true};
}

// The window's sizes come from `axes`. With no strides, it is dense.
static const Value *makeView(Lowering *l, Element element, Axes axes,
                             Part part) {
  Window *window = &part.window;
  if (axes.rank > MaxViewRank)
    fail(l, "a view has from 1 to %d axes", MaxViewRank);
  window->rank = axes.rank;
  for (int axis = 0; axis < axes.rank; axis++) {
    int64_t number;
    window->size[axis] = normalSize(l, axes.at[axis]);
    if (formulaNumber(window->size[axis], &number))
      axes.at[axis] = numberSymbol(&l->symbols, number);
  }
  if (!window->stride[0])
    makeDense(window);
  if (formulaIs(window->size[axes.rank - 1], 1))
    window->stride[axes.rank - 1] = numberFormula(l->context, 1);
  for (int axis = 0; axis < axes.rank; axis++)
    if (!window->stride[axis] || !window->offset)
      fail(l, "the formulas of this view are too long");
  if (!formulaIs(window->stride[axes.rank - 1], 1))
    fail(l, "a view's last stride must be 1, so it must keep its last axis "
            "last, with no step");

  Value *view = copyValue(l, &(Value){ValueView, element, .axes = axes});
  Shape shape = staticShape(axes);
  view->ir = mlirBlockAddArgument(
      l->kernel.entry,
      viewType(shape.rank, shape.dim, elementIrType(l->context, element)),
      currentLocation(l));
  view->offset = intLiteral(l, 0);
  view->memory = ARENA_NEW(l->arena, Memory);
  view->memory->name = isTemporary(window->root)
                           ? "temporary"
                           : rootName(&l->graph->graph, window->root);
  Part *kept = ARENA_NEW(l->arena, Part);
  *kept = part;
  kept->root = part.root ? part.root : view->memory;
  mapSet(&l->graph->windows, view->memory, kept);
  return view;
}

//===--- Temporaries ------------------------------------------------------===//

static const Symbol *sizeFrom(Lowering *l, const Value *value) {
  const Symbol *size =
      launchSymbol(l, expectIntegerScalar(l, value, "a size"), "a size");
  if (size->kind == SymbolNumber && size->number > MAX_SIZE)
    fail(l, "a size must be from 0 to 2^48, but got %" PRId64, size->number);
  if (value->interval.low < 0)
    require(l, inOrder(l, numberSymbol(&l->symbols, 0), size),
            "the size %s is negative", sizeText(l, size));
  return size;
}

static const Value *makeTemporary(Lowering *l, Element element, Axes axes,
                                  bool isZeroed) {
  Graph *graph = &l->graph->graph;
  // Fusion keeps an unfused copy of each loop, with its temporaries.
  if (graph->temporaries.count == MaxTemporaries / 2)
    fail(l,
         "a graph has at most %d temporaries; a loop over a range of constants "
         "is unrolled, but one over a dimension that is not fixed counts its "
         "own only once",
         MaxTemporaries / 2);
  Formula count = numberFormula(l->context, 1);
  for (int axis = 0; axis < axes.rank; axis++)
    count = times(count, normalSize(l, axes.at[axis]));
  if (!(count = normalForm(count)))
    fail(l, "the formulas of this view are too long");
  MlirValue root = addTemporary(graph, l->graph->owner, currentLocation(l),
                                element, count, isZeroed);
  return makeView(l, element, axes,
                  (Part){{root, numberFormula(l->context, 0)}, NULL, isZeroed});
}

static const Value *lowerFresh(Lowering *l, const Expr *call, Name name) {
  const Value **at = lowerArguments(l, call, name, "shape, dtype=f32");
  Items sizes = at[0]->kind == ValueTuple ? at[0]->items : (Items){at, 1};
  Axes axes = {0};
  FOR_EACH (size, sizes)
    appendAxis(l, &axes, sizeFrom(l, *size));
  return makeTemporary(l, expectType(l, at[1], "dtype"), axes, *name == 'z');
}

static const Value *expectView(Lowering *l, const Value *value, Name user) {
  if (value->kind != ValueView)
    fail(l, "in a graph, %s needs a view, but got %s", user,
         describe(l, value));
  return value;
}

static const Value *lowerFreshLike(Lowering *l, const Expr *call, Name name) {
  const Value **at = lowerArguments(l, call, name, "input, dtype=None");
  const Value *model = expectView(l, at[0], name);
  return makeTemporary(
      l, at[1] == &noneValue ? model->element : expectType(l, at[1], "dtype"),
      model->axes, *name == 'z');
}

//===--- Slices -----------------------------------------------------------===//

// Requires start..stop to lie within the axis.
static void requireInside(Lowering *l, const Symbol *start, const Symbol *stop,
                          const Symbol *size, bool isSlice) {
  if (isSlice && isNumber(start, 0) && stop == size)
    return;
  Formula isInside = inOrder(l, numberSymbol(&l->symbols, 0), start);
  isInside = both(isInside, inOrder(l, start, stop));
  require(l, both(isInside, inOrder(l, stop, size)),
          "the %s %s%s%s is outside an axis of size %s",
          isSlice ? "slice" : "index", sizeText(l, start), isSlice ? " : " : "",
          isSlice ? sizeText(l, stop) : "", sizeText(l, size));
}

const Value *sliceInGraph(Lowering *l, const Value *view, const Value *index) {
  Symbols *s = &l->symbols;
  Indices indices = indexView(l, view, index)->indices;
  Part whole = partOfView(l, view), part = whole;
  Axes axes = {0};
  int axis = 0;
  FOR_EACH (entry, indices) {
    Formula stride;
    if (entry->start) {
      const Symbol *start = launchSymbol(l, entry->start, "an index"),
                   *size = view->axes.at[axis];
      const Symbol *stop =
          !entry->length
              ? binarySymbol(s, OperatorAdd, start, numberSymbol(s, 1))
          : entry->stop ? launchSymbol(l, entry->stop, "an index")
                        : size;
      requireInside(l, start, stop, size, entry->length);
      stride = whole.window.stride[axis++];
      part.window.offset = normalForm(
          plus(part.window.offset, times(normalSize(l, start), stride)));
      stride = times(stride, entry->stride);
    } else {
      stride = axis < view->axes.rank
                   ? times(whole.window.stride[axis], whole.window.size[axis])
                   : numberFormula(l->context, 1);
    }
    if (!entry->length)
      continue;
    appendAxis(l, &axes, entry->length);
    part.window.stride[axes.rank - 1] = normalForm(stride);
  }
  if (axes.rank)
    return makeView(l, view->element, axes, part);
  appendAxis(l, &axes, numberSymbol(s, 1));
  part.window.stride[0] = numberFormula(l->context, 1);
  return deviceScalar(l, makeView(l, view->element, axes, part));
}

//===--- Other shapes -----------------------------------------------------===//

static const Value *productOf(Lowering *l, Axes axes, int first, int end) {
  const Value *product = NULL;
  for (int axis = first; axis < end; axis++) {
    if (!axes.at[axis])
      continue;
    const Value *size = emitSymbol(l, axes.at[axis]);
    size = size->kind == ValueLiteral ? size : convert(l, size, ElementI64);
    product = product ? binary(l, OperatorMultiply, product, size) : size;
  }
  return product ? product : intLiteral(l, 1);
}

// A shape less its axes of size 1, whose strides mean nothing.
typedef struct {
  Axes axes;
  int from[MaxRank]; // Each axis's number in the whole shape.
} Squeezed;

// An axis may be null, for -1. The last stays if no other does.
static Squeezed squeeze(Axes axes, bool keepsLast) {
  Squeezed kept = {0};
  for (int axis = 0; axis < axes.rank; axis++)
    if (!axes.at[axis] || !isNumber(axes.at[axis], 1) ||
        (axis == axes.rank - 1 && (keepsLast || !kept.axes.rank))) {
      kept.from[kept.axes.rank] = axis;
      kept.axes.at[kept.axes.rank++] = axes.at[axis];
    }
  return kept;
}

// These axes must step through memory as one axis would.
static void requireContiguous(Lowering *l, const Window *window,
                              const int *axes, int count) {
  Formula isEven = numberFormula(l->context, 1),
          span = window->stride[axes[count - 1]];
  for (int i = count - 2; i >= 0; i--) {
    span = times(span, window->size[axes[i + 1]]);
    isEven = both(isEven, either(equals(window->stride[axes[i]], span),
                                 atMost(window->size[axes[i]], 1)));
  }
  isEven = normalForm(isEven);
  require(l,
          formulaIs(isEven, 0)
              ? isEven
              : either(isEven, equals(windowElements(window), 0)),
          "axes %d to %d of %s have gaps between them, so they cannot be "
          "reshaped",
          axes[0], axes[count - 1],
          isTemporary(window->root) ? "this view"
                                    : rootName(&l->graph->graph, window->root));
}

static bool keepsSize(Lowering *l, const Symbol *before, const Symbol *after) {
  return after && sameFormula(normalSize(l, before), normalSize(l, after));
}

// Axes that stay as they are, at either end, keep their strides.
static const Value *reshapeView(Lowering *l, const Value *view, Items sizes) {
  Part part = partOfView(l, view);
  Window old = part.window;
  Axes axes = {0};
  int unknown = -1, front = 0, back = 0;
  FOR_EACH (size, sizes) {
    bool isUnknown = isIntLiteral(*size) && (*size)->integer == -1;
    if (isUnknown && unknown >= 0)
      fail(l, "only one size of a reshape may be -1");
    unknown = isUnknown ? axes.rank : unknown;
    appendAxis(l, &axes, isUnknown ? view->axes.at[0] : sizeFrom(l, *size));
  }
  if (unknown >= 0)
    axes.at[unknown] = NULL;
  // A last axis that is longer than 1 needs the old one's stride of 1.
  Squeezed to = squeeze(axes, false),
           from =
               squeeze(view->axes, to.from[to.axes.rank - 1] == axes.rank - 1);
  int spare = minInt(to.axes.rank, from.axes.rank) - 1;
  while (front < spare && keepsSize(l, from.axes.at[front], to.axes.at[front]))
    front++;
  while (front + back < spare &&
         keepsSize(l, from.axes.at[from.axes.rank - 1 - back],
                   to.axes.at[to.axes.rank - 1 - back]))
    back++;
  int end = to.axes.rank - back, oldEnd = from.axes.rank - back;
  const Value *count = productOf(l, from.axes, front, oldEnd),
              *newCount = productOf(l, to.axes, front, end);
  if (unknown >= 0) {
    const Value *size = binary(l, OperatorQuotient, count, newCount);
    axes.at[unknown] = launchSymbol(l, size, "a size");
    newCount = productOf(l, axes, to.from[front], to.from[end - 1] + 1);
  }
  require(l,
          equals(hostValueOf(l, count, "a size"),
                 hostValueOf(l, newCount, "a size")),
          "%s cannot be reshaped to %s", axesText(l, view->axes),
          axesText(l, axes));
  requireContiguous(l, &old, from.from + front, oldEnd - front);
  Formula dense = numberFormula(l->context, 1);
  for (int axis = axes.rank - 1, i = to.axes.rank - 1; axis >= 0; axis--) {
    Formula stride = dense;
    if (i >= 0 && to.from[i] == axis) {
      if (i < front || i >= end - 1)
        stride = old.stride[from.from[i < front ? i : i - end + oldEnd]];
      i--;
    }
    part.window.stride[axis] = stride;
    dense = normalForm(times(stride, normalSize(l, axes.at[axis])));
  }
  return makeView(l, view->element, axes, part);
}

static const Value *permuteView(Lowering *l, const Value *view, Items order) {
  Part whole = partOfView(l, view), part = whole;
  Axes axes = {0};
  unsigned seen = 0;
  FOR_EACH (item, order) {
    int axis = axisFrom(l, *item, view->axes.rank);
    seen |= 1u << axis;
    appendAxis(l, &axes, view->axes.at[axis]);
    part.window.stride[axes.rank - 1] = whole.window.stride[axis];
  }
  if (axes.rank != view->axes.rank || seen + 1 != 1u << axes.rank)
    fail(l, "permute needs each axis of %s once", describe(l, view));
  return makeView(l, view->element, axes, part);
}

// Both x.reshape(a, b) and reshape(x, (a, b)), and likewise for permute.
static const Value *lowerRearranged(Lowering *l, const Expr *call, Name name) {
  const Expr *callee = call->call.callee;
  bool isMethod = callee->kind == ExprAttribute;
  const Value *view = isMethod ? lowerExpr(l, callee->attribute.base) : NULL;
  const Value **at =
      lowerArguments(l, call, name, isMethod ? "*sizes" : "input, *sizes");
  view = expectView(l, view ? view : *at++, name);
  Items items = at[0]->items;
  if (items.count == 1 && items.at[0]->kind == ValueTuple)
    items = items.at[0]->items;
  if (!items.count)
    fail(l, "%s needs at least one axis", name);
  return (*name == 'r' ? reshapeView : permuteView)(l, view, items);
}

const Value *lowerViewBuiltin(Lowering *l, const Expr *call) {
  static const struct {
    const char *name;
    const Value *(*lower)(Lowering *l, const Expr *call, Name name);
  } builtins[] = {
      {"empty", lowerFresh},          {"zeros", lowerFresh},
      {"empty_like", lowerFreshLike}, {"zeros_like", lowerFreshLike},
      {"reshape", lowerRearranged},   {"permute", lowerRearranged}};
  const Expr *callee = call->call.callee;
  bool isMethod = callee->kind == ExprAttribute;
  if (!isMethod &&
      (callee->kind != ExprName || valueIn(l->frame, callee->name) ||
       valueIn(fileFrame(l), callee->name)))
    return NULL;
  Name name = isMethod ? callee->attribute.name : callee->name;
  for (intptr_t i = 0; i < COUNT_OF(builtins); i++)
    if (!strcmp(name, builtins[i].name) &&
        (!isMethod || builtins[i].lower == lowerRearranged))
      return builtins[i].lower(l, call, name);
  return NULL;
}
