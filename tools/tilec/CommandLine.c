#include "CommandLine.h"

#include "Report.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
  TakesNothing,
  TakesWord,
  TakesWords,
  TakesAssignments, // Kept whole, as Words.
  TakesSettings,
  TakesCounts, // Settings whose values are counts.
  TakesCount,
  TakesNumber,
  TakesDevice,
} Takes;

typedef struct {
  const char *name, *placeholder;
  int commands;
  Takes takes;
  size_t field;
  const char *help;
} Option;

#define FIELD(name) offsetof(CommandLine, name)
enum { Both = CommandCompile | CommandRun };

static const Option options[] = {
    {"-o", "OUT", CommandCompile, TakesWord, FIELD(output),
     "a .c (with its .h), .tmod, .cubin, .ptx, .ll or .mlir"},
    {"--kernel", "NAME", Both, TakesWord, FIELD(kernel),
     "take this kernel of the file"},
    {"--name", "SYMBOL", CommandCompile, TakesWord, FIELD(symbol),
     "name the C function, in place of tile_NAME"},
    {"--device", "DEVICE", CommandRun, TakesDevice, FIELD(device),
     "auto (the default), gpu, sim or cpu"},
    {"--target", "TARGET", Both, TakesWords, FIELD(targets), "sm_90a or sm_80"},
    {"-D", "NAME=VALUE", Both, TakesAssignments, FIELD(definitions),
     "set a constant, or fix a dimension"},
    {"--option", "NAME=VALUE", Both, TakesAssignments, FIELD(switches),
     "set one of the compiler's switches"},
    {"--save", "NAME=OUT.npy", CommandRun, TakesSettings, FIELD(saves),
     "save a view or a pointer's buffer after the run"},
    {"--check", "", CommandRun, TakesNothing, FIELD(check),
     "compare the results with the interpreter's"},
    {"--reference", "FILE", CommandRun, TakesWord, FIELD(reference),
     "check by interpreting this .tile or .mlir file"},
    {"--tolerance", "ERROR", CommandRun, TakesNumber, FIELD(tolerance),
     "replace the float types' own tolerances"},
    {"--time", "", CommandRun, TakesNothing, FIELD(time), "time the kernel"},
    {"--profile", "", CommandRun, TakesNothing, FIELD(profile),
     "count instructions and bank conflicts, on the simulator"},
    {"--seed", "N", CommandRun, TakesCount, FIELD(seed),
     "seed random views and the simulator's order"},
    {"--offset", "NAME=ELEMENTS", CommandRun, TakesCounts, FIELD(offsets),
     "move a view off its alignment, and guard it"},
    {"--pad", "NAME=ELEMENTS", CommandRun, TakesCounts, FIELD(pads),
     "lengthen a view's strides, and guard it"},
    {"-v", "", Both, TakesNothing, FIELD(verbose), "show ptxas's log"},
    {"--help", "", Both, TakesNothing, FIELD(help), "show this text"},
};

void printOptions(Command command) {
  for (const Option *o = options; o < options + COUNT_OF(options); o++)
    if (o->commands & command)
      printf("  %s %-*s%s\n", o->name, 23 - (int)strlen(o->name),
             o->placeholder, o->help);
}

bool parseCount(const char *word, uint64_t *count) {
  char *end;
  errno = 0;
  *count = strtoull(word, &end, strncmp(word, "0x", 2) == 0 ? 16 : 10);
  return isdigit((unsigned char)*word) && !*end && !errno;
}

bool endsWith(const char *word, const char *ending) {
  size_t length = strlen(word), endingLength = strlen(ending);
  return length >= endingLength &&
         strcmp(word + length - endingLength, ending) == 0;
}

static bool parseTolerance(const char *word, double *tolerance) {
  char *end;
  *tolerance = strtod(word, &end);
  return end > word && !*end && *tolerance >= 0;
}

static bool parseDevice(const char *word, DeviceKind *device) {
  static const char *const names[] = {[DeviceAuto] = "auto",
                                      [DeviceGpu] = "gpu",
                                      [DeviceSim] = "sim",
                                      [DeviceCpu] = "cpu"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (strcmp(word, names[i]) == 0) {
      *device = i;
      return true;
    }
  }
  return reportError("unknown device '%s'; use auto, gpu, sim or cpu", word);
}

