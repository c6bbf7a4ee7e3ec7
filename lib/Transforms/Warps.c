// Warps.c: choose how many warps hold a kernel's tiles, in tile.warps.
//
// A kernel with dots gets the warps that its accumulators need. Any other gets
// so many that each thread moves a few wide vectors. The switch `warps` is
// obeyed, and so is the author's number, unless that is only a hint.

#include "Matmul/Instructions.h"
#include "Matmul/Nests.h"
#include "Tiles.h"

#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>

enum { MaxWarps = 32 };

static int64_t clampInt(int64_t value, int64_t low, int64_t high) {
  return minInt(maxInt(value, low), high);
}

// Whether the kernel is one loop of wgmmas on gathered rows, which one
// warpgroup could hold. With ping-pong, a second then works out the next
// program's addresses meanwhile.
static bool gathersForPingPong(const Pass *pass, Ops dots) {
  enum { MostElements = 128 * 128 };
  MlirOperation dot = dots.at[0];
  if (dots.count > 1 || chooseUnit(pass, dot, GroupWarps) != UnitWgmma ||
      elementCount(valueShape(resultOf(dot))) > MostElements ||
      addsInSteps(dot) || opKind(parentOf(dot)) != OpFor ||
      definingOp(operandOf(dot, 2)).ptr ||
      opKind(onlyUser(resultOf(dot))) != OpYield ||
      opKind(parentOf(nestOf(parentOf(dot)))) != OpFunc ||
      nestedOpsOfKind(pass->arena, kernelOf(dot), OpReduce).count)
    return false;
  bool gathers = false;
  for (int i = 0; i < 2; i++) {
    MlirOperation load = definingOp(operandOf(dot, i));
    if (opKind(load) != OpLoad)
      return false;
    Access access = accessOf(load);
    for (int axis = 0; axis < access.rank; axis++)
      gathers |=
          isView(typeOf(access.memory)) && isTile(typeOf(access.index[axis]));
  }
  return gathers;
}

// Whether a loop has the one dot, which adds up products of loaded blocks by
// mma.sync, on a target with no producer warp.
static bool onlyMultipliesLoads(const Pass *pass, Ops dots) {
  MlirOperation dot = dots.at[0];
  return dots.count == 1 && !hasFeature(pass->target, FeatureTma) &&
         chooseUnit(pass, dot, GroupWarps) == UnitMmaSync &&
         opKind(onlyUser(resultOf(dot))) == OpYield && !addsInSteps(dot) &&
         definingKind(operandOf(dot, 0)) == OpLoad &&
         definingKind(operandOf(dot, 1)) == OpLoad;
}

// Four warps if their accumulators take at most 64 registers a thread, and else
// eight. Where the threads start the copies of a lone mma.sync, four take twice
// that, since each then reads a third less of shared memory.
static int warpsForMatmuls(const Pass *pass, Ops dots) {
  int64_t words = 0, least = 1;
  FOR_EACH (dot, dots) {
    MlirType acc = typeOf(resultOf(*dot));
    words = maxInt(words, elementCount(shapeOf(acc)) * elementBytes(acc) / 4);
    if (chooseUnit(pass, *dot, 4) == UnitWgmma)
      least = 4;
  }
  if (gathersForPingPong(pass, dots))
    return GroupWarps;
  words *= minInt(dots.count, 2);
  int share = onlyMultipliesLoads(pass, dots) ? 128 : 64;
  return words > 4 * WarpSize * share
             ? 8
             : clampInt(words / (WarpSize * 8), least, 4);
}

