// Table.c: the CPU, behind the same table of functions as a GPU.
//
// So checks, variants, scratch memory and recordings are the same code on both.
// There is one context, always current, and a stream does its work at once.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for Host.h.
#include "Graph.h"
#include "Host.h"
#include "Memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The table fixes the parameters, of which a CPU needs few.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)

static _Thread_local char failureText[FAILURE_BYTES];

TilecCuResult refuse(TilecCuResult result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failureText, sizeof failureText, format, arguments);
  va_end(arguments);
  return result;
}

static TilecCuResult getErrorString(TilecCuResult error, const char **text) {
  *text = failureText;
  return TILEC_CUDA_SUCCESS;
}

#define IDLE(name, ...)                                                        \
  static TilecCuResult name(__VA_ARGS__) { return TILEC_CUDA_SUCCESS; }

#define GIVES(name, value, ...)                                                \
  static TilecCuResult name(__VA_ARGS__) {                                     \
    *result = value;                                                           \
    return TILEC_CUDA_SUCCESS;                                                 \
  }

// The context and the pool have no state, so any address serves as one.
#define ANY_HANDLE ((void *)&cpuStream)

//===--- The device -------------------------------------------------------===//

IDLE(init, unsigned flags)
IDLE(ctxPushCurrent, TilecCuContext context)
IDLE(threadExchangeStreamCaptureMode, TilecCuEnum *mode)
IDLE(memPoolSetAttribute, TilecCuPool pool, TilecCuEnum attribute, void *value)
GIVES(ctxGetCurrent, ANY_HANDLE, TilecCuContext *result)
GIVES(ctxGetDevice, 0, TilecCuDevice *result)
GIVES(memPoolCreate, ANY_HANDLE, TilecCuPool *result,
      const TilecCuPoolProps *props)

// Variants are chosen for a number of threads, and remembered by context.
GIVES(ctxGetId, threadCount(), TilecCuContext context,
      unsigned long long *result)

GIVES(deviceGetAttribute,
      attribute == TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
          ? threadCount()
          : 0,
      int *result, TilecCuEnum attribute, TilecCuDevice device)

static TilecCuResult deviceGetName(char *name, int length,
                                   TilecCuDevice device) {
  nameProcessor(name, length);
  return TILEC_CUDA_SUCCESS;
}

//===--- Code -------------------------------------------------------------===//

static TilecCuResult libraryLoadData(TilecCuLibrary *library, const void *code,
                                     TilecCuEnum *jitOptions, void **jitValues,
                                     unsigned jitCount, TilecCuEnum *options,
                                     void **values, unsigned count) {
  return loadCpuCode(library, code);
}

GIVES(libraryGetModule, (TilecCuModule)library, TilecCuModule *result,
      TilecCuLibrary library)

static TilecCuResult launchKernelEx(const TilecCuLaunchConfig *config,
                                    TilecCuFunction function, void **params,
                                    void **extra) {
  TilecCuResult result = checkCpuLaunch(params[0]);
  return result ? result : runGrid((const CpuFunction *)function, params[0]);
}

//===--- Copies and fills -------------------------------------------------===//

static TilecCuResult transferNow(TilecCuAddress to, const void *from,
                                 uint8_t byte, size_t bytes) {
  Transfer transfer;
  describeTransfer(&transfer, (void *)(uintptr_t)to, from, byte, bytes);
  return runGrid(&transferFunction, &transfer.launch);
}

