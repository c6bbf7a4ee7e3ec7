// Tally.c: counts the work of the instructions that a machine has run.
#include "Program.h"

#include "tilec/Dialect/Access.h"

#include <math.h>
#include <string.h>

Counter *makeCounter(Arena *arena, const InterpreterArgument *arguments,
                     intptr_t count) {
  Counter *counter = ARENA_NEW(arena, Counter);
  for (const InterpreterArgument *a = arguments; a < arguments + count; a++) {
    int64_t span = 1, elements = 1;
    for (int axis = 0; axis < a->rank; axis++) {
      span += (a->sizes[axis] - 1) * a->strides[axis];
      elements *= a->strides[axis] ? a->sizes[axis] : a->sizes[axis] > 0;
    }
    if (a->rank && elements)
      VEC_PUSH(arena, counter->buffers,
               {(uintptr_t)a->data, span * a->elementBytes,
                elements * a->elementBytes});
  }
  return counter;
}

// The access has left the addresses that it touched in the machine's scratch.
static void countAccess(Machine *m, const Instruction *in) {
  bool reads = in->results.count, writes = opKind(in->op) != OpLoad;
  const SlotRef *tile =
      reads ? in->results.at : &in->operands.at[in->operands.count - 1];
  int64_t bytes = 0;
  Cell address = 0;
  for (int64_t i = 0; i < m->scratch.count; i++)
    if (m->scratch.cells[i]) {
      address = m->scratch.cells[i];
      bytes += cellBytes(tile->type);
    }
  FOR_EACH (buffer, m->counter->buffers)
    if (address - buffer->start < (uint64_t)buffer->span) {
      buffer->moved[0] += reads * bytes;
      buffer->moved[1] += writes * bytes;
      return;
    }
}

// Whether any of `count` elements, `stride` apart, is other than +0 and -0.
static bool hasValue(const Cell *cells, int64_t count, int64_t stride,
                     CellType type) {
  for (int64_t i = 0; i < count; i++)
    if (wrapCell(cells[i * stride], type.width - type.isFloat))
      return true;
  return false;
}

static WorkKind matmulKind(const Instruction *in) {
  CellType type = in->operands.at[0].type;
  if (type.width <= 8)
    return WorkMatmul8;
  if (!type.isFloat || (type.width == 32 && !hasAttr(in->op, "precision")))
    return WorkPlain;
  return type.width == 16   ? WorkMatmul16
         : type.width == 32 ? WorkMatmul32
                            : WorkMatmul64;
}

static void countMatmul(Machine *m, const Instruction *in) {
  const Slot *a = operandSlot(m, in, 0), *b = operandSlot(m, in, 1);
  CellType type = in->operands.at[0].type;
  int64_t height = a->shape.dim[0], depth = a->shape.dim[1];
  int64_t width = b->shape.dim[1], rows = 0, columns = 0, terms = 0;
  for (int64_t i = 0; i < height; i++)
    rows += hasValue(a->cells + i * depth, depth, 1, type);
  for (int64_t j = 0; j < width; j++)
    columns += hasValue(b->cells + j, depth, width, type);
  for (int64_t k = 0; k < depth; k++)
    terms += hasValue(a->cells + k, height, depth, type) &&
             hasValue(b->cells + k * width, width, 1, type);
  m->counter->operations[matmulKind(in)] += 2 * rows * columns * terms;
}

static bool isFloatArithmetic(const Instruction *in) {
  return in->results.count && in->operands.count &&
         in->results.at[0].type.isFloat &&
         (in->meaning->unary || in->meaning->binary || in->combiner ||
          !strncmp(opName(in->op), "math.", strlen("math.")));
}

void countInstruction(Machine *m, const Instruction *in) {
  OpKind kind = opKind(in->op);
  if (isAccess(kind))
    countAccess(m, in);
  else if (kind == OpDot)
    countMatmul(m, in);
  else if (isFloatArithmetic(in))
    m->counter->operations[in->results.at[0].type.width == 64 ? WorkPlain64
                                                              : WorkPlain] +=
        operandSlot(m, in, 0)->count;
}

void addCounter(Counter *total, const Counter *part) {
  for (int kind = 0; kind < WorkKindCount; kind++)
    total->operations[kind] += part->operations[kind];
  for (intptr_t i = 0; i < total->buffers.count; i++)
    for (int way = 0; way < 2; way++)
      total->buffers.at[i].moved[way] += part->buffers.at[i].moved[way];
}

void addToTally(Tally *tally, const Counter *counter, int64_t counted,
                int64_t programs) {
  double scale = counted ? (double)programs / (double)counted : 0;
  tally->countedPrograms += counted;
  tally->programs += programs;
  for (int kind = 0; kind < WorkKindCount; kind++)
    tally->operations[kind] += scale * (double)counter->operations[kind];
  FOR_EACH (buffer, counter->buffers)
    for (int way = 0; way < 2; way++) {
      double moved = scale * (double)buffer->moved[way];
      tally->requestedBytes += moved;
      tally->bytes += fmin(moved, (double)buffer->bytes);
    }
}
