// ScaledDot.c: dot_scaled, the matmul of microscaled matrices.
//
// The operands are multiplied by their scales and go to a plain dot. But a
// scale reaches 2^127, where a scaled element overflows although its product
// with the other operand may not. So where a tile has a scale above 2^32, which
// real data never do, a loop adds the products in f64, and the dot adds zeros:
//
//   isPlain = max(scales) <= 2^32
//   a, b = (a * sa, b * sb) if isPlain else (a, b)
//   for k in range(0 if isPlain else K):
//       acc += f64(a[:, k]) * sa[:, k // 32] * (f64(b[k, :]) * sb[:, k // 32])
//   acc = dot(a if isPlain else 0, b, acc)
//
// The dot stays outside any branch, so that its loop can still be pipelined.
#include "Builtins.h"

#include <math.h>
#include <string.h>

enum { ExponentBias = 127, NanExponent = 255, MaxPlainExponent = 32 };

typedef struct {
  const Value *tile;  // Its elements, as floats.
  const Value *scale; // Null, or floats, or biased exponents in i32.
  int depth;          // The axis that the matmul sums over.
  int64_t group;      // The elements that share a scale.
  bool isHalf;        // Its format is "fp16".
} Operand;

// f16 has the same fields as e2m1, but longer, and with another bias.
static const Value *decodeNibbles(Lowering *l, const Value *bytes, int shift) {
  const Value *bits =
      binaryInt(l, OperatorShiftRight, convert(l, bytes, ElementU16), shift);
  const Value *sign = binaryInt(l, OperatorShiftLeft,
                                binaryInt(l, OperatorBitAnd, bits, 8), 12);
  bits =
      binaryInt(l, OperatorShiftLeft, binaryInt(l, OperatorBitAnd, bits, 7), 9);
  return binary(l, OperatorMultiply,
                bitcast(l, binary(l, OperatorBitOr, bits, sign), ElementF16),
                floatLiteral(l, 0x1p14));
}

// `packed` is the axis along which a byte holds two elements, if it does.
static const Value *decode(Lowering *l, const Value *tile, const Value *format,
                           int packed) {
  static const struct {
    const char *name;
    Element element;
  } formats[] = {{"e2m1", ElementU8},
                 {"e4m3", ElementF8e4m3},
                 {"e5m2", ElementF8e5m2},
                 {"bf16", ElementBf16},
                 {"fp16", ElementF16}};
  for (int i = 0; format->kind == ValueString && i < COUNT_OF(formats); i++) {
    if (strcmp(format->string, formats[i].name) != 0)
      continue;
    if (isFloatElement(tile->element) && tile->element != formats[i].element)
      fail(l, "an operand in %s must be of that type, or its bits, but got %s",
           formats[i].name, describe(l, tile));
    tile = bitcast(l, tile, formats[i].element);
    if (isFloatElement(tile->element))
      return tile;
    const Value *low = decodeNibbles(l, tile, 0);
    return interleaveTiles(l, low, decodeNibbles(l, tile, 4), packed);
  }
  fail(l,
       "a format is \"e2m1\", \"e4m3\", \"e5m2\", \"bf16\" or \"fp16\", but "
       "got %s",
       describe(l, format));
}

// A scale has a row for each row of the left operand or column of the right.
static void setScale(Lowering *l, Operand *operand, const Value *scale) {
  const Value *tile = operand->tile;
  int last = tile->axes.rank - 1, other = 2 * last - 1 - operand->depth;
  bool isFloat = isFloatElement(expectNumeric(l, scale, "a scale")->element);
  int64_t group = operand->group = isFloat ? 16 : 32;
  int64_t length = fixedLength(l, tile, operand->depth, "scale");
  Axes wanted = withLength(l, tile->axes, last, length / group);
  wanted.at[last - 1] = tile->axes.at[other];
  if (length % group || !sameAxes(l, axesOf(scale), wanted))
    fail(l,
         "%s needs a scale of shape %s, one for each %d along its depth, but "
         "got %s",
         describe(l, tile), axesText(l, wanted), (int)group,
         describe(l, scale));
  operand->scale = isFloat
                       ? convert(l, scale, ElementF32)
                       : convert(l, bitcast(l, scale, ElementU8), ElementI32);
}

