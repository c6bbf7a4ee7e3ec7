#include "Slice.h"

#include "tilec/Analysis/Memory.h"

static bool addOperandsToSlice(Slice *slice, MlirOperation op,
                               MlirOperation whole) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (isDefinedWithin(operand, whole) ? isTile(typeOf(operand))
                                        : !addToSlice(slice, operand))
      return false;
  }
  return true;
}

bool addControlToSlice(Slice *slice, MlirOperation op) {
  OpKind kind = opKind(op);
  if (mapGet(&slice->followed, op.ptr))
    return true;
  if (!isControlFlow(kind) || hasAttr(op, "unsignedCmp"))
    return false;
  mapSet(&slice->followed, op.ptr, op.ptr);
  MlirOperation test =
      kind == OpWhile ? mlirBlockGetTerminator(blockOf(op, 0)) : op;
  for (int i = 0; i < (kind == OpFor ? 3 : 1); i++)
    if (!addToSlice(slice, operandOf(test, i)))
      return false;
  return true;
}

static MlirValue passedOn(MlirOperation op, int region, intptr_t i) {
  return operandOf(mlirBlockGetTerminator(blockOf(op, region)), i);
}

// For a result of the loop or branch, or an argument of one of its regions.
static bool followValue(Slice *slice, MlirOperation op, MlirValue value) {
  OpKind kind = opKind(op);
  bool isResult = definingOp(value).ptr;
  intptr_t i = isResult
                   ? mlirOpResultGetResultNumber(value)
                   : mlirBlockArgumentGetArgNumber(value) - (kind == OpFor);
  if (!slice->followed.arena || !addControlToSlice(slice, op))
    return false;
  // A loop's result is followed through the argument that takes the same
  // values.
  bool isBefore =
      kind == OpWhile && !isResult &&
      mlirBlockEqual(mlirBlockArgumentGetOwner(value), blockOf(op, 0));
  if (!isBefore)
    value = mlirOperationGetResult(op, i);
  if (mapGet(&slice->followed, value.ptr))
    return true;
  mapValue(&slice->followed, value, value);
  if (kind == OpFor)
    return addToSlice(slice, operandOf(op, 3 + i)) &&
           addToSlice(slice, passedOn(op, 0, i));
  if (kind == OpWhile && !isBefore)
    return addToSlice(slice, passedOn(op, 0, 1 + i));
  return addToSlice(slice, isBefore ? operandOf(op, i) : passedOn(op, 0, i)) &&
         addToSlice(slice, passedOn(op, 1, i));
}

static bool precedes(MlirValue value, MlirOperation start) {
  MlirOperation op = definingOp(value);
  return !op.ptr || !sameOp(parentOf(op), parentOf(start)) ||
         mlirOperationIsBeforeInBlock(op, start);
}

static bool canRepeat(Arena *arena, MlirOperation op, MlirOperation scope) {
  return opKind(op) == OpLoad
             ? !earlyReadObstacle(arena, operandOf(op, 0), scope)
             : isEffectFree(op);
}

static bool isNumber(MlirType type) {
  return mlirTypeIsAInteger(type) || mlirTypeIsAFloat(type);
}

static bool takesTile(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i))))
      return true;
  return false;
}

bool isBeyondProducer(Arena *arena, MlirOperation op) {
  return !isControlFlow(opKind(op)) && mlirOperationGetNumResults(op) &&
         isNumber(typeOf(resultOf(op))) &&
         (takesTile(op) || !canRepeat(arena, op, kernelOf(op)));
}

// Both roles stop to hand a value over, so in a loop of copies or MMAs the
// producer could never run ahead.
static bool addHandover(Slice *slice, MlirValue value) {
  for (MlirOperation op = parentOf(definingOp(value)); opKind(op) != OpFunc;
       op = parentOf(op)) {
    bool loops = hasTrait(opKind(op), TraitLoops) && !hasAttr(op, AttrPrograms);
    FOR_EACH_OP (inner, blockOf(op, 0))
      if (loops && (opKind(inner) == OpCopy || opKind(inner) == OpMma))
        return false;
    if (!addControlToSlice(slice, op))
      return false;
  }
  mapValue(&slice->handed, value, value);
  return true;
}

