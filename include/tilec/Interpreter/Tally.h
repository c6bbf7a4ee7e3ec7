// Tally.h: the arithmetic and the memory traffic of an interpreted call.
#ifndef TILEC_INTERPRETER_TALLY_H
#define TILEC_INTERPRETER_TALLY_H

#include <stdint.h>

// By the unit that could do it. Matmuls are told apart by their operands' bits.
typedef enum {
  WorkPlain,
  WorkPlain64,
  WorkMatmul8,
  WorkMatmul16,
  WorkMatmul32,
  WorkMatmul64,
  WorkKindCount
} WorkKind;

// If only a sample of the programs ran, their work is scaled up to the grid.
typedef struct {
  // One for each element of a float op, and two for each multiply-add of a
  // matmul. A matmul's rows, columns and depth that are all zero count as
  // padding.
  double operations[WorkKindCount];
  double requestedBytes; // By all loads and stores, within masks and edges.
  double bytes; // The same, but at most one read and one write of each buffer.
  int64_t countedPrograms, programs;
} Tally;

#endif
