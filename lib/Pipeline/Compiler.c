#include "Choices.h"
#include "SameWork.h"
#include "Spills.h"

#include "tilec/Dialect/Graph.h"
#include "tilec/Emit/Emit.h"
#include "tilec/IR/Context.h"
#include "tilec/Interpreter/Interpreter.h"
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

// Keeps the named kernel, or the named graph and what it calls.
static bool selectKernel(MlirModule module, const char *kernel) {
  Arena arena = {0};
  Map isCalled = {&arena};
  bool hasOthers = false, isFound = false;
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) == OpGraph && strcmp(interfaceName(op), kernel) != 0)
      mlirOperationDestroy(op);
    else
      isFound |= opKind(op) == OpGraph;
  }
  Ops calls = graphCalls(&arena, mlirModuleGetOperation(module));
  FOR_EACH (call, calls)
    mapSet(&isCalled, getStringAttr(*call, "callee"), call);
  FOR_EACH_OP (op, mlirModuleGetBody(module)) {
    if (opKind(op) != OpFunc)
      continue;
    if (isVariantOf(op, kernel)) {
      isFound = true;
      removeAttr(op, AttrPrivate);
    } else if (interfaceName(op) && mapGet(&isCalled, interfaceName(op))) {
      setUnitAttr(op, AttrPrivate);
    } else {
      hasOthers = true;
      mlirOperationDestroy(op);
    }
  }
  arenaFree(&arena);
  return isFound || !hasOthers ||
         opError(mlirModuleGetOperation(module), "there is no kernel '%s'",
                 kernel);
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
        (!input->kernel || selectKernel(module, input->kernel)))) {
    mlirModuleDestroy(module);
    return (MlirModule){0};
  }
  return module;
}

