// Description.h: prints launch descriptions, in the format of
// docs/internals/formats.md. Nothing else in the compiler spells their lines.
#ifndef TILEC_DIALECT_DESCRIPTION_H
#define TILEC_DIALECT_DESCRIPTION_H

#include "tilec/Dialect/Launch.h"

// The first line of every description that the compiler writes.
#define DESCRIPTION_HEADER "tilec-launch 2\n"

// Its lists start at the innermost axis, which has no stride.
typedef struct {
  int elementBytes, swizzle;
  int rank;
  Formula address, size[MaxViewRank], stride[MaxViewRank], box[MaxViewRank];
  const char *floatType; // For a map that TMA adds to; else null.
  Formula promotion;     // Null for the runtime's choice.
} TensorMap;

// How the host fills one parameter of a kernel's entry function.
typedef struct {
  enum { ArgumentI32, ArgumentI64, ArgumentScalar, ArgumentTensorMap } kind;
  Formula value; // Of a scalar, its name.
  TensorMap map;
} LaunchArgument;
bool sameLaunchArgument(const LaunchArgument *a, const LaunchArgument *b);

// What lowering a function decides. Its attributes say the rest.
typedef struct {
  MlirOperation kernel;
  int threads;
  bool isDependent;
  VEC(LaunchArgument) arguments;
  int64_t workspaceBytes; // Of each thread of a CPU.
} Launch;
typedef VEC(Launch) Launches;

// For a lowered module, with a launch for each function. Sets tile.description,
// and erases the kernels and the graphs.
void replaceByDescription(MlirOperation module, Launches launches);
// For the interpreter: the kernels' interfaces and grids, and the graphs.
// Returns the op of each kernel and graph that the description exports.
Ops describeInterfaces(Arena *arena, Text *text, MlirOperation module);
// For pricing variants of one kernel that are not lowered yet.
void describeCosts(Text *text, Ops variants);

#endif
