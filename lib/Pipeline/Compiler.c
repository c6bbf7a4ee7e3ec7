#include "Choices.h"
#include "SameWork.h"
#include "Siblings.h"
#include "Spills.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/IR/Context.h"
#include "tilec/Interpreter/Interpreter.h"
#include "tilec/Pipeline/Callees.h"
#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Target/Native.h"
#include "tilec/Target/Nvptx.h"
#include "tilec/Transforms/Passes.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>

// Passes recurse along chains of values, which can be as long as the kernel.
enum { StackBytes = 512 << 20 };

bool isIrFile(const char *fileName) {
  const char *ending = strrchr(fileName, '.');
  return ending && !strcmp(ending, ".mlir");
}

static bool isAmongKernels(MlirOperation op, Strings kernels) {
  FOR_EACH (name, kernels)
    if (interfaceName(op) && !strcmp(interfaceName(op), *name))
      return true;
  return false;
}

// Lowered IR has no kernels left to choose from, and is taken whole.
static bool checkKernelExists(MlirModule module, const char *name) {
  bool hasOthers = false;
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) != OpFunc && opKind(op) != OpGraph)
      continue;
    if (isAmongKernels(op, (Strings){&name, 1}))
      return true;
    hasOthers = true;
  }
  return !hasOthers || opError(mlirModuleGetOperation(module),
                               "there is no kernel '%s'", name);
}

// Keeps the named kernels and graphs, and what those graphs call.
static bool selectKernels(MlirModule module, Strings kernels) {
  FOR_EACH (name, kernels)
    if (!checkKernelExists(module, *name))
      return false;
  Arena arena = {0};
  Map isCalled = {&arena};
  FOR_EACH_OP (op, mlirModuleGetBody(module))
    if (opKind(op) == OpGraph && !isAmongKernels(op, kernels))
      mlirOperationDestroy(op);
  Ops calls = graphCalls(&arena, mlirModuleGetOperation(module));
  FOR_EACH (call, calls)
    mapSet(&isCalled, getStringAttr(*call, "callee"), call);
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) != OpFunc)
      continue;
    if (isAmongKernels(op, kernels))
      removeAttr(op, AttrPrivate);
    else if (interfaceName(op) && mapGet(&isCalled, interfaceName(op)))
      setUnitAttr(op, AttrPrivate);
    else
      mlirOperationDestroy(op);
  }
  arenaFree(&arena);
  return true;
}

static MlirModule loadIr(MlirContext context, const CompileInput *input) {
  if (input->definitions.count) {
    errorAt(mlirLocationUnknownGet(context),
            "-D cannot change IR; its constants are fixed");
    return (MlirModule){0};
  }
  MlirModule module =
      parseModule(context, (MlirStringRef){input->source, input->sourceLength},
                  input->fileName);
  if (module.ptr &&
      !(checkPreconditions(mlirModuleGetOperation(module)) &&
        (!input->kernels.count || selectKernels(module, input->kernels)))) {
    mlirModuleDestroy(module);
    return (MlirModule){0};
  }
  return module;
}

bool asksForInvariance(const CompileInput *input) {
  static const char name[] = "invariant=";
  const char *value = "0";
  FOR_EACH (setting, input->switches)
    if (!strncmp(*setting, name, strlen(name)))
      value = *setting + strlen(name);
  return strcmp(value, "0") != 0 && strcmp(value, "false") != 0;
}

FrontendOptions frontendOptions(const CompileInput *input) {
  return (FrontendOptions){
      input->fileName,
      input->source,
      input->sourceLength,
      input->kernels,
      input->definitions.at,
      input->definitions.count,
      input->triton,
      input->allowsUnusedDefinitions ? input->definitions.count : 0,
      input->importing,
      .isBatchInvariant = asksForInvariance(input),
      .configurations = input->configurations,
      .configurationCount = input->configurationCount};
}

static MlirModule checked(MlirModule module) {
  if (!module.ptr || checkAssociativity(mlirModuleGetOperation(module)))
    return module;
  mlirModuleDestroy(module);
  return (MlirModule){0};
}

