// SplitKReduce.h: adding up split-K's partial accumulators.
#ifndef TILEC_CONVERSION_SPLITKREDUCE_H
#define TILEC_CONVERSION_SPLITKREDUCE_H

#include "Lowering.h"

// A producer's part in tile.split_k_reduce, whose barriers count its threads.
void joinSplitKReduce(Lowering *l, MlirOperation op);
void lowerSplitKStore(Lowering *l, MlirOperation op);
void lowerSplitKSum(Lowering *l, MlirOperation op);

#endif
