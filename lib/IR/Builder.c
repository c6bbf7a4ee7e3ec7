#include "tilec/IR/Builder.h"

#include <string.h>

Builder builderAtEnd(MlirBlock block, MlirLocation location) {
  return (Builder){mlirLocationGetContext(location), location, block};
}

Builder builderAtStart(MlirBlock block, MlirLocation location) {
  Builder b = builderAtEnd(block, location);
  b.before = firstOp(block);
  return b;
}

Builder builderBefore(MlirOperation op) {
  Builder b =
      builderAtEnd(mlirOperationGetBlock(op), mlirOperationGetLocation(op));
  b.before = op;
  return b;
}

Builder builderAfter(MlirOperation op) {
  Builder b = builderBefore(op);
  b.before = nextOp(op);
  return b;
}

Builder builderAfterValue(MlirValue value) {
  MlirOperation op = definingOp(value);
  return op.ptr ? builderAfter(op)
                : builderAtStart(mlirBlockArgumentGetOwner(value),
                                 mlirValueGetLocation(value));
}

static MlirOperation insert(Builder *b, MlirOperation op) {
  mlirBlockInsertOwnedOperationBefore(b->block, b->before, op);
  return op;
}

MlirOperation buildOp(Builder *b, const char *name, Values operands,
                      const MlirType *results, intptr_t resultCount,
                      int regionCount) {
  MlirOperationState state =
      mlirOperationStateGet(stringRef(name), b->location);
  if (operands.count)
    mlirOperationStateAddOperands(&state, operands.count, operands.at);
  if (resultCount)
    mlirOperationStateAddResults(&state, resultCount, results);
  for (int i = 0; i < regionCount; i++) {
    MlirRegion region = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  return insert(b, mlirOperationCreate(&state));
}

MlirValue buildNamed(Builder *b, const char *name, MlirType type,
                     Values operands) {
  return resultOf(buildOp(b, name, operands, &type, 1, 0));
}

MlirOperation buildPassThrough(Builder *b, Arena *arena, OpKind kind,
                               Values values) {
  MlirType *types = ARENA_ARRAY(arena, MlirType, values.count);
  for (intptr_t i = 0; i < values.count; i++)
    types[i] = typeOf(values.at[i]);
  MlirOperation op =
      buildOp(b, opKindName(kind), values, types, values.count, 0);
  for (intptr_t i = 0; i < values.count; i++)
    mlirValueReplaceAllUsesExcept(values.at[i], mlirOperationGetResult(op, i),
                                  1, &op);
  return op;
}

static void addArguments(MlirBlock block, Values like, MlirLocation location) {
  FOR_EACH (value, like)
    mlirBlockAddArgument(block, typeOf(*value), location);
}

MlirBlock addBlock(MlirOperation op, int region, Values like) {
  MlirBlock block = mlirBlockCreate(0, NULL, NULL);
  addArguments(block, like, mlirOperationGetLocation(op));
  mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), block);
  return block;
}

static MlirWalkResult remapOperands(MlirOperation op, void *map) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    mlirOperationSetOperand(op, i, mappedValue(map, operandOf(op, i)));
  return MlirWalkResultAdvance;
}

MlirOperation buildClone(Builder *b, MlirOperation op, Map *map) {
  MlirOperation copy = insert(b, mlirOperationClone(op));
  mlirOperationWalk(copy, remapOperands, map, MlirWalkPreOrder);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    mapValue(map, mlirOperationGetResult(op, i),
             mlirOperationGetResult(copy, i));
  return copy;
}

static MlirValue buildConstant(Builder *b, MlirType type, MlirAttribute value) {
  MlirValue scalar = buildValue(b, OpConstant, elementType(type), NO_VALUES);
  setAttr(definingOp(scalar), "value", value);
  if (mlirTypeIsAVector(type))
    return buildNamed(b, "vector.broadcast", type, VALUES(scalar));
  return isTile(type) ? buildValue(b, OpSplat, type, VALUES(scalar)) : scalar;
}

MlirValue buildInt(Builder *b, MlirType type, int64_t value) {
  // MLIR wants the value sign-extended from the type's width.
  int unused = 64 - elementBits(type);
  value = (int64_t)((uint64_t)value << unused) >> unused;
  return buildConstant(b, type, mlirIntegerAttrGet(elementType(type), value));
}

MlirValue buildFloat(Builder *b, MlirType type, double value) {
  return buildConstant(
      b, type, mlirFloatAttrDoubleGet(b->context, elementType(type), value));
}

MlirValue buildZero(Builder *b, MlirType type) {
  return isFloat(type) ? buildFloat(b, type, 0) : buildInt(b, type, 0);
}

MlirValue buildBool(Builder *b, bool value) {
  return buildInt(b, intType(b->context, 1), value);
}

MlirValue buildI32(Builder *b, int64_t value) {
  return buildInt(b, intType(b->context, 32), value);
}

MlirValue buildI64(Builder *b, int64_t value) {
  return buildInt(b, intType(b->context, 64), value);
}

static bool isRightIdentity(OpKind kind, int64_t y) {
  return (y == 0 && hasTrait(kind, TraitIgnoresZero)) ||
         (y == 1 && hasTrait(kind, TraitIgnoresOne));
}

MlirValue buildBinary(Builder *b, OpKind kind, MlirValue x, MlirValue y) {
  int64_t constant;
  if (constantInt(y, &constant) && isRightIdentity(kind, constant))
    return x;
  if (hasTrait(kind, TraitCommutes) && constantInt(x, &constant) &&
      isRightIdentity(kind, constant))
    return y;
  return buildValue(b, kind, typeOf(x), VALUES(x, y));
}

