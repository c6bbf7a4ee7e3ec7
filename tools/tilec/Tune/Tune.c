// Tune.c: `tilec tune`. It checks what it can, and then takes shapes in turn.
#include "../Commands.h"

#include "../Report.h"
#include "Tuner.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/Pipeline/Tuned.h"
#include "tilec/Support/Cores.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MaxJobs = 256 };

static volatile sig_atomic_t interrupted;

bool isInterrupted(void) { return interrupted; }

static void noteInterrupt(int number) { interrupted = number; }

// A second signal ends the run at once.
static void catchSignals(void) {
  struct sigaction action = {.sa_handler = noteInterrupt,
                             .sa_flags = SA_RESETHAND | SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
  signal(SIGPIPE, SIG_IGN); // A worker may die at any time.
  signal(SIGCHLD, SIG_DFL);
}

bool checkTuneUsage(const CommandLine *line) {
  if (line->targets.count > 1)
    return reportError("tune takes one --target");
  if (line->device == DeviceInterpreter)
    return reportError(
        "tune measures compiled code; use --device gpu, cpu or sim");
  if (!isSource(line->file))
    return reportError("tune needs source, not '%s'", line->file);
  FOR_EACH (search, line->searches) {
    int length = (int)strcspn(*search, "=");
    FOR_EACH (fixed, line->switches)
      if (!strncmp(*fixed, *search, length + 1))
        return reportError("'%.*s' is given to both --switch and --search",
                           length, *search);
  }
  return line->budget > 0 || reportError("--budget must be above 0");
}

// The values given outside --shape, then those of `text`: NAME=VALUE,...
static bool addShape(Tuner *t, const char *text) {
  Settings values = {0};
  FOR_EACH (value, t->line->values)
    VEC_PUSH(t->arena, values, *value);
  for (const char *rest = text; *rest; rest += strspn(rest, ",")) {
    size_t length = strcspn(rest, ",");
    Setting setting;
    if (!splitSetting(t->arena, arenaString(t->arena, rest, length), &setting))
      return reportError("--shape takes NAME=VALUE,..., not '%s'", text);
    VEC_PUSH(t->arena, values, setting);
    rest += length;
  }
  VEC_PUSH(t->arena, t->setup.shapes, values);
  return true;
}

// Fills in which calls a tuning entry applies to, except for its target.
static bool describeCalls(Tuner *t, Settings values, TuningEntry *calls) {
  const TilecKernel *kernel = t->reference.kernel;
  const Words *definitions = &t->line->definitions;
  *calls = (TuningEntry){
      kernel->name,
      .source = fingerprintProgram(&t->reference.program, &t->input),
      .signature = t->line->signature,
      .definitions = {definitions->at, definitions->count}};
  const int64_t *sizes = findDimensions(t->arena, kernel, values);
  for (size_t i = 0; sizes && i < kernel->dimensionCount; i++)
    VEC_PUSH(t->arena, calls->sizes,
             {kernel->dimensions[i], sizes[i], sizes[i]});
  return sizes && (!isOnGraph(t) || addScalarSizes(t, values, calls));
}

static bool readShapes(Tuner *t, TuningEntry **calls) {
  FOR_EACH (text, t->line->shapes)
    if (!addShape(t, *text))
      return false;
  if (!t->line->shapes.count)
    addShape(t, "");
  *calls = ARENA_ARRAY(t->arena, TuningEntry, t->setup.shapes.count);
  for (intptr_t i = 0; i < t->setup.shapes.count; i++) {
    if (!describeCalls(t, t->setup.shapes.at[i], &(*calls)[i]))
      return false;
    for (intptr_t j = 0; j < i; j++)
      if (sameSizes(&(*calls)[j], &(*calls)[i]))
        return reportError("the shapes '%s' and '%s' would share one entry, "
                           "since only dimensions tell entries apart",
                           t->line->shapes.at[j], t->line->shapes.at[i]);
  }
  return true;
}

static bool readKernel(Tuner *t) {
  if (!readInput(t->arena, t->line, t->line->file, &t->input) ||
      !openReference(t->arena, &t->input, &t->reference))
    return false;
  if (isOnGraph(t) && t->line->proposer)
    return reportError("--propose takes a kernel, and '%s' is a graph",
                       t->reference.kernel->name);
  t->input.kernels = (Strings){&t->reference.kernel->name, 1};
  t->setup = (WorkerSetup){t->line, t->input};
  FOR_EACH (setting, t->line->switches)
    if (!checkSwitchOption(t->arena, &t->reference.program, *setting))
      return false;
  return true;
}

// Finds now what would keep the results from being saved.
static bool checkOutput(Tuner *t) {
  const char *name = basename(arenaFormat(t->arena, "%s", t->line->file));
  const char *dot = strrchr(name, '.');
  int stem = (int)(dot ? dot - name : (ptrdiff_t)strlen(name));
  t->output = t->line->output
                  ? t->line->output
                  : arenaFormat(t->arena, "%.*s.tuning", stem, name);
  if (access(dirname(arenaFormat(t->arena, "%s", t->output)), W_OK) != 0)
    return reportError("cannot write '%s': %s", t->output, strerror(errno));
  Text error = {0};
  return access(t->output, F_OK) != 0 ||
         reportUnless(readTuningFile(t->arena, t->output, &t->earlier, &error),
                      &error);
}

static bool openDevice(Tuner *t) {
  Greeting greeting;
  if (!startWorker(t, &greeting))
    return false;
  const Words *targets = &t->line->targets;
  CompileOutput *output = &t->builds.output;
  *output = outputForGpu(targets->count ? targets->at[0] : NULL,
                         capabilityOf(&greeting.device));
  if (isSimulated(t))
    output->goal = ProducePtx;
  t->device = isSimulated(t)
                  ? "the simulator"
                  : arenaFormat(t->arena, "%s", greeting.device.name);
  if (isOnCpu(t))
    t->device = arenaFormat(t->arena, "%s, with %d threads", t->device,
                            greeting.device.multiprocessors);
  return isOnCpu(t) || findTarget(output->target) ||
         reportError("unknown target '%s'; use %s", output->target,
                     targetNames());
}

static bool tuneShapes(Tuner *t, TuningEntry *calls) {
  const char *target = t->builds.output.target;
  printf("tuning for %s on %s%s\n", target, t->device,
         isSimulated(t) ? ", by a count of instructions that says little of a "
                          "GPU's speed"
                        : "");
  for (intptr_t i = 0; i < t->setup.shapes.count; i++)
    calls[i].target = target;
  if (isOnGraph(t))
    return tuneGraph(t, calls);
  for (intptr_t i = 0; i < t->setup.shapes.count && !interrupted; i++) {
    if (!tuneShape(t, &calls[i], i))
      return false;
    fflush(stdout);
  }
  return true;
}

void closeTuner(Tuner *t) {
  stopBuilds(&t->builds);
  stopChild(&t->worker, 0);
  closeReference(&t->reference);
}

bool tuneCommand(Arena *arena, const CommandLine *line) {
  uint64_t jobs = line->jobs ? line->jobs : (uint64_t)coreCount();
  Tuner t = {arena, line,
             .builds = {arena, .jobs = jobs < MaxJobs ? (int)jobs : MaxJobs}};
  TuningEntry *calls = NULL;
  catchSignals();
  bool ok = readKernel(&t) && readShapes(&t, &calls) && checkOutput(&t) &&
            openDevice(&t) && makeSpace(&t, t.builds.output.target) &&
            tuneShapes(&t, calls) &&
            (!interrupted || reportError("interrupted"));
  closeTuner(&t);
  return ok;
}
