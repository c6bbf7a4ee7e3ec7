// Layout.c: decide which thread holds which element of every tile.
//
//   Before                         After
//   %x = tile.load -> 4096xbf16    %x = tile.load {tile.vector = [0, 8]}
//                                         -> tensor<4096xbf16, #layout>
//
// LayoutClasses.c chooses; this file rewrites. Where a user wants a tile in a
// layout that it lacks, the tile is remade if that is cheap, and else
// converted, once for all such users. Each access also records its widest safe
// vector.

#include "Coalescing.h"
#include "Tiles.h"

#include "tilec/Analysis/CodeSize.h"
#include "tilec/Dialect/Plan.h"
#include "tilec/Support/Bits.h"

typedef struct Version {
  struct Version *next;
  MlirValue value;
} Version;

typedef struct {
  LayoutChoice choice;
  Map versions; // From a tile to its copies in other layouts.
  Map origins;  // From such a copy of a free tile to that tile.
} Rewriter;

static bool isHeldIn(MlirValue tile, const Layout *layout) {
  if (!hasLayout(typeOf(tile)))
    return false;
  Layout held = valueLayout(tile);
  return sameLayout(&held, layout);
}

static void setLayout(MlirValue tile, const Layout *layout) {
  mlirValueSetType(tile, withLayout(typeOf(tile), layout));
}

static MlirValue inLayout(Rewriter *r, MlirValue tile, const Layout *layout);

static void setOperandLayout(Rewriter *r, MlirOperation op, intptr_t i,
                             const Layout *layout) {
  if (isTile(typeOf(operandOf(op, i))))
    mlirOperationSetOperand(op, i, inLayout(r, operandOf(op, i), layout));
}

// Makes the op give `layout`, by asking its operands for what that takes.
static void produceIn(Rewriter *r, MlirOperation op, const Layout *layout) {
  bool isShaped = !isElementwise(op) && opKind(op) != OpLoad;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (isTile(typeOf(operandOf(op, i)))) {
      Layout wanted = isShaped ? sourceLayout(op, layout) : *layout;
      setOperandLayout(r, op, i, &wanted);
    }
  setLayout(resultOf(op), layout);
}

// Whether it is integer arithmetic on broadcasts, as gathered addresses are.
static bool isMadeOfBroadcasts(MlirValue tile, int depth) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  if (!hasLayout(typeOf(tile)) || kind == OpBroadcast)
    return true;
  if (!depth || (kind != OpAddI && kind != OpSubI && kind != OpMulI &&
                 kind != OpAndI && kind != OpOrI && kind != OpCmpI &&
                 kind != OpExtSI && kind != OpExtUI && kind != OpReshape))
    return kind == OpSplat;
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (!isMadeOfBroadcasts(operandOf(op, i), depth - 1))
      return false;
  return true;
}

static MlirValue inLayout(Rewriter *r, MlirValue tile, const Layout *layout) {
  enum { MaxRemade = 6 };
  if (isHeldIn(tile, layout))
    return tile;
  tile = mappedValue(&r->origins, tile);
  Version *first = mapGet(&r->versions, tile.ptr);
  for (Version *version = first; version; version = version->next)
    if (isHeldIn(version->value, layout))
      return version->value;

  MlirOperation op = definingOp(tile);
  Builder b = builderAfterValue(tile);
  Version *made = ARENA_NEW(r->choice.arena, Version);
  // Tiles that still have no layout are free. For a broadcast, converting the
  // source moves less.
  if (isMadeOfBroadcasts(tile, MaxRemade)) {
    Map unchanged = {r->choice.arena};
    made->value = resultOf(buildClone(&b, op, &unchanged));
    produceIn(r, definingOp(made->value), layout);
    if (!hasLayout(typeOf(tile)))
      mapValue(&r->origins, made->value, tile);
  } else {
    made->value = buildValue(&b, OpConvertLayout,
                             withLayout(typeOf(tile), layout), VALUES(tile));
  }
  made->next = mapGet(&r->versions, tile.ptr);
  mapSet(&r->versions, tile.ptr, made);
  return made->value;
}

static void remarkOnWidth(Rewriter *r, MlirOperation op, const Access *access,
                          const Layout *layout) {
  Vector vector = vectorOf(op);
  const char *obstacle = vectorObstacle(&r->choice.facts, access);
  if (vector.axis >= 0 && runLength(layout, vector.axis) < vector.length) {
    vector.length = runLength(layout, vector.axis);
    obstacle = "its layout gives each thread no more neighbours";
  }
  if (obstacle)
    refuse(op,
           arenaFormat(r->choice.arena, "%d-byte vector",
                       2 * vector.length * elementBytes(access->type)),
           "%s", obstacle);
}

static void rewriteAccess(Rewriter *r, MlirOperation op) {
  Access access = accessOf(op);
  if (!isTile(access.type))
    return;
  MlirValue tile = opKind(op) == OpStore ? access.value : resultOf(op);
  Vector vector = widestVector(&r->choice.facts, &access);
  bool isStaged = hasAttr(op, AttrStaged);
  Layout layout = isStaged ? stagedLayout(&r->choice, &access, tile)
                           : accessLayout(&r->choice, &access, tile);
  setVector(op, vector);
  if (!isStaged)
    remarkOnWidth(r, op, &access, &layout);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    setOperandLayout(r, op, i, &layout);
  if (opKind(op) != OpStore)
    setLayout(tile, &layout);
}

static void settle(Rewriter *r, Values tiles) {
  FOR_EACH (tile, tiles)
    if (isTile(typeOf(*tile))) {
      Layout layout = chosenLayout(&r->choice, *tile);
      setLayout(*tile, &layout);
    }
}

