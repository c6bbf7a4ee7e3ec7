// Atomics.c: tile.atomic. Programs run on several threads, so it is atomic
// here too, and always in the strongest order.
#include "Program.h"

#include <sched.h>
#include <string.h>

static Cell loadCell(const void *address, int bytes) {
  switch (bytes) {
  case 1:
    return __atomic_load_n((const uint8_t *)address, __ATOMIC_SEQ_CST);
  case 2:
    return __atomic_load_n((const uint16_t *)address, __ATOMIC_SEQ_CST);
  case 4:
    return __atomic_load_n((const uint32_t *)address, __ATOMIC_SEQ_CST);
  default:
    return __atomic_load_n((const uint64_t *)address, __ATOMIC_SEQ_CST);
  }
}

static bool replaceCell(void *address, int bytes, Cell old, Cell new) {
  switch (bytes) {
  case 1:
    return __sync_bool_compare_and_swap((uint8_t *)address, old, new);
  case 2:
    return __sync_bool_compare_and_swap((uint16_t *)address, old, new);
  case 4:
    return __sync_bool_compare_and_swap((uint32_t *)address, old, new);
  default:
    return __sync_bool_compare_and_swap((uint64_t *)address, old, new);
  }
}

// Its place in IEEE 754's total order.
static int64_t rankOf(Cell bits, int width) {
  int64_t number = extendSign(bits, width);
  return number < 0 ? number ^ INT64_MAX : number;
}

static Cell updated(const Instruction *in, CellType type, Cell old, Cell value,
                    Cell expected) {
  if (in->combiner)
    return type.isFloat
               ? encodeFloat(type.format, decodeFloat(type.format, old) +
                                              decodeFloat(type.format, value))
               : wrapCell(in->combiner->integer(old, value, type.width),
                          type.width);
  if (!strcmp(in->text, "cas"))
    return old == expected ? value : old;
  if (!strcmp(in->text, "exchange"))
    return value;
  bool isGreater = rankOf(value, type.width) > rankOf(old, type.width);
  return isGreater == !strcmp(in->text, "maxf") ? value : old;
}

static void updateElements(Machine *m, const Instruction *in) {
  const Slot *value = operandSlot(m, in, in->operands.count - 1);
  Slot *result = resultSlot(m, in, 0);
  const Cell *expected =
      in->other ? operandSlot(m, in, in->other)->cells : NULL;
  CellType type = in->results.at[0].type;
  bool onlyReads = !strcmp(in->text, "load");
  for (int64_t i = 0; i < value->count; i++) {
    void *address = (void *)m->scratch.cells[i];
    Cell old = onlyReads ? value->cells[i] : 0;
    while (address) {
      old = loadCell(address, cellBytes(type));
      if (onlyReads || replaceCell(address, cellBytes(type), old,
                                   updated(in, type, old, value->cells[i],
                                           expected ? expected[i] : 0)))
        break;
    }
    result->cells[i] = type.width == 1 ? old != 0 : old;
  }
}

bool runAtomic(Machine *m, const Instruction *in) {
  const Shape *shape = &operandSlot(m, in, in->operands.count - 1)->shape;
  if (!machineResize(m, in, resultSlot(m, in, 0), shape) ||
      !machineAccess(m, in, shape, updateElements))
    return false;
  if (!in->maySpin)
    return true;
  // The program that this one waits for may need the core, or may have failed.
  sched_yield();
  return !*m->hasFailed;
}
