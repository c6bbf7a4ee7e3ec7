// Registry.c: makes passes known to MLIR, and holds each to its PassInfo.

#include "Registry.h"

#include "tilec/Bindings/PassManager.h"
#include "tilec/Pipeline/Pipeline.h"

#include <pthread.h>
#include <string.h>

static const PassInfo ownPasses[] = {
#define PASS(...) {__VA_ARGS__},
#include "tilec/Transforms/Passes.def"
};

static const struct {
  const char *name, *first, *last, *summary;
} sequences[] = {
#define SEQUENCE(...) {__VA_ARGS__},
#include "tilec/Transforms/Passes.def"
};

// Like MLIR's own registry, these last as long as the process.
static Arena forEver;
static PassList known, usual;

static Ops kernelsOf(Arena *arena, MlirOperation module) {
  Ops kernels = {0};
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc)
      VEC_PUSH(arena, kernels, op);
  return kernels;
}

static bool runOnKernels(Pass *pass) {
  // Variants that a pass adds go before their kernel, and are not visited.
  FOR_EACH_OP (op, blockOf(pass->module, 0))
    if (opKind(op) == OpFunc && !pass->info->run(pass, op))
      return false;
  return true;
}

static bool runChecked(Pass *pass) {
  const PassInfo *info = pass->info;
  // A kernel that the pass builds from nothing is taken to match the others.
  Properties common = ~0u;
  Ops kernels = kernelsOf(pass->arena, pass->module);
  FOR_EACH (kernel, kernels) {
    if (!checkProperties(pass, *kernel))
      return false;
    common &= propertiesOf(*kernel);
  }
  if (!kernels.count)
    common = 0;
  if (!(info->flags & OnModule ? info->run(pass, pass->module)
                               : runOnKernels(pass)))
    return false;
  kernels = kernelsOf(pass->arena, pass->module);
  FOR_EACH (kernel, kernels)
    setProperties(*kernel,
                  propertiesAfter(info, common | propertiesOf(*kernel)));
  if (!(info->flags & WhenNamed))
    setStringAttr(pass->module, AttrLastPass, info->name);
  return true;
}

static bool runPass(PassHandle *handle, MlirOperation module,
                    const char *options, const void *data) {
  const PassInfo *info = data;
  Arena arena = {0};
  Pass pass = {&arena,  mlirOperationGetContext(module),
               module,  targetOf(module),
               options, handle,
               info};
  if (!pass.target)
    return opError(module, "unknown target '%s'; use " TARGET_NAMES,
                   getStringAttr(module, AttrTarget));
  if (*options && !(info->flags & WhenNamed))
    return opError(module,
                   "%s takes no options; set switches with --tile-configure",
                   info->name);
  bool ok = checkPreconditions(module) && runChecked(&pass);
  arenaFree(&arena);
  return ok;
}

static bool isKnown(const char *name) {
  FOR_EACH (pass, known)
    if (!strcmp((*pass)->name, name))
      return true;
  return false;
}

// Upstream's passes declare nothing, and may move or merge ops that use shared
// memory or hold a barrier.
void afterPass(const char *name, MlirOperation op) {
  if (isKnown(name) || !strcmp(name, "strip-debuginfo"))
    return;
  Arena arena = {0};
  Ops kernels = opKind(op) == OpModule ? kernelsOf(&arena, op)
                                       : (Ops){&op, opKind(op) == OpFunc};
  FOR_EACH (kernel, kernels)
    setProperties(*kernel, propertiesOf(*kernel) & ~Perishable);
  arenaFree(&arena);
}

PassRange findUsual(const char *name) {
  registerPasses();
  for (intptr_t i = 0; i < usual.count; i++)
    if (!strcmp(usual.at[i]->name, name))
      return (PassRange){i, i + 1};
  for (intptr_t i = 0; i < COUNT_OF(sequences); i++)
    if (!strcmp(sequences[i].name, name))
      return (PassRange){findUsual(sequences[i].first).first,
                         findUsual(sequences[i].last).end};
  return (PassRange){0};
}

PassList usualPasses(void) {
  registerPasses();
  return usual;
}

void listPasses(PassRange range, Text *list) {
  for (intptr_t i = range.first; i < range.end; i++)
    textFormat(list, "%s%s", i > range.first ? "," : "", usual.at[i]->name);
}

static const char *usualPassOf(const char *sequence, intptr_t i) {
  PassRange range = findUsual(sequence);
  return range.first + i < range.end ? usual.at[range.first + i]->name : NULL;
}

static void registerOnce(void) {
  registerUpstreamPasses();
  for (const PassInfo *pass = ownPasses; pass < ownPasses + COUNT_OF(ownPasses);
       pass++) {
    registerModulePass(pass->name, pass->summary, runPass, pass);
    VEC_PUSH(&forEver, known, pass);
    if (!(pass->flags & WhenNamed))
      VEC_PUSH(&forEver, usual, pass);
  }
  for (intptr_t i = 0; i < COUNT_OF(sequences); i++)
    registerSequence(sequences[i].name, sequences[i].summary, usualPassOf);
}

void registerPasses(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, registerOnce);
}
