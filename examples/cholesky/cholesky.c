// cholesky.c: the textbook's loops. They say nothing of what may run at once.
#include "cholesky.h"
#include "kernels.h"

#define TRY(call)                                                              \
  do {                                                                         \
    TilecStatus status = (call);                                               \
    if (status != TILEC_OK)                                                    \
      return status;                                                           \
  } while (0)

// Blocks at the edges are cut short.
#define A(i, j) tilecViewBlock(a, i, j, block, block)

TilecStatus cholesky(TilecStream stream, TilecView a, void *work,
                     int64_t block) {
  int64_t n = a.sizes[0];
  TilecView allInverses =
      tilecViewTyped(tilecView2(work, n, CHOLESKY_WORK_COLUMNS), TILEC_F64);
  for (int64_t k = 0; k < n; k += block) {
    TilecView inverses = tilecViewSlice(allInverses, 0, k, block);
    TRY(tile_factor(stream, A(k, k), inverses));
    for (int64_t i = k + block; i < n; i += block)
      TRY(tile_solve(stream, A(k, k), inverses, A(i, k)));
    for (int64_t j = k + block; j < n; j += block)
      for (int64_t i = j; i < n; i += block)
        TRY(tile_update(stream, A(i, k), A(j, k), A(i, j), i == j));
  }
  return TILEC_OK;
}
