// Roundings.h: where a kernel's bounds round a size, and when nothing is lost.
//
// With N = 160, the grid `N // BN` covers every column if BN is 32, but not if
// it is 64. Each such place is noted, with a condition under which it covers
// its size exactly: here `N % BN == 0`. One choice of tune(...) may stand in
// for another where the conditions hold for all the places in which they
// differ.
//
// Each function does nothing unless the caller of lowerSource wants roundings.
#ifndef TILEC_FRONTEND_ROUNDINGS_H
#define TILEC_FRONTEND_ROUNDINGS_H

#include "Derivation.h"
#include "Lowering.h"

typedef struct {
  uint64_t fingerprint;  // Of the place and its arithmetic.
  const Symbol *isExact; // A launch expression.
  uint64_t limit; // The fingerprint of the loop's limit that has it, or 0.
} RoundingNote;

struct RoundingNotes {
  Map *byKernel; // The caller's.
  VEC(RoundingNote) all;
  Map views; // From the IR of each view that is accessed to its value.
};

void noteGridSize(Lowering *l, int axis, const Value *size);
// Of a slice with a run-time length.
void noteSlice(Lowering *l, const Value *start, const Value *stop);
// `endsLoop` if it is a `while`'s, or decides an early exit.
void noteCondition(Lowering *l, const Value *condition, bool endsLoop);

// At each access, so that its loop can tell where the view ends.
void noteView(Lowering *l, const Value *view);
// Call this before a `for` is lowered, and pass its result to noteRange after.
MlirOperation beforeRange(Lowering *l);
void noteRange(Lowering *l, Items range, MlirOperation before);

// A `while k < hi` is a range too, if `next`, which a variable holds after the
// body, is k plus a step.
void noteCounting(Lowering *l, const Value *test, const Value *next,
                  MlirBlock body);

// Hands the kernel's notes to the caller.
void finishRoundings(Lowering *l, MlirOperation kernel);

#endif
