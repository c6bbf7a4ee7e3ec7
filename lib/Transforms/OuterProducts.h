// OuterProducts.h: the layout of a tile that pairs every element of one small
// tile with every element of another, and is then reduced.
//
// Distances, forces and min-plus products have this form. Such a tile is never
// in memory, so coalescing does not matter. As in a GEMM without tensor cores,
// each thread should take a compact block of it, and so load little for the
// pairs that it computes.
#ifndef TILEC_TRANSFORMS_OUTER_PRODUCTS_H
#define TILEC_TRANSFORMS_OUTER_PRODUCTS_H

#include "tilec/Dialect/Layout.h"
#include "tilec/IR/Ops.h"

// `shapeOps` are all the ops by which other tiles become one of this shape, and
// by which it becomes others.
bool isOuterProduct(Shape shape, Ops shapeOps);
Layout outerProductLayout(Shape shape, Ops shapeOps, int warps);

// A loop that multiplies rows by a vector, and sums them only at its end, reads
// the vector once for each warp that has rows of its own. This lays the warps
// along the rows instead, as far as those are long enough.
void shareVectors(Layout *layout, Ops shapeOps);

#endif
