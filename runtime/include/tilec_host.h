// tilec_host.h: a kernel's shapes, checks and grid, worked out with no driver.
//
// For callers that allocate a kernel's outputs, or run it some other way.
// `args` is as for tilecLaunch. `dimensions` has one entry for each of the
// kernel's dimensions, in their order.
#ifndef TILEC_HOST_H
#define TILEC_HOST_H

#include "tilec.h"

#ifdef __cplusplus
extern "C" {
#endif

// Reads a launch description into a module that has no code. A kernel in it
// needs no variant if a `grid` line follows its interface. The caller unloads
// *module.
TILEC_API TilecStatus tilecModuleDescribe(const char *description,
                                          TilecModule **module);

#define TILEC_UNKNOWN_SIZE (-1)

// Completes a call. Dimensions given as TILEC_UNKNOWN_SIZE are taken from the
// views that have a rank; then each view of rank 0 gets its sizes, dense
// strides and type. Data pointers are neither read nor set. Fails, with the
// name, for a dimension that stays unknown or is given two values.
TILEC_API TilecStatus tilecInferShapes(const TilecKernel *kernel, size_t count,
                                       void *const *args, int64_t *dimensions);

// Makes the argument checks of tilecLaunch; the views may be in host memory.
// Gives the dimensions and the declared grid (the last variant's, if the
// kernel has variants). Either result may be null.
TILEC_API TilecStatus tilecCheckCall(const TilecKernel *kernel, size_t count,
                                     const void *const *args,
                                     int64_t *dimensions, int64_t grid[3]);

// Gives what each of the first `capacity` variants says that the call would
// cost on such a GPU: 0 if it does not say, and INT64_MAX if its guards refuse
// the call or there is no such variant.
TILEC_API TilecStatus tilecEstimateCosts(const TilecKernel *kernel,
                                         size_t count, const void *const *args,
                                         int multiprocessors, size_t capacity,
                                         int64_t *costs);

#ifdef __cplusplus
}
#endif

#endif
