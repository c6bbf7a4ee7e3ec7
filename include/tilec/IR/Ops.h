// Ops.h: reading and editing operations, in fewer words than the C API's.
#ifndef TILEC_IR_OPS_H
#define TILEC_IR_OPS_H

#include "tilec/Bindings/Bindings.h"
#include "tilec/Support/Map.h"

#include <assert.h>

typedef enum {
#define OP(kind, ...) kind,
#include "tilec/IR/Ops.def"
  OpKindCount
} OpKind;

// A null op, and one that Ops.def does not list, give OpOther.
OpKind opKind(MlirOperation op);
OpKind opKindNamed(const char *name);
const char *opKindName(OpKind kind);
const char *opName(MlirOperation op);

// What Ops.def says of an op. Passes ask for these instead of listing ops.
typedef enum {
  TraitControlFlow = 1 << 0,
  TraitLoops = 1 << 1,
  TraitYields = 1 << 2,   // It hands values to a loop or a branch.
  TraitAccesses = 1 << 3, // Global memory, as Access.h describes.
  TraitWrites = 1 << 4,
  // A program would mean something else if it ran twice, or once for several
  // programs.
  TraitActsOnce = 1 << 5,

  // Each element of its result is one of its first operand's, whatever they
  // hold.
  TraitCopiesElements = 1 << 6,
  TraitShapes = 1 << 7, // The same, and that operand is a tile.
  TraitTakesSizes =
      1 << 8, // Its last operands are its result's run-time lengths.
  // All its tiles have one shape and one layout, though it is not elementwise
  // with one result.
  TraitKeepsPlaces = 1 << 9,
  TraitReduces = 1 << 10, // Its result lacks the axis `axis`.
  TraitHasCombinerRegion = 1 << 11,

  TraitCombines = 1 << 12, // tile.reduce may name it.
  TraitCommutes = 1 << 13,
  TraitIgnoresZero = 1 << 14, // With 0 on the right, it gives the left operand.
  TraitIgnoresOne = 1 << 15,
  TraitDivides = 1 << 16, // An integer quotient or remainder.
  TraitShifts = 1 << 17,
  TraitResizes = 1 << 18, // From one width of integers to another.
  TraitUnsigned = 1 << 19,
  // Where its operands and its result fit 32 bits, it can work in 32.
  TraitNarrows = 1 << 20,
  TraitOnFloats = 1 << 21,
  TraitTakesFloat8 = 1 << 22, // It is elementwise, and a GPU has it for those.
} OpTrait;

// Whether it has any of the traits.
bool hasTrait(OpKind kind, unsigned traits);

static inline bool isShapeOp(OpKind kind) {
  return hasTrait(kind, TraitShapes);
}
static inline bool isControlFlow(OpKind kind) {
  return hasTrait(kind, TraitControlFlow);
}
static inline bool actsOnce(OpKind kind) {
  return hasTrait(kind, TraitActsOnce);
}
static inline bool isIntDivision(OpKind kind) {
  return hasTrait(kind, TraitDivides);
}
static inline bool keepsPlaces(OpKind kind) {
  return hasTrait(kind, TraitKeepsPlaces);
}

typedef VEC(MlirValue) Values;
typedef VEC(MlirOperation) Ops;

// A list that lasts until the end of the enclosing block.
#define VALUES(...)                                                            \
  ((Values){(MlirValue[]){__VA_ARGS__}, COUNT_OF(((MlirValue[]){__VA_ARGS__}))})
#define NO_VALUES ((Values){0})
#define NO_VALUE ((MlirValue){0})
#define NO_OP ((MlirOperation){0})

Values allocValues(Arena *arena, intptr_t count);
void appendValues(Arena *arena, Values *list, Values more);
static inline Values sliceValues(Values values, intptr_t first,
                                 intptr_t count) {
  assert((values.at || !count) && first + count <= values.count);
  return (Values){count ? values.at + first : NULL, count};
}

