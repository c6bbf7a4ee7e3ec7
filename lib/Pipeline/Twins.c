// Twins.c: one image with variants for two budgets of shared memory.
//
//   Before                 After
//   aligned (160 KB)       aligned (160 KB)
//   general (64 KB)        aligned_small (96 KB), as the sibling would have it
//                          general (64 KB)
//
// A launch passes over the variants that its GPU has no room for. So the GPUs
// of the smaller sibling need no image of their own, with every other variant
// compiled again, if each large variant has a twin.

#include "Choices.h"
#include "Siblings.h"

#include "tilec/Dialect/Launch.h"
#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Invariance.h"
#include "tilec/Transforms/Passes.h"

// The first launch of each.
static Ops variantsOf(Arena *arena, MlirModule module) {
  Ops variants = {0};
  bool isLater = false;
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) != OpFunc)
      continue;
    if (!isLater)
      VEC_PUSH(arena, variants, op);
    isLater = nextLaunch(op).ptr;
  }
  return variants;
}

static int64_t sharedBytesOf(MlirOperation first) {
  MlirOperation next = nextLaunch(first);
  return maxInt(getIntAttr(first, AttrShared, 0),
                next.ptr ? sharedBytesOf(next) : 0);
}

static MlirOperation namesake(Ops variants, MlirOperation variant) {
  FOR_EACH (other, variants)
    if (sameAttr(*other, variant, AttrKernel) &&
        sameAttr(*other, variant, AttrVariant))
      return *other;
  return NO_OP;
}

// A split tail is only an alternative, which a GPU can do without.
static bool isNeeded(MlirOperation variant) {
  return !hasAttr(variant, AttrSplitTail) || switchValue(variant, "tail", 0);
}

// Whether the other list has each variant that this one has of the kernel.
static bool matchUp(Ops these, Ops those, MlirOperation kernel) {
  FOR_EACH (variant, these)
    if (sameAttr(*variant, kernel, AttrKernel) && isNeeded(*variant) &&
        !namesake(those, *variant).ptr)
      return false;
  return true;
}

static void addTwin(Arena *arena, MlirOperation large, MlirOperation twin) {
  MlirOperation place = large;
  const char *allowance =
      arenaFormat(arena, "shared=%d", (int)targetOf(large)->limits.sharedBytes);
  for (MlirOperation op = large; op.ptr; op = nextLaunch(place = op))
    applySwitch(arena, op, allowance);
  for (MlirOperation next; twin.ptr; place = twin, twin = next) {
    next = nextLaunch(twin);
    mlirOperationMoveAfter(twin, place);
    setStringAttr(
        twin, AttrVariant,
        arenaFormat(arena, "%s_small", getStringAttr(twin, AttrVariant)));
    setStringAttr(
        twin, "sym_name",
        arenaFormat(arena, "%s_small", getStringAttr(twin, "sym_name")));
    makeSymbolUnique(arena, twin);
  }
}

int64_t neededSharedBytes(MlirModule module) {
  Arena arena = {0};
  int64_t most = 0,
          usual = switchValue(mlirModuleGetOperation(module), "shared", 0);
  Ops variants = variantsOf(&arena, module);
  FOR_EACH (variant, variants)
    if (isNeeded(*variant) && switchValue(*variant, "shared", 0) == usual)
      most = maxInt(most, sharedBytesOf(*variant));
  arenaFree(&arena);
  return most;
}

static void addTwins(Arena *arena, MlirModule module, MlirModule small,
                     const Target *sibling) {
  MlirOperation op = mlirModuleGetOperation(small);
  // Its graphs must merge their calls as the module's did.
  if (!runTilePassesThrough(small, "tile-fuse") ||
      !applyTarget(op, sibling->name) || !runTilePasses(small, false, NULL))
    return;
  Ops own = variantsOf(arena, module), others = variantsOf(arena, small);
  MlirOperation *twins = ARENA_ARRAY(arena, MlirOperation, own.count);
  for (intptr_t i = 0; i < own.count; i++) {
    if (sharedBytesOf(own.at[i]) <= sibling->limits.sharedBytes)
      continue;
    if (!matchUp(own, others, own.at[i]) || !matchUp(others, own, own.at[i]))
      return;
    twins[i] = namesake(others, own.at[i]);
  }
  for (intptr_t i = 0; i < own.count; i++)
    if (twins[i].ptr)
      addTwin(arena, own.at[i], twins[i]);
}

bool runTilePassesForBoth(MlirModule module, const Target *sibling,
                          const Observer *observer) {
  MlirOperation op = mlirModuleGetOperation(module);
  MlirModule small = mlirModuleFromOperation(mlirOperationClone(op));
  bool ok = runTilePasses(module, false, observer);
  // The order of a sum may differ between the targets.
  if (ok && neededSharedBytes(module) > sibling->limits.sharedBytes &&
      !isBatchInvariant(op)) {
    Arena arena = {0};
    MlirContext context = mlirModuleGetContext(module);
    MlirDiagnosticHandlerID handler = ignoreDiagnostics(context);
    addTwins(&arena, module, small, sibling);
    mlirContextDetachDiagnosticHandler(context, handler);
    arenaFree(&arena);
  }
  mlirModuleDestroy(small);
  return ok;
}
