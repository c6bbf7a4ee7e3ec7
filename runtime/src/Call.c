// Call.c: check a call's arguments, and work out its dimensions and grid.
#include "Call.h"
#include "Overlap.h"
#include "Sequence.h"
#include "tilec_inspect.h"

#include <inttypes.h>
#include <string.h>

#define REFUSE(param, format, ...)                                             \
  FAIL(TILEC_ERROR_ARGUMENT, "argument '%s' " format, (param)->info.name,      \
       __VA_ARGS__)

void appendSizes(const Call *call) {
  const Kernel *kernel = call->kernel;
  int shown = 0;
  for (size_t i = 0; i < kernel->info.dimensionCount; i++)
    appendMessage("%s%s = %" PRId64, shown++ ? ", " : " (",
                  kernel->info.dimensions[i],
                  call->slots[kernel->firstDimensionSlot + i]);
  for (size_t i = 0; i < kernel->info.paramCount; i++) {
    const Param *param = kernel->params[i];
    if (param->info.kind == TILEC_PARAM_SCALAR && param->info.type <= TILEC_U64)
      appendMessage(
          param->info.type == TILEC_U64 ? "%s%s = %" PRIu64 : "%s%s = %" PRId64,
          shown++ ? ", " : " (", param->info.name, call->slots[param->slot]);
  }
  if (shown)
    appendMessage(")");
}

//===--- One argument at a time -------------------------------------------===//

// Integers are extended by their sign; floats keep their bits in the low bytes.
static TilecStatus bindScalar(Call *call, const Param *param, const void *arg) {
  if (!arg && !(arg = param->info.defaultValue))
    return REFUSE(param, "%s", "is missing and has no default");
  uint64_t bits = 0;
  memcpy(&bits, arg, param->elementBytes);
  TilecType type = param->info.type;
  int unused = 64 - 8 * param->elementBytes;
  if (type >= TILEC_I8 && type <= TILEC_I64)
    call->slots[param->slot] = (int64_t)(bits << unused) >> unused;
  else
    call->slots[param->slot] = type == TILEC_BOOL ? bits != 0 : (int64_t)bits;
  return TILEC_OK;
}

static TilecStatus bindAddress(Call *call, const Param *param,
                               const void *address) {
  if ((uintptr_t)address & (param->elementBytes - 1))
    return REFUSE(param, "is at %p, which is not aligned for %s", address,
                  tilecTypeName(param->info.type));
  call->slots[param->slot] = (int64_t)(uintptr_t)address;
  return TILEC_OK;
}

static TilecStatus checkRankAndSizes(const Param *param,
                                     const TilecView *view) {
  if (!param->info.rank && (view->rank < 0 || view->rank > TILEC_MAX_RANK))
    return REFUSE(param, "has rank %d, but the most is %d", (int)view->rank,
                  TILEC_MAX_RANK);
  if (param->info.rank && view->rank != param->info.rank)
    return REFUSE(param, "has rank %d, but needs rank %d%s", (int)view->rank,
                  param->info.rank,
                  view->rank ? ""
                             : " (a view helper gives rank 0 for a bad rank or "
                               "axis, a negative slice, or an untyped slice)");
  for (int axis = 0; axis < view->rank; axis++)
    if (view->sizes[axis] < 0)
      return REFUSE(param, "has the negative size %" PRId64 " on axis %d",
                    view->sizes[axis], axis);
  return TILEC_OK;
}

static TilecStatus bindPointer(Call *call, const Param *param, const void *arg,
                               bool isBounded) {
  const void *address;
  memcpy(&address, arg, sizeof address);
  bool isUsed = param->info.access != TILEC_ACCESS_NONE;
  if (isBounded) {
    const TilecView *array = arg;
    TRY(checkRankAndSizes(param, array));
    for (int axis = 0; axis < array->rank; axis++)
      isUsed &= array->sizes[axis] > 0;
  }
  if (!address && isUsed && !call->nullPointer)
    call->nullPointer = param;
  return bindAddress(call, param, address);
}

// For a view with elements. A stride matters only where the size is above 1.
static TilecStatus checkStrides(const Param *param, const TilecView *view) {
  int64_t lastOffset = 0;
  bool overflowed = false;
  for (int axis = 0; axis < view->rank; axis++) {
    int64_t stride = view->strides[axis], reach;
    if (view->sizes[axis] == 1)
      continue;
    if (axis == view->rank - 1 && stride != 1)
      return REFUSE(param, "has the last stride %" PRId64 ", but it must be 1",
                    stride);
    if (!stride && (param->info.access & TILEC_ACCESS_WRITE))
      return REFUSE(param, "is written, so its stride on axis %d cannot be 0",
                    axis);
    overflowed |= __builtin_mul_overflow(view->sizes[axis] - 1, stride, &reach);
    overflowed |= __builtin_add_overflow(lastOffset, reach, &lastOffset);
  }
  if (overflowed ||
      __builtin_mul_overflow(lastOffset, param->elementBytes, &lastOffset))
    return REFUSE(param, "%s", "spans more bytes than 64 bits can count");
  return TILEC_OK;
}

