#include "tilec/Pipeline/Program.h"

#include "tilec/Dialect/Description.h"
#include "tilec/Hardware/Cpus.h"
#include "tilec/IR/Attributes.h"
#include "tilec/IR/Context.h"
#include "tilec/Interpreter/Interpreter.h"
#include "tilec/Transforms/Passes.h"
#include "tilec_inspect.h"

#include <stdlib.h>
#include <string.h>

bool openProgram(const CompileInput *input, Program *program) {
  *program = (Program){createContext(),
                       .log = {input->fileName, input->source,
                               input->sourceLength, &program->messages}};
  attachDiagnosticLog(program->context, &program->log);
  program->module = loadProgram(program->context, input,
                                input->showsPrints ? &program->messages : NULL);
  return program->module.ptr;
}

void closeProgram(Program *program) {
  if (program->module.ptr)
    mlirModuleDestroy(program->module);
  if (program->context.ptr)
    mlirContextDestroy(program->context);
  textFree(&program->messages);
}

bool checkSwitch(Arena *arena, Program *program, const char *setting) {
  return checkBuildOptions(arena, program, (Strings){&setting, 1},
                           (Strings){0});
}

bool checkBuildOptions(Arena *arena, Program *program, Strings switches,
                       Strings targets) {
  MlirModule scratch =
      mlirModuleCreateEmpty(mlirLocationUnknownGet(program->context));
  MlirOperation op = mlirModuleGetOperation(scratch);
  bool ok = true;
  FOR_EACH (setting, switches)
    ok = ok && applySwitch(arena, op, *setting);
  FOR_EACH (target, targets)
    ok = ok && (!*target || applyTarget(op, *target));
  mlirModuleDestroy(scratch);
  return ok;
}

const char *boundTarget(Arena *arena, const CompileInput *input) {
  if (!isIrFile(input->fileName))
    return NULL;
  // The compiler reports a bad input later on.
  Program program;
  const char *target =
      openProgram(input, &program)
          ? getStringAttr(mlirModuleGetOperation(program.module), AttrTarget)
          : NULL;
  target = target ? arenaFormat(arena, "%s", target) : NULL;
  closeProgram(&program);
  return target;
}

const char *singleTarget(const char *name) {
  if (!strcmp(name, "cpu"))
    return tilecCpuTarget() ? tilecCpuTarget() : cpuAt(0)->name;
  return strcmp(name, "gpu") != 0 ? name : NULL;
}

typedef VEC(const char *) Names;

static void addTarget(Arena *arena, Names *targets, const char *name) {
  FOR_EACH (earlier, *targets)
    if (*earlier && name ? !strcmp(*earlier, name) : *earlier == name)
      return;
  VEC_PUSH(arena, *targets, name);
}

static void addToModule(Arena *arena, Names *targets, const char *name) {
  if (!strcmp(name, "cpu"))
    for (intptr_t i = 0; cpuAt(i); i++)
      addTarget(arena, targets, cpuAt(i)->name);
  else if (!strcmp(name, "gpu"))
    for (intptr_t i = 0; targetAt(i); i++) {
      if (!targetAt(i)->isEmbedded)
        addTarget(arena, targets, targetAt(i)->name);
    }
  else
    addTarget(arena, targets, name);
}

// The default target and the oldest serve every GPU between them. An error for
// either is therefore the source's.
static Strings findOptional(Arena *arena, Names targets, Strings named) {
  Names optional = {0};
  FOR_EACH (name, targets) {
    const Target *target = findTarget(*name);
    bool isNeeded =
        !target || target == defaultTarget() || target == targetForGpu(0);
    FOR_EACH (given, named)
      isNeeded = isNeeded || !strcmp(*given, *name);
    if (!isNeeded)
      VEC_PUSH(arena, optional, *name);
  }
  return (Strings){optional.at, optional.count};
}

const char *resolveTarget(const char *name, Text *error) {
  TilecDeviceInfo device;
  if (strcmp(name, "native") != 0)
    return name;
  if (tilecDeviceInfo(&device) == TILEC_OK)
    return device.kind == TILEC_DEVICE_CPU
               ? singleTarget("cpu")
               : targetForGpu(10 * device.major + device.minor)->name;
  textFormat(error, "the target 'native' needs a GPU: %s", tilecErrorMessage());
  return NULL;
}

Strings chooseTargets(Arena *arena, CompileInput *input, Strings named,
                      bool isModule) {
  Names targets = {0};
  FOR_EACH (name, named) {
    if (isModule)
      addToModule(arena, &targets, *name);
    else
      addTarget(arena, &targets, singleTarget(*name));
  }
  if (!targets.count && isModule && !boundTarget(arena, input))
    addToModule(arena, &targets, "gpu");
  else if (!targets.count)
    addTarget(arena, &targets, NULL);
  input->optionalTargets = findOptional(arena, targets, named);
  input->needsCubins = !isModule;
  return (Strings){targets.at, targets.count};
}

static bool checkStatus(Program *program, TilecStatus status) {
  return status == TILEC_OK || errorAt(mlirLocationUnknownGet(program->context),
                                       "%s", tilecErrorMessage());
}

Ops describeKernels(Arena *arena, const Program *program, Text *description) {
  return describeInterfaces(arena, description,
                            mlirModuleGetOperation(program->module));
}

