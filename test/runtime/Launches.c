// Launches.c: which image and variant run, and what the driver is given.
#include "Fixtures.h"

static void testEveryLine(void) {
  const TilecKernel *gemm = kernelFrom(gemmDescription);
  CHECK_OK(launchGemm(gemm, NULL, 300, 1000, 72)); // 3 x 4 tiles.
  CHECK_TEXT(standIn.streamOrder, "azllf");
  const RecordedLaunch *first = standIn.launches, *second = first + 1;
  CHECK_TEXT(first->entry, "main:mm884");
  CHECK(first->config.gridDimX == 24 && first->config.gridDimY == 1);
  CHECK(first->config.blockDimX == 384 && first->config.blockDimY == 1);
  CHECK(first->config.sharedMemBytes == 200704 && first->cluster == 2);
  CHECK(first->args[4] == 300);

  const RecordedMap *a = &first->maps[0], *c = &first->maps[1];
  CHECK(a->address == (uintptr_t)MEMORY && a->rank == 2);
  CHECK(a->sizes[0] == 72 && a->sizes[1] == 300 && a->strides[0] == 144);
  CHECK(a->box[0] == 64 && a->box[1] == 128);
  CHECK(a->dataType == TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT16);
  CHECK(a->swizzle == TILEC_CU_TENSOR_MAP_SWIZZLE_128B);
  CHECK(a->promotion == TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  CHECK(c->rank == 1 && c->sizes[0] == 1000 && c->box[0] == 8);
  CHECK(c->swizzle == TILEC_CU_TENSOR_MAP_SWIZZLE_32B);

  CHECK(first->args[2] == standIn.scratch && standIn.scratchBytes == 1536);
  CHECK(first->args[3] == standIn.scratch + 1280);
  CHECK(standIn.zeroed == first->args[3] && standIn.zeroedBytes == 48);
  CHECK(standIn.pools == 1 && standIn.poolThreshold == UINT64_MAX);

  CHECK(second->config.gridDimX == 3 && second->config.gridDimY == 4);
  CHECK(second->cluster == 1 && second->args[0] == standIn.scratch);
  CHECK(second->args[1] == 0x3f000000); // The default, 0.5.

  forgetLaunches();
  CHECK_OK(launchGemm(gemm, NULL, 300, 1000, 71));
  CHECK_TEXT(standIn.streamOrder, "l");
  CHECK(first->config.gridDimX == 5 * 16);
  CHECK(first->args[1] == 71 && first->args[2] == 1000);

  forgetLaunches();
  CHECK_OK(launchGemm(gemm, NULL, 0, 1000, 72));
  CHECK_FAILS(ARGUMENT, "70000 blocks along y, but CUDA allows 65535",
              launchGemm(gemm, NULL, 1, 256 * 70000, 72));
  CHECK_TEXT(standIn.streamOrder, "");
}

#define RUNS "launch k:8\nblocks 1\nthreads 1\narg i64 $x\n"

static void picks(const TilecKernel *kernel, int64_t n, const char *expected,
                  uint64_t x) {
  const char *variant;
  forgetLaunches();
  CHECK_OK(tilecPickVariant(kernel, NULL, ARGS(&n), NULL, &variant));
  CHECK_TEXT(variant, expected);
  CHECK(standIn.launchCount == 0);
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&n)));
  CHECK(standIn.launchCount == 1 && standIn.launches[0].args[0] == x);
}

static void testVariants(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\nscalar n i64\n"
      "variant one\ngrid 1\nguard n == 1\nlet $x = 1\n" RUNS
      "variant narrow\ngrid 1\nguard n * n > 0\nlet $x = 2\ncost n\n" RUNS
      "variant plain\ngrid 1\nguard n != 0\nlet $x = 3\n" RUNS
      "variant wide\ngrid 1\nguard n > 0\nlet $x = 4\ncost 100\n" RUNS);
  picks(kernel, 1, "one", 1);
  picks(kernel, 99, "narrow", 2);
  picks(kernel, 100, "narrow", 2); // A tie goes to the first.
  picks(kernel, 101, "wide", 4);
  // More calls than there are precedents, each made twice.
  for (int64_t n = 4; n < 600; n++)
    picks(kernel, n / 2, n / 2 <= 100 ? "narrow" : "wide",
          n / 2 <= 100 ? 2 : 4);
  picks(kernel, 1LL << 32 | 1, "plain", 3); // The square overflows.
  CHECK_FAILS(UNSUPPORTED, "k: no sm_80 variant takes this call (n = 0)",
              tilecLaunch(kernel, NULL, ARGS(&(int64_t){0})));
}

