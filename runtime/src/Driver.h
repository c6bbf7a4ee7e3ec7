// Driver.h: calling the driver, in the right context.
#ifndef TILEC_RUNTIME_DRIVER_H
#define TILEC_RUNTIME_DRIVER_H

#include "Backend.h"

COLD const char *errorText(const TilecDriver *driver, TilecCuResult result)
    PRIVATE(errorText);
COLD TilecStatus driverFailure(const TilecDriver *driver, TilecCuResult result,
                               const char *action) PRIVATE(driverFailure);

// The status of a driver call; `action` completes "cannot ...".
static inline TilecStatus checked(const TilecDriver *driver, const char *action,
                                  TilecCuResult result) {
  return result == TILEC_CUDA_SUCCESS ? TILEC_OK
                                      : driverFailure(driver, result, action);
}

#define CU(driver, action, function, ...)                                      \
  checked(driver, action, (driver)->function(__VA_ARGS__))

// While a scope is open, its context is the thread's current one.
typedef struct {
  const TilecDriver *driver;
  TilecCuContext context;
  bool wasPushed;
  Backend *backend;
} Scope;

TilecStatus enterScope(Scope *scope, TilecStream stream) PRIVATE(enterScope);

// Passes on `status`, the result of the work done in the scope.
static inline TilecStatus leaveScope(const Scope *scope, TilecStatus status) {
  // The work is done and its results belong to the caller, so a failure to pop
  // cannot undo it. The context then merely stays current.
  if (scope->wasPushed)
    scope->driver->ctxPopCurrent(&(TilecCuContext){0});
  return status;
}

// While any stream is captured in the default mode, CUDA forbids calls that
// might synchronise. This does work that no capture depends on, regardless.
typedef TilecStatus ScopedWork(const Scope *scope, void *data);
TilecStatus outsideCapture(const Scope *scope, ScopedWork *work, void *data)
    PRIVATE(outsideCapture);

// The current context's; with none, the first.
TilecStatus describeDevice(const Backend *backend, bool hasContext,
                           TilecDeviceInfo *info) PRIVATE(describeDevice);

// Does work with memory that is allocated before it and freed after it, in
// stream order. So streams never share the memory, and under capture it becomes
// part of the graph. With no pool, it waits for the stream.
typedef TilecStatus ScratchWork(void *data, TilecCuAddress memory);
typedef struct {
  TilecCuPool pool;
  TilecStream stream;
  size_t bytes;
  ScratchWork *work;
  void *data;
} ScratchLoan;
TilecStatus withScratch(const Scope *scope, ScratchLoan loan)
    PRIVATE(withScratch);

// The device's pool of scratch memory, shared by all modules and never freed.
// It is null on a GPU that has none.
TilecStatus scratchPool(const Scope *scope, TilecCuPool *pool)
    PRIVATE(scratchPool);

#endif
