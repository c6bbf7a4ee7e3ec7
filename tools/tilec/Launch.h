// Launch.h: makes a call through the runtime, on the GPU or the simulator.
#ifndef TILEC_TOOL_LAUNCH_H
#define TILEC_TOOL_LAUNCH_H

#include "Call.h"

typedef struct {
  const char *target, *variant; // The module owns both.
  const char *calls;            // Lines on what a graph did.
  double seconds;               // Of one launch, if it was timed.
  // The simulator's report of a race in global memory, which is not yet shown.
  const char *race;
} LaunchReport;

// Leaves the Result of each buffer. Timing launches many more times after that.
bool launchCall(Call *call, bool timed, LaunchReport *report);

#endif