static void testRememberedVariantIsStillGuarded(void) {
  const TilecKernel *kernel =
      kernelFrom("kernel k\npointer p u8 read\npointer q u8 write\n"
                 "variant apart\ngrid 1\nguard p.address != q.address\nlet $x "
                 "= 1\ncost 1\n" RUNS "variant any\ngrid 1\nlet $x = 2\n" RUNS);
  void *first = (void *)0x10000, *second = (void *)0x20000;
  for (int i = 0; i < 6; i++) {
    const char *variant;
    bool isInPlace = i % 3 == 2;
    CHECK_OK(tilecPickVariant(kernel, NULL,
                              ARGS(&first, isInPlace ? &first : &second), NULL,
                              &variant));
    CHECK(!strcmp(variant, isInPlace ? "any" : "apart"));
  }
}

// $x is kept from a call like this one only where no address could change it.
static void testRememberedValues(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\npointer p u8 read\nscalar n i64\nvariant only\ngrid 1\n"
      "let $start = p.address | n\nlet $near = $start % 256\n"
      "let $far = $start % 1024\nlet $x = $near * 10000 + $far\ncost 1\n" RUNS);
  for (int64_t i = 0; i < 96; i++) {
    int64_t n = i / 48, address = 0x10000 + 128 * i, start = address | n;
    forgetLaunches();
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&address, &n)));
    CHECK(standIn.launches[0].args[0] ==
          (uint64_t)(start % 256 * 10000 + start % 1024));
  }
}

static void testPromotion(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\nscalar n i64\nvariant only\ngrid 1\n"
      "launch k:m\nblocks 1\nthreads 1\n"
      "arg tensormap 2 address 4096 sizes [64] strides [] box [64] swizzle 128 "
      "promotion n\n");
  forgetLaunches();
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&(int64_t){128})));
  CHECK(standIn.launches[0].maps[0].promotion ==
        TILEC_CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  CHECK_FAILS(UNSUPPORTED, "is out of range",
              tilecLaunch(kernel, NULL, ARGS(&(int64_t){96})));
}

static void testGridsThatDiffer(void) {
  const TilecKernel *kernel = kernelFrom(
      "kernel k\nscalar n i64\n"
      "variant long\nguard n > 9\ngrid n - 9\nlet $x = 1\n" RUNS
      "variant tuned\ngrid 1\nguard n == 1\nlet $x = 2\ncost -1\n" RUNS
      "variant usual\ngrid n // 2\nlet $x = 3\ncost 5\n" RUNS);
  picks(kernel, 10, "long", 1);
  picks(kernel, 9, "usual", 3);
  picks(kernel, 1, "tuned", 2); // The loser's grid is empty.
  int64_t grid[3];
  CHECK_OK(tilecCheckCall(kernel, ARGS(&(int64_t){4}), NULL, grid));
  CHECK(grid[0] == 2);
}

static void testSharedMemory(void) {
  static const unsigned sizes[] = {49151, 49152, 49153, 232448, 232449};
  Text text = {0};
  textFormat(&text, "kernel k\nscalar n i64\n");
  // One entry serves them all, and its last use is its smallest.
  for (int i = 4; i >= 0; i--)
    textFormat(&text,
               "variant v%d\ngrid 1\nguard n == %d\n"
               "launch k:\nblocks 16\nthreads 1\ncluster 16\nshared %u\n",
               i, i, sizes[i]);
  const TilecKernel *kernel = kernelFrom(text.data);
  textFree(&text);
  for (int64_t i = 0; i < 4; i++) {
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&i)));
    CHECK(standIn.launches[i].config.sharedMemBytes == sizes[i]);
  }
  CHECK_FAILS(UNSUPPORTED, "'v4' needs 232449 bytes of shared memory",
              tilecLaunch(kernel, NULL, ARGS(&(int64_t){4})));

  standIn.sharedBytes = 101376;
  CHECK_OK(launchGemm(kernelFrom(gemmDescription), NULL, 128, 256, 64));
  CHECK_TEXT(standIn.launches[0].entry, "general:888");
  standIn.sharedBytes = 232448;
}

static void testBadDescriptions(void) {
#define START "kernel k\nscalar n i64\nvariant v\ngrid 1\n"
  const void *const *args = (const void *[]){&(int64_t){1LL << 32}};
  const TilecKernel *kernel =
      kernelFrom(START "launch k:4\nblocks 1\nthreads 1\narg i32 n\n");
  CHECK_FAILS(UNSUPPORTED, "'n' is out of range in variant 'v'",
              tilecLaunch(kernel, NULL, 1, args));
  kernel = kernelFrom(START "launch k:\nblocks 3\nthreads 1\ncluster 2\n");
  CHECK_FAILS(UNSUPPORTED, "'3' is out", tilecLaunch(kernel, NULL, 1, args));
  kernel = kernelFrom(START "launch k:\nblocks 34\nthreads 1\ncluster n\n");
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&(int64_t){2})));
  for (int64_t size = 0; size <= 17; size += 17)
    CHECK_FAILS(UNSUPPORTED, "'n' is out",
                tilecLaunch(kernel, NULL, ARGS(&size)));
  kernel = kernelFrom(START "launch absent\nblocks 1\nthreads 1\n");
  CHECK_FAILS(DRIVER, "k: absent: cannot find the entry",
              tilecLaunch(kernel, NULL, 1, args));
  kernel =
      kernelFrom(START "launch k:m\nblocks 1\nthreads 1\narg tensormap 1 "
                       "address 8 sizes [n] strides [] box [16] swizzle 0");
  CHECK_FAILS(DRIVER, "box [16] swizzle 0: cannot encode it",
              tilecLaunch(kernel, NULL, 1, args));
}

