// Instance.c: load a module into a context, once.
//
// Code is loaded as a CUDA library, not with cuModuleLoadData, because a
// library can be unloaded without knowing whether its context still exists.
#include "Images.h"
#include "Recent.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  Instance *instance;
  int mostClusterBlocks;
  TilecCuResult result; // Of the last call that loads code.
} Loading;

// Launches may share an entry, whose limit must then suit them all.
static unsigned mostSharedBytes(const Instance *instance, const char *entry) {
  const Description *description = &instance->image->description;
  unsigned most = 0;
  for (size_t i = 0; i < description->kernelCount; i++)
    for (const Variant *v = description->kernels[i]->variants; v; v = v->next)
      for (const Launch *launch = v->launches; launch; launch = launch->next)
        if (launch->sharedBytes > most && fitsDevice(v, instance) &&
            strcmp(launch->entry, entry) == 0)
          most = launch->sharedBytes;
  return most;
}

// A slice of a GPU, or a small one, has less room for a cluster.
static TilecStatus measureCluster(const Scope *scope, const Launch *launch,
                                  Entry *entry) {
  const TilecDriver *driver = &scope->backend->entries;
  if (mostBlocksInCluster(launch) > PORTABLE_CLUSTER &&
      entry->mostClusterBlocks > PORTABLE_CLUSTER &&
      driver->funcSetAttribute(
          entry->function,
          TILEC_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1))
    entry->mostClusterBlocks = PORTABLE_CLUSTER;
  if (!driver->occupancyMaxPotentialClusterSize)
    return TILEC_OK;
  int most = 0;
  TilecCuLaunchConfig config = {MAX_CLUSTER,        1, 1, launch->threads, 1, 1,
                                launch->sharedBytes};
  TRY(CU(driver, "find the largest cluster", occupancyMaxPotentialClusterSize,
         &most, entry->function, &config));
  if (most < entry->mostClusterBlocks)
    entry->mostClusterBlocks = most;
  return TILEC_OK;
}

static TilecStatus loadFunction(const Scope *scope, Loading *loading,
                                TilecCuModule module, const Launch *launch) {
  const TilecDriver *driver = scope->driver;
  Entry *entry = &loading->instance->entries[launch->index];
  loading->result =
      driver->moduleGetFunction(&entry->function, module, launch->entry);
  TRY(checked(driver, "find the entry", loading->result));
  // Asked for below 48 KB too, since static memory counts towards that.
  if (launch->sharedBytes)
    TRY(CU(driver, "reserve shared memory", funcSetAttribute, entry->function,
           TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
           (int)mostSharedBytes(loading->instance, launch->entry)));
  entry->mostClusterBlocks = loading->mostClusterBlocks;
  return mostBlocksInCluster(launch) > 1 ? measureCluster(scope, launch, entry)
                                         : TILEC_OK;
}

static TilecStatus loadCode(const Scope *scope, void *data) {
  Loading *loading = data;
  Instance *instance = loading->instance;
  const TilecDriver *driver = scope->driver;
  const Image *image = instance->image;
  const char *action = image->description.target.isCpu ? "load the code"
                       : image->isPtx                  ? "load the PTX"
                                                       : "load the cubin";
  TilecCuLibrary library;
  loading->result = driver->libraryLoadData(&library, image->code, NULL, NULL,
                                            0, NULL, NULL, 0);
  TRY(checked(driver, action, loading->result));
  instance->library = library;
  TilecCuModule module;
  loading->result = driver->libraryGetModule(&module, library);
  TRY(checked(driver, action, loading->result));
  const Description *description = &image->description;
  for (size_t i = 0; i < description->kernelCount; i++)
    if (description->kernels[i]->sequence && !instance->pool)
      TRY(scratchPool(scope, &instance->pool));
  for (size_t i = 0; i < description->kernelCount; i++)
    for (const Variant *v = description->kernels[i]->variants; v; v = v->next) {
      if (!fitsDevice(v, instance))
        continue;
      if (v->scratches && !instance->pool)
        TRY(scratchPool(scope, &instance->pool));
      for (const Launch *launch = v->launches; launch; launch = launch->next)
        TRY(about(launch->entry, loadFunction(scope, loading, module, launch)));
    }
  return TILEC_OK;
}

