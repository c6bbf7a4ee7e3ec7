// LayoutClasses.c: choose a layout for every tile.
//
// Tiles that meet in an elementwise op, an access or a loop form a class, which
// has one layout. Matmuls choose first, as their fragments are fixed. The other
// classes follow from largest to smallest, each coalescing its accesses. Every
// choice spreads through shape ops to the neighbouring classes that are no
// larger, so a tile is converted only where two choices conflict.

#include "LayoutClasses.h"
#include "Coalescing.h"
#include "OuterProducts.h"
#include "Tiles.h"

#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

#include <stdlib.h>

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
  if (class->accesses.count) {
    Layout layout =
        coalesce(choice, class->shape, class->accesses, class->ordered);
    if (!class->ordered && switchIsOn(class->accesses.at[0], "sink"))
      shareVectors(&layout, class->shapeOps);
    return layout;
  }
  if (isOuterProduct(class->shape, class->shapeOps))
    return outerProductLayout(class->shape, class->shapeOps, choice->warps);
  FOR_EACH (op, class->shapeOps) {
    const Class *source = classOf(choice, operandOf(*op, 0));
    Layout layout;
    if (opKind(*op) == OpBroadcast && source->isChosen &&
        followBroadcast(&source->layout, class->shape, &layout))
      return layout;
  }
  return coalesce(choice, class->shape, class->accesses, class->ordered);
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
