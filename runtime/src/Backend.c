// Backend.c: choose the process's device, and open CUDA or the simulator.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): secure_getenv.
#include "Driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

//===--- Tables -----------------------------------------------------------===//

// The names of the table's entries, which are all pointers. One string holds
// them, since an array of strings would need a relocation for each.
#define SYMBOL_OF(field, symbol, params) #symbol "\0"
static const char symbols[] = TILEC_DRIVER_FUNCTIONS(SYMBOL_OF);
enum { ENTRY_COUNT = sizeof(TilecDriver) / sizeof(void *) };

static const char *symbolOf(int entry) {
  const char *symbol = symbols;
  while (entry--)
    symbol += strlen(symbol) + 1;
  return symbol;
}

#define ENTRY_OF(field) (offsetof(TilecDriver, field) / sizeof(void *))

static bool isRequired(size_t entry) {
  return entry <= ENTRY_OF(graphLaunch) &&
         entry != ENTRY_OF(graphAddDependencies);
}

static TilecStatus start(Backend *backend, TilecDevice kind,
                         const TilecDriver *driver, size_t bytes) {
  TilecCuResult result = driver->init(0);
  if (result != TILEC_CUDA_SUCCESS)
    return FAIL(TILEC_ERROR_NO_DEVICE,
                "the CUDA driver did not start: %s (CUDA error %d)",
                errorText(driver, result), result);
  memset(backend, 0, sizeof *backend);
  backend->driver = driver;
  backend->kind = kind;
  memcpy(&backend->entries, driver, bytes);
  return TILEC_OK;
}

//===--- The three devices ------------------------------------------------===//

static TilecStatus openCuda(Backend *backend) {
  static TilecDriver table;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return FAIL(TILEC_ERROR_NO_DEVICE, "no CUDA driver: %s", dlerror());
  void *entries[ENTRY_COUNT];
  for (int i = 0; i < ENTRY_COUNT; i++)
    if (!(entries[i] = dlsym(library, symbolOf(i))) && isRequired(i))
      return FAIL(TILEC_ERROR_NO_DEVICE,
                  "the CUDA driver lacks %s; tilec needs CUDA 12.0 or later",
                  symbolOf(i));
  memcpy(&table, entries, sizeof entries);
  return start(backend, TILEC_DEVICE_GPU, &table, sizeof table);
}

static TilecStatus openCpu(Backend *backend) {
  if (!&cpuDriver)
    return FAIL(TILEC_ERROR_NO_DEVICE,
                "the program holds no code for a CPU; compile its kernels "
                "with --target cpu");
  return start(backend, TILEC_DEVICE_CPU, &cpuDriver, sizeof cpuDriver);
}

#define SIMULATOR "libtilec-simulator.so"

// A program that links the runtime statically does not know where tilec is
// installed, but its user most likely has the command on the PATH.
static void *findSimulator(void) {
  int mode = RTLD_NOW | RTLD_LOCAL;
  void *library = dlopen(SIMULATOR, mode);
  if (!library)
    library = dlopen("$ORIGIN/../lib/" SIMULATOR, mode);
  for (const char *rest = secure_getenv("PATH"); !library && rest && *rest;) {
    int length = (int)strcspn(rest, ":");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/../lib/" SIMULATOR, length, rest);
    if (*rest == '/')
      library = dlopen(path, mode);
    rest += length + (rest[length] == ':');
  }
  return library;
}

static TilecStatus openSimulator(Backend *backend) {
  void *library = findSimulator();
  void *symbol = library ? dlsym(library, "tilecSimulatorOpen") : NULL;
  if (!symbol)
    return FAIL(TILEC_ERROR_NO_DEVICE,
                "cannot load " SIMULATOR "; put tilec's bin folder in PATH, or "
                "its lib folder in LD_LIBRARY_PATH");
  TilecSimulatorOpen *open;
  memcpy(&open, &symbol, sizeof open);
  size_t bytes = 0;
  const char *cause = "";
  const TilecDriver *driver = open(&bytes, &cause);
  if (!driver)
    return FAIL(TILEC_ERROR_NO_DEVICE, "%s", cause);
  return start(backend, TILEC_DEVICE_SIM, driver,
               bytes < sizeof *driver ? bytes : sizeof *driver);
}

// A device is opened once, and so is found missing once.
typedef struct {
  atomic_bool isTried;
  ProcessLock lock;
  Backend backend;
  char whyNot[256];
} Opening;