static Operand readOperand(Lowering *l, Arguments a, int side) {
  const Value *tile =
      expectNumeric(l, a.at[3 * side], "an operand of dot_scaled");
  int last = axesOf(tile).rank - 1;
  if (last != 1 && last != 2)
    fail(l, "dot_scaled needs matrices, or stacks of them, but got %s",
         describe(l, tile));
  bool packsDepth = expectConstantBool(l, a.at[8 + side], "k_pack");
  const Value *format = a.at[3 * side + 2];
  Operand operand = {.depth = last - side};
  operand.tile =
      decode(l, tile, format, packsDepth ? operand.depth : last - !side);
  operand.isHalf = !strcmp(format->string, "fp16");
  if (a.at[3 * side + 1] != &noneValue)
    setScale(l, &operand, a.at[3 * side + 1]);
  return operand;
}

static bool hasExponents(const Operand *operand) {
  return operand->scale && !isFloatElement(operand->scale->element);
}

// In f32. The exponent that stands for NaN gives an infinity.
static const Value *decodeScale(Lowering *l, const Value *scale) {
  if (isFloatElement(scale->element))
    return scale;
  const Value *bits = binaryInt(l, OperatorShiftLeft, scale, 23);
  return bitcast(l, binaryInt(l, OperatorMaximum, bits, 1 << 22), ElementF32);
}

//===--- With a dot -------------------------------------------------------===//

static const Value *hasPlainScales(Lowering *l, const Operand *operand) {
  if (!hasExponents(operand))
    return &trueValue;
  const Value *greatest =
      reduceTile(l, OperatorMaximum, operand->scale, &noneValue, &falseValue);
  return binaryInt(l, OperatorLessEqual, greatest,
                   ExponentBias + MaxPlainExponent);
}

static const Value *scaledTile(Lowering *l, const Operand *operand,
                               const Value *isPlain) {
  if (!operand->scale)
    return operand->tile;
  const Value *scale = decodeScale(l, operand->scale);
  if (hasExponents(operand))
    scale = selectValue(l, isPlain, scale, floatLiteral(l, 1));
  int depth = operand->depth, last = operand->tile->axes.rank - 1;
  if (depth != last)
    scale = transposeTile(l, scale,
                          last == 1 ? (Items){0}
                                    : ITEMS(intLiteral(l, 0), intLiteral(l, 2),
                                            intLiteral(l, 1)));
  scale = insertAxis(l, scale, depth + 1);
  scale = broadcastTo(l, scale,
                      withLength(l, scale->axes, depth + 1, operand->group),
                      "a scale");
  return binary(l, OperatorMultiply, convert(l, operand->tile, ElementF32),
                reshapeTo(l, scale, operand->tile->axes));
}

// f16 has too few exponents for scaled elements, and bf16 too few digits for
// f16's. tf32 has enough of both.
static Element factorElement(const Operand operands[2]) {
  if (!operands[0].isHalf && !operands[1].isHalf)
    return ElementBf16;
  return operands[0].scale || operands[1].scale ? ElementF32 : ElementF16;
}

static const Value *multiplyPlainly(Lowering *l, const Value *a, const Value *b,
                                    const Value *acc) {
  return matmul(l, a, b, acc,
                a->element == ElementF32 ? textValue(l, "tf32") : &noneValue);
}

//===--- One step of the depth at a time ----------------------------------===//

