// TritonBuiltins.c: triton.language's grid, memory, types, loops and hints,
// where they differ from the tile language's.
#include "Builtins/Builtins.h"
#include "Python/Python.h"
#include "Triton.h"

#include <inttypes.h>
#include <string.h>

const Builtin *findTritonBuiltin(const char *name) {
  static const Builtin *const tables[] = {tritonBuiltins, tritonTileBuiltins,
                                          blockBuiltins};
  const Builtin *found = NULL;
  for (int i = 0; !found && i < COUNT_OF(tables); i++)
    found = findIn(tables[i], name);
  return found ? found : findBuiltin(name);
}

static const Value *lowerGridValue(Lowering *l, Arguments a) {
  Value *wide = copyValue(l, callBuiltin(l, a.builtin->name, ITEMS(a.at[0])));
  wide->interval.high = INT32_MAX;
  return convert(l, wide, ElementI32);
}

static const Value *lowerRange(Lowering *l, Arguments a) {
  return callBuiltin(l, a.builtin->name,
                     ITEMS(a.at[0], a.at[1],
                           a.at[2] == &noneValue ? intLiteral(l, 1) : a.at[2]));
}

//===--- Memory -----------------------------------------------------------===//

// Where an access goes. Pointers broadcast against the value too.
static const Value *placeOf(Lowering *l, const Value *pointer,
                            const Value *value, const Value *checked) {
  if (pointer->kind == ValueBlockPointer)
    return blockRegion(l, pointer, checked);
  if (expectPointer(l, pointer, "the address")->aligned)
    pointer = pointer->aligned;
  if (checked->kind == ValueLiteral || truth(l, checked) != &falseValue)
    fail(l, "boundary_check needs a block pointer, but got %s",
         describe(l, pointer));
  Axes axes = broadcastAxes(l, axesOf(pointer->offset), axesOf(value));
  return withOffset(l, pointer,
                    broadcastTo(l, convert(l, pointer->offset, ElementI64),
                                axes, "the pointer"));
}

static const Value *maskOf(Lowering *l, const Value *mask) {
  return isNumeric(mask) ? truth(l, mask) : mask;
}

static const Value *lowerLoad(Lowering *l, Arguments a) {
  const Value *place = placeOf(l, a.at[0], a.at[2], a.at[3]);
  const Value *other = a.at[2] == &noneValue
                           ? paddingValue(l, a.at[4], place->element)
                           : a.at[2];
  return loadWithHints(l, place, maskOf(l, a.at[1]), other,
                       (CacheHints){a.at[5], a.at[6], a.at[7]});
}

static const Value *lowerStore(Lowering *l, Arguments a) {
  const Value *value =
      a.at[1]->kind == ValuePointer ? pointerAsInteger(l, a.at[1]) : a.at[1];
  storeWithHints(l, placeOf(l, a.at[0], value, a.at[3]), value,
                 maskOf(l, a.at[2]), (CacheHints){a.at[4], a.at[5]});
  return &noneValue;
}

//===--- Types ------------------------------------------------------------===//

// Rounds to nearest, and steps back where that moved away from zero.
static const Value *convertTowardZero(Lowering *l, const Value *value,
                                      Element element) {
  Element integer = bitsElement(element);
  const Value *nearest = convert(l, value, element);
  const Value *size =
      callBuiltin(l, "abs", ITEMS(convert(l, nearest, value->element)));
  const Value *isBeyond =
      binary(l, OperatorGreater, size, callBuiltin(l, "abs", ITEMS(value)));
  return bitcast(l,
                 binary(l, OperatorSubtract, bitcast(l, nearest, integer),
                        convert(l, isBeyond, integer)),
                 element);
}

static const Value *lowerCast(Lowering *l, Arguments a) {
  const Value *value = a.at[0], *type = a.at[1]->kind == ValueBlockType
                                            ? a.at[1]->inner
                                            : a.at[1];
  Name rounding = a.at[2] == &noneValue
                      ? "rtne"
                      : expectString(l, a.at[2], "fp_downcast_rounding");
  if (strcmp(rounding, "rtne") != 0 && strcmp(rounding, "rtz") != 0)
    fail(l, "fp_downcast_rounding must be \"rtne\" or \"rtz\", but got %s",
         describe(l, a.at[2]));
  value = fixLiteral(l, value);
  bool narrows = isNumeric(value) && type->kind == ValueType &&
                 isFloatElement(value->element) &&
                 isFloatElement(type->element) &&
                 elementWidth(type->element) < elementWidth(value->element);
  if (narrows && !strcmp(rounding, "rtz"))
    return convertTowardZero(l, convert(l, value, value->element),
                             type->element);
  return callBuiltin(l, "cast", ITEMS(value, type, a.at[3]));
}

