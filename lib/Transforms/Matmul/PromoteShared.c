// PromoteShared.c: put the operands of matmuls in swizzled shared memory.
//
//   Before                        After
//   %a = tile.load %x[%m, %k]     %sa = tile.alloc : !tile.shared<128x64xbf16>
//   %d = tile.dot %a, %b, %c      tile.copy "tma" %x[%m, %k] to %sa
//                                 %d = tile.mma %sa, %sb, %c
//
// A loaded operand never passes through registers. A computed one is written
// from them, unless it is a left operand that is in the fragments already. In a
// loop, what it is computed from is copied and read back, so that it too can be
// pipelined. Copies are still synchronous here. Where operands arrive by TMA,
// results leave by it too.

#include "Budget.h"
#include "Candidates.h"
#include "CompactBuffers.h"
#include "HoistOperands.h"
#include "ScaledSums.h"
#include "SideLoads.h"

#include "tilec/Analysis/Demand.h"
#include "tilec/Analysis/Memory.h"
#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/InlinePtx.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// A tensor map takes 128 of a launch's 4096 bytes of arguments, and multicast
// can make two of one.
enum { MaxTensorMaps = 12 };

typedef struct {
  MlirValue view;
  MlirType shape; // Of the buffer that is filled, or the tile that is stored.
  MlirAttribute steps, live;
} TensorMap;

typedef struct Buffer {
  struct Buffer *next;
  MlirValue value;
} Buffer;

typedef struct {
  Pass *pass;
  MlirOperation kernel;
  Facts facts;
  Map buffers; // From a tile to the buffers that hold it.
  Map visited;
  VEC(TensorMap) tensorMaps;
} Promotion;

static bool claimTensorMap(Promotion *p, MlirOperation access, MlirType shape) {
  TensorMap map = {operandOf(access, 0), shape, getAttr(access, "steps"),
                   getAttr(access, AttrLive)};
  FOR_EACH (known, p->tensorMaps)
    if (sameValue(known->view, map.view) &&
        mlirTypeEqual(known->shape, shape) &&
        known->steps.ptr == map.steps.ptr && known->live.ptr == map.live.ptr)
      return true;
  if (p->tensorMaps.count == MaxTensorMaps)
    return refuse(access, "TMA", "the kernel has its %d tensor maps already",
                  MaxTensorMaps);
  VEC_PUSH(p->pass->arena, p->tensorMaps, map);
  return true;
}

static MlirValue withoutConversion(MlirValue tile) {
  return definingKind(tile) == OpConvertLayout ? operandOf(definingOp(tile), 0)
                                               : tile;
}

// The loaded tile that this is the transpose of, or null.
static MlirValue transposedLoad(MlirValue tile) {
  MlirOperation op = definingOp(withoutConversion(tile));
  int64_t order[MaxRank];
  if (opKind(op) != OpTranspose ||
      getIntsAttr(op, "order", order, MaxRank) != 2 || !order[0])
    return NO_VALUE;
  tile = withoutConversion(operandOf(op, 0));
  return definingKind(tile) == OpLoad ? tile : NO_VALUE;
}

// The axis of a tile that is cheapest to keep contiguous.
static int naturalAxis(MlirValue tile) {
  if (transposedLoad(tile).ptr)
    return 1 - naturalAxis(transposedLoad(tile));
  MlirOperation op = definingOp(tile);
  if (opKind(op) == OpLoad && vectorOf(op).axis >= 0)
    return vectorOf(op).axis;
  Layout layout = valueLayout(tile);
  uint32_t nearest = runLength(&layout, 0) == runLength(&layout, 1)
                         ? layout.thread[0] & axisMask(layout.shape, 0)
                         : runLength(&layout, 0) > runLength(&layout, 1);
  return nearest ? 0 : 1;
}

static MlirType bufferType(MlirValue tile, int along, int64_t longestRow) {
  Shape shape = valueShape(tile);
  int64_t width =
      minInt(shape.dim[along], longestRow) * elementBytes(typeOf(tile));
  return sharedType(shape.dim, elementType(typeOf(tile)), along,
                    maxInt(NarrowestSwizzle, minInt(width, WidestSwizzle)));
}

