// Fixtures.c: hand-written modules, and the program that runs one group.
#include "Fixtures.h"

const char gemmDescription[] =
    "kernel gemm\n"
    "  view a bf16 read [M, K]\n"
    "  view b bf16 read [K, N]\n"
    "  view c f32 write [M, N]\n"
    "  scalar alpha f32 = 0.5\n"
    "  assert K <= 1 << 20\n"
    "  variant split\n"
    "    grid cdiv(M, 128), cdiv(N, 256), 1\n"
    "    guard a.address % 16 == 0 and a.stride0 % 8 == 0\n"
    "    guard K > 0\n"
    "    let $tiles = $grid0 * $grid1\n"
    "    scratch $partial bytes $tiles * 100\n"
    "    scratch $flags bytes $tiles * 4 zeroed\n"
    "    launch main:mm884\n"
    "      blocks min(2 * $tiles, $sms), 1, 1\n"
    "      threads 384\n"
    "      shared 200704\n"
    "      cluster 2\n"
    "      arg tensormap 2 address a.address sizes [K, M]"
    " strides [a.stride0 * 2] box [64, 128] swizzle 128\n"
    "      arg tensormap 4 address c.address sizes [N]"
    " strides [] box [8] swizzle 32\n"
    "      arg i64 $partial\n"
    "      arg i64 $flags\n"
    "      arg i32 M\n"
    "    launch finish:84\n"
    "      blocks $grid0, $grid1, 1\n"
    "      threads 128\n"
    "      early\n"
    "      arg i64 $partial\n"
    "      arg scalar alpha\n"
    "  variant general\n"
    "    grid cdiv(M, 64), cdiv(N, 64), 1\n"
    "    launch general:888\n"
    "      blocks $grid0 * $grid1, 1, 1\n"
    "      threads 128\n"
    "      shared 16384\n"
    "      arg i64 a.address\n"
    "      arg i64 a.stride0\n"
    "      arg i64 b.size1\n";

TilecStatus launchGemm(const TilecKernel *kernel, TilecStream stream, int64_t m,
                       int64_t n, int64_t k) {
  TilecView a = tilecView2(MEMORY, m, k), b = tilecView2(MEMORY + 256, k, n);
  TilecView c = tilecView2(ELSEWHERE, m, n);
  return tilecLaunch(kernel, stream, ARGS(&a, &b, &c, NULL));
}

ModuleImage fakeImage(Arena *arena, const char *target, bool isPtx,
                      const char *kernels) {
  char *code = arenaFormat(arena, "%s %s", target, isPtx ? "ptx" : "cubin");
  return (ModuleImage){
      target, isPtx, code, strlen(code),
      arenaFormat(arena, "tilec-launch 2\ntarget %s\n%s", target, kernels)};
}

TilecModule *loadImages(const ModuleImage *images, intptr_t count) {
  Text file = {0}, error = {0};
  TilecModule *module;
  CHECK(emitModule(images, count, &file, &error));
  CHECK_OK(tilecModuleLoad(file.data, file.length, &module));
  textFree(&file);
  return module;
}

static TilecModule *latestModule;

const TilecKernel *kernelFrom(const char *kernels) {
  Arena arena = {0};
  ModuleImage image = fakeImage(&arena, "sm_80", true, kernels);
  tilecModuleUnload(latestModule);
  latestModule = loadImages(&image, 1);
  arenaFree(&arena);
  forgetLaunches();
  return tilecModuleKernel(latestModule, 0);
}

_Atomic int allocationCount;
int failAllocationAt;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap names these.
#define WRAP(function, params, args)                                           \
  void *__real_##function params;                                              \
  void *__wrap_##function params;                                              \
  void *__wrap_##function params {                                             \
    return ++allocationCount == failAllocationAt ? NULL                        \
                                                 : __real_##function args;     \
  }
WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *memory, size_t bytes), (memory, bytes))
// NOLINTEND(bugprone-reserved-identifier)

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } groups[] = {{"arguments", testArguments},
                {"contexts", testContexts},
                {"descriptions", testDescriptions},
                {"expressions", testExpressions},
                {"failures", testFailures},
                {"overlaps", testOverlaps},
                {"recordings", testRecordings},
                {"dependencies", testDependencies},
                {"repeats", testRepeats},
                {"replays", testReplays},
                {"launches", testLaunches},
                {"modules", testModules},
                {"values", testValues},
                {"cards", testCards}};
  unsetenv("TILEC_TARGET");
  for (intptr_t i = 0; argc == 2 && i < COUNT_OF(groups); i++)
    if (strcmp(argv[1], groups[i].name) == 0) {
      installStandIn();
      groups[i].run();
      tilecModuleUnload(latestModule);
      CHECK(standIn.liveHandles == 0);
      return 0;
    }
  fprintf(stderr, "usage: %s GROUP\n", argv[0]);
  return 2;
}
