// Matmul.h: the state of a dot that is being lowered.
#ifndef TILEC_CPU_MATMUL_H
#define TILEC_CPU_MATMUL_H

#include "Emitter.h"
#include "RegisterKernel.h"

typedef struct {
  Emitter *e;
  MlirValue left, right;
  KernelShape shape;
  Buffer sums, panels;
  MlirValue rows, columns, depth; // Those that matter.
  MlirValue isZero;               // The sums start from zero.
  MlirValue isFlat;   // It has so few rows that memory is the limit.
  MlirValue from, to; // The slice of the depth.
  // Where the kernel reads that slice of the right operand: packed, or in
  // place.
  MlirValue rightFirst, rightRow, rightPanel;
} Matmul;

// The block in memory that an operand is read from as it is packed.
typedef struct {
  Access access; // With a null memory if there is none.
  MlirValue rowBytes;
} Source;

Source sourceOf(Emitter *e, MlirValue operand);
MlirValue addressIn(Emitter *e, const Source *source, MlirValue row,
                    MlirValue column);

// How many panels hold the columns that matter.
MlirValue emitPanelCount(const Matmul *m);
// Makes the right operand's slice ready, and sets where the kernel reads it.
void emitRight(Matmul *m);

#endif
