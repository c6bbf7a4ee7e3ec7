// Mbarrier.c: barriers in shared memory, and the signals that copies send them.
//
// The 8 bytes in memory hold only a mark and an index, so that using a barrier
// that was never set up, or was overwritten, is seen.
#include "Machine.h"

#include <string.h>

enum { MbarrierBytes = 8, Mark = 0x7261626d, MaxCount = (1 << 20) - 1 };

static Place locateMbarrier(Warp *warp, int lane, Space space,
                            uint64_t address) {
  Place place =
      simLocate(warp, lane, space, address, MbarrierBytes, MbarrierBytes);
  if (place.space != SpaceShared)
    simFault(warp, lane, "an mbarrier must be in shared memory");
  return place;
}

static Mbarrier *mbarrierAt(const Block *block, uint32_t address) {
  uint32_t words[2];
  memcpy(words, block->shared + address, sizeof(words));
  if (words[0] != Mark || words[1] >= block->mbarriers.count)
    return NULL;
  Mbarrier *mbarrier = block->mbarriers.at[words[1]];
  return mbarrier->address == address ? mbarrier : NULL;
}

static Mbarrier *useMbarrier(Warp *warp, int lane, Place place) {
  Access access = laneAccess(warp, lane, AccessStrong);
  simRead(&access, place, MbarrierBytes);
  Mbarrier *mbarrier = mbarrierAt(place.block, place.address);
  if (!mbarrier)
    simFault(warp, lane,
             "no mbarrier at byte %d of shared memory: it is not initialised "
             "yet, or was overwritten",
             (int)place.address - SharedBase);
  return mbarrier;
}

Mbarrier *simFindMbarrier(Warp *warp, int lane, Space space, uint64_t address) {
  return useMbarrier(warp, lane, locateMbarrier(warp, lane, space, address));
}

static Place placeOf(Warp *warp, int lane, const Instruction *in) {
  return locateMbarrier(warp, lane, in->spaces[0],
                        addressOf(warp, &in->operands[in->resultCount], lane));
}

static int32_t countOf(Warp *warp, int lane, const Operand *operand,
                       uint32_t least) {
  uint32_t count = lanesOf(warp, operand->reg)[lane];
  if (count < least || count > MaxCount)
    simFault(warp, lane, "an mbarrier counts from %u to %d, but got %u", least,
             MaxCount, count);
  return (int32_t)count;
}

static void checkIdle(Warp *warp, int lane, const Mbarrier *mbarrier) {
  FOR_EACH (signal, warp->cluster->signals)
    if (signal->mbarrier == mbarrier)
      simFault(warp, lane, "the mbarrier still has a copy in flight");
}

static void runInit(Warp *warp, const Instruction *in) {
  Cluster *cluster = warp->cluster;
  FOR_EACH_LANE (lane, warp->active) {
    Place place = placeOf(warp, lane, in);
    Block *block = place.block;
    uint32_t index = 0;
    while (index < block->mbarriers.count &&
           block->mbarriers.at[index]->address != place.address)
      index++;
    if (index == block->mbarriers.count)
      VEC_PUSH(&cluster->arena, block->mbarriers,
               ARENA_NEW(&cluster->arena, Mbarrier));
    Mbarrier *mbarrier = block->mbarriers.at[index];
    checkIdle(warp, lane, mbarrier);
    Access access = laneAccess(warp, lane, AccessWrite);
    simWrite(&access, place, (uint32_t[]){Mark, index}, MbarrierBytes);
    simDropClock(cluster, mbarrier->gathering);
    simDropClock(cluster, mbarrier->completed);
    int32_t count = countOf(warp, lane, &in->operands[1], 1);
    *mbarrier = (Mbarrier){
        block,          place.address,    index,
        .count = count, .pending = count, .gathering = simNewClock(cluster)};
  }
}

