// Explain.c: `tilec explain`.
#include "Commands.h"

#include "CpuRoofs.h"
#include "Files.h"
#include "Report.h"
#include "Roofline.h"
#include "tilec/Explain/Explain.h"

#include <stdio.h>
#include <string.h>

typedef struct {
  Arena *arena;
  const CommandLine *line;
  CompileInput input;
  CompileOutput output;
  Explanation explanation;
  Card gpu; // With a null name unless it can run the code.
  TilecModule *module;
} Inquiry;

static bool hasCall(const CommandLine *line) {
  return line->values.count || line->offsets.count || line->pads.count ||
         line->roofline;
}

bool checkExplainUsage(const CommandLine *line) {
  if (line->targets.count > 1)
    return reportError("explain takes one --target");
  return !line->output || endsWith(line->output, ".svg") ||
         reportError("--svg needs a name that ends in .svg, not '%s'",
                     line->output);
}

static void surveyVariants(void *explanation, const char *checkpoint,
                           MlirOperation module) {
  if (!strcmp(checkpoint, VARIANTS_CHECKPOINT))
    surveyModule(explanation, module);
}

static const char *chooseTarget(Inquiry *s) {
  const char *target = s->line->targets.count
                           ? s->line->targets.at[0]
                           : boundTarget(s->arena, &s->input);
  return s->gpu.name ? outputForGpu(target, s->gpu.capability).target : target;
}

static bool compileWithRemarks(Inquiry *s) {
  Words switches = {0};
  VEC_PUSH(s->arena, switches, "remarks=true");
  FOR_EACH (setting, s->input.switches)
    VEC_PUSH(s->arena, switches, *setting);
  CompileInput input = s->input;
  input.switches = (Strings){switches.at, switches.count};

  Explanation *explanation = &s->explanation;
  *explanation = (Explanation){
      s->arena, {input.fileName, input.source, input.sourceLength}};
  Observer observer = {surveyVariants, explanation};
  s->output = (CompileOutput){chooseTarget(s), ProduceCubin, &observer};
  bool ok = applyTuning(s->arena, s->line, &input, &s->output, 1) &&
            compileInput(s->line, &input, &s->output, 1);
  s->output.observer = NULL;
  if (!ok)
    return false;
  if (!explanation->entries.count)
    return reportError("'%s' has been lowered to LLVM, which leaves no tiles "
                       "to explain",
                       input.fileName);
  addResources(explanation, textString(&s->output.description),
               textString(&s->output.log));
  return true;
}

static bool loadModule(Inquiry *s) {
  Text packed = {0};
  bool ok =
      packOutputs(&s->output, 1, &packed) &&
      reportStatus(tilecModuleLoad(packed.data, packed.length, &s->module));
  textFree(&packed);
  return ok;
}

static bool showVariant(Inquiry *s, const char *name) {
  bool isFound = false;
  Text names = {0};
  FOR_EACH (kernel, s->explanation.kernels)
    FOR_EACH (variant, kernel->variants) {
      isFound |= variant->isShown = !strcmp(variant->name, name);
      textFormat(&names, "%s%s", names.length ? ", " : "", variant->name);
    }
  const char *all = textToArena(&names, s->arena);
  return isFound || reportError("there is no variant '%s'; use %s", name, all);
}

static Card chooseCard(Inquiry *s) {
  TilecDeviceInfo cpu;
  if (s->line->device == DeviceCpu && tilecDeviceInfo(&cpu) == TILEC_OK)
    return (Card){.multiprocessors = cpu.multiprocessors};
  const Target *target = s->explanation.target;
  if (!runsPtxOf(target, s->gpu.capability))
    s->gpu.name = NULL;
  return s->gpu.name ? s->gpu : target->card;
}

static bool addRoofline(Inquiry *s, const TilecKernel *kernel, Card card) {
  Roofline *roofline = ARENA_NEW(s->arena, Roofline);
  roofline->card = card;
  s->explanation.roofline = roofline;
  return countCall(s->arena, s->line, &s->input, roofline) &&
         (!s->gpu.name || timeCallOf(s->arena, s->line, kernel, roofline));
}

// Code for another kind of CPU cannot be timed, and has no roofs to go by.
static bool addCpuRoofline(Inquiry *s, const TilecKernel *kernel) {
  if (!reportStatus(tilecSetDevice(TILEC_DEVICE_CPU)))
    return false;
  if (tilecPreload(s->module, NULL) == TILEC_ERROR_UNSUPPORTED)
    return !s->line->roofline ||
           reportError("a roofline needs a target that this CPU runs");
  Roofline *roofline = ARENA_NEW(s->arena, Roofline);
  s->explanation.roofline = roofline;
  return countCall(s->arena, s->line, &s->input, roofline) &&
         measureCpu(s->arena, s->explanation.cpu->vectorBytes, roofline) &&
         timeCallOf(s->arena, s->line, kernel, roofline);
}

static bool explainCall(Inquiry *s) {
  const TilecKernel *kernel;
  if (!loadModule(s) || !pickKernel(s->module, namedKernel(s->line), &kernel))
    return false;
  Card card = chooseCard(s);
  Call call;
  bool ok =
      sketchCall(s->arena, kernel, s->line, &call) &&
      reportStatus(judgeCall(&s->explanation, kernel, launchArguments(&call),
                             card.multiprocessors));
  const char *missing = ok ? missingData(&call) : NULL;
  freeCall(&call);
  const Cpu *cpu = s->explanation.cpu;
  if (!ok || !(s->line->roofline || s->gpu.name || cpu))
    return ok;
  if (s->line->roofline || !missing)
    return cpu ? addCpuRoofline(s, kernel) : addRoofline(s, kernel, card);
  reportWarning("there is no roofline without data for '%s'", missing);
  return true;
}

static bool deliver(const Inquiry *s) {
  Text text = {0}, svg = {0};
  writeReport(&s->explanation, s->line->verbose, &text);
  fputs(textString(&text), stdout);
  textFree(&text);
  if (!s->line->output)
    return true;
  writeSvg(&s->explanation, &svg);
  bool ok = writeOutput(s->line->output, &svg);
  textFree(&svg);
  return ok;
}

bool explainCommand(Arena *arena, const CommandLine *line) {
  Inquiry s = {arena, line};
  bool ok = readInput(arena, line, line->file, &s.input) &&
            (!hasCall(line) || line->device == DeviceCpu ||
             findCard(arena, &s.gpu)) &&
            compileWithRemarks(&s) && (!hasCall(line) || explainCall(&s)) &&
            (!line->variant || showVariant(&s, line->variant)) && deliver(&s);
  tilecModuleUnload(s.module);
  freeCompileOutput(&s.output);
  return ok;
}
