// Kernel.h: a kernel's signature, however it was written.
#ifndef TILEC_FRONTEND_KERNEL_H
#define TILEC_FRONTEND_KERNEL_H

#include "Lowering.h"

// A parameter that the caller passes.
typedef struct {
  const Parameter *source;
  Value *value;

  MlirAttribute initial; // A scalar's default, if it has one.
  const Value *loadedAs; // The type of a scalar that comes as a view, or null.
} Passed;

typedef struct {
  const Symbol *symbol;
  const Value *view; // The first in which it stands bare.
  int axis;
} Dimension;

typedef struct {
  const Function *function;
  VEC(Passed) passed;
  VEC(Dimension) dimensions;
  const Symbol *grid[3];
  int gridRank;          // As written.
  int64_t warps, stages; // 0 leaves the choice to the compiler.
} Signature;

// A view or a pointer that is a parameter. It has no IR yet.
Value *memoryParameter(Lowering *l, ValueKind kind, Name name, Element element);
// A stand-in for a scalar or a dimension, for lowering the signature.
Value *namedScalar(Lowering *l, SymbolKind kind, Name name, Element element);
// Adds the signature's arguments to the current block, and binds their names.
void addArguments(Lowering *l, const Signature *signature);
// `sizes` is a size or a tuple of them.
void setGrid(Lowering *l, Signature *signature, const Value *sizes);
// Each may be None.
void setWarpsAndStages(Lowering *l, Signature *signature, const Value *warps,
                       const Value *stages);

// Starts the kernel's block, and returns the one that was current.
MlirBlock beginKernel(Lowering *l, const Signature *signature);
// Lowers the body in the current frame, and returns the function.
MlirOperation finishKernel(Lowering *l, const Signature *signature,
                           MlirBlock outer, MlirModule module);

// AxisOrders.c. Obeys each `-D VIEW.order=...` for the kernel's function.
void applyAxisOrders(Lowering *l, MlirOperation kernel);

#endif
