#include "Choices.h"
#include "SameWork.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/Pipeline/Callees.h"
#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Transforms/Invariance.h"

#include <string.h>

// Combinations of a kernel's choices that are considered at all.
enum { MaxCombinations = 48 };

typedef VEC(const char *) StringList;

typedef struct {
  Arena *arena;
  const CompileInput *input;
  MlirModule module;
  const char *kernel;
  MlirOperation first; // The first of the kernel's default variants.
  Map *roundings;      // Of the default build; empty until a choice needs them.
  bool *hasReplaced;   // Set when a choice takes the place of a default.
} Family;

Strings joinStrings(Arena *arena, Strings a, Strings b) {
  StringList all = {0};
  FOR_EACH (string, a)
    VEC_PUSH(arena, all, *string);
  FOR_EACH (string, b)
    VEC_PUSH(arena, all, *string);
  return (Strings){all.at, all.count};
}

static void inheritSettings(const Family *family, MlirModule build) {

  MlirOperation module = mlirModuleGetOperation(family->module);
  copyAttr(module, mlirModuleGetOperation(build), AttrTarget);
  copyAttr(module, mlirModuleGetOperation(build), AttrSwitches);
}

typedef VEC(MlirAttribute) Attributes;

static void addOperands(Arena *arena, Attributes *all, MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    MlirOperation source = definingOp(operand);
    if (!source.ptr) {
      VEC_PUSH(arena, *all,
               intAttr(mlirOperationGetContext(op),
                       mlirBlockArgumentGetArgNumber(operand)));
      continue;
    }
    for (intptr_t j = 0; j < mlirOperationGetNumAttributes(source); j++)
      VEC_PUSH(arena, *all, mlirOperationGetAttribute(source, j).attribute);
    addOperands(arena, all, source);
  }
}

// What the module's graphs give the kernel, in terms that do not depend on the
// module: the formulas and constants, and the parameters and temporaries by
// number.
static MlirAttribute callsOf(const Family *family, MlirModule module) {
  Attributes all = {0};
  Ops calls = graphCalls(family->arena, mlirModuleGetOperation(module));
  FOR_EACH (call, calls)
    if (stringAttrIs(*call, "callee", family->kernel))
      addOperands(family->arena, &all, *call);
  return mlirArrayAttrGet(mlirModuleGetContext(module), all.count, all.at);
}

// Other choices may allow other merges, or the same ones under other guards.
static bool standsInFor(const Family *family, MlirModule build) {
  MlirOperation kernel =
      findKernel(mlirModuleGetOperation(build), family->kernel);
  return kernel.ptr &&
         getAttr(kernel, AttrFusedFrom).ptr ==
             getAttr(family->first, AttrFusedFrom).ptr &&
         callsOf(family, build).ptr == callsOf(family, family->module).ptr;
}

// `defaults` are the options without the choice.
static MlirModule lowerBuild(const Family *family, FrontendOptions options,
                             FrontendOptions defaults) {
  MlirContext context = mlirModuleGetContext(family->module);
  if (!family->roundings->count &&
      !findDefaultRoundings(context, defaults, family->roundings))
    return (MlirModule){0};
  MlirModule build = lowerChoice(context, options, family->roundings);
  if (build.ptr)
    inheritSettings(family, build);
  return build;
}

// A private kernel is made by its graphs, so those are lowered and fused again.
static MlirModule loadPrivateBuild(const Family *family, Strings choices) {
  FrontendOptions options = frontendOptions(family->input);
  options.form = getStringAttr(family->first, AttrForm);
  options.choices = choices.at;
  options.choiceCount = choices.count;
  MlirModule build =
      lowerBuild(family, options, frontendOptions(family->input));
  if (!build.ptr)
    return build;
  if (!runPasses(build, "tile-fuse", NULL) || !standsInFor(family, build)) {
    mlirModuleDestroy(build);
    return (MlirModule){0};
  }

  FOR_EACH_OP (op, mlirModuleGetBody(build))
    if (!isVariantOf(op, family->kernel))
      mlirOperationDestroy(op);
  return build;
}

