// TritonTiles.c: triton.language's shapes, arithmetic, reductions and matmuls,
// where they differ from the tile language's.
#include "Builtins/Builtins.h"
#include "Triton.h"

#include <string.h>
#include <strings.h>

static const Value *lowerArange(Lowering *l, Arguments a) {
  const Value *start = expectIntegerScalar(l, a.at[0], "the start of arange");
  const Symbol *end =
      symbolOf(l, expectIntegerScalar(l, a.at[1], "the end of arange"));
  const Value *tile = arangeOf(
      l, ElementI32, symbolDifference(&l->symbols, end, symbolOf(l, start)));
  return isNumber(symbolOf(l, start), 0) ? tile
                                         : binary(l, OperatorAdd, tile, start);
}

static const Value *lowerFull(Lowering *l, Arguments a) {
  if (a.at[2]->kind == ValuePointerType) {
    const Value *pointer = castPointer(l, a.at[1], a.at[2]);
    return withOffset(
        l, pointer,
        callBuiltin(l, "full",
                    ITEMS(a.at[0], pointer->offset, typeValue(l, ElementI64))));
  }
  return callBuiltin(l, "full",
                     ITEMS(a.at[0], onlyElement(l, a.at[1]), a.at[2]));
}

//===--- Shapes -----------------------------------------------------------===//

// Applies a built-in of the tile language to numbers, or to pointers' offsets.
static const Value *rearrange(Lowering *l, const char *name, const Value *input,
                              Items others) {
  bool isPointer = input->kind == ValuePointer;
  Items arguments = {0};
  VEC_PUSH(l->arena, arguments,
           isPointer ? convert(l, input->offset, ElementI64) : input);
  appendItems(l, &arguments, others);
  const Value *result = callBuiltin(l, name, arguments);
  return isPointer ? withOffset(l, input, result) : result;
}

static const Value *lowerBroadcastTo(Lowering *l, Arguments a) {
  return rearrange(l, "broadcast_to", a.at[0], a.at[1]->items);
}

static const Value *lowerCat(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValuePointer)
    return callBuiltin(l, "cat", ITEMS(a.at[0], a.at[1], a.at[3]));
  const Value *first = pointerAsInteger(l, a.at[0]);
  const Value *second =
      pointerAsInteger(l, expectPointer(l, a.at[1], "the other input"));
  return castPointer(l, callBuiltin(l, "cat", ITEMS(first, second, a.at[3])),
                     pointerTypeValue(l, a.at[0]->element));
}

static const Value *lowerItem(Lowering *l, Arguments a) {
  const Value *item = onlyElement(l, a.at[0]);
  if (!isScalar(item))
    fail(l, "only a tile of one element gives a scalar, but got %s",
         describe(l, item));
  return item;
}

static const Value *lowerReshape(Lowering *l, Arguments a) {
  Items shape = a.at[1]->items;
  if (a.at[2] != &noneValue)
    shape = (Items){&a.at[2], 1};
  if (shape.count == 1 && shape.at[0]->kind == ValueTuple &&
      !shape.at[0]->items.count)
    return lowerItem(l, a);
  return rearrange(l, "reshape", a.at[0], shape);
}

// With no order, the last two axes swap.
static const Value *lowerPermute(Lowering *l, Arguments a) {
  Items order = a.at[2] == &noneValue ? a.at[1]->items : (Items){&a.at[2], 1},
        swapped = {0};
  intptr_t rank = shapeTuple(l, a.at[0])->items.count;
  for (intptr_t i = 0; i < rank && rank > 2; i++)
    VEC_PUSH(l->arena, swapped,
             intLiteral(l, i < rank - 2 ? i : 2 * rank - 3 - i));
  return rearrange(l, "permute", a.at[0], order.count ? order : swapped);
}

static const Value *lowerExpandDims(Lowering *l, Arguments a) {
  const Value *result = a.at[0];
  Items axes = itemsOrOne(l, a.at[1]);
  int rank = (int)(shapeTuple(l, result)->items.count + axes.count);
  for (int axis = 0; axis < rank; axis++)
    FOR_EACH (item, axes)
      if (axisFrom(l, *item, rank) == axis)
        result =
            rearrange(l, "expand_dims", result, ITEMS(intLiteral(l, axis)));
  return result;
}

