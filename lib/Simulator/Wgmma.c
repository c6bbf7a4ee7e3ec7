// Wgmma.c: warpgroup MMAs, and the registers that they hold in flight.
//
// Each warp computes its 16 rows when it issues the instruction. The four share
// one agent for their reads of shared memory, so a wait by any of them covers
// all four, and blocks until all four have committed the group.
#include "Machine.h"

enum { ChunkBytes = 16, DepthBytes = 32, WarpRows = 16 };

typedef enum { HoldsAccumulator, HoldsCopy, HoldsFragment } Holds;

// A register's part in a wgmma group. It lapses when the group finishes.
typedef struct Flight {
  uint32_t group;
  int32_t pc;
  Holds holds;
} Flight;

typedef struct {
  uint32_t start, leading, stride, phase;
  uint32_t swizzle;  // In bytes; 0 for none.
  bool isTransposed; // Contiguous along m or n, rather than k.
} Descriptor;

static uint64_t uniformValue(Warp *warp, const Operand *operand,
                             uint64_t mask) {
  const uint64_t *values = lanesOf(warp, operand->reg);
  for (int lane = 1; lane < WarpSize; lane++)
    if ((values[lane] ^ values[0]) & mask)
      simFault(warp, lane,
               "the lanes of a wgmma disagree on a descriptor or on scale-d");
  return values[0] & mask;
}

static Descriptor readDescriptor(Warp *warp, const Operand *operand,
                                 bool isTransposed) {
  static const uint32_t swizzles[] = {0, 128, 64, 32};
  uint64_t bits = uniformValue(warp, operand, UINT64_MAX);
  return (Descriptor){(bits & 0x3fff) << 4,       (bits >> 16 & 0x3fff) << 4,
                      (bits >> 32 & 0x3fff) << 4, bits >> 49 & 7,
                      swizzles[bits >> 62],       isTransposed};
}

// The address of byte `byte` of a row. Rows run along k, unless transposed.
static uint32_t addressIn(const Descriptor *d, uint32_t row, uint32_t byte) {
  uint32_t width = d->swizzle ? d->swizzle : ChunkBytes;
  bool swapped = d->isTransposed && !d->swizzle;
  uint32_t perEightRows = swapped ? d->leading : d->stride;
  uint32_t perPanel = swapped ? d->stride : d->leading;
  uint32_t offset = row / 8 * perEightRows + row % 8 * width +
                    byte / width * perPanel + byte % width;
  return swizzled(d->start + offset, d->swizzle, d->phase);
}

// Reads `count` of an operand's m or n, from `first`. Element (i, k) goes to
// to[(i - first) * iStride + k * kStride].
static void readOperand(const Access *access, const Descriptor *d, PtxType type,
                        int first, int count, double *to, int iStride,
                        int kStride) {
  int bytes = ptxTypeBytes(type), perChunk = ChunkBytes / bytes;
  int depth = DepthBytes / bytes;
  for (int i = 0; i < count; i += d->isTransposed ? perChunk : 1) {
    for (int k = 0; k < depth; k += d->isTransposed ? 1 : perChunk) {
      uint32_t address = d->isTransposed ? addressIn(d, k, (first + i) * bytes)
                                         : addressIn(d, first + i, k * bytes);
      Place chunk = simLocate(access->warp, -1, SpaceShared, address,
                              ChunkBytes, ChunkBytes);
      simRead(access, chunk, ChunkBytes);
      simUnpack(type, chunk.host, perChunk, to + i * iStride + k * kStride,
                d->isTransposed ? iStride : kStride);
    }
  }
}

static Flight *flightOf(const Warp *warp, Reg reg) {
  if (reg < RegFirstDeclared || warp->flights[reg].group <= warp->finishedGroup)
    return NULL;
  return &warp->flights[reg];
}

static _Noreturn void failInFlight(const Warp *warp, const Flight *flight,
                                   const char *verb) {
  textFormat(
      simBeginFault(warp, warp->pc),
      "register in flight: this %s %s of a wgmma that no wait has covered",
      verb,
      flight->holds == HoldsFragment ? "an A fragment" : "an accumulator");
  simDescribe(warp, -1, warp->pc, "seen");
  simDescribe(warp, -1, flight->pc, "wgmma");
  simEndFault(warp);
}

// The accumulator, if any, that an operand's registers hold in flight.
static const Flight *accumulatorIn(const Warp *warp, const Operand *operand) {
  for (int i = 0; operand->kind != OperandLabels && i < operand->count; i++) {
    const Flight *flight = flightOf(warp, operandReg(operand, i));
    if (flight && flight->holds != HoldsFragment)
      return flight;
  }
  return NULL;
}

// ptxas gives a value and its copies one register, so a mov is no access: its
// result is the same value, in flight or not.
void simCheckFlights(Warp *warp, const Instruction *in) {
  bool isCopy = in->opcode->traits & CopiesRegisters;
  Flight result = {0};
  for (int i = in->resultCount; i < in->operandCount; i++) {
    const Flight *flight = accumulatorIn(warp, &in->operands[i]);
    if (flight && !isCopy)
      failInFlight(warp, flight, "reads");
    if (flight)
      result = (Flight){flight->group, flight->pc, HoldsCopy};
  }
  if (in->opcode->traits & IsWgmma)
    return;
  for (int i = 0; in->resultCount && i < in->operands[0].count; i++) {
    Reg reg = operandReg(in->operands, i);
    const Flight *flight = flightOf(warp, reg);
    if (flight && flight->holds != HoldsCopy && !isCopy)
      failInFlight(warp, flight, "writes");
    warp->flights[reg] = result;
  }
}

