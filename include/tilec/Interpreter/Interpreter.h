// Interpreter.h: runs the tile dialect on the host, which defines its meaning.
//
// Every op rounds its result to its type. Math functions, float sums and dots
// are computed in double and rounded once, so they lie at the centre of what
// a GPU's orders and approximations may give.
#ifndef TILEC_INTERPRETER_INTERPRETER_H
#define TILEC_INTERPRETER_INTERPRETER_H

#include "tilec/IR/Types.h"
#include "tilec/Interpreter/RaceSearch.h"
#include "tilec/Interpreter/Tally.h"
#include "tilec/Support/Print.h"
#include "tilec/Support/Stop.h"

// A scalar has rank 0, and `data` points at its bytes. A pointer has rank 1,
// and may reach the elements from 0 up to sizes[0]. Strides are in elements.
typedef struct {
  void *data;
  int elementBytes, rank;
  int64_t sizes[MaxRank], strides[MaxRank];
} InterpreterArgument;

// Runs each program of `grid` on all cores. `kernel` is a verified func.func.
// On failure it emits a diagnostic, for the first program that failed, and
// returns false; buffers may then be partly written.
// A `programLimit` other than 0 runs only so many programs, spread over the
// grid and including its last. Their work is added to `tally`, if not null.
// With a `search`, a race between programs is a failure.
bool interpretKernel(MlirOperation kernel, const InterpreterArgument *arguments,
                     intptr_t argumentCount, const int64_t grid[3],
                     int64_t programLimit, Tally *tally, RaceSearch *search,
                     Printer printer, StopFlag stop);

// Tries the functions of the folds and scans within `root` on a few values.
// Emits a diagnostic and returns false if one is plainly not associative.
bool checkAssociativity(MlirOperation root);

#endif
