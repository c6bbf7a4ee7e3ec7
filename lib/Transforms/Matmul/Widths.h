// Widths.h: the grid, once the host has chosen the tiles' width.
#ifndef TILEC_TRANSFORMS_WIDTHS_H
#define TILEC_TRANSFORMS_WIDTHS_H

#include "tilec/Dialect/Launch.h"

// Each takes the kernel, or any of its ops. With narrower tiles, more programs
// run than the grid declares.
Formula programsAlong(MlirOperation op, int axis);
Formula programsInAll(MlirOperation op);

#endif
