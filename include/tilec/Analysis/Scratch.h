// Scratch.h: how ops that pass data between threads use shared memory.
// Allocation, barrier insertion and lowering all read these plans.
#ifndef TILEC_ANALYSIS_SCRATCH_H
#define TILEC_ANALYSIS_SCRATCH_H

#include "tilec/Dialect/Layout.h"
#include "tilec/IR/Ops.h"

// Threads write a tile in one layout and read it in another. A large tile goes
// in rounds, one for each value of some register bits that both layouts have.
typedef struct {
  Layout from, to;
  SharedLayout shared;
  uint32_t roundMask;
  bool withinWarps; // No data leaves its warp, so no barrier is needed.
  int64_t bytes;    // Zero if no data moves.
} Exchange;

Exchange planExchange(const Layout *from, const Layout *to, int elementSize);

// Threads and lanes reduce first. Warps then exchange what they have left, a
// flat tile, and each thread finishes along the bits in `partialMask`.
typedef struct {
  Exchange exchange;
  uint32_t partialMask;
} Reduction;

// For a scan, what is left is the totals of the axis's bits below the warps'.
Reduction planReduction(MlirOperation op);
// For one source of a fold or a scan, and where its scratch memory starts.
Reduction planPartials(MlirOperation op, intptr_t source, int64_t *offset);

// Whether a reduction asks if all, or any, of a tile of bools hold. The threads
// then vote, at a barrier if several warps take part, and need no memory.
bool isVote(MlirOperation reduce);

// The index bits in which the partners of a tile.swap differ.
uint32_t swappedBits(MlirOperation swap);
// The same registers as a flat tile, in an order that has no bank conflicts.
Layout threadMajorLayout(const Layout *layout, MlirType element);

// For a store through TMA, each warp passes its part of the tile through
// buffers of its own, a box at a time.
typedef struct {
  MlirType box; // A !tile.shared type; null if the layout does not allow it.
  uint32_t boxMask;
  int buffers;
  int warps; // That fill a box together.
} Staging;

Staging planStaging(MlirOperation store);

// Staged rows keep their distance from a multiple of so many bytes.
enum { StagedSkewBytes = 128 };
// For a staged load of a vector, the earlier one that fetches it too; or null.
MlirOperation stagedWith(MlirOperation op);

// A tile.cluster_reduce has an mbarrier, and then a slot for each element and
// block. st.async moves nothing narrower than a word.
enum { ClusterSlotsOffset = 16 };
static inline int clusterSlotBytes(MlirType type) {
  return elementBytes(type) > 4 ? 8 : 4;
}

// The operands of a tile.split_k_sum. A tile.split_k_store has the first two.
enum { SumSlots, SumFirstSlot, SumSlotCount, SumFirstWarp, SumWarpCount };
enum { SumVectorBytes = 16 };

// For those ops and tile.split_k_reduce, threads pass their accumulators on in
// vectors, and leave out those that are padding.
typedef struct {
  MlirType type;
  MlirValue part, total; // Null where the op has none.
  int vectorLength;      // In registers.
  int64_t live[2];
} PartialSum;

// Past the op's last, `type` is null.
PartialSum partialSumOf(MlirOperation op, intptr_t i);
// For the vector that starts at this register.
bool isLiveVector(const PartialSum *sum, int reg);
// Of all the vectors of a block.
int64_t partialSumBytes(MlirOperation op);
// In a split-K cluster, the blocks take the warps in turn, and each gets the
// others' parts of its own, after an mbarrier. This is the most room that one
// needs, in clusters of up to `blocks`.
enum { InboxOffset = 128 };
int64_t receivedBytes(MlirOperation reduce, int blocks);
// Whether the ops after a split-K sum need all of a program's warps in one
// block. Only once barriers are inserted is a no certain.
bool warpsMeetAfter(MlirOperation sum);

typedef struct {
  int64_t bytes, alignment;
  bool hasBarrier;  // The op itself orders all earlier accesses before later.
  bool isExclusive; // It is in use after the op, and is never lent to another.
} Scratch;

// The shared memory that is allocated to an op; zero bytes for most.
Scratch scratchOf(MlirOperation op);

// What the load would take as a deferred one; 0 if it cannot be one.
int64_t deferredBytes(MlirOperation load);

// Whether warpgroups take turns at the ring, which then has mbarriers for that.
bool hasTurns(MlirValue ring);

#endif
