// Toolkit.c: finds NVIDIA's files.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): dladdr.
#include "tilec/Target/Toolkit.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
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