static void runInvalidate(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Place place = placeOf(warp, lane, in);
    checkIdle(warp, lane, mbarrierAt(place.block, place.address));
    Access access = laneAccess(warp, lane, AccessWrite);
    simWrite(&access, place, &(uint64_t){UINT64_MAX}, MbarrierBytes);
  }
}

static void reviewPhase(Mbarrier *mbarrier) {
  Block *block = mbarrier->block;
  Cluster *cluster = block->cluster;
  noteProgress(cluster);
  if (mbarrier->pending || mbarrier->bytes)
    return;
  mbarrier->phase++;
  mbarrier->pending = mbarrier->count;
  mbarrier->isAwaited = false;
  simDropClock(cluster, mbarrier->completed);
  mbarrier->completed = simCopyClock(cluster, mbarrier->gathering);
  for (int i = 0; i < cluster->machine->warpsPerBlock; i++)
    simWake(&block->warps[i], WaitMbarrier, mbarrier);
}

static void arrive(Warp *warp, int lane, Mbarrier *mbarrier, int32_t count,
                   bool isRelaxed) {
  if (count > mbarrier->pending)
    simFault(warp, lane,
             "too many arrivals at the mbarrier at byte %u: phase %u takes %d",
             mbarrier->address - SharedBase, mbarrier->phase, mbarrier->count);
  simPublish(warp, laneBit(lane), isRelaxed, mbarrier->gathering);
  mbarrier->pending -= count;
  reviewPhase(mbarrier);
}

static void expectBytes(Warp *warp, int lane, Mbarrier *mbarrier,
                        const Operand *bytes) {
  mbarrier->bytes += countOf(warp, lane, bytes, 0);
  if (mbarrier->bytes > MaxCount)
    simFault(warp, lane, "an mbarrier can expect at most %d bytes", MaxCount);
}

static void runArrive(Warp *warp, const Instruction *in) {
  const Operand *amount = &in->operands[2];
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = useMbarrier(warp, lane, placeOf(warp, lane, in));
    simNoteVisit(warp, lane, mbarrier->block);
    int32_t count = 1;
    if (in->flags & FlagExpect)
      expectBytes(warp, lane, mbarrier, amount);
    else if (amount->count)
      count = countOf(warp, lane, amount, 1);
    warp->registers[in->operands[0].reg][lane] = mbarrier->phase;
    arrive(warp, lane, mbarrier, count, in->flags & FlagRelaxed);
  }
}

static void runExpect(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = useMbarrier(warp, lane, placeOf(warp, lane, in));
    simNoteVisit(warp, lane, mbarrier->block);
    expectBytes(warp, lane, mbarrier, &in->operands[1]);
    reviewPhase(mbarrier);
  }
}

// A failing wait parks its lanes, where the GPU would spin. The state that an
// arrival returns is its phase, so it is tested like a parity.
static void runWait(Warp *warp, const Instruction *in) {
  Mbarrier *mbarriers[WarpSize];
  LaneMask passed = 0;
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = useMbarrier(warp, lane, placeOf(warp, lane, in));
    if (mbarrier->block != warp->block)
      simFault(warp, lane, "a wait on the mbarrier of another block");
    bool passes = (mbarrier->phase ^ sourceLanes(warp, in, 2)[lane]) & 1;
    if (passes || warp->timedOut & laneBit(lane)) {
      warp->registers[in->operands[0].reg][lane] = passes;
    } else {
      mbarrier->isAwaited = true;
      simPark(warp, laneBit(lane), WaitMbarrier, mbarrier);
    }
    mbarriers[lane] = mbarrier;
    passed |= (LaneMask)passes << lane;
  }
  warp->timedOut &= ~warp->active;
  while (passed) {
    const Mbarrier *mbarrier = mbarriers[firstLane(passed)];
    LaneMask alike = 0;
    FOR_EACH_LANE (lane, passed)
      alike |= (LaneMask)(mbarriers[lane] == mbarrier) << lane;
    if (mbarrier->completed)
      simObserve(warp, alike, in->flags & FlagRelaxed, mbarrier->completed);
    passed &= ~alike;
  }
}

