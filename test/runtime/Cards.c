// Cards.c: what each card gets, and what a lesser machine gets instead.
#include "Fixtures.h"

// A default module, whose pipelined variants fill each target's shared memory.
static TilecModule *loadForTargets(const char *const *targets) {
  Arena arena = {0};
  VEC(ModuleImage) images = {0};
  for (; *targets; targets++) {
    long number = strtol(*targets + 3, NULL, 10);
    int shared = number == 80                    ? 160000
                 : number == 90 || number == 100 ? 230000
                                                 : 100000;
    const char *kernels = arenaFormat(
        &arena,
        "kernel k\nvariant fast\ngrid 1\nlaunch fast:\nblocks 1\nthreads 1\n"
        "shared %d\nvariant slow\ngrid 1\nlaunch slow:\nblocks 1\nthreads 1\n",
        shared);
    for (int isPtx = 0; isPtx < 2; isPtx++) {
      ModuleImage image = fakeImage(&arena, *targets, isPtx, kernels);
      image.release = !isPtx ? 130 : number < 100 ? 124 : 128;
      VEC_PUSH(&arena, images, image);
    }
  }
  TilecModule *module = loadImages(images.at, images.count);
  arenaFree(&arena);
  return module;
}

// The code and the entry that run; or else the message.
static const char *runOn(const char *card, const char *const *targets) {
  static char outcome[256];
  TilecModule *module = loadForTargets(targets);
  becomeCard(card);
  forgetLaunches();
  if (tilecLaunch(tilecModuleKernel(module, 0), NULL, 0, NULL) == TILEC_OK)
    snprintf(outcome, sizeof outcome, "%s %s", standIn.launches->code,
             standIn.launches->entry);
  else
    snprintf(outcome, sizeof outcome, "%s", tilecErrorMessage());
  tilecModuleUnload(module);
  return outcome;
}

static const char *const all[] = {"sm_90a", "sm_80",  "sm_86",
                                  "sm_100", "sm_120", NULL};
#define ONLY(...) ((const char *const[]){__VA_ARGS__, NULL})

static void testEachCard(void) {
  CHECK_TEXT(runOn("A100", all), "sm_80 cubin fast:");
  CHECK_TEXT(runOn("RTX 3090", all), "sm_86 cubin fast:");
  CHECK_TEXT(runOn("Orin", all), "sm_86 cubin fast:");
  CHECK_TEXT(runOn("RTX 4090", all), "sm_86 cubin fast:");
  CHECK_TEXT(runOn("H100", all), "sm_90a cubin fast:");
  CHECK_TEXT(runOn("B200", all), "sm_100 cubin fast:");
  CHECK_TEXT(runOn("B300", all), "sm_100 cubin fast:");
  CHECK_TEXT(runOn("Thor", all), "sm_100 ptx fast:");
  CHECK_TEXT(runOn("RTX 5090", all), "sm_120 cubin fast:");
  CHECK_TEXT(runOn("DGX Spark", all), "sm_120 cubin fast:");
  CHECK(strstr(runOn("T4", all), "no code for") != NULL);

  CHECK_TEXT(runOn("RTX 4090", ONLY("sm_80")), "sm_80 cubin slow:");
  CHECK_TEXT(runOn("RTX 5090", ONLY("sm_100", "sm_86")), "sm_86 ptx fast:");
  CHECK_TEXT(runOn("H100", ONLY("sm_120", "sm_80")), "sm_80 ptx fast:");
  CHECK_TEXT(runOn("H100", ONLY("sm_120")), "sm_120 ptx fast:");
  CHECK(strstr(runOn("RTX 4090", ONLY("sm_120")), "no code for") != NULL);
}

static void testOtherTargets(void) {
  setenv("TILEC_TARGET", "sm_120", 1);
  CHECK_TEXT(runOn("H100", all), "sm_120 ptx fast:");
  CHECK(strstr(runOn("H100", ONLY("sm_100")), "TILEC_TARGET=sm_120") != NULL);
  setenv("TILEC_TARGET", "sm_89", 1);
  CHECK_TEXT(runOn("H100", all), "sm_86 ptx fast:");
  CHECK_TEXT(runOn("H100", ONLY("sm_80")), "sm_80 ptx slow:");
  setenv("TILEC_TARGET", "native", 1);
  CHECK_TEXT(runOn("H100", all), "sm_90a cubin fast:");
  unsetenv("TILEC_TARGET");
}

