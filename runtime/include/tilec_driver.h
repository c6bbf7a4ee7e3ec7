// tilec_driver.h: the part of the CUDA Driver API that the runtime calls.
//
// The runtime fills this table from libcuda.so.1 (CUDA 12.0 or later) on first
// use. A simulator or a test installs its own, so that the real launch code
// runs without a GPU. Types and constants have the layout and values of their
// namesakes in cuda.h, which may be included beside this header.
#ifndef TILEC_DRIVER_H
#define TILEC_DRIVER_H

#include "tilec.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int TilecCuEnum; // Any of the enumerations below.
typedef int TilecCuResult;
typedef int TilecCuDevice;
typedef unsigned long long TilecCuAddress;
typedef struct CUctx_st *TilecCuContext;
typedef struct CUlib_st *TilecCuLibrary;
typedef struct CUmod_st *TilecCuModule;
typedef struct CUfunc_st *TilecCuFunction;
typedef struct CUevent_st *TilecCuEvent;
typedef struct CUmemPoolHandle_st *TilecCuPool;
typedef struct CUgraph_st *TilecCuGraph;
typedef struct CUgraphNode_st *TilecCuNode;
typedef struct CUgraphExec_st *TilecCuGraphExec;

enum {
  TILEC_CUDA_SUCCESS = 0,
  TILEC_CUDA_ERROR_INVALID_VALUE = 1,
  TILEC_CUDA_ERROR_OUT_OF_MEMORY = 2,
  TILEC_CUDA_ERROR_NO_DEVICE = 100,
  TILEC_CUDA_ERROR_INVALID_IMAGE = 200,
  TILEC_CUDA_ERROR_INVALID_CONTEXT = 201,
  TILEC_CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  TILEC_CUDA_ERROR_INVALID_PTX = 218,
  TILEC_CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  TILEC_CUDA_ERROR_INVALID_SOURCE = 300,
  TILEC_CUDA_ERROR_NOT_FOUND = 500,
  TILEC_CUDA_ERROR_LAUNCH_FAILED = 719,
  TILEC_CUDA_ERROR_NOT_SUPPORTED = 801,

  TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  TILEC_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88,
  TILEC_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

  TILEC_CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  TILEC_CU_MEMORYTYPE_DEVICE = 2,

  TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  TILEC_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
  TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
  TILEC_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  TILEC_CU_LAUNCH_ATTRIBUTE_PRIORITY = 8,

  TILEC_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC = 1,
  TILEC_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC = 1,
  TILEC_CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY = 8,

  TILEC_CU_STREAM_NON_BLOCKING = 1,
  TILEC_CU_STREAM_CAPTURE_MODE_RELAXED = 2,

  TILEC_CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  TILEC_CU_MEM_LOCATION_TYPE_DEVICE = 1,
  TILEC_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,

  // Tensor maps only move bytes, so one type of each width serves.
  TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT8 = 0,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT32 = 2,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT64 = 4,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_FLOAT16 = 6,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_FLOAT32 = 7,
  TILEC_CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 = 9,
  TILEC_CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
  TILEC_CU_TENSOR_MAP_SWIZZLE_NONE = 0,
  TILEC_CU_TENSOR_MAP_SWIZZLE_32B = 1,
  TILEC_CU_TENSOR_MAP_SWIZZLE_64B = 2,
  TILEC_CU_TENSOR_MAP_SWIZZLE_128B = 3,
  TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
  TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_256B = 3,
  TILEC_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0
};

// The driver wants one at an address that is a multiple of 64.
typedef struct {
  uint64_t opaque[16];
} TilecCuTensorMap;

typedef union {
  struct {
    unsigned x, y, z;
  } clusterDim;
  int programmaticStreamSerializationAllowed;
  int priority;
  uint64_t pad[8];
} TilecCuAttributeValue;

typedef struct {
  int id;
  TilecCuAttributeValue value;
} TilecCuLaunchAttribute;

typedef struct {
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  TilecStream hStream;
  TilecCuLaunchAttribute *attrs;
  unsigned numAttrs;
} TilecCuLaunchConfig;

typedef struct {
  int allocType;
  int handleTypes;
  struct {
    int type, id;
  } location;
  uint64_t reserved[9];
} TilecCuPoolProps;

typedef struct {
  TilecCuFunction func;
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  void **kernelParams, **extra;
  struct CUkern_st *kern;
  TilecCuContext ctx;
} TilecCuKernelNode;

typedef struct {
  TilecCuAddress dst;
  size_t pitch;
  unsigned value, elementSize;
  size_t width, height;
} TilecCuMemsetNode;

