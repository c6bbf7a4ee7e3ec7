#include "CpuRoofs.h"

#include "Clock.h"
#include "Report.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

enum { Samples = 5, CopyBytes = 128 << 20, Trips = 1 << 20, Chains = 12 };

// In assembly, so that the result does not depend on how tilec was built.
#define FOR_CHAINS(instruction)                                                \
  ".irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n" instruction "\n.endr\n"
#if defined(__x86_64__)
#define MULTIPLY_ADD(vector, trips)                                            \
  __asm__ volatile(                                                            \
      "vzeroall\n1:\n" FOR_CHAINS("vfmadd231ps %%" vector "12, %%" vector      \
                                  "12, %%" vector "\\r") "dec %0\njnz 1b\n"    \
                                                         "vzeroupper"          \
      : "+r"(trips)                                                            \
      :                                                                        \
      : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",  \
        "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#endif

static void *multiplyAndAdd(void *vectorBytes) {
#if defined(__x86_64__)
  int64_t trips = Trips;
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
  if (*(const int *)vectorBytes == 64)
    MULTIPLY_ADD("zmm", trips);
  else
    MULTIPLY_ADD("ymm", trips);
#endif
  return vectorBytes;
}

// 0 where it cannot be measured.
static double measurePeak(Arena *arena, int vectorBytes, int threads) {
  pthread_t *others = ARENA_ARRAY(arena, pthread_t, threads);
  double best = 0;
  for (int sample = 0; vectorBytes >= 32 && sample < Samples; sample++) {
    double start = now();
    int count = 1;
    while (count < threads &&
           !pthread_create(&others[count], NULL, multiplyAndAdd, &vectorBytes))
      count++;
    multiplyAndAdd(&vectorBytes);
    for (int i = 1; i < count; i++)
      pthread_join(others[i], NULL);
    double lanes = (double)vectorBytes / sizeof(float);
    best = fmax(best, 2 * lanes * Chains * Trips * count / (now() - start));
  }
  return best;
}

static bool measureCopy(double *bytesPerSecond) {
  void *from = NULL, *to = NULL;
  bool ok = reportStatus(tilecAlloc(CopyBytes, &from)) &&
            reportStatus(tilecAlloc(CopyBytes, &to)) &&
            reportStatus(tilecFill(NULL, from, 1, CopyBytes));
  for (int sample = 0; ok && sample < Samples; sample++) {
    double start = now();
    ok = reportStatus(tilecCopyToDevice(NULL, to, from, CopyBytes));
    *bytesPerSecond = fmax(*bytesPerSecond, 2.0 * CopyBytes / (now() - start));
  }
  tilecFree(from);
  tilecFree(to);
  return ok;
}

bool measureCpu(Arena *arena, int vectorBytes, Roofline *roofline) {
  TilecDeviceInfo cpu;
  if (!reportStatus(tilecDeviceInfo(&cpu)))
    return false;
  int threads = cpu.multiprocessors;
  roofline->card = (Card){arenaFormat(arena, "%s, with %d thread%s", cpu.name,
                                      threads, threads == 1 ? "" : "s"),
                          .multiprocessors = threads,
                          .cacheBytes = (double)sysconf(_SC_LEVEL3_CACHE_SIZE)};
  roofline->cpuPeak = measurePeak(arena, vectorBytes, threads);
  return measureCopy(&roofline->card.bytesPerSecond);
}
