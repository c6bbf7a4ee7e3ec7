// Ptxas.c: runs NVIDIA's assembler.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): vfork.
#include "tilec/Target/Nvptx.h"

#include "tilec/Support/File.h"
#include "tilec/Target/Toolkit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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

// Appends what it prints to `log`, and its output file to `cubin`, if that is
// not null.
static bool collect(PtxasRun *run, Text *cubin, Text *log, Text *error) {
  const char *ptxas = run->arguments[0];
  int status = runPtxas(run);
  if (run->failure) {
    textFormat(error, "cannot run '%s': %s", ptxas, strerror(run->failure));
    return false;
  }
  if (!readFile(run->log.path, INT_MAX, log, error))
    return false;
  if (!cubin)
    return true;
  if (!status && lseek(run->cubin.descriptor, 0, SEEK_END) > 0)
    return readFile(run->cubin.path, INT_MAX, cubin, error);
  textFormat(error, "'%s' failed:\n%s", ptxas, textString(log));
  return false;
}

static bool runOnFiles(PtxasRun *run, const Text *ptx, Text *cubin, Text *log,
                       Text *error) {
  run->parent = getpid();
  bool ok = openScratchFile(ptx, &run->ptx, error) &&
            openScratchFile(&(Text){0}, &run->cubin, error) &&
            openScratchFile(&(Text){0}, &run->log, error) &&
            collect(run, cubin, log, error);
  closeScratchFile(&run->ptx);
  closeScratchFile(&run->cubin);
  closeScratchFile(&run->log);
  return ok;
}

// From "Cuda compilation tools, release 12.8, V12.8.93".
static int readRelease(const char *text) {
  static const char word[] = "release ";
  char *end = strstr(text, word);
  long major = end ? strtol(end + strlen(word), &end, 10) : 0;
  long minor = major && *end == '.' ? strtol(end + 1, NULL, 10) : -1;
  return major < 100 && minor >= 0 ? (int)(10 * major + (minor < 9 ? minor : 9))
                                   : 0;
}

bool findPtxas(Arena *arena, Strings toolkits, Ptxas *ptxas, Text *error) {
  *ptxas = (Ptxas){findInToolkit(arena, ToolkitPtxas, toolkits, error)};
  PtxasRun run = {.arguments =
                      (char *[]){(char *)ptxas->path, "--version", NULL}};
  Text log = {0};
  bool ok = ptxas->path && runOnFiles(&run, &(Text){0}, NULL, &log, error);
  ptxas->release = readRelease(textToArena(&log, arena));
  int oldest = releaseForPtx(OldestPtxVersion);
  if (!ok || !ptxas->release || ptxas->release >= oldest)
    return ok;
  textFormat(error,
             "'%s' is of CUDA %d.%d, and tilec needs %d.%d or later; install "
             "that, and set TILEC_CUDA to its folder",
             ptxas->path, ptxas->release / 10, ptxas->release % 10, oldest / 10,
             oldest % 10);
  return false;
}

// CUDA 12.6 brought no new version of PTX, and 13.0 started again from 9.0.
int releaseForPtx(int ptxVersion) {
  return ptxVersion + (ptxVersion > 85 && ptxVersion < 90 ? 41 : 40);
}

int newestPtxOf(const Ptxas *ptxas) {
  if (!ptxas->release)
    return INT_MAX;
  int version = OldestPtxVersion;
  while (releaseForPtx(version + 1) <= ptxas->release)
    version++;
  return version;
}

bool assemble(const Ptxas *ptxas, const Target *target, const Text *ptx,
              Text *cubin, Text *log, Text *error) {
  enum { FirstToSplit = 128 }; // The release that can use several threads.
  PtxasRun run = {0};
  char *arguments[] = {(char *)ptxas->path,
                       ptxas->release >= FirstToSplit ? "--split-compile=0"
                                                      : "-O3",
                       "-v",
                       "-lineinfo",
                       "-arch",
                       (char *)target->name,
                       run.ptx.path,
                       "-o",
                       run.cubin.path,
                       NULL};
  run.arguments = arguments;
  return runOnFiles(&run, ptx, cubin, log, error);
}
