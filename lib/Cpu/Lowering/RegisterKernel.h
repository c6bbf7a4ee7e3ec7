// RegisterKernel.h: the function that multiplies a few rows by packed panels.
#ifndef TILEC_CPU_REGISTERKERNEL_H
#define TILEC_CPU_REGISTERKERNEL_H

#include "Vectors.h"

#include "tilec/Hardware/Cpus.h"

// The depth of a slice of a matmul whose time goes in reading memory.
enum { SliceDepth = 8 };

// What is fixed when it is compiled. Distances are in bytes.
typedef struct {
  MlirType element;
  int rows, vectors, lanes;  // Of the accumulators, which stay in registers.
  int64_t leftRow, leftStep; // From a row of `left` to the next; along a row.
  int64_t sumRow;
  int steps; // Of the depth, in one trip of its loop.
} KernelShape;

static inline int64_t panelWidthOf(const KernelShape *shape) {
  return (int64_t)shape->vectors * shape->lanes;
}

// Sets the most accumulators that leave registers for the operands, for sums
// whose rows are padded to this length.
void chooseAccumulators(const Cpu *cpu, int64_t rowLength, KernelShape *shape);

// Memory that the kernel prefetches as it goes: one line at each step of the
// depth. Each of the first `rows` panels walks along a row.
typedef struct {
  MlirValue first, rows, rowBytes, stepBytes;
} Ahead;

typedef struct {
  MlirValue left, right, sums;
  MlirValue depth, panels;
  MlirValue rightRow, rightPanel; // Bytes to the next row, and the next panel.
  MlirValue isFresh;              // The sums start from zero, and are not read.
  Ahead ahead;
} KernelArguments;

// Adds the function to the module, unless it is there.
void buildKernelCall(Builder *b, const KernelShape *shape,
                     const KernelArguments *arguments);

#endif
