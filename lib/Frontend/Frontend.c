// Frontend.c: reads a file, runs its top level, and lowers its kernels.
#include "tilec/Frontend/Frontend.h"
#include "Graph/Graph.h"

#include "Syntax/Parser.h"
#include "Triton/Triton.h"

#include <string.h>

bool isTritonFile(const char *fileName) {
  const char *ending = strrchr(fileName, '.');
  return ending && !strcmp(ending, ".py");
}

static void keepOnlyKernel(Lowering *l, const char *name) {
  Suggestion suggestion = {name};
  FOR_EACH (kernel, l->kernels) {
    if (!strcmp((*kernel)->name, name)) {
      l->kernels.at = kernel;
      l->kernels.count = 1;
      return;
    }
  }
  FOR_EACH (kernel, l->kernels)
    suggest(&suggestion, (*kernel)->name);
  if (l->kernels.count == 1)
    suggestion.best = l->kernels.at[0]->name;
  fail(l, "there is no kernel '%s'%s", name, suggestionText(l, &suggestion));
}

// What the top level emits is thrown away.
static void refuseEffects(Lowering *l) {
  FOR_EACH_OP (op, l->block)
    if (!isEffectFree(op))
      failAgain(l, (Failure){"only a kernel's body can do this, since the top "
                             "level runs at compile time",
                             mlirOperationGetLocation(op)});
}

// Leaves the file's constants in `file`, and the chosen kernels in `kernels`.
static void runTopLevel(Lowering *l, const FrontendOptions *options) {
  defineBuiltins(l);
  startFrame(l, &l->file, NULL);
  if (options->sourceLength > MaxSourceBytes)
    fail(l, "a source file has at most %d MiB", MaxSourceBytes >> 20);
  for (intptr_t i = 0; i < options->definitionCount; i++)
    addDefinition(l, options->definitions[i]);
  if (l->isTriton) {
    beginEntry(l);
    openTritonFile(l, options);
    return;
  }
  Stmts file = {0};
  SyntaxError error;
  if (!parseFile(l->names, options->source, options->sourceLength, false, &file,
                 &error)) {
    l->position = error.position;
    fail(l, "%s", error.message);
  }
  beginEntry(l);
  lowerStatements(l, file, EndsNothing);
  refuseEffects(l);
  l->position = (Position){0};
  if (!l->kernels.count)
    fail(l, "the file has no kernel; mark one with @kernel(grid=...)");
  if (options->kernel)
    keepOnlyKernel(l, options->kernel);
}

typedef void Task(Lowering *l, void *result);

// The state is the caller's, since a jump may spoil this function's own.
static bool runTask(Lowering *l, const FrontendOptions *options, Task *task,
                    void *result) {
  if (setjmp(l->failure))
    return false;
  runTopLevel(l, options);
  task(l, result);
  flushPrints(l);
  return true;
}

static bool run(MlirContext context, const FrontendOptions *options, Task *task,
                void *result) {
  Arena arena = {0};
  Interner names = {&arena};
  Lowering l = {.arena = &arena,
                .names = &names,
                .symbols = {&names},
                .context = context,
                .fileName = stringRef(options->fileName),
                .isTriton = isTritonFile(options->fileName),
                .triton = options->triton,
                .printed = options->printed,
                .modules = {&arena},
                .bindings = {&arena},
                .detached = mlirRegionCreate(),
                .definitionsByName = {&arena},
                .signatures = {&arena}};
  bool succeeded = runTask(&l, options, task, result);
  mlirRegionDestroy(l.detached);
  arenaFree(&arena);
  return succeeded;
}

typedef struct {
  const FrontendOptions *options;
  MlirModule module;
} Translation;

static void lowerKernels(Lowering *l, void *result) {
  const Translation *translation = result;
  if (l->isTriton) {
    FOR_EACH (kernel, l->kernels)
      lowerTritonKernel(l, *kernel, translation->module);
  } else {
    lowerFile(l, translation->options, translation->module);
  }
  intptr_t checked = translation->options->checkedDefinitions;
  l->definitions.count -= checked;
  if (checked)
    l->definitions.at += checked;
  checkDefinitionsUsed(l);
}

MlirModule lowerSource(MlirContext context, const FrontendOptions *options) {
  MlirModule module = mlirModuleCreateEmpty(
      mlirLocationFileLineColGet(context, stringRef(options->fileName), 1, 1));
  if (run(context, options, lowerKernels, &(Translation){options, module}))
    return module;
  mlirModuleDestroy(module);
  return (MlirModule){0};
}

typedef struct {
  Arena *arena;
  KernelSummaries *kernels;
} Listing;

static const char *copyText(Arena *arena, const char *text) {
  return arenaString(arena, text, strlen(text));
}

static void addTuned(Lowering *l, KernelSummary *summary, const char *name,
                     Items choices, Arena *arena) {
  TunedConstant tuned = {copyText(arena, name)};
  FOR_EACH (choice, choices)
    VEC_PUSH(arena, tuned.choices, copyText(arena, constantText(l, *choice)));
  if (choices.count)
    VEC_PUSH(arena, summary->tuned, tuned);
}

static KernelSummary summarize(Lowering *l, const Function *function,
                               Arena *arena) {
  KernelSummary summary = {copyText(arena, function->name)};
  if (l->isTriton) {
    addTuned(l, &summary, CONFIG_CONSTANT, tritonChoices(l, function), arena);
    return summary;
  }
  Frame frame;
  startFrame(l, &frame, function);
  FOR_EACH (parameter, function->parameters)
    if (isNameExpr(parameter->annotation, "const"))
      addTuned(l, &summary, parameter->name, bindConstant(l, parameter), arena);
  l->frame = &l->file;
  return summary;
}

static void summarizeKernels(Lowering *l, void *result) {
  const Listing *listing = result;
  FOR_EACH (kernel, l->kernels)
    if (l->isTriton || (!isGraph(*kernel) && isExported(l, *kernel)))
      VEC_PUSH(listing->arena, *listing->kernels,
               summarize(l, *kernel, listing->arena));
}

bool listKernels(MlirContext context, const FrontendOptions *options,
                 Arena *arena, KernelSummaries *kernels) {
  *kernels = (KernelSummaries){0};
  return run(context, options, summarizeKernels, &(Listing){arena, kernels});
}
