// Memory.c: views, pointers, loads and stores.
#include "Program.h"

#include "tilec/IR/Ops.h"

#include <string.h>

bool runDim(Machine *m, const Instruction *in) {
  return setScalarResult(m, in,
                         operandSlot(m, in, 0)->window.sizes.dim[in->number]);
}

// Where `edge` lies in a window of `size` elements that starts at `offset`.
static int64_t shiftedEdge(int64_t edge, int64_t offset, int64_t size) {
  __int128 shifted = (__int128)edge - offset;
  return shifted < 0 ? 0 : shifted > size ? size : (int64_t)shifted;
}

bool runSubview(Machine *m, const Instruction *in) {
  const Window *whole = &operandSlot(m, in, 0)->window;
  Window part = *whole;
  part.sizes.rank = 0;
  for (int axis = 0; axis < whole->sizes.rank; axis++) {
    int64_t offset = integerOperand(m, in, 1 + axis);
    part.origin += (uintptr_t)offset * whole->byteStrides[axis];
    int kept = part.sizes.rank;
    if (kept == in->list.rank || in->list.dim[kept] != axis) {
      part.isEmpty |= offset < whole->low[axis] || offset >= whole->high[axis];
      continue;
    }
    int64_t size = integerOperand(m, in, 1 + whole->sizes.rank + kept);
    size = size > 0 ? size : 0;
    part.sizes.dim[part.sizes.rank++] = size;
    part.byteStrides[kept] = whole->byteStrides[axis];
    part.low[kept] = shiftedEdge(whole->low[axis], offset, size);
    part.high[kept] = shiftedEdge(whole->high[axis], offset, size);
  }
  resultSlot(m, in, 0)->window = part;
  return true;
}

bool runAddress(Machine *m, const Instruction *in) {
  return setScalarResult(m, in, operandSlot(m, in, 0)->window.origin);
}

bool runPointer(Machine *m, const Instruction *in) {
  int64_t bytes = elementBytes(typeOf(resultOf(in->op)));
  resultSlot(m, in, 0)->window = (Window){(uintptr_t)integerOperand(m, in, 0),
                                          {1},
                                          {bytes},
                                          {INT64_MIN},
                                          {INT64_MAX},
                                          .isLoose = true,
                                          .elementBytes = bytes};
  return true;
}

bool runMakeView(Machine *m, const Instruction *in) {
  const Window *pointer = &operandSlot(m, in, 0)->window;
  int rank = (int)(in->operands.count - 2) / 2;
  uint64_t bytes = pointer->byteStrides[0];
  Window view = {pointer->origin + integerOperand(m, in, 1) * bytes,
                 {rank},
                 .isLoose = pointer->isLoose,
                 .isMade = !pointer->isLoose,
                 .buffer = pointer->origin,
                 .bufferLength = pointer->high[0],
                 .elementBytes = (int64_t)bytes};
  for (int axis = 0; axis < rank; axis++) {
    int64_t size = integerOperand(m, in, 2 + axis);
    view.sizes.dim[axis] = view.high[axis] = size > 0 ? size : 0;
    view.byteStrides[axis] =
        (int64_t)(integerOperand(m, in, 2 + rank + axis) * bytes);
  }
  resultSlot(m, in, 0)->window = view;
  return true;
}

static bool faultOutside(Machine *m, const Instruction *in, int64_t index,
                         int64_t length) {
  return machineFault(m, in,
                      "this %s element %lld of a buffer of %lld elements",
                      in->results.count ? "reads" : "writes", (long long)index,
                      (long long)length);
}

static bool checkMadeAddress(Machine *m, const Instruction *in,
                             const Window *view, uintptr_t address) {
  int64_t index = (int64_t)(address - view->buffer) / view->elementBytes;
  return (index >= 0 && index < view->bufferLength) ||
         faultOutside(m, in, index, view->bufferLength);
}

