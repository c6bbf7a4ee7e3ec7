// Fields.c: floats from the bit fields of integers, as in dequantisation.
//
//   (codes >> 4 & 15).to(bf16) - 8
//
// A field that is put in the mantissa of a power of two adds to it. So one
// lop3 isolates the field and makes it a float, and one subtraction takes away
// both the power of two and the 8. For 16-bit floats, each does two at once.
// Every step is exact.

#include "Lowering.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MaxDepth = 8, WidestField = 16, LargestBias = 1 << WidestField };

// The number that some bits of `source` spell, plus `bias`.
struct Field {
  MlirValue source;
  int shift, width;
  bool isSigned;
  int64_t bias;
};

static int64_t signBit(Field field) {
  return (int64_t)field.isSigned << (field.width - 1);
}

// These two take fields of at most WidestField bits.
static int64_t leastOf(Field field) { return field.bias - signBit(field); }
static int64_t greatestOf(Field field) {
  return leastOf(field) + ((int64_t)1 << field.width) - 1;
}

//===--- Finding the field that a register holds --------------------------===//

static Field allOf(MlirValue x, bool isSigned) {
  return (Field){x, 0, elementBits(typeOf(x)), isSigned};
}

// A register of a tile.arange that no thread's number enters, or a multiple or
// a test of one. Codes are shifted by those, and join() selects by them.
static bool isKnown(MlirValue x, int64_t *value) {
  MlirOperation op = definingOp(x);
  OpKind kind = opKind(op);
  int64_t left, right;
  if (constantInt(x, value))
    return *value >= 0 && *value < INT8_MAX / 2;
  if (kind == OpExtUI ||
      (hasTrait(kind, TraitResizes) && elementBits(typeOf(x)) > 1 &&
       elementBits(typeOf(operandOf(op, 0))) > 1))
    return isKnown(operandOf(op, 0), value);
  if ((kind != OpAddI && kind != OpMulI &&
       !(kind == OpCmpI && getIntAttr(op, "predicate", -1) == CmpEq)) ||
      !isKnown(operandOf(op, 0), &left) || !isKnown(operandOf(op, 1), &right))
    return false;
  *value = kind == OpAddI   ? left + right
           : kind == OpMulI ? left * right
                            : left == right;
  return *value < INT8_MAX / 2;
}

static Field traceField(MlirValue x, int depth);

// A field that equals `x`, read as signed or not.
static Field readField(MlirValue x, bool isSigned, int depth) {
  Field field = traceField(x, depth), all = allOf(x, isSigned);
  if (field.width == all.width && !field.bias)
    field.isSigned = isSigned;
  if (field.width > WidestField)
    return all;
  bool fits = all.width > 2 * WidestField - 1
                  ? isSigned || leastOf(field) >= 0
                  : leastOf(field) >= leastOf(all) &&
                        greatestOf(field) <= greatestOf(all);
  return fits ? field : all;
}

static Field lowBitsOf(MlirValue x, int width, bool isSigned, int depth) {
  Field field = traceField(x, depth);
  if (field.bias || field.width < width)
    field = allOf(x, isSigned);
  return (Field){field.source, field.shift, width, isSigned};
}

// unpackWords made it, from a word that was loaded.
static Field traceElement(MlirOperation extract) {
  Field field = allOf(resultOf(extract), false);
  MlirOperation cast = definingOp(operandOf(extract, 0));
  int64_t place;
  if (!cast.ptr || strcmp(opName(cast), "llvm.bitcast") != 0 ||
      !mlirTypeIsAInteger(typeOf(operandOf(cast, 0))) ||
      !constantInt(operandOf(extract, 1), &place))
    return field;
  return (Field){operandOf(cast, 0), (int)place * field.width, field.width};
}

static Field traceRightShift(MlirOperation op, int depth) {
  MlirValue x = operandOf(op, 0);
  bool isSigned = opKind(op) == OpShrSI;
  int bits = elementBits(typeOf(x));
  int64_t count, raised;
  if (!(constantInt(operandOf(op, 1), &count) ||
        isKnown(operandOf(op, 1), &count)) ||
      count < 0 || count >= bits)
    return allOf(resultOf(op), isSigned);
  Field field;
  // A shift up and down again extends the sign of a field.
  if (definingKind(x) == OpShlI &&
      constantInt(operandOf(definingOp(x), 1), &raised) && raised >= 0 &&
      raised <= count) {
    field = lowBitsOf(operandOf(definingOp(x), 0), bits - (int)raised, isSigned,
                      depth);
    count -= raised;
  } else {
    field = readField(x, isSigned, depth);
    if (field.bias || field.width <= count)
      field = allOf(x, isSigned);
  }
  field.shift += (int)count;
  field.width -= (int)count;
  return field;
}

