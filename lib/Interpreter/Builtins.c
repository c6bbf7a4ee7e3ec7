// Builtins.c: scans and folds, sorts, histograms, libdevice, and debugging.
#include "Program.h"

#include <pthread.h>
#include <string.h>

// The region's first arguments hold what has been combined so far.
static bool combineLine(Machine *m, const Instruction *in, Lines lines,
                        int64_t line, bool isScan) {
  const Sequence *region = &in->regions[0];
  const SlotRef *totals = region->arguments.at;
  const SlotRef *combined =
      region->instructions.at[region->instructions.count - 1].results.at;
  intptr_t count = in->operands.count;
  for (int64_t step = 0; step < lines.length; step++) {
    int64_t element =
        elementOf(lines, line, in->isReversed ? lines.length - 1 - step : step);
    for (intptr_t i = 0; i < count; i++)
      m->slots[totals[step ? count + i : i].slot].cells[0] =
          operandSlot(m, in, i)->cells[element];
    if (step && !machineRun(m, region))
      return false;
    for (intptr_t i = 0; i < count; i++) {
      Cell *total = m->slots[totals[i].slot].cells;
      if (step)
        *total = m->slots[combined[i].slot].cells[0];
      resultSlot(m, in, i)->cells[isScan ? element : line] = *total;
    }
  }
  return true;
}

// As in a reduction, a sum or a product of floats is kept in double.
static void scanFloats(Machine *m, const Instruction *in, Lines lines,
                       int64_t line) {
  FloatFormat format = in->results.at[0].type.format;
  double total = 0;
  for (int64_t step = 0; step < lines.length; step++) {
    int64_t element =
        elementOf(lines, line, in->isReversed ? lines.length - 1 - step : step);
    double next = decodeFloat(format, operandSlot(m, in, 0)->cells[element]);
    total = step ? in->combiner->binary(total, next) : next;
    resultSlot(m, in, 0)->cells[element] = encodeFloat(format, total);
  }
}

static bool combineLines(Machine *m, const Instruction *in, bool isScan) {
  Shape source = operandSlot(m, in, 0)->shape;
  Shape shape = isScan ? source : dropAxis(source, in->number);
  for (intptr_t i = 0; i < in->operands.count; i++) {
    Slot *result = resultSlot(m, in, i);
    if (!machineSameShape(m, in, &operandSlot(m, in, i)->shape, &source) ||
        !machineResize(m, in, result, &shape))
      return false;
    memset(result->cells, 0, result->count * sizeof(Cell));
  }
  FOR_EACH (argument, in->regions[0].arguments)
    if (!machineResize(m, in, &m->slots[argument->slot], &(Shape){0}))
      return false;
  Lines lines = linesOf(in, &source);
  for (int64_t line = 0; line < lines.count; line++)
    if (isScan && in->combiner && in->combiner->binary)
      scanFloats(m, in, lines, line);
    else if (!combineLine(m, in, lines, line, isScan))
      return false;
  return true;
}

bool runFold(Machine *m, const Instruction *in) {
  return combineLines(m, in, false);
}

bool runScan(Machine *m, const Instruction *in) {
  return combineLines(m, in, true);
}

bool runSwap(Machine *m, const Instruction *in) {
  Slot *source = operandSlot(m, in, 0), *result = resultSlot(m, in, 0);
  if (!machineResize(m, in, result, &source->shape))
    return false;
  Lines lines = linesOf(in, &source->shape);
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t first = elementOf(lines, line, 0);
    for (int64_t place = 0; place < lines.length; place++) {
      int64_t partner = place ^ in->bits;
      result->cells[first + place * lines.stride] =
          source->cells[first + (partner < lines.length ? partner : place) *
                                    lines.stride];
    }
  }
  return true;
}

// Inserts each element among the best so far. With its sign bit flipped, a key
// compares as an unsigned number.
bool runTopK(Machine *m, const Instruction *in) {
  if (!machineShapeResult(m, in))
    return false;
  Slot *source = operandSlot(m, in, 0), *result = resultSlot(m, in, 0);
  Cell sign = (Cell)1 << (in->results.at[0].type.width - 1);
  Lines from = linesOf(in, &source->shape), to = linesOf(in, &result->shape);
  for (int64_t i = 0; i < result->count; i++)
    result->cells[i] = sign;
  for (int64_t line = 0; line < to.count; line++) {
    Cell *best = result->cells + elementOf(to, line, 0);
    for (int64_t i = 0; i < from.length; i++) {
      Cell key = source->cells[elementOf(from, line, i)];
      for (int64_t place = to.length - 1;
           place >= 0 && (key ^ sign) > (best[place * to.stride] ^ sign);
           place--) {
        if (place + 1 < to.length)
          best[(place + 1) * to.stride] = best[place * to.stride];
        best[place * to.stride] = key;
      }
    }
  }
  return true;
}

bool runHistogram(Machine *m, const Instruction *in) {
  if (!machineShapeResult(m, in))
    return false;
  Slot *source = operandSlot(m, in, 0), *bins = resultSlot(m, in, 0);
  memset(bins->cells, 0, bins->count * sizeof(Cell));
  for (int64_t i = 0; i < source->count; i++)
    if (source->cells[i] < (Cell)bins->count)
      bins->cells[source->cells[i]]++;
  return true;
}

bool runLibdevice(Machine *m, const Instruction *in) {
  Slot *result = resultSlot(m, in, 0);
  if (!machineResize(m, in, result, &operandSlot(m, in, 0)->shape))
    return false;
  for (intptr_t i = 1; i < in->operands.count; i++)
    if (!machineSameShape(m, in, &operandSlot(m, in, i)->shape, &result->shape))
      return false;
  for (int64_t element = 0; element < result->count; element++) {
    Cell arguments[MaxLibdeviceArguments] = {0};
    for (intptr_t i = 0; i < in->operands.count; i++)
      arguments[i] = operandSlot(m, in, i)->cells[element];
    result->cells[element] = callLibdeviceOnHost(in->function, arguments);
  }
  return true;
}

bool runPrint(Machine *m, const Instruction *in) {
  if (!m->printer.print)
    return true;
  Cell words[MaxPrinted] = {0};
  for (intptr_t i = 0; i < in->operands.count; i++)
    words[i] = operandSlot(m, in, i)->cells[0];
  Text text = {0};
  formatPrinted(&text, in->text, words);
  pthread_mutex_lock(m->printing);
  m->printer.print(m->printer.data, textString(&text));
  pthread_mutex_unlock(m->printing);
  textFree(&text);
  return true;
}

bool runAssert(Machine *m, const Instruction *in) {
  return integerOperand(m, in, 0) ||
         machineFault(m, in, "assertion failed: %s", in->text);
}

// One thread runs a program here, so its accesses are in order already.
bool runBarrier(Machine *m, const Instruction *in) {
  (void)m, (void)in;
  return true;
}
