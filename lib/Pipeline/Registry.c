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

static const Sequence sequences[] = {
#define SEQUENCE(...) {__VA_ARGS__},
#include "tilec/Transforms/Passes.def"
};

// Like MLIR's own registry, these last as long as the process.
static Arena forEver;
static PassList known, usualFor[2]; // GPUs, and CPUs.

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

static MlirLogicalResult noteError(MlirDiagnostic diagnostic, void *hasError) {
  *(bool *)hasError |=
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError;
  return mlirLogicalResultFailure(); // So the next handler is given it too.
}

static bool suits(const PassInfo *pass, bool isForCpu) {
  return pass->flags & (ForAll | WhenNamed) || pass->after ||
         !(pass->flags & ForCpus) == !isForCpu;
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
    return opError(module, "unknown target '%s'; use %s",
                   getStringAttr(module, AttrTarget), targetNames());
  if (!suits(info, cpuOf(module)))
    return opError(module, "--%s is for %s, but the target is %s", info->name,
                   cpuOf(module) ? "GPUs" : "CPUs", targetNameOf(module));
  if (*options && !(info->flags & WhenNamed))
    return opError(module,
                   "%s takes no options; set switches with --tile-configure",
                   info->name);
  bool hasError = false;
  MlirDiagnosticHandlerID handler = mlirContextAttachDiagnosticHandler(
      pass.context, noteError, &hasError, NULL);
  bool ok = checkPreconditions(module) && runChecked(&pass);
  mlirContextDetachDiagnosticHandler(pass.context, handler);
  if (!ok && !hasError)
    opError(module, "--%s failed, and did not say why", info->name);
  arenaFree(&arena);
  return ok && !hasError;
}

static const PassInfo *findKnown(const char *name) {
  FOR_EACH (pass, known)
    if (!strcmp((*pass)->name, name))
      return *pass;
  return NULL;
}

// Upstream's passes declare nothing, and may move or merge ops that use shared
// memory or hold a barrier.
void afterPass(const char *name, MlirOperation op) {
  if (findKnown(name) || !strcmp(name, "strip-debuginfo"))
    return;
  Arena arena = {0};
  Ops kernels = opKind(op) == OpModule ? kernelsOf(&arena, op)
                                       : (Ops){&op, opKind(op) == OpFunc};
  FOR_EACH (kernel, kernels)
    setProperties(*kernel, propertiesOf(*kernel) & ~Perishable);
  arenaFree(&arena);
}

PassRange findUsual(PassList usual, const char *name) {
  for (intptr_t i = 0; i < usual.count; i++)
    if (!strcmp(usual.at[i]->name, name))
      return (PassRange){i, i + 1};
  for (intptr_t i = 0; i < COUNT_OF(sequences); i++)
    if (!strcmp(sequences[i].name, name) &&
        findUsual(usual, sequences[i].last).end)
      return (PassRange){findUsual(usual, sequences[i].first).first,
                         findUsual(usual, sequences[i].last).end};
  return (PassRange){0};
}

PassList usualPasses(bool isForCpu) {
  registerPasses();
  return usualFor[isForCpu];
}

intptr_t conversionIn(PassList usual) {
  return findUsual(usual, "convert-tile-to-llvm").first +
         findUsual(usual, "convert-tile-to-vector").first;
}

void listPasses(PassList usual, PassRange range, Text *list) {
  for (intptr_t i = range.first; i < range.end; i++)
    textFormat(list, "%s%s", i > range.first ? "," : "", usual.at[i]->name);
}

static const char *usualPassOf(const char *sequence, intptr_t i) {
  PassList usual = usualFor[!findUsual(usualFor[false], sequence).end];
  PassRange range = findUsual(usual, sequence);
  return range.first + i < range.end ? usual.at[range.first + i]->name : NULL;
}

static void registerInfo(const PassInfo *pass) {
  registerModulePass(pass->name, pass->summary, runPass, pass);
  VEC_PUSH(&forEver, known, pass);
}

