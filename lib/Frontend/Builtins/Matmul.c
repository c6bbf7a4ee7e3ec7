// Matmul.c: dot, and the batched matmuls that are made of it.
#include "Builtins.h"

#include <string.h>

typedef struct {
  const Value *operands[3]; // The two operands and the accumulator.
  const Value *precision;
} Batch;

// The stack of `count` matmuls from number `first`.
static const Value *multiplyRange(Lowering *l, const Batch *batch,
                                  int64_t first, int64_t count) {
  if (count > 1) {
    int64_t half = ceilPowerOfTwo(count) / 2;
    const Value *front = multiplyRange(l, batch, first, half);
    return concatenateTiles(
        l, front, multiplyRange(l, batch, first + half, count - half), 0);
  }
  const Value *own[3];
  for (int i = 0; i < 3; i++) {
    const Value *all = own[i] = batch->operands[i];
    if (axesOf(all).rank == 3)
      own[i] = pickAt(l, all, 0,
                      intLiteral(l, isNumber(all->axes.at[0], 1) ? 0 : first));
  }
  return insertAxis(l, matmul(l, own[0], own[1], own[2], batch->precision), 0);
}

static const Value *batchedMatmul(Lowering *l, const Value *a, const Value *b,
                                  const Value *acc, const Value *precision) {
  Batch batch = {{a, b, acc}, precision};
  int64_t count = 1;
  for (int i = 0; i < 3; i++) {
    const Value *operand = batch.operands[i];
    int rank = axesOf(operand).rank;
    int64_t own = rank == 3 ? fixedLength(l, operand, 0, "batch a dot") : 1;
    if ((i < 2 && rank < 2) || (own > 1 && count > 1 && own != count))
      fail(l,
           "a batched dot needs matrices, or equal stacks of them, but got %s "
           "and %s%s",
           describe(l, a), describe(l, b),
           i < 2 ? "" : arenaFormat(l->arena, " with %s", describe(l, acc)));
    count = maxInt(count, own);
  }
  return multiplyRange(l, &batch, 0, count);
}

static void checkFactors(Lowering *l, const Value *a, const Value *b) {
  const Value *factors[] = {a, b};
  for (int i = 0; i < 2; i++) {
    Axes axes = axesOf(expectNumeric(l, factors[i], "an operand of dot"));
    if (axes.rank != 1 && axes.rank != 2)
      fail(l, "dot needs vectors, matrices or stacks of matrices, but got %s",
           describe(l, factors[i]));
    if (dynamicAxisCount(staticShape(axes)))
      fail(l,
           "dot needs lengths known at compile time, but got %s; slice it, or "
           "fix the dimension with -D",
           describe(l, factors[i]));
  }
  if (a->element != b->element || a->element == ElementBool)
    fail(l,
         "dot needs numbers of one type, but got %s and %s; convert with "
         ".to(...)",
         elementName(a->element), elementName(b->element));
  if (a->axes.at[a->axes.rank - 1] != b->axes.at[0])
    fail(l, "dot needs equal inner sizes, but got %s and %s",
         axesText(l, a->axes), axesText(l, b->axes));
}

const char *precisionName(Lowering *l, const Value *precision) {
  const char *name = precision->kind == ValueString ? precision->string : "";
  if (precision == &noneValue || !strcmp(name, "ieee"))
    return NULL;
  if (strcmp(name, "tf32") != 0 && strcmp(name, "fast") != 0)
    fail(l, "precision must be \"ieee\", \"tf32\" or \"fast\", but got %s",
         describe(l, precision));
  return name;
}

// As in NumPy, a vector is a row on the left and a column on the right, and
// the result lacks that axis.
// With one axis in place of all but the last two.
static const Value *asStack(Lowering *l, const Value *tile) {
  Items shape = shapeTuple(l, tile)->items;
  return callBuiltin(l, "reshape",
                     ITEMS(tile, intLiteral(l, -1), shape.at[shape.count - 2],
                           shape.at[shape.count - 1]));
}

static const Value *nestedMatmul(Lowering *l, const Value *a, const Value *b,
                                 const Value *acc, const Value *precision) {
  Axes axes = a->axes, other = b->axes;
  axes.at[axes.rank - 1] = other.at[axes.rank - 1];
  other.at[axes.rank - 2] = axes.at[axes.rank - 2];
  if (!sameAxes(l, axes, other))
    fail(l, "dot needs stacks of one shape, but got %s and %s", describe(l, a),
         describe(l, b));
  if (axesOf(acc).rank)
    acc = asStack(l, broadcastTo(l, acc, axes, "acc"));
  return reshapeTo(
      l, batchedMatmul(l, asStack(l, a), asStack(l, b), acc, precision), axes);
}

const Value *matmul(Lowering *l, const Value *a, const Value *b,
                    const Value *acc, const Value *precision) {
  if (axesOf(a).rank > 3 && axesOf(a).rank == axesOf(b).rank)
    return nestedMatmul(l, a, b, acc, precision);
  if (axesOf(a).rank == 3 || axesOf(b).rank == 3)
    return batchedMatmul(l, a, b, acc, precision);
  checkFactors(l, a, b);
  const Symbol *one = numberSymbol(&l->symbols, 1), *inner = b->axes.at[0];
  Axes matrix = {2, {one, one}}, axes = {0};
  if (a->axes.rank == 2)
    appendAxis(l, &axes, matrix.at[0] = a->axes.at[0]);
  if (b->axes.rank == 2)
    appendAxis(l, &axes, matrix.at[1] = b->axes.at[1]);
  Element element = isFloatElement(a->element)       ? sumElement(a->element)
                    : elementWidth(a->element) == 64 ? ElementI64
                                                     : ElementI32;
  acc = acc == &noneValue ? intLiteral(l, 0) : expectNumeric(l, acc, "acc");
  if (acc->isWeak
          ? commonElement(l, acc, &(Value){.element = element}) != element
          : acc->element != element)
    fail(l, "acc must be %s for this dot, but got %s", elementName(element),
         describe(l, acc));
  acc = convert(l, acc, element);
  acc = isScalar(acc) ? broadcastTo(l, acc, matrix, "acc")
                      : reshapeTo(l, broadcastTo(l, acc, axes, "acc"), matrix);
  a = reshapeTo(l, a, (Axes){2, {matrix.at[0], inner}});
  b = reshapeTo(l, b, (Axes){2, {inner, matrix.at[1]}});
  MlirValue ir = buildValue(builder(l), OpDot, typeOf(acc->ir),
                            VALUES(a->ir, b->ir, acc->ir));
  if (isIntegerElement(a->element) && !isSignedElement(a->element))
    setUnitAttr(definingOp(ir), "isUnsigned");
  const char *name = precisionName(l, precision);
  if (name)
    setStringAttr(definingOp(ir), "precision", name);
  const Value *dot = tileValue(l, ir, element, matrix);
  return axes.rank ? reshapeTo(l, dot, axes)
                   : reduceTile(l, OperatorAdd, dot, &noneValue, &falseValue);
}

static const Value *lowerDot(Lowering *l, Arguments a) {
  return matmul(l, a.at[0], a.at[1], a.at[2], a.at[3]);
}

const Builtin matmulBuiltins[] = {
    {"dot", "input, other, acc=None, precision=None", lowerDot},
    {"dot_scaled",
     "lhs, lhs_scale, lhs_format, rhs, rhs_scale, rhs_format, acc=None, "
     "fast_math=False, lhs_k_pack=True, rhs_k_pack=True, out_dtype=None",
     lowerScaledDot},
    {NULL},
};