MlirModule loadProgram(MlirContext context, const CompileInput *input,
                       Text *printed) {
  if (isIrFile(input->fileName))
    return loadIr(context, input);
  FrontendOptions options = frontendOptions(input);
  options.printed = printed;
  if (!input->choiceCount)
    return checked(lowerSource(context, &options));
  Arena arena = {0};
  Map roundings = {&arena};
  FrontendOptions defaults = options;
  defaults.definitionCount -= input->choiceCount;
  MlirModule module = findDefaultRoundings(context, defaults, &roundings)
                          ? lowerChoice(context, options, &roundings)
                          : (MlirModule){0};
  arenaFree(&arena);
  return module;
}

static bool configureModule(Arena *arena, MlirOperation module,
                            const CompileInput *input, CompileOutput *output) {
  // IR that no pass has shaped yet can still go to any target.
  const char *own = getStringAttr(module, AttrTarget);
  if (hasAttr(module, AttrLastPass) && output->target &&
      strcmp(output->target, own ? own : defaultTarget()->name) != 0)
    return opError(module,
                   "this IR was made for %s, and cannot be compiled for %s",
                   own ? own : defaultTarget()->name, output->target);
  const char *target = output->target ? output->target
                       : own          ? own
                                      : defaultTarget()->name;
  for (intptr_t i = 0; i < input->switches.count; i++)
    if (!applySwitch(arena, module, input->switches.at[i]))
      return false;
  if (!applyTarget(module, target))
    return false;
  output->target = cpuOf(module) ? cpuOf(module)->name : targetOf(module)->name;
  return true;
}

// Keeps the code to what this ptxas takes, or else to PTX.
static bool suitAssembler(Arena *arena, MlirOperation module,
                          const CompileInput *input, CompileOutput *output,
                          Ptxas *ptxas) {
  MlirLocation nowhere =
      mlirLocationUnknownGet(mlirOperationGetContext(module));
  Text error = {0};
  if (!findPtxas(arena, input->toolkitFolders, ptxas, &error))
    return errorAt(nowhere, "%s", textToArena(&error, arena));
  output->ptxasRelease = ptxas->release;
  int newest = newestPtxOf(ptxas);
  const Target *target = targetOf(module);
  if (target->ptxVersion <= newest)
    return true;
  if (withinPtxVersion(target, newest)->ptxVersion <= newest)
    return applySwitch(arena, module, arenaFormat(arena, "ptx=%d", newest));
  if (!input->needsCubins && !isOptional(input, output)) {
    output->goal = ProducePtx;
    return true;
  }
  int needed = releaseForPtx(target->ptxVersion);
  return errorAt(
      nowhere,
      "%s needs the ptxas of CUDA %d.%d or later, and '%s' is of %d.%d",
      target->name, needed / 10, needed % 10, ptxas->path, ptxas->release / 10,
      ptxas->release % 10);
}

static bool isHandMade(const CompileInput *input) {
  return isIrFile(input->fileName) || input->pipeline;
}

static bool wantsLlvmIr(const CompileOutput *output) {
  return output->observer && output->observer->wantsLlvmIr;
}

static bool generateForGpu(MlirOperation module, Strings toolkits,
                           const Ptxas *ptxas, CompileOutput *output,
                           Text *error) {
  const char *description = output->description.data;
  bool wantsCubin = output->goal == ProduceCubin;
  return (!wantsLlvmIr(output) || emitPtx(module, description, true, toolkits,
                                          &output->llvmIr, error)) &&
         emitPtx(module, description, output->goal == ProduceLlvmIr, toolkits,
                 wantsCubin ? &output->ptx : &output->code, error) &&
         (!wantsCubin || assemble(ptxas, targetOf(module), &output->ptx,
                                  &output->code, &output->log, error));
}

// A CPU's assembly stands for PTX, and its image for a cubin.
static bool generateNative(MlirOperation module, CompileOutput *output,
                           Text *error) {
  return (!wantsLlvmIr(output) ||
          emitNative(module, NativeLlvmIr, &output->llvmIr, error)) &&
         emitNative(module,
                    output->goal == ProduceLlvmIr ? NativeLlvmIr
                    : output->goal == ProducePtx  ? NativeAssembly
                                                  : NativeImage,
                    &output->code, error);
}

