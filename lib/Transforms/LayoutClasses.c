// LayoutClasses.c: choose a layout for every tile.
//
// Tiles that meet in an elementwise op, an access or a loop form a class, which
// has one layout. Matmuls choose first, as their fragments are fixed. The other
// classes follow from largest to smallest, each coalescing its accesses. Every
// choice spreads through shape ops to the neighbouring classes that are no
// larger, so a tile is converted only where two choices conflict.

#include "LayoutClasses.h"
#include "OuterProducts.h"
#include "Tiles.h"

#include "tilec/Analysis/Slopes.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <stdlib.h>

enum { SectorBytes = 32, LineBytes = 128 };

typedef struct Class {
  struct Class *merged; // Null for the one that stands for its class.
  Shape shape;
  intptr_t order;
  Ops accesses, shapeOps;
  uint32_t ordered; // The index bits of the axes that are scanned or sorted.
  bool isChosen;
  Layout layout;
} Class;

static Class *classOf(const LayoutChoice *choice, MlirValue value) {
  Class *class = mapGet(&choice->classes, value.ptr);
  for (; class && class->merged; class = class->merged)
    if (class->merged->merged)
      class->merged = class->merged->merged;
  return class;
}

bool isFree(const LayoutChoice *choice, MlirValue tile) {
  return !classOf(choice, tile);
}

static void merge(LayoutChoice *choice, MlirValue a, MlirValue b) {
  Class *first = classOf(choice, a), *second = classOf(choice, b);
  if (first && second && first != second)
    second->merged = first;
}

// The most elementwise ops on a path from scalars to the tile. A free tile is
// remade in each layout that wants it, which suits an index but not a random
// number, so a tile that is deeper than any index is not free.
enum { DeepestFree = 32 };

static int depthFromScalars(const Map *depths, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (kind == OpSplat || kind == OpArange)
    return 0;
  if (!op.ptr || !(isShapeOp(kind) || isElementwise(op)))
    return DeepestFree + 1;
  int deepest = 0;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    const int *depth = mapGet(depths, operandOf(op, i).ptr);
    deepest = maxInt(deepest, depth ? *depth
                                    : isTile(typeOf(operandOf(op, i))) *
                                          (DeepestFree + 1));
  }
  return deepest + isElementwise(op);
}

static void mergeFlow(LayoutChoice *choice, MlirOperation op, int first,
                      Values targets) {
  for (intptr_t i = 0; i < targets.count; i++)
    merge(choice, targets.at[i], operandOf(op, first + i));
}

MlirValue leadingTile(const LayoutChoice *choice, MlirOperation op) {
  if (opKind(op) != OpFold)
    return resultOf(op);
  intptr_t i = mlirOperationGetNumOperands(op) - 1;
  while (i && isFree(choice, operandOf(op, i)))
    i--;
  return operandOf(op, i);
}

static void mergeLoop(LayoutChoice *choice, MlirOperation op) {
  Arena *arena = choice->arena;
  bool isFor = opKind(op) == OpFor;
  Values carried = argumentsOf(arena, blockOf(op, 0));
  Values outgoing = argumentsOf(arena, blockOf(op, !isFor));
  if (isFor)
    carried = outgoing = sliceValues(carried, 1, carried.count - 1);
  mergeFlow(choice, op, isFor ? 3 : 0, carried);
  for (intptr_t i = 0; i < outgoing.count; i++)
    merge(choice, mlirOperationGetResult(op, i), outgoing.at[i]);
}

static void mergeYielded(LayoutChoice *choice, MlirOperation op) {
  mergeFlow(choice, op, opKind(op) == OpCondition,
            flowTargets(choice->arena, op));
}

static void mergeIndices(LayoutChoice *choice, MlirOperation op) {
  merge(choice, resultOf(op), operandOf(op, 1));
}

static void mergeAccumulator(LayoutChoice *choice, MlirOperation op) {
  merge(choice, resultOf(op), operandOf(op, 2));
}

static void mergeOperands(LayoutChoice *choice, MlirOperation op,
                          MlirValue tile) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    merge(choice, tile, operandOf(op, i));
}

// The operands share a layout, and so do the results. Unless the op reduces,
// that is one layout.
static void mergeAll(LayoutChoice *choice, MlirOperation op) {
  mergeOperands(choice, op, leadingTile(choice, op));
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    merge(choice, resultOf(op), mlirOperationGetResult(op, i));
}

