// Version.c: add a variant for pointers that do not overlap, and name the rest.
//
//   x = load(%a + i)             guard a, b and c are disjoint
//   y = load(%b + i)       ->    one loop, with no buffers
//   store(%c + i, x + y)
//
// A raw pointer may overlap anything, so without the guard each load is copied
// to a buffer before the store begins. Alignment and edges need no variants on
// a CPU, whose loops find them as they run.

#include "Overlaps.h"
#include "Variants.h"

static void addDisjointVariant(Pass *pass, MlirOperation kernel) {
  MlirOperation disjoint = addVariant(pass, kernel, "disjoint");
  if (!requireAllDisjoint(pass, disjoint))
    mlirOperationDestroy(disjoint);
}

bool versionForCpu(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrVariant))
    return true;
  // A matmul's operands are packed before its results are stored anyway.
  if (!nestedOpsOfKind(pass->arena, kernel, OpDot).count)
    addDisjointVariant(pass, kernel);
  if (hasAttr(kernel, AttrRaised))
    setAttr(kernel, AttrVariant, getAttr(kernel, AttrRaised));
  else
    makeGeneral(pass, kernel);
  return true;
}