static TilecCuResult memcpyHtoDAsync(TilecCuAddress to, const void *from,
                                     size_t bytes, TilecStream stream) {
  // Here, unlike on a GPU, the two may overlap.
  uintptr_t source = (uintptr_t)from;
  if ((to > source ? to - source : source - to) >= bytes)
    return transferNow(to, from, 0, bytes);
  memmove((void *)(uintptr_t)to, from, bytes);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult memcpyDtoHAsync(void *to, TilecCuAddress from,
                                     size_t bytes, TilecStream stream) {
  return memcpyHtoDAsync((uintptr_t)to, (const void *)(uintptr_t)from, bytes,
                         stream);
}

static TilecCuResult memsetD8Async(TilecCuAddress to, unsigned char byte,
                                   size_t bytes, TilecStream stream) {
  return transferNow(to, NULL, byte, bytes);
}

//===--- Streams and events -----------------------------------------------===//

// A stream needs only an address of its own, by which recordings know it.
static TilecCuResult streamCreate(TilecStream *stream, unsigned flags) {
  return (*stream = malloc(1)) ? TILEC_CUDA_SUCCESS : REFUSE_NO_MEMORY();
}

static TilecCuResult streamDestroy(TilecStream stream) {
  if (stream != tilecCpuStream())
    free(stream);
  return TILEC_CUDA_SUCCESS;
}

IDLE(streamSynchronize, TilecStream stream)
GIVES(streamIsCapturing, 0, TilecStream stream, TilecCuEnum *result)

// An event is a time.
static TilecCuResult eventCreate(TilecCuEvent *event, unsigned flags) {
  int64_t *time = malloc(sizeof *time);
  *event = (TilecCuEvent)time;
  return time ? TILEC_CUDA_SUCCESS : REFUSE_NO_MEMORY();
}

static TilecCuResult eventDestroy(TilecCuEvent event) {
  free(event);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult eventRecord(TilecCuEvent event, TilecStream stream) {
  *(int64_t *)event = nanoseconds();
  return TILEC_CUDA_SUCCESS;
}

GIVES(eventElapsedTime, (float)(*(int64_t *)end - *(int64_t *)start) / 1e6f,
      float *result, TilecCuEvent start, TilecCuEvent end)

//===--- Graphs -----------------------------------------------------------===//

// There are no priorities, as a graph has a better measure of urgency.
static TilecCuResult ctxGetStreamPriorityRange(int *least, int *greatest) {
  *least = *greatest = 0;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult graphAddKernelNode(TilecCuNode *node, TilecCuGraph graph,
                                        const TilecCuNode *waits, size_t count,
                                        const TilecCuKernelNode *params) {
  const CpuLaunch *launch = params->kernelParams[0];
  TilecCuResult result = checkCpuLaunch(launch);
  return result ? result
                : addGraphNode(node, graph, waits, count,
                               (const CpuFunction *)params->func, launch);
}

static TilecCuResult graphAddMemsetNode(TilecCuNode *node, TilecCuGraph graph,
                                        const TilecCuNode *waits, size_t count,
                                        const TilecCuMemsetNode *params,
                                        TilecCuContext context) {
  Transfer fill;
  describeTransfer(&fill, (void *)(uintptr_t)params->dst, NULL, params->value,
                   params->width);
  return addGraphNode(node, graph, waits, count, &transferFunction,
                      &fill.launch);
}

static TilecCuResult graphAddEmptyNode(TilecCuNode *node, TilecCuGraph graph,
                                       const TilecCuNode *waits, size_t count) {
  return addGraphNode(node, graph, waits, count, NULL, &(CpuLaunch){0});
}

static TilecCuResult graphExecDestroy(TilecCuGraphExec exec) {
  return destroyGraph((TilecCuGraph)exec);
}

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)

//===--- The table --------------------------------------------------------===//

// It lacks what only a GPU's launches need, and what finds a context when none
// is current.
const TilecDriver cpuDriver = {
    .init = init,
    .getErrorString = getErrorString,
    .deviceGetName = deviceGetName,
    .deviceGetAttribute = deviceGetAttribute,
    .ctxGetCurrent = ctxGetCurrent,
    .ctxPushCurrent = ctxPushCurrent,
    .ctxPopCurrent = ctxGetCurrent,
    .ctxGetId = ctxGetId,
    .ctxGetDevice = ctxGetDevice,
    .threadExchangeStreamCaptureMode = threadExchangeStreamCaptureMode,
    .libraryLoadData = libraryLoadData,
    .libraryUnload = unloadCpuCode,
    .libraryGetModule = libraryGetModule,
    .moduleGetFunction = findCpuFunction,
    .launchKernelEx = launchKernelEx,
    .memAlloc = cpuAllocate,
    .memFree = cpuFree,
    .memcpyHtoDAsync = memcpyHtoDAsync,
    .memcpyDtoHAsync = memcpyDtoHAsync,
    .memsetD8Async = memsetD8Async,
    .memPoolCreate = memPoolCreate,
    .memPoolSetAttribute = memPoolSetAttribute,
    .memAllocFromPoolAsync = cpuLend,
    .memPoolTrimTo = cpuFreeIdle,
    .memFreeAsync = cpuTakeBack,
    .streamCreate = streamCreate,
    .streamDestroy = streamDestroy,
    .streamSynchronize = streamSynchronize,
    .streamIsCapturing = streamIsCapturing,
    .eventCreate = eventCreate,
    .eventDestroy = eventDestroy,
    .eventRecord = eventRecord,
    .eventElapsedTime = eventElapsedTime,
    .ctxGetStreamPriorityRange = ctxGetStreamPriorityRange,
    .graphCreate = createGraph,
    .graphDestroy = destroyGraph,
    .graphAddKernelNode = graphAddKernelNode,
    .graphAddMemsetNode = graphAddMemsetNode,
    .graphAddEmptyNode = graphAddEmptyNode,
    .graphInstantiate = planGraph,
    .graphExecDestroy = graphExecDestroy,
    .graphLaunch = runGraph};

TilecStream tilecCpuStream(void) { return (TilecStream)&cpuStream; }

TilecStatus tilecEmbeddedCpuModule(TilecEmbedded *embedded,
                                   const TilecModule **module) {
  return tilecEmbeddedModule(embedded, module);
}
