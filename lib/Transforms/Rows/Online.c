// Online.c: let a maximum, and a sum of exponentials below it, share one
// exchange between blocks. This is known as online softmax.
//
//   Before                      After
//   %m = max(%x)                %own = max(%x)            within the block
//   %s = sum(exp(%x - %m))      %part = sum(exp(%x - %own))
//                               %m, %s = exchange(%own, %part)
//
// The exchange scales each part by exp(%own - %m). Other uses of the
// exponentials compute them from %m, as written, so only the sum's rounding
// changes.

#include "Chunks.h"
#include "Parts.h"

#include "tilec/Dialect/Combiner.h"

#include <math.h>

// The maximum, if the op is sum(exp(x - max(x))) of a row in f32; or else null.
// Down columns, the wider exchange would cost more than the second does.
static MlirOperation maximumUnder(const Lengths *lengths, MlirOperation sum) {
  if (opKind(sum) != OpReduce || !reducesLongAxis(lengths, sum) ||
      combinerOf(sum) != OpAddF || definingKind(operandOf(sum, 0)) != OpExp ||
      !mlirTypeIsAF32(typeOf(resultOf(sum))))
    return NO_OP;
  MlirOperation below = definingOp(operandOf(definingOp(operandOf(sum, 0)), 0));
  if (opKind(below) != OpSubF)
    return NO_OP;
  MlirOperation max = definingOp(withoutSplat(operandOf(below, 1)));
  return opKind(max) == OpReduce && combinerOf(max) == OpMaxNumF &&
                 sameValue(operandOf(max, 0), operandOf(below, 0))
             ? max
             : NO_OP;
}

// False for the maximum of no numbers, and of minus infinities.
static MlirValue buildIsAboveAll(Builder *b, MlirValue max) {
  return buildFloatCompare(b, CmpOgt, max,
                           buildFloat(b, typeOf(max), -INFINITY));
}

// Clones the ops that lead from the maximum to a value, and the value's own.
static MlirValue cloneFrom(Builder *b, Map *map, MlirValue value) {
  if (!mapGet(map, value.ptr)) {
    MlirOperation op = definingOp(value);
    cloneFrom(b, map, operandOf(op, opKind(op) == OpSubF));
    buildClone(b, op, map);
  }
  return mappedValue(map, value);
}

// Erases those ops too, as far as nothing else uses them.
static void eraseSum(MlirOperation sum, MlirOperation total) {
  for (MlirOperation op = sum; !sameOp(op, total) && !hasUses(resultOf(op));) {
    MlirOperation source = definingOp(operandOf(op, opKind(op) == OpSubF));
    mlirOperationDestroy(op);
    op = source;
  }
}

static OnlineSum split(Arena *arena, MlirOperation max, MlirOperation sum) {
  Builder b = builderAfter(max);
  MlirValue own = resultOf(max);
  MlirValue total = buildNamed(&b, "ub.poison", typeOf(own), NO_VALUES);
  mlirValueReplaceAllUsesOfWith(own, total);
  b = builderAfter(max);
  Map map = {arena};
  mapValue(&map, total,
           buildSelect(&b, buildIsAboveAll(&b, own), own,
                       buildZero(&b, typeOf(own))));
  MlirValue part = cloneFrom(&b, &map, resultOf(sum));
  mlirValueReplaceAllUsesOfWith(resultOf(sum), part);
  eraseSum(sum, definingOp(total));
  return (OnlineSum){max, definingOp(part), total};
}

OnlineSum splitOnlineSum(const Lengths *lengths) {
  FOR_EACH (sum, lengths->ops) {
    MlirOperation max = maximumUnder(lengths, *sum);
    if (max.ptr)
      return split(lengths->arena, max, *sum);
  }
  return (OnlineSum){0};
}

Values combineOnline(Builder *b, Arena *arena, Values entries, MlirValue wanted,
                     int axis) {
  MlirType type = typeOf(entries.at[0]);
  MlirValue each =
      buildSelect(b, wanted, entries.at[0], buildIdentity(b, OpMaxNumF, type));
  MlirValue max = buildReduction(b, OpMaxNumF, each, axis);
  MlirValue below =
      buildBinary(b, OpSubF, each, buildAlong(b, max, shapeOf(type), axis));
  // Where there is no maximum, the sum is 0 or NaN at any scale.
  MlirValue scaled =
      buildSelect(b, buildIsAboveAll(b, each),
                  buildBinary(b, OpMulF, entries.at[1],
                              buildValue(b, OpExp, type, VALUES(below))),
                  entries.at[1]);
  scaled = buildSelect(b, wanted, scaled, buildIdentity(b, OpAddF, type));
  Values both = {0};
  appendValues(arena, &both,
               VALUES(max, buildReduction(b, OpAddF, scaled, axis)));
  return both;
}

MlirValue finishOnline(Builder *b, const OnlineSum *online, Values totals) {
  mlirValueReplaceAllUsesOfWith(online->total, totals.at[0]);
  // As written, the sum has subtracted minus infinity from itself.
  return buildSelect(b, buildIsAboveAll(b, totals.at[0]), totals.at[1],
                     buildFloat(b, typeOf(totals.at[1]), NAN));
}
