// Launch.c: runs a grid. As many clusters run at once as the multiprocessors
// hold, and their warps take turns in an order drawn from the seed.
#include "Machine.h"

#include "tilec/Support/Bits.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

enum {
  RegistersPerSm = 65536,
  LongestTurn = 2048,
  // Copies finish after this many turns even if warps are still busy, since
  // those may be spinning on them.
  TurnsPerSignal = 1024,
  // A try_wait may be a mere look rather than a loop. It is made to time out
  // this many times, to no effect, before the cluster is called deadlocked.
  MaxIdleRounds = 64,
};

uint32_t simRandom(Machine *machine, uint32_t limit) {
  return simRandomFrom(&machine->random, limit);
}

static void splitIndex(uint64_t index, const uint32_t sizes[3],
                       uint32_t at[3]) {
  for (int axis = 0; axis < 3; axis++) {
    at[axis] = index % sizes[axis];
    index /= sizes[axis];
  }
}

static void countClusters(const Launch *launch, uint32_t counts[3]) {
  for (int axis = 0; axis < 3; axis++)
    counts[axis] = launch->grid[axis] / launch->cluster[axis];
}

void simFirstBlock(const Launch *launch, uint64_t cluster, uint32_t id[3]) {
  uint32_t counts[3];
  countClusters(launch, counts);
  splitIndex(cluster, counts, id);
  for (int axis = 0; axis < 3; axis++)
    id[axis] *= launch->cluster[axis];
}

static void setSpecialRegisters(Warp *warp, int lane) {
  const Machine *machine = warp->cluster->machine;
  const Launch *launch = machine->launch;
  const Block *block = warp->block;
  uint32_t values[RegFirstDeclared] = {
      [RegClusterRank] = block->rank,
      [RegClusterSize] = machine->blocksPerCluster,
      [RegLane] = lane,
      [RegWarp] = warp->index,
      [RegSm] =
          (warp->cluster->slot * machine->blocksPerCluster + block->rank) %
          launch->multiprocessors,
      [RegSmCount] = launch->multiprocessors,
      [RegDynamicShared] = launch->dynamicShared,
      [RegLanesEq] = laneBit(lane),
      [RegLanesLt] = laneBit(lane) - 1,
      [RegLanesLe] = 2 * laneBit(lane) - 1,
      [RegLanesGt] = ~(2 * laneBit(lane) - 1),
      [RegLanesGe] = ~(laneBit(lane) - 1),
  };
  splitIndex(warp->index * WarpSize + lane, launch->threads, &values[RegTid]);
  for (int axis = 0; axis < 3; axis++) {
    uint32_t size = launch->cluster[axis];
    values[RegNtid + axis] = launch->threads[axis];
    values[RegCtaid + axis] = block->id[axis];
    values[RegNctaid + axis] = launch->grid[axis];
    values[RegClusterid + axis] = block->id[axis] / size;
    values[RegNclusterid + axis] = launch->grid[axis] / size;
    values[RegClusterCtaid + axis] = block->id[axis] % size;
    values[RegClusterNctaid + axis] = size;
  }
  for (Reg reg = 0; reg < RegFirstDeclared; reg++)
    warp->registers[reg][lane] = values[reg];
}

// The most registers that ptxas could give each thread at entry.
static int entryRegisters(const Machine *machine) {
  const PtxKernel *kernel = machine->kernel;
  int64_t threads = maxInt(kernel->maxThreads, machine->threadsPerBlock);
  int64_t fitting = RegistersPerSm /
                    (roundUp(threads, WarpSize) * maxInt(kernel->minBlocks, 1));
  int64_t cap = kernel->maxRegisters ? roundUp(kernel->maxRegisters, 8) : 256;
  return (int)minInt(fitting / 8 * 8, cap);
}

static uint8_t *poisonedBytes(Arena *arena, size_t bytes) {
  return memset(arenaAlloc(arena, bytes), PoisonByte, bytes);
}

