// Estimates.c: occupancy against NVIDIA's calculator, and roofs against its
// data sheets.
#include "tilec/Explain/Explain.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>

static bool agrees(const Target *target, int threads, int registers,
                   int shared) {
  int major = target->capability / 10;
  cudaOccDeviceProp card = {
      .computeMajor = major,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiprocessor = 2048,
      .regsPerBlock = 65536,
      .regsPerMultiprocessor = 65536,
      .warpSize = 32,
      .sharedMemPerBlock = 48 << 10,
      .sharedMemPerMultiprocessor = (major == 9 ? 228 : 164) << 10,
      .numSms = 1,
      .sharedMemPerBlockOptin = (major == 9 ? 227 : 163) << 10,
      .reservedSharedMemPerBlock = 1024};
  cudaOccFuncAttributes function = {.maxThreadsPerBlock = 1024,
                                    .numRegs = registers,
                                    .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
                                    .maxDynamicSharedSizeBytes = shared,
                                    .numBlockBarriers = 1};
  cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
  cudaOccResult result = {0};
  int ours = occupancyOf(target, threads, registers, shared).blocks;
  if (!cudaOccMaxActiveBlocksPerMultiprocessor(&result, &card, &function,
                                               &state, threads, shared) &&
      result.activeBlocksPerMultiprocessor == ours)
    return true;
  printf("%s, %d threads, %d registers, %d bytes: %d blocks, not %d\n",
         target->name, threads, registers, shared, ours,
         result.activeBlocksPerMultiprocessor);
  return false;
}

static int testOccupancy(void) {
  const Target *targets[] = {findTarget("sm_90a"), findTarget("sm_80")};
  for (intptr_t i = 0; i < COUNT_OF(targets); i++)
    for (int threads = 32; threads <= 1024; threads += 32)
      for (int registers = 10; registers <= 255; registers += 7)
        for (int shared = 0; shared <= targets[i]->limits.sharedBytes;
             shared += 1777)
          if (!agrees(targets[i], threads, registers, shared))
            return 1;
  return 0;
}
#else
static int testOccupancy(void) {
  puts("skipped: no cuda_occupancy.h");
  return 77;
}
#endif

// Cases for each limit that need no toolkit, so that CI has some.
static int testLimits(void) {
  static const struct {
    const char *target;
    int threads, registers, shared, blocks;
  } cases[] = {{"sm_90a", 32, 32, 0, 32},     {"sm_90a", 128, 24, 0, 16},
               {"sm_90a", 96, 72, 0, 9},      {"sm_90a", 256, 168, 49152, 1},
               {"sm_90a", 128, 64, 49152, 4}, {"sm_80", 128, 64, 49152, 3},
               {"sm_90a", 128, 32, 57344, 4}, {"sm_90a", 128, 32, 57345, 3}};
  int failures = 0;
  for (intptr_t i = 0; i < COUNT_OF(cases); i++) {
    int blocks = occupancyOf(findTarget(cases[i].target), cases[i].threads,
                             cases[i].registers, cases[i].shared)
                     .blocks;
    if (blocks != cases[i].blocks)
      printf("case %td: %d blocks, not %d\n", i, blocks, cases[i].blocks);
    failures += blocks != cases[i].blocks;
  }
  return failures != 0;
}

static bool hasPeak(int capability, WorkKind kind, double tera) {
  Roofline roofline = {targetForGpu(capability)->card};
  roofline.tally.operations[kind] = 1e12;
  double peak = 1 / arithmeticSeconds(&roofline);
  if (fabs(peak / tera - 1) < 0.01)
    return true;
  printf("sm_%d, kind %d: %g TFLOP/s, not %g\n", capability, kind, peak, tera);
  return false;
}

static bool reportsMeasuredTime(void) {
  Arena arena = {0};
  Roofline roofline = {findTarget("sm_90a")->card, .tally = {.bytes = 3.35e9},
                       .seconds = 4e-3};
  roofline.tally.operations[WorkMatmul16] = 1e11;
  Explanation explanation = {
      &arena, {"k.tile"}, findTarget("sm_90a"), .roofline = &roofline};
  Text text = {0};
  writeReport(&explanation, false, &text);
  writeSvg(&explanation, &text);
  bool ok = strstr(text.data, "25.0 TFLOP/s, 838 GB/s, 25% of the memory") &&
            strstr(text.data, ">measured 25.0 TFLOP/s<");
  if (!ok)
    puts(text.data);
  textFree(&text);
  arenaFree(&arena);
  return ok;
}

static int testRoofline(void) {
  return !(hasPeak(90, WorkMatmul16, 989) && hasPeak(90, WorkMatmul8, 1979) &&
           hasPeak(80, WorkMatmul16, 312) && hasPeak(80, WorkMatmul32, 156) &&
           hasPeak(80, WorkMatmul64, 19.5) && hasPeak(80, WorkPlain, 19.5) &&
           hasPeak(80, WorkPlain64, 9.7) && reportsMeasuredTime());
}

int main(int argc, char **argv) {
  const char *group = argc > 1 ? argv[1] : "";
  return !strcmp(group, "occupancy") ? testOccupancy()
         : !strcmp(group, "limits")  ? testLimits()
                                     : testRoofline();
}