static MlirModule loadExportedBuild(const Family *family, Strings definitions) {
  CompileInput input = *family->input;
  input.kernels = (Strings){&family->kernel, 1};
  input.definitions =
      joinStrings(family->arena, input.definitions, definitions);
  FrontendOptions options = frontendOptions(&input);
  // The others were checked against the whole file, and may be for its rest.
  options.checkedDefinitions = family->input->definitions.count;
  FrontendOptions defaults = options;
  defaults.definitionCount = options.checkedDefinitions;
  return lowerBuild(family, options, defaults);
}

// The kernel with more definitions, before any pass; or null.
static MlirModule loadChoice(const Family *family, Strings definitions) {
  return isPrivate(family->first) ? loadPrivateBuild(family, definitions)
                                  : loadExportedBuild(family, definitions);
}

// The same, with more switches, to go beside the default build.
static MlirModule loadBuild(const Family *family, Strings definitions,
                            Strings switches, const char *name) {
  MlirModule build = loadChoice(family, definitions);
  if (!build.ptr)
    return build;
  MlirOperation kernel = firstOp(mlirModuleGetBody(build));
  setStringAttr(kernel, "sym_name",
                arenaFormat(family->arena, "%s_%s", family->kernel, name));
  copyAttr(family->first, kernel, AttrChained);
  bool ok = applySwitch(family->arena, kernel, "general=0");
  FOR_EACH (setting, switches)
    ok = ok && applySwitch(family->arena, kernel, *setting);
  if (ok)
    return build;
  mlirModuleDestroy(build);
  return (MlirModule){0};
}

// Every build must take the default's interface. Its own assertions, which may
// name its constants, become guards.
static bool adoptInterface(const Family *family, MlirOperation kernel) {
  if (sameAttr(kernel, family->first, AttrKernel))
    return true;
  Interface own = interfaceOf(family->arena, kernel),
            wanted = interfaceOf(family->arena, family->first);
  for (intptr_t i = 0; i < own.formals.count; i++)
    if (i >= wanted.formals.count ||
        !sameFormal(&own.formals.at[i], &wanted.formals.at[i]))
      return opError(kernel,
                     "these constants change the kernel's interface at '%s'",
                     own.formals.at[i].name);
  FOR_EACH (assertion, own.assertions)
    addEarlyGuard(kernel, *assertion);
  copyAttr(family->first, kernel, AttrKernel);
  return true;
}

// `sizes` are those of a tuning file's entry, or null for a choice.
static void keepSameOrder(const Family *family, MlirModule build,
                          Formula sizes) {
  if (keepVariantsLike(family->arena, mlirModuleGetOperation(build),
                       lastVariantOf(family->first)) ||
      !sizes)
    return;
  warnAt(mlirOperationGetLocation(family->first),
         arenaFormat(family->arena,
                     "the tuning for %s is left out, since it adds in another "
                     "order, which is not batch-invariant",
                     formulaIs(sizes, 1) ? "this kernel"
                                         : formulaText(family->arena, sizes)));
}

// Moves a build's variants in front of the default ones, and lists those that
// have a cost.
static bool addBuild(const Family *family, MlirModule build, const char *name,
                     Formula guard, const Map *outlines, Ops *added) {
  if (!build.ptr)
    return false;
  MlirOperation kernel = firstOp(mlirModuleGetBody(build));
  if (guard)
    addEarlyGuard(kernel, guard);
  const char *pipeline = family->input->pipeline;
  bool ok = adoptInterface(family, kernel) &&
            (!pipeline || runPasses(build, pipeline, NULL));
  if (ok && !pipeline && outlines->count &&
      (ok = runTilePassesThrough(build, "tile-trim")))
    eraseDuplicates(outlines, build);
  ok = ok && runTilePasses(build, pipeline, NULL);
  if (ok && isBatchInvariant(family->first))
    keepSameOrder(family, build, guard);
  bool isWanted = false; // A variant's later launches go with its first.
  FOR_EACH_OP (variant, mlirModuleGetBody(build)) {
    isWanted |= guard || hasAttr(variant, AttrCost);
    if (!ok || !isWanted)
      continue;
    isWanted = nextLaunch(variant).ptr;
    setStringAttr(variant, AttrVariant,
                  arenaFormat(family->arena, "%s_%s", name,
                              getStringAttr(variant, AttrVariant)));
    mlirOperationMoveBefore(variant, family->first);
    makeSymbolUnique(family->arena, variant);
    if (hasAttr(variant, AttrCost))
      VEC_PUSH(family->arena, *added, variant);
  }
  mlirModuleDestroy(build);
  return ok;
}

