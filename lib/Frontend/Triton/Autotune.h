// Autotune.h: the constants that a Triton kernel's decorators supply.
#ifndef TILEC_FRONTEND_AUTOTUNE_H
#define TILEC_FRONTEND_AUTOTUNE_H

#include "Python/Python.h"

typedef struct {
  const Value *warps, *stages; // None where the decorators say nothing.
  Items choices; // The places in the list of those that could be taken instead.
  bool changesConstants; // Whether they differ in more than warps and stages.
  Failure failure;       // Why the list could not be read, if it could not.
} Tuning;

// Both set those parameters of the current frame that have no value yet.
Tuning applyAutotune(Lowering *l, const Function *kernel);
void applyHeuristics(Lowering *l, const Function *kernel, Tuning *tuning);

// The parameters that have a value, by name, as Triton passes them to a grid.
const Value *argumentDict(Lowering *l, const Function *kernel);

#endif
