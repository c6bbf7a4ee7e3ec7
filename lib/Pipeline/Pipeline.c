#include "tilec/Pipeline/Pipeline.h"

#include "Registry.h"
#include "tilec/Bindings/PassManager.h"
#include "tilec/IR/Context.h"

#include <string.h>

// MLIR's message starts with a place in a file that does not exist.
static bool reportBadPipeline(MlirOperation module, const char *message) {
  static const char mark[] = "error: ";
  if (strstr(message, mark))
    message = strstr(message, mark) + strlen(mark);
  return errorAt(mlirLocationUnknownGet(mlirOperationGetContext(module)),
                 "in the pipeline, %.*s; 'tilec-opt --help' lists the passes",
                 (int)strcspn(message, "\n"), message);
}

static bool runTogether(MlirModule module, const char *passes,
                        bool verifiesEach) {
  registerPasses();
  MlirOperation op = mlirModuleGetOperation(module);
  MlirPassManager manager = mlirPassManagerCreateOnOperation(
      mlirModuleGetContext(module), stringRef(opName(op)));
  mlirPassManagerEnableVerifier(manager, verifiesEach);
  watchPasses(manager);
  Text error = {0};
  bool ok = mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                mlirPassManagerGetAsOpPassManager(manager), stringRef(passes),
                appendToText, &error)) ||
            reportBadPipeline(op, textString(&error));
  ok = ok && mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, op)) &&
       (verifiesEach || mlirOperationVerify(op));
  textFree(&error);
  mlirPassManagerDestroy(manager);
  return ok;
}

// The length of a list's first pass, with its options or nested passes.
static size_t firstPassLength(const char *passes) {
  size_t length = 0;
  for (int depth = 0; passes[length] && (depth || passes[length] != ',');
       length++)
    depth += !!strchr("({", passes[length]) - !!strchr(")}", passes[length]);
  return length;
}

static PassList usualOf(MlirModule module) {
  return usualPasses(cpuOf(mlirModuleGetOperation(module)));
}

static bool runRange(MlirModule module, PassRange range,
                     const Observer *observer) {
  Text list = {0};
  listPasses(usualOf(module), range, &list);
  bool ok = !list.length || runPasses(module, list.data, observer);
  textFree(&list);
  return ok;
}

// Runs the usual passes that follow the module's last. Before them, it runs
// again any whose result was invalidated by a pass that a pipeline named.
static bool runPassesBefore(MlirModule module, intptr_t end,
                            const Observer *observer) {
  MlirOperation op = mlirModuleGetOperation(module);
  const char *last = getStringAttr(op, AttrLastPass);
  PassList usual = usualOf(module);
  intptr_t next = last ? findUsual(usual, last).end : 0;
  if (last && !next)
    return opError(op,
                   "tile.last_pass is '%s', which names no pass; if it is a "
                   "plugin's, add --load-pass-plugin",
                   last);
  Properties perished = 0;
  FOR_EACH_OP (kernel, mlirModuleGetBody(module))
    if (opKind(kernel) == OpFunc)
      perished |= Perishable & ~propertiesOf(kernel);
  intptr_t first = 0;
  while (first < next && !(usual.at[first]->provides & perished))
    first++;
  return runRange(module, (PassRange){first, end}, observer);
}

// For a gap in a list: the usual passes before the one that `rest` starts with.
static bool fillGap(Arena *arena, MlirModule module, const char *rest,
                    const Observer *observer) {
  rest += strspn(rest, ", ");
  PassRange next = findUsual(usualOf(module),
                             arenaString(arena, rest, strcspn(rest, ",{ ")));
  if (next.end)
    return runPassesBefore(module, next.first, observer);
  return !*rest ||
         reportBadPipeline(mlirModuleGetOperation(module),
                           "one of the usual passes must follow '...'");
}

bool runPasses(MlirModule module, const char *passes,
               const Observer *observer) {
  static const char gap[] = "...";
  if (!observer && !strstr(passes, gap))
    return runTogether(module, passes, true);
  Arena arena = {0};
  bool ok = true;
  while (ok && *(passes += strspn(passes, ", "))) {
    char *pass = arenaString(&arena, passes, firstPassLength(passes));
    const char *name = arenaString(&arena, pass, strcspn(pass, "({ "));
    PassRange sequence = findUsual(usualOf(module), pass);
    passes += strlen(pass);
    if (!strcmp(name, gap))
      ok = fillGap(&arena, module, passes, observer);
    else if (sequence.end - sequence.first > 1)
      ok = runRange(module, sequence, observer);
    else if ((ok = runTogether(module, pass, true)))
      observe(observer, name, module);
  }
  arenaFree(&arena);
  return ok;
}

#define ADD_LINE_TABLES                                                        \
  "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"

bool runRemainingPasses(MlirModule module, bool isHandMade,
                        const Observer *observer) {
  PassList usual = usualOf(module);
  bool isForCpu = cpuOf(mlirModuleGetOperation(module));
  if (isHandMade || observer)
    return runPassesBefore(module, usual.count, observer) &&
           (isForCpu || runPasses(module, ADD_LINE_TABLES, NULL));
  // Lowered IR is long. Verifying it after each of the seven steps, rather than
  // after the last, would add a tenth to the compiler's time.
  Text list = {0};
  listPasses(usual, (PassRange){conversionIn(usual), usual.count}, &list);
  textFormat(&list, "%s", isForCpu ? "" : "," ADD_LINE_TABLES);
  bool ok = runTilePasses(module, false, NULL) &&
            runTogether(module, list.data, false);
  textFree(&list);
  return ok;
}

static bool runUntil(MlirModule module, intptr_t end, bool isHandMade,
                     const Observer *observer) {
  PassList usual = usualOf(module);
  bool verifiesEach = isHandMade || observer;
  FOR_EACH (pass, usual)
    verifiesEach |= (*pass)->after != NULL; // A plugin's.
  if (verifiesEach)
    return runPassesBefore(module, end, observer);
  // From source, only a fault of tilec's own breaks the IR, and verifying after
  // the last pass still finds it.
  const char *last =
      getStringAttr(mlirModuleGetOperation(module), AttrLastPass);
  Text list = {0};
  listPasses(usual, (PassRange){last ? findUsual(usual, last).end : 0, end},
             &list);
  bool ok = !list.length || runTogether(module, list.data, false);
  textFree(&list);
  return ok;
}

bool runTilePassesThrough(MlirModule module, const char *last) {
  return runUntil(module, findUsual(usualOf(module), last).end, false, NULL);
}

bool runTilePasses(MlirModule module, bool isHandMade,
                   const Observer *observer) {
  return runUntil(module, conversionIn(usualOf(module)), isHandMade, observer);
}
