// Sequence.c: check a graph's calls, place its temporaries, and make the calls.
//
// Temporaries share one scratch allocation, and those whose uses do not overlap
// share bytes. One that only the calls of a skipped branch use takes none.
#include "Sequence.h"
#include "Chain.h"
#include "Reach.h"
#include "Recording.h"
#include "tilec_inspect.h"

#include <inttypes.h>

enum { TEMPORARY_ALIGNMENT = 256 };

typedef struct {
  int first, last; // The written calls during which it is in use; or 0.
  int64_t offset, bytes;
  bool hasBegun; // A call has used it: in this iteration, if it is a loop's.
} Place;

typedef struct {
  Call *call;
  const Sequence *sequence;
  int64_t callCount; // Those that are made, in all iterations.
  Place places[MAX_TEMPORARIES];
  int64_t bytes;
  uintptr_t scratch;
  const TilecCallVisitor *visitor;
  const Order *current; // The call that the visitor is given.
} Walk;

typedef TilecStatus Action(Walk *walk, const Order *call);

static TilecStatus refuseCall(const Walk *walk, const char *cause) {
  return withSizes(walk->call, FAIL(TILEC_ERROR_ARGUMENT, "%s", cause));
}

static TilecStatus valueOf(const Walk *walk, const Formula *formula,
                           int64_t *value) {
  return evaluate(formula->expression, walk->call->slots, value)
             ? TILEC_OK
             : about(formula->text, refuseCall(walk, "it overflows"));
}

// `loop` is null for the graph's own.
static void renewTemporaries(Walk *walk, const Order *loop) {
  for (int i = 0; i < walk->sequence->temporaryCount; i++)
    if (walk->sequence->temporaries[i].loop == loop)
      walk->places[i].hasBegun = false;
}

static TilecStatus walkOrders(Walk *walk, const Order *order, Action *action);

static TilecStatus walkLoop(Walk *walk, const Order *loop, Action *action) {
  int64_t *counter = &walk->call->slots[loop->counterSlot], stop, step;
  TRY(valueOf(walk, &loop->start, counter));
  TRY(valueOf(walk, &loop->stop, &stop));
  TRY(valueOf(walk, &loop->step, &step));
  if (!step)
    return refuseCall(walk, "the step of a range is 0");
  while (step > 0 ? *counter < stop : *counter > stop) {
    renewTemporaries(walk, loop);
    TilecStatus status = walkOrders(walk, loop->body, action);
    if (status != TILEC_OK) {
      appendMessage(", at %s = %" PRId64, loop->counter, *counter);
      return status;
    }
    if (__builtin_add_overflow(*counter, step, counter))
      break;
  }
  return TILEC_OK;
}

static TilecStatus walkOrders(Walk *walk, const Order *order, Action *action) {
  for (; order; order = order->next) {
    int64_t holds;
    if (order->kind == ORDER_CALL) {
      walk->callCount++;
      TRY(action(walk, order));
    } else if (order->kind == ORDER_FOR) {
      TRY(walkLoop(walk, order, action));
    } else {
      TRY(valueOf(walk, &order->condition, &holds));
      if (order->kind == ORDER_IF)
        TRY(walkOrders(walk, holds ? order->body : order->otherwise, action));
      else if (!holds)
        return refuseCall(walk, order->message);
    }
  }
  return TILEC_OK;
}

static TilecStatus walkCalls(Walk *walk, Action *action) {
  walk->callCount = 0;
  renewTemporaries(walk, NULL);
  return walkOrders(walk, walk->sequence->orders, action);
}

//===--- Temporaries ------------------------------------------------------===//

// What comes from outside a loop is in use throughout it.
static void prolong(Walk *walk, int index, const Order *call) {
  const Order *span = call, *owner = walk->sequence->temporaries[index].loop;
  while (span->loop && span->loop != owner)
    span = span->loop;
  Place *place = &walk->places[index];
  if (!place->first || span->firstCall < place->first)
    place->first = span->firstCall;
  if (span->lastCall > place->last)
    place->last = span->lastCall;
}

