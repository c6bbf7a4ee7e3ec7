// Widths.c: let the host choose how wide a matmul's tiles are, for each call.
//
//   n = program_id(1) * 256              n = program_id(1) * $width
//   copy b[n : n + 256, ..]        ->    copy b[n : n + $width, ..]
//   acc = mma(..)                        acc = mma(..), on $width columns
//   c[.., n : n + 256] = acc             view(c[:, : n + $width])[..] = acc
//
// With fixed tiles, a grid seldom comes to whole waves, and its last tiles hang
// over the edge. wgmma has an instruction for every width, so one function can
// hold several, and branch to the one that the call wants. Its registers and
// buffers stay those of the widest. Results are unchanged, bit for bit.
//
// --tile-find-columns proves that this is allowed, while the kernel is still in
// its plain form. --tile-choose-width does it, once the loop has its plan.

#include "Widths.h"
#include "Cost.h"
#include "Separable.h"
#include "Sharing.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// A tensor map has five axes, and a store through a subview adds two.
enum { MostStoredAxes = 3 };

static const char form[] = "run-time width";

bool findColumns(Pass *pass, MlirOperation kernel) {
  Cut cut;
  if (hasFeature(pass->target, FeatureWgmma) &&
      findSeparableCut(kernel, 1, &cut, &(TileAxes){{pass->arena}}))
    setIntAttr(kernel, AttrColumnAxis, cut.axis);
  return true;
}

Formula programsAlong(MlirOperation op, int axis) {
  MlirOperation kernel = kernelOf(op);
  return hasAttr(kernel, AttrWidth) &&
                 getIntAttr(kernel, AttrColumnAxis, -1) == axis
             ? launchVariable(op, "$across")
             : gridSize(op, axis);
}

Formula programsInAll(MlirOperation op) {
  return times(times(programsAlong(op, 0), programsAlong(op, 1)),
               programsAlong(op, 2));
}

static const char *obstacleTo(Arena *arena, MlirOperation kernel,
                              const Cut *cut) {
  Ops mmas = nestedOpsOfKind(arena, kernel, OpMma);
  FOR_EACH (mma, mmas)
    if (planOf(*mma).unit != UnitWgmma || planOf(*mma).warps[1] > 1 ||
        liveMatmul(*mma).n != cut->length || cut->length > WidestWgmma ||
        cut->length % WidthStep || addsInSteps(*mma))
      return "it needs wgmmas that span the tile, and add in one step";
  FOR_EACH (placement, cut->placements)
    if (hasAttr(placement->access, AttrTma) &&
        accessOf(placement->access).rank > MostStoredAxes)
      return "it stores to a view of too many axes";
  return meetsStoresInPlace(arena, kernel, mayAlias)
             ? NULL
             : "it may read other elements of what it writes";
}

// Each width costs ptxas a third of a function. Below three quarters of the
// tile, another variant would have more stages.
static int64_t leastWidth(int64_t length) {
  // So narrow a tile serves short calls, which the branches slow by 3%.
  enum { Narrow = 64, MostOthers = 3 };
  if (length <= Narrow)
    return length;
  return maxInt(roundUp(length * 3 / 4, WidthStep),
                length - MostOthers * WidthStep);
}

// Whether a program has so little to load that its stores decide, if they would
// leave their cache lines with another width; or null. They would lose more by
// that than the waves could gain.
static Formula isBoundByStores(Arena *arena, MlirOperation kernel,
                               const Cut *cut) {
  enum { LoadsToStores = 8 };
  int64_t stored = 0;
  FOR_EACH (placement, cut->placements) {
    Access access = accessOf(placement->access);
    if (access.value.ptr && placement->viewAxis == access.rank - 1)
      stored += elementCount(liveShape(placement->access)) *
                elementBytes(access.type);
  }
  Pipelines loops = pipelinedLoops(arena, kernel);
  return stored && loops.count
             ? below(times(tripsOf(loops.at[0].loop), loops.at[0].stageBytes),
                     LoadsToStores * stored)
             : NULL;
}

// A cluster lies within one group of multiprocessors, but pairs fill the card.
static Formula clustersAtOnce(MlirOperation kernel, Formula blocks) {
  const Costs *costs = targetOf(kernel)->costs;
  Formula all = multiprocessors(kernel);
  Formula grouped = over(times(over(times(all, costs->groupedPercent), 100),
                               over(costs->groupMultiprocessors, blocks)),
                         costs->groupMultiprocessors);
  return larger(ifElse(above(blocks, 2), grouped, over(all, 2)), 1);
}