static void destroyInstance(Instance *instance) {
  // A garbage collector may unload a module in the middle of a capture.
  const TilecDriver *driver = instance->driver;
  int mode = TILEC_CU_STREAM_CAPTURE_MODE_RELAXED;
  bool isRelaxed = !driver->threadExchangeStreamCaptureMode(&mode);
  if (instance->library)
    driver->libraryUnload(instance->library);
  if (isRelaxed)
    driver->threadExchangeStreamCaptureMode(&mode);
  free(instance);
}

// Whether the driver is too old for the image, or otherwise cannot run it.
// Invalid PTX is a fault that another image must not hide.
static bool isRefusal(TilecCuResult result, const Image *image) {
  return result == TILEC_CUDA_ERROR_INVALID_IMAGE ||
         result == TILEC_CUDA_ERROR_NO_BINARY_FOR_GPU ||
         result == TILEC_CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
         result == TILEC_CUDA_ERROR_INVALID_SOURCE ||
         (!image->isPtx && (result == TILEC_CUDA_ERROR_INVALID_PTX ||
                            result == TILEC_CUDA_ERROR_NOT_SUPPORTED));
}

static TilecStatus addInstance(const Scope *scope, TilecModule *module,
                               unsigned long long contextId,
                               const Instance **result) {
  Instance fields = {module->instances, scope->driver, contextId};
  TRY(describeDevice(scope->backend, true, &fields.device));
  ImageChoice choice = startChoice(module, &fields.device);
  fields.device = choice.device;
  if (!(fields.image = nextImage(&choice)))
    return failForNoImage(&choice);
  TRY(reserveRecent(module));
  TilecStatus status;
  do {
    size_t launches = fields.image->description.launchCount;
    Loading loading = {calloc(1, sizeof fields + launches * sizeof(Entry)),
                       choice.mostClusterBlocks};
    if (!loading.instance)
      return FAIL_NO_MEMORY();
    *loading.instance = fields;
    status = outsideCapture(scope, loadCode, &loading);
    if (status == TILEC_OK) {
      *result = module->instances = loading.instance;
      return TILEC_OK;
    }
    destroyInstance(loading.instance);
    if (!isRefusal(loading.result, fields.image))
      return status;
  } while ((fields.image = nextImage(&choice)));
  appendNeededDriver(&choice);
  return status;
}

static const Instance *findInstance(TilecModule *module, const Scope *scope,
                                    unsigned long long contextId) {
  const Instance *instance = module->instances;
  while (instance && !isInstanceOf(instance, scope, contextId))
    instance = instance->next;
  return instance;
}

TilecStatus instanceIn(const Scope *scope, TilecModule *module,
                       const Instance **instance) {
  unsigned long long id;
  TRY(identifyContext(scope, &id));
  if ((*instance = findInstance(module, scope, id)))
    return TILEC_OK;
  lockProcess(&module->loading);
  TilecStatus status = TILEC_OK;
  if (!(*instance = findInstance(module, scope, id)))
    status = addInstance(scope, module, id, instance);
  unlockProcess(&module->loading);
  return status;
}

void unloadInstances(TilecModule *module) {
  for (Instance *instance = module->instances, *next; instance;
       instance = next) {
    next = instance->next;
    destroyInstance(instance);
  }
}

TilecStatus tilecPreload(const TilecModule *module, TilecStream stream) {
  REQUIRE(module);
  Scope scope;
  const Instance *instance;
  TRY(enterScope(&scope, stream));
  return leaveScope(&scope,
                    instanceIn(&scope, (TilecModule *)module, &instance));
}
