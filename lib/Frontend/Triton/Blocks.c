// Blocks.c: Triton's block pointers and tensor descriptors.
//
// Both are only tuples of their parts. Each access makes a view of them, so it
// gets the same treatment as a slice of a parameter, TMA included.
#include "Triton.h"

#include <math.h>
#include <string.h>

// One integer stands for a tuple of one.
static const Value *integerTuple(Lowering *l, const Value *value, intptr_t rank,
                                 const char *role) {
  Items given = itemsOrOne(l, value), items = {0};
  if (given.count != rank)
    fail(l, "%s must have %d entries, as the block has axes, but got %d", role,
         (int)rank, (int)given.count);
  FOR_EACH (item, given)
    VEC_PUSH(l->arena, items,
             convert(l, expectIntegerScalar(l, onlyElement(l, *item), role),
                     ElementI64));
  return compoundValue(l, ValueTuple, items);
}

static const Value *blockLengths(Lowering *l, const Value *value) {
  Items given = itemsOrOne(l, value), items = {0};
  FOR_EACH (item, given)
    VEC_PUSH(l->arena, items,
             intLiteral(l, expectConstantInt(l, *item, "block_shape")));
  return compoundValue(l, ValueTuple, items);
}

static const Value *blockValue(Lowering *l, ValueKind kind, Items parts) {
  Items items = {0};
  appendItems(l, &items, parts);
  return compoundValue(l, kind, items);
}

const Value *paddingValue(Lowering *l, const Value *option, Element element) {
  Name name =
      option == &noneValue ? "" : expectString(l, option, "padding_option");
  if (!*name || !strcmp(name, "zero"))
    return &noneValue;
  if (strcmp(name, "nan") != 0 || !isFloatElement(element))
    fail(l,
         "padding_option must be \"zero\" or, for floats, \"nan\", but got %s",
         describe(l, option));
  return floatLiteral(l, NAN);
}

static const Value *regionAt(Lowering *l, const Value *view, Items starts,
                             Items lengths) {
  Indices indices = {0};
  for (intptr_t i = 0; i < starts.count; i++)
    VEC_PUSH(l->arena, indices,
             (Index){starts.at[i], NULL, symbolOf(l, lengths.at[i]), 1});
  return copyValue(l, &(Value){ValueRegion, view->element, .view = view,
                               .indices = indices});
}

//===--- Block pointers ---------------------------------------------------===//

static const Value *lowerMakeBlockPointer(Lowering *l, Arguments a) {
  const Value *base = expectPointer(l, a.at[0], "the base"),
              *lengths = blockLengths(l, a.at[4]);
  intptr_t rank = lengths->items.count;
  const Value *shape = integerTuple(l, a.at[1], rank, "shape");
  const Value *strides = integerTuple(l, a.at[2], rank, "strides");
  const Value *offsets = integerTuple(l, a.at[3], rank, "offsets");
  return blockValue(l, ValueBlockPointer,
                    ITEMS(base, shape, strides, offsets, lengths));
}

static const Value *lowerAdvance(Lowering *l, Arguments a) {
  if (a.at[0]->kind != ValueBlockPointer)
    fail(l, "advance needs a block pointer, but got %s", describe(l, a.at[0]));
  Items parts = {0}, offsets = {0},
        old = a.at[0]->items.at[BlockOffsets]->items;
  Items steps = integerTuple(l, a.at[1], old.count, "offsets")->items;
  for (intptr_t i = 0; i < old.count; i++)
    VEC_PUSH(l->arena, offsets, binary(l, OperatorAdd, old.at[i], steps.at[i]));
  appendItems(l, &parts, a.at[0]->items);
  parts.at[BlockOffsets] = compoundValue(l, ValueTuple, offsets);
  return compoundValue(l, ValueBlockPointer, parts);
}

// Along an axis that is not checked, the view is just the block.
const Value *blockRegion(Lowering *l, const Value *block,
                         const Value *checked) {
  const Value *const *parts = block->items.at, *pointer = parts[BlockBase];
  Items lengths = parts[BlockLengths]->items,
        strides = parts[BlockStrides]->items;
  Items axes = checked->kind == ValueTuple
                   ? checked->items
                   : (Items){&checked, checked != &noneValue};
  Items sizes = {0}, starts = {0};
  for (int axis = 0; axis < lengths.count; axis++) {
    bool isChecked = false;
    FOR_EACH (item, axes)
      isChecked |= axisFrom(l, *item, (int)lengths.count) == axis;
    const Value *start = parts[BlockOffsets]->items.at[axis];
    if (!isChecked)
      pointer =
          movePointer(l, OperatorAdd, pointer,
                      binary(l, OperatorMultiply, start, strides.at[axis]));
    VEC_PUSH(l->arena, starts, isChecked ? start : intLiteral(l, 0));
    VEC_PUSH(l->arena, sizes,
             isChecked ? parts[BlockShape]->items.at[axis] : lengths.at[axis]);
  }
  return regionAt(l, viewAt(l, pointer, sizes, strides), starts, lengths);
}

//===--- Descriptors ------------------------------------------------------===//

const Value *hostDescriptor(Lowering *l, const Value *view,
                            const Value *lengths, const Value *padding,
                            bool rounds) {
  Items shape = {0}, sizes = shapeTuple(l, view)->items;
  FOR_EACH (size, sizes)
    VEC_PUSH(l->arena, shape, convert(l, *size, ElementI32));
  return blockValue(l, ValueDescriptor,
                    ITEMS(view, compoundValue(l, ValueTuple, shape), &noneValue,
                          &noneValue, lengths,
                          paddingValue(l, padding, view->element),
                          boolLiteral(rounds)));
}

