#include "tilec/Dialect/Layout.h"

#include "tilec/IR/Attributes.h"
#include "tilec/IR/Ops.h"
#include "tilec/Support/Bits.h"

#include <assert.h>

int axisShift(Shape shape, int axis) {
  int shift = 0;
  for (int i = axis + 1; i < shape.rank; i++)
    shift += floorLog2(shape.dim[i]);
  return shift;
}

int indexBits(Shape shape) { return axisShift(shape, -1); }

uint32_t axisMask(Shape shape, int axis) {
  return runMask(shape, axis, shape.dim[axis]);
}

uint32_t registerMask(const Layout *layout) {
  uint32_t mask = (1u << indexBits(layout->shape)) - 1;
  for (int i = 0; i < layout->threadBits; i++)
    mask &= ~layout->thread[i];
  return mask;
}

int registerCount(const Layout *layout) {
  return 1 << countBits(registerMask(layout));
}

uint32_t registerElement(const Layout *layout, int reg) {
  return spreadBits(reg, registerMask(layout));
}

int registerOf(const Layout *layout, uint32_t index) {
  return gatherBits(index, registerMask(layout));
}

uint32_t replicaMask(const Layout *layout) {
  uint32_t mask = 0;
  for (int i = 0; i < layout->threadBits; i++)
    mask |= (uint32_t)!layout->thread[i] << i;
  return mask;
}

int runLength(const Layout *layout, int axis) {
  uint32_t held = coordinate(layout->shape, registerMask(layout), axis);
  return lowestBit(~held);
}

bool sameLayout(const Layout *a, const Layout *b) {
  if (!sameShape(a->shape, b->shape) || a->threadBits != b->threadBits)
    return false;
  for (int i = 0; i < a->threadBits; i++)
    if (a->thread[i] != b->thread[i])
      return false;
  return true;
}

Layout coalescedLayout(Shape shape, int axis, int run, int warps) {
  Layout layout = {shape, LaneBits + floorLog2(warps)};
  uint32_t along = axisMask(shape, axis) & ~runMask(shape, axis, run);
  uint32_t across = ((1u << indexBits(shape)) - 1) & ~axisMask(shape, axis);
  for (int i = 0; i < layout.threadBits; i++) {
    // Warps take different rows where they can, which spares reductions along
    // a row their trip through shared memory.
    uint32_t *from = (i < LaneBits ? along : !across) ? &along : &across;
    layout.thread[i] = lowestBit(*from);
    *from &= ~layout.thread[i];
  }
  return layout;
}

void inverseOrder(MlirOperation transpose, int64_t inverse[MaxRank]) {
  int64_t order[MaxRank];
  for (intptr_t i = getIntsAttr(transpose, "order", order, MaxRank); i--;)
    inverse[order[i]] = i;
}

uint32_t transposeIndex(Shape shape, const int64_t *order, uint32_t index) {
  uint32_t moved = 0;
  for (int i = 0; i < shape.rank; i++)
    moved = moved * shape.dim[order[i]] + coordinate(shape, index, order[i]);
  return moved;
}

uint32_t collapseIndex(Shape shape, Shape smaller, uint32_t index) {
  uint32_t kept = 0;
  for (int i = 0; i < shape.rank; i++)
    if (smaller.dim[i] != 1)
      kept |= axisMask(shape, i);
  return gatherBits(index, kept);
}

Layout transposeLayout(const Layout *layout, const int64_t *order) {
  Layout moved = *layout;
  for (int i = 0; i < layout->shape.rank; i++)
    moved.shape.dim[i] = layout->shape.dim[order[i]];
  for (int i = 0; i < layout->threadBits; i++)
    moved.thread[i] = transposeIndex(layout->shape, order, layout->thread[i]);
  return moved;
}

