// Support.c: see Support.h.
#include "Support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void fail(const char *cause) {
  fprintf(stderr, "error: %s\n", cause);
  exit(1);
}

void must(TilecStatus status) {
  if (status != TILEC_OK)
    fail(tilecErrorMessage());
}

void mustBeZero(int result, const char *call) {
  if (!result)
    return;
  char cause[128];
  snprintf(cause, sizeof cause, "%s gave %d", call, result);
  fail(cause);
}

void *openLibrary(const char *name) {
  void *library = dlopen(name, RTLD_NOW);
  if (!library)
    fail(dlerror());
  return library;
}

void *symbolOf(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  if (!symbol)
    fail(dlerror());
  return symbol;
}

void *useGpu(void) {
  TilecDeviceInfo info;
  const TilecDriver *driver;
  TilecCuContext context;
  must(tilecDeviceInfo(&info));
  must(tilecGetDriver(&driver));
  mustBeZero(driver->devicePrimaryCtxRetain(&context, 0) ||
                 driver->ctxPushCurrent(context),
             "entering the primary context");
  printf("on %s\n", info.name);
  return openLibrary("libcuda.so.1");
}

//===--- An H100 that does nothing ----------------------------------------===//

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators.
#define IDLE(field, symbol, params)                                            \
  static int field params { return 0; }
TILEC_DRIVER_FUNCTIONS(IDLE)

static char handle;

static int giveContext(TilecCuContext *context) {
  *context = (TilecCuContext)&handle;
  return 0;
}

static int giveId(TilecCuContext context, unsigned long long *id) {
  *id = 1;
  return 0;
}

static int giveDevice(int *device) { return *device = 0; }

static int giveFunction(TilecCuFunction *function, TilecCuModule module,
                        const char *name) {
  *function = (TilecCuFunction)&handle;
  return 0;
}

static int giveMemory(TilecCuAddress *address, size_t bytes) {
  static TilecCuAddress next = 1ULL << 40;
  *address = next;
  next += (bytes + 255) / 256 * 256;
  return 0;
}

static int giveAttribute(int *value, int attribute, int device) {
  *value = attribute == TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 9
           : attribute == TILEC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
           : attribute == TILEC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
               ? 132
               : 232448;
  return 0;
}

// NOLINTEND(misc-unused-parameters)

void *useDriver(int argc, char **argv) {
  if (argc == 1)
    return useGpu();
  if (argc > 2 || strcmp(argv[1], "--no-gpu") != 0) {
    fprintf(stderr, "usage: %s [--no-gpu]\n", argv[0]);
    exit(2);
  }
#define ENTRY(field, symbol, params) field,
  static TilecDriver idle = {TILEC_DRIVER_FUNCTIONS(ENTRY)};
  idle.ctxGetCurrent = giveContext;
  idle.ctxGetId = giveId;
  idle.ctxGetDevice = giveDevice;
  idle.moduleGetFunction = giveFunction;
  idle.memAlloc = giveMemory;
  idle.deviceGetAttribute = giveAttribute;
  must(tilecSetDriver(&idle, sizeof idle));
  puts("on a driver that does nothing");
  return NULL;
}

//===--- Time -------------------------------------------------------------===//

double secondsNow(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compareSamples(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double median(double *samples, int count) {
  qsort(samples, count, sizeof *samples, compareSamples);
  return samples[count / 2];
}
