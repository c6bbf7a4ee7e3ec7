// Graphs.c: tunes a graph: its own constants first, and then each kernel that
// it calls with those, fused as it will be and at the sizes that it is given.
#include "Tuner.h"

#include "../Report.h"
#include "tilec/Dialect/Interface.h"
#include "tilec/Pipeline/Callees.h"
#include "tilec_inspect.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// A loop may give a kernel other sizes each time.
enum { MaxSizesOfCallee = 8 };

// A call that the graph makes.
typedef struct {
  const char *name;
  TuningEntry entry;
  Settings values;
  const char *missing; // A view that the tuner cannot fill, or null.
} Job;
typedef VEC(Job) Jobs;

typedef struct {
  Tuner *tuner;
  const TuningEntry *calls; // Of the graph.
  Reference graph;
  Call sketch;
  Jobs *jobs; // Those of earlier shapes too.
  intptr_t firstJob;
} Survey;

bool addScalarSizes(Tuner *t, Settings values, TuningEntry *calls) {
  CommandLine line = *t->line;
  line.values = values;
  Call call;
  bool ok = sketchCall(t->arena, t->reference.kernel, &line, &call);
  FOR_EACH (argument, call.arguments) {
    const TilecParam *param = argument->param;
    if (!ok || param->kind != TILEC_PARAM_SCALAR || param->type >= TILEC_U64)
      continue;
    int64_t value =
        (int64_t)hostLoad(hostTypeOf(param->type), &argument->scalar).integer;
    VEC_PUSH(t->arena, calls->sizes, {param->name, value, value});
    ok = value >= 0 ||
         reportError("a graph's entry covers the values of its integers, and "
                     "cannot hold the negative one of '%s'",
                     param->name);
  }
  freeCall(&call);
  return ok;
}

//===--- The graph's calls ------------------------------------------------===//

// The options that name the graph's own views do not apply.
static CommandLine lineForCallee(const Tuner *graph) {
  CommandLine line = *graph->line;
  line.pads = line.offsets = (Settings){0};
  return line;
}

static const char *scalarText(Arena *arena, TilecType type, const void *arg) {
  HostValue value = hostLoad(hostTypeOf(type), arg);
  return value.kind == HostFloat ? arenaFormat(arena, "%.17g", value.real)
         : value.kind == HostSigned
             ? arenaFormat(arena, "%" PRId64, (int64_t)value.integer)
             : arenaFormat(arena, "%" PRIu64, value.integer);
}

static bool sameView(const TilecView *a, const TilecView *b) {
  return a->data == b->data && a->rank == b->rank &&
         !memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes);
}

// An earlier view's name, if the kernel works in place, or else the file that
// the user gave for it. With neither, it gets random data.
static const char *memoryText(const Survey *s, const TilecKernel *kernel,
                              const void *const *args, size_t index) {
  const TilecView *view = args[index];
  for (size_t i = 0; i < index; i++)
    if (kernel->params[i]->kind != TILEC_PARAM_SCALAR &&
        sameView(args[i], view))
      return arenaFormat(s->tuner->arena, "@%s", kernel->params[i]->name);
  FOR_EACH (argument, s->sketch.arguments)
    if (argument->buffer && argument->given && *argument->given != '@' &&
        (view->rank ? sameView(&argument->view, view)
                    : argument->view.data == view->data))
      return argument->given;
  return NULL;
}

static bool isWanted(const Survey *s, const TuningEntry *entry) {
  int others = 0;
  FOR_EACH (job, *s->jobs) {
    if (sameCalls(&job->entry, entry))
      return false;
    others += job - s->jobs->at >= s->firstJob &&
              !strcmp(job->entry.kernel, entry->kernel) &&
              sameSignature(job->entry.signature, entry->signature);
  }
  return others < MaxSizesOfCallee;
}

