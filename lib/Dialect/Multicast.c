#include "tilec/Dialect/Multicast.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

Formula clusterSide(MlirOperation op, int axis) {
  Formula side = formulaAt(getAttr(kernelOf(op), AttrClusterSides), axis);
  return side ? side : launchNumber(op, 1);
}

Formula clusterBlocks(MlirOperation op) {
  Formula blocks = times(clusterSide(op, 0), clusterSide(op, 1));
  return blocks->leaves == 1u << FormulaNumber ? normalForm(blocks) : blocks;
}

Formula sideBits(Formula side) {
  return side->kind == FormulaNumber ? normalForm(over(side, 2))
                                     : over(side, 2);
}

// The most blocks that can share a multicast copy. Each fetches whole 8-row
// periods of the swizzle, and a TMA box has at most 256 rows.
int mostSharers(MlirOperation copy) {
  enum { Period = 8, LongestBox = 256 };
  MlirType buffer = typeOf(accessOf(copy).buffer);
  int64_t rows =
      roundUp(liveShape(copy).dim[1 - sharedAlong(buffer)], 2 * Period);
  int64_t boxes = ceilPowerOfTwo(ceilDiv(rows, LongestBox));
  if (rows > panelRows(buffer))
    return 1;
  return (int)minInt(maxInt(lowestBit(rows / Period) / boxes, 1), LongestSide);
}
