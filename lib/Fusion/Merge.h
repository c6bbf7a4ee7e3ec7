// Merge.h: makes one kernel of two calls, of which the second reads what the
// first writes. One of them, the host, keeps its grid and its loops.
#ifndef TILEC_FUSION_MERGE_H
#define TILEC_FUSION_MERGE_H

#include "Stage.h"

// More would outgrow the registers, or the arguments of a launch.
enum { MaxMergedOps = 400, MaxMergedParameters = 24 };

typedef VEC(const char *) Roots;
typedef VEC(Stage *) Stages;

typedef enum {
  AfterStores, // The consumer is computed on the tiles that the other stores.
  AtLoads,     // The producer is computed, once, on those that the other loads.
  AtEachLoad   // The same, however often its programs load an element.
} MergeKind;

typedef struct {
  const Graph *graph;
  Stage *producer, *consumer;
  Roots needed; // The temporaries that other calls go on to read.
  MergeKind kind;
} MergeRequest;

typedef struct {
  Stage *stage; // Its kernel is in the module, and has the host's name.
  // The merged call gives the same results if `guard` holds, and is expected to
  // be faster if `pays` does.
  const char *guard, *pays;
  const char *obstacle; // Why there is no stage.
} Merged;

Merged merge(const MergeRequest *request);

bool hasRoot(Roots roots, const char *root);

// Siblings.c. The caller sees to it that the calls are independent.
bool areSiblings(const Stage *a, const Stage *b);
// Null if their grids cannot be joined.
Stage *mergeSiblings(Stages stages);

// Payoff.c. Each gives "0" if it would hold for no likely sizes.
const char *siblingsPayoff(const Graph *graph, const Stage *merged);
// `added` lists the accesses that the guest brought.
const char *payoffCondition(const MergeRequest *request, Stage *merged,
                            Ops added, int64_t work);

#endif