// The code that runs on a GPU, from those of four images that `mask` selects.
static const char *codeFor(int major, int minor, unsigned mask) {
  static const char kernels[] =
      "kernel k\nvariant v\ngrid 1\nlaunch k:\nblocks 1\nthreads 1\n";
  Arena arena = {0};
  ModuleImage images[4];
  int count = 0;
  for (int i = 0; i < 4; i++)
    if (mask >> i & 1)
      images[count++] =
          fakeImage(&arena, i % 2 ? "sm_90a" : "sm_80", i < 2, kernels);
  TilecModule *module = loadImages(images, count);
  arenaFree(&arena);
  standIn.major = major;
  standIn.minor = minor;
  forgetLaunches();
  TilecStatus status = tilecLaunch(tilecModuleKernel(module, 0), NULL, 0, NULL);
  tilecModuleUnload(module);
  CHECK(status == TILEC_OK || status == TILEC_ERROR_UNSUPPORTED);
  return status == TILEC_OK ? standIn.launches[0].code : tilecErrorMessage();
}

static void testImages(void) {
  enum { PTX_80 = 1, PTX_90A = 2, CUBIN_80 = 4, CUBIN_90A = 8, ALL = 15 };
  CHECK_TEXT(codeFor(9, 0, ALL), "sm_90a cubin");
  CHECK_TEXT(codeFor(8, 0, ALL), "sm_80 cubin");
  CHECK_TEXT(codeFor(8, 9, ALL), "sm_80 cubin");
  CHECK_TEXT(codeFor(10, 0, ALL), "sm_80 ptx");
  CHECK_TEXT(codeFor(9, 0, PTX_80 | PTX_90A), "sm_90a ptx");
  CHECK_TEXT(codeFor(9, 0, PTX_80 | CUBIN_80), "sm_80 ptx");
  CHECK_TEXT(codeFor(12, 0, PTX_90A | CUBIN_80),
             "k: the module has no code for stand-in 0 (compute capability "
             "12.0); it has sm_90a PTX, sm_80 cubin");
  CHECK(strstr(codeFor(7, 5, ALL), "no code") != NULL);
  setenv("TILEC_TARGET", "sm_80", 1);
  CHECK_TEXT(codeFor(9, 0, ALL), "sm_80 ptx");
  CHECK(strstr(codeFor(9, 0, CUBIN_90A), "TILEC_TARGET=sm_80") != NULL);
  unsetenv("TILEC_TARGET");
}

static void testHostMemory(void) {
  static float host[4];
  const TilecKernel *kernel =
      kernelFrom("kernel k\n view x f32 write [N]\n"
                 " variant only\n grid 1, 1, 1\n"
                 " launch k:\n blocks 1, 1, 1\n threads 32\n");
  standIn.unknownMemory = (uintptr_t)host;
  CHECK_FAILS(ARGUMENT, "k: argument 'x' is at",
              tilecLaunch(kernel, NULL, ARGS(REF(tilecView1(host, 4)))));
  CHECK_FAILS(ARGUMENT, "in host memory", tilecFill(NULL, host, 0, 4));
  CHECK_FAILS(ARGUMENT, "tilecCopyToHost: argument 'device'",
              tilecCopyToHost(NULL, MEMORY, host, 4));
  CHECK(standIn.launchCount == 0);
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(REF(tilecView1(host, 0)))));
  standIn.usesHostMemory = true;
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(REF(tilecView1(host, 4)))));

  // Neither the driver nor the host knows what a graph has yet to allocate.
  standIn.usesHostMemory = false;
  standIn.unknownMemory = (uintptr_t)ELSEWHERE;
  standIn.pointerQueries = 0;
  for (int size = 1; size < 4; size++)
    CHECK_OK(tilecLaunch(kernel, NULL, ARGS(REF(tilecView1(ELSEWHERE, size)))));
  CHECK(standIn.pointerQueries == 1);
}

void testLaunches(void) {
  testHostMemory();
  testEveryLine();
  testVariants();
  testRememberedVariantIsStillGuarded();
  testRememberedValues();
  testPromotion();
  testGridsThatDiffer();
  testSharedMemory();
  testBadDescriptions();
  testImages();
}
