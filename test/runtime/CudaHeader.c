// CudaHeader.c: tilec_driver.h against NVIDIA's cuda.h. Compiling is the test.
#include "Check.h"

#include <tilec_driver.h>

#if !__has_include(<cuda.h>)
int main(void) {
  puts("skipped: there is no cuda.h");
  return EXIT_SKIPPED;
}
#else
#include <cuda.h>

#define SAME(name) _Static_assert((int)TILEC_##name == (int)(name), #name)
SAME(CUDA_SUCCESS);
SAME(CUDA_ERROR_INVALID_VALUE);
SAME(CUDA_ERROR_OUT_OF_MEMORY);
SAME(CUDA_ERROR_NO_DEVICE);
SAME(CUDA_ERROR_INVALID_CONTEXT);
SAME(CUDA_ERROR_INVALID_PTX);
SAME(CUDA_ERROR_INVALID_IMAGE);
SAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME(CUDA_ERROR_INVALID_SOURCE);
SAME(CUDA_ERROR_NOT_SUPPORTED);
SAME(CUDA_ERROR_NOT_FOUND);
SAME(CUDA_ERROR_LAUNCH_FAILED);
SAME(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
SAME(CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME(CU_MEMORYTYPE_DEVICE);
SAME(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
SAME(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(CU_LAUNCH_ATTRIBUTE_PRIORITY);
SAME(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
SAME(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
SAME(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
SAME(CU_STREAM_NON_BLOCKING);
SAME(CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CU_MEM_ALLOCATION_TYPE_PINNED);
SAME(CU_MEM_LOCATION_TYPE_DEVICE);
SAME(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
SAME(CU_TENSOR_MAP_DATA_TYPE_UINT8);
SAME(CU_TENSOR_MAP_DATA_TYPE_UINT16);
SAME(CU_TENSOR_MAP_DATA_TYPE_UINT32);
SAME(CU_TENSOR_MAP_DATA_TYPE_UINT64);
SAME(CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
SAME(CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
SAME(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
SAME(CU_TENSOR_MAP_INTERLEAVE_NONE);
SAME(CU_TENSOR_MAP_SWIZZLE_NONE);
SAME(CU_TENSOR_MAP_SWIZZLE_32B);
SAME(CU_TENSOR_MAP_SWIZZLE_64B);
SAME(CU_TENSOR_MAP_SWIZZLE_128B);
SAME(CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
SAME(CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
SAME(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);

#define SAME_SIZE(Ours, Theirs)                                                \
  _Static_assert(sizeof(Ours) == sizeof(Theirs), #Ours)
#define SAME_FIELD(Ours, Theirs, field)                                        \
  _Static_assert(offsetof(Ours, field) == offsetof(Theirs, field) &&           \
                     sizeof((Ours){0}.field) == sizeof((Theirs){0}.field),     \
                 #field)
SAME_SIZE(TilecCuTensorMap, CUtensorMap);
SAME_SIZE(TilecCuLaunchAttribute, CUlaunchAttribute);
SAME_FIELD(TilecCuLaunchAttribute, CUlaunchAttribute, id);
SAME_FIELD(TilecCuLaunchAttribute, CUlaunchAttribute, value.clusterDim.x);
SAME_FIELD(TilecCuLaunchAttribute, CUlaunchAttribute, value.clusterDim.z);
SAME_SIZE(TilecCuLaunchConfig, CUlaunchConfig);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, gridDimX);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, gridDimZ);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, blockDimX);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, blockDimZ);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, sharedMemBytes);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, hStream);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, attrs);
SAME_FIELD(TilecCuLaunchConfig, CUlaunchConfig, numAttrs);
SAME_SIZE(TilecCuPoolProps, CUmemPoolProps);
SAME_FIELD(TilecCuPoolProps, CUmemPoolProps, allocType);
SAME_FIELD(TilecCuPoolProps, CUmemPoolProps, handleTypes);
SAME_FIELD(TilecCuPoolProps, CUmemPoolProps, location.type);
SAME_FIELD(TilecCuPoolProps, CUmemPoolProps, location.id);
SAME_SIZE(TilecCuAttributeValue, CUlaunchAttributeValue);
SAME_FIELD(TilecCuAttributeValue, CUlaunchAttributeValue, priority);
SAME_FIELD(TilecCuAttributeValue, CUlaunchAttributeValue,
           programmaticStreamSerializationAllowed);
SAME_SIZE(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, func);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, gridDimX);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, gridDimZ);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, blockDimX);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, blockDimZ);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, sharedMemBytes);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, kernelParams);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, extra);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, kern);
SAME_FIELD(TilecCuKernelNode, CUDA_KERNEL_NODE_PARAMS, ctx);
SAME_SIZE(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, dst);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, pitch);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, value);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, elementSize);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, width);
SAME_FIELD(TilecCuMemsetNode, CUDA_MEMSET_NODE_PARAMS, height);
SAME_SIZE(TilecCuEdgeData, CUgraphEdgeData);
SAME_FIELD(TilecCuEdgeData, CUgraphEdgeData, from_port);
SAME_FIELD(TilecCuEdgeData, CUgraphEdgeData, to_port);
SAME_FIELD(TilecCuEdgeData, CUgraphEdgeData, type);

// With the structures checked, each entry's parameters must be the very types
// of NVIDIA's function. In C an enumeration is compatible with unsigned.
#define TilecCuEnum unsigned
#define TilecCuTensorMap CUtensorMap
#define TilecCuLaunchConfig CUlaunchConfig
#define TilecCuPoolProps CUmemPoolProps
#define TilecCuAttributeValue CUlaunchAttributeValue
#define TilecCuKernelNode CUDA_KERNEL_NODE_PARAMS
#define TilecCuMemsetNode CUDA_MEMSET_NODE_PARAMS
#define TilecCuEdgeData CUgraphEdgeData
#define TilecCuResult CUresult
SAME_SIZE(int, CUresult);

#define SAME_SIGNATURE(field, symbol, params)                                  \
  _Static_assert(                                                              \
      __builtin_types_compatible_p(__typeof__(symbol), CUresult params),       \
      #symbol);
TILEC_DRIVER_FUNCTIONS(SAME_SIGNATURE)

int main(void) { return 0; }
#endif
