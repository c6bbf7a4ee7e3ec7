#include "tilec/Analysis/CodeSize.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <string.h>

// Rough counts of instructions, for each element that a thread holds.
enum { PerAccess = 6, PerDivision = 8, PerLibraryCall = 48, PerFmaStep = 4 };
enum { PerReduction = 12 }; // And this many, however few it holds.

static int64_t instructionsPerElement(MlirOperation op) {
  switch (opKind(op)) {
  case OpLoad:
  case OpStore:
  case OpAtomic:
    return PerAccess;
  case OpDot:
    return planOf(op).unit == UnitFma
               ? PerFmaStep
               : productOf(op).k / instructionDepth(productOf(op));
  case OpConstant:
  case OpSplat:
  case OpBroadcast:
  case OpReshape:
    return 0;
  case OpDivF:
  case OpDivSI:
  case OpDivUI:
  case OpRemSI:
  case OpRemUI:
  case OpSqrt:
    return PerDivision;
  case OpExp:
  case OpExp2:
  case OpRsqrt:
    return mlirTypeIsAF32(elementType(typeOf(resultOf(op)))) ? 2
                                                             : PerLibraryCall;
  case OpRemF:
  case OpLibdevice:
    return PerLibraryCall;
  case OpAbsF:
  case OpAbsI:
  case OpFloor:
  case OpCeil:
  case OpTrunc:
  case OpRoundEven:
  case OpFma:
    return 1;
  default:
    return strncmp(opName(op), "math.", 5) ? 1 : PerLibraryCall;
  }
}

static int64_t share(MlirType type, int threads) {
  return isTile(type) ? ceilDiv(elementCount(shapeOf(type)), threads) : 1;
}

static int64_t instructionsOf(MlirOperation op, int threads) {
  if (opKind(op) == OpReduce)
    return PerReduction + share(typeOf(operandOf(op, 0)), threads);
  // A scan combines each element twice.
  if (hasCombinerRegion(opKind(op))) {
    int64_t each = 0;
    FOR_EACH_OP (inner, blockOf(op, 0))
      each += instructionsOf(inner, threads);
    return each * (PerReduction + (1 + (opKind(op) == OpScan)) *
                                      share(typeOf(operandOf(op, 0)), threads));
  }
  int64_t elements =
      opKind(op) == OpStore ? share(accessOf(op).type, threads) : 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    elements += share(typeOf(mlirOperationGetResult(op, i)), threads);
  return elements * instructionsPerElement(op);
}

bool checkCodeSize(Arena *arena, MlirOperation kernel) {
  int threads = warpsOf(kernel) * WarpSize;
  int64_t total = 0;
  MlirOperation last = NO_OP;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    if (total <= MaxInstructions)
      last = *op;
    total += instructionsOf(*op, threads);
  }
  return total <= MaxInstructions ||
         opError(last,
                 "each thread would have about %" PRId64
                 " instructions, and passes the limit of %d here; unroll "
                 "less, or use smaller tiles in a loop, or more warps than %d",
                 total, MaxInstructions, warpsOf(kernel));
}
