// Reductions.c: tile.reduce and tile.dot. Floats accumulate in double.
#include "Program.h"

// The elements along one axis of a tile.
typedef struct {
  const Cell *first;
  int64_t count, stride;
  CellType type;
} Line;

static Cell reduceFloats(const Meaning *combiner, Line line) {
  FloatFormat format = line.type.format;
  // Starting from the first element lets a line of NaNs give NaN.
  double total =
      line.count ? decodeFloat(format, line.first[0]) : combiner->identity;
  for (int64_t i = 1; i < line.count; i++)
    total = combiner->binary(total,
                             decodeFloat(format, line.first[i * line.stride]));
  return encodeFloat(format, total);
}

static Cell reduceIntegers(const Meaning *combiner, Line line) {
  int width = line.type.width;
  Cell total = combiner->isUnsigned
                   ? truncateToUnsigned(combiner->identity, width)
                   : (Cell)truncateToSigned(combiner->identity, width);
  for (int64_t i = 0; i < line.count; i++)
    total = combiner->integer(wrapCell(total, width),
                              line.first[i * line.stride], width);
  return wrapCell(total, width);
}

bool runReduce(Machine *m, const Instruction *in) {
  Slot *source = operandSlot(m, in, 0), *result = resultSlot(m, in, 0);
  Shape shape = dropAxis(source->shape, in->number);
  if (!machineResize(m, in, result, &shape))
    return false;
  Lines lines = linesOf(in, &source->shape);
  Line line = {NULL, lines.length, lines.stride, in->results.at[0].type};
  for (int64_t i = 0; i < lines.count; i++) {
    if (lines.length)
      line.first = source->cells + elementOf(lines, i, 0);
    result->cells[i] = line.type.isFloat ? reduceFloats(in->combiner, line)
                                         : reduceIntegers(in->combiner, line);
  }
  return true;
}

typedef struct {
  const Cell *a, *b, *sum;
  Cell *out;
  int64_t rows, depth, columns;
  CellType operand, result;
} Matmul;

static void addScaledRow(double *restrict row, double scale,
                         const double *restrict other, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    row[i] += scale * other[i];
}

// `scratch` holds all of b and one row of the result.
static void multiplyFloats(const Matmul *p, double *scratch) {
  double *row = scratch, *b = scratch + p->columns;
  for (int64_t i = 0; i < p->depth * p->columns; i++)
    b[i] = decodeFloat(p->operand.format, p->b[i]);
  for (int64_t i = 0; i < p->rows; i++) {
    for (int64_t j = 0; j < p->columns; j++)
      row[j] = decodeFloat(p->result.format, p->sum[i * p->columns + j]);
    for (int64_t k = 0; k < p->depth; k++)
      addScaledRow(row, decodeFloat(p->operand.format, p->a[i * p->depth + k]),
                   b + k * p->columns, p->columns);
    for (int64_t j = 0; j < p->columns; j++)
      p->out[i * p->columns + j] = encodeFloat(p->result.format, row[j]);
  }
}

static void multiplyIntegers(const Matmul *p, bool isUnsigned) {
  int width = isUnsigned ? 64 : p->operand.width;
  for (int64_t i = 0; i < p->rows; i++) {
    for (int64_t j = 0; j < p->columns; j++) {
      Cell total = p->sum[i * p->columns + j];
      for (int64_t k = 0; k < p->depth; k++)
        total += (Cell)extendSign(p->a[i * p->depth + k], width) *
                 (Cell)extendSign(p->b[k * p->columns + j], width);
      p->out[i * p->columns + j] = wrapCell(total, p->result.width);
    }
  }
}

bool runDot(Machine *m, const Instruction *in) {
  Slot *a = operandSlot(m, in, 0), *b = operandSlot(m, in, 1);
  Slot *sum = operandSlot(m, in, 2), *result = resultSlot(m, in, 0);
  int64_t rows = a->shape.dim[0], depth = a->shape.dim[1];
  int64_t columns = b->shape.dim[1];
  if (!machineResize(m, in, result, &sum->shape) ||
      !machineResize(m, in, &m->scratch, &(Shape){2, {depth + 1, columns}}))
    return false;
  Matmul matmul = {a->cells,
                   b->cells,
                   sum->cells,
                   result->cells,
                   rows,
                   depth,
                   columns,
                   in->operands.at[0].type,
                   in->results.at[0].type};
  if (matmul.result.isFloat)
    multiplyFloats(&matmul, (double *)m->scratch.cells);
  else
    multiplyIntegers(&matmul, in->isUnsigned || matmul.operand.width == 1);
  return true;
}