static void passOn(Rewriter *r, MlirOperation op, int first, Values targets) {
  for (intptr_t i = 0; i < targets.count; i++)
    if (isTile(typeOf(targets.at[i]))) {
      Layout layout = valueLayout(targets.at[i]);
      setOperandLayout(r, op, first + i, &layout);
    }
}

static void rewriteControl(Rewriter *r, MlirOperation op) {
  Arena *arena = r->choice.arena;
  settle(r, resultsOf(arena, op));
  if (opKind(op) == OpIf)
    return;
  Values carried = argumentsOf(arena, blockOf(op, 0));
  settle(r, carried);
  if (opKind(op) == OpWhile) {
    settle(r, argumentsOf(arena, blockOf(op, 1)));
    passOn(r, op, 0, carried);
  } else {
    passOn(r, op, 3, sliceValues(carried, 1, carried.count - 1));
  }
}

// Any layout will do for this operand, so long as it has one.
static Layout takeAsItIs(Rewriter *r, MlirOperation op, int i) {
  MlirValue tile = operandOf(op, i);
  Layout layout = hasLayout(typeOf(tile)) ? valueLayout(tile)
                                          : chosenLayout(&r->choice, tile);
  setOperandLayout(r, op, i, &layout);
  return layout;
}

// The op's operands share a layout, from which its results' follows.
static void rewriteAlike(Rewriter *r, MlirOperation op) {
  MlirValue model = leadingTile(&r->choice, op);
  if (!isTile(typeOf(model)))
    return;
  Layout layout = hasLayout(typeOf(model)) ? valueLayout(model)
                                           : chosenLayout(&r->choice, model);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    setOperandLayout(r, op, i, &layout);
  Values results = resultsOf(r->choice.arena, op);
  FOR_EACH (result, results)
    if (isTile(typeOf(*result))) {
      Layout followed = followLayout(op, &layout, valueShape(*result));
      setLayout(*result, &followed);
    }
}

static void rewriteOp(Rewriter *r, MlirOperation op) {
  OpKind kind = opKind(op);
  bool givesTile =
      mlirOperationGetNumResults(op) == 1 && isTile(typeOf(resultOf(op)));
  if (isControlFlow(kind)) {
    rewriteControl(r, op);
  } else if (hasTrait(kind, TraitYields)) {
    passOn(r, op, kind == OpCondition, flowTargets(r->choice.arena, op));
  } else if (kind == OpFold || keepsPlaces(kind)) {
    rewriteAlike(r, op);
  } else if (kind == OpHistogram) {
    takeAsItIs(r, op, 0);
    settle(r, VALUES(resultOf(op)));
  } else if (kind == OpLoad || isWrite(kind)) {
    rewriteAccess(r, op);
  } else if (kind == OpDot) {
    Layout layout = planOf(op).unit == UnitFma
                        ? chosenLayout(&r->choice, resultOf(op))
                        : accumulatorLayout(matmulOf(op), planOf(op));
    takeAsItIs(r, op, 0);
    takeAsItIs(r, op, 1);
    setOperandLayout(r, op, 2, &layout);
    setLayout(resultOf(op), &layout);
  } else if (kind == OpGather) {
    Layout layout = chosenLayout(&r->choice, resultOf(op));
    takeAsItIs(r, op, 0);
    setOperandLayout(r, op, 1, &layout);
    setLayout(resultOf(op), &layout);
  } else if (kind == OpReduce) {
    Layout source = takeAsItIs(r, op, 0);
    if (givesTile) {
      Layout layout = followLayout(op, &source, valueShape(resultOf(op)));
      setLayout(resultOf(op), &layout);
    }
  } else if (givesTile && !isFree(&r->choice, resultOf(op))) {
    Layout layout = chosenLayout(&r->choice, resultOf(op));
    produceIn(r, op, &layout);
  }
}

static bool checkTileOps(Pass *pass, MlirOperation kernel) {
  Values tiles = tilesOf(pass->arena, kernel);
  FOR_EACH (tile, tiles) {
    MlirOperation op = definingOp(*tile);
    if (op.ptr && (opKind(op) == OpConstant || opKind(op) == OpOther))
      return opError(op, "'%s' cannot give a tile on a GPU", opName(op));
  }
  return true;
}

// A comparison or a quotient is often the same for all of a vector. Saying so
// lets a thread compute it once.
static void noteConstancy(const Facts *facts, MlirOperation op) {
  if ((opKind(op) != OpCmpI && !isIntDivision(opKind(op))) ||
      !isTile(typeOf(resultOf(op))))
    return;
  Shape shape = valueShape(resultOf(op));
  Fact fact = factOf(facts, resultOf(op));
  Fact x = factOf(facts, operandOf(op, 0)), y = factOf(facts, operandOf(op, 1));
  int64_t runs[MaxRank];
  bool isNew = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    runs[axis] = minInt(fact.run[axis].constant, shape.dim[axis]);
    isNew |= runs[axis] > minInt(x.run[axis].constant, y.run[axis].constant);
  }
  if (isNew)
    setIntsAttr(op, AttrConstancy, runs, shape.rank);
}

bool assignLayouts(Pass *pass, MlirOperation kernel) {
  if (!checkTileOps(pass, kernel) || !checkCodeSize(pass->arena, kernel))
    return false;
  Rewriter r = {chooseLayouts(pass, kernel), {pass->arena}, {pass->arena}};
  Ops ops = nestedOps(pass->arena, kernel);
  FOR_EACH (op, ops)
    noteConstancy(&r.choice.facts, *op);
  FOR_EACH (op, ops)
    rewriteOp(&r, *op);
  eraseDeadOps(pass->arena, kernel);
  return true;
}
