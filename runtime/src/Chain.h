// Chain.h: which arguments of a graph's call no running kernel can be writing.
//
// A kernel may read those before it waits for earlier kernels, and may let the
// next one start at once, so any number of a graph's launches can overlap. The
// first is given nothing as steady. It therefore waits before the second can
// start, and all that came before the graph is over by then.
#ifndef TILEC_RUNTIME_CHAIN_H
#define TILEC_RUNTIME_CHAIN_H

#include "Sequence.h"

// Zeroed at the start of a graph.
typedef struct {
  bool hasBegun; // The graph has launched a kernel.
  // A call may write any memory, or a recording may put others' between these.
  bool isBroken;
  int writtenCount;
  const Param *written[MAX_PARAMS]; // The graph's, by its calls so far.
} Chain;

// Adds the next call, and gives its `$steady`. Bit 0 is set if the call follows
// a launch of the graph. Bit i + 1 is set if parameter i is steady too.
int64_t extendChain(Chain *chain, const Call *graph, const Order *call)
    PRIVATE(extendChain);

#endif
