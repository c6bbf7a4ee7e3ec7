// CompactBuffers.c: leave a tile's padding out of shared memory.
//
//   %b = tile.alloc : <128x256xbf16>     ->   <128x256xbf16, rows = 80>
//   tile.copy to %b {live = [80, 256]}
//
// Tiles are padded to powers of two, and --tile-trim finds the rows that
// matter. If only a copy writes a buffer, and only wgmmas that skip the other
// rows read it, its panels need hold no more. The same goes for the panels past
// the last column that matters. That leaves room for more stages.

#include "CompactBuffers.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// How far a wgmma reads along the buffer's rows, or else across them.
static int64_t lengthRead(MlirOperation mma, int operand, bool isAlong) {
  Matmul whole = matmulOf(mma), live = liveMatmul(mma);
  Plan plan = planOf(mma);
  if ((sharedAlong(operandType(mma, operand)) == operand) != isAlong)
    return live.k;
  // All warps run one code, so an axis that they divide is read whole.
  if (operand == 1)
    return plan.warps[1] == 1 ? live.n : whole.n;
  return plan.warps[0] == GroupWarps ? roundUp(live.m, 64) : whole.m;
}

static int64_t lengthUsed(MlirValue buffer, bool isAlong) {
  int axis = (int)sharedAlong(typeOf(buffer)) == isAlong;
  int64_t length = 1;
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpCopy && stringAttrIs(user, "engine", "tma"))
      length = maxInt(length, liveShape(user).dim[axis]);
    else if (opKind(user) == OpMma && planOf(user).unit == UnitWgmma)
      length = maxInt(
          length,
          lengthRead(user, (int)mlirOpOperandGetOperandNumber(use), isAlong));
    else
      return valueShape(buffer).dim[axis];
  }
  return length;
}

void compactBuffers(Arena *arena, MlirOperation kernel) {
  Ops allocs = nestedOpsOfKind(arena, kernel, OpAlloc);
  FOR_EACH (alloc, allocs) {
    MlirValue buffer = resultOf(*alloc);
    MlirType type = typeOf(buffer);
    int64_t rows = roundUp(lengthUsed(buffer, false), keptRowsUnit(type));
    int64_t panels = ceilDiv(lengthUsed(buffer, true) * elementBytes(type),
                             sharedSwizzle(type));
    bool dropsRows = rows < panelRows(type),
         dropsPanels = panels < panelCount(type);
    mlirValueSetType(buffer, withKept(type, dropsRows ? rows : keptRows(type),
                                      dropsPanels ? panels : keptPanels(type)));
    if (dropsRows)
      remark(*alloc, "its buffer keeps %d of %d rows", (int)rows,
             (int)panelRows(type));
    if (dropsPanels)
      remark(*alloc, "its buffer keeps %d of %d panels", (int)panels,
             (int)panelCount(type));
  }
}
