// HostValues.h: the integers that the host can compute before a launch.
#ifndef TILEC_DIALECT_HOSTVALUES_H
#define TILEC_DIALECT_HOSTVALUES_H

#include "tilec/Dialect/Kernel.h"

// Whether it is a scalar integer that follows from the parameters.
bool isHostValue(MlirValue value);

// Its launch expression, or null if it is not one. This adds `let` lines to the
// kernel, and `names` remembers them.
const char *hostExpression(Map *names, MlirOperation kernel, MlirValue value);

// The name of a `let` line for the expression, which is added if there is none.
const char *nameExpression(Arena *arena, MlirOperation kernel,
                           const char *text);

// Whether a tensor map can describe a view that the kernel makes: a matrix
// whose pointer is a parameter, and whose strides are the host's and 1.
bool isMappable(MlirValue view);

#endif