// The scaled elements at depth `k`, in f64, with an axis of length 1 there.
static const Value *scaledLine(Lowering *l, const Operand *operand,
                               const Value *k, bool hasNan) {
  int depth = operand->depth;
  const Value *line =
      convert(l, pickAt(l, operand->tile, depth, k), ElementF64);
  if (hasExponents(operand)) {
    const Value *exponent =
        pickAt(l, operand->scale, line->axes.rank,
               binaryInt(l, OperatorQuotient, k, operand->group));
    const Value *scale = decodeScale(l, exponent);
    if (hasNan)
      scale = selectValue(l, binaryInt(l, OperatorEqual, exponent, NanExponent),
                          floatLiteral(l, NAN), scale);
    line = binary(l, OperatorMultiply, line, scale);
  }
  return insertAxis(l, line, depth);
}

// `acc` in the shape of the result. A dot that is thrown away checks them all.
static const Value *initialAccumulator(Lowering *l, const Operand operands[2],
                                       const Value *acc) {
  MlirBlock outer = beginBlock(l);
  Axes axes = multiplyPlainly(l, operands[0].tile, operands[1].tile, acc)->axes;
  discardBlock(endBlock(l, outer));
  acc = acc == &noneValue ? intLiteral(l, 0) : acc;
  return broadcastTo(l, convert(l, acc, ElementF32), axes, "acc");
}

static const Value *multiplyWidely(Lowering *l, const Operand operands[2],
                                   const Value *steps, const Value *acc,
                                   bool hasNan) {
  MlirValue first = convert(l, intLiteral(l, 0), ElementI64)->ir;
  MlirValue step = convert(l, intLiteral(l, 1), ElementI64)->ir;
  MlirBlock outer = beginBlock(l);
  Value *k = tileValue(
      l, mlirBlockAddArgument(l->block, typeOf(first), currentLocation(l)),
      ElementI64, (Axes){0});
  k->interval = steps->interval;
  const Value *before = tileValue(
      l, mlirBlockAddArgument(l->block, typeOf(acc->ir), currentLocation(l)),
      ElementF32, acc->axes);
  const Value *left = scaledLine(l, &operands[0], k, hasNan);
  const Value *products =
      binary(l, OperatorMultiply, left, scaledLine(l, &operands[1], k, hasNan));
  const Value *after =
      convert(l, binary(l, OperatorAdd, before, products), ElementF32);
  buildEffect(builder(l), OpYield, VALUES(after->ir));
  MlirBlock body = endBlock(l, outer);
  MlirOperation loop =
      buildWithResults(l, "scf.for", VALUES(first, steps->ir, step, acc->ir),
                       VALUES(acc->ir), 1);
  attachBlock(loop, 0, body);
  return tileValue(l, resultOf(loop), ElementF32, acc->axes);
}

const Value *lowerScaledDot(Lowering *l, Arguments a) {
  bool isFast = expectConstantBool(l, a.at[7], "fast_math");
  if (a.at[10] != &noneValue &&
      expectType(l, a.at[10], "out_dtype") != ElementF32)
    fail(l, "dot_scaled gives only f32");
  Operand operands[2];
  const Value *isPlain = &trueValue;
  for (int side = 0; side < 2; side++) {
    operands[side] = readOperand(l, a, side);
    isPlain =
        binary(l, OperatorAnd, isPlain, hasPlainScales(l, &operands[side]));
  }
  Element element = factorElement(operands);
  for (int side = 0; side < 2; side++)
    operands[side].tile =
        convert(l, scaledTile(l, &operands[side], isPlain), element);
  if (isPlain == &trueValue)
    return multiplyPlainly(l, operands[0].tile, operands[1].tile, a.at[6]);

  const Value *acc = initialAccumulator(l, operands, a.at[6]);
  int64_t depth = operands[0].tile->axes.at[operands[0].depth]->number;
  const Value *steps =
      selectValue(l, isPlain, intLiteral(l, 0), intLiteral(l, depth));
  acc = multiplyWidely(l, operands, steps, acc, !isFast);
  const Value *left =
      selectValue(l, isPlain, operands[0].tile, floatLiteral(l, 0));
  return multiplyPlainly(l, left, operands[1].tile, acc);
}
