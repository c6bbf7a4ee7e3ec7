// Patches.c: TMA for gathered rows that make up a block of their view.
//
//   copy "async" x[i + r // 16, j + r % 16, c : c + 64], for r in 0..128
//     ->  copy "tma" x[i, j, c : c + 64] {patch = [8, 16, 1]}
//
// That is what a block with several axes becomes when it is reshaped to a
// matrix, as a convolution's patch of pixels is. A box of TMA's may have as
// many axes, and lands in shared memory row after row.

#include "Patches.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Access.h"

// An index: scalars, plus `row / inner % length`.
typedef struct {
  Values scalars;
  int64_t inner, length; // A length of 0 stands for no remainder.
} Digit;

static MlirValue withoutResizing(MlirValue x) {
  while (hasTrait(definingKind(x), TraitResizes) &&
         elementBits(typeOf(x)) >= 32)
    x = operandOf(definingOp(x), 0);
  return x;
}

// Takes the op off `x`, if it is one of the two and has a positive constant.
static bool peel(MlirValue *x, OpKind kind, OpKind twin, int64_t *constant) {
  MlirOperation op = definingOp(*x);
  if ((opKind(op) != kind && opKind(op) != twin) ||
      !constantInt(operandOf(op, 1), constant))
    return true;
  *x = withoutResizing(operandOf(op, 0));
  return *constant > 0;
}

static bool readPlace(MlirValue x, Digit *digit) {
  if (digit->inner)
    return false;
  digit->inner = 1;
  x = withoutResizing(x);
  return peel(&x, OpRemUI, OpRemSI, &digit->length) &&
         peel(&x, OpDivUI, OpDivSI, &digit->inner) &&
         definingKind(x) == OpArange && elementBits(typeOf(x)) >= 32;
}

static bool readDigit(Arena *arena, MlirValue x, Digit *digit) {
  MlirOperation op = definingOp(x);
  OpKind kind = opKind(op);
  Shape shape = valueShape(x);
  if (elementBits(typeOf(x)) < 32)
    return false;
  if (kind == OpSplat) {
    VEC_PUSH(arena, digit->scalars, operandOf(op, 0));
    return true;
  }
  if (kind == OpAddI)
    return readDigit(arena, operandOf(op, 0), digit) &&
           readDigit(arena, operandOf(op, 1), digit);
  // The rows must stay along the first axis.
  if (kind == OpBroadcast || kind == OpReshape)
    return valueShape(operandOf(op, 0)).dim[0] == shape.dim[0] &&
           readDigit(arena, operandOf(op, 0), digit);
  return shape.rank == 1 && readPlace(x, digit);
}

// Whether the rows run through a block, in the order of the view's axes.
static bool readPatch(Arena *arena, MlirOperation copy, Digit *digits,
                      int64_t *lengths) {
  enum { LongestBox = 256, LeastRows = 8 };
  Access access = accessOf(copy);
  int64_t rows = liveShape(copy).dim[0], covered = 1;
  if (!isViewParameter(access.memory) || access.mask.ptr || rows > LongestBox ||
      rows < LeastRows || access.step[access.rank - 1] != 1 ||
      isTile(typeOf(access.index[access.rank - 1])) ||
      vectorOf(copy).axis != 1 ||
      vectorOf(copy).length * elementBytes(access.type) != WidestAccess)
    return false;
  lengths[access.rank - 1] = 1;
  for (int axis = access.rank - 2; axis >= 0; axis--) {
    Digit *digit = &digits[axis];
    lengths[axis] = 1;
    if (access.step[axis] >= 0)
      return false;
    if (!isTile(typeOf(access.index[axis])))
      continue;
    if (!readDigit(arena, access.index[axis], digit) || digit->inner != covered)
      return false;
    lengths[axis] = digit->length ? digit->length : rows / covered;
    if (lengths[axis] > rows / covered)
      return false;
    covered *= lengths[axis];
    // With no remainder, it would go on counting where the next axis steps.
    if (!digit->length && covered != rows)
      return false;
  }
  return covered == rows;
}

static bool copyPatch(Arena *arena, MlirOperation copy) {
  Digit digits[MaxRank] = {0};
  int64_t lengths[MaxRank];
  if (!readPatch(arena, copy, digits, lengths))
    return false;
  Access access = accessOf(copy);
  Builder b = builderBefore(copy);
  for (int axis = 0; axis < access.rank; axis++) {
    if (!isTile(typeOf(access.index[axis])))
      continue;
    MlirValue corner = buildZero(&b, elementType(typeOf(access.index[axis])));
    FOR_EACH (scalar, digits[axis].scalars)
      corner = buildBinary(&b, OpAddI, corner, *scalar);
    mlirOperationSetOperand(copy, 1 + axis, corner);
  }
  setStringAttr(copy, "engine", "tma");
  setIntsAttr(copy, "patch", lengths, access.rank);
  removeAttr(copy, AttrRagged);
  grant(copy, "TMA");
  return true;
}

void copyPatches(Arena *arena, MlirOperation kernel) {
  // Each takes a tensor map, of which a launch has few.
  enum { MostPatches = 4 };
  if (!hasAttr(kernel, AttrSmall) || !switchIsOn(kernel, "tma"))
    return;
  int patches = 0;
  Ops copies = nestedOpsOfKind(arena, kernel, OpCopy);
  FOR_EACH (copy, copies)
    if (patches < MostPatches && hasAttr(*copy, AttrProducer) &&
        stringAttrIs(*copy, "engine", "async"))
      patches += copyPatch(arena, *copy);
}
