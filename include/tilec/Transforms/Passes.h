// Passes.h: the passes on the tile dialect. Each file says what its pass does.
#ifndef TILEC_TRANSFORMS_PASSES_H
#define TILEC_TRANSFORMS_PASSES_H

#include "tilec/Dialect/Kernel.h"
#include "tilec/Dialect/Remarks.h"
#include "tilec/IR/Builder.h"
#include "tilec/IR/Diagnostics.h"

typedef struct {
  Arena *arena; // Freed when the pass ends.
  MlirContext context;
  MlirOperation module;
  const Target *target;
  const char *options; // As in --pass="options".
  PassHandle *handle;
} Pass;

// Runs on one kernel, or once on the module. False after reporting an error.
typedef bool PassFunction(Pass *pass, MlirOperation op);

#define PASS(function, name, flags, summary) PassFunction function;
#include "tilec/Transforms/Passes.def"

// Reports IR that verifies, but that no pass can take.
bool checkPreconditions(MlirOperation module);
// Reports an entry of the op's tile.switches that applySwitch would refuse.
bool checkSwitches(MlirOperation op);

// For passes that follow --tile-layout: reports a tile whose layout is missing,
// or is for another number of warps.
bool checkLayouts(Pass *pass, MlirOperation kernel);

bool applyTarget(MlirOperation module, const char *name);
// Sets one switch, given as NAME=VALUE, on a module or a kernel.
bool applySwitch(Arena *arena, MlirOperation op, const char *setting);

#endif
