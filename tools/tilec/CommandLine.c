#include "CommandLine.h"

#include "Report.h"
#include "tilec/Hardware/Cpus.h"
#include "tilec/Hardware/Targets.h"
#include "tilec/Pipeline/Program.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef enum {
  TakesNothing,
  SetsSwitch, // It is short for --switch and its `setting`.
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
  const char *help; // Null for the list of targets.
  const char *setting;
} Option;

#define FIELD(name) offsetof(CommandLine, name)
enum {
  Building = CommandCompile | CommandRun | CommandExplain,
  Calling = CommandRun | CommandExplain,
  Running = CommandRun | CommandTune,
  All = Building | Running,
};

static const Option options[] = {
    {"-o", "OUT", CommandCompile, TakesWord, FIELD(output),
     "a .c (with its .h), .tmod, .cubin, .ptx, .s, .ll or .mlir"},
    {"-o", "OUT", CommandTune, TakesWord, FIELD(output),
     "the tuning file to update; by default, ./STEM.tuning"},
    {"--kernel", "NAME", All, TakesWords, FIELD(kernels),
     "take this kernel of the file; compile takes several"},
    {"--signature", "TYPES", All, TakesWord, FIELD(signature),
     "a Triton kernel's arguments, as in \"*fp32:16, i32, 64\""},
    {"--grid", "X,Y,Z", All, TakesWord, FIELD(grid),
     "its grid; by default, three more parameters"},
    {"--num-warps", "N", All, TakesCount, FIELD(warps), "its warps"},
    {"--num-stages", "N", All, TakesCount, FIELD(stages),
     "the depth of its pipelined loops"},
    {"-I", "FOLDER", All, TakesWords, FIELD(moduleFolders),
     "look here too for the modules that it imports"},
    {"--name", "SYMBOL", CommandCompile, TakesWord, FIELD(symbol),
     "name the C function, in place of tile_NAME"},
    {"--depfile", "FILE", CommandCompile, TakesWord, FIELD(depfile),
     "list the files that were read, as a Makefile rule"},
    {"--depfile-target", "NAME", CommandCompile, TakesWord,
     FIELD(depfileTarget), "that rule's target, in place of OUT"},
    {"--keep-edits", "", CommandCompile, TakesNothing, FIELD(keepsEdits),
     "refuse to replace a .c that has been edited"},
    {"--device", "DEVICE", CommandRun, TakesDevice, FIELD(device),
     "auto (the default), gpu, cpu, sim or interpreter"},
    {"--device", "DEVICE", CommandTune, TakesDevice, FIELD(device),
     "gpu (the default), cpu or sim"},
    {"--threads", "N", Calling | Running, TakesCount, FIELD(threads),
     "on the CPU; by default, one for each core"},
    {"--device", "DEVICE", CommandDoctor, TakesDevice, FIELD(device),
     "gpu (the default) or sim"},
    {"--target", "TARGET", All | CommandDoctor, TakesWords, FIELD(targets)},
    {"-D", "NAME=VALUE", All, TakesAssignments, FIELD(definitions),
     "set a constant, or fix a dimension"},
    {"--switch", "NAME=VALUE", All, TakesAssignments, FIELD(switches),
     "set one of the compiler's switches"},
    {"--no-fuse", "", All, SetsSwitch, FIELD(switches),
     "keep every call of a graph a launch of its own", "fuse=0"},
    {"--batch-invariant", "", All, SetsSwitch, FIELD(switches),
     "give a row the same bits in every batch", "invariant=1"},
    {"--tuning", "FILE", Building, TakesWord, FIELD(tuning),
     "build in the settings that 'tilec tune' saved"},
    {"--pipeline", "PASS,...", Building, TakesWord, FIELD(pipeline),
     "run these passes, then the usual ones that follow"},
    {"--load-pass-plugin", "SO", Building, TakesWords, FIELD(plugins),
     "add the passes of this plugin"},
    {"--dump", "FOLDER", CommandCompile | CommandRun, TakesWord, FIELD(dump),
     "write the code after every pass there"},
    {"--variant", "NAME", CommandExplain, TakesWord, FIELD(variant),
     "explain only this variant"},
    {"--svg", "OUT.svg", CommandExplain, TakesWord, FIELD(output),
     "draw the layouts, shared memory and roofline"},
    {"--roofline", "", CommandExplain, TakesNothing, FIELD(roofline),
     "count operations and bytes, even with no GPU"},
    {"--shape", "NAME=VALUE,...", CommandTune, TakesWords, FIELD(shapes),
     "one set of sizes to tune for"},
    {"--search", "NAME=A,B,...", CommandTune, TakesAssignments, FIELD(searches),
     "try these values of a switch"},
    {"--budget", "SECONDS", CommandTune, TakesNumber, FIELD(budget),
     "search each shape for this long; 20 by default"},
    {"--trials", "N", CommandTune, TakesCount, FIELD(trials),
     "try at most this many candidates for each shape"},
    {"--timeout", "SECONDS", CommandTune, TakesNumber, FIELD(timeout),
     "call a candidate hung after this long"},
    {"--jobs", "N", CommandTune, TakesCount, FIELD(jobs),
     "compile this many at once; by default, one a core"},
    {"--propose", "COMMAND", CommandTune, TakesWord, FIELD(proposer),
     "ask this shell command for rewrites of the source"},
    {"--proposals", "N", CommandTune, TakesCount, FIELD(proposals),
     "ask it this often for each shape; 4 by default"},
    {"--save", "NAME=OUT.npy", CommandRun, TakesSettings, FIELD(saves),
     "save a view or a pointer's buffer after the run"},
    {"--expect", "NAME=FILE.npy", CommandRun, TakesSettings,
     FIELD(expectations), "compare a buffer with this file after the run"},
    {"--check", "", CommandRun, TakesNothing, FIELD(check),
     "compare the results with the interpreter's"},
    {"--reference", "FILE", CommandRun, TakesWord, FIELD(reference),
     "check by interpreting this .tile or .mlir file"},
    {"--tolerance", "ERROR", Running, TakesNumber, FIELD(tolerance),
     "replace the float types' own tolerances"},
    {"--time", "", CommandRun, TakesNothing, FIELD(time), "time the kernel"},
    {"--profile", "", CommandRun, TakesNothing, FIELD(profile),
     "count instructions and bank conflicts, on the simulator"},
    {"--seed", "N", Running, TakesCount, FIELD(seed),
     "seed random views and the simulator's order"},
    {"--offset", "NAME=ELEMENTS", Calling, TakesCounts, FIELD(offsets),
     "move a view off its alignment, and guard it"},
    {"--pad", "NAME=ELEMENTS", Calling, TakesCounts, FIELD(pads),
     "lengthen a view's strides, and guard it"},
    {"-v", "", CommandCompile | CommandRun, TakesNothing, FIELD(verbose),
     "show ptxas's log"},
    {"-v", "", CommandExplain, TakesNothing, FIELD(verbose),
     "show guards, costs and ptxas's log"},
    {"-v", "", CommandTune, TakesNothing, FIELD(verbose),
     "list every candidate"},
    {"--help", "", All | CommandDoctor, TakesNothing, FIELD(help),
     "show this text"},
};