static MlirType operandBufferType(MlirOperation dot, int operand) {
  MlirValue tile = operandOf(dot, operand);
  Plan plan = planOf(dot);
  int along = naturalAxis(tile), depthAxis = 1 - operand;
  // wgmma transposes only 16-bit types, and each warp's columns must start at a
  // panel of the swizzled buffer.
  if (plan.unit == UnitWgmma && elementBits(typeOf(tile)) != 16)
    along = depthAxis;
  bool isSplit = plan.unit == UnitWgmma && operand == 1 && along != depthAxis;
  return bufferType(tile, along,
                    isSplit ? matmulOf(dot).n / plan.warps[1] : WidestSwizzle);
}

static bool canCopy(MlirValue tile, MlirType buffer) {
  MlirOperation load = definingOp(tile);
  if (opKind(load) != OpLoad)
    return false;
  Access access = accessOf(load);
  int axis = vectorOf(load).axis;
  if (access.other.ptr && !isZero(access.other))
    return refuse(load, "direct copy",
                  "a copy pads with zeros, and this load has another `other`");
  return axis < 0 || axis == sharedAlong(buffer) ||
         refuse(load, "direct copy",
                "the matmul needs it transposed, which wgmma does only for "
                "16-bit types");
}

// TMA fills a panel at a time, and each must start where the swizzle's pattern
// does, which is every 8 rows.
static bool fitsBoxes(MlirType buffer) {
  int64_t rows = shapeOf(buffer).dim[1 - sharedAlong(buffer)];
  int64_t panelBytes = rows * sharedSwizzle(buffer);
  return rows >= 8 || (panelBytes == sharedBytes(buffer) && panelBytes >= 128);
}

static bool fitsTensorMap(Promotion *p, MlirOperation op, const Access *access,
                          int along) {
  const char *obstacle = tensorMapObstacle(&p->facts, access, along);
  return !obstacle || refuse(op, "TMA", "%s", obstacle);
}

static bool servesLoop(MlirOperation load) {
  FOR_EACH_USE (use, resultOf(load))
    if (enclosingOp(mlirOpOperandGetOwner(use), OpFor).ptr)
      return true;
  return false;
}

// With a dozen blocks on a multiprocessor, TMA falls behind their short rows.
static bool isTinyForTma(Promotion *p, MlirType buffer) {
  enum { TinyBytes = 2048 };
  if (!hasAttr(p->kernel, AttrSmallBlocks) || sharedBytes(buffer) > TinyBytes ||
      sharedSwizzle(buffer) == WidestSwizzle)
    return false;
  Ops dots = nestedOpsOfKind(p->pass->arena, p->kernel, OpDot);
  FOR_EACH (dot, dots)
    if (planOf(*dot).unit == UnitWgmma)
      return false;
  return dots.count;
}

static const char *chooseEngine(void *promotion, MlirOperation load,
                                MlirType buffer) {
  Promotion *p = promotion;
  Access access = accessOf(load);
  const char *obstacle =
      tmaReadObstacle(p->pass->arena, access.memory, p->kernel);
  if (fitsTensorMap(p, load, &access, sharedAlong(buffer)) &&
      (servesLoop(load) ||
       refuse(load, "TMA", "no for loop holds or reads it")) &&
      (!isTinyForTma(p, buffer) ||
       refuse(load, "TMA", "cp.async is faster for so small a tile")) &&
      (fitsBoxes(buffer) || refuse(load, "TMA", "the tile has under 8 rows")) &&
      (!obstacle || refuse(load, "TMA", "%s", obstacle)) &&
      claimTensorMap(p, load, buffer))
    return "tma";
  return vectorOf(load).length * elementBytes(buffer) >= NarrowestAsyncCopy
             ? "async"
             : "threads";
}

static void buildCopyOf(Promotion *p, Builder *b, MlirOperation load,
                        MlirValue buffer) {
  Access access = accessOf(load);
  Vector vector = vectorOf(load);
  const char *engine = chooseEngine(p, load, typeOf(buffer));
  access.buffer = buffer;
  // With no tile among its operands, a copy is free to pick its own layout.
  if (isBlockAccess(&access)) {
    Layout layout =
        coalescedLayout(shapeOf(access.type), sharedAlong(typeOf(buffer)),
                        vector.length, warpsOf(load));
    access.type = withLayout(access.type, &layout);
  }
  copyAccessHints(load, buildCopy(b, &access, engine));
}

