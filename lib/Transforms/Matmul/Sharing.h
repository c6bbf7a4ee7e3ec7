// Sharing.h: how a kernel's pipelined copies vary over its grid. Which do
// neighbouring programs share, and do all programs make as many?
#ifndef TILEC_TRANSFORMS_SHARING_H
#define TILEC_TRANSFORMS_SHARING_H

#include "LoopPlan.h"

// A fourth bit beside the grid's three axes, for a value that does not follow
// from the program's ids alone.
enum { Unforeseen = 8, AllAxes = 7 | Unforeseen };

typedef struct {
  Map axes;   // From a value to the grid axes that it may vary along, as bits.
  Ops copies; // Those of rings with mbarriers.
  int64_t sharedBytes[3]; // Read alike by neighbours along each axis.
  int order[3];           // The axes, from the most shared.
  bool isChained;         // A loop works between its MMAs, as attention's does.
  unsigned varying; // The axes along which programs make more copies or fewer.
} Sharing;

Sharing findSharing(Pass *pass, MlirOperation kernel, Pipelines loops);
// Whether neighbours along the axis copy the same elements.
bool isSharedAlong(const Sharing *sharing, MlirOperation copy, int axis);
bool hasOneProgram(MlirOperation kernel, int axis);

#endif