static void startWarp(Block *block, int index, Clock *clock) {
  Cluster *cluster = block->cluster;
  const Machine *machine = cluster->machine;
  const PtxKernel *kernel = machine->kernel;
  Warp *warp = &block->warps[index];
  warp->block = block;
  warp->cluster = cluster;
  warp->index = index;
  warp->indexInCluster = (int)(warp - cluster->warps);
  warp->registers =
      cluster->registers + (size_t)warp->indexInCluster * kernel->registerCount;
  warp->constants = (const Lanes *)kernel->constants;
  int64_t lanes = minInt(machine->threadsPerBlock - index * WarpSize, WarpSize);
  warp->live = warp->ready = ALL_LANES >> (WarpSize - lanes);
  warp->early = machine->launch->isDependent ? warp->live : 0;
  warp->local =
      poisonedBytes(&cluster->arena, (size_t)kernel->localBytes * WarpSize);
  warp->time = 1;
  warp->registerLimit = entryRegisters(machine);
  simSetClock(warp, ALL_LANES, clock);
  for (Reg reg = RegFirstDeclared; reg < kernel->registerCount; reg++)
    for (int lane = 0; lane < WarpSize; lane++)
      warp->registers[reg][lane] = POISON_REGISTER;
  for (int lane = 0; lane < WarpSize; lane++)
    setSpecialRegisters(warp, lane);
}

static void startBlock(Cluster *cluster, int rank, const uint32_t firstId[3]) {
  const Machine *machine = cluster->machine;
  Block *block = &cluster->blocks[rank];
  block->cluster = cluster;
  block->rank = rank;
  splitIndex(rank, machine->launch->cluster, block->id);
  for (int axis = 0; axis < 3; axis++)
    block->id[axis] += firstId[axis];
  block->liveWarps = machine->warpsPerBlock;
  block->warps = cluster->warps + rank * machine->warpsPerBlock;
  block->shared = poisonedBytes(&cluster->arena, machine->sharedEnd);
  block->history =
      ARENA_ARRAY(&cluster->arena, uint32_t, machine->sharedEnd / 4 + 1);
  block->exited = simNewClock(cluster);
  Clock *clock = simNewClock(cluster);
  for (int i = 0; i < machine->warpsPerBlock; i++)
    startWarp(block, i, clock);
  simDropClock(cluster, clock);
}

static void startCluster(Cluster *cluster, uint64_t number) {
  Machine *machine = cluster->machine;
  int blocks = machine->blocksPerCluster;
  int warps = blocks * machine->warpsPerBlock;
  *cluster = (Cluster){machine,
                       .registers = cluster->registers,
                       .slot = cluster->slot,
                       .records = cluster->records,
                       .recordCapacity = cluster->recordCapacity,
                       .pages = {&cluster->arena}};
  if (!cluster->registers)
    cluster->registers = ARENA_ARRAY(
        &machine->arena, Lanes, (size_t)warps * machine->kernel->registerCount);
  cluster->warpCount = warps;
  cluster->liveBlocks = blocks;
  cluster->threadCount = warps * WarpSize;
  cluster->clockWidth =
      2 * cluster->threadCount + blocks * (WgmmaAgents + MbarrierAgents);
  cluster->flagClock = simNewClock(cluster);
  cluster->barrierGathering = simNewClock(cluster);
  cluster->blocks = ARENA_ARRAY(&cluster->arena, Block, blocks);
  cluster->warps = ARENA_ARRAY(&cluster->arena, Warp, warps);
  if (machine->races)
    cluster->actor = racesStartActor(machine->races, number);
  uint32_t id[3];
  simFirstBlock(machine->launch, number, id);
  for (int rank = 0; rank < blocks; rank++)
    startBlock(cluster, rank, id);
}

static _Noreturn void failEarlyExit(const Warp *last, const Warp *other,
                                    int lane, int32_t pc, const char *cause) {
  textFormat(simBeginFault(other, pc), "early exit: a block may exit %s",
             cause);
  simDescribe(other, lane, pc, "access");
  simDescribe(last, -1, last->pc, "exit");
  simEndFault(last);
}

// A block's shared memory goes with its last warp, so all use of it must be
// known by then to be over.
static void checkBlockExit(const Warp *last) {
  const Block *block = last->block;
  const Cluster *cluster = block->cluster;
  FOR_EACH (signal, cluster->signals)
    if (signal->mbarrier->block == block && signal->clock)
      failEarlyExit(last, signal->warp, signal->lane, signal->pc,
                    "while a copy to its shared memory is in flight");
  for (int i = 0; block->visits && i < cluster->threadCount; i++)
    if (block->visits[i].time > block->exited->times[i])
      failEarlyExit(last, &cluster->warps[i / WarpSize], i % WarpSize,
                    block->visits[i].pc,
                    "before another has accessed its shared memory");
  for (int i = 0; i < cluster->machine->threadsPerBlock; i++) {
    const Warp *warp = &block->warps[i / WarpSize];
    const TicketQueue *queue = &warp->queues[QueueBulkReads][i % WarpSize];
    uint32_t oldest = queue->first ? queue->first : queue->open;
    if (queue->newestUsed && oldest && oldest <= queue->newestUsed)
      failEarlyExit(last, warp, i % WarpSize, queue->newestPc,
                    "while a bulk store is reading its shared memory");
  }
}

