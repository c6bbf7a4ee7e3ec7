// CompareOrders.c: for batch invariance, erase variants that round otherwise.
//
//   aligned_split   mma, split_k_reduce, addf        erased
//   aligned         mma, addf                   ->   kept
//   general         mma, addf                        the model
//
// Each variant is compared with its kernel's last, which takes any call. They
// must have one tile.sum_order, and the same ways to round at the same places
// of the source. A pass cannot regroup terms without a new addition, another
// instruction, or an op that takes floats to other threads' totals. The last
// kind never matches, and any op that is not known to only move floats counts
// as one. So a new form of a sum loses its variants here until it is taught to
// keep the order.

#include "Sums.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Plan.h"

#include <stdlib.h>

typedef VEC(Digest) Digests;

static bool keepsBits(MlirOperation op) {
  static const bool moves[OpKindCount] = {
      [OpConvertLayout] = true, [OpGather] = true,      [OpSwap] = true,
      [OpCombined] = true,      [OpWriteShared] = true, [OpMmaWait] = true,
      [OpAwait] = true,         [OpPrint] = true,       [OpDot] = true,
      [OpMma] = true,           [OpFold] = true,        [OpScan] = true};
  OpKind kind = opKind(op), combiner = combinerOf(op);
  Access access = kind == OpAtomic ? accessOf(op) : (Access){0};
  return moves[kind] || isElementwise(op) || combiner == OpMaxNumF ||
         combiner == OpMinNumF ||
         (hasTrait(kind, TraitCopiesElements | TraitControlFlow | TraitYields |
                             TraitAccesses) &&
          !isUpdate(&access, "addf"));
}

// Tensor cores add the terms of one instruction together, and those sums in
// turn, whatever the shape of the tile.
static Digest digestOfMma(Arena *arena, MlirOperation mma) {
  Matmul matmul = matmulOf(mma);
  Unit unit = planOf(mma).unit;
  Digest digest = mix(digestAt("mma", mma), unit);
  digest = mixText(digest, typeText(arena, matmul.element));
  if (addsInSteps(mma))
    digest = mix(mix(digest, scaleOf(mma).ptr != NULL),
                 matmul.k % stepDepth(mma) ? matmul.k : stepDepth(mma));
  // Its late slab would follow the terms of the next MMA (Conversion/Mma.c).
  return mix(digest, unit == UnitMmaSync && hasAttr(mma, "async") &&
                         definingKind(operandOf(mma, 2)) == OpMma);
}

// Zero for an op that cannot change a bit.
static Digest digestOfRounding(Arena *arena, MlirOperation op) {
  OpKind kind = opKind(op);
  Digest digest = digestAt(opName(op), op);
  if (kind == OpMma && isFloat(typeOf(resultOf(op))))
    return digestOfMma(arena, op);
  if (rounds(op) || kind == OpAsm || kind == OpVolatileAsm)
    return digest;
  if (!isOrderedSum(op))
    return takesFloats(op) && !keepsBits(op)
               ? mixText(digest, getStringAttr(kernelOf(op), AttrVariant))
               : 0;
  // A CPU's dot takes its terms one by one.
  if (kind == OpDot)
    return digest;
  MlirType terms = typeOf(operandOf(op, 0));
  return kind == OpReduce && shapeOf(terms).dim[getIntAttr(op, "axis", 0)] <= 2
             ? digestAt(opKindName(combinerOf(op)), op)
             : mixText(digest, typeText(arena, terms));
}

static int ascending(const void *a, const void *b) {
  Digest x = *(const Digest *)a, y = *(const Digest *)b;
  return (x > y) - (x < y);
}

// Copies of an op count once, so unrolling and pipelining change nothing.
static Digest digestOfVariant(Arena *arena, MlirOperation first) {
  Digests all = {0};
  Digest digest = 0;
  VEC_PUSH(arena, all, 0);
  for (MlirOperation launch = first; launch.ptr; launch = nextLaunch(launch)) {
    digest = getIntAttr(launch, AttrSumOrder, 0);
    Ops ops = nestedOps(arena, launch);
    FOR_EACH (op, ops)
      VEC_PUSH(arena, all, digestOfRounding(arena, *op));
  }
  qsort(all.at, all.count, sizeof(Digest), ascending);
  for (intptr_t i = 1; i < all.count; i++)
    if (all.at[i] != all.at[i - 1])
      digest = mix(digest, (int64_t)all.at[i]);
  return digest;
}

intptr_t keepVariantsLike(Arena *arena, MlirOperation module,
                          MlirOperation model) {
  Digest wanted = digestOfVariant(arena, model);
  intptr_t kept = 0;
  bool isFirstLaunch = true, differs = false;
  FOR_EACH_OP (launch, blockOf(module, 0)) {
    if (!isVariantOf(launch, interfaceName(model)))
      continue;
    if (isFirstLaunch) {
      differs = digestOfVariant(arena, launch) != wanted;
      kept += !differs;
    }
    isFirstLaunch = !nextLaunch(launch).ptr;
    if (!differs)
      continue;
    refuse(model, getStringAttr(launch, AttrVariant),
           "it would round otherwise, which is not batch-invariant");
    mlirOperationDestroy(launch);
  }
  return kept;
}

MlirOperation lastVariantOf(MlirOperation variant) {
  MlirOperation last = variant;
  for (MlirOperation op = variant; isVariantOf(op, interfaceName(variant));
       op = nextOp(op))
    if (!sameAttr(op, last, AttrVariant))
      last = op;
  return last;
}

bool compareOrders(Pass *pass, MlirOperation module) {
  Ops models = {0};
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc && isBatchInvariant(module) &&
        !(models.count &&
          isVariantOf(op, interfaceName(models.at[models.count - 1]))))
      VEC_PUSH(pass->arena, models, lastVariantOf(op));
  FOR_EACH (model, models)
    keepVariantsLike(pass->arena, module, *model);
  return true;
}
