#include "Clusters.h"
#include "Variants.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Multicast.h"
#include "tilec/Support/Bits.h"

enum { MostBlocks = 8 };

static const char *const sideSwitches[] = {"multicast_rows",
                                           "multicast_columns"};

// The side that the switches ask for, or 0 if they leave it to the host.
static int askedSide(MlirOperation kernel, int axis) {
  if (switchValue(kernel, sideSwitches[0], 0) ||
      switchValue(kernel, sideSwitches[1], 0))
    return (int)switchValue(kernel, sideSwitches[axis], 1);
  return switchValue(kernel, "multicast", 0) ? 2 - axis : 0;
}

static bool keepsOwnPace(Arena *arena, MlirOperation copy) {
  Access access = accessOf(copy);
  MlirOperation loop = parentOf(copy);
  return (!isBlockAccess(&access) && shapeOf(access.type).dim[0] > 1) ||
         (nestedOpsOfKind(arena, loop, OpMma).count > 2 &&
          !onlyAccumulates(arena, loop));
}

static bool mayMulticast(Arena *arena, MlirOperation kernel,
                         const Sharing *sharing) {
  if (!sharing->copies.count || clusterOf(kernel) > 1 ||
      hasAttr(kernel, AttrFallback))
    return false;
  if (!hasFeature(targetOf(kernel), FeatureClusters | FeatureMulticast))
    return refuse(kernel, "multicast", "the target has none");
  if (sharing->varying)
    return refuse(kernel, "multicast",
                  "programs may differ in how much they copy");
  if (!sharing->sharedBytes[sharing->order[0]])
    return refuse(kernel, "multicast",
                  "no operand is the same along an axis of the grid");
  if (sharing->isChained && !askedSide(kernel, 0))
    return refuse(kernel, "multicast",
                  "a loop that works between its MMAs is slowed by keeping in "
                  "step with a partner");
  FOR_EACH (copy, sharing->copies)
    if (!askedSide(kernel, 0) && keepsOwnPace(arena, *copy))
      return refuse(kernel, "multicast",
                    "a loop that gathers rows, or feeds one MMA from another, "
                    "is slowed by keeping in step with a partner");
  if (plannedOccupancy(kernel) > 1 && !askedSide(kernel, 0))
    return refuse(kernel, "multicast",
                  "its small tiles gain more by sharing a multiprocessor");
  return switchAllows(kernel, "multicast", "multicast");
}

// Where the grid is not whole clusters, a block with no program repeats a
// neighbour's, to fetch its share of the operands, and stores nothing. Its
// loads must not race with that neighbour's stores.
static bool cannotRepeat(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (actsOnce(opKind(*op)) ||
        (isAccess(opKind(*op)) && opKind(*op) != OpStore &&
         isWrittenWithin(arena, operandOf(*op, 0), kernel)))
      return true;
  return false;
}

// The side of a cluster along which blocks make this same copy, or Unshared.
static int sideSharing(const Sharing *sharing, MlirOperation copy) {
  for (int side = 0; side < 2; side++) {
    int axis = sharing->order[side];
    if (sharing->sharedBytes[axis] && isSharedAlong(sharing, copy, axis))
      return side;
  }
  return Unshared;
}

SideLimits shareCopies(Pass *pass, MlirOperation kernel,
                       const Sharing *sharing) {
  SideLimits limits = {{1, 1}};
  if (!mayMulticast(pass->arena, kernel, sharing))
    return limits;
  FOR_EACH (copy, sharing->copies) {
    int side = sideSharing(sharing, *copy);
    if (side == Unshared || !isTmaCopy(*copy) || mostSharers(*copy) < 2 ||
        askedSide(kernel, side) == 1)
      continue;
    setIntAttr(*copy, AttrMulticast, side);
    int *longest = &limits.longest[side];
    *longest =
        (int)minInt(*longest > 1 ? *longest : LongestSide, mostSharers(*copy));
  }
  int blocks = limits.longest[0] * limits.longest[1];
  if (blocks == 1)
    return limits;
  limits.mustDivide = cannotRepeat(pass->arena, kernel);
  setIntAttr(kernel, AttrCluster, minInt(blocks, MostBlocks));
  if (askedSide(kernel, 0)) {
    addSuffix(pass, kernel, "paired");
    planLoops(pass, kernel);
  }
  return limits;
}

void shapeClusters(Waves *waves, SideLimits limits) {
  MlirOperation kernel = waves->kernel;
  waves->side[0] = waves->side[1] = launchNumber(kernel, 1);
  if (limits.longest[0] * limits.longest[1] == 1)
    return;
  if (!askedSide(kernel, 0))
    chooseSides(waves, limits);
  for (int axis = 0, blocks = 1; axis < 2 && askedSide(kernel, 0); axis++) {
    int side = (int)minInt(askedSide(kernel, axis), limits.longest[axis]);
    side = blocks * side > MostBlocks ? side / 2 : side;
    blocks *= side;
    waves->side[axis] = launchNumber(kernel, side);
    if (limits.mustDivide && side > 1)
      addGuard(kernel,
               divisible(programsAlong(kernel, waves->axes[axis]), side));
  }
  setFormulasAttr(kernel, AttrClusterSides, waves->side, 2);
}

// Fetching 256 bytes around each row of a box speeds up an operand that comes
// from memory. But where rows start off their lines, and several clusters read
// them, it is more work for an L2 that is the bottleneck.
void setPromotions(const Waves *waves, const Sharing *sharing) {
  FOR_EACH (copy, sharing->copies) {
    int side = sideSharing(sharing, *copy);
    if (side == Unshared || !isTmaCopy(*copy) || !waves->work.clocks ||
        sharedSwizzle(typeOf(accessOf(*copy).buffer)) < LineBytes ||
        !rowStarts(*copy))
      continue;
    Formula isReread =
        above(programsAlong(*copy, waves->axes[side]),
              hasAttr(*copy, AttrMulticast) ? waves->side[side]
                                            : launchNumber(*copy, 1));
    setFormulaAttr(*copy, AttrPromotion,
                   ifElse(both(modulo(rowStarts(*copy), LineBytes), isReread),
                          LineBytes, 2 * LineBytes));
  }
}
