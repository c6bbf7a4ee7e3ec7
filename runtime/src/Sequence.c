// Sequence.c: check a graph's calls, place its temporaries, and make the calls.
//
// Temporaries share one scratch allocation, and those whose uses do not overlap
// share bytes. One that only the calls of a skipped branch use takes none.
#include "Sequence.h"
#include "Module.h"
#include "Reach.h"
#include "Recording.h"
#include "tilec_inspect.h"

enum { TEMPORARY_ALIGNMENT = 256 };

typedef struct {
  int first, last; // The calls that use it, counted from 1; 0 if there is none.
  int64_t offset, bytes;
} Place;

typedef struct {
  Call *call;
  const Sequence *sequence;
  int callCount;
  Place places[MAX_TEMPORARIES];
  int64_t bytes;
  uintptr_t scratch;
  const TilecCallVisitor *visitor;
} Walk;

typedef TilecStatus Action(Walk *walk, const Order *call);

static TilecStatus refuseCall(const Walk *walk, const char *cause) {
  return withSizes(walk->call, FAIL(TILEC_ERROR_ARGUMENT, "%s", cause));
}

static TilecStatus walkOrders(Walk *walk, const Order *order, Action *action) {
  for (; order; order = order->next) {
    int64_t holds;
    if (order->kind == ORDER_CALL) {
      walk->callCount++;
      TRY(action(walk, order));
    } else if (!evaluate(order->condition.expression, walk->call->slots,
                         &holds)) {
      return about(order->condition.text, refuseCall(walk, "it overflows"));
    } else if (order->kind == ORDER_IF) {
      TRY(walkOrders(walk, holds ? order->then : order->otherwise, action));
    } else if (!holds) {
      return refuseCall(walk, order->message);
    }
  }
  return TILEC_OK;
}

static TilecStatus walkCalls(Walk *walk, Action *action) {
  walk->callCount = 0;
  return walkOrders(walk, walk->sequence->orders, action);
}

//===--- Temporaries ------------------------------------------------------===//

static TilecStatus noteUses(Walk *walk, const Order *call) {
  // An earlier call may have stored a temporary's address for this one.
  for (int i = 0; call->callee->anywhere && i < walk->sequence->temporaryCount;
       i++)
    if (walk->places[i].first)
      walk->places[i].last = walk->callCount;
  for (size_t i = 0; i < call->callee->info.paramCount; i++) {
    if (call->args[i].temporary < 0)
      continue;
    Place *place = &walk->places[call->args[i].temporary];
    place->first = place->first ? place->first : walk->callCount;
    place->last = walk->callCount;
  }
  return TILEC_OK;
}

