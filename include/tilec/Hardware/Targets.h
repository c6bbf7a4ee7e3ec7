// Targets.h: what tilec knows of each kind of GPU. Targets.c has the table.
//
// A pass asks a target for a feature, a limit or a cost, and never for its name
// or its number.
#ifndef TILEC_HARDWARE_TARGETS_H
#define TILEC_HARDWARE_TARGETS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  FeatureTma = 1 << 0,
  FeatureMulticast = 1 << 1, // TMA into several blocks, at full speed.
  FeatureClusters = 1 << 2,
  FeatureWgmma = 1 << 3,
  FeatureSetmaxnreg = 1 << 4, // Registers can move to consumer warps.
  FeatureDependentLaunch = 1 << 5,
  FeatureStmatrix = 1 << 6,
  FeatureFp8Conversions = 1 << 7,
  FeatureVectorAtomics = 1 << 8,
  FeatureBf16Atomics = 1 << 9,
  FeatureTallF64Mma = 1 << 10, // mma.sync takes 16 rows of f64, not only 8.
  FeatureFp8MmaSync = 1 << 11,
  FeatureCtaTma = 1 << 12, // TMA can name its own block's memory as such.
} Feature;

// What one multiprocessor has room for.
typedef struct {
  int64_t sharedBytes;   // For one block.
  int64_t reservedBytes; // The shared memory that the driver keeps for each.
  int blocks, warps, registers;
  // The most registers that a thread can give to accumulators without spilling.
  int accumulatorRegisters;
  int clusterBlocks; // The most in a cluster, on a whole card.
} Limits;

// The constants that bench/costs fits, for the model in Matmul/Cost.c. They are
// weights in one formula, so they are close to the hardware's rates at best.
typedef struct {
  // Of the slowest bottleneck, and then of each, by how near it is to that.
  int slowestPercent, everyPercent;
  int copyLatency, copyBytesPerClock, storeBytesPerClock;
  int leastStep, programOverhead;
  int hiddenPercent; // Of an epilogue, by ping-pong.
  // The power that MMAs take, and that each step takes besides, in clocks.
  int mathEnergyPercent, stepEnergy;
  int streamBytesPerClock; // From memory, for the whole card.
  int rereadBytesPerClock; // On top, for what several clusters read.
  // TMA's clocks for 100 rows that start on a line, on a sector, and off one.
  int onLineRows, offLineRows, offSectorRows;
  int narrowPercent; // Of that, for as many bytes in shorter rows.
  int requesters, splitRequesters; // The TMAs that L2 can keep busy.
  // What a stored row wastes on its line, off it, and off its sector.
  int wholeLineBytes, partialLineBytes, partialSectorBytes;
  int narrowStorePercent; // On top, for TMA boxes of less than a line.
  int clusterBytesPerClock, foldOverhead; // Split-K in shared memory.
  // Split-K in scratch memory: for each program, each part and the whole call.
  int tailOverhead, partOverhead, sumBytesPerClock, sumOverhead;
  int sumBlockBytesPerClock;            // For one block of the second launch.
  int splitOverhead, multicastOverhead; // Of a launch.
  int multicastStep;
  int issueBytesPerClock, stepGap; // Only without wgmma.
} MatmulCosts;

// The constants of the cost models, in clocks. Rates are for one
// multiprocessor, unless they say otherwise.
typedef struct {
  // Bytes of depth multiplied in a clock, over all of m and n.
  int fmaRate, mmaSyncRate, wgmmaRate;
  int sharedBytesPerClock;
  int l2BytesPerClock;
  int memoryBytesPerClock; // Of the whole card.
  int epilogueOpsPerClock; // On the few warps that a matmul's block has.
  int loadLatency, launchOverhead;
  int shortCallClocks; // Of a matmul that lets the next kernel start early.
  int multiprocessors; // Where a choice cannot wait for the launch.
  // A cluster lies within a group of so many multiprocessors, and whole groups
  // hold this share of a card's.
  int groupMultiprocessors, groupedPercent;
  MatmulCosts matmul;
} Costs;

typedef struct {
  const char *name;
  int capability, multiprocessors;
  double hertz, bytesPerSecond, cacheBytes;
} Card;

// A multiprocessor's peak operations in a clock, for rooflines.
typedef struct {
  int f32, f64;
  int matmul8, matmul16, matmulTf32, matmulF64;
} Peaks;

enum { OldestPtxVersion = 80 }; // That of CUDA 12.0.

typedef struct {
  const char *name;
  int capability; // 90 for 9.0.
  // Its code runs on that capability alone, and not on later ones.
  bool isSpecific;
  // The oldest capability that has all its instructions, if that is not its
  // own. The PTX in modules is written for that, so more GPUs can run it.
  int ptxCapability;
  int ptxVersion; // 81 for 8.1: the oldest that has all that tilec emits.
  unsigned features;
  unsigned lateFeatures; // Without these, OldestPtxVersion would do.
  Limits limits;
  const Costs *costs;
  Card card; // It stands for the target when there is no GPU.
  Peaks peaks;
  // ptxas spills the smallest blocks, to fit more, unless told that one will
  // do.
  bool spillsSmallBlocks;
  // A few spilled words were measured to cost less than a resident block.
  bool toleratesSpills;
  // What ptxas takes for a kernel of rows, beyond what it does for Hopper.
  int moreRegisters;
  bool isEmbedded; // A module has code for it only if it is named.
} Target;

// In the order of a module's images. The first is the default.
const Target *targetAt(intptr_t i); // Null past the last.
static inline const Target *defaultTarget(void) { return targetAt(0); }
// Null for an unknown name. A null name is the default's.
const Target *findTarget(const char *name);
// For messages: "sm_90a, sm_80 or sm_86".
const char *targetNames(void);
// The target without the features that this version of PTX lacks. The result
// needs a later version still, if its GPUs do.
const Target *withinPtxVersion(const Target *target, int ptxVersion);

// Whether a GPU runs the target's PTX, and whether it runs its cubins too.
bool runsPtxOf(const Target *target, int capability);
bool runsCubinOf(const Target *target, int capability);
// The newest target that a GPU runs; for one that is too old, the oldest.
const Target *targetForGpu(int capability);

static inline bool hasFeature(const Target *target, unsigned features) {
  return (target->features & features) == features;
}

// The shared memory of each block, when so many share a multiprocessor.
static inline int64_t sharedBytesPerBlock(const Target *target, int occupancy) {
  const Limits *limits = &target->limits;
  return (limits->sharedBytes + limits->reservedBytes) / occupancy -
         limits->reservedBytes;
}

#endif
