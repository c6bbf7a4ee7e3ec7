// LoopPlan.h: how a kernel's loops are software-pipelined.
//
// --tile-plan-loops decides it and records it in the IR. Later passes read it
// from there, to price it and to carry it out:
//
//   scf.for ... {
//     tile.copy "tma" ... {tile.pipeline = 0, tile.stages = 4, tile.producer}
//   } {tile.most_stages = 4}
#ifndef TILEC_TRANSFORMS_LOOPPLAN_H
#define TILEC_TRANSFORMS_LOOPPLAN_H

#include "Slice.h"

// Copies that start ahead of their use, and fill one slot of a ring together.
typedef struct {
  // The op whose body holds the copies. For an operand that is loaded once,
  // before a loop, it is that loop's parent.
  MlirOperation loop;
  Ops copies;
  // Its ring has mbarriers: all its copies are TMA's, or it has a producer.
  bool isTma;
  // A producer starts the copies. A candidate has one only if it needs one.
  bool hasProducer;
  int64_t stageBytes, stages;
  int64_t mostStages; // As many as shared memory has room for.
  int64_t spareBytes; // While planning: what is left once every ring has grown.
  // Loops that run one after another, and copy alike, go round one ring. This
  // is the number of the pipeline that owns it.
  int64_t number, ringOwner;
  // Once it is being built: its ring, and each copy's buffer with all the
  // slots.
  MlirValue ring;
  Values buffers;
} Pipeline;

typedef VEC(Pipeline) Pipelines;

enum { WidestSwizzle = 128, NarrowestSwizzle = 16, NarrowestAsyncCopy = 4 };

// A producer warp fills as many stages as fit, up to this.
enum { DeepestRing = 8 };

// PlanLoops.c. A pass that derives a variant with other needs plans it afresh.
void planLoops(Pass *pass, MlirOperation kernel);
// Does that only if an edit, or a pass that a pipeline named, has left a loop
// with no plan or with one that cannot be carried out.
PassFunction ensurePlan;

static inline bool isTmaCopy(MlirOperation copy) {
  return stringAttrIs(copy, "engine", "tma");
}

// Whether each tile that the loop carries passes only through MMAs with no
// scale.
bool onlyAccumulates(Arena *arena, MlirOperation loop);
// The registers of a thread that an MMA's result takes, with those of the sum
// that its loop scales it into, if mma.sync leaves that to the threads.
int64_t accumulatorWords(MlirOperation mma);

void addCopy(Arena *arena, Pipeline *pipeline, MlirOperation copy);
void recordPipeline(const Pipeline *pipeline);
void clearPlan(Arena *arena, MlirOperation kernel);

// The pipelines that are still to be built, in the order of their numbers.
Pipelines plannedPipelines(Arena *arena, MlirOperation kernel);
// One entry for each pipelined loop, with the copies of all its pipelines.
Pipelines pipelinedLoops(Arena *arena, MlirOperation kernel);

#endif
