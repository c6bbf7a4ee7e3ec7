// PlanLoops.c: decide how each loop of copies is software-pipelined.
//
//   for k:                for k {tile.most_stages = 4}:
//     copy(k)        ->     copy(k) {tile.pipeline = 0, tile.stages = 4,
//     use the copy                   tile.producer}
//
// The plan says which copies start ahead of their use, by how many stages, and
// whether a producer warp starts them. For the kernel, it says whether blocks
// are persistent, and whether two warpgroups play ping-pong or several blocks
// share a multiprocessor. All of these compete for shared memory, so they are
// decided together. Nothing changes yet: later passes price the plan, and carry
// it out.

#include "Budget.h"
#include "Candidates.h"
#include "Halves.h"
#include "Nests.h"
#include "Sharing.h"
#include "Tiles.h"

#include "tilec/Analysis/Scratch.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

// With no producer, each stage costs the threads an iteration of prologue.
enum { UsualStages = 4 };

//===--- The kernel -------------------------------------------------------===//

static bool canPersist(MlirOperation kernel, const Sharing *sharing) {
  if (!sharing->copies.count || hasAttr(kernel, AttrSplitK))
    return false;
  if (warpsOf(kernel) < GroupWarps && hasAttr(kernel, AttrSmallBlocks))
    return refuse(kernel, "persistent blocks",
                  "its %d warps are meant to share a multiprocessor",
                  warpsOf(kernel));
  if (sharing->varying & ~(1u << sharing->order[0]))
    return refuse(kernel, "persistent blocks",
                  "programs may differ in how much they copy");
  return switchAllows(kernel, "persistent blocks", "persistent");
}

// With ping-pong, the two warpgroups share one ring, and have shared memory of
// their own only for TMA stores and for one change of layout.
static bool takesPingPong(Arena *arena, MlirOperation kernel,
                          const Sharing *sharing, Pipelines loops) {
  // A program with more warps has a second warpgroup already.
  if (warpsOf(kernel) != GroupWarps)
    return false;
  if (sharing->varying)
    return refuse(kernel, "ping-pong", "programs differ in how much they copy");
  if (sharing->isChained)
    return refuse(kernel, "ping-pong", "its loop works between its MMAs");
  if (!leavesRegistersForProducer(kernel, 2 * GroupWarps))
    return refuse(kernel, "ping-pong", "its accumulators are too large");
  if (plannedOccupancy(kernel) > 1)
    return refuse(kernel, "ping-pong", "its blocks share a multiprocessor");
  if (!switchAllows(kernel, "ping-pong", "teams") ||
      !switchAllows(kernel, "ping-pong", "specialize"))
    return false;
  if (loops.count != 1 || !sameOp(parentOf(nestOf(loops.at[0].loop)), kernel))
    return refuse(kernel, "ping-pong",
                  "it needs one loop of copies, or one nest of loops, outside "
                  "any branch");
  intptr_t users = 0, conversions = 0;
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (!hasAttr(*op, AttrTma) && scratchOf(*op).bytes)
      ++*(opKind(*op) == OpConvertLayout ? &conversions : &users);
  if (users != loops.at[0].copies.count || conversions > 1 ||
      !fitting(arena, loops, (Budget){1, 2}).count)
    return refuse(kernel, "ping-pong",
                  "it needs shared memory beside its ring, its TMA stores and "
                  "one change of layout");
  return loops.at[0].isTma && mayHaveProducer(kernel) &&
         !producerObstacle(arena, &loops.at[0]) &&
         !needsHandover(arena, &loops.at[0]);
}

// What the accumulators take of a thread's registers, or else the largest tile
// of floats, if that is more.
static int64_t tileWords(Arena *arena, MlirOperation kernel) {
  int64_t accumulators = 0, largest = 0;
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles)
    if (definingKind(*tile) == OpMma)
      accumulators += wordsHeld(typeOf(*tile));
    else if (isFloat(typeOf(*tile)))
      largest = maxInt(largest, wordsHeld(typeOf(*tile)));
  return maxInt(accumulators, largest);
}

// Whether the threads start a loop's copies, and read its accumulators too.
static bool doesEverything(Arena *arena, Pipelines loops) {
  FOR_EACH (pipeline, loops)
    if (!pipeline->isTma && !onlyAccumulates(arena, pipeline->loop))
      return true;
  return false;
}

// Whether every MMA is as thin as a decoding step's. Memory bounds such a loop,
// but one block cannot keep up with it, so a wave of few blocks is slow.
static bool hasFewRows(Arena *arena, MlirOperation kernel) {
  enum { FewRows = 16 };
  Ops mmas = nestedOpsOfKind(arena, kernel, OpMma);
  FOR_EACH (mma, mmas)
    if (matmulOf(*mma).m > FewRows)
      return false;
  return true;
}