static const Value *lowerSqueeze(Lowering *l, Arguments a) {
  Items shape = shapeTuple(l, a.at[0])->items, kept = {0};
  int dropped = axisFrom(l, a.at[1], (int)shape.count);
  if (!isNumber(symbolOf(l, shape.at[dropped]), 1))
    fail(l, "squeeze needs an axis of length 1, but got axis %d of %s", dropped,
         describe(l, a.at[0]));
  for (int axis = 0; axis < shape.count; axis++)
    if (axis != dropped)
      VEC_PUSH(l->arena, kept, shape.at[axis]);
  const Value *lengths = tupleOf(l, kept);
  return lowerReshape(
      l, (Arguments){a.builtin, ITEMS(a.at[0], lengths, lengths).at});
}

static const Value *lowerTopK(Lowering *l, Arguments a) {
  return callBuiltin(l, "topk",
                     ITEMS(a.at[0], a.at[1], a.at[2], a.at[4], a.at[3]));
}

//===--- Arithmetic -------------------------------------------------------===//

static const Value *widenBf16(Lowering *l, const Value *value,
                              const char *role) {
  value = fixLiteral(l, expectNumeric(l, value, role));
  return value->element == ElementBf16 ? convert(l, value, ElementF32) : value;
}

const Value *tritonExtreme(Lowering *l, Operator op, const Value *a,
                           const Value *b) {
  a = widenBf16(l, a, "an operand");
  return binary(l, op, a, widenBf16(l, b, "an operand"));
}

static const Value *extremeOf(Lowering *l, Operator op, const Value *a,
                              const Value *b, const Value *propagatesNan) {
  return propagateNan(l, tritonExtreme(l, op, a, b), ITEMS(a, b),
                      propagatesNan);
}

static const Value *lowerMaximum(Lowering *l, Arguments a) {
  return extremeOf(l, OperatorMaximum, a.at[0], a.at[1], a.at[2]);
}

static const Value *lowerMinimum(Lowering *l, Arguments a) {
  return extremeOf(l, OperatorMinimum, a.at[0], a.at[1], a.at[2]);
}

static const Value *lowerClamp(Lowering *l, Arguments a) {
  return extremeOf(l, OperatorMinimum,
                   extremeOf(l, OperatorMaximum, a.at[0], a.at[1], a.at[3]),
                   a.at[2], a.at[3]);
}

static const Value *lowerOperator(Lowering *l, Arguments a) {
  Operator op = OperatorAdd;
  while (strcmp(operatorSpelling(op), a.builtin->opName) != 0)
    op++;
  return assignedInTriton(l, NULL, binary(l, op, a.at[0], a.at[1]));
}

static const Value *roundedQuotient(Lowering *l, const Value *x,
                                    const Value *y) {
  const Value *quotient = binary(l, OperatorDivide, x, y);
  if (quotient->kind == ValueTile)
    setParsedAttr(definingOp(quotient->ir), "fastmath",
                  "#arith.fastmath<none>");
  return quotient;
}

// Unlike `/`, it keeps a narrow float's type.
static const Value *lowerFloatDivide(Lowering *l, Arguments a) {
  const Value *x = fixLiteral(l, expectNumeric(l, a.at[0], "the dividend"));
  const Value *y = fixLiteral(l, expectNumeric(l, a.at[1], "the divisor"));
  bool isRounded = expectConstantBool(l, a.at[2], "ieee_rounding");
  if (expectConstantBool(l, a.at[3], "approx") && isRounded)
    fail(l, "fdiv takes ieee_rounding or approx, but not both");
  const Value *quotient =
      isRounded ? roundedQuotient(l, x, y) : binary(l, OperatorDivide, x, y);
  return x->element == y->element && isFloatElement(x->element) &&
                 x->element != quotient->element
             ? convert(l, quotient, x->element)
             : quotient;
}

// For what the tile language folds to a literal, and Triton makes a tensor.
static const Value *lowerToTensor(Lowering *l, Arguments a) {
  const Builtin *shared = findBuiltin(a.builtin->name);
  return assignedInTriton(l, NULL, shared->lower(l, (Arguments){shared, a.at}));
}

static const Value *lowerRoundedDivide(Lowering *l, Arguments a) {
  const Value *x = fixLiteral(l, expectNumeric(l, a.at[0], "the dividend"));
  return roundedQuotient(l, x, a.at[1]);
}

