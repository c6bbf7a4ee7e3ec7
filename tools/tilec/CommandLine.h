// CommandLine.h: the words after `tilec`, checked as far as no file is needed.
#ifndef TILEC_TOOL_COMMAND_LINE_H
#define TILEC_TOOL_COMMAND_LINE_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>

typedef enum {
  CommandCompile = 1,
  CommandRun = 2,
  CommandTune = 4,
  CommandExplain = 8,
  CommandDoctor = 16
} Command;
typedef enum {
  DeviceAuto,
  DeviceGpu,
  DeviceCpu,
  DeviceSim,
  DeviceInterpreter
} DeviceKind;

typedef struct {
  const char *name, *value;
} Setting;

typedef VEC(Setting) Settings;
typedef VEC(const char *) Words;

typedef struct {
  Command command;
  bool help, verbose;
  const char *file, *tuning;
  Words kernels, targets, definitions, switches;

  const char *signature, *grid;
  uint64_t warps, stages;
  Words moduleFolders;

  const char *pipeline, *dump;
  Words plugins;

  const char *output, *symbol, *depfile, *depfileTarget;
  bool namesStem; // Then `output` is the word that was given, and ".c".
  bool keepsEdits;

  const char *variant;
  bool roofline;

  DeviceKind device;
  Settings values, saves, expectations, offsets, pads;
  bool check, time, profile;
  const char *reference;
  double tolerance; // Negative for each type's own.
  uint64_t seed, threads;

  Words shapes, searches;
  double budget, timeout; // Seconds. A timeout of 0 is the tuner's to choose.
  uint64_t trials, jobs;  // 0 for no limit, and for every core.
  const char *proposer;
  uint64_t proposals;
} CommandLine;

// The one that a command other than `compile` is for, or null.
static inline const char *namedKernel(const CommandLine *line) {
  return line->kernels.count ? line->kernels.at[0] : NULL;
}

// `words` follow the command's name. Reports bad usage and returns false.
bool parseCommandLine(Arena *arena, Command command, char **words,
                      CommandLine *line);

// Lists the command's options on standard output.
void printOptions(Command command);

// Reads a whole word as a decimal or 0x number with no sign.
bool parseCount(const char *word, uint64_t *count);

// Reads NAME=VALUE, where neither is empty.
bool splitSetting(Arena *arena, const char *word, Setting *setting);

bool endsWith(const char *word, const char *ending);

// By its ending, a file is compiled, source or IR.
bool isCompiled(const char *path);
bool isSource(const char *path);

#endif
