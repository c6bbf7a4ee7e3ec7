#include "Results.h"

#include "Report.h"
#include "tilec/Npy/Npy.h"
#include "tilec/Support/File.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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
static double typicalMagnitude(const Buffer *buffer) {
  int64_t histogram[DBL_MAX_EXP - DBL_MIN_EXP + 1] = {0}, total = 0;
  for (int64_t i = 0; i < buffer->count; i++) {
    double value = bufferElement(buffer, Expected, i).real;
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

static bool reportMismatch(Arena *arena, const Buffer *buffer, int64_t worst,
                           int64_t wrong) {
  int64_t coordinates[TILEC_MAX_RANK], rest = worst;
  for (int axis = buffer->view.rank - 1; axis >= 0; axis--) {
    coordinates[axis] = rest % buffer->view.sizes[axis];
    rest /= buffer->view.sizes[axis];
  }
  int digits = buffer->type.bytes == 8 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
  return reportError(
      "%lld of the %lld elements of '%s' are wrong; %s%s is %s, but the "
      "interpreter gives %s",
      (long long)wrong, (long long)buffer->count, buffer->name, buffer->name,
      sizesText(arena, buffer->view.rank, coordinates),
      valueText(arena, bufferElement(buffer, Result, worst), digits),
      valueText(arena, bufferElement(buffer, Expected, worst), digits));
}

bool checkResult(Arena *arena, const Buffer *buffer, double tolerance) {
  double floor = 0, largest = 0;
  if (buffer->type.kind == HostFloat) {
    FloatFormat format = buffer->type.format;
    floor = fmax(typicalMagnitude(buffer), formats[format].smallestNormal);
    tolerance = tolerance < 0 ? formats[format].tolerance : tolerance;
  } else {
    tolerance = 0;
  }
  int64_t worst = 0, wrong = 0;
  for (int64_t i = 0; i < buffer->count; i++) {
    double error = errorOf(bufferElement(buffer, Result, i),
                           bufferElement(buffer, Expected, i), floor);
    wrong += error > tolerance;
    if (error > largest) {
      largest = error;
      worst = i;
    }
  }
  printf("check %s: error %.3g, tolerance %.3g: %s\n", buffer->name, largest,
         tolerance, wrong ? "FAILED" : "ok");
  return !wrong || reportMismatch(arena, buffer, worst, wrong);
}

bool saveResult(const Buffer *buffer, const char *path) {
  void *dense = allocateDense(buffer);
  if (!dense)
    return false;
  Text file = {0}, error = {0};
  gatherRows(buffer, Result, dense);
  npyWrite(&file, buffer->type, buffer->view.rank, buffer->view.sizes, dense);
  free(dense);
  bool ok = writeFile(path, file.data, file.length, &error);
  textFree(&file);
  return reportUnless(ok, &error);
}