static MlirLogicalResult ignoreDiagnostic(MlirDiagnostic diagnostic,
                                          void *data) {
  (void)diagnostic;
  (void)data;
  return mlirLogicalResultSuccess();
}

MlirDiagnosticHandlerID ignoreDiagnostics(MlirContext context) {
  return mlirContextAttachDiagnosticHandler(context, ignoreDiagnostic, NULL,
                                            NULL);
}

// One that was measured for a GPU with more shared memory may not fit. Nor may
// one for another callee with the same name and parameters.
static bool addConfiguration(const Family *family, const Configuration *tuned,
                             const char *name, Ops *added) {
  MlirContext context = mlirModuleGetContext(family->module);
  MlirDiagnosticHandlerID handler = 0;
  bool mayFail =
      tuned->isBorrowed || (tuned->signature && !family->input->callee);
  if (mayFail)
    handler = ignoreDiagnostics(context);
  bool ok = addBuild(
      family, loadBuild(family, tuned->definitions, tuned->switches, name),
      name, isTunedCall(context, tuned), &(Map){0}, added);
  if (mayFail)
    mlirContextDetachDiagnosticHandler(context, handler);
  return ok || mayFail;
}

static bool isFor(const Configuration *tuned, const Family *family,
                  const KernelSummary *summary) {
  if (strcmp(tuned->target,
             targetNameOf(mlirModuleGetOperation(family->module))) != 0)
    return false;
  return tuned->signature
             ? isForCallee(family->arena, tuned, family->first, summary)
             : !isPrivate(family->first) &&
                   !strcmp(tuned->kernel, family->kernel);
}

// Counts them in `number`.
static bool addConfigurations(const Family *family,
                              const KernelSummary *summary, int *number) {
  intptr_t count = family->input->configurationCount;
  for (intptr_t i = 0; i < count; i++) {
    const Configuration *tuned = &family->input->configurations[i];
    if (!isFor(tuned, family, summary))
      continue;
    Ops added = {0};
    const char *name = arenaFormat(family->arena, "tuned%d", ++*number);
    if (!addConfiguration(family, tuned, name, &added))
      return false;
    // A measured configuration beats any estimate, and an earlier entry beats a
    // later one.
    FOR_EACH (variant, added)
      setIntAttr(*variant, AttrPriority, count - i);
  }
  return true;
}

// A choice for each of a kernel's tuned constants.
typedef struct {
  Strings definitions;
  const char *name;
} Combination;

typedef struct {
  Arena *arena;
  const KernelSummary *summary;
  intptr_t *picks;
  VEC(Combination) found;
} Combinations;

static void addPicks(Combinations *all) {
  Arena *arena = all->arena;
  StringList definitions = {0};
  Text name = {0};
  for (intptr_t i = 0; i < all->summary->tuned.count; i++) {
    const TunedConstant *constant = &all->summary->tuned.at[i];
    const char *choice = constant->choices.at[all->picks[i]];
    VEC_PUSH(arena, definitions,
             arenaFormat(arena, "%s=%s", constant->name, choice));
    if (choice[strspn(choice, "0123456789")])
      choice = arenaFormat(arena, "_choice%d", (int)all->picks[i]);
    textFormat(&name, "%s%s%s", i ? "_" : "", constant->name, choice);
  }
  VEC_PUSH(arena, all->found,
           {{definitions.at, definitions.count}, textToArena(&name, arena)});
}

