// SkipMasks.c: apply a mask only in the iterations where it changes something.
//
//   for n:                           for n:
//     %m = n + arange(128) < L         %t = if n + 127 < L: %s
//     %t = select %m, %s, -inf   ->         else: select n + arange(128) < L,
//     ..
//
// In a loop of matmuls, such as attention's, a mask costs two instructions for
// each element, and matters only at an edge or on a diagonal. A test of its
// corners costs a few for the whole tile.

#include "tilec/Dialect/Layout.h"
#include "tilec/Transforms/Passes.h"

enum { FewestRegisters = 16, MaxDepth = 16, WidestSpan = 1 << 30 };

// Each element is `least` plus 0 to `span`, in wrapping arithmetic.
typedef struct {
  MlirValue least;
  int64_t span;
} Extent;

typedef struct {
  Builder b;
  MlirValue neverWraps; // What the extents so far take for granted.
} Corners;

static bool movesElements(OpKind kind) {
  return isShapeOp(kind) || kind == OpConvertLayout;
}

static MlirValue greatest(Corners *c, Extent extent) {
  MlirValue most = buildBinaryInt(&c->b, OpAddI, extent.least, extent.span);
  if (extent.span)
    c->neverWraps = buildBoth(&c->b, c->neverWraps,
                              buildCompare(&c->b, CmpSle, extent.least, most));
  return most;
}

static Extent extentOf(Corners *c, MlirValue tile, int depth);

static Extent combineExtents(Corners *c, MlirOperation op, int depth) {
  OpKind kind = opKind(op);
  Extent x = extentOf(c, operandOf(op, 0), depth);
  Extent y = extentOf(c, operandOf(op, 1), depth);
  int64_t factor = 0;
  if (!x.least.ptr || !y.least.ptr ||
      (kind == OpMulI && (x.span || y.span) &&
       !(constantInt(operandOf(op, 1), &factor) && factor >= 0 &&
         factor <= WidestSpan)))
    return (Extent){0};
  if (kind == OpSubI)
    y.least = buildBinaryInt(&c->b, OpAddI, y.least, y.span);
  int64_t span = kind == OpMulI ? x.span * factor : x.span + y.span;
  return span > WidestSpan
             ? (Extent){0}
             : (Extent){buildBinary(&c->b, kind, x.least, y.least), span};
}

// `least` is null if the tile has no such form.
static Extent extentOf(Corners *c, MlirValue tile, int depth) {
  MlirOperation op = definingOp(tile);
  int bits = elementBits(typeOf(tile));
  OpKind kind = depth++ < MaxDepth && bits >= 32 ? opKind(op) : OpOther;
  if (movesElements(kind))
    return extentOf(c, operandOf(op, 0), depth);
  switch (kind) {
  case OpSplat:
    return (Extent){operandOf(op, 0)};
  case OpArange:
    return (Extent){buildZero(&c->b, elementType(typeOf(tile))),
                    valueShape(tile).dim[0] - 1};
  case OpExtSI:
  case OpTruncI: {
    Extent source = extentOf(c, operandOf(op, 0), depth);
    if (!source.least.ptr)
      return source;
    greatest(c, source);
    return (Extent){buildResize(&c->b, source.least, bits, true), source.span};
  }
  case OpAddI:
  case OpSubI:
  case OpMulI:
    return combineExtents(c, op, depth);
  default:
    return (Extent){0};
  }
}

static MlirValue compareCorners(Corners *c, MlirOperation op, bool wanted) {
  IntPredicate predicate = getIntAttr(op, "predicate", 0);
  Extent x = extentOf(c, operandOf(op, 0), 0);
  Extent y = extentOf(c, operandOf(op, 1), 0);
  if (predicate < CmpSlt || predicate > CmpSge || !x.least.ptr || !y.least.ptr)
    return NO_VALUE;
  bool isBelow = (predicate <= CmpSle) == wanted;
  bool isStrict = (predicate == CmpSlt || predicate == CmpSgt) == wanted;
  MlirValue xMost = greatest(c, x), yMost = greatest(c, y);
  return buildCompare(&c->b, isStrict ? CmpSlt : CmpSle,
                      isBelow ? xMost : yMost, isBelow ? y.least : x.least);
}