static TilecStatus bindView(Call *call, const Param *param,
                            const TilecView *view) {
  TRY(checkRankAndSizes(param, view));
  if (view->type && view->type != (int32_t)param->info.type) {
    const char *given = tilecTypeName(view->type);
    return REFUSE(param, "holds %s, but needs %s",
                  given ? given : "an unknown type",
                  tilecTypeName(param->info.type));
  }
  bool isEmpty = false;
  for (int axis = 0; axis < view->rank; axis++) {
    if (view->strides[axis] < 0)
      return REFUSE(param, "has the negative stride %" PRId64 " on axis %d",
                    view->strides[axis], axis);
    isEmpty |= !view->sizes[axis];
    call->slots[sizeSlot(param, axis)] = view->sizes[axis];
    call->slots[strideSlot(param, axis)] = view->strides[axis];
  }
  call->slots[strideSlot(param, view->rank - 1)] = 1;
  if (!isEmpty) {
    if (!view->data)
      return REFUSE(param, "%s", "is a null pointer, but is not empty");
    TRY(checkStrides(param, view));
  }
  return bindAddress(call, param, view->data);
}

//===--- The arguments together -------------------------------------------===//

static TilecStatus checkCount(const Kernel *kernel, size_t count,
                              const void *const *args) {
  size_t given = args ? count : 0;
  if (given != kernel->info.paramCount)
    return FAIL(TILEC_ERROR_ARGUMENT, "takes %zu arguments, but got %zu",
                kernel->info.paramCount, given);
  for (size_t i = 0; i < given; i++)
    if (!args[i] && kernel->params[i]->info.kind != TILEC_PARAM_SCALAR)
      return REFUSE(kernel->params[i], "%s", "is missing");
  return TILEC_OK;
}

// The dimension that stands bare as this size, or -1.
static int dimensionAt(const Kernel *kernel, const Param *view, int axis) {
  const Expression *size = view->sizes[axis];
  return size->op == OP_SLOT && size->value >= kernel->firstDimensionSlot
             ? (int)(size->value - kernel->firstDimensionSlot)
             : -1;
}

static TilecStatus expectedSize(const Call *call, const Param *view, int axis,
                                int64_t *size) {
  if (evaluate(view->sizes[axis], call->slots, size) && *size >= 0)
    return TILEC_OK;
  return withSizes(call, REFUSE(view, "has the size %s, which is out of range",
                                view->info.sizes[axis]));
}

static TilecStatus checkSize(const Call *call, const Param *view, int axis) {
  int64_t expected, given = call->slots[sizeSlot(view, axis)];
  TRY(expectedSize(call, view, axis, &expected));
  if (given == expected)
    return TILEC_OK;
  TilecStatus status =
      REFUSE(view, "has size %" PRId64 " on axis %d, but ", given, axis);
  if (view->sizes[axis]->op == OP_CONSTANT)
    appendMessage("needs %" PRId64, expected);
  else
    appendMessage("%s is %" PRId64, view->info.sizes[axis], expected);
  int index = dimensionAt(call->kernel, view, axis);
  if (index >= 0) {
    const Dimension *source = &call->kernel->dimensions[index];
    if (call->slots[sizeSlot(source->view, source->axis)] == expected)
      appendMessage(" (from axis %d of '%s')", source->axis,
                    source->view->info.name);
  }
  return status;
}

static TilecStatus checkAssertions(const Call *call) {
  for (const Assertion *a = call->kernel->assertions; a; a = a->next) {
    int64_t holds;
    if (!evaluate(a->condition.expression, call->slots, &holds) || !holds)
      return withSizes(call, FAIL(TILEC_ERROR_ARGUMENT, "'assert %s' fails",
                                  a->condition.text));
  }
  return TILEC_OK;
}

// Evaluates the last variant's grid, which needs no device.
static TilecStatus findGrid(Call *call, const Step **grid, bool *isEmpty) {
  const Step *step = call->kernel->steps;
  call->slots[SLOT_SMS] = 1;
  for (; step->kind != STEP_GRID; step = step->next)
    if (step->kind == STEP_LET &&
        !evaluate(step->values->expression, call->slots,
                  &call->slots[step->slot]))
      return FAIL(TILEC_ERROR_ARGUMENT, "%s overflows", step->values->text);
  return evaluateGrid(call, *grid = step, isEmpty);
}

