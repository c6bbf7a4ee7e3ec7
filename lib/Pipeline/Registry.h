// Registry.h: the passes and sequences that are known by name.
#ifndef TILEC_PIPELINE_REGISTRY_H
#define TILEC_PIPELINE_REGISTRY_H

#include "tilec/Transforms/Passes.h"

typedef VEC(const PassInfo *) PassList;

// Those that run without being named, in order. The conversion is the last.
PassList usualPasses(void);

// Places in usualPasses(), from `first` up to but not including `end`.
typedef struct {
  intptr_t first, end;
} PassRange;

// Of a usual pass or a sequence. For any other name it is empty, at 0.
PassRange findUsual(const char *name);
// Appends the names, with commas between them.
void listPasses(PassRange range, Text *list);

#endif
