#include "Imports.h"

#include "Digest.h"
#include "tilec/Pipeline/Modules.h"

// Appends one look to the record. A module that is missing counts too.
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
  Digest digest = finishHash(&hasher);
  textAppend(record, importer, strlen(importer) + 1);
  textAppend(record, name, strlen(name) + 1);
  textAppend(record, &digest, sizeof(digest));
  return isFound;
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
  if (isTritonFile(input.fileName)) {
    input.triton.loadModule = loadImport;
    input.triton.loaderData = imports;
  }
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
    const char *importer = record + now.length;
    const char *gap = memchr(importer, 0, end - importer);
    isSame = gap && memchr(gap + 1, 0, end - gap - 1);
    if (isSame)
      lookOnDisk(request, importer, gap + 1, &arena, &(ModuleSource){0}, &now);
    isSame = isSame && now.length <= bytes &&
             memcmp(now.data, record, now.length) == 0;
  }
  textFree(&now);
  arenaFree(&arena);
  return isSame;
}