static TilecStatus noteCall(void *survey, const TilecKernel *kernel,
                            const void *const *args) {
  Survey *s = survey;
  Arena *arena = s->tuner->arena;
  int64_t *sizes = ARENA_ARRAY(arena, int64_t, kernel->dimensionCount), grid[3];
  TilecStatus status =
      tilecCheckCall(kernel, kernel->paramCount, args, sizes, grid);
  if (status != TILEC_OK || !grid[0] || !grid[1] || !grid[2])
    return status;
  MlirOperation op =
      findKernel(mlirModuleGetOperation(s->graph.program.module), kernel->name);
  Job job = {arenaFormat(arena, "%s", kernel->name),
             {calleeName(arena, op), s->calls->target, s->calls->source,
              calleeSignature(arena, op), s->calls->definitions}};
  for (size_t i = 0; i < kernel->dimensionCount; i++) {
    const char *name = arenaFormat(arena, "%s", kernel->dimensions[i]);
    VEC_PUSH(arena, job.entry.sizes, {name, sizes[i], sizes[i]});
    VEC_PUSH(arena, job.values,
             {name, arenaFormat(arena, "%" PRId64, sizes[i])});
  }
  if (!isWanted(s, &job.entry))
    return TILEC_OK;
  for (size_t i = 0; i < kernel->paramCount; i++) {
    const TilecParam *param = kernel->params[i];
    const char *name = arenaFormat(arena, "%s", param->name),
               *text = param->kind == TILEC_PARAM_SCALAR
                           ? scalarText(arena, param->type, args[i])
                           : memoryText(s, kernel, args, i);
    if (text)
      VEC_PUSH(arena, job.values, {name, text});
  }
  CommandLine line = lineForCallee(s->tuner);
  line.values = job.values;
  Call call;
  const char *missing =
      sketchCall(arena, kernel, &line, &call) ? missingData(&call) : NULL;
  job.missing = missing ? arenaFormat(arena, "%s", missing) : NULL;
  freeCall(&call);
  VEC_PUSH(arena, *s->jobs, job);
  return TILEC_OK;
}

static bool listJobs(Tuner *t, const CompileInput *input,
                     const TuningEntry *calls, intptr_t shape, Jobs *jobs) {
  Survey s = {t, calls, .jobs = jobs, jobs->count};
  CommandLine line = *t->line;
  line.values = t->setup.shapes.at[shape];
  bool ok =
      openFusedReference(t->arena, input, &s.graph) &&
      sketchCall(t->arena, s.graph.kernel, &line, &s.sketch) &&
      reportStatus(tilecVisitCalls(s.graph.kernel, s.graph.kernel->paramCount,
                                   launchArguments(&s.sketch), NULL,
                                   &(TilecCallVisitor){noteCall, .data = &s}));
  freeCall(&s.sketch);
  closeReference(&s.graph);
  return ok;
}

//===--- Tuning -----------------------------------------------------------===//

static bool tuneCallee(const Tuner *graph, CompileInput input, const Job *job) {
  if (job->missing) {
    printf("%s is left out, since no file gives the integers that it reads "
           "from '%s'\n",
           job->entry.kernel, job->missing);
    return true;
  }
  Arena *arena = graph->arena;
  CommandLine line = lineForCallee(graph);
  input.callee = job->name;
  Tuner t = {arena,
             &line,
             graph->output,
             input,
             .builds = {arena, graph->builds.output, graph->builds.jobs},
             .setup = {&line, input},
             .device = graph->device,
             .earlier = graph->earlier};
  VEC_PUSH(arena, t.setup.shapes, job->values);
  bool ok = openReference(arena, &input, &t.reference) &&
            makeSpace(&t, job->entry.target) && tuneShape(&t, &job->entry, 0);
  closeTuner(&t);
  fflush(stdout);
  return ok;
}

bool tuneGraph(Tuner *t, const TuningEntry *calls) {
  Jobs jobs = {0};
  bool ok = true;
  for (intptr_t i = 0; i < t->setup.shapes.count && !isInterrupted(); i++) {
    t->saved = (Assignments){0};
    if (t->space.constantCount && !tuneShape(t, &calls[i], i))
      return false;
    stopBuilds(&t->builds);
    stopChild(&t->worker, 0);
    Configuration *best = ARENA_NEW(t->arena, Configuration);
    *best = (Configuration){calls[i].kernel, calls[i].target,
                            .definitions = {t->saved.at, t->saved.count}};
    CompileInput input = t->input;
    input.configurations = best;
    input.configurationCount = t->saved.count > 0;
    intptr_t next = jobs.count;
    if (!listJobs(t, &input, &calls[i], i, &jobs))
      return false;
    // One kernel's failure need not cost the others their entries.
    for (; next < jobs.count && !isInterrupted(); next++)
      ok &= tuneCallee(t, input, &jobs.at[next]);
  }
  return ok;
}
