// Replays.c: when a graph's repeated call is one launch of a CUDA graph.
#include "Fixtures.h"

static const char description[] =
    "kernel k\n"
    "view x f32 read [N]\nview y f32 write [N]\n"
    "variant v\ngrid N\nscratch $s bytes 1000\n"
    "launch k:888\nblocks $grid0\nthreads 1\nearly\n"
    "arg i64 x.address\narg i64 y.address\narg i64 $s\n"
    "private k\n"
    "kernel g\n"
    "view x f32 read [L, N]\n"
    "graph\n"
    "for i in range(0, L, 1)\n"
    "temporary $t f32 N\n"
    "call k(x[N] strides [1] at i * x.stride0, $t[N] strides [1])\n"
    "call k(x[0] strides [1], $t[0] strides [1])\n"
    "end\nend\n";

enum { LAYERS = 9, ROW = 64, POOL = 1 << 20 };

static const TilecKernel *graph;

static bool isReplayed(int layers, int offset, TilecStream stream) {
  forgetLaunches();
  CHECK_OK(tilecLaunch(graph, stream,
                       ARGS(REF(tilecView2(MEMORY + offset, layers, ROW)))));
  bool isOne = strcmp(standIn.streamOrder, "agf") == 0 ||
               strcmp(standIn.streamOrder, "afagf") == 0;
  CHECK(standIn.launchCount == (isOne ? 0 : layers));
  return isOne;
}

static int callsUntilReplayed(int offset, TilecStream stream) {
  int calls = 1;
  while (!isReplayed(LAYERS, offset, stream))
    CHECK(++calls < 100);
  return calls;
}

// The calls that are empty leave no node, and no gap in the chain.
static void checkChain(uint64_t pool) {
  CHECK(standIn.nodeCount == LAYERS && !standIn.graphFlags);
  for (int i = 0; i < LAYERS; i++) {
    const RecordedNode *node = &standIn.nodes[i];
    CHECK(!node->waits && node->earlyWaits == 1u << i >> 1 && !node->priority);
    CHECK(node->launch.args[0] == (uintptr_t)MEMORY + sizeof(float) * i * ROW);
    CHECK(node->launch.args[1] == pool + 1024 && node->launch.args[2] == pool);
  }
}

static void testRepeated(void) {
  CHECK(callsUntilReplayed(0, NULL) == 4);
  checkChain(POOL);
  int allocations = allocationCount, handles = standIn.liveHandles;
  for (int i = 0; i < 100; i++)
    CHECK(isReplayed(LAYERS, 0, NULL));
  CHECK(allocationCount == allocations && standIn.liveHandles == handles);
  CHECK(standIn.scratchBytes == 1024 + sizeof(float) * ROW);

  CHECK(!isReplayed(LAYERS, 4, NULL) && !isReplayed(LAYERS + 1, 0, NULL));
  TilecStream stream;
  CHECK_OK(tilecStreamCreate(&stream));
  CHECK(callsUntilReplayed(0, stream) == 4);
  CHECK_OK(tilecStreamDestroy(stream));
  for (int i = 0; i < 10; i++)
    CHECK(!isReplayed(1, 0, NULL));
}

static void testCapturedAndRecorded(void) {
  standIn.isCapturing = true;
  for (int i = 0; i < 10; i++)
    CHECK(!isReplayed(LAYERS, 0, NULL));
  standIn.isCapturing = false;

  TilecRecording *recording;
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(
      tilecLaunch(graph, NULL, ARGS(REF(tilecView2(MEMORY, LAYERS, ROW)))));
  CHECK_OK(tilecRecordingEnd(NULL, &recording));
  CHECK(tilecRecordingTaskCount(recording) == (size_t)2 * LAYERS);
  tilecRecordingDestroy(recording);
  CHECK(isReplayed(LAYERS, 0, NULL));
}

static void testMemoryMoves(void) {
  standIn.lentAddress = (uint64_t)2 * POOL;
  CHECK(!isReplayed(LAYERS, 0, NULL));
  standIn.lentAddress = POOL;
  CHECK(isReplayed(LAYERS, 0, NULL));
  standIn.lentAddress = (uint64_t)2 * POOL;
  CHECK(callsUntilReplayed(0, NULL) == 6);
  checkChain(standIn.lentAddress);

  int made = 0;
  for (int i = 0; i < 1000; i++) {
    standIn.lentAddress += POOL;
    made += isReplayed(LAYERS, 0, NULL);
  }
  CHECK(made == 6);
}

static void testBounded(void) {
  int handles = standIn.liveHandles;
  for (int i = 1; i < 1000; i++)
    callsUntilReplayed(16 * i, NULL);
  CHECK(standIn.liveHandles - handles <= 128);

  // Calls that are being captured displace them too.
  handles = standIn.liveHandles;
  standIn.isCapturing = true;
  for (int i = 1000; i < 1100; i++)
    isReplayed(LAYERS, 16 * i, NULL);
  standIn.isCapturing = false;
  CHECK(standIn.liveHandles < handles);
}

// The calls are empty, since the stand-in keeps few launches.
static bool isKept(int layers) {
  for (int i = 0; i < 4; i++) {
    forgetLaunches();
    CHECK_OK(
        tilecLaunch(graph, NULL, ARGS(REF(tilecView2(MEMORY, layers, 0)))));
  }
  return strchr(standIn.streamOrder, 'g');
}

static void testLongLoop(void) { CHECK(isKept(4096) && !isKept(4097)); }

// The stand-in refuses a function of another context.
static void testOtherContext(void) {
  TilecCuContext context = createContext();
  callsUntilReplayed(0, NULL);
  setCurrentContext(context);
  CHECK(!isReplayed(LAYERS, 0, NULL));
  setCurrentContext(NULL);
  destroyContext(context);
}

// Whichever step of making it fails, the call is still made once.
static void testMakingFails(void) {
  for (int step = 1; step < 12; step++) {
    int offset = 16 * (2000 + step);
    for (int i = 0; i < 3; i++)
      CHECK(!isReplayed(LAYERS, offset, NULL));
    failAllocationAt = allocationCount + step;
    isReplayed(LAYERS, offset, NULL);
    failAllocationAt = 0;
    callsUntilReplayed(offset, NULL);
  }
}

void testReplays(void) {
  graph = kernelFrom(description);
  standIn.lentAddress = POOL;
  testRepeated();
  testCapturedAndRecorded();
  testMemoryMoves();
  testBounded();
  testLongLoop();
  testOtherContext();
  testMakingFails();
}
