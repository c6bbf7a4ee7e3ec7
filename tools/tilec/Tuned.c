#include "Tuned.h"

#include "Reference.h"
#include "Report.h"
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

static const TilecKernel *kernelNamed(const Application *a, const char *name) {
  const TilecKernel *kernel;
  return tilecModuleFind(a->interfaces, name, &kernel) == TILEC_OK ? kernel
                                                                   : NULL;
}

static bool isCompiledFor(const CompileOutput *outputs, intptr_t count,
                          const char *target) {
  for (const CompileOutput *o = outputs; o < outputs + count; o++)
    if (strcmp(o->target ? o->target : DEFAULT_TARGET, target) == 0)
      return true;
  return false;
}

static bool checkDimensions(const Application *a, const TuningEntry *entry) {
  const TilecKernel *kernel = kernelNamed(a, entry->kernel);
  FOR_EACH (range, entry->sizes) {
    bool isKnown = false;
    for (size_t i = 0; i < kernel->dimensionCount; i++)
      isKnown |= strcmp(kernel->dimensions[i], range->dimension) == 0;
    if (!isKnown)
      return reportError("%s:%d: kernel '%s' has no dimension '%s'", a->path,
                         entry->line, entry->kernel, range->dimension);
  }
  return true;
}

static bool checkSettings(Application *a, const TuningEntry *entry) {
  FOR_EACH (setting, entry->switches)
    if (!checkSwitch(a->arena, &a->program, *setting))
      return reportError("%s:%d: the entry has a bad switch", a->path,
                         entry->line);
  return true;
}

static bool isExact(const Application *a, const TuningEntry *entry) {
  FOR_EACH (range, entry->sizes)
    if (range->least != range->most)
      return false;
  return (size_t)entry->sizes.count ==
         kernelNamed(a, entry->kernel)->dimensionCount;
}

static Assignments assignmentsOf(Strings strings) {
  return (Assignments){(const char **)strings.at, strings.count};
}

// Exact sizes never overlap, so those with the same settings can share code.
static void addConfiguration(Application *a, const TuningEntry *entry) {
  const char *guard = guardOfEntry(a->arena, entry);
  FOR_EACH (old, a->configurations) {
    if (isExact(a, entry) && strcmp(old->kernel, entry->kernel) == 0 &&
        strcmp(old->target, entry->target) == 0 &&
        sameAssignments(assignmentsOf(old->definitions), entry->constants) &&
        sameAssignments(assignmentsOf(old->switches), entry->switches) &&
        strlen(old->guard) < 1000) {
      old->guard = arenaFormat(a->arena, "%s or %s", old->guard, guard);
      return;
    }
  }
  VEC_PUSH(a->arena, a->configurations,
           {entry->kernel,
            entry->target,
            guard,
            {entry->constants.at, entry->constants.count},
            {entry->switches.at, entry->switches.count}});
}

static bool applyEntries(Application *a, const TuningFile *file,
                         const CompileOutput *outputs, intptr_t count) {
  const CompileInput *input = a->input;
  uint64_t source = fingerprintSource(input->source, input->sourceLength);
  VEC(const TuningEntry *) fitting = {0}, stale = {0};
  FOR_EACH (entry, file->entries) {
    if (!kernelNamed(a, entry->kernel) ||
        !isCompiledFor(outputs, count, entry->target) ||
        !sameAssignments(entry->definitions, assignmentsOf(input->definitions)))
      continue;
    if (entry->source != source)
      VEC_PUSH(a->arena, stale, entry);
    else if (checkDimensions(a, entry) && checkSettings(a, entry))
      VEC_PUSH(a->arena, fitting, entry);
    else
      return false;
  }
  FOR_EACH (entry, fitting)
    if (isExact(a, *entry))
      addConfiguration(a, *entry);
  FOR_EACH (entry, fitting)
    if (!isExact(a, *entry))
      addConfiguration(a, *entry);

  if (stale.count)
    reportWarning("%s:%d: '%s' has changed since it was tuned, so %td %s left "
                  "out; run 'tilec tune' again",
                  a->path, stale.at[0]->line, input->fileName, stale.count,
                  stale.count == 1 ? "entry is" : "entries are");
  else if (!fitting.count)
    reportWarning("'%s' has no entry for '%s' with this target and these -D "
                  "options",
                  a->path, input->fileName);
  return true;
}

bool applyTuning(Arena *arena, const CommandLine *line, CompileInput *input,
                 const CompileOutput *outputs, intptr_t count) {
  if (!line->tuning)
    return true;
  Application a = {arena, line->tuning, input};
  TuningFile file;
  Text error = {0};
  bool ok =
      reportUnless(readTuningFile(arena, a.path, &file, &error), &error) &&
      openProgram(input, &a.program) &&
      describeProgram(arena, &a.program, &a.interfaces) &&
      applyEntries(&a, &file, outputs, count);
  tilecModuleUnload(a.interfaces);
  closeProgram(&a.program);
  input->configurations = a.configurations.at;
  input->configurationCount = a.configurations.count;
  return ok;
}
