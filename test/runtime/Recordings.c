// Recordings.c: what is recorded, and the nodes that the driver is given for
// it.
#include "Fixtures.h"

#include <pthread.h>

static const TilecDriver *standInDriver;
static int roots;

static TilecRecording *finish(TilecStream stream) {
  TilecRecording *recording;
  CHECK_OK(tilecRecordingEnd(stream, &recording));
  return recording;
}

// The tasks that one waits for, as bits.
static uint32_t waitsOf(const TilecRecording *recording, size_t index) {
  const TilecTask *task = tilecRecordingTask(recording, index);
  uint32_t bits = 0;
  for (size_t i = 0; i < task->dependencyCount; i++)
    bits |= 1u << task->dependencies[i];
  return bits;
}

static void multiply(const TilecKernel *gemm, int output, int64_t m,
                     int64_t k) {
  TilecView a = tilecView2(MEMORY, m, k), b = tilecView2(MEMORY, k, 256);
  TilecView c = tilecView2(MEMORY + ((int64_t)output << 32), m, 256);
  CHECK_OK(tilecLaunch(gemm, NULL, ARGS(&a, &b, &c, NULL)));
}

static void testNodes(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(tilecFill(NULL, MEMORY, 7, 100));
  multiply(gemm, 1, 300, 72); // Scratch, a cluster and an early second launch.
  multiply(gemm, 2, 0, 72);   // No programs.
  CHECK_FAILS(ARGUMENT, "negative size", launchGemm(gemm, NULL, -1, 1, 1));
  CHECK_FAILS(ARGUMENT, "70000 blocks",
              launchGemm(gemm, NULL, 1, 256 * 70000, 72));
  multiply(gemm, 2, 128, 72);
  multiply(gemm, 1, 64, 71);
  TilecRecording *recording = finish(NULL);
  CHECK_TEXT(standIn.streamOrder, "");

  CHECK(tilecRecordingTaskCount(recording) == 5 &&
        !tilecRecordingTask(recording, 5));
  const uint32_t waits[] = {0, 1, 0, 1, 2};
  const size_t slacks[] = {0, 0, 2, 1, 0};
  for (int i = 0; i < 5; i++) {
    const TilecTask *task = tilecRecordingTask(recording, i);
    CHECK(waitsOf(recording, i) == waits[i] && task->slack == slacks[i]);
    CHECK(task->kind == (i ? TILEC_TASK_LAUNCH : TILEC_TASK_FILL));
    CHECK(task->kernel == (i ? gemm : NULL));
  }
  CHECK_TEXT(tilecRecordingTask(recording, 3)->variant, "split");
  CHECK_TEXT(tilecRecordingTask(recording, 4)->variant, "general");

  const RecordedNode expected[] = {{'z'},
                                   {'z', 1 << 0},
                                   {'l', 1 << 1, 0, -5},
                                   {'l', 0, 1 << 2, -5},
                                   {'z', 1 << 0},
                                   {'l', 1 << 4, 0, -4},
                                   {'l', 0, 1 << 5, -4},
                                   {'l', 1 << 3, 0, -5}};
  const RecordedNode *nodes = standIn.nodes;
  CHECK(standIn.nodeCount == COUNT_OF(expected));
  for (int i = 0; i < standIn.nodeCount; i++)
    CHECK(nodes[i].kind == expected[i].kind &&
          nodes[i].waits == expected[i].waits &&
          nodes[i].earlyWaits == expected[i].earlyWaits &&
          nodes[i].priority == expected[i].priority);
  CHECK(standIn.graphFlags ==
        TILEC_CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  CHECK(nodes[0].fill.dst == (uintptr_t)MEMORY && nodes[0].fill.value == 7 &&
        nodes[0].fill.width == 100);

  const RecordedLaunch *first = &nodes[2].launch, *second = &nodes[5].launch;
  CHECK(first->cluster == 2 && first->config.gridDimX == 6);
  CHECK(first->config.sharedMemBytes == 200704 && first->args[4] == 300);
  CHECK(first->maps[0].sizes[1] == 300 && second->maps[0].sizes[1] == 128);
  CHECK(nodes[1].fill.dst == first->args[3] && nodes[1].fill.width == 12);
  CHECK(nodes[3].launch.args[0] == first->args[2]);
  CHECK(second->args[2] == first->args[2] + 768); // Scratch of its own.
  CHECK(standIn.allocatedBytes == 768 + 512);

  CHECK_OK(tilecRecordingLaunch(recording, NULL));
  multiply(gemm, 1, 64, 71);
  CHECK_TEXT(standIn.streamOrder, "gl");
  tilecRecordingDestroy(recording);
}

#define RUNS "launch k:\nblocks 1\nthreads 1\n"

// Calls that share nothing else wait for scratch memory once the ring is full.
static void testScratchRing(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\nscalar n i64\nvariant v\ngrid 1\nscratch $s bytes n\n" RUNS);
  int64_t bytes = 100 << 20;
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < 5; i++)
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&bytes)));
  TilecRecording *recording = finish(NULL);
  CHECK(standIn.allocatedBytes == 200 << 20);
  for (int i = 0; i < 5; i++)
    CHECK(waitsOf(recording, i) == (1u << i) >> 2);
  tilecRecordingDestroy(recording);

  bytes = INT64_MAX / 2;
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_FAILS(MEMORY, "no device has", tilecLaunch(kernel, NULL, ARGS(&bytes)));
  bytes = (int64_t)1 << 40;
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&bytes)));
  CHECK_FAILS(MEMORY, "scratch", tilecRecordingEnd(NULL, &recording));
  CHECK(!recording);
}