static const Value *lowerFma(Lowering *l, Arguments a) {
  Items operands = fixLiteral(l, tupleOf(l, (Items){a.at, 3}))->items;
  return assignedInTriton(l, NULL, callBuiltin(l, "fma", operands));
}

static const Value *lowerAbs(Lowering *l, Arguments a) {
  const Value *size = callBuiltin(l, "abs", ITEMS(a.at[0]));
  return size->kind == ValueTile ? convert(l, size, a.at[0]->element) : size;
}

static const Value *lowerRoot(Lowering *l, Arguments a) {
  const Value *root = callBuiltin(l, "sqrt", ITEMS(a.at[0]));
  if (root->kind == ValueTile && root->element == ElementF32 &&
      !strcmp(a.builtin->name, "sqrt"))
    setParsedAttr(definingOp(root->ir), "fastmath", "#arith.fastmath<afn>");
  return assignedInTriton(l, NULL, root);
}

//===--- Reductions and matmuls -------------------------------------------===//

// A sum of 16-bit floats keeps its type, but is rounded only once.
static const Value *lowerSum(Lowering *l, Arguments a) {
  Element element =
      ownElement(l, expectNumeric(l, a.at[0], "the input of sum"));
  if (!isFloatElement(element) && elementWidth(element) < 32)
    element = isSignedElement(element) ? ElementI32 : ElementU32;
  return callBuiltin(
      l, "sum",
      ITEMS(a.at[0], a.at[1], a.at[2],
            a.at[3] == &noneValue ? typeValue(l, element) : a.at[3]));
}

static const Value *lowerReduceExtreme(Lowering *l, Arguments a) {
  const Value *input = widenBf16(l, a.at[0], "the input");
  if (elementWidth(input->element) < 32 &&
      !expectConstantBool(l, a.at[2], "return_indices"))
    input = convert(l, input,
                    isFloatElement(input->element) ? ElementF32 : ElementI32);
  const Value *none = compoundValue(l, ValueTuple, (Items){0});
  const Builtin *shared = findBuiltin(a.builtin->name);
  return shared->lower(
      l,
      (Arguments){shared,
                  ITEMS(input, none, a.at[1], a.at[4], a.at[2], a.at[3]).at});
}

// Three matmuls of tf32 parts come close to one at full precision.
static const Value *dotInParts(Lowering *l, const Value *a, const Value *b,
                               const Value *acc) {
  enum { Tf32Bits = -(1 << 13) };
  const Value *factors[] = {a, b}, *high[2], *low[2],
              *tf32 = textValue(l, "tf32");
  for (int i = 0; i < 2; i++) {
    high[i] = bitcast(l,
                      binaryInt(l, OperatorBitAnd,
                                bitcast(l, factors[i], ElementI32), Tf32Bits),
                      ElementF32);
    low[i] = binary(l, OperatorSubtract, factors[i], high[i]);
  }
  const Value *small = matmul(
      l, high[0], low[1], matmul(l, low[0], high[1], &noneValue, tf32), tf32);
  // An infinite factor has no small part.
  small = selectValue(l, binary(l, OperatorEqual, small, small), small,
                      floatLiteral(l, 0));
  return matmul(l, high[0], high[1],
                acc == &noneValue ? small : binary(l, OperatorAdd, small, acc),
                tf32);
}

static const char *inputPrecision(Lowering *l, const Value *precision,
                                  const Value *allowsTf32) {
  static const char *const names[] = {"ieee", "tf32", "tf32x3", "bf16x3",
                                      "bf16x6"};
  if (precision == &noneValue && l->dotPrecision)
    precision = l->dotPrecision;
  if (precision == &noneValue)
    return names[allowsTf32 == &noneValue ||
                 expectConstantBool(l, allowsTf32, "allow_tf32")];
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!strcasecmp(expectString(l, precision, "input_precision"), names[i]))
      return names[minInt(i, 2)];
  fail(l,
       "input_precision must be \"ieee\", \"tf32\", \"tf32x3\", \"bf16x3\" or "
       "\"bf16x6\", but got %s",
       describe(l, precision));
}

