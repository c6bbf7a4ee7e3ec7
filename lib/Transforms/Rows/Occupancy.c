// Occupancy.c: say how many blocks of a size class must fit a multiprocessor.
//
// A block moves no data while it waits for others, or for its staged rows, so
// several must be resident. Left alone, ptxas spends their registers on running
// ahead within one. This pass counts what a thread must hold through its waits,
// and asks for as many blocks as then fit, in tile.occupancy. ptxas may use all
// the registers that this leaves. If it spills badly, a second build sets no
// limit.

#include "Tiles.h"

#include "tilec/Analysis/CodeSize.h"
#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Analysis/Spans.h"
#include "tilec/Dialect/Access.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Hardware/Residency.h"
#include "tilec/Support/Bits.h"

// Beside its tiles, a thread needs registers for scalars, and for the addresses
// and the vectors in flight of each array. ptxas's report corrects this.
enum { ForScalars = 16, ForEachArray = 8, LeastRegisters = 40 };
// A tile of no more counts among those.
enum { FewRegisters = 2 };
enum { RegisterStep = 8, MostRegisters = 248 };

static bool isLarge(MlirType type) {
  return isTile(type) && wordsHeld(type) > FewRegisters &&
         elementCount(shapeOf(type)) > (int64_t)1 << layoutOf(type).threadBits;
}

static bool waitsAtBarrier(MlirOperation op) {
  return opKind(op) == OpReduce && scratchOf(op).hasBarrier;
}

// For other blocks, or for memory.
static bool waitsLong(MlirOperation op) {
  if (opKind(op) == OpAtomic) {
    Access access = accessOf(op);
    return isUpdate(&access, "load") && enclosingOp(op, OpWhile).ptr;
  }
  return opKind(op) == OpClusterReduce || hasAttr(op, AttrStaged);
}

// ptxas keeps the source of these, and makes them where they are used.
static bool isRemade(MlirOperation op) {
  OpKind kind = opKind(op);
  return isShapeOp(kind) ||
         (kind == OpCast && elementBits(typeOf(resultOf(op))) >
                                elementBits(typeOf(operandOf(op, 0))));
}

// Of a tile, or of one that is remade from it.
static intptr_t lastUse(const Map *spans, MlirValue tile) {
  intptr_t last = 0;
  FOR_EACH_USE (use, tile) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    last = maxInt(last, isRemade(user) ? lastUse(spans, resultOf(user))
                                       : endOfUse(spans, tile, user));
  }
  return last;
}

// Indices and masks follow from a few scalars, and a deferred load waits in
// shared memory.
static bool takesRegisters(Map *fromData, MlirOperation op) {
  bool isData = isAccess(opKind(op)) || mlirOperationGetNumRegions(op);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    isData |= isTile(typeOf(operandOf(op, i))) &&
              mapGet(fromData, definingOp(operandOf(op, i)).ptr);
  if (isData)
    mapSet(fromData, op.ptr, fromData);
  return isData && !isRemade(op) && !hasAttr(op, AttrDeferred);
}

// The most registers that tiles fill at a wait, or -1 if there is none.
static int64_t heldRegisters(Arena *arena, MlirOperation kernel,
                             bool (*waits)(MlirOperation op)) {
  Map spans = findSpans(arena, kernel), fromData = {arena};
  Ops ops = nestedOps(arena, kernel);
  int64_t *changes = ARENA_ARRAY(arena, int64_t, ops.count + 2);
  FOR_EACH (op, ops) {
    Values results =
        takesRegisters(&fromData, *op) ? resultsOf(arena, *op) : NO_VALUES;
    intptr_t start = spanOf(&spans, *op).end;
    FOR_EACH (result, results) {
      int64_t words = isTile(typeOf(*result)) ? wordsHeld(typeOf(*result)) : 0;
      // Staged elements each take a register, however narrow.
      if (hasAttr(*op, AttrStaged)) {
        Layout layout = valueLayout(*result);
        words = maxInt(words, registerCount(&layout)) *
                getIntAttr(*op, AttrStaged, 0) / layout.shape.dim[1];
      }
      if (!isLarge(typeOf(*result)))
        continue;
      changes[start] += words;
      changes[maxInt(start, lastUse(&spans, *result))] -= words;
    }
  }
  int64_t held = 0, most = -1, soFar = -1;
  FOR_EACH (op, ops) {
    held += changes[spanOf(&spans, *op).start];
    if (waits(*op))
      soFar = maxInt(soFar, held);
    // A reduction between two waits needs its whole operand at once, but little
    // else, as no access is in flight.
    if (opKind(*op) == OpReduce && soFar >= 0)
      soFar = maxInt(soFar, wordsHeld(typeOf(operandOf(*op, 0))) - ForScalars);
    // Only the last block polls for a total that is just stored.
    if (opKind(*op) == OpClusterReduce || hasAttr(*op, AttrStaged) ||
        (opKind(*op) == OpStore && isLarge(accessOf(*op).type)))
      most = soFar;
  }
  return most;
}

