#include "DumpFolder.h"

#include "Files.h"
#include "Report.h"
#include "tilec/Support/File.h"
#include "tilec/Support/Hash.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char heading[] = "tilec-dump 1\n";

static bool exists(const char *path) {
  struct stat status;
  return !lstat(path, &status);
}

static const char *pathIn(const DumpFolder *folder, const char *name) {
  return arenaFormat(folder->arena, "%s/%s", folder->path, name);
}

static bool refuse(const char *path, const char *cause, Text *error) {
  textFormat(error,
             "the dump would replace '%s', which %s; move it, or dump to "
             "another folder",
             path, cause);
  return false;
}

static bool refuseEdited(const char *path, Text *error) {
  return refuse(path, "is not as tilec wrote it", error);
}

static const char *lineFor(Arena *arena, const char *name, const Text *text) {
  return arenaFormat(arena, "%016" PRIx64 " %s\n",
                     hashBytes(text->data, text->length), name);
}

static bool isDumpName(const char *name) {
  static const char *const endings[] = {".mlir", ".ll", ".ptx", ".cubin",
                                        "-ptxas.log"};
  bool hasEnding = false;
  for (intptr_t i = 0; i < COUNT_OF(endings); i++)
    hasEnding |= endsWith(name, endings[i]);
  size_t digits = strspn(name, "0123456789");
  return hasEnding && digits >= 2 && name[digits] == '-';
}

// Makes the folder if need be, and lists the names in it that could be dumps.
static bool listDumps(const DumpFolder *folder, Words *names, Text *error) {
  char *path = arenaFormat(folder->arena, "%s/", folder->path);
  int cause = 0;
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    if (mkdir(path, 0777) && errno != EEXIST && !cause)
      cause = errno;
    *slash = '/';
  }
  DIR *listing = opendir(path);
  if (!listing) {
    textFormat(error, "cannot make the folder '%s': %s", path,
               strerror(cause ? cause : errno));
    return false;
  }
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (isDumpName(entry->d_name))
      VEC_PUSH(folder->arena, *names,
               arenaFormat(folder->arena, "%s", entry->d_name));
  closedir(listing);
  return true;
}

// Null if it is not a regular file that can be read.
static const Text *contentsOf(Arena *arena, const char *path) {
  struct stat status;
  Text text = {0}, ignored = {0}, *kept = ARENA_NEW(arena, Text);
  bool ok = !lstat(path, &status) && S_ISREG(status.st_mode) &&
            readFile(path, INT_MAX, &text, &ignored);
  textFree(&ignored);
  kept->length = text.length;
  kept->data = textToArena(&text, arena);
  return ok ? kept : NULL;
}

static bool removeListed(const DumpFolder *folder, Words names, Text *error) {
  Arena *arena = folder->arena;
  const Text *list = contentsOf(arena, folder->listPath);
  if (!list || strncmp(list->data, heading, strlen(heading)) != 0)
    return refuseEdited(folder->listPath, error);
  Words listed = {0};
  FOR_EACH (name, names) {
    if (!strstr(list->data, arenaFormat(arena, " %s\n", *name)))
      continue;
    const char *path = pathIn(folder, *name);
    const Text *contents = contentsOf(arena, path);
    if (isSourceOfCommand(path))
      return refuse(path, "is an input", error);
    if (!contents || !strstr(list->data, lineFor(arena, *name, contents)))
      return refuseEdited(path, error);
    VEC_PUSH(arena, listed, path);
  }
  FOR_EACH (path, listed)
    remove(*path);
  return true;
}

// A dump with no list may hold edits, so it moves to a folder of its own.
static bool moveUnlisted(const DumpFolder *folder, Words names, Text *error) {
  Arena *arena = folder->arena;
  const Text *first = contentsOf(arena, pathIn(folder, "00-source.mlir"));
  if (!first || !strstr(first->data, "tile.target"))
    return true;
  FOR_EACH (name, names)
    if (isSourceOfCommand(pathIn(folder, *name)))
      return refuse(pathIn(folder, *name), "is an input", error);
  char *aside = arenaFormat(arena, "%s.old-XXXXXX", folder->path);
  bool ok = mkdtemp(aside);
  FOR_EACH (name, names)
    ok = ok && !rename(pathIn(folder, *name),
                       arenaFormat(arena, "%s/%s", aside, *name));
  if (ok)
    reportWarning("the earlier dump has no checksums to show edits, so it is "
                  "kept in '%s'",
                  aside);
  else
    textFormat(error, "cannot move the earlier dump to '%s': %s", aside,
               strerror(errno));
  return ok;
}

bool openDumpFolder(Arena *arena, const char *root, const char *target,
                    DumpFolder *folder, Text *error) {
  *folder = (DumpFolder){arena, arenaFormat(arena, "%s/%s", root, target),
                         arenaFormat(arena, "%s/.%s.checksums", root, target),
                         heading};
  Words names = {0};
  return listDumps(folder, &names, error) &&
         (exists(folder->listPath) ? removeListed(folder, names, error)
                                   : moveUnlisted(folder, names, error));
}

bool writeDumpFile(DumpFolder *folder, const char *name, const Text *contents,
                   Text *error) {
  Arena *arena = folder->arena;
  name = arenaFormat(arena, "%02d-%s", folder->count++, name);
  const char *path = pathIn(folder, name);
  if (exists(path))
    return refuseEdited(path, error);
  // The list is written first, so that it covers every file even if a pass
  // crashes.
  folder->list =
      arenaFormat(arena, "%s%s", folder->list, lineFor(arena, name, contents));
  return writeFile(folder->listPath, folder->list, strlen(folder->list),
                   error) &&
         writeFile(path, contents->data, contents->length, error);
}