static const Value *lowerMakeDescriptor(Lowering *l, Arguments a) {
  const Value *base = expectPointer(l, a.at[0], "the base"),
              *lengths = blockLengths(l, a.at[3]);
  intptr_t rank = lengths->items.count;
  const Value *shape = integerTuple(l, a.at[1], rank, "shape");
  const Value *strides = integerTuple(l, a.at[2], rank, "strides");
  return blockValue(l, ValueDescriptor,
                    ITEMS(base, shape, strides, &noneValue, lengths,
                          paddingValue(l, a.at[4], base->element),
                          &falseValue));
}

static const Value *describedView(Lowering *l, const Value *descriptor) {
  if (descriptor->kind != ValueDescriptor)
    fail(l, "expected a tensor descriptor, but got %s",
         describe(l, descriptor));
  const Value *const *parts = descriptor->items.at;
  return parts[BlockBase]->kind == ValueView
             ? parts[BlockBase]
             : viewAt(l, parts[BlockBase], parts[BlockShape]->items,
                      parts[BlockStrides]->items);
}

static const Value *describedRegion(Lowering *l, const Value *descriptor,
                                    const Value *offsets) {
  const Value *view = describedView(l, descriptor);
  Items lengths = descriptor->items.at[BlockLengths]->items;
  return regionAt(l, view,
                  integerTuple(l, offsets, lengths.count, "offsets")->items,
                  lengths);
}

static const Value *describedRows(Lowering *l, const Value *descriptor,
                                  const Value *rows, const Value *column) {
  const Value *view = describedView(l, descriptor);
  Items lengths = descriptor->items.at[BlockLengths]->items;
  if (lengths.count != 2 ||
      axesOf(expectInteger(l, rows, "the rows")).rank != 1)
    fail(l,
         "gather and scatter need a descriptor of 2 axes and a vector of rows");
  const Value *region =
      regionAt(l, view,
               ITEMS(convert(l, rows, ElementI64),
                     expectIntegerScalar(l, column, "the column")),
               lengths);
  region->indices.at[0] = (Index){region->indices.at[0].start};
  return region;
}

// To the nearest, and a tie to the even one. NaN keeps its bits.
static const Value *roundToTf32(Lowering *l, const Value *tile) {
  enum { Dropped = 13 };
  const Value *bits = bitcast(l, tile, ElementI32);
  const Value *isOdd = binaryInt(
      l, OperatorBitAnd, binaryInt(l, OperatorShiftRight, bits, Dropped), 1);
  bits = binaryInt(l, OperatorAdd, binary(l, OperatorAdd, bits, isOdd),
                   (1 << (Dropped - 1)) - 1);
  bits = binaryInt(l, OperatorBitAnd, bits, -(1 << Dropped));
  return selectValue(l, binary(l, OperatorEqual, tile, tile),
                     bitcast(l, bits, ElementF32), tile);
}

static const Value *loadDescribed(Lowering *l, const Value *descriptor,
                                  const Value *region) {
  const Value *const *parts = descriptor->items.at;
  const Value *tile = loadFrom(l, region, &noneValue, parts[BlockPadding]);
  return parts[BlockRounds]->integer ? roundToTf32(l, tile) : tile;
}

static const Value *lowerLoad(Lowering *l, Arguments a) {
  return loadDescribed(l, a.at[0], describedRegion(l, a.at[0], a.at[1]));
}

static const Value *lowerStore(Lowering *l, Arguments a) {
  storeTo(l, describedRegion(l, a.at[0], a.at[1]), a.at[2], &noneValue);
  return &noneValue;
}

static const Value *lowerGather(Lowering *l, Arguments a) {
  return loadDescribed(l, a.at[0], describedRows(l, a.at[0], a.at[1], a.at[2]));
}

static const Value *lowerScatter(Lowering *l, Arguments a) {
  storeTo(l, describedRows(l, a.at[0], a.at[2], a.at[3]), a.at[1], &noneValue);
  return &noneValue;
}

// As TMA's reductions are, these are relaxed and give nothing.
static const Value *lowerAtomic(Lowering *l, Arguments a) {
  callBuiltin(l, a.builtin->name,
              ITEMS(describedRegion(l, a.at[0], a.at[1]), a.at[2], &noneValue,
                    textValue(l, "relaxed")));
  return &noneValue;
}

const Builtin blockBuiltins[] = {
    {"make_block_ptr", "base, shape, strides, offsets, block_shape, order",
     lowerMakeBlockPointer},
    {"advance", "base, offsets", lowerAdvance, IsMethod},
    {"make_tensor_descriptor",
     "base, shape, strides, block_shape, padding_option='zero'",
     lowerMakeDescriptor},
    {"load_tensor_descriptor", "desc, offsets", lowerLoad},
    {"store_tensor_descriptor", "desc, offsets, value", lowerStore},
    {NULL},
};

const Builtin descriptorMethods[] = {
    {"load", "self, offsets", lowerLoad},
    {"store", "self, offsets, value", lowerStore},
    {"atomic_add", "self, offsets, value", lowerAtomic},
    {"atomic_max", "self, offsets, value", lowerAtomic},
    {"atomic_min", "self, offsets, value", lowerAtomic},
    {"atomic_and", "self, offsets, value", lowerAtomic},
    {"atomic_or", "self, offsets, value", lowerAtomic},
    {"atomic_xor", "self, offsets, value", lowerAtomic},
    {"gather", "self, x_offsets, y_offset", lowerGather},
    {"scatter", "self, value, x_offsets, y_offset", lowerScatter},
    {NULL},
};