Layout collapseLayout(const Layout *layout, Shape smaller) {
  Layout collapsed = reshapeLayout(layout, smaller);
  for (int i = 0; i < layout->threadBits; i++)
    collapsed.thread[i] =
        collapseIndex(layout->shape, smaller, layout->thread[i]);
  return collapsed;
}

Layout reshapeLayout(const Layout *layout, Shape shape) {
  Layout reshaped = *layout;
  reshaped.shape = shape;
  return reshaped;
}

Layout withoutIndexBits(const Layout *layout, uint32_t bits) {
  Layout rest = {{1, {elementCount(layout->shape) >> countBits(bits)}},
                 layout->threadBits};
  for (int i = 0; i < layout->threadBits; i++)
    rest.thread[i] = gatherBits(layout->thread[i], ~bits);
  return rest;
}

Layout followLayout(MlirOperation op, const Layout *layout, Shape shape) {
  int64_t order[MaxRank];
  OpKind kind = opKind(op);
  if (kind == OpTranspose) {
    getIntsAttr(op, "order", order, MaxRank);
    return transposeLayout(layout, order);
  }
  if (kind == OpBroadcast)
    return collapseLayout(layout, shape);
  if (!hasTrait(kind, TraitReduces))
    return reshapeLayout(layout, shape);
  Shape kept = layout->shape;
  kept.dim[getIntAttr(op, "axis", 0)] = 1;
  Layout collapsed = collapseLayout(layout, kept);
  return reshapeLayout(&collapsed, shape);
}

Layout sourceLayout(MlirOperation op, const Layout *layout) {
  if (opKind(op) != OpTranspose)
    return followLayout(op, layout, valueShape(operandOf(op, 0)));
  int64_t inverse[MaxRank] = {0};
  inverseOrder(op, inverse);
  return transposeLayout(layout, inverse);
}

bool canHaveLayout(Shape shape) {
  return !dynamicAxisCount(shape) && isPowerOfTwo(elementCount(shape)) &&
         indexBits(shape) <= MaxIndexBits;
}

static MlirAttribute coordinatesAttr(MlirContext context, Shape shape,
                                     const uint32_t *indices, int count) {
  MlirAttribute entries[MaxIndexBits];
  for (int i = 0; i < count; i++) {
    MlirAttribute axes[MaxRank];
    for (int axis = 0; axis < shape.rank; axis++)
      axes[axis] = intAttr(context, coordinate(shape, indices[i], axis));
    entries[i] = mlirArrayAttrGet(context, shape.rank, axes);
  }
  return mlirArrayAttrGet(context, count, entries);
}

MlirAttribute layoutAttr(MlirContext context, const Layout *layout) {
  uint32_t registers[MaxIndexBits];
  int count = 0;
  for (uint32_t rest = registerMask(layout); rest; rest &= rest - 1)
    registers[count++] = lowestBit(rest);
  return layoutAttrGet((MlirAttribute[]){
      coordinatesAttr(context, layout->shape, registers, count),
      coordinatesAttr(context, layout->shape, layout->thread, LaneBits),
      coordinatesAttr(context, layout->shape, layout->thread + LaneBits,
                      layout->threadBits - LaneBits)});
}

MlirType withLayout(MlirType type, const Layout *layout) {
  return mlirRankedTensorTypeGet(layout->shape.rank, layout->shape.dim,
                                 elementType(type),
                                 layoutAttr(mlirTypeGetContext(type), layout));
}

static bool readIndex(MlirAttribute entry, Shape shape, uint32_t *index) {
  if (!mlirAttributeIsAArray(entry) ||
      mlirArrayAttrGetNumElements(entry) != shape.rank)
    return false;
  *index = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t place = attrInt(mlirArrayAttrGetElement(entry, axis), -1);
    if (place < 0 || place >= shape.dim[axis])
      return false;
    *index = *index * shape.dim[axis] + place;
  }
  return true;
}

