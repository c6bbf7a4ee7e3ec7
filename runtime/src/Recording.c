// Recording.c: open and close recordings, and keep the calls between.
#include "Recording.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// A ring has this size, or twice its largest request.
enum { RING_BYTES = 256 << 20, RING_ALIGNMENT = 256 };

static _Thread_local Recorder *recorders;

// Spares launches the thread's storage, which libc may allocate on first use.
static atomic_size_t openCount;

static Recorder **placeOf(TilecStream stream) {
  Recorder **place = &recorders;
  while (*place && (*place)->stream != stream)
    place = &(*place)->next;
  return place;
}

Recorder *recorderOn(TilecStream stream) {
  return atomic_load_explicit(&openCount, memory_order_relaxed)
             ? *placeOf(stream)
             : NULL;
}

TilecStatus failForRecording(const char *function) {
  return FAIL(TILEC_ERROR_ARGUMENT,
              "%s: the stream is being recorded; call tilecRecordingEnd first",
              function);
}

void openRecorder(Recorder *recorder, TilecStream stream, const Scope *scope) {
  *recorder = (Recorder){recorders, stream, *scope, .end = &recorder->calls};
  recorders = recorder;
  openCount++;
}

Recorder *closeRecorder(TilecStream stream) {
  Recorder **place = placeOf(stream), *recorder = *place;
  if (recorder) {
    *place = recorder->next;
    openCount--;
  }
  return recorder;
}

TilecStatus tilecRecordingBegin(TilecStream stream) {
  REFUSE_IF_RECORDING(stream);
  Scope scope;
  TRY(enterScope(&scope, stream));
  leaveScope(&scope, TILEC_OK);
  Recorder *recorder = malloc(sizeof *recorder);
  if (!recorder)
    return FAIL_NO_MEMORY();
  openRecorder(recorder, stream, &scope);
  return TILEC_OK;
}

//===--- Calls ------------------------------------------------------------===//

static TilecStatus takeFrom(Ring *ring, uint64_t bytes, uint64_t *offset) {
  if (bytes > TEMPORARY_BASE / 4)
    return FAIL(TILEC_ERROR_MEMORY,
                "no device has %" PRIu64 " bytes of scratch memory", bytes);
  bytes = (bytes + RING_ALIGNMENT - 1) & -(uint64_t)RING_ALIGNMENT;
  ring->largest = bytes > ring->largest ? bytes : ring->largest;
  uint64_t end = ring->next + bytes;
  *offset = end <= RING_BYTES || end <= 2 * ring->largest ? ring->next : 0;
  ring->next = *offset + bytes;
  ring->used = ring->next > ring->used ? ring->next : ring->used;
  return TILEC_OK;
}

TilecStatus recordTemporary(Recorder *recorder, uint64_t bytes,
                            TilecCuAddress *address) {
  uint64_t offset;
  TRY(takeFrom(&recorder->temporaries, bytes, &offset));
  *address = TEMPORARY_BASE + offset;
  return TILEC_OK;
}

static TilecStatus keep(Recorder *recorder, const Recorded *call,
                        const int64_t *slots) {
  size_t bytes = slots ? boundSlotBytes(call->kernel) : 0;
  Recorded *kept = regionAlloc(&recorder->region, sizeof *kept + bytes);
  if (!kept)
    return FAIL_NO_MEMORY();
  *kept = *call;
  if (slots)
    memcpy(kept->slots, slots, bytes);
  *recorder->end = kept;
  recorder->end = &kept->next;
  recorder->callCount++;
  return TILEC_OK;
}

TilecStatus recordLaunch(Recorder *recorder, Dispatch *d) {
  if (d->scope.context != recorder->scope.context)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "the stream's recording began in another context");
  int64_t sizes[MAX_SCRATCHES], scratchBytes = 0;
  if (!d->isEmpty)
    TRY(planVariant(d, sizes, &scratchBytes));
  uint64_t offset;
  if (recorder->isChain)
    recorder->scratch.next = 0;
  TRY(takeFrom(&recorder->scratch, scratchBytes, &offset));
  return keep(recorder,
              &(Recorded){NULL, d->call.kernel, d->instance, d->variant,
                          d->isEmpty, .scratchBytes = scratchBytes, offset},
              d->call.slots);
}

TilecStatus recordFill(Recorder *recorder, Fill fill) {
  if (fill.bytes > UINT64_MAX - fill.address)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "tilecFill: %zu bytes run past the last address", fill.bytes);
  return keep(recorder, &(Recorded){.isEmpty = !fill.bytes, .fill = fill},
              NULL);
}

