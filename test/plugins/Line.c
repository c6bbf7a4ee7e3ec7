// Line.c: registers Reciprocal.c with the line that it came with, for
// Passes.def.

#include "tilec/Plugin.h"

#define PASS(function, ...)                                                    \
  PassFunction function;                                                       \
  TILEC_PLUGIN({function, __VA_ARGS__});

PASS(useReciprocals, "tile-reciprocal", WhenNamed,
     "Divide by a scalar with one division")