// Adds those that differ from the default in `changes` of the constants from
// `first` on.
static void addChanges(Combinations *all, intptr_t first, intptr_t changes) {
  if (!changes)
    addPicks(all);
  for (intptr_t i = first; changes && i + changes <= all->summary->tuned.count;
       i++) {
    for (intptr_t pick = 1; pick < all->summary->tuned.at[i].choices.count &&
                            all->found.count < MaxCombinations;
         pick++) {
      all->picks[i] = pick;
      addChanges(all, i + 1, changes - 1);
    }
    all->picks[i] = 0;
  }
}

// All but the default, with those nearest to it first.
static Combinations combinationsOf(Arena *arena, const KernelSummary *summary) {
  Combinations all = {arena, summary,
                      ARENA_ARRAY(arena, intptr_t, summary->tuned.count)};
  for (intptr_t changes = 1; changes <= summary->tuned.count; changes++)
    addChanges(&all, 0, changes);
  return all;
}

// Whether the author leaves the tiles' sizes open, and the passes have found
// that plain wgmmas compute each column apart.
static bool maySwap(Arena *arena, MlirOperation last, Ops variants) {
  bool isOpen = false;
  FOR_EACH (variant, variants)
    isOpen |= !sameAttr(*variant, last, AttrGrid);
  MlirOperation mma = nestedOpsOfKind(arena, last, OpMma).at[0];
  return isOpen && hasAttr(last, AttrColumnAxis) &&
         isShared(typeOf(operandOf(mma, 0))) && switchIsOn(last, "widths") &&
         !switchValue(last, "swapped_width", 0);
}

// Whether the variant loads a whole tile into registers, such as a residual.
static bool loadsTile(Arena *arena, MlirOperation variant) {
  Ops loads = nestedOpsOfKind(arena, variant, OpLoad);
  FOR_EACH (load, loads)
    if (withoutUnitAxes(valueShape(resultOf(*load))).rank > 1)
      return true;
  return false;
}

// With swapped operands, the rows of a call get the run-time width. These tiles
// have the widths from 96 to 256 between them.
static void addSwapped(const Family *family, MlirOperation usual, Map *outlines,
                       Ops *variants) {
  Arena *arena = family->arena;
  // The accumulators of 160 x 256 leave no registers for another tile.
  const struct {
    int width, height;
  } tiles[] = {
      {256, 128}, {160, loadsTile(arena, usual) ? 128 : 256}, {128, 128}};
  for (intptr_t i = 0; i < COUNT_OF(tiles); i++) {
    const char *switches[] = {
        arenaFormat(arena, "swapped_width=%d", tiles[i].width),
        arenaFormat(arena, "swapped_height=%d", tiles[i].height)};
    const char *name =
        arenaFormat(arena, "swapped%dx%d", tiles[i].width, tiles[i].height);
    addBuild(family,
             loadBuild(family, (Strings){0},
                       (Strings){switches, COUNT_OF(switches)}, name),
             name, NULL, outlines, variants);
  }
}

static void addChoices(const Family *family, const KernelSummary *summary) {
  Ops variants = {0};
  MlirOperation last = family->first;
  for (MlirOperation op = last; isVariantOf(op, family->kernel);
       op = nextOp(last = op))
    if (hasAttr(op, AttrCost))
      VEC_PUSH(family->arena, variants, op);
  if (!summary->tuned.count || !switchIsOn(last, "choices") ||
      !nestedOpsOfKind(family->arena, last, OpMma).count)
    return;
  intptr_t defaults = variants.count;

  // A combination that does not compile, or does not fit, is simply no choice.
  MlirContext context = mlirModuleGetContext(family->module);
  MlirDiagnosticHandlerID handler = ignoreDiagnostics(context);
  Combinations all = combinationsOf(family->arena, summary);
  Map outlines = {family->arena};
  bool hasDuplicates = !hasFeature(targetOf(last), FeatureWgmma);
  intptr_t noted = 0;
  FOR_EACH (each, all.found) {
    while (hasDuplicates && noted < variants.count)
      noteOutline(&outlines, variants.at[noted++]);
    addBuild(family,
             loadBuild(family, each->definitions, (Strings){0}, each->name),
             each->name, NULL, &outlines, &variants);
  }
  if (maySwap(family->arena, last, variants))
    addSwapped(family, last, &outlines, &variants);
  mlirContextDetachDiagnosticHandler(context, handler);
  if (variants.count)
    keepUsefulVariants(variants, defaults);
}

