// Compile.c: `tilec compile`.
#include "Commands.h"

#include "Depfile.h"
#include "Input.h"
#include "Report.h"
#include "tilec/Emit/Emit.h"
#include "tilec/Support/File.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const char *ending;
  CompileGoal goal;
  bool isModule; // Holds several targets.
} OutputKind;

static const OutputKind outputKinds[] = {
    {".c", ProduceCubin, true}, {".tmod", ProduceCubin, true},
    {".cubin", ProduceCubin},   {".ptx", ProducePtx},
    {".ll", ProduceLlvmIr},     {".mlir", ProduceTileIr},
};

static const OutputKind *outputKindOf(const char *path) {
  for (int i = 0; i < COUNT_OF(outputKinds); i++)
    if (endsWith(path, outputKinds[i].ending))
      return &outputKinds[i];
  return NULL;
}

static bool isSameFile(const char *a, const char *b) {
  struct stat x, y;
  return a && b && !stat(a, &x) && !stat(b, &y) && S_ISREG(x.st_mode) &&
         x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static bool sparesInputs(const CommandLine *line, const char *output) {
  return !(isSameFile(output, line->file) ||
           isSameFile(output, line->tuning)) ||
         reportError("'%s' is an input, so it cannot be an output too", output);
}

bool checkCompileUsage(const CommandLine *line) {
  if (!line->output)
    return reportError("no output file; give -o OUT");
  if (!sparesInputs(line, line->output) || !sparesInputs(line, line->depfile))
    return false;
  const OutputKind *kind = outputKindOf(line->output);
  if (!kind)
    return reportError("cannot tell what '%s' should hold; end it in .c, "
                       ".tmod, .cubin, .ptx, .ll or .mlir",
                       line->output);
  if (line->targets.count > 1 && !kind->isModule)
    return reportError("a %s holds one target; a .c or a .tmod holds several",
                       kind->ending);
  return !line->symbol || endsWith(line->output, ".c") ||
         reportError("--name names a C function, so it needs a .c output");
}

static bool writeText(const char *path, const Text *text) {
  Text error = {0};
  return reportUnless(writeFile(path, text->data, text->length, &error),
                      &error);
}

// If the source cannot be written, the header goes back to what it was.
static bool writePair(const char *headerPath, const Text *header,
                      const char *sourcePath, const Text *source) {
  enum { MaxHeaderBytes = 64 << 20 };
  Text old = {0}, ignored = {0};
  bool existed = readFile(headerPath, MaxHeaderBytes, &old, &ignored);
  bool ok = writeText(headerPath, header);
  if (ok && !(ok = writeText(sourcePath, source))) {
    if (existed)
      writeText(headerPath, &old);
    else
      remove(headerPath);
  }
  textFree(&old);
  textFree(&ignored);
  return ok;
}

static bool writeCSource(Arena *arena, const CommandLine *line,
                         const Text *module) {
  char *headerPath = arenaFormat(arena, "%s", line->output);
  headerPath[strlen(headerPath) - 1] = 'h';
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
  Text module = {0};
  bool ok = packOutputs(outputs, count, &module) &&
            (endsWith(line->output, ".c") ? writeCSource(arena, line, &module)
                                          : writeText(line->output, &module));
  textFree(&module);
  return ok;
}

bool compileCommand(Arena *arena, const CommandLine *line) {
  CompileInput input;
  if (!readInput(arena, line, line->file, &input))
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
            (!line->depfile || writeDepfile(arena, line, &input)) &&
            (kind->isModule ? writeModule(arena, line, outputs, targets.count)
                            : writeText(line->output, &outputs->code));
  for (intptr_t i = 0; i < targets.count; i++)
    freeCompileOutput(&outputs[i]);
  return ok;
}
