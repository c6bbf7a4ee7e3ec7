// Costs.h: the constants of the cost models, for each kind of GPU.
#ifndef TILEC_HARDWARE_COSTS_H
#define TILEC_HARDWARE_COSTS_H

#include "tilec/Hardware/Targets.h"

extern const Costs hopperCosts, a100Costs, a10Costs, orinCosts, b200Costs,
    rtxBlackwellCosts;

#endif
