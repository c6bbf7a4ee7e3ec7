// SinkReductions.c: reduce across threads once after a loop, not in each
// iteration.
//
//   for k, %total = %start:            for k, %own = identity:
//     %r = tile.reduce %x        ->      %r = what each thread holds of %x
//     %total = %total + %r               %own = %own + %r
//                                      %total = %start + tile.reduce %own
//
// The loop loses its shuffles and barriers, and needs no more registers, since
// each thread held a copy of the total already. Nothing else may read the total
// in the loop. A sum of floats is reassociated. Runs after --tile-layout.
//
// A loop of dots may also rescale its total, as attention does: in
// `total * decay + sum(p)`, each thread then rescales its own.

#include "SinkReductions.h"

#include "tilec/Dialect/Combiner.h"
#include "tilec/Dialect/Layout.h"
#include "tilec/Support/Bits.h"
#include "tilec/Transforms/Passes.h"

static bool onlyMoves(MlirOperation op) {
  return opKind(op) == OpConvertLayout || opKind(op) == OpReshape;
}

// The reduction that `value` is made from, by ops that only move elements and
// that nothing else uses.
static MlirOperation reductionBehind(MlirValue value, MlirOperation loop) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || !sameOp(parentOf(op), loop) || !onlyUser(value).ptr)
    return NO_OP;
  return onlyMoves(op)            ? reductionBehind(operandOf(op, 0), loop)
         : opKind(op) == OpReduce ? op
                                  : NO_OP;
}

static MlirValue buildReshaped(Builder *b, MlirValue tile, Shape shape) {
  Layout layout = valueLayout(tile);
  layout = reshapeLayout(&layout, shape);
  return buildValue(
      b, OpReshape,
      withLayout(tileType(shape, elementType(typeOf(tile))), &layout),
      VALUES(tile));
}

// Reduces along `bits` of the index, which are neighbours. Gives a flat tile.
static MlirValue reduceBits(Builder *b, MlirOperation reduce, MlirValue tile,
                            uint32_t bits) {
  Layout layout = valueLayout(tile);
  int64_t count = elementCount(layout.shape), inner = lowestBit(bits),
          run = bits / inner + 1;
  tile = buildReshaped(b, tile, (Shape){3, {count / inner / run, run, inner}});
  Layout rest = withoutIndexBits(&layout, bits);
  rest = reshapeLayout(&rest, dropAxis(valueShape(tile), 1));
  tile = buildValue(
      b, OpReduce,
      withLayout(tileType(rest.shape, elementType(typeOf(tile))), &rest),
      VALUES(tile));
  copyAttrs(reduce, definingOp(tile));
  setIntAttr(definingOp(tile), "axis", 1);
  return tile;
}

// Leaves one place along the reduction's axis for each thread that has any.
static MlirValue reduceWithinThreads(Builder *b, MlirOperation reduce) {
  int axis = getIntAttr(reduce, "axis", 0);
  MlirValue tile = operandOf(reduce, 0);
  for (;;) {
    Layout layout = valueLayout(tile);
    uint32_t held = registerMask(&layout) & axisMask(layout.shape, axis);
    if (!held)
      return tile;
    uint32_t bits = held & ~(held + lowestBit(held));
    layout.shape.dim[axis] >>= countBits(bits);
    tile = buildReshaped(b, reduceBits(b, reduce, tile, bits), layout.shape);
  }
}

static void sink(MlirOperation loop, intptr_t i, MlirOperation reduce) {
  MlirValue carried = mlirBlockGetArgument(blockOf(loop, 0), i + 1);
  MlirValue result = mlirOperationGetResult(loop, i),
            start = operandOf(loop, 3 + i);
  MlirOperation update = onlyUser(carried);
  OpKind combiner = opKind(update);
  Builder b = builderBefore(update);
  b.location = mlirOperationGetLocation(reduce);
  MlirValue own = reduceWithinThreads(&b, reduce);
  mlirValueReplaceAllUsesOfWith(carried, start);
  mlirValueSetType(carried, typeOf(own));
  mlirOperationSetOperand(mlirBlockGetTerminator(b.block), i,
                          buildBinary(&b, combiner, carried, own));
  b = builderBefore(loop);
  mlirOperationSetOperand(loop, 3 + i,
                          buildIdentity(&b, combiner, typeOf(own)));

  // The old ops follow the loop, and finish its work.
  mlirValueReplaceAllUsesOfWith(result, resultOf(update));
  mlirValueSetType(result, typeOf(own));
  mlirOperationSetOperand(reduce, 0, result);
  MlirOperation place = loop;
  for (MlirOperation op = reduce; !sameOp(place, update);
       op = onlyUser(resultOf(op))) {
    mlirOperationMoveAfter(op, place);
    place = op;
  }
}

static bool crossesThreads(MlirOperation reduce) {
  Layout layout = valueLayout(operandOf(reduce, 0));
  return axisMask(layout.shape, getIntAttr(reduce, "axis", 0)) &
         ~registerMask(&layout);
}

static MlirValue otherOperand(MlirOperation op, MlirValue one) {
  return operandOf(op, sameValue(operandOf(op, 0), one));
}

