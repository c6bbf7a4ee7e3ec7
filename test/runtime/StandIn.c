// StandIn.c: see StandIn.h. Device memory is host memory.
#include "StandIn.h"
#include "Check.h"

#include <fnmatch.h>
#include <pthread.h>

enum { MAX_HANDLES = 16, PORTABLE_SHARED_BYTES = 48 * 1024 };

struct CUctx_st {
  unsigned long long id; // 0 once destroyed.
  int device;
};
struct CUstream_st {
  TilecCuContext context;
};
struct CUfunc_st {
  char name[64];
  TilecCuLibrary library;
  int sharedLimit, allowsLargeClusters;
};
struct CUlib_st {
  char code[64];
  unsigned long long contextId;
  struct CUfunc_st functions[MAX_HANDLES];
};

StandIn standIn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MAX_HANDLES], primary;
static char pools[2];
static unsigned long long lastContextId;
static _Thread_local TilecCuContext current, beforePush;
static _Thread_local int captureMode;

TilecCuContext createContext(void) {
  TilecCuContext context = contexts;
  while (context->id)
    context++;
  *context = (struct CUctx_st){++lastContextId};
  return context;
}

TilecCuContext createContextOnSecondGpu(void) {
  TilecCuContext context = createContext();
  context->device = 1;
  return context;
}

void destroyContext(TilecCuContext context) { context->id = 0; }
void setCurrentContext(TilecCuContext context) { current = context; }
TilecCuContext currentContext(void) { return current; }
unsigned long long idOfContext(TilecCuContext context) { return context->id; }

void becomeCard(const char *name) {
  static const struct {
    const char *name;
    int major, minor, multiprocessors, sharedBytes, clusterBlocks;
  } cards[] = {{"T4", 7, 5, 40, 65536},
               {"A100", 8, 0, 108, 166912},
               {"RTX 3090", 8, 6, 82, 101376},
               {"Orin", 8, 7, 16, 166912},
               {"RTX 4090", 8, 9, 128, 101376},
               {"H100", 9, 0, 132, 232448, 16},
               {"H100 slice", 9, 0, 14, 232448, 4},
               {"B200", 10, 0, 148, 232448, 16},
               {"B300", 10, 3, 148, 232448, 16},
               {"Thor", 11, 0, 20, 232448, 8},
               {"RTX 5090", 12, 0, 170, 101376, 8},
               {"DGX Spark", 12, 1, 48, 101376, 8}};
  size_t i = 0;
  while (strcmp(cards[i].name, name) != 0)
    CHECK(++i < sizeof cards / sizeof *cards);
  standIn.major = cards[i].major;
  standIn.minor = cards[i].minor;
  standIn.multiprocessors = cards[i].multiprocessors;
  standIn.sharedBytes = cards[i].sharedBytes;
  standIn.clusterBlocks = cards[i].clusterBlocks;
}

void forgetLaunches(void) {
  standIn.launchCount = 0;
  memset(standIn.streamOrder, 0, sizeof standIn.streamOrder);
}

static void noteOrder(char event) {
  size_t length = strlen(standIn.streamOrder);
  if (length + 1 < sizeof standIn.streamOrder)
    standIn.streamOrder[length] = event;
}

static bool isTurnToFail(const char *function) {
  pthread_mutex_lock(&lock);
  bool fails = ++standIn.calls == standIn.failAt;
  if (fails)
    standIn.failedCall = function;
  pthread_mutex_unlock(&lock);
  return fails;
}

#define RESULT()                                                               \
  (isTurnToFail(__func__) ? TILEC_CUDA_ERROR_INVALID_VALUE : TILEC_CUDA_SUCCESS)

// Returns the failure if it is this call's turn; else does the work.
#define UNLESS_FAILING(...)                                                    \
  TilecCuResult result = RESULT();                                             \
  if (!result) {                                                               \
    __VA_ARGS__;                                                               \
  }                                                                            \
  return result

#define IN_CONTEXT(...)                                                        \
  CHECK(current && current->id);                                               \
  UNLESS_FAILING(__VA_ARGS__)

// The tests wrap malloc and calloc to watch the runtime, but not this.
static void *newHandle(size_t bytes) {
  __atomic_add_fetch(&standIn.liveHandles, 1, __ATOMIC_RELAXED);
  bytes = (bytes + 255) / 256 * 256;
  return memset(aligned_alloc(256, bytes), 0, bytes);
}

