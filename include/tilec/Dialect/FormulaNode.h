// FormulaNode.h: what a #tile.formula holds. Formula.h builds and reads them.
#ifndef TILEC_DIALECT_FORMULANODE_H
#define TILEC_DIALECT_FORMULANODE_H

#include "mlir-c/IR.h"

typedef enum {
  // The leaves.
  FormulaNumber,
  FormulaName,     // A dimension or a scalar parameter.
  FormulaVariable, // What a `let` or a `scratch` step of the variant defines.
  // The fields of the view or the pointer that is named.
  FormulaAddress,
  FormulaDisjoint,
  FormulaDistinct,
  FormulaExtent,
  FormulaSize,
  FormulaStride,
  // What the runtime defines.
  FormulaGrid, // The size of an axis of the declared grid.
  FormulaMultiprocessors,
  FormulaOverlaps,
  // Only analyses use these two, since no launch has a value for them.
  FormulaProgramId,
  FormulaIteration, // Of the loop that `number` other loops enclose.

  // The operators.
  FormulaAdd,
  FormulaSubtract,
  FormulaMultiply,
  FormulaDivide,
  FormulaRemainder,
  FormulaShiftLeft,
  FormulaShiftRight,
  FormulaBitAnd,
  FormulaBitOr,
  FormulaBitXor,
  FormulaEqual,
  FormulaNotEqual,
  FormulaLess,
  FormulaLessEqual,
  FormulaGreater,
  FormulaGreaterEqual,
  FormulaAnd,
  FormulaOr,
  FormulaMin,
  FormulaMax,
  FormulaCeilDiv,
  FormulaNextPowerOfTwo,
  FormulaUnsigned, // Makes its operand, which is an operator, unsigned.
  FormulaSelect,   // The condition is the first operand.
  FormulaKindCount
} FormulaKind;

typedef const struct FormulaNode *Formula;

// Its bytes are its identity, so it must have no padding.
typedef struct FormulaNode {
  FormulaKind kind;
  uint32_t leaves; // A bit for each kind of leaf in it.
  int32_t size;    // Its nodes, with a shared one counted at each use.
  int16_t height;  // Of the tree.
  int16_t nesting; // Of its text, as the runtime's reader counts it.
  int64_t number;  // A number's value, or an axis.
  const char *name;
  Formula operands[3];
  MlirContext context;
} FormulaNode;

#endif
