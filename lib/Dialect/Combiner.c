#include "tilec/Dialect/Combiner.h"

#include <math.h>
#include <stdio.h>

// The op that a region applies to its two arguments, if that is all it does.
static OpKind soleOpOf(MlirBlock region) {
  MlirOperation op = firstOp(region), end = nextOp(op);
  if (mlirBlockGetNumArguments(region) != 2 || opKind(end) != OpCombined ||
      mlirOperationGetNumOperands(op) != 2 ||
      sameValue(operandOf(op, 0), operandOf(op, 1)) ||
      !sameOp(definingOp(operandOf(end, 0)), op))
    return OpOther;
  return opKind(op);
}

OpKind combinerOf(MlirOperation op) {
  const char *named = getStringAttr(op, "combiner");
  char name[32];
  snprintf(name, sizeof(name), "arith.%s", named ? named : "");
  OpKind kind = hasCombinerRegion(opKind(op)) ? soleOpOf(blockOf(op, 0))
                                              : opKindNamed(name);
  return hasTrait(kind, TraitCombines) ? kind : OpOther;
}

MlirValue buildIdentity(Builder *b, OpKind combiner, MlirType type) {
  int64_t largest = (int64_t)(((uint64_t)1 << (elementBits(type) - 1)) - 1);
  switch (combiner) {
  case OpAddF:
    return buildFloat(b, type, -0.0);
  case OpMulF:
    return buildFloat(b, type, 1);
  case OpMaxNumF:
  case OpMinNumF:
    // An infinity would hide a row that holds only NaN.
    return buildFloat(b, type, NAN);
  case OpMulI:
    return buildInt(b, type, 1);
  case OpMaxSI:
    return buildInt(b, type, ~largest);
  case OpMinSI:
    return buildInt(b, type, largest);
  case OpMinUI:
  case OpAndI:
    return buildInt(b, type, -1);
  default:
    assert((hasTrait(combiner, TraitIgnoresZero) || combiner == OpMaxUI) &&
           "each combiner has an identity");
    return buildInt(b, type, 0);
  }
}

Values buildCombination(Builder *b, Arena *arena, MlirBlock region,
                        Values arguments) {
  Shape shape = valueShape(arguments.at[0]);
  Map map = {arena};
  for (intptr_t i = 0; i < arguments.count; i++)
    mapValue(&map, mlirBlockGetArgument(region, i), arguments.at[i]);
  MlirOperation op = firstOp(region);
  for (; opKind(op) != OpCombined; op = nextOp(op)) {
    MlirValue value = resultOf(buildClone(b, op, &map));
    MlirType type = tileType(shape, typeOf(value));
    if (opKind(op) != OpConstant)
      mlirValueSetType(value, type);
    else if (shape.rank)
      mapValue(&map, resultOf(op), buildValue(b, OpSplat, type, VALUES(value)));
  }
  Values results = operandsOf(arena, op);
  FOR_EACH (result, results)
    *result = mappedValue(&map, *result);
  return results;
}

// Combines two operands, each of which ends with a flag that says whether it is
// valid. An invalid operand is skipped.
static Values combineThoseThatCount(Builder *b, Arena *arena, MlirBlock region,
                                    Values arguments) {
  intptr_t count = arguments.count / 2 - 1;
  Values left = sliceValues(arguments, 0, count), plain = {0};
  Values right = sliceValues(arguments, count + 1, count);
  MlirValue hasLeft = arguments.at[count];
  MlirValue hasRight = arguments.at[arguments.count - 1];
  appendValues(arena, &plain, left);
  appendValues(arena, &plain, right);
  Values results = buildCombination(b, arena, region, plain);
  for (intptr_t i = 0; i < count; i++)
    results.at[i] = buildSelect(
        b, hasRight, buildSelect(b, hasLeft, results.at[i], right.at[i]),
        left.at[i]);
  VEC_PUSH(arena, results, buildBinary(b, OpOrI, hasLeft, hasRight));
  return results;
}

Values buildCombinerLike(Builder *b, Arena *arena, MlirOperation model,
                         Values sources, MlirValue inside) {
  bool isFold = opKind(model) == OpFold;
  Values operands = {0};
  appendValues(arena, &operands, sources);
  // What comes later never reaches a forward scan's earlier results.
  if (inside.ptr && (isFold || hasAttr(model, "reverse"))) {
    if (combinerOf(model))
      operands.at[0] = buildSelect(
          b, inside, sources.at[0],
          buildIdentity(b, combinerOf(model), typeOf(sources.at[0])));
    else
      VEC_PUSH(arena, operands, inside);
  }
  Shape shape = valueShape(sources.at[0]);
  if (isFold)
    shape = dropAxis(shape, getIntAttr(model, "axis", 0));
  MlirType *types = ARENA_ARRAY(arena, MlirType, operands.count);
  for (intptr_t i = 0; i < operands.count; i++)
    types[i] = tileType(shape, elementType(typeOf(operands.at[i])));
  MlirOperation op =
      buildOp(b, opName(model), operands, types, operands.count, 1);
  copyAttrs(model, op);

  Builder body = builderAtEnd(addBlock(op, 0, NO_VALUES), b->location);
  for (intptr_t i = 0; i < 2 * operands.count; i++)
    mlirBlockAddArgument(body.block, elementType(types[i % operands.count]),
                         b->location);
  buildEffect(&body, OpCombined,
              (operands.count > sources.count
                   ? combineThoseThatCount
                   : buildCombination)(&body, arena, blockOf(model, 0),
                                       argumentsOf(arena, body.block)));
  return sliceValues(resultsOf(arena, op), 0, sources.count);
}
