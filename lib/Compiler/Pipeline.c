#include "tilec/Compiler/Pipeline.h"

#include "mlir-c/Pass.h"
#include "tilec/Conversion/TileToLLVM.h"
#include "tilec/IR/Context.h"

#include <pthread.h>
#include <string.h>

typedef struct {
  const char *name, *summary;
  PassFunction *run;
  bool takesModule; // Rather than each kernel.
  bool isOptional;  // Runs only when named.
} PassInfo;

// The pipeline, in order.
static const PassInfo passTable[] = {
    {"tile-configure", "Set the target and the switches", configure,
     .takesModule = true, .isOptional = true},
    {"tile-simplify", "Fold sums into dots and transposes into loads",
     simplify},
    {"tile-tiling", "Fit tiles to warps and instructions, and make variants",
     tileKernel},
    {"tile-narrow", "Compute in 32 bits the indices that fit", narrowIndices},
    {"tile-trim", "Spare dots the parts of tiles that nothing reads",
     trimTiles},
    {"tile-layout", "Decide which thread holds which element", assignLayouts},
    {"tile-promote-shared", "Put the operands of dots in shared memory",
     promoteShared},
    {"tile-hoist-loads", "Start an epilogue's loads before the products",
     hoistLoads},
    {"tile-split-k", "Share a long sum among the blocks of a cluster",
     splitDepth},
    {"tile-schedule", "Map programs onto thread blocks", scheduleBlocks},
    {"tile-specialize", "Give TMA copies to a producer warp", specializeWarps},
    {"tile-pipeline", "Start copies several iterations early", pipelineLoops},
    {"tile-overlap", "Let wgmmas run on into the next iteration",
     overlapProducts},
    {"tile-allocate-shared", "Place buffers in shared memory", allocateShared},
    {"tile-insert-barriers", "Order the threads' memory accesses",
     insertBarriers},
    {"convert-tile-to-llvm", "Lower to the LLVM and NVVM dialects",
     convertToLlvm, .takesModule = true},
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
                   getStringAttr(module, "tile.target"));
  if (*options && !info->isOptional)
    return opError(module,
                   "%s takes no options; set switches with --tile-configure",
                   info->name);
  if (!checkPreconditions(module))
    return false;
  bool ok = info->takesModule ? info->run(&pass, module)
                              : runOnKernels(&pass, info->run);
  if (ok && !info->isOptional)
    setStringAttr(module, "tile.stage", info->name);
  arenaFree(&arena);
  return ok;
}

static void listPasses(intptr_t first, intptr_t end, Text *list) {
  for (intptr_t i = first; i < end; i++)
    if (!passTable[i].isOptional)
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

bool runPasses(MlirModule module, const char *passes) {
  registerPasses();
  MlirOperation op = mlirModuleGetOperation(module);
  MlirPassManager manager = mlirPassManagerCreateOnOperation(
      mlirModuleGetContext(module), stringRef(opName(op)));
  Text error = {0};
  bool ok = mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                mlirPassManagerGetAsOpPassManager(manager), stringRef(passes),
                appendToText, &error)) ||
            opError(op, "%s", textString(&error));
  ok = ok && mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, op));
  textFree(&error);
  mlirPassManagerDestroy(manager);
  return ok;
}

static bool runPassesBefore(MlirModule module, intptr_t end) {
  MlirOperation op = mlirModuleGetOperation(module);
  const char *stage = getStringAttr(op, "tile.stage");
  intptr_t first = stage ? COUNT_OF(passTable) : 0;
  while (first && strcmp(passTable[first - 1].name, stage) != 0)
    first--;
  if (stage && !first)
    return opError(op, "tile.stage is '%s', which names no pass", stage);
  Text list = {0};
  listPasses(first, end, &list);
  bool ok = !list.length || runPasses(module, list.data);
  textFree(&list);
  return ok;
}

bool runRemainingPasses(MlirModule module) {
  return runPassesBefore(module, COUNT_OF(passTable));
}

bool runTilePasses(MlirModule module) {
  return runPassesBefore(module, COUNT_OF(passTable) - 1);
}
