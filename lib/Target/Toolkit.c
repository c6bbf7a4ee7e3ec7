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
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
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

// ptxas works on files with no name, so a killed compile leaves none behind.
typedef struct {
  ScratchFile ptx, cubin, log;
  char *const *arguments;
  pid_t parent;
  sigset_t signalMask;  // The calling thread's.
  volatile int failure; // An errno value, which the child can set too.
} PtxasRun;

// Runs after vfork, in the parent's memory, where no signal handler may run.
static _Noreturn void becomePtxas(PtxasRun *run) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN)
      signal(number, SIG_DFL);
  }
  sigprocmask(SIG_SETMASK, &run->signalMask, NULL);
  if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == run->parent &&
      !fcntl(run->ptx.descriptor, F_SETFD, 0) &&
      !fcntl(run->cubin.descriptor, F_SETFD, 0) &&
      dup2(run->log.descriptor, STDOUT_FILENO) >= 0 &&
      dup2(run->log.descriptor, STDERR_FILENO) >= 0)
    execv(run->arguments[0], run->arguments);
  run->failure = errno;
  _exit(127);
}

// Returns the wait status. posix_spawn cannot make a child die with its parent,
// and fork is slow in a large process, such as one that holds a model.
static int runPtxas(PtxasRun *run) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &run->signalMask);
  // NOLINTBEGIN(bugprone-unsafe-functions, clang-analyzer-unix.Vfork)
  pid_t child = vfork();
  if (!child)
    becomePtxas(run);
  // NOLINTEND(bugprone-unsafe-functions, clang-analyzer-unix.Vfork)
  if (child < 0)
    run->failure = errno;
  pthread_sigmask(SIG_SETMASK, &run->signalMask, NULL);
  // A program that ignores SIGCHLD, or reaps every child, takes the status.
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
    continue;
  return status;
}

static bool collectCubin(PtxasRun *run, Text *cubin, Text *log, Text *error) {
  const char *ptxas = run->arguments[0];
  int status = runPtxas(run);
  if (run->failure) {
    textFormat(error, "cannot run '%s': %s", ptxas, strerror(run->failure));
    return false;
  }
  if (!readFile(run->log.path, INT_MAX, log, error))
    return false;
  if (!status && lseek(run->cubin.descriptor, 0, SEEK_END) > 0)
    return readFile(run->cubin.path, INT_MAX, cubin, error);
  textFormat(error, "'%s' failed:\n%s", ptxas, textString(log));
  return false;
}

bool assemble(const Target *target, Strings toolkits, const Text *ptx,
              Text *cubin, Text *log, Text *error) {
  Arena arena = {0};
  const char *ptxas = findInToolkit(&arena, ToolkitPtxas, toolkits, error);
  PtxasRun run = {.parent = getpid()};
  run.arguments = (char *[]){(char *)ptxas,  "-v",
                             "-lineinfo",    "--split-compile=0",
                             "-arch",        (char *)target->name,
                             run.ptx.path,   "-o",
                             run.cubin.path, NULL};
  bool ok = ptxas && openScratchFile(ptx, &run.ptx, error) &&
            openScratchFile(&(Text){0}, &run.cubin, error) &&
            openScratchFile(&(Text){0}, &run.log, error) &&
            collectCubin(&run, cubin, log, error);
  closeScratchFile(&run.ptx);
  closeScratchFile(&run.cubin);
  closeScratchFile(&run.log);
  arenaFree(&arena);
  return ok;
}
