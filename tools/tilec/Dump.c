#include "Dump.h"

#include "DumpFolder.h"
#include "Report.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/IR/Context.h"

// The dump of one target. Only that target's thread touches it while compiling.
typedef struct {
  Arena arena;
  Observer observer;
  const char *root;
  DumpFolder folder; // Opened at the first dump, which tells the target.
  Text error;
} Dump;

static void writeDump(Dump *dump, const char *name, const Text *text) {
  if (dump->folder.path && !dump->error.length && text->length)
    writeDumpFile(&dump->folder, name, text, &dump->error);
}

static void dumpModule(void *data, const char *checkpoint,
                       MlirOperation module) {
  Dump *dump = data;
  if (!dump->folder.path)
    openDumpFolder(&dump->arena, dump->root, targetNameOf(module),
                   &dump->folder, &dump->error);
  Text text = {0};
  printWithLocations(module, &text);
  writeDump(dump, arenaFormat(&dump->arena, "%s.mlir", checkpoint), &text);
  textFree(&text);
}

static void writeCode(Dump *dump, const CompileOutput *output) {
  bool isCubin = output->goal == ProduceCubin;
  writeDump(dump, "llvm.ll", &output->llvmIr);
  if (output->goal >= ProducePtx)
    writeDump(dump, "code.ptx", isCubin ? &output->ptx : &output->code);
  writeDump(dump, "ptxas.log", &output->log);
  if (isCubin)
    writeDump(dump, "code.cubin", &output->code);
}

bool compileAndDump(const char *folder, const CompileInput *input,
                    CompileOutput *outputs, intptr_t count, Text *messages) {
  Arena arena = {0};
  Dump *dumps = ARENA_ARRAY(&arena, Dump, count);
  for (intptr_t i = 0; i < count; i++) {
    dumps[i] =
        (Dump){.observer = {dumpModule, &dumps[i], true}, .root = folder};
    outputs[i].observer = &dumps[i].observer;
  }
  bool ok = compile(input, outputs, count, messages);
  for (intptr_t i = 0; i < count; i++) {
    writeCode(&dumps[i], &outputs[i]);
    ok &= reportUnless(!dumps[i].error.length, &dumps[i].error);
    outputs[i].observer = NULL;
    arenaFree(&dumps[i].arena);
  }
  arenaFree(&arena);
  return ok;
}
