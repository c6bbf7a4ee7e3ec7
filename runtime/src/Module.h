// Module.h: a module as read, and as loaded into each context.
#ifndef TILEC_RUNTIME_MODULE_H
#define TILEC_RUNTIME_MODULE_H

#include "Description.h"
#include "Driver.h"

typedef struct {
  Description description;
  bool isPtx;
  const void *code; // Null in a module made from a description alone.
  int release;      // 128 if it needs a driver for CUDA 12.8; or 0.
} Image;

typedef struct {
  TilecCuFunction function;
  int mostClusterBlocks; // That this GPU has room for.
} Entry;

// One image, loaded into one context. Constant once it is published.
typedef struct Instance {
  struct Instance *next;
  const TilecDriver *driver;
  unsigned long long contextId;
  const Image *image;
  TilecDeviceInfo device;
  TilecCuLibrary library;
  // Null if no variant has scratch memory, or the GPU has no pools.
  TilecCuPool pool;
  Entry entries[]; // By the index of the launch.
} Instance;

struct TilecModule {
  Region region;
  Image *images; // All have the same kernels; the first one's are public.
  size_t imageCount;
  ProcessLock loading;
  Instance *_Atomic instances; // Only grows, so launches read it unlocked.
};

static inline bool fitsDevice(const Variant *variant,
                              const Instance *instance) {
  return (int64_t)variant->sharedBytes <= instance->device.sharedBytes;
}

// A new context may have a destroyed one's address, but never its id.
static inline TilecStatus identifyContext(const Scope *scope,
                                          unsigned long long *id) {
  return CU(scope->driver, "identify the context", ctxGetId, scope->context,
            id);
}

static inline bool isInstanceOf(const Instance *instance, const Scope *scope,
                                unsigned long long contextId) {
  return instance->contextId == contextId && instance->driver == scope->driver;
}

// The module in the scope's context, loaded if need be.
TilecStatus instanceIn(const Scope *scope, TilecModule *module,
                       const Instance **instance) PRIVATE(instanceIn);
void unloadInstances(TilecModule *module) PRIVATE(unloadInstances);

// With `isCopied` false, the data must outlast the module.
TilecStatus openModule(const void *data, size_t bytes, bool isCopied,
                       TilecModule **module) PRIVATE(openModule);

// Fails unless a module can start with these bytes.
TilecStatus checkModuleStart(const char *file, size_t bytes)
    PRIVATE(checkModuleStart);

// Checks that the ELF file is whole, and finds the description inside it.
TilecStatus findCubinDescription(const char *file, size_t bytes,
                                 const char **description)
    PRIVATE(findCubinDescription);

#endif
