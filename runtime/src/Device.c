// Device.c: memory, streams and timers, for programs with no CUDA header.
#include "Reach.h"
#include "Recording.h"

#include <stdlib.h>

// Returns the status of `work`, which runs in the stream's context and sees it
// as `scope`.
#define RETURN_IN_SCOPE(stream, work)                                          \
  do {                                                                         \
    Scope scope;                                                               \
    TRY(enterScope(&scope, stream));                                           \
    return leaveScope(&scope, work);                                           \
  } while (0)

TilecStatus tilecDeviceInfo(TilecDeviceInfo *info) {
  REQUIRE(info);
  Backend *backend;
  TilecCuContext context;
  TRY(backendFor(NULL, &backend));
  TRY(CU(backend->driver, "get the current context", ctxGetCurrent, &context));
  return describeDevice(backend, context, info);
}

//===--- Streams ----------------------------------------------------------===//

TilecStatus tilecStreamCreate(TilecStream *stream) {
  REQUIRE(stream);
  *stream = NULL;
  RETURN_IN_SCOPE(NULL, CU(scope.driver, "make a stream", streamCreate, stream,
                           TILEC_CU_STREAM_NON_BLOCKING));
}

TilecStatus tilecStreamDestroy(TilecStream stream) {
  if (!stream)
    return TILEC_OK;
  REFUSE_IF_RECORDING(stream);
  RETURN_IN_SCOPE(
      stream, CU(scope.driver, "destroy the stream", streamDestroy, stream));
}

// Waits for the stream, unless `queued`, the status of its last work, failed.
static TilecStatus finish(const Scope *scope, TilecStream stream,
                          TilecStatus queued) {
  TRY(queued);
  return CU(scope->driver, "finish the stream's work", streamSynchronize,
            stream);
}

TilecStatus tilecSynchronize(TilecStream stream) {
  REFUSE_IF_RECORDING(stream);
  RETURN_IN_SCOPE(stream, finish(&scope, stream, TILEC_OK));
}

//===--- Memory -----------------------------------------------------------===//

static TilecStatus allocate(const Scope *scope, size_t bytes, void **memory) {
  TilecCuAddress address;
  TilecStatus status =
      CU(scope->driver, "allocate device memory", memAlloc, &address, bytes);
  if (status == TILEC_OK)
    *memory = (void *)(uintptr_t)address;
  else
    appendMessage("; %zu bytes were asked for", bytes);
  return status;
}

TilecStatus tilecAlloc(size_t bytes, void **memory) {
  REQUIRE(memory);
  *memory = NULL;
  if (!bytes)
    return TILEC_OK;
  RETURN_IN_SCOPE(NULL, allocate(&scope, bytes, memory));
}

TilecStatus tilecFree(void *memory) {
  if (!memory)
    return TILEC_OK;
  RETURN_IN_SCOPE(
      NULL, CU(scope.driver, "free device memory", memFree, (uintptr_t)memory));
}

// CUDA itself tells what the other side of a copy is.
static TilecStatus checkSides(const Scope *scope, const void *device,
                              const void *host) {
  if (scope->driver == &cpuDriver)
    TRY(checkReach(scope, "host", (uintptr_t)host));
  return checkReach(scope, "device", (uintptr_t)device);
}

static TilecStatus copyIn(const Scope *scope, TilecStream stream, void *device,
                          const void *host, size_t bytes) {
  TRY(about("tilecCopyToDevice", checkSides(scope, device, host)));
  return finish(scope, stream,
                CU(scope->driver, "copy to the device", memcpyHtoDAsync,
                   (uintptr_t)device, host, bytes, stream));
}

TilecStatus tilecCopyToDevice(TilecStream stream, void *device,
                              const void *host, size_t bytes) {
  if (!bytes)
    return TILEC_OK;
  REQUIRE(device);
  REQUIRE(host);
  REFUSE_IF_RECORDING(stream);
  RETURN_IN_SCOPE(stream, copyIn(&scope, stream, device, host, bytes));
}