static const Value *lowerDot(Lowering *l, Arguments a) {
  const Value *x = expectNumeric(l, a.at[0], "an operand of dot"),
              *y = expectNumeric(l, a.at[1], "an operand of dot"),
              *acc = a.at[2];
  if (x->element != y->element && isFloat8Element(x->element) &&
      isFloat8Element(y->element)) {
    x = convert(l, x, ElementF16);
    y = convert(l, y, ElementF16);
  }
  const char *precision = inputPrecision(l, a.at[3], a.at[4]);
  if (x->element == ElementF32 && y->element == ElementF32 &&
      !strcmp(precision, "tf32x3"))
    return dotInParts(l, x, y, acc);
  if (x->element != ElementF32)
    precision =
        isFloat8Element(x->element) && a.at[5] == &noneValue ? "fast" : "ieee";
  Element wanted = a.at[6] != &noneValue ? expectType(l, a.at[6], "out_dtype")
                   : acc->kind == ValueTile && acc->element == ElementF16
                       ? ElementF16
                       : ElementF32;
  if (wanted == ElementBf16)
    fail(l, "out_dtype cannot be bfloat16; convert the result with .to(...)");
  bool givesHalf = wanted == ElementF16 &&
                   (x->element == ElementF16 || isFloat8Element(x->element));
  if (givesHalf && acc != &noneValue)
    acc = convert(l, expectNumeric(l, acc, "acc"), ElementF32);
  const Value *result = matmul(l, x, y, acc, textValue(l, precision));
  return givesHalf ? convert(l, result, ElementF16) : result;
}

#define EXTREME_SIGNATURE                                                      \
  "input, axis=None, return_indices=False, "                                   \
  "return_indices_tie_break_left=True, keep_dims=False"

const Builtin tritonTileBuiltins[] = {
    {"arange", "start, end", lowerArange},
    {"full", "shape, value, dtype", lowerFull},
    {"broadcast_to", "input, *shape", lowerBroadcastTo, IsMethod},
    {"reshape", "input, *lengths, shape=None, can_reorder=False", lowerReshape,
     IsMethod},
    {"view", "input, *lengths, shape=None", lowerReshape, IsMethod},
    {"cat", "input, other, can_reorder=False, dim=0", lowerCat},
    {"item", "input", lowerItem, IsMethod},
    {"trans", "input, *order, dims=None", lowerPermute, IsMethod},
    {"permute", "input, *order, dims=None", lowerPermute, IsMethod},
    {"expand_dims", "input, axis", lowerExpandDims, IsMethod},
    {"unsqueeze", "x, dim", lowerExpandDims, IsMethod},
    {"squeeze", "x, dim", lowerSqueeze, IsMethod},
    {"topk", "x, k, dim=None, descending=True, return_indices=False", lowerTopK,
     IsMethod},
    {"maximum", "x, y, propagate_nan=False", lowerMaximum},
    {"minimum", "x, y, propagate_nan=False", lowerMinimum},
    {"clamp", "x, min, max, propagate_nan=False", lowerClamp},
    {"add", "x, y, sanitize_overflow=True", lowerOperator, 0, "+"},
    {"sub", "x, y, sanitize_overflow=True", lowerOperator, 0, "-"},
    {"mul", "x, y, sanitize_overflow=True", lowerOperator, 0, "*"},
    {"fdiv", "x, y, ieee_rounding=False, approx=False", lowerFloatDivide},
    {"sigmoid", "x", lowerToTensor, IsMethod},
    {"where", "condition, x, y", lowerToTensor},
    {"logical_and", "self, other", lowerOperator, IsMethod | IsOnlyMethod,
     "and"},
    {"logical_or", "self, other", lowerOperator, IsMethod | IsOnlyMethod, "or"},
    {"abs", "x", lowerAbs, IsMethod},
    {"fma", "x, y, z", lowerFma},
    {"div_rn", "x, y", lowerRoundedDivide},
    {"sqrt", "x", lowerRoot, IsMethod},
    {"sqrt_rn", "x", lowerRoot, IsMethod},
    {"sum", "input, axis=None, keep_dims=False, dtype=None", lowerSum,
     IsMethod},
    {"max", EXTREME_SIGNATURE, lowerReduceExtreme, IsMethod},
    {"min", EXTREME_SIGNATURE, lowerReduceExtreme, IsMethod},
    {"dot",
     "input, other, acc=None, input_precision=None, allow_tf32=None, "
     "max_num_imprecise_acc=None, out_dtype=None",
     lowerDot},
    {NULL},
};
