// Kernel.h: the attributes through which passes describe a kernel's launch.
#ifndef TILEC_DIALECT_KERNEL_H
#define TILEC_DIALECT_KERNEL_H

#include "tilec/IR/Builder.h"
#include "tilec/Support/Text.h"

typedef struct {
  const char *name;
  int capability;      // 80 or 90.
  int64_t sharedLimit; // Bytes for one block.
} Target;

#define DEFAULT_TARGET "sm_90a"
#define TARGET_NAMES "sm_90a or sm_80"
// Null for an unknown name.
const Target *findTarget(const char *name);
// Of the module that is or holds `op`. Null if it names an unknown one.
const Target *targetOf(MlirOperation op);

static inline MlirOperation kernelOf(MlirOperation op) {
  return opKind(op) == OpFunc ? op : enclosingOp(op, OpFunc);
}

// A switch from the kernel's tile.switches, or else from the module's.
int64_t switchValue(MlirOperation op, const char *name, int64_t fallback);
static inline bool switchIsOn(MlirOperation op, const char *name) {
  return switchValue(op, name, 1);
}

enum { GroupWarps = 4 }; // In a warpgroup.

// The warps that hold tiles; a producer's are not among them.
static inline int warpsOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrWarps, 4);
}
static inline int teamsOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrTeams, 1);
}
// The blocks that must fit a multiprocessor together.
static inline int residentsOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrResidents, 1);
}
static inline int clusterOf(MlirOperation op) {
  return getIntAttr(kernelOf(op), AttrCluster, 1);
}

// The most blocks that tile.spread may give a program. They form a cluster.
enum { MaxSpread = 16 };

// The name of a kernel's argument in launch expressions.
const char *parameterName(Arena *arena, MlirValue argument);
// Launch expressions for a view or pointer that is a kernel's argument.
const char *addressExpression(Arena *arena, MlirValue argument);
const char *sizeExpression(Arena *arena, MlirValue argument, int axis);
const char *strideExpression(Arena *arena, MlirValue argument, int axis);
const char *elementsOf(Arena *arena, MlirValue view);

MlirValue buildLaunchValue(Builder *b, MlirType type, const char *expression);

// Adds a line, unless it is there, to the variant's launch description.
void addLaunchLine(MlirOperation kernel, const char *format, ...)
    PRINTF_LIKE(2);

// In a kernel marked tile.small, no size or stride of a view is above this,
// so that an index, and an index plus a tile's length, fit 32 bits.
#define SMALL_LIMIT ((int64_t)1 << 30)
// How many programs the variant's guards allow along an axis.
int64_t gridLimit(MlirOperation op, int axis);

// Blocks are numbered along x alone, with an i32. `count` is a launch
// expression.
MlirValue buildBlockId(Builder *b);
void setBlocks(MlirOperation kernel, const char *count);

// The parts of a launch description, in their order. The grid starts a variant.
void describeInterface(MlirOperation kernel, Text *description);
void describeGrid(MlirOperation kernel, Text *description);
void describeSteps(MlirOperation kernel, Text *description);
void describeBlocks(MlirOperation kernel, Text *description);

// Whether the op, which may be null, is a function of the named kernel.
bool isVariantOf(MlirOperation op, const char *kernel);
void makeSymbolUnique(Arena *arena, MlirOperation kernel);

#endif