void rewindRecorder(Recorder *recorder, const Recorder *earlier) {
  Region region = recorder->region;
  *recorder = *earlier;
  recorder->region = region;
  *recorder->end = NULL;
}

//===--- The recording ----------------------------------------------------===//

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

static void placeRings(Recorder *recorder, TilecRecording *recording,
                       TilecCuAddress memory) {
  uint64_t temporaries = recorder->temporaries.used;
  recording->scratch = memory;
  for (Recorded *call = recorder->calls; temporaries && call; call = call->next)
    placeTemporaries(call, temporaries, memory + recorder->scratch.used);
}

TilecStatus instantiateChain(Recorder *recorder, TilecCuAddress memory,
                             TilecCuGraphExec *exec) {
  // Its tasks are needed only for the moment.
  TilecRecording chain = {recorder->scope};
  const uint32_t *order;
  placeRings(recorder, &chain, memory);
  TilecStatus status = findTasks(recorder, &chain, &order);
  if (status == TILEC_OK)
    status = instantiate(recorder, &chain, order);
  regionFree(&chain.region);
  *exec = chain.exec;
  return status;
}

typedef struct {
  Recorder *recorder;
  TilecRecording *recording;
} Making;

static TilecStatus makeRecording(const Scope *scope, void *data) {
  const Making *making = data;
  const uint32_t *order;
  TilecCuAddress memory = 0;
  if (ringBytes(making->recorder))
    TRY(CU(scope->driver, "allocate scratch memory", memAlloc, &memory,
           ringBytes(making->recorder)));
  placeRings(making->recorder, making->recording, memory);
  TRY(findTasks(making->recorder, making->recording, &order));
  return instantiate(making->recorder, making->recording, order);
}

// Works in the recording's own context, whichever is current.
static TilecStatus inContextOf(const TilecRecording *recording,
                               ScopedWork *work, void *data) {
  Scope scope = recording->scope;
  scope.wasPushed = true;
  TRY(CU(scope.driver, "enter a context", ctxPushCurrent, scope.context));
  return leaveScope(&scope, outsideCapture(&scope, work, data));
}

static TilecStatus finishRecording(Recorder *recorder,
                                   TilecRecording **result) {
  TilecRecording *recording = calloc(1, sizeof *recording);
  if (!recording)
    return FAIL_NO_MEMORY();
  recording->scope = recorder->scope;
  TilecStatus status =
      inContextOf(recording, makeRecording, &(Making){recorder, recording});
  if (status == TILEC_OK)
    *result = recording;
  else
    tilecRecordingDestroy(recording);
  return status;
}

TilecStatus tilecRecordingEnd(TilecStream stream, TilecRecording **recording) {
  if (recording)
    *recording = NULL;
  Recorder *recorder = closeRecorder(stream);
  if (!recorder)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "tilecRecordingEnd: this thread is not recording the stream");
  TilecStatus status =
      recording ? finishRecording(recorder, recording) : TILEC_OK;
  regionFree(&recorder->region);
  free(recorder);
  return status;
}

TilecStatus tilecRecordingLaunch(const TilecRecording *recording,
                                 TilecStream stream) {
  REQUIRE(recording);
  REFUSE_IF_RECORDING(stream);
  Scope scope;
  TRY(enterScope(&scope, stream));
  if (scope.driver != recording->scope.driver ||
      scope.context != recording->scope.context)
    return leaveScope(&scope,
                      FAIL(TILEC_ERROR_ARGUMENT,
                           "tilecRecordingLaunch: the recording was made "
                           "in another context, or for another device"));
  return leaveScope(&scope, CU(scope.driver, "launch the recording",
                               graphLaunch, recording->exec, stream));
}

static TilecStatus releaseHandles(const Scope *scope, void *data) {
  TilecRecording *recording = data;
  if (recording->exec)
    scope->driver->graphExecDestroy(recording->exec);
  if (recording->scratch)
    scope->driver->memFree(recording->scratch);
  recording->exec = NULL;
  recording->scratch = 0;
  return TILEC_OK;
}

void tilecRecordingDestroy(TilecRecording *recording) {
  if (!recording)
    return;
  // If the context cannot be entered, the handles may yet go without it.
  if (recording->exec || recording->scratch)
    inContextOf(recording, releaseHandles, recording);
  releaseHandles(&recording->scope, recording);
  regionFree(&recording->region);
  free(recording);
}

size_t tilecRecordingTaskCount(const TilecRecording *recording) {
  return recording ? recording->taskCount : 0;
}

const TilecTask *tilecRecordingTask(const TilecRecording *recording,
                                    size_t index) {
  return index < tilecRecordingTaskCount(recording) ? &recording->tasks[index]
                                                    : NULL;
}
