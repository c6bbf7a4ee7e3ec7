#include "Input.h"

#include "Dump.h"
#include "Files.h"
#include "Report.h"
#include "tilec/Pipeline/Modules.h"
#include "tilec/Pipeline/Tuned.h"
#include "tilec/Support/File.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Lowered IR is far longer than source, whose limit is the front end's.
enum { MaxInputBytes = 256 << 20 };

static bool loadAndNote(void *folders, const char *importer, const char *name,
                        Arena *arena, ModuleSource *module) {
  bool isFound = loadModuleFile(folders, importer, name, arena, module);
  if (isFound)
    noteSource(module->fileName);
  return isFound;
}

bool readInput(Arena *arena, const CommandLine *line, const char *path,
               CompileInput *input) {
  Text source = {0}, error = {0};
  bool ok = readFile(path, MaxInputBytes, &source, &error);
  *input = (CompileInput){
      .fileName = path,
      .sourceLength = source.length,
      .kernels = {line->kernels.at, line->kernels.count},
      .definitions = {line->definitions.at, line->definitions.count},
      .switches = {line->switches.at, line->switches.count},
      .pipeline = line->pipeline};
  input->source = textToArena(&source, arena);
  Strings *folders = ARENA_NEW(arena, Strings);
  *folders = (Strings){line->moduleFolders.at, line->moduleFolders.count};
  input->importing = (Importing){loadAndNote, .data = folders};
  if (isTritonFile(path))
    input->triton = (TritonCall){line->signature, line->grid,
                                 (int64_t)line->warps, (int64_t)line->stages};
  return reportUnless(ok, &error);
}

bool showMessages(Text *messages, bool ok) {
  fflush(stdout);
  fputs(textString(messages), stderr);
  textFree(messages);
  return ok;
}

bool checkSwitchOption(Arena *arena, Program *program, const char *setting) {
  return showMessages(&program->messages, checkSwitch(arena, program, setting));
}

bool applyTuning(Arena *arena, const CommandLine *line, CompileInput *input,
                 const CompileOutput *outputs, intptr_t count) {
  Text messages = {0};
  return !line->tuning ||
         showMessages(&messages, applyTuningFile(arena, line->tuning, input,
                                                 outputs, count, &messages));
}

CompileOutput outputForGpu(const char *name, int capability) {
  const char *forced = getenv("TILEC_TARGET");
  if (!name && forced && findTarget(forced))
    name = forced;
  if (!name)
    name = targetForGpu(capability)->name;
  const Target *target = findTarget(name);
  bool needsPtx = target && runsPtxOf(target, capability) &&
                  !runsCubinOf(target, capability);
  return (CompileOutput){name, needsPtx ? ProducePtx : ProduceCubin};
}

bool compileInput(const CommandLine *line, const CompileInput *input,
                  CompileOutput *outputs, intptr_t count) {
  Text messages = {0};
  bool ok = line->dump
                ? compileAndDump(line->dump, input, outputs, count, &messages)
                : compile(input, outputs, count, &messages);
  for (intptr_t i = 0; line->verbose && i < count; i++)
    fputs(textString(&outputs[i].log), stderr);
  return showMessages(&messages, ok);
}

bool packOutputs(const CompileOutput *outputs, intptr_t count, Text *module) {
  Text error = {0};
  return reportUnless(packModule(outputs, count, false, module, &error),
                      &error);
}
