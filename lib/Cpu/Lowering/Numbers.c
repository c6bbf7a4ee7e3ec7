// Numbers.c: elementwise ops and conversions, on scalars or vectors.
//
// Floats of 8 and 16 bits are held as integers. An op on them widens them to
// f32, and rounds its result, which gives what their own arithmetic would.

#include "Emitter.h"
#include "Reals.h"

#include <math.h>
#include <string.h>

static bool isNarrowFloat(MlirType type) {
  return isFloat(type) && elementBits(type) < 32;
}

MlirType heldType(MlirType type) {
  return isNarrowFloat(type)
             ? intType(mlirTypeGetContext(type), elementBits(type))
             : elementType(type);
}

MlirType storedType(MlirType held) {
  return elementBits(held) == 1 ? intType(mlirTypeGetContext(held), 8) : held;
}

MlirValue toStored(Builder *b, MlirValue value) {
  return elementBits(typeOf(value)) == 1 ? buildResize(b, value, 8, false)
                                         : value;
}

MlirValue fromStored(Builder *b, MlirValue value, MlirType held) {
  return elementBits(held) == 1
             ? buildCompare(b, CmpNe, value, buildZero(b, typeOf(value)))
             : value;
}

//===--- Narrow floats ----------------------------------------------------===//

static MlirValue fromHalf(Builder *b, MlirValue bits) {
  return buildAs(b, OpExtF, floatsOf(b, bits), mlirF32TypeGet(b->context));
}

MlirValue widenFloat(Builder *b, MlirValue held, MlirType type) {
  type = elementType(type);
  if (!isNarrowFloat(type))
    return held;
  if (mlirTypeIsABF16(type))
    return floatsOf(
        b, buildBinaryInt(b, OpShlI, buildResize(b, held, 32, false), 16));
  if (mlirTypeIsAF16(type))
    return fromHalf(b, held);
  MlirValue bits = buildResize(b, held, 16, true);
  if (mlirTypeIsAFloat8E5M2(type))
    return fromHalf(b, buildBinaryInt(b, OpShlI, bits, 8));
  // With its fields in an f16's, an f8e4m3 is 2^8 times too small.
  bits = buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpShlI, bits, 7), 0xbf80);
  MlirValue wide = scaled(b, fromHalf(b, bits), 0x1p8);
  return buildSelect(b, isAbove(b, buildAbs(b, wide), 448), like(b, wide, NAN),
                     wide);
}

// Shifts right, and rounds to nearest even.
static MlirValue buildRoundedShift(Builder *b, MlirValue bits, int count) {
  MlirValue odd =
      buildBinaryInt(b, OpAndI, buildBinaryInt(b, OpShrUI, bits, count), 1);
  bits = buildBinaryInt(b, OpAddI, bits, ((int64_t)1 << (count - 1)) - 1);
  return buildBinaryInt(b, OpShrUI, buildBinary(b, OpAddI, bits, odd), count);
}

static MlirValue toFloat8(Builder *b, MlirValue x, MlirType type) {
  bool isWide = mlirTypeIsAFloat8E5M2(type);
  int fraction = isWide ? 2 : 3, bias = isWide ? 15 : 7;
  MlirValue size = atMostReal(b, buildAbs(b, x), isWide ? 57344 : 448);
  MlirValue normal = buildBinaryInt(
      b, OpSubI, buildRoundedShift(b, bitsOf(b, size), 23 - fraction),
      (127 - bias) << fraction);
  // The last place of this sum is worth the least subnormal.
  MlirValue shift = like(b, x, ldexp(1, 24 - bias - fraction));
  MlirValue subnormal =
      buildBinary(b, OpSubI, bitsOf(b, sum(b, size, shift)), bitsOf(b, shift));
  MlirValue sign = buildBinaryInt(
      b, OpAndI, buildBinaryInt(b, OpShrUI, bitsOf(b, x), 24), 0x80);
  return buildBinary(
      b, OpOrI, sign,
      buildSelect(b, isBelow(b, size, ldexp(1, 1 - bias)), subnormal, normal));
}