// Releases even when it reports a failure: the caller could do nothing more.
#define RELEASE(handle)                                                        \
  __atomic_sub_fetch(&standIn.liveHandles, 1, __ATOMIC_RELAXED);               \
  free((void *)(uintptr_t)(handle));                                           \
  return RESULT()

static void checkMayLoad(void) {
  CHECK(!standIn.isCapturing ||
        captureMode == TILEC_CU_STREAM_CAPTURE_MODE_RELAXED);
}

static void checkStream(TilecStream stream) {
  CHECK(!stream || stream->context == current);
}

//===--- Devices and contexts ---------------------------------------------===//

static int init(unsigned flags) { return (int)flags; }

static int getErrorString(int error, const char **text) {
  *text = error ? "failed on request" : "no error";
  return 0;
}

static int driverGetVersion(int *version) {
  UNLESS_FAILING(*version = standIn.driverVersion);
}

static int deviceGet(int *device, int ordinal) {
  UNLESS_FAILING(*device = ordinal);
}

static int deviceGetName(char *name, int length, int device) {
  UNLESS_FAILING(snprintf(name, length, "stand-in %d", device));
}

static int attributeValue(int attribute, int device) {
  switch (attribute) {
  case TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return device ? 8 : standIn.major;
  case TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return standIn.minor;
  case TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return device ? 108 : standIn.multiprocessors;
  case TILEC_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    return standIn.usesHostMemory;
  default:
    CHECK(attribute ==
          TILEC_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    return standIn.sharedBytes;
  }
}

static int deviceGetAttribute(int *value, int attribute, int device) {
  UNLESS_FAILING(*value = attributeValue(attribute, device));
}

static TilecCuContext retainPrimary(void) {
  pthread_mutex_lock(&lock);
  standIn.retains++;
  if (!primary.id)
    primary.id = ++lastContextId;
  pthread_mutex_unlock(&lock);
  return &primary;
}

static int devicePrimaryCtxRetain(TilecCuContext *context, int device) {
  UNLESS_FAILING(CHECK(!device), *context = retainPrimary());
}

static int ctxGetCurrent(TilecCuContext *context) {
  UNLESS_FAILING(*context = current);
}

static int ctxPushCurrent(TilecCuContext context) {
  UNLESS_FAILING(beforePush = current, current = context);
}

static int ctxPopCurrent(TilecCuContext *context) {
  *context = current;
  current = beforePush;
  return RESULT();
}

static int ctxGetId(TilecCuContext context, unsigned long long *id) {
  if (!context->id)
    return TILEC_CUDA_ERROR_INVALID_CONTEXT;
  UNLESS_FAILING(*id = context->id);
}

static int ctxGetDevice(int *device) { IN_CONTEXT(*device = current->device); }

static int threadExchangeStreamCaptureMode(int *mode) {
  UNLESS_FAILING(int before = captureMode; captureMode = *mode; *mode = before);
}

//===--- Code -------------------------------------------------------------===//

static int libraryLoadData(TilecCuLibrary *library, const void *code,
                           int *jitOptions, void **jitValues, unsigned jitCount,
                           int *options, void **values, unsigned count) {
  CHECK(!jitOptions && !jitValues && !jitCount && !options && !values &&
        !count);
  CHECK((uintptr_t)code % 8 == 0);
  checkMayLoad();
  if (standIn.refused && !fnmatch(standIn.refused, code, 0))
    return strstr(code, "ptx") ? TILEC_CUDA_ERROR_UNSUPPORTED_PTX_VERSION
                               : TILEC_CUDA_ERROR_INVALID_IMAGE;
  UNLESS_FAILING(*library = newHandle(sizeof **library), standIn.loads++,
                 snprintf((*library)->code, sizeof(*library)->code, "%.63s",
                          (const char *)code));
}

static int libraryUnload(TilecCuLibrary library) {
  checkMayLoad();
  RELEASE(library);
}

static int libraryGetModule(TilecCuModule *module, TilecCuLibrary library) {
  checkMayLoad();
  IN_CONTEXT(library->contextId = current->id,
             *module = (TilecCuModule)library);
}

static TilecCuFunction functionNamed(TilecCuLibrary library, const char *name) {
  TilecCuFunction function = library->functions;
  while (function->library && strcmp(function->name, name) != 0)
    CHECK(++function < library->functions + MAX_HANDLES);
  function->library = library;
  snprintf(function->name, sizeof function->name, "%s", name);
  return function;
}

static int moduleGetFunction(TilecCuFunction *function, TilecCuModule module,
                             const char *name) {
  if (!strchr(name, ':'))
    return TILEC_CUDA_ERROR_NOT_FOUND;
  IN_CONTEXT(*function = functionNamed((TilecCuLibrary)module, name));
}

static int funcSetAttribute(TilecCuFunction function, int attribute,
                            int value) {
  bool isShared =
      attribute == TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  CHECK(value <= standIn.sharedBytes);
  IN_CONTEXT(*(isShared ? &function->sharedLimit
                        : &function->allowsLargeClusters) = value);
}

static int occupancyMaxPotentialClusterSize(int *blocks,
                                            TilecCuFunction function,
                                            const TilecCuLaunchConfig *config) {
  CHECK(config->blockDimX &&
        (int)config->sharedMemBytes <= function->sharedLimit);
  IN_CONTEXT(*blocks =
                 standIn.clusterBlocks > 8 && !function->allowsLargeClusters
                     ? 8
                     : standIn.clusterBlocks);
}

static int tensorMapEncodeTiled(TilecCuTensorMap *map, int dataType,
                                uint32_t rank, void *address,
                                const uint64_t *sizes, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps,
                                int interleave, int swizzle, int promotion,
                                int fill) {
  CHECK((uintptr_t)map % 64 == 0 && strides && !interleave && !fill);
  if ((uintptr_t)address % 16)
    return TILEC_CUDA_ERROR_INVALID_VALUE;
  RecordedMap record = {(uintptr_t)address, .rank = rank, .dataType = dataType,
                        .swizzle = swizzle, .promotion = promotion};
  for (uint32_t axis = 0; axis < rank; axis++) {
    CHECK(steps[axis] == 1);
    record.sizes[axis] = sizes[axis];
    record.box[axis] = box[axis];
    if (axis)
      record.strides[axis - 1] = strides[axis - 1];
  }
  IN_CONTEXT(memcpy(map, &record, sizeof record),
             __atomic_add_fetch(&standIn.encodings, 1, __ATOMIC_RELAXED));
}

static RecordedLaunch readLaunch(const TilecCuLaunchConfig *config,
                                 TilecCuFunction function, void **params) {
  CHECK(function->library->contextId == current->id);
  CHECK(
      (int)config->sharedMemBytes <=
      (function->sharedLimit ? function->sharedLimit : PORTABLE_SHARED_BYTES));
  RecordedLaunch launch = {.config = *config, .contextId = current->id};
  memcpy(launch.entry, function->name, sizeof launch.entry);
  memcpy(launch.code, function->library->code, sizeof launch.code);
  launch.cluster = 1;
  for (unsigned i = 0; i < config->numAttrs; i++)
    if (config->attrs[i].id == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.cluster = config->attrs[i].value.clusterDim.x;
  CHECK(launch.cluster <= 8 || function->allowsLargeClusters);
  CHECK(launch.cluster == 1 || (int)launch.cluster <= standIn.clusterBlocks);
  const char *widths = strchr(function->name, ':') + 1;
  for (int i = 0, maps = 0; widths[i]; i++)
    if (widths[i] == 'm')
      memcpy(&launch.maps[maps++], params[i], sizeof(RecordedMap));
    else
      memcpy(&launch.args[i], params[i], widths[i] - '0');
  return launch;
}

static void recordLaunch(RecordedLaunch launch) {
  pthread_mutex_lock(&lock);
  if (standIn.launchCount++ < 4)
    standIn.launches[standIn.launchCount - 1] = launch;
  noteOrder('l');
  pthread_mutex_unlock(&lock);
}

static int launchKernelEx(const TilecCuLaunchConfig *config,
                          TilecCuFunction function, void **params,
                          void **extra) {
  CHECK(!extra);
  checkStream(config->hStream);
  IN_CONTEXT(recordLaunch(readLaunch(config, function, params)));
}

//===--- Memory -----------------------------------------------------------===//

static void *pointerTo(TilecCuAddress address) {
  return (void *)(uintptr_t)address;
}

static int memAlloc(TilecCuAddress *address, size_t bytes) {
  if (bytes >> 30)
    return TILEC_CUDA_ERROR_OUT_OF_MEMORY;
  checkMayLoad();
  IN_CONTEXT(standIn.allocatedBytes = bytes,
             *address = (uintptr_t)newHandle(bytes));
}

static int memFree(TilecCuAddress address) { RELEASE(address); }

static int memcpyHtoDAsync(TilecCuAddress to, const void *from, size_t bytes,
                           TilecStream stream) {
  IN_CONTEXT(checkStream(stream), memcpy(pointerTo(to), from, bytes));
}

static int memcpyDtoHAsync(void *to, TilecCuAddress from, size_t bytes,
                           TilecStream stream) {
  IN_CONTEXT(checkStream(stream), memcpy(to, pointerTo(from), bytes));
}

static int memsetD8Async(TilecCuAddress to, unsigned char byte, size_t bytes,
                         TilecStream stream) {
  IN_CONTEXT(checkStream(stream), memset(pointerTo(to), byte, bytes),
             noteOrder('z'), standIn.zeroed = to, standIn.zeroedBytes = bytes);
}

static int memPoolCreate(TilecCuPool *pool, const TilecCuPoolProps *props) {
  checkMayLoad();
  CHECK(props->allocType == TILEC_CU_MEM_ALLOCATION_TYPE_PINNED);
  if (standIn.lacksPools)
    return TILEC_CUDA_ERROR_NOT_SUPPORTED;
  IN_CONTEXT(standIn.pools++, *pool = (TilecCuPool)&pools[props->location.id]);
}

static int memPoolSetAttribute(TilecCuPool pool, int attribute, void *value) {
  CHECK(pool && attribute == TILEC_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  IN_CONTEXT(standIn.poolThreshold = *(uint64_t *)value);
}

static int memAllocFromPoolAsync(TilecCuAddress *address, size_t bytes,
                                 TilecCuPool pool, TilecStream stream) {
  checkMayLoad();
  CHECK(pool == (TilecCuPool)&pools[current->device]);
  if (bytes > standIn.freeBytes)
    return TILEC_CUDA_ERROR_OUT_OF_MEMORY;
  IN_CONTEXT(checkStream(stream), noteOrder('a'), standIn.scratchBytes = bytes,
             standIn.scratch = *address = standIn.lentAddress
                                              ? standIn.lentAddress
                                              : (uintptr_t)newHandle(bytes));
}

static int memPoolTrimTo(TilecCuPool pool, size_t keptBytes) {
  UNLESS_FAILING(CHECK(pool && !keptBytes), standIn.trims++);
}

static int memFreeAsync(TilecCuAddress address, TilecStream stream) {
  checkStream(stream);
  noteOrder('f');
  if (address == standIn.lentAddress)
    return RESULT();
  RELEASE(address);
}

//===--- Streams and events -----------------------------------------------===//

static int streamCreate(TilecStream *stream, unsigned flags) {
  CHECK(flags == TILEC_CU_STREAM_NON_BLOCKING);
  IN_CONTEXT(*stream = newHandle(sizeof **stream),
             (*stream)->context = current);
}

static int streamDestroy(TilecStream stream) { RELEASE(stream); }

static int streamGetCtx(TilecStream stream, TilecCuContext *context) {
  UNLESS_FAILING(*context = stream->context);
}

static int streamSynchronize(TilecStream stream) {
  IN_CONTEXT(checkStream(stream), CHECK(!standIn.isCapturing));
}

static int eventCreate(TilecCuEvent *event, unsigned flags) {
  IN_CONTEXT(CHECK(!flags), *event = newHandle(sizeof(float)));
}

static int eventDestroy(TilecCuEvent event) { RELEASE(event); }

// Each launch takes a millisecond.
static int eventRecord(TilecCuEvent event, TilecStream stream) {
  IN_CONTEXT(checkStream(stream), *(float *)event = standIn.launchCount);
}

static int eventElapsedTime(float *time, TilecCuEvent start, TilecCuEvent end) {
  IN_CONTEXT(*time = *(float *)end - *(float *)start);
}

//===--- Graphs -----------------------------------------------------------===//

// A node's handle is its number, from 1.
static RecordedNode *recordOf(TilecCuNode node) {
  static RecordedNode forgotten;
  uintptr_t number = (uintptr_t)node;
  CHECK(number && number <= (uintptr_t)standIn.nodeCount);
  return number <= MAX_RECORDED_NODES ? &standIn.nodes[number - 1] : &forgotten;
}

static uint32_t bitOf(TilecCuNode node) {
  ptrdiff_t index = (intptr_t)node - 1;
  CHECK(index >= 0 && index < standIn.nodeCount);
  return index < MAX_RECORDED_NODES ? 1u << index : 0;
}

static RecordedNode *addNode(TilecCuNode *node, const TilecCuNode *waits,
                             size_t count, char kind) {
  RecordedNode record = {kind};
  for (size_t i = 0; i < count; i++) {
    CHECK(!(record.waits & bitOf(waits[i])));
    record.waits |= bitOf(waits[i]);
  }
  *node = (TilecCuNode)(uintptr_t)++standIn.nodeCount;
  *recordOf(*node) = record;
  return recordOf(*node);
}

static int ctxGetStreamPriorityRange(int *least, int *greatest) {
  IN_CONTEXT(*least = 0, *greatest = -5);
}

static int graphCreate(TilecCuGraph *graph, unsigned flags) {
  IN_CONTEXT(CHECK(!flags), standIn.nodeCount = 0, *graph = newHandle(1));
}

static int graphDestroy(TilecCuGraph graph) { RELEASE(graph); }

static int graphAddKernelNode(TilecCuNode *node, TilecCuGraph graph,
                              const TilecCuNode *waits, size_t count,
                              const TilecCuKernelNode *k) {
  CHECK(graph && !k->extra && !k->kern);
  TilecCuLaunchConfig config = {k->gridDimX,      k->gridDimY,  k->gridDimZ,
                                k->blockDimX,     k->blockDimY, k->blockDimZ,
                                k->sharedMemBytes};
  IN_CONTEXT(addNode(node, waits, count, 'l')->launch =
                 readLaunch(&config, k->func, k->kernelParams));
}

static int graphAddMemsetNode(TilecCuNode *node, TilecCuGraph graph,
                              const TilecCuNode *waits, size_t count,
                              const TilecCuMemsetNode *fill,
                              TilecCuContext context) {
  CHECK(graph && context == current && fill->width);
  CHECK(fill->elementSize == 1 && fill->height == 1);
  IN_CONTEXT(addNode(node, waits, count, 'z')->fill = *fill);
}

static int graphAddEmptyNode(TilecCuNode *node, TilecCuGraph graph,
                             const TilecCuNode *waits, size_t count) {
  IN_CONTEXT(CHECK(graph != NULL), addNode(node, waits, count, 'e'));
}

static int graphAddDependencies(TilecCuGraph graph, const TilecCuNode *from,
                                const TilecCuNode *to,
                                const TilecCuEdgeData *edge, size_t count) {
  CHECK(graph && count == 1 && !edge->to_port);
  CHECK(edge->type == TILEC_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
        edge->from_port == TILEC_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  CHECK(!bitOf(*from) || recordOf(*from)->kind == 'l');
  IN_CONTEXT(recordOf(*to)->earlyWaits |= bitOf(*from));
}

static int graphKernelNodeSetAttribute(TilecCuNode node, int attribute,
                                       const TilecCuAttributeValue *value) {
  RecordedNode *record = recordOf(node);
  bool isPriority = attribute == TILEC_CU_LAUNCH_ATTRIBUTE_PRIORITY;
  CHECK(isPriority || attribute == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  IN_CONTEXT(if (isPriority) record->priority = value->priority;
             else record->launch.cluster = value->clusterDim.x);
}

static int graphInstantiate(TilecCuGraphExec *exec, TilecCuGraph graph,
                            unsigned long long flags) {
  checkMayLoad();
  IN_CONTEXT(CHECK(graph != NULL), standIn.graphFlags = flags,
             *exec = newHandle(1));
}

static int graphExecDestroy(TilecCuGraphExec exec) {
  checkMayLoad();
  RELEASE(exec);
}

static int graphLaunch(TilecCuGraphExec exec, TilecStream stream) {
  IN_CONTEXT(CHECK(exec != NULL), checkStream(stream), noteOrder('g'));
}

static int streamIsCapturing(TilecStream stream, int *status) {
  IN_CONTEXT(checkStream(stream), *status = standIn.isCapturing);
}

static int pointerGetAttribute(void *value, int attribute,
                               TilecCuAddress address) {
  CHECK(attribute == TILEC_CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  *(unsigned *)value = TILEC_CU_MEMORYTYPE_DEVICE;
  standIn.pointerQueries++;
  return address == standIn.unknownMemory ? TILEC_CUDA_ERROR_INVALID_VALUE
                                          : TILEC_CUDA_SUCCESS;
}

void installStandIn(void) {
#define ENTRY(field, symbol, params) field,
  static const TilecDriver table = {TILEC_DRIVER_FUNCTIONS(ENTRY)};
  standIn = (StandIn){.driverVersion = 13000, .freeBytes = SIZE_MAX};
  becomeCard("H100");
  current = NULL;
  captureMode = 0;
  CHECK_OK(tilecSetDriver(&table, sizeof table));
}