static inline MlirValue operandOf(MlirOperation op, intptr_t i) {
  return mlirOperationGetOperand(op, i);
}
static inline MlirValue resultOf(MlirOperation op) {
  return mlirOperationGetResult(op, 0);
}
static inline MlirType typeOf(MlirValue value) {
  return mlirValueGetType(value);
}
static inline MlirOperation parentOf(MlirOperation op) {
  return mlirOperationGetParentOperation(op);
}
// The first block of a region; null if the region is empty.
static inline MlirBlock blockOf(MlirOperation op, intptr_t region) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
}
static inline bool sameValue(MlirValue a, MlirValue b) {
  return a.ptr == b.ptr;
}
static inline bool sameOp(MlirOperation a, MlirOperation b) {
  return a.ptr == b.ptr;
}

Values operandsOf(Arena *arena, MlirOperation op);
Values resultsOf(Arena *arena, MlirOperation op);
Values argumentsOf(Arena *arena, MlirBlock block);

// What a scf.yield's operands become, or a scf.condition's after the first.
Values flowTargets(Arena *arena, MlirOperation terminator);

// Null for a block argument.
MlirOperation definingOp(MlirValue value);
static inline OpKind definingKind(MlirValue value) {
  return opKind(definingOp(value));
}

// Whether `op` is `ancestor` or is nested in it.
bool isWithin(MlirOperation op, MlirOperation ancestor);
bool isDefinedWithin(MlirValue value, MlirOperation ancestor);
// The nearest op of this kind round `op`, or null.
MlirOperation enclosingOp(MlirOperation op, OpKind kind);

bool hasUses(MlirValue value);
// The op that uses the value, if it has exactly one use; else null.
MlirOperation onlyUser(MlirValue value);

// The body may erase or move `op`, but not the op after it.
// NOLINTBEGIN(bugprone-macro-parentheses): the first arguments are declarators.
#define FOR_EACH_OP(op, block)                                                 \
  for (MlirOperation op = firstOp(block), op##Next = nextOp(op); op.ptr;       \
       op = op##Next, op##Next = nextOp(op))
#define FOR_EACH_USE(use, value)                                               \
  for (MlirOpOperand use = mlirValueGetFirstUse(value);                        \
       !mlirOpOperandIsNull(use); use = mlirOpOperandGetNextUse(use))
// NOLINTEND(bugprone-macro-parentheses)

static inline MlirOperation firstOp(MlirBlock block) {
  return block.ptr ? mlirBlockGetFirstOperation(block) : NO_OP;
}
static inline MlirOperation nextOp(MlirOperation op) {
  return op.ptr ? mlirOperationGetNextInBlock(op) : NO_OP;
}

// The ops nested in `root`, in source order, each before those nested in it.
Ops nestedOps(Arena *arena, MlirOperation root);
Ops nestedOpsOfKind(Arena *arena, MlirOperation root, OpKind kind);

// Moves the uses of an op's only result to `value`, and erases the op.
void replaceOp(MlirOperation op, MlirValue value);
void moveToEnd(MlirOperation op, MlirBlock block);
// Erases the ops in `root` that are unused and at most read memory.
void eraseDeadOps(Arena *arena, MlirOperation root);

// What `map` holds for a value, or else the value itself.
MlirValue mappedValue(const Map *map, MlirValue value);
static inline void mapValue(Map *map, MlirValue from, MlirValue to) {
  mapSet(map, from.ptr, to.ptr);
}

// The scalar that a splat repeats, or else the value itself.
static inline MlirValue withoutSplat(MlirValue value) {
  return definingKind(value) == OpSplat ? operandOf(definingOp(value), 0)
                                        : value;
}

// A scalar integer constant or a splat of one, sign-extended; true is 1.
bool constantInt(MlirValue value, int64_t *result);
// Whether every bit of a scalar or tile is known to be zero.
bool isZero(MlirValue value);

// In MLIR's order.
typedef enum {
  CmpEq,
  CmpNe,
  CmpSlt,
  CmpSle,
  CmpSgt,
  CmpSge,
  CmpUlt,
  CmpUle,
  CmpUgt,
  CmpUge
} IntPredicate;

typedef enum {
  CmpFalse,
  CmpOeq,
  CmpOgt,
  CmpOge,
  CmpOlt,
  CmpOle,
  CmpOne,
  CmpOrdered,
  CmpFUeq,
  CmpFUgt,
  CmpFUge,
  CmpFUlt,
  CmpFUle,
  CmpFUne,
  CmpUnordered,
  CmpTrue
} FloatPredicate;

#endif
