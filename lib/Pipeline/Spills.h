// Spills.h: finds, in ptxas's report, the kernels that a second build should
// mend, with more warps or with no limit on registers.
#ifndef TILEC_PIPELINE_SPILLS_H
#define TILEC_PIPELINE_SPILLS_H

#include "tilec/IR/Ops.h"
#include "tilec/Support/Text.h"

typedef struct {
  const char *symbol;
  const char *key; // What names it in tile.spilled.
  int badBytes;
} Suspect;
typedef VEC(Suspect) Suspects;

// Call it before the module is lowered. The context owns the strings.
Suspects listSuspects(Arena *arena, MlirOperation module);
// The value for tile.spilled; null if none of them spills badly.
MlirAttribute findSpills(MlirContext context, Suspects suspects,
                         const char *ptxasLog);

#endif
