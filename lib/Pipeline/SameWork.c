// SameWork.c: compares two builds by the roundings that the front end notes.
//
//   grid=(N // BN,), BN = tune(32, 64)
//   BN=64 gets:  assert N % 32 == 0 and N % 64 == 0
#include "SameWork.h"

#include "tilec/Dialect/Launch.h"

bool findDefaultRoundings(MlirContext context, FrontendOptions options,
                          Map *defaults) {
  options.printed = NULL;
  options.roundings = defaults;
  MlirModule module = lowerSource(context, &options);
  if (module.ptr)
    mlirModuleDestroy(module);
  return module.ptr;
}

static bool holds(const Roundings *list, Rounding wanted) {
  FOR_EACH (rounding, *list)
    if (rounding->fingerprint == wanted.fingerprint)
      return true;
  return false;
}

// Adds the conditions of the roundings in `own` that `other` does not share.
static Formula addUnshared(Formula all, const Roundings *own,
                           const Roundings *other) {
  FOR_EACH (rounding, *own)
    if (!holds(other, *rounding))
      all = both(all, rounding->isExact);
  return all;
}

// With no default to compare, or too long a condition, it takes no call.
static void assertSameWork(Arena *arena, MlirOperation kernel,
                           const Roundings *own, const Roundings *usual) {
  Formula same = own && usual ? launchNumber(kernel, 1) : NULL;
  if (same)
    same = normalForm(addUnshared(addUnshared(same, usual, own), own, usual));
  if (formulaIs(same, 1))
    return;
  Interface interface = interfaceOf(arena, kernel);
  VEC_PUSH(arena, interface.assertions, same ? same : launchNumber(kernel, 0));
  setInterface(arena, kernel, &interface);
}

MlirModule lowerChoice(MlirContext context, FrontendOptions options,
                       const Map *defaults) {
  Arena arena = {0};
  options.roundings = &(Map){&arena};
  MlirModule module = lowerSource(context, &options);
  FOR_EACH_OP (op, module.ptr ? mlirModuleGetBody(module) : (MlirBlock){0})
    if (opKind(op) == OpFunc)
      assertSameWork(&arena, op, mapGet(options.roundings, interfaceName(op)),
                     mapGet(defaults, interfaceName(op)));
  arenaFree(&arena);
  return module;
}
