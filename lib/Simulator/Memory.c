// Memory.c: addresses and their checks; loads, stores, atomics and fences.
#include "Machine.h"

#include "tilec/Support/Bits.h"

#include <string.h>

enum { Banks = 32, BankBytes = 4, MaxAccessBytes = 16, WindowShift = 32 };

// Generic addresses below the heap are windows of 4 GiB on the other spaces.
static uint64_t windowOf(Space space) {
  if (space == SpaceGlobal)
    return 0;
  return (uint64_t)(space == SpaceCluster ? SpaceShared : space) << WindowShift;
}

static Space spaceOfGeneric(uint64_t address) {
  uint64_t window = address >> WindowShift;
  if (window == SpaceShared)
    return SpaceCluster;
  return window == SpaceLocal || window == SpaceParam ? window : SpaceGlobal;
}

// The parameter that points into an allocation, or -1.
static int paramInto(const Launch *launch, const Allocation *allocation) {
  FOR_EACH (param, launch->kernel->params) {
    uint64_t value = 0;
    if (param->bytes == sizeof(value))
      memcpy(&value, launch->params + param->offset, sizeof(value));
    if (heapNearest(launch->heap, value) == allocation)
      return (int)(param - launch->kernel->params.at);
  }
  return -1;
}

static _Noreturn void failGlobal(Warp *warp, int lane, uint64_t address,
                                 unsigned long long bytes) {
  const Launch *launch = warp->cluster->machine->launch;
  const Allocation *allocation = heapNearest(launch->heap, address);
  if (!allocation)
    simFault(warp, lane,
             "out of bounds: %llu bytes at 0x%llx, which is in no allocation",
             bytes, (unsigned long long)address);
  int param = paramInto(launch, allocation);
  simFault(
      warp, lane,
      "out of bounds: %llu bytes at byte %lld of a %s allocation of %llu%s",
      bytes, (long long)(address - allocation->address),
      allocation->host ? "global" : "freed",
      (unsigned long long)allocation->size,
      param < 0 ? ""
                : arenaFormat(&warp->cluster->arena, " (kernel parameter %d)",
                              param));
}

static uint8_t *within(Warp *warp, int lane, const char *space, uint8_t *start,
                       uint32_t size, int32_t offset, uint64_t bytes) {
  if (offset < 0 || offset + bytes > size)
    simFault(warp, lane, "out of bounds: %llu bytes at byte %d of %s of %u",
             (unsigned long long)bytes, offset, space, size);
  return start + offset;
}

static Block *visitBlock(Warp *warp, int lane, uint32_t rank) {
  Cluster *cluster = warp->cluster;
  if (rank >= (uint32_t)cluster->machine->blocksPerCluster)
    simFault(warp, lane, "out of bounds: block %u of a cluster of %d", rank,
             cluster->machine->blocksPerCluster);
  Block *block = &cluster->blocks[rank];
  if (!block->liveWarps)
    simFault(warp, lane, "early exit: block %u of the cluster has exited",
             rank);
  return block;
}

static Place locateShared(Warp *warp, int lane, Space space, uint32_t address,
                          uint64_t bytes) {
  Block *block = warp->block;
  uint32_t rankField = address >> RankShift;
  if (rankField &&
      (space == SpaceCluster || rankField == (uint32_t)block->rank + 1)) {
    block = visitBlock(warp, lane, rankField - 1);
    address %= 1 << RankShift;
  }
  uint32_t size = warp->cluster->machine->sharedEnd - SharedBase;
  uint8_t *host =
      within(warp, lane, "shared memory", block->shared + SharedBase, size,
             (int32_t)(address - SharedBase), bytes);
  return (Place){host, SpaceShared, block, address};
}

// Launches never overlap here, so what could race on a GPU is a fault. A
// relaxed load is no race, whichever value it sees.
static void checkEarlyAccess(Warp *warp, int lane, uint64_t address,
                             uint64_t bytes) {
  const Machine *machine = warp->cluster->machine;
  const Instruction *in = &machine->kernel->code.at[warp->pc];
  if (strcmp(in->opcode->name, "ld") != 0)
    simFault(warp, lane,
             "early access: only a load may come before griddepcontrol.wait, "
             "since earlier kernels may still be running");
  if (!(in->flags & FlagRelaxed) &&
      heapIsInFlight(machine->launch->heap, address, bytes))
    simFault(warp, lane,
             "early access: this load comes before griddepcontrol.wait, and a "
             "kernel that may still be running writes these bytes");
}

