// Cache.c: keep in shared memory the windows that several loops read.
//
//   Before                          After
//                                   for k in range(0, n, 2048):
//                                     tile.copy x[k:] to %cache[k / 2048]
//   for k in range(0, n, 2048):     for k in range(0, n, 2048):
//     ... tile.load x[k:]             ... tile.read_shared %cache[k / 2048]
//   for k in range(0, n, 2048):     for k in range(0, n, 2048):
//     ... tile.load x[k:]             ... tile.read_shared %cache[k / 2048]
//
// This is for the size classes that bound a block's share of a row. All of the
// share is in flight at once, and takes no registers. It waits in the type that
// memory has, so a multiprocessor holds several times what its registers would.

#include "Slice.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"

// A load in one loop, and those of later loops that read the same.
typedef struct {
  Ops loads;
  Slice address; // The first's.
  MlirValue buffer;
} Group;

typedef VEC(Group) Groups;

static bool haveSameAttributes(MlirOperation a, MlirOperation b) {
  intptr_t count = mlirOperationGetNumAttributes(a);
  for (intptr_t i = 0; i < count; i++) {
    MlirNamedAttribute own = mlirOperationGetAttribute(a, i);
    if (mlirOperationGetAttributeByName(b, mlirIdentifierStr(own.name)).ptr !=
        own.attribute.ptr)
      return false;
  }
  return count == mlirOperationGetNumAttributes(b);
}

// Whether two ops compute the same, given values that do. `same` remembers.
static bool areAlike(Map *same, MlirOperation a, MlirOperation b) {
  if (!a.ptr || !b.ptr || opKind(a) != opKind(b) || opKind(a) == OpOther ||
      mlirOperationGetNumRegions(a) || mlirOperationGetNumResults(a) != 1 ||
      mlirOperationGetNumOperands(a) != mlirOperationGetNumOperands(b) ||
      !mlirTypeEqual(typeOf(resultOf(a)), typeOf(resultOf(b))) ||
      !haveSameAttributes(a, b))
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(a); i++) {
    MlirValue x = operandOf(a, i), y = operandOf(b, i);
    if (sameValue(mappedValue(same, x), y))
      continue;
    if (isAccess(definingKind(x)) ||
        !areAlike(same, definingOp(x), definingOp(y)))
      return false;
    mapValue(same, x, y);
  }
  return true;
}

static MlirValue counterOf(MlirOperation loop) {
  return mlirBlockGetArgument(blockOf(loop, 0), 0);
}

// A store that follows the later load in its loop is no obstacle: it overwrites
// only that window, or --tile-window would have kept the tile.
static bool mayChangeBetween(Arena *arena, MlirOperation first,
                             MlirOperation later) {
  bool isBetween = false;
  Ops ops = nestedOps(arena, kernelOf(first));
  for (MlirOperation *op = ops.at; !sameOp(*op, later); op++) {
    if (isBetween && (acquires(*op) || touchesMemory(*op) ||
                      (isWrite(opKind(*op)) &&
                       mayAlias(operandOf(*op, 0), operandOf(first, 0)))))
      return true;
    isBetween |= sameOp(*op, first);
  }
  return false;
}

static bool repeats(Arena *arena, MlirOperation first, MlirOperation later) {
  MlirOperation a = parentOf(first), b = parentOf(later);
  for (int i = 0; i < 3; i++)
    if (!sameValue(operandOf(a, i), operandOf(b, i)))
      return false;
  Map same = {arena};
  mapValue(&same, counterOf(a), counterOf(b));
  return isWithin(b, parentOf(a)) && areAlike(&same, first, later) &&
         !mayChangeBetween(arena, first, later);
}

// Its step, if it starts at 0; or else 0.
static int64_t stepOf(MlirOperation loop) {
  int64_t step;
  return opKind(loop) == OpFor && isZero(operandOf(loop, 0)) &&
                 constantInt(operandOf(loop, 2), &step)
             ? step
             : 0;
}

static bool canCopy(Slice *address, MlirOperation load) {
  Access access = accessOf(load);
  if (!isTile(access.type) || shapeOf(access.type).rank > 2 ||
      (access.other.ptr && !isZero(access.other)) ||
      isShiftedView(access.memory) ||
      vectorInUse(load).length * elementBytes(access.type) != WidestAccess ||
      !addAddressToSlice(address, load))
    return false;
  Ops ops = opsOfSlice(address, blockOf(address->scope, 0));
  FOR_EACH (op, ops)
    if (isAccess(opKind(*op)))
      return false;
  return true;
}

static Groups findGroups(Arena *arena, MlirOperation kernel, int64_t step) {
  Groups groups = {0};
  Ops loads = nestedOpsOfKind(arena, kernel, OpLoad);
  FOR_EACH (load, loads) {
    if (stepOf(parentOf(*load)) != step)
      continue;
    Group *found = NULL;
    FOR_EACH (group, groups)
      if (!found && repeats(arena, group->loads.at[0], *load))
        found = group;
    Group own = {.address = {arena, parentOf(*load), true, {arena}}};
    if (!found && canCopy(&own.address, *load)) {
      VEC_PUSH(arena, groups, own);
      found = &groups.at[groups.count - 1];
    }
    if (found)
      VEC_PUSH(arena, found->loads, *load);
  }
  return groups;
}

