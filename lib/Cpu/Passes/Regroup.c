// Regroup.c: order programs so that neighbours share what they have packed.
//
// A thread runs a range of programs, one after another. In a matmul, those with
// one `program_id(1)` multiply by the same columns of b. So the grid's other
// axis is made the fastest, in tile.order, and the dot is marked
// tile.keeps_packed: its packed operand outlasts the program, with the
// addresses that it came from, and the next program packs only if they differ.
// The group then costs what one tall tile would.
//
// With no matmul, the fastest axis is the one that walks along rows of memory.
// A kernel with atomics keeps its order, as a program may wait for an earlier
// one. The pass also estimates a program's clocks, by which a launch decides
// how many threads to wake.

#include "Readers.h"

#include "tilec/Dialect/Trace.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

enum { GridAxes = 3, EveryAxis = (1 << GridAxes) - 1 };

// Marks the axes of the grid along which a value may differ.
static unsigned gridAxesOf(Map *known, MlirValue value) {
  enum { Known = 1 << GridAxes };
  unsigned axes = (uintptr_t)mapGet(known, value.ptr);
  if (axes)
    return axes & EveryAxis;
  MlirOperation op = definingOp(value);
  if (opKind(op) == OpProgramId)
    return 1u << getIntAttr(op, "axis", 0);
  if (isControlFlow(opKind(op)))
    return EveryAxis;
  for (intptr_t i = 0; op.ptr && i < mlirOperationGetNumOperands(op); i++)
    axes |= gridAxesOf(known, operandOf(op, i));
  mapSet(known, value.ptr, (void *)(uintptr_t)(axes | Known));
  return axes;
}

// Whether the tile follows from scalars, and from memory that is constant for
// as long as programs read it. Another program's write to it would be a race.
// This program's would be too, since another has read it, unless that was this
// same one, on an earlier trip of a loop.
static bool canKeep(Arena *arena, Map *seen, MlirValue tile) {
  if (!isTile(typeOf(tile)) || mapGet(seen, tile.ptr))
    return true;
  mapValue(seen, tile, tile);
  if (!isInlined(tile))
    return false;
  MlirOperation op = definingOp(tile);
  if (opKind(op) == OpLoad) {
    MlirValue read = rootMemory(operandOf(op, 0));
    Values rivals = writtenRound(arena, op);
    // Two views are identical or disjoint, which the lowering tests.
    FOR_EACH (written, rivals)
      if (sameValue(read, *written) || !isViewParameter(read) ||
          !isViewParameter(*written))
        return false;
  }
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!canKeep(arena, seen, operandOf(op, i)))
      return false;
  return true;
}

static unsigned longAxes(MlirOperation kernel) {
  unsigned axes = 0;
  for (int axis = 0; axis < GridAxes; axis++) {
    Formula size = formulaAt(getAttr(kernel, AttrGrid), axis);
    axes |= (unsigned)(size && !formulaIs(size, 1)) << axis;
  }
  return axes;
}

// Returns the axes along which programs share an operand.
static unsigned keepOperands(Arena *arena, MlirOperation kernel, Map *axes) {
  unsigned sharing = 0, grid = longAxes(kernel);
  Ops dots = nestedOpsOfKind(arena, kernel, OpDot);
  FOR_EACH (dot, dots) {
    MlirValue right = operandOf(*dot, 1);
    if (!grid)
      continue;
    if (!canKeep(arena, &(Map){arena}, right)) {
      refuse(
          *dot, "kept operand",
          "it comes from a stored tile, or from memory that its loop writes");
      continue;
    }
    setUnitAttr(*dot, AttrKeepsPacked);
    if (!sharing)
      sharing = grid & ~gridAxesOf(axes, right);
  }
  return sharing;
}

// The axes that move a store along its rows, and not from one row to another.
static unsigned axesAlongRows(Arena *arena, MlirOperation kernel, Map *axes) {
  Ops stores = nestedOpsOfKind(arena, kernel, OpStore);
  if (!stores.count)
    return 0;
  Access access = accessOf(stores.at[0]);
  unsigned along = gridAxesOf(axes, access.index[access.rank - 1]);
  for (int axis = 0; axis < access.rank - 1; axis++)
    along &= ~gridAxesOf(axes, access.index[axis]);
  return along;
}

//===--- Work -------------------------------------------------------------===//

// What stands for a count that the host cannot know, and bounds that keep the
// estimate from overflowing.
enum { UnknownCount = 32, MostCount = 1 << 20, MostWork = 1 << 30 };

static Formula boundedCount(MlirOperation op, Formula count) {
  return !count || varies(count) ? launchNumber(op, UnknownCount)
                                 : smaller(larger(count, 0), MostCount);
}

static Formula workOfOp(Tracer *tracer, MlirOperation op) {
  OpKind kind = opKind(op);
  MlirValue tile = kind == OpStore                  ? accessOf(op).value
                   : hasTrait(kind, TraitReduces)   ? operandOf(op, 0)
                   : mlirOperationGetNumResults(op) ? resultOf(op)
                                                    : NO_VALUE;
  if (!tile.ptr || hasTrait(kind, TraitCopiesElements))
    return launchNumber(op, 0);
  Shape shape = valueShape(tile);
  int64_t bytes = elementBytes(typeOf(tile));
  if (kind == OpDot)
    bytes *= valueShape(operandOf(op, 0)).dim[1];
  for (int axis = 0; axis < shape.rank; axis++)
    bytes *= shape.dim[axis] == DYNAMIC_SIZE ? 1 : shape.dim[axis];
  // A core multiplies two vectors in a clock, and moves a quarter of one.
  int vector = cpuOf(op)->vectorBytes;
  int64_t clocks = ceilDiv(bytes, isAccess(kind) ? vector / 4 : 2 * vector);
  Formula work = launchNumber(op, minInt(clocks, MostWork));
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] == DYNAMIC_SIZE)
      return times(work, boundedCount(op, traceLength(tracer, tile, axis)));
  return work;
}

static Formula workOf(Tracer *tracer, MlirOperation holder) {
  Formula total = launchNumber(holder, 0);
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(holder); i++)
    FOR_EACH_OP (op, blockOf(holder, i)) {
      Formula work =
          isControlFlow(opKind(op)) ? workOf(tracer, op) : workOfOp(tracer, op);
      total = normalForm(plus(total, work));
    }
  if (total && hasTrait(opKind(holder), TraitLoops))
    total = times(smaller(total, MostWork),
                  boundedCount(holder, opKind(holder) == OpFor
                                           ? traceTrips(tracer, holder)
                                           : NULL));
  return total;
}

bool regroupPrograms(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  unsigned fastest = 0;
  if (!nestedOpsOfKind(arena, kernel, OpAtomic).count &&
      switchIsOn(kernel, "regroup")) {
    Map axes = {arena};
    fastest = keepOperands(arena, kernel, &axes);
    if (!nestedOpsOfKind(arena, kernel, OpDot).count)
      fastest = axesAlongRows(arena, kernel, &axes);
  }
  int64_t first = fastest ? floorLog2(lowestBit(fastest)) : 0;
  int64_t order[GridAxes] = {first, !first, first == 2 ? 1 : 2};
  setIntsAttr(kernel, AttrOrder, order, GridAxes);
  Formula work = workOf(&(Tracer){{arena}}, kernel);
  if (work && fitsLaunch(work))
    setFormulaAttr(kernel, AttrWork, work);
  return true;
}
