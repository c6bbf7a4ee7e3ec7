#include "tilec/Dialect/Sorting.h"

#include "tilec/Support/Bits.h"

MlirValue buildSwap(Builder *b, MlirValue tile, int axis, int64_t bits) {
  if (!bits)
    return tile;
  MlirValue swapped = buildValue(b, OpSwap, typeOf(tile), VALUES(tile));
  setIntAttr(definingOp(swapped), "axis", axis);
  setIntAttr(definingOp(swapped), "bits", bits);
  return swapped;
}

static MlirValue buildPlaces(Builder *b, int64_t count) {
  return buildValue(b, OpArange,
                    tileType((Shape){1, {count}}, intType(b->context, 32)),
                    NO_VALUES);
}

static MlirValue hasBitClear(const Network *n, int64_t bit) {
  Builder *b = n->b;
  Shape shape = valueShape(n->keys), thin = shape;
  for (int i = 0; i < shape.rank; i++)
    thin.dim[i] = i == n->axis ? shape.dim[i] : 1;
  MlirValue bits =
      buildBinaryInt(b, OpAndI, buildPlaces(b, shape.dim[n->axis]), bit);
  MlirValue operands[1 + MaxRank] = {buildShaped(
      b, OpReshape, buildCompare(b, CmpEq, bits, buildZero(b, typeOf(bits))),
      thin)};
  if (sameShape(thin, shape))
    return operands[0];
  for (intptr_t i = 0; i < n->sizes.count; i++)
    operands[1 + i] = n->sizes.at[i];
  return buildValue(b, OpBroadcast, tileType(shape, intType(b->context, 1)),
                    (Values){operands, 1 + n->sizes.count});
}

static void compare(Network *n, int64_t bits) {
  Builder *b = n->b;
  MlirValue keys = n->keys, partners = buildSwap(b, keys, n->axis, bits);
  MlirValue isEarlier = hasBitClear(n, (int64_t)1 << floorLog2(bits));
  // Only 32-bit integers have a minimum and a maximum of one instruction.
  if (elementBits(typeOf(keys)) == 64) {
    MlirValue leads =
        buildCompare(b, n->descends ? CmpSgt : CmpSlt, keys, partners);
    n->keys = buildSelect(b, buildCompare(b, CmpEq, leads, isEarlier), keys,
                          partners);
    return;
  }
  MlirValue earlier =
      buildBinary(b, n->descends ? OpMaxSI : OpMinSI, keys, partners);
  n->keys = buildSelect(
      b, isEarlier, earlier,
      buildBinary(b, n->descends ? OpMinSI : OpMaxSI, keys, partners));
}

void mergeRuns(Network *n, int64_t run) {
  while (run /= 2)
    compare(n, run);
}

void sortRuns(Network *n, int64_t run) {
  for (int64_t sorted = 1; sorted < run; sorted *= 2) {
    compare(n, 2 * sorted - 1);
    mergeRuns(n, sorted);
  }
}

// The greater of a sorted run and the mirror of another are the best of both.
MlirValue buildBestOfTwo(Builder *b, MlirValue first, MlirValue second,
                         int axis) {
  int64_t k = valueShape(first).dim[axis];
  Network n = {
      b, buildBinary(b, OpMaxSI, first, buildSwap(b, second, axis, k - 1)),
      axis, true};
  mergeRuns(&n, k);
  return n.keys;
}

MlirValue buildBestOfRuns(Builder *b, MlirValue runs, int axis, int64_t k) {
  Network n = {b, runs, axis, true};
  for (int64_t half = valueShape(runs).dim[axis] / 2; half >= k; half /= 2) {
    Shape halves = insertDim(valueShape(n.keys), axis, 2);
    halves.dim[axis + 1] = half;
    MlirValue mirrored = buildSwap(b, n.keys, axis, k - 1);
    n.keys = buildSelect(b, hasBitClear(&n, half), n.keys, mirrored);
    n.keys = buildReduction(b, OpMaxSI,
                            buildShaped(b, OpReshape, n.keys, halves), axis);
    mergeRuns(&n, k);
  }
  return n.keys;
}

MlirValue buildTopK(Builder *b, MlirValue keys, int axis, int64_t k) {
  Shape shape = valueShape(keys);
  Network n = {b, keys, axis, true};
  if (isPowerOfTwo(shape.dim[axis])) {
    sortRuns(&n, k);
    return buildBestOfRuns(b, n.keys, axis, k);
  }
  sortRuns(&n, shape.dim[axis]);
  shape.dim[axis] = k;
  MlirValue best = buildValue(
      b, OpGather, tileType(shape, elementType(typeOf(keys))),
      VALUES(n.keys, buildAcross(b, buildPlaces(b, k), shape, axis)));
  setIntAttr(definingOp(best), "axis", axis);
  return best;
}
