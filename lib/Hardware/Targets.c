// Targets.c: the table of targets. A GPU whose features tilec knows is one row.

#include "tilec/Hardware/Targets.h"

#include "tilec/Support/Arena.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

// Measured on an H100. `matmul` was fitted on an H200, which has the same
// multiprocessors, and its rate of memory then scaled to the H100's.
static const Costs hopperCosts = {
    .fmaRate = 256,
    .mmaSyncRate = 2560,
    .wgmmaRate = 4096,
    .sharedBytesPerClock = 128,
    .l2BytesPerClock = 64,
    .memoryBytesPerClock = 2000,
    .powerBytesPerClock = 330,
    .epilogueOpsPerClock = 64,
    .loadLatency = 500,
    .launchOverhead = 2500,
    .driftClocks = 65536,
    .multiprocessors = 132,
    .groupMultiprocessors = 16,
    .groupedPercent = 91,
    .matmul =
        {
            .slowestPercent = 35,
            .everyPercent = 27,
            .copyLatency = 1381,
            .copyBytesPerClock = 74,
            .storeBytesPerClock = 47,
            .stepOverhead = 61,
            .programOverhead = 42,
            .streamBytesPerClock = 1280,
            .unsharedBytesPerClock = 2575,
            .offLinePercent = 33,
            .multicastPercent = 31,
            .partialLineBytes = 122,
            .clusterBytesPerClock = 8,
            .foldOverhead = 487,
            .mergeBytesPerClock = 8,
            .mergeLatency = 723,
            .splitOverhead = 1404,
            .multicastOverhead = 1707,
            .scratchOverhead = 6306,
        },
};

static const Target targets[] = {
    {
        "sm_90a",
        .capability = 90,
        .isSpecific = true,
        .ptxVersion = 81,
        .features = FeatureTma | FeatureMulticast | FeatureClusters |
                    FeatureWgmma | FeatureSetmaxnreg | FeatureDependentLaunch |
                    FeatureStmatrix | FeatureFp8Conversions |
                    FeatureVectorAtomics | FeatureBf16Atomics |
                    FeatureTallF64Mma,
        .limits = {232448, 1024, 32, 64, 65536, 192},
        .costs = &hopperCosts,
        .card = {"H100 SXM", 90, 132, 1.83e9, 3.35e12, 50 << 20},
        .peaks = {256, 128, 8192, 4096, 2048, 256},
    },
    {
        "sm_80",
        .capability = 80,
        .ptxVersion = 80,
        .limits = {166912, 1024, 32, 64, 65536, 192},
        .costs = &hopperCosts, // None have been fitted on an A100.
        .card = {"A100 SXM", 80, 108, 1.41e9, 2.039e12, 40 << 20},
        .peaks = {128, 64, 4096, 2048, 1024, 128},
        .spillsSmallBlocks = true,
    },
};

const Target *targetAt(intptr_t i) {
  return i < COUNT_OF(targets) ? &targets[i] : NULL;
}

const Target *findTarget(const char *name) {
  for (intptr_t i = 0; i < COUNT_OF(targets); i++)
    if (!name || !strcmp(targets[i].name, name))
      return &targets[i];
  return NULL;
}

static char names[COUNT_OF(targets) * sizeof(" or sm_100a")];

static void listNames(void) {
  size_t length = 0;
  for (intptr_t i = 0; i < COUNT_OF(targets); i++)
    length += snprintf(names + length, sizeof(names) - length, "%s%s",
                       !i                          ? ""
                       : i + 1 < COUNT_OF(targets) ? ", "
                                                   : " or ",
                       targets[i].name);
}

const char *targetNames(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, listNames);
  return names;
}

bool runsPtxOf(const Target *target, int capability) {
  return target->isSpecific ? capability == target->capability
                            : capability >= target->capability;
}

bool runsCubinOf(const Target *target, int capability) {
  return runsPtxOf(target, capability) &&
         capability / 10 == target->capability / 10;
}

const Target *targetForGpu(int capability) {
  const Target *newest = NULL, *oldest = targets;
  for (const Target *row = targets; row < targets + COUNT_OF(targets); row++) {
    if (runsPtxOf(row, capability) &&
        (!newest || row->capability > newest->capability))
      newest = row;
    if (row->capability < oldest->capability)
      oldest = row;
  }
  return newest ? newest : oldest;
}