Place simLocate(Warp *warp, int lane, Space space, uint64_t address,
                uint64_t bytes, uint64_t align) {
  const Launch *launch = warp->cluster->machine->launch;
  if (space == SpaceGeneric)
    space = spaceOfGeneric(address);
  if (space == SpaceConst) {
    address += launch->kernel->constBase;
    space = SpaceGlobal;
  }
  Place place = {.space = space, .address = (uint32_t)address};
  if (space == SpaceGlobal) {
    place.address = address;
    if (!(place.host = heapBytes(launch->heap, address, bytes)))
      failGlobal(warp, lane, address, bytes);
    if (warp->early & laneBit(lane))
      checkEarlyAccess(warp, lane, address, bytes);
  } else if (space == SpaceShared || space == SpaceCluster) {
    place = locateShared(warp, lane, space, address, bytes);
  } else if (space == SpaceParam && place.address >= ParamBase) {
    place.host = within(warp, lane, "parameters", launch->params,
                        launch->kernel->paramBytes,
                        (int32_t)(address - ParamBase), bytes);
  } else {
    uint32_t size = launch->kernel->localBytes;
    place.space = SpaceLocal;
    place.host =
        within(warp, lane, "local memory", warp->local + (size_t)lane * size,
               size, (int32_t)address, bytes);
  }
  if (address & (align - 1))
    simFault(warp, lane,
             "misaligned: the address must be a multiple of %d, but is %d more",
             (int)align, (int)(address & (align - 1)));
  return place;
}

void simNoteVisit(Warp *warp, int lane, Block *block) {
  if (!block || block == warp->block)
    return;
  Cluster *cluster = warp->cluster;
  if (!block->visits)
    block->visits = ARENA_ARRAY(&cluster->arena, Visit, cluster->threadCount);
  block->visits[threadOf(warp, lane)] = (Visit){warp->time, warp->pc};
}

// A wavefront serves 128 bytes' worth of lanes, and one word from each bank.
// Accesses are aligned, so their first words tell which of them collide.
void simCountConflicts(Warp *warp, LaneMask lanes, const uint32_t *addresses,
                       int bytes) {
  int width = Banks * BankBytes / (int)maxInt(bytes, BankBytes);
  for (int first = 0; first < WarpSize; first += width) {
    uint32_t words[Banks][WarpSize];
    uint8_t counts[Banks] = {0};
    int wavefronts = 1;
    FOR_EACH_LANE (lane, lanes & ALL_LANES >> (WarpSize - width) << first) {
      uint32_t word = addresses[lane] / BankBytes, bank = word % Banks;
      int seen = 0;
      while (seen < counts[bank] && words[bank][seen] != word)
        seen++;
      if (seen == counts[bank])
        words[bank][counts[bank]++] = word;
      wavefronts = (int)maxInt(wavefronts, counts[bank]);
    }
    warp->cluster->machine->launch->excessWavefronts[warp->pc] +=
        wavefronts - 1;
  }
}

// Locates every active lane's access.
static void locateLanes(Warp *warp, const Instruction *in,
                        const Operand *address, int bytes, Place *places) {
  uint32_t addresses[WarpSize];
  LaneMask shared = 0;
  FOR_EACH_LANE (lane, warp->active) {
    places[lane] = simLocate(warp, lane, in->spaces[0],
                             addressOf(warp, address, lane), bytes, bytes);
    simNoteVisit(warp, lane, places[lane].block);
    addresses[lane] = places[lane].address;
    shared |= (LaneMask)(places[lane].block == warp->block) << lane;
  }
  if (shared)
    simCountConflicts(warp, shared, addresses, bytes);
}

