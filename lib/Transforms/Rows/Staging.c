// Staging.c: pass blocks of whole unaligned rows through shared memory.
//
//   Before                              After, where N <= 64
//   %x = tile.load x[%i:, 0:]           %x = tile.load x[%i:, 0:]
//          -> 64x64xbf16                       {tile.staged = 64} -> 64x64xbf16
//
// A row of odd length cannot move in vectors. But the rows of a dense matrix
// adjoin, so a block of them is one span of memory, which can. Threads pick
// their elements out of a copy of it (Conversion/Staged.c). The layout then
// need not coalesce anything, and gives each row as few lanes as it can.

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// Of one span, so that several blocks fit a multiprocessor.
enum { MostBytes = 32 << 10 };

static bool mayStageRows(Arena *arena, MlirOperation kernel) {
  return switchIsOn(kernel, "stage_rows") &&
         !nestedOpsOfKind(arena, kernel, OpDot).count &&
         !hasAttr(kernel, AttrFallback) && !hasAttr(kernel, AttrSpread);
}

// The most columns that the view has, if the access takes them all; or else 0.
static int64_t wholeColumns(MlirOperation kernel, const Access *access) {
  int last = access->rank - 1;
  Shape tile = shapeOf(access->type);
  if (!isViewParameter(access->memory) || !isBlockAccess(access) ||
      tile.rank != 2 || last < 1 || access->step[last] != 1 ||
      access->step[last - 1] != 0 || !isZero(access->index[last]))
    return 0;
  for (int i = 0; i < last - 1; i++)
    if (access->step[i] >= 0)
      return 0;
  int64_t columns = valueShape(access->memory).dim[last];
  if (columns == DYNAMIC_SIZE)
    columns = guardedRange(kernel, sizeFormula(access->memory, last)).high;
  return columns <= tile.dim[1] ? columns : 0;
}

static bool gainsByStaging(const Facts *facts, MlirOperation op) {
  enum { LeastPerThread = 8, WideEnough = 8 };
  Access access = accessOf(op);
  int64_t elements = elementCount(shapeOf(access.type));
  int size = elementBytes(access.type);
  return elements >= LeastPerThread * WarpSize * warpsOf(op) &&
         elements * size <= MostBytes &&
         widestVector(facts, &access).length * size < WideEnough;
}

bool stageRows(Pass *pass, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrSmall) || !mayStageRows(pass->arena, kernel))
    return true;
  Facts facts = {0};
  // In a loop, the barriers would keep loads from running ahead.
  FOR_EACH_OP (op, blockOf(kernel, 0)) {
    if (opKind(op) != OpLoad && opKind(op) != OpStore)
      continue;
    Access access = accessOf(op);
    int64_t columns = wholeColumns(kernel, &access);
    if (!columns || access.cache || access.eviction ||
        (access.other.ptr && !isZero(access.other)))
      continue;
    if (!facts.arena)
      facts = analyzeFacts(pass->arena, kernel);
    if (factOf(&facts, access.index[access.rank - 2]).low < 0 ||
        !gainsByStaging(&facts, op))
      continue;
    setIntAttr(op, AttrStaged, columns);
    remark(op, "its rows move as one span, through shared memory");
  }
  return true;
}
