// CompactBuffers.c: leave a tile's padding out of shared memory.
//
//   %b = tile.alloc : <128x256xbf16>     ->   <128x256xbf16, rows = 80>
//   tile.copy to %b {live = [80, 256]}
//
// Tiles are padded to powers of two, and --tile-trim finds the rows that
// matter. If only a copy writes a buffer, and only wgmmas that skip the other
// rows read it, its panels need hold no more. That leaves room for more stages.

#include "CompactBuffers.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// How far a wgmma reads along the buffer's rows.
static int64_t rowsRead(MlirOperation mma, int operand) {
  Matmul whole = matmulOf(mma), live = liveMatmul(mma);
  Plan plan = planOf(mma);
  if (sharedAlong(operandType(mma, operand)) == operand)
    return live.k;
  // All warps run one code, so an axis that they divide is read whole.
  if (operand == 1)
    return plan.warps[1] == 1 ? live.n : whole.n;
  return plan.warps[0] == GroupWarps ? roundUp(live.m, 64) : whole.m;
}

static int64_t rowsUsed(MlirOpOperand use, MlirType buffer) {
  MlirOperation user = mlirOpOperandGetOwner(use);
  int across = 1 - (int)sharedAlong(buffer);
  if (opKind(user) == OpCopy && stringAttrIs(user, "engine", "tma"))
    return liveShape(user).dim[across];
  if (opKind(user) == OpMma && planOf(user).unit == UnitWgmma)
    return rowsRead(user, (int)mlirOpOperandGetOperandNumber(use));
  return shapeOf(buffer).dim[across];
}

void compactBuffers(Arena *arena, MlirOperation kernel) {
  Ops allocs = nestedOpsOfKind(arena, kernel, OpAlloc);
  FOR_EACH (alloc, allocs) {
    MlirValue buffer = resultOf(*alloc);
    MlirType type = typeOf(buffer);
    int64_t rows = 1;
    FOR_EACH_USE (use, buffer)
      rows = maxInt(rows, rowsUsed(use, type));
    rows = roundUp(rows, keptRowsUnit(type));
    if (rows >= panelRows(type))
      continue;
    mlirValueSetType(buffer, withKeptRows(type, rows));
    remark(*alloc, "its buffer keeps %d of %d rows", (int)rows,
           (int)panelRows(type));
  }
}
