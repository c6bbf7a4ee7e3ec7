// Barrier.c: the named barriers of a block, the cluster barrier, and the pool
// of registers that setmaxnreg draws on.
#include "Machine.h"

static uint64_t reductionOf(const Instruction *in,
                            const NamedBarrier *barrier) {
  if (in->mode == ModePopc)
    return barrier->votes;
  return in->logic == LogicAnd ? barrier->votes == barrier->voters
                               : barrier->votes != 0;
}

static void completeBarrier(Block *block, NamedBarrier *barrier) {
  Cluster *cluster = block->cluster;
  const Instruction *code = cluster->machine->kernel->code.at;
  if (!barrier->expected) // Threads that have exited count as arrived.
    simJoinClock(cluster, barrier->clock, block->exited);
  NamedBarrier next = {0};
  for (int i = 0; i < cluster->machine->warpsPerBlock; i++) {
    Warp *warp = &block->warps[i];
    // A warp that has partly arrived opens the next round.
    if (warp->atBarrier[barrier - block->barriers]) {
      next.expected = barrier->expected;
      if (!next.clock)
        next.clock = simCopyClock(cluster, barrier->clock);
      continue;
    }
    LaneMask woken = simWake(warp, WaitBarrier, barrier);
    simSetClock(warp, woken, barrier->clock);
    FOR_EACH_LANE (lane, woken) {
      const Instruction *in = &code[warp->pcs[lane]++];
      if (in->resultCount)
        warp->registers[in->operands[0].reg][lane] = reductionOf(in, barrier);
    }
  }
  simDropClock(cluster, barrier->clock);
  *barrier = next;
}

// A warp arrives when the last of its lanes does.
static void reviewBarrier(Warp *warp, int id) {
  Block *block = warp->block;
  NamedBarrier *barrier = &block->barriers[id];
  if (warp->atBarrier[id] && !(warp->live & ~warp->atBarrier[id])) {
    warp->atBarrier[id] = 0;
    barrier->arrived++;
  }
  int expected = barrier->expected ? barrier->expected : block->liveWarps;
  if (barrier->arrived && barrier->arrived >= expected)
    completeBarrier(block, barrier);
}

static int warpsExpected(Warp *warp, const Operand *count) {
  uint32_t threads = lanesOf(warp, count->reg)[firstLane(warp->active)];
  int most = warp->cluster->machine->warpsPerBlock * WarpSize;
  if (!threads || threads % WarpSize || threads > (uint32_t)most)
    simFault(warp, -1,
             "a barrier's count must be a multiple of 32 up to %d, but is %u",
             most, threads);
  return (int)threads / WarpSize;
}

static void arriveAtBarrier(Warp *warp, const Instruction *in, bool waits) {
  const Operand *operands = in->operands + in->resultCount;
  uint32_t id = lanesOf(warp, operands[0].reg)[firstLane(warp->active)];
  if (id >= NamedBarriers)
    simFault(warp, -1, "there is no barrier %u; a block has 16", id);
  // A reduction has a result and a predicate besides.
  bool hasCount = in->operandCount - 2 * in->resultCount == 2;
  int expected = hasCount ? warpsExpected(warp, &operands[1]) : 0;
  NamedBarrier *barrier = &warp->block->barriers[id];
  int all = warp->cluster->machine->warpsPerBlock;
  if (!barrier->clock) {
    *barrier = (NamedBarrier){0, expected, .clock = simNewClock(warp->cluster)};
  } else if ((barrier->expected ? barrier->expected : all) !=
             (expected ? expected : all)) {
    simFault(warp, -1, "barrier %u is in use with another thread count", id);
  }
  FOR_EACH_LANE (lane, in->resultCount ? warp->active : 0) {
    barrier->voters++;
    barrier->votes += predicateOf(warp, &operands[1 + hasCount], lane);
  }
  simRelease(warp, warp->active, barrier->clock);
  if (waits)
    simPark(warp, warp->active, WaitBarrier, barrier);
  warp->atBarrier[id] |= warp->active;
  reviewBarrier(warp, (int)id);
  noteProgress(warp->cluster);
}

static void runSync(Warp *warp, const Instruction *in) {
  arriveAtBarrier(warp, in, true);
}

static void runArrive(Warp *warp, const Instruction *in) {
  arriveAtBarrier(warp, in, false);
}

