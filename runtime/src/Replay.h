// Replay.h: a repeated call of a long graph becomes one launch of a CUDA graph.
//
// The CUDA graph is a chain, so it does just what the calls do on a stream. It
// owns no memory: each launch borrows scratch memory as any other does, and the
// pool nearly always lends a stream the same address again. If it does not, or
// anything else is amiss, the calls are made one by one.
#ifndef TILEC_RUNTIME_REPLAY_H
#define TILEC_RUNTIME_REPLAY_H

#include "Call.h"
#include "Module.h"

// What a graph keeps in each of its memos.
typedef struct {
  TilecCuGraphExec exec; // Null until the call has come often enough.
  Scope scope;
  unsigned long long contextId;
  TilecCuAddress scratch; // Where `exec` has its memory.
  uint64_t scratchBytes;
  // Calls in a row that `exec` did not serve, and how many justify a new one.
  uint64_t misses, patience;
} Replay;

TilecStatus launchGraph(const Kernel *graph, TilecStream stream, Arguments args)
    PRIVATE(launchGraph);

// Call it before the module's code is unloaded.
void forgetReplays(const TilecModule *module) PRIVATE(forgetReplays);

#endif