// The reduction whose results the loop's result `i` is the total of, or none.
static MlirOperation reductionOfTotal(MlirOperation loop, intptr_t i) {
  MlirBlock body = blockOf(loop, 0);
  MlirOperation yield = mlirBlockGetTerminator(body);
  MlirValue carried = mlirBlockGetArgument(body, i + 1);
  MlirOperation update = onlyUser(carried);
  if (!update.ptr || !sameOp(update, definingOp(operandOf(yield, i))) ||
      mlirOperationGetNumOperands(update) != 2 ||
      !onlyUser(operandOf(yield, i)).ptr)
    return NO_OP;
  MlirOperation reduce = reductionBehind(otherOperand(update, carried), loop);
  return reduce.ptr && combinerOf(reduce) == opKind(update) ? reduce : NO_OP;
}

bool feedsTotal(MlirOperation reduce) {
  MlirOperation loop = parentOf(reduce);
  if (opKind(loop) != OpFor)
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(loop); i++)
    if (sameOp(reductionOfTotal(loop, i), reduce))
      return true;
  return false;
}

// A total that each iteration multiplies by `factor`, and adds a sum to.
typedef struct {
  MlirOperation reduce;
  MlirValue factor, sum;
} Rescaled;

static Rescaled findRescaled(MlirOperation loop, intptr_t i) {
  MlirBlock body = blockOf(loop, 0);
  MlirValue carried = mlirBlockGetArgument(body, i + 1),
            next = operandOf(mlirBlockGetTerminator(body), i);
  MlirOperation product = onlyUser(carried), update = definingOp(next);
  if (opKind(product) != OpMulF || opKind(update) != OpAddF ||
      !sameOp(onlyUser(resultOf(product)), update) || !onlyUser(next).ptr ||
      !isTile(typeOf(carried)) || elementBits(typeOf(carried)) < 32)
    return (Rescaled){0};
  MlirValue sum = otherOperand(update, resultOf(product));
  MlirOperation reduce = reductionBehind(sum, loop);
  if (!reduce.ptr || combinerOf(reduce) != OpAddF || !crossesThreads(reduce))
    return (Rescaled){0};
  // Each thread must hold the factors of its own rows.
  Layout source = valueLayout(operandOf(reduce, 0)),
         total = valueLayout(carried);
  source = withoutIndexBits(
      &source, axisMask(source.shape, (int)getIntAttr(reduce, "axis", 0)));
  total = withoutIndexBits(&total, 0);
  return sameLayout(&source, &total)
             ? (Rescaled){reduce, otherOperand(product, carried), sum}
             : (Rescaled){0};
}

// Repeats a tile like the total for each thread's part of it.
static MlirValue buildForParts(Builder *b, MlirValue tile, MlirType parts,
                               int axis) {
  Shape shape = shapeOf(parts);
  shape.dim[axis] = 1;
  return buildValue(b, OpBroadcast, parts,
                    VALUES(buildReshaped(b, tile, shape)));
}

// The parts start with equal shares, which are exact: they are a power of two.
static void sinkRescaled(MlirOperation loop, intptr_t i, Rescaled total) {
  MlirValue carried = mlirBlockGetArgument(blockOf(loop, 0), i + 1),
            result = mlirOperationGetResult(loop, i),
            start = operandOf(loop, 3 + i);
  int axis = (int)getIntAttr(total.reduce, "axis", 0);
  MlirOperation product = onlyUser(carried), update = onlyUser(total.sum);
  Builder b = builderBefore(update);
  MlirValue own = reduceWithinThreads(&b, total.reduce);
  MlirType parts = typeOf(own);
  mlirValueSetType(carried, parts);
  MlirValue kept = buildBinary(&b, OpMulF, carried,
                               buildForParts(&b, total.factor, parts, axis));
  copyAttrs(product, definingOp(kept));
  MlirValue next = buildBinary(&b, OpAddF, kept, own);
  copyAttrs(update, definingOp(next));
  mlirOperationSetOperand(mlirBlockGetTerminator(b.block), i, next);
  mlirOperationDestroy(update);
  mlirOperationDestroy(product);

  b = builderBefore(loop);
  MlirValue share = buildFloat(&b, parts, 1.0 / shapeOf(parts).dim[axis]);
  mlirOperationSetOperand(
      loop, 3 + i,
      buildBinary(&b, OpMulF, buildForParts(&b, start, parts, axis), share));

  mlirOperationSetOperand(total.reduce, 0, result);
  for (MlirOperation place = loop, op = total.reduce; op.ptr;
       place = op, op = onlyUser(resultOf(op)))
    mlirOperationMoveAfter(op, place);
  mlirValueReplaceAllUsesExcept(result, total.sum, 1, &total.reduce);
  mlirValueSetType(result, parts);
}

static void sinkIfAble(Arena *arena, MlirOperation loop, intptr_t i) {
  MlirOperation reduce = reductionOfTotal(loop, i);
  Rescaled rescaled = findRescaled(loop, i);
  if (rescaled.reduce.ptr && nestedOpsOfKind(arena, loop, OpDot).count) {
    reduce = rescaled.reduce;
    sinkRescaled(loop, i, rescaled);
  } else if (reduce.ptr && crossesThreads(reduce)) {
    sink(loop, i, reduce);
  } else {
    return;
  }
  remark(reduce, "threads combine their totals once, after the loop");
}

bool sinkReductions(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "sink"))
    return true;
  // Inner loops first, so that a reduction may go on to leave the outer ones.
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  for (intptr_t n = loops.count; n--;)
    for (intptr_t i = 0; i < mlirOperationGetNumResults(loops.at[n]); i++)
      sinkIfAble(pass->arena, loops.at[n], i);
  return true;
}
