#include "Files.h"

#include "Report.h"
#include "tilec/Support/File.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// A process runs one command, whose targets find their imports side by side.
static struct {
  pthread_mutex_t mutex;
  Arena arena;
  Words paths;
} sources = {PTHREAD_MUTEX_INITIALIZER};

void noteSource(const char *path) {
  pthread_mutex_lock(&sources.mutex);
  bool isNew = true;
  FOR_EACH (known, sources.paths)
    isNew &= strcmp(*known, path) != 0;
  if (isNew)
    VEC_PUSH(&sources.arena, sources.paths,
             arenaFormat(&sources.arena, "%s", path));
  pthread_mutex_unlock(&sources.mutex);
}

bool isSourceOfCommand(const char *path) {
  pthread_mutex_lock(&sources.mutex);
  bool isFound = false;
  FOR_EACH (known, sources.paths)
    isFound |= isSameFile(*known, path);
  pthread_mutex_unlock(&sources.mutex);
  return isFound;
}

Words sourcesOfCommand(void) { return sources.paths; }

const char *headerPathOf(Arena *arena, const char *path) {
  return arenaFormat(arena, "%.*sh", (int)strlen(path) - 1, path);
}

static bool reportInput(const char *path) {
  return reportError("'%s' is an input, so it cannot be an output too", path);
}

static bool sparesSources(const char *path) {
  if (isSourceOfCommand(path))
    return reportInput(path);
  // An import is read only if a kernel needs it, so it may never be noted.
  char real[PATH_MAX];
  return !realpath(path, real) ||
         !(endsWith(real, ".py") || endsWith(real, ".tile")) ||
         reportError("'%s' is source code, so it cannot be an output", path);
}

static bool sparesArrays(const CommandLine *line, const char *path) {
  FOR_EACH (value, line->values)
    if (isSameFile(value->value, path))
      return reportInput(path);
  return true;
}

// The one spelling of the file that writing to `path` would make or replace.
static const char *destinationOf(Arena *arena, const char *path) {
  char real[PATH_MAX];
  if (realpath(path, real))
    return arenaFormat(arena, "%s", real);
  if (!realpath(dirname(arenaFormat(arena, "%s", path)), real))
    return path;
  return arenaFormat(arena, "%s/%s", real,
                     basename(arenaFormat(arena, "%s", path)));
}

static bool areApart(Arena *arena, const char *a, const char *b) {
  struct stat status;
  bool isDevice = !stat(a, &status) && !S_ISREG(status.st_mode);
  return isDevice ||
         strcmp(destinationOf(arena, a), destinationOf(arena, b)) != 0 ||
         reportError("two outputs would go to '%s'", b);
}

bool checkFiles(Arena *arena, const CommandLine *line) {
  const char *inputs[] = {line->file, line->tuning, line->reference};
  for (int i = 0; i < COUNT_OF(inputs); i++)
    if (inputs[i])
      noteSource(inputs[i]);
  FOR_EACH (plugin, line->plugins)
    noteSource(*plugin);
  FOR_EACH (file, line->expectations)
    noteSource(file->value);

  Words outputs = {0};
  // The tuner updates its output, and so takes nothing but a tuning file.
  if (line->output && line->command != CommandTune)
    VEC_PUSH(arena, outputs, line->output);
  if (line->output && line->command == CommandCompile &&
      endsWith(line->output, ".c"))
    VEC_PUSH(arena, outputs, headerPathOf(arena, line->output));
  if (line->depfile)
    VEC_PUSH(arena, outputs, line->depfile);
  FOR_EACH (output, outputs)
    if (!sparesArrays(line, *output))
      return false;
  FOR_EACH (save, line->saves)
    VEC_PUSH(arena, outputs, save->value);

  FOR_EACH (output, outputs) {
    if (!sparesSources(*output))
      return false;
    for (const char **earlier = outputs.at; earlier < output; earlier++)
      if (!areApart(arena, *earlier, *output))
        return false;
  }
  return true;
}

bool writeOutput(const char *path, const Text *contents) {
  Text error = {0};
  return sparesSources(path) &&
         reportUnless(writeFile(path, contents->data, contents->length, &error),
                      &error);
}
