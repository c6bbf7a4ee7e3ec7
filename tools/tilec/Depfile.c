#include "Depfile.h"

#include "Files.h"
#include "Report.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

// A build tool may read the rule from another folder, so paths are absolute.
static Words prerequisites(Arena *arena) {
  Words sources = sourcesOfCommand(), paths = {0};
  FOR_EACH (source, sources) {
    char real[PATH_MAX];
    const char *path =
        **source != '/' && realpath(*source, real) ? real : *source;
    bool isNew = true;
    FOR_EACH (known, paths)
      isNew &= strcmp(*known, path) != 0;
    if (isNew)
      VEC_PUSH(arena, paths, arenaFormat(arena, "%s", path));
  }
  return paths;
}

// To make, brackets are a wildcard, and stand for themselves if nothing
// matches.
static bool matchesOtherFiles(const char *path) {
  glob_t matches;
  if (!strchr(path, '[') || glob(path, 0, NULL, &matches))
    return false;
  globfree(&matches);
  return true;
}

// A character of the path that make and ninja have no common way to quote.
static const char *findUnquotable(const char *path, bool isTarget) {
  for (const char *c = path; *c; c++)
    if (iscntrl((unsigned char)*c) || strchr("\\;|*?<>^`", *c) ||
        (isTarget && strchr("=%", *c)) || (c == path && *c == '~') ||
        (!c[1] && strchr("):& ", *c)))
      return c;
  return matchesOtherFiles(path) ? strchr(path, '[') : NULL;
}

static bool appendPath(Text *rule, const char *path, bool isTarget) {
  const char *bad = findUnquotable(path, isTarget);
  if (bad)
    return reportError(
        "a Makefile rule cannot name '%s', because of its '%c'%s", path, *bad,
        isTarget ? "; --depfile-target gives another spelling" : "");
  for (const char *c = path; *c; c++) {
    const char *quote = *c == '$' ? "$" : strchr(" #:", *c) ? "\\" : "";
    textFormat(rule, "%s%c", quote, *c);
  }
  return true;
}

bool writeDepfile(Arena *arena, const CommandLine *line) {
  Words paths = prerequisites(arena);
  Text rule = {0};
  bool ok = appendPath(
      &rule, line->depfileTarget ? line->depfileTarget : line->output, true);
  // With '=' in its first word, make would take the list for an assignment. So
  // it then starts with a file that is always there.
  bool needsLead = paths.count && strchr(paths.at[0], '=');
  textFormat(&rule, needsLead ? ": /bin/sh " : ": ");
  FOR_EACH (path, paths) {
    ok = ok && appendPath(&rule, *path, false);
    textFormat(&rule, path + 1 < paths.at + paths.count ? " \\\n  " : "\n");
  }
  ok = ok && writeOutput(line->depfile, &rule);
  textFree(&rule);
  return ok;
}