static void markInFlight(Warp *warp, const Operand *operand, Holds holds) {
  for (int i = 0; i < operand->count; i++)
    if (operandReg(operand, i) >= RegFirstDeclared)
      warp->flights[operandReg(operand, i)] =
          (Flight){warp->issuedGroup, warp->pc, holds};
}

static Warp *warpgroupOf(Warp *warp) {
  int first = warp->index / WarpgroupWarps * WarpgroupWarps;
  if ((first + WarpgroupWarps) * WarpSize >
      warp->cluster->machine->threadsPerBlock)
    simFault(warp, -1, "wgmma needs a whole warpgroup of 128 threads");
  return &warp->block->warps[first];
}

static int32_t immediate(const Warp *warp, const Instruction *in, int index,
                         int32_t absent) {
  return index < in->operandCount ? (int32_t)sourceLanes(warp, in, index)[0]
                                  : absent;
}

// D, A, B, scale-d[, scale-a, scale-b[, trans-a], trans-b]
static void runWgmma(Warp *warp, const Instruction *in) {
  if (!warp->flights)
    simFault(warp, -1, "wgmma with no wgmma.fence before it");
  warp->issuedGroup = warp->committedGroup + 1;
  Clock *clock = simWarpClock(warp);
  Access access = {warp, 0, AccessAsyncProxy | AccessByWgmma, warp->issuedGroup,
                   clock};
  double a[WarpRows][MaxDepth] = {0}, b[MaxDepth * MaxColumns];
  bool fromRegisters = in->operands[1].kind == OperandVector;
  if (fromRegisters) {
    simReadFragments(warp, &in->operands[1], in->types[1], a);
    markInFlight(warp, &in->operands[1], HoldsFragment);
  } else {
    Descriptor d =
        readDescriptor(warp, &in->operands[1], immediate(warp, in, 6, 0));
    readOperand(&access, &d, in->types[1],
                warp->index % WarpgroupWarps * WarpRows, WarpRows, &a[0][0],
                MaxDepth, 1);
  }
  Descriptor d = readDescriptor(warp, &in->operands[2],
                                immediate(warp, in, fromRegisters ? 6 : 7, 0));
  readOperand(&access, &d, in->types[2], 0, in->n, b, 1, in->n);
  simDropClock(warp->cluster, clock);

  if ((immediate(warp, in, 4, 1) < 0) != (immediate(warp, in, 5, 1) < 0))
    for (int row = 0; row < WarpRows; row++)
      for (int k = 0; k < MaxDepth; k++)
        a[row][k] = -a[row][k];
  bool adds = uniformValue(warp, &in->operands[3], 1);
  simMultiply(warp, in, a, b, adds ? in->operands : NULL, in->types[0]);
  markInFlight(warp, in->operands, HoldsAccumulator);
}

static void runFence(Warp *warp, const Instruction *in) {
  (void)in;
  warpgroupOf(warp);
  if (!warp->flights)
    warp->flights = ARENA_ARRAY(&warp->cluster->arena, Flight,
                                warp->cluster->machine->kernel->registerCount);
}

static void runCommit(Warp *warp, const Instruction *in) {
  (void)in;
  Warp *warpgroup = warpgroupOf(warp);
  warp->committedGroup++;
  for (int i = 0; i < WarpgroupWarps; i++)
    simWake(&warpgroup[i], WaitWgmma, NULL);
  noteProgress(warp->cluster);
}

static void runWait(Warp *warp, const Instruction *in) {
  const Warp *warpgroup = warpgroupOf(warp);
  uint32_t mayRemain = sourceLanes(warp, in, 0)[0];
  if (warp->committedGroup - warp->finishedGroup <= mayRemain)
    return;
  uint32_t group = warp->committedGroup - mayRemain;
  for (int i = 0; i < WarpgroupWarps; i++) {
    if (warpgroup[i].committedGroup < group) {
      simPark(warp, warp->active, WaitWgmma, NULL);
      return;
    }
  }
  warp->finishedGroup = group;
  simAcquireAgent(warp, wgmmaAgentOf(warp), group);
}

static const char *verifyWgmma(const Instruction *in) {
  const PtxTypeInfo *a = &ptxTypes[in->types[1]];
  if (!simTypesMultiply(in->types[0], in->types[1], in->types[2]))
    return "has types that do not go together";
  if (in->m != 64 || in->n % (a->isReal || in->n <= 32 ? 8 : 16) ||
      in->k * a->bits != DepthBytes * 8)
    return "has no such shape";
  bool fromRegisters = in->operands[1].kind == OperandVector;
  if (in->operands[0].count * 64 != in->n * ptxTypes[in->types[0]].bits ||
      (fromRegisters && in->operands[1].count != 4))
    return "has a fragment of the wrong length";
  int operands = !a->isReal ? 4 : a->bits != 16 ? 6 : fromRegisters ? 7 : 8;
  return in->operandCount == operands ? NULL
                                      : "has the wrong number of operands";
}

enum { Traits = NeedsWholeWarp | NeedsSm90 };

const Opcode ptxWgmmaOpcodes[] = {
    {"wgmma.mma_async.sync.aligned", runWgmma, "DSss?ssss", 3, TensorCoreTypes,
     "<shape> satfinite", Traits | IsWgmma, verifyWgmma},
    {"wgmma.fence.sync.aligned", runFence, "", .traits = Traits},
    {"wgmma.commit_group.sync.aligned", runCommit, "", .traits = Traits},
    {"wgmma.wait_group.sync.aligned", runWait, "s", .traits = Traits},
    {0},
};
