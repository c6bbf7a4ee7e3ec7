// Budget.h: how many stages of each pipeline shared memory has room for.
#ifndef TILEC_TRANSFORMS_BUDGET_H
#define TILEC_TRANSFORMS_BUDGET_H

#include "LoopPlan.h"

typedef struct {
  int occupancy;      // The blocks that share a multiprocessor.
  int groups;         // Ping-pong warpgroups, each with buffers for TMA stores.
  int64_t takenBytes; // By rings that are planned already.
} Budget;

#define LONE_BLOCK ((Budget){1, 1})

// The stages to give a loop if there is room: `usual`, unless the author or a
// switch says otherwise.
int64_t wantedStages(Arena *arena, const Pipeline *pipeline, int64_t usual);

// Sets each pipeline's stages, to under 2 if it cannot be pipelined. The free
// memory gives every ring the same number of extra stages.
void fitStages(Arena *arena, Pipelines pipelines, Budget budget, int64_t usual);
// Those that get at least two stages.
Pipelines fitting(Arena *arena, Pipelines pipelines, Budget budget);

// The registers that a thread which holds tiles may have, once
// --tile-specialize has run.
int64_t consumerRegisters(MlirOperation kernel);

#endif
