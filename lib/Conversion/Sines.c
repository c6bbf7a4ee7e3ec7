// Sines.c: sin and cos of f32 tiles.
//
// Libdevice branches, for each element, round a long reduction of huge angles.
// A tile of those outgrows the instruction cache. Here a thread tests all its
// angles once, and a sine and a cosine of one tile share their work.

#include "Lowering.h"

#include <math.h>

// Below this, three parts of pi / 2 reduce an angle well enough.
enum { LargeAngle = 100000 };

static MlirValue buildFmaOf(Builder *b, MlirValue x, MlirValue y, double z) {
  return buildFma(b, x, y, buildFloat(b, typeOf(x), z));
}

// The minimax polynomials for [-pi / 4, pi / 4], in the square of the angle.
static MlirValue buildSeries(Builder *b, MlirValue square, bool isCosine) {
  static const double sine[] = {-1.9515295891e-4, 8.3321608736e-3,
                                -1.6666654611e-1, 1};
  static const double cosine[] = {2.443315711809948e-5, -1.388731625493765e-3,
                                  4.166664568298827e-2, -0.5, 1};
  const double *terms = isCosine ? cosine : sine;
  MlirValue sum = buildFloat(b, typeOf(square), terms[0]);
  for (int i = 1; i < (isCosine ? COUNT_OF(cosine) : COUNT_OF(sine)); i++)
    sum = buildFmaOf(b, sum, square, terms[i]);
  return sum;
}

static MlirValue buildSmall(Lowering *l, MlirValue x, bool isCosine) {
  static const double halfPi[] = {0x1.921fb4p+0, 0x1.4442d0p-24,
                                  0x1.84698ap-48};
  enum { Rounder = 3 << 22 }; // Added to it, a number rounds into its low bits.
  Builder *b = &l->b;
  MlirType type = typeOf(x);
  MlirValue rounded = buildFmaOf(b, x, buildFloat(b, type, M_2_PI), Rounder);
  MlirValue turns =
      buildBinary(b, OpSubF, rounded, buildFloat(b, type, Rounder));
  for (int i = 0; i < COUNT_OF(halfPi); i++)
    x = buildFma(b, turns, buildFloat(b, type, -halfPi[i]), x);
  MlirValue square = buildBinary(b, OpMulF, x, x);
  MlirValue quadrant =
      buildBinaryInt(b, OpAddI, buildBitcast(b, rounded, l->i32), isCosine);
  MlirValue size = buildSelect(
      b, buildResize(b, quadrant, 1, false), buildSeries(b, square, true),
      buildBinary(b, OpMulF, x, buildSeries(b, square, false)));
  MlirValue sign = buildBinaryInt(
      b, OpAndI, buildBinaryInt(b, OpShlI, quadrant, 30), INT32_MIN);
  return buildBitcast(
      b, buildBinary(b, OpXorI, buildBitcast(b, size, l->i32), sign), type);
}

// One call in a loop, which takes an angle from the front and puts its result
// at the back.
static Values buildLarge(Lowering *l, Values angles, bool isCosine) {
  Builder *b = &l->b;
  MlirOperation loop = buildFor(b, buildI32(b, 0), buildI32(b, angles.count),
                                buildI32(b, 1), angles);
  keepRolled(loop);
  Builder body = builderAtEnd(blockOf(loop, 0), b->location);
  Values carried = argumentsOf(l->arena, body.block), next = {0};
  appendValues(l->arena, &next, sliceValues(carried, 2, carried.count - 2));
  VEC_PUSH(l->arena, next,
           buildCall(&body, isCosine ? "__nv_cosf" : "__nv_sinf",
                     typeOf(angles.at[0]), VALUES(carried.at[1])));
  buildEffect(&body, OpYield, next);
  return resultsOf(l->arena, loop);
}

// The op, and the other sines and cosines of its angle in its block. Empty
// unless the op is the first of them.
static Ops withSiblings(Arena *arena, MlirOperation op) {
  Ops ops = {0};
  VEC_PUSH(arena, ops, op);
  FOR_EACH_USE (use, operandOf(op, 0)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if ((opKind(user) != OpSin && opKind(user) != OpCos) || sameOp(user, op) ||
        !mlirBlockEqual(mlirOperationGetBlock(op), mlirOperationGetBlock(user)))
      continue;
    if (mlirOperationIsBeforeInBlock(user, op))
      return (Ops){0};
    VEC_PUSH(arena, ops, user);
  }
  return ops;
}

void lowerSine(Lowering *l, MlirOperation op) {
  Ops ops = withSiblings(l->arena, op);
  if (!ops.count)
    return;
  Builder outer = l->b, *b = &l->b;
  Values angles = lowered(l, operandOf(op, 0));
  MlirType type = typeOf(angles.at[0]);
  // NaN is ignored here, and passes through either branch.
  MlirValue largest = buildZero(b, type);
  FOR_EACH (angle, angles)
    largest = buildBinary(b, OpMaxNumF, largest, buildAbs(b, *angle));
  intptr_t count = ops.count * angles.count;
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, count);
  for (intptr_t i = 0; i < count; i++)
    types[i] = type;
  MlirOperation branch = buildIf(
      b, buildFloatCompare(b, CmpOlt, largest, buildFloat(b, type, LargeAngle)),
      types, count, true);
  for (int isLarge = 0; isLarge < 2; isLarge++) {
    *b = builderAtEnd(blockOf(branch, isLarge), outer.location);
    Values results = {0};
    FOR_EACH (each, ops)
      if (isLarge)
        appendValues(l->arena, &results,
                     buildLarge(l, angles, opKind(*each) == OpCos));
      else
        FOR_EACH (angle, angles)
          VEC_PUSH(l->arena, results,
                   buildSmall(l, *angle, opKind(*each) == OpCos));
    buildEffect(b, OpYield, results);
  }
  *b = outer;
  for (intptr_t i = 0; i < ops.count; i++)
    setLowered(l, resultOf(ops.at[i]),
               sliceValues(resultsOf(l->arena, branch), i * angles.count,
                           angles.count));
}
