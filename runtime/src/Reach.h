// Reach.h: refuse memory that belongs to another device.
//
// A GPU that is given host memory faults later, with no word of the argument,
// and a CPU that is given a GPU's memory crashes.
#ifndef TILEC_RUNTIME_REACH_H
#define TILEC_RUNTIME_REACH_H

#include "Call.h"
#include "Driver.h"

// Each looks at the first byte alone, and refuses only what is surely wrong.
TilecStatus checkReach(const Scope *scope, const char *name, uint64_t address)
    PRIVATE(checkReach);
TilecStatus checkArgumentsReach(const Scope *scope, const Call *call)
    PRIVATE(checkArgumentsReach);

#endif