static void mergeAccess(LayoutChoice *choice, MlirOperation op) {
  mergeOperands(choice, op,
                opKind(op) == OpStore ? accessOf(op).value : resultOf(op));
}

static void mergeElementwise(LayoutChoice *choice, MlirOperation op) {
  if (isElementwise(op))
    mergeOperands(choice, op, resultOf(op));
}

static void mergeNothing(LayoutChoice *choice, MlirOperation op) {
  (void)choice, (void)op;
}

static void (*const mergers[])(LayoutChoice *choice, MlirOperation op) = {
#define OP(kind, name, traits, verify, run, facts, cost, pad, layout, ...)     \
  [kind] = (layout),
#include "tilec/IR/Ops.def"
};

static void recordDemands(LayoutChoice *choice, MlirOperation op) {
  OpKind kind = opKind(op);
  if (kind == OpLoad || isWrite(kind)) {
    Class *class =
        classOf(choice, kind == OpStore ? accessOf(op).value : resultOf(op));
    if (class)
      VEC_PUSH(choice->arena, class->accesses, op);
  } else if (kind == OpScan || kind == OpSwap) {
    Class *class = classOf(choice, resultOf(op));
    class->ordered |= axisMask(class->shape, getIntAttr(op, "axis", 0));
  } else if (hasTrait(kind, TraitShapes | TraitReduces)) {
    Class *source = classOf(choice, operandOf(op, 0));
    Class *result = classOf(choice, resultOf(op));
    if (source && result && kind != OpBroadcast)
      VEC_PUSH(choice->arena, source->shapeOps, op);
    if (source && result && isShapeOp(kind))
      VEC_PUSH(choice->arena, result->shapeOps, op);
  }
}

static void choose(LayoutChoice *choice, Class *class, Layout layout) {
  if (class->isChosen)
    return;
  class->isChosen = true;
  class->layout = layout;
  FOR_EACH (op, class->shapeOps) {
    Class *source = classOf(choice, operandOf(*op, 0));
    Class *result = classOf(choice, resultOf(*op));
    if (source == class)
      choose(choice, result, followLayout(*op, &layout, result->shape));
    else
      choose(choice, source, sourceLayout(*op, &layout));
  }
}

// A left operand that is computed afresh for each matmul is best computed in
// the registers that the matmul reads.
static bool computesLeftOperand(MlirOperation dot) {
  MlirOperation source = definingOp(operandOf(dot, 0));
  while (opKind(source) == OpTranspose || opKind(source) == OpReshape)
    source = definingOp(operandOf(source, 0));
  return planOf(dot).unit != UnitFma && source.ptr && isElementwise(source) &&
         enclosingOp(dot, OpFor).ptr &&
         mlirBlockEqual(mlirOperationGetBlock(source),
                        mlirOperationGetBlock(dot));
}

static bool runsAlong(const LayoutChoice *choice, MlirOperation load,
                      int axis) {
  Access access = opKind(load) == OpLoad ? accessOf(load) : (Access){0};
  return access.rank && widestVector(&choice->facts, &access).axis == axis;
}

// Without tensor cores, any layout will do. A thread's rows or columns are best
// neighbours where the operand's are, so that it reads vectors of them.
static Layout layoutForResult(const LayoutChoice *choice, MlirOperation dot) {
  Layout layout = accumulatorLayout(matmulOf(dot), planOf(dot));
  for (int axis = 0; axis < 2 && planOf(dot).unit == UnitFma; axis++) {
    if (!runsAlong(choice, definingOp(operandOf(dot, axis)), axis))
      continue;
    uint32_t mask = axisMask(layout.shape, axis);
    int64_t run = minInt(1 << countBits(registerMask(&layout) & mask),
                         WidestAccess / elementBytes(typeOf(resultOf(dot))));
    for (int i = 0; i < layout.threadBits; i++)
      if (layout.thread[i] & mask)
        layout.thread[i] *= run;
  }
  return layout;
}

static void chooseForMatmuls(LayoutChoice *choice, Ops dots) {
  FOR_EACH (dot, dots)
    choose(choice, classOf(choice, resultOf(*dot)),
           layoutForResult(choice, *dot));
  FOR_EACH (dot, dots) {
    Class *left = classOf(choice, operandOf(*dot, 0));
    if (left && computesLeftOperand(*dot))
      choose(choice, left, leftLayout(matmulOf(*dot), planOf(*dot)));
  }
}

