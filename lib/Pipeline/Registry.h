// Registry.h: the passes and sequences that are known by name.
#ifndef TILEC_PIPELINE_REGISTRY_H
#define TILEC_PIPELINE_REGISTRY_H

#include "tilec/Transforms/Passes.h"

typedef VEC(const PassInfo *) PassList;

// Those that run without being named, in order, for a CPU or for a GPU.
PassList usualPasses(bool isForCpu);
// The place of the pass that leaves the tile dialect.
intptr_t conversionIn(PassList usual);

// Places in the usual passes, from `first` up to but not including `end`.
typedef struct {
  intptr_t first, end;
} PassRange;

// Of a usual pass or a sequence. For any other name it is empty, at 0.
PassRange findUsual(PassList usual, const char *name);
// Appends the names, with commas between them.
void listPasses(PassList usual, PassRange range, Text *list);

#endif