// The most tiles that take no more waves than the widest would, or where a call
// is split along its depth, that leave each as many blocks. The tiles then
// share the columns evenly.
static Formula chooseWidth(Arena *arena, MlirOperation kernel, const Cut *cut) {
  enum { Overhang = 16 }; // The last tile may add this part of the columns.
  Formula others = launchNumber(kernel, 1);
  for (int axis = 0; axis < 3; axis++)
    if (axis != cut->axis && !hasOneProgram(kernel, axis))
      others = times(others, gridSize(kernel, axis));
  Formula fewest = gridSize(kernel, cut->axis),
          programs = nameValue(kernel, times(others, fewest)),
          ways = getFormulaAttr(kernel, AttrSplitK);
  Formula room = ways
                     ? nameValue(kernel, clustersAtOnce(kernel, ways))
                     : times(multiprocessors(kernel), plannedOccupancy(kernel));
  Formula slots = times(cdiv(programs, room), room);
  if (hasAttr(kernel, AttrSplitTail))
    slots = over(slots, larger(over(room, programs), 1));
  int64_t least = leastWidth(cut->length);
  Formula tiles =
      smaller(over(slots, others),
              over(plus(cut->size, over(cut->size, Overhang)), least));
  Formula steps = cdiv(cut->size, times(larger(tiles, fewest), WidthStep));
  Formula width = larger(times(steps, WidthStep), least);
  Formula isBound = isBoundByStores(arena, kernel, cut);
  return isBound
             ? ifElse(both(above(programs, room), isBound), cut->length, width)
             : width;
}

// TMA copies less. Any other access to what the kernel writes gets a view that
// ends with the program's columns. The rest may read their neighbours'.
static void narrowAccess(Arena *arena, const Placement *placement,
                         Formula width) {
  MlirOperation op = placement->access;
  Access access = accessOf(op);
  if (opKind(op) == OpCopy && isTmaCopy(op)) {
    setIntAttr(op, AttrNarrowed, placement->tileAxis);
    return;
  }
  if (!isWrittenWithin(arena, access.memory, kernelOf(op)))
    return;
  Builder b = builderBefore(op);
  MlirValue end = buildBinary(
      &b, OpAddI, buildResize(&b, access.index[placement->viewAxis], 64, true),
      buildLaunchValue(&b, intType(b.context, 64), width));
  mlirOperationSetOperand(
      op, 0, buildCutView(&b, arena, access.memory, placement->viewAxis, end));
  setIntAttr(op, AttrNarrowed, placement->tileAxis);
}

bool chooseWidths(Pass *pass, MlirOperation kernel) {
  Arena *arena = pass->arena;
  int axis = (int)getIntAttr(kernel, AttrColumnAxis, -1);
  Cut cut;
  if (axis < 0 ||
      !(hasAttr(kernel, AttrPersistent) || hasAttr(kernel, AttrSplitK)) ||
      hasAttr(kernel, AttrFallback) || hasAttr(kernel, AttrBlocks) ||
      hasOneProgram(kernel, axis) || !findCut(arena, kernel, axis, &cut) ||
      leastWidth(cut.length) >= cut.length ||
      !switchAllows(kernel, form, "widths"))
    return true;
  const char *obstacle = obstacleTo(arena, kernel, &cut);
  if (obstacle) {
    refuse(kernel, form, "%s", obstacle);
    return true;
  }

  Formula width = addLet(kernel, "$width", chooseWidth(arena, kernel, &cut));
  Formula across = addLet(kernel, "$across", cdiv(cut.size, width));
  addGuard(kernel, atMost(across, gridLimit(kernel, axis)));
  setFormulaAttr(kernel, AttrWidth, width);
  setIntAttr(kernel, AttrLeastWidth, leastWidth(cut.length));
  remark(kernel, "the host chooses the tiles' width, from %d to %d",
         (int)leastWidth(cut.length), (int)cut.length);

  Builder b = builderBefore(cut.start);
  mlirOperationSetOperand(
      cut.start, 1, buildLaunchValue(&b, typeOf(resultOf(cut.start)), width));
  FOR_EACH (placement, cut.placements)
    narrowAccess(arena, placement, width);
  eraseDeadOps(arena, kernel);
  return true;
}
