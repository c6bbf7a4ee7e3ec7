// Host.c: modules that run on the interpreter or the simulator.
#include "Compile.h"
#include "Imports.h"
#include "Simulation.h"
#include "Threads.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/Pipeline/Program.h"
#include "tilec_inspect.h"

#include <stdlib.h>
#include <string.h>

struct TilecHostModule {
  Arena arena;
  TilecModule *interfaces;
  // For the simulator.
  TilecCode *code;
  SimulatorOptions simulator;
  // For the interpreter, whose context serves one thread at a time. It also
  // finds the races of a simulated module, if it can run that.
  Program program;
  TilecModule *sourceInterfaces;
  Ops functions;
  Turn turn;
};

void tilecHostModuleFree(TilecHostModule *module) {
  if (!module)
    return;
  tilecModuleUnload(module->interfaces);
  tilecModuleUnload(module->sourceInterfaces);
  tilecCodeFree(module->code);
  closeProgram(&module->program);
  arenaFree(&module->arena);
  free(module);
}

static void takeMessages(Session *session, Program *program) {
  textAppend(&session->messages, program->messages.data,
             program->messages.length);
  textFree(&program->messages);
}

//===--- Compiling --------------------------------------------------------===//

static bool openSource(const Request *request, TilecHostModule *module,
                       TilecModule **interfaces) {
  Imports imports;
  CompileInput input = startImports(&imports, request);
  // The source is copied so that a later fault can quote its line.
  Arena *arena = &module->arena;
  input.fileName = arenaFormat(arena, "%s", input.fileName);
  input.source = arenaString(arena, input.source, input.sourceLength);
  Program *program = &module->program;
  input.showsPrints = true;
  bool ok =
      openProgram(&input, program) &&
      checkBuildOptions(arena, program, input.switches, request->targets) &&
      describeProgram(arena, program, interfaces, &module->functions);
  stopImports(&imports);
  return ok;
}

static TilecStatus prepareInterpreter(Session *session, const Request *request,
                                      TilecHostModule *module) {
  bool ok = openSource(request, module, &module->interfaces);
  takeMessages(session, &module->program);
  return ok ? TILEC_OK : TILEC_ERROR_COMPILE;
}

static TilecStatus prepareSimulator(Session *session, const Request *request,
                                    TilecHostModule *module) {
  const Target *target = findTarget(request->targets.at[0]);
  module->simulator = (SimulatorOptions){target ? target->capability : 0,
                                         .seed = request->seed};
  TRY(obtainCode(session, request, &module->code));
  if (!openSource(request, module, &module->sourceInterfaces))
    module->functions.count = 0;
  textFree(&module->program.messages); // The compiler has said all that.
  return fromRuntime(session,
                     tilecModuleLoad(module->code->data, module->code->bytes,
                                     &module->interfaces));
}

typedef struct {
  Arguments arguments;
  TilecHostModule **module;
} CompileCall;

static TilecStatus doHostCompile(Session *session, void *data) {
  CompileCall *call = data;
  if (!call->module)
    return failWith(session, TILEC_ERROR_ARGUMENT, "'module' is null");
  *call->module = NULL;
  Request request;
  TRY(readRequest(session, &call->arguments, ForHost, &request));
  TilecHostModule *module = calloc(1, sizeof(*module));
  if (!module)
    return failWith(session, TILEC_ERROR_MEMORY, "out of host memory");
  TilecStatus status = request.isSimulated
                           ? prepareSimulator(session, &request, module)
                           : prepareInterpreter(session, &request, module);
  if (status == TILEC_OK)
    *call->module = module;
  else
    tilecHostModuleFree(module);
  return status;
}

TilecStatus tilecHostCompile(size_t sourceCount, const TilecSource *sources,
                             size_t optionCount, const TilecOption *options,
                             TilecHostModule **module) {
  return enterCompiler(
      doHostCompile,
      &(CompileCall){{sourceCount, sources, optionCount, options}, module});
}

//===--- Running ----------------------------------------------------------===//

static TilecStatus checkReach(Session *session, const TilecKernel *kernel,
                              const TilecParam *param, const TilecView *view) {
  int64_t most = INT64_MAX / (int64_t)tilecTypeBytes(param->type);
  if (view->rank != 1 || view->sizes[0] < 0 || view->sizes[0] > most ||
      (view->sizes[0] > 1 && view->strides[0] != 1))
    return failWith(session, TILEC_ERROR_ARGUMENT,
                    "%s: argument '%s' is a pointer, so on the host it needs a "
                    "dense view of rank 1",
                    kernel->name, param->name);
  const char *given = tilecTypeName(view->type);
  if (view->type && view->type != (int32_t)param->type)
    return failWith(session, TILEC_ERROR_ARGUMENT,
                    "%s: argument '%s' holds %s, but needs %s", kernel->name,
                    param->name, given ? given : "an unknown type",
                    tilecTypeName(param->type));
  return TILEC_OK;
}

static void keepPrinted(void *session, const char *text) {
  enum { MostMebibytes = 64, MostBytes = MostMebibytes << 20 };
  Session *s = session;
  if (s->hasLostPrints)
    return;
  s->hasLostPrints = s->printed.length + strlen(text) > MostBytes;
  if (s->hasLostPrints)
    warnOf(s, "the kernel printed over %d MiB, and the rest is dropped",
           MostMebibytes);
  else
    textAppend(&s->printed, text, strlen(text));
}

