// Shapes.c: ops that make tiles or rearrange their elements.
#include "Program.h"

static bool fillResult(Machine *m, const Instruction *in, Cell first,
                       Cell step) {
  if (!machineShapeResult(m, in))
    return false;
  Slot *result = resultSlot(m, in, 0);
  int width = in->results.at[0].type.width;
  for (int64_t i = 0; i < result->count; i++)
    result->cells[i] = wrapCell(first + i * step, width);
  return true;
}

bool runConstant(Machine *m, const Instruction *in) {
  if (!fillResult(m, in, in->constant.count ? in->constant.at[0] : 0, 0))
    return false;
  for (intptr_t i = 1; i < in->constant.count; i++)
    resultSlot(m, in, 0)->cells[i] = in->constant.at[i];
  return true;
}

bool runArange(Machine *m, const Instruction *in) {
  return fillResult(m, in, 0, 1);
}

bool runSplat(Machine *m, const Instruction *in) {
  return fillResult(m, in, operandSlot(m, in, 0)->cells[0], 0);
}

bool runCopy(Machine *m, const Instruction *in) {
  return machineCopy(m, in, in->operands.at, in->results.at);
}

static int64_t strideOf(const Shape *shape, int64_t axis) {
  uint64_t stride = 1; // Wraps only for a tile with no elements.
  for (int64_t i = axis + 1; i < shape->rank; i++)
    stride *= shape->dim[i];
  return (int64_t)stride;
}

// A step along an axis of the result moves by that axis's stride in the source.
static void gather(const Slot *source, const int64_t *strides, Slot *result) {
  int64_t coordinates[MaxRank] = {0};
  for (int64_t i = 0; i < result->count; i++) {
    int64_t from = 0;
    for (int axis = 0; axis < result->shape.rank; axis++)
      from += coordinates[axis] * strides[axis];
    result->cells[i] = source->cells[from];
    nextCoordinates(coordinates, &result->shape);
  }
}

bool runBroadcast(Machine *m, const Instruction *in) {
  if (!machineShapeResult(m, in))
    return false;
  Slot *source = operandSlot(m, in, 0), *result = resultSlot(m, in, 0);
  Shape spread = source->shape;
  int64_t strides[MaxRank] = {0};
  for (int axis = 0; axis < spread.rank; axis++) {
    if (spread.dim[axis] == 1)
      spread.dim[axis] = result->shape.dim[axis];
    else
      strides[axis] = strideOf(&source->shape, axis);
  }
  if (!machineSameShape(m, in, &spread, &result->shape))
    return false;
  gather(source, strides, result);
  return true;
}

bool runTranspose(Machine *m, const Instruction *in) {
  Slot *source = operandSlot(m, in, 0), *result = resultSlot(m, in, 0);
  Shape shape = source->shape;
  int64_t strides[MaxRank] = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.dim[axis] = source->shape.dim[in->list.dim[axis]];
    strides[axis] = strideOf(&source->shape, in->list.dim[axis]);
  }
  if (!machineResize(m, in, result, &shape))
    return false;
  gather(source, strides, result);
  return true;
}

bool runGather(Machine *m, const Instruction *in) {
  Slot *source = operandSlot(m, in, 0), *indices = operandSlot(m, in, 1);
  Slot *result = resultSlot(m, in, 0);
  Shape shape = source->shape;
  shape.dim[in->number] = indices->shape.dim[in->number];
  if (!machineSameShape(m, in, &shape, &indices->shape) ||
      !machineResize(m, in, result, &shape))
    return false;
  int64_t length = source->shape.dim[in->number],
          stride = strideOf(&shape, in->number);
  for (int64_t i = 0; i < result->count; i++) {
    int64_t place =
        extendSign(indices->cells[i], in->operands.at[1].type.width);
    int64_t outer = i / stride / shape.dim[in->number];
    result->cells[i] =
        place >= 0 && place < length
            ? source->cells[(outer * length + place) * stride + i % stride]
            : 0;
  }
  return true;
}

// The result's `?` axes are the source's, in order. `list` has their places.
bool runReshape(Machine *m, const Instruction *in) {
  if (!runCopy(m, in))
    return false;
  Slot *result = resultSlot(m, in, 0);
  Shape shape = in->shape;
  for (int axis = 0, next = 0; axis < shape.rank; axis++)
    if (shape.dim[axis] < 0)
      shape.dim[axis] = result->shape.dim[in->list.dim[next++]];
  result->shape = shape;
  return true;
}
