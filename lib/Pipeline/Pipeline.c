#include "tilec/Pipeline/Pipeline.h"

#include "mlir-c/Pass.h"
#include "tilec/Conversion/TileToLLVM.h"
#include "tilec/IR/Context.h"

#include <pthread.h>
#include <string.h>

enum { OnKernels = 0, OnModule = 1, WhenNamed = 2 };

typedef struct {
  PassFunction *run;
  const char *name;
  int flags;
  const char *summary;
} PassInfo;

// The pipeline, in order.
static const PassInfo passTable[] = {
#define PASS(...) {__VA_ARGS__},
#include "tilec/Transforms/Passes.def"
    {convertToLlvm, "convert-tile-to-llvm", OnModule,
     "Lower to the LLVM and NVVM dialects"},
};

static bool runOnKernels(Pass *pass, PassFunction *run) {
  // Variants that a pass adds go before their kernel, and are not visited.
  FOR_EACH_OP (op, blockOf(pass->module, 0))
    if (opKind(op) == OpFunc && !run(pass, op))
      return false;
  return true;
}

static bool runPass(PassHandle *handle, MlirOperation module,
                    const char *options, const void *data) {
  const PassInfo *info = data;
  Arena arena = {0};
  Pass pass = {&arena,  mlirOperationGetContext(module),
               module,  targetOf(module),
               options, handle};
  if (!pass.target)
    return opError(module, "unknown target '%s'; use " TARGET_NAMES,
                   getStringAttr(module, AttrTarget));
  if (*options && !(info->flags & WhenNamed))
    return opError(module,
                   "%s takes no options; set switches with --tile-configure",
                   info->name);
  if (!checkPreconditions(module))
    return false;
  bool ok = info->flags & OnModule ? info->run(&pass, module)
                                   : runOnKernels(&pass, info->run);
  if (ok && !(info->flags & WhenNamed))
    setStringAttr(module, AttrStage, info->name);
  arenaFree(&arena);
  return ok;
}

static void listPasses(intptr_t first, intptr_t end, Text *list) {
  for (intptr_t i = first; i < end; i++)
    if (!(passTable[i].flags & WhenNamed))
      textFormat(list, "%s%s", list->length ? "," : "", passTable[i].name);
}

static void registerOnce(void) {
  static Text everyPass;
  registerUpstreamPasses();
  for (intptr_t i = 0; i < COUNT_OF(passTable); i++)
    registerModulePass(passTable[i].name, passTable[i].summary, runPass,
                       &passTable[i]);
  listPasses(0, COUNT_OF(passTable), &everyPass);
  registerPipeline("tile-lower",
                   "Run the whole pipeline, down to LLVM and NVVM",
                   everyPass.data);
}

void registerPasses(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, registerOnce);
}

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

static bool runPassesBefore(MlirModule module, intptr_t end,
                            const Observer *observer);

// For a gap in a list: the usual passes before the one that `rest` starts with.
static bool fillGap(MlirModule module, const char *rest,
                    const Observer *observer) {
  rest += strspn(rest, ", ");
  size_t length = strcspn(rest, ",{ ");
  for (intptr_t i = 0; i < COUNT_OF(passTable); i++)
    if (!(passTable[i].flags & WhenNamed) &&
        strlen(passTable[i].name) == length &&
        !strncmp(passTable[i].name, rest, length))
      return runPassesBefore(module, i, observer);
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
    passes += strlen(pass);
    if (!strcmp(name, gap))
      ok = fillGap(module, passes, observer);
    else if ((ok = runTogether(module, pass, true)))
      observe(observer, name, module);
  }
  arenaFree(&arena);
  return ok;
}

static bool runPassesBefore(MlirModule module, intptr_t end,
                            const Observer *observer) {
  MlirOperation op = mlirModuleGetOperation(module);
  const char *stage = getStringAttr(op, AttrStage);
  intptr_t first = stage ? COUNT_OF(passTable) : 0;
  while (first && strcmp(passTable[first - 1].name, stage) != 0)
    first--;
  if (stage && !first)
    return opError(op, "tile.stage is '%s', which names no pass", stage);
  Text list = {0};
  listPasses(first, end, &list);
  bool ok = !list.length || runPasses(module, list.data, observer);
  textFree(&list);
  return ok;
}

#define ADD_LINE_TABLES                                                        \
  "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"

bool runRemainingPasses(MlirModule module, bool isHandMade,
                        const Observer *observer) {
  if (isHandMade || observer)
    return runPassesBefore(module, COUNT_OF(passTable), observer) &&
           runPasses(module, ADD_LINE_TABLES, NULL);
  // Lowered IR is long. Verifying it after each of the seven steps, rather than
  // after the last, would add a tenth to the compiler's time.
  return runTilePasses(module, NULL) &&
         runTogether(module, "convert-tile-to-llvm," ADD_LINE_TABLES, false);
}

bool runTilePasses(MlirModule module, const Observer *observer) {
  return runPassesBefore(module, COUNT_OF(passTable) - 1, observer);
}