static TilecStatus copyOut(const Scope *scope, TilecStream stream, void *host,
                           const void *device, size_t bytes) {
  TRY(about("tilecCopyToHost", checkSides(scope, device, host)));
  return finish(scope, stream,
                CU(scope->driver, "copy to the host", memcpyDtoHAsync, host,
                   (uintptr_t)device, bytes, stream));
}

TilecStatus tilecCopyToHost(TilecStream stream, void *host, const void *device,
                            size_t bytes) {
  if (!bytes)
    return TILEC_OK;
  REQUIRE(host);
  REQUIRE(device);
  REFUSE_IF_RECORDING(stream);
  RETURN_IN_SCOPE(stream, copyOut(&scope, stream, host, device, bytes));
}

static TilecStatus fillOrRecord(const Scope *scope, TilecStream stream,
                                Fill fill) {
  TRY(about("tilecFill", checkReach(scope, "device", fill.address)));
  Recorder *recorder = recorderOn(stream);
  return recorder ? recordFill(recorder, fill)
                  : CU(scope->driver, "fill device memory", memsetD8Async,
                       fill.address, fill.byte, fill.bytes, stream);
}

TilecStatus tilecFill(TilecStream stream, void *device, uint8_t byte,
                      size_t bytes) {
  Fill fill = {(uintptr_t)device, bytes, byte};
  if (!bytes)
    return recorderOn(stream) ? recordFill(recorderOn(stream), fill) : TILEC_OK;
  REQUIRE(device);
  RETURN_IN_SCOPE(stream, fillOrRecord(&scope, stream, fill));
}

//===--- Timers -----------------------------------------------------------===//

struct TilecTimer {
  const TilecDriver *driver;
  TilecStream stream;
  TilecCuEvent start, end;
};

static void destroyTimer(TilecTimer *timer) {
  if (timer->start)
    timer->driver->eventDestroy(timer->start);
  if (timer->end)
    timer->driver->eventDestroy(timer->end);
  free(timer);
}

static TilecStatus recordStart(TilecTimer *timer) {
  const char *action = "start a timer";
  TRY(CU(timer->driver, action, eventCreate, &timer->start, 0));
  TRY(CU(timer->driver, action, eventCreate, &timer->end, 0));
  return CU(timer->driver, action, eventRecord, timer->start, timer->stream);
}

static TilecStatus startTimer(const Scope *scope, TilecStream stream,
                              TilecTimer **result) {
  TilecTimer *timer = malloc(sizeof *timer);
  if (!timer)
    return FAIL_NO_MEMORY();
  *timer = (TilecTimer){scope->driver, stream};
  TilecStatus status = recordStart(timer);
  if (status == TILEC_OK)
    *result = timer;
  else
    destroyTimer(timer);
  return status;
}

TilecStatus tilecTimerStart(TilecStream stream, TilecTimer **timer) {
  REQUIRE(timer);
  *timer = NULL;
  REFUSE_IF_RECORDING(stream);
  RETURN_IN_SCOPE(stream, startTimer(&scope, stream, timer));
}

static TilecStatus measure(const Scope *scope, const TilecTimer *timer,
                           double *seconds) {
  const char *action = "stop a timer";
  float milliseconds;
  TRY(finish(
      scope, timer->stream,
      CU(scope->driver, action, eventRecord, timer->end, timer->stream)));
  TRY(CU(scope->driver, action, eventElapsedTime, &milliseconds, timer->start,
         timer->end));
  if (seconds)
    *seconds = milliseconds / 1e3;
  return TILEC_OK;
}

static TilecStatus stopTimer(const TilecTimer *timer, double *seconds) {
  if (recorderOn(timer->stream))
    return failForRecording("tilecTimerStop");
  RETURN_IN_SCOPE(timer->stream, measure(&scope, timer, seconds));
}

TilecStatus tilecTimerStop(TilecTimer *timer, double *seconds) {
  REQUIRE(timer);
  TilecStatus status = stopTimer(timer, seconds);
  destroyTimer(timer);
  return status;
}