// The last variant has the default `tune(...)` choices, so it decides, on every
// device alike.
static TilecStatus checkRaces(Call *call) {
  const Step *grid;
  bool isEmpty;
  TRY(findGrid(call, &grid, &isEmpty));
  for (const Step *step = grid; step && !isEmpty; step = step->next) {
    if (step->kind != STEP_RACE || !findRace(call, grid, step))
      continue;
    const int64_t *ids = &call->slots[step->slot];
    return withSizes(
        call, REFUSE(step->written,
                     "is the same view as '%s', but program (%" PRId64
                     ", %" PRId64 ", %" PRId64 ") writes elements that "
                     "program (%" PRId64 ", %" PRId64 ", %" PRId64 ") reads",
                     step->read->info.name, ids[0], ids[1], ids[2], ids[3],
                     ids[4], ids[5]));
  }
  return TILEC_OK;
}

TilecStatus bindArguments(Call *call, const Kernel *kernel, Arguments args) {
  call->kernel = kernel;
  call->nullPointer = NULL;
  call->slots[SLOT_STEADY] = args.steady;
  TRY(checkCount(kernel, args.count, args.at));
  size_t count = kernel->info.paramCount;
  for (size_t i = 0; i < count; i++) {
    const Param *param = kernel->params[i];
    if (param->info.kind == TILEC_PARAM_VIEW)
      TRY(bindView(call, param, args.at[i]));
    else if (param->info.kind == TILEC_PARAM_POINTER)
      TRY(bindPointer(call, param, args.at[i], args.isBounded));
    else
      TRY(bindScalar(call, param, args.at[i]));
  }
  for (size_t i = 0; i < kernel->info.dimensionCount; i++) {
    const Dimension *source = &kernel->dimensions[i];
    call->slots[kernel->firstDimensionSlot + i] =
        call->slots[sizeSlot(source->view, source->axis)];
  }
  for (size_t i = 0; i < count; i++)
    for (int axis = 0; axis < kernel->params[i]->info.rank; axis++)
      TRY(checkSize(call, kernel->params[i], axis));
  TRY(checkAssertions(call));
  bool hasIdenticalViews;
  TRY(findOverlaps(call, args.isBounded ? args.at : NULL, &hasIdenticalViews));
  return hasIdenticalViews && !kernel->sequence ? checkRaces(call) : TILEC_OK;
}

TilecStatus evaluateGrid(Call *call, const Step *grid, bool *isEmpty) {
  *isEmpty = false;
  for (int axis = 0; axis < 3; axis++) {
    const Formula *size = &grid->values[axis];
    int64_t *slot = &call->slots[grid->slot + axis];
    bool fits = evaluate(size->expression, call->slots, slot) &&
                !(size->expression->isUnsigned && *slot < 0);
    if (!fits || *slot < 0)
      return withSizes(call,
                       FAIL(TILEC_ERROR_ARGUMENT, "the grid size %s %s",
                            size->text, fits ? "is negative" : "overflows"));
    *isEmpty |= !*slot;
  }
  if (call->nullPointer && !*isEmpty)
    return REFUSE(call->nullPointer, "%s", "is a null pointer");
  return TILEC_OK;
}

TilecStatus judge(Call *call, const Variant *variant, const int64_t *settled,
                  Verdict *verdict) {
  int64_t *slots = call->slots;
  *verdict = (Verdict){0};
  for (const Step *step = variant->steps; step && !verdict->isEmpty;
       step = step->next) {
    if (settled && step->isSettled) {
      if (step->kind == STEP_LET)
        slots[step->slot] = *settled++;
      continue;
    }
    if (step->kind == STEP_GRID) {
      TRY(evaluateGrid(call, step, &verdict->isEmpty));
      continue;
    }
    if (step->kind == STEP_RACE) {
      if (slots[overlapSlot(step->read)] == OVERLAP_KNOWN &&
          findRace(call, variant->grid, step))
        return TILEC_OK;
      continue;
    }
    int64_t value;
    bool fits = evaluate(step->values->expression, slots, &value);
    if (step->kind == STEP_COST)
      verdict->cost = fits ? value : INT64_MAX;
    else if (!fits || (step->kind == STEP_GUARD && !value))
      return TILEC_OK;
    else if (step->kind == STEP_LET)
      slots[step->slot] = value;
  }
  verdict->passes = true;
  return TILEC_OK;
}

//===--- With no driver ---------------------------------------------------===//

static TilecStatus checkCall(Call *call, int64_t *dimensions, int64_t *grid) {
  const Kernel *kernel = call->kernel;
  const Step *step = NULL;
  TRY(kernel->sequence ? checkSequence(call)
                       : findGrid(call, &step, &(bool){0}));
  for (int axis = 0; grid && axis < 3; axis++)
    grid[axis] = step ? call->slots[step->slot + axis] : 1;
  if (dimensions)
    memcpy(dimensions, &call->slots[kernel->firstDimensionSlot],
           kernel->info.dimensionCount * sizeof *dimensions);
  return TILEC_OK;
}

