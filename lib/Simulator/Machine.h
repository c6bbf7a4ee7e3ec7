// Machine.h: the state of a running kernel, and what instructions do to it.
//
// Data moves when an instruction is issued, even an asynchronous one. What
// comes late is the knowledge that it has moved: until a wait covers a copy,
// any access to its bytes is a race, so its timing cannot be seen otherwise.
#ifndef TILEC_SIMULATOR_MACHINE_H
#define TILEC_SIMULATOR_MACHINE_H

#include "Launch.h"
#include "tilec/Races/Races.h"
#include "tilec/Support/Map.h"

#include <setjmp.h>

typedef uint32_t LaneMask;
#define ALL_LANES UINT32_MAX

// A NaN as f64, f32, f16 and bf16, and a wild address.
#define POISON_REGISTER 0xfffdfffdfffdfffd

static inline LaneMask laneBit(int lane) { return (LaneMask)1 << lane; }
static inline int firstLane(LaneMask mask) { return __builtin_ctz(mask); }

// NOLINTBEGIN(bugprone-macro-parentheses): `lane` is a declarator.
#define FOR_EACH_LANE(lane, mask)                                              \
  for (int64_t lane##Rest = (mask), lane;                                      \
       lane##Rest && (lane = firstLane(lane##Rest), true);                     \
       lane##Rest &= lane##Rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

enum {
  NamedBarriers = 16,
  WarpgroupWarps = 4,
  // A shared::cluster address holds the block's rank plus one from this bit up.
  RankShift = 24,
  // Each block has this many clock components for wgmma, then for mbarriers.
  WgmmaAgents = 8,
  MbarrierAgents = 56,
};

// A vector clock: for each agent, the latest of its times known to be past. The
// agents are the cluster's threads; then each of them again, for the writes
// that a proxy fence has covered; then each block's asynchronous units.
typedef struct Clock {
  struct Clock *nextFree;
  int references; // It changes only when all who hold it learn the same.
  uint32_t times[];
} Clock;

// Stands for an asynchronous operation. When that is known to be over, it
// counts as something that `agent` did at `time`.
typedef struct {
  uint32_t time; // 0 while it is pending.
  uint32_t agent;
  uint32_t next; // In its queue.
  bool endsGroup;
} Ticket;

// A thread's pending copies, oldest first. These are indices; 0 is none.
typedef struct {
  uint32_t open, first, last, groups;
  uint32_t newestUsed; // The last ticket that a copy took, at newestPc.
  int32_t newestPc;
} TicketQueue;

typedef enum { QueueCopies, QueueBulkReads, QueueBulkWrites, QueueCount } Queue;

typedef enum {
  WaitLanes,
  WaitBarrier,
  WaitCluster,
  WaitMbarrier,
  WaitWgmma,
  WaitRegisters,
  WaitCount
} Wait;

typedef struct Block Block;
typedef struct Cluster Cluster;

struct Warp {
  Lanes *registers;
  const Lanes *constants;
  Block *block;
  Cluster *cluster;
  int index, indexInCluster;

  // A live lane is ready or waiting. The group is the ready lanes that run now,
  // and the active ones are those of them that pass the instruction's guard.
  LaneMask live, ready, waiting[WaitCount], group, active;
  LaneMask timedOut; // Their next failing try_wait returns.
  // In a dependent launch: those that have yet to wait for the previous kernel,
  // and those that have let the next one start.
  LaneMask early, admittedNext;
  int32_t pc, next, pcs[WarpSize];
  const void *waitsFor[WarpSize];
  bool groupChanged;
  int divergedTurns;
  uint8_t *local;

  uint32_t time;
  Clock *clocks[WarpSize];
  // What its fences have covered, which its relaxed writes release, and what
  // its relaxed reads have seen, which its fences acquire. Null for nothing.
  Clock *fenced, *seen;
  LaneMask atBarrier[NamedBarriers], atClusterBarrier, owesClusterWait;
  uint32_t clusterArrivalTime;
  TicketQueue queues[QueueCount][WarpSize];

  // wgmma groups are numbered from 1.
  uint32_t committedGroup, issuedGroup, finishedGroup;
  struct Flight *flights; // For each register; null before a wgmma.fence.
  int registerLimit;
};

typedef struct {
  int arrived, expected; // Warps; none are expected if the barrier is for all.
  int votes, voters;
  Clock *clock;
} NamedBarrier;

typedef struct {
  Block *block;
  uint32_t address, index, phase;
  int32_t count, pending, bytes;
  Clock *gathering, *completed;
  bool isAwaited;
} Mbarrier;

// The latest access by a thread to the shared memory of another block.
typedef struct {
  uint32_t time;
  int32_t pc;
} Visit;

struct Block {
  Cluster *cluster;
  uint32_t id[3];
  int rank, liveWarps, spareRegisters;
  Warp *warps;
  uint8_t *shared;
  uint32_t *history; // For each word of shared memory, its first Record.
  Visit *visits;     // For each thread of the cluster, or null.
  NamedBarrier barriers[NamedBarriers];
  VEC(Mbarrier *) mbarriers;
  Clock *exited; // What the threads that have exited knew.
  uint64_t instructions;
};

// What an asynchronous copy has yet to tell an mbarrier.
typedef struct {
  Mbarrier *mbarrier;
  Warp *warp;
  int lane;
  int32_t pc;
  uint32_t ticket, bytes;
  Clock *clock; // Null for cp.async, which arrives instead of bringing bytes.
} Signal;

typedef struct Machine {
  const Launch *launch;
  const PtxKernel *kernel;
  Arena arena;
  jmp_buf onFault;
  uint64_t random;
  RaceChecker *races; // Null if the grid is one cluster.
  uint32_t sharedEnd;
  int threadsPerBlock, warpsPerBlock, blocksPerCluster;
} Machine;

struct Cluster {
  Machine *machine;
  Arena arena;
  Block *blocks; // Null when nothing runs here.
  Warp *warps;
  Lanes *registers;
  int slot, warpCount, liveBlocks;
  RaceActor *actor; // Null if it is the only cluster.

  int threadCount, clockWidth;
  Clock *freeClocks;
  Clock *flagClock; // What has been released through flags in memory.
  VEC(Ticket) tickets;
  VEC(Signal) signals;
  uint32_t signalTime;

  struct Record *records; // Not in the arena, as there may be very many.
  uint32_t recordCount, recordCapacity, freeRecord;
  Map pages; // Of the history of global memory.
  uint64_t lastPage;
  uint32_t *lastHistory;

  Clock *barrierGathering, *barrierCompleted;

  uint64_t turns;
  int idleRounds; // Of time-outs, since anything happened that others can see.
};

static inline const uint64_t *lanesOf(const Warp *warp, Reg reg) {
  return reg >= 0 ? warp->registers[reg] : warp->constants[~reg];
}

static inline const uint64_t *sourceLanes(const Warp *warp,
                                          const Instruction *in, int index) {
  return lanesOf(warp, in->operands[index].reg);
}

static inline bool predicateOf(const Warp *warp, const Operand *operand,
                               int lane) {
  return lanesOf(warp, operand->reg)[lane] & 1;
}

static inline uint64_t addressOf(const Warp *warp, const Operand *operand,
                                 int lane) {
  uint64_t address = lanesOf(warp, operand->reg)[lane] + operand->offset;
  return operand->narrow ? (uint32_t)address : address;
}

// Sets the active lanes of a register.
static inline void writeLanes(Warp *warp, Reg reg, const Lanes values) {
  uint64_t *to = warp->registers[reg];
  if (warp->active == ALL_LANES)
    __builtin_memcpy(to, values, sizeof(Lanes));
  else
    FOR_EACH_LANE (lane, warp->active)
      to[lane] = values[lane];
}

// The low bits, extended as the type asks.
static inline uint64_t extendBits(uint64_t value, int bits, bool isSigned) {
  uint64_t sign = (uint64_t)isSigned << (bits - 1);
  return ((value & (UINT64_MAX >> (64 - bits))) ^ sign) - sign;
}

static inline int threadOf(const Warp *warp, int lane) {
  return warp->indexInCluster * WarpSize + lane;
}

static inline uint32_t firstAgentOf(const Block *block) {
  return 2 * block->cluster->threadCount +
         block->rank * (WgmmaAgents + MbarrierAgents);
}

static inline uint32_t wgmmaAgentOf(const Warp *warp) {
  return firstAgentOf(warp->block) + warp->index / WarpgroupWarps;
}

static inline void noteProgress(Cluster *cluster) { cluster->idleRounds = 0; }

// Launch.c
uint32_t simRandom(Machine *machine, uint32_t limit);
void simRetireLanes(Warp *warp, LaneMask lanes);
// The first block of the cluster with this number.
void simFirstBlock(const Launch *launch, uint64_t cluster, uint32_t id[3]);

// Warp.c
void simRunWarp(Warp *warp, int instructions);
// Takes lanes out of the group. They stay at the instruction until woken.
void simPark(Warp *warp, LaneMask lanes, Wait wait, const void *waitsFor);
// Readies the lanes that wait for this, to run the instruction again.
LaneMask simWake(Warp *warp, Wait wait, const void *waitsFor);

// Report.c. A fault ends the launch. A lane of -1 is the whole warp.
_Noreturn void simFault(const Warp *warp, int lane, const char *format, ...)
    PRINTF_LIKE(3);
_Noreturn void simDeadlock(Cluster *cluster);
// These make a fault of several parts.
Text *simBeginFault(const Warp *warp, int32_t pc);
void simDescribe(const Warp *warp, int lane, int32_t pc, const char *role);
void simAppendSource(Text *text, const Origin *origin);
void simAppendInstruction(Text *text, const Origin *origin);
_Noreturn void simEndFault(const Warp *warp);

// Clock.c. Whoever is given a clock drops it.
Clock *simNewClock(Cluster *cluster);
Clock *simCopyClock(Cluster *cluster, const Clock *clock);
void simDropClock(Cluster *cluster, Clock *clock);
void simJoinClock(const Cluster *cluster, Clock *into, const Clock *from);
void simSetClock(Warp *warp, LaneMask lanes, Clock *clock);
void simRelease(Warp *warp, LaneMask lanes, Clock *into);
void simAcquire(Warp *warp, LaneMask lanes, const Clock *from);
void simAcquireAgent(Warp *warp, uint32_t agent, uint32_t time);
// The same for an access to a flag or a barrier. If it is relaxed, it needs a
// fence before it to release, or one after it to acquire.
void simPublish(Warp *warp, LaneMask lanes, bool isRelaxed, Clock *into);
void simObserve(Warp *warp, LaneMask lanes, bool isRelaxed, const Clock *from);
void simFence(Warp *warp);
void simFenceProxy(Warp *warp);
// All that any active lane knows.
Clock *simWarpClock(Warp *warp);
uint32_t simNewTicket(Warp *warp);

// Memory.c
typedef struct {
  uint8_t *host;
  Space space;      // Global, shared, local or param.
  Block *block;     // Whose shared memory it is.
  uint64_t address; // Within the space.
} Place;

// Faults unless the bytes exist and are aligned.
Place simLocate(Warp *warp, int lane, Space space, uint64_t address,
                uint64_t bytes, uint64_t align);
// Notes an access that `block`, if it is another, must outlive.
void simNoteVisit(Warp *warp, int lane, Block *block);
// What an atomic or a reduction makes of the value in memory and another.
uint64_t simCombine(const Instruction *in, PtxType type, Space space,
                    uint64_t old, uint64_t value);
// Counts the bank conflicts of one access of `bytes` by each of the lanes.
void simCountConflicts(Warp *warp, LaneMask lanes, const uint32_t *addresses,
                       int bytes);

static inline Place placeAfter(Place place, uint64_t bytes) {
  place.host += bytes;
  place.address += bytes;
  return place;
}

static inline uint64_t clusterAddress(uint64_t address, uint32_t rank) {
  return (address & ((1 << RankShift) - 1)) | (uint64_t)(rank + 1) << RankShift;
}

// Where a swizzle of `width` bytes, or 0 for none, puts a shared address. Its
// pattern starts at row `phase` of every eight rows of 128 bytes.
static inline uint32_t swizzled(uint32_t address, uint32_t width,
                                uint32_t phase) {
  return width ? address ^ ((address / 128 - phase) & (width / 16 - 1)) * 16
               : address;
}

// Race.c
enum {
  AccessWrite = 1 << 0,
  AccessStrong = 1 << 1,     // Atomic or volatile: two of these never race.
  AccessAsyncProxy = 1 << 2, // By TMA or wgmma.
  AccessByWarp = 1 << 3,     // Once one lane is past it, all are.
  AccessByTicket = 1 << 4,   // Its time is a ticket.
  AccessByWgmma = 1 << 5,    // Its time is a wgmma group.
  AccessNonCoherent = 1 << 6,
  AccessOverwritten = 1 << 7, // By another element of its scatter.
};

typedef struct {
  Warp *warp;
  int lane;
  unsigned flags;
  uint32_t time;
  const Clock *clock;
} Access;

static inline Access laneAccess(Warp *warp, int lane, unsigned flags) {
  return (Access){warp, lane, flags, warp->time, warp->clocks[lane]};
}

// These check an access against those before it, and remember it.
void simRead(const Access *access, Place place, uint64_t bytes);
void simWrite(const Access *access, Place place, const void *data,
              uint64_t bytes);

// GridRace.c: the same for global memory, against other clusters.
void simCheckGrid(const Access *access, Place place, const uint8_t *data,
                  uint64_t bytes);
// Acquires and releases through the places of a strong instruction's lanes.
void simOrderGrid(const Warp *warp, const Place *places, int bytes, bool reads,
                  bool writes);
void simFenceGrid(const Warp *warp);

// Integer.c and Real.c
uint64_t simCombineIntegers(PtxType type, Mode mode, Logic logic, uint64_t a,
                            uint64_t b);
uint64_t simCombineReals(PtxType type, Mode mode, bool flushes, uint64_t a,
                         uint64_t b);

// Sets the predicates of a setp. It may change both arrays.
void simWriteComparison(Warp *warp, const Instruction *in, Lanes first,
                        Lanes second);
// Verifies that the mnemonic picks an operation.
const char *simNeedsMode(const Instruction *in);

enum { OrderLess = 1, OrderEqual = 2, OrderGreater = 4, OrderNone = 8 };

// The orders of two values for which a comparison holds.
static inline unsigned acceptedOrders(Mode mode) {
  enum { L = OrderLess, E = OrderEqual, G = OrderGreater, N = OrderNone };
  static const uint8_t accepted[ModeHs + 1] = {
      [ModeEq] = E,          [ModeNe] = L | G,      [ModeLt] = L,
      [ModeLe] = L | E,      [ModeGt] = G,          [ModeGe] = G | E,
      [ModeEqu] = E | N,     [ModeNeu] = L | G | N, [ModeLtu] = L | N,
      [ModeLeu] = L | E | N, [ModeGtu] = G | N,     [ModeGeu] = G | E | N,
      [ModeNum] = L | E | G, [ModeNan] = N,         [ModeLo] = L,
      [ModeLs] = L | E,      [ModeHi] = G,          [ModeHs] = G | E};
  return accepted[mode];
}

// Barrier.c: lanes that exit no longer hold barriers up.
void simReviewBarriers(Warp *warp);

// Mbarrier.c
Mbarrier *simFindMbarrier(Warp *warp, int lane, Space space, uint64_t address);
// Promises that the bytes will reach the mbarrier. Returns their ticket.
uint32_t simPostBytes(Warp *warp, int lane, Mbarrier *mbarrier, uint32_t bytes);
// Delivers one signal, if possible one that is awaited.
void simDeliverSignal(Cluster *cluster);

// Copy.c
uint32_t simOpenTicket(Warp *warp, int lane, Queue queue);
// Closes the open ticket, and returns it.
uint32_t simCloseTicket(Warp *warp, int lane, Queue queue, bool endsGroup);
void simFinishTickets(Warp *warp, int lane, Queue queue, uint32_t last);

// A bulk copy by one lane, to one destination.
typedef struct {
  Access read, write;
  Place shared;
  bool watchesRead; // Only the block that issued a load learns that it is over.
} BulkCopy;

// Starts a load of `bytes`, and returns how many blocks it goes to. Operand 0
// is the destination, 3 the mbarrier, and 4 any multicast mask.
int simStartBulkLoad(Warp *warp, int lane, const Instruction *in,
                     uint32_t bytes, int align,
                     BulkCopy copies[MaxClusterSize]);
const char *simVerifyBulkLoad(const Instruction *in);
BulkCopy simStartBulkStore(Warp *warp, int lane, const Operand *source,
                           uint32_t bytes, int align);
// Stores the bytes, or if the instruction is a reduction, combines them.
void simBulkStore(const BulkCopy *copy, const Instruction *in, PtxType type,
                  Place to, Place from, uint64_t bytes);

// Matrix.c
enum {
  MaxDepth = 32,
  MaxColumns = 256,
  TensorCoreTypes = TYPE_BIT(PtxF16) | TYPE_BIT(PtxBf16) | TYPE_BIT(PtxTf32) |
                    TYPE_BIT(PtxE4m3) | TYPE_BIT(PtxE5m2) | TYPE_BIT(PtxS8) |
                    TYPE_BIT(PtxU8) | TYPE_BIT(PtxF32) | TYPE_BIT(PtxS32),
};
bool simTypesMultiply(PtxType result, PtxType a, PtxType b);
// Decodes `count` packed elements of a matrix, `stride` doubles apart.
void simUnpack(PtxType type, const void *bytes, int count, double *to,
               int stride);
// The 16 rows of A, from the fragments in registers.
void simReadFragments(const Warp *warp, const Operand *operand, PtxType type,
                      double a[][MaxDepth]);
// result = a b + addend for the warp's 16 rows; `b` is k rows of n. A null
// addend is zero.
void simMultiply(Warp *warp, const Instruction *in, double a[][MaxDepth],
                 const double *b, const Operand *addend, PtxType addendType);

// Wgmma.c: faults if the instruction touches a register that is in flight.
void simCheckFlights(Warp *warp, const Instruction *in);

#endif
