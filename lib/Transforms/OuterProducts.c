#include "OuterProducts.h"
#include "SinkReductions.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"

// The index bits that a broadcast adds, or that a reduction removes.
static uint32_t changedBits(Shape shape, MlirOperation op) {
  if (opKind(op) != OpBroadcast)
    return axisMask(shape, getIntAttr(op, "axis", 0));
  uint32_t bits = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    if (valueShape(operandOf(op, 0)).dim[axis] == 1)
      bits |= axisMask(shape, axis);
  return bits;
}

bool isOuterProduct(Shape shape, Ops shapeOps) {
  uint32_t inAll = UINT32_MAX;
  bool isReduced = false;
  FOR_EACH (op, shapeOps) {
    if (opKind(*op) == OpBroadcast)
      inAll &= changedBits(shape, *op);
    else if (hasTrait(opKind(*op), TraitReduces))
      isReduced = true;
    else
      return false;
  }
  return isReduced && !inAll;
}

// What a thread pays beside its pairs: a register for each element of a source
// or a result. A loop must also load its own sources in every iteration, and a
// result takes a shuffle for every thread bit that its reduction crosses.
static int64_t overhead(Shape shape, Ops shapeOps, uint32_t threadBits) {
  enum { PerLoad = 3, PerShuffle = 3 };
  uint32_t held = (elementCount(shape) - 1) & ~threadBits;
  int64_t total = 0;
  FOR_EACH (op, shapeOps) {
    uint32_t changed = changedBits(shape, *op);
    int64_t each = 1;
    if (opKind(*op) == OpBroadcast)
      each += PerLoad * (opKind(parentOf(*op)) == OpFor);
    else if (!feedsTotal(*op))
      each += PerShuffle * countBits(changed & threadBits);
    total += each << countBits(held & ~changed);
  }
  return total;
}

// Halves each thread's block along the best axis, once for each thread bit. A
// block keeps its lowest bits longest, so that its sources move as vectors.
static uint32_t shareAmongThreads(Shape shape, Ops shapeOps, int threadBits) {
  enum { Run = WidestAccess / sizeof(float) };
  uint32_t taken = 0;
  while (threadBits--) {
    uint32_t best = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
      uint32_t left = axisMask(shape, axis) & ~taken;
      uint32_t beyond = left & ~runMask(shape, axis, Run);
      uint32_t bit = beyond ? lowestBit(beyond)
                     : left ? 1u << floorLog2(left)
                            : 0;
      if (bit && (!best || overhead(shape, shapeOps, taken | bit) <
                               overhead(shape, shapeOps, taken | best)))
        best = bit;
    }
    taken |= best;
  }
  return taken;
}

Layout outerProductLayout(Shape shape, Ops shapeOps, int warps) {
  Layout layout = {shape, LaneBits + floorLog2(warps)};
  uint32_t taken = shareAmongThreads(shape, shapeOps, layout.threadBits);
  uint32_t reduced = 0;
  FOR_EACH (op, shapeOps)
    if (opKind(*op) != OpBroadcast)
      reduced |= changedBits(shape, *op);
  // Lanes take the bits that are reduced, since a shuffle needs no barrier.
  for (int i = 0; i < layout.threadBits; i++) {
    layout.thread[i] = lowestBit(taken & reduced ? taken & reduced : taken);
    taken &= ~layout.thread[i];
  }
  return layout;
}

void shareVectors(Layout *layout, Ops shapeOps) {
  uint32_t repeated = 0, summed = 0;
  FOR_EACH (op, shapeOps) {
    MlirOperation loop = parentOf(*op);
    if (opKind(*op) == OpBroadcast) {
      if (opKind(loop) == OpFor && isDefinedWithin(operandOf(*op, 0), loop))
        repeated |= changedBits(layout->shape, *op);
    } else if (opKind(*op) == OpReduce &&
               (opKind(loop) != OpFor || feedsTotal(*op))) {
      summed |= changedBits(layout->shape, *op);
    } else {
      return;
    }
  }
  if (repeated & summed)
    return;
  // The bits below the lanes' are those of a vector.
  uint32_t spare =
      summed & registerMask(layout) & ~(layout->thread[LaneBits - 1] - 1);
  for (int i = LaneBits; i < layout->threadBits && spare; i++)
    if (layout->thread[i] & repeated) {
      layout->thread[i] = lowestBit(spare);
      spare &= ~layout->thread[i];
    }
}
