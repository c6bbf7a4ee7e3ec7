// Spread.h: share a program's long axis among the blocks of a cluster.
//
// Each block takes its own windows of the axis, and reductions along it end
// with tile.cluster_reduce. Everything else is computed by every block, and
// stored by the first.
#ifndef TILEC_TRANSFORMS_SPREAD_H
#define TILEC_TRANSFORMS_SPREAD_H

#include "Lengths.h"

#include "tilec/Support/Bits.h"

static inline int mostSpread(MlirOperation kernel) {
  const Target *target = targetOf(kernel);
  int most = switchValue(kernel, "spread", MaxSpread);
  return hasFeature(target, FeatureClusters)
             ? minInt(most, target->limits.clusterBlocks)
             : most;
}
// Whether guards can keep what one block writes from the others, and adding
// those. With `rereads`, a block may read any other's window too.
bool canSeparateBlocks(const Lengths *lengths, bool rereads);
void separateBlocks(const Lengths *lengths, bool rereads);
bool canSpread(const Lengths *lengths);
// Asks for a block for every `share` places, as far as a cluster has them, in
// the formula tile.spread. Returns the block's rank among them, an i64.
MlirValue spreadPrograms(Builder *b, const Lengths *lengths, int64_t share);
// Combines each block's result of `reduce`.
MlirValue buildClusterReduce(Builder *b, MlirOperation reduce,
                             MlirValue partial);
void storeFromFirstBlock(MlirOperation store, MlirValue rank);

#endif