TilecStatus tilecCheckCall(const TilecKernel *kernel, size_t count,
                           const void *const *args, int64_t *dimensions,
                           int64_t grid[3]) {
  REQUIRE(kernel);
  Call call;
  TRY(about(kernel->name, bindArguments(&call, (const Kernel *)kernel,
                                        (Arguments){count, args})));
  return about(kernel->name, checkCall(&call, dimensions, grid));
}

COLD TilecStatus tilecEstimateCosts(const TilecKernel *kernel, size_t count,
                                    const void *const *args,
                                    int multiprocessors, size_t capacity,
                                    int64_t *costs) {
  REQUIRE(kernel);
  REQUIRE(costs);
  Call call;
  TRY(about(kernel->name, bindArguments(&call, (const Kernel *)kernel,
                                        (Arguments){count, args})));
  call.slots[SLOT_SMS] = multiprocessors;
  for (size_t i = 0; i < kernel->paramCount; i++) {
    int64_t *slot = &call.slots[overlapSlot(call.kernel->params[i])];
    if (kernel->params[i]->kind != TILEC_PARAM_SCALAR &&
        *slot == OVERLAP_POSSIBLE)
      *slot = OVERLAP_NONE;
  }
  const Variant *variant = call.kernel->variants;
  for (size_t i = 0; i < capacity; i++) {
    Verdict verdict = {0};
    if (variant) {
      TRY(about(kernel->name, judge(&call, variant, NULL, &verdict)));
      variant = variant->next;
    }
    costs[i] = verdict.passes ? verdict.cost : INT64_MAX;
  }
  return TILEC_OK;
}

// Takes the scalars, and the dimensions that are still unknown, from `args`.
static TilecStatus bindKnownSizes(Call *call, void *const *args,
                                  int64_t *dimensions) {
  const Kernel *kernel = call->kernel;
  for (size_t i = 0; i < kernel->info.paramCount; i++) {
    const Param *param = kernel->params[i];
    const TilecView *view = args[i];
    if (param->info.kind == TILEC_PARAM_SCALAR)
      TRY(bindScalar(call, param, args[i]));
    if (param->info.kind != TILEC_PARAM_VIEW || !view->rank)
      continue;
    TRY(checkRankAndSizes(param, view));
    for (int axis = 0; axis < view->rank; axis++) {
      call->slots[sizeSlot(param, axis)] = view->sizes[axis];
      int index = dimensionAt(kernel, param, axis);
      if (index >= 0 && dimensions[index] == TILEC_UNKNOWN_SIZE)
        dimensions[index] = view->sizes[axis];
    }
  }
  for (size_t i = 0; i < kernel->info.dimensionCount; i++) {
    if (dimensions[i] < 0)
      return FAIL(
          TILEC_ERROR_ARGUMENT, "dimension '%s' %s", kernel->info.dimensions[i],
          dimensions[i] == TILEC_UNKNOWN_SIZE ? "has no value" : "is negative");
    call->slots[kernel->firstDimensionSlot + i] = dimensions[i];
  }
  return TILEC_OK;
}

static TilecStatus completeView(Call *call, const Param *param,
                                TilecView *view) {
  if (view->rank) {
    for (int axis = 0; axis < view->rank; axis++)
      TRY(checkSize(call, param, axis));
    return TILEC_OK;
  }
  int64_t sizes[TILEC_MAX_RANK];
  for (int axis = 0; axis < param->info.rank; axis++)
    TRY(expectedSize(call, param, axis, &sizes[axis]));
  TilecView dense = tilecView(view->data, param->info.rank, sizes, NULL);
  bool isEmpty = false;
  for (int axis = 0; axis < param->info.rank; axis++)
    isEmpty |= !sizes[axis];
  if (!isEmpty)
    TRY(checkStrides(param, &dense));
  *view = tilecViewTyped(dense, param->info.type);
  return TILEC_OK;
}

static TilecStatus inferShapes(const Kernel *kernel, size_t count,
                               void *const *args, int64_t *dimensions) {
  TRY(checkCount(kernel, count, (const void *const *)args));
  Call call = {kernel};
  TRY(bindKnownSizes(&call, args, dimensions));
  for (size_t i = 0; i < kernel->info.paramCount; i++)
    if (kernel->params[i]->info.kind == TILEC_PARAM_VIEW)
      TRY(completeView(&call, kernel->params[i], args[i]));
  return TILEC_OK;
}

COLD TilecStatus tilecInferShapes(const TilecKernel *kernel, size_t count,
                                  void *const *args, int64_t *dimensions) {
  REQUIRE(kernel);
  if (kernel->dimensionCount)
    REQUIRE(dimensions);
  return about(kernel->name,
               inferShapes((const Kernel *)kernel, count, args, dimensions));
}
