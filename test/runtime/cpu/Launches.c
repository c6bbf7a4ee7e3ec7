// Launches.c: what CpuImage.h promises to an entry.
#include "Native.h"

#include <fenv.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

static void testEachBlockRunsOnce(void) {
  enum { MOST = 3000 };
  uint64_t seed = 1;
  for (int trial = 0; trial < 300; trial++) {
    int64_t out[MOST + 1] = {0};
    int64_t blocks = nextRandom(&seed) % (trial % 2 ? MOST : 9);
    CHECK_OK(tilecSetThreads(1 + trial % 5));
    CHECK_OK(
        runBlocks((Blocks){increment, blocks, .out = tilecView1(out, blocks),
                           .work = 1 << nextRandom(&seed) % 20}));
    for (int i = 0; i <= MOST; i++)
      CHECK(out[i] == (i < blocks));
  }
}

static int32_t countBlocks(CpuCall *call, int64_t first, int64_t end) {
  *(_Atomic int64_t *)pointerArg(call, ARG_DATA) += end - first;
  return 0;
}

static void testMoreBlocksThanCudaAllows(void) {
  _Atomic int64_t count = 0;
  CHECK_OK(runBlocks((Blocks){countBlocks, INT64_MAX, (void *)&count}));
  CHECK(count == INT64_MAX);
}

static int32_t takeTurns(CpuCall *call, int64_t first, int64_t end) {
  _Atomic int64_t *turn = pointerArg(call, ARG_DATA);
  for (; first < end; *turn = ++first)
    while (*turn != first)
      sched_yield();
  return 0;
}

static void testWaitingForEarlierBlocks(void) {
  _Atomic int64_t turn = 0;
  CHECK_OK(runBlocks((Blocks){takeTurns, 500, (void *)&turn}));
  CHECK(turn == 500);
}

// Marks its memory with the launch's `data`, which a resumed call must find.
static int32_t useBuffers(CpuCall *call, int64_t first, int64_t end) {
  enum { BYTES = 5 << 20 };
  uint64_t mark = call->args[ARG_DATA], *workspace = call->workspace;
  uint64_t *reserved = call->reserve(call, 3, BYTES);
  CHECK(call->reserve(call, 0, 0) != NULL);
  CHECK(((uintptr_t)workspace | (uintptr_t)reserved) % CPU_ALIGNMENT == 0);
  uint64_t *last = &reserved[BYTES / sizeof mark - 1];
  CHECK(!call->isResumed || (*workspace == mark && *last == mark));
  *workspace = *last = mark;
  int64_t *out = pointerArg(call, ARG_OUT);
  while (first < end)
    out[first++] = call->isResumed;
  return 0;
}

static void testBuffers(void) {
  enum { BLOCKS = 100 };
  for (uintptr_t launch = 1; launch < 20; launch++) {
    int64_t out[BLOCKS] = {0}, resumed = 0;
    CHECK_OK(
        runBlocks((Blocks){useBuffers, BLOCKS, (void *)launch,
                           tilecView1(out, BLOCKS), .workspace = 8 << launch}));
    for (int i = 0; i < BLOCKS; i++)
      resumed += out[i];
    CHECK(!out[0] && resumed);
  }
}

static int32_t dirtyScratch(CpuCall *call, int64_t first, int64_t end) {
  for (char *scratch = pointerArg(call, ARG_SCRATCH); first < end; first++)
    CHECK(!scratch[first]++);
  return 0;
}

static void testScratch(void) {
  static const int64_t sizes[] = {1000, 1000, 10, 300000, 1000};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
    CHECK_OK(runBlocks((Blocks){dirtyScratch, sizes[i], .scratch = sizes[i]}));
}

static int32_t failAtSeven(CpuCall *call, int64_t first, int64_t end) {
  if (first > 7 || end <= 7)
    return 0;
  call->fail(call, "k.tile:3:5: block %lld is 100%% wrong\n", &(uint64_t){7});
  return 1;
}

static int32_t failSilently(CpuCall *call, int64_t first, int64_t end) {
  (void)call;
  return first < end;
}

static void testFailures(void) {
  CHECK(runBlocks((Blocks){failAtSeven, 100}) == TILEC_ERROR_FAULT);
  CHECK_TEXT(tilecErrorMessage(), "k: k.tile:3:5: block 7 is 100% wrong");
  CHECK_FAILS(FAULT, "the kernel failed", runBlocks((Blocks){failSilently, 9}));
  CHECK_FAILS(DRIVER, "out of range",
              runBlocks((Blocks){failAtSeven, 1, .workspace = -1}));
  CHECK_FAILS(MEMORY, "a thread needs",
              runBlocks((Blocks){failAtSeven, 5, .workspace = INT64_MAX}));
  CHECK_OK(runBlocks((Blocks){failAtSeven, 7}));
}

static int32_t printRoot(CpuCall *call, int64_t first, int64_t end) {
  double (*cubeRoot)(double);
  memcpy((void *)&cubeRoot, (const void *)call->imports, sizeof cubeRoot);
  double root = cubeRoot(8.0 * (double)(end - first));
  uint64_t words[] = {0, (uint64_t)-3, (uint64_t)-3, 0xAB};
  memcpy(words, &root, sizeof root);
  call->print(call, "%f %lld %llu 0x%04llx %%\n", words);
  return 0;
}

static void keepText(void *kept, const char *text) {
  snprintf(kept, 80, "%s", text);
}

static void testPrintsAndImports(void) {
  char kept[80] = "";
  tilecSetPrinter(keepText, kept);
  CHECK_OK(runBlocks((Blocks){printRoot, 1}));
  tilecSetPrinter(NULL, NULL);
  int ends[2], original = dup(STDOUT_FILENO);
  CHECK(original >= 0 && !pipe(ends) && dup2(ends[1], STDOUT_FILENO) >= 0);
  CHECK_OK(runBlocks((Blocks){printRoot, 1}));
  char text[80] = "";
  CHECK(dup2(original, STDOUT_FILENO) >= 0);
  CHECK(read(ends[0], text, sizeof text - 1) > 0);
  CHECK_TEXT(text, "2.000000 -3 18446744073709551613 0x00ab %\n");
  CHECK_TEXT(kept, text);
}

static bool roundsUp(void) {
  volatile float one = 1, tiny = 1e-20f;
  return one + tiny > one;
}

static int32_t checkRounding(CpuCall *call, int64_t first, int64_t end) {
  (void)call, (void)first, (void)end;
  return roundsUp();
}

static void testCallersRounding(void) {
  CHECK(!fesetround(FE_UPWARD));
  CHECK_OK(runBlocks((Blocks){checkRounding, 100}));
  CHECK(roundsUp() && !fesetround(FE_TONEAREST));
}

void testLaunches(void) {
  testEachBlockRunsOnce();
  CHECK_OK(tilecSetThreads(3));
  testMoreBlocksThanCudaAllows();
  testWaitingForEarlierBlocks();
  testBuffers();
  testScratch();
  testFailures();
  testPrintsAndImports();
  testCallersRounding();
}