FrontendOptions frontendOptions(const CompileInput *input) {
  return (FrontendOptions){input->fileName,       input->source,
                           input->sourceLength,   input->kernel,
                           input->definitions.at, input->definitions.count,
                           input->triton};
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

static bool isHandMade(const CompileInput *input) {
  return isIrFile(input->fileName) || input->pipeline;
}

static bool wantsLlvmIr(const CompileOutput *output) {
  return output->observer && output->observer->wantsLlvmIr;
}

static bool generateForGpu(MlirOperation module, Strings toolkits,
                           CompileOutput *output, Text *error) {
  const char *description = output->description.data;
  bool wantsCubin = output->goal == ProduceCubin;
  return (!wantsLlvmIr(output) || emitPtx(module, description, true, toolkits,
                                          &output->llvmIr, error)) &&
         emitPtx(module, description, output->goal == ProduceLlvmIr, toolkits,
                 wantsCubin ? &output->ptx : &output->code, error) &&
         (!wantsCubin || assemble(targetOf(module), toolkits, &output->ptx,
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
                         CompileOutput *output) {
  MlirOperation op = mlirModuleGetOperation(module);
  if (!runRemainingPasses(module, isHandMade(input), output->observer))
    return false;
  MlirAttribute lines = getAttr(op, AttrDescription);
  if (!stringAt(lines, 0))
    return opError(op, "there is no kernel to compile");
  for (intptr_t i = 0; stringAt(lines, i); i++)
    textFormat(&output->description, "%s\n", stringAt(lines, i));

  Text error = {0};
  bool ok = cpuOf(op)
                ? generateNative(op, output, &error)
                : generateForGpu(op, input->toolkitFolders, output, &error);
  if (!ok)
    errorAt(mlirLocationUnknownGet(mlirModuleGetContext(module)), "%s",
            textString(&error));
  textFree(&error);
  return ok;
}

// Lists in `suspects` the kernels that could have more warps.
static bool produce(Arena *arena, MlirModule module, const CompileInput *input,
                    CompileOutput *output, Suspects *suspects) {
  const Observer *observer = output->observer;
  observe(observer, "source", module);
  if (input->pipeline && !runPasses(module, input->pipeline, observer))
    return false;
  if (output->goal == ProduceTileIr) {
    printWithLocations(mlirModuleGetOperation(module), &output->code);
    return true;
  }
  if (!runTilePasses(module, isHandMade(input), observer) ||
      !(isIrFile(input->fileName) || buildChoices(module, input)))
    return false;
  observe(observer, VARIANTS_CHECKPOINT, module);
  *suspects = listSuspects(arena, mlirModuleGetOperation(module));
  return generateCode(module, input, output);
}

// Keeps the first build if the second fails, as more warps may need more shared
// memory than there is.
static void rebuild(Arena *arena, MlirContext context,
                    const CompileInput *input, MlirAttribute spilled,
                    CompileOutput *output) {
  MlirModule module = loadProgram(context, input, NULL);
  if (!module.ptr)
    return;
  MlirOperation op = mlirModuleGetOperation(module);
  setAttr(op, AttrSpilled, spilled);
  CompileOutput second = {output->target, output->goal, output->observer};
  if (configureModule(arena, op, input, &second) &&
      produce(arena, module, input, &second, &(Suspects){0})) {
    freeCompileOutput(output);
    *output = second;
  } else {
    freeCompileOutput(&second);
  }
  mlirModuleDestroy(module);
}

typedef struct {
  const CompileInput *input;
  CompileOutput *output;
  locale_t locale; // The caller's, which a new thread does not inherit.
  bool isFirst;
  Text messages;
  pthread_t thread;
  bool hasThread, hasFused, ok;
} Job;

static void *runJob(void *data) {
  Job *job = data;
  uselocale(job->locale);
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
  if (module.ptr) {
    Arena arena = {0};
    MlirOperation op = mlirModuleGetOperation(module);
    Suspects suspects = {0};
    job->ok = configureModule(&arena, op, input, job->output) &&
              produce(&arena, module, input, job->output, &suspects);
    job->hasFused = hasAttr(op, AttrHasFused);
    MlirAttribute spilled =
        findSpills(context, suspects, textString(&job->output->log));
    // IR may be past the choice of warps.
    if (job->ok && spilled.ptr && !isIrFile(input->fileName)) {
      // The first build has given every warning.
      Text unshown = {0};
      log.messages = &unshown;
      rebuild(&arena, context, input, spilled, job->output);
      textFree(&unshown);
    }
    arenaFree(&arena);
    mlirModuleDestroy(module);
  }
  mlirContextDestroy(context);
  return NULL;
}

static bool runJobs(const CompileInput *input, CompileOutput *outputs,
                    intptr_t count, Text *messages, bool *hasFused) {
  Arena arena = {0};
  Job *jobs = ARENA_ARRAY(&arena, Job, count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, StackBytes);
  for (intptr_t i = 0; i < count; i++) {
    jobs[i] = (Job){input, &outputs[i], uselocale((locale_t)0), !i};
    jobs[i].hasThread =
        !pthread_create(&jobs[i].thread, &attributes, runJob, &jobs[i]);
  }
  pthread_attr_destroy(&attributes);

  // Targets mostly fail alike, so only the first failure is shown.
  bool ok = true;
  for (intptr_t i = 0; i < count; i++) {
    if (jobs[i].hasThread)
      pthread_join(jobs[i].thread, NULL);
    else
      runJob(&jobs[i]);
    if (ok)
      textAppend(messages, jobs[i].messages.data, jobs[i].messages.length);
    ok &= jobs[i].ok;
    *hasFused |= jobs[i].hasFused;
    textFree(&jobs[i].messages);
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
    CompileInput unfused = *input;
    unfused.switches = joinStrings(&arena, input->switches,
                                   (Strings){(const char *[]){"fuse=0"}, 1});
    for (intptr_t i = 0; i < count; i++)
      freeCompileOutput(&outputs[i]);
    ok = runJobs(&unfused, outputs, count, messages, &hasFused);
    const char *cause = strstr(textString(&first), "error: ");
    cause = cause ? cause + strlen("error: ") : "";
    if (ok)
      textFormat(messages,
                 "%s: warning: the graphs are left unfused, since a merged "
                 "kernel does not compile: %.*s\n",
                 input->fileName, (int)strcspn(cause, "\n"), cause);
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
}

bool packModule(const CompileOutput *outputs, intptr_t count, Text *module,
                Text *error) {
  Arena arena = {0};
  VEC(ModuleImage) images = {0};
  for (const CompileOutput *o = outputs; o < outputs + count; o++) {
    const char *description = textString(&o->description);
    bool isCpu = findCpu(o->target);
    VEC_PUSH(&arena, images,
             {o->target, o->goal == ProducePtx, o->code.data, o->code.length,
              description, isCpu});
    // The driver compiles this PTX for GPUs that no cubin suits.
    if (o->goal == ProduceCubin && !isCpu && !findTarget(o->target)->isSpecific)
      VEC_PUSH(&arena, images,
               {o->target, true, o->ptx.data, o->ptx.length, description});
  }
  bool ok = emitModule(images.at, images.count, module, error);
  arenaFree(&arena);
  return ok;
}
