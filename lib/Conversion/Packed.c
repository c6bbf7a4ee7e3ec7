// Packed.c: arithmetic on 16-bit floats, two in each instruction.
//
// Dequantisation is often computed in f32 and then narrowed, as the language
// does for a 16-bit fma:
//
//   fma(code.to(f32), scale.to(f32), offset.to(f32)).to(bf16)
//
// Where the f32 result is exact it is rounded only once, so the 16-bit
// instruction gives the same bits.

#include "Lowering.h"

#include <math.h>
#include <stdlib.h>

// The significant bits of an f32.
enum { WidePrecision = 24 };

int precisionOf(MlirType type) {
  type = elementType(type);
  return mlirTypeIsAF32(type)    ? WidePrecision
         : mlirTypeIsAF16(type)  ? 11
         : mlirTypeIsABF16(type) ? 8
                                 : 0;
}

// The bit of a register's number that tells the halves of a word apart. Memory
// and MMA fragments both pair neighbours along the axis that lanes run along.
static int partnerBit(MlirValue tile) {
  Layout layout = valueLayout(tile);
  for (int axis = 0; axis < layout.shape.rank; axis++)
    if (layout.thread[0] & axisMask(layout.shape, axis) &&
        runLength(&layout, axis) > 1)
      return registerOf(&layout, runMask(layout.shape, axis, 2));
  return 1;
}

// Reorders registers so that partners are neighbours, or back again.
static Values swapPartners(Lowering *l, Values registers, int partner) {
  Values swapped = allocValues(l->arena, registers.count);
  for (int reg = 0; reg < swapped.count; reg++)
    swapped.at[reg] =
        registers.at[!(reg & 1) == !(reg & partner) ? reg : reg ^ 1 ^ partner];
  return swapped;
}

Values buildInPairs(Lowering *l, const char *name, const Values *operands,
                    int count, MlirOperation model) {
  Builder *b = &l->b;
  MlirType element = typeOf(operands[0].at[0]);
  MlirType vector = mlirVectorTypeGet(1, (int64_t[]){2}, element);
  Values words = {0}, pairs = allocValues(l->arena, count);
  for (intptr_t reg = 0; reg < operands[0].count; reg += 2) {
    for (int i = 0; i < count; i++)
      pairs.at[i] = buildBitcast(
          b, packWords(b, l->arena, sliceValues(operands[i], reg, 2)).at[0],
          vector);
    MlirValue result = buildNamed(b, name, vector, pairs);
    if (model.ptr)
      copyAttrs(model, definingOp(result));
    VEC_PUSH(l->arena, words, buildBitcast(b, result, l->i32));
  }
  return unpackWords(b, l->arena, words, element);
}

// The registers of `type` that an f32 tile was widened from; or none.
static Values beforeWidening(Lowering *l, MlirValue tile, MlirType type,
                             int partner) {
  Values narrow = swapPartners(l, lowered(l, tile), partner);
  FOR_EACH (value, narrow) {
    MlirOperation op = definingOp(*value);
    if (opKind(op) != OpExtF || !mlirTypeEqual(typeOf(operandOf(op, 0)), type))
      return NO_VALUES;
    *value = operandOf(op, 0);
  }
  return narrow;
}

// The integers as 16-bit floats, with partners as neighbours.
static Values buildIntegers(Lowering *l, const SmallIntegers *integers,
                            MlirType type, int partner) {
  Values floats = unpackFields(l, integers, type, partner);
  if (floats.count)
    return swapPartners(l, floats, partner);
  MlirValue source = operandOf(integers->cast, 0);
  floats = buildCast(l, swapPartners(l, lowered(l, source), partner),
                     elementType(typeOf(source)), type,
                     hasAttr(integers->cast, "isUnsigned"));
  if (!integers->added)
    return floats;
  Values added = allocValues(l->arena, floats.count);
  FOR_EACH (value, added)
    *value = buildFloat(&l->b, type, (double)integers->added);
  return buildInPairs(l, opKindName(OpAddF), (Values[]){floats, added}, 2,
                      NO_OP);
}

// Whether x * scale + offset is exact in f32, for every integer x of at most
// 2^bits. It is if the exponents of the scale and the offset are close enough.
static MlirValue buildIsExact(Lowering *l, MlirValue scale, MlirValue offset,
                              int bits) {
  Builder *b = &l->b;
  MlirType wide = mlirF32TypeGet(b->context);
  int spare = WidePrecision - 1 - precisionOf(typeOf(scale));
  scale = buildAbs(b, buildValue(b, OpExtF, wide, VALUES(scale)));
  offset = buildAbs(b, buildValue(b, OpExtF, wide, VALUES(offset)));
  MlirValue mostScale = buildBinary(
      b, OpMulF, offset, buildFloat(b, wide, ldexp(1, spare - bits)));
  MlirValue mostOffset =
      buildBinary(b, OpMulF, scale, buildFloat(b, wide, ldexp(1, spare)));
  return buildBinary(
      b, OpOrI, buildFloatCompare(b, CmpOeq, offset, buildZero(b, wide)),
      buildBoth(b, buildFloatCompare(b, CmpOle, scale, mostScale),
                buildFloatCompare(b, CmpOle, offset, mostOffset)));
}

