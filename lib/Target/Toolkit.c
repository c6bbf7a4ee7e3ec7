// Toolkit.c: finds NVIDIA's files, and runs ptxas.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): dladdr.
#include "tilec/Target/Nvptx.h"

#include "tilec/Support/File.h"
#include "tilec/Target/Toolkit.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *fileUnder(Arena *arena, const char *root, const char *file) {
  if (!root || !*root)
    return NULL;
  const char *path = arenaFormat(arena, "%s/%s", root, file);
  return access(path, R_OK) == 0 ? path : NULL;
}

// The folder above the one that holds a program, with links resolved.
static const char *rootOf(Arena *arena, const char *program) {
  char *real = program ? realpath(program, NULL) : NULL;
  if (!real)
    return NULL;
  *strrchr(real, '/') = 0;
  const char *root = arenaFormat(arena, "%s/..", real);
  free(real);
  return root;
}

static const char *ptxasOnPath(Arena *arena) {
  const char *found = NULL;
  for (const char *rest = getenv("PATH"); rest && *rest && !found;) {
    size_t length = strcspn(rest, ":");
    found = fileUnder(arena, arenaString(arena, rest, length), "ptxas");
    rest += length + (rest[length] == ':');
  }
  return found;
}

// The shared library that holds this code, or else the program.
static const char *ownFile(void) {
  static const char anchor;
  Dl_info info;
  void *object;
  bool isShared = dladdr1(&anchor, &info, &object, RTLD_DL_LINKMAP) &&
                  *((struct link_map *)object)->l_name;
  return isShared ? info.dli_fname : "/proc/self/exe";
}

// Each file's place in NVIDIA's toolkit, then in Triton's copy of it.
static const char *const places[][2] = {
    [ToolkitPtxas] = {"bin/ptxas"},
    [ToolkitLibdevice] = {"nvvm/libdevice/libdevice.10.bc",
                          "lib/libdevice.10.bc"}};

static const char *findUnder(Arena *arena, const char *root, ToolkitFile file) {
  const char *path = fileUnder(arena, root, places[file][0]);
  return path || !places[file][1] ? path
                                  : fileUnder(arena, root, places[file][1]);
}

const char *findInToolkit(Arena *arena, ToolkitFile file, Strings folders,
                          Text *error) {
  const char *chosen = getenv("TILEC_CUDA"), *path = NULL;
  if (chosen && *chosen) {
    if (!(path = findUnder(arena, chosen, file)))
      textFormat(error,
                 "TILEC_CUDA is '%s', which has no %s; point it at a CUDA "
                 "toolkit, or unset it",
                 chosen, places[file][0]);
    return path;
  }
  const char *roots[] = {getenv("CUDA_HOME"), rootOf(arena, ptxasOnPath(arena)),
                         "/usr/local/cuda",
                         fileUnder(arena, rootOf(arena, ownFile()), "cuda")};
  for (intptr_t i = 0; !path && i < COUNT_OF(roots); i++)
    path = findUnder(arena, roots[i], file);
  for (intptr_t i = 0; !path && i < folders.count; i++)
    path = findUnder(arena, folders.at[i], file);
  if (!path)
    textFormat(error,
               "cannot find the CUDA toolkit's %s; install the toolkit, or set "
               "TILEC_CUDA to its folder",
               places[file][0]);
  return path;
}

// Returns 0 or an errno value.
static int runWithLog(char *const arguments[], const char *logPath,
                      int *status) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, logPath,
                                   O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child;
  int failure =
      posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  while (!failure && waitpid(child, status, 0) < 0)
    failure = errno == EINTR ? 0 : errno;
  // A program that ignores SIGCHLD, or reaps every child, takes the status.
  return failure == ECHILD ? 0 : failure;
}

static bool assembleIn(Arena *arena, const char *folder, const char *ptxas,
                       const Target *target, const Text *ptx, Text *cubin,
                       Text *log, Text *error) {
  char *input = arenaFormat(arena, "%s/kernel.ptx", folder);
  char *output = arenaFormat(arena, "%s/kernel.cubin", folder);
  char *logPath = arenaFormat(arena, "%s/log", folder);
  char *arguments[] = {(char *)ptxas, "-v",
                       "-lineinfo",   "--split-compile=0",
                       "-arch",       (char *)target->name,
                       input,         "-o",
                       output,        NULL};
  int status = 0;
  bool ok = writeFile(input, ptx->data, ptx->length, error);
  int failure = ok ? runWithLog(arguments, logPath, &status) : 0;
  if (failure)
    textFormat(error, "cannot run '%s': %s", ptxas, strerror(failure));
  ok = ok && !failure && readFile(logPath, INT_MAX, log, error);
  bool hasFailed = status || access(output, F_OK) != 0;
  if (ok && hasFailed)
    textFormat(error, "'%s' failed:\n%s", ptxas, textString(log));
  ok = ok && !hasFailed && readFile(output, INT_MAX, cubin, error);
  remove(input);
  remove(output);
  remove(logPath);
  return ok;
}

bool assemble(const Target *target, Strings toolkits, const Text *ptx,
              Text *cubin, Text *log, Text *error) {
  Arena arena = {0};
  const char *ptxas = findInToolkit(&arena, ToolkitPtxas, toolkits, error);
  const char *temporary = getenv("TMPDIR");
  char *folder = arenaFormat(&arena, "%s/tilec-XXXXXX",
                             temporary && *temporary ? temporary : "/tmp");
  bool ok = ptxas && mkdtemp(folder);
  if (ptxas && !ok)
    textFormat(error, "cannot make the folder '%s': %s", folder,
               strerror(errno));
  if (ok) {
    ok = assembleIn(&arena, folder, ptxas, target, ptx, cubin, log, error);
    rmdir(folder);
  }
  arenaFree(&arena);
  return ok;
}