static TilecStatus openDevice(TilecDevice device, Backend **backend) {
  static Opening openings[TILEC_DEVICE_SIM + 1];
  Opening *o = &openings[device];
  if (!o->isTried) {
    lockProcess(&o->lock);
    if (!o->isTried &&
        (device == TILEC_DEVICE_GPU   ? openCuda(&o->backend)
         : device == TILEC_DEVICE_CPU ? openCpu(&o->backend)
                                      : openSimulator(&o->backend)) != TILEC_OK)
      snprintf(o->whyNot, sizeof o->whyNot, "%.255s", tilecErrorMessage());
    o->isTried = true;
    unlockProcess(&o->lock);
  }
  *backend = &o->backend;
  return o->backend.driver ? TILEC_OK
                           : FAIL(TILEC_ERROR_NO_DEVICE, "%s", o->whyNot);
}

static TilecStatus openAny(Backend **backend) {
  if (openDevice(TILEC_DEVICE_GPU, backend) == TILEC_OK)
    return TILEC_OK;
  char whyNoGpu[300];
  snprintf(whyNoGpu, sizeof whyNoGpu, "with no GPU (%.255s)",
           tilecErrorMessage());
  return about(whyNoGpu, openDevice(TILEC_DEVICE_CPU, backend));
}

//===--- The choice -------------------------------------------------------===//

enum { BY_ENVIRONMENT = -1 };

char cpuStream;
static Backend installed;
static atomic_int chosen = BY_ENVIRONMENT;
static Backend *_Atomic current; // Null until the chosen device is open.

static TilecStatus readEnvironment(int *device) {
  static const char names[][5] = {[TILEC_DEVICE_GPU] = "gpu",
                                  [TILEC_DEVICE_CPU] = "cpu",
                                  [TILEC_DEVICE_SIM] = "sim",
                                  [TILEC_DEVICE_AUTO] = "auto"};
  const char *name = secure_getenv("TILEC_DEVICE");
  for (*device = 0; *device <= TILEC_DEVICE_AUTO; ++*device)
    if (!name || !*name || strcmp(name, names[*device]) == 0)
      return TILEC_OK;
  return FAIL(TILEC_ERROR_ARGUMENT,
              "TILEC_DEVICE must be gpu, cpu, sim or auto, but is '%s'", name);
}

COLD static TilecStatus openChosen(Backend **backend) {
  int device = chosen;
  if (device == BY_ENVIRONMENT)
    TRY(readEnvironment(&device));
  TilecStatus status = device == TILEC_DEVICE_AUTO
                           ? openAny(backend)
                           : openDevice(device, backend);
  if (status == TILEC_OK)
    current = *backend;
  else if (device == TILEC_DEVICE_GPU && &cpuDriver && chosen == BY_ENVIRONMENT)
    appendMessage("; TILEC_DEVICE=cpu runs code that was compiled with "
                  "--target cpu");
  return status;
}

TilecStatus backendFor(TilecStream stream, Backend **backend) {
  if ((void *)stream == &cpuStream)
    return openDevice(TILEC_DEVICE_CPU, backend);
  *backend = atomic_load_explicit(&current, memory_order_acquire);
  return *backend ? TILEC_OK : openChosen(backend);
}

TilecStatus tilecSetDevice(TilecDevice device) {
  if ((unsigned)device > TILEC_DEVICE_AUTO)
    return FAIL(TILEC_ERROR_ARGUMENT, "tilecSetDevice: there is no device %u",
                (unsigned)device);
  chosen = (int)device;
  current = NULL;
  return TILEC_OK;
}

TilecStatus tilecGetDriver(const TilecDriver **driver) {
  REQUIRE(driver);
  *driver = NULL;
  Backend *backend;
  TRY(backendFor(NULL, &backend));
  *driver = backend->driver;
  return TILEC_OK;
}

TilecStatus tilecSetDriver(const TilecDriver *driver, size_t bytes) {
  if (driver) {
    void *entries[ENTRY_COUNT] = {0};
    bytes = bytes < sizeof entries ? bytes : sizeof entries;
    memcpy(entries, driver, bytes);
    for (int i = 0; i < ENTRY_COUNT; i++)
      if (!entries[i] && isRequired(i))
        return FAIL(TILEC_ERROR_ARGUMENT, "the driver table lacks %s",
                    symbolOf(i));
    TRY(start(&installed, TILEC_DEVICE_GPU, driver, bytes));
  }
  current = driver ? &installed : NULL;
  return TILEC_OK;
}
