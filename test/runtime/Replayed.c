// Replayed.c: a graph's results stay right when its calls are replayed.
#include "Cuda.h"
#include "Device.h"
#include "Horner.h"

#include <pthread.h>

enum { ROWS = 5, COUNT = 200, CALLS = 9, THREADS = 4 };

typedef struct {
  TilecStream stream;
  uint32_t rows[ROWS][COUNT], expected[COUNT];
  TilecView deviceRows, y;
} Work;

static void prepare(Work *w, uint64_t random) {
  *w = (Work){.deviceRows = tilecView2(filled(sizeof w->rows, 0), ROWS, COUNT),
              .y = tilecView1(filled(sizeof w->expected, 0), COUNT)};
  for (int i = 0; i < ROWS * COUNT; i++)
    w->rows[i / COUNT][i % COUNT] = (uint32_t)nextRandom(&random);
  CHECK_OK(tilecStreamCreate(&w->stream));
  CHECK_OK(tilecCopyToDevice(w->stream, w->deviceRows.data, w->rows,
                             sizeof w->rows));
}

static void expectOneMore(Work *w) {
  for (int i = 0; i < ROWS * COUNT; i++)
    w->expected[i % COUNT] =
        3 * w->expected[i % COUNT] + w->rows[i / COUNT][i % COUNT];
}

static void call(Work *w, int times) {
  for (int i = 0; i < times; i++) {
    CHECK_OK(tile_horner(w->stream, w->deviceRows, w->y));
    expectOneMore(w);
  }
}

static void finish(Work *w) {
  uint32_t got[COUNT];
  CHECK_OK(tilecCopyToHost(w->stream, got, w->y.data, sizeof got));
  CHECK(memcmp(got, w->expected, sizeof got) == 0);
  CHECK_OK(tilecStreamDestroy(w->stream));
  CHECK_OK(tilecFree(w->deviceRows.data));
  CHECK_OK(tilecFree(w->y.data));
}

static void *callRepeatedly(void *seed) {
  Work work;
  prepare(&work, (uintptr_t)seed);
  call(&work, CALLS);
  CHECK_OK(tilecReleaseScratch());
  call(&work, CALLS);
  finish(&work);
  return NULL;
}

static void testThreads(void) {
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++)
    CHECK(!pthread_create(&threads[i], NULL, callRepeatedly, (void *)(i + 1)));
  for (int i = 0; i < THREADS; i++)
    CHECK(!pthread_join(threads[i], NULL));
}

// One stream is captured while another's replay is made.
static void testCapture(void) {
  enum { CAPTURE_MODE_GLOBAL = 0 };
  TilecCuContext context = enterNewContext();
  Work work, beside;
  void *graph, *runnable;
  prepare(&work, 1);
  prepare(&beside, 2);
  call(&work, CALLS);
  CUDA(cuStreamBeginCapture_v2, (TilecStream, int), work.stream,
       CAPTURE_MODE_GLOBAL);
  call(&work, 1);
  call(&beside, CALLS);
  CUDA(cuStreamEndCapture, (TilecStream, void **), work.stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long),
       &runnable, graph, 0);
  for (int i = 0; i < 2; i++)
    CUDA(cuGraphLaunch, (void *, TilecStream), runnable, work.stream);
  expectOneMore(&work);
  call(&work, CALLS);
  finish(&work);
  finish(&beside);
  CUDA(cuGraphExecDestroy, (void *), runnable);
  CUDA(cuGraphDestroy, (void *), graph);
  CUDA(cuCtxDestroy_v2, (TilecCuContext), context);
}

// The last calls push out the replays of contexts that have ended.
static void testContexts(void) {
  for (int i = 0; i < 2; i++) {
    TilecCuContext context = enterNewContext();
    callRepeatedly((void *)1);
    CUDA(cuCtxDestroy_v2, (TilecCuContext), context);
  }
  Work work;
  prepare(&work, 1);
  for (int i = 1; i < 1000; i++)
    CHECK_OK(tile_horner(work.stream,
                         tilecViewStrided2(work.deviceRows.data, ROWS, 0, i),
                         tilecView1(work.y.data, 0)));
  call(&work, CALLS);
  finish(&work);
}

int main(void) {
  skipWithoutDevice();
  testThreads();
  TilecDeviceInfo device;
  CHECK_OK(tilecDeviceInfo(&device));
  if (device.kind == TILEC_DEVICE_GPU && findCuda()) {
    testCapture();
    testContexts();
    puts("capture and contexts passed too");
  }
  return 0;
}
