#include "Results.h"

#include "Files.h"
#include "Parallel.h"
#include "Report.h"
#include "tilec/Npy/Npy.h"
#include "tilec/Support/Bits.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Narrow types allow for a rounding or two that falls the other way. Wide ones
// allow for sums in another order.
static const struct {
  double tolerance, smallestNormal;
} formats[] = {
    [FormatF64] = {1e-12, DBL_MIN},  [FormatF32] = {1e-4, FLT_MIN},
    [FormatF16] = {0x1p-9, 0x1p-14}, [FormatBf16] = {0x1p-6, FLT_MIN},
    [FormatE4m3] = {0x1p-3, 0x1p-6}, [FormatE5m2] = {0x1p-2, 0x1p-14},
};

static const char *valueText(Arena *arena, HostValue value, int digits) {
  if (value.kind == HostFloat)
    return arenaFormat(arena, "%.*g", digits, value.real);
  if (value.kind == HostSigned)
    return arenaFormat(arena, "%lld", (long long)value.integer);
  return arenaFormat(arena, "%llu", (unsigned long long)value.integer);
}

void printResult(Arena *arena, const Buffer *buffer) {
  enum { Shown = 6 };
  const TilecView *view = &buffer->view;
  printf("%s: %s%s", buffer->name, tilecTypeName(view->type),
         sizesText(arena, view->rank, view->sizes));
  for (int64_t i = 0; i < buffer->count && i < Shown; i++)
    printf("%s%s", i ? ", " : " = ",
           valueText(arena, bufferElement(buffer, Result, i), 5));
  puts(buffer->count > Shown ? ", ..." : "");
}

// The power of two above the median magnitude, leaving out zeros, subnormals
// and what is not finite. A sum that cancels has an error on this scale, not
// on its own; unlike a mean, a few huge values do not move it.
static double typicalMagnitude(const Buffer *buffer, Snapshot snapshot,
                               int64_t step) {
  int64_t histogram[DBL_MAX_EXP - DBL_MIN_EXP + 1] = {0}, total = 0;
  for (int64_t i = 0; i < buffer->count; i += step) {
    double value = bufferElement(buffer, snapshot, i).real;
    if (isnormal(value)) {
      histogram[ilogb(value) + 1 - DBL_MIN_EXP]++;
      total++;
    }
  }
  int bin = 0;
  for (int64_t below = histogram[0]; 2 * below < total;)
    below += histogram[++bin];
  return fmin(ldexp(1, bin + DBL_MIN_EXP), DBL_MAX);
}

static double errorOf(HostValue got, HostValue expected, double floor) {
  if (got.kind != HostFloat)
    return got.integer == expected.integer ? 0 : INFINITY;
  if (got.real == expected.real || (isnan(got.real) && isnan(expected.real)))
    return 0;
  if (!isfinite(got.real) || !isfinite(expected.real))
    return INFINITY;
  return fabs(got.real - expected.real) / fmax(fabs(expected.real), floor);
}

// "c[1, 2] is 3, but `judge` gives 4"
static const char *describeElement(Arena *arena, const Buffer *buffer,
                                   int64_t index, const char *judge) {
  int digits = buffer->type.bytes == 8 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
  return arenaFormat(
      arena, "%s is %s, but %s gives %s", elementText(arena, buffer, index),
      valueText(arena, bufferElement(buffer, Result, index), digits), judge,
      valueText(arena, bufferElement(buffer, Expected, index), digits));
}

static Allowance allowanceOf(const Buffer *buffer, Snapshot snapshot,
                             int64_t step, double tolerance) {
  if (buffer->type.kind != HostFloat)
    return (Allowance){0};
  FloatFormat format = buffer->type.format;
  return (Allowance){tolerance < 0 ? formats[format].tolerance : tolerance,
                     fmax(typicalMagnitude(buffer, snapshot, step),
                          formats[format].smallestNormal)};
}

Allowance estimateAllowance(const Buffer *buffer, Snapshot snapshot,
                            double tolerance) {
  return allowanceOf(buffer, snapshot, buffer->count >> 16 | 1, tolerance);
}

typedef struct {
  const Buffer *buffer;
  Allowance allowance;
  bool isSample;
  _Atomic int64_t firstWrong;
} Comparison;

static bool differ(const Comparison *c, Snapshot snapshot, int64_t index,
                   int64_t count) {
  const Buffer *b = c->buffer;
  size_t at = b->start + index * b->type.bytes;
  return memcmp(b->memory[snapshot] + at, b->memory[Expected] + at,
                count * b->type.bytes) != 0;
}

static bool mayBeWrong(const Comparison *c, int64_t index, int64_t count) {
  return differ(c, Result, index, count) &&
         (!c->isSample || differ(c, Initial, index, count));
}

static bool isWrong(const Comparison *c, int64_t index) {
  const Buffer *b = c->buffer;
  size_t at = b->start + index * b->type.bytes;
  return mayBeWrong(c, index, 1) &&
         errorOf(hostLoad(b->type, b->memory[Result] + at),
                 hostLoad(b->type, b->memory[Expected] + at),
                 c->allowance.floor) > c->allowance.tolerance;
}

// Most blocks match bit for bit, which is far quicker to see.
static void compareRange(void *data, int64_t from, int64_t to) {
  enum { Block = 64 };
  Comparison *c = data;
  for (; from < to && from < c->firstWrong; from += Block) {
    int64_t end = minInt(from + Block, to);
    for (int64_t i = mayBeWrong(c, from, end - from) ? from : end; i < end;
         i++) {
      if (!isWrong(c, i))
        continue;
      int64_t known = c->firstWrong;
      while (i < known &&
             !atomic_compare_exchange_weak(&c->firstWrong, &known, i))
        continue;
      return;
    }
  }
}

const char *findMismatch(Arena *arena, const Buffer *buffer,
                         Allowance allowance, bool isSample) {
  Comparison comparison = {buffer, allowance, isSample, buffer->count};
  inParallel(buffer->count, compareRange, &comparison);
  return comparison.firstWrong == buffer->count
             ? NULL
             : arenaFormat(arena, "wrong result: %s",
                           describeElement(arena, buffer, comparison.firstWrong,
                                           "the reference"));
}

bool checkResult(Arena *arena, const Buffer *buffer, double tolerance,
                 const char *file) {
  Allowance allowance = allowanceOf(buffer, Expected, 1, tolerance);
  double largest = 0;
  int64_t worst = 0, wrong = 0;
  for (int64_t i = 0; i < buffer->count; i++) {
    double error = errorOf(bufferElement(buffer, Result, i),
                           bufferElement(buffer, Expected, i), allowance.floor);
    wrong += error > allowance.tolerance;
    if (error > largest) {
      largest = error;
      worst = i;
    }
  }
  printf("%s %s: error %.3g, tolerance %.3g: %s\n", file ? "expect" : "check",
         buffer->name, largest, allowance.tolerance, wrong ? "FAILED" : "ok");
  return !wrong ||
         reportError("%lld of the %lld elements of '%s' are wrong; %s",
                     (long long)wrong, (long long)buffer->count, buffer->name,
                     describeElement(arena, buffer, worst,
                                     file ? file : "the interpreter"));
}

bool saveResult(const Buffer *buffer, const char *path) {
  void *dense = allocateDense(buffer);
  if (!dense)
    return false;
  Text file = {0};
  gatherRows(buffer, Result, dense);
  npyWrite(&file, buffer->type, buffer->view.rank, buffer->view.sizes, dense);
  free(dense);
  bool ok = writeOutput(path, &file);
  textFree(&file);
  return ok;
}
