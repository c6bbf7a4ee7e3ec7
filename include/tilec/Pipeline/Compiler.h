// Compiler.h: from source text to GPU code. Safe to call from any thread.
#ifndef TILEC_PIPELINE_COMPILER_H
#define TILEC_PIPELINE_COMPILER_H

#include "mlir-c/IR.h"
#include "tilec/Frontend/Configuration.h"
#include "tilec/Frontend/Frontend.h"
#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Support/Text.h"

#include <stdbool.h>

typedef struct {
  const char *fileName; // One that ends in .mlir holds IR, from after any pass.
  const char *source;
  size_t sourceLength;
  Strings kernels;     // None for all that the file exports.
  Strings definitions; // NAME=VALUE, as -D takes them.
  Strings switches;    // NAME=VALUE, as --switch takes them.
  // So many of the last definitions are choices of tune(...). The kernel then
  // refuses the calls for which they would not cover the default's work.
  intptr_t choiceCount;
  const Configuration *configurations;
  intptr_t configurationCount;
  TritonCall triton; // For a .py file; otherwise all zero.
  Importing importing;
  Strings toolkitFolders; // More places to look for ptxas and libdevice.
  // Passes to run first, or null. The usual ones resume after the last of them.
  const char *pipeline;
  // Whether openProgram reports static_print's lines, as compile always does.
  bool showsPrints;
  bool allowsUnusedDefinitions;
  // Nobody named these, so they are left out if they are needless or fail.
  Strings optionalTargets;
  bool needsCubins; // Otherwise PTX will do, for a target that ptxas lacks.
  // Null, or a kernel of the fused graphs, which alone is built and exported.
  // If a configuration is for it, it has only that one's variants.
  const char *callee;
} CompileInput;

typedef enum {
  ProduceTileIr,
  ProduceLlvmIr,
  ProducePtx,
  ProduceCubin
} CompileGoal;

// An observer sees "source", each pass by its name, and this checkpoint. It
// comes before the conversion to LLVM, and has the variants of every tuned
// constant too.
#define VARIANTS_CHECKPOINT "variants"

// One target's code. The caller sets the first three fields and zeroes the
// rest. It has no code if its target was left out.
typedef struct {
  const char *target; // Null for the IR's own target, or else sm_90a.
  CompileGoal goal;
  const Observer *observer; // Null, or called on a thread of the compiler.
  Text code;
  Text description; // The launch description; not for ProduceTileIr.
  Text ptx;         // What a cubin was assembled from.
  Text log;         // What ptxas said.
  Text llvmIr;      // Optimised; only if the observer wants it.
  int ptxVersion, ptxasRelease; // As in Nvptx.h.
  int64_t sharedBytes;          // The most that a variant needs.
} CompileOutput;

// Fills the outputs, in parallel, and sets their targets. Appends diagnostics
// to `messages`. The caller frees the outputs, after a failure too.
bool compile(const CompileInput *input, CompileOutput *outputs, intptr_t count,
             Text *messages);
void freeCompileOutput(CompileOutput *output);

// Appends a .tmod of the outputs, which are cubins or PTX; or else the cause to
// `error`. Compressing is not worth its time for one that is used only once.
bool packModule(const CompileOutput *outputs, intptr_t count, bool compresses,
                Text *module, Text *error);

bool isIrFile(const char *fileName);
// Whether its switches turn batch invariance on.
bool asksForInvariance(const CompileInput *input);
FrontendOptions frontendOptions(const CompileInput *input);

// The program as written, before any pass, for the interpreter. Reports through
// the context's diagnostics and returns null; else the caller owns the module.
// static_print appends to `printed`, unless that is null.
MlirModule loadProgram(MlirContext context, const CompileInput *input,
                       Text *printed);

#endif
