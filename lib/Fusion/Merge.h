// Merge.h: makes one kernel of two calls, of which the second reads what the
// first writes. One of them, the anchor, keeps its grid and its loops. The
// other, the guest, is computed on its tiles.
#ifndef TILEC_FUSION_MERGE_H
#define TILEC_FUSION_MERGE_H

#include "CallSite.h"

// More would outgrow the registers, or the arguments of a launch.
enum { MaxMergedOps = 400, MaxMergedParameters = 24 };

typedef VEC(CallSite *) CallSites;

typedef enum {
  AfterStores, // The consumer is computed on the tiles that the other stores.
  AtLoads,     // The producer is computed, once, on those that the other loads.
  AtEachLoad   // The same, however often its programs load an element.
} MergeKind;

typedef struct {
  CallSite *producer, *consumer;
  Roots needed; // The temporaries that other calls go on to read.
  MergeKind kind;
} MergeRequest;

typedef struct {
  CallSite *site; // Its kernel is in the module, and has the anchor's name.
  // The merged call gives the same results if `guard` holds, and is expected to
  // be faster if `pays` does.
  Formula guard, pays;
  const char *obstacle; // Why there is no site.
} Merged;

Merged merge(const MergeRequest *request);

// Siblings.c. The caller sees to it that the calls are independent.
bool areSiblings(const CallSite *a, const CallSite *b);
// Null if their grids cannot be joined.
CallSite *mergeSiblings(CallSites sites);

// Payoff.c. Each gives 0 if it would hold for no likely sizes.
Formula siblingsPayoff(const CallSite *merged, CallSites siblings);
// `added` lists the accesses that the guest brought.
Formula payoffCondition(const MergeRequest *request, CallSite *merged,
                        Ops added, int64_t work);

#endif
