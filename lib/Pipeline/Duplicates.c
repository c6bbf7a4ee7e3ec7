// Duplicates.c: spare the later passes the choices that repeat an earlier one.
//
// Choices that differ only in height have the same thin variants. And mma.sync
// takes as long over a padded tile as over a full one, which covers more.

#include "Choices.h"

#include "tilec/Dialect/Launch.h"
#include "tilec/Dialect/Plan.h"

// What sets a variant's speed, and the calls that its choice is good for.
typedef struct {
  MlirAttribute key; // Interned.
  bool isPadded;
} Outline;

static Outline outlineOf(Arena *arena, MlirOperation variant) {
  MlirContext context = mlirOperationGetContext(variant);
  VEC(MlirAttribute) parts = {0};
  MlirAttribute own[] = {
      getAttr(variant, AttrApplies), getAttr(variant, AttrWarps),
      getAttr(variant, AttrStages), getAttr(variant, AttrThin),
      getAttr(variant, AttrRaised)};
  for (intptr_t i = 0; i < COUNT_OF(own); i++)
    VEC_PUSH(arena, parts, own[i].ptr ? own[i] : intAttr(context, 0));
  bool isPadded = false;
  Ops ops = nestedOps(arena, variant);
  FOR_EACH (op, ops) {
    if (opKind(*op) != OpDot && opKind(*op) != OpMma)
      continue;
    Matmul matmul = matmulOf(*op);
    isPadded |= liveMatmul(*op).n < matmul.n;
    VEC_PUSH(arena, parts, mlirTypeAttrGet(matmul.element));
    VEC_PUSH(arena, parts,
             mlirDenseI64ArrayGet(context, 3,
                                  (int64_t[]){matmul.m, matmul.n, matmul.k}));
  }
  return (Outline){mlirArrayAttrGet(context, parts.count, parts.at), isPadded};
}

void noteOutline(Map *outlines, MlirOperation variant) {
  Outline outline = outlineOf(outlines->arena, variant);
  if (!outline.isPadded)
    mapSet(outlines, outline.key.ptr, outlines);
}

void eraseDuplicates(const Map *outlines, MlirModule build) {
  FOR_EACH_OP (variant, mlirModuleGetBody(build)) {
    Outline outline = outlineOf(outlines->arena, variant);
    if ((outline.isPadded || hasAttr(variant, AttrThin)) &&
        mapGet(outlines, outline.key.ptr))
      mlirOperationDestroy(variant);
  }
}