static unsigned strengthOf(const Instruction *in) {
  return in->flags & (FlagRelaxed | FlagAcquire | FlagRelease) ? AccessStrong
                                                               : 0;
}

// Flags in memory order accesses too. All of a cluster's share one clock, which
// can hide a race but never invents one.
static void afterStrongWrite(Warp *warp, const Instruction *in) {
  simPublish(warp, warp->active, !(in->flags & FlagRelease),
             warp->cluster->flagClock);
}

static void afterStrongRead(Warp *warp, const Instruction *in) {
  simObserve(warp, warp->active, !(in->flags & FlagAcquire),
             warp->cluster->flagClock);
}

static uint64_t loadElement(const uint8_t *from, int bytes) {
  uint64_t value = 0;
  if (bytes == 4)
    memcpy(&value, from, 4);
  else
    memcpy(&value, from, bytes);
  return value;
}

static void runLoad(Warp *warp, const Instruction *in) {
  int bytes = ptxTypeBytes(in->types[0]);
  bool isSigned = ptxTypes[in->types[0]].isSigned;
  unsigned flags =
      strengthOf(in) | (in->flags & FlagNonCoherent ? AccessNonCoherent : 0);
  Place places[WarpSize];
  locateLanes(warp, in, &in->operands[1], bytes * in->width, places);
  FOR_EACH_LANE (lane, warp->active) {
    Access access = laneAccess(warp, lane, flags);
    simRead(&access, places[lane], bytes * in->width);
    for (int i = 0; i < in->width; i++)
      warp->registers[operandReg(&in->operands[0], i)][lane] =
          extendBits(loadElement(places[lane].host + i * bytes, bytes),
                     bytes * 8, isSigned);
  }
  if (!(flags & AccessStrong))
    return;
  afterStrongRead(warp, in);
  simOrderGrid(warp, places, bytes * in->width, true, false);
}

// Lays the lane's values out as in memory. `data` needs 8 bytes to spare.
static void packValues(const Warp *warp, const Instruction *in,
                       const Operand *values, int lane, uint8_t *data) {
  for (int i = 0; i < in->width; i++)
    memcpy(data + i * ptxTypeBytes(in->types[0]),
           &lanesOf(warp, operandReg(values, i))[lane], sizeof(uint64_t));
}

static void writeChecked(Warp *warp, int lane, unsigned flags, Place place,
                         const uint8_t *data, int bytes) {
  if (place.space == SpaceParam)
    simFault(warp, lane, "a kernel's parameters cannot be written");
  Access access = laneAccess(warp, lane, AccessWrite | flags);
  simWrite(&access, place, data, bytes);
}

static void runStore(Warp *warp, const Instruction *in) {
  int bytes = ptxTypeBytes(in->types[0]) * in->width;
  Place places[WarpSize];
  locateLanes(warp, in, &in->operands[0], bytes, places);
  FOR_EACH_LANE (lane, warp->active) {
    uint8_t data[MaxAccessBytes + sizeof(uint64_t)];
    packValues(warp, in, &in->operands[1], lane, data);
    writeChecked(warp, lane, strengthOf(in), places[lane], data, bytes);
  }
  if (!strengthOf(in))
    return;
  afterStrongWrite(warp, in);
  simOrderGrid(warp, places, bytes, false, true);
}

static void runAsyncStore(Warp *warp, const Instruction *in) {
  int bytes = ptxTypeBytes(in->types[0]) * in->width;
  if (warp->cluster->machine->blocksPerCluster == 1)
    simFault(warp, -1, "st.async needs a cluster of more than one block");
  FOR_EACH_LANE (lane, warp->active) {
    Place place =
        simLocate(warp, lane, in->spaces[0],
                  addressOf(warp, &in->operands[0], lane), bytes, bytes);
    Mbarrier *mbarrier = simFindMbarrier(
        warp, lane, in->spaces[0], addressOf(warp, &in->operands[2], lane));
    if (mbarrier->block != place.block)
      simFault(warp, lane, "the data and the mbarrier are in different blocks");
    uint8_t data[MaxAccessBytes + sizeof(uint64_t)];
    packValues(warp, in, &in->operands[1], lane, data);
    Access access = laneAccess(warp, lane, AccessWrite | AccessByTicket);
    access.time = simPostBytes(warp, lane, mbarrier, bytes);
    simWrite(&access, place, data, bytes);
  }
}