// Fills the buffer where the tile is made, so a loop does not fill it again.
static MlirValue bufferFor(Promotion *p, MlirValue tile, MlirType type) {
  Buffer *first = mapGet(&p->buffers, tile.ptr);
  for (Buffer *buffer = first; buffer; buffer = buffer->next)
    if (mlirTypeEqual(typeOf(buffer->value), type))
      return buffer->value;

  Builder b = builderAfterValue(tile);
  Buffer *made = ARENA_NEW(p->pass->arena, Buffer);
  *made = (Buffer){first, buildValue(&b, OpAlloc, type, NO_VALUES)};
  mapSet(&p->buffers, tile.ptr, made);
  if (canCopy(tile, type))
    buildCopyOf(p, &b, definingOp(tile), made->value);
  else
    buildEffect(&b, OpWriteShared, VALUES(tile, made->value));
  return made->value;
}

static bool isWorthRouting(MlirOperation load) {
  MlirValue tile = resultOf(load);
  Shape shape = valueShape(tile);
  return shape.rank == 2 &&
         elementCount(shape) >= 4 * warpsOf(load) * WarpSize &&
         vectorOf(load).length * elementBytes(typeOf(tile)) == WidestAccess;
}

// Reroutes through shared memory the loads in the loop's body that `tile` is
// computed from. Returns what now stands for `tile`.
static MlirValue routeThroughShared(Promotion *p, MlirValue tile,
                                    MlirBlock body) {
  MlirOperation op = definingOp(tile);
  if (!op.ptr || !isTile(typeOf(tile)) ||
      !mlirBlockEqual(mlirOperationGetBlock(op), body) ||
      mapGet(&p->visited, tile.ptr))
    return tile;
  mapValue(&p->visited, tile, tile);

  MlirValue loaded = opKind(op) == OpConvertLayout ? operandOf(op, 0) : tile;
  if (definingKind(loaded) == OpLoad && isWorthRouting(definingOp(loaded))) {
    MlirType type = bufferType(loaded, naturalAxis(loaded), WidestSwizzle);
    if (!canCopy(loaded, type))
      return tile;
    // The buffer may be an older one, which other users of the load precede.
    MlirValue buffer = bufferFor(p, loaded, type);
    MlirOperation alloc = definingOp(buffer), copy = nextOp(alloc);
    mlirOperationMoveAfter(copy, definingOp(loaded));
    mlirOperationMoveAfter(alloc, definingOp(loaded));
    Builder b = builderAfter(sameValue(tile, loaded) ? copy : op);
    MlirValue read = buildValue(&b, OpReadShared, typeOf(tile), VALUES(buffer));
    mlirValueReplaceAllUsesOfWith(tile, read);
    return read;
  }
  if (isPure(op) && opKind(op) != OpDot)
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
      routeThroughShared(p, operandOf(op, i), body);
  return tile;
}

static bool staysInRegisters(MlirOperation dot, MlirValue left) {
  if (planOf(dot).unit == UnitFma || definingKind(left) == OpLoad)
    return false;
  Layout held = valueLayout(left);
  Layout fragments = leftLayout(matmulOf(dot), planOf(dot));
  return sameLayout(&held, &fragments);
}

// Sets the operand's bit of *transposed if its buffer has the axes swapped.
static MlirValue promoteOperand(Promotion *p, MlirOperation dot, int operand,
                                int *transposed) {
  MlirValue tile = operandOf(dot, operand), loaded = transposedLoad(tile);
  MlirType type = operandBufferType(dot, operand);
  // One buffer serves a load that matmuls take both ways round.
  if (loaded.ptr && canCopy(loaded, transposedBuffer(type))) {
    *transposed |= 1 << operand;
    return bufferFor(p, loaded, transposedBuffer(type));
  }
  if (!canCopy(tile, type) && opKind(parentOf(dot)) == OpFor)
    tile = routeThroughShared(p, tile, mlirOperationGetBlock(dot));
  return operand == 0 && staysInRegisters(dot, tile) ? tile
                                                     : bufferFor(p, tile, type);
}