static Field traceSum(MlirOperation op, int depth) {
  Field all = allOf(resultOf(op), true);
  Field left = traceField(operandOf(op, 0), depth);
  int64_t constant;
  if (left.width > WidestField)
    return all;
  if (constantInt(operandOf(op, 1), &constant)) {
    if (constant <= -LargestBias || constant >= LargestBias)
      return all;
    left.bias += opKind(op) == OpAddI ? constant : -constant;
    return left;
  }
  // A code less its zero point is no field of either, but it has few bits.
  Field right = traceField(operandOf(op, 1), depth);
  if (opKind(op) != OpSubI || right.width > WidestField)
    return all;
  int64_t reach = maxInt(greatestOf(right) - leastOf(left),
                         greatestOf(left) - leastOf(right) + 1);
  all.width = (int)minInt(all.width, floorLog2(ceilPowerOfTwo(reach)) + 1);
  return all;
}

// A field that has the bits of `x`, once it is cut or extended to x's type.
static Field traceField(MlirValue x, int depth) {
  MlirOperation op = definingOp(x);
  OpKind kind = opKind(op);
  int64_t constant;
  if (!op.ptr || !depth--)
    return allOf(x, false);
  if (kind == OpSelect && isKnown(operandOf(op, 0), &constant))
    return traceField(operandOf(op, constant ? 1 : 2), depth);
  if (kind == OpExtSI || kind == OpExtUI)
    return readField(operandOf(op, 0), kind == OpExtSI, depth);
  if (kind == OpTruncI) {
    Field field = traceField(operandOf(op, 0), depth);
    field.width = (int)minInt(field.width, elementBits(typeOf(x)));
    return field;
  }
  if (kind == OpAndI && constantInt(operandOf(op, 1), &constant) &&
      constant > 0 && constant < LargestBias && isPowerOfTwo(constant + 1))
    return lowBitsOf(operandOf(op, 0), countBits(constant), false, depth);
  if (kind == OpShrSI || kind == OpShrUI)
    return traceRightShift(op, depth);
  if (kind == OpAddI || kind == OpSubI)
    return traceSum(op, depth);
  return strcmp(opName(op), "llvm.extractelement") ? allOf(x, false)
                                                   : traceElement(op);
}

//===--- Finding tiles of floats that are small integers ------------------===//

static bool isSmallConstant(MlirValue tile, int64_t *integer) {
  MlirOperation op = definingOp(withoutSplat(tile));
  if (opKind(op) != OpConstant)
    return false;
  double value = mlirFloatAttrGetValueDouble(getAttr(op, "value"));
  if (value != trunc(value) || fabs(value) >= LargestBias)
    return false;
  *integer = (int64_t)value;
  return true;
}

static bool traceCast(Lowering *l, MlirOperation cast, SmallIntegers *found) {
  Values held = lowered(l, operandOf(cast, 0));
  *found = (SmallIntegers){cast, ARENA_ARRAY(l->arena, Field, held.count),
                           held.count};
  if (elementBits(typeOf(held.at[0])) == 1)
    return false;
  for (intptr_t i = 0; i < held.count; i++) {
    found->fields[i] =
        readField(held.at[i], !hasAttr(cast, "isUnsigned"), MaxDepth);
    if (found->fields[i].width > WidestField)
      return false;
  }
  return true;
}

static bool traceIntegers(Lowering *l, MlirValue tile, MlirBlock block,
                          int depth, SmallIntegers *found) {
  MlirOperation op = definingOp(tile);
  OpKind kind = opKind(op);
  int64_t step = 0;
  if (kind == OpAddF || kind == OpSubF
          ? !isSmallConstant(operandOf(op, 1), &step)
          : kind != OpCast && kind != OpReshape)
    return false;
  // What was converted before a loop is not converted again within it.
  if (!depth || !precisionOf(typeOf(tile)) ||
      !mlirBlockEqual(mlirOperationGetBlock(op), block))
    return false;
  if (isInteger(typeOf(operandOf(op, 0)))
          ? !traceCast(l, op, found)
          : !traceIntegers(l, operandOf(op, 0), block, depth - 1, found))
    return false;
  step = kind == OpSubF ? -step : step;
  found->added += step;
  for (intptr_t i = 0; i < found->count; i++) {
    Field *field = &found->fields[i];
    field->bias += step;
    found->largest =
        maxInt(found->largest, maxInt(greatestOf(*field), -leastOf(*field)));
  }
  return found->largest <= 1 << precisionOf(typeOf(tile));
}

bool findSmallIntegers(Lowering *l, MlirValue tile, SmallIntegers *found) {
  MlirOperation op = definingOp(tile);
  return op.ptr && isTile(typeOf(tile)) &&
         traceIntegers(l, tile, mlirOperationGetBlock(op), MaxDepth, found);
}

//===--- Making the floats ------------------------------------------------===//

// A word that has the field, and the place where it starts in the word.
typedef struct {
  MlirValue word;
  int place;
} Placed;

static Placed shiftDown(Lowering *l, Field field, int count) {
  MlirValue source = field.source;
  if (elementBits(typeOf(source)) < 32)
    source = buildResize(&l->b, source, 32, false);
  return (Placed){buildResize(&l->b,
                              buildBinaryInt(&l->b, OpShrUI, source, count), 32,
                              false),
                  field.shift - count};
}

