#include "tilec/Pipeline/Modules.h"

#include "tilec/Support/File.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool isRegularFile(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISREG(status.st_mode);
}

static bool readModule(Arena *arena, const char *path, ModuleSource *module) {
  Text source = {0}, ignored = {0};
  bool ok =
      isRegularFile(path) && readFile(path, MaxSourceBytes, &source, &ignored);
  textFree(&ignored);
  *module = (ModuleSource){path, .sourceLength = source.length};
  module->source = textToArena(&source, arena);
  return ok;
}

static bool isFolder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool listModules(Arena *arena, const char *path, ModuleSource *listing) {
  char folder[PATH_MAX];
  struct dirent **entries;
  int count =
      realpath(path, folder) ? scandir(folder, &entries, NULL, alphasort) : -1;
  if (count < 0)
    return false;
  Text names = {0};
  for (int i = 0; i < count; i++) {
    const char *name = entries[i]->d_name;
    int length = (int)strcspn(name, ".\n*");
    if (length && !strcmp(name + length, ".py"))
      textFormat(&names, "%.*s\n", length, name);
    else if (!name[length] && strcmp(name, "__pycache__") != 0 &&
             isFolder(arenaFormat(arena, "%s/%s", folder, name)))
      textFormat(&names, "%s.\n", name);
    free(entries[i]);
  }
  free((void *)entries);
  *listing = (ModuleSource){arenaFormat(arena, "%s", folder),
                            .sourceLength = names.length};
  listing->source = textToArena(&names, arena);
  return true;
}

// `stem` is the module's name with slashes for dots. An empty one is the
// folder.
static bool findIn(Arena *arena, const char *folder, const char *stem,
                   bool isPython, ModuleSource *module) {
  const char *path =
      arenaFormat(arena, "%s%s%s", folder, *stem ? "/" : "", stem);
  if (!isPython)
    return readModule(arena, arenaFormat(arena, "%s.tile", path), module);
  if (*stem && stem[strlen(stem) - 1] == '*')
    return listModules(arena, arenaString(arena, path, strlen(path) - 1),
                       module);
  return readModule(arena, arenaFormat(arena, "%s/__init__.py", path),
                    module) ||
         (*stem &&
          readModule(arena, arenaFormat(arena, "%s.py", path), module));
}

// Drops the last part of an absolute path, if it has one.
static bool goUp(char *path) {
  char *slash = strrchr(path, '/');
  if (slash)
    *slash = 0;
  return slash;
}

static bool isPackage(Arena *arena, const char *folder) {
  return isRegularFile(arenaFormat(arena, "%s/__init__.py", folder));
}

// Whether the folder has the name that the stem starts with.
static bool startsStem(const char *folder, const char *stem) {
  const char *name = strrchr(folder, '/');
  size_t length = strcspn(stem, "/");
  return name && strlen(name + 1) == length && !strncmp(name + 1, stem, length);
}

bool loadModuleFile(void *data, const char *importer, const char *name,
                    Arena *arena, ModuleSource *module) {
  size_t dots = strspn(name, ".");
  char *stem = arenaFormat(arena, "%s", name + dots);
  for (char *dot = stem; (dot = strchr(dot, '.'));)
    *dot = '/';
  char folder[PATH_MAX];
  // Text that was given with a mere name is in no folder.
  bool isPython = isTritonFile(importer),
       hasFolder = realpath(importer, folder) && goUp(folder);
  if (dots) {
    while (hasFolder && --dots)
      goUp(folder);
    return hasFolder && findIn(arena, folder, stem, isPython, module);
  }
  for (bool isRoot = true; hasFolder; hasFolder = isPython && goUp(folder)) {
    if (isRoot && findIn(arena, folder, stem, isPython, module))
      return true;
    isRoot = startsStem(folder, stem) || isPackage(arena, folder);
  }
  FOR_EACH (given, *(const Strings *)data)
    if (realpath(*given, folder) &&
        findIn(arena, folder, stem, isPython, module))
      return true;
  return false;
}