const char *readLayout(MlirAttribute attribute, Shape shape, Layout *layout) {
  MlirAttribute parts[3];
  if (!layoutAttrParts(attribute, parts))
    return "a tile's encoding must be a #tile.layout";
  if (!canHaveLayout(shape))
    return "a tile with a layout needs sizes that are powers of two";
  if (mlirArrayAttrGetNumElements(parts[1]) != LaneBits ||
      mlirArrayAttrGetNumElements(parts[2]) > 9)
    return "a layout needs 5 entries for lanes and at most 9 for warps";

  *layout = (Layout){shape};
  uint32_t covered = 0;
  for (int part = 0; part < 3; part++)
    for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(parts[part]); i++) {
      uint32_t index;
      if (!readIndex(mlirArrayAttrGetElement(parts[part], i), shape, &index))
        return "each entry of a layout must be a coordinate in the tile";
      if (countBits(index) > 1 || index & covered)
        return "each entry of a layout must be zero or a bit of its own";
      covered |= index;
      if (part > 0)
        layout->thread[layout->threadBits++] = index;
    }
  return covered + 1 == elementCount(shape)
             ? NULL
             : "a layout must reach every element";
}

bool hasLayout(MlirType type) {
  return isTile(type) && mlirRankedTensorTypeGetEncoding(type).ptr;
}

Layout layoutOf(MlirType type) {
  Layout layout = {0};
  const char *fault =
      readLayout(mlirRankedTensorTypeGetEncoding(type), shapeOf(type), &layout);
  assert(!fault && "layouts are verified");
  return layout;
}

int64_t wordsHeld(MlirType tile) {
  Layout layout = layoutOf(tile);
  return ceilDiv((int64_t)registerCount(&layout) * elementBytes(tile), 4);
}

uint32_t sharedOffset(const SharedLayout *layout, uint32_t index) {
  uint32_t offset = 0;
  for (int i = 0; i < layout->bits; i++)
    if (index >> i & 1)
      offset ^= layout->offset[i];
  return offset;
}

uint32_t compactOffset(const SharedLayout *layout, uint32_t offset) {
  return layout->droppedBytes
             ? offset - offset / layout->panelBytes * layout->droppedBytes
             : offset;
}

int64_t panelRows(MlirType type) {
  return keptRows(type) ? keptRows(type)
                        : shapeOf(type).dim[1 - sharedAlong(type)];
}

int64_t panelCount(MlirType type) {
  return keptPanels(type) ? keptPanels(type)
                          : ceilDiv(shapeOf(type).dim[sharedAlong(type)] *
                                        elementBytes(type),
                                    sharedSwizzle(type));
}

// TMA fills a panel in equal boxes of a multiple of 8 rows: two for a
// multicast, and one for every 256 rows.
int64_t keptRowsUnit(MlirType type) {
  return 8 * maxInt(2, shapeOf(type).dim[1 - sharedAlong(type)] / 256);
}

SharedLayout panelLayout(MlirType type) {
  Shape shape = shapeOf(type);
  int along = sharedAlong(type);
  uint32_t width = sharedSwizzle(type), rows = shape.dim[1 - along];
  SharedLayout layout = {indexBits(shape), .panelBytes = rows * width,
                         .droppedBytes = (rows - panelRows(type)) * width};
  for (int i = 0; i < layout.bits; i++) {
    uint32_t byte = coordinate(shape, 1u << i, along) * elementBytes(type);
    uint32_t row = coordinate(shape, 1u << i, 1 - along);
    uint32_t plain = byte / width * rows * width + row * width + byte % width;
    layout.offset[i] = plain ^ ((plain >> 7 & (width / 16 - 1)) << 4);
  }
  return layout;
}

int64_t sharedBytes(MlirType type) {
  return panelCount(type) * panelRows(type) * sharedSwizzle(type);
}

int64_t sharedAlignment(MlirType type) { return 8 * sharedSwizzle(type); }

int64_t slotBytes(MlirType type) {
  return roundUp(sharedBytes(type), sharedAlignment(type));
}
