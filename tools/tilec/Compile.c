// Compile.c: `tilec compile`.
#include "Commands.h"

#include "Depfile.h"
#include "Files.h"
#include "Input.h"
#include "Report.h"
#include "tilec/Emit/Emit.h"
#include "tilec/Support/File.h"

#include <stdio.h>
#include <sys/stat.h>

typedef struct {
  const char *ending;
  CompileGoal goal;
  bool isModule; // Holds several targets.
  enum { ForAny, ForGpu, ForCpu } suits;
} OutputKind;

static const OutputKind outputKinds[] = {
    {".c", ProduceCubin, true},
    {".tmod", ProduceCubin, true},
    {".cubin", ProduceCubin, .suits = ForGpu},
    {".ptx", ProducePtx, .suits = ForGpu},
    {".s", ProducePtx, .suits = ForCpu},
    {".ll", ProduceLlvmIr},
    {".mlir", ProduceTileIr},
};

static const OutputKind *outputKindOf(const char *path) {
  for (int i = 0; i < COUNT_OF(outputKinds); i++)
    if (endsWith(path, outputKinds[i].ending))
      return &outputKinds[i];
  return NULL;
}

bool checkCompileUsage(const CommandLine *line) {
  if (!line->output)
    return reportError("no output file; give -o OUT");
  if (line->depfileTarget && !line->depfile)
    return reportError("--depfile-target needs --depfile");
  const OutputKind *kind = outputKindOf(line->output);
  if (!kind)
    return reportError("cannot tell what '%s' should hold; end it in .c, "
                       ".tmod, .cubin, .ptx, .s, .ll or .mlir",
                       line->output);
  if (line->targets.count > 1 && !kind->isModule)
    return reportError("a %s holds one target; a .c or a .tmod holds several",
                       kind->ending);
  bool isCpu =
      line->targets.count && findCpu(singleTarget(line->targets.at[0]));
  if (kind->suits == (isCpu ? ForGpu : ForCpu))
    return reportError(isCpu ? "a %s is for a GPU; a CPU's code goes in a .c "
                               "or a .tmod, and its assembly in a .s"
                             : "a %s is a CPU's assembly; give --target cpu",
                       kind->ending);
  return !line->symbol || endsWith(line->output, ".c") ||
         reportError("--name names a C function, so it needs a .c output");
}

enum { MaxGeneratedBytes = 1 << 30 };

// A file that the user did not name is replaced only if nothing is lost by it.
static bool checkReplaceable(const CommandLine *line, const char *path) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
    return true;
  Text old = {0}, error = {0};
  bool ok =
      reportUnless(readFile(path, MaxGeneratedBytes, &old, &error), &error) &&
      (isAsGenerated(&old) ||
       reportError(
           "cannot write '%s': that would replace '%s', which is not as "
           "tilec wrote it; move it, or choose another output",
           line->output, path));
  textFree(&old);
  return ok;
}

static bool checkUnnamedOutputs(Arena *arena, const CommandLine *line) {
  return !endsWith(line->output, ".c") ||
         (checkReplaceable(line, headerPathOf(arena, line->output)) &&
          (!(line->namesStem || line->keepsEdits) ||
           checkReplaceable(line, line->output)));
}

// If the source cannot be written, the header goes back to what it was.
static bool writePair(const char *headerPath, const Text *header,
                      const char *sourcePath, const Text *source) {
  Text old = {0}, ignored = {0};
  bool existed = readFile(headerPath, MaxGeneratedBytes, &old, &ignored);
  bool ok = writeOutput(headerPath, header);
  if (ok && !(ok = writeOutput(sourcePath, source))) {
    if (existed)
      writeOutput(headerPath, &old);
    else
      remove(headerPath);
  }
  textFree(&old);
  textFree(&ignored);
  return ok;
}

static bool writeCSource(Arena *arena, const CommandLine *line,
                         const Text *module) {
  const char *headerPath = headerPathOf(arena, line->output);
  Text source = {0}, header = {0}, error = {0};
  CSourceOptions options = {headerPath, line->symbol};
  bool ok = reportUnless(emitCSource(module, options, &source, &header, &error),
                         &error) &&
            writePair(headerPath, &header, line->output, &source);
  textFree(&source);
  textFree(&header);
  return ok;
}

static bool writeModule(Arena *arena, const CommandLine *line,
                        const CompileOutput *outputs, intptr_t count) {
  Text module = {0}, error = {0};
  bool ok =
      reportUnless(packModule(outputs, count, true, &module, &error), &error) &&
      (endsWith(line->output, ".c") ? writeCSource(arena, line, &module)
                                    : writeOutput(line->output, &module));
  textFree(&module);
  return ok;
}

bool compileCommand(Arena *arena, const CommandLine *line) {
  CompileInput input;
  if (!readInput(arena, line, line->file, &input) ||
      !checkUnnamedOutputs(arena, line))
    return false;
  const OutputKind *kind = outputKindOf(line->output);
  Strings targets = chooseTargets(
      arena, &input, (Strings){line->targets.at, line->targets.count},
      kind->isModule);
  CompileOutput *outputs = ARENA_ARRAY(arena, CompileOutput, targets.count);
  for (intptr_t i = 0; i < targets.count; i++)
    outputs[i] = (CompileOutput){targets.at[i], kind->goal};
  bool ok = applyTuning(arena, line, &input, outputs, targets.count) &&
            compileInput(line, &input, outputs, targets.count) &&
            (!line->depfile || writeDepfile(arena, line)) &&
            (kind->isModule ? writeModule(arena, line, outputs, targets.count)
                            : writeOutput(line->output, &outputs->code));
  for (intptr_t i = 0; i < targets.count; i++)
    freeCompileOutput(&outputs[i]);
  return ok;
}