// A scalar that is true only if every element of the mask is `wanted`, or null.
static MlirValue isAll(Corners *c, MlirValue mask, bool wanted, int depth) {
  MlirOperation op = definingOp(mask);
  OpKind kind = depth++ < MaxDepth / 2 ? opKind(op) : OpOther;
  int64_t flip;
  if (movesElements(kind))
    return isAll(c, operandOf(op, 0), wanted, depth);
  if (kind == OpSplat)
    return buildBinaryInt(&c->b, OpXorI, operandOf(op, 0), !wanted);
  if (kind == OpCmpI)
    return compareCorners(c, op, wanted);
  if (kind == OpXorI && constantInt(operandOf(op, 1), &flip))
    return isAll(c, operandOf(op, 0), wanted != (flip != 0), depth);
  if (kind != OpAndI && kind != OpOrI)
    return NO_VALUE;
  MlirValue x = isAll(c, operandOf(op, 0), wanted, depth);
  MlirValue y = isAll(c, operandOf(op, 1), wanted, depth);
  bool needsBoth = (kind == OpAndI) == wanted;
  if (x.ptr && y.ptr)
    return buildBinary(&c->b, needsBoth ? OpAndI : OpOrI, x, y);
  return needsBoth ? NO_VALUE : x.ptr ? x : y;
}

// Moves in front of `op` the work in `block` that nothing else needs.
static void sinkOperands(MlirOperation op, MlirBlock block) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = operandOf(op, i);
    MlirOperation source = definingOp(operand);
    if (source.ptr && mlirBlockEqual(mlirOperationGetBlock(source), block) &&
        onlyUser(operand).ptr && isEffectFree(source) &&
        mlirOperationGetNumResults(source) == 1 &&
        opKind(source) != OpConvertLayout && opKind(source) != OpReduce) {
      mlirOperationMoveBefore(source, op);
      sinkOperands(source, block);
    }
  }
}

// Masks fill with a constant, or else add one that is not zero.
static bool isFiller(MlirValue tile, MlirValue other) {
  return definingKind(tile) == OpSplat &&
         (definingKind(other) != OpSplat || isZero(other));
}

static void skipMask(MlirOperation select) {
  MlirValue mask = operandOf(select, 0), result = resultOf(select);
  MlirType type = typeOf(result);
  bool usual = isFiller(operandOf(select, 2), operandOf(select, 1));
  if (!isTile(typeOf(mask)) || wordsHeld(type) < FewestRegisters ||
      !(usual || isFiller(operandOf(select, 1), operandOf(select, 2))))
    return;
  Corners c = {builderBefore(select)};
  MlirValue isIdle = isAll(&c, mask, usual, 0);
  if (!isIdle.ptr)
    return;
  MlirOperation branch =
      buildIf(&c.b, buildBoth(&c.b, isIdle, c.neverWraps), &type, 1, true);
  mlirValueReplaceAllUsesOfWith(result, resultOf(branch));
  Builder b = builderAtEnd(blockOf(branch, 0), c.b.location);
  buildEffect(&b, OpYield, VALUES(operandOf(select, usual ? 1 : 2)));
  b = builderAtEnd(blockOf(branch, 1), c.b.location);
  mlirOperationMoveBefore(select, buildEffect(&b, OpYield, VALUES(result)));
  sinkOperands(select, c.b.block);
}

static bool hasMma(MlirOperation loop) {
  FOR_EACH_OP (op, blockOf(loop, 0))
    if (opKind(op) == OpMma)
      return true;
  return false;
}

bool skipMasks(Pass *pass, MlirOperation kernel) {
  if (!switchIsOn(kernel, "skip_masks"))
    return true;
  Ops selects = nestedOpsOfKind(pass->arena, kernel, OpSelect);
  FOR_EACH (select, selects) {
    MlirOperation loop = parentOf(*select);
    if (opKind(loop) == OpFor && !hasAttr(loop, AttrPrograms) && hasMma(loop))
      skipMask(*select);
  }
  eraseDeadOps(pass->arena, kernel);
  return true;
}