// The parameters whose tiles go straight between memory and registers.
static int countArrays(Arena *arena, MlirOperation kernel) {
  Map arrays = {arena};
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    MlirValue array = rootMemory(access.memory);
    if (isLarge(access.type) && !access.update && !hasAttr(*op, AttrDeferred))
      mapValue(&arrays, array, array);
  }
  return maxInt(arrays.count, 2);
}

// An op of several steps, such as a division, has more in flight than its
// result. The registers for scalars have room for a vector's worth of that.
static int64_t workingRegisters(MlirOperation op) {
  int64_t words = wordsHeld(typeOf(resultOf(op)));
  return instructionsPerElement(op) > 1
             ? words + maxInt(words - RegisterStep, 0)
             : words;
}

// A loop over a share holds its widest tile, or the two aligned pieces of each
// shifted vector.
static int64_t loopRegisters(Arena *arena, MlirOperation kernel) {
  int64_t widest = 0, shifted = 0;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    if (!enclosingOp(*op, OpFor).ptr)
      continue;
    if (opKind(*op) == OpLoad && isShiftedView(operandOf(*op, 0)))
      shifted += 2 * wordsHeld(typeOf(resultOf(*op)));
    if (isElementwise(*op) && isTile(typeOf(resultOf(*op))) &&
        isFloat(typeOf(resultOf(*op))))
      widest = maxInt(widest, workingRegisters(*op));
  }
  return maxInt(widest, shifted);
}

// The count leaves out what narrow accesses and loops of any length need.
static bool canCount(Arena *arena, MlirOperation kernel) {
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (kind == OpMma || (kind == OpFor && !hasAttr(kernel, AttrShare)))
      return false;
    if ((kind == OpLoad || kind == OpStore) && !hasAttr(*op, AttrStaged) &&
        isLarge(accessOf(*op).type) && shapeOf(accessOf(*op).type).rank > 1 &&
        vectorInUse(*op).length == 1)
      return false;
  }
  return true;
}

static bool movesOnlyVectors(Arena *arena, MlirOperation kernel) {
  Ops accesses = nestedAccesses(arena, kernel);
  FOR_EACH (op, accesses)
    if (isTile(accessOf(*op).type) && vectorInUse(*op).length == 1)
      return false;
  return true;
}

// What a thread should need, or 0 if its block has no reason to care.
static int neededRegisters(Arena *arena, MlirOperation kernel) {
  enum { LargeBlockWarps = 8 };
  int64_t held = heldRegisters(arena, kernel, waitsLong);
  if (held > 0 || (!held && hasAttr(kernel, AttrShare)))
    return maxInt(held + loopRegisters(arena, kernel) + ForScalars +
                      ForEachArray * countArrays(arena, kernel),
                  LeastRegisters);
  // Large blocks wait at their own barriers too, and one register too many
  // costs a multiprocessor much of its work. That is a risk only at the edge.
  if (warpsOf(kernel) < LargeBlockWarps || hasAttr(kernel, AttrShare) ||
      !movesOnlyVectors(arena, kernel))
    return 0;
  held = heldRegisters(arena, kernel, waitsAtBarrier);
  return held + ForScalars + ForEachArray == LeastRegisters ? LeastRegisters
                                                            : 0;
}

bool limitRegisters(Pass *pass, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrWindow) || hasAttr(kernel, AttrFallback) ||
      switchValue(kernel, "registers", 0) || !canCount(pass->arena, kernel))
    return true;
  int registers = roundUp(neededRegisters(pass->arena, kernel), RegisterStep);
  registers += registers ? pass->target->moreRegisters : 0;
  int threads = warpsOf(kernel) * WarpSize;
  int64_t shared = getIntAttr(kernel, AttrShared, 0);
  int blocks = residencyOf(pass->target, threads, registers, shared).blocks;
  // ptxas takes all that it is allowed, which for so few is more than it would.
  if (!registers || blocks < 3 || registers > MostRegisters)
    return true;
  if (arrayHolds(getAttr(parentOf(kernel), AttrSpilled),
                 getAttr(kernel, "sym_name"))) {
    remark(kernel, "no limit on registers, since ptxas spills with one");
    return true;
  }
  while (registers < MostRegisters &&
         residencyOf(pass->target, threads, registers + RegisterStep, shared)
                 .blocks == blocks)
    registers += RegisterStep;
  setIntAttr(kernel, AttrOccupancy, blocks);
  applySwitch(pass->arena, kernel,
              arenaFormat(pass->arena, "registers=%d", registers));
  remark(kernel, "registers for %d blocks, which hide each other's waits",
         blocks);
  return true;
}
