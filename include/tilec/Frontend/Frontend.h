// Frontend.h: from the text of a .tile or a .py file to the tile dialect.
#ifndef TILEC_FRONTEND_FRONTEND_H
#define TILEC_FRONTEND_FRONTEND_H

#include "tilec/Dialect/FormulaNode.h"
#include "tilec/Support/Map.h"
#include "tilec/Support/Text.h"

#include "mlir-c/IR.h"

enum { MaxSourceBytes = 4 << 20 };

typedef struct {
  const char *fileName; // Tells one module from another.
  const char *source;   // Need not be terminated.
  size_t sourceLength;
} ModuleSource;

// Finds the module that the file `importer` calls `name`, in its language, as
// in "a.b" or
// "..utils", and puts it in `arena`. Returns false if there is none. Several
// threads may call it at once.
typedef bool ModuleLoader(void *data, const char *importer, const char *name,
                          Arena *arena, ModuleSource *module);

// What host code may ask of the machine that compiles it.
typedef enum {
  AskVariable, // The value of an environment variable.
  AskPackage,  // "" if some Python near the file `importer` has the package.
} MachineQuestion;

// Returns null for "no". Several threads may call it at once.
typedef const char *MachineOracle(void *data, MachineQuestion question,
                                  const char *importer, const char *name,
                                  Arena *arena);
// Answers for this process. It has no use for `data`.
MachineOracle askMachine;

// How source reaches beyond its own file. If it is all zero, it stands alone.
typedef struct {
  ModuleLoader *loadModule;
  MachineOracle *ask; // Null for askMachine.
  void *data;         // For both.
} Importing;

// A file of the library that comes with the compiler, by the name that its
// locations have. Its source is null if there is none.
ModuleSource libraryFile(Arena *arena, const char *fileName);

// What Triton learns from a call, and so no .py file says. docs/triton.md gives
// the notation.
typedef struct {
  const char *signature;
  // Null gives the kernel three more i32 parameters, which are its grid.
  const char *grid;
  int64_t warps, stages; // 0 leaves the choice to the compiler.
  bool roundsEachOp;     // No multiply and add may fuse.
  int capability; // What the source is told of the GPU, such as 80; 0 means 90.
} TritonCall;

// A place where the grid or a bound rounds a size, as `N // BN` does.
typedef struct {
  // Builds in one context agree on it if they round the same size the same way.
  uint64_t fingerprint;
  Formula isExact; // Where this holds, nothing is lost or gained.
} Rounding;
typedef VEC(Rounding) Roundings;

// Whether the name ends in .py, which selects Triton's rules.
bool isTritonFile(const char *fileName);

typedef struct {
  const char *fileName; // Appears in locations; the file is never opened.
  const char *source;   // Need not be terminated.
  size_t sourceLength;
  Strings kernels; // None for all that the file exports.
  // Each is NAME=VALUE, as after -D. The last one for a name wins.
  const char *const *definitions;
  intptr_t definitionCount;
  TritonCall triton;           // All zero for a .tile file.
  intptr_t checkedDefinitions; // So many of the first need not be used.
  Importing importing;
  // To build a kernel that graphs call with other choices of tune(...): its
  // tile.form, and some of its tile.choices.
  const char *form;
  const char *const *choices;
  intptr_t choiceCount;
  // Null, or gets each kernel's Roundings, by its interned name, in its arena.
  Map *roundings;
  // Null, or where static_print's lines go, as `file:line:col: printed: ...`.
  Text *printed;
  // Null, or gets the text of each .tile file that is imported.
  Text *importedSource;
  bool isBatchInvariant; // What batch_invariant() gives.
  // Those that name a graph become branches of it.
  const struct Configuration *configurations;
  intptr_t configurationCount;
} FrontendOptions;

// Returns a module that the caller owns, with one function for each kernel.
// On bad input it emits a diagnostic and returns a null module.
MlirModule lowerSource(MlirContext context, const FrontendOptions *options);

// A constant declared with tune(...). `name=choices[i]` is a valid definition,
// and the first choice is the default.
typedef struct {
  const char *name;
  VEC(const char *) choices;
} TunedConstant;

typedef struct {
  const char *name;
  VEC(TunedConstant) tuned; // Leaves out those that a definition fixes.
} KernelSummary;

typedef VEC(KernelSummary) KernelSummaries;

// Lists, in `arena`, the kernels that lowerSource would lower, without reading
// their bodies. On bad input it emits a diagnostic and returns false.
bool listKernels(MlirContext context, const FrontendOptions *options,
                 Arena *arena, KernelSummaries *kernels);

// For .tile source, appends a line `KERNEL PARAMETER open T` for each view or
// pointer whose type is a constant that defaults to a plain type, with `unset`
// if it has no default. Source that does not parse has none.
void listTypeConstants(const char *source, size_t length, Text *lines);

#endif
