// Version.c: split a kernel into an aligned variant and a general one.
//
// The aligned variant has one set of guards, which its attributes restate as
// facts for later passes:
//
//   tile.aligned     bytes that divide a view's address, strides and last size
//   tile.multiple_of what divides a scalar (Multiples.c)
//   tile.small       sizes and strides are at most 2^30
//   tile.grid_limit  so few programs that their offsets fit 32 bits
//
// Overlaps.c adds those on overlap. It asks only for what it can use. The
// general variant takes any valid input.

#include "Overlaps.h"
#include "Tiles.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"

// The largest constant that a program's number is multiplied by.
// One axis of a grid often numbers several, which divisions take apart. Such a
// grid is long, so then only factors that leave it millions of programs count.
static int64_t largestMultiplier(Arena *arena, MlirValue id) {
  enum { MostForId = 1 << 16, MostForPart = 1 << 8 };
  int64_t largest = 1, factor;
  Values parts = {0};
  Map seen = {arena};
  VEC_PUSH(arena, parts, id);
  for (intptr_t i = 0; i < parts.count; i++)
    FOR_EACH_USE (use, parts.at[i]) {
      MlirOperation user = mlirOpOperandGetOwner(use);
      OpKind kind = opKind(user);
      if (kind == OpMulI && constantInt(operandOf(user, 1), &factor) &&
          factor <= (i ? MostForPart : MostForId))
        largest = maxInt(largest, factor);
      if ((kind == OpSelect || isIntDivision(kind)) &&
          !mapGet(&seen, user.ptr)) {
        mapSet(&seen, user.ptr, user.ptr);
        VEC_PUSH(arena, parts, resultOf(user));
      }
    }
  return largest;
}

static bool asksFor(Ops ids, int axis) {
  FOR_EACH (id, ids)
    if (getIntAttr(*id, "axis", 0) == axis)
      return true;
  return false;
}

static void limitGrid(Pass *pass, MlirOperation kernel) {
  int64_t limits[] = {INT32_MAX, INT32_MAX, INT32_MAX};
  Ops ids = nestedOpsOfKind(pass->arena, kernel, OpProgramId);
  FOR_EACH (id, ids) {
    int64_t *limit = &limits[getIntAttr(*id, "axis", 0)];
    *limit = minInt(*limit, SMALL_LIMIT /
                                largestMultiplier(pass->arena, resultOf(*id)));
  }
  limits[0] = minInt(limits[0] * getIntAttr(kernel, AttrPack, 1), INT32_MAX);
  // An axis that no program asks for is likely to have one program.
  for (int axis = 1; axis < 3 && hasAttr(kernel, AttrOpenGrid); axis++)
    if (!asksFor(ids, axis))
      limits[axis] = 1;
  for (int axis = 0; axis < 3; axis++)
    if (limits[axis] < INT32_MAX)
      addGuard(kernel, atMost(gridSize(kernel, axis), limits[axis]));
  setIntsAttr(kernel, AttrGridLimit, limits, 3);
}

// The OR of a view's sizes and strides, to test them all at once.
static Formula joinExtents(MlirValue view, int firstSize) {
  Shape shape = valueShape(view);
  Formula all = sizeFormula(view, shape.rank - 1);
  for (int axis = 0; axis < shape.rank - 1; axis++) {
    all = bitOr(all, strideFormula(view, axis));
    if (axis >= firstSize)
      all = bitOr(all, sizeFormula(view, axis));
  }
  return all;
}

void requireSmall(Pass *pass, MlirOperation kernel) {
  limitGrid(pass, kernel);
  Values parameters = argumentsOf(pass->arena, blockOf(kernel, 0));
  FOR_EACH (view, parameters)
    if (isView(typeOf(*view)))
      addGuard(kernel, below(joinExtents(*view, 0), SMALL_LIMIT));
  setUnitAttr(kernel, AttrSmall);
}

Formula isAlignedFormula(MlirValue memory, int64_t length) {
  Formula starts =
      divisible(addressFormula(memory), length * elementBytes(typeOf(memory)));
  return isView(typeOf(memory))
             ? both(starts, divisible(joinExtents(memory, MaxRank), length))
             : starts;
}

static void requireAligned(Pass *pass, MlirOperation kernel, MlirValue memory,
                           int64_t length) {
  Shape shape = valueShape(memory);
  if (shape.rank && shape.dim[shape.rank - 1] > 0)
    length = minInt(length, lowestBit(shape.dim[shape.rank - 1]));
  int64_t bytes = length * elementBytes(typeOf(memory));
  if (length == 1 || attrInt(getArgumentAttr(memory, AttrAligned), 1) >= bytes)
    return;
  addGuard(kernel, isAlignedFormula(memory, length));
  setArgumentAttr(memory, AttrAligned, intAttr(pass->context, bytes));
}

static bool endAlike(MlirValue a, MlirValue b) {
  return isView(typeOf(b)) && sizeFormula(a, valueShape(a).rank - 1) ==
                                  sizeFormula(b, valueShape(b).rank - 1);
}

