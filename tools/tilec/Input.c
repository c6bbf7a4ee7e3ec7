#include "Input.h"

#include "Modules.h"
#include "Report.h"
#include "tilec/Emit/Emit.h"
#include "tilec/IR/Attributes.h"
#include "tilec/IR/Context.h"
#include "tilec/Support/File.h"
#include "tilec/Transforms/Passes.h"

#include <stdio.h>
#include <string.h>

// Lowered IR is far longer than source, whose limit is the front end's.
enum { MaxInputBytes = 256 << 20 };

bool readInput(Arena *arena, const CommandLine *line, const char *path,
               CompileInput *input) {
  Text source = {0}, error = {0};
  bool ok = readFile(path, MaxInputBytes, &source, &error);
  *input = (CompileInput){
      .fileName = path,
      .sourceLength = source.length,
      .kernel = line->kernel,
      .definitions = {line->definitions.at, line->definitions.count},
      .switches = {line->switches.at, line->switches.count}};
  input->source = textToArena(&source, arena);
  if (isTritonFile(path))
    input->triton = (TritonCall){
        line->signature,       line->grid,     (int64_t)line->warps,
        (int64_t)line->stages, loadModuleFile, (void *)&line->moduleFolders};
  return reportUnless(ok, &error);
}

bool showMessages(Text *messages, bool ok) {
  fflush(stdout);
  fputs(textString(messages), stderr);
  textFree(messages);
  return ok;
}

static void load(const CompileInput *input, Program *program) {
  *program = (Program){createContext(),
                       .log = {input->fileName, input->source,
                               input->sourceLength, &program->messages}};
  attachDiagnosticLog(program->context, &program->log);
  program->module = loadProgram(program->context, input);
}

bool openProgram(const CompileInput *input, Program *program) {
  load(input, program);
  return showMessages(&program->messages, program->module.ptr);
}

void closeProgram(Program *program) {
  if (program->module.ptr)
    mlirModuleDestroy(program->module);
  if (program->context.ptr)
    mlirContextDestroy(program->context);
  textFree(&program->messages);
}

const char *boundTarget(Arena *arena, const CompileInput *input) {
  if (!endsWith(input->fileName, ".mlir"))
    return NULL;
  // The compiler reports a bad input later on.
  Program program;
  load(input, &program);
  const char *target =
      program.module.ptr
          ? getStringAttr(mlirModuleGetOperation(program.module), "tile.target")
          : NULL;
  target = target ? arenaFormat(arena, "%s", target) : NULL;
  closeProgram(&program);
  return target;
}

bool checkSwitch(Arena *arena, Program *program, const char *setting) {
  MlirModule scratch =
      mlirModuleCreateEmpty(mlirLocationUnknownGet(program->context));
  bool ok = applySwitch(arena, mlirModuleGetOperation(scratch), setting);
  mlirModuleDestroy(scratch);
  return showMessages(&program->messages, ok);
}

CompileOutput outputForGpu(const char *target, int major) {
  if (!target)
    target = major == 9 ? "sm_90a" : "sm_80";
  // A newer GPU takes sm_80 code only as PTX.
  bool needsPtx = strcmp(target, "sm_80") == 0 && major > 8;
  return (CompileOutput){target, needsPtx ? ProducePtx : ProduceCubin};
}

bool compileInput(const CommandLine *line, const CompileInput *input,
                  CompileOutput *outputs, intptr_t count) {
  Text messages = {0};
  bool ok = compile(input, outputs, count, &messages);
  for (intptr_t i = 0; line->verbose && i < count; i++)
    fputs(textString(&outputs[i].log), stderr);
  return showMessages(&messages, ok);
}

bool packModule(Arena *arena, const CompileOutput *outputs, intptr_t count,
                Text *module) {
  VEC(ModuleImage) images = {0};
  for (const CompileOutput *o = outputs; o < outputs + count; o++) {
    const char *description = textString(&o->description);
    VEC_PUSH(arena, images,
             {o->target, o->goal == ProducePtx, o->code.data, o->code.length,
              description});
    // The driver compiles this PTX for GPUs that no cubin suits.
    if (o->goal == ProduceCubin && strcmp(o->target, "sm_80") == 0)
      VEC_PUSH(arena, images,
               {o->target, true, o->ptx.data, o->ptx.length, description});
  }
  Text error = {0};
  return reportUnless(emitModule(images.at, images.count, module, &error),
                      &error);
}
