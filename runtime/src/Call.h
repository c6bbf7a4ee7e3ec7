// Call.h: one call's arguments, checked and laid out in slots.
#ifndef TILEC_RUNTIME_CALL_H
#define TILEC_RUNTIME_CALL_H

#include "Description.h"

typedef struct {
  const Kernel *kernel;
  const Param *nullPointer; // An error only if some program runs.
  int64_t slots[MAX_SLOTS];
} Call;

typedef struct {
  size_t count;
  const void *const *at;
  bool isBounded; // Raw pointers come as views of their arrays.
  int64_t steady; // What `$steady` is; see Chain.h.
} Arguments;

// Needs no driver. Messages name the argument but not the kernel.
TilecStatus bindArguments(Call *call, const Kernel *kernel, Arguments args)
    PRIVATE(bindArguments);

// Fills the grid's slots, and says whether it has no programs.
TilecStatus evaluateGrid(Call *call, const Step *grid, bool *isEmpty)
    PRIVATE(evaluateGrid);

typedef struct {
  bool passes;
  bool isEmpty; // The grid has no programs, which passes at once.
  int64_t cost;
} Verdict;

// Runs a variant's steps, which fill its slots. `settled` is null, or has a
// precedent's values, and the verdict then has no cost.
TilecStatus judge(Call *call, const Variant *variant, const int64_t *settled,
                  Verdict *verdict) PRIVATE(judge);

COLD void appendSizes(const Call *call) PRIVATE(appendSizes);

// Adds " (M = 3, N = 4)" to the message of a failure, and returns it.
static inline TilecStatus withSizes(const Call *call, TilecStatus status) {
  appendSizes(call);
  return status;
}

#endif
