// Budget.h: how many stages of each pipeline shared memory has room for.
#ifndef TILEC_TRANSFORMS_BUDGET_H
#define TILEC_TRANSFORMS_BUDGET_H

#include "LoopPlan.h"

typedef struct {
  int occupancy;      // The blocks that share a multiprocessor.
  int teams;          // The warpgroups that each need buffers for TMA stores.
  int64_t takenBytes; // By rings that are planned already.
} Budget;

#define LONE_BLOCK ((Budget){1, 1})

// The stages to give a loop if there is room: `usual`, unless the author or a
// switch says otherwise.
int64_t wantedStages(Arena *arena, const Pipeline *pipeline, int64_t usual);

// Sets the stages of each, which is under 2 for one that cannot be pipelined.
// Every ring grows alike.
void fitStages(Arena *arena, Pipelines pipelines, Budget budget, int64_t usual);
// Those that get at least two stages.
Pipelines fitting(Arena *arena, Pipelines pipelines, Budget budget);

#endif