static const Value *lowerPointerType(Lowering *l, Arguments a) {
  return callBuiltin(l, "ptr", ITEMS(a.at[0]));
}

static const Value *lowerBlockType(Lowering *l, Arguments a) {
  if (!isType(a.at[0]))
    expectType(l, a.at[0], "element_ty");
  const Value *shape = compoundValue(l, ValueTuple, iterate(l, a.at[1]));
  return copyValue(l, &(Value){ValueBlockType, a.at[0]->element,
                               .inner = a.at[0], .shape = shape});
}

static const Value *lowerNamedType(Lowering *l, Arguments a) {
  Element element;
  if (!findTritonType(expectString(l, a.at[0], "the name"), &element))
    fail(l, "%s names no supported type", describe(l, a.at[0]));
  return typeValue(l, element);
}

static const Value *lowerIntType(Lowering *l, Arguments a) {
  int64_t width = expectConstantInt(l, a.at[0], "bitwidth");
  const char *sign =
      width == 1 || expectConstantBool(l, a.at[1], "signed") ? "i" : "u";
  const Value *name =
      textValue(l, arenaFormat(l->arena, "%s%" PRId64, sign, width));
  return lowerNamedType(l, (Arguments){a.builtin, &name});
}

static const Value *lowerTuple(Lowering *l, Arguments a) {
  return compoundValue(l, ValueTuple, iterate(l, a.at[0]));
}

static const Value *lowerConstexpr(Lowering *l, Arguments a) {
  return constexprValue(l, a.at[0]);
}

static const Value *lowerConstexprType(Lowering *l, Arguments a) {
  return constexprType(l, a.at[0]);
}

static const Value *lowerSlice(Lowering *l, Arguments a) {
  Items parts = {0};
  appendItems(l, &parts, (Items){a.at, 3});
  return compoundValue(l, ValueSlice, parts);
}

static const Value *lowerToTensor(Lowering *l, Arguments a) {
  return fixLiteral(l, a.at[0]);
}

static const Value *lowerClass(Lowering *l, Arguments a) {
  fail(l, "tl.%s can only be tested for, with isinstance", a.builtin->name);
}

//===--- Hints ------------------------------------------------------------===//

static const Value *lowerFirst(Lowering *l, Arguments a) {
  (void)l;
  return a.at[0];
}

static const Value *lowerStaticAssert(Lowering *l, Arguments a) {
  const Value *holds = truth(l, a.at[0]);
  if (holds->kind != ValueLiteral)
    fail(l, "static_assert needs a condition known at compile time, but got %s",
         describe(l, a.at[0]));
  bool hasText = a.at[1]->kind == ValueString && *a.at[1]->string;
  if (!holds->integer)
    fail(l, "this static_assert fails%s%s", hasText ? ": " : "",
         hasText ? a.at[1]->string : "");
  return &noneValue;
}

static const Value *lowerExpectZero(Lowering *l, Arguments a) {
  if (!l->skipsAsserts)
    callBuiltin(l, "device_assert",
                ITEMS(binaryInt(l, OperatorEqual, a.at[0], 0),
                      textValue(l, "expect_zero got a value that is not 0"),
                      truth(l, a.at[1])));
  return a.at[0];
}

// What holds only on some paths, or for some elements, is dropped.
static const Value *lowerAssume(Lowering *l, Arguments a) {
  const Value *holds = truth(l, a.at[0]);
  if (holds->kind == ValueTile && isScalar(holds) &&
      l->block.ptr == l->kernel.entry.ptr)
    buildEffect(builder(l), OpAssume, VALUES(holds->ir));
  return &noneValue;
}

enum { WidestVector = 16 };

// As in Triton, the promise is attached to the op that gives the value. If
// `bytes` is not 0, the value counts elements of that size and the promise
// bytes.
static void attachHint(Lowering *l, const char *name, const Value *value,
                       Items amounts, int64_t bytes) {
  int rank = (int)maxInt(axesOf(value).rank, 1);
  if (amounts.count != rank)
    fail(l, "%s needs a value for each of %d axes, but got %d", name, rank,
         (int)amounts.count);
  int64_t numbers[MaxRank];
  for (int i = 0; i < rank; i++) {
    int64_t amount = expectConstantInt(l, amounts.at[i], "a hint");
    int64_t power = amount > 0 ? (int64_t)lowestBit(amount) : 1;
    numbers[i] = bytes ? maxInt(minInt(power, WidestVector) / bytes, 1) : power;
  }
  MlirOperation op = value->kind == ValueTile ? definingOp(value->ir) : NO_OP;
  if (op.ptr && mlirOperationGetNumResults(op) == 1 &&
      !mlirOperationGetNumRegions(op) && opKind(op) != OpConstant)
    setIntsAttr(op,
                !strcmp(name, "multiple_of")      ? AttrDivisibility
                : !strcmp(name, "max_contiguous") ? AttrContiguity
                                                  : AttrConstancy,
                numbers, rank);
}

