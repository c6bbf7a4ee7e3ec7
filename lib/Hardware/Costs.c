// Costs.c: the constants of the cost models.
//
// Only Hopper's were measured. The others take their rates of MMAs and of
// memory from NVIDIA's data sheets, and the rest from Hopper.

#include "Costs.h"

// Fitted on an H100.
// clang-format off
#define WGMMA_COSTS { \
    .slowestPercent = 64, \
    .everyPercent = 24, \
    .copyLatency = 1444, \
    .copyBytesPerClock = 68, \
    .storeBytesPerClock = 32, \
    .leastStep = 310, \
    .programOverhead = 83, \
    .hiddenPercent = 50, \
    .mathEnergyPercent = 85, \
    .stepEnergy = 25, \
    .streamBytesPerClock = 1549, \
    .rereadBytesPerClock = 82303, \
    .onLineRows = 177, \
    .offLineRows = 213, \
    .offSectorRows = 400, \
    .narrowPercent = 156, \
    .splitRequesters = 88, \
    .requesters = 188, \
    .wholeLineBytes = 7, \
    .partialLineBytes = 20, \
    .partialSectorBytes = 153, \
    .narrowStorePercent = 9, \
    .clusterBytesPerClock = 12, \
    .foldOverhead = 45, \
    .tailOverhead = 109, \
    .partOverhead = 444, \
    .sumBytesPerClock = 892, \
    .sumBlockBytesPerClock = 24, \
    .sumOverhead = 2890, \
    .splitOverhead = 1400, \
    .multicastOverhead = 1571, \
    .multicastStep = 54, \
}

// Fitted to sm_80's code on an H100, but for those of TMA and clusters, which
// are wgmma's. `percent` is a card's memory traffic in a clock, relative to the
// H100's.
#define MMA_SYNC_COSTS(percent) { \
    .slowestPercent = 67, \
    .everyPercent = 21, \
    .copyLatency = 1600, \
    .copyBytesPerClock = 74, \
    .storeBytesPerClock = 20, \
    .leastStep = 284, \
    .programOverhead = 76, \
    .hiddenPercent = 31, \
    .mathEnergyPercent = 85, \
    .stepEnergy = 26, \
    .streamBytesPerClock = 1560 * (percent) / 100, \
    .rereadBytesPerClock = 15600 * (percent) / 100, \
    .onLineRows = 161, \
    .offLineRows = 218, \
    .offSectorRows = 352, \
    .narrowPercent = 148, \
    .splitRequesters = 101, \
    .requesters = 161, \
    .wholeLineBytes = 10, \
    .partialLineBytes = 39, \
    .partialSectorBytes = 197, \
    .narrowStorePercent = 20, \
    .clusterBytesPerClock = 12, \
    .foldOverhead = 45, \
    .tailOverhead = 140, \
    .partOverhead = 256, \
    .sumBytesPerClock = 948, \
    .sumBlockBytesPerClock = 40, \
    .sumOverhead = 3778, \
    .splitOverhead = 1287, \
    .multicastOverhead = 1278, \
    .multicastStep = 35, \
    .issueBytesPerClock = 85, \
    .stepGap = 25, \
}

#define COMMON_COSTS \
    .fmaRate = 256, \
    .wgmmaRate = 4096, \
    .sharedBytesPerClock = 128, \
    .l2BytesPerClock = 64, \
    .epilogueOpsPerClock = 64, \
    .loadLatency = 500, \
    .launchOverhead = 2500, \
    .shortCallClocks = 22000, \
    .groupMultiprocessors = 16, \
    .groupedPercent = 91
// clang-format on

// Measured on an H100.
const Costs hopperCosts = {
    COMMON_COSTS,           .mmaSyncRate = 2560,   .memoryBytesPerClock = 2000,
    .multiprocessors = 132, .matmul = WGMMA_COSTS,
};

// The A100.
const Costs a100Costs = {
    COMMON_COSTS,
    .mmaSyncRate = 2048,
    .memoryBytesPerClock = 1450,
    .multiprocessors = 108,
    .matmul = MMA_SYNC_COSTS(72),
};

// The A10, L40 and their kin. GeForce cards have half this rate of MMAs.
const Costs a10Costs = {
    COMMON_COSTS,
    .mmaSyncRate = 1024,
    .memoryBytesPerClock = 500,
    .multiprocessors = 84,
    .matmul = MMA_SYNC_COSTS(25),
};

// The Jetson AGX Orin.
const Costs orinCosts = {
    COMMON_COSTS,
    .mmaSyncRate = 2048,
    .memoryBytesPerClock = 160,
    .multiprocessors = 16,
    .matmul = MMA_SYNC_COSTS(8),
};

// The B200. Its mma.sync is taken to be as fast as Hopper's.
const Costs b200Costs = {
    COMMON_COSTS,
    .mmaSyncRate = 2560,
    .memoryBytesPerClock = 4000,
    .multiprocessors = 148,
    .matmul = MMA_SYNC_COSTS(200),
};

// The RTX PRO 6000. GeForce cards have half this rate of MMAs.
const Costs rtxBlackwellCosts = {
    COMMON_COSTS,
    .mmaSyncRate = 1024,
    .memoryBytesPerClock = 700,
    .multiprocessors = 188,
    .matmul = MMA_SYNC_COSTS(35),
};