static void promoteDot(Promotion *p, MlirOperation dot) {
  int transposed = 0;
  MlirValue left = promoteOperand(p, dot, 0, &transposed);
  MlirValue right = promoteOperand(p, dot, 1, &transposed);
  Builder b = builderBefore(dot);
  MlirValue acc = buildValue(&b, OpMma, typeOf(resultOf(dot)),
                             VALUES(left, right, operandOf(dot, 2)));
  copyAttrs(dot, definingOp(acc));
  if (transposed)
    setIntAttr(definingOp(acc), AttrTransposed, transposed);
  mlirValueReplaceAllUsesOfWith(resultOf(dot), acc);
}

// Other users of an operand in the loop read its buffer, which is filled ahead
// of time, in place of loading it again.
static void shareBuffers(Promotion *p) {
  Ops loads = nestedOpsOfKind(p->pass->arena, p->kernel, OpLoad);
  FOR_EACH (load, loads) {
    const Buffer *buffer = mapGet(&p->buffers, resultOf(*load).ptr);
    MlirOperation copy = buffer ? nextOp(definingOp(buffer->value)) : NO_OP;
    if (!buffer || opKind(copy) != OpCopy || opKind(parentOf(*load)) != OpFor)
      continue;
    mlirOperationMoveAfter(copy, *load);
    mlirOperationMoveAfter(definingOp(buffer->value), *load);
    Builder b = builderAfter(copy);
    mlirValueReplaceAllUsesOfWith(
        resultOf(*load), buildValue(&b, OpReadShared, typeOf(resultOf(*load)),
                                    VALUES(buffer->value)));
  }
  eraseDeadOps(p->pass->arena, p->kernel);
}

// Without a producer, a loop's copies all use TMA or all use cp.async. If no
// loop is left with TMA, the kernel's other TMA copies and stores would only
// cost shared memory. Returns whether any loop is left with it.
static bool settleEngines(Promotion *p) {
  bool hasTmaRing = false, hasOtherRing = false;
  Arena *arena = p->pass->arena;
  Pipelines candidates = findCandidates(arena, p->kernel),
            loops = fitting(arena, candidates, LONE_BLOCK);
  FOR_EACH (pipeline, loops)
    *(pipeline->isTma ? &hasTmaRing : &hasOtherRing) = true;
  // Beside mma.sync, a thread that starts TMA holds up its warp's MMAs. And
  // cp.async's buffers can share bytes, so it makes do with less room.
  bool isUseless = candidates.count && p->tensorMaps.count &&
                   !hasFeature(p->pass->target, FeatureWgmma) &&
                   (!loops.count || !mayHaveProducer(p->kernel));
  if (!isUseless && (hasTmaRing || !hasOtherRing))
    return p->tensorMaps.count;
  Ops copies = nestedOpsOfKind(p->pass->arena, p->kernel, OpCopy);
  FOR_EACH (copy, copies)
    if (stringAttrIs(*copy, "engine", "tma")) {
      refuse(*copy, "TMA",
             isUseless ? "its loop has no producer warp, or no second stage"
                       : "another copy of its loop cannot have it");
      setStringAttr(*copy, "engine", "async");
    }
  return false;
}

static bool isReadByWgmma(MlirValue buffer) {
  FOR_EACH_USE (use, buffer) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (opKind(user) == OpMma && planOf(user).unit == UnitWgmma)
      return true;
  }
  return false;
}

// An operand that each iteration computes is double-buffered, so that
// --tile-overlap can let wgmma read one buffer while the threads fill the
// other.
static void doubleBuffers(Promotion *p) {
  Arena *arena = p->pass->arena;
  int64_t room = p->pass->target->limits.sharedBytes / 2;
  Ops allocs = nestedOpsOfKind(arena, p->kernel, OpAlloc);
  FOR_EACH (alloc, allocs)
    room -= scratchOf(*alloc).bytes;
  FOR_EACH (alloc, allocs) {
    MlirOperation loop = parentOf(*alloc), write = nextOp(*alloc);
    MlirValue buffer = resultOf(*alloc);
    if (opKind(loop) != OpFor || opKind(write) != OpWriteShared ||
        !isReadByWgmma(buffer) || scratchOf(*alloc).bytes > room)
      continue;
    room -= scratchOf(*alloc).bytes;
    setIntAttr(*alloc, "slots", 2);
    setUnitAttr(*alloc, AttrDoubleBuffered);
    mlirOperationMoveBefore(*alloc, loop);
    Builder b = builderBefore(write);
    MlirValue turn = buildBinaryInt(
        &b, OpAndI, buildResize(&b, buildIteration(&b, loop), 32, false), 1);
    MlirOperation slot = definingOp(
        buildValue(&b, OpSlot, typeOf(buffer), VALUES(buffer, turn)));
    mlirValueReplaceAllUsesExcept(buffer, resultOf(slot), 1, &slot);
  }
}

