// Passes.h: the passes on the tile dialect. Each file says what its pass does.
#ifndef TILEC_TRANSFORMS_PASSES_H
#define TILEC_TRANSFORMS_PASSES_H

#include "tilec/Dialect/Launch.h"
#include "tilec/Dialect/Remarks.h"
#include "tilec/IR/Builder.h"
#include "tilec/IR/Diagnostics.h"

enum {
#define PROPERTY(name, ...) name##Index,
#include "tilec/Transforms/Properties.def"
};
enum {
#define PROPERTY(name, ...) name = 1 << name##Index,
#include "tilec/Transforms/Properties.def"
  // These depend on the order of all the kernel's ops, so any change to the
  // kernel invalidates them.
  Perishable = Allocated | Synchronized
};
typedef unsigned Properties;

typedef struct Pass Pass;

// Runs on one kernel, or once on the module. False after reporting an error.
typedef bool PassFunction(Pass *pass, MlirOperation op);

// A pass is given each kernel in turn unless it is OnModule. One that is
// WhenNamed runs only if a pipeline names it, and may take options. One of
// tilec's own is for GPUs, unless it is ForCpus or ForAll.
enum { OnKernels = 0, OnModule = 1, WhenNamed = 2, ForCpus = 4, ForAll = 8 };

typedef struct PassInfo {
  PassFunction *run;
  const char *name;
  int flags;
  const char *summary;
  Properties needs;    // Every kernel must have these,
  Properties precedes; // and none of these yet.
  Properties provides;
  Properties keeps; // The Perishable ones that still hold after it.
  // For a plugin's pass: the usual pass or sequence that it follows.
  const char *after;
} PassInfo;

typedef struct {
  const char *name, *first, *last, *summary;
  Properties provides; // For these, errors name the sequence and not its pass.
} Sequence;

// What TILEC_PLUGIN defines. In every version of tilec, `version` comes first.
typedef struct {
  const char *version;
  const PassInfo *passes;
  intptr_t passCount;
} PassPlugin;

struct Pass {
  Arena *arena; // Freed when the pass ends.
  MlirContext context;
  MlirOperation module;
  const Target *target;
  const char *options; // As in --pass="options".
  PassHandle *handle;
  const PassInfo *info;
};

#define PASS(function, ...) PassFunction function;
#include "tilec/Transforms/Passes.def"

// What a kernel's tile.properties lists.
Properties propertiesOf(MlirOperation kernel);
void setProperties(MlirOperation kernel, Properties set);
static inline Properties propertiesAfter(const PassInfo *pass,
                                         Properties before) {
  return (before & (~Perishable | pass->keeps)) | pass->provides;
}
// For messages on the first property of a set: what it means, and the name of
// the pass that provides it.
const char *meaningOf(Properties set);
const char *providerOf(Properties set);

// Reports a kernel that does not meet the pass's `needs` and `precedes`.
bool checkProperties(Pass *pass, MlirOperation kernel);
// Reports a tile whose layout is missing, or is for another number of warps.
bool checkLayouts(Pass *pass, MlirOperation kernel);

// Reports IR that verifies, but that no pass can take.
bool checkPreconditions(MlirOperation module);
// Reports an entry of the op's tile.switches that applySwitch would refuse.
bool checkSwitches(MlirOperation op);

bool applyTarget(MlirOperation module, const char *name);
// Sets one switch, given as NAME=VALUE, on a module or a kernel.
bool applySwitch(Arena *arena, MlirOperation op, const char *setting);

#endif
