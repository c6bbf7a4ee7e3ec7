// Window.c: cut long axes down to the windows that their size class planned.
//
//   Before                           After, with tile.window = 4096
//   %x = tile.load ... -> ?xf32      %x = tile.load ... -> 4096xf32
//   %s = tile.reduce "addf" %x       %c = select(arange(4096) < N, %x, 0)
//                                    %s = tile.reduce "addf" %c
//
// tile.windowing says how the windows cover an axis: one window, or one and a
// half, in registers; one for each of several lanes; one for each block, of a
// cluster or of any number; or a loop over as many as the length needs. With
// tile.share, a block loops over several windows in place of holding one.

#include "Chunks.h"
#include "Lanes.h"
#include "Peel.h"
#include "Spread.h"
#include "Tiles.h"

#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Sorting.h"
#include "tilec/Support/Bits.h"

static void loopOverWindows(Lengths *lengths, int64_t size, bool isAligned) {
  enum { ElementsPerThread = 8 };
  MlirOperation kernel = lengths->kernel;
  bool isRow = largestPart(lengths, size) == size;
  buildWindowLoops(lengths, size, isAligned);
  // Large blocks mean a low occupancy, and so few rows in flight that L2 still
  // holds each for its next loop. With other axes, the reductions would cost
  // more than that gains.
  if (hasAttr(kernel, AttrSpread) && !chosenWarps(kernel) && isRow)
    setIntAttr(kernel, AttrWarps, ceilDiv(size, WarpSize * ElementsPerThread));
}

// The kernel may have been edited since its windows were planned.
static bool canHold(Lengths *lengths, Holding holding, bool hasLanes) {
  if (holding.size < maxInt(longestTopK(lengths), 1) || !lengths->all.count)
    return false;
  if (hasLanes)
    return holding.share >= 2 && holding.share <= holding.size &&
           canShareAmongLanes(lengths);
  if (holding.share &&
      (holding.share < holding.size || rereadBytes(lengths) < 0))
    return false;
  return (!holding.isSpread || canSpread(lengths)) &&
         (!holding.isChunked || canChunk(lengths)) &&
         (!holding.hasHalf || (holding.size >= 2 && canHoldInTwo(lengths)));
}

static bool cutLongAxes(Pass *pass, MlirOperation kernel) {
  Lengths lengths;
  if (!findLengths(pass, kernel, &lengths))
    return false;
  int64_t size = getIntAttr(kernel, AttrWindow, 0);
  bool isAligned = hasAttr(kernel, AttrWantsAligned);
  Holding holding = {size,
                     isAligned,
                     stringAttrIs(kernel, AttrWindowing, "spread"),
                     mayPeel(size, isAligned),
                     stringAttrIs(kernel, AttrWindowing, "one_and_half"),
                     stringAttrIs(kernel, AttrWindowing, "chunks"),
                     getIntAttr(kernel, AttrShare, 0)};
  bool hasLanes = stringAttrIs(kernel, AttrWindowing, "lanes");
  if (!canHold(&lengths, holding, hasLanes))
    return opError(kernel,
                   "this kernel cannot have the windows that it asks for; run "
                   "--tile-size-classes on the kernel as it now is");
  OnlineSum online =
      holding.isChunked ? splitOnlineSum(&lengths) : (OnlineSum){0};
  if (online.max.ptr && !findLengths(pass, kernel, &lengths))
    return false;
  lengths.online = online;
  if (stringAttrIs(kernel, AttrWindowing, "loop"))
    loopOverWindows(&lengths, size, isAligned);
  else if (hasLanes)
    shareAmongLanes(&lengths, holding.share);
  else if (holding.share)
    loopOverShares(&lengths, holding);
  else
    holdTiles(&lengths, holding);
  if (hasLanes)
    removeAttr(kernel, AttrShare);
  removeAttr(kernel, AttrWindowing);
  removeAttr(kernel, AttrLongAxis);
  return true;
}

bool applyWindows(Pass *pass, MlirOperation kernel) {
  if (hasAttr(kernel, AttrWindowing) && !cutLongAxes(pass, kernel))
    return false;
  // Those that are left take an axis that is held whole.
  Ops ops = nestedOpsOfKind(pass->arena, kernel, OpTopK);
  FOR_EACH (op, ops) {
    Builder b = builderBefore(*op);
    int axis = getIntAttr(*op, "axis", 0);
    if (!dynamicAxisCount(valueShape(operandOf(*op, 0))))
      replaceOp(*op, buildTopK(&b, operandOf(*op, 0), axis,
                               valueShape(resultOf(*op)).dim[axis]));
  }
  return true;
}
