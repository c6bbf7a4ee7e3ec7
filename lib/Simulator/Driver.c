// Driver.c: the driver table. There is one device with one context, always
// current, and every stream runs its work at once.
#include "Graph.h"

#include "tilec/Fatbin/Fatbin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  DefaultMultiprocessors = 4,
  MaxMultiprocessors = 1024,
  DefaultBudget = 1 << 27
};

// The table's functions take no state of their own, so it has to be here.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Device device;
static unsigned long long contextId; // A new one for each start.
static bool isRunning;

static TilecCuResult unlock(TilecCuResult result) {
  pthread_mutex_unlock(&mutex);
  return result;
}

static TilecCuResult lockAndCheck(void) {
  pthread_mutex_lock(&mutex);
  return isRunning ? TILEC_CUDA_SUCCESS
                   : deviceFail(&device, TILEC_CUDA_ERROR_INVALID_CONTEXT,
                                "the simulator is stopped");
}

// Evaluates `call` under the lock, if the simulator is running.
#define LOCKED(call) unlock(lockAndCheck() ? device.lastError : (call))
#define REFUSE(...)                                                            \
  deviceFail(&device, TILEC_CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

// Contexts, streams and pools have no state, so any address serves as one.
static void *anyHandle(void) { return &device; }

static TilecCuResult init(unsigned flags) {
  (void)flags;
  return LOCKED(TILEC_CUDA_SUCCESS);
}

static TilecCuResult getErrorString(TilecCuResult error, const char **text) {
  static _Thread_local char copy[8192]; // Another thread may fail meanwhile.
  pthread_mutex_lock(&mutex);
  snprintf(copy, sizeof(copy), "%s",
           error == device.lastError ? textString(&device.report)
                                     : "an earlier failure");
  *text = copy;
  return unlock(TILEC_CUDA_SUCCESS);
}

static TilecCuResult deviceGet(TilecCuDevice *handle, int ordinal) {
  *handle = 0;
  return LOCKED(ordinal ? REFUSE("the simulator has one device")
                        : TILEC_CUDA_SUCCESS);
}

static TilecCuResult deviceGetName(char *name, int length,
                                   TilecCuDevice handle) {
  (void)handle;
  snprintf(name, length, "tilec simulator");
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult readAttribute(int *value, int attribute) {
  switch (attribute) {
  case TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    *value = device.options.multiprocessors;
    break;
  case TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    *value = device.options.capability / 10;
    break;
  case TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    *value = device.options.capability % 10;
    break;
  case TILEC_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = deviceMaxShared(&device);
    break;
  default:
    return REFUSE("device attribute %d is not simulated", attribute);
  }
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult deviceGetAttribute(int *value, int attribute,
                                        TilecCuDevice handle) {
  (void)handle;
  return LOCKED(readAttribute(value, attribute));
}

static TilecCuResult driverGetVersion(int *version) {
  *version = 0;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult
occupancyMaxPotentialClusterSize(int *blocks, TilecCuFunction function,
                                 const TilecCuLaunchConfig *config) {
  (void)function, (void)config;
  TilecCuResult result = lockAndCheck();
  if (result == TILEC_CUDA_SUCCESS)
    *blocks = device.target->limits.clusterBlocks;
  return unlock(result);
}

static TilecCuResult ctxGetCurrent(TilecCuContext *context) {
  if (context)
    *context = anyHandle();
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult ctxPopCurrent(TilecCuContext *context) {
  return ctxGetCurrent(context);
}

static TilecCuResult ctxPushCurrent(TilecCuContext context) {
  (void)context;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult devicePrimaryCtxRetain(TilecCuContext *context,
                                            TilecCuDevice handle) {
  (void)handle;
  return ctxGetCurrent(context);
}

static TilecCuResult ctxGetId(TilecCuContext context, unsigned long long *id) {
  (void)context;
  TilecCuResult result = lockAndCheck();
  *id = contextId;
  return unlock(result);
}

static TilecCuResult ctxGetDevice(TilecCuDevice *handle) {
  return deviceGet(handle, 0);
}

static TilecCuResult threadExchangeStreamCaptureMode(int *mode) {
  (void)mode;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult load(TilecCuLibrary *library, const char *code) {
  if (!code || !strncmp(code, "\177ELF", 4))
    return deviceFail(&device, TILEC_CUDA_ERROR_INVALID_PTX,
                      "the simulator runs PTX, not cubins");
  Text error = {0};
  PtxModule *module = ptxLoad(code, &device.heap, &error);
  int capability = device.options.capability;
  if (module && module->capability > capability) {
    textFormat(&error, "code for sm_%d cannot run on sm_%d", module->capability,
               capability);
    ptxUnload(module, &device.heap);
    module = NULL;
  }
  if (!module)
    deviceFail(&device, TILEC_CUDA_ERROR_INVALID_PTX, "%s", textString(&error));
  textFree(&error);
  *library = (TilecCuLibrary)module;
  return module ? TILEC_CUDA_SUCCESS : device.lastError;
}

static TilecCuResult loadCompressed(TilecCuLibrary *library, const void *code) {
  Text plain = {0};
  TilecCuResult result =
      readFatbin(code, &plain)
          ? load(library, textString(&plain))
          : deviceFail(&device, TILEC_CUDA_ERROR_INVALID_IMAGE,
                       "the fat binary is damaged");
  textFree(&plain);
  return result;
}

static TilecCuResult libraryLoadData(TilecCuLibrary *library, const void *code,
                                     int *jitOptions, void **jitValues,
                                     unsigned jitCount, int *options,
                                     void **values, unsigned count) {
  (void)jitOptions, (void)jitValues, (void)jitCount;
  (void)options, (void)values, (void)count;
  return LOCKED(code && isFatbin(code) ? loadCompressed(library, code)
                                       : load(library, code));
}

static TilecCuResult libraryUnload(TilecCuLibrary library) {
  pthread_mutex_lock(&mutex);
  ptxUnload((PtxModule *)library, &device.heap);
  return unlock(TILEC_CUDA_SUCCESS);
}

static TilecCuResult libraryGetModule(TilecCuModule *module,
                                      TilecCuLibrary library) {
  *module = (TilecCuModule)library;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult moduleGetFunction(TilecCuFunction *function,
                                       TilecCuModule module, const char *name) {
  FOR_EACH (kernel, ((PtxModule *)module)->kernels) {
    if (!strcmp((*kernel)->name, name)) {
      *function = (TilecCuFunction)*kernel;
      return TILEC_CUDA_SUCCESS;
    }
  }
  return LOCKED(deviceFail(&device, TILEC_CUDA_ERROR_NOT_FOUND,
                           "the module has no entry '%s'", name));
}

static TilecCuResult funcSetAttribute(TilecCuFunction function, int attribute,
                                      int value) {
  return LOCKED(
      deviceSetAttribute(&device, (PtxKernel *)function, attribute, value));
}

static TilecCuResult
tensorMapEncodeTiled(TilecCuTensorMap *map, int dataType, uint32_t rank,
                     void *address, const uint64_t *sizes,
                     const uint64_t *strides, const uint32_t *box,
                     const uint32_t *elementStrides, int interleave,
                     int swizzle, int l2Promotion, int fill) {
  TensorMapRequest request = {dataType,       rank,       (uintptr_t)address,
                              sizes,          strides,    box,
                              elementStrides, interleave, swizzle,
                              l2Promotion,    fill};
  return LOCKED(deviceEncodeTensorMap(&device, map, &request));
}

static TilecCuResult launchKernelEx(const TilecCuLaunchConfig *config,
                                    TilecCuFunction function, void **params,
                                    void **extra) {
  (void)extra;
  return LOCKED(
      deviceLaunch(&device, config, (const PtxKernel *)function, params));
}

static TilecCuResult allocate(TilecCuAddress *address, size_t bytes) {
  if (!bytes)
    return REFUSE("an allocation cannot be empty");
  const Allocation *allocation = heapAllocate(&device.heap, bytes);
  if (!allocation)
    return deviceFail(&device, TILEC_CUDA_ERROR_OUT_OF_MEMORY,
                      "the simulator cannot allocate %zu bytes", bytes);
  *address = allocation->address;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult memAlloc(TilecCuAddress *address, size_t bytes) {
  return LOCKED(allocate(address, bytes));
}

static TilecCuResult release(TilecCuAddress address) {
  Allocation *allocation = heapNearest(&device.heap, address);
  if (allocation && allocation->host && allocation->address == address)
    heapRelease(allocation);
  else if (address)
    return REFUSE("0x%llx is not the start of a live allocation", address);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult memFree(TilecCuAddress address) {
  return LOCKED(release(address));
}

static TilecCuResult memcpyHtoDAsync(TilecCuAddress to, const void *from,
                                     size_t bytes, TilecStream stream) {
  (void)stream;
  return LOCKED(deviceTransfer(&device, to, bytes, NULL, from, 0));
}

static TilecCuResult memcpyDtoHAsync(void *to, TilecCuAddress from,
                                     size_t bytes, TilecStream stream) {
  (void)stream;
  return LOCKED(deviceTransfer(&device, from, bytes, to, NULL, 0));
}

static TilecCuResult memsetD8Async(TilecCuAddress to, unsigned char byte,
                                   size_t bytes, TilecStream stream) {
  (void)stream;
  return LOCKED(deviceTransfer(&device, to, bytes, NULL, NULL, byte));
}

static TilecCuResult memPoolCreate(TilecCuPool *pool,
                                   const TilecCuPoolProps *props) {
  (void)props;
  *pool = anyHandle();
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult memPoolSetAttribute(TilecCuPool pool, int attribute,
                                         void *value) {
  (void)pool, (void)attribute, (void)value;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult memAllocFromPoolAsync(TilecCuAddress *address,
                                           size_t bytes, TilecCuPool pool,
                                           TilecStream stream) {
  (void)pool, (void)stream;
  return memAlloc(address, bytes);
}

static TilecCuResult memFreeAsync(TilecCuAddress address, TilecStream stream) {
  (void)stream;
  return memFree(address);
}

static TilecCuResult memPoolTrimTo(TilecCuPool pool, size_t keptBytes) {
  (void)pool, (void)keptBytes;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult streamIsCapturing(TilecStream stream, int *status) {
  (void)stream;
  *status = 0;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult streamCreate(TilecStream *stream, unsigned flags) {
  (void)flags;
  *stream = anyHandle();
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult streamSynchronize(TilecStream stream) {
  (void)stream;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult streamDestroy(TilecStream stream) {
  return streamSynchronize(stream);
}

static TilecCuResult streamGetCtx(TilecStream stream, TilecCuContext *context) {
  (void)stream;
  return ctxGetCurrent(context);
}

// Events hold the host's time, which says nothing about a GPU's.
static TilecCuResult eventCreate(TilecCuEvent *event, unsigned flags) {
  (void)flags;
  struct timespec *time = calloc(1, sizeof(*time));
  *event = (TilecCuEvent)time;
  return *event ? TILEC_CUDA_SUCCESS : TILEC_CUDA_ERROR_OUT_OF_MEMORY;
}

static TilecCuResult eventDestroy(TilecCuEvent event) {
  free(event);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult eventRecord(TilecCuEvent event, TilecStream stream) {
  (void)stream;
  clock_gettime(CLOCK_MONOTONIC, (struct timespec *)event);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult eventElapsedTime(float *milliseconds, TilecCuEvent start,
                                      TilecCuEvent end) {
  const struct timespec *a = (struct timespec *)start,
                        *b = (struct timespec *)end;
  *milliseconds = (float)(b->tv_sec - a->tv_sec) * 1e3f +
                  (float)(b->tv_nsec - a->tv_nsec) / 1e6f;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult ctxGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult graphCreate(TilecCuGraph *graph, unsigned flags) {
  (void)flags;
  *graph = (TilecCuGraph)graphNew();
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult graphDestroy(TilecCuGraph graph) {
  graphRelease((Graph *)graph);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult graphAddKernelNode(TilecCuNode *node, TilecCuGraph graph,
                                        const TilecCuNode *waits, size_t count,
                                        const TilecCuKernelNode *kernel) {
  return LOCKED(
      graphAdd(&device, (Graph *)graph, node, waits, count, kernel, NULL));
}

static TilecCuResult graphAddMemsetNode(TilecCuNode *node, TilecCuGraph graph,
                                        const TilecCuNode *waits, size_t count,
                                        const TilecCuMemsetNode *fill,
                                        TilecCuContext context) {
  (void)context;
  return LOCKED(
      graphAdd(&device, (Graph *)graph, node, waits, count, NULL, fill));
}

static TilecCuResult graphAddEmptyNode(TilecCuNode *node, TilecCuGraph graph,
                                       const TilecCuNode *waits, size_t count) {
  return graphAddKernelNode(node, graph, waits, count, NULL);
}

static TilecCuResult graphAddDependencies(TilecCuGraph graph,
                                          const TilecCuNode *from,
                                          const TilecCuNode *to,
                                          const TilecCuEdgeData *edges,
                                          size_t count) {
  (void)graph;
  TilecCuResult error = lockAndCheck();
  for (size_t i = 0; !error && i < count; i++)
    error = graphLink(&device, (Node *)from[i], (Node *)to[i],
                      edges ? &edges[i] : NULL);
  return unlock(error);
}

static TilecCuResult
graphKernelNodeSetAttribute(TilecCuNode node, int attribute,
                            const TilecCuAttributeValue *value) {
  return LOCKED(graphSetAttribute(&device, (Node *)node, attribute, value));
}

static TilecCuResult graphInstantiate(TilecCuGraphExec *exec,
                                      TilecCuGraph graph,
                                      unsigned long long flags) {
  (void)flags;
  ((Graph *)graph)->owners++;
  *exec = (TilecCuGraphExec)graph;
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult graphExecDestroy(TilecCuGraphExec exec) {
  return graphDestroy((TilecCuGraph)exec);
}

static TilecCuResult graphLaunch(TilecCuGraphExec exec, TilecStream stream) {
  (void)stream;
  return LOCKED(graphRun(&device, (Graph *)exec));
}

static TilecCuResult pointerGetAttribute(void *value, int attribute,
                                         TilecCuAddress address) {
  *(unsigned *)value = TILEC_CU_MEMORYTYPE_DEVICE;
  return LOCKED(attribute == TILEC_CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
                        heapNearest(&device.heap, address)
                    ? TILEC_CUDA_SUCCESS
                    : REFUSE("0x%llx is not device memory", address));
}

static void stop(void) {
  FOR_EACH (allocation, device.heap.allocations)
    if (!allocation->isVariable)
      heapRelease(allocation);
  textFree(&device.report);
  textFree(&device.profile);
  arenaFree(&device.arena);
  device = (Device){.heap = device.heap};
  isRunning = false;
}

// A thread that was in a call does not exist in a forked child, and has left
// the device in no state even to be freed.
static void recoverFromFork(void) {
  if (pthread_mutex_trylock(&mutex)) {
    device = (Device){0};
    isRunning = false;
  }
  mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void watchForks(void) { pthread_atfork(NULL, NULL, recoverFromFork); }

const TilecDriver *simulatorStart(const SimulatorOptions *options) {
#define ENTRY(field, symbol, params) field,
  static const TilecDriver table = {TILEC_DRIVER_FUNCTIONS(ENTRY)};
#undef ENTRY
  SimulatorOptions chosen = *options;
  if (!chosen.capability)
    chosen.capability = defaultTarget()->capability;
  if (!chosen.multiprocessors)
    chosen.multiprocessors = DefaultMultiprocessors;
  if (!chosen.instructionBudget)
    chosen.instructionBudget = DefaultBudget;
  if (targetForGpu(chosen.capability)->capability != chosen.capability ||
      (unsigned)chosen.multiprocessors > MaxMultiprocessors)
    return NULL;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watchForks);
  pthread_mutex_lock(&mutex);
  stop();
  device.options = chosen;
  device.target = targetForGpu(chosen.capability);
  contextId++;
  isRunning = true;
  pthread_mutex_unlock(&mutex);
  return &table;
}

void simulatorStop(void) {
  pthread_mutex_lock(&mutex);
  stop();
  pthread_mutex_unlock(&mutex);
}

const char *simulatorReport(void) { return textString(&device.report); }

bool simulatorFoundGlobalRace(void) { return device.foundGlobalRace; }

const char *simulatorProfile(void) { return textString(&device.profile); }

uint64_t simulatorInstructionCount(void) { return device.instructionCount; }

const LineProfile *simulatorLines(intptr_t *count) {
  *count = device.lines.count;
  return device.lines.at;
}
