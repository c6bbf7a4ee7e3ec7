// cholesky.h: blocked Cholesky factorisation, and a way to check it.
#ifndef CHOLESKY_H
#define CHOLESKY_H

#include <tilec.h>

// The columns of `work`, which has a row for each of the matrix's.
enum { CHOLESKY_WORK_COLUMNS = 32 };

// Queues the launches that replace the lower triangle of the f64 matrix `a`
// with L, where A = L L^T. The rest is neither used nor changed. If A is not
// positive definite, L's diagonal has a NaN.
TilecStatus cholesky(TilecStream stream, TilecView a, void *work,
                     int64_t block);

// Fills the lower triangle of a dense n x n matrix so that it is positive
// definite, with a diagonal too small to hide the other elements.
void randomPositiveDefinite(double *a, int64_t n);

// Estimates |A - L L^T| / (n |A| epsilon), in the Frobenius norm, from lower
// triangles. A sound factorisation stays far below the limit.
enum { RESIDUAL_LIMIT = 10 };
double scaledResidual(const double *a, const double *l, int64_t n);

#endif
