// Cost.h: an estimate of a variant's time, as a formula, so that the
// runtime can pick among variants by the sizes of a call.
#ifndef TILEC_TRANSFORMS_COST_H
#define TILEC_TRANSFORMS_COST_H

#include "LoopPlan.h"

// About how often the loops round `op` run it in one program.
Formula repeatsOf(MlirOperation op);
// About how many iterations a loop has. tile.trips overrides it.
Formula tripsOf(MlirOperation loop);

// What one block does for one program. Null formulas if it has no pipeline.
typedef struct {
  Formula clocks; // On a card that is otherwise idle.
  Formula energy; // In clocks of a card that is fully busy.
  Formula bytes;  // Of the views that the pipelines of all the programs read.
  // Hundredths of the bytes that L2 serves to this block alone; or null.
  Formula unshared;
  Formula written; // In bytes.
  Formula epilogue;
  int64_t start; // The prologue, until the first operands arrive.
  // The time that operands take from L2, as a percentage of the MMAs' time.
  int64_t traffic;
} Work;

// How a call's work is dealt out.
typedef struct {
  Formula blocks; // If each program had its own, or its own cluster.
  // With a split tail: the blocks or clusters of the last wave, and how many
  // parts each is cut into.
  Formula tail, parts;
} Waves;

// How many blocks of a cluster should share the loop, from 2 to `most`.
Formula chooseWays(MlirOperation loop, int most);
// How many parts to cut it into, in `tail` units of work that `room` blocks or
// clusters are to share.
Formula chooseParts(MlirOperation loop, Formula tail, Formula room);

Work measureWork(Pass *pass, MlirOperation kernel);
// Sets tile.cost, once the kernel is scheduled.
void setCost(Arena *arena, MlirOperation kernel, const Work *work,
             const Waves *waves);

#endif