void printOptions(Command command) {
  for (const Option *o = options; o < options + COUNT_OF(options); o++)
    if (o->commands & command)
      printf("  %s %-*s%s%s\n", o->name, 23 - (int)strlen(o->name),
             o->placeholder,
             o->help ? o->help
                     : "native, gpu, cpu, x86-64-v3, x86-64-v4, aarch64, ",
             o->help ? "" : targetNames());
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

bool isCompiled(const char *path) {
  return endsWith(path, ".tmod") || endsWith(path, ".cubin");
}

bool isSource(const char *path) {
  return !endsWith(path, ".mlir") && !isCompiled(path);
}

static bool parseNumber(const char *word, double *number) {
  char *end;
  *number = strtod(word, &end);
  return end > word && !*end && *number >= 0;
}

static bool parseDevice(const char *word, DeviceKind *device) {
  static const char *const names[] = {[DeviceAuto] = "auto",
                                      [DeviceGpu] = "gpu",
                                      [DeviceCpu] = "cpu",
                                      [DeviceSim] = "sim",
                                      [DeviceInterpreter] = "interpreter"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (strcmp(word, names[i]) == 0) {
      *device = i;
      return true;
    }
  }
  return reportError(
      "unknown device '%s'; use auto, gpu, cpu, sim or interpreter", word);
}

bool splitSetting(Arena *arena, const char *word, Setting *setting) {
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
  case SetsSwitch:
    VEC_PUSH(arena, *(Words *)field, option->setting);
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
    return parseNumber(word, field) ||
           reportError("%s takes a number from 0 up, not '%s'", option->name,
                       word);
  case TakesDevice:
    return parseDevice(word, field);
  }
  return reportError("%s takes %s, not '%s'", option->name, option->placeholder,
                     word);
}

// Matches `--name`, `--name=value`, `-n` or `-nvalue`; *value is null if
// absent.
static bool matches(const Option *o, const char *word, const char **value) {
  size_t length = strlen(o->name);
  if (strncmp(word, o->name, length) != 0)
    return false;
  const char *rest = word + length;
  bool isShort = length == 2;
  if (*rest && (o->takes <= SetsSwitch || (!isShort && *rest != '=')))
    return false;
  *value = !*rest ? NULL : isShort ? rest : rest + 1;
  return true;
}

