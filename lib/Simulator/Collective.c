// Collective.c: instructions by which the lanes of a warp share values. Of
// these, only bar.warp.sync orders memory.
#include "Machine.h"

// The active lanes that this one names in its member mask.
static LaneMask partnersOf(const Warp *warp, const Instruction *in, int lane) {
  return sourceLanes(warp, in, in->operandCount - 1)[lane] & warp->active;
}

// Returns -1 if the source is outside the lane's segment.
static int shuffleSource(Mode mode, int lane, int selector, uint32_t control) {
  int segmentMask = (int)(control >> 8) & 31;
  int lowest = lane & segmentMask;
  int bound = lowest | ((int)control & 31 & ~segmentMask);
  int source = mode == ModeUp     ? lane - selector
               : mode == ModeDown ? lane + selector
               : mode == ModeBfly ? lane ^ selector
                                  : lowest | (selector & ~segmentMask);
  return (mode == ModeUp ? source >= bound : source <= bound) ? source : -1;
}

static void writeResults(Warp *warp, const Instruction *in, const Lanes values,
                         const Lanes predicates) {
  writeLanes(warp, in->operands[0].reg, values);
  if (in->operands[0].count == 2)
    writeLanes(warp, operandReg(&in->operands[0], 1), predicates);
}

static void runShuffle(Warp *warp, const Instruction *in) {
  Lanes values, found;
  FOR_EACH_LANE (lane, warp->active) {
    int source = shuffleSource(in->mode, lane,
                               (int)(sourceLanes(warp, in, 2)[lane] % WarpSize),
                               sourceLanes(warp, in, 3)[lane]);
    found[lane] = source >= 0;
    source = source >= 0 ? source : lane;
    values[lane] = partnersOf(warp, in, lane) & laneBit(source)
                       ? sourceLanes(warp, in, 1)[source]
                       : POISON_REGISTER;
  }
  writeResults(warp, in, values, found);
}

static void runVote(Warp *warp, const Instruction *in) {
  LaneMask ayes = 0;
  FOR_EACH_LANE (lane, warp->active)
    ayes |= (LaneMask)predicateOf(warp, &in->operands[1], lane) << lane;
  Lanes results;
  FOR_EACH_LANE (lane, warp->active) {
    LaneMask voters = partnersOf(warp, in, lane), ballot = ayes & voters;
    results[lane] = in->mode == ModeBallot ? ballot
                    : in->mode == ModeAny  ? ballot != 0
                    : in->mode == ModeAll  ? ballot == voters
                                           : ballot == voters || !ballot;
  }
  writeLanes(warp, in->operands[0].reg, results);
}

static void runReduce(Warp *warp, const Instruction *in) {
  const uint64_t *values = sourceLanes(warp, in, 1);
  Lanes results;
  FOR_EACH_LANE (lane, warp->active) {
    results[lane] = values[lane];
    FOR_EACH_LANE (other, partnersOf(warp, in, lane) & ~laneBit(lane))
      results[lane] = simCombineIntegers(in->types[0], in->mode, in->logic,
                                         results[lane], values[other]);
  }
  writeLanes(warp, in->operands[0].reg, results);
}

static void runElect(Warp *warp, const Instruction *in) {
  Lanes leaders, elected;
  FOR_EACH_LANE (lane, warp->active) {
    leaders[lane] = firstLane(partnersOf(warp, in, lane));
    elected[lane] = leaders[lane] == (uint64_t)lane;
  }
  writeResults(warp, in, leaders, elected);
}

static void runActiveMask(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active)
    warp->registers[in->operands[0].reg][lane] = warp->active;
}

static void runWarpBarrier(Warp *warp, const Instruction *in) {
  // Lanes that met from another instruction have their masks elsewhere.
  for (LaneMask rest = warp->active; rest & warp->group;) {
    LaneMask partners = partnersOf(warp, in, firstLane(rest & warp->group));
    Clock *clock = simNewClock(warp->cluster);
    simRelease(warp, partners, clock);
    simSetClock(warp, partners, clock);
    simDropClock(warp->cluster, clock);
    rest &= ~partners;
  }
}

const Opcode ptxCollectiveOpcodes[] = {
    {"shfl.sync", runShuffle, "pssss", 1, TYPE_BIT(PtxB32), "up down bfly idx",
     NeedsMembers, simNeedsMode},
    {"vote.sync", runVote, "dss", 1, TYPE_BIT(PtxPred) | TYPE_BIT(PtxB32),
     "all any uni ballot", NeedsMembers, simNeedsMode},
    {"redux.sync", runReduce, "dss", 1, IntegerTypes, "add min max and or xor",
     NeedsMembers, simNeedsMode},
    {"elect.sync", runElect, "ps", .traits = NeedsMembers | NeedsSm90},
    {"activemask.b32", runActiveMask, "d"},
    {"bar.warp.sync", runWarpBarrier, "s",
     .traits = NeedsMembers | MeetsAnywhere},
    {0},
};
