// Threads.c: the number of threads, a caller's pool, many callers, and fork.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): affinity.
#include "Native.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static int32_t tellThreads(CpuCall *call, int64_t first, int64_t end) {
  (void)first, (void)end;
  *(int64_t *)pointerArg(call, ARG_OUT) = (int64_t)call->args[ARG_THREADS];
  return 0;
}

// The call is the same each time, so a remembered one must not be used.
static int64_t threadsOfLaunch(void) {
  static int64_t count;
  CHECK_OK(runBlocks((Blocks){tellThreads, 1, .out = tilecView1(&count, 1)}));
  return count;
}

static void testCount(void) {
  cpu_set_t cores;
  CHECK(!sched_getaffinity(0, sizeof cores, &cores));
  int64_t usual = threadsOfLaunch();
  CHECK(usual >= 1 && usual <= CPU_COUNT(&cores));
  for (int count = 5; count; count--) {
    CHECK_OK(tilecSetThreads(count));
    CHECK(threadsOfLaunch() == count);
    CHECK_OK(runBlocks((Blocks){meet, count, &(Meeting){count}}));
  }
  CHECK_FAILS(ARGUMENT, "but is -1", tilecSetThreads(-1));
  CHECK_FAILS(ARGUMENT, "from 0 to 1024", tilecSetThreads(1025));
  CHECK_OK(tilecSetThreads(0));
  CHECK(threadsOfLaunch() == usual);
}

static _Thread_local bool isCallers;

static int32_t requireCallersThread(CpuCall *call, int64_t first, int64_t end) {
  (void)call, (void)first, (void)end;
  sched_yield();
  return !isCallers;
}

typedef struct {
  void (*task)(void *data, int index);
  void *data;
  int index;
  pthread_t thread;
} Errand;

static void *runErrand(void *data) {
  const Errand *errand = data;
  isCallers = true;
  errand->task(errand->data, errand->index);
  return NULL;
}

enum { POOL_THREADS = 3 };

static void runOnNewThreads(void *uses, int count, void (*task)(void *, int),
                            void *data) {
  Errand errands[POOL_THREADS];
  CHECK(count > 1 && count <= POOL_THREADS);
  ++*(int *)uses;
  for (int i = 0; i < count; i++) {
    errands[i] = (Errand){task, data, i};
    CHECK(!pthread_create(&errands[i].thread, NULL, runErrand, &errands[i]));
  }
  for (int i = 0; i < count; i++)
    CHECK(!pthread_join(errands[i].thread, NULL));
}

static void testCallersPool(void) {
  int uses = 0;
  CHECK_FAILS(ARGUMENT, "'run' is null", tilecSetThreadPool(2, NULL, NULL));
  CHECK_FAILS(ARGUMENT, "from 1",
              tilecSetThreadPool(0, runOnNewThreads, &uses));
  CHECK_OK(tilecSetThreadPool(POOL_THREADS, runOnNewThreads, &uses));
  CHECK_OK(runBlocks((Blocks){meet, POOL_THREADS, &(Meeting){POOL_THREADS}}));
  CHECK_OK(runBlocks((Blocks){requireCallersThread, 100}));
  isCallers = true;
  CHECK_OK(runBlocks((Blocks){requireCallersThread, 100, .work = 1}));
  CHECK(uses == 2); // The last was too small to share.
  CHECK_OK(tilecSetThreads(2));
  CHECK_OK(runBlocks((Blocks){meet, 2, &(Meeting){2}}));
  CHECK(uses == 2);
}

enum { BLOCKS = 40 };
static TilecRecording *shared;
static int64_t sharedCells[BLOCKS];

static void launchInEveryWay(void) {
  int64_t *cells;
  CHECK_OK(tilecAlloc(BLOCKS * sizeof *cells, (void **)&cells));
  CHECK_OK(tilecFill(NULL, cells, 0, BLOCKS * sizeof *cells));
  for (int64_t scratch = 0; scratch < 2; scratch++)
    CHECK_OK(
        runBlocks((Blocks){increment, BLOCKS, .out = tilecView1(cells, BLOCKS),
                           .scratch = scratch}));
  for (int i = 0; i < BLOCKS; i++)
    CHECK(cells[i] == 2);
  CHECK_OK(tilecFree(cells));
  CHECK_OK(tilecRecordingLaunch(shared, NULL));
}

static atomic_bool mustStop;
static atomic_int rounds;

static void *launchUntilStopped(void *unused) {
  while (!mustStop) {
    CHECK_OK(tilecSetThreads(2 + rounds++ / 16 % 3));
    launchInEveryWay();
  }
  return unused;
}

static void forkAndLaunch(void) {
  pid_t child = fork();
  if (!child) {
    alarm(100);
    CHECK_OK(tilecSetThreads(3));
    launchInEveryWay();
    CHECK_OK(runBlocks((Blocks){meet, 3, &(Meeting){3}}));
    _exit(0);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && !status);
}

static void testCallersAndForks(bool forks) {
  enum { CALLERS = 3, STEPS = 20, ROUNDS_A_STEP = 20 };
  CHECK_OK(tilecRecordingBegin(NULL));
  for (int i = 0; i < BLOCKS; i += 4)
    CHECK_OK(runBlocks(
        (Blocks){increment, 4, .out = tilecView1(sharedCells + i, 4)}));
  CHECK_OK(tilecRecordingEnd(NULL, &shared));
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    CHECK(!pthread_create(&callers[i], NULL, launchUntilStopped, NULL));
  for (int step = 1; step <= STEPS; step++) {
    while (rounds < step * ROUNDS_A_STEP)
      sched_yield();
    if (forks)
      forkAndLaunch();
  }
  mustStop = true;
  for (int i = 0; i < CALLERS; i++)
    CHECK(!pthread_join(callers[i], NULL));
  for (int i = 0; i < BLOCKS; i++)
    CHECK(sharedCells[i] == rounds);
  tilecRecordingDestroy(shared);
}

void testThreads(void) {
  testCount();
  testCallersPool();
  testCallersAndForks(false);
}

void testForks(void) { testCallersAndForks(true); }