bool describeProgram(Arena *arena, Program *program, TilecModule **module,
                     Ops *functions) {
  Text description = {0};
  *functions = describeKernels(arena, program, &description);
  const char *text = textToArena(&description, arena);
  MlirLocation nowhere = mlirLocationUnknownGet(program->context);
  if (!functions->count)
    return errorAt(
        nowhere, "it has no kernel that the interpreter can run; IR this far "
                 "lowered needs --device sim or --device gpu, and --reference "
                 "to check it");
  return checkStatus(program, tilecModuleDescribe(text, module));
}

static InterpreterArgument interpreterArgument(const TilecParam *param,
                                               const void *arg, int64_t span) {
  int bytes = (int)tilecTypeBytes(param->type);
  if (param->kind == TILEC_PARAM_SCALAR)
    return (InterpreterArgument){(void *)(arg ? arg : param->defaultValue),
                                 bytes};
  if (param->kind == TILEC_PARAM_POINTER)
    return (InterpreterArgument){*(void *const *)arg, bytes, 1, {span}, {1}};
  const TilecView *view = arg;
  InterpreterArgument result = {view->data, bytes, view->rank};
  memcpy(result.sizes, view->sizes, sizeof(view->sizes));
  memcpy(result.strides, view->strides, sizeof(view->strides));
  return result;
}

typedef struct {
  Program *program;
  const TilecKernel *graph;
  const void *const *args;
  const int64_t *spans;
  bool hasReported;
} GraphRun;

// How many elements a pointer that the graph passes on may reach.
static int64_t spanOf(const GraphRun *run, const TilecView *passed) {
  for (size_t i = 0; !passed->rank && i < run->graph->paramCount; i++)
    if (run->graph->params[i]->kind == TILEC_PARAM_POINTER &&
        *(void *const *)run->args[i] == passed->data)
      return run->spans[i];
  return passed->sizes[0];
}

static TilecStatus interpretCallee(void *data, const TilecKernel *kernel,
                                   const void *const *args) {
  GraphRun *run = data;
  Arena arena = {0};
  int64_t *spans = ARENA_ARRAY(&arena, int64_t, kernel->paramCount);
  for (size_t i = 0; i < kernel->paramCount; i++)
    if (kernel->params[i]->kind == TILEC_PARAM_POINTER)
      spans[i] = spanOf(run, args[i]);
  MlirOperation module = mlirModuleGetOperation(run->program->module);
  run->hasReported = !interpretLaunch(
      run->program, findKernel(module, kernel->name), kernel, args, spans, 0);
  arenaFree(&arena);
  return run->hasReported ? TILEC_ERROR_FAULT : TILEC_OK;
}

static TilecStatus clearMemory(void *data, void *memory, size_t bytes) {
  (void)data;
  memset(memory, 0, bytes);
  return TILEC_OK;
}

// In every float type, all ones is a NaN.
static TilecStatus poisonMemory(void *data, void *memory, size_t bytes) {
  (void)data;
  memset(memory, 0xFF, bytes);
  return TILEC_OK;
}

static bool interpretGraph(GraphRun *run) {
  enum { Alignment = 256 };
  size_t count = run->graph->paramCount, bytes;
  if (!checkStatus(run->program,
                   tilecTemporaryBytes(run->graph, count, run->args, &bytes)))
    return false;
  void *temporaries = aligned_alloc(Alignment, bytes + Alignment);
  if (!temporaries)
    return errorAt(mlirLocationUnknownGet(run->program->context),
                   "there is no memory for %zu bytes of temporaries", bytes);
  TilecStatus status = tilecVisitCalls(
      run->graph, count, run->args, temporaries,
      &(TilecCallVisitor){interpretCallee, clearMemory, poisonMemory, run});
  free(temporaries);
  return !run->hasReported && checkStatus(run->program, status);
}

bool interpretLaunch(Program *program, MlirOperation function,
                     const TilecKernel *kernel, const void *const *args,
                     const int64_t *spans, int64_t programLimit) {
  if (kernel->isGraph)
    return interpretGraph(&(GraphRun){program, kernel, args, spans});
  size_t count = kernel->paramCount;
  int64_t grid[3];
  if (!checkStatus(program, tilecCheckCall(kernel, count, args, NULL, grid)))
    return false;
  Arena arena = {0};
  InterpreterArgument *arguments =
      ARENA_ARRAY(&arena, InterpreterArgument, count);
  for (size_t i = 0; i < count; i++)
    arguments[i] = interpreterArgument(kernel->params[i], args[i], spans[i]);
  bool ok = interpretKernel(function, arguments, (intptr_t)count, grid,
                            programLimit, program->tally, program->races,
                            program->printer, program->stop);
  arenaFree(&arena);
  return ok;
}

bool isFreeOfRaces(Program *program, MlirOperation function,
                   const TilecKernel *kernel, const void *const *args,
                   const int64_t *spans) {
  RaceSearch search = {.isSerial = true, .needsNoResults = true};
  program->races = &search;
  program->printer = (Printer){0};
  interpretLaunch(program, function, kernel, args, spans, 0);
  program->races = NULL;
  if (!search.foundRace)
    textFree(&program->messages);
  return !search.foundRace;
}
