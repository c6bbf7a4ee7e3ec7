#include "tilec/Analysis/CodeSize.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <string.h>

// Rough counts of instructions, for each element that a thread holds.
enum { PerAccess = 6, PerDivision = 8, PerLibraryCall = 48, PerFmaStep = 4 };
enum { PerReduction = 12 };  // And this many, however few it holds.
enum { OneElementEach = 0 }; // In place of a number of threads.

static int64_t instructionsOf(MlirOperation op, int threads);

static int64_t share(MlirType type, int threads) {
  return isTile(type) && threads != OneElementEach
             ? ceilDiv(elementCount(shapeOf(type)), threads)
             : 1;
}

static int64_t costsNothing(MlirOperation op, int threads) {
  (void)op, (void)threads;
  return 0;
}

static int64_t costsOne(MlirOperation op, int threads) {
  int64_t elements = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    elements += share(typeOf(mlirOperationGetResult(op, i)), threads);
  return elements;
}

static int64_t costsDivision(MlirOperation op, int threads) {
  return PerDivision * costsOne(op, threads);
}

static int64_t costsLibraryCall(MlirOperation op, int threads) {
  return PerLibraryCall * costsOne(op, threads);
}

static int64_t costsTwoInF32(MlirOperation op, int threads) {
  return mlirTypeIsAF32(elementType(typeOf(resultOf(op))))
             ? 2 * costsOne(op, threads)
             : costsLibraryCall(op, threads);
}

static int64_t costsAccess(MlirOperation op, int threads) {
  return PerAccess * share(accessOf(op).type, threads);
}

static int64_t costOfOther(MlirOperation op, int threads) {
  return (strncmp(opName(op), "math.", 5) ? costsOne
                                          : costsLibraryCall)(op, threads);
}

static int64_t costOfDot(MlirOperation op, int threads) {
  Matmul matmul = matmulOf(op);
  return costsOne(op, threads) * (planOf(op).unit == UnitFma
                                      ? PerFmaStep
                                      : matmul.k / instructionDepth(matmul));
}

static int64_t costOfReduce(MlirOperation op, int threads) {
  return PerReduction + share(typeOf(operandOf(op, 0)), threads);
}

// A scan combines each element twice.
static int64_t costOfCombining(MlirOperation op, int threads) {
  int64_t each = 0;
  FOR_EACH_OP (inner, blockOf(op, 0))
    each += instructionsOf(inner, threads);
  return each * (PerReduction + (1 + (opKind(op) == OpScan)) *
                                    share(typeOf(operandOf(op, 0)), threads));
}

static int64_t (*const costs[])(MlirOperation op, int threads) = {
#define OP(kind, name, traits, verify, run, facts, cost, ...) [kind] = (cost),
#include "tilec/IR/Ops.def"
};

static int64_t instructionsOf(MlirOperation op, int threads) {
  return costs[opKind(op)](op, threads);
}

int64_t instructionsPerElement(MlirOperation op) {
  return instructionsOf(op, OneElementEach);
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
