// Program.h: an input as written, before any pass: its kernels' interfaces, and
// calls to them on the interpreter.
#ifndef TILEC_PIPELINE_PROGRAM_H
#define TILEC_PIPELINE_PROGRAM_H

#include "tilec.h"
#include "tilec/IR/Diagnostics.h"
#include "tilec/IR/Ops.h"
#include "tilec/Interpreter/RaceSearch.h"
#include "tilec/Interpreter/Tally.h"
#include "tilec/Pipeline/Compiler.h"
#include "tilec/Support/Print.h"
#include "tilec/Support/Stop.h"

// It must not move while it is open. Every failure leaves its cause in
// `messages`.
typedef struct {
  MlirContext context;
  MlirModule module;
  DiagnosticLog log;
  Text messages;
  Tally *tally;      // If it is set, interpreted launches add their work to it.
  RaceSearch *races; // If it is set, they fail on a race between programs.
  Printer printer;   // For what interpreted launches print.
  StopFlag stop;     // Makes an interpreted launch fail.
} Program;

// Close the program even after a failure; closing a zeroed one does nothing.
bool openProgram(const CompileInput *input, Program *program);
void closeProgram(Program *program);

// Whether NAME=VALUE sets one of the compiler's switches.
bool checkSwitch(Arena *arena, Program *program, const char *setting);

// Checks settings that the interpreter does not use. Null targets are skipped.
bool checkBuildOptions(Arena *arena, Program *program, Strings switches,
                       Strings targets);

// The target that an .mlir input names, or null.
const char *boundTarget(Arena *arena, const CompileInput *input);
// "native" is the target of this machine's GPU; with none, it is null. Any
// other name is returned as it is.
const char *resolveTarget(const char *name, Text *error);
// Where one target is wanted, "cpu" is this machine's, and "gpu" is null.
const char *singleTarget(const char *name);
// Those named, once each. In a module, "cpu" and "gpu" stand for all the usual
// ones of their kind. With none named, a module gets "gpu", unless
// the input is bound to one; otherwise one null leaves it to the compiler.
// It tells the input which are optional, and whether it needs cubins.
Strings chooseTargets(Arena *arena, CompileInput *input, Strings named,
                      bool isModule);

// Writes a launch description with no variants, and lists its functions.
Ops describeKernels(Arena *arena, const Program *program, Text *description);

// The same as a module with no code, for the caller to unload.
bool describeProgram(Arena *arena, Program *program, TilecModule **module,
                     Ops *functions);

// Runs `function`, whose interface is `kernel`, on host memory. `args` is as
// for tilecLaunch, and a raw pointer may reach `spans[i]` elements. A
// `programLimit` other than 0 runs only a sample of so many programs.
bool interpretLaunch(Program *program, MlirOperation function,
                     const TilecKernel *kernel, const void *const *args,
                     const int64_t *spans, int64_t programLimit);

// Makes the same call, silently, only to look for a race between programs. It
// returns false, with the report in `messages`, for that and nothing else: what
// the interpreter cannot run passes.
bool isFreeOfRaces(Program *program, MlirOperation function,
                   const TilecKernel *kernel, const void *const *args,
                   const int64_t *spans);

#endif