// Shortens the vector if it would leave some threads with no elements.
static Layout layoutForVector(const LayoutChoice *choice, Shape shape,
                              Vector vector) {
  int64_t share = maxInt(1, elementCount(shape) / (choice->warps * WarpSize));
  return coalescedLayout(shape, vector.axis < 0 ? shape.rank - 1 : vector.axis,
                         minInt(vector.length, share), choice->warps);
}

// Scans and sorts exchange least between threads if each thread holds
// neighbours. Once each row fills a cache line, coalescing does not depend on
// which rows a warp takes.
static void giveThreadsRuns(Layout *layout, uint32_t bits) {
  for (int i = layout->threadBits - 1; i >= 0; i--)
    if (layout->thread[i] & bits) {
      uint32_t highest = 1u << floorLog2(bits);
      for (int later = i + 1; later < layout->threadBits; later++)
        if (layout->thread[later] & bits)
          highest = minInt(highest, layout->thread[later] / 2);
      layout->thread[i] = highest;
    }
}

// A thread that holds a whole 32-byte sector stores it in two halves, and L2
// takes each as a separate write. So where a class stores more of a wide type
// than it moves of narrower ones, shorter vectors are cheaper.
static bool mostlyStores(const Class *class, MlirOperation store) {
  if (opKind(store) != OpStore)
    return false;
  int size = elementBytes(accessOf(store).type), stored = 0, narrower = 0;
  FOR_EACH (op, class->accesses) {
    MlirOperation loop = enclosingOp(*op, OpFor);
    if (loop.ptr && !isWithin(store, loop))
      return false;
    int own = elementBytes(accessOf(*op).type);
    narrower += own < size ? own : 0;
    stored += own == size && opKind(*op) == OpStore ? own : 0;
  }
  return narrower < stored;
}

// Shared memory coalesces staged rows, so each goes to as few lanes as can hold
// it, which spares reductions their shuffles. A warp's rows lie as many rows
// apart as each has lanes: for an odd length, they then start in different
// banks.
static Layout layoutForStaged(const LayoutChoice *choice, Shape shape) {
  Layout layout = {shape, LaneBits + floorLog2(choice->warps)};
  int rowBits = minInt(floorLog2(shape.dim[0]), layout.threadBits);
  int columnBits = layout.threadBits - rowBits;
  int rowLanes = maxInt(LaneBits - columnBits, 0);
  int gap = minInt(columnBits, rowBits - rowLanes);
  uint32_t columns = axisMask(shape, 1), rows = axisMask(shape, 0);
  uint32_t spaced = rows & rows << gap;
  for (int i = 0; i < layout.threadBits; i++) {
    layout.thread[i] = lowestBit(i < columnBits ? columns
                                 : i < LaneBits ? spaced & rows
                                                : rows);
    columns &= ~layout.thread[i];
    rows &= ~layout.thread[i];
  }
  return layout;
}

// Whether some of its accesses are staged, and no other needs coalescing.
static bool isStaged(const Class *class) {
  FOR_EACH (op, class->accesses)
    if (!hasAttr(*op, AttrStaged))
      return false;
  return class->accesses.count;
}

// Whether a loop loads rows of the class, and none of them by vectors. Those
// loads outnumber the accesses outside it, and would waste most of each line
// that they touch if threads held neighbours.
static bool loopLoadsSingly(const LayoutChoice *choice, const Class *class) {
  bool loads = false;
  FOR_EACH (op, class->accesses) {
    if (!enclosingOp(*op, OpFor).ptr)
      continue;
    Access access = accessOf(*op);
    Vector vector = widestVector(&choice->facts, &access);
    if (vector.length > 1)
      return false;
    loads |= opKind(*op) == OpLoad && vector.axis >= 0;
  }
  return loads;
}

