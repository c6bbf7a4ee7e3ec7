// Driver.c: choose contexts, describe devices, and lend scratch memory.
#include "Driver.h"

#include <pthread.h>

static pthread_mutex_t poolLock = PTHREAD_MUTEX_INITIALIZER;

const char *errorText(const TilecDriver *driver, TilecCuResult result) {
  const char *text = NULL;
  bool known = driver->getErrorString(result, &text) == TILEC_CUDA_SUCCESS;
  return known && text ? text : "unknown error";
}

TilecStatus driverFailure(const TilecDriver *driver, TilecCuResult result,
                          const char *action) {
  bool isCpu = driver == &cpuDriver;
  if (isCpu && result == TILEC_CUDA_ERROR_LAUNCH_FAILED)
    return FAIL(TILEC_ERROR_FAULT, "%s", errorText(driver, result));
  setMessage("cannot %s: %s", action, errorText(driver, result));
  if (!isCpu)
    appendMessage(" (CUDA error %d)", result);
  return result == TILEC_CUDA_ERROR_OUT_OF_MEMORY ? TILEC_ERROR_MEMORY
                                                  : TILEC_ERROR_DRIVER;
}

//===--- Contexts ---------------------------------------------------------===//

static TilecStatus findFirstDevice(const TilecDriver *driver,
                                   TilecCuDevice *device) {
  return CU(driver, "find a GPU", deviceGet, device, 0) == TILEC_OK
             ? TILEC_OK
             : TILEC_ERROR_NO_DEVICE;
}

static TilecStatus primaryContext(Scope *scope) {
  const TilecDriver *driver = scope->driver;
  Backend *backend = scope->backend;
  unsigned long long id;
  // After a device reset the handle needs retaining again.
  if ((scope->context = backend->primary) &&
      driver->ctxGetId(scope->context, &id) == TILEC_CUDA_SUCCESS)
    return TILEC_OK;
  TilecCuDevice device;
  TRY(findFirstDevice(driver, &device));
  TRY(CU(driver, "open the GPU", devicePrimaryCtxRetain, &scope->context,
         device));
  backend->primary = scope->context;
  return TILEC_OK;
}

// Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD belong to no one context.
static bool isDefaultStream(TilecStream stream) {
  return (uintptr_t)stream <= 2;
}

TilecStatus enterScope(Scope *scope, TilecStream stream) {
  TRY(backendFor(stream, &scope->backend));
  const TilecDriver *driver = scope->driver = scope->backend->driver;
  TRY(CU(driver, "get the current context", ctxGetCurrent, &scope->context));
  scope->wasPushed = !scope->context;
  if (scope->context)
    return TILEC_OK;
  TRY(isDefaultStream(stream) ? primaryContext(scope)
                              : CU(driver, "get the stream's context",
                                   streamGetCtx, stream, &scope->context));
  return CU(driver, "enter a context", ctxPushCurrent, scope->context);
}

TilecStatus outsideCapture(const Scope *scope, ScopedWork *work, void *data) {
  const TilecDriver *driver = scope->driver;
  int mode = TILEC_CU_STREAM_CAPTURE_MODE_RELAXED;
  TRY(CU(driver, "relax stream capture", threadExchangeStreamCaptureMode,
         &mode));
  TilecStatus status = work(scope, data);
  TilecCuResult restored = driver->threadExchangeStreamCaptureMode(&mode);
  TRY(status);
  return checked(driver, "restore the stream capture mode", restored);
}

//===--- Devices ----------------------------------------------------------===//

