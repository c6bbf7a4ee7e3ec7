#include "Dump.h"

#include "CommandLine.h"
#include "Report.h"
#include "tilec/Dialect/Kernel.h"
#include "tilec/IR/Context.h"
#include "tilec/Support/File.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

// One target's. Its thread is the only one to touch it during the compile.
typedef struct {
  Arena arena;
  Observer observer;
  const char *root, *folder;
  int stages;
  Text error;
} Dump;

static bool isStageFile(const char *name) {
  static const char *const endings[] = {".mlir", ".ll", ".ptx", ".cubin",
                                        "-ptxas.log"};
  bool hasEnding = false;
  for (intptr_t i = 0; i < COUNT_OF(endings); i++)
    hasEnding |= endsWith(name, endings[i]);
  return hasEnding && isdigit((unsigned char)name[0]) &&
         isdigit((unsigned char)name[1]) && name[2] == '-';
}

// An earlier dump's stages go, since they may be numbered otherwise.
static void openFolder(Dump *dump, const char *target) {
  char *path = arenaFormat(&dump->arena, "%s/%s/", dump->root, target);
  dump->folder = path;
  int cause = 0;
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    if (mkdir(path, 0777) && errno != EEXIST && !cause)
      cause = errno;
    *slash = '/';
  }
  DIR *listing = opendir(path);
  if (!listing) {
    textFormat(&dump->error, "cannot make the folder '%s': %s", path,
               strerror(cause ? cause : errno));
    return;
  }
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (isStageFile(entry->d_name))
      remove(arenaFormat(&dump->arena, "%s%s", path, entry->d_name));
  closedir(listing);
}

static void writeStage(Dump *dump, const char *name, const Text *text) {
  if (dump->folder && !dump->error.length && text->length)
    writeFile(arenaFormat(&dump->arena, "%s%02d-%s", dump->folder,
                          dump->stages++, name),
              text->data, text->length, &dump->error);
}

static void seeStage(void *data, const char *stage, MlirOperation module) {
  Dump *dump = data;
  if (!dump->folder)
    openFolder(dump, targetOf(module)->name);
  Text text = {0};
  printWithLocations(module, &text);
  writeStage(dump, arenaFormat(&dump->arena, "%s.mlir", stage), &text);
  textFree(&text);
}

static void writeCode(Dump *dump, const CompileOutput *output) {
  bool isCubin = output->goal == ProduceCubin;
  writeStage(dump, "llvm.ll", &output->llvmIr);
  if (output->goal >= ProducePtx)
    writeStage(dump, "code.ptx", isCubin ? &output->ptx : &output->code);
  writeStage(dump, "ptxas.log", &output->log);
  if (isCubin)
    writeStage(dump, "code.cubin", &output->code);
}

bool compileAndDump(const char *folder, const CompileInput *input,
                    CompileOutput *outputs, intptr_t count, Text *messages) {
  Arena arena = {0};
  Dump *dumps = ARENA_ARRAY(&arena, Dump, count);
  for (intptr_t i = 0; i < count; i++) {
    dumps[i] = (Dump){.observer = {seeStage, &dumps[i], true}, .root = folder};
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