static Layout coalesceClass(const LayoutChoice *choice, const Class *class) {
  if (isStaged(class))
    return layoutForStaged(choice, class->shape);
  Vector best = {-1, 1};
  int widest = 1, longest = SectorBytes, strided = 0;
  FOR_EACH (op, class->accesses) {
    Access access = accessOf(*op);
    Vector vector = widestVector(&choice->facts, &access);
    if (vector.axis >= 0 && (best.axis < 0 || vector.length > best.length))
      best = vector;
    widest = maxInt(widest, elementBytes(access.type));
    // L2 works on whole sectors, so an atomic must not leave gaps in them.
    if ((access.update || mostlyStores(class, *op)) && vector.axis >= 0)
      longest = minInt(longest, WidestAccess / elementBytes(access.type));
    strided += vector.axis < 0 && isFree(choice, access.index[access.rank - 1]);
  }
  // Lanes that hold neighbours read a strided row in the fewest sectors.
  if (4 * strided >= 3 * class->accesses.count)
    longest = minInt(longest, maxInt(1, 4 / widest));
  if (loopLoadsSingly(choice, class))
    longest = 1;
  best.length = minInt(best.length, minInt(longest, SectorBytes / widest));
  Layout layout = layoutForVector(choice, class->shape, best);
  for (int axis = 0; axis < class->shape.rank && best.axis >= 0; axis++)
    if (axis != best.axis && class->shape.dim[best.axis] * widest >= LineBytes)
      giveThreadsRuns(&layout, class->ordered & axisMask(class->shape, axis));
  return layout;
}

// Each thread takes a run along `axis` of a matrix, which is a vector for
// shared memory. Lanes lie across it, `width` apart, as the source's addresses
// do.
static Layout crossedLayout(const LayoutChoice *choice, Shape shape, int axis,
                            int run, int width) {
  Layout layout = layoutForVector(choice, shape, (Vector){axis, run});
  uint32_t pools[] = {
      axisMask(shape, 1 - axis) & ~runMask(shape, 1 - axis, width),
      axisMask(shape, axis) &
          ~runMask(shape, axis, minInt(run, runLength(&layout, axis)))};
  for (int i = 0; i < layout.threadBits; i++) {
    uint32_t *pool = &pools[!pools[0]];
    layout.thread[i] = lowestBit(*pool);
    *pool &= ~layout.thread[i];
  }
  return layout;
}

// A matrix that repeats a smaller load along an axis.
static void chooseForRepeats(LayoutChoice *choice, MlirOperation reshape) {
  enum { Run = 8 };
  Class *class = classOf(choice, resultOf(reshape));
  int axis = getIntAttr(reshape, AttrRepeats, -1);
  if (!class || class->accesses.count || class->shape.rank != 2 || axis < 0 ||
      axis > 1)
    return;
  MlirOperation load = reshape;
  while (isShapeOp(opKind(load)))
    load = definingOp(operandOf(load, 0));
  choose(choice, class,
         runsAlong(choice, load, 1 - axis)
             ? crossedLayout(choice, class->shape, axis, Run, 1)
             : layoutForVector(choice, class->shape, (Vector){axis, Run}));
}

// wgmma transposes only 16-bit types. The threads do it for the others.
static void chooseForTransposing(LayoutChoice *choice, MlirOperation dot,
                                 int operand) {
  Class *class = classOf(choice, operandOf(dot, operand));
  int size = elementBytes(matmulOf(dot).element), depth = 1 - operand;
  if (!class || planOf(dot).unit != UnitWgmma || size == 2 ||
      !class->accesses.count ||
      !runsAlong(choice, class->accesses.at[0], 1 - depth))
    return;
  // A left operand of whole words is read straight into its fragments.
  bool isInLoop = sameOp(parentOf(class->accesses.at[0]), parentOf(dot)) &&
                  opKind(parentOf(dot)) == OpFor;
  choose(choice, class,
         operand == 0 && size == 4 && isInLoop
             ? leftLayout(matmulOf(dot), planOf(dot))
             : crossedLayout(choice, class->shape, depth, WidestAccess / size,
                             4 / size));
}

// Each thread unpacks the vectors that it loads. Threads spread along the rows
// first, so that the rows that one holds share what they are multiplied by.
static void chooseForUnpacking(LayoutChoice *choice, Unpacking unpacking) {
  if (!unpacking.load.ptr)
    return;
  Access access = accessOf(unpacking.load);
  Shape packed = shapeOf(access.type);
  Vector vector = widestVector(&choice->facts, &access);
  if (vector.axis != packed.rank - 1)
    return;
  Class *class = classOf(choice, resultOf(unpacking.broadcast));
  Layout layout = layoutForVector(choice, packed, vector);
  uint32_t row = axisMask(packed, vector.axis);
  uint32_t along = row & ~runMask(packed, vector.axis,
                                  minInt(vector.length,
                                         runLength(&layout, vector.axis))),
           across = (elementCount(packed) - 1) & ~row;
  for (int i = 0; i < layout.threadBits; i++) {
    uint32_t bit = along    ? lowestBit(along)
                   : across ? 1u << floorLog2(across)
                            : 0;
    along &= ~bit;
    across &= ~bit;
    layout.thread[i] = bit << (indexBits(class->shape) - indexBits(packed));
  }
  choose(choice, class, reshapeLayout(&layout, class->shape));
}

