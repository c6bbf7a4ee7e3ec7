// SplitK.h: what --tile-schedule needs to split the programs of a last wave.
#ifndef TILEC_TRANSFORMS_SPLITK_H
#define TILEC_TRANSFORMS_SPLITK_H

#include "LoopPlan.h"

// A block's part of a program's loop. All are i32.
typedef struct {
  MlirValue number, count;
  MlirValue firstSlot; // The program has `count` slots of scratch memory.
} Part;

// The block runs only its part of the loop. The last one to finish a part adds
// them up, and runs the rest of the program. `slots` counts all programs'.
void splitInScratch(Arena *arena, MlirOperation loop, Part part, Formula slots);

#endif
