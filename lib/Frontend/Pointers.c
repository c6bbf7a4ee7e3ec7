// Pointers.c: pointer arithmetic, casts, and choices between pointers.
//
// A pointer, or a tile of them, is one address and offsets from it. While the
// address is a parameter's, `ir` is that parameter, and later passes know which
// memory is touched. Otherwise `ir` is null, and each access makes a pointer of
// the address. Unrelated addresses in one tile are offsets from address 0.
#include "Lowering.h"

#include "tilec/Dialect/Access.h"

static int byteShift(Element element) {
  return element == ElementBool ? 0 : __builtin_ctz(elementWidth(element) / 8);
}

void startPointer(Lowering *l, Value *pointer) {
  MlirValue address = buildValue(builder(l), OpAddress, intType(l->context, 64),
                                 VALUES(pointer->ir));
  pointer->address = tileValue(l, address, ElementI64, (Axes){0});
}

MlirValue pointerBase(Lowering *l, const Value *pointer) {
  if (pointer->ir.ptr)
    return pointer->ir;
  MlirValue address = convert(l, pointer->address, ElementI64)->ir;
  return buildValue(builder(l), OpPointer,
                    pointerType(elementIrType(l->context, pointer->element)),
                    VALUES(address));
}

const Value *withOffset(Lowering *l, const Value *pointer,
                        const Value *offset) {
  Value *moved = copyValue(l, pointer);
  moved->offset = offset;
  moved->aligned = NULL;
  return moved;
}

void letEscape(const Value *pointer) { pointer->memory->hasEscaped = true; }

const Value *withAddress(Lowering *l, const Value *pointer,
                         const Value *address) {
  if (address == pointer->address)
    return pointer;
  letEscape(pointer);
  Value *moved = copyValue(l, pointer);
  moved->ir = NO_VALUE;
  moved->memory = &l->kernel.anywhere;
  moved->address = address;
  moved->aligned = NULL;
  return moved;
}

static bool isAtStart(const Value *pointer) {
  return isIntLiteral(pointer->offset) && !pointer->offset->integer;
}

const Value *movePointer(Lowering *l, Operator op, const Value *pointer,
                         const Value *distance) {
  if (!l->language->types.boolMovesPointer || !isNumeric(distance) ||
      distance->element != ElementBool)
    expectInteger(l, distance, "a pointer's offset");
  distance = isIntLiteral(distance) ? intLiteral(l, distance->integer)
                                    : convert(l, distance, ElementI64);
  return withOffset(l, pointer,
                    isAtStart(pointer) && op == OperatorAdd
                        ? distance
                        : binary(l, op, pointer->offset, distance));
}

static const Value *offsetInBytes(Lowering *l, const Value *pointer) {
  return binaryInt(l, OperatorMultiply, pointer->offset,
                   1 << byteShift(pointer->element));
}

static const Value *addressesOf(Lowering *l, const Value *pointer) {
  return isAtStart(pointer) ? pointer->address
                            : binary(l, OperatorAdd, pointer->address,
                                     offsetInBytes(l, pointer));
}

const Value *pointerAsInteger(Lowering *l, const Value *pointer) {
  letEscape(pointer);
  return addressesOf(l, pointer);
}

static const Value *pointerTo(Lowering *l, const Value *addresses,
                              Element element) {
  addresses = convert(l, expectInteger(l, addresses, "an address"), ElementI64);
  Value *pointer = copyValue(l, &(Value){ValuePointer, element});
  pointer->memory = &l->kernel.anywhere;
  const Value *zero = intLiteral(l, 0);
  bool isOne = isScalar(addresses);
  pointer->address = isOne ? addresses : convert(l, zero, ElementI64);
  pointer->offset =
      isOne ? zero
            : binaryInt(l, OperatorShiftRight, addresses, byteShift(element));
  return pointer;
}

