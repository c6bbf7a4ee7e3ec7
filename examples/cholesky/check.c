// check.c: a matrix to factorise, and the residual of its factor.
#include "cholesky.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

// From -1 to 1.
static double nextRandom(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (double)(*state >> 11) * 0x1p-52 - 1;
}

// Without the diagonal, the eigenvalues reach about 1.15 sqrt(n) either way.
void randomPositiveDefinite(double *a, int64_t n) {
  uint64_t state = 1;
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j <= i; j++)
      a[i * n + j] =
          nextRandom(&state) + (i == j) * (3 + 1.5 * sqrt((double)n));
}

// For a vector x of random signs, |R x| squared averages |R| squared. So every
// element counts, for n^2 operations in place of n^3.
double scaledResidual(const double *a, const double *l, int64_t n) {
  enum { PROBES = 4 };
  struct {
    double x[PROBES], ax[PROBES], ltx[PROBES];
  } *v = calloc(n, sizeof *v);
  if (!v)
    return NAN;
  uint64_t state = 2;
  double size = 0, error = 0;
  for (int64_t i = 0; i < n; i++) {
    for (int p = 0; p < PROBES; p++)
      v[i].x[p] = nextRandom(&state) < 0 ? -1 : 1;
    for (int64_t j = 0; j <= i; j++) {
      double element = a[i * n + j], mirrored = i == j ? 0 : element;
      size += element * element + mirrored * mirrored;
      for (int p = 0; p < PROBES; p++) {
        v[i].ax[p] += element * v[j].x[p];
        v[j].ax[p] += mirrored * v[i].x[p];
        v[j].ltx[p] += l[i * n + j] * v[i].x[p];
      }
    }
  }
  for (int64_t i = 0; i < n; i++)
    for (int p = 0; p < PROBES; p++) {
      double difference = v[i].ax[p];
      for (int64_t j = 0; j <= i; j++)
        difference -= l[i * n + j] * v[j].ltx[p];
      error += difference * difference;
    }
  free(v);
  return sqrt(error / PROBES / size) / ((double)n * DBL_EPSILON);
}
