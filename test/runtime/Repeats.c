// Repeats.c: a repeated call is remembered, and no other is mistaken for it.
#include "Fixtures.h"

#include <pthread.h>

static const char description[] =
    "kernel k\n"
    "view x f16 read [M, N]\n"
    "pointer p u8 write\n"
    "scalar small i8 = 3\n"
    "scalar wide u64\n"
    "variant v\ngrid M\nlaunch k:m8818\nblocks $grid0\nthreads 1\n"
    "arg tensormap 2 address x.address sizes [N, M] strides [x.stride0 * 2]"
    " box [8, 8] swizzle 0\n"
    "arg i64 x.stride0\narg i64 p.address\narg scalar small\narg scalar wide\n";

typedef struct {
  TilecView x;
  char *p;
  int8_t small;
  uint64_t wide;
} Arguments;

static const TilecKernel *kernel;

static TilecStatus call(Arguments a, TilecStream stream) {
  return tilecLaunch(kernel, stream,
                     ARGS(&a.x, &a.p, a.small == 3 ? NULL : &a.small, &a.wide));
}

// Each bit of `number` changes one field.
static Arguments numbered(uint64_t number) {
  uint64_t bit[7];
  for (int i = 0; i < 7; i++)
    bit[i] = number >> i & 1;
  return (Arguments){tilecViewStrided2(MEMORY + 16 * bit[0], 8 + bit[1],
                                       8 + bit[2], 16 << bit[3]),
                     MEMORY + bit[4], 3 + bit[5], bit[6] << 63 | number >> 7};
}

static void callAndCheck(Arguments a, TilecStream stream) {
  forgetLaunches();
  CHECK_OK(call(a, stream));
  const RecordedLaunch *got = standIn.launches;
  CHECK(standIn.launchCount == 1 && got->config.hStream == stream);
  CHECK(got->config.gridDimX == a.x.sizes[0]);
  CHECK(got->maps->address == (uintptr_t)a.x.data &&
        got->maps->sizes[0] == (uint64_t)a.x.sizes[1]);
  CHECK(got->args[1] == (uint64_t)a.x.strides[0] &&
        got->args[2] == (uintptr_t)a.p && got->args[3] == (uint64_t)a.small &&
        got->args[4] == a.wide);
}

static void testRotation(void) {
  TilecStream stream;
  CHECK_OK(tilecStreamCreate(&stream));
  for (int i = 0; i < 64; i++) {
    if (i == 32)
      standIn.encodings = 0;
    callAndCheck(numbered(i % 16), i % 3 ? stream : NULL);
  }
  CHECK(standIn.encodings == 0);
  CHECK_OK(tilecStreamDestroy(stream));
}

// Far more calls than a kernel remembers, a million times in all.
static void testMany(void) {
  uint64_t random = 1;
  int allocations = allocationCount, handles = standIn.liveHandles;
  for (int i = 0; i < 1000000; i++)
    callAndCheck(numbered(nextRandom(&random) % 512), NULL);
  CHECK(allocationCount == allocations && standIn.liveHandles == handles);
}

static void testStillChecked(void) {
  Arguments good = numbered(0), bad;
  callAndCheck(good, NULL);
  bad = good, bad.x.type = TILEC_BF16;
  CHECK_FAILS(ARGUMENT, "holds bf16", call(bad, NULL));
  bad = good, bad.x.rank = 3;
  CHECK_FAILS(ARGUMENT, "has rank 3", call(bad, NULL));
  bad = good, bad.x.strides[1] = 2;
  CHECK_FAILS(ARGUMENT, "last stride", call(bad, NULL));
  CHECK_FAILS(ARGUMENT, "'wide' is missing",
              tilecLaunch(kernel, NULL, ARGS(&good.x, &good.p, NULL, NULL)));
  bad = good, bad.x.data = MEMORY + 2;
  for (int i = 0; i < 2; i++)
    CHECK_FAILS(DRIVER, "cannot encode", call(bad, NULL));
}

// The stand-in refuses a function of another context.
static void testContextsDiffer(void) {
  for (int i = 0; i < 6; i++) {
    TilecCuContext context = i % 3 ? createContext() : NULL;
    setCurrentContext(context);
    callAndCheck(numbered(0), NULL);
    callAndCheck(numbered(0), NULL);
    if (context)
      destroyContext(context);
  }
  setCurrentContext(NULL);
}

static _Thread_local uint64_t expectedWide;

static int checkWide(const TilecCuLaunchConfig *config,
                     TilecCuFunction function, void **params, void **extra) {
  (void)config, (void)function, (void)extra;
  sched_yield();
  CHECK(*(uint64_t *)params[4] == expectedWide);
  return 0;
}

static void *callAtRandom(void *seed) {
  uint64_t random = (uintptr_t)seed;
  for (int i = 0; i < 5000; i++) {
    Arguments a = numbered(nextRandom(&random) % 200 << 7);
    expectedWide = a.wide;
    CHECK_OK(call(a, NULL));
  }
  return NULL;
}

static void testThreads(void) {
  static TilecDriver checking;
  const TilecDriver *driver;
  pthread_t threads[8];
  CHECK_OK(tilecGetDriver(&driver));
  checking = *driver;
  checking.launchKernelEx = checkWide;
  CHECK_OK(tilecSetDriver(&checking, sizeof checking));
  for (intptr_t i = 0; i < COUNT_OF(threads); i++)
    CHECK(!pthread_create(&threads[i], NULL, callAtRandom, (void *)i));
  for (int i = 0; i < COUNT_OF(threads); i++)
    CHECK(!pthread_join(threads[i], NULL));
}

void testRepeats(void) {
  kernel = kernelFrom(description);
  testRotation();
  testMany();
  testStillChecked();
  testContextsDiffer();
  testThreads();
}