static void checkWaits(const char *description, const uint32_t *expected) {
  const TilecKernel *kernel = kernelFrom(description);
  void *pointer = MEMORY + 4096;
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(tilecFill(NULL, MEMORY, 0, 8));
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&pointer)));
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&pointer)));
  CHECK_OK(tilecFill(NULL, MEMORY + 8, 0, 8));
  TilecRecording *recording = finish(NULL);
  for (int i = 0; i < 4; i++)
    CHECK(waitsOf(recording, i) == expected[i]);
  tilecRecordingDestroy(recording);
}

// A pointer may reach anything, whether it is passed or the kernel makes it.
static void testPointers(const char *access, const uint32_t *expected) {
  char description[256];
  for (int isMade = 0; isMade < 2; isMade++) {
    snprintf(description, sizeof description,
             "kernel k\npointer p u8 %s\nvariant v\ngrid 1\nanywhere %s\n" RUNS,
             isMade ? "none" : access, isMade ? access : "none");
    checkWaits(description, expected);
  }
}

// A call whose launches have no blocks still passes on the order.
static void testNoBlocks(void) {
  const TilecKernel *kernel =
      kernelFrom("kernel k\nview x u8 readwrite [N]\nvariant v\ngrid 1\n"
                 "launch k:\nblocks N - 1\nthreads 1\nearly\n");
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < 3; i++)
    CHECK_OK(
        tilecLaunch(kernel, NULL, ARGS(REF(tilecView1(MEMORY, 2 - i % 2)))));
  tilecRecordingDestroy(finish(NULL));
  const RecordedNode *nodes = standIn.nodes;
  CHECK(standIn.nodeCount == 3 && nodes[1].kind == 'e' && nodes[1].waits == 1);
  CHECK(nodes[2].waits == 2 && !nodes[2].priority && !standIn.graphFlags);
}

static int addAndCountRoots(TilecCuNode *node, TilecCuGraph graph,
                            const TilecCuNode *waits, size_t count,
                            const TilecCuMemsetNode *fill,
                            TilecCuContext context) {
  roots += !count;
  // The chain's fills are the short ones. Nothing else may hold it up.
  static TilecCuNode chain;
  CHECK(count <= 1 && (!count || (*waits == chain) == (fill->width == 1)));
  int result = standInDriver->graphAddMemsetNode(node, graph, waits, count,
                                                 fill, context);
  chain = fill->width == 1 ? *node : chain;
  return result;
}

// The driver is given a graph of bounded width.
static void testWidth(void) {
  static TilecDriver counting;
  counting = *standInDriver;
  counting.graphAddMemsetNode = addAndCountRoots;
  CHECK_OK(tilecSetDriver(&counting, sizeof counting));
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < 5000; i++)
    CHECK_OK(tilecFill(NULL, MEMORY + (i % 10 ? 2 * i : 0), 0, i % 10 ? 2 : 1));
  TilecRecording *recording = finish(NULL);
  CHECK(roots == 1024 && !tilecRecordingTask(recording, 4999)->dependencyCount);
  tilecRecordingDestroy(recording);
}

static void *launchElsewhere(void *gemm) {
  CHECK_OK(launchGemm(gemm, NULL, 64, 64, 63));
  CHECK_FAILS(ARGUMENT, "not recording", tilecRecordingEnd(NULL, NULL));
  return NULL;
}

// A recording belongs to one thread, one stream and one context.
static void testScope(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  TilecStream stream;
  pthread_t thread;
  CHECK_OK(tilecStreamCreate(&stream));
  CHECK_OK(launchGemm(gemm, NULL, 64, 64, 63));
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(launchGemm(gemm, NULL, 64, 64, 63));
  CHECK_OK(launchGemm(gemm, stream, 64, 64, 63));
  CHECK(!pthread_create(&thread, NULL, launchElsewhere, (void *)gemm));
  CHECK(!pthread_join(thread, NULL));
  CHECK_OK(tilecRecordingBegin(stream));
  CHECK_OK(launchGemm(gemm, stream, 64, 64, 63));
  CHECK_OK(launchGemm(gemm, stream, 64, 64, 63));
  CHECK_TEXT(standIn.streamOrder, "lll");

  TilecCuContext other = createContext();
  setCurrentContext(other);
  CHECK_FAILS(ARGUMENT, "another context", launchGemm(gemm, NULL, 64, 64, 63));
  standIn.isCapturing = true; // On some other stream.
  TilecRecording *first = finish(NULL), *second = finish(stream);
  standIn.isCapturing = false;
  CHECK(tilecRecordingTaskCount(first) == 1 &&
        tilecRecordingTaskCount(second) == 2);
  CHECK_FAILS(ARGUMENT, "another context", tilecRecordingLaunch(first, NULL));
  tilecRecordingDestroy(first);
  CHECK(currentContext() == other);
  setCurrentContext(NULL);
  destroyContext(other);
  tilecRecordingDestroy(second);
  CHECK_OK(tilecStreamDestroy(stream));
}

