// Recordings.c: recorded calls keep their order, and otherwise run side by
// side.
#include "Native.h"

#include <pthread.h>

enum { CELLS = 256 };

// Its result depends on the order of any two calls that share a cell.
static int32_t mix(CpuCall *call, int64_t first, int64_t end) {
  uint64_t *out = pointerArg(call, ARG_OUT);
  const uint64_t *in = pointerArg(call, ARG_IN);
  for (uint64_t *zeros = pointerArg(call, ARG_SCRATCH); first < end; first++)
    out[first] =
        3 * out[first] + in[first] + call->args[ARG_DATA] + zeros[first]++;
  return 0;
}

static void makeRandomCalls(uint64_t *cells, uint64_t seed) {
  for (uintptr_t i = 0; i < 300; i++) {
    int64_t count = nextRandom(&seed) % 12, half = CELLS / 2;
    uint64_t *a = cells + nextRandom(&seed) % (half - count);
    uint64_t *b = cells + half + nextRandom(&seed) % (half - count);
    if (i % 17 == 0)
      CHECK_OK(tilecFill(NULL, a, (uint8_t)i, count * sizeof *a));
    else
      CHECK_OK(runBlocks((Blocks){
          mix, count, (void *)i, tilecView1(i % 3 ? a : b, count),
          tilecView1(i % 3 ? b : a, count), .work = 1 << nextRandom(&seed) % 16,
          .scratch = count * (int64_t)sizeof *a}));
  }
}

static void *launchTwice(void *recording) {
  for (int i = 0; i < 2; i++)
    CHECK_OK(tilecRecordingLaunch(recording, NULL));
  return NULL;
}

// Two threads launch the recording at once, and its runs must not overlap.
static void testAgainstStream(void) {
  for (int seed = 0; seed < 12; seed++) {
    uint64_t expected[CELLS] = {0}, got[CELLS] = {0};
    CHECK_OK(tilecSetThreads(1));
    for (int run = 0; run < 4; run++)
      makeRandomCalls(expected, seed);
    CHECK_OK(tilecSetThreads(1 + seed % 4));
    TilecRecording *recording;
    CHECK_OK(tilecRecordingBegin(NULL));
    makeRandomCalls(got, seed);
    CHECK_OK(tilecRecordingEnd(NULL, &recording));
    pthread_t other;
    CHECK(!pthread_create(&other, NULL, launchTwice, recording));
    launchTwice(recording);
    CHECK(!pthread_join(other, NULL));
    CHECK(memcmp(got, expected, sizeof got) == 0);
    tilecRecordingDestroy(recording);
  }
}

static TilecStatus endAndRun(void) {
  TilecRecording *recording;
  CHECK_OK(tilecRecordingEnd(NULL, &recording));
  TilecStatus status = tilecRecordingLaunch(recording, NULL);
  tilecRecordingDestroy(recording);
  return status;
}

// One call, then three that wait for it, then one of three blocks.
static void testSideBySide(void) {
  int64_t cells[4] = {0};
  Meeting calls = {3}, blocks = {3};
  CHECK_OK(tilecSetThreads(3));
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(runBlocks((Blocks){increment, 1, .out = tilecView1(cells, 1)}));
  for (int i = 1; i <= 3; i++)
    CHECK_OK(runBlocks((Blocks){meet, 1, &calls, tilecView1(cells + i, 1),
                                tilecView1(cells, 1)}));
  CHECK_OK(runBlocks((Blocks){meet, 3, &blocks, tilecView1(cells, 4)}));
  CHECK_OK(endAndRun());
  CHECK(calls.arrived == 3 && blocks.arrived == 3);
}

static int32_t takeTicket(CpuCall *call, int64_t first, int64_t end) {
  (void)first, (void)end;
  int64_t *out = pointerArg(call, ARG_OUT), *next = pointerArg(call, ARG_DATA);
  *out = ++*next;
  return 0;
}

static void runAlone(void *pool, int count, void (*task)(void *, int),
                     void *data) {
  (void)pool;
  while (count--)
    task(data, count);
}

// In program order, the chain at the end would leave the other threads idle.
static void testChainStartsEarly(void) {
  enum { LOOSE = 12, CHAIN = 6 };
  int64_t tickets[LOOSE + CHAIN], next = 0;
  CHECK_OK(tilecSetThreadPool(4, runAlone, NULL));
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < LOOSE + CHAIN; i++)
    CHECK_OK(
        runBlocks((Blocks){takeTicket, 1, &next, tilecView1(tickets + i, 1),
                           tilecView1(tickets + i - (i > 0), i > LOOSE)}));
  CHECK_OK(endAndRun());
  CHECK(tickets[LOOSE] == 1 && next == LOOSE + CHAIN);
  for (int i = 1; i < LOOSE / 2; i++)
    CHECK(tickets[i - 1] < tickets[i]);
}

static int32_t failAtOnce(CpuCall *call, int64_t first, int64_t end) {
  (void)first, (void)end;
  call->fail(call, "it failed", NULL);
  return 1;
}

static void testFailure(void) {
  int64_t cell = 0;
  CHECK_OK(tilecSetThreads(3));
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(runBlocks((Blocks){failAtOnce, 9, .out = tilecView1(&cell, 1)}));
  CHECK_OK(runBlocks((Blocks){increment, 1, .out = tilecView1(&cell, 1)}));
  CHECK_FAILS(FAULT, "jump: it failed", endAndRun());
  CHECK(cell == 0);
  CHECK_OK(tilecRecordingBegin(NULL));
  CHECK_OK(endAndRun());
}

void testRecordings(void) {
  testAgainstStream();
  testSideBySide();
  testChainStartsEarly();
  testFailure();
}
