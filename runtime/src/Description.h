// Description.h: a parsed launch description. docs/internals/formats.md has the
// grammar.
//
// A call keeps every value that an expression can name in one array of slots:
// $sms, $overlaps, $steady, the parameters, the dimensions, then the names of
// the current variant.
#ifndef TILEC_RUNTIME_DESCRIPTION_H
#define TILEC_RUNTIME_DESCRIPTION_H

#include "Expression.h"

// These let a launch work on the stack.
enum {
  MAX_PARAMS = 128,
  MAX_SLOTS = 2048,
  MAX_LAUNCH_ARGS = 512,
  MAX_TENSOR_MAPS = 31,
  MAX_SCRATCHES = 32
};

enum { SLOT_SMS, SLOT_OVERLAPS, SLOT_STEADY, FIRST_PARAM_SLOT };

// An expression with its text, for messages.
typedef struct {
  const Expression *expression;
  const char *text;
} Formula;

// Its first slot holds a scalar's value or an address. A view's sizes follow,
// then its strides. A view or a pointer ends with its Overlap and its extent.
typedef struct {
  TilecParam info;
  int slot;
  int elementBytes;
  const Expression *sizes[TILEC_MAX_RANK];
} Param;

static inline int sizeSlot(const Param *view, int axis) {
  return view->slot + 1 + axis;
}
static inline int strideSlot(const Param *view, int axis) {
  return view->slot + 1 + view->info.rank + axis;
}

// Whether a view or a pointer shares a byte with another that is written.
typedef enum { OVERLAP_NONE, OVERLAP_POSSIBLE, OVERLAP_KNOWN } Overlap;

static inline int overlapSlot(const Param *memory) {
  return memory->slot + 1 + 2 * memory->info.rank;
}
// How many elements lie from its address to the end of its array.
static inline int extentSlot(const Param *memory) {
  return overlapSlot(memory) + 1;
}
static inline int slotsOfParam(const TilecParam *param) {
  return param->kind == TILEC_PARAM_SCALAR ? 1 : 3 + 2 * param->rank;
}

typedef struct {
  const Param *view; // The first in which the name stands bare.
  int axis;
} Dimension;

typedef struct Assertion {
  struct Assertion *next;
  Formula condition;
} Assertion;

typedef enum { STEP_GRID, STEP_GUARD, STEP_LET, STEP_COST, STEP_RACE } StepKind;

// A line that decides whether its variant takes a call.
typedef struct Step {
  struct Step *next;
  StepKind kind;
  int slot; // Of a `let`; the first of a grid's three, or of a race's six.
  bool isSettled; // A call with a precedent need not evaluate it.
  Formula values[3];
  const Param *written, *read; // Of a race.
} Step;

typedef struct Scratch {
  struct Scratch *next;
  int slot;
  bool zeroed;
  Formula bytes;
} Scratch;

typedef struct {
  int rank, dataType, swizzle; // In the driver's terms.
  const Expression *promotion; // In bytes; null for the usual.
  const Expression *address, *sizes[TILEC_MAX_RANK], *strides[TILEC_MAX_RANK],
      *box[TILEC_MAX_RANK];
} TensorMapRecipe;

typedef enum { ARG_I32, ARG_I64, ARG_TENSOR_MAP } LaunchArgKind;

// A scalar is an ARG_I64 of its slot, of which the driver takes the low bytes.
typedef struct LaunchArg {
  struct LaunchArg *next;
  LaunchArgKind kind;
  Formula value;
  const TensorMapRecipe *map;
} LaunchArg;

typedef struct Launch {
  struct Launch *next;
  const char *entry;
  int index; // Among all launches of the description.
  Formula blocks[3];
  unsigned threads, sharedBytes;
  Formula cluster;
  bool isDependent; // `early`: it is a programmatic dependent launch.
  LaunchArg *args;
  int argCount, mapCount;
} Launch;

enum { PORTABLE_CLUSTER = 8, MAX_CLUSTER = 16 };

static inline int64_t mostBlocksInCluster(const Launch *launch) {
  const Expression *size = launch->cluster.expression;
  return size->op == OP_CONSTANT ? size->value : MAX_CLUSTER;
}

typedef struct Variant {
  struct Variant *next;
  const char *name;
  bool hasCost;
  unsigned sharedBytes; // The most that one of its launches needs.
  Step *steps;
  const Step *grid;
  Scratch *scratches;
  Launch *launches;
} Variant;

typedef struct {
  TilecKernel info; // First, so that the public pointer converts back.
  TilecModule *module;
  size_t index;
  int version;           // Of its description.
  const char *interface; // Its lines up to the first variant, unterminated.
  size_t interfaceBytes;
  Param **params;
  Dimension *dimensions;
  int firstDimensionSlot;
  Assertion *assertions;
  TilecAccess anywhere; // What it does to memory that no argument names.
  const Step *steps;    // Its last variant's lines, or else its own.
  Variant *variants;
  const struct Sequence *sequence; // A graph has this in place of those two.
  bool isPrivate;                  // Only graphs call it.
  char *precedents;                // Null unless a variant has a cost.
  size_t precedentBytes;
  struct Recent
      *_Atomic recent; // Of the first image, once the module is loaded.
} Kernel;

typedef struct {
  const char *name; // Null if the description has no `target` line.
  int capability;   // 90 for sm_90 and sm_90a.
  bool isSpecific;  // An `a` target runs on that capability alone.
  bool isCpu;
} Target;

bool isCpuTarget(const char *name) PRIVATE(isCpuTarget);

typedef struct {
  Target target;
  Kernel **kernels;
  size_t kernelCount;
  const TilecKernel **exported; // Those that are not private.
  size_t exportedCount;
  int launchCount;
} Description;

// The result lives in the region and points into `text`, which is terminated.
TilecStatus parseDescription(Region *region, const char *text,
                             Description *description)
    PRIVATE(parseDescription);

#endif