// The layout in which a broadcast moves no data: the threads that repeat its
// source take the new bits. False if some would still repeat each other.
static bool followBroadcast(const Layout *source, Shape shape, Layout *layout) {
  uint32_t kept = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    kept |= source->shape.dim[axis] > 1 ? axisMask(shape, axis) : 0;
  uint32_t added = (elementCount(shape) - 1) & ~kept;
  *layout = (Layout){shape, source->threadBits};
  for (int i = 0; i < source->threadBits; i++) {
    layout->thread[i] = source->thread[i] ? spreadBits(source->thread[i], kept)
                                          : lowestBit(added);
    added &= ~layout->thread[i];
  }
  return !replicaMask(layout);
}

// A class that is never in memory has nothing to coalesce. If it is made from a
// tile that has a layout, as `join` is after `split`, it keeps that one.
static Layout layoutForClass(const LayoutChoice *choice, const Class *class) {
  if (class->accesses.count)
    return coalesceClass(choice, class);
  if (isOuterProduct(class->shape, class->shapeOps))
    return outerProductLayout(class->shape, class->shapeOps, choice->warps);
  FOR_EACH (op, class->shapeOps) {
    const Class *source = classOf(choice, operandOf(*op, 0));
    Layout layout;
    if (opKind(*op) == OpBroadcast && source->isChosen &&
        followBroadcast(&source->layout, class->shape, &layout))
      return layout;
  }
  return coalesceClass(choice, class);
}

static int largestFirst(const void *a, const void *b) {
  const Class *x = *(Class *const *)a, *y = *(Class *const *)b;
  int64_t xSize = elementCount(x->shape), ySize = elementCount(y->shape);
  if (xSize != ySize)
    return xSize > ySize ? -1 : 1;
  if (!x->accesses.count != !y->accesses.count)
    return x->accesses.count ? -1 : 1;
  return x->order < y->order ? -1 : 1;
}

LayoutChoice chooseLayouts(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  LayoutChoice choice = {
      arena, warpsOf(kernel), analyzeFacts(arena, kernel), {arena}};
  VEC(Class *) classes = {0};
  Values tiles = tilesOf(arena, kernel);
  Map depths = {arena};
  FOR_EACH (tile, tiles) {
    int *depth = ARENA_NEW(arena, int);
    *depth = depthFromScalars(&depths, *tile);
    mapSet(&depths, tile->ptr, depth);
    if (*depth <= DeepestFree)
      continue;
    Class *class = ARENA_NEW(arena, Class);
    *class = (Class){NULL, valueShape(*tile), classes.count};
    VEC_PUSH(arena, classes, class);
    mapSet(&choice.classes, tile->ptr, class);
  }

  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    mergers[opKind(*op)](&choice, *op);
  FOR_EACH (op, ops)
    recordDemands(&choice, *op);

  Ops dots = nestedOpsOfKind(arena, kernel, OpDot);
  chooseForMatmuls(&choice, dots);
  FOR_EACH (dot, dots)
    for (int operand = 0; operand < 2; operand++)
      chooseForTransposing(&choice, *dot, operand);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpReshape && hasAttr(*op, AttrRepeats))
      chooseForRepeats(&choice, *op);
  chooseForUnpacking(&choice, findUnpacking(arena, kernel));
  if (classes.count)
    qsort(classes.at, classes.count, sizeof(Class *), largestFirst);
  FOR_EACH (class, classes)
    if (!(*class)->merged && !(*class)->isChosen)
      choose(&choice, *class, layoutForClass(&choice, *class));
  return choice;
}

Layout chosenLayout(const LayoutChoice *choice, MlirValue tile) {
  const Class *class = classOf(choice, tile);
  return class ? class->layout
               : layoutForVector(choice, valueShape(tile), (Vector){-1, 1});
}

