// InsertBarriers.c: make a program's accesses take effect in source order.
//
// Threads run freely between barriers. The pass follows the control flow with
// the set of accesses made since the last barrier, in shared and in global
// memory, and adds a barrier before an op that may touch what one of those did,
// either of them writing. It needs none where each element stays with one
// thread, nor where a ring orders the accesses.

#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Analysis/Slopes.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  MlirOperation op;
  bool writes;
  MlirValue global;    // The view or pointer; null for shared memory.
  MlirOperation owner; // What the shared bytes were allocated to.
  int64_t start, end;
  bool fillsRing;
  // Its operands no longer say which elements it touched: it is from an earlier
  // iteration, or stands for several.
  bool isAnywhere;
  bool releases, acquires;
  // Atomics with one such update, whose results are unused, may run in any
  // order.
  const char *commutes;
} Touch;

typedef VEC(Touch) Touches;

typedef struct {
  Arena *arena;
  Map backEdges; // From a loop to the Touches that reach its next iteration.
  bool changed;
} Inserter;

static void touchShared(Arena *arena, Touches *touches, MlirOperation op,
                        MlirOperation owner, bool writes) {
  Scratch scratch = scratchOf(owner);
  int64_t start = getIntAttr(owner, AttrOffset, 0);
  if (scratch.bytes && !scratch.isExclusive)
    VEC_PUSH(arena, *touches,
             (Touch){op, writes, NO_VALUE, owner, start, start + scratch.bytes,
                     opKind(op) == OpCopy && accessOf(op).ring.ptr});
}

static Touch globalTouch(MlirOperation op) {
  Access access = accessOf(op);
  Touch touch = {op, access.value.ptr && !isUpdate(&access, "load"),
                 access.memory, .releases = releases(op),
                 .acquires = acquires(op)};
  if (access.update && !hasUses(resultOf(op)) && !access.expected.ptr &&
      !isUpdate(&access, "exchange"))
    touch.commutes = access.update;
  return touch;
}

static Touches touchesOf(Arena *arena, MlirOperation op) {
  Touches touches = {0};
  OpKind kind = opKind(op);
  if (isAccess(kind))
    VEC_PUSH(arena, touches, globalTouch(op));
  if (kind != OpAlloc)
    touchShared(arena, &touches, op, op, true);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue buffer = operandOf(op, i);
    if (!isShared(typeOf(buffer)) || kind == OpSlot)
      continue;
    while (definingKind(buffer) == OpSlot)
      buffer = operandOf(definingOp(buffer), 0);
    if (definingKind(buffer) == OpAlloc)
      touchShared(arena, &touches, op, definingOp(buffer),
                  kind == OpCopy || kind == OpWriteShared);
  }
  return touches;
}

// Whether both go through one tile of pointers, which names no element twice.
static bool updatesInPlace(const Access *a, const Access *b) {
  MlirType index = typeOf(a->index[0]);
  if (!isPointer(typeOf(a->memory)) || !sameValue(a->memory, b->memory) ||
      !sameValue(a->index[0], b->index[0]) || !isTile(index) ||
      a->step[0] >= 0 || b->step[0] >= 0 || a->buffer.ptr || b->buffer.ptr ||
      a->update || b->update)
    return false;
  Layout layout = layoutOf(index);
  return !replicaMask(&layout) && hasNoRepeats(a->index[0]);
}

// Whether each element that both accesses touch is one thread's in both.
static bool staysWithThread(MlirOperation first, MlirOperation second) {
  Access a = accessOf(first), b = accessOf(second);
  if (updatesInPlace(&a, &b))
    return true;
  if (!isViewParameter(rootMemory(a.memory)) || !isTile(a.type) ||
      !isTile(b.type) || a.rank != b.rank || a.buffer.ptr || b.buffer.ptr ||
      hasAttr(second, AttrTma) || hasAttr(first, AttrStaged) ||
      hasAttr(second, AttrStaged) ||
      !(sameValue(a.memory, b.memory) ||
        (isViewParameter(a.memory) && isViewParameter(b.memory))))
    return false;
  Layout x = layoutOf(a.type), y = layoutOf(b.type);
  uint32_t stepped = 0;
  for (int axis = 0; axis < a.rank; axis++) {
    if (!sameValue(a.index[axis], b.index[axis]) ||
        isTile(typeOf(a.index[axis])) || a.step[axis] != b.step[axis])
      return false;
    if (a.step[axis] >= 0)
      stepped |= axisMask(x.shape, a.step[axis]);
  }
  return sameLayout(&x, &y) && !replicaMask(&x) &&
         stepped + 1 == elementCount(x.shape);
}

static bool conflicts(const Touch *earlier, const Touch *later) {
  if (earlier->global.ptr && later->global.ptr &&
      (earlier->acquires || later->releases))
    return true;
  if (earlier->commutes && earlier->commutes == later->commutes)
    return false;
  if (!(earlier->writes || later->writes) ||
      !earlier->global.ptr != !later->global.ptr)
    return false;
  if (earlier->global.ptr)
    return mayAlias(earlier->global, later->global) &&
           (earlier->isAnywhere || !staysWithThread(earlier->op, later->op));
  if (earlier->fillsRing && sameOp(earlier->owner, later->owner))
    return false;
  return earlier->start < later->end && later->start < earlier->end;
}

