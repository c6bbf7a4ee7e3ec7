// Combining.c: scans, and the reductions that are more than a sum or an
// extreme.
//
// The author's function runs on each element, so its branches cannot be the
// program's. It has no effects, so both sides are computed and one is chosen.
#include "Builtins.h"

#include "tilec/Dialect/Combiner.h"

//===--- Functions of elements --------------------------------------------===//

static void flattenBranches(Lowering *l, MlirBlock block) {
  FOR_EACH_OP (op, block) {
    if (opKind(op) != OpIf)
      continue;
    MlirOperation ends[2] = {0};
    for (int side = 0; side < 2; side++) {
      flattenBranches(l, blockOf(op, side));
      FOR_EACH_OP (inner, blockOf(op, side))
        if (opKind(ends[side] = inner) != OpYield)
          mlirOperationMoveBefore(inner, op);
    }
    Builder b = builderBefore(op);
    for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
      mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(op, i),
                                    buildSelect(&b, operandOf(op, 0),
                                                operandOf(ends[0], i),
                                                operandOf(ends[1], i)));
    mlirOperationDestroy(op);
  }
}

// A function may make a tile only to ask for its type.
static void eraseUnused(Lowering *l, MlirBlock block) {
  Ops ops = {0};
  FOR_EACH_OP (op, block)
    VEC_PUSH(l->arena, ops, op);
  for (intptr_t i = ops.count - 1; i >= 0; i--)
    if (isEffectFree(ops.at[i]) && mlirOperationGetNumResults(ops.at[i]) == 1 &&
        !hasUses(resultOf(ops.at[i])))
      mlirOperationDestroy(ops.at[i]);
}

static bool isDefinedIn(MlirValue value, MlirBlock block) {
  MlirOperation op = definingOp(value);
  return mlirBlockEqual(block, op.ptr ? mlirOperationGetBlock(op)
                                      : mlirBlockArgumentGetOwner(value));
}

static void checkComputes(Lowering *l, MlirBlock block, const char *builtin) {
  FOR_EACH_OP (op, block) {
    bool fits =
        opKind(op) == OpCombined ||
        ((opKind(op) == OpConstant || isElementwise(op)) &&
         mlirOperationGetNumResults(op) == 1 && !isTile(typeOf(resultOf(op))));
    for (intptr_t i = 0; fits && i < mlirOperationGetNumOperands(op); i++)
      fits = isDefinedIn(operandOf(op, i), block);
    if (!fits)
      fail(l,
           "the function of %s may only compute with its arguments and "
           "constants: it cannot have tiles, run-time loops or memory accesses",
           builtin);
  }
}

// Opens a block that takes one element of each tile, `rounds` times over.
static Items beginRegion(Lowering *l, Items tiles, int rounds,
                         MlirBlock *outer) {
  *outer = beginBlock(l);
  Items arguments = {0};
  for (int round = 0; round < rounds; round++)
    FOR_EACH (tile, tiles) {
      MlirValue ir = mlirBlockAddArgument(
          l->block, elementIrType(l->context, (*tile)->element),
          currentLocation(l));
      VEC_PUSH(l->arena, arguments,
               tileValue(l, ir, (*tile)->element, (Axes){0}));
    }
  return arguments;
}

// `types` has a tile of the wanted type for each result.
static MlirBlock endRegion(Lowering *l, MlirBlock outer, Items results,
                           Items types, const char *builtin) {
  if (results.count != types.count)
    fail(l, "the function of %s must return %d value%s, but returns %d",
         builtin, (int)types.count, types.count == 1 ? "" : "s",
         (int)results.count);
  Values ir = {0};
  for (intptr_t i = 0; i < results.count; i++) {
    if (!isScalar(results.at[i]))
      fail(l, "the function of %s must return scalars, but returns %s", builtin,
           describe(l, results.at[i]));
    VEC_PUSH(l->arena, ir, convert(l, results.at[i], types.at[i]->element)->ir);
  }
  buildEffect(builder(l), OpCombined, ir);
  MlirBlock block = endBlock(l, outer);
  flattenBranches(l, block);
  eraseUnused(l, block);
  checkComputes(l, block, builtin);
  return block;
}

static Items tilesFrom(Lowering *l, Values ir, Items types, Axes axes) {
  assert(ir.count > 0 && ir.count == types.count);
  Items tiles = {0};
  for (intptr_t i = 0; i < ir.count; i++)
    VEC_PUSH(l->arena, tiles,
             tileValue(l, ir.at[i], types.at[i]->element, axes));
  return tiles;
}

static Values irOf(Lowering *l, Items tiles) {
  Values ir = {0};
  FOR_EACH (tile, tiles)
    VEC_PUSH(l->arena, ir, (*tile)->ir);
  return ir;
}

