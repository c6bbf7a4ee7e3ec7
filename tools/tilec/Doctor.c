// Doctor.c: `tilec doctor`, which says what this machine has, and tries it.
#include "Commands.h"

#include "Launch.h"
#include "Report.h"
#include "Results.h"
#include "Roofline.h"
#include "tilec/Simulator/Simulator.h"
#include "tilec/Target/Nvptx.h"
#include "tilec/Target/Toolkit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  const unsigned char *source;
} examples[] = {
#include "Examples.inc"
};

typedef struct {
  const char *example, *definitions;
  const char *oddSizes; // A call that is checked whole.
  // A large call, which is timed, and checked on a sample of its programs.
  const char *largeSizes;
  double operations; // Of that; or 0 if memory is its limit.
} Trial;

static const Trial trials[] = {
    {"add", "", "N=1001", "N=16777216"},
    {"softmax", "", "M=5 N=777", "M=8192 N=4096"},
    {"softmax", "", "M=2 N=50257", "M=512 N=65536"},
    {"gemm_nt", "", "M=130 N=136 K=200", "M=4096 N=4096 K=4096", 0x1p37},
    {"gemm_nt", "", "M=33 N=65 K=127", "M=16 N=8192 K=4096"},
    {"gemm_nt", "T=f8e4m3 BM=128 BN=128 BK=128", "M=130 N=144 K=400",
     "M=4096 N=4096 K=4096", 0x1p37},
    {"attention", "", "B=1 H=2 G=1 S=70 L=300", "B=2 H=16 G=16 S=4096 L=4096",
     0x1p38},
};

typedef struct {
  Arena *arena;
  const CommandLine *line;
  TilecDeviceInfo gpu;
  CompileOutput wanted; // The target, and whether to assemble its PTX.
  const Trial *built;   // Whose example these two hold.
  CompileInput input;
  TilecModule *module;
} Doctor;

bool checkDoctorUsage(const CommandLine *line) {
  if (line->targets.count > 1)
    return reportError("doctor takes one --target");
  return line->device == DeviceAuto || line->device == DeviceGpu ||
         line->device == DeviceSim ||
         reportError("doctor takes --device gpu or --device sim");
}

static bool isSimulated(const Doctor *d) {
  return d->line->device == DeviceSim;
}

//===--- The machine ------------------------------------------------------===//

static bool showToolkit(Arena *arena) {
  Text error = {0};
  Ptxas ptxas;
  bool hasPtxas = findPtxas(arena, (Strings){0}, &ptxas, &error);
  if (hasPtxas)
    printf("ptxas:     %s, CUDA %d.%d\n", ptxas.path, ptxas.release / 10,
           ptxas.release % 10);
  else
    printf("ptxas:     %s\n", textToArena(&error, arena));
  for (intptr_t i = 0; hasPtxas && targetAt(i); i++) {
    int newest = newestPtxOf(&ptxas);
    const Target *target = withinPtxVersion(targetAt(i), newest);
    if (target->ptxVersion > newest)
      printf("           it is too old for %s\n", target->name);
    else if (target != targetAt(i))
      printf("           it lacks some instructions of %s\n", target->name);
  }
  const char *libdevice =
      findInToolkit(arena, ToolkitLibdevice, (Strings){0}, &error);
  printf("libdevice: %s\n", libdevice ? libdevice : textToArena(&error, arena));
  return hasPtxas && libdevice;
}

static const char *namedTarget(const Doctor *d) {
  return d->line->targets.count ? d->line->targets.at[0] : NULL;
}

static bool showDevice(Doctor *d) {
  if (isSimulated(d)) {
    const Target *target = findTarget(namedTarget(d));
    const TilecDriver *driver =
        simulatorStart(&(SimulatorOptions){target ? target->capability : 0});
    if (!reportStatus(tilecSetDriver(driver, sizeof(*driver))))
      return false;
  }
  const TilecDeviceInfo *gpu = &d->gpu;
  if (tilecDeviceInfo(&d->gpu) != TILEC_OK) {
    printf("GPU:       %s\n", tilecErrorMessage());
    return false;
  }
  if (gpu->driverVersion)
    printf("driver:    CUDA %d.%d\n", gpu->driverVersion / 1000,
           gpu->driverVersion % 1000 / 10);
  printf("GPU:       %s, compute capability %d.%d, %d multiprocessors, %d KB "
         "of shared memory for a block\n",
         gpu->name, gpu->major, gpu->minor, gpu->multiprocessors,
         gpu->sharedBytes >> 10);
  return true;
}

static bool showTarget(Doctor *d) {
  int capability = capabilityOf(&d->gpu);
  d->wanted = outputForGpu(namedTarget(d), capability);
  if (isSimulated(d))
    d->wanted.goal = ProducePtx;
  const Target *target = findTarget(d->wanted.target);
  if (!target)
    return reportError("unknown target '%s'; use %s", d->wanted.target,
                       targetNames());
  if (!runsPtxOf(target, capability)) {
    printf("target:    %s, which this GPU cannot run\n", target->name);
    return false;
  }
  printf("target:    %s, with %s%s%s\n", target->name,
         hasFeature(target, FeatureWgmma) ? "wgmma" : "mma.sync",
         hasFeature(target, FeatureTma) ? " and TMA" : " and cp.async",
         target == targetForGpu(capability) ? ""
                                            : "; it is not this GPU's own");
  return true;
}

//===--- Kernels ----------------------------------------------------------===//