void simRetireLanes(Warp *warp, LaneMask lanes) {
  Block *block = warp->block;
  simRelease(warp, lanes, block->exited);
  warp->live &= ~lanes;
  if (!warp->live && !--block->liveWarps) {
    checkBlockExit(warp);
    warp->cluster->liveBlocks--;
  }
  simReviewBarriers(warp);
  noteProgress(warp->cluster);
}

static Warp *pickWarp(Cluster *cluster) {
  int ready = 0;
  for (int i = 0; i < cluster->warpCount; i++)
    ready += cluster->warps[i].ready != 0;
  if (!ready)
    return NULL;
  uint32_t skipped = simRandom(cluster->machine, ready);
  Warp *warp = cluster->warps;
  while (!warp->ready || skipped--)
    warp++;
  return warp;
}

static bool timeOutWaits(Cluster *cluster) {
  bool any = false;
  for (int i = 0; i < cluster->warpCount; i++) {
    Warp *warp = &cluster->warps[i];
    warp->timedOut = warp->waiting[WaitMbarrier];
    warp->ready |= warp->timedOut;
    warp->waiting[WaitMbarrier] = 0;
    any |= warp->timedOut != 0;
  }
  return any;
}

static void takeTurn(Cluster *cluster) {
  Warp *warp = pickWarp(cluster);
  bool isOverdue = ++cluster->turns % TurnsPerSignal == 0;
  if (cluster->signals.count && (!warp || isOverdue))
    simDeliverSignal(cluster);
  else if (warp)
    simRunWarp(warp, 1 + (int)simRandom(cluster->machine, LongestTurn));
  else if (cluster->idleRounds++ == MaxIdleRounds || !timeOutWaits(cluster))
    simDeadlock(cluster);
}

static bool runGrid(Machine *machine, Cluster *slots, int slotCount,
                    uint64_t total) {
  if (setjmp(machine->onFault))
    return false;
  for (uint64_t started = 0, finished = 0; finished < total;) {
    Cluster *cluster = &slots[simRandom(machine, slotCount)];
    if (!cluster->blocks) {
      if (started == total)
        continue;
      startCluster(cluster, started++);
    }
    takeTurn(cluster);
    if (!cluster->liveBlocks) {
      if (cluster->actor)
        racesFinishActor(cluster->actor);
      arenaFree(&cluster->arena);
      cluster->blocks = NULL;
      finished++;
    }
  }
  return true;
}

static int volumeOf(const uint32_t sizes[3]) {
  return (int)(sizes[0] * sizes[1] * sizes[2]);
}

bool simLaunch(const Launch *launch) {
  Machine machine = {launch, launch->kernel, .random = launch->seed};
  machine.sharedEnd =
      launch->dynamicShared
          ? launch->kernel->dynamicSharedBase + launch->dynamicShared
          : SharedBase + launch->kernel->staticSharedBytes;
  machine.threadsPerBlock = volumeOf(launch->threads);
  machine.warpsPerBlock = (int)ceilDiv(machine.threadsPerBlock, WarpSize);
  machine.blocksPerCluster = volumeOf(launch->cluster);
  int slotCount =
      (int)ceilDiv(launch->multiprocessors, machine.blocksPerCluster);
  Cluster *slots = ARENA_ARRAY(&machine.arena, Cluster, slotCount);
  for (int i = 0; i < slotCount; i++)
    slots[i] = (Cluster){&machine, .slot = i};
  uint32_t counts[3];
  countClusters(launch, counts);
  uint64_t total = (uint64_t)counts[0] * counts[1] * counts[2];
  if (total > 1)
    machine.races = racesCreate(total);

  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  bool finished = runGrid(&machine, slots, slotCount, total);
  fesetenv(&callers);

  for (int i = 0; i < slotCount; i++) {
    free(slots[i].records);
    arenaFree(&slots[i].arena);
  }
  racesDestroy(machine.races);
  arenaFree(&machine.arena);
  return finished;
}
