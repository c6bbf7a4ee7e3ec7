#include "tilec/Pipeline/Tuned.h"

#include "tilec/Pipeline/Program.h"
#include "tilec/Transforms/Passes.h"
#include "tilec/Tuning/TuningFile.h"

#include <string.h>

typedef struct {
  Arena *arena;
  const char *path;
  CompileInput *input;
  Program program;
  TilecModule *interfaces;
  VEC(Configuration) configurations;
} Application;

// A line of 0 stands for the whole file. Returns false.
PRINTF_LIKE(4)
static bool report(Application *a, int line, const char *severity,
                   const char *format, ...) {
  Text *messages = &a->program.messages;
  textFormat(messages, "tilec: %s: %s", severity, a->path);
  if (line)
    textFormat(messages, ":%d", line);
  textFormat(messages, ": ");
  va_list arguments;
  va_start(arguments, format);
  textFormatList(messages, format, arguments);
  va_end(arguments);
  textFormat(messages, "\n");
  return false;
}

static const TilecKernel *kernelNamed(const Application *a, const char *name) {
  const TilecKernel *kernel;
  return tilecModuleFind(a->interfaces, name, &kernel) == TILEC_OK ? kernel
                                                                   : NULL;
}

static bool hasGraph(const Application *a) {
  size_t count = tilecModuleKernelCount(a->interfaces);
  return count && tilecModuleKernel(a->interfaces, count - 1)->isGraph;
}

static const char *targetName(const CompileOutput *output) {
  return output->target ? output->target : defaultTarget()->name;
}

// What was measured with one GPU's cubin holds for the others that run it.
static bool mayBorrow(const char *name, const TuningEntry *entry) {
  const Target *target = findTarget(name), *tuned = findTarget(entry->target);
  return target && tuned && target != tuned &&
         runsCubinOf(tuned, target->capability);
}

static bool isCompiledFor(const CompileOutput *outputs, intptr_t count,
                          const TuningEntry *entry) {
  for (const CompileOutput *o = outputs; o < outputs + count; o++)
    if (!strcmp(targetName(o), entry->target) ||
        mayBorrow(targetName(o), entry))
      return true;
  return false;
}

// A kernel that graphs call exists only once they are fused.
static bool isOfCallee(const Application *a, const TuningEntry *entry) {
  return entry->signature && !isTritonFile(a->input->fileName);
}

static bool hasWord(const char *text, const char *word) {
  size_t length = strlen(word);
  for (const char *at = text; (at = strstr(at, word)); at++)
    if (at > text && strchr("[ ", at[-1]) && strchr("],", at[length]))
      return true;
  return false;
}

// A graph's entry also covers the values of its integers.
static bool hasSize(const Application *a, const TuningEntry *entry,
                    const char *name) {
  if (isOfCallee(a, entry))
    return hasWord(entry->signature, name);
  const TilecKernel *kernel = kernelNamed(a, entry->kernel);
  bool isKnown = false;
  for (size_t i = 0; i < kernel->dimensionCount; i++)
    isKnown |= strcmp(kernel->dimensions[i], name) == 0;
  for (size_t i = 0; kernel->isGraph && i < kernel->paramCount; i++)
    isKnown |= kernel->params[i]->kind == TILEC_PARAM_SCALAR &&
               kernel->params[i]->type <= TILEC_U64 &&
               strcmp(kernel->params[i]->name, name) == 0;
  return isKnown;
}

static bool checkDimensions(Application *a, const TuningEntry *entry) {
  FOR_EACH (range, entry->sizes) {
    if (!hasSize(a, entry, range->dimension))
      return report(a, entry->line, "error",
                    "kernel '%s' has no dimension '%s'", entry->kernel,
                    range->dimension);
  }
  return true;
}

static bool checkSettings(Application *a, const TuningEntry *entry) {
  FOR_EACH (setting, entry->switches)
    if (!checkSwitch(a->arena, &a->program, *setting))
      return report(a, entry->line, "error", "the entry has a bad switch");
  return true;
}

static bool isExact(const Application *a, const TuningEntry *entry) {
  FOR_EACH (range, entry->sizes)
    if (range->least != range->most)
      return false;
  return isOfCallee(a, entry) ||
         (size_t)entry->sizes.count >=
             kernelNamed(a, entry->kernel)->dimensionCount;
}

static Assignments assignmentsOf(Strings strings) {
  return (Assignments){(const char **)strings.at, strings.count};
}

