// Multiples.c: guards that make scalar parameters multiples of a vector.
//
// A kernel with raw pointers takes its strides and sizes as scalars. First each
// scalar that a large access depends on is supposed a multiple of 16. Then each
// in turn is given the least factor that keeps those accesses as wide.

#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"

Ops largeAccesses(Arena *arena, MlirOperation kernel) {
  enum { Ratio = 16 };
  Ops accesses = nestedAccesses(arena, kernel), all = {0}, large = {0};
  Shape largest = {0};
  FOR_EACH (op, accesses) {
    Shape shape = shapeOf(accessOf(*op).type);
    if (!shape.rank || dynamicAxisCount(shape))
      continue;
    VEC_PUSH(arena, all, *op);
    if (elementCount(shape) > elementCount(largest))
      largest = shape;
  }
  // In a kernel with matmuls, a 1-D access counts as small however long it is.
  bool hasMatmuls = nestedOpsOfKind(arena, kernel, OpDot).count;
  FOR_EACH (op, all) {
    Shape shape = shapeOf(accessOf(*op).type);
    if (elementCount(shape) * Ratio > elementCount(largest) &&
        (!hasMatmuls || withoutUnitAxes(shape).rank > 1))
      VEC_PUSH(arena, large, *op);
  }
  return large;
}

typedef struct {
  Map seen;
  Values found;
} Search;

static void addSource(Search *search, MlirValue value) {
  if (!value.ptr || mapGet(&search->seen, value.ptr))
    return;
  mapValue(&search->seen, value, value);
  VEC_PUSH(search->seen.arena, search->found, value);
}

// What a region's argument or an op's result is made from. For control flow,
// that is any integer that passes through it.
static void addOrigins(Search *search, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (!op.ptr)
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
  if (opKind(op) == OpFunc || opKind(op) == OpLoad)
    return;
  for (intptr_t r = -1; r < mlirOperationGetNumRegions(op); r++) {
    if (r >= 0 && !blockOf(op, r).ptr)
      continue;
    MlirOperation from = r < 0 ? op : mlirBlockGetTerminator(blockOf(op, r));
    for (intptr_t i = 0; from.ptr && i < mlirOperationGetNumOperands(from); i++)
      if (mlirTypeIsAInteger(elementType(typeOf(operandOf(from, i)))))
        addSource(search, operandOf(from, i));
  }
}

Values addressSources(Arena *arena, Ops accesses) {
  Search search = {{arena}};
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    if (!isPointer(typeOf(rootMemory(access.memory))))
      continue;
    addSource(&search, access.memory);
    addSource(&search, access.mask);
    for (int axis = 0; axis < access.rank; axis++)
      addSource(&search, access.index[axis]);
  }
  for (intptr_t i = 0; i < search.found.count; i++)
    addOrigins(&search, search.found.at[i]);
  return search.found;
}

static int64_t totalWidth(MlirOperation kernel, Ops accesses) {
  Arena arena = {0};
  Facts facts = analyzeFacts(&arena, kernel);
  int64_t total = 0;
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    total += vectorIfAligned(&facts, &access).length;
  }
  arenaFree(&arena);
  return total;
}

static void setFactor(Pass *pass, MlirValue parameter, int64_t factor) {
  setArgumentAttr(parameter, AttrMultipleOf,
                  factor > 1 ? intAttr(pass->context, factor)
                             : mlirAttributeGetNull());
}

void requireMultiples(Pass *pass, MlirOperation kernel) {
  // Each trial goes over the whole kernel.
  enum { MaxWork = 1 << 18 };
  Arena *arena = pass->arena;
  Ops large = largeAccesses(arena, kernel), accesses = {0};
  FOR_EACH (op, large)
    if (opKind(*op) == OpLoad || !hasAttr(kernel, AttrAnyResult))
      VEC_PUSH(arena, accesses, *op);
  Values sources = addressSources(arena, accesses), scalars = {0};
  if (!sources.count)
    return;
  Facts facts = analyzeFacts(arena, kernel);
  FOR_EACH (value, sources)
    if (hasArgumentAttr(*value, AttrName) &&
        mlirTypeIsAInteger(typeOf(*value)) &&
        elementBits(typeOf(*value)) >= 32 &&
        factOf(&facts, *value).divisor < WidestAccess)
      VEC_PUSH(arena, scalars, *value);
  if (!scalars.count ||
      scalars.count * nestedOps(arena, kernel).count > MaxWork)
    return;

  FOR_EACH (scalar, scalars)
    setFactor(pass, *scalar, WidestAccess);
  int64_t best = totalWidth(kernel, accesses);
  FOR_EACH (scalar, scalars) {
    setFactor(pass, *scalar, 1);
    if (totalWidth(kernel, accesses) >= best)
      continue;
    int64_t factor = WidestAccess;
    for (; factor > 2; factor /= 2) {
      setFactor(pass, *scalar, factor / 2);
      if (totalWidth(kernel, accesses) < best)
        break;
    }
    setFactor(pass, *scalar, factor);
    addGuard(kernel, divisible(scalarFormula(*scalar), factor));
  }
}