static bool splitSetting(Arena *arena, const char *word, Setting *setting) {
  const char *equals = strchr(word, '=');
  if (!equals || equals == word || !equals[1])
    return false;
  *setting = (Setting){arenaString(arena, word, equals - word), equals + 1};
  return true;
}

static bool applyOption(Arena *arena, const Option *option, const char *word,
                        CommandLine *line) {
  void *field = (char *)line + option->field;
  Setting setting;
  uint64_t count;
  switch (option->takes) {
  case TakesNothing:
    *(bool *)field = true;
    return true;
  case TakesWord:
    if (*(const char **)field)
      return reportError("%s is given twice", option->name);
    *(const char **)field = word;
    return true;
  case TakesAssignments:
  case TakesWords:
    if (option->takes == TakesAssignments &&
        !splitSetting(arena, word, &setting))
      break;
    VEC_PUSH(arena, *(Words *)field, word);
    return true;
  case TakesCounts:
  case TakesSettings:
    if (!splitSetting(arena, word, &setting) ||
        (option->takes == TakesCounts && !parseCount(setting.value, &count)))
      break;
    VEC_PUSH(arena, *(Settings *)field, setting);
    return true;
  case TakesCount:
    return parseCount(word, field) ||
           reportError("%s takes a whole number, not '%s'", option->name, word);
  case TakesNumber:
    return parseTolerance(word, field) ||
           reportError("%s takes a number from 0 up, not '%s'", option->name,
                       word);
  case TakesDevice:
    return parseDevice(word, field);
  }
  return reportError("%s takes %s, not '%s'", option->name, option->placeholder,
                     word);
}

// Finds `--name`, `--name=value`, `-n` or `-nvalue`; *value is null if absent.
static const Option *findOption(const char *word, const char **value) {
  if (strcmp(word, "-h") == 0)
    word = "--help";
  for (const Option *o = options; o < options + COUNT_OF(options); o++) {
    size_t length = strlen(o->name);
    if (strncmp(word, o->name, length) != 0)
      continue;
    const char *rest = word + length;
    bool isShort = length == 2;
    *value = !*rest ? NULL : isShort ? rest : rest + 1;
    if (!*rest || (o->takes != TakesNothing && (isShort || *rest == '=')))
      return o;
  }
  return NULL;
}

// Takes one option, and its value, from the front of *words.
static bool parseOption(Arena *arena, char ***words, CommandLine *line) {
  const char *word = *(*words)++, *value;
  const Option *option = findOption(word, &value);
  if (!option)
    return reportError("unknown option '%s'", word);
  if (!(option->commands & line->command))
    return reportError("%s is an option of 'tilec %s'", option->name,
                       option->commands == CommandRun ? "run" : "compile");
  if (option->takes == TakesNothing)
    return applyOption(arena, option, "", line);
  if (!value && **words)
    value = *(*words)++;
  if (!value || !*value)
    return reportError("%s needs %s after it", option->name,
                       option->placeholder);
  return applyOption(arena, option, value, line);
}

static bool parseOperand(Arena *arena, const char *word, CommandLine *line) {
  Setting setting;
  if (!line->file)
    line->file = word;
  else if (line->command == CommandCompile)
    return reportError("compile takes one file, but got '%s' and '%s'",
                       line->file, word);
  else if (splitSetting(arena, word, &setting))
    VEC_PUSH(arena, line->values, setting);
  else
    return reportError("expected NAME=VALUE, but got '%s'", word);
  return true;
}

bool parseCommandLine(Arena *arena, Command command, char **words,
                      CommandLine *line) {
  *line = (CommandLine){command, .tolerance = -1};
  bool takesOptions = true;
  while (*words && !line->help) {
    if (takesOptions && strcmp(*words, "--") == 0) {
      takesOptions = false;
      words++;
    } else if (takesOptions && **words == '-'
                   ? !parseOption(arena, &words, line)
                   : !parseOperand(arena, *words++, line)) {
      return false;
    }
  }
  line->check |= line->reference || line->tolerance >= 0;
  return line->help || line->file || reportError("no input file");
}