static bool generateCode(MlirModule module, const CompileInput *input,
                         const Ptxas *ptxas, CompileOutput *output) {
  MlirOperation op = mlirModuleGetOperation(module);
  if (!runRemainingPasses(module, isHandMade(input), output->observer))
    return false;
  MlirAttribute lines = getAttr(op, AttrDescription);
  if (!stringAt(lines, 0))
    return opError(op, "there is no kernel to compile");
  for (intptr_t i = 0; stringAt(lines, i); i++)
    textFormat(&output->description, "%s\n", stringAt(lines, i));

  Text error = {0};
  bool ok = cpuOf(op) ? generateNative(op, output, &error)
                      : generateForGpu(op, input->toolkitFolders, ptxas, output,
                                       &error);
  if (!ok)
    errorAt(mlirLocationUnknownGet(mlirModuleGetContext(module)), "%s",
            textString(&error));
  textFree(&error);
  return ok;
}

// Of each kernel's default choices. They serve a smaller sibling too, if they
// can.
static bool makeVariants(Arena *arena, MlirModule module,
                         const CompileInput *input, const Observer *observer) {
  MlirOperation op = mlirModuleGetOperation(module);
  const Target *sibling = isHandMade(input) || cpuOf(op)
                              ? NULL
                              : smallerSibling(input, targetOf(op));
  if (!sibling)
    return runTilePasses(module, isHandMade(input), observer);
  if (!switchValue(op, "shared", 0))
    applySwitch(
        arena, op,
        arenaFormat(arena, "shared=%d", (int)sibling->limits.sharedBytes));
  return runTilePassesForBoth(module, sibling, observer);
}

// Lists in `suspects` the kernels that could have more warps.
static bool produce(Arena *arena, MlirModule module, const CompileInput *input,
                    CompileOutput *output, Suspects *suspects) {
  const Observer *observer = output->observer;
  MlirOperation op = mlirModuleGetOperation(module);
  Ptxas ptxas = {0};
  if (output->goal == ProduceCubin && !cpuOf(op) &&
      !suitAssembler(arena, op, input, output, &ptxas))
    return false;
  output->ptxVersion = cpuOf(op) ? 0 : targetOf(op)->ptxVersion;
  observe(observer, "source", module);
  if (input->pipeline && !runPasses(module, input->pipeline, observer))
    return false;
  if (output->goal == ProduceTileIr) {
    printWithLocations(mlirModuleGetOperation(module), &output->code);
    return true;
  }
  if ((input->callee && !isolateCallee(arena, module, input->callee)) ||
      !makeVariants(arena, module, input, observer) ||
      !(isIrFile(input->fileName) || buildChoices(module, input)))
    return false;
  if (input->callee)
    exportCallee(module);
  observe(observer, VARIANTS_CHECKPOINT, module);
  *suspects = listSuspects(arena, mlirModuleGetOperation(module));
  output->sharedBytes = neededSharedBytes(module);
  return generateCode(module, input, &ptxas, output);
}

// What a later build does about the faults of an earlier one.
typedef struct {
  bool replacesDefaults; // The first choices of some tune(...) do not fit.
  MlirAttribute spilled;
} Remedies;

// Keeps the earlier build if this one fails, as more warps may need more shared
// memory than there is.
static bool rebuild(Arena *arena, MlirContext context,
                    const CompileInput *input, Remedies remedies,
                    CompileOutput *output, Suspects *suspects) {
  MlirModule module = loadProgram(context, input, NULL);
  if (!module.ptr)
    return false;
  MlirOperation op = mlirModuleGetOperation(module);
  if (remedies.spilled.ptr)
    setAttr(op, AttrSpilled, remedies.spilled);
  CompileOutput second = {output->target, output->goal, output->observer};
  bool ok =
      configureModule(arena, op, input, &second) &&
      (!remedies.replacesDefaults || replaceUnfitDefaults(module, input)) &&
      produce(arena, module, input, &second, suspects);
  freeCompileOutput(ok ? output : &second);
  if (ok)
    *output = second;
  mlirModuleDestroy(module);
  return ok;
}