// An inexact result gets an odd last bit, so rounding it again is as good as
// rounding once.
static MlirValue toOddSingle(Builder *b, MlirValue x) {
  MlirValue near = buildAs(b, OpTruncF, x, mlirF32TypeGet(b->context));
  MlirValue back = buildValue(b, OpExtF, typeOf(x), VALUES(near));
  MlirValue isOver =
      buildFloatCompare(b, CmpOgt, buildAbs(b, back), buildAbs(b, x));
  MlirValue bits = buildBinary(b, OpSubI, bitsOf(b, near),
                               buildResize(b, isOver, 32, false));
  MlirValue isInexact = buildFloatCompare(b, CmpOne, back, x);
  return floatsOf(
      b, buildBinary(b, OpOrI, bits, buildResize(b, isInexact, 32, false)));
}

MlirValue narrowFloat(Builder *b, MlirValue wide, MlirType type) {
  type = elementType(type);
  int from = elementBits(typeOf(wide)), to = elementBits(type);
  if (!isNarrowFloat(type))
    return from == to ? wide
                      : buildAs(b, from < to ? OpExtF : OpTruncF, wide, type);
  if (from == 64)
    wide = toOddSingle(b, wide);
  if (mlirTypeIsAF16(type))
    return bitsOf(b, buildAs(b, OpTruncF, wide, type));
  MlirValue bits = to == 8 ? toFloat8(b, wide, type)
                           : buildRoundedShift(b, bitsOf(b, wide), 16);
  bits = buildSelect(b, isNan(b, wide),
                     buildInt(b, typeOf(bits), (1 << (to - 1)) - 1), bits);
  return buildResize(b, bits, to, false);
}

//===--- Conversions ------------------------------------------------------===//

static MlirValue toInteger(Builder *b, MlirValue x, int bits, bool isUnsigned) {
  int digits = bits - !isUnsigned;
  double least = isUnsigned ? 0 : -ldexp(1, digits);
  // Narrow integers go through i32, which every CPU converts to in vectors.
  MlirType type = withElement(typeOf(x), intType(b->context, maxInt(bits, 32)));
  MlirValue inside =
      buildSelect(b, isNan(b, x), like(b, x, 0), atLeastReal(b, x, least));
  MlirValue whole =
      buildNamed(b, isUnsigned && bits >= 32 ? "arith.fptoui" : "arith.fptosi",
                 type, VALUES(inside));
  MlirValue isOver =
      buildFloatCompare(b, CmpOge, x, like(b, x, ldexp(1, digits)));
  MlirValue most =
      buildInt(b, type, (int64_t)(digits ? UINT64_MAX >> (64 - digits) : 0));
  return buildResize(b, buildSelect(b, isOver, most, whole), bits, false);
}

// An f64 has 53 bits. Those that it lacks are folded into an odd last one.
static MlirValue buildSticky(Builder *b, MlirValue x, bool isUnsigned) {
  enum { Dropped = (1 << 11) - 1 };
  MlirValue carry =
      buildBinaryInt(b, OpAddI, buildBinaryInt(b, OpAndI, x, Dropped), Dropped);
  MlirValue odd =
      buildBinaryInt(b, OpAndI, buildBinary(b, OpOrI, x, carry), ~Dropped);
  MlirValue size = isUnsigned ? x : buildValue(b, OpAbsI, typeOf(x), VALUES(x));
  return buildSelect(
      b,
      buildCompare(b, CmpUlt, size, buildInt(b, typeOf(x), (int64_t)1 << 53)),
      x, odd);
}

static MlirValue fromInteger(Builder *b, MlirValue x, MlirType to,
                             bool isUnsigned) {
  int bits = elementBits(typeOf(x));
  MlirType exact = !isNarrowFloat(to) ? to
                   : bits <= 16       ? mlirF32TypeGet(b->context)
                                      : mlirF64TypeGet(b->context);
  if (isNarrowFloat(to) && bits == 64)
    x = buildSticky(b, x, isUnsigned);
  return narrowFloat(b, buildAs(b, isUnsigned ? OpUIToFP : OpSIToFP, x, exact),
                     to);
}

MlirValue convertNumber(Builder *b, MlirValue value, MlirType from, MlirType to,
                        bool isUnsigned) {
  if (!isFloat(from))
    return fromInteger(b, value, elementType(to), isUnsigned);
  value = widenFloat(b, value, from);
  return isFloat(to) ? narrowFloat(b, value, to)
                     : toInteger(b, value, elementBits(to), isUnsigned);
}

//===--- Ops --------------------------------------------------------------===//