// A producer has fewer warps than its tiles were laid out for, which matters to
// any op that passes data between threads.
static bool staysWithThreads(MlirOperation op) {
  OpKind kind = opKind(op);
  return isElementwise(op) || isShapeOp(kind) || kind == OpSplat ||
         kind == OpArange || (kind == OpLoad && !hasAttr(op, AttrDeferred));
}

bool addToSlice(Slice *slice, MlirValue value) {
  if (slice->start.ptr && precedes(value, slice->start))
    return true;
  if (isTile(typeOf(value)) && !slice->allowsTiles)
    return false;
  if (!isDefinedWithin(value, slice->scope))
    return true;
  MlirOperation op = definingOp(value);
  if (!op.ptr) {
    // A loop's counter is known ahead; what it carries must be followed.
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
    return opKind(op) == OpFunc ||
           (opKind(op) == OpFor && !mlirBlockArgumentGetArgNumber(value)) ||
           followValue(slice, op, value);
  }
  if (isInSlice(slice, op))
    return true;
  if (isControlFlow(opKind(op)) && !isEffectFree(op))
    return followValue(slice, op, value);
  bool isProducer = slice->followed.arena;
  if (isProducer && isNumber(typeOf(value)) &&
      isBeyondProducer(slice->arena, op))
    return addHandover(slice, value);
  if (!canRepeat(slice->arena, op, slice->scope) ||
      (isProducer && isTile(typeOf(value)) && !staysWithThreads(op)))
    return false;
  if (!addOperandsToSlice(slice, op, op))
    return false;
  Ops inner = nestedOps(slice->arena, op);
  FOR_EACH (nested, inner)
    if (!addOperandsToSlice(slice, *nested, op))
      return false;
  mapSet(&slice->ops, op.ptr, op.ptr);
  return true;
}

bool addAddressToSlice(Slice *slice, MlirOperation access) {
  // A copy's buffer is its last operand.
  intptr_t count =
      mlirOperationGetNumOperands(access) - (opKind(access) == OpCopy);
  for (intptr_t i = 0; i < count; i++)
    if (!addToSlice(slice, operandOf(access, i)))
      return false;
  return true;
}

bool movesWithLoop(MlirOperation load, MlirOperation loop) {
  Access access = accessOf(load);
  bool moves = isDefinedWithin(access.memory, loop);
  for (int i = 0; i < access.rank; i++)
    moves |= isDefinedWithin(access.index[i], loop);
  return moves;
}

Ops opsOfSlice(const Slice *slice, MlirBlock block) {
  Ops ops = {0};
  FOR_EACH_OP (op, block)
    if (isInSlice(slice, op))
      VEC_PUSH(slice->arena, ops, op);
  return ops;
}

Map buildSliceAt(Builder *b, const Slice *slice, MlirValue counter) {
  MlirBlock body = blockOf(slice->scope, 0);
  Map map = {slice->arena};
  mapValue(&map, mlirBlockGetArgument(body, 0), counter);
  Ops ops = opsOfSlice(slice, body);
  FOR_EACH (op, ops)
    buildClone(b, *op, &map);
  return map;
}

void avoidZeroDivisor(MlirOperation op) {
  int64_t constant;
  if (!isIntDivision(opKind(op)) ||
      (constantInt(operandOf(op, 1), &constant) && constant))
    return;
  Builder b = builderBefore(op);
  MlirValue whole = operandOf(op, 1), divisor = withoutSplat(whole);
  MlirType type = typeOf(divisor);
  MlirValue safe =
      buildSelect(&b, buildCompare(&b, CmpEq, divisor, buildZero(&b, type)),
                  buildInt(&b, type, 1), divisor);
  if (!sameValue(whole, divisor))
    safe = buildValue(&b, OpSplat, typeOf(whole), VALUES(safe));
  mlirOperationSetOperand(op, 1, safe);
}
