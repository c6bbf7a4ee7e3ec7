// Coalescing.h: layouts in which a warp's accesses waste no part of a line.
#ifndef TILEC_TRANSFORMS_COALESCING_H
#define TILEC_TRANSFORMS_COALESCING_H

#include "LayoutClasses.h"

// Shortens the vector if it would leave some threads with no elements.
Layout layoutForVector(const LayoutChoice *choice, Shape shape, Vector vector);
// For a class with these accesses, whose index bits `ordered` are scanned or
// sorted.
Layout coalesce(const LayoutChoice *choice, Shape shape, Ops accesses,
                uint32_t ordered);
// The layout in which a load or store runs. Not always its tile's.
Layout accessLayout(const LayoutChoice *choice, const Access *access,
                    MlirValue tile);

#endif