static bool checkLooseAddress(Machine *m, const Instruction *in,
                              uintptr_t address, uintptr_t bytes) {
  const char *verb = in->results.count ? "reads" : "writes";
  if (address % bytes)
    return machineFault(m, in, "this %s an address that is no multiple of %d",
                        verb, (int)bytes);
  FOR_EACH (parameter, m->parameters) {
    const Window *buffer = &m->slots[parameter->slot].window;
    uintptr_t size = (uintptr_t)buffer->high[0] * buffer->byteStrides[0];
    if (buffer->isPointer && size >= bytes &&
        address - buffer->origin <= size - bytes)
      return true;
  }
  return machineFault(
      m, in, "this %s an address outside every argument's buffer", verb);
}

// The index along a memory axis for element `i` of the tile.
static int64_t indexAlong(Machine *m, const Instruction *in, int axis,
                          int64_t i, const int64_t *coordinates) {
  const Slot *index = operandSlot(m, in, 1 + axis);
  uint64_t start = extendSign(index->cells[index->shape.rank ? i : 0],
                              in->operands.at[1 + axis].type.width);
  int64_t step = in->list.dim[axis];
  return (int64_t)(start + (step < 0 ? 0 : coordinates[step]));
}

static bool locate(Machine *m, const Instruction *in, const Shape *shape) {
  for (intptr_t i = 1; i < in->operands.count; i++)
    if (!machineSameShape(m, in, &operandSlot(m, in, i)->shape, shape))
      return false;
  if (!machineResize(m, in, &m->scratch, shape))
    return false;
  const Window *window = &operandSlot(m, in, 0)->window;
  const Cell *mask = in->mask ? operandSlot(m, in, in->mask)->cells : NULL;
  int64_t coordinates[MaxRank] = {0};
  for (int64_t i = 0; i < m->scratch.count; i++) {
    uintptr_t address = window->origin;
    bool inside = !window->isEmpty && (!mask || mask[i]);
    for (int axis = 0; inside && axis < window->sizes.rank; axis++) {
      int64_t index = indexAlong(m, in, axis, i, coordinates);
      inside = index >= window->low[axis] && index < window->high[axis];
      if (!inside && window->isPointer)
        return faultOutside(m, in, index, window->high[0]);
      address += (uintptr_t)index * window->byteStrides[axis];
    }
    if (inside && window->isMade && !checkMadeAddress(m, in, window, address))
      return false;
    if (inside && window->isLoose &&
        !checkLooseAddress(m, in, address, window->elementBytes))
      return false;
    m->scratch.cells[i] = inside ? address : 0;
    nextCoordinates(coordinates, shape);
  }
  return true;
}

bool machineAccess(Machine *m, const Instruction *in, const Shape *shape,
                   MoveData *move) {
  if (!locate(m, in, shape))
    return false;
  if (m->watch)
    return watchAccess(m, in, move);
  move(m, in);
  return true;
}

static void loadElements(Machine *m, const Instruction *in) {
  Slot *result = resultSlot(m, in, 0);
  CellType type = in->results.at[0].type;
  const Cell *other = in->other ? operandSlot(m, in, in->other)->cells : NULL;
  for (int64_t i = 0; i < result->count; i++) {
    Cell cell = 0;
    if (m->scratch.cells[i])
      memcpy(&cell, (const void *)m->scratch.cells[i], cellBytes(type));
    else if (other)
      cell = other[i];
    result->cells[i] = type.width == 1 ? cell != 0 : cell;
  }
}

bool runLoad(Machine *m, const Instruction *in) {
  return machineShapeResult(m, in) &&
         machineAccess(m, in, &resultSlot(m, in, 0)->shape, loadElements);
}

static void storeElements(Machine *m, const Instruction *in) {
  const SlotRef *last = &in->operands.at[in->operands.count - 1];
  const Slot *value = &m->slots[last->slot];
  for (int64_t i = 0; i < value->count; i++)
    if (m->scratch.cells[i])
      memcpy((void *)m->scratch.cells[i], &value->cells[i],
             cellBytes(last->type));
}

bool runStore(Machine *m, const Instruction *in) {
  const Slot *value = operandSlot(m, in, in->operands.count - 1);
  return machineAccess(m, in, &value->shape, storeElements);
}