// The blocks that the registers have room for, if more than one would help.
// They fill the gaps in which a block works between its MMAs, and those that
// the short iterations of small tiles leave.
static int usefulOccupancy(Arena *arena, MlirOperation kernel,
                           const Sharing *sharing, Pipelines loops) {
  enum { FewWords = 32, FewestWords = 16 };
  int64_t words = tileWords(arena, kernel);
  int more = (words <= FewWords) + (words <= FewestWords);
  // The operands of so few rows take next to no registers.
  if (sharing->copies.count && hasFewRows(arena, kernel))
    more = (words <= 2 * FewWords) + (words <= 2 * FewestWords);
  bool hasGaps =
      hasAttr(kernel, AttrSmallBlocks)
          ? sharing->copies.count
          : hasAttr(kernel, AttrSmall) && doesEverything(arena, loops);
  if (!sharing->isChained && !(more && hasGaps))
    return 1;
  // With one warpgroup, a third block leaves each thread 128 registers, and a
  // fourth 96. With two, a second block leaves 96, and a third 72.
  return warpsOf(kernel) == GroupWarps       ? 2 + more
         : warpsOf(kernel) == 2 * GroupWarps ? 1 + more
                                             : 1;
}

// Each block must still have room for its pipelines.
static int chooseOccupancy(Arena *arena, MlirOperation kernel,
                           const Sharing *sharing, Pipelines candidates) {
  if (clusterOf(kernel) > 1 || !switchIsOn(kernel, "teams"))
    return 1;
  FOR_EACH (pipeline, candidates)
    if (pipeline->hasProducer && copyingWarps(pipeline) == GroupWarps)
      return 1;
  intptr_t pipelined = fitting(arena, candidates, LONE_BLOCK).count;
  int blocks = usefulOccupancy(arena, kernel, sharing, candidates);
  while (blocks > 1 &&
         fitting(arena, candidates, (Budget){blocks, 1}).count != pipelined)
    blocks--;
  return blocks;
}

static bool usesWgmma(Arena *arena, MlirOperation kernel) {
  Ops mmas = nestedOpsOfKind(arena, kernel, OpMma);
  return mmas.count && planOf(mmas.at[0]).unit == UnitWgmma;
}

static void planBlocks(Pass *pass, MlirOperation kernel, Pipelines candidates) {
  Arena *arena = pass->arena;
  removeAttr(kernel, AttrPersistent);
  removeAttr(kernel, AttrPingPong);
  removeAttr(kernel, AttrOccupancy);
  Pipelines loops = fitting(arena, candidates, LONE_BLOCK);
  Sharing sharing = findSharing(pass, kernel, loops);
  int occupancy = chooseOccupancy(arena, kernel, &sharing, candidates);
  if (occupancy > 1)
    setIntAttr(kernel, AttrOccupancy, occupancy);
  // The hardware packs small blocks tighter, and balances them better. But a
  // block that has few short steps of wgmma spends too long on starting.
  if (!sharing.isChained && hasAttr(kernel, AttrSmallBlocks) &&
      (sharing.varying || !usesWgmma(arena, kernel)) &&
      usefulOccupancy(arena, kernel, &sharing, candidates) > 1) {
    refuse(kernel, "persistent blocks",
           "its small tiles are meant to share a multiprocessor");
  } else if (canPersist(kernel, &sharing)) {
    setUnitAttr(kernel, AttrPersistent);
    if (takesPingPong(arena, kernel, &sharing, loops))
      setUnitAttr(kernel, AttrPingPong);
  }
}

//===--- Its loops --------------------------------------------------------===//

typedef struct {
  Arena *arena;
  Budget budget;
  int64_t count;        // Of the pipelines so far.
  int64_t preludeBytes; // The preludes' second stages.
} Planner;

// Records the pipeline, with a ring of its own if `owner` is negative. Returns
// its number.
static int64_t settle(Planner *p, Pipeline pipeline, int64_t owner) {
  enum { BarrierBytes = 16 };
  pipeline.number = p->count++;
  pipeline.ringOwner = owner < 0 ? pipeline.number : owner;
  recordPipeline(&pipeline);
  p->budget.takenBytes +=
      (owner < 0) * pipeline.stages * (pipeline.stageBytes + BarrierBytes) -
      pipeline.stageBytes;
  FOR_EACH (copy, pipeline.copies) {
    grant(*copy, "pipeline");
    if (pipeline.stages == pipeline.mostStages)
      refuse(*copy, "more stages", "shared memory has no room for another");
    if (!pipeline.isTma && isTmaCopy(*copy))
      refuse(*copy, "TMA", "another copy of its loop cannot have it");
  }
  return pipeline.number;
}

