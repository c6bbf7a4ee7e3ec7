// Streams.c: threads, streams, contexts and graphs on a driver that runs code.
//
// The kernel adds x to y through scratch memory, so scratch that is shared,
// stale or freed early gives a wrong sum.
#include "Accumulate.h"
#include "Cuda.h"
#include "Device.h"

#include <tilec_driver.h>

#include <dlfcn.h>
#include <pthread.h>

enum { COUNT = 1001, THREADS = 16, ROUNDS = 5 };

typedef struct {
  TilecStream stream;
  uint32_t x[COUNT];
  void *deviceX, *deviceY;
} Work;

static void prepare(Work *work, uint64_t seed) {
  for (int i = 0; i < COUNT; i++)
    work->x[i] = nextRandom(&seed);
  CHECK_OK(tilecStreamCreate(&work->stream));
  work->deviceX = filled(sizeof work->x, 0);
  work->deviceY = filled(sizeof work->x, 0);
  CHECK_OK(
      tilecCopyToDevice(work->stream, work->deviceX, work->x, sizeof work->x));
}

static void add(const Work *work) {
  CHECK_OK(tile_accumulate(work->stream, tilecView1(work->deviceX, COUNT),
                           tilecView1(work->deviceY, COUNT)));
}

static void finish(const Work *work, uint32_t additions) {
  uint32_t y[COUNT];
  CHECK_OK(tilecCopyToHost(work->stream, y, work->deviceY, sizeof y));
  for (int i = 0; i < COUNT; i++)
    CHECK(y[i] == additions * work->x[i]);
  CHECK_OK(tilecFree(work->deviceX));
  CHECK_OK(tilecFree(work->deviceY));
  CHECK_OK(tilecStreamDestroy(work->stream));
}

//===--- Counting loads ---------------------------------------------------===//

static const TilecDriver *driver;
static _Atomic int loads;

static TilecCuResult countLoad(TilecCuModule *module, TilecCuLibrary library) {
  loads++;
  return driver->libraryGetModule(module, library);
}

static void countLoads(void) {
  static TilecDriver counting;
  CHECK_OK(tilecGetDriver(&driver));
  counting = *driver;
  counting.libraryGetModule = countLoad;
  CHECK_OK(tilecSetDriver(&counting, sizeof counting));
}

//===--- Any driver -------------------------------------------------------===//

static pthread_barrier_t start;

// Has no current context, so the stream's is used.
static void *addRounds(void *work) {
  pthread_barrier_wait(&start);
  for (int round = 0; round < ROUNDS; round++)
    add(work);
  return NULL;
}

static void testThreads(void) {
  static Work works[THREADS];
  pthread_t threads[THREADS];
  CHECK(!pthread_barrier_init(&start, NULL, THREADS));
  for (int i = 0; i < THREADS; i++) {
    prepare(&works[i], i);
    CHECK(!pthread_create(&threads[i], NULL, addRounds, &works[i]));
  }
  for (int i = 0; i < THREADS; i++) {
    CHECK(!pthread_join(threads[i], NULL));
    finish(&works[i], ROUNDS);
  }
  CHECK(loads == 1);
}

static void testTimer(void) {
  Work work;
  TilecTimer *timer;
  double seconds = -1;
  prepare(&work, 1);
  CHECK_OK(tilecTimerStart(work.stream, &timer));
  add(&work);
  CHECK_OK(tilecTimerStop(timer, &seconds));
  CHECK(seconds >= 0);
  finish(&work, 1);
}

//===--- CUDA alone -------------------------------------------------------===//

static void addOnce(void) {
  Work work;
  prepare(&work, loads);
  add(&work);
  finish(&work, 1);
}

static void testContexts(void) {
  int before = loads;
  TilecCuContext a = enterNewContext();
  addOnce();
  TilecCuContext b = enterNewContext();
  addOnce();
  CHECK(!driver->ctxPopCurrent(&b));
  addOnce();
  CHECK(loads == before + 2);
  CUDA(cuCtxDestroy_v2, (TilecCuContext), b);
  b = enterNewContext();
  addOnce();
  CHECK(loads == before + 3);
  CUDA(cuCtxDestroy_v2, (TilecCuContext), b);
  CUDA(cuCtxDestroy_v2, (TilecCuContext), a);
  addOnce(); // In the primary context again.
  CHECK(loads == before + 3);
}

// In a new context, so that the module is loaded during the capture.
static void testCapture(void) {
  enum { CAPTURE_MODE_GLOBAL = 0 };
  TilecCuContext context = enterNewContext();
  Work work, beside;
  void *graph, *runnable;
  prepare(&work, 2);
  prepare(&beside, 3);
  CUDA(cuStreamBeginCapture_v2, (TilecStream, int), work.stream,
       CAPTURE_MODE_GLOBAL);
  add(&work);
  add(&beside); // Runs at once, with scratch memory of its own.
  TilecModule *other;
  CHECK_OK(tilecModuleLoadFile("test/runtime/Version1.tmod", &other));
  CHECK_OK(tilecPreload(other, NULL));
  tilecModuleUnload(other);
  add(&work);
  CUDA(cuStreamEndCapture, (TilecStream, void **), work.stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long),
       &runnable, graph, 0);
  for (int round = 0; round < ROUNDS; round++)
    CUDA(cuGraphLaunch, (void *, TilecStream), runnable, work.stream);
  finish(&work, 2 * ROUNDS);
  finish(&beside, 1);
  CUDA(cuGraphExecDestroy, (void *), runnable);
  CUDA(cuGraphDestroy, (void *), graph);
  CUDA(cuCtxDestroy_v2, (TilecCuContext), context);
}

// Memory and streams from the CUDA runtime API, before and after its reset.
static void testBesideCudart(void) {
  enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
  for (int round = 0; round < 2; round++) {
    uint32_t host[2 * COUNT], *device;
    TilecStream streams[] = {NULL, (TilecStream)2,
                             NULL}; // 2 is the thread's own.
    for (int i = 0; i < 2 * COUNT; i++)
      host[i] = i;
    CUDA(cudaMalloc, (uint32_t **, size_t), &device, sizeof host);
    CUDA(cudaStreamCreate, (TilecStream *), &streams[2]);
    CUDA(cudaMemcpy, (void *, void *, size_t, int), device, host, sizeof host,
         HOST_TO_DEVICE);
    for (int i = 0; i < 3; i++) {
      add(&(Work){streams[i], .deviceX = device, device + COUNT});
      CUDA(cudaStreamSynchronize, (TilecStream), streams[i]);
    }
    CUDA(cudaMemcpy, (void *, void *, size_t, int), host, device, sizeof host,
         DEVICE_TO_HOST);
    for (uint32_t i = 0; i < COUNT; i++)
      CHECK(host[COUNT + i] == COUNT + 4 * i);
    CHECK(((int (*)(void))symbol("cudaDeviceReset"))() == 0);
  }
}

int main(void) {
  skipWithoutDevice();
  countLoads();
  testThreads();
  testTimer();
  if (findCuda()) {
    testContexts();
    testCapture();
    puts("contexts and capture passed too");
    if ((cudart = dlopen("libcudart.so", RTLD_NOW)))
      testBesideCudart();
    puts(cudart ? "and so did the runtime API"
                : "there is no libcudart.so to try");
  }
  return 0;
}