// Exact sizes never overlap, so those with the same settings can share code.
static void addConfiguration(Application *a, const TuningEntry *entry,
                             const char *target) {
  bool isBorrowed = strcmp(target, entry->target) != 0;
  const char *signature = isOfCallee(a, entry) ? entry->signature : NULL;
  enum { MaxSharing = 32 }; // Each launch tests their sizes one by one.
  FOR_EACH (old, a->configurations) {
    if (isExact(a, entry) && strcmp(old->kernel, entry->kernel) == 0 &&
        strcmp(old->target, target) == 0 && old->isBorrowed == isBorrowed &&
        sameSignature(old->signature, signature) &&
        sameAssignments(assignmentsOf(old->definitions), entry->constants) &&
        sameAssignments(assignmentsOf(old->switches), entry->switches) &&
        old->sizes.count < MaxSharing) {
      VEC_PUSH(a->arena, old->sizes, entry->sizes);
      return;
    }
  }
  Configuration added = {
      entry->kernel,
      target,
      .isBorrowed = isBorrowed,
      .definitions = {entry->constants.at, entry->constants.count},
      .switches = {entry->switches.at, entry->switches.count},
      .signature = signature};
  VEC_PUSH(a->arena, added.sizes, entry->sizes);
  VEC_PUSH(a->arena, a->configurations, added);
}

typedef VEC(const TuningEntry *) Entries;

// A target's own entries come first, and then exact sizes before ranges.
static void addEntries(Application *a, Entries entries, const char *target) {
  for (int round = 0; round < 4; round++)
    FOR_EACH (entry, entries)
      if ((round < 2 ? !strcmp(target, (*entry)->target)
                     : mayBorrow(target, *entry)) &&
          isExact(a, *entry) == (round % 2 == 0))
        addConfiguration(a, *entry, target);
}

static bool applyEntries(Application *a, const TuningFile *file,
                         const CompileOutput *outputs, intptr_t count) {
  const CompileInput *input = a->input;
  uint64_t source = fingerprintProgram(&a->program, input);
  Entries fitting = {0}, stale = {0};
  FOR_EACH (entry, file->entries) {
    bool isNamed =
        isOfCallee(a, entry)
            ? hasGraph(a)
            : kernelNamed(a, entry->kernel) &&
                  sameSignature(entry->signature, input->triton.signature);
    if (!isNamed || !isCompiledFor(outputs, count, entry) ||
        !sameAssignments(entry->definitions, assignmentsOf(input->definitions)))
      continue;
    if (entry->source != source)
      VEC_PUSH(a->arena, stale, entry);
    else if (checkDimensions(a, entry) && checkSettings(a, entry))
      VEC_PUSH(a->arena, fitting, entry);
    else
      return false;
  }
  for (const CompileOutput *o = outputs; o < outputs + count; o++)
    addEntries(a, fitting, targetName(o));

  if (stale.count)
    report(a, stale.at[0]->line, "warning",
           "'%s' has changed since it was tuned, so %td %s left out; run "
           "'tilec tune' again",
           input->fileName, stale.count,
           stale.count == 1 ? "entry is" : "entries are");
  else if (!fitting.count)
    report(a, 0, "warning",
           "it has no entry for '%s' with this target%s and these -D options",
           input->fileName, input->triton.signature ? ", this signature" : "");
  return true;
}

uint64_t fingerprintProgram(const Program *program, const CompileInput *input) {
  Arena arena = {0};
  Text all = {0};
  textAppend(&all, input->source, input->sourceLength);
  FrontendOptions options = frontendOptions(input);
  options.importedSource = &all;
  if (!isTritonFile(input->fileName))
    listKernels(program->context, &options, &arena, &(KernelSummaries){0});
  uint64_t fingerprint = fingerprintSource(all.data, all.length);
  textFree(&all);
  arenaFree(&arena);
  return fingerprint;
}

bool applyTuningFile(Arena *arena, const char *path, CompileInput *input,
                     const CompileOutput *outputs, intptr_t count,
                     Text *messages) {
  Application a = {arena, path, input};
  TuningFile file;
  Text error = {0};
  bool ok = readTuningFile(arena, path, &file, &error);
  if (!ok)
    textFormat(messages, "tilec: error: %s\n", textString(&error));
  ok = ok && openProgram(input, &a.program) &&
       describeProgram(arena, &a.program, &a.interfaces, &(Ops){0}) &&
       applyEntries(&a, &file, outputs, count);
  textAppend(messages, a.program.messages.data, a.program.messages.length);
  textFree(&error);
  tilecModuleUnload(a.interfaces);
  closeProgram(&a.program);
  input->configurations = a.configurations.at;
  input->configurationCount = a.configurations.count;
  return ok;
}
