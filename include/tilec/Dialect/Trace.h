// Trace.h: a kernel's integers as formulas in normal form, for proofs about the
// places that its programs touch.
//
// Beside the host's values, these formulas hold FormulaProgramId and
// FormulaIteration leaves. Loops at one depth share a leaf. The result is null
// for a value that is read from memory, say, or that is narrow and may wrap.
#ifndef TILEC_DIALECT_TRACE_H
#define TILEC_DIALECT_TRACE_H

#include "tilec/Dialect/Graph.h"

// Make one with `Tracer tracer = {{arena}}`, and erase no op while it is in
// use.
typedef struct {
  // From each value that is traced to its formula. The caller may add entries.
  Map formulas;
  // With these, formulas have the names of a graph that calls the kernel, and
  // else the kernel's own.
  const CallArgument *arguments;
  const Formula *grid;
} Tracer;

// Of an integer scalar.
Formula traceValue(Tracer *tracer, MlirValue value);
// Of an axis of a tile.
Formula traceLength(Tracer *tracer, MlirValue tile, int axis);
// How many iterations an scf.for has.
Formula traceTrips(Tracer *tracer, MlirOperation loop);

// The operator for a signed arithmetic op; for any other op, 0.
FormulaKind arithmeticOf(OpKind kind);

Formula programIdFormula(MlirOperation op, int axis);
// How many iterations of the scf.for came before.
Formula iterationFormula(MlirOperation loop);
// Whether it may differ between programs, or between iterations.
static inline bool varies(Formula formula) {
  return hasLeaf(formula, FormulaProgramId) ||
         hasLeaf(formula, FormulaIteration);
}

// The run-time length of a tile's axis; null if it is fixed, or cannot be told.
MlirValue lengthValue(MlirValue tile, int axis);

#endif