static void testMisuse(void) {
  TilecStream stream;
  TilecTimer *timer, *second;
  char byte;
  CHECK_OK(tilecStreamCreate(&stream));
  CHECK_OK(tilecRecordingBegin(stream));
  TilecRecording *empty = finish(stream), *recording = empty;
  CHECK(!tilecRecordingTaskCount(empty));
  CHECK_OK(tilecRecordingLaunch(empty, stream));
  CHECK_FAILS(ARGUMENT, "not recording", tilecRecordingEnd(stream, &recording));
  CHECK_FAILS(ARGUMENT, "'recording' is null",
              tilecRecordingLaunch(recording, stream));
  CHECK(!tilecRecordingTask(recording, 0));

  CHECK_OK(tilecTimerStart(stream, &timer));
  CHECK_OK(tilecRecordingBegin(stream));
#define CHECK_REFUSED(function, ...)                                           \
  CHECK_FAILS(ARGUMENT, #function ": the stream is being recorded",            \
              function(__VA_ARGS__))
  CHECK_REFUSED(tilecRecordingBegin, stream);
  CHECK_REFUSED(tilecRecordingLaunch, empty, stream);
  CHECK_REFUSED(tilecSynchronize, stream);
  CHECK_REFUSED(tilecStreamDestroy, stream);
  CHECK_REFUSED(tilecCopyToHost, stream, &byte, MEMORY, 1);
  CHECK_REFUSED(tilecCopyToDevice, stream, MEMORY, &byte, 1);
  CHECK_REFUSED(tilecTimerStart, stream, &second);
  CHECK_REFUSED(tilecTimerStop, timer, NULL);
  CHECK_FAILS(ARGUMENT, "last address", tilecFill(stream, MEMORY, 0, SIZE_MAX));
  CHECK_OK(tilecRecordingEnd(stream, NULL));
  tilecRecordingDestroy(empty);
  CHECK_OK(tilecStreamDestroy(stream));
}

// Only its variant shows that the second call has too many blocks.
static void testLateRefusal(void) {
  Arena arena = {0};
  ModuleImage image = fakeImage(
      &arena, "sm_80", true,
      "kernel k\nscalar n i64\nvariant v\ngrid n\n"
      "launch k:\nblocks 1, $grid0, 1\nthreads 1\n"
      "kernel both\nscalar n i64\ngraph\ncall k(1)\ncall k(n)\nend\n");
  TilecModule *module = loadImages(&image, 1);
  const TilecKernel *both = tilecModuleKernel(module, 1);
  const int64_t few = 2, many = 70000;
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(tilecFill(NULL, MEMORY, 0, 8));
  CHECK_FAILS(ARGUMENT, "70000 blocks", tilecLaunch(both, NULL, ARGS(&many)));
  CHECK_OK(tilecLaunch(both, NULL, ARGS(&few)));
  TilecRecording *recording = finish(NULL);
  CHECK(tilecRecordingTaskCount(recording) == 3);
  tilecRecordingDestroy(recording);

  // The first call is queued, so the status cannot say that nothing was.
  CHECK_FAILS(UNSUPPORTED, "70000 blocks",
              tilecLaunch(both, NULL, ARGS(&many)));
  tilecModuleUnload(module);
  arenaFree(&arena);
}

// A driver from before CUDA 12.3 has only ordinary edges.
static void testOldDriver(void) {
  static TilecDriver old;
  old = *standInDriver;
  old.graphAddDependencies = NULL;
  CHECK_OK(tilecSetDriver(&old, sizeof old));
  CHECK_OK(tilecRecordingBegin(NULL));
  multiply(kernelFrom(gemmDescription), 1, 300, 72);
  tilecRecordingDestroy(finish(NULL));
  CHECK(standIn.nodes[2].waits == 2 && !standIn.nodes[2].earlyWaits);
}

void testRecordings(void) {
  CHECK_OK(tilecGetDriver(&standInDriver));
  testNodes();
  testScratchRing();
  testPointers("write", (uint32_t[]){0, 1, 2, 4});
  testPointers("read", (uint32_t[]){0, 1, 1, 6});
  testPointers("none", (uint32_t[]){0, 0, 0, 0});
  testNoBlocks();
  testScope();
  testMisuse();
  testWidth();
  testLateRefusal();
  testOldDriver();
}
