// Shared.c: moving registers to and from shared memory.
//
// Composing a tile's layout with the memory's gives each register's offset.
// From that map alone follow the widest vector, and whether ldmatrix or
// stmatrix, which move 8x8 matrices of 16-bit units, have the wanted effect.

#include "Lowering.h"

#include <inttypes.h>
#include <string.h>

enum { VectorBytes = 16, AllBanksBytes = 128 };

Transfer bufferTransfer(Lowering *l, MlirValue buffer, const Layout *layout) {
  MlirType type = typeOf(buffer);
  return (Transfer){*layout, panelLayout(type), registerType(type),
                    loweredScalar(l, buffer), l->thread};
}

Transfer denseTransfer(Lowering *l, MlirOperation op, const Layout *layout,
                       MlirType element) {
  Transfer transfer = {*layout,
                       {indexBits(layout->shape)},
                       element,
                       scratchAddress(l, op),
                       l->thread};
  for (int i = 0; i < transfer.shared.bits; i++)
    transfer.shared.offset[i] = elementBytes(element) << i;
  return transfer;
}

int64_t rollBits(Layout *layout, uint32_t mask) {
  for (uint32_t rest = mask; rest; rest &= rest - 1)
    layout->thread[layout->threadBits++] = lowestBit(rest);
  return (int64_t)1 << countBits(mask);
}

MlirValue rolledThread(Lowering *l, MlirValue counter) {
  return buildBinary(
      &l->b, OpOrI, l->thread,
      buildBinaryInt(&l->b, OpMulI, counter, l->warps * WarpSize));
}

MlirValue buildCompactOffset(Lowering *l, const SharedLayout *shared,
                             MlirValue offset) {
  if (!shared->droppedBytes)
    return offset;
  Builder *b = &l->b;
  MlirValue panel = buildBinaryInt(b, OpDivUI, offset, shared->panelBytes);
  return buildBinary(b, OpSubI, offset,
                     buildBinaryInt(b, OpMulI, panel, shared->droppedBytes));
}

MlirValue sharedAddress(Lowering *l, const Transfer *transfer, uint32_t index,
                        int64_t *offset) {
  Builder *b = &l->b;
  const Layout *layout = &transfer->layout;
  uint32_t entries[MaxThreadBits], touched = 0;
  for (int i = 0; i < layout->threadBits; i++)
    touched |= entries[i] = sharedOffset(&transfer->shared, layout->thread[i]);
  // Where the thread's part has no bits, XOR is addition, and free.
  uint32_t own = sharedOffset(&transfer->shared, index);
  *offset = compactOffset(&transfer->shared, own & ~touched);
  MlirValue ofThread =
      buildLinearMap(b, transfer->thread, entries, layout->threadBits);
  return buildBinary(
      b, OpAddI, transfer->base,
      buildCompactOffset(l, &transfer->shared,
                         buildBinaryInt(b, OpXorI, ofThread, own & touched)));
}

MlirValue isFirstReplica(Lowering *l, const Layout *layout, MlirValue thread) {
  uint32_t mask = replicaMask(layout);
  return mask ? buildCompare(&l->b, CmpEq,
                             buildBinaryInt(&l->b, OpAndI, thread, mask),
                             buildI32(&l->b, 0))
              : NO_VALUE;
}

void fenceForWgmma(Lowering *l) {
  if (l->usesWgmma)
    buildProxyFence(&l->b);
}

// The register bits that one instruction runs through, in its order.
typedef struct {
  enum { MoveVector, MoveMatrices, MoveTransposed } kind;
  uint32_t bits[4], mask;
  int bitCount;
  Transfer addressing; // Whose layout gives each lane's address.
} Move;

static void addBit(Move *move, uint32_t bit) {
  move->bits[move->bitCount++] = bit;
  move->mask |= bit;
}

// The one index bit that reaches this offset bit, if it reaches no other.
static uint32_t soleSource(const SharedLayout *shared, uint32_t offset) {
  uint32_t sources = 0;
  for (int i = 0; i < shared->bits; i++)
    sources |= (uint32_t)((shared->offset[i] & offset) != 0) << i;
  return countBits(sources) == 1 && sharedOffset(shared, sources) == offset
             ? sources
             : 0;
}

