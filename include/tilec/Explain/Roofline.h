// Roofline.h: the least time that a card's memory and arithmetic allow a call.
#ifndef TILEC_EXPLAIN_ROOFLINE_H
#define TILEC_EXPLAIN_ROOFLINE_H

#include "tilec/Hardware/Targets.h"
#include "tilec/Interpreter/Tally.h"

typedef struct {
  Card card;
  double cpuPeak; // Of a CPU, which has no capability: f32 operations a second.
  Tally tally;
  double seconds; // Measured; 0 if not.
} Roofline;

double totalOperations(const Roofline *roofline);
double memorySeconds(const Roofline *roofline);
// 0 if the card's rates are not known.
double arithmeticSeconds(const Roofline *roofline);

#endif