static const Value *retarget(Lowering *l, const Value *pointer,
                             Element element) {
  Value *cast = copyValue(l, pointer);
  cast->element = element;
  cast->ir = NO_VALUE;
  cast->aligned = NULL;
  int from = byteShift(pointer->element), to = byteShift(element);
  if (to <= from) {
    cast->offset = to == from ? pointer->offset
                              : binaryInt(l, OperatorMultiply, pointer->offset,
                                          1 << (from - to));
  } else if (isScalar(pointer->offset)) {
    cast->address = addressesOf(l, pointer);
    cast->offset = intLiteral(l, 0);
  } else {
    // Each pointer is aligned for the wider type, though their base may not be.
    const Value *excess =
        binaryInt(l, OperatorBitAnd, pointer->address, (1 << to) - 1);
    cast->address = binary(l, OperatorSubtract, pointer->address, excess);
    cast->offset = binaryInt(
        l, OperatorShiftRight,
        binary(l, OperatorAdd, offsetInBytes(l, pointer), excess), to);
  }
  return cast;
}

const Value *castPointer(Lowering *l, const Value *value, const Value *type) {
  type = type->kind == ValueBlockType ? type->inner : type;
  if (type->kind == ValuePointerType && !type->inner) {
    if (value->kind != ValuePointer)
      return pointerTo(l, value, type->element);
    return value->element == type->element ? value
                                           : retarget(l, value, type->element);
  }
  Element element = expectType(l, type, "dtype");
  if (element != ElementBool && element != ElementI64 && element != ElementU64)
    fail(l,
         "a pointer converts to a pointer, a 64-bit integer or a bool, not to "
         "%s",
         elementName(element));
  return convert(l, pointerAsInteger(l, value), element);
}

static const Value *selectOffset(Lowering *l, const Value *condition,
                                 const Value *a, const Value *b) {
  return selectValue(l, condition, convert(l, a->offset, ElementI64),
                     convert(l, b->offset, ElementI64));
}

const Value *selectPointer(Lowering *l, const Value *condition, const Value *a,
                           const Value *b) {
  if (a->kind != b->kind || a->element != b->element)
    fail(l, "a choice needs pointers to one type, but got %s and %s",
         describe(l, a), describe(l, b));
  if (a->address == b->address)
    return withOffset(l, a, selectOffset(l, condition, a, b));
  letEscape(b);
  if (isScalar(condition))
    return withOffset(
        l, withAddress(l, a, selectValue(l, condition, a->address, b->address)),
        selectOffset(l, condition, a, b));
  const Value *first = pointerAsInteger(l, a);
  return pointerTo(l, selectValue(l, condition, first, addressesOf(l, b)),
                   a->element);
}

static Values asOperands(Lowering *l, Items items, const char *role) {
  Values operands = {0};
  FOR_EACH (item, items)
    VEC_PUSH(l->arena, operands,
             convert(l, expectIntegerScalar(l, *item, role), ElementI64)->ir);
  return operands;
}

const Value *viewAt(Lowering *l, const Value *pointer, Items sizes,
                    Items strides) {
  if (!isScalar(pointer->offset))
    fail(l, "a view starts at one pointer, but got %s", describe(l, pointer));
  if (sizes.count < 1 || sizes.count > MaxViewRank ||
      sizes.count != strides.count)
    fail(l,
         "a view has from 1 to %d sizes and as many strides, but got %d and %d",
         MaxViewRank, (int)sizes.count, (int)strides.count);
  Values lengths = asOperands(l, sizes, "a size"),
         steps = asOperands(l, strides, "a stride");
  MlirValue base = pointerBase(l, pointer),
            offset = convert(l, pointer->offset, ElementI64)->ir;
  Value *view = copyValue(l, &(Value){ValueView, pointer->element});
  view->memory = pointer->memory;
  view->ir = buildMakeView(builder(l), base, offset, lengths, steps);
  FOR_EACH (size, sizes)
    appendAxis(l, &view->axes, symbolOf(l, *size));
  return view;
}