// The command's own option, or else another command's, or null.
static const Option *findOption(Command command, const char *word,
                                const char **value) {
  if (strcmp(word, "-h") == 0)
    word = "--help";
  const Option *found = NULL;
  for (const Option *o = options; o < options + COUNT_OF(options); o++)
    if (matches(o, word, value) && (!found || o->commands & command))
      found = o;
  return found;
}

static bool reportUnknownOption(const char *word) {
  // The options of Triton's ahead-of-time tool that have other names here.
  static const char *const tritons[][2] = {{"--kernel-name", "--kernel"},
                                           {"-n", "--kernel"},
                                           {"-s", "--signature"},
                                           {"-g", "--grid"},
                                           {"-w", "--num-warps"},
                                           {"-ns", "--num-stages"},
                                           {"-t", "--target"},
                                           {"--out-path", "-o"},
                                           {"--out-name", "--name"}};
  size_t length = strcspn(word, "=");
  for (int i = 0; i < COUNT_OF(tritons); i++)
    if (length == strlen(tritons[i][0]) &&
        !strncmp(word, tritons[i][0], length))
      return reportError("unknown option '%s'; use %s", word, tritons[i][1]);
  return reportError("unknown option '%s'", word);
}

// Takes one option, and its value, from the front of *words.
static bool parseOption(Arena *arena, char ***words, CommandLine *line) {
  const char *word = *(*words)++, *value = NULL;
  const Option *option = findOption(line->command, word, &value);
  if (!option)
    return reportUnknownOption(word);
  if (!(option->commands & line->command))
    return reportError("%s is an option of 'tilec %s'", option->name,
                       option->commands & CommandCompile ? "compile"
                       : option->commands & CommandRun   ? "run"
                       : option->commands & CommandTune  ? "tune"
                                                         : "explain");
  if (option->takes <= SetsSwitch)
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
  if (line->command == CommandDoctor)
    return reportError("doctor takes no file, but got '%s'", word);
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

// As with Triton's ahead-of-time tool, -o STEM writes STEM.c and STEM.h.
static bool namesStem(const CommandLine *line) {
  if (line->command != CommandCompile || !line->output ||
      !endsWith(line->file, ".py"))
    return false;
  const char *slash = strrchr(line->output, '/'),
             *name = slash ? slash + 1 : line->output;
  struct stat status;
  return *name && !strchr(name, '.') &&
         (stat(line->output, &status) != 0 || S_ISREG(status.st_mode));
}

// A CPU's target and --device cpu imply each other.
static bool matchTargetAndDevice(Arena *arena, CommandLine *line) {
  Words *targets = &line->targets;
  if (targets->count > 1)
    return true; // The command refuses that.
  if (!targets->count && line->device == DeviceCpu && !isCompiled(line->file))
    VEC_PUSH(arena, *targets, "cpu");
  if (targets->count && !(targets->at[0] = singleTarget(targets->at[0])))
    targets->count = 0;
  if (!targets->count || line->device == DeviceInterpreter)
    return true;
  bool isCpu = findCpu(targets->at[0]);
  if (isCpu && line->device == DeviceAuto)
    line->device = DeviceCpu;
  return isCpu == (line->device == DeviceCpu) ||
         reportError(isCpu ? "the target '%s' needs --device cpu"
                           : "--device cpu needs a CPU's target, not '%s'",
                     targets->at[0]);
}

bool parseCommandLine(Arena *arena, Command command, char **words,
                      CommandLine *line) {
  *line = (CommandLine){command, .tolerance = -1, .budget = 20, .proposals = 4};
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
  if (line->help || command == CommandDoctor)
    return true;
  if (!line->file)
    return reportError("no input file");
  if (command != CommandRun && isCompiled(line->file))
    return reportError("'%s' is compiled already; give its source", line->file);
  if (command != CommandCompile && line->kernels.count > 1)
    return reportError("this command takes one --kernel");
  if (line->tuning && !isSource(line->file))
    return reportError("--tuning needs source, not '%s'", line->file);
  if (!endsWith(line->file, ".py") &&
      (line->signature || line->grid || line->warps || line->stages))
    return reportError("--signature, --grid, --num-warps and --num-stages "
                       "need a .py file, not '%s'",
                       line->file);
  line->namesStem = namesStem(line);
  if (line->namesStem)
    line->output = arenaFormat(arena, "%s.c", line->output);
  line->check |=
      line->reference || (line->tolerance >= 0 && !line->expectations.count);
  return command == CommandCompile || matchTargetAndDevice(arena, line);
}
