#include "Coalescing.h"

#include "tilec/Analysis/Slopes.h"
#include "tilec/Support/Bits.h"

enum { SectorBytes = 32, LineBytes = 128, HalfOfRegisters = 128 };

Layout layoutForVector(const LayoutChoice *choice, Shape shape, Vector vector) {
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
static bool mostlyStores(Ops accesses, MlirOperation store) {
  if (opKind(store) != OpStore)
    return false;
  int size = elementBytes(accessOf(store).type), stored = 0, narrower = 0;
  FOR_EACH (op, accesses) {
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
static bool isStaged(Ops accesses) {
  FOR_EACH (op, accesses)
    if (!hasAttr(*op, AttrStaged))
      return false;
  return accesses.count;
}

// Whether a loop loads rows of the class, and none of them by vectors. Those
// loads outnumber the accesses outside it, and would waste most of each line
// that they touch if threads held neighbours.
static bool loopLoadsSingly(const LayoutChoice *choice, Ops accesses) {
  bool loads = false;
  FOR_EACH (op, accesses) {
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

Layout coalesce(const LayoutChoice *choice, Shape shape, Ops accesses,
                uint32_t ordered) {
  if (isStaged(accesses))
    return layoutForStaged(choice, shape);
  Vector best = {-1, 1};
  int widest = 1, longest = SectorBytes, strided = 0;
  FOR_EACH (op, accesses) {
    Access access = accessOf(*op);
    Vector vector = widestVector(&choice->facts, &access);
    if (vector.axis >= 0 && (best.axis < 0 || vector.length > best.length))
      best = vector;
    widest = maxInt(widest, elementBytes(access.type));
    // L2 works on whole sectors, so an atomic must not leave gaps in them.
    if ((access.update || mostlyStores(accesses, *op)) && vector.axis >= 0)
      longest = minInt(longest, WidestAccess / elementBytes(access.type));
    strided += vector.axis < 0 && isFree(choice, access.index[access.rank - 1]);
  }
  // Lanes that hold neighbours read a strided row in the fewest sectors.
  if (4 * strided >= 3 * accesses.count)
    longest = minInt(longest, maxInt(1, 4 / widest));
  if (loopLoadsSingly(choice, accesses))
    longest = 1;
  best.length = minInt(best.length, minInt(longest, SectorBytes / widest));
  Layout layout = layoutForVector(choice, shape, best);
  for (int axis = 0; axis < shape.rank && best.axis >= 0; axis++)
    if (axis != best.axis && shape.dim[best.axis] * widest >= LineBytes)
      giveThreadsRuns(&layout, ordered & axisMask(shape, axis));
  return layout;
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
  // A conversion needs all of a load in registers at once, one for each single
  // element, beside the tile that it is to meet.
  if (!access->value.ptr && vector.length == 1 &&
      registerCount(&layout) >= HalfOfRegisters)
    return layout;
  return coalesceWithinWarps(&layout, vector, size) ? layout : coalesced;
}

Layout stagedLayout(const LayoutChoice *choice, const Access *access,
                    MlirValue tile) {
  return isTile(typeOf(access->index[0])) || isFree(choice, tile)
             ? layoutForStaged(choice, valueShape(tile))
             : chosenLayout(choice, tile);
}
