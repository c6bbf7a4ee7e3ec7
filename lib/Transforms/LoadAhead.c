// LoadAhead.c: start a kernel's first loads before it waits for earlier ones.
//
//   %x = tile.load x[0]             %w = tile.load w[n, 0] {early}
//   %w = tile.load w[n, 0]    ->    %x = tile.load x[0]
//
// Loads of the parameters that --tile-chain expects to be steady move to the
// kernel's start, as far as registers allow, and so does the scalar work that
// needs no other load. By now --tile-prefetch has put a loop's first loads
// before the loop. Where the launch finds that such a parameter is not steady,
// the prologue waits.

#include "LoadAhead.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Chain.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Transforms/Passes.h"

enum { MostWords = 48 }; // That a thread holds while it waits.

typedef struct {
  Arena *arena;
  MlirOperation kernel;
  MlirOperation last; // Of the ops that are before the wait.
  Map isEarly;
  int64_t room;
} Mover;

static bool isReady(const Mover *m, MlirValue value) {
  MlirOperation op = definingOp(value);
  return !op.ptr || mapGet(&m->isEarly, op.ptr);
}

static void moveUp(Mover *m, MlirOperation op) {
  mlirOperationMoveAfter(op, m->last);
  mapSet(&m->isEarly, op.ptr, op.ptr);
  m->last = op;
}

static bool isCheap(MlirOperation op) {
  OpKind kind = opKind(op);
  return isEffectFree(op) && !mlirOperationGetNumRegions(op) &&
         mlirOperationGetNumResults(op) == 1 && kind != OpAsm &&
         kind != OpPingPongId &&
         (!isTile(typeOf(resultOf(op))) || isShapeOp(kind) || kind == OpSplat ||
          kind == OpArange ||
          (isElementwise(op) && isInteger(typeOf(resultOf(op)))));
}

// Whether the value could be computed before the wait, from what is there.
static bool canBeReady(const Mover *m, MlirValue value, Map *seen) {
  MlirOperation op = definingOp(value);
  if (isReady(m, value) || mapGet(seen, op.ptr))
    return true;
  mapSet(seen, op.ptr, op.ptr);
  bool can = isCheap(op);
  for (intptr_t i = 0; can && i < mlirOperationGetNumOperands(op); i++)
    can = canBeReady(m, operandOf(op, i), seen);
  return can;
}

static void moveWithOperands(Mover *m, MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!isReady(m, operandOf(op, i)))
      moveWithOperands(m, definingOp(operandOf(op, i)));
  moveUp(m, op);
}

static bool tryToMove(Mover *m, MlirOperation op) {
  Map seen = {m->arena};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!canBeReady(m, operandOf(op, i), &seen))
      return false;
  moveWithOperands(m, op);
  return true;
}

static bool variesByBlock(Map *seen, MlirOperation op) {
  if (!op.ptr || mapGet(seen, op.ptr))
    return false;
  mapSet(seen, op.ptr, op.ptr);
  bool varies = opKind(op) == OpBlockId;
  for (intptr_t i = 0; !varies && i < mlirOperationGetNumOperands(op); i++)
    varies = variesByBlock(seen, definingOp(operandOf(op, i)));
  return varies;
}

// Whether no work on tiles comes before it, so that starting it early takes no
// more registers, and so costs no occupancy.
static bool isAmongFirstLoads(MlirOperation load) {
  for (MlirOperation op = firstOp(mlirOperationGetBlock(load));
       !sameOp(op, load); op = nextOp(op)) {
    OpKind kind = opKind(op);
    if (kind != OpLoad && kind != OpPrefetch && kind != OpPrologue &&
        kind != OpCast && !isCheap(op))
      return false;
  }
  return true;
}

// Whether the program may change the memory, or see it change, before the load.
// What it writes later is no obstacle, even to a view that is the same.
static bool followsWrite(Arena *arena, MlirOperation load) {
  Ops ops = nestedOps(arena, kernelOf(load));
  for (const MlirOperation *op = ops.at; !sameOp(*op, load); op++)
    if (bringsInWrites(*op) ||
        (isWrite(opKind(*op)) &&
         mayAlias(operandOf(*op, 0), operandOf(load, 0))))
      return true;
  return false;
}

// What all blocks read is left to L1, which an early load cannot use.
bool suitsEarlyLoad(Arena *arena, MlirOperation op) {
  if (opKind(op) != OpLoad || hasAttr(op, AttrStaged) ||
      hasAttr(op, AttrDeferred) ||
      !isInput(operandOf(op, 0), InputCold | InputSteady) ||
      followsWrite(arena, op))
    return false;
  MlirOperation loop = enclosingOp(op, OpFor);
  if (!isTile(typeOf(resultOf(op))))
    return !loop.ptr;
  return variesByBlock(&(Map){arena}, op) &&
         (loop.ptr ? !hasAttr(loop, AttrPrograms)
                   : opKind(onlyUser(resultOf(op))) == OpFor ||
                         isAmongFirstLoads(op));
}

// The roles of a specialised kernel have other warps, and so share no tiles.
static void moveFrom(Mover *m, MlirOperation first, bool takesTiles) {
  bool isPastLoop = false;
  for (MlirOperation op = first, next; op.ptr; op = next) {
    next = nextOp(op);
    for (int role = 0; opKind(op) == OpSpecialize && role < 2; role++)
      moveFrom(m, firstOp(blockOf(op, role)), false);
    isPastLoop |= mlirOperationGetNumRegions(op) > 0;
    // What precedes the first loop is on the way to its first loads.
    if (!isPastLoop && isCheap(op) && !isTile(typeOf(resultOf(op))))
      tryToMove(m, op);
    if (!suitsEarlyLoad(m->arena, op))
      continue;
    MlirType type = typeOf(resultOf(op));
    int64_t words = isTile(type) ? wordsHeld(type) : 1;
    if ((isTile(type) && !takesTiles) || words > m->room || !tryToMove(m, op))
      continue;
    m->room -= words;
    setUnitAttr(op, "early");
    // Only the wait is sure to clear L1 of what was there before the graph.
    setStringAttr(op, "cache", "cg");
    remark(op, "it starts before the wait for earlier kernels");
  }
}

bool loadAhead(Pass *pass, MlirOperation kernel) {
  Ops prologues = nestedOpsOfKind(pass->arena, kernel, OpPrologue);
  // Such a kernel's roles wait apart, and each as late as it can.
  if (!prologues.count || hasAttr(kernel, AttrAdmitsNext))
    return true;
  Mover m = {pass->arena, kernel, prologues.at[0], {pass->arena}, MostWords};
  for (MlirOperation op = firstOp(blockOf(kernel, 0)); !sameOp(op, m.last);
       op = nextOp(op))
    mapSet(&m.isEarly, op.ptr, op.ptr);
  moveFrom(&m, nextOp(m.last), true);
  return true;
}
