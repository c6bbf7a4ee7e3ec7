// Run.c: `tilec run`.
#include "Commands.h"

#include "Cached.h"
#include "Check.h"
#include "Clock.h"
#include "Launch.h"
#include "Profile.h"
#include "Report.h"
#include "Results.h"
#include "tilec/IR/Attributes.h"
#include "tilec/Simulator/Simulator.h"

#include <stdio.h>
#include <string.h>

typedef struct {
  Arena *arena;
  const CommandLine *line;
  DeviceKind device; // Never auto.
  TilecDeviceInfo info;
  CompileInput input;
  TilecModule *module; // For the other devices.
  Reference reference; // For the interpreter.
  Call call;
  const char *notes;   // From --check.
  const char *whyHere; // Why --device auto did not take the GPU, or "".
} Run;

static bool isAboutPasses(const CommandLine *line) {
  return line->pipeline || line->plugins.count || line->dump;
}

bool checkRunUsage(const CommandLine *line) {
  if (line->targets.count > 1)
    return reportError("run takes one --target");
  if (line->profile && line->device != DeviceSim)
    return reportError("--profile needs --device sim");
  if (isAboutPasses(line) &&
      (line->device == DeviceInterpreter || isCompiled(line->file)))
    return reportError("--pipeline, --load-pass-plugin and --dump need source "
                       "or IR, and a device other than the interpreter");
  if (line->reference && isCompiled(line->reference))
    return reportError("--reference needs source or IR, not '%s'",
                       line->reference);
  if (!isCompiled(line->file))
    return true;
  if (line->device == DeviceInterpreter || line->device == DeviceSim ||
      line->targets.count || line->switches.count ||
      (line->definitions.count && !line->reference))
    return reportError("'%s' is compiled already, so it runs as it is, on the "
                       "GPU or the CPU",
                       line->file);
  return !line->check || line->reference ||
         reportError("to check '%s', give its source with --reference",
                     line->file);
}

// Why a call with no GPU is better interpreted than run natively, or null.
static const char *reasonToInterpret(Run *run) {
  if (!tilecCpuTarget())
    return ", and no target suits this CPU";
  Program program;
  TilecModule *module = NULL;
  Strings targets = {run->line->targets.at, run->line->targets.count};
  // Errors are ignored here: the interpreter will find and report them again.
  bool ok =
      openProgram(&run->input, &program) &&
      checkBuildOptions(run->arena, &program, run->input.switches, targets) &&
      describeProgram(run->arena, &program, &module, &(Ops){0});
  const char *reason =
      !ok || hasAttr(mlirModuleGetOperation(program.module), AttrLastPass)
          ? ""
          : NULL;
  for (size_t i = 0; i < tilecModuleKernelCount(module); i++)
    if (tilecModuleKernel(module, i)->hasRawPointers)
      reason = ", and it checks raw pointers, unlike --device cpu";
  tilecModuleUnload(module);
  closeProgram(&program);
  return reason;
}

static DeviceKind deviceWithoutGpu(Run *run) {
  const CommandLine *line = run->line;
  if (isAboutPasses(line))
    return DeviceSim; // The passes are most likely a GPU's.
  const char *reason = isCompiled(line->file) ? NULL : reasonToInterpret(run);
  run->whyHere =
      arenaFormat(run->arena, "; there is no GPU%s", reason ? reason : "");
  return reason ? DeviceInterpreter : DeviceCpu;
}

static bool chooseDevice(Run *run) {
  run->device = run->line->device;
  if (run->device == DeviceAuto &&
      findCpu(boundTarget(run->arena, &run->input)))
    run->device = DeviceCpu;
  if (run->device == DeviceAuto || run->device == DeviceGpu) {
    TilecStatus status = tilecDeviceInfo(&run->info);
    if (status != TILEC_ERROR_NO_DEVICE) {
      run->device = DeviceGpu;
      return reportStatus(status);
    }
    if (run->device == DeviceGpu)
      return reportError("%s; source can run without a GPU, with --device cpu, "
                         "sim or interpreter",
                         tilecErrorMessage());
    run->device = deviceWithoutGpu(run);
  }
  return run->device != DeviceCpu ||
         (reportStatus(tilecSetDevice(TILEC_DEVICE_CPU)) &&
          reportStatus(tilecDeviceInfo(&run->info)));
}

