// Frontend.c: reads a file, runs its top level, and lowers its kernels.
#include "tilec/Frontend/Frontend.h"
#include "Roundings.h"

#include "Lowering.h"

#include <string.h>

static void openFile(Lowering *l, const FrontendOptions *options) {
  defineBuiltins(l);
  startFrame(l, &l->file, NULL);
  if (options->sourceLength > MaxSourceBytes)
    fail(l, "a source file has at most %d MiB", MaxSourceBytes >> 20);
  for (intptr_t i = 0; i < options->definitionCount; i++)
    addDefinition(l, options->definitions[i]);
  beginEntry(l);
  l->language->file.open(l, options);
}

typedef void Job(Lowering *l, void *result);

// The caller owns the state, since longjmp may clobber this function's locals.
static bool runJob(Lowering *l, const FrontendOptions *options, Job *job,
                   void *result) {
  if (setjmp(l->failure))
    return false;
  openFile(l, options);
  job(l, result);
  flushPrints(l);
  return true;
}

static bool run(MlirContext context, const FrontendOptions *options, Job *job,
                void *result) {
  Arena arena = {0};
  Interner names = {&arena};
  Lowering l = {
      .arena = &arena,
      .names = &names,
      .symbols = {&names, context},
      .context = context,
      .fileName = stringRef(options->fileName),
      .language = languageOf(options->fileName),
      .triton = options->triton,
      .importing = options->importing,
      .importedFiles = {&arena},
      .importedSource = options->importedSource,
      .printed = options->printed,
      .isBatchInvariant = options->isBatchInvariant,
      .roundings = options->roundings
                       ? &(RoundingNotes){options->roundings, .views = {&arena}}
                       : NULL,
      .detached = mlirRegionCreate(),
      .definitionsByName = {&arena},
      .signatures = {&arena}};
  bool succeeded = runJob(&l, options, job, result);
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
  l->language->file.lower(l, translation->options, translation->module);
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

static void summarizeKernels(Lowering *l, void *result) {
  const Listing *listing = result;
  FOR_EACH (kernel, l->kernels) {
    Tunables tunables = {0};
    if (!l->language->file.listTunables(l, *kernel, &tunables))
      continue;
    KernelSummary summary = {copyText(listing->arena, (*kernel)->name)};
    FOR_EACH (tunable, tunables)
      addTuned(l, &summary, tunable->name, tunable->choices, listing->arena);
    VEC_PUSH(listing->arena, *listing->kernels, summary);
  }
}

bool listKernels(MlirContext context, const FrontendOptions *options,
                 Arena *arena, KernelSummaries *kernels) {
  *kernels = (KernelSummaries){0};
  return run(context, options, summarizeKernels, &(Listing){arena, kernels});
}