static bool lanesRunFrom(const Transfer *transfer, int lane, uint32_t offset) {
  for (; offset < VectorBytes; offset *= 2, lane++)
    if (!transfer->layout.thread[lane] ||
        transfer->layout.thread[lane] != soleSource(&transfer->shared, offset))
      return false;
  return true;
}

// Lanes 8j to 8j + 7 give the addresses of matrix j's rows. The matrices go
// down and then across, as the registers of an MMA's operand do: those must be
// consecutive, and in any other order each would be moved first.
static void addMatrices(Move *move, uint32_t free, const uint32_t rows[3]) {
  Layout *layout = &move->addressing.layout;
  memcpy(layout->thread, rows, 3 * sizeof *rows);
  for (int axis = 0; axis < 2; axis++) {
    uint32_t rest = free & ~move->mask;
    uint32_t along = layout->shape.rank == 2 && move->addressing.fixedMask
                         ? rest & axisMask(layout->shape, axis)
                         : 0;
    if ((layout->thread[3 + axis] = lowestBit(along ? along : rest)))
      addBit(move, layout->thread[3 + axis]);
  }
}

static Move planMove(const Transfer *transfer, bool hasMatrices) {
  const uint32_t *lanes = transfer->layout.thread;
  uint32_t free = registerMask(&transfer->layout) & ~transfer->fixedMask;
  int size = elementBytes(transfer->element), bytes = size;
  Move move = {MoveVector, .addressing = *transfer};
  for (; bytes < VectorBytes && soleSource(&transfer->shared, bytes) & free;
       bytes *= 2)
    addBit(&move, soleSource(&transfer->shared, bytes));

  for (int i = 0; i < LaneBits; i++)
    hasMatrices &= lanes[i] != 0;
  if (hasMatrices && bytes == 4 && lanesRunFrom(transfer, 0, 4)) {
    move.kind = MoveMatrices;
    addMatrices(&move, free, lanes + 2);
  } else if (hasMatrices && size == 2 && lanes[0] >> 1 & free &&
             lanesRunFrom(transfer, 2, 2)) {
    move.kind = MoveTransposed;
    addBit(&move, lanes[0] >> 1);
    addMatrices(&move, free, (uint32_t[]){lanes[0] >> 1, lanes[0], lanes[1]});
  }
  return move;
}

static const char *matrixSuffix(Lowering *l, const Move *move, int words) {
  return arenaFormat(l->arena, "sync.aligned.m8n8.x%d%s.shared.b16", words,
                     move->kind == MoveTransposed ? ".trans" : "");
}

static Values readVector(Lowering *l, const Move *move, uint32_t index) {
  MlirType element = move->addressing.element;
  int bytes = elementBytes(element) << move->bitCount;
  int64_t offset;
  MlirValue address = sharedAddress(l, &move->addressing, index, &offset);
  Values words;
  if (move->kind == MoveVector) {
    words = buildSharedLoad(&l->b, l->arena, address, offset, bytes);
  } else {
    Asm load = {l->arena};
    const char *outputs = asmOutputs(&load, l->i32, bytes / 4);
    words = buildAsm(&l->b, &load, "ldmatrix.%s %s, [%s+%" PRId64 "];",
                     matrixSuffix(l, move, bytes / 4), outputs,
                     asmInput(&load, address), offset);
  }
  return unpackWords(&l->b, l->arena, words, element);
}

static void writeVector(Lowering *l, const Move *move, uint32_t index,
                        Values elements) {
  int64_t offset;
  MlirValue address = sharedAddress(l, &move->addressing, index, &offset);
  Values words = packWords(&l->b, l->arena, elements);
  if (move->kind == MoveVector) {
    buildSharedStore(&l->b, address, offset, words);
    return;
  }
  Asm store = {l->arena};
  asmInput(&store, address);
  buildAsm(&l->b, &store, "stmatrix.%s [$0+%" PRId64 "], %s;",
           matrixSuffix(l, move, words.count), offset,
           asmInputs(&store, words));
}

