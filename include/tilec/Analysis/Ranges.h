// Ranges.h: bounds on a kernel's integers, as formulas that a launch evaluates.
//
//   i = program_id(0) * 64 + arange(64)     0 to $grid0 * 64 - 1
//   i * s, where the mask is i < n          0 to min($grid0 * 64, n) * s - s
//
// They are true only for calls that meet a condition, which says that nothing
// wraps and that factors such as `s` are not negative.
#ifndef TILEC_ANALYSIS_RANGES_H
#define TILEC_ANALYSIS_RANGES_H

#include "tilec/Dialect/Launch.h"

// Both ends are included. They are null if the host cannot bound the value, as
// when it is read from memory.
typedef struct {
  Formula low, high;
  // What need not be tested: that it fits its type, and that it is not
  // negative.
  bool fits, isNatural;
} HostRange;

// What a mask says of a value. `axes` tells apart `i[:, None]` and `i[None,
// :]`.
typedef struct {
  MlirValue value, limit;
  unsigned axes;
  bool isUpper, isStrict;
} Limit;

// Erase no op while it is in use.
typedef struct {
  MlirOperation kernel;
  Formula condition; // For all the ranges so far.
  Formals formals;
  VEC(Limit) limits;
  Map known;
  int maxNodes; // A longer range counts as unknown.
} Ranges;

// For the elements where the mask, which may be null, is true.
Ranges rangesUnder(Arena *arena, MlirOperation kernel, MlirValue mask);
// The value is read as signed. A tile has the mask's rank.
HostRange rangeOf(Ranges *ranges, MlirValue value);
// The same, and the condition is now also that the value is not negative.
HostRange naturalRangeOf(Ranges *ranges, MlirValue value);
// The least range that holds both.
HostRange joinRanges(HostRange a, HostRange b);

#endif
