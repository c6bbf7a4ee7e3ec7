// Contexts.c: contexts, threads and capture, and what a launch may cost.
#include "Fixtures.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 16 };

static void launchesIn(const TilecKernel *gemm, TilecStream stream,
                       TilecCuContext context) {
  TilecCuContext before = currentContext();
  forgetLaunches();
  CHECK_OK(launchGemm(gemm, stream, 128, 256, 64));
  CHECK(standIn.launches[0].contextId == idOfContext(context));
  CHECK(standIn.launches[0].config.hStream == stream);
  CHECK(currentContext() == before);
}

static void testSwitching(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  TilecCuContext a = createContext(), b = createContext();
  TilecCuContext order[] = {a, b, a};
  for (int i = 0; i < 3; i++) {
    setCurrentContext(order[i]);
    launchesIn(gemm, NULL, order[i]);
  }
  CHECK(standIn.loads == 2);
  destroyContext(b);
  CHECK(createContext() == b);
  setCurrentContext(b);
  launchesIn(gemm, NULL, b);
  CHECK(standIn.loads == 3 && standIn.pools == 1);

  TilecStream stream;
  CHECK_OK(tilecStreamCreate(&stream));
  setCurrentContext(NULL);
  launchesIn(gemm, stream, b);
  CHECK_OK(tilecStreamDestroy(stream));
  CHECK(standIn.loads == 3 && standIn.retains == 0);
  destroyContext(a);
  destroyContext(b);
}

// Each GPU gets its own image, its own size of grid and its own pool.
static void testDevices(void) {
  Arena arena = {0};
  ModuleImage images[] = {fakeImage(&arena, "sm_90a", false, gemmDescription),
                          fakeImage(&arena, "sm_80", false, gemmDescription)};
  TilecModule *module = loadImages(images, 2);
  TilecCuContext contexts[] = {createContext(), createContextOnSecondGpu()};
  for (int i = 0; i < 4; i++) {
    setCurrentContext(contexts[i % 2]);
    forgetLaunches();
    CHECK_OK(launchGemm(tilecModuleKernel(module, 0), NULL, 8192, 1024, 64));
    CHECK_TEXT(standIn.launches->code, i % 2 ? "sm_80 cubin" : "sm_90a cubin");
    CHECK(standIn.launches->config.gridDimX == (i % 2 ? 108 : 132));
  }
  CHECK(standIn.pools == 2);
  setCurrentContext(NULL);
  destroyContext(contexts[0]);
  destroyContext(contexts[1]);
  tilecModuleUnload(module);
  arenaFree(&arena);
}

static void testPrimaryContext(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  installStandIn();
  const TilecDriver *driver;
  TilecCuContext primary;
  CHECK_OK(tilecGetDriver(&driver));
  CHECK(!driver->devicePrimaryCtxRetain(&primary, 0));
  launchesIn(gemm, NULL, primary);
  launchesIn(gemm, NULL, primary);
  CHECK(standIn.retains == 2 && standIn.loads == 1);
  destroyContext(primary); // As cudaDeviceReset does.
  launchesIn(gemm, NULL, primary);
  CHECK(standIn.retains == 3 && standIn.loads == 2);
}

static void testCapture(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  installStandIn();
  standIn.isCapturing = true;
  CHECK_OK(launchGemm(gemm, NULL, 128, 256, 64));
  CHECK(standIn.loads == 1 && standIn.pools == 1);
  kernelFrom(gemmDescription); // Unloads the first.
  const TilecDriver *driver;
  int mode = 0;
  CHECK_OK(tilecGetDriver(&driver));
  CHECK(!driver->threadExchangeStreamCaptureMode(&mode) && mode == 0);
  standIn.isCapturing = false;
}

typedef struct {
  pthread_barrier_t *start;
  TilecEmbedded *embedded;
  TilecCuContext context;
  int number;
} Caller;

static void *callFirst(void *argument) {
  const Caller *caller = argument;
  const TilecModule *module;
  setCurrentContext(caller->context);
  pthread_barrier_wait(caller->start);
  CHECK_OK(tilecEmbeddedModule(caller->embedded, &module));
  const TilecKernel *gemm = tilecModuleKernel(module, 0);
  CHECK_OK(launchGemm(gemm, NULL, 64, 64, 63));

  // Every thread fails before any reads its message.
  char mine[64];
  snprintf(mine, sizeof mine, "negative size -%d on", caller->number);
  TilecStatus status = launchGemm(gemm, NULL, -caller->number, 1, 1);
  pthread_barrier_wait(caller->start);
  CHECK_OK(launchGemm(gemm, NULL, 64, 64, 63));
  CHECK_FAILS(ARGUMENT, mine, status);
  return NULL;
}

static void testThreads(const Text *file) {
  TilecEmbedded embedded = {file->data, file->length};
  TilecCuContext contexts[] = {createContext(), createContext(), NULL};
  pthread_barrier_t start;
  pthread_t threads[THREADS];
  Caller callers[THREADS];
  standIn.loads = standIn.launchCount = 0;
  CHECK(!pthread_barrier_init(&start, NULL, THREADS));
  for (int i = 0; i < THREADS; i++) {
    callers[i] = (Caller){&start, &embedded, contexts[i % 3], i + 1};
    CHECK(!pthread_create(&threads[i], NULL, callFirst, &callers[i]));
  }
  for (int i = 0; i < THREADS; i++)
    CHECK(!pthread_join(threads[i], NULL));
  CHECK(standIn.loads == 3 && standIn.launchCount == 2 * THREADS);
  pthread_barrier_destroy(&start);
  tilecModuleUnload(embedded.module);
  destroyContext(contexts[0]);
  destroyContext(contexts[1]);
}

static size_t heapInUse(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void testSteadyState(const Text *file) {
  int handles = standIn.liveHandles;
  size_t heap = 0;
  for (int round = 0; round < 10000; round++) {
    if (round == 100) // By now libc's caches of freed blocks are full.
      heap = heapInUse();
    TilecModule *module;
    CHECK_OK(tilecModuleLoad(file->data, file->length, &module));
    CHECK_OK(tilecPreload(module, NULL));
    int allocations = allocationCount, loads = standIn.loads;
    for (int k = 1; k <= 16; k++)
      CHECK_OK(launchGemm(tilecModuleKernel(module, 0), NULL, 128, 256, k));
    CHECK(allocationCount == allocations && standIn.loads == loads);
    TilecRecording *recording;
    CHECK_OK(tilecRecordingBegin(NULL));
    for (int k = 7; k <= 8; k++)
      CHECK_OK(launchGemm(tilecModuleKernel(module, 0), NULL, 128, 256, k));
    CHECK_OK(tilecRecordingEnd(NULL, &recording));
    tilecRecordingDestroy(recording);
    tilecModuleUnload(module);
  }
  CHECK(standIn.liveHandles == handles && heapInUse() < heap + 10000);
}

void testContexts(void) {
  testSwitching();
  testDevices();
  testPrimaryContext();
  testCapture();
  Arena arena = {0};
  Text file = {0}, error = {0};
  ModuleImage image = fakeImage(&arena, "sm_90a", false, gemmDescription);
  CHECK(emitModule(&image, 1, &file, &error));
  for (int round = 0; round < 10; round++)
    testThreads(&file);
  testSteadyState(&file);
  textFree(&file);
  arenaFree(&arena);
}