// Buffers are matrices, so a row becomes one.
static MlirType asMatrix(MlirType tile) {
  Layout layout = layoutOf(tile);
  if (layout.shape.rank == 2)
    return tile;
  layout = reshapeLayout(&layout, insertDim(layout.shape, 0, 1));
  return withLayout(tileType(layout.shape, elementType(tile)), &layout);
}

static MlirValue retyped(Builder *b, MlirValue tile, MlirType type) {
  return mlirTypeEqual(typeOf(tile), type)
             ? tile
             : buildValue(b, OpReshape, type, VALUES(tile));
}

static MlirValue operandOfCopy(Builder *b, const Map *map, MlirValue value) {
  value = value.ptr ? mappedValue(map, value) : value;
  return value.ptr && isTile(typeOf(value))
             ? retyped(b, value, asMatrix(typeOf(value)))
             : value;
}

static MlirValue buildSlotFor(Builder *b, const Group *group,
                              MlirOperation loop) {
  MlirValue slot = buildBinaryInt(
      b, OpDivUI, buildResize(b, counterOf(loop), 32, false), stepOf(loop));
  return buildValue(b, OpSlot, typeOf(group->buffer),
                    VALUES(group->buffer, slot));
}

static void copyWindow(Builder *b, Group *group, MlirOperation loop,
                       MlirValue ring, int64_t slots) {
  enum { LineBytes = 128 };
  MlirOperation load = group->loads.at[0];
  b->location = mlirOperationGetLocation(load);
  Access access = accessOf(load);
  int added = 2 - shapeOf(access.type).rank;
  Vector vector = vectorOf(load);
  vector.axis += added;
  access.type = asMatrix(access.type);
  Shape shape = shapeOf(access.type);
  int64_t width = shape.dim[vector.axis] * elementBytes(access.type);
  Builder before = builderBefore(loop);
  before.location = b->location;
  group->buffer =
      buildValue(&before, OpAlloc,
                 sharedType(shape.dim, elementType(access.type), vector.axis,
                            added ? WidestAccess : minInt(width, LineBytes)),
                 NO_VALUES);
  setIntAttr(definingOp(group->buffer), "slots", slots);

  Map map = buildSliceAt(b, &group->address, counterOf(loop));
  access.memory = mappedValue(&map, access.memory);
  for (int i = 0; i < access.rank; i++) {
    access.index[i] = operandOfCopy(b, &map, access.index[i]);
    access.step[i] += access.step[i] < 0 ? 0 : added;
  }
  access.mask = operandOfCopy(b, &map, access.mask);
  access.buffer = buildSlotFor(b, group, loop);
  access.ring = ring;
  setVector(buildCopy(b, &access, "async"), vector);
}

// Fills the buffers of the groups that start in `first`.
static void fill(Groups groups, MlirOperation first, int64_t slots) {
  Builder b = builderBefore(first);
  // Earlier reads must end. One barrier here spares one in each iteration.
  if (opKind(parentOf(first)) != OpFunc)
    buildEffect(&b, OpBarrier, NO_VALUES);
  // The ring only waits for the copies, and takes two slots at least.
  MlirType i32 = intType(b.context, 32);
  MlirValue ring = buildValue(&b, OpRing, ringType(b.context), NO_VALUES);
  setStringAttr(definingOp(ring), "engine", "async");
  setIntAttr(definingOp(ring), "slots", 2);
  buildValue(&b, OpRingAcquire, i32, VALUES(ring));
  MlirOperation loop = buildFor(&b, operandOf(first, 0), operandOf(first, 1),
                                operandOf(first, 2), NO_VALUES);
  Builder body = builderAtEnd(blockOf(loop, 0), b.location);
  FOR_EACH (group, groups)
    if (group->loads.count > 1 && sameOp(parentOf(group->loads.at[0]), first))
      copyWindow(&body, group, loop, ring, slots);
  buildEffect(&body, OpYield, NO_VALUES);
  buildEffect(&b, OpRingCommit, VALUES(ring));
  buildValue(&b, OpRingWait, i32, VALUES(ring));
}

static void readCached(const Group *group, MlirOperation load) {
  Builder b = builderBefore(load);
  MlirType type = typeOf(resultOf(load));
  MlirValue tile = buildValue(&b, OpReadShared, asMatrix(type),
                              VALUES(buildSlotFor(&b, group, parentOf(load))));
  replaceOp(load, retyped(&b, tile, type));
}

bool cacheWindows(Pass *pass, MlirOperation kernel) {
  if (!hasAttr(kernel, AttrShare))
    return true;
  int64_t size = getIntAttr(kernel, AttrWindow, 1);
  Groups groups = findGroups(pass->arena, kernel, size);
  FOR_EACH (group, groups)
    if (group->loads.count > 1 && !group->buffer.ptr)
      fill(groups, parentOf(group->loads.at[0]),
           ceilDiv(getIntAttr(kernel, AttrShare, 1), size));
  FOR_EACH (group, groups) {
    if (!group->buffer.ptr)
      continue;
    remark(group->loads.at[0], "read once into shared memory, for %d loops",
           (int)group->loads.count);
    FOR_EACH (load, group->loads)
      readCached(group, *load);
  }
  eraseDeadOps(pass->arena, kernel);
  return true;
}