uint64_t simCombine(const Instruction *in, PtxType type, Space space,
                    uint64_t old, uint64_t value) {
  if (!ptxTypes[type].isReal)
    return simCombineIntegers(type, in->mode, in->logic, old, value);
  // Only f32 atomics on global memory flush subnormals.
  return simCombineReals(type, in->mode, type == PtxF32 && space == SpaceGlobal,
                         old, value);
}

// PTX has no atomics of one byte. A compare-and-swap of two stands in, so it
// counts as an access only to the bytes that it would change.
static void swapBytePairs(Warp *warp, const Instruction *in, Place *places) {
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t address = addressOf(warp, &in->operands[1], lane);
    uint16_t expected = sourceLanes(warp, in, 2)[lane];
    uint16_t value = sourceLanes(warp, in, 3)[lane], changes = expected ^ value;
    Place place = places[lane] =
        simLocate(warp, lane, SpaceGlobal, address, changes >> 8 ? 2 : 1, 2);
    uint16_t old = loadElement(place.host, 2);
    value = old == expected ? value : old;
    for (int i = 0; i < 2; i++)
      if ((uint8_t)(changes >> 8 * i))
        writeChecked(warp, lane, AccessStrong, placeAfter(place, i),
                     (uint8_t *)&value + i, 1);
    warp->registers[in->operands[0].reg][lane] = old;
  }
}

// atom, or red, which is the same without the first operand.
static void updateElements(Warp *warp, const Instruction *in, Place *places) {
  const Operand *operands = in->operands + in->resultCount;
  int bytes = ptxTypeBytes(in->types[0]);
  FOR_EACH_LANE (lane, warp->active) {
    Place place = places[lane] =
        simLocate(warp, lane, in->spaces[0], addressOf(warp, operands, lane),
                  bytes * in->width, bytes * in->width);
    simNoteVisit(warp, lane, place.block);
    uint64_t olds[8];
    for (int i = 0; i < in->width; i++, place = placeAfter(place, bytes)) {
      uint64_t value = lanesOf(warp, operandReg(&operands[1], i))[lane];
      olds[i] = loadElement(place.host, bytes);
      if (in->mode != ModeCas)
        value = simCombine(in, in->types[0], place.space, olds[i], value);
      else if (olds[i] == extendBits(value, bytes * 8, false))
        value = lanesOf(warp, operands[2].reg)[lane];
      else
        value = olds[i];
      writeChecked(warp, lane, AccessStrong, place, (uint8_t *)&value, bytes);
    }
    for (int i = 0; in->resultCount && i < in->width; i++)
      warp->registers[operandReg(in->operands, i)][lane] = olds[i];
  }
}

static void runAtomic(Warp *warp, const Instruction *in) {
  Place places[WarpSize];
  if (in->mode == ModeCas && in->types[0] == PtxB16 && in->width == 1 &&
      in->spaces[0] == SpaceGlobal)
    swapBytePairs(warp, in, places);
  else
    updateElements(warp, in, places);
  afterStrongWrite(warp, in);
  if (in->resultCount)
    afterStrongRead(warp, in);
  simOrderGrid(warp, places, ptxTypeBytes(in->types[0]) * in->width,
               in->resultCount, true);
}

static void runFence(Warp *warp, const Instruction *in) {
  (void)in;
  simFence(warp);
  simFenceGrid(warp);
}

static void runProxyFence(Warp *warp, const Instruction *in) {
  (void)in;
  simFenceProxy(warp);
}

static void runConvertAddress(Warp *warp, const Instruction *in) {
  Space space = in->spaces[0];
  uint64_t window = space == SpaceConst
                        ? warp->cluster->machine->kernel->constBase
                        : windowOf(space);
  FOR_EACH_LANE (lane, warp->active) {
    uint64_t address = sourceLanes(warp, in, 1)[lane];
    if (in->flags & FlagTo)
      address -= window;
    else if (space != SpaceGlobal)
      address = window + (uint32_t)address;
    warp->registers[in->operands[0].reg][lane] = address;
  }
}

