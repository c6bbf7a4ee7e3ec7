// CommandLine.h: the words after `tilec`, checked as far as no file is needed.
#ifndef TILEC_TOOL_COMMAND_LINE_H
#define TILEC_TOOL_COMMAND_LINE_H

#include "tilec/Support/Arena.h"

#include <stdbool.h>

typedef enum { CommandCompile = 1, CommandRun = 2 } Command;
typedef enum { DeviceAuto, DeviceGpu, DeviceSim, DeviceCpu } DeviceKind;

typedef struct {
  const char *name, *value;
} Setting;

typedef VEC(Setting) Settings;
typedef VEC(const char *) Words;

typedef struct {
  Command command;
  bool help, verbose;
  const char *file, *kernel;
  Words targets, definitions, switches;

  const char *output, *symbol;

  DeviceKind device;
  Settings values, saves, offsets, pads;
  bool check, time, profile;
  const char *reference;
  double tolerance; // Negative for each type's own.
  uint64_t seed;
} CommandLine;

// `words` follow the command's name. Reports bad usage and returns false.
bool parseCommandLine(Arena *arena, Command command, char **words,
                      CommandLine *line);

// Lists the command's options on standard output.
void printOptions(Command command);

// Reads a whole word as a decimal or 0x number with no sign.
bool parseCount(const char *word, uint64_t *count);

bool endsWith(const char *word, const char *ending);

#endif
