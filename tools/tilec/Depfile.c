#include "Depfile.h"

#include "Report.h"
#include "tilec/Support/File.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Arena *arena;
  TritonCall call;
  Words paths;
} Reading;

// A build tool may read the rule from another folder, so paths are absolute.
static void addPath(Reading *reading, const char *path) {
  char real[PATH_MAX];
  if (*path != '/' && realpath(path, real))
    path = real;
  FOR_EACH (known, reading->paths)
    if (!strcmp(*known, path))
      return;
  VEC_PUSH(reading->arena, reading->paths,
           arenaFormat(reading->arena, "%s", path));
}

static bool loadAndList(void *data, const char *importer, const char *name,
                        Arena *arena, ModuleSource *module) {
  Reading *reading = data;
  bool isFound = reading->call.loadModule(reading->call.loaderData, importer,
                                          name, arena, module);
  if (isFound)
    addPath(reading, module->fileName);
  return isFound;
}

static bool appendPath(Text *rule, const char *path) {
  for (const char *c = path; *c; c++) {
    if (strchr("\n\r\t\\", *c))
      return reportError("a Makefile rule cannot name '%s'", path);
    textFormat(rule, "%s%c",
               *c == '$'          ? "$"
               : strchr(" #", *c) ? "\\"
                                  : "",
               *c);
  }
  return true;
}

bool writeDepfile(Arena *arena, const CommandLine *line,
                  const CompileInput *input) {
  Reading reading = {arena, input->triton};
  addPath(&reading, line->file);
  if (line->tuning)
    addPath(&reading, line->tuning);
  if (input->triton.loadModule) {
    CompileInput listing = *input;
    listing.triton.loadModule = loadAndList;
    listing.triton.loaderData = &reading;
    Program program;
    openProgram(&listing, &program);
    closeProgram(&program);
  }
  Text rule = {0}, error = {0};
  bool ok = appendPath(&rule, line->output);
  FOR_EACH (path, reading.paths) {
    textFormat(&rule, path == reading.paths.at ? ": " : " \\\n  ");
    ok = ok && appendPath(&rule, *path);
  }
  textFormat(&rule, "\n");
  ok = ok &&
       reportUnless(writeFile(line->depfile, rule.data, rule.length, &error),
                    &error);
  textFree(&rule);
  return ok;
}