static void runIsInSpace(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active)
    warp->registers[in->operands[0].reg][lane] =
        windowOf(spaceOfGeneric(sourceLanes(warp, in, 1)[lane])) ==
        windowOf(in->spaces[0]);
}

static void runMapAddress(Warp *warp, const Instruction *in) {
  uint64_t window = in->spaces[0] == SpaceGeneric ? windowOf(SpaceShared) : 0;
  FOR_EACH_LANE (lane, warp->active) {
    // A bad rank faults only when the address is used, so the clamp must leave
    // it out of range.
    uint32_t rank = minInt((uint32_t)sourceLanes(warp, in, 2)[lane], 254);
    warp->registers[in->operands[0].reg][lane] =
        window + clusterAddress(sourceLanes(warp, in, 1)[lane], rank);
  }
}

static const char *verifyWidth(const Instruction *in) {
  int bytes = ptxTypeBytes(in->types[0]) * in->width;
  const Operand *values = &in->operands[in->resultCount ? 0 : 1];
  if (bytes > 16)
    return "moves more than 16 bytes";
  return values->count == in->width ? NULL : "has a vector of the wrong length";
}

static const char *verifyAtomic(const Instruction *in) {
  if (in->operands[in->resultCount + 1].count != in->width)
    return "has a vector of the wrong length";
  if (in->mode == ModeCas && in->operandCount < 4)
    return "needs two values";
  return simNeedsMode(in) ? simNeedsMode(in) : verifyWidth(in);
}

static const char *verifySpace(const Instruction *in) {
  return in->spaces[0] ? NULL : "needs a state space";
}

#define SPACES                                                                 \
  "global const shared shared::cta shared::cluster local param param::entry "  \
  "param::func "
#define ORDERS                                                                 \
  "weak volatile relaxed acquire release acq_rel cta cluster gpu sys "
#define HINTS                                                                  \
  "v2 v4 v8 ca cg cs lu cv wb wt L1::evict_normal L1::evict_unchanged "        \
  "L1::evict_first L1::evict_last L1::no_allocate L2::64B L2::128B L2::256B "  \
  "L2::cache_hint"
#define UPDATES "add min max inc dec and or xor noftz v2 v4 v8 L2::cache_hint"

enum {
  Stored = IntegerTypes | RealTypes,
  Addresses = TYPE_BIT(PtxU32) | TYPE_BIT(PtxU64),
};

const Opcode ptxMemoryOpcodes[] = {
    {"ld", runLoad, "Da?s", 1, Stored, "nc " SPACES ORDERS HINTS, 0,
     verifyWidth},
    {"ldu", runLoad, "Da", 1, Stored, "global v2 v4", 0, verifyWidth},
    {"st", runStore, "aS?s", 1, Stored, SPACES ORDERS HINTS, 0, verifyWidth},
    {"st.async", runAsyncStore, "aSa", 1, Stored,
     "weak shared::cluster mbarrier::complete_tx::bytes v2 v4", NeedsSm90,
     verifyWidth},
    {"atom", runAtomic, "DaS?ss", 1, Stored, "cas exch " SPACES ORDERS UPDATES,
     0, verifyAtomic},
    {"red", runAtomic, "aS?s", 1, Stored, SPACES ORDERS UPDATES, 0,
     verifyAtomic},
    {"membar", runFence, "", .words = "cta gl sys"},
    {"fence", runFence, "",
     .words = "sc mbarrier_init sync_restrict::shared::cta "
              "sync_restrict::shared::cluster " ORDERS},
    {"fence.proxy.async", runProxyFence, "",
     .words = "global shared::cta shared::cluster", NeedsSm90},
    {"cvta", runConvertAddress, "ds", 1, Addresses, SPACES "to", 0,
     verifySpace},
    {"isspacep", runIsInSpace, "ds", .words = SPACES, 0, verifySpace},
    {"mapa", runMapAddress, "dss", 1, Addresses, "shared::cluster", NeedsSm90},
    {0},
};