// A loop's temporary gets the most bytes that any iteration asks for.
static TilecStatus measure(Walk *walk, int index) {
  const Temporary *temporary = &walk->sequence->temporaries[index];
  int64_t count, size = (int64_t)tilecTypeBytes(temporary->type);
  if (!evaluate(temporary->count.expression, walk->call->slots, &count) ||
      count < 0 || count > INT64_MAX / (2 * MAX_TEMPORARIES) / size)
    return withSizes(walk->call,
                     FAIL(TILEC_ERROR_ARGUMENT,
                          "a temporary of %s elements is out of range",
                          temporary->count.text));
  int64_t bytes =
      (count * size + TEMPORARY_ALIGNMENT - 1) & -TEMPORARY_ALIGNMENT;
  if (bytes > walk->places[index].bytes)
    walk->places[index].bytes = bytes;
  return TILEC_OK;
}

static TilecStatus noteUses(Walk *walk, const Order *call) {
  // An earlier call may have stored a temporary's address for this one.
  for (int i = 0; call->callee->anywhere && i < walk->sequence->temporaryCount;
       i++)
    if (walk->places[i].hasBegun)
      prolong(walk, i, call);
  for (size_t i = 0; i < call->callee->info.paramCount; i++) {
    int index = call->args[i].temporary;
    if (index < 0)
      continue;
    if (!walk->places[index].hasBegun)
      TRY(measure(walk, index));
    walk->places[index].hasBegun = true;
    prolong(walk, index, call);
  }
  return TILEC_OK;
}

static bool collide(const Place *a, const Place *b) {
  return a->first <= b->last && b->first <= a->last &&
         a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

// Gives it the first gap among those that were declared before it.
static void placeTemporary(Walk *walk, int index) {
  Place *place = &walk->places[index];
  for (int i = 0; i < index; i++)
    if (collide(place, &walk->places[i])) {
      place->offset = walk->places[i].offset + walk->places[i].bytes;
      i = -1;
    }
  if (place->offset + place->bytes > walk->bytes)
    walk->bytes = place->offset + place->bytes;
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

static TilecStatus beginTemporary(Walk *walk, int index) {
  const TilecCallVisitor *visitor = walk->visitor;
  Place *place = &walk->places[index];
  TilecStatus (*begin)(void *, void *, size_t) =
      walk->sequence->temporaries[index].zeroed ? visitor->clear
                                                : visitor->discard;
  if (begin && place->bytes && !place->hasBegun)
    TRY(begin(visitor->data, (void *)(walk->scratch + place->offset),
              place->bytes));
  place->hasBegun = true;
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
    if (call->args[i].temporary >= 0)
      TRY(beginTemporary(walk, call->args[i].temporary));
  }
  walk->current = call;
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
  *walk = (Walk){call, call->kernel->sequence};
  TRY(walkCalls(walk, noteUses));
  for (int i = 0; i < walk->sequence->temporaryCount; i++)
    if (walk->places[i].first)
      placeTemporary(walk, i);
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
  const Instance *instance;
  Chain chain;
} Queue;

static TilecStatus launchOne(void *data, const TilecKernel *callee,
                             const void *const *args) {
  Queue *queue = data;
  const Walk *walk = queue->walk;
  int64_t steady = extendChain(&queue->chain, walk->call, walk->current);
  return launchCall((const Kernel *)callee, queue->stream,
                    (Arguments){callee->paramCount, args, .steady = steady},
                    &queue->chain.hasBegun);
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
  TRY(instanceIn(&queue->scope, walk->call->kernel->module, &queue->instance));
  TRY(checkArgumentsReach(&queue->scope, walk->call));
  Recorder *recorder = recorderOn(queue->stream);
  queue->chain.isBroken = recorder && !recorder->isChain;
  if (recorder)
    return recordCalls(queue, recorder);
  TilecStatus status =
      walk->bytes
          ? withScratch(&queue->scope,
                        (ScratchLoan){queue->instance->pool, queue->stream,
                                      walk->bytes, queueCalls, queue})
          : queueCalls(queue, 0);
  // A variant's blocks are counted only in its turn, and TILEC_ERROR_ARGUMENT
  // would promise that no earlier call was launched.
  return status == TILEC_ERROR_ARGUMENT ? TILEC_ERROR_UNSUPPORTED : status;
}

TilecStatus launchSequence(const Kernel *graph, TilecStream stream,
                           Arguments args, Queued *queued) {
  Call call;
  Walk walk;
  Queue queue = {&walk, stream};
  TRY(startWalk(&walk, &call, &graph->info, args.count, args.at));
  TRY(enterScope(&queue.scope, stream));
  TRY(leaveScope(&queue.scope, queueSequence(&queue)));
  *queued = (Queued){queue.scope, queue.instance, walk.callCount};
  return TILEC_OK;
}
