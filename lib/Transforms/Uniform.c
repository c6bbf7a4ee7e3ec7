// Uniform.c: compute once what is the same all through a tile.
//
//   for i in range(0, 784, 8):               for i in range(0, 784, 8):
//     inside = i + arange(8) < 784      ->     count += 1    # A scalar.
//     count = where(inside, count + 1, count)
//
// Generated kernels mask every access, and keep a count for each element, as in
// Welford's variance. With one count, a thread's divisions share a reciprocal.

#include "Uniform.h"
#include "Tiles.h"

#include "tilec/Analysis/Facts.h"

// 1 or 0 if x < y holds for all elements or for none, and else -1.
static int decideLess(Fact x, Fact y) {
  return x.high < y.low ? 1 : x.low >= y.high ? 0 : -1;
}

static int decide(IntPredicate predicate, Fact x, Fact y) {
  bool isSwapped = predicate == CmpSgt || predicate == CmpSle;
  if (!isSwapped && predicate != CmpSlt && predicate != CmpSge)
    return -1;
  int less = isSwapped ? decideLess(y, x) : decideLess(x, y);
  return less >= 0 && (predicate == CmpSge || predicate == CmpSle) ? !less
                                                                   : less;
}

void foldDecidedComparisons(Arena *arena, MlirOperation kernel) {
  Ops all = nestedOpsOfKind(arena, kernel, OpCmpI), comparisons = {0};
  FOR_EACH (op, all)
    if (isTile(typeOf(resultOf(*op))) &&
        elementBits(typeOf(operandOf(*op, 0))) > 1)
      VEC_PUSH(arena, comparisons, *op);
  if (!comparisons.count)
    return;
  Facts facts = analyzeFacts(arena, kernel);
  FOR_EACH (op, comparisons) {
    int answer = decide(getIntAttr(*op, "predicate", 0),
                        factOf(&facts, operandOf(*op, 0)),
                        factOf(&facts, operandOf(*op, 1)));
    if (answer < 0)
      continue;
    Builder b = builderBefore(*op);
    mlirValueReplaceAllUsesOfWith(resultOf(*op),
                                  buildValue(&b, OpSplat, typeOf(resultOf(*op)),
                                             VALUES(buildBool(&b, answer))));
  }
}

// Every tile that could be uniform is supposed so, until a source of it is not.
typedef struct {
  Arena *arena;
  Map varying;
  bool changed;
} Search;

static bool isUniformTile(const Search *s, MlirValue value) {
  return isTile(typeOf(value)) && !mapGet(&s->varying, value.ptr);
}

static void markVarying(Search *s, MlirValue value) {
  if (!isUniformTile(s, value))
    return;
  mapValue(&s->varying, value, value);
  s->changed = true;
}

static void follow(Search *s, MlirValue target, MlirValue source) {
  if (mapGet(&s->varying, source.ptr))
    markVarying(s, target);
}

static bool keepsUniform(MlirOperation op) {
  OpKind kind = opKind(op);
  return mlirOperationGetNumResults(op) == 1 &&
         (kind == OpSplat || isShapeOp(kind) ||
          (isElementwise(op) && isEffectFree(op) && kind != OpOther &&
           kind != OpAsm));
}

static void followLoop(Search *s, MlirOperation loop) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++) {
    MlirValue result = mlirOperationGetResult(loop, i);
    follow(s, result, operandOf(loop, 3 + i));
    follow(s, mlirBlockGetArgument(blockOf(loop, 0), 1 + i), result);
  }
}

static void visit(Search *s, MlirOperation op) {
  OpKind kind = opKind(op), parent = opKind(parentOf(op));
  intptr_t count = mlirOperationGetNumOperands(op);
  if (kind == OpFor) {
    followLoop(s, op);
  } else if (kind == OpYield && (parent == OpFor || parent == OpIf)) {
    for (intptr_t i = 0; i < count; i++)
      follow(s, mlirOperationGetResult(parentOf(op), i), operandOf(op, i));
  } else if (keepsUniform(op)) {
    for (intptr_t i = 0; i < count; i++)
      follow(s, resultOf(op), operandOf(op, i));
  }
}

static MlirOperation ownerOf(MlirValue value) {
  MlirOperation op = definingOp(value);
  return op.ptr ? op
                : mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
}

static Search findUniform(Arena *arena, MlirOperation kernel) {
  Search s = {arena, {arena}};
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles) {
    MlirOperation op = ownerOf(*tile);
    if (opKind(op) != OpFor && opKind(op) != OpIf && !keepsUniform(op))
      markVarying(&s, *tile);
  }
  Ops ops = nestedOps(arena, kernel);
  do {
    s.changed = false;
    FOR_EACH (op, ops)
      visit(&s, *op);
  } while (s.changed);
  return s;
}

bool carriesUniformTile(Arena *arena, MlirOperation kernel) {
  Ops loops = nestedOpsOfKind(arena, kernel, OpFor);
  if (!loops.count)
    return false;
  Search s = findUniform(arena, kernel);
  FOR_EACH (loop, loops)
    for (intptr_t i = 0; i < mlirOperationGetNumResults(*loop); i++)
      if (isUniformTile(&s, mlirOperationGetResult(*loop, i)))
        return true;
  return false;
}

// Its users get a splat of it.
static void makeScalar(MlirValue tile) {
  MlirType type = typeOf(tile);
  mlirValueSetType(tile, elementType(type));
  Builder b = builderAfterValue(tile);
  MlirOperation splat = definingOp(buildValue(&b, OpSplat, type, VALUES(tile)));
  mlirValueReplaceAllUsesExcept(tile, resultOf(splat), 1, &splat);
}

// From `first` on, each operand must have the type of its target.
static void passScalars(MlirOperation op, intptr_t first, Values targets) {
  for (intptr_t i = 0; i < targets.count; i++)
    if (!isTile(typeOf(targets.at[i])))
      mlirOperationSetOperand(op, first + i,
                              withoutSplat(operandOf(op, first + i)));
}

void sinkSplats(Arena *arena, MlirOperation kernel) {
  Search s = findUniform(arena, kernel);
  Values tiles = tilesOf(arena, kernel);
  FOR_EACH (tile, tiles) {
    MlirOperation op = ownerOf(*tile);
    if (!isUniformTile(&s, *tile) || opKind(op) == OpSplat)
      continue;
    if (isShapeOp(opKind(op))) {
      Builder b = builderBefore(op);
      mlirValueReplaceAllUsesOfWith(
          *tile, buildValue(&b, OpSplat, typeOf(*tile),
                            VALUES(withoutSplat(operandOf(op, 0)))));
      continue;
    }
    for (intptr_t i = 0;
         isElementwise(op) && i < mlirOperationGetNumOperands(op); i++)
      mlirOperationSetOperand(op, i, withoutSplat(operandOf(op, i)));
    makeScalar(*tile);
  }
  Ops ops = nestedOps(arena, kernel);
  FOR_EACH (op, ops)
    if (opKind(*op) == OpFor)
      passScalars(*op, 3, resultsOf(arena, *op));
    else if (opKind(*op) == OpYield && isControlFlow(opKind(parentOf(*op))))
      passScalars(*op, 0, flowTargets(arena, *op));
}
