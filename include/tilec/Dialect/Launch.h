// Launch.h: what the host computes before it launches a variant.
//
//   Formula rows = addLet(kernel, "$rows", cdiv(gridSize(kernel, 0), 2));
//   addGuard(kernel, below(rows, SMALL_LIMIT));
//   MlirValue count = buildLaunchValue(&b, i32, rows);
#ifndef TILEC_DIALECT_LAUNCH_H
#define TILEC_DIALECT_LAUNCH_H

#include "tilec/Dialect/Interface.h"
#include "tilec/Dialect/Kernel.h"

//===--- What formulas can name -------------------------------------------===//

// The name of a kernel's argument in formulas. It lasts as long as the context.
const char *parameterName(MlirValue argument);
// Each takes an argument of a kernel.
Formula scalarFormula(MlirValue scalar);
Formula addressFormula(MlirValue memory);
Formula sizeFormula(MlirValue view, int axis);
Formula strideFormula(MlirValue view, int axis);
Formula elementsOf(MlirValue view);
// FormulaDisjoint, FormulaDistinct or FormulaExtent.
Formula arrayFormula(MlirValue memory, FormulaKind field);

// Each takes any op, for its context.
Formula launchNumber(MlirOperation op, int64_t number);
Formula launchVariable(MlirOperation op, const char *name);
Formula gridSize(MlirOperation op, int axis);
Formula gridPrograms(MlirOperation op);
Formula multiprocessors(MlirOperation op);

//===--- A variant's steps: tile.launch -----------------------------------===//

typedef struct {
  RecordKind kind;  // RecordGuard, RecordLet, RecordScratch or RecordZeroed.
  Formula variable; // Null for a guard.
  Formula value;    // The condition, the value or the bytes.
} LaunchStep;

// For any other attribute, the value is null.
LaunchStep readLaunchStep(MlirAttribute attribute);
bool hasGuard(MlirOperation kernel, Formula condition);
// What guards that compare a value with numbers say of it.
typedef struct {
  int64_t low, high;
} Range;
Range guardedRange(MlirOperation kernel, Formula value);

// Each adds a step, unless it is there already. A name starts with `$`.
void addGuard(MlirOperation kernel, Formula condition);
Formula addLet(MlirOperation kernel, const char *name, Formula value);
Formula addScratch(MlirOperation kernel, const char *name, Formula bytes);
Formula addZeroedScratch(MlirOperation kernel, const char *name, Formula bytes);
// A variable that holds the value. It is added if the variant has none.
Formula nameValue(MlirOperation kernel, Formula value);

// A guard in tile.applies. Those go before the grid, which for the calls that
// they refuse may be empty, and so end the call, or negative.
void addEarlyGuard(MlirOperation kernel, Formula condition);

//===--- The launch -------------------------------------------------------===//

// The function that the same variant launches after this one; or null.
MlirOperation nextLaunch(MlirOperation kernel);
MlirValue buildLaunchValue(Builder *b, MlirType type, Formula value);
// Blocks are numbered along x alone, with an i32.
MlirValue buildBlockId(Builder *b);
void setBlocks(MlirOperation kernel, Formula count);

#endif
