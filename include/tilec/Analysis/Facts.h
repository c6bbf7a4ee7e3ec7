// Facts.h: what is known about each integer: its range, and its runs.
//
// Cut an axis of a tile into groups of a power of two, starting from 0. For
// `8 * i + arange(16)`, the values count up by one within groups of 16, and
// each group starts on a multiple of 8. For `arange(16) < 4 * n`, they are
// constant within groups of 4. Wide accesses rest on facts of this kind.
#ifndef TILEC_ANALYSIS_FACTS_H
#define TILEC_ANALYSIS_FACTS_H

#include "tilec/IR/Ops.h"
#include "tilec/IR/Types.h"

// All three are powers of two. 1 says nothing.
typedef struct {
  int64_t constant; // Values are equal within groups of this size.
  int64_t counting; // Values count up by one, perhaps wrapping, in these.
  int64_t divisor;  // Divides the first value of each counting group.
} Run;

typedef struct {
  int64_t low, high; // Read as signed.
  int64_t divisor;   // A power of two that divides every value.
  Run run[MaxRank];
} Fact;

// Facts name values by address: erase no op while they are in use.
typedef struct {
  Arena *arena;
  Map known, assumed;
} Facts;

// The kernel's tiles must have fixed sizes.
Facts analyzeFacts(Arena *arena, MlirOperation kernel);
// Nothing is known of a value made after the analysis.
Fact factOf(const Facts *facts, MlirValue value);

static inline bool fits32(Fact fact) {
  return fact.low >= INT32_MIN && fact.high <= INT32_MAX;
}
// The largest groups that count up from a multiple of their own size.
int64_t alignedRun(Fact fact, int axis);

#endif
