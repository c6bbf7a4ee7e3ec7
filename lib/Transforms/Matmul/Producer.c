#include "Producer.h"

#include "tilec/Analysis/Memory.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

bool leavesRegistersForProducer(MlirOperation kernel, int consumerWarps) {
  // Beside two warpgroups, a producer that keeps its registers leaves each
  // thread 168. MMAs need their operands there too.
  enum { MostAccumulatorWords = 96 };
  if (consumerWarps <= GroupWarps ||
      hasFeature(targetOf(kernel), FeatureSetmaxnreg))
    return true;
  Arena arena = {0};
  int64_t words = 0;
  Ops mmas = nestedOpsOfKind(&arena, kernel, OpMma);
  FOR_EACH (mma, mmas)
    words += accumulatorWords(*mma);
  arenaFree(&arena);
  return words <= MostAccumulatorWords;
}

bool mayHaveProducer(MlirOperation kernel) {
  if (!hasFeature(targetOf(kernel), FeatureTma))
    return refuse(kernel, "producer warp", "the target has no TMA");
  if (!leavesRegistersForProducer(kernel, warpsOf(kernel)))
    return refuse(kernel, "producer warp",
                  "the accumulators need the registers that it would take");
  // setmaxnreg moves registers between whole warpgroups, and with three
  // consumer warpgroups each would get too few.
  int warps = warpsOf(kernel);
  return switchAllows(kernel, "producer warp", "specialize") &&
         (warps == GroupWarps || warps == 2 * GroupWarps ||
          refuse(kernel, "producer warp", "it needs 4 or 8 other warps, not %d",
                 warps));
}

// A producer is not ordered with the consumers' accesses anywhere in the
// kernel. Being given to TMA, a copy has passed most of that test already.
static bool canReadAnyTime(Arena *arena, MlirOperation copy) {
  MlirValue memory = operandOf(copy, 0);
  return !isExposedWithin(arena, memory, kernelOf(copy)) &&
         (isTmaCopy(copy) || !earlyReadObstacle(arena, memory, kernelOf(copy)));
}

bool addPipelineToSlice(Slice *slice, const Pipeline *pipeline) {
  FOR_EACH (copy, pipeline->copies)
    if (!canReadAnyTime(slice->arena, *copy) ||
        !addAddressToSlice(slice, *copy))
      return false;
  for (MlirOperation op = pipeline->loop; opKind(op) != OpFunc;
       op = parentOf(op))
    if (!addControlToSlice(slice, op))
      return false;
  return true;
}

const char *producerObstacle(Arena *arena, const Pipeline *pipeline) {
  // A producer fills a slot at the last copy, but its consumer waits at the
  // first, so with another ring in between each could wait for the other.
  MlirOperation last = pipeline->copies.at[pipeline->copies.count - 1];
  for (MlirOperation op = pipeline->copies.at[0]; !sameOp(op, last);
       op = nextOp(op))
    if (nestedOpsOfKind(arena, op, OpCopy).count)
      return "a loop or a branch with copies lies between those of its loop";
  Slice slice = producerSlice(arena, kernelOf(last));
  return addPipelineToSlice(&slice, pipeline)
             ? NULL
             : "its loop's addresses or bounds need the loop's own results, a "
               "tile that threads exchange, or memory that the kernel writes";
}

bool needsHandover(Arena *arena, const Pipeline *pipeline) {
  Slice slice = producerSlice(arena, kernelOf(pipeline->loop));
  return addPipelineToSlice(&slice, pipeline) && slice.handed.count;
}

// The cp.async instructions that a thread would issue for one slot.
static int64_t instructionsOn(const Pipeline *pipeline, int warps,
                              bool onlyGathers) {
  int64_t count = 0;
  FOR_EACH (copy, pipeline->copies) {
    Access access = accessOf(*copy);
    if (isTmaCopy(*copy) || (onlyGathers && isBlockAccess(&access)))
      continue;
    Layout layout = layoutOf(access.type);
    layout.threadBits = LaneBits + floorLog2(warps);
    count += registerCount(&layout) / vectorInUse(*copy).length;
  }
  return count;
}

int copyingWarps(const Pipeline *pipeline) {
  enum { MostForOneWarp = 8 };
  int64_t count = instructionsOn(pipeline, 1, false);
  return count > MostForOneWarp ? GroupWarps : count > 0;
}

// Whether wgmma's accumulators leave no registers for a second block, whose
// MMAs would otherwise run while this one works out addresses.
static bool runsAlone(Arena *arena, MlirOperation loop) {
  enum { SharedAccumulator = 64 };
  int64_t words = 0;
  Ops mmas = nestedOpsOfKind(arena, loop, OpMma);
  FOR_EACH (mma, mmas)
    if (planOf(*mma).unit == UnitWgmma)
      words += wordsHeld(typeOf(resultOf(*mma)));
  return warpsOf(loop) > GroupWarps && words > SharedAccumulator;
}

bool suitsProducer(Arena *arena, const Pipeline *pipeline) {
  // Each gathered vector keeps an address in the producer's few registers.
  enum { MostInstructions = 36, MostGathers = 18 };
  MlirOperation kernel = kernelOf(pipeline->loop);
  bool hasTma = false;
  FOR_EACH (copy, pipeline->copies)
    hasTma |= isTmaCopy(*copy);
  if (!hasTma && !(hasAttr(kernel, AttrSmall) && switchIsOn(kernel, "tma") &&
                   runsAlone(arena, pipeline->loop)))
    return false;
  if (instructionsOn(pipeline, GroupWarps, false) > MostInstructions ||
      instructionsOn(pipeline, GroupWarps, true) > MostGathers)
    return refuse(pipeline->copies.at[0], "producer warp",
                  "its loop has too many cp.async copies for one warpgroup");
  // A lone warpgroup that needs other blocks beside it cannot spare the
  // registers for a second.
  return copyingWarps(pipeline) < GroupWarps || warpsOf(kernel) > GroupWarps ||
         (!hasAttr(kernel, AttrSmallBlocks) &&
          onlyAccumulates(arena, pipeline->loop));
}
