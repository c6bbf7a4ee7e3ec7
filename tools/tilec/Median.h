// Median.h: the middle of some timings.
#ifndef TILEC_TOOL_MEDIAN_H
#define TILEC_TOOL_MEDIAN_H

#include <stdlib.h>

static inline int compareDoubles(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

// It sorts the samples.
static inline double median(double *samples, int count) {
  qsort(samples, count, sizeof(*samples), compareDoubles);
  return samples[count / 2];
}

#endif
