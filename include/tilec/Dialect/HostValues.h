// HostValues.h: the integers that the host can compute before a launch.
#ifndef TILEC_DIALECT_HOSTVALUES_H
#define TILEC_DIALECT_HOSTVALUES_H

#include "tilec/Dialect/Launch.h"

// Whether it is a scalar integer that follows from the parameters.
bool isHostValue(MlirValue value);

// Its exact formula, or null if it is not one. This adds `let` steps to the
// kernel, and `names` remembers them.
Formula hostFormula(Map *names, MlirOperation kernel, MlirValue value);

// Whether a tensor map can describe a view that the kernel makes: a subview of
// a parameter, or a view of a pointer parameter whose strides are the host's.
bool isMappable(MlirValue view);

#endif
