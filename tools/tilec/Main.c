// Main.c: picks the command, and turns its outcome into an exit status.
#include "../Mains.h"
#include "Commands.h"
#include "Files.h"
#include "Report.h"
#include "tilec/Pipeline/Program.h"
#include "tilec/Plugins/Loader.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  const char *name;
  Command command;
  bool (*checkUsage)(const CommandLine *line);
  bool (*execute)(Arena *arena, const CommandLine *line);
  const char *operands, *summary, *details;
} CommandEntry;

static const CommandEntry commands[] = {
    {"compile", CommandCompile, checkCompileUsage, compileCommand,
     "FILE -o OUT [OPTION]...", "Compile kernels ahead of time; needs no GPU.",
     "FILE is .tile source, Triton's .py, or .mlir from any pass. A .c or a\n"
     ".tmod holds code for every GPU unless --target picks some; for CPUs "
     "too,\n"
     "give --target gpu --target cpu. The others default to sm_90a.\n"},
    {"run", CommandRun, checkRunUsage, runCommand,
     "FILE [NAME=VALUE]... [OPTION]...",
     "Run a kernel on the GPU, the CPU, the simulator or the interpreter.",
     "FILE is .tile source, Triton's .py, .mlir, a .tmod or a .cubin.\n"
     "NAME=VALUE gives a scalar, a dimension, a .npy file for a view or a\n"
     "pointer, or @OTHER to share OTHER's buffer. A view that is not given is\n"
     "random if the kernel reads it, and zero otherwise.\n"},
    {"tune", CommandTune, checkTuneUsage, tuneCommand,
     "FILE [NAME=VALUE]... [--shape NAME=VALUE,...]... [OPTION]...",
     "Find the fastest constants and switches for given sizes.",
     "NAME=VALUE is as for 'tilec run', and holds for every shape. Winners go\n"
     "into a tuning file, which 'tilec compile --tuning' builds in.\n"},
    {"explain", CommandExplain, checkExplainUsage, explainCommand,
     "FILE [NAME=VALUE]... [OPTION]...",
     "Say what became of each load, store and dot, and why.",
     "It shows every variant. Given NAME=VALUE, as for 'tilec run', it shows\n"
     "the one that would run, and on its device places the call on the "
     "roofline.\n"},
    {"doctor", CommandDoctor, checkDoctorUsage, doctorCommand, "[OPTION]...",
     "Describe the driver, the toolkit and the GPU, and try a few kernels.",
     "Each kernel is checked against the interpreter, and timed. Paste the\n"
     "output into any report about a GPU.\n"},
};

static void printOverview(FILE *stream) {
  fputs(
      "tilec compiles tile programs for NVIDIA GPUs and for CPUs.\n\nusage:\n",
      stream);
  for (int i = 0; i < COUNT_OF(commands); i++)
    fprintf(stream, "  tilec %s %s\n      %s\n", commands[i].name,
            commands[i].operands, commands[i].summary);
  fputs("  tilec COMMAND --help\n  tilec --version\n", stream);
}

static bool loadPlugins(const CommandLine *line) {
  Text error = {0};
  bool ok = true;
  FOR_EACH (plugin, line->plugins)
    ok = ok && loadPassPlugin(*plugin, &error);
  return reportUnless(ok, &error);
}

// TILEC_DEVICE is for the user's programs, and must not redirect a command.
static bool chooseRuntimeDevice(const CommandLine *line) {
  int threads = line->threads < INT_MAX ? (int)line->threads : INT_MAX;
  return reportStatus(tilecSetDevice(line->device == DeviceCpu
                                         ? TILEC_DEVICE_CPU
                                         : TILEC_DEVICE_GPU)) &&
         reportStatus(tilecSetThreads(threads));
}

static bool resolveTargets(CommandLine *line) {
  // The tuner's workers open the GPU, and take its own target anyway.
  if (line->command == CommandTune && line->targets.count &&
      !strcmp(line->targets.at[0], "native"))
    line->targets.count = 0;
  Text error = {0};
  FOR_EACH (name, line->targets)
    if (!(*name = resolveTarget(*name, &error)))
      return reportUnless(false, &error);
  return true;
}

static int perform(const CommandEntry *entry, char **words) {
  Arena arena = {0};
  CommandLine line;
  int status = 0;
  if (!parseCommandLine(&arena, entry->command, words, &line) ||
      (!line.help &&
       !(entry->checkUsage(&line) && checkFiles(&arena, &line)))) {
    fprintf(stderr, "usage: tilec %s %s\nSee 'tilec %s --help'.\n", entry->name,
            entry->operands, entry->name);
    status = ExitBadUsage;
  } else if (line.help) {
    printf("usage: tilec %s %s\n\n%s\n%s\n", entry->name, entry->operands,
           entry->summary, entry->details);
    printOptions(entry->command);
  } else if (!loadPlugins(&line) || !chooseRuntimeDevice(&line) ||
             !resolveTargets(&line) || !entry->execute(&arena, &line)) {
    status = ExitBadInput;
  }
  arenaFree(&arena);
  return status;
}

static int dispatch(const char *word, char **rest) {
  if (strcmp(word, "help") == 0 && *rest)
    return dispatch(*rest, (char *[]){"--help", NULL});
  for (int i = 0; i < COUNT_OF(commands); i++)
    if (strcmp(word, commands[i].name) == 0)
      return perform(&commands[i], rest);
  if (strcmp(word, "--version") == 0) {
    puts("tilec " TILEC_TOOL_VERSION);
    return 0;
  }
  if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ||
      strcmp(word, "help") == 0) {
    printOverview(stdout);
    return 0;
  }
  reportError("unknown command '%s'; use compile, run, tune, explain or doctor",
              word);
  return ExitBadUsage;
}

int tilecCommandMain(int argc, char **argv) {
  if (argc < 2) {
    printOverview(stderr);
    return ExitBadUsage;
  }
  // Past a limit on file size, a write then fails and its draft is removed.
  signal(SIGXFSZ, SIG_IGN);
  int status = dispatch(argv[1], argv + 2);
  // An earlier write may have failed, and left nothing to flush.
  if ((fflush(stdout) != 0 || ferror(stdout)) && !status) {
    reportError("cannot write to standard output");
    return ExitBadInput;
  }
  return status;
}