static TilecStatus interpret(Session *session, TilecHostModule *module,
                             const TilecKernel *kernel, const void *const *args,
                             const int64_t *spans, StopFlag stop) {
  intptr_t index = 0;
  while (tilecModuleKernel(module->interfaces, index) != kernel)
    index++;
  TRY(takeTurn(session, &module->turn, stop));
  module->program.stop = stop;
  module->program.printer = (Printer){keepPrinted, session};
  bool ok = interpretLaunch(&module->program, module->functions.at[index],
                            kernel, args, spans, 0);
  takeMessages(session, &module->program);
  endTurn(&module->turn);
  return ok ? TILEC_OK : TILEC_ERROR_FAULT;
}

typedef struct {
  Session *session;
  TilecHostModule *module;
  const char *kernel;
  const int64_t *spans;
  StopFlag stop;
} RaceCheck;

static TilecStatus checkForRaces(void *data, const void *const *args) {
  const RaceCheck *check = data;
  TilecHostModule *module = check->module;
  bool ok = true;
  TRY(takeTurn(check->session, &module->turn, check->stop));
  module->program.stop = check->stop;
  for (intptr_t i = 0; i < module->functions.count; i++) {
    const TilecKernel *kernel = tilecModuleKernel(module->sourceInterfaces, i);
    if (!strcmp(kernel->name, check->kernel))
      ok = isFreeOfRaces(&module->program, module->functions.at[i], kernel,
                         args, check->spans);
  }
  takeMessages(check->session, &module->program);
  endTurn(&module->turn);
  return ok ? TILEC_OK : TILEC_ERROR_FAULT;
}

typedef struct {
  TilecHostModule *module;
  const char *kernel;
  size_t count;
  const void *const *args;
  const int64_t *reaches; // Null if the pointers' views give them.
  StopFlag stop;
} RunCall;

// Gives an address to each pointer whose array is empty and null, since the
// checks see only the address.
static const void *const *
placeEmptyArrays(Arena *arena, const TilecKernel *kernel, const RunCall *call) {
  static _Alignas(256) char nowhere;
  if (!call->args || call->count != kernel->paramCount)
    return call->args;
  const void **args = ARENA_ARRAY(arena, const void *, call->count);
  for (size_t i = 0; i < call->count; i++) {
    const TilecView *array = args[i] = call->args[i];
    if (kernel->params[i]->kind != TILEC_PARAM_POINTER || !array || array->data)
      continue;
    for (int axis = 0; axis < array->rank && axis < TILEC_MAX_RANK; axis++)
      if (!array->sizes[axis]) {
        TilecView *placed = ARENA_NEW(arena, TilecView);
        *placed = tilecViewTyped(tilecView1(&nowhere, 0), array->type);
        args[i] = placed;
      }
  }
  return args;
}

static TilecStatus doHostRun(Session *session, void *data) {
  RunCall *call = data;
  TilecHostModule *module = call->module;
  if (!module)
    return failWith(session, TILEC_ERROR_ARGUMENT, "'module' is null");
  const TilecKernel *kernel;
  TRY(fromRuntime(session,
                  tilecModuleFind(module->interfaces, call->kernel, &kernel)));
  call->args = placeEmptyArrays(&session->arena, kernel, call);
  // A view starts with its address, so it also serves as a pointer's argument.
  _Static_assert(offsetof(TilecView, data) == 0, "see above");
  TRY(fromRuntime(session,
                  tilecCheckCall(kernel, call->count, call->args, NULL, NULL)));
  int64_t *spans = ARENA_ARRAY(&session->arena, int64_t, kernel->paramCount);
  for (size_t i = 0; i < kernel->paramCount; i++) {
    if (kernel->params[i]->kind != TILEC_PARAM_POINTER)
      continue;
    TilecView view = *(const TilecView *)call->args[i];
    if (call->reaches)
      view = tilecViewTyped(tilecView1(view.data, call->reaches[i]), view.type);
    TRY(checkReach(session, kernel, kernel->params[i], &view));
    spans[i] = view.sizes[0];
  }
  SimulatorOptions simulator = module->simulator;
  simulator.printer = (Printer){keepPrinted, session};
  simulator.stop = call->stop;
  SourceCheck check = {
      checkForRaces,
      &(RaceCheck){session, module, kernel->name, spans, call->stop}};
  return module->code ? simulateLaunch(session, module->code, simulator,
                                       kernel->name, call->args, spans, check)
                      : interpret(session, module, kernel, call->args, spans,
                                  call->stop);
}

TilecStatus tilecHostRun(TilecHostModule *module, const char *kernel,
                         size_t count, const void *const *args) {
  return enterLibrary(doHostRun, &(RunCall){module, kernel, count, args});
}

TilecStatus tilecHostRunBounded(TilecHostModule *module, const char *kernel,
                                size_t count, const void *const *args,
                                const int64_t *reaches,
                                const volatile int *stop) {
  return enterLibrary(doHostRun,
                      &(RunCall){module, kernel, count, args, reaches, stop});
}