// Whether each iteration of the loop moves a block on by at least its length.
static bool movesOn(MlirOperation loop, const Access *access) {
  int64_t stride;
  if (opKind(loop) != OpFor || !constantInt(operandOf(loop, 2), &stride))
    return false;
  for (int axis = 0; axis < access->rank; axis++)
    if (sameValue(access->index[axis],
                  mlirBlockGetArgument(blockOf(loop, 0), 0)) &&
        stride >= (access->step[axis] < 0
                       ? 1
                       : shapeOf(access->type).dim[access->step[axis]]))
      return true;
  return false;
}

// Nothing waits for a TMA store, so no access that may meet it can follow, and
// nothing orders it after another store either.
static bool isLastAccess(Promotion *p, MlirOperation store, bool *mayRepeat) {
  Access access = accessOf(store);
  bool isAfter = false;
  for (MlirOperation op = parentOf(store); opKind(op) != OpFunc;
       op = parentOf(op)) {
    *mayRepeat |= opKind(op) != OpIf && !movesOn(op, &access);
    // With loose order only each thread's own stores are ordered, and a warp
    // can wait for those.
    if (*mayRepeat && !hasLooseOrder(p->pass->arena, p->kernel))
      return refuse(store, "TMA", "its loop may store to one place twice");
    isAfter |= opKind(op) != OpIf;
  }
  Ops ops = nestedOps(p->pass->arena, p->kernel);
  FOR_EACH (op, ops) {
    OpKind kind = opKind(*op);
    if (sameOp(*op, store))
      isAfter = true;
    else if (releases(*op) || acquires(*op) || touchesMemory(*op) ||
             (isAccess(kind) && (isAfter || isWrite(kind)) &&
              mayAlias(operandOf(*op, 0), operandOf(store, 0))))
      return refuse(store, "TMA",
                    "the access on line %d may touch the same elements",
                    placeOf(mlirOperationGetLocation(*op)).line);
  }
  return true;
}

// Nothing waits for a bulk reduction either, but sums may land in any order.
static bool onlySumsMeet(Promotion *p, MlirOperation atomic) {
  Ops ops = nestedOps(p->pass->arena, p->kernel);
  FOR_EACH (op, ops)
    if (releases(*op) || acquires(*op) || touchesMemory(*op) ||
        (isAccess(opKind(*op)) && !isBulkReduction(*op) &&
         mayAlias(operandOf(*op, 0), operandOf(atomic, 0))))
      return refuse(atomic, "TMA",
                    "the access on line %d may touch the same elements",
                    placeOf(mlirOperationGetLocation(*op)).line);
  return true;
}

// A loop of mma.sync lets go of a stage late, so it needs a third more than it
// needs a TMA store.
static intptr_t countThirdStages(Promotion *p) {
  Arena *arena = p->pass->arena;
  if (hasFeature(p->pass->target, FeatureWgmma))
    return 0;
  Pipelines loops =
      fitting(arena, findCandidates(arena, p->kernel), LONE_BLOCK);
  intptr_t count = 0;
  FOR_EACH (loop, loops)
    count += loop->stages > 2;
  return count;
}

static intptr_t countPipelines(Promotion *p) {
  Arena *arena = p->pass->arena;
  return fitting(arena, findCandidates(arena, p->kernel), LONE_BLOCK).count;
}