// Null if too few registers share each scale and offset to repay the test.
static MlirValue buildAreExact(Lowering *l, const Values operands[3],
                               int bits) {
  enum { LeastSharing = 8 };
  VEC(int) distinct = {0};
  for (int reg = 0; reg < operands[1].count; reg++)
    if (findTwin(operands + 1, 2, reg) == reg)
      VEC_PUSH(l->arena, distinct, reg);
  if (distinct.count * LeastSharing > operands[1].count)
    return NO_VALUE;
  MlirValue all = NO_VALUE;
  FOR_EACH (reg, distinct)
    all = buildBoth(
        &l->b, all,
        buildIsExact(l, operands[1].at[*reg], operands[2].at[*reg], bits));
  return all;
}

static Values buildWideFma(Lowering *l, const Values operands[3]) {
  MlirType type = typeOf(operands[0].at[0]),
           wide = mlirF32TypeGet(l->b.context);
  Values widened[3];
  for (int i = 0; i < 3; i++)
    widened[i] = buildCast(l, operands[i], type, wide, false);
  Values sums = allocValues(l->arena, widened[0].count);
  for (intptr_t i = 0; i < sums.count; i++)
    sums.at[i] =
        buildFma(&l->b, widened[0].at[i], widened[1].at[i], widened[2].at[i]);
  return buildCast(l, sums, wide, type, false);
}

// The rare thread whose sums may be inexact goes through f32 after all. Each
// branch makes its own first operand: ptxas would split shared words in halves
// for the one, and join them again for the other.
static Values buildGuardedFma(Lowering *l, const SmallIntegers *integers,
                              Values operands[3], int partner) {
  MlirValue areExact =
      buildAreExact(l, operands, floorLog2(ceilPowerOfTwo(integers->largest)));
  if (!areExact.ptr)
    return NO_VALUES;
  MlirType type = typeOf(operands[1].at[0]);
  intptr_t count = operands[1].count / 2;
  MlirType *types = ARENA_ARRAY(l->arena, MlirType, count);
  for (intptr_t i = 0; i < count; i++)
    types[i] = l->i32;
  Builder outer = l->b;
  MlirOperation branch = buildIf(&outer, areExact, types, count, true);
  for (int region = 0; region < 2; region++) {
    l->b = builderAtEnd(blockOf(branch, region), outer.location);
    operands[0] = buildIntegers(l, integers, type, partner);
    Values sums = region ? buildWideFma(l, operands)
                         : buildInPairs(l, "llvm.intr.fma", operands, 3, NO_OP);
    buildEffect(&l->b, OpYield, packWords(&l->b, l->arena, sums));
  }
  l->b = outer;
  return unpackWords(&l->b, l->arena, resultsOf(l->arena, branch), type);
}

// What a cast gives of an f32 product or fma, if the factor numbered `factor`
// is small integers and the other operands are 16-bit floats; else nothing.
static Values narrowProduct(Lowering *l, MlirOperation product, int factor,
                            MlirType type, int partner) {
  SmallIntegers integers;
  Values operands[3] = {0};
  int count = (int)mlirOperationGetNumOperands(product);
  for (int i = 1; i < count; i++) {
    operands[i] = beforeWidening(l, operandOf(product, i == 1 ? !factor : i),
                                 type, partner);
    if (!operands[i].count)
      return NO_VALUES;
  }
  if (!findSmallIntegers(l, operandOf(product, factor), &integers) ||
      maxInt(integers.largest, llabs(integers.added)) > 1 << precisionOf(type))
    return NO_VALUES;
  if (count == 3)
    return buildGuardedFma(l, &integers, operands, partner);
  operands[0] = buildIntegers(l, &integers, type, partner);
  return buildInPairs(l, opKindName(OpMulF), operands, 2, NO_OP);
}

static Values castInPairs(Lowering *l, MlirOperation cast, int partner) {
  MlirValue source = operandOf(cast, 0);
  MlirType from = elementType(typeOf(source)),
           to = elementType(typeOf(resultOf(cast)));
  OpKind kind = definingKind(source);
  bool mayNarrow = (kind == OpMulF || kind == OpFma) && mlirTypeIsAF32(from) &&
                   onlyUser(source).ptr;
  for (int factor = 0; mayNarrow && factor < 2; factor++) {
    Values results = narrowProduct(l, definingOp(source), factor, to, partner);
    if (results.count)
      return results;
  }
  return buildCast(l, swapPartners(l, lowered(l, source), partner), from, to,
                   hasAttr(cast, "isUnsigned"));
}

static Values computeInPairs(Lowering *l, MlirOperation op, int partner) {
  if (opKind(op) == OpCast)
    return castInPairs(l, op, partner);
  Values operands[2];
  for (int i = 0; i < 2; i++)
    operands[i] = swapPartners(l, lowered(l, operandOf(op, i)), partner);
  return buildInPairs(l, opName(op), operands, 2, op);
}

bool lowerPacked(Lowering *l, MlirOperation op) {
  OpKind kind = opKind(op);
  MlirValue tile = resultOf(op);
  MlirType type = elementType(typeOf(tile));
  if ((kind != OpCast && kind != OpAddF && kind != OpSubF && kind != OpMulF) ||
      !isTile(typeOf(tile)) || !precisionOf(type))
    return false;
  int partner = partnerBit(tile);
  SmallIntegers integers;
  Values results = findSmallIntegers(l, tile, &integers)
                       ? unpackFields(l, &integers, type, partner)
                       : NO_VALUES;
  if (!results.count && elementBits(type) == 16 &&
      lowered(l, operandOf(op, 0)).count > 1)
    results = swapPartners(l, computeInPairs(l, op, partner), partner);
  if (results.count)
    setLowered(l, tile, results);
  return results.count;
}
