// Graph.c: open and close recordings, and keep the calls between.
#include "Graph.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// A ring has this size, or twice its largest request.
enum { RING_BYTES = 256 << 20, RING_ALIGNMENT = 256 };

static _Thread_local Recording *recordings;

// Spares launches the thread's storage, which libc may allocate on first use.
static atomic_size_t openCount;

static Recording **placeOf(TilecStream stream) {
  Recording **place = &recordings;
  while (*place && (*place)->stream != stream)
    place = &(*place)->next;
  return place;
}

Recording *recordingOn(TilecStream stream) {
  return atomic_load_explicit(&openCount, memory_order_relaxed)
             ? *placeOf(stream)
             : NULL;
}

TilecStatus failForRecording(const char *function) {
  return FAIL(TILEC_ERROR_ARGUMENT,
              "%s: the stream is being recorded; call tilecGraphEnd first",
              function);
}

TilecStatus tilecGraphBegin(TilecStream stream) {
  REFUSE_IF_RECORDING(stream);
  Scope scope;
  TRY(enterScope(&scope, stream));
  leaveScope(&scope, TILEC_OK);
  Recording *recording = malloc(sizeof *recording);
  if (!recording)
    return FAIL_NO_MEMORY();
  *recording = (Recording){recordings, stream, scope, .end = &recording->calls};
  recordings = recording;
  openCount++;
  return TILEC_OK;
}

//===--- Calls ------------------------------------------------------------===//

static TilecStatus takeFrom(Ring *ring, uint64_t bytes, uint64_t *offset) {
  if (bytes > TEMPORARY_BASE / 4)
    return FAIL(TILEC_ERROR_MEMORY,
                "no GPU has %" PRIu64 " bytes of scratch memory", bytes);
  bytes = (bytes + RING_ALIGNMENT - 1) & -(uint64_t)RING_ALIGNMENT;
  ring->largest = bytes > ring->largest ? bytes : ring->largest;
  uint64_t end = ring->next + bytes;
  *offset = end <= RING_BYTES || end <= 2 * ring->largest ? ring->next : 0;
  ring->next = *offset + bytes;
  ring->used = ring->next > ring->used ? ring->next : ring->used;
  return TILEC_OK;
}

TilecStatus recordTemporary(Recording *recording, uint64_t bytes,
                            TilecCuAddress *address) {
  uint64_t offset;
  TRY(takeFrom(&recording->temporaries, bytes, &offset));
  *address = TEMPORARY_BASE + offset;
  return TILEC_OK;
}

static TilecStatus keep(Recording *recording, const Recorded *call,
                        const int64_t *slots) {
  size_t bytes = slots ? boundSlotBytes(call->kernel) : 0;
  Recorded *kept = regionAlloc(&recording->region, sizeof *kept + bytes);
  if (!kept)
    return FAIL_NO_MEMORY();
  *kept = *call;
  if (slots)
    memcpy(kept->slots, slots, bytes);
  *recording->end = kept;
  recording->end = &kept->next;
  recording->callCount++;
  return TILEC_OK;
}

TilecStatus recordLaunch(Recording *recording, Dispatch *d) {
  if (d->scope.context != recording->scope.context)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "the stream's recording began in another context");
  int64_t sizes[MAX_SCRATCHES], scratchBytes = 0;
  if (!d->isEmpty)
    TRY(planVariant(d, sizes, &scratchBytes));
  uint64_t offset;
  TRY(takeFrom(&recording->scratch, scratchBytes, &offset));
  return keep(recording,
              &(Recorded){NULL, d->call.kernel, d->instance, d->variant,
                          d->isEmpty, .scratchBytes = scratchBytes, offset},
              d->call.slots);
}

TilecStatus recordFill(Recording *recording, Fill fill) {
  if (fill.bytes > UINT64_MAX - fill.address)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "tilecFill: %zu bytes run past the last address", fill.bytes);
  return keep(recording, &(Recorded){.isEmpty = !fill.bytes, .fill = fill},
              NULL);
}

void rewindRecording(Recording *recording, const Recording *earlier) {
  Region region = recording->region;
  *recording = *earlier;
  recording->region = region;
  *recording->end = NULL;
}

//===--- The graph --------------------------------------------------------===//