static const Value *lowerMap(Lowering *l, Arguments a) {
  if (expectConstantInt(l, a.at[2], "pack") != 1)
    fail(l, "map_elementwise takes only pack=1");
  Items tiles = broadcastTogether(l, a.at[1]->items, "an input");
  if (!tiles.count)
    fail(l, "map_elementwise needs a tile to map");
  MlirBlock outer;
  const Value *returned =
      callValue(l, a.at[0], beginRegion(l, tiles, 1, &outer));
  Items results =
      broadcastTogether(l, itemsOrOne(l, returned), "the function's result");
  if (!results.count)
    fail(l, "the function of map_elementwise must return a value");
  MlirBlock region = endRegion(l, outer, results, results, a.builtin->name);
  if (dynamicAxisCount(staticShape(tiles.at[0]->axes)))
    fail(l, "map_elementwise needs lengths known at compile time, but got %s",
         describe(l, tiles.at[0]));
  Values mapped =
      buildCombination(builder(l), l->arena, region, irOf(l, tiles));
  discardBlock(region);
  results = tilesFrom(l, mapped, results, tiles.at[0]->axes);
  return returned->kind == ValueTuple ? tupleOf(l, results) : results.at[0];
}

//===--- Folds and scans --------------------------------------------------===//

typedef struct {
  const char *builtin;
  const Value *function; // Null to use the operator.
  Operator op;
} Combiner;

static Items combineAlong(Lowering *l, OpKind kind, Combiner combiner,
                          Items tiles, int axis) {
  MlirBlock outer;
  Items arguments = beginRegion(l, tiles, 2, &outer);
  const Value *returned =
      combiner.function
          ? callValue(l, combiner.function, arguments)
          : binary(l, combiner.op, arguments.at[0], arguments.at[1]);
  MlirBlock region =
      endRegion(l, outer, itemsOrOne(l, returned), tiles, combiner.builtin);

  Axes axes = {0};
  for (int i = 0; i < tiles.at[0]->axes.rank; i++)
    if (i != axis || kind == OpScan)
      appendAxis(l, &axes, tiles.at[0]->axes.at[i]);
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, tiles.count);
  for (intptr_t i = 0; i < tiles.count; i++)
    types[i] = tileIrType(l, tiles.at[i]->element, axes);
  MlirOperation op = buildOp(builder(l), opKindName(kind), irOf(l, tiles),
                             types, tiles.count, 1);
  setIntAttr(op, "axis", axis);
  attachBlock(op, 0, region);
  eraseDeadOps(l->arena, op);
  return tilesFrom(l, resultsOf(l->arena, op), tiles, axes);
}

static Items sourcesOf(Lowering *l, Arguments a) {
  Items tiles = broadcastTogether(l, itemsOrOne(l, a.at[0]), "the input");
  if (!tiles.count)
    fail(l, "%s needs a tile, or a tuple of them", a.builtin->name);
  return tiles;
}

static const Value *likeInput(Lowering *l, Arguments a, Items results) {
  return a.at[0]->kind == ValueTuple ? tupleOf(l, results) : results.at[0];
}

static const Value *lowerReduce(Lowering *l, Arguments a) {
  Items tiles = sourcesOf(l, a);
  Axes kept = tiles.at[0]->axes;
  int only = a.at[1] == &noneValue ? -1 : axisFrom(l, a.at[1], kept.rank);
  for (int axis = kept.rank - 1; axis >= 0; axis--)
    if (only < 0 || axis == only) {
      tiles =
          combineAlong(l, OpFold, (Combiner){"reduce", a.at[2]}, tiles, axis);
      kept = withLength(l, kept, axis, 1);
    }
  if (expectConstantBool(l, a.at[3], "keep_dims"))
    FOR_EACH (tile, tiles)
      *tile = reshapeTo(l, *tile, kept);
  return likeInput(l, a, tiles);
}

static Items scan(Lowering *l, Combiner combiner, Items tiles,
                  const Value *axis, const Value *reverse) {
  tiles = combineAlong(l, OpScan, combiner, tiles,
                       axisFrom(l, axis, tiles.at[0]->axes.rank));
  if (expectConstantBool(l, reverse, "reverse"))
    setUnitAttr(definingOp(tiles.at[0]->ir), "reverse");
  return tiles;
}

static const Value *lowerScan(Lowering *l, Arguments a) {
  return likeInput(l, a,
                   scan(l, (Combiner){a.builtin->name, a.at[2]},
                        sourcesOf(l, a), a.at[1], a.at[3]));
}

static const Value *accumulate(Lowering *l, Arguments a, Operator op,
                               const Value *dtype) {
  const Value *tile = expectNumeric(l, a.at[0], "the input");
  Element result = dtype != &noneValue
                       ? expectType(l, dtype, "dtype")
                       : l->language->types.scanElement(op, tile->element);
  tile = convert(l, convert(l, tile, result), sumElement(result));
  Items results = scan(l, (Combiner){a.builtin->name, NULL, op}, ITEMS(tile),
                       a.at[1], a.at[2]);
  return convert(l, results.at[0], result);
}

