// Shapes.c: axes, broadcasting, and lengths that are known only at run time.
#include "Lowering.h"

#include <assert.h>
#include <inttypes.h>

const Symbol *tileAxis(Lowering *l, const Symbol *length) {
  if (isOperation(length, OperatorMaximum) && isNumber(length->operands[1], 0))
    length = length->operands[0];
  if (length->kind == SymbolNumber && length->number < 1)
    fail(l, "an axis of a tile needs a length of at least 1, but got %" PRId64,
         length->number);
  if (!length->launchSize)
    fail(l, "the length of a tile must follow from constants, dimensions and "
            "integer parameters");
  return length;
}

void appendAxis(Lowering *l, Axes *axes, const Symbol *length) {
  if (axes->rank == MaxRank)
    fail(l, "a tile has at most %d axes", MaxRank);
  assert(length);
  axes->at[axes->rank++] = length;
}

bool sameAxes(Lowering *l, Axes a, Axes b) {
  for (int i = 0; i < a.rank && a.rank == b.rank; i++)
    if (!provablyEqual(&l->symbols, a.at[i], b.at[i]))
      return false;
  return a.rank == b.rank;
}

int spareAxes(Lowering *l, const Value *indexed, Items entries) {
  int spare = axesOf(indexed).rank, ellipses = 0;
  FOR_EACH (entry, entries) {
    ellipses += *entry == &ellipsisValue;
    spare -= *entry != &noneValue && *entry != &ellipsisValue;
  }
  if (ellipses > 1)
    fail(l, "an index has at most one '...'");
  if (spare < 0)
    fail(l, "there are too many indices for %s", describe(l, indexed));
  return spare;
}

// Puts axes of length 1 in front.
static Axes padAxes(Lowering *l, Axes axes, int rank) {
  Axes padded = {rank};
  for (int i = 0, from = axes.rank - rank; i < rank; i++, from++)
    padded.at[i] = from < 0 ? numberSymbol(&l->symbols, 1) : axes.at[from];
  return padded;
}

static const char *mismatchHint(const Symbol *a, const Symbol *b) {
  return a->kind == SymbolNumber && b->kind == SymbolNumber
             ? ""
             : "; lengths known only at run time must be provably equal";
}

Axes broadcastAxes(Lowering *l, Axes a, Axes b) {
  int rank = maxInt(a.rank, b.rank);
  Axes result = padAxes(l, a, rank), other = padAxes(l, b, rank);
  for (int i = 0; i < rank; i++)
    if (isNumber(result.at[i], 1))
      result.at[i] = other.at[i];
    else if (!isNumber(other.at[i], 1) &&
             !provablyEqual(&l->symbols, result.at[i], other.at[i]))
      fail(l, "the shapes %s and %s do not broadcast%s", axesText(l, a),
           axesText(l, b), mismatchHint(result.at[i], other.at[i]));
  return result;
}

Shape staticShape(Axes axes) {
  Shape shape = {axes.rank};
  for (int i = 0; i < axes.rank; i++)
    shape.dim[i] =
        axes.at[i]->kind == SymbolNumber ? axes.at[i]->number : DYNAMIC_SIZE;
  return shape;
}

MlirType tileIrType(Lowering *l, Element element, Axes axes) {
  Shape shape = staticShape(axes);
  int64_t count = 1;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dim[i] != DYNAMIC_SIZE &&
        (__builtin_mul_overflow(count, shape.dim[i], &count) ||
         count > MaxTileElements))
      fail(l, "a tile holds at most %d elements, but this one is %s",
           MaxTileElements, axesText(l, axes));
  return tileType(shape, elementIrType(l->context, element));
}

static const Value *emitOperand(Lowering *l, const Symbol *symbol, int i) {
  const Value *value = emitSymbol(l, symbol->operands[i]);
  bool isLogical =
      isOperation(symbol, OperatorAnd) || isOperation(symbol, OperatorOr);
  if (symbol->isUnsigned)
    return convert(l, value, ElementU64);
  return isLogical || value->kind == ValueLiteral
             ? value
             : convert(l, value, ElementI64);
}

static const Value *emitFormula(Lowering *l, const Symbol *symbol) {
  assert(symbol->operands[0] && "names are emitted with the signature");
  if (symbol->kind == SymbolNextPowerOfTwo)
    return nextPowerOfTwo(l, emitOperand(l, symbol, 0));
  if (symbol->kind == SymbolSelect) {
    const Value *condition = truth(l, emitSymbol(l, symbol->operands[0]));
    const Value *then = emitOperand(l, symbol, 1);
    return selectValue(l, condition, then, emitOperand(l, symbol, 2));
  }
  const Value *a = emitOperand(l, symbol, 0), *b = emitOperand(l, symbol, 1);
  return symbol->kind == SymbolCeilDiv ? ceilDivide(l, a, b)
                                       : binary(l, symbol->op, a, b);
}