static void registerOnce(void) {
  registerUpstreamPasses();
  for (intptr_t i = 0; i < COUNT_OF(ownPasses); i++) {
    registerInfo(&ownPasses[i]);
    for (int isForCpu = 0; isForCpu < 2; isForCpu++)
      if (!(ownPasses[i].flags & WhenNamed) && suits(&ownPasses[i], isForCpu))
        VEC_PUSH(&forEver, usualFor[isForCpu], &ownPasses[i]);
  }
  for (intptr_t i = 0; i < COUNT_OF(sequences); i++)
    registerSequence(sequences[i].name, sequences[i].summary, usualPassOf);
}

void registerPasses(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, registerOnce);
}

static bool fail(Text *error, const char *format, ...) PRINTF_LIKE(2);
static bool fail(Text *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  textFormatList(error, format, arguments);
  va_end(arguments);
  return false;
}

// Whether every pass would get what it needs, now that `added` is among them.
static bool checkOrder(PassList order, const PassInfo *added, Text *error) {
  Properties held = 0;
  FOR_EACH (each, order) {
    const PassInfo *pass = *each;
    Properties lacked = pass->needs & ~held, early = pass->precedes & held;
    if (lacked && pass == added)
      return fail(error, "--%s needs %s, so it must come after --%s",
                  pass->name, meaningOf(lacked), providerOf(lacked));
    if (lacked)
      return fail(error,
                  "--%s may undo the work of --%s, which --%s needs; put it "
                  "earlier, or say what it keeps with .keeps",
                  added->name, providerOf(lacked), pass->name);
    if (early)
      return fail(error, "--%s must come before --%s", pass->name,
                  pass == added ? providerOf(early) : added->name);
    held = propertiesAfter(pass, held);
  }
  return true;
}

// The usual passes with this one, or none if it has no place among them.
static PassList withPass(PassList usual, const PassInfo *pass) {
  intptr_t place = findUsual(usual, pass->after).end;
  PassList order = {0};
  if (!place || place > conversionIn(usual))
    return order;
  // Passes that ask for one place run in the order in which they were added.
  while (usual.at[place]->after)
    place++;
  for (intptr_t i = 0; i < usual.count; i++) {
    if (i == place)
      VEC_PUSH(&forEver, order, pass);
    VEC_PUSH(&forEver, order, usual.at[i]);
  }
  return order;
}

// It runs for each kind of device that has the pass which it follows.
static bool placePass(const PassInfo *pass, Text *error) {
  PassList orders[] = {withPass(usualFor[false], pass),
                       withPass(usualFor[true], pass)};
  if (!orders[false].count && !orders[true].count)
    return fail(error,
                "--%s cannot follow '%s'; name one of the usual passes before "
                "--convert-tile-to-llvm, which 'tilec-opt --help' lists",
                pass->name, pass->after);
  if (!checkOrder(orders[false], pass, error) ||
      !checkOrder(orders[true], pass, error))
    return false;
  for (int isForCpu = 0; isForCpu < 2; isForCpu++)
    if (orders[isForCpu].count)
      usualFor[isForCpu] = orders[isForCpu];
  return true;
}

bool addPass(const PassInfo *pass, Text *error) {
  registerPasses();
  const char *name = pass->name;
  if (!pass->run || !name || !pass->summary)
    return fail(error, "a pass needs a function, a name and a summary");
  if (findKnown(name) == pass)
    return true;
  if (*name < 'a' ||
      name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
    return fail(error,
                "'%s' cannot name a pass; use a lower-case word such as "
                "'my-pass'",
                name);
  if (isRegistered(name))
    return fail(error, "there is a pass named '%s' already", name);
  if (!pass->after == !(pass->flags & WhenNamed))
    return fail(error,
                "--%s must either be WhenNamed, or say with .after which pass "
                "it follows",
                name);
  if (pass->after && !placePass(pass, error))
    return false;
  registerInfo(pass);
  return true;
}
