// Inline.c: fuse elementwise chains into the loops that use them.
//
//   %x = tile.load ...       {tile.inlined}    loop 1 reads x, for %top
//   %top = tile.reduce %x
//   %d = arith.subf %x, ...  {tile.inlined}
//   %e = math.exp %d                           loop 2 stores e, and sums it
//   %sum = tile.reduce %e
//   %y = arith.divf %e, ...  {tile.inlined}
//   tile.store %y                              loop 3
//
// On a CPU, a tile is a buffer and an op is a loop over it. A tile that is
// marked has no buffer: whatever uses it computes its elements. That is done
// where they are used once, or cost less than a trip through memory. Indices
// and masks are always computed in place, so that the lowering can see which
// accesses are contiguous. A load keeps its buffer if memory may change before
// its last use, and a transposed matrix has one so as to be turned by shuffles.

#include "Readers.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

// In instructions on a vector of 32-bit lanes.
enum { BufferCost = 2, DearOpCost = 8, MostAddressCost = 256 };

enum { LeastTurned = 16 }; // The side of a matrix worth turning in registers.

typedef struct {
  Timeline timeline;
  Map costs, sizes;
  Ops writes;
} Inliner;

static int64_t costOf(const Inliner *inliner, MlirValue value) {
  return (intptr_t)mapGet(&inliner->costs, value.ptr);
}

// Whether it is a vector or less of integers that are made from constants, as
// the shifts that unpack a word are. LLVM folds those.
static bool isShortPattern(MlirOperation op) {
  enum { Longest = 16 };
  Shape shape = valueShape(resultOf(op));
  if (shape.rank != 1 || shape.dim[0] < 0 || shape.dim[0] > Longest ||
      !worksOnElements(op) || isDearOp(op))
    return opKind(op) == OpArange;
  int patterns = 0;
  int64_t constant;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirOperation source = definingOp(operandOf(op, i));
    if (!constantInt(operandOf(op, i), &constant) &&
        (!source.ptr || patterns++ || !isShortPattern(source)))
      return false;
  }
  return true;
}

// What an element costs, if all that it comes from is inlined.
static void noteCost(Inliner *inliner, MlirOperation op) {
  int64_t cost = 0, words = 1;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    cost += costOf(inliner, operand);
    if (isTile(typeOf(operand)))
      words = maxInt(words, elementBits(typeOf(operand)) / 32);
  }
  if (opKind(op) == OpBroadcast || isShortPattern(op))
    cost = 0; // A broadcast's operand is free, or else has a buffer.
  else if (isDearOp(op))
    cost += DearOpCost;
  else if (worksOnElements(op) || opKind(op) == OpLoad)
    cost += words;
  mapSet(&inliner->costs, resultOf(op).ptr,
         (void *)(intptr_t)minInt(cost, MostAddressCost));
}

// Ends a chain that is too long for one loop, as an unrolled sum can be. Its
// size is then noted as 0, and any other op's is at least 1.
static void noteSize(Inliner *inliner, MlirOperation op) {
  enum { LoadSize = 16, MostSize = 512 };
  intptr_t size = opKind(op) == OpLoad ? LoadSize : 1;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    size += (intptr_t)mapGet(&inliner->sizes, operandOf(op, i).ptr);
  if (size <= MostSize || isShapeOp(opKind(op)))
    mapSet(&inliner->sizes, resultOf(op).ptr, (void *)size);
}

// Whether each element of the store goes where the load's came from, if the two
// meet at all. Two views that meet are identical.
static bool storesInPlace(const Access *load, const Access *store) {
  if (!sameValue(load->memory, store->memory) &&
      !(isViewParameter(load->memory) && isViewParameter(store->memory)))
    return false;
  Shape rest = shapeOf(store->type);
  for (int axis = 0; axis < load->rank; axis++) {
    if (!sameValue(load->index[axis], store->index[axis]) ||
        load->step[axis] != store->step[axis] ||
        isTile(typeOf(load->index[axis])))
      return false;
    if (load->step[axis] >= 0)
      rest.dim[load->step[axis]] = 1;
  }
  return !withoutUnitAxes(rest).rank;
}

static bool mayChange(const Inliner *inliner, MlirOperation load,
                      const Readers *readers) {
  const Timeline *timeline = &inliner->timeline;
  Access read = accessOf(load);
  FOR_EACH (write, inliner->writes) {
    int64_t start = startOf(timeline, *write);
    if (start < startOf(timeline, load) ||
        start > endOf(timeline, readers->last))
      continue;
    Access written = accessOf(*write);
    if (opKind(*write) == OpAtomic && !stringAttrIs(*write, "order", "relaxed"))
      return true;
    if (mayAlias(read.memory, written.memory) &&
        !(sameOp(*write, readers->last) && !readers->isMoved &&
          storesInPlace(&read, &written)))
      return true;
  }
  return false;
}

// Whether it is a matrix whose columns, and not its rows, lie along memory.
static bool isTurned(MlirOperation op) {
  Shape shape = valueShape(resultOf(op));
  if (shape.rank != 2 || minInt(shape.dim[0], shape.dim[1]) < LeastTurned)
    return false;
  Access access = opKind(op) == OpLoad ? accessOf(op) : (Access){0};
  return access.rank ? !access.step[access.rank - 1]
                     : opKind(op) == OpTranspose;
}

static bool shouldInline(Inliner *inliner, MlirOperation op) {
  Readers readers = readersOfTile(&inliner->timeline, resultOf(op));
  int64_t cost = costOf(inliner, resultOf(op));
  bool isLoad = opKind(op) == OpLoad;
  if (!mapGet(&inliner->sizes, resultOf(op).ptr) ||
      (isLoad && (readers.isInParts || mayChange(inliner, op, &readers))))
    return false;
  if (isTurned(op) && !readers.isAddress && opKind(readers.last) != OpDot)
    return false;
  if (!cost || isShapeOp(opKind(op)) ||
      (readers.isAddress && !isLoad && isInteger(typeOf(resultOf(op))) &&
       cost < MostAddressCost))
    return true;
  return !readers.isRepeated && (!readers.isShared || cost <= BufferCost);
}

// The lowering makes one loop of a tile's op and a reduction just after it.
static void followSource(MlirOperation reduce) {
  MlirOperation source = definingOp(operandOf(reduce, 0));
  if (source.ptr && canInline(source) && !hasAttr(source, AttrInlined) &&
      mlirBlockEqual(mlirOperationGetBlock(source),
                     mlirOperationGetBlock(reduce)))
    mlirOperationMoveAfter(reduce, source);
}

bool inlineTiles(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  eraseDeadOps(arena, kernel);
  Inliner inliner = {
      timelineOf(arena, kernel), {arena}, {arena}, nestedWrites(arena, kernel)};
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops) {
    removeAttr(*op, AttrInlined);
    if (canInline(*op) || canInlineInParts(*op)) {
      noteCost(&inliner, *op);
      noteSize(&inliner, *op);
    }
  }
  for (intptr_t i = ops.count - 1; i >= 0; i--)
    if ((canInline(ops.at[i]) || canInlineInParts(ops.at[i])) &&
        shouldInline(&inliner, ops.at[i]))
      setUnitAttr(ops.at[i], AttrInlined);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpReduce)
      followSource(*op);
  return true;
}