static void reviewClusterBarrier(Cluster *cluster) {
  LaneMask anyArrived = 0;
  for (int i = 0; i < cluster->warpCount; i++) {
    if (cluster->warps[i].live & ~cluster->warps[i].atClusterBarrier)
      return;
    anyArrived |= cluster->warps[i].atClusterBarrier;
  }
  if (!anyArrived)
    return;
  // Even a relaxed barrier keeps a block until earlier visits to it are over.
  for (int rank = 0; rank < cluster->machine->blocksPerCluster; rank++) {
    Block *block = &cluster->blocks[rank];
    simJoinClock(cluster, cluster->barrierGathering, block->exited);
    for (int i = 0; block->visits && i < cluster->threadCount; i++)
      if (block->visits[i].time <=
          cluster->warps[i / WarpSize].clusterArrivalTime)
        block->visits[i].time = 0;
  }
  simDropClock(cluster, cluster->barrierCompleted);
  cluster->barrierCompleted = cluster->barrierGathering;
  cluster->barrierGathering = simNewClock(cluster);
  for (int i = 0; i < cluster->warpCount; i++) {
    cluster->warps[i].atClusterBarrier = 0;
    simWake(&cluster->warps[i], WaitCluster, NULL);
  }
}

static void runClusterArrive(Warp *warp, const Instruction *in) {
  if (warp->active & warp->owesClusterWait)
    simFault(warp, -1, "a second barrier.cluster.arrive before the wait");
  simPublish(warp, warp->active, in->flags & FlagRelaxed,
             warp->cluster->barrierGathering);
  warp->clusterArrivalTime = warp->time++;
  warp->atClusterBarrier |= warp->active;
  warp->owesClusterWait |= warp->active;
  reviewClusterBarrier(warp->cluster);
  noteProgress(warp->cluster);
}

static void runClusterWait(Warp *warp, const Instruction *in) {
  (void)in;
  if (warp->active & ~warp->owesClusterWait)
    simFault(warp, -1, "barrier.cluster.wait with no arrive before it");
  LaneMask early = warp->active & warp->atClusterBarrier;
  if (early)
    simPark(warp, early, WaitCluster, NULL);
  simAcquire(warp, warp->active & ~early, warp->cluster->barrierCompleted);
  warp->owesClusterWait &= ~warp->active | early;
}

void simReviewBarriers(Warp *warp) {
  for (int id = 0; id < NamedBarriers; id++)
    reviewBarrier(warp, id);
  reviewClusterBarrier(warp->cluster);
}

static void runSetRegisters(Warp *warp, const Instruction *in) {
  Block *block = warp->block;
  uint32_t wanted = sourceLanes(warp, in, 0)[0];
  if (wanted < 24 || wanted > 256 || wanted % 8)
    simFault(warp, -1, "setmaxnreg takes 24 to 256 in steps of 8, not %u",
             wanted);
  int growth = (int)wanted - warp->registerLimit;
  if (growth > 0 && in->mode == ModeDec)
    simFault(warp, -1, "setmaxnreg.dec to %u, but the warp has at most %d",
             wanted, warp->registerLimit);
  if (growth > block->spareRegisters) {
    simPark(warp, warp->active, WaitRegisters, NULL);
    return;
  }
  block->spareRegisters -= growth;
  warp->registerLimit = (int)wanted;
  for (int i = 0; growth < 0 && i < warp->cluster->machine->warpsPerBlock; i++)
    simWake(&block->warps[i], WaitRegisters, NULL);
}

enum { Reduced = TYPE_BIT(PtxU32) | TYPE_BIT(PtxPred) };

// `bar` is always aligned; `barrier` only if it says so.
const Opcode ptxBarrierOpcodes[] = {
    {"bar.sync", runSync, "s?s", .traits = NeedsLiveLanes},
    {"bar.cta.sync", runSync, "s?s", .traits = NeedsLiveLanes},
    {"bar.arrive", runArrive, "ss", .traits = NeedsLiveLanes},
    {"bar.cta.arrive", runArrive, "ss", .traits = NeedsLiveLanes},
    {"bar", runSync, "dss?s", 1, Reduced, "cta red popc and or", NeedsLiveLanes,
     simNeedsMode},
    {"barrier.sync", runSync, "s?s", .words = "aligned"},
    {"barrier.cta.sync", runSync, "s?s", .words = "aligned"},
    {"barrier.arrive", runArrive, "ss", .words = "aligned"},
    {"barrier.cta.arrive", runArrive, "ss", .words = "aligned"},
    {"barrier", runSync, "dss?s", 1, Reduced, "cta red popc and or aligned", 0,
     simNeedsMode},
    {"barrier.cluster.arrive", runClusterArrive, "",
     .words = "release relaxed aligned", NeedsSm90},
    {"barrier.cluster.wait", runClusterWait, "", .words = "acquire aligned",
     NeedsSm90},
    {"setmaxnreg", runSetRegisters, "s", .words = "inc dec sync aligned u32",
     NeedsWholeWarp | NeedsSm90, simNeedsMode},
    {0},
};