typedef struct Job {
  const CompileInput *input;
  CompileOutput *output;
  locale_t locale; // The caller's, which a new thread does not inherit.
  bool isFirst;
  Text messages;
  pthread_t thread;
  bool hasThread, hasFused, ok;
  // Siblings run on one thread, since each may make the next needless.
  struct Job *next;
  bool isFollower;
  Needs needs;
} Job;

// `built` is the latest sibling that has code, or null.
static bool isNeedless(Job *job, MlirModule module, const Job *built) {
  if (!job->next && !job->isFollower)
    return false;
  job->needs = findNeeds(module, findTarget(job->output->target));
  return built &&
         servesAsWell(job->input, &built->needs, built->output, &job->needs);
}

static void build(Job *job, const CompileInput *input, MlirModule module,
                  DiagnosticLog *log) {
  Arena arena = {0};
  MlirContext context = mlirModuleGetContext(module);
  MlirOperation op = mlirModuleGetOperation(module);
  Suspects suspects = {0};
  bool isConfigured = configureModule(&arena, op, input, job->output);
  Text first = {0}, later = {0};
  log->messages = &first;
  job->ok =
      isConfigured && produce(&arena, module, input, job->output, &suspects);
  job->hasFused = hasAttr(op, AttrHasFused);

  log->messages = &later;
  Remedies remedies = {0};
  if (isConfigured && !job->ok && !isHandMade(input) && !cpuOf(op)) {
    remedies.replacesDefaults = true;
    job->ok = rebuild(&arena, context, input, remedies, job->output, &suspects);
  }
  const Text *shown = remedies.replacesDefaults && job->ok ? &later : &first;
  textAppend(&job->messages, shown->data, shown->length);
  remedies.spilled =
      findSpills(context, suspects, textString(&job->output->log));
  // IR may be past the choice of warps.
  if (job->ok && remedies.spilled.ptr && !isIrFile(input->fileName))
    rebuild(&arena, context, input, remedies, job->output, &(Suspects){0});
  log->messages = &job->messages;
  textFree(&first);
  textFree(&later);
  arenaFree(&arena);
}

static void runJob(Job *job, const Job *built) {
  CompileInput forTarget = *job->input;
  const Target *target = findTarget(job->output->target);
  forTarget.triton.capability = target ? target->capability : 0;
  const CompileInput *input = &forTarget;
  DiagnosticLog log = {input->fileName, input->source, input->sourceLength,
                       &job->messages};
  MlirContext context = createContext();
  attachDiagnosticLog(context, &log);
  MlirModule module =
      loadProgram(context, input, job->isFirst ? &job->messages : NULL);
  if (module.ptr && isNeedless(job, module, built)) {
    job->ok = !maySharePtx(input, built->output, job->output) ||
              assembleAgain(input, built->output, job->output, &job->messages);
    mlirModuleDestroy(module);
  } else if (module.ptr) {
    build(job, input, module, &log);
    mlirModuleDestroy(module);
  }
  mlirContextDestroy(context);
}

static void *runSiblings(void *first) {
  const Job *built = NULL;
  for (Job *job = first; job; job = job->next) {
    uselocale(job->locale);
    runJob(job, built);
    if (!job->ok && !isOptional(job->input, job->output))
      break;
    built = job->ok && job->output->code.length ? job : built;
  }
  return NULL;
}

static const char *firstCause(const Text *messages, int *length) {
  const char *cause = strstr(textString(messages), "error: ");
  cause = cause ? cause + strlen("error: ") : "";
  *length = (int)strcspn(cause, "\n");
  return cause;
}

// Its GPUs then get an earlier target's code, as far as that fits them.
static void leaveOut(Job *job, Text *messages) {
  int length;
  const char *cause = firstCause(&job->messages, &length);
  textFormat(messages, "%s: note: the module leaves out %s: %.*s\n",
             job->input->fileName, job->output->target, length, cause);
  freeCompileOutput(job->output);
}