TilecStatus describeDevice(const Backend *backend, bool hasContext,
                           TilecDeviceInfo *info) {
  const TilecDriver *driver = &backend->entries;
  const char *action = "query the GPU";
  TilecCuDevice device;
  *info = (TilecDeviceInfo){.kind = (int32_t)backend->kind};
  TRY(hasContext ? CU(driver, action, ctxGetDevice, &device)
                 : findFirstDevice(driver, &device));
  if (driver->driverGetVersion)
    TRY(CU(driver, action, driverGetVersion, &info->driverVersion));
  TRY(CU(driver, action, deviceGetName, info->name, sizeof info->name - 1,
         device));
  TRY(CU(driver, action, deviceGetAttribute, &info->major,
         TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  TRY(CU(driver, action, deviceGetAttribute, &info->minor,
         TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  TRY(CU(driver, action, deviceGetAttribute, &info->multiprocessors,
         TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  return CU(driver, action, deviceGetAttribute, &info->sharedBytes,
            TILEC_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            device);
}

static TilecStatus preparePool(const TilecDriver *driver, TilecCuDevice device,
                               TilecCuPool *kept) {
  const char *action = "make a pool of scratch memory";
  if (!*kept) {
    TilecCuPool pool;
    TilecCuPoolProps props = {
        .allocType = TILEC_CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {TILEC_CU_MEM_LOCATION_TYPE_DEVICE, device}};
    TilecCuResult result = driver->memPoolCreate(&pool, &props);
    if (result == TILEC_CUDA_ERROR_NOT_SUPPORTED)
      return TILEC_OK; // As on some virtual GPUs.
    TRY(checked(driver, action, result));
    *kept = pool;
  }
  // By default a pool returns its memory at every synchronisation.
  return CU(driver, action, memPoolSetAttribute, *kept,
            TILEC_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
}

static void lockPools(void) { pthread_mutex_lock(&poolLock); }
static void unlockPools(void) { pthread_mutex_unlock(&poolLock); }

// A forked child must not find the lock taken.
static void watchForks(void) {
  pthread_atfork(lockPools, unlockPools, unlockPools);
}

static void enterPools(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watchForks);
  lockPools();
}

TilecStatus scratchPool(const Scope *scope, TilecCuPool *pool) {
  TilecCuDevice device;
  TRY(CU(scope->driver, "query the GPU", ctxGetDevice, &device));
  if (device < 0 || device >= MAX_DEVICES)
    return FAIL(TILEC_ERROR_UNSUPPORTED,
                "only the first %d GPUs can have scratch memory", MAX_DEVICES);
  TilecCuPool *kept = &scope->backend->pools[device];
  enterPools();
  TilecStatus status = preparePool(scope->driver, device, kept);
  *pool = *kept;
  unlockPools();
  return status;
}

TilecStatus tilecReleaseScratch(void) {
  Backend *backend;
  TilecCuContext context;
  TilecCuDevice device = 0;
  TRY(backendFor(NULL, &backend));
  const TilecDriver *driver = &backend->entries;
  TRY(CU(driver, "get the current context", ctxGetCurrent, &context));
  if (context)
    TRY(CU(driver, "query the GPU", ctxGetDevice, &device));
  enterPools();
  TilecCuPool pool = device < MAX_DEVICES ? backend->pools[device] : NULL;
  unlockPools();
  return pool && driver->memPoolTrimTo
             ? CU(driver, "release scratch memory", memPoolTrimTo, pool, 0)
             : TILEC_OK;
}

// With no pool, memory can be freed only once the stream has finished with it.
static TilecStatus lendAndWait(const TilecDriver *driver,
                               const ScratchLoan *loan) {
  TilecCuAddress memory;
  TRY(CU(driver, "allocate scratch memory", memAlloc, &memory, loan->bytes));
  TilecStatus status = loan->work(loan->data, memory);
  TilecCuResult finished = driver->streamSynchronize(loan->stream);
  TilecCuResult freed = driver->memFree(memory);
  TRY(status);
  TRY(checked(driver, "wait for the stream, as a GPU with no memory pools must",
              finished));
  return checked(driver, "free scratch memory", freed);
}

static TilecStatus lend(const Scope *scope, void *data) {
  const ScratchLoan *loan = data;
  if (!loan->pool)
    return lendAndWait(scope->driver, loan);
  TilecCuAddress memory;
  TRY(CU(scope->driver, "allocate scratch memory", memAllocFromPoolAsync,
         &memory, loan->bytes, loan->pool, loan->stream));
  TilecStatus status = loan->work(loan->data, memory);
  TilecCuResult freed = scope->driver->memFreeAsync(memory, loan->stream);
  TRY(status);
  return checked(scope->driver, "free scratch memory", freed);
}

TilecStatus withScratch(const Scope *scope, ScratchLoan loan) {
  return outsideCapture(scope, lend, &loan);
}
