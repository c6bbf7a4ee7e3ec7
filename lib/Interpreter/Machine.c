// Machine.c: slots, faults and control flow.
#include "Program.h"

#include <stdlib.h>
#include <string.h>

enum { MaxTileCells = 1 << 28 };

bool machineFault(Machine *m, const Instruction *in, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&m->fault, format, arguments);
  va_end(arguments);
  m->faultOp = in->op;
  return false;
}

bool machineResize(Machine *m, const Instruction *in, Slot *slot,
                   const Shape *shape) {
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++)
    if (__builtin_mul_overflow(count, shape->dim[i], &count) ||
        count > MaxTileCells)
      return machineFault(m, in, "this tile has more than %d elements",
                          MaxTileCells);
  if (count >= slot->capacity) {
    free(slot->cells);
    slot->cells = malloc((count + 1) * sizeof(Cell));
    slot->capacity = slot->cells ? count + 1 : 0;
    if (!slot->cells)
      return machineFault(m, in, "out of memory for a tile of %lld elements",
                          (long long)count);
  }
  slot->shape = *shape;
  slot->count = count;
  return true;
}

bool machineShapeResult(Machine *m, const Instruction *in) {
  Shape shape = in->shape;
  intptr_t operand = in->operands.count;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (shape.dim[axis] >= 0)
      continue;
    int64_t size = integerOperand(m, in, --operand);
    shape.dim[axis] = size > 0 ? size : 0;
  }
  return machineResize(m, in, resultSlot(m, in, 0), &shape);
}

bool machineSameShape(Machine *m, const Instruction *in, const Shape *a,
                      const Shape *b) {
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dim[axis] != b->dim[axis])
      return machineFault(
          m, in, "axis %d has length %lld in one tile and %lld in another",
          axis, (long long)a->dim[axis], (long long)b->dim[axis]);
  return true;
}

bool machineRun(Machine *m, const Sequence *sequence) {
  FOR_EACH (in, sequence->instructions) {
    if (mustStop(m->stop))
      return machineFault(m, in, "the run was stopped here");
    if (!in->meaning->execute(m, in))
      return false;
    if (m->counter)
      countInstruction(m, in);
  }
  return true;
}

bool machineCopy(Machine *m, const Instruction *in, const SlotRef *from,
                 const SlotRef *to) {
  const Slot *source = &m->slots[from->slot];
  Slot *copy = &m->slots[to->slot];
  if (!to->type.width) {
    copy->window = source->window;
    return true;
  }
  if (!machineResize(m, in, copy, &source->shape))
    return false;
  memcpy(copy->cells, source->cells, source->count * sizeof(Cell));
  return true;
}

// Copies the operands from `first` on.
static bool copyOperands(Machine *m, const Instruction *in, intptr_t first,
                         const SlotRef *to) {
  for (intptr_t i = first; i < in->operands.count; i++)
    if (!machineCopy(m, in, &in->operands.at[i], &to[i - first]))
      return false;
  return true;
}

static void moveSlots(Machine *m, const SlotRef *from, const SlotRef *to,
                      intptr_t count) {
  for (intptr_t i = 0; i < count; i++) {
    Slot spare = m->slots[to[i].slot];
    m->slots[to[i].slot] = m->slots[from[i].slot];
    m->slots[from[i].slot] = spare;
  }
}

static const SlotRef *yielded(const Sequence *sequence) {
  return sequence->instructions.at[sequence->instructions.count - 1].results.at;
}

bool runYield(Machine *m, const Instruction *in) {
  return copyOperands(m, in, 0, in->results.at);
}

bool runIf(Machine *m, const Instruction *in) {
  const Sequence *taken = &in->regions[integerOperand(m, in, 0) ? 0 : 1];
  if (!machineRun(m, taken))
    return false;
  if (in->results.count)
    moveSlots(m, yielded(taken), in->results.at, in->results.count);
  return true;
}

bool runFor(Machine *m, const Instruction *in) {
  const Sequence *body = &in->regions[0];
  const SlotRef *counter = body->arguments.at, *carried = counter + 1;
  __int128 bounds[3];
  for (int i = 0; i < 3; i++)
    bounds[i] = in->isUnsigned ? (__int128)operandSlot(m, in, i)->cells[0]
                               : integerOperand(m, in, i);
  if (bounds[2] <= 0 && bounds[0] < bounds[1])
    return machineFault(m, in, "the loop's step is %lld, so it would never end",
                        (long long)bounds[2]);
  Slot *index = &m->slots[counter->slot];
  if (!copyOperands(m, in, 3, carried) ||
      !machineResize(m, in, index, &(Shape){0}))
    return false;
  for (__int128 i = bounds[0]; i < bounds[1]; i += bounds[2]) {
    index->cells[0] = wrapCell((uint64_t)i, counter->type.width);
    if (!machineRun(m, body))
      return false;
    moveSlots(m, yielded(body), carried, in->results.count);
  }
  moveSlots(m, carried, in->results.at, in->results.count);
  return true;
}

bool runWhile(Machine *m, const Instruction *in) {
  const Sequence *before = &in->regions[0], *after = &in->regions[1];
  const SlotRef *condition = yielded(before), *passed = condition + 1;
  if (!copyOperands(m, in, 0, before->arguments.at))
    return false;
  while (machineRun(m, before)) {
    if (!m->slots[condition->slot].cells[0]) {
      moveSlots(m, passed, in->results.at, in->results.count);
      return true;
    }
    moveSlots(m, passed, after->arguments.at, after->arguments.count);
    if (!machineRun(m, after))
      return false;
    moveSlots(m, yielded(after), before->arguments.at, before->arguments.count);
  }
  return false;
}

bool runProgramId(Machine *m, const Instruction *in) {
  return setScalarResult(m, in, m->programId[in->number]);
}

bool runNumPrograms(Machine *m, const Instruction *in) {
  return setScalarResult(m, in, m->grid[in->number]);
}

bool runAssume(Machine *m, const Instruction *in) {
  return integerOperand(m, in, 0) ||
         machineFault(m, in, "this assumption does not hold");
}