static bool extendFamily(const Family *family, const KernelSummary *summary) {
  int configurations = 0;
  if (!addConfigurations(family, summary, &configurations))
    return false;
  if (!family->input->callee || !configurations) {
    addChoices(family, summary);
    return true;
  }
  for (MlirOperation op = family->first, next; isVariantOf(op, family->kernel);
       op = next) {
    next = nextOp(op);
    mlirOperationDestroy(op);
  }
  return true;
}

// Whether a copy of the kernel gets through the tile passes.
static bool compiles(const Family *family, MlirOperation kernel) {
  MlirModule build = mlirModuleCreateEmpty(mlirOperationGetLocation(kernel));
  inheritSettings(family, build);
  mlirBlockAppendOwnedOperation(mlirModuleGetBody(build),
                                mlirOperationClone(kernel));
  bool ok = runTilePasses(build, false, NULL);
  mlirModuleDestroy(build);
  return ok;
}

// With `isWhole`, it must take every call that the default would.
static bool standIn(const Family *family, const Combination *choice,
                    bool isWhole) {
  MlirModule build = loadChoice(family, choice->definitions);
  if (!build.ptr)
    return false;
  MlirOperation kernel = firstOp(mlirModuleGetBody(build));
  bool ok = adoptInterface(family, kernel) &&
            (!isWhole || sameAttr(kernel, family->first, AttrApplies)) &&
            compiles(family, kernel);
  if (ok) {
    remark(kernel, "it has the choices %s, since the first ones do not fit %s",
           choice->name, targetOf(kernel)->name);
    copyAttr(family->first, kernel, "sym_name");
    mlirOperationMoveBefore(kernel, family->first);
    mlirOperationDestroy(family->first);
    *family->hasReplaced = true;
  }
  mlirModuleDestroy(build);
  return ok;
}

static bool fitFamily(const Family *family, const KernelSummary *summary) {
  if (compiles(family, family->first))
    return true;
  Combinations all = combinationsOf(family->arena, summary);
  for (int isWhole = 1; isWhole >= 0; isWhole--)
    FOR_EACH (each, all.found)
      if (standIn(family, each, isWhole))
        return true;
  return false;
}

static bool forEachFamily(MlirModule module, const CompileInput *input,
                          bool (*visit)(const Family *family,
                                        const KernelSummary *summary),
                          bool *hasReplaced) {
  Arena arena = {0};
  KernelSummaries kernels = {0};
  FrontendOptions options = frontendOptions(input);
  bool ok =
      listKernels(mlirModuleGetContext(module), &options, &arena, &kernels);
  FOR_EACH_OP (op, mlirModuleGetBody(module))
    if (isPrivate(op) &&
        !(kernels.count && isVariantOf(op, kernels.at[kernels.count - 1].name)))
      VEC_PUSH(&arena, kernels, summarizeCallee(&arena, op));
  FOR_EACH (summary, kernels) {
    Family family = {&arena,
                     input,
                     module,
                     summary->name,
                     findKernel(mlirModuleGetOperation(module), summary->name),
                     &(Map){&arena},
                     hasReplaced};
    // A custom pipeline may have lowered the kernel already.
    ok = ok && (!family.first.ptr || visit(&family, summary));
  }
  arenaFree(&arena);
  return ok;
}

bool buildChoices(MlirModule module, const CompileInput *input) {
  return forEachFamily(module, input, extendFamily, NULL);
}

bool replaceUnfitDefaults(MlirModule module, const CompileInput *input) {
  MlirContext context = mlirModuleGetContext(module);
  MlirDiagnosticHandlerID handler = ignoreDiagnostics(context);
  bool hasReplaced = false;
  bool ok = runPasses(module, "tile-fuse", NULL) &&
            forEachFamily(module, input, fitFamily, &hasReplaced);
  mlirContextDetachDiagnosticHandler(context, handler);
  return ok && hasReplaced;
}