static void runArriveAfterCopies(Warp *warp, const Instruction *in) {
  Cluster *cluster = warp->cluster;
  FOR_EACH_LANE (lane, warp->active) {
    Mbarrier *mbarrier = useMbarrier(warp, lane, placeOf(warp, lane, in));
    mbarrier->pending += !(in->flags & FlagNoIncrement);
    uint32_t ticket = simCloseTicket(warp, lane, QueueCopies, false);
    VEC_PUSH(&cluster->arena, cluster->signals,
             (Signal){mbarrier, warp, lane, warp->pc, ticket});
  }
}

uint32_t simPostBytes(Warp *warp, int lane, Mbarrier *mbarrier,
                      uint32_t bytes) {
  Cluster *cluster = warp->cluster;
  Signal signal = {mbarrier,
                   warp,
                   lane,
                   warp->pc,
                   simNewTicket(warp),
                   bytes,
                   simNewClock(cluster)};
  simRelease(warp, laneBit(lane), signal.clock);
  VEC_PUSH(&cluster->arena, cluster->signals, signal);
  return signal.ticket;
}

static Signal takeSignal(Cluster *cluster) {
  intptr_t count = cluster->signals.count;
  Signal *signals = cluster->signals.at;
  intptr_t index = simRandom(cluster->machine, count);
  for (intptr_t tries = count; tries && !signals[index].mbarrier->isAwaited;
       tries--)
    index = (index + 1) % count;
  Signal signal = signals[index];
  signals[index] = signals[--cluster->signals.count];
  return signal;
}

void simDeliverSignal(Cluster *cluster) {
  Signal signal = takeSignal(cluster);
  Mbarrier *mbarrier = signal.mbarrier;
  signal.warp->pc = signal.pc; // Faults belong to the copy.
  if (mbarrierAt(mbarrier->block, mbarrier->address) != mbarrier)
    simFault(signal.warp, signal.lane,
             "the copy's mbarrier was overwritten while it was in flight");
  if (!signal.clock) {
    simFinishTickets(signal.warp, signal.lane, QueueCopies, signal.ticket);
    arrive(signal.warp, signal.lane, mbarrier, 1, false);
    return;
  }
  Ticket *ticket = &cluster->tickets.at[signal.ticket];
  ticket->time = ++cluster->signalTime;
  ticket->agent = firstAgentOf(mbarrier->block) + WgmmaAgents +
                  mbarrier->index % MbarrierAgents;
  simJoinClock(cluster, mbarrier->gathering, signal.clock);
  simDropClock(cluster, signal.clock);
  mbarrier->gathering->times[ticket->agent] = ticket->time;
  mbarrier->bytes -= (int32_t)signal.bytes;
  if (mbarrier->bytes < -MaxCount)
    simFault(signal.warp, signal.lane,
             "the mbarrier has had over %d bytes that it did not expect",
             MaxCount);
  reviewPhase(mbarrier);
}

#define OWN "b64 shared shared::cta "
#define SCOPED OWN "relaxed cta cluster "

const Opcode ptxMbarrierOpcodes[] = {
    {"mbarrier.init", runInit, "as", .words = OWN},
    {"mbarrier.inval", runInvalidate, "a", .words = OWN},
    {"mbarrier.arrive", runArrive, "da?s",
     .words = SCOPED "release shared::cluster noComplete"},
    {"mbarrier.arrive", runArrive, "das",
     .words = SCOPED "release shared::cluster expect_tx", NeedsSm90},
    {"mbarrier.expect_tx", runExpect, "as", .words = SCOPED "shared::cluster",
     NeedsSm90},
    {"mbarrier.test_wait", runWait, "das", .words = SCOPED "acquire parity"},
    {"mbarrier.try_wait", runWait, "das?s", .words = SCOPED "acquire parity",
     NeedsSm90},
    {"cp.async.mbarrier.arrive", runArriveAfterCopies, "a",
     .words = OWN "noinc"},
    {0},
};
