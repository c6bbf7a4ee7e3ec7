// Affine.h: integer tiles as a first element and strides, and masks as bounds.
//
//   (m + arange(64))[:, None] * s + arange(32)    origin m * s, strides s and 1
//   (m + arange(64) < M)[:, None]                 along axis 0, m + c < M
//
// The origin is computed by the tile's own ops, on scalars, so it wraps where
// the tile's first element does. The scalars are built beside the tiles, and
// those that go unused are left for the caller to erase.
#ifndef TILEC_TRANSFORMS_AFFINE_H
#define TILEC_TRANSFORMS_AFFINE_H

#include "tilec/IR/Builder.h"

// Holds for the places `c` along an axis with `start + c < limit`. Both are
// signed scalars, of any width.
typedef struct {
  int axis;
  MlirValue start, limit;
  MlirValue dividend; // If it is from `dividend % limit`: that tile.
  MlirValue
      compared; // If it is from a mask: the tile that stands for `start + c`.
} Bound;

typedef VEC(Bound) Bounds;

typedef struct {
  MlirValue origin;          // Null unless the tile is affine.
  MlirValue stride[MaxRank]; // Null for 0.
  unsigned irregular;        // The axes, as bits, that have no stride.
  bool isNarrow;             // A stride was multiplied out in 32 bits.
  // `x % n`, `minimum(x, n - 1)` and `where(x < n, x, y)` are all taken for x.
  // These say where that is true.
  Bounds provisos;
} Affine;

// A mask is false wherever a bound or the condition fails.
typedef struct {
  Bounds bounds;
  MlirValue condition; // A scalar; null for true.
  bool isExact;        // And it is true everywhere else.
  Bounds provisos;
} Region;

// Make one with `{arena, {arena}}`, and erase no op while it is in use.
typedef struct {
  Arena *arena;
  Map known;
} Affinity;

// The tile's sizes must be fixed.
Affine affineOf(Affinity *affinity, MlirValue tile);
// A null mask is true everywhere.
Region regionOf(Affinity *affinity, MlirValue mask);

// Where a shape op takes each axis longer than 1. False if it splits or joins
// any.
bool followAxes(MlirOperation op, int64_t to[MaxRank]);

MlirValue withoutExtension(MlirValue value);
// As an i64. A constant stays a constant.
MlirValue buildWide(Builder *b, MlirValue scalar);

#endif