static bool producerTakes(Arena *arena, const Pipeline *pipeline) {
  const char *obstacle = producerObstacle(arena, pipeline);
  return !obstacle ||
         refuse(pipeline->copies.at[0], "producer warp", "%s", obstacle);
}

// A prelude is the copies before a loop, such as attention's Q. With a second
// stage, a persistent block loads its next program's while it works on this
// one.
static void planPrelude(Planner *p, const Pipeline *pipeline) {
  Pipeline prelude = preludeOf(p->arena, pipeline);
  if (!prelude.copies.count || hasAttr(prelude.copies.at[0], AttrPipeline) ||
      !producerTakes(p->arena, &prelude))
    return;
  bool repeats =
      hasAttr(prelude.loop, AttrPersistent) || opKind(prelude.loop) == OpFor;
  bool fits = p->preludeBytes + prelude.stageBytes <= pipeline->spareBytes;
  prelude.hasProducer = true;
  prelude.stages = 1 + (repeats && fits);
  p->preludeBytes += (prelude.stages - 1) * prelude.stageBytes;
  settle(p, prelude, -1);
}

// --tile-stagger holds a late copy for longer than the rest, so that one gets
// a ring of its own. It is numbered just before the loop's main ring.
static int64_t planForProducer(Planner *p, const Pipeline *loop,
                               int64_t owner) {
  MlirOperation late =
      switchIsOn(loop->loop, "stagger") ? lateCopy(p->arena, loop) : NO_OP;
  Pipeline main = {loop->loop, .hasProducer = true, .stages = loop->stages,
                   .mostStages = loop->mostStages};
  Pipeline held = main;
  FOR_EACH (copy, loop->copies)
    addCopy(p->arena, sameOp(*copy, late) ? &held : &main, *copy);
  if (late.ptr)
    settle(p, held, owner - 1);
  int64_t number = settle(p, main, owner);
  planPrelude(p, loop);
  return number;
}

// Returns the loops that no producer warp takes.
static Pipelines planProducer(Planner *p, MlirOperation kernel,
                              Pipelines loops) {
  fitStages(p->arena, loops, p->budget, DeepestRing);
  int64_t *numbers = ARENA_ARRAY(p->arena, int64_t, loops.count);
  Pipelines rest = {0};
  FOR_EACH (loop, loops) {
    setIntAttr(loop->loop, AttrMostStages, loop->mostStages);
    numbers[loop->number] = -1;
    if (loop->isTma && mayHaveProducer(kernel) && loop->stages >= 2 &&
        producerTakes(p->arena, loop)) {
      numbers[loop->number] =
          planForProducer(p, loop, numbers[loop->ringOwner]);
      continue;
    }
    Pipeline own = withoutProducer(p->arena, loop);
    if (own.copies.count)
      VEC_PUSH(p->arena, rest, own);
  }
  return rest;
}

// With room for one stage, each half of an iteration can still copy for the
// other.
static bool takesHalves(Arena *arena, const Pipeline *loop) {
  return wantedStages(arena, loop, UsualStages) >= 2 && !loop->isTma &&
         loop->spareBytes >= 0 && copiesInFirstHalf(arena, loop);
}

// In these loops, the threads that multiply also start the copies.
static void planConsumers(Planner *p, Pipelines loops) {
  shareRings(p->arena, loops);
  fitStages(p->arena, loops, p->budget, UsualStages);
  int64_t *numbers = ARENA_ARRAY(p->arena, int64_t, loops.count);
  FOR_EACH (loop, loops) {
    numbers[loop->number] = -1;
    if (loop->stages >= 2)
      numbers[loop->number] = settle(p, *loop, numbers[loop->ringOwner]);
    else if (takesHalves(p->arena, loop))
      settle(p, *loop, -1);
    else
      FOR_EACH (copy, loop->copies)
        refuse(*copy, "pipeline",
               wantedStages(p->arena, loop, UsualStages) < 2
                   ? "one stage was asked for"
                   : "two stages do not fit in shared memory");
  }
}

void planLoops(Pass *pass, MlirOperation kernel) {
  clearPlan(pass->arena, kernel);
  Pipelines loops = findCandidates(pass->arena, kernel);
  if (!loops.count)
    return;
  if (!hasAttr(kernel, AttrBlocks))
    planBlocks(pass, kernel, loops);
  Planner p = {pass->arena, {plannedOccupancy(kernel), pingPongGroups(kernel)}};

  planConsumers(&p, planProducer(&p, kernel, loops));
}

bool planPipelines(Pass *pass, MlirOperation kernel) {
  planLoops(pass, kernel);
  return true;
}

bool ensurePlan(Pass *pass, MlirOperation kernel) {
  return holdsPlan(pass->arena, kernel) || planPipelines(pass, kernel);
}