// Coalescing a result takes shared memory. Where that would cost a loop its
// pipeline, the threads store it as they hold it.
static void dropCoalescing(Promotion *p) {
  Arena *arena = p->pass->arena;
  intptr_t pipelines = countPipelines(p);
  if (pipelines == findCandidates(arena, p->kernel).count)
    return;
  Ops conversions = nestedOpsOfKind(arena, p->kernel, OpConvertLayout);
  FOR_EACH (conversion, conversions) {
    MlirOperation store = onlyUser(resultOf(*conversion));
    Access access = opKind(store) == OpStore ? accessOf(store) : (Access){0};
    if (!access.rank || !isBlockAccess(&access))
      continue;
    MlirValue held = operandOf(*conversion, 0);
    replaceOp(*conversion, held);
    if (countPipelines(p) > pipelines) {
      refuse(store, "coalescing", "it would cost a loop its pipeline");
      return;
    }
    Builder b = builderBefore(store);
    mlirOperationSetOperand(
        store, mlirOperationGetNumOperands(store) - 1,
        buildValue(&b, OpConvertLayout, access.type, VALUES(held)));
  }
}

static void promoteStore(Promotion *p, MlirOperation store) {
  Access access = accessOf(store);
  Shape live = shapeOf(access.type);
  int along = access.step[access.rank - 1];
  if (along < 0 || (access.mask.ptr && !findBox(access.mask, &live))) {
    refuse(store, "TMA",
           along < 0 ? "it does not store runs of a row" : "it has a mask");
    return;
  }
  access.mask = NO_VALUE;
  bool mayRepeat = false;
  if (!fitsTensorMap(p, store, &access, along) ||
      !(access.update ? onlySumsMeet(p, store)
                      : isLastAccess(p, store, &mayRepeat)))
    return;
  for (int axis = 0; axis < access.rank; axis++)
    if (factOf(&p->facts, access.index[axis]).low < 0) {
      refuse(store, "TMA", "its index along axis %d may be negative", axis);
      return;
    }
  if (definingKind(access.value) == OpConvertLayout)
    access.value = operandOf(definingOp(access.value), 0);
  access.type = typeOf(access.value);

  // A pipeline gains in every iteration, and a store's buffers only once.
  intptr_t pipelines = countPipelines(p), thirdStages = countThirdStages(p);
  Builder b = builderBefore(store);
  MlirOperation staged = buildAccessOp(&b, &access);
  copyAttr(store, staged, AttrVector);
  setUnitAttr(staged, AttrTma);
  if (mayRepeat)
    setUnitAttr(staged, AttrInOrder);
  if (!sameShape(live, shapeOf(access.type)))
    setIntsAttr(staged, AttrLive, live.dim, live.rank);
  bool fits =
      (planStaging(staged).box.ptr ||
       refuse(store, "TMA",
              "the warps do not each hold whole boxes of the tile")) &&
      (countPipelines(p) == pipelines ||
       refuse(store, "TMA", "its buffers would cost a loop its pipeline")) &&
      (countThirdStages(p) == thirdStages ||
       refuse(store, "TMA", "its buffers would cost a loop its third stage")) &&
      claimTensorMap(p, staged, typeOf(access.value));
  mlirOperationDestroy(fits ? store : staged);
}

bool promoteShared(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  Ops dots = nestedOpsOfKind(arena, kernel, OpDot);
  Promotion p = {pass, kernel, analyzeFacts(arena, kernel), {arena}, {arena}};
  FOR_EACH (dot, dots)
    promoteDot(&p, *dot);
  eraseDeadOps(arena, kernel);
  foldScales(arena, kernel);
  shareBuffers(&p);
  compactBuffers(arena, kernel);
  dropCoalescing(&p);
  bool hasTma = settleEngines(&p);
  if (!hasTma)
    hoistOperands(arena, kernel);
  p.facts = analyzeFacts(arena, kernel);
  if (switchValue(kernel, "prefetch", 1) && hasAttr(kernel, AttrSmall))
    stageSideLoads(arena, kernel, chooseEngine, &p);
  p.facts = analyzeFacts(arena, kernel);
  Ops stores = nestedWrites(arena, kernel);
  FOR_EACH (store, stores)
    if (hasTma && (opKind(*store) == OpStore || isBulkReduction(*store)) &&
        switchAllows(*store, "TMA", "tma_store"))
      promoteStore(&p, *store);
  eraseDeadOps(arena, kernel);
  if (hasTma && switchIsOn(kernel, "overlap"))
    doubleBuffers(&p);
  return true;
}
