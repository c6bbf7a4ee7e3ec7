// Targets.c: the table of targets. A GPU whose features tilec knows is one row.

#include "tilec/Hardware/Targets.h"

#include "Costs.h"
#include "tilec/Support/Arena.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
  AdaFeatures = FeatureFp8Conversions | FeatureFp8MmaSync,
  // What Hopper brought, and later GPUs kept.
  LastingFeatures = FeatureTma | FeatureClusters | FeatureDependentLaunch |
                    FeatureStmatrix | FeatureFp8Conversions |
                    FeatureVectorAtomics | FeatureBf16Atomics |
                    FeatureTallF64Mma,
  // setmaxnreg is left out. It would tie the code to one family of GPUs, and
  // need CUDA 12.9.
  BlackwellFeatures = LastingFeatures | FeatureFp8MmaSync | FeatureCtaTma,
};

static const Target targets[] = {
    {
        "sm_90a",
        .capability = 90,
        .isSpecific = true,
        .ptxVersion = 81,
        .features = LastingFeatures | FeatureMulticast | FeatureWgmma |
                    FeatureSetmaxnreg,
        .lateFeatures = FeatureVectorAtomics,
        .limits = {232448, 1024, 32, 64, 65536, 192, 16},
        .costs = &hopperCosts,
        .card = {"H100 SXM", 90, 132, 1.83e9, 3.35e12, 50 << 20},
        .peaks = {256, 128, 8192, 4096, 2048, 256},
        .toleratesSpills = true,
    },
    {
        "sm_80",
        .capability = 80,
        .ptxVersion = 80,
        .limits = {166912, 1024, 32, 64, 65536, 192, 1},
        .costs = &a100Costs,
        .card = {"A100 SXM", 80, 108, 1.41e9, 2.039e12, 40 << 20},
        .peaks = {128, 64, 4096, 2048, 1024, 128},
        .spillsSmallBlocks = true,
    },
    {
        "sm_86",
        .capability = 86,
        .ptxVersion = 80,
        .limits = {101376, 1024, 16, 48, 65536, 192, 1},
        .costs = &a10Costs,
        .card = {"A10", 86, 72, 1.695e9, 600e9, 6 << 20},
        .peaks = {256, 4, 2048, 1024, 512, 4},
        .spillsSmallBlocks = true,
    },
    {
        "sm_87",
        .capability = 87,
        .ptxVersion = 80,
        .limits = {166912, 1024, 16, 48, 65536, 192, 1},
        .costs = &orinCosts,
        .card = {"Jetson AGX Orin", 87, 16, 1.3e9, 204.8e9, 4 << 20},
        .peaks = {256, 4, 4096, 2048, 1024, 4},
        .spillsSmallBlocks = true,
        .isEmbedded = true,
    },
    {
        "sm_89",
        .capability = 89,
        .ptxVersion = 84,
        .features = AdaFeatures,
        .lateFeatures = AdaFeatures,
        .limits = {101376, 1024, 24, 48, 65536, 192, 1},
        .costs = &a10Costs,
        .card = {"L40S", 89, 142, 2.52e9, 864e9, 96 << 20},
        .peaks = {256, 4, 2048, 1024, 512, 4},
        .spillsSmallBlocks = true,
    },
    {
        "sm_100",
        .capability = 100,
        .ptxCapability = 90,
        .ptxVersion = 87,
        .features = BlackwellFeatures,
        .limits = {232448, 1024, 32, 64, 65536, 192, 16},
        .costs = &b200Costs,
        .card = {"B200", 100, 148, 1.86e9, 7.7e12, 126 << 20},
        .peaks = {256, 128, 16384, 8192, 4096, 128},
        .moreRegisters = 8,
    },
    {
        "sm_120",
        .capability = 120,
        .ptxCapability = 90,
        .ptxVersion = 87,
        .features = BlackwellFeatures,
        .limits = {101376, 1024, 24, 48, 65536, 192, 8},
        .costs = &rtxBlackwellCosts,
        .card = {"RTX PRO 6000", 120, 188, 2.617e9, 1.792e12, 128 << 20},
        .peaks = {256, 4, 2048, 1024, 512, 4},
        .moreRegisters = 8,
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

static Target reduced[COUNT_OF(targets)];

static void dropLateFeatures(void) {
  for (intptr_t i = 0; i < COUNT_OF(targets); i++) {
    reduced[i] = targets[i];
    reduced[i].features &= ~targets[i].lateFeatures;
    reduced[i].ptxVersion = OldestPtxVersion;
  }
}

const Target *withinPtxVersion(const Target *target, int ptxVersion) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (ptxVersion >= target->ptxVersion || !target->lateFeatures)
    return target;
  pthread_once(&once, dropLateFeatures);
  return &reduced[target - targets];
}

// Whether the GPU is the target's own, or a later one that can stand for it.
static bool succeeds(const Target *target, int capability) {
  return target->isSpecific ? capability == target->capability
                            : capability >= target->capability;
}

bool runsPtxOf(const Target *target, int capability) {
  return target->ptxCapability ? capability >= target->ptxCapability
                               : succeeds(target, capability);
}

bool runsCubinOf(const Target *target, int capability) {
  if (target->isEmbedded)
    return capability == target->capability;
  return succeeds(target, capability) &&
         capability / 10 == target->capability / 10;
}

const Target *targetForGpu(int capability) {
  const Target *newest = NULL, *oldest = targets;
  for (const Target *row = targets; row < targets + COUNT_OF(targets); row++) {
    if ((row->isEmbedded ? runsCubinOf : succeeds)(row, capability) &&
        (!newest || row->capability > newest->capability))
      newest = row;
    if (row->capability < oldest->capability)
      oldest = row;
  }
  return newest ? newest : oldest;
}
