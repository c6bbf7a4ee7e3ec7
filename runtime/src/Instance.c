// Instance.c: choose a module's image for a context, and load it there once.
//
// Code is loaded as a CUDA library, not with cuModuleLoadData, because a
// library can be unloaded without knowing whether its context still exists.
#include "Recent.h"

#include <stdlib.h>
#include <string.h>

//===--- The image --------------------------------------------------------===//

static bool runsOn(const Image *image, const TilecDeviceInfo *device) {
  const Target *target = &image->description.target;
  if (device->kind == TILEC_DEVICE_CPU)
    return cpuRank(target->name);
  if (target->isCpu || (device->kind == TILEC_DEVICE_SIM && !image->isPtx))
    return false;
  int capability = 10 * device->major + device->minor;
  if (target->isSpecific)
    return capability == target->capability;
  return capability >= target->capability &&
         (image->isPtx || device->major == target->capability / 10);
}

// Any cubin beats PTX, which the driver must compile; then the newest target.
static bool isBetter(const Image *image, const Image *other) {
  const Target *a = &image->description.target, *b = &other->description.target;
  if (a->isCpu)
    return cpuRank(a->name) > cpuRank(b->name);
  if (image->isPtx != other->isPtx)
    return !image->isPtx;
  return 2 * a->capability + a->isSpecific > 2 * b->capability + b->isSpecific;
}

static TilecStatus chooseImage(const TilecModule *module,
                               const TilecDeviceInfo *device,
                               const Image **best) {
  const Image *images = module->images, *end = images + module->imageCount;
  if (!images->code)
    return FAIL(TILEC_ERROR_UNSUPPORTED, "the module holds no code");
  const char *forced = getenv("TILEC_TARGET");
  bool isCpu = device->kind == TILEC_DEVICE_CPU;
  if (forced && (!*forced || isCpuTarget(forced) != isCpu))
    forced = NULL;
  *best = NULL;
  for (const Image *image = images; image < end; image++)
    if (runsOn(image, device) &&
        (!forced || strcmp(forced, image->description.target.name) == 0) &&
        (!*best || isBetter(image, *best)))
      *best = image;
  if (*best)
    return TILEC_OK;
  setMessage("the module has no code for %s", device->name);
  if (!isCpu)
    appendMessage(" (compute capability %d.%d)", device->major, device->minor);
  if (forced)
    appendMessage(" that matches TILEC_TARGET=%s", forced);
  for (const Image *image = images; image < end; image++)
    appendMessage("%s %s%s", image == images ? "; it has" : ",",
                  image->description.target.name,
                  image->description.target.isCpu ? ""
                  : image->isPtx                  ? " PTX"
                                                  : " cubin");
  if (!forced && isCpu)
    appendMessage("; --target cpu adds code for x86-64 with AVX2, and AArch64");
  if (!forced && device->kind == TILEC_DEVICE_SIM)
    appendMessage("; the simulator runs PTX, which --target sm_80 adds");
  return TILEC_ERROR_UNSUPPORTED;
}

//===--- Loading ----------------------------------------------------------===//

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

static TilecStatus loadFunction(Instance *instance, TilecCuModule module,
                                const Launch *launch) {
  const TilecDriver *driver = instance->driver;
  TilecCuFunction *function = &instance->functions[launch->index];
  TRY(CU(driver, "find the entry", moduleGetFunction, function, module,
         launch->entry));
  // Asked for below 48 KB too, since static memory counts towards that.
  if (launch->sharedBytes)
    TRY(CU(driver, "reserve shared memory", funcSetAttribute, *function,
           TILEC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
           (int)mostSharedBytes(instance, launch->entry)));
  if (mostBlocksInCluster(launch) > PORTABLE_CLUSTER)
    TRY(CU(driver, "allow large clusters", funcSetAttribute, *function,
           TILEC_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  return TILEC_OK;
}

static TilecStatus loadCode(const Scope *scope, void *data) {
  Instance *instance = data;
  const TilecDriver *driver = scope->driver;
  const Image *image = instance->image;
  const char *action = image->description.target.isCpu ? "load the code"
                       : image->isPtx                  ? "load the PTX"
                                                       : "load the cubin";
  TilecCuLibrary library;
  TRY(CU(driver, action, libraryLoadData, &library, image->code, NULL, NULL, 0,
         NULL, NULL, 0));
  instance->library = library;
  TilecCuModule module;
  TRY(CU(driver, action, libraryGetModule, &module, library));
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
        TRY(about(launch->entry, loadFunction(instance, module, launch)));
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

static TilecStatus addInstance(const Scope *scope, TilecModule *module,
                               unsigned long long contextId,
                               const Instance **result) {
  Instance fields = {module->instances, scope->driver, contextId};
  TRY(describeDevice(scope, &fields.device));
  TRY(chooseImage(module, &fields.device, &fields.image));
  TRY(reserveRecent(module));
  Instance *instance =
      calloc(1, sizeof fields + fields.image->description.launchCount *
                                    sizeof(TilecCuFunction));
  if (!instance)
    return FAIL_NO_MEMORY();
  *instance = fields;
  TilecStatus status = outsideCapture(scope, loadCode, instance);
  if (status == TILEC_OK)
    *result = module->instances = instance;
  else
    destroyInstance(instance);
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