// How many neighbours along the axis a warp's run of accesses reaches.
static int64_t reachOfWarp(const Layout *layout, int axis, int elementSize) {
  int64_t run = runLength(layout, axis);
  if (run * elementSize > SectorBytes)
    return 1;
  uint32_t held = runMask(layout->shape, axis, run);
  for (int i = 0; i < LaneBits; i++)
    held |= layout->thread[i];
  return lowestBit(~coordinate(layout->shape, held, axis));
}

// Coalesces by moving data only within warps, which needs no barrier.
static bool coalesceWithinWarps(Layout *layout, Vector vector,
                                int elementSize) {
  Shape shape = layout->shape;
  int64_t line = minInt(shape.dim[vector.axis], LineBytes / elementSize);
  uint32_t wanted = runMask(shape, vector.axis, line), ofLanes = 0;
  for (int i = LaneBits; i < layout->threadBits; i++)
    if (!layout->thread[i] || layout->thread[i] & wanted)
      return false;
  for (int i = 0; i < LaneBits; i++)
    ofLanes |= layout->thread[i];

  uint32_t pools[] = {wanted & ~runMask(shape, vector.axis, vector.length),
                      ofLanes & ~wanted, registerMask(layout) & ~wanted};
  for (int i = 0, pool = 0; i < LaneBits; i++) {
    while (pool < 2 && !pools[pool])
      pool++;
    layout->thread[i] = lowestBit(pools[pool]);
    pools[pool] &= ~layout->thread[i];
  }
  return true;
}

// A row that is broadcast over a matrix is held by many threads. If it is not
// contiguous, loading it once and converting its layout takes fewer
// instructions.
static bool repeatsNarrowLoads(const LayoutChoice *choice, const Access *access,
                               const Layout *layout, const Layout *coalesced) {
  enum { ManyLoads = 8 };
  bool isPlain =
      !access->value.ptr && (!access->mask.ptr || isFree(choice, access->mask));
  for (int axis = 0; axis < access->rank; axis++)
    isPlain &= isFree(choice, access->index[axis]);
  return isPlain &&
         registerCount(layout) >= ManyLoads * registerCount(coalesced);
}

// The axis along which a load steps by a few elements, if the runs that threads
// hold put so much between lanes that most of them ask L1 for a line of their
// own. Otherwise -1.
static int scatteredAxis(const LayoutChoice *choice, const Access *access,
                         const Layout *layout) {
  enum { LeastRun = 4 };
  if (access->value.ptr || !isPointer(typeOf(access->memory)) ||
      !isTile(typeOf(access->index[0])) || !isFree(choice, access->index[0]) ||
      (access->mask.ptr && !isFree(choice, access->mask)))
    return -1;
  for (int axis = 0; axis < layout->shape.rank; axis++) {
    int64_t run = runLength(layout, axis);
    int64_t step = slopeAlong(&choice->facts, access->index[0], axis) *
                   elementBytes(access->type);
    if (run >= LeastRun && layout->shape.dim[axis] >= WarpSize &&
        step * LeastRun <= LineBytes && 2 * step * run >= LineBytes)
      return axis;
  }
  return -1;
}

Layout accessLayout(const LayoutChoice *choice, const Access *access,
                    MlirValue tile) {
  Shape shape = valueShape(tile);
  Vector vector = widestVector(&choice->facts, access);
  Layout coalesced = layoutForVector(choice, shape, vector);
  if (isFree(choice, tile))
    return coalesced;

  // A conversion pays only for a large tile that would waste parts of sectors.
  Layout layout = chosenLayout(choice, tile);
  int size = elementBytes(access->type);
  if (vector.axis < 0 &&
      repeatsNarrowLoads(choice, access, &layout, &coalesced))
    return coalesced;
  Vector single = {
      vector.axis < 0 ? scatteredAxis(choice, access, &layout) : -1, 1};
  if (single.axis >= 0)
    return coalesceWithinWarps(&layout, single, size)
               ? layout
               : layoutForVector(choice, shape, single);
  if (vector.axis < 0 || elementCount(shape) < 4 * choice->warps * WarpSize ||
      reachOfWarp(&layout, vector.axis, size) >=
          minInt(SectorBytes / size, shape.dim[vector.axis]))
    return layout;
  return coalesceWithinWarps(&layout, vector, size) ? layout : coalesced;
}