static void placeTemporaries(Recorded *call, uint64_t bytes, uint64_t base) {
  for (size_t i = 0; call->kernel && i < call->kernel->info.paramCount; i++) {
    const Param *param = call->kernel->params[i];
    uint64_t offset = call->slots[param->slot] - TEMPORARY_BASE;
    if (param->info.kind != TILEC_PARAM_SCALAR && offset <= bytes)
      call->slots[param->slot] = (int64_t)(base + offset);
  }
  if (call->fill.address - TEMPORARY_BASE < bytes)
    call->fill.address += base - TEMPORARY_BASE;
}

// One allocation holds the scratch memory, then the temporaries.
static TilecStatus allocateRings(Recording *recording, TilecGraph *graph) {
  uint64_t scratch = recording->scratch.used;
  uint64_t temporaries = recording->temporaries.used;
  TilecCuAddress address = 0;
  if (scratch || temporaries)
    TRY(CU(graph->scope.driver, "allocate scratch memory", memAlloc, &address,
           scratch + temporaries));
  graph->scratch = address;
  for (Recorded *call = recording->calls; temporaries && call;
       call = call->next)
    placeTemporaries(call, temporaries, address + scratch);
  return TILEC_OK;
}

typedef struct {
  Recording *recording;
  TilecGraph *graph;
} Making;

static TilecStatus makeGraph(const Scope *scope, void *data) {
  (void)scope;
  const Making *making = data;
  const uint32_t *order;
  TRY(allocateRings(making->recording, making->graph));
  TRY(findTasks(making->recording, making->graph, &order));
  return instantiate(making->recording, making->graph, order);
}

// Works in the graph's own context, whichever is current.
static TilecStatus inContextOf(const TilecGraph *graph, ScopedWork *work,
                               void *data) {
  Scope scope = {graph->scope.driver, graph->scope.context, .wasPushed = true};
  TRY(CU(scope.driver, "enter a context", ctxPushCurrent, scope.context));
  return leaveScope(&scope, outsideCapture(&scope, work, data));
}

static TilecStatus finishRecording(Recording *recording, TilecGraph **result) {
  TilecGraph *graph = calloc(1, sizeof *graph);
  if (!graph)
    return FAIL_NO_MEMORY();
  graph->scope = recording->scope;
  TilecStatus status =
      inContextOf(graph, makeGraph, &(Making){recording, graph});
  if (status == TILEC_OK)
    *result = graph;
  else
    tilecGraphDestroy(graph);
  return status;
}

TilecStatus tilecGraphEnd(TilecStream stream, TilecGraph **graph) {
  if (graph)
    *graph = NULL;
  Recording **place = placeOf(stream), *recording = *place;
  if (!recording)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "tilecGraphEnd: this thread is not recording the stream");
  *place = recording->next;
  openCount--;
  TilecStatus status = graph ? finishRecording(recording, graph) : TILEC_OK;
  regionFree(&recording->region);
  free(recording);
  return status;
}

TilecStatus tilecGraphLaunch(const TilecGraph *graph, TilecStream stream) {
  REQUIRE(graph);
  REFUSE_IF_RECORDING(stream);
  Scope scope;
  TRY(enterScope(&scope, stream));
  if (scope.driver != graph->scope.driver ||
      scope.context != graph->scope.context)
    return leaveScope(&scope, FAIL(TILEC_ERROR_ARGUMENT,
                                   "tilecGraphLaunch: the graph was recorded "
                                   "in another context"));
  return leaveScope(&scope, CU(scope.driver, "launch the graph", graphLaunch,
                               graph->exec, stream));
}

static TilecStatus releaseHandles(const Scope *scope, void *data) {
  TilecGraph *graph = data;
  if (graph->exec)
    scope->driver->graphExecDestroy(graph->exec);
  if (graph->scratch)
    scope->driver->memFree(graph->scratch);
  graph->exec = NULL;
  graph->scratch = 0;
  return TILEC_OK;
}

void tilecGraphDestroy(TilecGraph *graph) {
  if (!graph)
    return;
  // If the context cannot be entered, the handles may yet go without it.
  if (graph->exec || graph->scratch)
    inContextOf(graph, releaseHandles, graph);
  releaseHandles(&graph->scope, graph);
  regionFree(&graph->region);
  free(graph);
}

size_t tilecGraphTaskCount(const TilecGraph *graph) {
  return graph ? graph->taskCount : 0;
}

const TilecTask *tilecGraphTask(const TilecGraph *graph, size_t index) {
  return index < tilecGraphTaskCount(graph) ? &graph->tasks[index] : NULL;
}