// Whether `held` conflicts with all that `touch` does, if its place is unknown.
static bool isLike(const Touch *held, const Touch *touch) {
  if (held->writes != touch->writes || !held->global.ptr != !touch->global.ptr)
    return false;
  if (touch->global.ptr)
    return sameValue(rootMemory(held->global), rootMemory(touch->global)) &&
           held->acquires == touch->acquires &&
           held->commutes == touch->commutes;
  return held->start == touch->start && held->end == touch->end &&
         held->fillsRing == touch->fillsRing &&
         (!touch->fillsRing || sameOp(held->owner, touch->owner));
}

// Merges like accesses beyond the first few, so that the set does not grow with
// the kernel.
static bool addTouch(Arena *arena, Touches *set, Touch touch) {
  enum { MaxAlike = 8 };
  int alike = 0;
  FOR_EACH (held, *set) {
    if (!isLike(held, &touch))
      continue;
    if (!touch.global.ptr || held->isAnywhere)
      return false;
    if (sameOp(held->op, touch.op))
      return held->isAnywhere = touch.isAnywhere;
    if (++alike == MaxAlike)
      return held->isAnywhere = true;
  }
  VEC_PUSH(arena, *set, touch);
  return true;
}

static Touches unite(Arena *arena, Touches a, Touches b) {
  Touches both = {0};
  FOR_EACH (touch, a)
    VEC_PUSH(arena, both, *touch);
  FOR_EACH (touch, b)
    addTouch(arena, &both, *touch);
  return both;
}

static bool isBarrier(MlirOperation op) {
  OpKind kind = opKind(op);
  return kind == OpBarrier ||
         (kind == OpRingWait &&
          stringAttrIs(definingOp(operandOf(op, 0)), "engine", "async"));
}

// An async MMA reads its operands until it is waited for, so a barrier between
// the MMA and its wait does not order those reads.
static void addReadsBehind(Arena *arena, MlirValue acc, Touches *pending) {
  for (MlirOperation op = asyncWriterOf(acc); op.ptr;
       op = asyncWriterOf(operandOf(op, 2))) {
    Touches reads = touchesOf(arena, op);
    FOR_EACH (read, reads)
      addTouch(arena, pending, *read);
  }
}

static void visitOp(Inserter *inserter, MlirOperation op, Touches *pending) {
  Touches touches = touchesOf(inserter->arena, op);
  bool isNeeded = false;
  FOR_EACH (later, touches)
    FOR_EACH (earlier, *pending)
      isNeeded = isNeeded || conflicts(earlier, later);
  if (isNeeded) {
    Builder b = builderBefore(op);
    buildEffect(&b, OpBarrier, NO_VALUES);
  }
  if (isNeeded || isBarrier(op) || scratchOf(op).hasBarrier)
    *pending = (Touches){0};
  // An atomic's own barrier comes after its access.
  FOR_EACH (touch, touches)
    if (!touch->global.ptr || !scratchOf(op).hasBarrier)
      addTouch(inserter->arena, pending, *touch);
  for (intptr_t i = 0;
       opKind(op) == OpMmaWait && i < mlirOperationGetNumOperands(op); i++)
    addReadsBehind(inserter->arena, operandOf(op, i), pending);
}

static Touches visitBlock(Inserter *inserter, MlirBlock block, Touches pending);

static Touches visitLoop(Inserter *inserter, MlirOperation loop,
                         Touches entry) {
  Arena *arena = inserter->arena;
  Touches *backEdge = mapGet(&inserter->backEdges, loop.ptr);
  if (!backEdge) {
    backEdge = ARENA_NEW(arena, Touches);
    mapSet(&inserter->backEdges, loop.ptr, backEdge);
  }
  Touches end =
      visitBlock(inserter, blockOf(loop, 0), unite(arena, entry, *backEdge));
  Touches exit = opKind(loop) == OpFor ? unite(arena, entry, end) : end;
  if (opKind(loop) == OpWhile)
    end = visitBlock(inserter, blockOf(loop, 1), end);
  // Different programs need no order in global memory.
  bool isParallel = hasAttr(loop, AttrPrograms) || hasAttr(loop, AttrParallel);
  FOR_EACH (touch, end) {
    Touch carried = *touch;
    carried.isAnywhere |= isWithin(touch->op, loop);
    if (!(touch->global.ptr && isParallel))
      inserter->changed |= addTouch(arena, backEdge, carried);
  }
  return exit;
}

static Touches visitBlock(Inserter *inserter, MlirBlock block,
                          Touches pending) {
  pending = unite(inserter->arena, pending, (Touches){0});
  FOR_EACH_OP (op, block) {
    OpKind kind = opKind(op);
    if (kind == OpFor || kind == OpWhile)
      pending = visitLoop(inserter, op, pending);
    else if (kind == OpIf)
      pending =
          unite(inserter->arena, visitBlock(inserter, blockOf(op, 0), pending),
                visitBlock(inserter, blockOf(op, 1), pending));
    else if (kind == OpSpecialize)
      pending = visitBlock(inserter, blockOf(op, 1), pending);
    else
      visitOp(inserter, op, &pending);
  }
  return pending;
}

bool insertBarriers(Pass *pass, MlirOperation kernel) {
  Inserter inserter = {pass->arena, {pass->arena}, true};
  while (inserter.changed) {
    inserter.changed = false;
    visitBlock(&inserter, blockOf(kernel, 0), (Touches){0});
  }
  return true;
}
