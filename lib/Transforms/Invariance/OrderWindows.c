// OrderWindows.c: for batch invariance, keep the size classes that add alike.
//
//   aligned4096   one window of 4096        kept
//   aligned16384  shared memory        ->   erased
//   aligned       windows of 8192           kept
//   general       windows of 2048           windows of 8192
//
// A loop adds its windows place by place, and then sums one window. So the
// loops agree if their windows do. A class that holds its row in one window, no
// longer than theirs, agrees with them too: they only pad it, and padding
// changes no sum that --tile-pair-sums builds. Every other class goes.

#include "Sums.h"

#include "tilec/Support/Bits.h"

static bool loops(MlirOperation variant) {
  return stringAttrIs(variant, AttrWindowing, "loop");
}

static void orderVariants(Ops variants) {
  int64_t window = 0;
  FOR_EACH (variant, variants)
    if (loops(*variant))
      window = maxInt(window, getIntAttr(*variant, AttrWindow, 0));
  FOR_EACH (variant, variants) {
    noteOrder(*variant, mix(0, window));
    if (loops(*variant))
      setIntAttr(*variant, AttrWindow, window);
    else if (!stringAttrIs(*variant, AttrWindowing, "one") ||
             hasAttr(*variant, AttrShare) ||
             getIntAttr(*variant, AttrWindow, 0) > window)
      mlirOperationDestroy(*variant);
  }
}

bool orderWindows(Pass *pass, MlirOperation module) {
  if (!isBatchInvariant(module))
    return true;
  Ops variants = {0};
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (hasAttr(op, AttrWindowing))
      VEC_PUSH(pass->arena, variants, op);
    if (!variants.count || isVariantOf(nextOp(op), interfaceName(op)))
      continue;
    if (sumsLongAxis(pass, variants.at[variants.count - 1]))
      orderVariants(variants);
    variants.count = 0;
  }
  return true;
}