static MlirValue emitConstant(Builder *b, MlirOperation op) {
  MlirType type = elementType(typeOf(resultOf(op)));
  MlirAttribute value = getAttr(op, "value");
  if (opKind(op) != OpConstant) // ub.poison
    return buildZero(b, heldType(type));
  if (mlirAttributeIsADenseElements(value))
    value = mlirDenseElementsAttrGetSplatValue(value);
  // LLVM folds the rounding away. It would saturate an infinity, though.
  double real = isFloat(type) ? mlirFloatAttrGetValueDouble(value) : 0;
  if (isFloat8(type) && isinf(real))
    return buildInt(b, heldType(type), real > 0 ? 0x7c : 0xfc);
  if (isNarrowFloat(type))
    return narrowFloat(b, buildFloat(b, mlirF32TypeGet(b->context), real),
                       type);
  MlirValue scalar = buildValue(b, OpConstant, type, NO_VALUES);
  setAttr(definingOp(scalar), "value", value);
  return scalar;
}

// Lanes that do not count hold anything, and a CPU may trap on them.
static MlirValue buildSafeDivisor(Builder *b, OpKind kind, MlirValue x,
                                  MlirValue y) {
  MlirType type = typeOf(y);
  MlirValue traps = buildCompare(b, CmpEq, y, buildZero(b, type));
  if (!hasTrait(kind, TraitUnsigned)) {
    int64_t least = (int64_t)(UINT64_MAX << (elementBits(type) - 1));
    traps = buildBinary(
        b, OpOrI, traps,
        buildBoth(b, buildCompare(b, CmpEq, y, buildInt(b, type, -1)),
                  buildCompare(b, CmpEq, x, buildInt(b, type, least))));
  }
  return buildSelect(b, traps, buildInt(b, type, 1), y);
}

// The same op, on these operands. It computes narrow floats in f32.
static MlirValue emitLike(Emitter *e, Builder *b, MlirValue result,
                          Values operands, int lanes) {
  MlirOperation op = definingOp(result);
  for (intptr_t i = 0; i < operands.count; i++)
    operands.at[i] = widenFloat(b, operands.at[i], typeOf(operandOf(op, i)));
  intptr_t count = mlirOperationGetNumResults(op);
  MlirType *types = ARENA_ARRAY(e->arena, MlirType, count);
  for (intptr_t i = 0; i < count; i++) {
    MlirType type = typeOf(mlirOperationGetResult(op, i));
    types[i] = withLanes(
        isNarrowFloat(type) ? mlirF32TypeGet(b->context) : type, lanes);
  }
  MlirOperation copy = buildOp(b, opName(op), operands, types, count, 0);
  copyAttr(op, copy, "predicate");
  MlirValue value =
      mlirOperationGetResult(copy, mlirOpResultGetResultNumber(result));
  return isFloat(typeOf(result)) ? narrowFloat(b, value, typeOf(result))
                                 : value;
}

MlirValue emitElementwise(Emitter *e, Builder *b, MlirValue result,
                          Values operands) {
  MlirOperation op = definingOp(result);
  if (!operands.count)
    return emitConstant(b, op);
  int lanes = 1;
  FOR_EACH (operand, operands)
    lanes = (int)maxInt(lanes, lanesOf(typeOf(*operand)));
  FOR_EACH (operand, operands)
    *operand = buildSpread(b, *operand, lanes);
  OpKind kind = opKind(op);
  MlirValue x = operands.at[0];
  MlirType from = typeOf(operandOf(op, 0)), to = typeOf(result);
  int64_t signBit = (int64_t)((uint64_t)1 << (elementBits(to) - 1));
  if (kind == OpCast || kind == OpExtF || kind == OpTruncF ||
      kind == OpSIToFP || kind == OpUIToFP)
    return convertNumber(b, x, from, to,
                         kind == OpUIToFP || hasAttr(op, "isUnsigned") ||
                             (kind == OpCast && elementBits(from) == 1));
  if (kind == OpBitcast)
    return buildBitcast(b, x, withLanes(heldType(to), lanes));
  if (kind == OpSelect)
    return buildValue(b, kind, typeOf(operands.at[1]), operands);
  if (kind == OpLibdevice)
    return emitLibdevice(b, getStringAttr(op, "symbol"), operands);
  if ((kind == OpNegF || kind == OpAbsF) && isNarrowFloat(to))
    return kind == OpNegF ? buildBinaryInt(b, OpXorI, x, signBit)
                          : buildBinaryInt(b, OpAndI, x, signBit - 1);
  if (isIntDivision(kind))
    operands.at[1] = buildSafeDivisor(b, kind, x, operands.at[1]);
  return emitLike(e, b, result, operands, lanes);
}
