// tilec_inspect.h: a call's shapes, checks and grid, found with no driver.
//
// For callers that allocate a kernel's outputs, or run it some other way.
// `args` is as for tilecLaunch. `dimensions` has one entry for each of the
// kernel's dimensions, in their order.
#ifndef TILEC_INSPECT_H
#define TILEC_INSPECT_H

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
// the call or there is no such variant. Raw pointers with different addresses
// count as disjoint arrays.
TILEC_API TilecStatus tilecEstimateCosts(const TilecKernel *kernel,
                                         size_t count, const void *const *args,
                                         int multiprocessors, size_t capacity,
                                         int64_t *costs);

// The memory that such a call of a @graph function needs for its temporaries.
TILEC_API TilecStatus tilecTemporaryBytes(const TilecKernel *graph,
                                          size_t count, const void *const *args,
                                          size_t *bytes);

// `call` gets arguments as tilecLaunch takes them. That of a pointer is also a
// TilecView: of what the graph passed, or of rank 0 if that was a pointer.
// Before a temporary's first use, `clear` is asked to zero it or, if its
// contents are unspecified, `discard` is told of it. Either may be null.
typedef struct {
  TilecStatus (*call)(void *data, const TilecKernel *kernel,
                      const void *const *args);
  TilecStatus (*clear)(void *data, void *memory, size_t bytes);
  TilecStatus (*discard)(void *data, void *memory, size_t bytes);
  void *data;
  void (*reserved[4])(void); // Null: room for other kinds of step.
} TilecCallVisitor;

// Checks a call of a @graph function, and then shows the visitor each call that
// it would make, until one fails. `temporaries` is aligned to 256 bytes, or
// null if the visitor touches no memory.
TILEC_API TilecStatus tilecVisitCalls(const TilecKernel *graph, size_t count,
                                      const void *const *args,
                                      void *temporaries,
                                      const TilecCallVisitor *visitor);

#ifdef __cplusplus
}
#endif

#endif