// What makes a float of one field, at one place in the mantissa.
typedef struct {
  uint32_t mask, flips;
  double excess;
} Recipe;

static Recipe recipeFor(Field field, int place, MlirType type) {
  int mantissa = precisionOf(type) - 1, power = mantissa - place;
  int exponentBias = (1 << (elementBits(type) - mantissa - 2)) - 1;
  return (Recipe){((1u << field.width) - 1) << place,
                  (uint32_t)(exponentBias + power) << mantissa |
                      (uint32_t)signBit(field) << place,
                  (double)((1 << power) - leastOf(field))};
}

// (word & mask) ^ flips. As two ops with constants, it stays two instructions.
static MlirValue buildIsolated(Lowering *l, MlirValue word, uint32_t mask,
                               uint32_t flips) {
  return buildPurePtx(
      &l->b, l->i32,
      VALUES(word, buildI32(&l->b, mask), buildI32(&l->b, flips)),
      "lop3.b32 $0, $1, $2, $3, 0x6A;");
}

static MlirValue unpackToF32(Lowering *l, Field field, MlirType type) {
  // The fields of a word share its few shifts.
  int room = precisionOf(type) - 1, step = field.width > 8 ? 8 : 16;
  Placed placed = shiftDown(
      l, field,
      field.shift + field.width <= room ? 0 : field.shift / step * step);
  Recipe recipe = recipeFor(field, placed.place, type);
  MlirValue bits = buildIsolated(l, placed.word, recipe.mask, recipe.flips);
  return buildBinary(&l->b, OpSubF, buildBitcast(&l->b, bits, type),
                     buildFloat(&l->b, type, recipe.excess));
}

// A word with a field in each half, within the low `room` bits of that half.
static MlirValue gatherPair(Lowering *l, const Field pair[2], int room,
                            int places[2]) {
  Builder *b = &l->b;
  int gap = pair[1].shift - pair[0].shift;
  bool isByte = elementBits(typeOf(pair[0].source)) == 8;
  if (sameValue(pair[0].source, pair[1].source) &&
      (gap == 16 || (isByte && gap >= 0))) {
    MlirValue word = shiftDown(l, pair[0], pair[0].shift).word;
    places[0] = places[1] = 0;
    // A copy of the byte, moved up, brings the second field to bit 16.
    return isByte ? buildBinaryInt(b, OpMulI, word, 1 + (1 << (16 - gap)))
                  : word;
  }
  MlirValue words[2];
  int picks = 0;
  for (int i = 0; i < 2; i++) {
    int odd = pair[i].shift % 8;
    Placed placed =
        shiftDown(l, pair[i],
                  pair[i].shift / 32 * 32 + (odd + pair[i].width > room) * odd);
    int byte = placed.place / 8;
    words[i] = placed.word;
    places[i] = placed.place % 8;
    picks |= ((4 * i + byte) | (4 * i + (int)minInt(byte + 1, 3)) << 4)
             << 8 * i;
  }
  return buildPurePtx(b, l->i32, VALUES(words[0], words[1], buildI32(b, picks)),
                      "prmt.b32 $0, $1, $2, $3;");
}

static Values unpackPair(Lowering *l, const Field pair[2], MlirType type) {
  int places[2];
  MlirValue word = gatherPair(l, pair, precisionOf(type) - 1, places);
  Recipe low = recipeFor(pair[0], places[0], type),
         high = recipeFor(pair[1], places[1], type);
  word = buildIsolated(l, word, low.mask | high.mask << 16,
                       low.flips | high.flips << 16);
  Values operands[] = {unpackWords(&l->b, l->arena, VALUES(word), type),
                       VALUES(buildFloat(&l->b, type, low.excess),
                              buildFloat(&l->b, type, high.excess))};
  return buildInPairs(l, opKindName(OpSubF), operands, 2, NO_OP);
}

// Whole bytes and halves have shorter ways of their own.
static bool canUnpack(const SmallIntegers *integers, MlirType type) {
  int precision = precisionOf(type);
  int bits = elementBits(typeOf(operandOf(integers->cast, 0)));
  for (intptr_t i = 0; i < integers->count; i++) {
    Field field = integers->fields[i];
    if (field.width >= minInt(bits, precision) ||
        field.shift % 32 + field.width > 32 ||
        llabs(leastOf(field)) > 1 << (precision - 1))
      return false;
  }
  return elementBits(type) == 32 || integers->count > 1;
}

Values unpackFields(Lowering *l, const SmallIntegers *integers, MlirType type,
                    int partner) {
  if (!canUnpack(integers, type))
    return NO_VALUES;
  const Field *fields = integers->fields;
  Values floats = allocValues(l->arena, integers->count);
  for (int reg = 0; reg < floats.count; reg++)
    if (elementBits(type) == 32) {
      floats.at[reg] = unpackToF32(l, fields[reg], type);
    } else if (!(reg & partner)) {
      Values pair =
          unpackPair(l, (Field[]){fields[reg], fields[reg | partner]}, type);
      floats.at[reg] = pair.at[0];
      floats.at[reg | partner] = pair.at[1];
    }
  return floats;
}