// A hint was meant for mma.sync. With wgmma, a producer warp serves one
// warpgroup or two, and two are better wherever chained matmuls have rows for
// both. Without it, warps that hold little spend their time at barriers.
static int adjustHint(const Pass *pass, Ops dots, int hint, int64_t elements) {
  enum { LeastShare = 16 };
  int64_t words = 0, rows = INT64_MAX, wgmmas = 0;
  FOR_EACH (dot, dots) {
    wgmmas += chooseUnit(pass, *dot, 4) == UnitWgmma;
    words = maxInt(words, elementCount(valueShape(resultOf(*dot))));
    rows = minInt(rows, matmulOf(*dot).m);
  }
  if (!dots.count) // Each scheduler keeps a warp, in case the grid is small.
    return minInt(hint,
                  maxInt(2 * elements / (WarpSize * LeastShare), GroupWarps));
  if (!wgmmas)
    return clampInt(elements / (WarpSize * LeastShare), 1, hint);
  if (wgmmas < dots.count)
    return maxInt(hint, GroupWarps);
  if (words > 8 * WarpSize * 128)
    return hint;
  bool wantsTwo = words > 4 * WarpSize * 128 || (dots.count > 1 && rows >= 128);
  return wantsTwo ? 8 : clampInt(hint, 4, 8);
}

// Enough threads that each holds a few wide vectors of the largest tile.
static int warpsForBandwidth(int64_t elements) {
  if (elements <= 4096)
    return clampInt(elements / (WarpSize * 16), 1, 4);
  return elements <= 32768 ? minInt(elements / (WarpSize * 32), 16) : MaxWarps;
}

// Unpacked elements are used as they are made, so only the packed ones count.
static int64_t warpsForUnpacking(MlirType packed) {
  enum { BytesPerThread = 64 };
  return elementCount(shapeOf(packed)) * elementBytes(packed) /
         (WarpSize * BytesPerThread);
}

static MlirValue largestTile(Arena *arena, MlirOperation kernel) {
  MlirValue largest = NO_VALUE;
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles)
    if (!largest.ptr ||
        elementCount(valueShape(*tile)) > elementCount(valueShape(largest)))
      largest = *tile;
  return largest;
}

// More warps leave each thread fewer elements, and up to eight they take none
// of its registers. Only ptxas can tell whether that is needed.
static int avoidSpills(MlirOperation kernel, int warps, int64_t elements) {
  enum { Growth = 4, WarpsWithAllRegisters = 8 };
  int more = minInt(minInt(Growth * warps, WarpsWithAllRegisters),
                    elements / WarpSize);
  MlirAttribute symbol = getAttr(kernel, "sym_name");
  if (more <= warps)
    return warps;
  if (!arrayHolds(getAttr(parentOf(kernel), AttrSpilled), symbol)) {
    setAttr(kernel, AttrMayAddWarps, symbol);
    return warps;
  }
  remark(kernel, "%d warps, since ptxas spills with %d", more, warps);
  return more;
}

bool chooseWarps(Pass *pass, MlirOperation kernel) {
  Ops dots = nestedOpsOfKind(pass->arena, kernel, OpDot);
  MlirValue largest = largestTile(pass->arena, kernel);
  int64_t elements = largest.ptr ? elementCount(valueShape(largest)) : 1;
  int64_t needed = ceilDiv(elements, WarpSize * MaxElementsPerThread);
  int warps =
      dots.count ? warpsForMatmuls(pass, dots) : warpsForBandwidth(elements);
  MlirOperation packed = findUnpacking(pass->arena, kernel).load;
  if (packed.ptr)
    warps = (int)minInt(warps, warpsForUnpacking(typeOf(resultOf(packed))));
  warps = clampInt(warps, minInt(needed, MaxWarps), MaxWarps);
  warps = getIntAttr(kernel, AttrWarps, warps);
  if (hasAttr(kernel, AttrHinted))
    warps = maxInt(adjustHint(pass, dots, warps, elements),
                   minInt(needed, MaxWarps));
  if (!dots.count && !switchValue(kernel, "warps", 0) &&
      (hasAttr(kernel, AttrHinted) || !hasAttr(kernel, AttrWarps)))
    warps = avoidSpills(kernel, warps, elements);
  warps = switchValue(kernel, "warps", warps);
  if (warps < needed)
    return errorAt(mlirValueGetLocation(largest),
                   "a %s tile on %d warps gives each thread %" PRId64
                   " elements, and the limit is %d; use smaller tiles in a "
                   "loop%s",
                   shapeText(valueShape(largest)).text, warps,
                   elements / (WarpSize * warps), MaxElementsPerThread,
                   needed <= MaxWarps ? ", or more warps" : "");
  setIntAttr(kernel, AttrWarps, warps);
  return true;
}