typedef struct {
  unsigned char from_port, to_port, type, reserved[5];
} TilecCuEdgeData;

// X(field, libcuda's symbol, parameters). Each returns a TilecCuResult.
// Later versions only append.
// clang-format off
#define TILEC_DRIVER_FUNCTIONS(X)                                              \
  X(init, cuInit, (unsigned flags))                                            \
  X(getErrorString, cuGetErrorString,                                          \
    (TilecCuResult error, const char **text))                                  \
  X(deviceGet, cuDeviceGet, (TilecCuDevice *device, int ordinal))              \
  X(deviceGetName, cuDeviceGetName,                                            \
    (char *name, int length, TilecCuDevice device))                            \
  X(deviceGetAttribute, cuDeviceGetAttribute,                                  \
    (int *value, TilecCuEnum attribute, TilecCuDevice device))                 \
  X(devicePrimaryCtxRetain, cuDevicePrimaryCtxRetain,                          \
    (TilecCuContext *context, TilecCuDevice device))                           \
  X(ctxGetCurrent, cuCtxGetCurrent, (TilecCuContext *context))                 \
  X(ctxPushCurrent, cuCtxPushCurrent_v2, (TilecCuContext context))             \
  X(ctxPopCurrent, cuCtxPopCurrent_v2, (TilecCuContext *context))              \
  X(ctxGetId, cuCtxGetId, (TilecCuContext context, unsigned long long *id))    \
  X(ctxGetDevice, cuCtxGetDevice, (TilecCuDevice *device))                     \
  X(threadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode,        \
    (TilecCuEnum *mode))                                                       \
  X(libraryLoadData, cuLibraryLoadData,                                        \
    (TilecCuLibrary *library, const void *code, TilecCuEnum *jitOptions,       \
     void **jitValues, unsigned jitCount, TilecCuEnum *options, void **values, \
     unsigned count))                                                          \
  X(libraryUnload, cuLibraryUnload, (TilecCuLibrary library))                  \
  X(libraryGetModule, cuLibraryGetModule,                                      \
    (TilecCuModule *module, TilecCuLibrary library))                           \
  X(moduleGetFunction, cuModuleGetFunction,                                    \
    (TilecCuFunction *function, TilecCuModule module, const char *name))       \
  X(funcSetAttribute, cuFuncSetAttribute,                                      \
    (TilecCuFunction function, TilecCuEnum attribute, int value))              \
  X(tensorMapEncodeTiled, cuTensorMapEncodeTiled,                              \
    (TilecCuTensorMap *map, TilecCuEnum dataType, uint32_t rank,               \
     void *address, const uint64_t *sizes, const uint64_t *strides,            \
     const uint32_t *box, const uint32_t *elementStrides,                      \
     TilecCuEnum interleave, TilecCuEnum swizzle, TilecCuEnum l2Promotion,     \
     TilecCuEnum fill))                                                        \
  X(launchKernelEx, cuLaunchKernelEx,                                          \
    (const TilecCuLaunchConfig *config, TilecCuFunction function,              \
     void **params, void **extra))                                             \
  X(memAlloc, cuMemAlloc_v2, (TilecCuAddress *address, size_t bytes))          \
  X(memFree, cuMemFree_v2, (TilecCuAddress address))                           \
  X(memcpyHtoDAsync, cuMemcpyHtoDAsync_v2,                                     \
    (TilecCuAddress to, const void *from, size_t bytes, TilecStream stream))   \
  X(memcpyDtoHAsync, cuMemcpyDtoHAsync_v2,                                     \
    (void *to, TilecCuAddress from, size_t bytes, TilecStream stream))         \
  X(memsetD8Async, cuMemsetD8Async,                                            \
    (TilecCuAddress to, unsigned char byte, size_t bytes, TilecStream stream)) \
  X(memPoolCreate, cuMemPoolCreate,                                            \
    (TilecCuPool *pool, const TilecCuPoolProps *props))                        \
  X(memPoolSetAttribute, cuMemPoolSetAttribute,                                \
    (TilecCuPool pool, TilecCuEnum attribute, void *value))                    \
  X(memAllocFromPoolAsync, cuMemAllocFromPoolAsync,                            \
    (TilecCuAddress *address, size_t bytes, TilecCuPool pool,                  \
     TilecStream stream))                                                      \
  X(memFreeAsync, cuMemFreeAsync,                                              \
    (TilecCuAddress address, TilecStream stream))                              \
  X(streamCreate, cuStreamCreate, (TilecStream *stream, unsigned flags))       \
  X(streamDestroy, cuStreamDestroy_v2, (TilecStream stream))                   \
  X(streamGetCtx, cuStreamGetCtx,                                              \
    (TilecStream stream, TilecCuContext *context))                             \
  X(streamSynchronize, cuStreamSynchronize, (TilecStream stream))              \
  X(eventCreate, cuEventCreate, (TilecCuEvent *event, unsigned flags))         \
  X(eventDestroy, cuEventDestroy_v2, (TilecCuEvent event))                     \
  X(eventRecord, cuEventRecord, (TilecCuEvent event, TilecStream stream))      \
  X(eventElapsedTime, cuEventElapsedTime,                                      \
    (float *milliseconds, TilecCuEvent start, TilecCuEvent end))               \
  X(ctxGetStreamPriorityRange, cuCtxGetStreamPriorityRange,                    \
    (int *least, int *greatest))                                               \
  X(graphCreate, cuGraphCreate, (TilecCuGraph *graph, unsigned flags))         \
  X(graphDestroy, cuGraphDestroy, (TilecCuGraph graph))                        \
  X(graphAddKernelNode, cuGraphAddKernelNode_v2,                               \
    (TilecCuNode *node, TilecCuGraph graph, const TilecCuNode *dependencies,   \
     size_t count, const TilecCuKernelNode *params))                           \
  X(graphAddMemsetNode, cuGraphAddMemsetNode,                                  \
    (TilecCuNode *node, TilecCuGraph graph, const TilecCuNode *dependencies,   \
     size_t count, const TilecCuMemsetNode *params, TilecCuContext context))   \
  X(graphAddEmptyNode, cuGraphAddEmptyNode,                                    \
    (TilecCuNode *node, TilecCuGraph graph, const TilecCuNode *dependencies,   \
     size_t count))                                                            \
  X(graphAddDependencies, cuGraphAddDependencies_v2,                           \
    (TilecCuGraph graph, const TilecCuNode *from, const TilecCuNode *to,       \
     const TilecCuEdgeData *edges, size_t count))                              \
  X(graphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute,                \
    (TilecCuNode node, TilecCuEnum attribute,                                  \
     const TilecCuAttributeValue *value))                                      \
  X(graphInstantiate, cuGraphInstantiateWithFlags,                             \
    (TilecCuGraphExec *exec, TilecCuGraph graph, unsigned long long flags))    \
  X(graphExecDestroy, cuGraphExecDestroy, (TilecCuGraphExec exec))             \
  X(graphLaunch, cuGraphLaunch, (TilecCuGraphExec exec, TilecStream stream))   \
  X(pointerGetAttribute, cuPointerGetAttribute,                                \
    (void *value, TilecCuEnum attribute, TilecCuAddress address))              \
  X(driverGetVersion, cuDriverGetVersion, (int *version))                      \
  X(memPoolTrimTo, cuMemPoolTrimTo, (TilecCuPool pool, size_t keptBytes))      \
  X(occupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize,      \
    (int *blocks, TilecCuFunction function, const TilecCuLaunchConfig *config)) \
  X(streamIsCapturing, cuStreamIsCapturing,                                    \
    (TilecStream stream, TilecCuEnum *status))