static int registerInMove(const Layout *layout, const Move *move,
                          uint32_t index, int place) {
  for (int i = 0; i < move->bitCount; i++)
    index |= place >> i & 1 ? move->bits[i] : 0;
  return registerOf(layout, index);
}

static bool startsMove(const Transfer *transfer, const Move *move,
                       uint32_t index) {
  return (index & (transfer->fixedMask | move->mask)) == transfer->fixed;
}

void readShared(Lowering *l, const Transfer *transfer, Values registers) {
  Move move = planMove(transfer, !transfer->mixesLanes);
  for (int reg = 0; reg < registers.count; reg++) {
    uint32_t index = registerElement(&transfer->layout, reg);
    if (!startsMove(transfer, &move, index))
      continue;
    Values elements = readVector(l, &move, index);
    for (int i = 0; i < elements.count; i++)
      registers.at[registerInMove(&transfer->layout, &move, index, i)] =
          elements.at[i];
  }
}

// Adds the banks that an index bit flips to a basis of those reached already.
// False if they are nothing new.
static bool addBanks(const Transfer *transfer, uint32_t bit, uint32_t *basis) {
  for (uint32_t banks =
           sharedOffset(&transfer->shared, bit) & (AllBanksBytes - 1);
       banks; banks ^= basis[floorLog2(banks)])
    if (!basis[floorLog2(banks)]) {
      basis[floorLog2(banks)] = banks;
      return true;
    }
  return false;
}

// In TMA's swizzle, the pairs of f32 in neighbouring rows of an accumulator
// meet in the same banks. So half of the lanes swap two of their vectors, and
// write to other banks. Returns the registers in their new order.
static Values avoidConflicts(Lowering *l, Move *move, Values registers) {
  enum { PairBytes = 8, LanesTogether = 4 };
  Transfer *transfer = &move->addressing;
  Layout *layout = &transfer->layout;
  if (move->kind != MoveVector || move->bitCount != 1 ||
      elementBytes(transfer->element) * 2 != PairBytes)
    return registers;
  uint32_t basis[8] = {0};
  int lane = -1;
  for (int i = 0; i < LanesTogether; i++)
    if (layout->thread[i] && !addBanks(transfer, layout->thread[i], basis))
      lane = i;
  uint32_t spare = registerMask(layout) & ~transfer->fixedMask & ~move->mask;
  while (spare && !addBanks(transfer, lowestBit(spare), basis))
    spare &= spare - 1;
  if (lane < 0 || !spare)
    return registers;

  MlirValue swaps = buildResize(
      &l->b, buildBinaryInt(&l->b, OpShrUI, transfer->thread, lane), 1, false);
  int partner = registerOf(layout, lowestBit(spare));
  Values swapped = allocValues(l->arena, registers.count);
  for (int reg = 0; reg < registers.count; reg++)
    if ((registerElement(layout, reg) & transfer->fixedMask) == transfer->fixed)
      swapped.at[reg] = buildSelect(&l->b, swaps, registers.at[reg ^ partner],
                                    registers.at[reg]);
  layout->thread[lane] ^= lowestBit(spare);
  return swapped;
}

void writeShared(Lowering *l, const Transfer *transfer, Values registers) {
  Move move = planMove(transfer, hasFeature(l->pass->target, FeatureStmatrix));
  registers = avoidConflicts(l, &move, registers);
  Builder outer =
      beginWhen(l, isFirstReplica(l, &transfer->layout, transfer->thread));
  Values elements = allocValues(l->arena, (intptr_t)1 << move.bitCount);
  for (int reg = 0; reg < registers.count; reg++) {
    uint32_t index = registerElement(&transfer->layout, reg);
    if (!startsMove(transfer, &move, index))
      continue;
    for (int i = 0; i < elements.count; i++)
      elements.at[i] =
          registers.at[registerInMove(&transfer->layout, &move, index, i)];
    writeVector(l, &move, index, elements);
  }
  endWhen(l, outer);
}
