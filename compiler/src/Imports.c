#include "Imports.h"

#include "Digest.h"
#include "tilec/Pipeline/Modules.h"

// The kinds of lookup in the record: an import, or LookAtMachine plus a
// MachineQuestion.
enum { LookForModule = 'a', LookAtMachine };

static void recordLook(Text *record, int kind, const char *importer,
                       const char *name, Hasher *answer) {
  Digest digest = finishHash(answer);
  textFormat(record, "%c", kind);
  textAppend(record, importer, strlen(importer) + 1);
  textAppend(record, name, strlen(name) + 1);
  textAppend(record, &digest, sizeof(digest));
}

// A module that is missing counts too.
static bool lookOnDisk(const Request *request, const char *importer,
                       const char *name, Arena *arena, ModuleSource *module,
                       Text *record) {
  Strings folders = request->importFolders;
  bool isFound = loadModuleFile(&folders, importer, name, arena, module);
  Hasher hasher;
  startHash(&hasher);
  if (isFound) {
    hashString(&hasher, module->fileName);
    hashField(&hasher, module->source, module->sourceLength);
  }
  recordLook(record, LookForModule, importer, name, &hasher);
  return isFound;
}

// Only a digest is kept, since a variable may hold a secret.
static const char *lookAtMachine(MachineQuestion question, const char *importer,
                                 const char *name, Arena *arena, Text *record) {
  const char *answer = askMachine(NULL, question, importer, name, arena);
  Hasher hasher;
  startHash(&hasher);
  if (answer)
    hashString(&hasher, answer);
  recordLook(record, LookAtMachine + (int)question, importer, name, &hasher);
  return answer;
}

static const char *askAndRecord(void *data, MachineQuestion question,
                                const char *importer, const char *name,
                                Arena *arena) {
  Imports *imports = data;
  pthread_mutex_lock(&imports->lock);
  const char *answer =
      lookAtMachine(question, importer, name, arena, &imports->record);
  pthread_mutex_unlock(&imports->lock);
  return answer;
}

static bool loadImport(void *data, const char *importer, const char *name,
                       Arena *arena, ModuleSource *module) {
  Imports *imports = data;
  FOR_EACH (given, imports->request->modules) {
    if (!strcmp(given->name, name)) {
      *module = given->source;
      return true;
    }
  }
  if (imports->request->importsOnlyGiven)
    return false;
  pthread_mutex_lock(&imports->lock);
  bool isFound = lookOnDisk(imports->request, importer, name, arena, module,
                            &imports->record);
  pthread_mutex_unlock(&imports->lock);
  return isFound;
}

CompileInput startImports(Imports *imports, const Request *request) {
  *imports = (Imports){request};
  pthread_mutex_init(&imports->lock, NULL);
  CompileInput input = request->input;
  input.importing = (Importing){loadImport, askAndRecord, imports};
  return input;
}

void stopImports(Imports *imports) {
  pthread_mutex_destroy(&imports->lock);
  textFree(&imports->record);
}

bool importsAreUnchanged(const Request *request, const char *record,
                         size_t bytes) {
  Arena arena = {0};
  Text now = {0};
  const char *end = record + bytes;
  bool isSame = true;
  while (isSame && now.length < bytes) {
    int kind = (unsigned char)record[now.length];
    const char *importer = record + now.length + 1;
    const char *gap = memchr(importer, 0, end - importer);
    isSame = gap && memchr(gap + 1, 0, end - gap - 1);
    if (isSame && kind == LookForModule)
      lookOnDisk(request, importer, gap + 1, &arena, &(ModuleSource){0}, &now);
    else if (isSame)
      lookAtMachine((MachineQuestion)(kind - LookAtMachine), importer, gap + 1,
                    &arena, &now);
    isSame = isSame && now.length <= bytes &&
             memcmp(now.data, record, now.length) == 0;
  }
  textFree(&now);
  arenaFree(&arena);
  return isSame;
}
