// CpuRoofs.h: the speeds of the CPU's memory and arithmetic. No table can list
// them, so they are measured.
#ifndef TILEC_TOOL_CPU_ROOFS_H
#define TILEC_TOOL_CPU_ROOFS_H

#include "tilec/Explain/Roofline.h"
#include "tilec/Support/Arena.h"

#include <stdbool.h>

// Fills the card and the peak, for the runtime's threads and the target's
// vectors. The CPU must be the runtime's device, and must run the target.
bool measureCpu(Arena *arena, int vectorBytes, Roofline *roofline);

#endif