// Beside a matmul, vectors of indices or scales are too little to gain by wide
// loads, and cp.async takes their words singly. So an odd number of rows, or of
// tokens, need not cost the operands their variant.
static bool isOnlyAside(Ops accesses, MlirValue memory) {
  if (!isView(typeOf(memory)) || elementBytes(typeOf(memory)) < 4)
    return false;
  FOR_EACH (op, accesses) {
    MlirValue root = rootMemory(operandOf(*op, 0));
    bool isVector = shapeOf(accessOf(*op).type).rank < 2;
    if (!isVector && endAlike(memory, root))
      return false;
  }
  return true;
}

static void requireAlignments(Pass *pass, MlirOperation kernel,
                              Values parameters) {
  // Offsets are often made from sizes, so first suppose every view aligned.
  FOR_EACH (memory, parameters)
    if (isView(typeOf(*memory)) && valueShape(*memory).rank > 1)
      setArgumentAttr(*memory, AttrAligned,
                      intAttr(pass->context, WidestAccess));
  requireMultiples(pass, kernel);
  Facts facts = analyzeFacts(pass->arena, kernel);
  Ops accesses = nestedAccesses(pass->arena, kernel);
  bool hasMatmul = nestedOpsOfKind(pass->arena, kernel, OpDot).count;
  FOR_EACH (memory, parameters) {
    int64_t length = 1;
    FOR_EACH (op, accesses)
      if (sameValue(rootMemory(operandOf(*op, 0)), *memory)) {
        Access access = accessOf(*op);
        length = maxInt(length, vectorIfAligned(&facts, &access).length);
      }
    if (hasMatmul && isOnlyAside(accesses, *memory))
      length = 1;
    // A pointer keeps what its signature promised.
    if (isView(typeOf(*memory)))
      setArgumentAttr(*memory, AttrAligned, mlirAttributeGetNull());
    requireAligned(pass, kernel, *memory, length);
  }
}

static void requireSmallAndAligned(Pass *pass, MlirOperation kernel) {
  requireSmall(pass, kernel);
  requireAlignments(pass, kernel, argumentsOf(pass->arena, blockOf(kernel, 0)));
}

void requireAlignedViews(Pass *pass, MlirOperation kernel) {
  requireSmallAndAligned(pass, kernel);
  requireDisjointMemory(pass, kernel);
}

static int countMultiples(Arena *arena, MlirOperation kernel) {
  int count = 0;
  Values parameters = argumentsOf(arena, blockOf(kernel, 0));
  FOR_EACH (parameter, parameters)
    count += hasArgumentAttr(*parameter, AttrMultipleOf);
  return count;
}

// A result of odd width, such as the logits of a vocabulary, should not stop
// the operands from using TMA. A kernel with guessed strides has too many
// variants already to get this one.
static void addOperandsVariant(Pass *pass, MlirOperation kernel,
                               MlirOperation aligned) {
  int count = countMultiples(pass->arena, aligned);
  if (!count || !hasAttr(kernel, AttrRaised) || hasAttr(kernel, AttrGuessed) ||
      !nestedOpsOfKind(pass->arena, kernel, OpDot).count)
    return;
  MlirOperation loose = addVariant(pass, kernel, "operands");
  setUnitAttr(loose, AttrAnyResult);
  setUnitAttr(loose, AttrFallback);
  requireSmallAndAligned(pass, loose);
  if (countMultiples(pass->arena, loose) == count)
    mlirOperationDestroy(loose);
  else
    requireDisjointMemory(pass, loose);
}

static bool repacks(Arena *arena, MlirOperation op) {
  Values parameters =
      opKind(op) == OpFunc ? argumentsOf(arena, blockOf(op, 0)) : NO_VALUES;
  FOR_EACH (parameter, parameters)
    if (hasArgumentAttr(*parameter, AttrAddress))
      return true;
  return false;
}

// The runtime tries variants in order, so it goes before the one that repacks.
static void moveBeforeRepacked(Arena *arena, MlirOperation aligned) {
  MlirOperation first = NO_OP;
  for (MlirOperation op = firstOp(mlirOperationGetBlock(aligned));
       !sameOp(op, aligned); op = nextOp(op))
    if (!repacks(arena, op))
      first = NO_OP;
    else if (!first.ptr)
      first = op;
  if (first.ptr)
    mlirOperationMoveBefore(aligned, first);
}

static void makeVariants(Pass *pass, MlirOperation kernel) {
  if (switchIsOn(kernel, "aligned")) {
    MlirOperation aligned = addVariant(pass, kernel, "aligned");
    if (nestedOpsOfKind(pass->arena, kernel, OpDot).count)
      moveBeforeRepacked(pass->arena, aligned);
    requireAlignedViews(pass, aligned);
    addOperandsVariant(pass, kernel, aligned);
    if (!switchIsOn(kernel, "general")) {
      mlirOperationDestroy(kernel);
      return;
    }
  }
  makeGeneral(pass, kernel);
}

bool versionKernel(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrWantsAligned)) {
    removeAttr(kernel, AttrWantsAligned);
    requireAlignedViews(pass, kernel);
  } else if (!hasAttr(kernel, AttrVariant)) {
    makeVariants(pass, kernel);
  } else if (hasAttr(kernel, AttrWindow) && hasAttr(kernel, AttrSmall)) {
    requireSmall(pass, kernel);
  }
  return true;
}