// Whether nothing but a pointer's accesses can use its offset.
static bool isUnshared(const Lowering *l, const Value *offset) {
  if (offset->kind != ValueTile || hasUses(offset->ir))
    return false;
  FOR_EACH (variable, l->frame->variables)
    if ((*variable)->value && (*variable)->value->kind == ValueTile &&
        (*variable)->value->ir.ptr == offset->ir.ptr)
      return false;
  return true;
}

// The promise is about bytes, and about the sum of a base and an offset. Where
// nothing is known of the base, its odd bytes move to the offset.
static const Value *alignPointers(Lowering *l, const Value *pointers,
                                  Items amounts) {
  int64_t bytes = (elementWidth(pointers->element) + 7) / 8;
  if (pointers->ir.ptr) {
    // It holds of the offset alone only in the calls whose base is aligned.
    if (pointers->memory->isAligned || isUnshared(l, pointers->offset))
      attachHint(l, "multiple_of", pointers->offset, amounts, bytes);
    return pointers;
  }
  if (isIntLiteral(pointers->offset) && !pointers->offset->integer) {
    attachHint(l, "multiple_of", pointers->address, amounts, 0);
    return pointers;
  }
  const Value *odd =
      binaryInt(l, OperatorBitAnd, pointers->address, WidestVector - 1);
  Value *aligned =
      copyValue(l, movePointer(l, OperatorAdd, pointers,
                               binaryInt(l, OperatorQuotient, odd, bytes)));
  aligned->address =
      binaryInt(l, OperatorBitAnd, pointers->address, -WidestVector);
  attachHint(l, "multiple_of", aligned->offset, amounts, bytes);
  Value *hinted = copyValue(l, pointers);
  hinted->aligned = aligned;
  // The call may stand as a statement.
  FOR_EACH (variable, l->frame->variables)
    if ((*variable)->value == pointers)
      setVariable(l, *variable, hinted);
  return hinted;
}

static const Value *lowerHint(Lowering *l, Arguments a) {
  const Value *value = a.at[0];
  Items amounts = itemsOrOne(l, a.at[1]);
  const char *name = a.builtin->name;
  if (value->kind != ValuePointer)
    attachHint(l, name, expectNumeric(l, value, "the input"), amounts, 0);
  else if (strcmp(name, "multiple_of") != 0)
    attachHint(l, name, value->offset, amounts, 0);
  else
    return alignPointers(l, value, amounts);
  return value;
}

const Builtin tritonBuiltins[] = {
    {"program_id", "axis", lowerGridValue},
    {"num_programs", "axis", lowerGridValue},
    {"range",
     "arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, "
     "disallow_acc_multi_buffer=False, flatten=False, warp_specialize=False, "
     "disable_licm=False",
     lowerRange},
    {"static_range", "arg1, arg2=None, step=None", lowerRange},
    {"condition", "arg1, disable_licm=False", lowerFirst},
    {"load",
     "pointer, mask=None, other=None, boundary_check=(), padding_option='', "
     "cache_modifier='', eviction_policy='', volatile=False",
     lowerLoad},
    {"store",
     "pointer, value, mask=None, boundary_check=(), cache_modifier='', "
     "eviction_policy=''",
     lowerStore, IsMethod},
    {"cast", "input, dtype, fp_downcast_rounding=None, bitcast=False",
     lowerCast, IsMethod},
    {"to", "input, dtype, fp_downcast_rounding=None, bitcast=False", lowerCast,
     IsMethod | IsOnlyMethod},
    {"constexpr", "value", lowerConstexpr, TakesObjects},
    {"constexpr_type", "value", lowerConstexprType},
    {"tuple", "args, type=None", lowerTuple},
    {"slice", "start, stop, step", lowerSlice},
    {"to_tensor", "x", lowerToTensor},
    {"dtype", "name", lowerNamedType},
    {"get_int_dtype", "bitwidth, signed", lowerIntType},
    {"pointer_type", "element_ty, address_space=1, const=False",
     lowerPointerType},
    {"block_type", "element_ty, shape", lowerBlockType},
    {"const", "*arguments", lowerClass},
    {"tensor", "*arguments", lowerClass},
    {"tensor_descriptor", "*arguments", lowerClass},
    {"static_assert", "cond, msg=''", lowerStaticAssert},
    {"expect_zero", "x, mask", lowerExpectZero},
    {"assume", "cond", lowerAssume},
    {"multiple_of", "input, values", lowerHint},
    {"max_contiguous", "input, values", lowerHint},
    {"max_constancy", "input, values", lowerHint},
    {NULL},
};
