// Spans.h: the places of ops in source order, for working out lifetimes.
#ifndef TILEC_ANALYSIS_SPANS_H
#define TILEC_ANALYSIS_SPANS_H

#include "tilec/IR/Ops.h"

// An op's own place, and that of the last op nested in it.
typedef struct {
  intptr_t start, end;
} Span;

// Numbers `root`, from 0, and all that is nested in it.
Map findSpans(Arena *arena, MlirOperation root);

static inline Span spanOf(const Map *spans, MlirOperation op) {
  return *(const Span *)mapGet(spans, op.ptr);
}

// A use in a loop that the value comes from outside lasts until that loop ends.
intptr_t endOfUse(const Map *spans, MlirValue value, MlirOperation user);

#endif
