// Pick.h: reductions that only pick one position of their axis.
#ifndef TILEC_CONVERSION_PICK_H
#define TILEC_CONVERSION_PICK_H

#include "Lowering.h"

// Returns false, having built nothing, for any other reduction.
bool lowerPick(Lowering *l, MlirOperation reduce);

#endif
