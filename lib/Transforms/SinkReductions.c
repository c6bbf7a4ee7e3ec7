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
  MlirOperation reduce = reductionBehind(
      operandOf(update, sameValue(operandOf(update, 0), carried)), loop);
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

static void sinkIfAble(MlirOperation loop, intptr_t i) {
  MlirOperation reduce = reductionOfTotal(loop, i);
  if (!reduce.ptr || !crossesThreads(reduce))
    return;
  remark(reduce, "threads combine their totals once, after the loop");
  sink(loop, i, reduce);
}

bool sinkReductions(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "sink"))
    return true;
  // Inner loops first, so that a reduction may go on to leave the outer ones.
  Ops loops = nestedOpsOfKind(pass->arena, kernel, OpFor);
  for (intptr_t n = loops.count; n--;)
    for (intptr_t i = 0; i < mlirOperationGetNumResults(loops.at[n]); i++)
      sinkIfAble(loops.at[n], i);
  return true;
}
