// Flow.h: gives each value of a kernel a level, from 0, which is the highest
// that any path to it gives.
#ifndef TILEC_INTERPRETER_FLOW_H
#define TILEC_INTERPRETER_FLOW_H

#include "tilec/IR/Ops.h"

typedef struct Flow Flow;
struct Flow {
  Map levels;
  // For an op with results that is no branch or loop.
  int (*levelOfResults)(const Flow *flow, MlirOperation op);
  const void *data; // For that function.
  bool hasChanged;
};

// `ops` are all of the kernel's, as from nestedOps.
void solveFlow(Flow *flow, Ops ops);

int levelOf(const Flow *flow, MlirValue value);
int highestOperand(const Flow *flow, MlirOperation op);

#endif