static void testOldDrivers(void) {
  standIn.refused = "* cubin";
  CHECK_TEXT(runOn("H100", all), "sm_90a ptx fast:");
  CHECK_TEXT(runOn("RTX 4090", all), "sm_86 ptx fast:");
  standIn.refused = "sm_1*";
  CHECK_TEXT(runOn("RTX 5090", all), "sm_86 ptx fast:");
  standIn.refused = "*";
  standIn.driverVersion = 12020;
  CHECK(strstr(runOn("A100", all), "it needs a driver for CUDA 12.4 or later, "
                                   "and this one is for CUDA 12.2") != NULL);
  standIn.driverVersion = 13000;
  CHECK(!strstr(runOn("A100", all), "needs a driver"));
  standIn.refused = NULL;
}

// The entry that a call of `kernel(n)` starts with.
static const char *entryFor(const TilecKernel *kernel, int64_t n) {
  forgetLaunches();
  CHECK_OK(tilecLaunch(kernel, NULL, ARGS(&n)));
  return standIn.launches->entry;
}

static void testClusters(void) {
  static const char kernels[] =
      "kernel k\nscalar n i64\n"
      "variant spread\ngrid 1\ncost 1\nlaunch spread:\nblocks n\nthreads 1\n"
      "cluster n\n"
      "variant alone\ngrid 1\ncost 2\nlaunch alone:\nblocks 1\nthreads 1\n";
  const struct {
    const char *card;
    int most;
  } cases[] = {{"H100 slice", 4}, {"RTX 5090", 8}};
  for (intptr_t i = 0; i < COUNT_OF(cases); i++) {
    becomeCard(cases[i].card);
    const TilecKernel *kernel = kernelFrom(kernels);
    CHECK_TEXT(entryFor(kernel, cases[i].most), "spread:");
    CHECK_TEXT(entryFor(kernel, cases[i].most + 1), "alone:");
  }
  becomeCard("H100");
  CHECK_TEXT(entryFor(kernelFrom(kernels), 16), "spread:");
}

// Only the variant with scratch memory takes an odd n.
static const char withScratch[] =
    "kernel k\nscalar n i64\n"
    "variant staged\ngrid 1\ncost 1\nscratch $s bytes n\nlaunch staged:\n"
    "blocks 1\nthreads 1\n"
    "variant direct\ngrid 1\nguard n % 2 == 0\ncost 2\nlaunch direct:\n"
    "blocks 1\nthreads 1\n";

static void testScratch(void) {
  installStandIn();
  CHECK_OK(tilecReleaseScratch());
  const TilecKernel *kernel = kernelFrom(withScratch);
  CHECK_TEXT(entryFor(kernel, 4096), "staged:");
  standIn.freeBytes = 1024;
  CHECK_TEXT(entryFor(kernel, 4096), "direct:");
  CHECK_FAILS(MEMORY, "k: cannot allocate scratch memory",
              tilecLaunch(kernel, NULL, ARGS(&(int64_t){4097})));
  standIn.freeBytes = SIZE_MAX;
  CHECK_TEXT(entryFor(kernel, 4096), "staged:");
  CHECK_OK(tilecReleaseScratch());
  CHECK(standIn.trims == 1);
}

static void testNoPools(void) {
  int liveHandles = standIn.liveHandles;
  installStandIn();
  standIn.liveHandles = liveHandles;
  standIn.lacksPools = true;
  const TilecKernel *kernel = kernelFrom(withScratch);
  CHECK_TEXT(entryFor(kernel, 4096), "direct:");
  CHECK_TEXT(entryFor(kernel, 4097), "staged:");
  CHECK(standIn.allocatedBytes >= 4097 && !standIn.scratchBytes);
}

void testCards(void) {
  TilecDeviceInfo info;
  CHECK_OK(tilecDeviceInfo(&info));
  CHECK(info.driverVersion == 13000 && !standIn.retains);
  testEachCard();
  testOtherTargets();
  testOldDrivers();
  testScratch();
  testClusters();
  testNoPools();
}