static CompileOutput chooseOutput(Run *run) {
  const Words *targets = &run->line->targets;
  const char *target = targets->count ? targets->at[0] : NULL;
  if (run->device == DeviceSim)
    return (CompileOutput){target, ProducePtx};
  if (!target)
    target = boundTarget(run->arena, &run->input);
  if (run->device == DeviceCpu)
    return (CompileOutput){findCpu(target) ? target : singleTarget("cpu"),
                           ProduceCubin};
  return outputForGpu(target, capabilityOf(&run->info));
}

static void printText(void *data, const char *text) {
  (void)data;
  fputs(text, stdout);
}

static bool startSimulator(const Run *run, const char *target) {
  SimulatorOptions options = {findTarget(target)->capability,
                              .seed = run->line->seed, .printer = {printText}};
  const TilecDriver *driver = simulatorStart(&options);
  return reportStatus(tilecSetDriver(driver, sizeof(*driver)));
}

static bool compileModule(Run *run, CompileOutput *output, Text *module) {
  if (canUseCache(run->line, &run->input))
    return compileCached(run->arena, run->line, &run->input, output, module);
  return applyTuning(run->arena, run->line, &run->input, output, 1) &&
         compileInput(run->line, &run->input, output, 1) &&
         packOutputs(output, 1, module);
}

static bool buildModule(Run *run) {
  if (isCompiled(run->line->file))
    return reportStatus(tilecModuleLoadFile(run->line->file, &run->module));
  CompileOutput output = chooseOutput(run);
  Text packed = {0};
  bool ok =
      compileModule(run, &output, &packed) &&
      reportStatus(tilecModuleLoad(packed.data, packed.length, &run->module)) &&
      (run->device != DeviceSim || startSimulator(run, output.target));
  textFree(&packed);
  freeCompileOutput(&output);
  return ok;
}

// Whether --check has two different runs to compare.
static bool compares(const Run *run) {
  return run->line->check &&
         (run->device != DeviceInterpreter || run->line->reference);
}

static bool findKernel(Run *run, const TilecKernel **kernel) {
  const CommandLine *line = run->line;
  if (run->device != DeviceInterpreter)
    return buildModule(run) &&
           pickKernel(run->module, namedKernel(line), kernel);
  CompileInput input = run->input;
  input.showsPrints = true;
  Program *program = &run->reference.program;
  Strings targets = {line->targets.at, line->targets.count};
  // The interpreter needs no options for a GPU, but still refuses bad ones.
  CompileOutput output = {targets.count ? targets.at[0] : NULL};
  bool ok = applyTuning(run->arena, line, &run->input, &output, 1) &&
            openReference(run->arena, &input, &run->reference) &&
            showMessages(&program->messages,
                         checkBuildOptions(run->arena, program, input.switches,
                                           targets));
  program->printer = (Printer){printText};
  *kernel = run->reference.kernel;
  return ok;
}

static bool computeExpected(Run *run) {
  const CommandLine *line = run->line;
  CompileInput input = run->input;
  if (line->reference && !readInput(run->arena, line, line->reference, &input))
    return false;
  Reference reference = {0};
  bool ok = openReference(run->arena, &input, &reference) &&
            interpretAndCheck(&reference, &run->call, Expected,
                              run->device == DeviceSim, &run->notes);
  closeReference(&reference);
  return ok;
}

static void printTime(const Call *call, double seconds) {
  double bytes = accessedBytes(call);
  printf("time: %.2f us, %.1f GB/s\n", seconds * 1e6, bytes / seconds * 1e-9);
}

static bool interpret(Run *run) {
  return run->line->check ? interpretAndCheck(&run->reference, &run->call,
                                              Result, false, &run->notes)
                          : interpretCall(&run->reference, &run->call, Result);
}

static bool isTimed(const Run *run) {
  return run->line->time &&
         (run->device == DeviceGpu || run->device == DeviceCpu);
}

// A race that the source has too is better told in the source's terms.
static bool launch(Run *run, LaunchReport *report) {
  bool ok = launchCall(&run->call, isTimed(run), report);
  if (report->race && checkForRaces(&run->input, &run->call))
    reportError("%s", report->race);
  return ok;
}

