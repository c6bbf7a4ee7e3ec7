// Precedents.h: what a kernel's recent calls chose, for calls that are like
// them.
//
// Pricing the variants takes longer than a launch, and so does working out the
// winner's lines. But few of those lines depend on an address, other than by
// its alignment. So a call with an earlier one's sizes, strides, scalars,
// alignments and overlaps takes that one's variant, and evaluates only those
// few again. A thread that finds a precedent in use does without it.
#ifndef TILEC_RUNTIME_PRECEDENTS_H
#define TILEC_RUNTIME_PRECEDENTS_H

#include "Call.h"

#include <stdatomic.h>

enum { PRECEDENT_COUNT = 64 };

typedef struct {
  atomic_bool isTaken;
  const Variant *variant; // Null if it holds no call.
  int64_t words[];        // The call's key, and then its settled variables.
} Precedent;

// Marks the steps that are settled, and returns the bytes of one precedent.
COLD size_t findSettledSteps(Kernel *kernel) PRIVATE(findSettledSteps);

// Gives the caller the one for such calls until it is released; or null. It
// holds a variant only if that was for a call like this one.
Precedent *takePrecedent(const Kernel *kernel, const Call *call)
    PRIVATE(takePrecedent);
// The call's slots must be the variant's.
void setPrecedent(Precedent *precedent, const Call *call,
                  const Variant *variant) PRIVATE(setPrecedent);

static inline const int64_t *settledValues(const Precedent *precedent,
                                           const Call *call) {
  return precedent->words + call->kernel->firstDimensionSlot;
}

static inline void releasePrecedent(Precedent *precedent) {
  atomic_store_explicit(&precedent->isTaken, false, memory_order_release);
}

#endif