const Value *emitSymbol(Lowering *l, const Symbol *symbol) {
  if (symbol->kind == SymbolNumber)
    return intLiteral(l, symbol->number);
  const Value *value = mapGet(&l->kernel.emitted, symbol);
  if (!value) {
    // Emitted in the entry block, so that it dominates all later uses.
    MlirBlock block = l->block;
    l->block = l->kernel.entry;
    value = emitFormula(l, symbol);
    l->block = block;
    mapSet(&l->kernel.emitted, symbol, value);
  }
  return value;
}

const Value *axisLength(Lowering *l, const Symbol *axis) {
  const Value *length = emitSymbol(l, axis);
  if (length->interval.low >= 0 && length->element == ElementI64)
    return length;
  Symbols *s = &l->symbols;
  return emitSymbol(l,
                    binarySymbol(s, OperatorMaximum, axis, numberSymbol(s, 0)));
}

Values runTimeSizes(Lowering *l, Axes axes) {
  Values sizes = {0};
  for (int i = 0; i < axes.rank; i++)
    if (axes.at[i]->kind != SymbolNumber)
      VEC_PUSH(l->arena, sizes,
               convert(l, axisLength(l, axes.at[i]), ElementI64)->ir);
  return sizes;
}

static Value *reshaped(Lowering *l, OpKind kind, const Value *tile, Axes axes) {
  MlirType type = tileIrType(l, tile->element, axes);
  Values operands = {0};
  VEC_PUSH(l->arena, operands, tile->ir);
  if (kind != OpReshape)
    appendValues(l->arena, &operands, runTimeSizes(l, axes));
  Value *result = copyValue(l, tile);
  result->ir = buildValue(builder(l), kind, type, operands);
  result->axes = axes;
  return result;
}

const Value *reshapeTo(Lowering *l, const Value *value, Axes axes) {
  if (!axesOf(value).rank)
    return axes.rank ? broadcastTo(l, value, axes, "the value") : value;
  if (sameAxes(l, value->axes, axes))
    return value;
  if (!axes.rank)
    fail(l, "a tile cannot be reshaped to a scalar; reduce it instead");
  Value *result = reshaped(l, OpReshape, value, axes);
  // Its elements now meet other partners, so only its bounds still hold.
  if (value->symbol)
    result->symbol = unknownSymbol(&l->symbols, value->symbol, value->symbol);
  return result;
}

const Value *broadcastTo(Lowering *l, const Value *value, Axes axes,
                         const char *role) {
  value = convert(l, value, ownElement(l, value));
  if (!value->axes.rank)
    return axes.rank ? reshaped(l, OpSplat, value, axes) : value;
  // As in NumPy, spare axes of length 1 may be dropped from the front.
  int rank = maxInt(value->axes.rank, axes.rank);
  Axes from = padAxes(l, value->axes, rank), to = padAxes(l, axes, rank);
  for (int i = 0; i < rank; i++)
    if (!axes.rank || (!isNumber(from.at[i], 1) &&
                       !provablyEqual(&l->symbols, from.at[i], to.at[i])))
      fail(l, "%s has shape %s, which does not broadcast to %s%s", role,
           axesText(l, value->axes), axes.rank ? axesText(l, axes) : "a scalar",
           mismatchHint(from.at[i], to.at[i]));
  if (value->axes.rank != axes.rank)
    value = reshaped(l, OpReshape, value, padAxes(l, value->axes, axes.rank));
  return sameAxes(l, value->axes, axes) ? value
                                        : reshaped(l, OpBroadcast, value, axes);
}

Items broadcastTogether(Lowering *l, Items values, const char *role) {
  Axes axes = {0};
  FOR_EACH (value, values)
    axes = broadcastAxes(l, axes, axesOf(expectNumeric(l, *value, role)));
  Items tiles = {0};
  FOR_EACH (value, values)
    VEC_PUSH(
        l->arena, tiles,
        broadcastTo(l, convert(l, *value, ownElement(l, *value)), axes, role));
  return tiles;
}

const Value *arangeOf(Lowering *l, Element element, const Symbol *length) {
  Symbols *s = &l->symbols;
  Axes axes = {1, {tileAxis(l, length)}};
  MlirType type = tileIrType(l, element, axes);
  Values sizes = runTimeSizes(l, axes);
  Value *tile = tileValue(l, buildValue(builder(l), OpArange, type, sizes),
                          element, axes);
  tile->symbol = unknownSymbol(
      s, numberSymbol(s, 0),
      binarySymbol(s, OperatorSubtract, axes.at[0], numberSymbol(s, 1)));
  tile->interval =
      (Interval){0, sizes.count ? minInt(MAX_SIZE, tile->interval.high)
                                : length->number - 1};
  return tile;
}

const Value *arangeTile(Lowering *l, const Symbol *length) {
  return arangeOf(l, ElementI64, length);
}

const Value *onlyElement(Lowering *l, const Value *value) {
  if (value->kind != ValueTile)
    return value;
  Items zeros = {0};
  for (int i = 0; i < value->axes.rank; i++) {
    if (!isNumber(value->axes.at[i], 1))
      return value;
    VEC_PUSH(l->arena, zeros, intLiteral(l, 0));
  }
  return zeros.count ? indexTile(l, value, compoundValue(l, ValueTuple, zeros))
                     : value;
}