static const Value *lowerCumsum(Lowering *l, Arguments a) {
  return accumulate(l, a, OperatorAdd, a.at[3]);
}

static const Value *lowerCumprod(Lowering *l, Arguments a) {
  return accumulate(l, a, OperatorMultiply, a.at[3]);
}

//===--- Made of plain reductions -----------------------------------------===//

static const Value *reduceBits(Lowering *l, Arguments a, Operator op) {
  const Value *tile = expectNumeric(l, a.at[0], "the input");
  if (isFloatElement(tile->element))
    fail(l, "%s needs integers or bools, but got %s", a.builtin->name,
         describe(l, tile));
  return reduceTile(l, op, tile, a.at[1], a.at[2]);
}

static const Value *lowerXorSum(Lowering *l, Arguments a) {
  return reduceBits(l, a, OperatorBitXor);
}

static const Value *lowerReduceOr(Lowering *l, Arguments a) {
  return reduceBits(l, a, OperatorBitOr);
}

// Two plain reductions take no more instructions than one of pairs, and a
// cluster can share them.
const Value *extremeWithIndex(Lowering *l, Operator op, const Value *tile,
                              const Value *axis, const Value *keepDims) {
  Axes kept = axesOf(expectNumeric(l, tile, "the input"));
  if (isFloat8Element(tile->element))
    tile = convert(l, tile, ElementF32);
  int along = axis == &noneValue ? 0 : axisFrom(l, axis, kept.rank);
  for (int i = 0; i < kept.rank; i++)
    if (i == along || axis == &noneValue)
      kept = withLength(l, kept, i, 1);
  if (axis == &noneValue)
    tile = flattenTile(l, tile);
  const Value *best = reduceAxis(l, op, tile, along);
  Element index =
      tile->axes.at[along]->kind == SymbolNumber ? ElementI32 : ElementI64;
  const Value *none =
      convert(l, intLiteral(l, elementInterval(index).high), index);
  const Value *first = reduceAxis(
      l, OperatorMinimum,
      selectValue(l, binary(l, OperatorEqual, tile, insertAxis(l, best, along)),
                  convert(l, positionsAlong(l, tile->axes, along), index),
                  none),
      along);
  first = selectValue(l, binary(l, OperatorEqual, first, none),
                      intLiteral(l, 0), first);
  first = convert(l, first, l->language->types.positionElement);
  return tupleOf(
      l, expectConstantBool(l, keepDims, "keep_dims")
             ? ITEMS(reshapeTo(l, best, kept), reshapeTo(l, first, kept))
             : ITEMS(best, first));
}

static const Value *lowerArgmax(Lowering *l, Arguments a) {
  return extremeWithIndex(l, OperatorMaximum, a.at[0], a.at[1], a.at[3])
      ->items.at[1];
}

static const Value *lowerArgmin(Lowering *l, Arguments a) {
  return extremeWithIndex(l, OperatorMinimum, a.at[0], a.at[1], a.at[3])
      ->items.at[1];
}

static const Value *lowerSoftmax(Lowering *l, Arguments a) {
  const Value *x = expectNumeric(l, a.at[0], "the input");
  const Value *axis = a.at[1] == &noneValue ? intLiteral(l, 0) : a.at[1];
  x = convert(l, x, promote(x->element, ElementF32));
  x = binary(l, OperatorSubtract, x,
             reduceTile(l, OperatorMaximum, x, axis, &trueValue));
  x = floatFunction(l, "math.exp", ITEMS(x));
  return binary(l, OperatorDivide, x,
                reduceTile(l, OperatorAdd, x, axis, &trueValue));
}

const Builtin combiningBuiltins[] = {
    {"reduce", "input, axis, combine_fn, keep_dims=False", lowerReduce,
     IsMethod},
    {"associative_scan", "input, axis, combine_fn, reverse=False", lowerScan,
     IsMethod},
    {"cumsum", "input, axis=0, reverse=False, dtype=None", lowerCumsum,
     IsMethod},
    {"cumprod", "input, axis=0, reverse=False, dtype=None", lowerCumprod,
     IsMethod},
    {"xor_sum", "input, axis=None, keep_dims=False", lowerXorSum, IsMethod},
    {"reduce_or", "input, axis=None, keep_dims=False", lowerReduceOr, IsMethod},
    {"argmax", "input, axis=None, tie_break_left=True, keep_dims=False",
     lowerArgmax, IsMethod},
    {"argmin", "input, axis=None, tie_break_left=True, keep_dims=False",
     lowerArgmin, IsMethod},
    {"softmax", "x, dim=None, keep_dims=False, ieee_rounding=False",
     lowerSoftmax, IsMethod},
    {"map_elementwise", "scalar_fn, *args, pack=1", lowerMap},
    {NULL},
};