static Words splitWords(Arena *arena, const char *text) {
  Words words = {0};
  for (size_t length; (length = strcspn(text, " "));
       text += length + (text[length] == ' '))
    VEC_PUSH(arena, words, arenaString(arena, text, length));
  return words;
}

static void readExample(Doctor *d, const Trial *trial) {
  intptr_t i = 0;
  while (strcmp(examples[i].name, trial->example) != 0)
    i++;
  const char *source = (const char *)examples[i].source;
  Words definitions = splitWords(d->arena, trial->definitions);
  d->input = (CompileInput){arenaFormat(d->arena, "%s.tile", trial->example),
                            source, strlen(source),
                            .definitions = {definitions.at, definitions.count}};
}

// The module is compressed, as a file's is, so that the driver is tried on
// that.
static bool loadOutput(const CompileOutput *output, TilecModule **module) {
  Text packed = {0}, error = {0};
  bool ok =
      reportUnless(packModule(output, 1, true, &packed, &error), &error) &&
      reportStatus(tilecModuleLoad(packed.data, packed.length, module));
  textFree(&packed);
  return ok;
}

static void showCode(const CompileOutput *output) {
  if (output->goal != ProduceCubin) {
    puts("code:      PTX");
    return;
  }
  CompileOutput alone = *output;
  alone.ptx = (Text){0};
  TilecModule *module = NULL;
  if (loadOutput(&alone, &module) && tilecPreload(module, NULL) == TILEC_OK)
    puts("code:      cubins");
  else
    printf("code:      PTX; %s\n", tilecErrorMessage());
  tilecModuleUnload(module);
}

static bool build(Doctor *d, const Trial *trial) {
  bool isFirst = !d->built;
  if (!isFirst && !strcmp(d->built->example, trial->example) &&
      !strcmp(d->built->definitions, trial->definitions))
    return d->module;
  tilecModuleUnload(d->module);
  d->module = NULL;
  d->built = trial;
  readExample(d, trial);
  CompileOutput output = d->wanted;
  if (compileInput(d->line, &d->input, &output, 1) &&
      loadOutput(&output, &d->module) && isFirst) {
    showCode(&output);
    printf("\n%-10s %-38s %-38s %s\n", "kernel", "call", "variant", "result");
  }
  freeCompileOutput(&output);
  return d->module;
}

// Null if the call's results are the interpreter's.
static const char *findFault(Doctor *d, Call *call, bool isSample) {
  enum { SampledPrograms = 6 };
  Reference reference = {0};
  bool ok = openReference(d->arena, &d->input, &reference);
  reference.programLimit = isSample ? SampledPrograms : 0;
  ok = ok && interpretCall(&reference, call, Expected);
  closeReference(&reference);
  const char *fault = ok ? NULL : "the interpreter failed";
  FOR_EACH (buffer, call->buffers)
    if (!fault && buffer->access & TILEC_ACCESS_WRITE)
      fault = findMismatch(d->arena, buffer,
                           estimateAllowance(buffer, Expected, -1), isSample);
  return fault;
}

static void showSpeed(const Trial *trial, const Call *call, double seconds) {
  if (trial->operations)
    printf(", %.1f us, %.1f TFLOP/s", seconds * 1e6,
           trial->operations / seconds * 1e-12);
  else
    printf(", %.1f us, %.0f GB/s", seconds * 1e6,
           accessedBytes(call) / seconds * 1e-9);
}

static bool tryCall(Doctor *d, const Trial *trial, bool isLarge) {
  const char *sizes = isLarge ? trial->largeSizes : trial->oddSizes;
  CommandLine line = {0};
  Words words = splitWords(d->arena, sizes);
  FOR_EACH (word, words) {
    VEC_PUSH(d->arena, line.values, {0});
    splitSetting(d->arena, *word, &line.values.at[line.values.count - 1]);
  }
  Call call = {0};
  LaunchReport report = {.variant = ""};
  const char *fault =
      makeCall(d->arena, tilecModuleKernel(d->module, 0), &line, &call) &&
              launchCall(&call, isLarge, &report)
          ? findFault(d, &call, isLarge)
          : "it did not run";
  const char *type = arenaString(d->arena, trial->definitions,
                                 strcspn(trial->definitions, " "));
  printf("%-10s %-38s %-38s %s%s", trial->example,
         arenaFormat(d->arena, "%s %s", sizes, type), report.variant,
         fault ? "FAILED: " : "ok", fault ? fault : "");
  if (isLarge && !fault)
    showSpeed(trial, &call, report.seconds);
  puts("");
  fflush(stdout);
  freeCall(&call);
  return !fault;
}

static bool tryKernels(Doctor *d) {
  bool ok = true, isTimed = !isSimulated(d);
  for (const Trial *trial = trials; trial < trials + COUNT_OF(trials); trial++)
    ok &= build(d, trial) && tryCall(d, trial, false) &&
          (!isTimed || tryCall(d, trial, true));
  tilecModuleUnload(d->module);
  return ok;
}

bool doctorCommand(Arena *arena, const CommandLine *line) {
  Doctor d = {arena, line};
  puts("tilec:     " TILEC_TOOL_VERSION);
  bool hasToolkit = showToolkit(arena);
  bool ok = showDevice(&d) && showTarget(&d) &&
            (hasToolkit || isSimulated(&d)) && tryKernels(&d);
  if (isSimulated(&d))
    simulatorStop();
  puts(ok ? "\nEverything works." : "\nSomething above needs attention.");
  return ok;
}
