// SplitK.h: what --tile-schedule needs to split the programs of a last wave.
#ifndef TILEC_TRANSFORMS_SPLITK_H
#define TILEC_TRANSFORMS_SPLITK_H

#include "LoopPlan.h"

// What a block leaves in scratch memory for a part of this loop.
int64_t partBytes(Arena *arena, MlirOperation loop);

// A block's part of a program's loop. Both are i32.
typedef struct {
  MlirValue number, count;
} Part;

// The block runs only its part of the loop. Unless that is the whole, it then
// leaves the accumulators in one of `slots` slots of scratch memory, and skips
// the rest of the program.
void splitInScratch(Arena *arena, MlirOperation loop, Part part, MlirValue slot,
                    Formula slots);

// Turns a copy of the kernel into the launch that finishes such programs. It
// starts with the tile.split_k_sum that is returned, in which the caller sets
// the slots and the warps.
MlirOperation replaceLoopBySum(Pass *pass, MlirOperation kernel);
// Whether the rest of that kernel needs all of a program's warps in one block.
bool warpsMeet(Pass *pass, MlirOperation sum);

#endif