MlirValue buildBinaryInt(Builder *b, OpKind kind, MlirValue x, int64_t y) {
  return isRightIdentity(kind, y)
             ? x
             : buildBinary(b, kind, x, buildInt(b, typeOf(x), y));
}

static MlirValue buildComparison(Builder *b, OpKind kind, int predicate,
                                 MlirValue x, MlirValue y) {
  MlirType type = withElement(typeOf(x), intType(b->context, 1));
  MlirValue result = buildValue(b, kind, type, VALUES(x, y));
  setIntAttr(definingOp(result), "predicate", predicate);
  return result;
}

MlirValue buildCompare(Builder *b, IntPredicate predicate, MlirValue x,
                       MlirValue y) {
  return buildComparison(b, OpCmpI, predicate, x, y);
}

MlirValue buildFloatCompare(Builder *b, FloatPredicate predicate, MlirValue x,
                            MlirValue y) {
  return buildComparison(b, OpCmpF, predicate, x, y);
}

MlirValue buildSelect(Builder *b, MlirValue condition, MlirValue x,
                      MlirValue y) {
  return buildValue(b, OpSelect, typeOf(x), VALUES(condition, x, y));
}

MlirValue buildBoth(Builder *b, MlirValue x, MlirValue y) {
  if (!x.ptr || !y.ptr)
    return x.ptr ? x : y;
  return buildBinary(b, OpAndI, x, y);
}

MlirValue buildResize(Builder *b, MlirValue x, int bits, bool isSigned) {
  int from = elementBits(typeOf(x));
  if (from == bits)
    return x;
  OpKind kind = from > bits ? OpTruncI : isSigned ? OpExtSI : OpExtUI;
  return buildValue(b, kind, withElement(typeOf(x), intType(b->context, bits)),
                    VALUES(x));
}

MlirOperation buildFor(Builder *b, MlirValue lower, MlirValue upper,
                       MlirValue step, Values initial) {
  Arena arena = {0};
  Values operands = {0};
  appendValues(&arena, &operands, VALUES(lower, upper, step));
  appendValues(&arena, &operands, initial);
  MlirType *types = ARENA_ARRAY(&arena, MlirType, initial.count);
  for (intptr_t i = 0; i < initial.count; i++)
    types[i] = typeOf(initial.at[i]);
  MlirOperation loop =
      buildOp(b, opKindName(OpFor), operands, types, initial.count, 1);
  addArguments(addBlock(loop, 0, VALUES(lower)), initial, b->location);
  arenaFree(&arena);
  return loop;
}

MlirOperation buildIf(Builder *b, MlirValue condition, const MlirType *results,
                      intptr_t resultCount, bool withElse) {
  MlirOperation op =
      buildOp(b, opKindName(OpIf), VALUES(condition), results, resultCount, 2);
  addBlock(op, 0, NO_VALUES);
  if (withElse || resultCount)
    addBlock(op, 1, NO_VALUES);
  return op;
}

MlirOperation buildWhile(Builder *b, Values initial, Values passed) {
  Arena arena = {0};
  if (!passed.count)
    passed = initial;
  MlirType *types = ARENA_ARRAY(&arena, MlirType, passed.count);
  for (intptr_t i = 0; i < passed.count; i++)
    types[i] = typeOf(passed.at[i]);
  MlirOperation loop =
      buildOp(b, opKindName(OpWhile), initial, types, passed.count, 2);
  addBlock(loop, 0, initial);
  addBlock(loop, 1, passed);
  arenaFree(&arena);
  return loop;
}

MlirValue buildTripCount(Builder *b, MlirOperation loop) {
  MlirValue lower = operandOf(loop, 0), upper = operandOf(loop, 1);
  MlirValue last =
      buildBinaryInt(b, OpSubI, buildBinary(b, OpSubI, upper, lower), 1);
  last = buildBinary(b, OpDivUI, last, operandOf(loop, 2));
  return buildSelect(b, buildCompare(b, CmpSlt, lower, upper),
                     buildBinaryInt(b, OpAddI, last, 1),
                     buildZero(b, typeOf(last)));
}

MlirValue buildIteration(Builder *b, MlirOperation loop) {
  MlirValue distance = buildBinary(
      b, OpSubI, mlirBlockGetArgument(blockOf(loop, 0), 0), operandOf(loop, 0));
  return buildBinary(b, OpDivUI, distance, operandOf(loop, 2));
}

Builder buildWhen(Builder *b, MlirValue condition) {
  MlirOperation op = buildIf(b, condition, NULL, 0, false);
  Builder body = builderAtEnd(blockOf(op, 0), b->location);
  body.before = buildEffect(&body, OpYield, NO_VALUES);
  return body;
}

MlirValue buildShaped(Builder *b, OpKind kind, MlirValue tile, Shape shape) {
  return sameShape(valueShape(tile), shape)
             ? tile
             : buildValue(b, kind, tileType(shape, elementType(typeOf(tile))),
                          VALUES(tile));
}

MlirValue buildAcross(Builder *b, MlirValue line, Shape shape, int axis) {
  Shape thin = shape;
  for (int i = 0; i < shape.rank; i++)
    thin.dim[i] = i == axis ? shape.dim[i] : 1;
  return buildShaped(b, OpBroadcast, buildShaped(b, OpReshape, line, thin),
                     shape);
}

MlirValue buildReduction(Builder *b, OpKind combiner, MlirValue tile,
                         int axis) {
  MlirValue result = buildValue(
      b, OpReduce,
      tileType(dropAxis(valueShape(tile), axis), elementType(typeOf(tile))),
      VALUES(tile));
  setStringAttr(definingOp(result), "combiner",
                opKindName(combiner) + strlen("arith."));
  setIntAttr(definingOp(result), "axis", axis);
  return result;
}