static const char *deviceText(const Run *run) {
  int threads = run->info.multiprocessors;
  switch (run->device) {
  case DeviceGpu:
    return arenaFormat(run->arena, "gpu (%s)", run->info.name);
  case DeviceCpu:
    return arenaFormat(run->arena, "cpu (%s, %d thread%s%s)", run->info.name,
                       threads, threads == 1 ? "" : "s", run->whyHere);
  case DeviceSim:
    return "sim (the simulator)";
  default:
    return arenaFormat(run->arena, "interpreter (the reference%s)",
                       run->whyHere);
  }
}

static bool execute(Run *run) {
  const CommandLine *line = run->line;
  // The interpreter names a stray access, where native code would crash.
  if (run->device == DeviceCpu && compares(run) && !computeExpected(run))
    return false;
  LaunchReport report = {0};
  double start = now();
  if (!(run->device == DeviceInterpreter ? interpret(run)
                                         : launch(run, &report)))
    return false;
  double seconds = now() - start;

  printf("%s ran on %s", run->call.kernel->name, deviceText(run));
  if (run->device == DeviceInterpreter)
    puts("");
  else
    printf(", target %s, variant %s\n%s", report.target, report.variant,
           report.calls);
  if (isTimed(run))
    printTime(&run->call, report.seconds);
  else if (line->time)
    printf("time: %.3f s on the host, which says nothing of a GPU\n", seconds);
  if (line->profile)
    printProfile(run->arena);
  return true;
}

// Goes on after a failure, so that wrong results can be looked at.
static bool deliverResults(Run *run) {
  const CommandLine *line = run->line;
  bool ok = true;
  FOR_EACH (buffer, run->call.buffers) {
    if (buffer->access & TILEC_ACCESS_WRITE)
      printResult(run->arena, buffer);
    ok &= checkUntouched(buffer);
  }
  FOR_EACH (save, line->saves)
    ok &= saveResult(findBuffer(&run->call, "--save", save->name), save->value);
  // Programs that share a block look like one to the simulator.
  if (run->device == DeviceSim && (!line->check || line->reference))
    ok &= checkForRaces(&run->input, &run->call);
  if (!compares(run)) {
    if (line->check)
      printf("check: skipped the comparison, as the interpreter is the "
             "reference; --device sim checks the GPU code\n%s",
             run->notes);
    return ok;
  }
  if (run->device != DeviceCpu && !computeExpected(run))
    return false;
  FOR_EACH (buffer, run->call.buffers)
    if (buffer->access & TILEC_ACCESS_WRITE || !isUnchanged(buffer, Expected))
      ok &= checkResult(run->arena, buffer, line->tolerance, NULL);
  fputs(run->notes, stdout);
  return ok;
}

static bool meetsExpectations(Run *run) {
  bool ok = true;
  FOR_EACH (file, run->line->expectations) {
    Buffer *buffer = findBuffer(&run->call, "--expect", file->name);
    ok &= readExpected(&run->call, buffer, file->value) &&
          checkResult(run->arena, buffer, run->line->tolerance, file->value);
  }
  return ok;
}

static bool prepareCall(Run *run) {
  const TilecKernel *kernel = NULL;
  if (!findKernel(run, &kernel) ||
      !makeCall(run->arena, kernel, run->line, &run->call))
    return false;
  FOR_EACH (save, run->line->saves)
    if (!findBuffer(&run->call, "--save", save->name))
      return false;
  FOR_EACH (file, run->line->expectations)
    if (!findBuffer(&run->call, "--expect", file->name))
      return false;
  return true;
}

bool runCommand(Arena *arena, const CommandLine *line) {
  Run run = {arena, line, .input.fileName = line->file, .whyHere = ""};
  bool ok = (isCompiled(line->file) ||
             readInput(arena, line, line->file, &run.input)) &&
            chooseDevice(&run) && prepareCall(&run) && execute(&run);
  if (ok) {
    ok = deliverResults(&run);
    ok &= meetsExpectations(&run);
  }
  freeCall(&run.call);
  closeReference(&run.reference);
  tilecModuleUnload(run.module);
  if (run.device == DeviceSim)
    simulatorStop();
  return ok;
}