static bool collide(const Place *a, const Place *b) {
  return a->first <= b->last && b->first <= a->last &&
         a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

// Gives it the first gap among those that were declared before it.
static TilecStatus placeTemporary(Walk *walk, int index) {
  const Temporary *temporary = &walk->sequence->temporaries[index];
  Place *place = &walk->places[index];
  int64_t count, size = (int64_t)tilecTypeBytes(temporary->type);
  if (!evaluate(temporary->count.expression, walk->call->slots, &count) ||
      count < 0 || count > INT64_MAX / (2 * MAX_TEMPORARIES) / size)
    return withSizes(walk->call,
                     FAIL(TILEC_ERROR_ARGUMENT,
                          "a temporary of %s elements is out of range",
                          temporary->count.text));
  place->bytes =
      (count * size + TEMPORARY_ALIGNMENT - 1) & -TEMPORARY_ALIGNMENT;
  for (int i = 0; i < index; i++)
    if (collide(place, &walk->places[i])) {
      place->offset = walk->places[i].offset + walk->places[i].bytes;
      i = -1;
    }
  if (place->offset + place->bytes > walk->bytes)
    walk->bytes = place->offset + place->bytes;
  return TILEC_OK;
}

//===--- One call ---------------------------------------------------------===//

typedef union {
  TilecView view; // It starts with its address, so it serves as a pointer too.
  uint64_t bits;
} Actual;

static bool passMemory(const Walk *walk, const Passed *passed, TilecType type,
                       TilecView *view) {
  const int64_t *slots = walk->call->slots;
  const Param *param = passed->param;
  uintptr_t address =
      param ? (uintptr_t)slots[param->slot]
            : walk->scratch + walk->places[passed->temporary].offset;
  *view = (TilecView){.rank = passed->rank, .type = type};
  if (!passed->rank && param) {
    view->rank = param->info.rank;
    for (int axis = 0; axis < view->rank; axis++) {
      view->sizes[axis] = slots[sizeSlot(param, axis)];
      view->strides[axis] = slots[strideSlot(param, axis)];
    }
  }
  int64_t offset = 0;
  bool fits = !passed->offset || evaluate(passed->offset, slots, &offset);
  for (int axis = 0; axis < passed->rank; axis++)
    fits = fits && evaluate(passed->sizes[axis], slots, &view->sizes[axis]) &&
           evaluate(passed->strides[axis], slots, &view->strides[axis]);
  // A null view stays null, so that a launch still notices it.
  view->data =
      (void *)(address ? address + (uintptr_t)offset * tilecTypeBytes(type)
                       : 0);
  return fits;
}

static bool holdsInteger(TilecType type, int64_t value) {
  int bits = 8 * (int)tilecTypeBytes(type);
  if (type >= TILEC_U8)
    return bits == 64 || !(value >> bits);
  return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

// A double that rounds to the float type as the integer itself would.
static double towardFloat(TilecType type, int64_t value, bool isUnsigned) {
  bool isNegative = value < 0 && !isUnsigned;
  uint64_t size = isNegative ? -(uint64_t)value : (uint64_t)value;
  // The lowest bit that a double surely keeps tells if any below it is set.
  if (type != TILEC_F64 && size >> 53)
    size = (size | ((size & 0x7FF) + 0x7FF)) & ~(uint64_t)0x7FF;
  return isNegative ? -(double)size : (double)size;
}

static bool passScalar(const Walk *walk, const Passed *passed, TilecType type,
                       uint64_t *bits) {
  const Param *param = passed->param;
  int64_t value;
  *bits = param ? (uint64_t)walk->call->slots[param->slot] : passed->bits;
  if (param && param->info.type != type)
    tilecStoreFloat(type, bits, tilecLoadFloat(param->info.type, bits));
  if (!passed->integer)
    return true;
  if (!evaluate(passed->integer, walk->call->slots, &value))
    return false;
  *bits = type == TILEC_BOOL ? value != 0 : (uint64_t)value;
  if (type > TILEC_U64)
    tilecStoreFloat(type, bits,
                    towardFloat(type, value, passed->integer->isUnsigned));
  return type == TILEC_BOOL || type > TILEC_U64 || holdsInteger(type, value);
}

static TilecStatus beginTemporaries(const Walk *walk) {
  const TilecCallVisitor *visitor = walk->visitor;
  for (int i = 0; i < walk->sequence->temporaryCount; i++) {
    const Place *place = &walk->places[i];
    TilecStatus (*begin)(void *, void *, size_t) =
        walk->sequence->temporaries[i].zeroed ? visitor->clear
                                              : visitor->discard;
    if (begin && place->bytes && place->first == walk->callCount)
      TRY(begin(visitor->data, (void *)(walk->scratch + place->offset),
                place->bytes));
  }
  return TILEC_OK;
}

static TilecStatus makeCall(Walk *walk, const Order *call) {
  const TilecKernel *callee = &call->callee->info;
  Actual actuals[MAX_PARAMS];
  const void *args[MAX_PARAMS];
  for (size_t i = 0; i < callee->paramCount; i++) {
    const TilecParam *param = callee->params[i];
    args[i] = &actuals[i];
    if (!(param->kind == TILEC_PARAM_SCALAR
              ? passScalar(walk, &call->args[i], param->type, &actuals[i].bits)
              : passMemory(walk, &call->args[i], param->type,
                           &actuals[i].view)))
      return withSizes(walk->call, FAIL(TILEC_ERROR_ARGUMENT,
                                        "%s: argument '%s' is out of range",
                                        callee->name, param->name));
  }
  TRY(beginTemporaries(walk));
  return walk->visitor->call(walk->visitor->data, callee, args);
}

static TilecStatus visitCalls(Walk *walk, uintptr_t scratch,
                              const TilecCallVisitor *visitor) {
  walk->scratch = scratch ? scratch : TEMPORARY_BASE;
  walk->visitor = visitor;
  return walkCalls(walk, makeCall);
}

//===--- The whole graph --------------------------------------------------===//

static TilecStatus checkOne(void *data, const TilecKernel *callee,
                            const void *const *args) {
  (void)data;
  return tilecCheckCall(callee, callee->paramCount, args, NULL, NULL);
}

// Every call is checked before any is made, so a refusal leaves no half result.
static TilecStatus planWalk(Walk *walk, Call *call) {
  static const TilecCallVisitor checker = {checkOne};
  walk->call = call;
  walk->sequence = call->kernel->sequence;
  walk->bytes = 0;
  for (int i = 0; i < walk->sequence->temporaryCount; i++)
    walk->places[i] = (Place){0};
  TRY(walkCalls(walk, noteUses));
  for (int i = 0; i < walk->sequence->temporaryCount; i++)
    if (walk->places[i].first)
      TRY(placeTemporary(walk, i));
  return visitCalls(walk, 0, &checker);
}

TilecStatus checkSequence(Call *call) {
  Walk walk;
  return planWalk(&walk, call);
}

static TilecStatus startWalk(Walk *walk, Call *call, const TilecKernel *graph,
                             size_t count, const void *const *args) {
  if (!graph->isGraph)
    return FAIL(TILEC_ERROR_ARGUMENT, "it is a kernel, not a graph");
  TRY(bindArguments(call, (const Kernel *)graph, (Arguments){count, args}));
  return planWalk(walk, call);
}

TilecStatus tilecTemporaryBytes(const TilecKernel *graph, size_t count,
                                const void *const *args, size_t *bytes) {
  REQUIRE(graph);
  REQUIRE(bytes);
  Call call;
  Walk walk;
  TRY(about(graph->name, startWalk(&walk, &call, graph, count, args)));
  *bytes = (size_t)walk.bytes;
  return TILEC_OK;
}

TilecStatus tilecVisitCalls(const TilecKernel *graph, size_t count,
                            const void *const *args, void *temporaries,
                            const TilecCallVisitor *visitor) {
  REQUIRE(graph);
  REQUIRE(visitor);
  REQUIRE(visitor->call);
  Call call;
  Walk walk;
  TRY(about(graph->name, startWalk(&walk, &call, graph, count, args)));
  return about(graph->name, visitCalls(&walk, (uintptr_t)temporaries, visitor));
}

typedef struct {
  Walk *walk;
  TilecStream stream;
  Scope scope;
} Queue;

static TilecStatus launchOne(void *queue, const TilecKernel *callee,
                             const void *const *args) {
  return tilecLaunch(callee, ((const Queue *)queue)->stream, callee->paramCount,
                     args);
}

static TilecStatus clearOne(void *queue, void *memory, size_t bytes) {
  return tilecFill(((const Queue *)queue)->stream, memory, 0, bytes);
}

static TilecStatus queueCalls(void *queue, TilecCuAddress temporaries) {
  return visitCalls(((const Queue *)queue)->walk, temporaries,
                    &(TilecCallVisitor){launchOne, clearOne, .data = queue});
}

static TilecStatus recordCalls(Queue *queue, Recorder *recorder) {
  Recorder before = *recorder;
  TilecCuAddress temporaries = 0;
  if (queue->walk->bytes)
    TRY(recordTemporary(recorder, queue->walk->bytes, &temporaries));
  TilecStatus status = queueCalls(queue, temporaries);
  if (status != TILEC_OK)
    rewindRecorder(recorder, &before);
  return status;
}

static TilecStatus queueSequence(Queue *queue) {
  const Walk *walk = queue->walk;
  const Instance *instance;
  TRY(instanceIn(&queue->scope, walk->call->kernel->module, &instance));
  TRY(checkArgumentsReach(&queue->scope, walk->call));
  Recorder *recorder = recorderOn(queue->stream);
  if (recorder)
    return recordCalls(queue, recorder);
  TilecStatus status =
      walk->bytes ? withScratch(&queue->scope,
                                (ScratchLoan){instance->pool, queue->stream,
                                              walk->bytes, queueCalls, queue})
                  : queueCalls(queue, 0);
  // A variant's blocks are counted only in its turn, and TILEC_ERROR_ARGUMENT
  // would promise that no earlier call was launched.
  return status == TILEC_ERROR_ARGUMENT ? TILEC_ERROR_UNSUPPORTED : status;
}

TilecStatus launchSequence(const Kernel *graph, TilecStream stream,
                           size_t count, const void *const *args) {
  Call call;
  Walk walk;
  Queue queue = {&walk, stream};
  TRY(startWalk(&walk, &call, &graph->info, count, args));
  TRY(enterScope(&queue.scope, stream));
  return leaveScope(&queue.scope, queueSequence(&queue));
}