// clang-format on

// Every entry up to graphLaunch must be set but graphAddDependencies, which
// came with CUDA 12.3: without it, a recording has no programmatic dependent
// launch. Without pointerGetAttribute, host memory is not refused. Without
// streamIsCapturing, a graph's repeated calls are not replayed. `code` is a
// cubin, zero-terminated PTX, or a fat binary of either. The text of
// getErrorString goes into the runtime's message, so a simulator can report its
// findings there. Loaded code is kept by table and context id: a table must
// never give one id to two contexts.
typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators.
#define TILEC_FIELD(field, symbol, params) TilecCuResult(*field) params;
  TILEC_DRIVER_FUNCTIONS(TILEC_FIELD)
#undef TILEC_FIELD
} TilecDriver;

// Sends all later calls of the process to `driver`; null goes back to its
// device. Call it while no other thread is in the runtime. The table must
// outlive every module used with it. Pass sizeof(TilecDriver) as `bytes`. Later
// versions may append entries, and will do without those that a shorter table
// lacks.
TILEC_API TilecStatus tilecSetDriver(const TilecDriver *driver, size_t bytes);

// The table in use, which opens the device if none was installed. The CPU's
// lacks the entries that make no sense there.
TILEC_API TilecStatus tilecGetDriver(const TilecDriver **driver);

// The type of tilecSimulatorOpen, the one function of libtilec-simulator.so. It
// gives a table and its size, or else null and the cause.
typedef const TilecDriver *TilecSimulatorOpen(size_t *bytes,
                                              const char **cause);

#ifdef __cplusplus
}
#endif

#endif
