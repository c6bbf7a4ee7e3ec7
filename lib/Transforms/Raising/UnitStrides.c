// UnitStrides.c: guess which stride parameters are 1.
//
// Callers pass a tensor's strides in order, and most tensors are dense, so of
// two strides in one access the later is likely to be 1. A wrong guess rules
// the variant out, so only large accesses are guessed for, and never against
// what the kernel asserts.

#include "Affine.h"
#include "Raise.h"
#include "Variants.h"

#include "tilec/Analysis/Facts.h"

typedef struct {
  Arena *arena;
  Affinity affinity;
  Facts facts;
  UnitStrides found;
} Guesser;

// The strides along the axes of the access's tile. Null for none.
static void findStrides(Guesser *g, const Access *access,
                        MlirValue stride[MaxRank]) {
  if (definingKind(access->memory) == OpMakeView) {
    MadeView view = madeViewOf(definingOp(access->memory));
    for (int axis = 0; axis < view.rank; axis++)
      if (access->step[axis] >= 0)
        stride[access->step[axis]] = view.stride[axis];
  } else if (isPointer(typeOf(access->memory)) &&
             isTile(typeOf(access->index[0]))) {
    Affine offsets = affineOf(&g->affinity, access->index[0]);
    for (int axis = 0; axis < MaxRank; axis++)
      stride[axis] = offsets.stride[axis];
  }
}

static bool mayBeOne(const Guesser *g, MlirValue stride) {
  Fact fact = factOf(&g->facts, stride);
  return hasArgumentAttr(stride, AttrName) && fact.divisor == 1 &&
         fact.low <= 1 && fact.high >= 1;
}

static bool isGuessed(const Guesser *g, MlirValue parameter) {
  FOR_EACH (known, g->found)
    if (sameValue(known->likely, parameter))
      return true;
  return false;
}

// A blocked layout, such as a paged cache's, is indexed by `i // 8` and `i %
// 8`. Returns the last parameter that such a remainder is multiplied by, or
// null.
static MlirValue strideWithinBlocks(const Guesser *g, MlirOperation access) {
  MlirValue index = accessOf(access).index[0], last = NO_VALUE;
  for (int axis = 0; axis < valueShape(index).rank; axis++)
    if (factOf(&g->facts, index).run[axis].counting > 1)
      return NO_VALUE;
  Values sources = addressSources(g->arena, (Ops){&access, 1});
  FOR_EACH (source, sources) {
    MlirOperation product = definingOp(*source);
    if (opKind(product) != OpMulI || !isTile(typeOf(*source)))
      continue;
    MlirValue stride = withoutExtension(withoutSplat(operandOf(product, 1)));
    MlirOperation place = definingOp(operandOf(product, 0));
    while (isShapeOp(opKind(place)) || opKind(place) == OpExtSI)
      place = definingOp(operandOf(place, 0));
    int64_t size;
    if (opKind(place) == OpRemSI && constantInt(operandOf(place, 1), &size) &&
        mayBeOne(g, stride) &&
        (!last.ptr || mlirBlockArgumentGetArgNumber(stride) >
                          mlirBlockArgumentGetArgNumber(last)))
      last = stride;
  }
  return last;
}

static void guessFor(Guesser *g, MlirOperation op) {
  Access access = accessOf(op);
  Shape shape = shapeOf(access.type);
  MlirValue stride[MaxRank] = {0};
  findStrides(g, &access, stride);
  UnitStride guess = {.pointer = rootMemory(access.memory)};
  bool lastHasStride = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dim[axis] > 1)
      lastHasStride = stride[axis].ptr;
    if (shape.dim[axis] == 1 || !stride[axis].ptr)
      continue;
    MlirValue parameter = withoutExtension(stride[axis]);
    int64_t constant;
    if ((constantInt(parameter, &constant) && constant == 1) ||
        isGuessed(g, parameter))
      return;
    if (!mayBeOne(g, parameter))
      continue;
    bool isLater =
        !guess.likely.ptr || mlirBlockArgumentGetArgNumber(parameter) >
                                 mlirBlockArgumentGetArgNumber(guess.likely);
    guess.other = isLater ? guess.likely : parameter;
    guess.likely = isLater ? parameter : guess.likely;
  }
  MlirValue inner = guess.likely.ptr ? NO_VALUE : strideWithinBlocks(g, op);
  if (inner.ptr && !isGuessed(g, inner))
    VEC_PUSH(g->arena, g->found,
             (UnitStride){.pointer = guess.pointer, .likely = inner});
  // Where the last axis is gathered or packed, the unit stride is hidden in it.
  if (!guess.likely.ptr || !lastHasStride)
    return;
  if (opKind(op) != OpLoad || !enclosingOp(op, OpFor).ptr ||
      sameValue(guess.other, guess.likely))
    guess.other = NO_VALUE;
  VEC_PUSH(g->arena, g->found, guess);
}

UnitStrides guessUnitStrides(Arena *arena, MlirOperation kernel) {
  Guesser g = {arena, {arena, {arena}}, analyzeFacts(arena, kernel)};
  Ops accesses = largeAccesses(arena, kernel);
  FOR_EACH (op, accesses)
    guessFor(&g, *op);
  eraseDeadOps(arena, kernel);
  return g.found;
}

void requireUnit(MlirOperation kernel, MlirValue parameter) {
  addGuard(kernel, equals(scalarFormula(parameter), 1));
  Builder b = builderAfterValue(parameter);
  mlirValueReplaceAllUsesOfWith(parameter, buildInt(&b, typeOf(parameter), 1));
}