static CompileInput withoutFusion(Arena *arena, const CompileInput *input) {
  CompileInput unfused = *input;
  unfused.switches = joinStrings(arena, input->switches,
                                 (Strings){(const char *[]){"fuse=0"}, 1});
  return unfused;
}

// Whether it is only a merged kernel that the job's target has no room for.
static bool compilesUnfused(const Job *job) {
  Arena arena = {0};
  CompileInput input = withoutFusion(&arena, job->input);
  input.optionalTargets = (Strings){0};
  input.needsCubins = true;
  CompileOutput output = {job->output->target, ProduceCubin};
  Text messages = {0};
  bool ok = compile(&input, &output, 1, &messages);
  textFree(&messages);
  freeCompileOutput(&output);
  arenaFree(&arena);
  return ok;
}

static void follow(Job *leader, Job *follower) {
  leader->next = follower;
  follower->isFollower = true;
}

static bool runJobs(const CompileInput *input, CompileOutput *outputs,
                    intptr_t count, Text *messages, bool *hasFused) {
  Arena arena = {0};
  Job *jobs = ARENA_ARRAY(&arena, Job, count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, StackBytes);
  for (intptr_t i = 0; i < count; i++)
    jobs[i] = (Job){input, &outputs[i], uselocale((locale_t)0), !i};
  for (intptr_t i = 1; i < count; i++)
    if (mayShareCubin(input, &outputs[i - 1], &outputs[i]))
      follow(&jobs[i - 1], &jobs[i]);
    else if (maySharePtx(input, &outputs[i], &outputs[i - 1]))
      follow(&jobs[i], &jobs[i - 1]);
  for (Job *job = jobs; job < jobs + count; job++)
    job->hasThread =
        !job->isFollower &&
        !pthread_create(&job->thread, &attributes, runSiblings, job);
  pthread_attr_destroy(&attributes);

  for (Job *job = jobs; job < jobs + count; job++)
    if (job->hasThread)
      pthread_join(job->thread, NULL);
    else if (!job->isFollower)
      runSiblings(job);

  // Targets mostly fail alike, so only the first failure is shown.
  bool ok = true;
  for (intptr_t i = 0; i < count; i++) {
    Job *job = &jobs[i];
    bool mayFail = isOptional(input, job->output);
    if (ok && mayFail && !job->ok && !(job->hasFused && compilesUnfused(job))) {
      leaveOut(job, messages);
    } else if (ok) {
      if (!mayFail || !job->ok)
        textAppend(messages, job->messages.data, job->messages.length);
      ok = job->ok;
    }
    *hasFused |= job->hasFused;
    textFree(&job->messages);
  }
  arenaFree(&arena);
  return ok;
}

// A fused kernel can exceed a limit that its parts keep within. All targets
// must have the same kernels, so then all are compiled without fusion.
bool compile(const CompileInput *input, CompileOutput *outputs, intptr_t count,
             Text *messages) {
  Arena arena = {0};
  Text first = {0};
  bool hasFused = false, ok = runJobs(input, outputs, count, &first, &hasFused);
  if (ok || !hasFused) {
    textAppend(messages, first.data, first.length);
  } else {
    CompileInput unfused = withoutFusion(&arena, input);
    for (intptr_t i = 0; i < count; i++)
      freeCompileOutput(&outputs[i]);
    ok = runJobs(&unfused, outputs, count, messages, &hasFused);
    int length;
    const char *cause = firstCause(&first, &length);
    if (ok)
      textFormat(messages,
                 "%s: warning: the graphs are left unfused, since a merged "
                 "kernel does not compile: %.*s\n",
                 input->fileName, length, cause);
  }
  textFree(&first);
  arenaFree(&arena);
  return ok;
}

void freeCompileOutput(CompileOutput *output) {
  textFree(&output->code);
  textFree(&output->description);
  textFree(&output->ptx);
  textFree(&output->log);
  textFree(&output->llvmIr);
  output->sharedBytes = 0;
}
